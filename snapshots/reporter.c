#include "snapshots/reporter.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "snapshots/fd_path.h"
#include "snapshots/user.h"

#define TICK_INTERVAL (200 * NS_PER_MS)
#define LINES_BATCH (64 << 10)
#define UNRECORDED_MAX (64 << 20)

void reporter_step(struct reporter *reporter, const char *doing)
{
	reporter->doing = doing;
	reporter->files = reporter->bytes = 0;
}

void reporter_flush(struct reporter *reporter)
{
	if (reporter->client >= 0 &&
	    fd_write_all(reporter->client, reporter->lines.data, reporter->lines.len)) {
		if (reporter->ends_with_client)
			_exit(EXIT_FAILURE);
		reporter->client = -1;
	}
	buf_truncate(&reporter->lines, 0);
}

void reporter_line(struct reporter *reporter, const struct buf *json)
{
	buf_add(&reporter->lines, json->data, json->len);
	buf_add_char(&reporter->lines, '\n');
	if (reporter->lines.len >= LINES_BATCH)
		reporter_flush(reporter);
}

void reporter_tick(struct reporter *reporter)
{
	AUTO(buf_free) struct buf json = { 0 };
	int64_t now = clock_monotonic_ns();
	bool first = !reporter->next_tick;

	if (now < reporter->next_tick)
		return;
	reporter->next_tick = now + TICK_INTERVAL;
	reporter_send(reporter, &(struct snapshot_report){ .type = REPORT_ALIVE, .pid = getpid() });
	if (first)
		return;
	json_open(&json, NULL);
	json_str(&json, "progress", reporter->doing);
	json_int(&json, "files", reporter->files);
	json_int(&json, "bytes", reporter->bytes);
	json_close(&json);
	reporter_line(reporter, &json);
	reporter_flush(reporter);
}

bool reporter_send(struct reporter *reporter, struct snapshot_report *report)
{
	AUTO(buf_free) struct buf packed = { 0 };

	snapshot_report_codec(&(struct codec){ .out = &packed }, report);
	return reporter->collector >= 0 &&
	       send(reporter->collector, packed.data, packed.len, MSG_NOSIGNAL) >= 0;
}

static bool record_send(struct reporter *reporter, const char *packed, size_t len)
{
	return reporter_send(reporter, &(struct snapshot_report){ .type = REPORT_RECORD,
								  .record = packed,
								  .record_len = len });
}

static int unrecorded_open(const struct reporter *reporter, int flags)
{
	AUTO(free) char *path = xprintf("%s/" SNAPSHOT_UNRECORDED, reporter->state);
	AUTO(close) int fd = open(path, flags | O_RDWR | O_CLOEXEC, 0600);

	return fd < 0 || flock(fd, LOCK_EX) ? -errno : MOVE_FD(fd);
}

static int record_keep(const struct reporter *reporter, const struct buf *packed)
{
	PAUSE_USER;
	AUTO(close) int fd = unrecorded_open(reporter, O_CREAT);
	AUTO(buf_free) struct buf blob = { 0 };
	off_t end;
	int ret;

	if (fd < 0)
		return fd;
	end = lseek(fd, 0, SEEK_END);
	buf_add_blob(&blob, packed->data, packed->len);
	ret = fd_write_all(fd, blob.data, blob.len);
	/* Half a record would hide those that follow it. */
	if (ret ? ftruncate(fd, end) : fdatasync(fd))
		return -errno;
	return ret;
}

void reporter_record(struct reporter *reporter, const struct workspace *workspace,
		     struct event *record)
{
	const struct sandbox_info sandbox = { .id = workspace->sandbox_id,
					      .name = workspace->sandbox_name,
					      .profile = workspace->profile,
					      .workspace = workspace->path };
	AUTO(buf_free) struct buf packed = { 0 };
	struct event whole = *record;
	int ret;

	whole.kind = KIND_SNAPSHOT;
	whole.time = clock_wall_ns();
	whole.sandbox = &sandbox;
	event_pack(&packed, &whole);
	if (record_send(reporter, packed.data, packed.len))
		return;
	ret = record_keep(reporter, &packed);
	if (ret)
		log_line("the journal will have no record of this %s: %s", op_names[record->op],
			 strerror(-ret));
}

void reporter_send_kept(struct reporter *reporter)
{
	AUTO(close) int fd = reporter->collector < 0 ? -1 : unrecorded_open(reporter, 0);
	AUTO(buf_free) struct buf kept = { 0 };
	struct cursor in;

	if (fd < 0 || file_read(AT_FDCWD, fd_path(fd).text, UNRECORDED_MAX, &kept) || !kept.len)
		return;
	for (in = cursor_over(kept.data, kept.len); cursor_left(&in);) {
		size_t len = 0;
		const char *packed = cursor_blob(&in, &len);

		if (packed && !record_send(reporter, packed, len))
			return;
	}
	if (ftruncate(fd, 0))
		log_line("cannot empty " SNAPSHOT_UNRECORDED ": %s", strerror(errno));
}
