#include "common/base/file.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

int file_read(int dir_fd, const char *path, size_t max, struct buf *out)
{
	AUTO(close) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	size_t start = out->len;

	if (fd < 0)
		return -errno;
	for (;;) {
		char *at = buf_reserve(out, 1024);
		ssize_t got = read(fd, at, out->cap - out->len - 1);
		int ret = got < 0 ? -errno : 0;

		if (ret == -EINTR)
			continue;
		if (got > 0 && out->len - start + got > max)
			ret = -EFBIG;
		buf_truncate(out, ret ? start : out->len + got);
		if (ret || !got)
			return ret;
	}
}

int file_put(int dir_fd, const char *path, const char *text)
{
	AUTO(close) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);

	return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

int fd_write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t wrote = write(fd, (const char *)data + done, len - done);

		if (wrote < 0 && errno != EINTR)
			return -errno;
		done += MAX(wrote, 0);
	}
	return 0;
}

static int parent_sync(const char *path)
{
	AUTO(free) char *copy = xstrdup(path);
	AUTO(close) int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* A folder that may be written but not read cannot be synced. */
	if (fd < 0)
		return errno == EACCES ? 0 : -errno;
	return fsync(fd) ? -errno : 0;
}

int file_replace(const char *path, const void *data, size_t len, mode_t mode)
{
	AUTO(free) char *temporary = xprintf("%s.XXXXXX", path);
	AUTO(close) int fd = mkostemp(temporary, O_CLOEXEC);
	int ret;

	if (fd < 0)
		return -errno;
	ret = fd_write_all(fd, data, len);
	if (!ret && (fchmod(fd, mode) || fsync(fd) || rename(temporary, path)))
		ret = -errno;
	if (ret)
		unlink(temporary);
	return ret ? ret : parent_sync(path);
}

bool file_is_lost(int fd, const char *path, int64_t size)
{
	struct stat named, held;

	if (fstat(fd, &held))
		return false;
	if (stat(path, &named))
		return errno == ENOENT;
	return named.st_ino != held.st_ino || named.st_size < size;
}

int dir_make(const char *path, mode_t mode)
{
	int ret = mkdir(path, mode) ? -errno : 0;

	if (ret == -ENOENT && *path) {
		AUTO(free) char *copy = xstrdup(path);
		const char *parent = dirname(copy);

		ret = streq(parent, path) ? ret : dir_make(parent, 0755);
		if (!ret && mkdir(path, mode))
			ret = -errno;
	}
	return ret == -EEXIST ? 0 : ret;
}

void fd_limit_raise(void)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files))
		return;
	files.rlim_cur = files.rlim_max;
	setrlimit(RLIMIT_NOFILE, &files);
}

char *mount_line(const char *mountinfo, uint64_t mount_id)
{
	AUTO(fclose) FILE *file = fopen(mountinfo, "re");
	AUTO(free) char *line = NULL;

	for (size_t size = 0; file && getline(&line, &size, file) > 0;)
		if (strtoull(line, NULL, 10) == mount_id)
			return MOVE(line);
	return NULL;
}

bool fd_room(size_t count)
{
	AUTO(free) int *taken = xalloc((count + 1) * sizeof(int));
	size_t got = 0;

	while (got < count && (taken[got] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0)
		got++;
	for (size_t i = 0; i < got; i++)
		close(taken[i]);
	return got == count;
}
