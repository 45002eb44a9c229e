/* Writing and reading: what goes in comes out, whatever happens to the disk in between. */
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "journal/settings.h"
#include "tests/unit/journal_rig.h"

#define NO_OPTIONS ((struct verify_options){ 0 })

static void append_random(struct rig *rig, const struct sandbox_info *const *sandboxes)
{
	static const struct finding finding = { .rule = "r",
						.level = LEVEL_HIGH,
						.score = { true, 0 } };
	uint64_t pid = unit_random(&rig->seed, 600);
	struct process process = {
		.stamp = pid % 3 ? (1ULL << 40) + pid : 0,
		.pid = (int64_t)pid,
		.argv = { "a\0\xff\n\0", 6 },
	};
	struct event event = {
		.kind = 1 + unit_random(&rig->seed, KIND_COUNT - 1),
		.sandbox = sandboxes[unit_random(&rig->seed, 4)],
		.process = pid % 7 ? &process : NULL,
		.net.port = { true, (int64_t)unit_random(&rig->seed, 3) },
		.findings = &finding,
		.finding_count = unit_random(&rig->seed, 40) == 0,
	};

	rig_append(rig, &event);
}

static struct rig *random_journal(int count)
{
	struct rig *rig = rig_new("segment_size: 2kB");
	const struct sandbox_info *sandboxes[] = { NULL, rig_sandbox(rig, "a"),
						   rig_sandbox(rig, "a"), rig_sandbox(rig, "b") };

	for (int i = 0; i < count; i++) {
		append_random(rig, sandboxes);
		if (unit_random(&rig->seed, 25))
			continue;
		rig_flush(rig);
		if (journal_segment_full(rig->journal))
			rig_rotate(rig);
	}
	rig_flush(rig);
	return rig;
}

START_TEST(records_come_back_across_segments)
{
	AUTO(rig_free) struct rig *rig = random_journal(3000);
	AUTO(buf_free) struct buf json = { 0 };
	struct reading reading = read_path(rig->state, NULL, &json);
	int64_t first, last;

	ck_assert(streq(json.data, rig->written.data));
	ck_assert_int_eq(reading.damage, 0);
	ck_assert_int_gt(reading.checkpoints, 10);
	ck_assert_int_eq(journal_extent(rig->state, &first, &last, NULL), 0);
	ck_assert(first == 1 && last == rig->seq);
	rig_stop(rig);

	struct verify_result result = verify_path(rig->folder, NO_OPTIONS, NULL);

	ck_assert(!result.faults && !result.unsealed && result.records == rig->seq);
	rig_start(rig, NULL);
	ck_assert_int_eq(journal_last_seq(rig->journal), last);
	ck_assert_int_eq(journal_last_mark(rig->journal).position, last);
}
END_TEST

/* JSON lines have no summaries or headers to skip by, so they say what a query should find. */
START_TEST(skipping_blocks_changes_no_answer)
{
	AUTO(rig_free) struct rig *rig = random_journal(600);
	const char *lines = arena_printf(&rig->arena, "%s/all.jsonl", rig->state);
	int64_t found = 0;

	store_file(lines, rig->written.data, rig->written.len);
	for (int i = 0; i < 100; i++) {
		AUTO(buf_free) struct buf expected = { 0 };
		AUTO(buf_free) struct buf got = { 0 };
		uint64_t bits = unit_random(&rig->seed, 1 << 16), use = bits & bits >> 8;
		int64_t seq = (int64_t)unit_random(&rig->seed, 620);
		int64_t time = 1800000000 * NS_PER_SEC + seq * NS_PER_MS;
		struct reader_query query = {
			.after_seq = use & 1 ? seq : 0,
			.before_seq = use & 2 ? seq + 90 : 0,
			.since = use & 4 ? time - 9 * NS_PER_MS : 0,
			.until = use & 8 ? time + 50 * NS_PER_MS : 0,
			.sandbox = use & 16 ? (i % 2 ? "a" : "id_b") : NULL,
			.with_global = use & 32,
			.kinds = use & 64 ? 1U << KIND_DNS | 1U << KIND_EXEC : 0,
			.findings = use & 128,
		};

		found += read_path(lines, &query, &expected).records;
		read_path(rig->state, &query, &got);
		ck_assert_msg(streq(buf_str(&got), buf_str(&expected)), "query %d", i);
	}
	ck_assert_int_gt(found, 5000);
}
END_TEST

START_TEST(ids_and_times_of_any_shape_survive)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	AUTO(buf_free) struct buf expected = { 0 };
	AUTO(buf_free) struct buf json = { 0 };
	const char *ids[] = { "a-1", NULL, "b-3", "b-04", "-5", "6", "b-8", "x-y-8" };

	for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
		struct event event = { .id = ids[i], .seq = (int64_t)i + 1, .kind = KIND_EXEC };

		event.time = i % 2 ? INT64_MAX : 0;
		event.host = i % 3 ? "h" : NULL;
		journal_append(rig->journal, &event);
		event_to_json(&expected, &event);
		buf_add_char(&expected, '\n');
	}
	rig_flush(rig);
	read_path(rig->state, NULL, &json);
	ck_assert_str_eq(json.data, expected.data);
}
END_TEST

START_TEST(a_follower_sees_growth_and_the_newest_checkpoint)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	AUTO(reader_close) struct reader *follower = NULL;
	AUTO(reader_close) struct reader *restart = NULL;
	struct event *event;
	const void *data;
	size_t len;

	ck_assert(!reader_open(rig->state, &(struct reader_query){ .durable = true }, &follower,
			       NULL));
	for (int round = 0; round < 6; round++) {
		int64_t before = rig->seq;

		reader_wait(follower, 0);
		rig_block(rig, "a", 3);
		for (int i = 0; i < round % 3; i++)
			rig_rotate(rig);
		reader_wait(follower, -1);

		struct reading reading = drain(follower, NULL);

		ck_assert(reading.first_seq == before + 1 && reading.last_seq == rig->seq);
		ck_assert(reading.records == rig->seq - before && !reading.damage);
	}
	ck_assert(!reader_open(rig->state, &(struct reader_query){ .last_segment = true }, &restart,
			       NULL));
	ck_assert_int_eq(reader_next(restart, &event, NULL), READER_CHECKPOINT);
	ck_assert_int_eq(reader_checkpoint(restart, &data, &len, NULL), 0);
	ck_assert_str_eq(data, arena_printf(&rig->arena, "at %d", (int)rig->seq));
}
END_TEST

START_TEST(a_sync_reports_what_is_durable)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	struct pollfd done = { .fd = journal_sync_fd(rig->journal), .events = POLLIN };
	int64_t seq = 0;

	rig_block(rig, "a", 5);
	rig_append(rig, &(struct event){ .kind = KIND_EXEC });
	journal_sync_start(rig->journal);
	ck_assert_int_eq(poll(&done, 1, -1), 1);
	ck_assert_int_eq(journal_sync_finish(rig->journal, &seq, NULL), 0);
	ck_assert_int_eq(seq, 5);
	ck_assert_int_eq(poll(&done, 1, 0), 0);
}
END_TEST

static int64_t file_size(const char *path)
{
	struct stat status;

	ck_assert_int_eq(stat(path, &status), 0);
	return status.st_size;
}

/* Check reports through a file, so nothing may be asserted while the limit holds. */
START_TEST(a_failed_write_loses_nothing)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	AUTO(reader_close) struct reader *follower = NULL;
	AUTO(buf_free) struct buf json = { 0 };
	struct rlimit limit = { file_size(rig_segment(rig, 1)) + 40, RLIM_INFINITY };
	struct error err;
	int failures = 0;

	ck_assert(!reader_open(rig->state, NULL, &follower, NULL));
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &limit);
	for (int i = 0; i < 3; i++) {
		rig_append(rig, &(struct event){ .kind = KIND_EXEC });
		failures += journal_flush(rig->journal, (struct journal_mark){ 0 }, &err) == -EFBIG;
		failures += journal_rotate(rig->journal, "", 0, &err) == -EFBIG;
	}
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY });
	ck_assert_int_eq(failures, 6);
	ck_assert_int_gt(journal_backlog(rig->journal), 0);
	ck_assert_int_eq(drain(follower, &json).damage, 0);
	rig_block(rig, "a", 2);
	ck_assert_int_eq(drain(follower, &json).damage, 0);
	ck_assert_str_eq(json.data, rig->written.data);
	ck_assert_int_eq(verify_path(rig->state, NO_OPTIONS, NULL).faults, 0);
}
END_TEST

/* A crash at every third byte; some leave zeroes behind, as a loss of power can. */
START_TEST(a_torn_tail_is_set_aside)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	AUTO(buf_free) struct buf head = { 0 };
	AUTO(buf_free) struct buf whole = { 0 };
	const char *head_path = arena_printf(&rig->arena, "%s/" HEAD_FILE, rig->folder);
	const char *path = rig_segment(rig, 2);

	rig_block(rig, "a", 2);
	rig_rotate(rig);
	int64_t started = file_size(path);

	rig_block(rig, "a", 2);
	int64_t first_block = file_size(path);

	rig_block(rig, "a", 2);
	load_file(head_path, &head);
	load_file(path, &whole);
	rig_stop(rig);
	for (int64_t cut = 0; cut < (int64_t)whole.len - 1; cut += 3) {
		AUTO(buf_free) struct buf gaps = { 0 };
		struct error fault;

		unlink(rig_segment(rig, 3));
		store_file(head_path, head.data, head.len);
		store_file(path, whole.data, cut);
		if (cut % 2)
			ck_assert_int_eq(truncate(path, (off_t)whole.len), 0);
		rig_start(rig, NULL);
		/* A block that lacks only a last byte of zero is made whole by the zeroes. */
		if (cut != first_block - 1)
			ck_assert_int_eq(rig->seq, cut >= first_block ? 5 : 2);
		rig_flush(rig);
		rig_stop(rig);
		ck_assert_msg(!verify_path(rig->state, NO_OPTIONS, &fault).faults, "%s",
			      fault.text);
		ck_assert(!read_path(rig->state, &(struct reader_query){ .kinds = 1 << KIND_GAP },
				     &gaps)
				   .damage);
		if (cut % 2 || (cut != started && cut != first_block))
			ck_assert_contains(buf_str(&gaps), "set aside in 0000000002.cgj.");
	}
}
END_TEST

START_TEST(a_block_inside_an_argument_is_not_taken_after_damage)
{
	AUTO(rig_free) struct rig *forger = rig_new(NULL);
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	AUTO(buf_free) struct buf bytes = { 0 };
	AUTO(buf_free) struct buf forged = { 0 };
	AUTO(buf_free) struct buf json = { 0 };
	int64_t start = file_size(rig_segment(forger, 1));

	rig_block(forger, "forged", 1);
	load_file(rig_segment(forger, 1), &forged);
	load_file(rig_segment(rig, 1), &bytes);
	size_t damaged = bytes.len;

	rig_block(rig, "real", 1);
	load_file(rig_segment(rig, 1), &bytes);
	/* As zstd stores what it cannot shrink: unchanged, amid bytes that are no block. */
	AUTO(buf_free) struct buf file = { 0 };

	buf_add(&file, bytes.data, damaged);
	buf_add_str(&file, "damage");
	buf_add(&file, forged.data + start, forged.len - start);
	buf_add(&file, bytes.data + damaged, bytes.len - damaged);
	store_file(rig_segment(rig, 1), file.data, file.len);
	ck_assert_int_eq(read_path(rig->state, NULL, &json).damage, 1);
	ck_assert_str_eq(json.data, rig->written.data);
}
END_TEST

START_TEST(what_a_later_release_wrote_is_named_and_left_alone)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	AUTO(reader_close) struct reader *reader = NULL;
	AUTO(buf_free) struct buf file = { 0 };
	struct chain chain = { 0 };
	struct journal *journal;
	struct event *event;
	struct error err;

	rig_stop(rig);
	chain_start(&chain, &file, &(struct file_header){ .type = FILE_SEGMENT }, NULL);
	chain_add(&chain, &file, 99, NULL, "new", 3);
	store_file(rig_segment(rig, 2), file.data, file.len);
	ck_assert_contains(read_path(rig->state, NULL, NULL).error.text, "unknown type");

	buf_truncate(&file, 0);
	chain_add(&chain, &file, BLOCK_HEADER, &(struct buf){ .data = "\2", .len = 1 }, NULL, 0);
	store_file(rig_segment(rig, 2), file.data, file.len);
	ck_assert_int_eq(reader_open(rig_segment(rig, 2), NULL, &reader, &err), 0);
	ck_assert_int_eq(reader_next(reader, &event, &err), -EPROTONOSUPPORT);
	ck_assert_contains(err.text, "has format 2");
	ck_assert_int_eq(journal_open(rig->state, NULL, &journal, &err), -EPROTONOSUPPORT);
	ck_assert_int_eq(file_size(rig_segment(rig, 2)), file.len);
}
END_TEST

START_TEST(bad_settings_say_why)
{
	static const char *const cases[][2] = {
		{ "max_sise: 1GB", "max_size" },
		{ "max_age: 1d\nmax_size: 10", "c:2: max_size is too small; give at least 64kB" },
		{ "{max_size: 1MB, segment_size: 2MB}", "above max_size" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(arena_free) struct arena arena = { 0 };
		struct journal_settings settings;
		const struct yaml *documents;
		struct error err;

		ck_assert(!yaml_parse(&arena, "c", cases[i][0], strlen(cases[i][0]), &documents,
				      &err));
		ck_assert_int_eq(journal_settings_parse(documents->first, &settings, &err),
				 -EINVAL);
		ck_assert_contains(err.text, cases[i][1]);
	}
}
END_TEST

UNIT_SUITE(journal, records_come_back_across_segments, skipping_blocks_changes_no_answer,
	   ids_and_times_of_any_shape_survive, a_follower_sees_growth_and_the_newest_checkpoint,
	   a_sync_reports_what_is_durable, a_failed_write_loses_nothing, a_torn_tail_is_set_aside,
	   a_block_inside_an_argument_is_not_taken_after_damage,
	   what_a_later_release_wrote_is_named_and_left_alone, bad_settings_say_why);
