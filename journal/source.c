#include "journal/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "journal/folder.h"

#define CHUNK (64 << 10)

int error_newer_format(struct error *err, const char *path, const struct file_header *header)
{
	return error_set(err, -EPROTONOSUPPORT,
			 "%s has format %" PRIu64 ", and this cgwarden reads up to %d; upgrade it",
			 path, header->version, FORMAT_VERSION);
}

/* Appends one read; returns its length. */
static ssize_t read_more(int fd, struct buf *into)
{
	ssize_t got = TEMP_FAILURE_RETRY(read(fd, buf_reserve(into, CHUNK), CHUNK));

	if (got < 0)
		return -errno;
	buf_truncate(into, into->len + got);
	return got;
}

static bool has_blocks(const struct buf *start)
{
	if (start->len < BLOCK_MAGIC_SIZE)
		return false;
	if (memcmp(start->data, BLOCK_MAGIC, BLOCK_MAGIC_SIZE) == 0)
		return true;
	/* With a damaged beginning. Text may quote the magic, but holds no NUL. */
	return memmem(start->data, start->len, BLOCK_MAGIC, BLOCK_MAGIC_SIZE) &&
	       memchr(start->data, '\0', start->len);
}

static int source_spool(struct source *source)
{
	AUTO(close) int copy = memfd_create("journal", MFD_CLOEXEC);
	ssize_t got = copy < 0 ? -errno : 1;

	for (source->size = 0; got > 0; got = read_more(source->fd, &source->start)) {
		int err = fd_write_all(copy, source->start.data, source->start.len);

		source->size += (int64_t)source->start.len;
		if (err || source->size > SOURCE_MAX_PIPED)
			return err ? err : -EFBIG;
		buf_truncate(&source->start, 0);
	}
	close(source->fd);
	source->fd = MOVE_FD(copy);
	return (int)got;
}

static int source_inspect(struct source *source)
{
	struct stat status;
	ssize_t got = 1;

	if (source->fd < 0 || fstat(source->fd, &status))
		return -errno;
	source->size = S_ISREG(status.st_mode) ? status.st_size : 0;
	while (got > 0 && source->start.len < BLOCK_MAGIC_SIZE)
		got = read_more(source->fd, &source->start);
	if (got < 0)
		return (int)got;
	source->type = has_blocks(&source->start) ? SOURCE_BLOCKS : SOURCE_TEXT;
	return source->type == SOURCE_BLOCKS && !S_ISREG(status.st_mode) ? source_spool(source) : 0;
}

int source_open(const char *path, struct source *source, struct error *err)
{
	bool standard_input = streq(path, "-");
	struct stat status;

	source->name = standard_input ? "stdin" : path;
	if (!standard_input && stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
		source->type = SOURCE_FOLDER;
		return 0;
	}
	source->fd = standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
				      open(path, O_RDONLY | O_CLOEXEC);
	int code = source_inspect(source);

	if (code == -EFBIG)
		return error_set(err, code, "%s: over 1 GiB through a pipe; save it to a file",
				 source->name);
	return code ? error_reading(err, code, source->name) : 0;
}

void source_free(struct source *source)
{
	if (source->fd >= 0)
		close(MOVE_FD(source->fd));
	buf_free(&source->start);
}
