#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "common/base/json.h"
#include "tests/unit/journal_rig.h"

#define NO_OPTIONS ((struct verify_options){ 0 })
#define DAY 86400L

static void intervene(struct rig *rig, const char *sandbox, enum flag enforced)
{
	rig_append(rig, &(struct event){ .kind = KIND_EXEC,
					 .sandbox = rig_sandbox(rig, sandbox),
					 .action = ACTION_DENY,
					 .enforced = enforced });
}

static void fill(struct rig *rig, const char *sandbox, int segments)
{
	for (int i = 0; i < segments; i++) {
		rig_block(rig, sandbox, 1000);
		rig_rotate(rig);
	}
}

/* Closing waits for the pass, and records its gaps. */
static void run_retention(struct rig *rig, struct buf *gaps)
{
	struct error fault;

	journal_maintain(rig->journal);
	rig_stop(rig);
	buf_truncate(gaps, 0);
	read_path(rig->state, &(struct reader_query){ .kinds = 1 << KIND_GAP }, gaps);
	ck_assert_msg(!verify_path(rig->state, NO_OPTIONS, &fault).faults, "%s", fault.text);
}

static const char *kept_bundles(struct rig *rig, size_t expected)
{
	glob_t found = { 0 };

	glob(arena_printf(&rig->arena, "%s/" BUNDLES_FOLDER "/*", rig->state), 0, NULL, &found);
	ck_assert_uint_eq(found.gl_pathc, expected);
	const char *first = expected ? arena_strdup(&rig->arena, found.gl_pathv[0]) : NULL;

	globfree(&found);
	return first;
}

static void make_old(const char *path, time_t seconds)
{
	struct timespec then = { .tv_sec = clock_wall_ns() / NS_PER_SEC - seconds };

	ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){ then, then }, 0), 0);
}

START_TEST(a_noisy_sandbox_pushes_nothing_out_unnoticed)
{
	AUTO(rig_free) struct rig *rig = rig_new("max_size: 64kB");
	AUTO(reader_close) struct reader *follower = NULL;
	AUTO(cJSON_Delete) cJSON *gap = NULL;
	AUTO(buf_free) struct buf gaps = { 0 };
	AUTO(buf_free) struct buf expected = { 0 };
	AUTO(buf_free) struct buf kept = { 0 };

	rig_block(rig, "held", 3);
	intervene(rig, "observed", FLAG_FALSE);
	rig_block(rig, "quiet", 4);
	ck_assert(!reader_open(rig->state, NULL, &follower, NULL));
	int64_t followed = drain(follower, NULL).last_seq;

	fill(rig, "noisy", 15);
	intervene(rig, "held", FLAG_UNSET);
	rig_flush(rig);
	read_path(rig->state, &(struct reader_query){ .sandbox = "held" }, &expected);
	run_retention(rig, &gaps);

	struct reading left = read_path(rig->state, NULL, NULL);

	ck_assert(left.first_seq > 5000 && left.records > 2000 && !left.damage);
	ck_assert_int_eq(json_parse(gaps.data, gaps.len, &gap, NULL), 0);
	ck_assert_int_eq(json_get_int(gap, "count", 0), left.first_seq - 1);
	ck_assert_contains(gaps.data, "\"largest\":{\"id\":\"id_noisy\"");
	ck_assert_contains(gaps.data, "\"name\":\"quiet\",\"records\":4,");
	ck_assert_contains(gaps.data, "\"bundle\":\"id_held-1-");

	const char *bundle = kept_bundles(rig, 1);

	ck_assert_int_eq(read_path(bundle, NULL, &kept).checkpoints, 1);
	ck_assert_str_eq(kept.data, expected.data);
	ck_assert_int_eq(verify_path(bundle, NO_OPTIONS, NULL).faults, 0);

	/* The follower finishes the segment that it has open, and can tell what it missed. */
	struct reading rest = drain(follower, NULL);

	ck_assert(!rest.damage && reader_missed(follower) > 0);
	ck_assert_int_eq(followed + rest.records + reader_missed(follower), left.last_seq);

	/* Removing one more by hand is not retention. */
	AUTO(segments_free) struct segments segments = { 0 };

	ck_assert_int_eq(folder_list(rig->folder, &segments, NULL), 0);
	ck_assert_int_eq(unlink(rig_segment(rig, segments.numbers[0])), 0);
	ck_assert_int_eq(verify_path(rig->state, NO_OPTIONS, NULL).faults, 1);
}
END_TEST

START_TEST(old_segments_go_and_their_bundles_go_later)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	AUTO(buf_free) struct buf gaps = { 0 };

	intervene(rig, "held", FLAG_UNSET);
	fill(rig, "held", 3);
	make_old(rig_segment(rig, 1), 32 * DAY);
	make_old(rig_segment(rig, 2), 29 * DAY);
	run_retention(rig, &gaps);
	ck_assert_contains(gaps.data, "seq 1 to 1001 (max_age)");
	ck_assert_int_eq(read_path(kept_bundles(rig, 1), NULL, NULL).records, 3001);

	/* The bundle already has the next segment. */
	rig_start(rig, NULL);
	make_old(rig_segment(rig, 2), 32 * DAY);
	run_retention(rig, &gaps);
	ck_assert_int_eq(read_path(rig->state, NULL, NULL).first_seq, 2003);

	rig_start(rig, NULL);
	make_old(kept_bundles(rig, 1), 366 * DAY);
	run_retention(rig, &gaps);
	ck_assert_contains(gaps.data, ".cgb (keep_age)");
	kept_bundles(rig, 0);
}
END_TEST

START_TEST(the_largest_bundle_gives_way)
{
	AUTO(rig_free) struct rig *rig = rig_new("{max_size: 64kB, keep_size: 20kB}");
	AUTO(buf_free) struct buf gaps = { 0 };

	intervene(rig, "quiet", FLAG_UNSET);
	intervene(rig, "noisy", FLAG_UNSET);
	fill(rig, "noisy", 15);
	run_retention(rig, &gaps);
	ck_assert_contains(kept_bundles(rig, 1), "id_quiet-");
	ck_assert_contains(gaps.data, "removed the bundle id_noisy-");
}
END_TEST

UNIT_SUITE(journal_retention, a_noisy_sandbox_pushes_nothing_out_unnoticed,
	   old_segments_go_and_their_bundles_go_later, the_largest_bundle_gives_way);
