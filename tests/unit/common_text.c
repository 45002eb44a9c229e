#include "common/base/table.h"
#include "common/base/text.h"
#include "tests/unit/unit.h"

struct quantity {
	const char *text;
	int64_t value; /* -1: refused */
};

static void quantities_check(int (*parse)(const char *, int64_t *), const struct quantity *rows,
			     size_t count)
{
	for (size_t i = 0; i < count; i++) {
		int64_t value = -1;

		parse(rows[i].text, &value);
		ck_assert_msg(value == rows[i].value, "\"%s\" gave %lld", rows[i].text,
			      (long long)value);
	}
}

START_TEST(durations)
{
	static const struct quantity rows[] = {
		{ "90s", 90 * NS_PER_SEC },
		{ "1h30m", 5400 * NS_PER_SEC },
		{ "1.5 min", 90 * NS_PER_SEC },
		{ "250ms", 250 * NS_PER_MS },
		{ "0", 0 },
		{ "Never", DURATION_NEVER },
		{ "5", -1 },
		{ "", -1 },
		{ "-1s", -1 },
		{ "5x", -1 },
		{ "99999999999999999d", -1 },
	};
	AUTO(buf_free) struct buf text = { 0 };

	quantities_check(duration_parse, rows, ARRAY_SIZE(rows));
	duration_format(&text, 252 * NS_PER_SEC + 5 * NS_PER_MS);
	ck_assert_str_eq(text.data, "4m12s");
}
END_TEST

START_TEST(sizes)
{
	static const struct quantity rows[] = {
		{ "512", 512 },
		{ "200MB", 200000000 },
		{ "1.5 GiB", 3LL << 29 },
		{ "10gb", 10000000000 },
		{ "MB", -1 },
		{ "1MB2", -1 },
		{ "1e3", -1 },
		{ "99999999999TB", -1 },
	};

	quantities_check(size_parse, rows, ARRAY_SIZE(rows));
}
END_TEST

START_TEST(times)
{
	static const struct quantity rows[] = {
		{ "2001-09-09T01:46:40.000000123Z", 1000000000000000123 },
		{ "2001-09-09 03:46:40+02:00", 1000000000000000000 },
		{ "2001-09-08T20:16:40.5-0530", 1000000000500000000 },
		{ "1970-01-02", 86400 * NS_PER_SEC },
		{ "2001-02-30", -1 },
		{ "2001-09-09T25:00", -1 },
		{ "2001-09-09T01:46Zoo", -1 },
	};
	char text[TIME_TEXT_SIZE];

	quantities_check(time_parse, rows, ARRAY_SIZE(rows));
	time_format(text, rows[0].value);
	ck_assert_str_eq(text, rows[0].text);
}
END_TEST

/* The definition, without regard to cost. */
static bool glob_reference(const char *pattern, const char *text)
{
	size_t stars = strspn(pattern, "*");

	if (stars)
		return glob_reference(pattern + stars, text) ||
		       (*text && (stars > 1 || *text != '/') && glob_reference(pattern, text + 1));
	if (!*pattern || !*text)
		return *pattern == *text;
	return (*pattern == *text || (*pattern == '?' && *text != '/')) &&
	       glob_reference(pattern + 1, text + 1);
}

START_TEST(path_globs_agree_with_their_definition)
{
	uint64_t seed = 1;
	int matched = 0;

	for (int round = 0; round < 200000; round++) {
		char pattern[9] = { 0 }, text[9] = { 0 };
		bool expected;

		for (size_t i = 0, len = unit_random(&seed, 9); i < len; i++)
			pattern[i] = "ab/**?"[unit_random(&seed, 6)];
		for (size_t i = 0, len = unit_random(&seed, 9); i < len; i++)
			text[i] = "ab/"[unit_random(&seed, 3)];
		expected = glob_reference(pattern, text);
		matched += expected;
		if (glob_match_path(pattern, text) != expected)
			ck_abort_msg("\"%s\" on \"%s\"", pattern, text);
	}
	ck_assert_int_gt(matched, 10000);
	ck_assert(glob_match("/a*c", "/a/b/c"));
}
END_TEST

START_TEST(paths)
{
	AUTO(buf_free) struct buf path = { 0 };

	path_join(&path, "/a/b/", "..//./c/../../../../d/");
	ck_assert_str_eq(path.data, "/d");
	ck_assert(path_is_under("/a/b", "/a/") && path_is_under("/a", "/a") &&
		  path_is_under("/a", "/"));
	ck_assert(!path_is_under("/ab", "/a") && !path_is_under("/a", ""));
}
END_TEST

START_TEST(display_has_no_controls)
{
	static const char argv[] = "é\0it's\0\033[2J\xff\xc2\x9b\xe2\x80\xae\0";
	AUTO(buf_free) struct buf out = { 0 };

	text_add_command(&out, (struct strlist){ argv, sizeof(argv) });
	ck_assert_str_eq(out.data, "é 'it'\\''s' \\x1b[2J\\xff\\xc2\\x9b\\xe2\\x80\\xae ''");
}
END_TEST

START_TEST(nearest_word)
{
	static const char *const words[] = { "contains", "endswith", NULL };
	struct error err;

	word_unknown(&err, "modifier", "contian", words);
	ck_assert_str_eq(err.text, "unknown modifier \"contian\" (did you mean \"contains\"?)");
	word_unknown(&err, "modifier", "zzz", words);
	ck_assert_contains(err.text, "known: contains, endswith");
}
END_TEST

START_TEST(table_agrees_with_an_array)
{
	static char *expected[500];
	struct table table = { 0 };
	uint64_t seed = 2;

	for (int round = 0; round < 50000; round++) {
		uint64_t key = unit_random(&seed, ARRAY_SIZE(expected));
		/* Long stretches of each, so that it grows and shrinks. */
		char *value = round / 5000 % 2 ? NULL : (char *)&expected[round % 500];
		void *old =
			value ? table_put(&table, KEY(key), value) : table_remove(&table, KEY(key));

		if (old != expected[key] || table_get(&table, KEY(key)) != value)
			ck_abort_msg("round %d", round);
		expected[key] = value;
	}
	table_free(&table, NULL);
}
END_TEST

START_TEST(min_and_max_evaluate_each_argument_once)
{
	int calls = 0;

	ck_assert_int_eq(MIN(++calls, 5), 1);
	ck_assert_int_eq(MAX(0, MIN(9, ++calls)), 2);
	ck_assert_int_eq(calls, 2);
}
END_TEST

UNIT_SUITE(common_text, durations, sizes, times, path_globs_agree_with_their_definition, paths,
	   display_has_no_controls, nearest_word, table_agrees_with_an_array,
	   min_and_max_evaluate_each_argument_once);
