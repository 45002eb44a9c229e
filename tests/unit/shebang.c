#include "common/linux/shebang.h"
#include "tests/unit/unit.h"

static const char *argv_for(const char *head, size_t len)
{
	static struct buf joined;
	AUTO(buf_free) struct buf argv = { 0 };
	struct shebang shebang;

	if (!shebang_parse(head, len, &shebang))
		return "no script";
	buf_add(&argv, "zero\0one", sizeof("zero\0one"));
	shebang_rewrite_argv(&shebang, "./s", &argv);
	buf_truncate(&joined, 0);
	strlist_join(&joined, strlist_of(&argv), '|');
	return joined.data;
}

START_TEST(lines_as_people_write_them)
{
	static const char *const cases[][2] = {
		{ "#!/bin/sh\necho", "/bin/sh|./s|one" },
		{ "#!/bin/sh", "/bin/sh|./s|one" },
		{ "#! \t/bin/sh \t\n", "/bin/sh|./s|one" },
		{ "#!/usr/bin/env -S a  b \n", "/usr/bin/env|-S a  b|./s|one" },
		{ "#!/bin/sh\r\n", "/bin/sh\r|./s|one" },
		{ "#!  \n/bin/sh", "no script" },
		{ "\xef\xbb\xbf#!/bin/sh\n", "no script" },
		{ "#", "no script" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_str_eq(argv_for(cases[i][0], strlen(cases[i][0])), cases[i][1]);
}
END_TEST

START_TEST(a_long_argument_is_cut_and_a_long_name_refused)
{
	char head[2 * SHEBANG_HEAD] = "#!/i ";
	struct shebang shebang;

	memset(head + 5, 'x', sizeof(head) - 5);
	ck_assert(shebang_parse(head, sizeof(head), &shebang));
	ck_assert_uint_eq(strlen(shebang.argument), SHEBANG_HEAD - 1 - 5);
	head[4] = 'x';
	ck_assert(!shebang_parse(head, sizeof(head), &shebang));
}
END_TEST

UNIT_SUITE(shebang, lines_as_people_write_them, a_long_argument_is_cut_and_a_long_name_refused);
