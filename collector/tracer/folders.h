/* Looks into a sandbox's folders, without letting them hold up the caller (common/linux/timed.h).
 */
#pragma once

#include <sys/types.h>

#include "common/base/buf.h"

#define FOLDER_DEPTH 3 /* components below the folder where a search starts */

/* Whose view of the file system is wanted. */
struct folder_view {
	uint64_t cgroup_id;
	int root; /* a descriptor */
	uid_t uid;
};

/*
 * Finds the symbolic links among the hidden files of a process's homes and of its working folder.
 * Appends to a strlist the path of each, and then where it leads. False if a folder did not answer.
 */
bool folders_find_links(const struct folder_view *view, const pid_t process_and_parent[2],
			const char *cwd, struct buf *pairs);
/*
 * Appends to a strlist at most max entries below a folder that the user owns, relative to it and
 * the nearest first. False if it has more, or did not answer.
 */
bool folders_list(const struct folder_view *view, const char *path, bool with_hidden, size_t max,
		  struct buf *entries);

/*
 * Looks into a sandbox's folders may take a tenth of the collector's time, and one second of it at
 * once. Each is charged from its start until now, on the monotonic clock.
 */
bool folders_in_debt(int64_t debt_until, int64_t now);
void folders_charge(int64_t *debt_until, int64_t start);
