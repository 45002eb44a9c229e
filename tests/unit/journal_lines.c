/* JSON text as people save it. */
#include <sys/mman.h>

#include "common/base/file.h"
#include "journal/lines.h"
#include "tests/unit/journal_rig.h"

#define ONE "{\"seq\":1,\"kind\":\"exec\",\"reason\":\"}\\\"{é\"}"
#define TWO "{\"seq\":2,\"kind\":\"open\",\"file\":{\"path\":\"/a\"}}"

static struct reader *reader_over(const char *text, size_t len)
{
	AUTO(close) int fd = memfd_create("lines", MFD_CLOEXEC);
	AUTO(free) char *path = xprintf("/proc/self/fd/%d", fd);
	struct reader *reader;

	ck_assert_int_eq(fd_write_all(fd, text, len), 0);
	ck_assert_int_eq(reader_open(path, NULL, &reader, NULL), 0);
	return reader;
}

/* Both records must come out; fault is what is said of anything else, or NULL. */
static void check(const char *text, size_t len, const char *fault)
{
	AUTO(reader_close) struct reader *reader = reader_over(text, len);
	AUTO(buf_free) struct buf json = { 0 };
	struct reading reading = drain(reader, &json);

	ck_assert_str_eq(buf_str(&json), ONE "\n" TWO "\n");
	ck_assert_int_eq(reading.damage, fault != NULL);
	if (fault)
		ck_assert_contains(reading.error.text, fault);
}

START_TEST(every_layout_reads_alike)
{
	static const char *const layouts[] = {
		ONE "\n" TWO,
		"\xef\xbb\xbf" ONE "\r\n\r\n  " TWO "\r\n\x1a",
		"# from the SIEM\r" ONE "\r" TWO "\r",
		"[" ONE "," TWO "]",
		"[\n" ONE
		",\n{\n  \"seq\": 2,\n  \"kind\": \"open\",\n  \"file\":\n{\"path\": \"/a\"}\n}\n]",
	};
	AUTO(buf_free) struct buf wide = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		check(layouts[i], strlen(layouts[i]), NULL);
	buf_add_str(&wide, "\xff\xfe");
	for (const char *at = layouts[0]; *at; at++)
		buf_add(&wide, (char[]){ skip_prefix(at, "é") ? (at++, '\xe9') : *at, 0 }, 2);
	check(wide.data, wide.len, NULL);
}
END_TEST

START_TEST(a_bad_line_is_named_and_the_rest_is_read)
{
	static const char *const cases[][2] = {
		{ "exported today\n" ONE "\n" TWO, ":1: expected a JSON object" },
		{ ONE "\r\n{\"kind\":\"exec\",\"file\":{\r\n" TWO, ":2: the record is cut off" },
		{ ONE "\n\n{\"kind\":\"ex\n" TWO, ":3: the record is cut off" },
		{ ONE "\n" TWO "\n{\"kind\":\"exek\"}", ":3: " },
		{ ONE "\n" TWO "\n{\"kind\"", ":3: the record is cut off" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check(cases[i][0], strlen(cases[i][0]), cases[i][1]);
}
END_TEST

static void check_refused(const char *text, size_t len, const char *why)
{
	AUTO(reader_close) struct reader *reader = reader_over(text, len);
	struct event *event;
	struct error err;

	ck_assert_int_lt(reader_next(reader, &event, &err), 0);
	ck_assert_contains(err.text, why);
	ck_assert_int_eq(reader_next(reader, &event, &err), READER_END);
}

START_TEST(binary_and_endless_input_is_refused)
{
	size_t len = LINES_MAX_RECORD + (1 << 20);
	AUTO(free) char *endless = memset(xalloc(len), '{', len);

	check_refused("\x1f\x8b\x08\x00\x00", 5, "if it is compressed");
	check_refused(endless, len, ":1: a record may be at most 16 MiB");
}
END_TEST

UNIT_SUITE(journal_lines, every_layout_reads_alike, a_bad_line_is_named_and_the_rest_is_read,
	   binary_and_endless_input_is_refused);
