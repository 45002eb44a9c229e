#include "sandbox-hooks/run/refusals.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/file.h"

static const char *const folders[] = { "/dev/shm", "/tmp" };

void refusals_create(struct refusals *refusals, uid_t reader)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		refusals->path = xprintf("%s/cgwarden-refusals-XXXXXX", folders[i]);
		refusals->fd = mkostemp(refusals->path, O_APPEND | O_CLOEXEC);
		if (refusals->fd >= 0 && fchmod(refusals->fd, 0400) == 0 &&
		    fchown(refusals->fd, reader, -1) == 0)
			return;
		refusals_remove(refusals);
	}
}

void refusals_add(const struct refusals *refusals, const char *line)
{
	AUTO(free) char *text = xprintf("%s\n", line);

	if (refusals->path && !refusals->delegated)
		fd_write_all(refusals->fd, text, strlen(text));
}

void refusals_remove(struct refusals *refusals)
{
	if (refusals->fd >= 0) {
		unlink(refusals->path);
		close(MOVE_FD(refusals->fd));
	}
	free(MOVE(refusals->path));
}
