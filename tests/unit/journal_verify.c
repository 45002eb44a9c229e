/* Every way of changing a sealed journal or a bundle shows. */
#include <fcntl.h>
#include <stdio.h>

#include "tests/unit/journal_rig.h"

#define NO_OPTIONS ((struct verify_options){ 0 })
#define SEGMENTS 3
#define MAX_BLOCKS 16

static struct rig *sealed_journal(void)
{
	struct rig *rig = rig_new(NULL);

	for (int segment = 1; segment <= SEGMENTS; segment++) {
		rig_block(rig, "a", 2);
		rig_block(rig, "b", 1);
		if (segment < SEGMENTS)
			rig_rotate(rig);
	}
	rig_stop(rig);
	ck_assert_int_eq(verify_path(rig->state, NO_OPTIONS, NULL).faults, 0);
	return rig;
}

static const char *make_bundle(struct rig *rig, bool sign)
{
	AUTO(census_free) struct census census = { 0 };
	const char *path = arena_printf(&rig->arena, "%s/a.cgb", rig->state);
	struct signing_key key = { 0 };
	struct bundle_result result;

	for (int segment = 1; segment <= SEGMENTS; segment++)
		ck_assert_int_eq(census_add(&census, rig->folder, segment, NULL), 0);
	ck_assert(!signing_key_load(arena_printf(&rig->arena, "%s/" PRIVATE_KEY_FILE, rig->state),
				    &key, NULL));

	struct bundle_order order = { rig->folder, table_get(&census.sandboxes, STR_KEY("id_a")),
				      sign ? &key : NULL, NULL };

	ck_assert_int_eq(bundle_write(&order, path, &result, NULL), 0);
	signing_key_free(&key);
	return path;
}

/* Where each block starts, and then where the file ends. */
static size_t block_offsets(const char *path, size_t offsets[MAX_BLOCKS])
{
	AUTO(scanner_free) struct scanner scanner = SCANNER_INIT;
	struct block block;
	size_t count = 0;

	scanner_open(&scanner, open(path, O_RDONLY | O_CLOEXEC));
	offsets[0] = 0;
	while (count + 1 < MAX_BLOCKS && scanner_next(&scanner, &block) == SCAN_BLOCK)
		offsets[++count] = scanner.offset;
	return count;
}

/* One bit of every byte; no more than the largest block's three records may be lost with it. */
static void flip_each_byte(struct rig *rig, const char *file, const char *verified)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	int64_t records = read_path(verified, NULL, NULL).records;

	load_file(file, &bytes);
	for (size_t at = 0; at < bytes.len; at++) {
		uint8_t bit = 1U << unit_random(&rig->seed, 8);

		((uint8_t *)bytes.data)[at] ^= bit;
		store_file(file, bytes.data, bytes.len);
		ck_assert_msg(verify_path(verified, NO_OPTIONS, NULL).faults, "%s at %zu", file,
			      at);

		struct reading reading = read_path(verified, NULL, NULL);

		ck_assert(reading.records == records || reading.damage);
		if (verified == rig->state)
			ck_assert_int_ge(reading.records, records - 3);
		((uint8_t *)bytes.data)[at] ^= bit;
	}
	store_file(file, bytes.data, bytes.len);
	ck_assert_int_eq(verify_path(verified, NO_OPTIONS, NULL).faults, 0);
}

START_TEST(a_flipped_bit_fails_and_costs_one_block)
{
	AUTO(rig_free) struct rig *rig = sealed_journal();
	const char *bundle = make_bundle(rig, true);

	flip_each_byte(rig, rig_segment(rig, 1), rig->state);
	flip_each_byte(rig, rig_segment(rig, SEGMENTS), rig->state);
	flip_each_byte(rig, bundle, bundle);
}
END_TEST

static void expect_fault_with(const char *file, const struct buf *bytes, const size_t (*pieces)[2],
			      const char *verified)
{
	AUTO(buf_free) struct buf changed = { 0 };

	for (; (*pieces)[0] != SIZE_MAX; pieces++)
		buf_add(&changed, bytes->data + (*pieces)[0], (*pieces)[1] - (*pieces)[0]);
	store_file(file, changed.data, changed.len);
	if (changed.len || !streq(file, verified))
		ck_assert_int_gt(verify_path(verified, NO_OPTIONS, NULL).faults, 0);
	store_file(file, bytes->data, bytes->len);
}

static void rearrange_blocks(const char *file, const char *verified)
{
	AUTO(buf_free) struct buf bytes = { 0 };
	size_t at[MAX_BLOCKS];
	size_t count = block_offsets(file, at);

	ck_assert_int_ge(count, 3);
	load_file(file, &bytes);
	for (size_t i = 0; i < count; i++) {
		size_t end = bytes.len;
		const size_t removed[][2] = { { 0, at[i] }, { at[i + 1], end }, { SIZE_MAX } };
		const size_t repeated[][2] = { { 0, at[i + 1] }, { at[i], end }, { SIZE_MAX } };
		const size_t shortened[][2] = { { 0, at[i] }, { SIZE_MAX } };
		const size_t torn[][2] = { { 0, at[i + 1] - 1 }, { SIZE_MAX } };

		expect_fault_with(file, &bytes, removed, verified);
		expect_fault_with(file, &bytes, repeated, verified);
		expect_fault_with(file, &bytes, shortened, verified);
		expect_fault_with(file, &bytes, torn, verified);
		for (size_t j = i + 1; j < count; j++) {
			const size_t moved[][2] = { { 0, at[i] },
						    { at[j], at[j + 1] },
						    { at[i], at[j] },
						    { at[j + 1], end },
						    { SIZE_MAX } };

			expect_fault_with(file, &bytes, moved, verified);
		}
	}
}

START_TEST(a_removed_or_moved_block_fails)
{
	AUTO(rig_free) struct rig *rig = sealed_journal();
	const char *bundle = make_bundle(rig, true);

	for (int segment = 1; segment <= SEGMENTS; segment++)
		rearrange_blocks(rig_segment(rig, segment), rig->state);
	rearrange_blocks(bundle, bundle);
}
END_TEST

START_TEST(a_removed_or_moved_segment_fails)
{
	AUTO(rig_free) struct rig *rig = sealed_journal();
	const char *const said[] = { "segment 1 before it is missing",
				     "segment 2 before it is missing", "its end was removed" };
	const char *aside = arena_printf(&rig->arena, "%s/aside", rig->state);
	struct error fault;

	for (int i = 1; i <= SEGMENTS; i++) {
		const char *path = rig_segment(rig, i);
		const char *other = rig_segment(rig, i % SEGMENTS + 1);

		ck_assert_int_eq(rename(path, aside), 0);
		verify_path(rig->state, NO_OPTIONS, &fault);
		ck_assert_contains(fault.text, said[i - 1]);
		ck_assert_int_eq(read_path(rig->state, NULL, NULL).damage, i == 2);
		ck_assert_int_eq(rename(aside, path), 0);

		ck_assert_int_eq(renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE), 0);
		verify_path(rig->state, NO_OPTIONS, &fault);
		ck_assert_contains(fault.text, "renamed");
		ck_assert_int_eq(renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE), 0);
		ck_assert_int_eq(verify_path(path, NO_OPTIONS, NULL).faults, 0);
	}
}
END_TEST

START_TEST(a_chain_that_was_computed_anew_fails_at_its_seal)
{
	AUTO(rig_free) struct rig *rig = sealed_journal();
	AUTO(scanner_free) struct scanner scanner = SCANNER_INIT;
	AUTO(buf_free) struct buf forged = { 0 };
	AUTO(buf_free) struct buf body = { 0 };
	struct chain chain = { 0 };
	struct block block;
	struct error fault;

	scanner_open(&scanner, segment_open(rig->folder, 1, O_RDONLY));
	while (scanner_next(&scanner, &block) == SCAN_BLOCK) {
		ck_assert_int_eq(scanner_body(&scanner, &block, &body), 0);
		char *path = body.len ? memmem(body.data, body.len, "/srv/", 5) : NULL;
		struct buf summary = { (char *)block.summary.at, cursor_left(&block.summary), 0 };

		if (path)
			path[1] = 'x';
		memcpy(chain.salt, scanner.salt, BLOCK_SALT_SIZE);
		chain_add(&chain, &forged, block.type, &summary, body.data, body.len);
	}
	store_file(rig_segment(rig, 1), forged.data, forged.len);
	ck_assert_int_eq(read_path(rig->state, NULL, NULL).damage, 0);
	verify_path(rig->state, NO_OPTIONS, &fault);
	ck_assert_contains(fault.text, "was rewritten");

	/* A bundle of it, though soundly signed, says so too. */
	verify_path(make_bundle(rig, true), NO_OPTIONS, &fault);
	ck_assert_contains(fault.text, "made from a journal that did not verify");
}
END_TEST

START_TEST(a_restart_does_not_mend_a_shortened_journal)
{
	AUTO(rig_free) struct rig *rig = sealed_journal();
	int64_t sealed = rig->seq;

	ck_assert_int_eq(unlink(rig_segment(rig, SEGMENTS)), 0);
	rig_start(rig, NULL);
	ck_assert_int_eq(rig->seq, sealed);
	rig_flush(rig);
	ck_assert_contains(rig->written.data, "but that seal is gone");
	rig_stop(rig);
	ck_assert_int_gt(verify_path(rig->state, NO_OPTIONS, NULL).faults, 0);
}
END_TEST

/* Whoever has the host's root can roll the head back, but not the sink. */
START_TEST(seals_kept_elsewhere_expose_a_rollback)
{
	AUTO(rig_free) struct rig *rig = sealed_journal();
	AUTO(rig_free) struct rig *other = sealed_journal();
	AUTO(buf_free) struct buf head = { 0 };
	const char *head_path = arena_printf(&rig->arena, "%s/" HEAD_FILE, rig->folder);
	struct seal seals[8];
	struct verify_options options = { .seals = seals };
	struct error fault;

	load_file(head_path, &head);
	rig_start(rig, NULL);
	rig_block(rig, "a", 1);
	ck_assert_int_eq(journal_seal(rig->journal, NULL), 0);
	rig_flush(rig);
	rig_stop(rig);

	struct cursor text = cursor_over(rig->written.data, rig->written.len);

	while (seal_find(&text, &seals[options.seal_count]) == 0)
		options.seal_count++;
	ck_assert_int_eq(verify_path(rig->state, options, &fault).seals_matched, 3);
	ck_assert_str_eq(fault.text, "");
	verify_path(other->state, options, &fault);
	ck_assert_contains(fault.text, "none of the seals");

	ck_assert_int_eq(unlink(rig_segment(rig, SEGMENTS + 1)), 0);
	store_file(head_path, head.data, head.len);
	ck_assert_int_eq(verify_path(rig->state, NO_OPTIONS, NULL).faults, 0);
	verify_path(rig->state, options, &fault);
	ck_assert_contains(fault.text, "lacks 1 of the seals");
}
END_TEST

START_TEST(only_the_given_key_is_believed)
{
	AUTO(rig_free) struct rig *rig = sealed_journal();
	uint8_t key[PUBLIC_KEY_SIZE];
	struct verify_options options = { .keys = key, .key_count = 1 };
	struct error fault;

	ck_assert(!public_key_load(arena_printf(&rig->arena, "%s/" PUBLIC_KEY_FILE, rig->folder),
				   key, NULL));
	ck_assert_int_eq(verify_path(make_bundle(rig, true), options, NULL).faults, 0);
	verify_path(make_bundle(rig, false), options, &fault);
	ck_assert_contains(fault.text, "not signed");
	key[0] ^= 1;
	verify_path(rig->state, options, &fault);
	ck_assert_contains(fault.text, "another key");
}
END_TEST

UNIT_SUITE(journal_verify, a_flipped_bit_fails_and_costs_one_block, a_removed_or_moved_block_fails,
	   a_removed_or_moved_segment_fails, a_chain_that_was_computed_anew_fails_at_its_seal,
	   a_restart_does_not_mend_a_shortened_journal, seals_kept_elsewhere_expose_a_rollback,
	   only_the_given_key_is_believed);
