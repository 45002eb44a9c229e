#include "rules/engine/policy.h"
#include "rules/engine/state.h"
#include "tests/unit/engine_trial.h"

#define RULES EXEC_RULE("ask", "action: pause, score: 20")

START_TEST(built_in_profiles_name_only_rules_that_exist)
{
	AUTO(engine_free) struct engine *engine = engine_new();
	AUTO(buf_free) struct buf policy = { 0 };
	struct event start = { .kind = KIND_CONFIG, .op = OP_START };
	struct decision decision;
	char *key;

	ck_assert_int_eq(policy_gather(&(struct policy_sources){ 0 }, &policy, NULL), 0);
	/* As a user's own profiles, whose names are checked. */
	key = strstr(policy.data, "\"profiles\":[]");
	key[1] = '_';
	memcpy(strstr(policy.data, "\"builtin_profiles\""), "        \"profiles\"", 18);
	start.payload = policy.data;
	engine_decide(engine, &start, &decision);
	ck_assert_contains(engine_describe_policy(engine), "\"warnings\":[]");
	ck_assert_contains(engine_describe_policy(engine),
			   "[\"dev\",\"observe\",\"production\",\"standard\"]");
}
END_TEST

START_TEST(overrides_change_shadow_or_drop_a_rule)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "rules: {ask: Shadow}");

	ck_assert_int_eq(trial_exec(trial, "ask", ""), ACTION_NONE);
	ck_assert_str_eq(trial_findings(trial), "ask=shadow-pause");
	ck_assert_int_eq(trial->event.risk.value, 0);
	trial_reload(trial, RULES, "rules: {ask: off}");
	trial_exec(trial, "ask", "");
	ck_assert_str_eq(trial_findings(trial), "");
	trial_reload(trial, RULES, "rules: {ask: deny}");
	ck_assert_int_eq(trial_exec(trial, "ask", ""), ACTION_DENY);
}
END_TEST

START_TEST(the_write_list_covers_every_way_to_change_a_file)
{
	static const struct {
		const char *event;
		bool allowed;
	} cases[] = {
		{ "'open','file':{'path':'/srv/app/a/b','access':'write'}", true },
		{ "'open','file':{'path':'/srv/apple','access':'write'}", false },
		{ "'open','file':{'path':'/srv/app/../x','access':'write'}", false },
		{ "'open','file':{'path':'/etc/x','access':'read'}", true },
		{ "'open','file':{'path':'/log/a.log','access':'write'}", true },
		{ "'open','file':{'path':'/log/old/a.log','access':'write'}", false },
		{ "'open','file':{'path':'/work/out/x','access':'write'}", true },
		{ "'open','file':{'path':'/work/x','access':'write'}", false },
		{ "'open','file':{'path':'/dev/null','access':'write'}", true },
		{ "'open','file':{'path':'/dev/pts/3','access':'write'}", true },
		{ "'open','file':{'path':'/dev/fd/4','access':'write','resolved':false}", true },
		{ "'open','file':{'path':'/dev/fd/4','access':'write'}", false },
		{ "'open','file':{'path':'/memfd:x/a','access':'write'}", false },
		{ "'open','file':{'path':'/a:[b','access':'write'}", false },
		{ "'open','file':{'path':'/dev/sda','access':'write'}", false },
		{ "'delete','file':{'path':'/dev/null'}", false },
		{ "'delete','file':{'path':'/srv/app'}", true },
		{ "'rename','file':{'path':'/srv/app/x','from':'/etc/x'}", false },
		{ "'rename','file':{'path':'/etc/x','from':'/srv/app/x'}", false },
		{ "'change','file':{'path':'/srv/app/x','from':'/etc/x','change':'link'}", false },
		{ "'change','file':{'path':'/srv/app/x','from':'/etc/x','change':'symlink'}",
		  true },
	};
	AUTO(trial_free)
	struct trial *trial = trial_new(
		"", "allow: {write: [/srv/app/**, /log/*.log, $WORKSPACE/out/], otherwise: deny}");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(trial_feed(trial, "'kind':%s", cases[i].event) ==
				      (cases[i].allowed ? ACTION_NONE : ACTION_DENY),
			      "%s", cases[i].event);
}
END_TEST

START_TEST(the_exec_list_goes_by_file_name_and_script)
{
	static const struct {
		const char *process;
		bool allowed;
	} cases[] = {
		{ "'exe':'/usr/bin/git'", true },
		{ "'exe':'/usr/bin/x/git'", false },
		{ "'exe':'/opt/dash','invoked':'/bin/sh'", true },
		{ "'exe':'/tmp/made','invoked':'/bin/sh'", false },
		{ "'exe':'/usr/bin/python3','script':'/tmp/new.py'", false },
		{ "'exe':'/opt/python3','script':'/srv/run.py'", true },
	};
	AUTO(trial_free)
	struct trial *trial = trial_new("", "allow: {exec: [/usr/bin/*, /bin/sh, /srv/**]}");

	trial_write(trial, "/tmp/made");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(trial_feed(trial, "'kind':'exec','process':{%s}", cases[i].process) ==
				      (cases[i].allowed ? ACTION_NONE : ACTION_PAUSE),
			      "%s", cases[i].process);
	ck_assert_int_eq(
		trial_feed(trial, "'kind':'exec','result':'ENOENT','process':{'exe':'/x'}"),
		ACTION_NONE);
}
END_TEST

START_TEST(the_egress_list_goes_by_name_network_and_port)
{
	static const char list[] =
		"allow:\n  egress: [API.example.com:443, '*.example.org', 10.1.0.0/15,"
		" '[2001:db8::/32]:22', localhost:8080]\n";
	static const struct {
		const char *ip, *host;
		int port;
		bool allowed;
	} cases[] = {
		{ "203.0.113.1", "api.example.com.", 443, true },
		{ "203.0.113.1", "api.example.com", 80, false },
		{ "203.0.113.1", NULL, 443, false },
		{ "203.0.113.1", "a.b.example.org", 1, true },
		{ "203.0.113.1", "example.org", 1, false },
		{ "203.0.113.1", "a.example.org.example", 1, false },
		{ "203.0.113.1", "localhost", 8080, false },
		{ "10.0.255.1", NULL, 1, true },
		{ "::ffff:10.1.0.1", NULL, 1, true },
		{ "10.2.0.0", NULL, 1, false },
		{ "2001:db8::1", NULL, 22, true },
		{ "2001:db9::1", NULL, 22, false },
		{ "127.0.0.2", NULL, 9, true },
		{ "::1", NULL, 9, true },
	};
	AUTO(trial_free) struct trial *trial = trial_new("", list);
	AUTO(free) char *strict = xprintf("%s  loopback: false\n", list);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_msg(trial_connect(trial, cases[i].ip, cases[i].port, cases[i].host) ==
				      (cases[i].allowed ? ACTION_NONE : ACTION_PAUSE),
			      "case %zu", i);
	ck_assert_int_eq(trial_feed(trial, "'kind':'connect','net':{'path':'/run/x'}"),
			 ACTION_NONE);
	trial_reload(trial, "", strict);
	ck_assert_int_eq(trial_connect(trial, "127.0.0.1", 9, NULL), ACTION_PAUSE);
	ck_assert_int_eq(trial_connect(trial, "127.0.0.1", 8080, NULL), ACTION_NONE);
	trial_reload(trial, "", "allow: {egress: []}");
	ck_assert_int_eq(trial_connect(trial, "10.0.0.53", 53, NULL), ACTION_NONE);
	ck_assert_int_eq(trial_connect(trial, "10.0.0.53", 80, NULL), ACTION_PAUSE);
	ck_assert_int_eq(trial_connect(trial, "10.0.0.54", 53, NULL), ACTION_PAUSE);
}
END_TEST

START_TEST(a_rate_limit_slides_and_counts_only_what_took_place)
{
	static const char profile[] = "limits: [{exec: 3, per: 1m, action: deny}]";
	AUTO(trial_free) struct trial *trial = trial_new("", profile);

	for (int i = 0; i < 20; i++) {
		ck_assert_int_eq(trial_exec(trial, "ls", ""), ACTION_NONE);
		trial_wait(trial, 20);
	}
	trial_exec(trial, "ls", "");
	trial_reload(trial, RULES, profile);
	for (int i = 0; i < 5; i++)
		ck_assert_int_eq(trial_exec(trial, "ls", ""), ACTION_DENY);
	ck_assert_contains(trial->decision.why, "limits exec to 3 per 1m");
	trial_wait(trial, 20);
	ck_assert_int_eq(trial_exec(trial, "ls", ""), ACTION_NONE);
}
END_TEST

START_TEST(an_approved_excess_starts_the_count_again)
{
	static const char sent[] = "'kind':'usage','usage':{'sent_bytes':150000000}";
	AUTO(trial_free)
	struct trial *trial = trial_new("", "limits: [{sent_bytes: 200MB, per: 10m}, {tasks: 10}]");

	ck_assert_int_eq(trial_feed(trial, sent), ACTION_NONE);
	ck_assert_int_eq(trial_feed(trial, sent), ACTION_PAUSE);
	trial_answer(trial, "approve", "");
	ck_assert_int_eq(trial_feed(trial, sent), ACTION_NONE);
	for (int i = 0; i < 2; i++) {
		ck_assert_int_eq(trial_feed(trial, "'kind':'usage','usage':{'tasks':10}"),
				 ACTION_NONE);
		ck_assert_int_eq(trial_feed(trial, "'kind':'usage','usage':{'tasks':11}"),
				 ACTION_PAUSE);
		trial_answer(trial, "approve", "");
		ck_assert_int_eq(trial_feed(trial, "'kind':'usage','usage':{'tasks':12}"),
				 ACTION_NONE);
	}
}
END_TEST

START_TEST(a_mistake_names_its_line_and_the_nearest_word)
{
	static const char *const cases[][2] = {
		{ "extends: standrd", "did you mean \"standard\"" },
		{ "extends: test", "extends itself" },
		{ "sensitivty: 1", "did you mean \"sensitivity\"" },
		{ "sensitivity: -1", "sensitivity" },
		{ "half_life: 0", "1ms or more" },
		{ "thresholds: {paus: 1}", "did you mean \"pause\"" },
		{ "throttle: 25", "1% to 99%" },
		{ "gate: [exce]", "did you mean \"exec\"" },
		{ "allow: {writes: []}", "did you mean \"write\"" },
		{ "allow: {write: [~/x]}", "not an absolute path" },
		{ "allow: {egress: }", "write [] to allow nothing" },
		{ "allow: {otherwise: denny}", "did you mean \"deny\"" },
		{ "allow: {egress: ['https://example.com']}", "not a destination" },
		{ "allow: {egress: [10.0.0.0/33]}", "not a destination" },
		{ "allow: {egress: [10.0.0.256]}", "not a destination" },
		{ "limits: [{execs: 1}]", "did you mean \"exec\"" },
		{ "limits: [{exec: 1, open: 1}]", "one thing" },
		{ "limits: [{per: 1m}]", "counts nothing" },
		{ "limits: {exec: 1}", "is a list" },
		{ "rules: {ask: shadw}", "did you mean \"shadow\"" },
		{ "rules: {aks: deny}", "did you mean \"ask\"" },
		{ "rules: [/etc/rules]", "--rules" },
	};
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(engine_free) struct engine *engine = engine_new();
		AUTO(buf_free) struct buf policy = { 0 };
		AUTO(free) char *text = xprintf("# a comment\n\n%s\n", cases[i][0]);
		struct event *start = trial_event(trial, "'kind':'sandbox','op':'start'");
		struct error err = { "" };

		trial_policy(&policy, RULES, text);
		start->payload = policy.data;
		ck_assert_msg(engine_check(engine, start, NULL, &err) < 0, "%s", text);
		ck_assert_contains(err.text, "test.yml:3: ");
		ck_assert_contains(err.text, cases[i][1]);
	}
}
END_TEST

START_TEST(set_keeps_the_sandboxs_own_rules)
{
	AUTO(trial_free) struct trial *trial = trial_new("", "");
	AUTO(buf_free) struct buf rules = { 0 };
	struct event *start = trial_event(trial, "'kind':'sandbox','op':'start'");
	struct event *set = trial_event(
		trial, "'kind':'sandbox','op':'set','sandbox':{'id':'box','profile':'dev'}");
	struct profile_traits traits;

	policy_compose(RULES, (struct strlist){ 0 }, &rules);
	start->payload = rules.data;
	trial_decide(trial, start);
	set->payload =
		"{\"version\":1,\"profiles\":[{\"name\":\"dev\",\"text\":\"{extends: dev, gate: read}\"}]}";
	ck_assert_int_eq(engine_check(trial->engine, set, &traits, NULL), 0);
	ck_assert_uint_eq(traits.gate, 1U << CLASS_READ);
	trial_decide(trial, set);
	ck_assert_int_eq(trial_exec(trial, "ask", ""), ACTION_PAUSE);
	ck_assert_int_eq(trial->event.risk.value, 10000);
	ck_assert_int_eq(
		trial_feed(trial,
			   "'kind':'exec','process':{'exe':'/bin/ask'},'sandbox':{'id':'other'}"),
		ACTION_NONE);
}
END_TEST

START_TEST(a_sandbox_is_never_left_without_its_profile)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "rules: {ask: deny}");
	AUTO(buf_free) struct buf policy = { 0 };
	struct event config = { .kind = KIND_CONFIG, .op = OP_RELOAD };
	struct error err;

	trial_policy(&policy, "", NULL);
	config.payload = policy.data;
	ck_assert_int_eq(engine_check(trial->engine, &config, NULL, &err), -EINVAL);
	ck_assert_contains(err.text, "sandbox box: its profile \"test\" would be gone");
	config.op = OP_START;
	ck_assert_int_eq(engine_check(trial->engine, &config, NULL, &err), 0);
	trial_decide(trial, &config);
	ck_assert_int_eq(trial_exec(trial, "ask", ""), ACTION_DENY);
}
END_TEST

START_TEST(sandboxes_share_a_policy_and_free_it_with_the_last)
{
	AUTO(trial_free) struct trial *trial = trial_new("", "");
	AUTO(buf_free) struct buf rules = { 0 };

	policy_compose(RULES, (struct strlist){ 0 }, &rules);
	for (int i = 0; i < 500; i++) {
		struct event *start = trial_event(
			trial, "'kind':'sandbox','op':'start','sandbox':{'id':'%d'}", i);

		start->payload = rules.data;
		trial_decide(trial, start);
	}
	ck_assert_uint_eq(trial->engine->cache.rulebooks.count, 2);
	for (int i = 0; i < 500; i++)
		trial_feed(trial, "'kind':'sandbox','op':'end','sandbox':{'id':'%d'}", i);
	trial_exec(trial, "ls", "");
	ck_assert_uint_eq(trial->engine->accounts.count, 1);
	ck_assert_uint_eq(trial->engine->cache.rulebooks.count, 1);
	ck_assert_uint_eq(trial->engine->cache.policies.count, 1);
}
END_TEST

UNIT_SUITE(profiles, built_in_profiles_name_only_rules_that_exist,
	   overrides_change_shadow_or_drop_a_rule, the_write_list_covers_every_way_to_change_a_file,
	   the_exec_list_goes_by_file_name_and_script,
	   the_egress_list_goes_by_name_network_and_port,
	   a_rate_limit_slides_and_counts_only_what_took_place,
	   an_approved_excess_starts_the_count_again, a_mistake_names_its_line_and_the_nearest_word,
	   set_keeps_the_sandboxs_own_rules, a_sandbox_is_never_left_without_its_profile,
	   sandboxes_share_a_policy_and_free_it_with_the_last);
