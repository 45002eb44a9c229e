#include "tests/unit/engine_rig.h"

#define RULES                                                                              \
	EXEC_RULE("ask", "action: pause, score: 20")                                       \
	EXEC_RULE("no", "action: deny, score: 0") EXEC_RULE("stop", "action: suspend, score: 0") \
	EXEC_RULE("end", "action: kill, score: 0")                                         \
	RULE("etc", "file_event", "TargetFilename|startswith: /etc/", "action: pause, score: 5") \
	RULE("shadow", "file_event", "TargetFilename|endswith: /shadow", "action: deny, score: 0") \
	RULE("cron", "file_event", "TargetFilename|endswith: /cron", "action: pause, score: 0") \
	RULE("out", "network_connection", "DestinationIp|cidr: 203.0.113.0/24", "action: pause, score: 0")
#define TRACED(program, result) "'kind':'exec','result':'" result "','process':{'exe':'/bin/" program "'}"
#define EXIT(how) "'kind':'exit','process':{'pid':7," how "}"

static int recalled(struct rig *rig, struct event *call)
{
	return engine_recall(rig->engine, call, &rig->decision) ? (int)rig->decision.verdict : -1;
}

START_TEST(each_action_has_its_verdict_and_state)
{
	static const struct {
		const char *program;
		enum verdict verdict;
		enum sandbox_state state;
	} cases[] = {
		{ "ls", VERDICT_ALLOW, STATE_RUNNING }, { "ask", VERDICT_HOLD, STATE_PAUSED },
		{ "no", VERDICT_DENY, STATE_RUNNING },	{ "stop", VERDICT_DENY, STATE_SUSPENDED },
		{ "end", VERDICT_DENY, STATE_KILLED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(rig_free) struct rig *rig = rig_new(RULES, "");
		AUTO(rig_free) struct rig *observed = rig_new(RULES, "extends: observe");

		ck_assert_int_eq(rig_exec(observed, cases[i].program, ""), rig_exec(rig, cases[i].program, ""));
		ck_assert_int_eq(rig->decision.verdict, cases[i].verdict);
		ck_assert_int_eq(rig->decision.state, cases[i].state);
		ck_assert_int_eq(observed->decision.verdict, VERDICT_ALLOW);
		ck_assert_int_eq(observed->decision.state, STATE_RUNNING);
		ck_assert_int_eq(observed->event.enforced, i ? FLAG_FALSE : FLAG_UNSET);
	}
}
END_TEST

START_TEST(a_record_claims_no_refusal_that_did_not_happen)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");

	ck_assert_int_eq(rig_feed(rig, "'kind':'exec','process':{'exe':'/bin/no'}"), ACTION_DENY);
	ck_assert_int_eq(rig_feed(rig, TRACED("no", "EACCES")), ACTION_ALERT);
	ck_assert_int_eq(rig->decision.state, STATE_RUNNING);
	ck_assert_int_eq(rig_feed(rig, TRACED("no", "ok")), ACTION_PAUSE);
	ck_assert_int_eq(rig->decision.verdict, VERDICT_ALLOW);
	ck_assert_ptr_nonnull(rig->decision.request);
	ck_assert_int_eq(rig_feed(rig, TRACED("no", "ok")), ACTION_PAUSE);
	ck_assert_ptr_null(engine_request(rig->engine, RIG_SANDBOX, 1));
	rig_answer(rig, "deny", "");
	ck_assert_int_eq(rig->decision.state, STATE_SUSPENDED);
	ck_assert_int_eq(rig_feed(rig, "'kind':'connect','result':'EINPROGRESS','net':{'ip':'203.0.113.1'}"),
			 ACTION_PAUSE);
}
END_TEST

START_TEST(the_call_and_the_sandbox_each_get_the_strictest)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");

	rig_write(rig, "/etc/cron");
	ck_assert_ptr_null(engine_request(rig->engine, RIG_SANDBOX, 1));
	rig_settle(rig, "approve", "");
	ck_assert_int_eq(rig_write(rig, "/etc/shadow"), ACTION_DENY);
	ck_assert_int_eq(rig->decision.verdict, VERDICT_DENY);
	ck_assert_int_eq(rig->decision.state, STATE_PAUSED);
}
END_TEST

START_TEST(an_answer_lasts_until_the_call_has_had_it)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");
	struct event *call = rig_exec_event(rig, "ask", "x"), *other = rig_exec_event(rig, "ask", "x");
	struct error err;
	const char *id;

	other->thread++;
	rig_decide(rig, call);
	ck_assert_int_eq(recalled(rig, call), VERDICT_HOLD);
	id = rig_answer(rig, "approve", "");
	ck_assert_int_eq(rig->event.risk.value, 0);
	ck_assert_int_eq(recalled(rig, call), VERDICT_ALLOW);
	ck_assert_int_eq(recalled(rig, call), VERDICT_ALLOW);
	ck_assert_int_eq(recalled(rig, other), -1);
	ck_assert_int_eq(recalled(rig, rig_exec_event(rig, "ask", "y")), -1);
	ck_assert_int_eq(engine_check(rig->engine,
				      rig_event(rig, "'kind':'approval','op':'deny','request':'%s'", id + 2),
				      NULL, &err), -EALREADY);
	ck_assert_contains(err.text, "already approved by root");
	rig_feed(rig, "'kind':'approval','op':'proceed','request':'%s'", id);
	ck_assert_int_eq(recalled(rig, call), -1);
	rig_feed(rig, EXIT("'exit_code':0"));
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_PAUSE);
}
END_TEST

START_TEST(an_approval_covers_one_retry_by_a_caller_that_gave_up)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");

	rig_exec(rig, "ask", "x");
	rig_answer(rig, "approve", "");
	rig_feed(rig, EXIT("'exit_code':1"));
	ck_assert_int_eq(recalled(rig, rig_exec_event(rig, "ask", "x")), -1);
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_ALERT);
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_PAUSE);
	rig_settle(rig, "approve", "");
	rig_feed(rig, EXIT("'signal':15"));
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_ALERT);

	rig_connect(rig, "203.0.113.1", 443, "a.example");
	rig_settle(rig, "approve", "");
	ck_assert_int_eq(rig_connect(rig, "203.0.113.1", 443, "a.example"), ACTION_PAUSE);
	rig_wait(rig, 12);
	rig_settle(rig, "approve", "");
	rig_wait(rig, 29);
	ck_assert_int_eq(rig_connect(rig, "203.0.113.2", 443, "a.example"), ACTION_ALERT);
	rig_wait(rig, 2);
	ck_assert_int_eq(rig_connect(rig, "203.0.113.2", 443, "a.example"), ACTION_PAUSE);
}
END_TEST

START_TEST(a_refusal_is_remembered_while_its_rule_lasts)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");

	rig_exec(rig, "ask", "x");
	rig_settle(rig, "deny", "'reason':'not\\ntoday'");
	rig_wait(rig, 86400);
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_DENY);
	ck_assert_str_eq(rig_findings(rig), "refused-before=deny ask=deny");
	ck_assert_str_eq(rig->decision.why, "rule ask (Rule ask); denied by root: not\\x0atoday");
	ck_assert_int_eq(rig->decision.state, STATE_RUNNING);
	ck_assert_int_eq(rig_exec(rig, "ask", "y"), ACTION_PAUSE);
	rig_reload(rig, RULES, "rules: {ask: alert}");
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_ALERT);
}
END_TEST

START_TEST(timeouts_refuse_suspend_and_kill)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "approval_timeout: 10s\nsuspend_timeout: 1m");
	struct event *call = rig_exec_event(rig, "ask", "x");

	rig_decide(rig, call);
	ck_assert_int_eq(rig->decision.request->expires, rig->now + 10 * NS_PER_SEC);
	rig_wait(rig, 10);
	ck_assert_int_eq(recalled(rig, call), VERDICT_DENY);
	ck_assert_contains(rig->decision.why, "nobody answered in time");
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_DENY);
	rig_wait(rig, 31);
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_PAUSE);
	rig_settle(rig, "approve", "");
	rig_feed(rig, TRACED("ask", "ok"));
	rig_wait(rig, 69);
	ck_assert_int_eq(rig_view(rig).state, STATE_SUSPENDED);
	rig_wait(rig, 1);
	ck_assert_int_eq(rig_view(rig).state, STATE_KILLED);
	ck_assert_int_eq(engine_next_timer(rig->engine, rig->now, call), 0);
	rig_feed(rig, "'kind':'sandbox','op':'end'");
	ck_assert(!engine_sandbox(rig->engine, RIG_SANDBOX, 0, &(struct sandbox_view){ 0 }));
}
END_TEST

START_TEST(grants_reach_as_far_and_as_long_as_they_say)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");

	rig_write(rig, "/etc/app/a");
	rig_settle(rig, "approve", "'scope':'dir','duration':'10m'");
	ck_assert_int_eq(rig_write(rig, "/etc/app/sub/b"), ACTION_ALERT);
	ck_assert_int_eq(rig->event.risk.value, 0);
	ck_assert_int_eq(rig_write(rig, "/etc/app/shadow"), ACTION_DENY);
	ck_assert_int_eq(rig_write(rig, "/etc/app/cron"), ACTION_PAUSE);
	ck_assert_int_eq(rig_write(rig, "/etc/apple"), ACTION_PAUSE);
	rig->now += 600 * NS_PER_SEC;
	ck_assert_int_eq(rig_write(rig, "/etc/app/a"), ACTION_PAUSE);
	rig_wait(rig, 600);

	rig_connect(rig, "203.0.113.1", 443, "a.example");
	rig_settle(rig, "approve", "'scope':'host'");
	ck_assert_int_eq(rig_connect(rig, "203.0.113.9", 80, "a.example"), ACTION_ALERT);
	ck_assert_int_eq(rig_connect(rig, "203.0.113.1", 443, "b.example"), ACTION_PAUSE);
	rig_settle(rig, "deny", "");

	rig_exec(rig, "ask", "x");
	rig_settle(rig, "approve", "'duration':'sandbox'");
	rig_wait(rig, 86400);
	ck_assert_int_eq(rig_exec(rig, "ask", "x"), ACTION_ALERT);
	ck_assert_int_eq(rig_exec(rig, "ask", "y"), ACTION_PAUSE);
	rig_settle(rig, "approve", "'scope':'rule'");
	ck_assert_int_eq(rig_exec(rig, "ask", "z"), ACTION_ALERT);
	ck_assert_int_eq(rig_feed(rig, "'kind':'exec','process':{'exe':'/bin/ask'},'sandbox':{'id':'other'}"),
			 ACTION_PAUSE);
}
END_TEST

START_TEST(terms_that_do_not_fit_are_refused)
{
	static const char *const cases[][2] = {
		{ "'scope':'dir'", "needs a request about a file" },
		{ "'scope':'host'", "needs a request about a connection" },
		{ "'scope':'rul'", "did you mean \"rule\"" },
		{ "'duration':'soon'", "once, sandbox, or a duration" },
	};
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");
	struct error err;

	rig_exec(rig, "ask", "");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct event *answer = rig_event(rig, "'kind':'approval','op':'approve','request':'t-2',%s", cases[i][0]);

		ck_assert_int_eq(engine_check(rig->engine, answer, NULL, &err), -EINVAL);
		ck_assert_contains(err.text, cases[i][1]);
		rig_decide(rig, answer);
		ck_assert_int_eq(rig->decision.state, STATE_PAUSED);
	}
	ck_assert_int_eq(engine_check(rig->engine, rig_event(rig, "'kind':'sandbox','op':'resume'"), NULL, &err),
			 -EBUSY);
}
END_TEST

START_TEST(rules_that_read_result_see_a_gated_call_that_failed)
{
	AUTO(rig_free) struct rig *rig =
		rig_new(RULE("any", "network_connection", "DestinationPort: 22", "score: 0")
				RULE("shut", "network_connection", "Result: ECONNREFUSED", "action: deny"), "");

	rig_connect(rig, "203.0.113.1", 22, NULL);
	ck_assert_str_eq(rig_findings(rig), "any=alert");
	rig_feed(rig, "'kind':'result','call':'connect','result':'ECONNREFUSED','net':{'port':22}");
	ck_assert_str_eq(rig_findings(rig), "shut=pause");
	ck_assert_int_eq(rig->decision.verdict, VERDICT_ALLOW);
}
END_TEST

START_TEST(built_in_findings_act_and_can_be_overridden)
{
	static const char cut[] = "'kind':'exec','process':{'exe':'/bin/ls'},'truncated':['process.argv']";
	AUTO(rig_free) struct rig *rig = rig_new("", "");

	rig_feed(rig, cut);
	ck_assert_str_eq(rig_findings(rig), "cut-command-line=alert");
	rig_reload(rig, "", "extends: observe");
	ck_assert_int_eq(rig_feed(rig, cut), ACTION_NONE);
	rig_reload(rig, "", "{extends: production, sensitivity: 0, rules: {exec-mismatch: off}}");
	ck_assert_int_eq(rig_feed(rig, cut), ACTION_PAUSE);
	ck_assert_int_eq(rig_feed(rig, "'kind':'privilege','call':'exec_mismatch'"), ACTION_NONE);
	rig_feed(rig, "'kind':'privilege','call':'leave_cgroup','result':'ok'");
	ck_assert_int_eq(rig->decision.state, STATE_SUSPENDED);
}
END_TEST

START_TEST(a_pattern_at_its_limit_asks_if_its_rule_would_stop_the_call)
{
	AUTO(rig_free) struct rig *rig =
		rig_new(RULE("slow", "process_creation", "CommandLine|re: '(a|aa)+\\1$'", "action: deny"), "");

	rig_exec(rig, "ls", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!");
	ck_assert_str_eq(rig_findings(rig), "match-limit=pause");
	ck_assert_contains(rig->decision.why, "rule slow");
}
END_TEST

START_TEST(created_by_sandbox_follows_renames_and_deletes)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULE("own", "file_access", "CreatedBySandbox: true", "score: 0"), "");
	static const struct {
		const char *event, *read;
		bool own;
	} steps[] = {
		{ "'open','file':{'path':'/d/old','access':'write','created':false}", "/d/old", false },
		{ "'open','result':'EACCES','file':{'path':'/d/a','access':'write'}", "/d/a", false },
		{ "'open','file':{'path':'/d/a','access':'write'}", "/d/a", true },
		{ "'rename','file':{'path':'/d/b','from':'/d/a'}", "/d/b", true },
		{ "'exit'", "/d/a", false },
		{ "'rename','file':{'path':'/e','from':'/d'}", "/e/b", true },
		{ "'rename','file':{'path':'/f','from':'/e'}", "/f/b", true },
		{ "'open','file':{'path':'/x','access':'write'}", "/f/old", false },
		{ "'rename','file':{'path':'/x','from':'/y'}", "/x", false },
		{ "'open','file':{'path':'/x','access':'write'}", "/x", true },
		{ "'delete','file':{'path':'/x'}", "/x", false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		rig_feed(rig, "'kind':%s", steps[i].event);
		rig_feed(rig, "'kind':'open','file':{'path':'%s','access':'read'}", steps[i].read);
		ck_assert_msg(rig->event.finding_count == steps[i].own, "step %zu", i);
	}
}
END_TEST

UNIT_SUITE(actions, each_action_has_its_verdict_and_state, a_record_claims_no_refusal_that_did_not_happen,
	   the_call_and_the_sandbox_each_get_the_strictest, an_answer_lasts_until_the_call_has_had_it,
	   an_approval_covers_one_retry_by_a_caller_that_gave_up, a_refusal_is_remembered_while_its_rule_lasts,
	   timeouts_refuse_suspend_and_kill, grants_reach_as_far_and_as_long_as_they_say,
	   terms_that_do_not_fit_are_refused, rules_that_read_result_see_a_gated_call_that_failed,
	   built_in_findings_act_and_can_be_overridden, a_pattern_at_its_limit_asks_if_its_rule_would_stop_the_call,
	   created_by_sandbox_follows_renames_and_deletes);
