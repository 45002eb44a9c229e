#include "tests/unit/journal_rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>

#include "common/base/file.h"

#define EPOCH (1800000000 * NS_PER_SEC)

struct rig *rig_new(const char *settings)
{
	struct rig *rig = xalloc(sizeof(*rig));
	/* In memory where that can be had: these tests sync a great deal. */
	const char *scratch = access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm";

	rig->state = arena_printf(&rig->arena, "%s/cgwarden-unit-XXXXXX", scratch);
	ck_assert_ptr_nonnull(mkdtemp(rig->state));
	rig->folder = arena_printf(&rig->arena, "%s/" JOURNAL_FOLDER, rig->state);
	rig_start(rig, settings);
	return rig;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *walk)
{
	return remove(path);
}

void rig_free(struct rig *rig)
{
	rig_stop(rig);
	ck_assert_int_eq(nftw(rig->state, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
	arena_free(&rig->arena);
	buf_free(&rig->written);
	free(rig);
}

static int keep_nothing(UNUSED const void *checkpoint, UNUSED size_t len, const char *sandbox_id,
			struct buf *out, UNUSED struct error *err)
{
	buf_add_str(out, sandbox_id);
	return 0;
}

void rig_start(struct rig *rig, const char *settings)
{
	const struct yaml *documents = NULL;
	struct error err;

	if (settings)
		ck_assert_int_eq(
			yaml_parse(&rig->arena, "c", settings, strlen(settings), &documents, &err),
			0);
	ck_assert_msg(
		!journal_open(rig->state, documents ? documents->first : NULL, &rig->journal, &err),
		"%s", err.text);
	journal_set_reducer(rig->journal, keep_nothing);
	rig->seq = journal_last_seq(rig->journal);
	rig_rotate(rig);
}

void rig_stop(struct rig *rig)
{
	journal_close(MOVE(rig->journal));
}

void rig_rotate(struct rig *rig)
{
	const char *checkpoint = arena_printf(&rig->arena, "at %" PRId64, rig->seq);
	struct error err;

	ck_assert_msg(!journal_rotate(rig->journal, checkpoint, strlen(checkpoint), &err), "%s",
		      err.text);
}

void rig_append(struct rig *rig, struct event *event)
{
	event->seq = ++rig->seq;
	event->id = arena_printf(&rig->arena, "00c0ffee-%" PRId64, rig->seq);
	event->time = event->time ? event->time : EPOCH + rig->seq * NS_PER_MS;
	event->host = "unit";
	event_to_json(&rig->written, journal_append(rig->journal, event));
	buf_add_char(&rig->written, '\n');
}

void rig_flush(struct rig *rig)
{
	struct event notice;
	struct error err;

	while (journal_take_notice(rig->journal, &rig->arena, &notice))
		rig_append(rig, &notice);
	ck_assert_msg(!journal_flush(rig->journal, (struct journal_mark){ 7, rig->seq }, &err),
		      "%s", err.text);
}

const struct sandbox_info *rig_sandbox(struct rig *rig, const char *name)
{
	struct sandbox_info *sandbox = arena_alloc(&rig->arena, sizeof(*sandbox));

	sandbox->stamp = stamp_next();
	sandbox->id = arena_printf(&rig->arena, "id_%s", name);
	sandbox->name = name;
	return sandbox;
}

void rig_block(struct rig *rig, const char *sandbox, int count)
{
	struct process process = { .id = "7-1", .pid = 7, .exe = "/bin/cat", .argv = { "cat", 4 } };
	const struct sandbox_info *info = rig_sandbox(rig, sandbox);

	for (int i = 0; i < count; i++) {
		struct event open = { .kind = KIND_OPEN, .sandbox = info, .process = &process };

		open.file.path = arena_printf(&rig->arena, "/srv/%" PRIx64,
					      unit_random(&rig->seed, 1ULL << 40));
		rig_append(rig, &open);
	}
	rig_flush(rig);
}

const char *rig_segment(struct rig *rig, int64_t number)
{
	AUTO(free) char *path = segment_path(rig->folder, number);

	return arena_strdup(&rig->arena, path);
}

struct reading drain(struct reader *reader, struct buf *json)
{
	struct reading reading = { 0 };
	struct event *event;
	int item;

	while ((item = reader_next(reader, &event, &reading.error)) > READER_END) {
		reading.damage += item == READER_DAMAGE;
		reading.checkpoints += item == READER_CHECKPOINT;
		if (item != READER_EVENT)
			continue;
		reading.first_seq = reading.records++ ? reading.first_seq : event->seq;
		reading.last_seq = event->seq;
		if (json) {
			event_to_json(json, event);
			buf_add_char(json, '\n');
		}
	}
	ck_assert_msg(item == READER_END, "%s", reading.error.text);
	return reading;
}

struct reading read_path(const char *path, const struct reader_query *query, struct buf *json)
{
	AUTO(reader_close) struct reader *reader = NULL;
	struct error err;

	ck_assert_msg(!reader_open(path, query, &reader, &err), "%s", err.text);
	return drain(reader, json);
}

static void keep_first_fault(void *context, const struct verify_note *note)
{
	struct error *first = context;

	if (first && note->fault && !first->text[0])
		error_set(first, 0, "%s", note->text);
}

struct verify_result verify_path(const char *path, struct verify_options options,
				 struct error *first_fault)
{
	struct verify_result result;
	struct error err;

	if (first_fault)
		first_fault->text[0] = '\0';
	options.note = keep_first_fault;
	options.context = first_fault;
	ck_assert_msg(!journal_verify(path, &options, &result, &err), "%s", err.text);
	return result;
}

void load_file(const char *path, struct buf *bytes)
{
	buf_truncate(bytes, 0);
	ck_assert_int_eq(file_read(AT_FDCWD, path, 1 << 26, bytes), 0);
}

void store_file(const char *path, const void *data, size_t len)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	ck_assert_int_eq(fd_write_all(fd, data, len), 0);
}
