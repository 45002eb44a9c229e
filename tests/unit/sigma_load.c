#include "tests/unit/sigma_support.h"

#define HEAD "title: t\nlogsource: {product: linux, category: process_creation}\n"
#define ITEM(item) HEAD "detection:\n  s:\n    " item "\n  condition: s\n"
#define CONDITION(text) HEAD "detection:\n  selection: {User: a}\n  condition: " text "\n"
#define GOOD ITEM("User: a")
#define BASE RULE_ON("base", "process_creation", "User: a")
#define OVER_BASE(body) BASE CORRELATION("c", "rules: base, timespan: 1m, " body)

static void check_refused(const char *text, const char *message)
{
	struct sigma_source source = { "t.yml", text, strlen(text) };
	struct sigma_set *set = NULL;
	struct error err = { "" };

	ck_assert_msg(sigma_compile(&source, 1, &set, &err) < 0 && !set, "loads: %.900s", text);
	ck_assert_contains(err.text, message);
}

START_TEST(mistakes_name_line_cause_and_mend)
{
	static const char *const cases[][2] = {
		{ ITEM("User|contain: a"),
		  "t.yml:5: unknown modifier \"contain\" (did you mean \"contains\"?)" },
		{ ITEM("User|re: '('"), "t.yml:5: bad regular expression: missing closing" },
		{ ITEM("User|i: a"), "\"i\" needs \"re\"" },
		{ ITEM("User|cidr|contains: a"), "\"contains\" does not go with \"cidr\"" },
		{ ITEM("User|cidr: 10.0.0.0/33"), "is not a network" },
		{ ITEM("User|gt: many"), "\"many\" is not a number" },
		{ ITEM("User|gt|lt: 1"), "one comparison" },
		{ ITEM("User|base64|base64: a"), "each only once" },
		{ ITEM("User|contains|base64: a"), "cannot be encoded" },
		{ ITEM("User|wide: \u00e9"), "only ASCII" },
		{ ITEM("User|contains:"), "t.yml:5: a value is missing" },
		{ ITEM("User|exists: perhaps"), "t.yml:5: " },
		{ ITEM("User: {a: b}"), "nothing deeper" },
		{ ITEM("{}"), "t.yml:4: this selection is empty" },
		{ CONDITION("selectoin"),
		  "t.yml:5: unknown selection \"selectoin\" (did you mean" },
		{ CONDITION("1 of filter*"), "unknown selection \"filter*\"" },
		{ CONDITION("selection and"), "ends where a selection should follow" },
		{ CONDITION("(selection"), "ends where \")\" should follow" },
		{ CONDITION("selection adn selection"), "has \"adn\" where \"and\" or \"or\"" },
		{ CONDITION("selection | count() > 5"), "write a correlation" },
		{ HEAD "detection:\n  s: {User: a}\n  conditon: s\n",
		  "t.yml:5: unknown key \"conditon\" (did you mean \"condition\"?)" },
		{ HEAD, "\"detection\" is missing" },
		{ "- a\n", "t.yml:1: a rule is a map" },
		{ GOOD "level: hihg\n",
		  "t.yml:7: unknown level \"hihg\" (did you mean \"high\"?)" },
		{ GOOD "levle: high\n", "did you mean \"level\"?" },
		{ GOOD "cgwardn: {action: deny}\n",
		  "t.yml:7: unknown key \"cgwardn\" (did you mean" },
		{ GOOD "action: deny\n", "belongs under \"cgwarden\"" },
		{ GOOD "cgwarden: {acton: deny}\n", "did you mean \"action\"?" },
		{ GOOD "cgwarden: {action: puase}\n", "did you mean \"pause\"?" },
		{ GOOD "cgwarden: {score: -1}\n", "t.yml:7: " },
		{ GOOD "cgwarden: {score: 2000000}\n", "t.yml:7: " },
		{ GOOD "cgwarden: {examples: {matches: []}}\n", "did you mean \"match\"?" },
		{ GOOD "cgwarden: {examples: {match: [{Imgae: a}]}}\n", "did you mean \"Image\"?" },
		{ "{title: t, logsource: {category: file_evnt}, detection: {}, cgwarden: {}}",
		  "did you mean \"file_event\"?" },
		{ "{title: t, logsource: {prodcut: windows, category: file_event}, detection: {}}",
		  "did you mean \"product\"?" },
		{ OVER_BASE("type: event_cont"), "did you mean \"event_count\"?" },
		{ OVER_BASE("type: temporal, group_by: [User]"), "did you mean \"group-by\"?" },
		{ OVER_BASE("type: event_count"), "\"condition\" is missing" },
		{ OVER_BASE("type: event_count, condition: {}"), "needs a comparison" },
		{ OVER_BASE("type: value_sum, condition: {gt: 1}"), "\"field\" is missing" },
		{ OVER_BASE("type: value_count, condition: {gt: 10001, field: User}"),
		  "limit of 10000" },
		{ OVER_BASE("type: temporal, group-by: n, aliases: {n: {x: User}}"),
		  "names no field" },
		{ BASE CORRELATION("c", "type: temporal, timespan: 1m, rules: [bse]"),
		  "t.yml:4: unknown rule \"bse\" (did you mean \"base\"?)" },
		{ CORRELATION("c", "type: temporal, timespan: 1m, rules: [c]"),
		  "depends on itself" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		check_refused(cases[i][0], cases[i][1]);
}
END_TEST

static void check_repeated(const char *format, const char *piece, int count, const char *message)
{
	AUTO(buf_free) struct buf text = { 0 };
	const char *gap = strchr(format, '@');

	buf_add(&text, format, (size_t)(gap - format));
	for (int i = 0; i < count; i++)
		buf_printf(&text, piece, i, i + 1);
	buf_add_str(&text, gap + 1);
	check_refused(text.data, message);
}

START_TEST(limits_are_named)
{
	check_repeated(CONDITION("@selection"), "(", 65, "limit of 64");
	check_repeated(CONDITION("@selection"), "selection or ", 700, "limit of 8192");
	check_repeated(ITEM("User: @"), "x", 16385, "limit of 16384");
	check_repeated(ITEM("User|expand: '@'") "cgwarden: {placeholders: {p: [a, b]}}", "%%p%%",
		       11, "limit of 1024");
	check_repeated("@" RULE_ON("c17", "file_event", "User: a"),
		       "---\n{title: t, name: c%d, correlation: {type: temporal, timespan: 1s, "
		       "rules: c%d}}\n",
		       17, "limit of 16");
}
END_TEST

START_TEST(doubts_are_warnings)
{
	static const char *const cases[][2] = {
		{ ITEM("Imgae: a"),
		  "t.yml:5: the field \"Imgae\" is never filled (did you mean \"Image\"?)" },
		{ ITEM("TargetFilename: a"), "never filled in this category" },
		{ GOOD "score: 5\n", "no effect outside \"cgwarden\"" },
		{ GOOD "id: x\n---\n" GOOD "id: x\n", "replaces the one on line 1" },
		{ RULE_ON("r", "file_evnt", "User: a"), "skipped: unknown category \"file_evnt\"" },
		{ "{title: f, filter: {rules: [gone], s: [a], condition: s}}",
		  "no rule has the id" },
		{ GOOD "name: base\ncgwarden: {action: deny}\n" CORRELATION(
			  "c", "type: temporal, timespan: 1s, rules: base"),
		  "\"base\" no longer acts" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(sigma_free) struct sigma_set *set = compiled(cases[i][0]);

		ck_assert_uint_eq(strlist_count(sigma_summary(set)->warnings), 1);
		ck_assert_contains(sigma_summary(set)->warnings.data, cases[i][1]);
	}
}
END_TEST

START_TEST(other_log_sources_are_skipped_and_counted)
{
	AUTO(sigma_free)
	struct sigma_set *set = compiled(
		"{title: w, name: w, logsource: {product: windows, category: process_creation}, "
		"detection: {s: {A|nonsense: 1}, condition: s}}\n---\n"
		"{title: a, logsource: {product: linux, service: sshd}, detection: {}}\n" BASE
			RULE_ON("p", "proxy", "c-uri: a")
				CORRELATION("c", "type: temporal, timespan: 1s, rules: [w, base]"));

	ck_assert_uint_eq(sigma_summary(set)->rules, 1);
	ck_assert_uint_eq(sigma_summary(set)->skipped, 4);
	ck_assert_uint_eq(sigma_summary(set)->warnings.len, 0);
	ck_assert(!sigma_find(set, "w") && !sigma_find(set, "base")->silent);
}
END_TEST

START_TEST(scores_follow_level_and_key)
{
	static const struct {
		const char *text;
		int64_t score;
		enum action action;
	} cases[] = {
		{ GOOD "label: custom keys are fine\nfields: [a]\n", 0, ACTION_ALERT },
		{ GOOD "level: High\n", 50000, ACTION_ALERT },
		{ GOOD "level: critical\n", 100000, ACTION_ALERT },
		{ GOOD "cgwarden:\n", 20000, ACTION_ALERT },
		{ GOOD "level: low\ncgwarden: {action: Kill}\n", 5000, ACTION_KILL },
		{ GOOD "cgwarden: {score: 1.5}\n", 1500, ACTION_ALERT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(sigma_free) struct sigma_set *set = compiled(cases[i].text);

		ck_assert_int_eq(sigma_rule_at(set, 0)->score, cases[i].score);
		ck_assert_int_eq(sigma_rule_at(set, 0)->action, cases[i].action);
	}
}
END_TEST

START_TEST(a_later_rule_replaces_by_id_only)
{
	const char *first = GOOD "id: x\nname: n\n---\n" GOOD "---\n" GOOD CORRELATION(
		"c", "type: temporal, timespan: 1s, rules: n, generate: true");
	const char *second = ITEM("User: b") "id: x\n---\n" ITEM("User: c") "id: y\nname: n\n";
	struct sigma_source sources[] = { { "1.yml", first, strlen(first) },
					  { "2.yml", second, strlen(second) } };
	AUTO(sigma_free) struct sigma_set *set = NULL;
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();

	ck_assert_int_eq(sigma_compile(sources, 2, &set, NULL), 0);
	ck_assert_uint_eq(sigma_summary(set)->rules, 5);
	ck_assert_uint_eq(sigma_summary(set)->replaced, 1);
	ck_assert_str_eq(sigma_rule_at(set, 0)->file, "2.yml");
	ck_assert_str_eq(hits_on_json(set, state, "{`kind`:`exec`,`process`:{`user`:`b`}}",
				      (struct sigma_context){ 0 }),
			 "n c");
}
END_TEST

UNIT_SUITE(sigma_load, mistakes_name_line_cause_and_mend, limits_are_named, doubts_are_warnings,
	   other_log_sources_are_skipped_and_counted, scores_follow_level_and_key,
	   a_later_rule_replaces_by_id_only);
