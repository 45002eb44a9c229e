/* The helpers of common/linux that need no sandbox. */
#include "common/linux/ip.h"
#include "common/linux/mounts.h"
#include "common/linux/timed.h"
#include "tests/unit/unit.h"

static int released;

static void byte_await(void *fd)
{
	char byte;

	ck_assert_int_eq(read(*(int *)fd, &byte, 1), 1);
}

static void nothing(UNUSED void *job)
{
}

static void release_count(UNUSED void *job)
{
	released++;
}

START_TEST(work_that_is_stuck_is_left_behind_and_holds_up_only_its_own_key)
{
	int ends[2];

	ck_assert_int_eq(pipe(ends), 0);
	ck_assert(!timed_run(1, byte_await, release_count, &ends[0]));
	ck_assert_int_eq(released, 0);
	ck_assert(!timed_run(1, nothing, release_count, NULL));
	ck_assert_int_eq(released, 1);
	ck_assert(timed_run(2, nothing, release_count, NULL));

	ck_assert_int_eq(write(ends[1], "", 1), 1);
	while (!timed_run(1, nothing, nothing, NULL))
		usleep(1000);
	ck_assert_int_eq(released, 2);
}
END_TEST

START_TEST(a_mount_hides_those_that_were_below_its_place)
{
	struct mount items[] = {
		{ .id = 2, .parent = 1, .point = "/a/b" },
		{ .id = 1, .parent = 9, .point = "/" },
		{ .id = 3, .parent = 1, .point = "/a" },
		{ .id = 4, .parent = 3, .point = "/a" },
	};
	const struct mounts mounts = { .items = items, .count = ARRAY_SIZE(items) };

	ck_assert_uint_eq(mounts_find(&mounts, "/a/b/file")->id, 4);
	ck_assert_uint_eq(mounts_find(&mounts, "/ab")->id, 1);
}
END_TEST

START_TEST(an_address_has_one_form_however_it_is_written)
{
	char text[INET6_ADDRSTRLEN];
	uint8_t ip[IP_BYTES];

	ck_assert_int_eq(ip_parse("::FFFF:7f00:1", ip), 6);
	ck_assert_str_eq(ip_format(ip, text), "127.0.0.1");
	ck_assert_int_eq(ip_parse("127.0.0.1", ip), 4);
	ck_assert_str_eq(ip_format(ip, text), "127.0.0.1");
	ck_assert_int_eq(ip_parse("127.1", ip), 0);
}
END_TEST

UNIT_SUITE(linux_helpers, work_that_is_stuck_is_left_behind_and_holds_up_only_its_own_key,
	   a_mount_hides_those_that_were_below_its_place,
	   an_address_has_one_form_however_it_is_written);
