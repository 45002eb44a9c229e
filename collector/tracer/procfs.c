#include "collector/tracer/procfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "common/base/text.h"

#define NAME_SIZE 48
#define STATUS_MAX 4096 /* what we want comes before the list of groups */
#define FIELDS_FROM_PARENT_TO_START 18
#define DELETED " (deleted)"

static void procfs_read(pid_t pid, const char *file, size_t max, struct buf *out)
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "/proc/%d/%s", pid, file);

	AUTO(close) int fd = open(name, O_RDONLY | O_CLOEXEC);

	while (fd >= 0 && out->len < max) {
		size_t want = MIN(max - out->len, STATUS_MAX);
		ssize_t got = read(fd, buf_reserve(out, want), want);

		buf_truncate(out, out->len + MAX(got, 0));
		if (got < (ssize_t)want)
			break;
	}
}

int procfs_stat(pid_t pid, struct proc_status *status)
{
	AUTO(buf_free) struct buf text = { 0 };

	procfs_read(pid, "stat", STATUS_MAX, &text);

	/* "PID (NAME) STATE PARENT ...", where NAME may hold anything. */
	const char *field = strrchr(buf_str(&text), ')');

	if (!field || strlen(field) < strlen(") S 1"))
		return -ESRCH;
	field += strlen(") S");

	pid_t parent = (pid_t)strtol(field, NULL, 10);

	for (int i = 0; field && i < FIELDS_FROM_PARENT_TO_START; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return -ESRCH;
	*status =
		(struct proc_status){ { .pid = pid, .start = strtoull(field, NULL, 10) }, parent };
	return 0;
}

static size_t link_read(pid_t pid, const char *link, char target[PATH_MAX])
{
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "/proc/%d/%s", pid, link);

	ssize_t len = readlink(name, target, PATH_MAX - 1);

	target[MAX(len, 0)] = '\0';
	return MAX(len, 0);
}

char *procfs_path(pid_t pid, const char *link, bool *deleted)
{
	char path[PATH_MAX], root[PATH_MAX];
	size_t len = link_read(pid, link, path);

	if (!len)
		return NULL;
	*deleted = len > strlen(DELETED) && streq(path + len - strlen(DELETED), DELETED);
	if (*deleted)
		path[len - strlen(DELETED)] = '\0';

	size_t root_len = link_read(pid, "root", root);

	if (root_len > 1 && path_is_under(path, root))
		return xstrdup(path[root_len] ? path + root_len : "/");
	return xstrdup(path);
}

void procfs_argv(pid_t pid, size_t max, struct buf *argv)
{
	procfs_read(pid, "cmdline", max + 1, argv);
}
