/* The two shortcuts, the prefilter and the kernel's path filter, against plain evaluation. */
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/record/path_filter.h"
#include "rules/sigma/set.h"
#include "tests/unit/sigma_support.h"

#define PICK(seed, items) ((items)[unit_random(seed, ARRAY_SIZE(items))])
#define WORKSPACE "/ab/c"

static void add_path(struct buf *out, uint64_t *seed)
{
	static const char *const pieces[] = { "/ab", "/c", "/AB", "/d.e", "f", "ab", "/", "-" };

	for (uint64_t left = 1 + unit_random(seed, 4); left; left--)
		buf_add_str(out, PICK(seed, pieces));
}

static void add_regex(struct buf *out, uint64_t *seed, int depth)
{
	static const char *const atoms[] = { "/ab",  "/c",    "ab",	     "f",
					     "\\.",  ".",     "\\w",	     "[]a]",
					     "[^/]", "\\x2f", "[[:alpha:]]", "\\Q/\\E" };
	static const char *const groups[] = { "(", "(?:", "(?i:", "(?!", "(?=", "(?>" };
	static const char *const repeats[] = {
		"", "", "", "", "?", "*", "+", "{0,1}", "{2}", "+?"
	};
	static const char *const others[] = { "^", "$", "|", "\\b", "(?i)", "(?<!f)", "{" };

	for (uint64_t left = 1 + unit_random(seed, 3); left; left--) {
		if (!unit_random(seed, 4))
			buf_add_str(out, PICK(seed, others));
		if (depth && !unit_random(seed, 3)) {
			buf_add_str(out, PICK(seed, groups));
			add_regex(out, seed, depth - 1);
			buf_add_char(out, ')');
		} else {
			buf_add_str(out, PICK(seed, atoms));
		}
		buf_add_str(out, PICK(seed, repeats));
	}
}

static void add_item(struct buf *out, uint64_t *seed)
{
	static const char *const fields[] = { "TargetFilename", "TargetFilename", "TargetFilename",
					      "SourceFilename", "Image" };
	static const char *const modifiers[] = { "",	      "|contains",	   "|startswith",
						 "|endswith", "|startswith|cased", "|contains|all",
						 "|neq" };
	static const char *const wildcards[] = { "", "", "", "*", "?", "*f" };
	static const char *const others[] = { "InWorkspace: true",    "InWorkspace: false",
					      "Kind: rename",	      "Access: read",
					      "SourceFilename: null", "CreatedBySandbox: false" };
	static const char *const changes[] = { "Change: chmod",	     "Change: mknod",
					       "Change|endswith: k", "Mode: '0644'",
					       "Mode|re: '^[4-7]'",  "Mode|gte: 1000",
					       "Mode: null",	     "Mode|exists: true" };
	uint64_t kind = unit_random(seed, 7);

	if (kind == 6) {
		buf_add_str(out, PICK(seed, changes));
	} else if (kind == 0) {
		buf_add_str(out, PICK(seed, others));
	} else if (kind == 1) {
		buf_printf(out, "%s|re: '", PICK(seed, fields));
		add_regex(out, seed, 2);
		buf_add_char(out, '\'');
	} else {
		buf_add_str(out, PICK(seed, fields));
		buf_printf(out, "%s: [", PICK(seed, modifiers));
		for (uint64_t left = 1 + unit_random(seed, 2); left; left--) {
			buf_add_char(out, '\'');
			add_path(out, seed);
			buf_printf(out, "%s',", PICK(seed, wildcards));
		}
		buf_add_char(out, ']');
	}
}

static void add_rule(struct buf *out, uint64_t *seed, uint64_t number)
{
	static const char *const categories[] = {
		"file_access", "file_event",  "file_delete",
		"file_rename", "file_change", "file_modification"
	};
	static const char *const conditions[] = {
		"a",	 "a and b",	 "a or b",	   "a and not b",	  "not (a or b)",
		"not a", "a and b or c", "(a or b) and c", "not (a and b) and c", "not a or not b",
	};

	buf_printf(out, "---\n{title: t, name: r%d, logsource: {category: %s}, detection: {",
		   (int)number, PICK(seed, categories));
	for (const char *name = "abc"; *name; name++) {
		buf_printf(out, "%c: {", *name);
		add_item(out, seed);
		buf_add_str(out, "}, ");
	}
	buf_printf(out, "condition: %s}}\n", PICK(seed, conditions));
}

static const char *some_path(struct arena *arena, uint64_t *seed)
{
	AUTO(buf_free) struct buf path = { 0 };

	add_path(&path, seed);
	return arena_strdup(arena, path.data);
}

static struct event some_event(struct arena *arena, uint64_t *seed)
{
	static const struct sandbox_info sandbox = { .workspace = WORKSPACE };
	static const char *const changes[][2] = { { "chmod", "0644" }, { "chmod", "4755" },
						  { "chmod", "1777" }, { "mknod", "10644" },
						  { "truncate" },      { "symlink" } };
	enum view view = VIEW_READ + unit_random(seed, VIEW_CHANGE - VIEW_READ + 1);
	struct process *process = arena_alloc(arena, sizeof(*process));
	struct event event = view_event(view);

	process->exe = some_path(arena, seed);
	event.process = process;
	event.sandbox = &sandbox;
	event.file.path = some_path(arena, seed);
	if (view == VIEW_RENAME || view == VIEW_CHANGE)
		event.file.from = some_path(arena, seed);
	if (view == VIEW_CHANGE) {
		const char *const *change = PICK(seed, changes);

		event.file.change = change[0];
		event.file.mode = change[1];
	}
	return event;
}

#define HOLDS(classes) filter_bits_of_classes(FILTER_HOLDS, classes)

/* The classes of the plainest operations that the filter holds. */
static unsigned int asked(const struct path_filter *filter, const char *path)
{
	unsigned int bits = path_filter_run(filter, path);

	return (bits & FILTER_BIT(FILTER_HOLDS, FILE_READ) ? BIT(CLASS_READ) : 0) |
	       (bits & FILTER_BIT(FILTER_HOLDS, FILE_WRITE) ? BIT(CLASS_WRITE) : 0) |
	       (bits & FILTER_BIT(FILTER_HOLDS, FILE_DELETE) ? BIT(CLASS_DELETE) : 0);
}

static bool asks_about(const struct path_filter *filter, const struct event *event)
{
	return path_filter_run_call(filter, event) & filter_bit_of_call(FILTER_HOLDS, event);
}

static struct path_filter *filter_of(const struct sigma_set *set, const char *workspace,
				     enum action least)
{
	struct sigma_paths *paths = sigma_paths_new(set, workspace, false);
	struct path_filter *filter = xalloc(sizeof(*filter));
	const struct sigma_rule *rule;

	for (size_t i = 0; (rule = sigma_rule_at(set, i)); i++)
		if (!rule->silent && rule->action >= least)
			sigma_paths_add_rule(paths, rule, HOLDS(~0U), 0);
	sigma_paths_finish(paths, filter);
	return filter;
}

static bool always(UNUSED const void *owner, UNUSED const struct event *call)
{
	return true;
}

static size_t plain_hits(struct sigma_set *set)
{
	size_t count = 0;

	for (size_t i = 0; i < set->rule_count; i++)
		count += set->rules[i]->views & BIT(set->subject.view) &&
			 expr_eval(set->rules[i]->expr, &set->subject) == TRUTH_YES;
	return count;
}

START_TEST(neither_shortcut_loses_a_match)
{
	size_t matched = 0, passed = 0;
	uint64_t seed = 5;

	for (int round = 0; round < 1500; round++) {
		AUTO(buf_free) struct buf text = { 0 };
		AUTO(arena_free) struct arena arena = { 0 };

		for (uint64_t left = 1 + unit_random(&seed, 3); left; left--)
			add_rule(&text, &seed, left);

		AUTO(sigma_free) struct sigma_set *set = compiled(text.data);
		AUTO(free) struct path_filter *filter = filter_of(set, WORKSPACE, ACTION_ALERT);

		for (int i = 0; i < 200; i++) {
			struct event event = some_event(&arena, &seed);
			struct sigma_context context = { .was_created = i % 2 ? always : NULL };
			const struct sigma_hit *hits;
			size_t count = sigma_match(set, NULL, &event, &context, &hits);
			bool asks = asks_about(filter, &event);

			if (count != plain_hits(set) || (count && !asks))
				ck_abort_msg("%s is lost by\n%s", event.file.path, text.data);
			matched += count > 0;
			passed += !asks;
		}
	}
	ck_assert_uint_gt(matched, 30000);
	ck_assert_uint_gt(passed, 100000);
}
END_TEST

static char *random_word(struct arena *arena, uint64_t *seed, size_t len)
{
	char *word = arena_alloc(arena, len + 1);

	for (size_t i = 0; i < len; i++)
		do
			word[i] = (char)('0' + unit_random(seed, 75));
		while (strchr("?\\", word[i]));
	return word;
}

START_TEST(what_does_not_fit_only_asks_more)
{
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(buf_free) struct buf words = { 0 };
	AUTO(arena_free) struct arena arena = { 0 };
	uint64_t seed = 9;

	for (int i = 0; i < 3000; i++)
		strlist_add(&words, random_word(&arena, &seed, 30));
	buf_add_str(&text, "{title: t, name: r, logsource: {category: file_delete}, detection: "
			   "{condition: s, s: {TargetFilename|contains: [");
	STRLIST_EACH(word, strlist_of(&words))
		buf_printf(&text, "'%s',", word);
	buf_add_str(&text, "]}}}");

	AUTO(sigma_free) struct sigma_set *set = compiled(text.data);
	AUTO(free) struct path_filter *filter = xalloc(sizeof(*filter));
	struct sigma_paths *paths = sigma_paths_new(set, NULL, false);

	sigma_paths_add_rule(paths, sigma_rule_at(set, 0), HOLDS(~0U), 0);
	sigma_paths_ask_unless(paths, HOLDS(BIT(CLASS_WRITE)), strlist_of(&words));
	sigma_paths_finish(paths, filter);
	STRLIST_EACH(word, strlist_of(&words)) {
		struct event event = { .kind = KIND_DELETE, .file.path = word };

		if (!*hits_on(set, NULL, &event, (struct sigma_context){ 0 }) ||
		    !asks_about(filter, &event) ||
		    !(asked(filter, random_word(&arena, &seed, 30)) & BIT(CLASS_WRITE)))
			ck_abort_msg("%s is lost", word);
	}
}
END_TEST

START_TEST(allow_lists_pass_exactly_and_together)
{
	static const char wide[] = "/srv/**\0/dev/null\0/opt/*/x\0/home/**";
	static const char narrow[] = "/srv/app/**\0/dev/**\0/opt/**";
	static const char *const passing[] = { "/srv/app/a/b", "/dev/null" };
	static const char *const asking[] = { "/srv/APP/a",    "/srv/apple", "/x/srv/app/a",
					      "/dev/nulls",    "/opt/a/b/x", "/home/a",
					      "/srv/app/a.KEY" };
	AUTO(sigma_free)
	struct sigma_set *set = compiled(RULE_ON("r", "file_event", "FileName|endswith: .key"));
	AUTO(free) struct path_filter *filter = xalloc(sizeof(*filter));
	struct sigma_paths *paths = sigma_paths_new(set, NULL, false);

	sigma_paths_add_rule(paths, sigma_rule_at(set, 0), HOLDS(~0U), 0);
	sigma_paths_ask_unless(paths, HOLDS(BIT(CLASS_WRITE)),
			       (struct strlist){ wide, sizeof(wide) });
	sigma_paths_ask_unless(paths, HOLDS(BIT(CLASS_WRITE)),
			       (struct strlist){ narrow, sizeof(narrow) });
	sigma_paths_finish(paths, filter);
	for (size_t i = 0; i < ARRAY_SIZE(passing); i++)
		ck_assert_uint_eq(asked(filter, passing[i]), 0);
	for (size_t i = 0; i < ARRAY_SIZE(asking); i++)
		ck_assert_uint_eq(asked(filter, asking[i]), BIT(CLASS_WRITE));
}
END_TEST

START_TEST(a_correlation_asks_through_what_completes_it)
{
	static const struct {
		const char *type;
		unsigned int classes;
	} cases[] = {
		{ "temporal", BIT(CLASS_READ) | BIT(CLASS_DELETE) },
		{ "temporal_ordered", BIT(CLASS_DELETE) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free)
		char *text = xprintf(
			RULE_ON("a", "file_access", "FileName: /key, Access: read")
				RULE_ON("b", "file_delete", "FileName: /key")
					CORRELATION("r", "type: %s, rules: [a, b], timespan: 1s"),
			cases[i].type);
		AUTO(sigma_free) struct sigma_set *set = compiled(text);
		AUTO(free) struct path_filter *filter = filter_of(set, NULL, ACTION_ALERT);

		ck_assert_uint_eq(asked(filter, "/key"), cases[i].classes);
		ck_assert_uint_eq(asked(filter, "/keys"), 0);
	}
}
END_TEST

START_TEST(the_default_pack_leaves_a_build_alone)
{
	static const char *const files[] = { "/usr/src/app/lib/profile.c", "/home/dev/app/main.o",
					     "/usr/include/linux/cgroupstats.h",
					     "/work/app/.git/index", "/etc/ld.so.cache" };
	AUTO(buf_free) struct buf text = { 0 };

	for (const struct embedded *file = embedded_files; file->name; file++)
		if (skip_prefix(file->name, "rules/default/"))
			buf_printf(&text, "---\n%s", file->data);

	AUTO(sigma_free) struct sigma_set *set = compiled(text.data);
	AUTO(free) struct path_filter *nowhere = filter_of(set, NULL, ACTION_THROTTLE);
	AUTO(free) struct path_filter *at_home = filter_of(set, "/home/dev/app", ACTION_THROTTLE);

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		ck_assert_uint_eq(asked(nowhere, files[i]), BIT(CLASS_DELETE));
	ck_assert_uint_eq(asked(nowhere, "/tmp/ccA1b2C3.s"), 0);
	ck_assert_uint_eq(asked(at_home, "/home/dev/app/main.o"), 0);
	ck_assert_uint_eq(asked(at_home, "/home/dev/app/.git/hooks/pre-push"), BIT(CLASS_WRITE));
}
END_TEST

START_TEST(operations_and_modes_are_told_apart)
{
	AUTO(sigma_free)
	struct sigma_set *set =
		compiled(RULE_ON("a", "file_change", "Change: chmod, Mode|re: '^[4-7]...$'")
				 RULE_ON("b", "file_delete", "InWorkspace: true"));
	AUTO(free) struct path_filter *filter = filter_of(set, "/srv/app", ACTION_ALERT);

	ck_assert_uint_eq(path_filter_run(filter, "/tmp/x"), BIT(FILE_SPECIAL_CHANGE));
	ck_assert_uint_eq(path_filter_run(filter, "/srv/app"),
			  BIT(FILE_SPECIAL_CHANGE) | BIT(FILE_DELETE));
}
END_TEST

UNIT_SUITE(sigma_prefilter, operations_and_modes_are_told_apart, neither_shortcut_loses_a_match,
	   what_does_not_fit_only_asks_more, allow_lists_pass_exactly_and_together,
	   a_correlation_asks_through_what_completes_it, the_default_pack_leaves_a_build_alone);
