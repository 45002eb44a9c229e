#include "exporters/append.h"

#include <sys/stat.h>

#include "common/base/file.h"

#define TAIL_MAX (4 << 20)

/*
 * Where the file's last whole line ends. A writer that was killed leaves the start of a line that
 * is sent again; a tail that does not start as our lines do is someone else's, and is kept.
 */
static off_t whole_size(int fd, off_t size, char line_start)
{
	char chunk[4096], first;
	off_t end = size;

	while (end > 0 && size - end < TAIL_MAX) {
		off_t start = MAX(end - (off_t)sizeof(chunk), 0);

		if (pread(fd, chunk, (size_t)(end - start), start) != end - start)
			return -1;

		const char *newline = memrchr(chunk, '\n', (size_t)(end - start));

		end = newline ? start + (newline - chunk) + 1 : start;
		if (newline || !end)
			return end == size || (pread(fd, &first, 1, end) == 1 &&
					       first == line_start) ?
				       end :
				       -1;
	}
	return size ? -1 : 0;
}

int append_lines(int fd, const void *data, size_t len)
{
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	if (!S_ISREG(status.st_mode) || !len)
		return fd_write_all(fd, data, len);

	off_t whole = whole_size(fd, status.st_size, *(const char *)data);
	int ret = 0;

	if (whole < 0 || (whole < status.st_size && ftruncate(fd, whole))) {
		whole = status.st_size;
		ret = fd_write_all(fd, "\n", 1);
	}
	ret = ret ?: fd_write_all(fd, data, len);
	if (!ret && fdatasync(fd))
		ret = -errno;
	if (ret && ftruncate(fd, whole))
		return -errno;
	return ret;
}
