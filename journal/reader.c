#include "journal/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "journal/folder.h"
#include "journal/source.h"
#include "journal/text_reader.h"

#define POLL_MS 100
#define READER_MORE (READER_DAMAGE + 1) /* nothing for the caller yet: go on */

struct reader {
	struct reader_query query;
	struct event event;
	struct text_reader *text; /* JSON text, or else blocks */

	char *folder; /* NULL for one file */
	struct segments segments;
	size_t next_index;
	struct timespec listed; /* the folder's time of change */
	int watch;
	int64_t last_seq, missed; /* by the summaries */

	char *path; /* of the open file */
	int64_t number, size, synced;
	int64_t reported; /* the offset of a bad tail that the caller knows of */
	bool has_successor, skip_file, is_bundle, sealed, past_end;
	struct scanner scanner;
	struct block block;
	struct unpacker unpacker;
	struct buf checkpoint;
};

static void reader_use_file(struct reader *reader, int fd, char *path)
{
	struct stat status;

	scanner_open(&reader->scanner, fd);
	free(reader->path);
	reader->path = path;
	reader->size = fstat(fd, &status) ? 0 : status.st_size;
	reader->synced = 0;
	reader->reported = -1;
	reader->has_successor = reader->skip_file = false;
}

/* The last segment before which nothing can match, by the headers. */
static size_t reader_first_index(const struct reader *reader)
{
	const struct reader_query *query = &reader->query;
	size_t low = 0;
	size_t high = reader->segments.count;

	if (query->last_segment && high)
		return high - 1;
	while (low + 1 < high && reader->segments.numbers[low] < query->first_segment)
		low++;
	while ((query->after_seq || query->since) && low + 1 < high) {
		size_t middle = low + (high - low) / 2;
		struct file_header header;

		if (segment_header(reader->folder, reader->segments.numbers[middle], &header) ==
			    0 &&
		    (header.seq <= query->after_seq || header.time < query->since))
			low = middle;
		else
			high = middle;
	}
	return low;
}

static int reader_open_folder(struct reader *reader, const char *path, struct error *err)
{
	reader->folder = folder_find(path);
	int code = folder_list(reader->folder, &reader->segments, err);

	if (code)
		return code;
	reader->next_index = reader_first_index(reader);
	if (reader->segments.count)
		reader->number = reader->segments.numbers[reader->next_index] - 1;
	return 0;
}

int reader_open(const char *path, const struct reader_query *query, struct reader **out,
		struct error *err)
{
	AUTO(reader_close) struct reader *reader = xalloc(sizeof(*reader));
	AUTO(source_free) struct source source = SOURCE_INIT;

	reader->watch = -1;
	reader->scanner = SCANNER_INIT;
	if (query)
		reader->query = *query;
	reader->query.sandbox = xstrdup(reader->query.sandbox);

	int code = source_open(path, &source, err);

	if (code)
		return code;
	if (source.type == SOURCE_FOLDER) {
		code = reader_open_folder(reader, path, err);
	} else if (source.type == SOURCE_BLOCKS) {
		reader_use_file(reader, MOVE_FD(source.fd), xstrdup(source.name));
	} else {
		reader->size = source.size;
		reader->text = text_reader_new(&source, &reader->query);
	}
	if (!code)
		*out = MOVE(reader);
	return code;
}

void reader_close(struct reader *reader)
{
	if (!reader)
		return;
	if (reader->text)
		text_reader_free(reader->text);
	if (reader->watch >= 0)
		close(reader->watch);
	segments_free(&reader->segments);
	scanner_free(&reader->scanner);
	unpacker_free(&reader->unpacker);
	buf_free(&reader->checkpoint);
	free((char *)reader->query.sandbox);
	free(reader->folder);
	free(reader->path);
	free(reader);
}

static int reader_damage(const struct reader *reader, const char *what, struct error *err)
{
	return error_set(err, READER_DAMAGE, "%s: %s at offset %" PRId64, reader->path, what,
			 reader->block.offset);
}

static int reader_block_error(const struct reader *reader, int code, struct error *err)
{
	if (code == -EBADMSG)
		return reader_damage(reader, "passed over a damaged block", err);
	return error_reading(err, code, reader->path);
}

/* A file system that cannot sync has nothing to lose. */
static int reader_make_durable(struct reader *reader, struct error *err)
{
	struct stat status;
	int code = 0;

	if (!reader->query.durable || !reader->folder || reader->has_successor ||
	    reader->next_index < reader->segments.count || reader->scanner.offset <= reader->synced)
		return 0;
	if (fstat(reader->scanner.fd, &status) || fdatasync(reader->scanner.fd))
		code = -errno;
	else if (!reader->synced)
		code = folder_sync(reader->folder);
	if (code && code != -EINVAL && code != -EROFS) {
		reader->scanner.offset = reader->block.offset;
		return error_set(err, code, "cannot sync %s: %s", reader->path, strerror(-code));
	}
	reader->synced = code ? INT64_MAX : status.st_size;
	return 0;
}

static int reader_take_records(struct reader *reader, struct error *err)
{
	struct summary summary;
	int code = summary_parse(&reader->block, &summary);

	if (code)
		return reader_block_error(reader, code, err);
	if (reader->folder && reader->last_seq && summary.first_seq > reader->last_seq)
		reader->missed += summary.first_seq - reader->last_seq - 1;
	reader->last_seq = summary.last_seq;
	reader->past_end =
		reader->query.before_seq && summary.first_seq >= reader->query.before_seq;
	if (reader->past_end || !query_selects_block(&reader->query, &summary))
		return READER_MORE;
	code = reader_make_durable(reader, err);
	if (code)
		return code;
	code = unpacker_start(&reader->unpacker, &reader->scanner, &reader->block);
	return code ? reader_block_error(reader, code, err) : READER_MORE;
}

static int reader_take_header(struct reader *reader, struct error *err)
{
	struct file_header header = { 0 };
	int code = header_parse(&reader->block, &header);

	if (code == -EPROTONOSUPPORT) {
		reader->skip_file = true;
		return error_newer_format(err, reader->path, &header);
	}
	reader->is_bundle = header.type == FILE_BUNDLE;
	return code ? reader_block_error(reader, code, err) : READER_MORE;
}

static int reader_take_block(struct reader *reader, struct error *err)
{
	reader->sealed = reader->block.type == BLOCK_SEAL;
	switch (reader->block.type) {
	case BLOCK_HEADER:
		return reader_take_header(reader, err);
	case BLOCK_CHECKPOINT:
		return READER_CHECKPOINT;
	case BLOCK_RECORDS:
		return reader_take_records(reader, err);
	case BLOCK_SEAL:
		return READER_MORE;
	default:
		if (reader->block.flags & BLOCK_REQUIRED)
			return reader_damage(reader, "passed over a block of an unknown type", err);
		return READER_MORE;
	}
}

/* Lists the folder again only if it has changed; its clock is coarse, so the next name is tried. */
static int reader_refresh(struct reader *reader, struct error *err)
{
	AUTO(free) char *next = segment_path(reader->folder, reader->number + 1);
	struct stat status;

	if (stat(reader->folder, &status))
		return errno == ENOENT ? 0 : error_reading(err, -errno, reader->folder);
	if (status.st_mtim.tv_sec == reader->listed.tv_sec &&
	    status.st_mtim.tv_nsec == reader->listed.tv_nsec && access(next, F_OK))
		return 0;
	reader->listed = status.st_mtim;

	int code = folder_list(reader->folder, &reader->segments, err);

	reader->next_index = 0;
	while (reader->next_index < reader->segments.count &&
	       reader->segments.numbers[reader->next_index] <= reader->number)
		reader->next_index++;
	return code;
}

/* Retention removes the oldest first, so a hole after a segment that is still there is damage. */
static bool reader_segment_remains(const struct reader *reader)
{
	return reader->path && access(reader->path, F_OK) == 0;
}

static int reader_open_next(struct reader *reader, struct error *err)
{
	int64_t expected = reader->number + 1;
	int64_t number = reader->segments.numbers[reader->next_index];
	AUTO(free) char *path = segment_path(reader->folder, number);
	int fd = segment_open(reader->folder, expected, O_RDONLY);

	/* A listing that was made while segments appeared may have missed one. */
	if (fd >= 0 && number != expected) {
		reader->number = expected;
		reader_use_file(reader, fd, segment_path(reader->folder, expected));
		return READER_MORE;
	}
	if (fd == -ENOENT)
		fd = segment_open(reader->folder, number, O_RDONLY);
	if (fd < 0 && fd != -ENOENT)
		return error_reading(err, fd, path);
	reader->next_index++;
	reader->number = number;
	if (fd < 0)
		return READER_MORE;

	bool hole = number != expected && reader_segment_remains(reader);

	reader_use_file(reader, fd, MOVE(path));
	if (hole)
		return error_set(err, READER_DAMAGE, "%s: the segment before it is missing",
				 reader->path);
	return READER_MORE;
}

static int reader_report_tail(struct reader *reader, const char *what, struct error *err)
{
	if (reader->reported == reader->block.offset)
		return READER_END;
	reader->reported = reader->block.offset;
	return reader_damage(reader, what, err);
}

/* A segment is only left after a look at its end that came later than the sight of the next. */
static int reader_at_end(struct reader *reader, int found, struct error *err)
{
	bool closed = reader->has_successor || reader->is_bundle;
	int code = READER_END;

	if (found == SCAN_BAD_TAIL)
		code = reader_report_tail(reader, "passed over a damaged end", err);
	else if (closed && !reader->skip_file &&
		 (found == SCAN_UNFINISHED || (reader->is_bundle && !reader->sealed)))
		code = reader_report_tail(reader, "the file is cut off", err);
	if (code != READER_END || !reader->folder)
		return code;

	if (reader->next_index == reader->segments.count)
		code = reader_refresh(reader, err);
	if (code || reader->next_index == reader->segments.count)
		return code;
	if (reader->has_successor)
		return reader_open_next(reader, err);
	reader->has_successor = true;
	return READER_MORE;
}

static int reader_step(struct reader *reader, struct error *err)
{
	int found = SCAN_END;

	if (reader->past_end)
		return READER_END;
	if (reader->scanner.fd >= 0 && !reader->skip_file)
		found = scanner_next(&reader->scanner, &reader->block);
	if (found < 0)
		return error_reading(err, found, reader->path);
	if (found == SCAN_BLOCK)
		return reader_take_block(reader, err);
	if (found == SCAN_DAMAGE)
		return reader_block_error(reader, -EBADMSG, err);
	return reader_at_end(reader, found, err);
}

static int reader_next_in_blocks(struct reader *reader, struct error *err)
{
	struct unpacker *unpacker = &reader->unpacker;
	int code = unpacker_advance(unpacker);

	if (code == 0)
		return reader_step(reader, err);
	if (code > 0 &&
	    !query_selects_place(&reader->query, unpacker->seq, unpacker->time, unpacker->sandbox))
		return READER_MORE;
	if (code > 0)
		code = unpacker_event(unpacker, &reader->event);
	if (code)
		return reader_block_error(reader, code, err);
	return query_selects_content(&reader->query, &reader->event) ? READER_EVENT : READER_MORE;
}

int reader_next(struct reader *reader, struct event **event, struct error *err)
{
	int item;

	do
		item = reader->text ? text_reader_next(reader->text, &reader->event, err) :
				      reader_next_in_blocks(reader, err);
	while (item == READER_MORE);
	if (item == READER_EVENT)
		*event = &reader->event;
	return item;
}

int reader_checkpoint(struct reader *reader, const void **data, size_t *len, struct error *err)
{
	int code = scanner_body(&reader->scanner, &reader->block, &reader->checkpoint);

	if (code == -EBADMSG)
		return error_set(err, code, "%s: its checkpoint is damaged", reader->path);
	if (code)
		return error_reading(err, code, reader->path);
	*data = buf_str(&reader->checkpoint);
	*len = reader->checkpoint.len;
	return 0;
}

int64_t reader_missed(const struct reader *reader)
{
	return reader->missed;
}

bool reader_follows(const struct reader *reader)
{
	return reader->folder != NULL;
}

static bool reader_start_watch(struct reader *reader)
{
	AUTO(close) int fd = -1;

	if (!reader->folder || access(reader->folder, R_OK))
		return false;
	fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (fd < 0 || inotify_add_watch(fd, reader->folder, IN_MODIFY | IN_MOVED_TO) < 0)
		return false;
	reader->watch = MOVE_FD(fd);
	return true;
}

void reader_wait(struct reader *reader, int timeout_ms)
{
	char changes[4096];

	/* What was written before the watch began has to be looked for first. */
	if (reader->watch < 0 && reader_start_watch(reader))
		return;
	if (reader->watch < 0 && (timeout_ms < 0 || timeout_ms > POLL_MS))
		timeout_ms = POLL_MS;
	if (poll(&(struct pollfd){ .fd = reader->watch, .events = POLLIN }, 1, timeout_ms) > 0)
		while (read(reader->watch, changes, sizeof(changes)) > 0)
			;
}

int reader_progress(const struct reader *reader)
{
	int64_t at = reader->text ? text_reader_position(reader->text) : reader->scanner.offset;
	int64_t within = reader->size > 0 ? MIN(at, reader->size) * 1000 / reader->size : -1;

	if (!reader->folder)
		return (int)within;
	if (!reader->next_index)
		return 0;
	return (int)(((reader->next_index - 1) * 1000 + MAX(within, 0)) / reader->segments.count);
}

struct extent {
	int64_t first, last;
};

static void extent_widen(void *context, UNUSED int64_t segment, struct summary *summary)
{
	struct extent *extent = context;

	extent->first = extent->first ? extent->first : summary->first_seq;
	extent->last = summary->last_seq;
}

int journal_extent(const char *state, int64_t *first_seq, int64_t *last_seq, struct error *err)
{
	AUTO(free) char *folder = folder_find(state);
	AUTO(segments_free) struct segments segments = { 0 };
	struct extent newest = { 0 };
	struct extent oldest = { 0 };
	struct file_header header;
	int code = folder_list(folder, &segments, err);

	if (code)
		return code;
	for (size_t i = segments.count; i > 0 && !newest.last; i--)
		segment_summaries(folder, segments.numbers[i - 1], extent_widen, &newest);
	for (size_t i = 0; i < segments.count && newest.last && !oldest.first; i++) {
		if (segment_header(folder, segments.numbers[i], &header) == 0)
			oldest.first = header.seq + 1;
		else
			segment_summaries(folder, segments.numbers[i], extent_widen, &oldest);
	}
	*first_seq = oldest.first;
	*last_seq = newest.last;
	return 0;
}
