/* A writer is killed while it opens, writes, seals, rotates or expires, or it loses its files. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tests/unit/journal_rig.h"

#define KILLS 200
#define SETTINGS "{max_age: 1s, segment_size: 3kB, seal_interval: 1ms}"

/* Shared with the writer. */
struct progress {
	volatile int64_t flushed, steps;
};

/* It asserts nothing: Check's record of an assertion would be cut short by the kill. */
static void write_until_killed(struct rig *rig, const struct yaml *settings,
			       struct progress *progress)
{
	struct sandbox_info sandbox = { .id = "a" };
	int64_t first_step = progress->steps;
	struct journal *journal;

	if (journal_open(rig->state, settings, &journal, NULL) ||
	    journal_rotate(journal, "c", 1, NULL))
		_exit(1);
	for (int64_t seq = journal_last_seq(journal);; progress->steps++) {
		for (uint64_t count = unit_random(&rig->seed, 60); count; count--) {
			struct event event = { .kind = KIND_EXEC,
					       .sandbox = &sandbox,
					       .seq = ++seq };

			event.count = (int64_t)unit_random(&rig->seed, 1ULL << 40);
			event.action = count == 50 ? ACTION_DENY : ACTION_NONE;
			journal_append(journal, &event);
		}
		if (journal_flush(journal, (struct journal_mark){ 0 }, NULL))
			_exit(1);
		progress->flushed = seq;
		if (journal_segment_full(journal) && journal_rotate(journal, "c", 1, NULL))
			_exit(1);
		journal_maintain(journal);
		if (progress->steps - first_step > 8)
			usleep(5000);
	}
}

static int64_t oldest_segment(const struct rig *rig)
{
	AUTO(segments_free) struct segments segments = { 0 };

	ck_assert(!folder_list(rig->folder, &segments, NULL) && segments.count);
	return segments.numbers[0];
}

START_TEST(a_killed_writer_leaves_a_journal_that_opens)
{
	AUTO(rig_free) struct rig *rig = rig_new(SETTINGS);
	struct progress *progress = mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const struct yaml *settings;
	struct error fault;
	int status;

	ck_assert(!yaml_parse(&rig->arena, "c", SETTINGS, strlen(SETTINGS), &settings, NULL));
	rig_stop(rig);
	for (int round = 0; round < KILLS; round++) {
		int64_t steps = progress->steps + (int64_t)unit_random(&rig->seed, 4);
		int64_t oldest = oldest_segment(rig);
		pid_t writer = fork();

		if (!writer)
			write_until_killed(rig, settings->first, progress);
		while (progress->steps < steps && !waitpid(writer, &status, WNOHANG))
			usleep(100);
		/* Retention takes longer than a writer lives, so some wait until it is removing. */
		while (round % 25 == 24 && access(rig_segment(rig, oldest), F_OK) == 0)
			usleep(100);
		usleep(unit_random(&rig->seed, 4000));
		ck_assert(!kill(writer, SIGKILL) && waitpid(writer, &status, 0) == writer);
		ck_assert(WIFSIGNALED(status));

		struct reading reading = read_path(rig->state, NULL, NULL);

		ck_assert_msg(!reading.damage, "%s", reading.error.text);
		ck_assert_int_ge(reading.last_seq, progress->flushed);
		if (reading.records)
			ck_assert_int_eq(reading.records, reading.last_seq - reading.first_seq + 1);
		ck_assert_msg(!verify_path(rig->state, (struct verify_options){ 0 }, &fault).faults,
			      "%s", fault.text);
	}
	ck_assert_int_gt(read_path(rig->state, NULL, NULL).first_seq, 1);
}
END_TEST

START_TEST(a_rotation_does_not_hide_that_the_journal_was_deleted)
{
	AUTO(rig_free) struct rig *rig = rig_new(NULL);
	const char *head = arena_printf(&rig->arena, "%s/" HEAD_FILE, rig->folder);

	rig_block(rig, "a", 3);
	ck_assert(!journal_notice_loss(rig->journal));
	ck_assert(!unlink(rig_segment(rig, 1)) && !unlink(head));
	rig_rotate(rig);
	rig_append(rig, &(struct event){ .kind = KIND_HEARTBEAT });
	ck_assert(journal_notice_loss(rig->journal));
	rig_rotate(rig);
	ck_assert(!journal_notice_loss(rig->journal) && !access(head, F_OK));

	/* The segment that came after the deletion has lost nothing. */
	struct reading reading = read_path(rig->state, NULL, NULL);

	ck_assert_int_eq(reading.records, 1);
	ck_assert_int_eq(reading.damage, 0);
}
END_TEST

UNIT_SUITE(journal_crash, a_killed_writer_leaves_a_journal_that_opens,
	   a_rotation_does_not_hide_that_the_journal_was_deleted);
