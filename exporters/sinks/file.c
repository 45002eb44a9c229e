/* A file of one record a line. When it is full it becomes PATH.1, that one PATH.2, and so on. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/protocol/broker.h"
#include "exporters/append.h"
#include "exporters/settings.h"
#include "exporters/sink.h"

#define DEFAULT_MAX_SIZE 1000000000
#define DEFAULT_KEEP 4
#define KEEP_MAX 1000

struct file_sink {
	const char *path;
	int64_t max_size, keep;
	struct buf lines;
};

static int rotate(const char *path, int64_t keep)
{
	for (int64_t number = keep; number > 0; number--) {
		AUTO(free) char *to = xprintf("%s.%lld", path, (long long)number);
		AUTO(free) char *from = xprintf("%s.%lld", path, (long long)number - 1);

		if (rename(number > 1 ? from : path, to) && errno != ENOENT)
			return -errno;
	}
	return 0;
}

/*
 * It is opened for each batch, so logrotate may move it at any time. Unless keep is 0 it is rotated
 * first. In the service this runs in the file broker, so the files stay root's.
 */
static int open_file(const char *path, int64_t keep)
{
	int ret = rotate(path, keep);

	if (ret)
		return ret;

	AUTO(free) char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));
	struct stat status;
	bool special = !stat(path, &status) && !S_ISREG(status.st_mode);
	int flags = (special ? O_WRONLY | O_NONBLOCK : O_RDWR | O_CREAT) | O_APPEND | O_CLOEXEC;
	int fd = open(path, flags | O_NOCTTY, 0640);

	if (fd < 0 && errno == ENOENT && !dir_make(folder, 0750))
		fd = open(path, flags | O_NOCTTY, 0640);
	if (fd < 0)
		return -errno;
	/* Opening a pipe must not wait for a reader; writing to it must. */
	fcntl(fd, F_SETFL, O_APPEND);
	return fd;
}

static int file_configure(struct sink *sink, const struct config *config, const struct yaml *node,
			  struct error *err)
{
	struct file_sink *self = sink->self;
	const char *path;

	self->max_size = DEFAULT_MAX_SIZE;
	self->keep = DEFAULT_KEEP;
	if (setting_required(node, "path", "/var/log/cgwarden/events.jsonl", &path, err) ||
	    yaml_size(yaml_get(node, "max_size"), &self->max_size, err) ||
	    yaml_int(yaml_get(node, "keep"), 1, KEEP_MAX, &self->keep, err))
		return -EINVAL;

	AUTO(free) char *absolute = config_path(config, path);

	sink->destination = self->path = arena_strdup(&sink->arena, absolute);
	broker_permit(open_file, self->path, 0);
	broker_permit(open_file, self->path, self->keep);
	return 0;
}

/* Writes the first records, as many as fit. Returns their number, or a negative errno. */
static ssize_t write_some(struct file_sink *self, struct record **records, size_t count)
{
	AUTO(close) int fd = broker_open(open_file, self->path, 0);
	struct stat status;
	size_t taken = 0;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status))
		return -errno;
	buf_truncate(&self->lines, 0);
	for (; taken < count; taken++) {
		int64_t size = status.st_size + (int64_t)self->lines.len;

		if (S_ISREG(status.st_mode) && self->max_size && size &&
		    size + (int64_t)records[taken]->len >= self->max_size)
			break;
		buf_add(&self->lines, records[taken]->data, records[taken]->len + 1);
	}
	if (!taken) {
		AUTO(close) int next = broker_open(open_file, self->path, self->keep);

		return MIN(next, 0);
	}

	int ret = append_lines(fd, self->lines.data, self->lines.len);

	return ret ?: (ssize_t)taken;
}

static int file_send(struct sink *sink, struct delivery *delivery)
{
	struct file_sink *self = sink->self;

	for (size_t done = 0; done < delivery->count;) {
		ssize_t written =
			write_some(self, delivery->records + done, delivery->count - done);

		if (written < 0)
			return error_set(&delivery->err, -EIO, "cannot write %s: %s", self->path,
					 strerror((int)-written));
		while (written--)
			delivery->records[done++]->state = RECORD_ACCEPTED;
	}
	return 0;
}

static void file_close(struct sink *sink)
{
	buf_free(&((struct file_sink *)sink->self)->lines);
}

const struct sink_type file_sink = {
	.name = "file",
	.keys = (const char *const[]){ "path", "max_size", "keep", NULL },
	.self_size = sizeof(struct file_sink),
	.batch_records = 10000,
	.batch_bytes = 2 << 20,
	.configure = file_configure,
	.send = file_send,
	.close = file_close,
};
