#include "common/base/yaml.h"
#include "tests/unit/unit.h"

static void expect(const char *text, const char *wanted)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf json = { 0 };
	const struct yaml *documents;
	struct error err;

	if (yaml_parse(&arena, "f.yml", text, strlen(text), &documents, &err))
		buf_add_str(&json, err.text);
	else
		yaml_to_json(&json, NULL, documents);
	ck_assert_contains(json.data, wanted);
}

START_TEST(files_as_people_save_them)
{
	expect("\xef\xbb\xbf# note\r\n---\r\na: 1\r\n\r\n---\r\n---\r\nb: ['2', ~, 07]\r\n",
	       "[{\"a\":1},{\"b\":[\"2\",null,\"07\"]}]");
	expect("a: &x {k: 1, l: 2}\nb: {<<: *x, l: 3}\nc: [*x, *x]\n",
	       "\"b\":{\"l\":3,\"k\":1},\"c\":[{\"k\":1,\"l\":2},{\"k\":1,\"l\":2}]");
}
END_TEST

START_TEST(mistakes_name_their_line)
{
	expect("a: 1\nb: 2\na: 3\n", "f.yml:3: duplicate key \"a\" (first on line 1)");
	expect("a:\n\tb: 2\n", "f.yml:2: not valid YAML");
	expect("a: 1\nb: *nothing\n", "f.yml:2: the alias *nothing");
	expect("a: 1\nb: \xff\n", "f.yml:2: ");
	expect("z: 0\na:\xc2\xa0x\nb: 2\n",
	       "f.yml:2: not valid YAML: this line has a no-break space");
	expect("```yaml\na: 1\n```\n", "f.yml:1: not valid YAML: remove this Markdown fence");
	expect("a: &a [*a]\n", "has no anchor");
}
END_TEST

START_TEST(limits_count_aliases)
{
	AUTO(buf_free) struct buf wide = { 0 }, deep = { 0 }, brackets = { 0 };

	buf_add_str(&wide, "a0: &a0 [x]\n");
	buf_add_str(&deep, wide.data);
	for (int i = 1; i < 40; i++) {
		buf_printf(&wide, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
		buf_printf(&deep, "a%d: &a%d [*a%d]\n", i, i, i - 1);
	}
	for (int i = 0; i < 100000; i++)
		buf_add_char(&brackets, '[');
	expect(wide.data, "the limit is 200000 values");
	expect(deep.data, "the limit is 32 levels");
	expect(brackets.data, "the limit is 32 levels");
}
END_TEST

UNIT_SUITE(common_yaml, files_as_people_save_them, mistakes_name_their_line, limits_count_aliases);
