#include "sandbox-hooks/run/refusals.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/file.h"

#define PREFIX "cgwarden-refusals-"
#define MODE 0400 /* given only once the file is locked */

static const char *const folders[] = { "/dev/shm", "/tmp" };

/* A run that was killed could not remove its file, but no longer holds the lock on it. */
static void folder_sweep(const char *path)
{
	DIR *folder = opendir(path);
	const struct dirent *entry;

	if (!folder)
		return;
	while ((entry = readdir(folder))) {
		bool ours = entry->d_type == DT_REG && skip_prefix(entry->d_name, PREFIX);
		AUTO(close)
		int fd = ours ? openat(dirfd(folder), entry->d_name,
				       O_RDONLY | O_NOFOLLOW | O_NONBLOCK) :
				-1;
		struct stat status;

		if (fd >= 0 && fstat(fd, &status) == 0 && status.st_mode == (S_IFREG | MODE) &&
		    flock(fd, LOCK_EX | LOCK_NB) == 0)
			unlinkat(dirfd(folder), entry->d_name, 0);
	}
	closedir(folder);
}

void refusals_create(struct refusals *refusals, uid_t reader)
{
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		folder_sweep(folders[i]);
		refusals->path = xprintf("%s/" PREFIX "XXXXXX", folders[i]);
		refusals->fd = mkostemp(refusals->path, O_APPEND | O_CLOEXEC);
		if (refusals->fd >= 0 && flock(refusals->fd, LOCK_SH) == 0 &&
		    fchmod(refusals->fd, MODE) == 0 && fchown(refusals->fd, reader, -1) == 0)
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
