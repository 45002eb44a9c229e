/*
 * Completes file.names. A probe or a gate tells the names that one call shows. This adds those that
 * take memory or a look at the file system:
 *
 * - A guarded name such as ~/.ssh may be a symbolic link, and a file may be reached by its real
 *   path. So the links in a sandbox's home are found when it starts, and others as it uses them.
 * - A folder that is renamed gives a new name to each file in it.
 * - Of a rename or a delete that was not gated, the kernel tells only the caller's string.
 *
 * A name can only add findings, so one that has gone out of date does no more than raise a
 * question.
 */
#pragma once

#include "bpf-progs/shared.h"
#include "common/base/table.h"
#include "common/record/lease.h"
#include "common/record/redact.h"

/* What is known of one sandbox. Each table has, by path, a strlist of the other names of it. */
struct known_names {
	uint64_t cgroup_id;
	struct lease *lease; /* the sandbox's, which tells the gates what has other names */
	struct table found; /* links that were there at the start */
	struct table learnt; /* links that it has made or used since */
	struct table hints; /* hard links and bind mounts, for events that cannot show them */
	int searches; /* for the found links */
	bool has_own_root;
	int64_t busy_until; /* its folders have been waited for, and this is the debt's end */
};

struct namer {
	struct redactor *redactor; /* may be NULL */
	int linked_fd; /* the map that tells the kernel's filter of the links */
	const __u64 *secret;
	struct buf names; /* of the last event */
	struct table listed; /* all but the first of them, for look-up */
	bool cut;
};

/*
 * Takes any event that has a process, and learns from it. path_has_folders says that file.path is
 * the caller's string and may lead through links. False if some names had to be left out.
 */
bool names_complete(struct namer *namer, struct known_names *known, struct event *event,
		    bool path_has_folders);
/* Takes a sandbox's links out of the kernel. */
void names_forget(const struct namer *namer, const struct known_names *known);
void known_names_free(struct known_names *known);
void namer_free(struct namer *namer);
