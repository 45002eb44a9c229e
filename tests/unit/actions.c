#include "tests/unit/engine_trial.h"

/* clang-format off */
#define RULES \
	EXEC_RULE("ask", "action: pause, score: 20") \
	EXEC_RULE("no", "action: deny, score: 0") \
	EXEC_RULE("stop", "action: suspend, score: 0") \
	EXEC_RULE("end", "action: kill, score: 0") \
	RULE("etc", "file_event", "TargetFilename|startswith: /etc/", "action: pause, score: 5") \
	RULE("shadow", "file_event", "TargetFilename|endswith: /shadow", "action: deny, score: 0") \
	RULE("cron", "file_event", "TargetFilename|endswith: /cron", "action: pause, score: 0") \
	RULE("out", "network_connection", "DestinationIp|cidr: 203.0.113.0/24", "action: pause, score: 0")
/* clang-format on */
#define TRACED(program, result) \
	"'kind':'exec','result':'" result "','process':{'exe':'/bin/" program "'}"
#define EXIT(how) "'kind':'exit','process':{'pid':7," how "}"

static int recalled(struct trial *trial, struct event *call)
{
	return engine_recall(trial->engine, call, &trial->decision) ? (int)trial->decision.verdict :
								      -1;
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
		AUTO(trial_free) struct trial *trial = trial_new(RULES, "");
		AUTO(trial_free) struct trial *observed = trial_new(RULES, "extends: observe");

		ck_assert_int_eq(trial_exec(observed, cases[i].program, ""),
				 trial_exec(trial, cases[i].program, ""));
		ck_assert_int_eq(trial->decision.verdict, cases[i].verdict);
		ck_assert_int_eq(trial->decision.state, cases[i].state);
		ck_assert_int_eq(observed->decision.verdict, VERDICT_ALLOW);
		ck_assert_int_eq(observed->decision.state, STATE_RUNNING);
		ck_assert_int_eq(observed->event.enforced, i ? FLAG_FALSE : FLAG_UNSET);
	}
}
END_TEST

START_TEST(a_record_claims_no_refusal_that_did_not_happen)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	ck_assert_int_eq(trial_feed(trial, "'kind':'exec','process':{'exe':'/bin/no'}"),
			 ACTION_DENY);
	ck_assert_int_eq(trial_feed(trial, TRACED("no", "EACCES")), ACTION_ALERT);
	ck_assert_int_eq(trial->decision.state, STATE_RUNNING);
	ck_assert_int_eq(trial_feed(trial, TRACED("no", "ok")), ACTION_PAUSE);
	ck_assert_int_eq(trial->decision.verdict, VERDICT_ALLOW);
	ck_assert_ptr_nonnull(trial->decision.request);
	ck_assert_int_eq(trial_feed(trial, TRACED("no", "ok")), ACTION_PAUSE);
	ck_assert_ptr_null(engine_request(trial->engine, TRIAL_SANDBOX, 1));
	trial_answer(trial, "deny", "");
	ck_assert_int_eq(trial->decision.state, STATE_SUSPENDED);
	ck_assert_int_eq(
		trial_feed(trial,
			   "'kind':'connect','result':'EINPROGRESS','net':{'ip':'203.0.113.1'}"),
		ACTION_PAUSE);
}
END_TEST

START_TEST(the_call_and_the_sandbox_each_get_the_strictest)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	trial_write(trial, "/etc/cron");
	ck_assert_ptr_null(engine_request(trial->engine, TRIAL_SANDBOX, 1));
	trial_settle(trial, "approve", "");
	ck_assert_int_eq(trial_write(trial, "/etc/shadow"), ACTION_DENY);
	ck_assert_int_eq(trial->decision.verdict, VERDICT_DENY);
	ck_assert_int_eq(trial->decision.state, STATE_PAUSED);
}
END_TEST

START_TEST(an_answer_lasts_until_the_call_has_had_it)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");
	struct event *call = trial_exec_event(trial, "ask", "x"),
		     *other = trial_exec_event(trial, "ask", "x");
	struct error err;
	const char *id;

	other->thread++;
	trial_decide(trial, call);
	ck_assert_int_eq(recalled(trial, call), VERDICT_HOLD);
	id = trial_answer(trial, "approve", "");
	ck_assert_int_eq(trial->event.risk.value, 0);
	ck_assert_int_eq(recalled(trial, call), VERDICT_ALLOW);
	ck_assert_int_eq(recalled(trial, call), VERDICT_ALLOW);
	ck_assert_int_eq(recalled(trial, other), -1);
	ck_assert_int_eq(recalled(trial, trial_exec_event(trial, "ask", "y")), -1);
	ck_assert_int_eq(
		engine_check(
			trial->engine,
			trial_event(trial, "'kind':'approval','op':'deny','request':'%s'", id + 2),
			NULL, &err),
		-EALREADY);
	ck_assert_contains(err.text, "already approved by root");
	trial_feed(trial, "'kind':'approval','op':'proceed','request':'%s'", id);
	ck_assert_int_eq(recalled(trial, call), -1);
	trial_feed(trial, EXIT("'exit_code':0"));
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_PAUSE);
}
END_TEST

START_TEST(an_approval_covers_one_retry_by_a_caller_that_gave_up)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	trial_exec(trial, "ask", "x");
	trial_answer(trial, "approve", "");
	trial_feed(trial, EXIT("'exit_code':1"));
	ck_assert_int_eq(recalled(trial, trial_exec_event(trial, "ask", "x")), -1);
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_ALERT);
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_PAUSE);
	trial_settle(trial, "approve", "");
	trial_feed(trial, EXIT("'signal':15"));
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_ALERT);

	trial_connect(trial, "203.0.113.1", 443, "a.example");
	trial_settle(trial, "approve", "");
	ck_assert_int_eq(trial_connect(trial, "203.0.113.1", 443, "a.example"), ACTION_PAUSE);
	trial_wait(trial, 12);
	trial_settle(trial, "approve", "");
	trial_wait(trial, 29);
	ck_assert_int_eq(trial_connect(trial, "203.0.113.2", 443, "a.example"), ACTION_ALERT);
	trial_wait(trial, 2);
	ck_assert_int_eq(trial_connect(trial, "203.0.113.2", 443, "a.example"), ACTION_PAUSE);
}
END_TEST

START_TEST(a_refusal_is_remembered_while_its_rule_lasts)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	trial_exec(trial, "ask", "x");
	trial_settle(trial, "deny", "'reason':'not\\ntoday'");
	trial_wait(trial, 86400);
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_DENY);
	ck_assert_str_eq(trial_findings(trial), "refused-before=deny ask=deny");
	ck_assert_str_eq(trial->decision.why, "rule ask (Rule ask); denied by root: not\\x0atoday");
	ck_assert_int_eq(trial->decision.state, STATE_RUNNING);
	ck_assert_int_eq(trial_exec(trial, "ask", "y"), ACTION_PAUSE);
	trial_reload(trial, RULES, "rules: {ask: alert}");
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_ALERT);
}
END_TEST

START_TEST(timeouts_refuse_suspend_and_kill)
{
	AUTO(trial_free)
	struct trial *trial = trial_new(RULES, "approval_timeout: 10s\nsuspend_timeout: 1m");
	struct event *call = trial_exec_event(trial, "ask", "x");

	trial_decide(trial, call);
	ck_assert_int_eq(trial->decision.request->expires, trial->now + 10 * NS_PER_SEC);
	trial_wait(trial, 10);
	ck_assert_int_eq(recalled(trial, call), VERDICT_DENY);
	ck_assert_contains(trial->decision.why, "nobody answered in time");
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_DENY);
	trial_wait(trial, 31);
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_PAUSE);
	trial_settle(trial, "approve", "");
	trial_feed(trial, TRACED("ask", "ok"));
	trial_wait(trial, 69);
	ck_assert_int_eq(trial_view(trial).state, STATE_SUSPENDED);
	trial_wait(trial, 1);
	ck_assert_int_eq(trial_view(trial).state, STATE_KILLED);
	ck_assert_int_eq(engine_next_timer(trial->engine, trial->now, call), 0);
	trial_feed(trial, "'kind':'sandbox','op':'end'");
	ck_assert(!engine_sandbox(trial->engine, TRIAL_SANDBOX, 0, &(struct sandbox_view){ 0 }));
}
END_TEST

START_TEST(grants_reach_as_far_and_as_long_as_they_say)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	trial_write(trial, "/etc/app/a");
	trial_settle(trial, "approve", "'scope':'dir','duration':'10m'");
	ck_assert_int_eq(trial_write(trial, "/etc/app/sub/b"), ACTION_ALERT);
	ck_assert_int_eq(trial->event.risk.value, 0);
	ck_assert_int_eq(trial_write(trial, "/etc/app/shadow"), ACTION_DENY);
	ck_assert_int_eq(trial_write(trial, "/etc/app/cron"), ACTION_PAUSE);
	ck_assert_int_eq(trial_write(trial, "/etc/apple"), ACTION_PAUSE);
	trial->now += 600 * NS_PER_SEC;
	ck_assert_int_eq(trial_write(trial, "/etc/app/a"), ACTION_PAUSE);
	trial_wait(trial, 600);

	trial_connect(trial, "203.0.113.1", 443, "a.example");
	trial_settle(trial, "approve", "'scope':'host'");
	ck_assert_int_eq(trial_connect(trial, "203.0.113.9", 80, "a.example"), ACTION_ALERT);
	ck_assert_int_eq(trial_connect(trial, "203.0.113.1", 443, "b.example"), ACTION_PAUSE);
	trial_settle(trial, "deny", "");

	trial_exec(trial, "ask", "x");
	trial_settle(trial, "approve", "'duration':'sandbox'");
	trial_wait(trial, 86400);
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_ALERT);
	ck_assert_int_eq(trial_exec(trial, "ask", "y"), ACTION_PAUSE);
	trial_settle(trial, "approve", "'scope':'rule'");
	ck_assert_int_eq(trial_exec(trial, "ask", "z"), ACTION_ALERT);
	ck_assert_int_eq(
		trial_feed(trial,
			   "'kind':'exec','process':{'exe':'/bin/ask'},'sandbox':{'id':'other'}"),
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
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");
	struct error err;

	trial_exec(trial, "ask", "");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct event *answer = trial_event(
			trial, "'kind':'approval','op':'approve','request':'t-2',%s", cases[i][0]);

		ck_assert_int_eq(engine_check(trial->engine, answer, NULL, &err), -EINVAL);
		ck_assert_contains(err.text, cases[i][1]);
		trial_decide(trial, answer);
		ck_assert_int_eq(trial->decision.state, STATE_PAUSED);
	}
	ck_assert_int_eq(engine_check(trial->engine,
				      trial_event(trial, "'kind':'sandbox','op':'resume'"), NULL,
				      &err),
			 -EBUSY);
}
END_TEST

START_TEST(rules_that_read_result_see_a_gated_call_that_failed)
{
	AUTO(trial_free)
	struct trial *trial = trial_new(
		RULE("any", "network_connection", "DestinationPort: 22", "score: 0")
			RULE("shut", "network_connection", "Result: ECONNREFUSED", "action: deny"),
		"");

	trial_connect(trial, "203.0.113.1", 22, NULL);
	ck_assert_str_eq(trial_findings(trial), "any=alert");
	trial_feed(trial,
		   "'kind':'result','call':'connect','result':'ECONNREFUSED','net':{'port':22}");
	ck_assert_str_eq(trial_findings(trial), "shut=pause");
	ck_assert_int_eq(trial->decision.verdict, VERDICT_ALLOW);
}
END_TEST

START_TEST(built_in_findings_act_and_can_be_overridden)
{
	static const char cut[] =
		"'kind':'exec','process':{'exe':'/bin/ls'},'truncated':['process.argv']";
	AUTO(trial_free) struct trial *trial = trial_new("", "");

	trial_feed(trial, cut);
	ck_assert_str_eq(trial_findings(trial), "cut-command-line=alert");
	trial_reload(trial, "", "extends: observe");
	ck_assert_int_eq(trial_feed(trial, cut), ACTION_NONE);
	trial_reload(trial, "",
		     "{extends: production, sensitivity: 0, rules: {exec-mismatch: off}}");
	ck_assert_int_eq(trial_feed(trial, cut), ACTION_PAUSE);
	ck_assert_int_eq(trial_feed(trial, "'kind':'privilege','call':'exec_mismatch'"),
			 ACTION_NONE);
	trial_feed(trial, "'kind':'privilege','call':'leave_cgroup','result':'ok'");
	ck_assert_int_eq(trial->decision.state, STATE_SUSPENDED);
}
END_TEST

START_TEST(a_pattern_at_its_limit_asks_if_its_rule_would_stop_the_call)
{
	AUTO(trial_free)
	struct trial *trial = trial_new(
		RULE("slow", "process_creation", "CommandLine|re: '(a|aa)+\\1$'", "action: deny"),
		"");

	trial_exec(trial, "ls",
		   "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!");
	ck_assert_str_eq(trial_findings(trial), "match-limit=pause");
	ck_assert_contains(trial->decision.why, "rule slow");
}
END_TEST

START_TEST(created_by_sandbox_follows_renames_and_deletes)
{
	AUTO(trial_free)
	struct trial *trial =
		trial_new(RULE("own", "file_access", "CreatedBySandbox: true", "score: 0"), "");
	static const struct {
		const char *event, *read;
		bool own;
	} steps[] = {
		{ "'open','file':{'path':'/d/old','access':'write','created':false}", "/d/old",
		  false },
		{ "'open','result':'EACCES','file':{'path':'/d/a','access':'write'}", "/d/a",
		  false },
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
		trial_feed(trial, "'kind':%s", steps[i].event);
		trial_feed(trial, "'kind':'open','file':{'path':'%s','access':'read'}",
			   steps[i].read);
		ck_assert_msg(trial->event.finding_count == steps[i].own, "step %zu", i);
	}
}
END_TEST

START_TEST(a_call_that_passes_under_a_grant_names_it)
{
	AUTO(trial_free) struct trial *trial = trial_new(EXEC_RULE("ask", "action: pause"), "{}");
	const char *request;

	trial_exec(trial, "ask", "x");
	ck_assert_ptr_null(trial->event.grant.request);
	request = trial->event.id;
	trial_settle(trial, "approve", "'duration':'sandbox'");
	ck_assert_int_eq(trial_exec(trial, "ask", "x"), ACTION_ALERT);
	ck_assert_str_eq(trial->event.grant.request, request);
	ck_assert_str_eq(trial->event.grant.by, "root");
}
END_TEST

START_TEST(opening_and_truncating_a_file_asks_once)
{
	static const char *const truncate = "'change','file':{'change':'truncate','path':'/etc/x'}";
	AUTO(trial_free)
	struct trial *trial = trial_new(
		RULE("etc", "file_modification", "TargetFilename: /etc/x", "action: pause"), "{}");

	trial_feed(trial,
		   "'kind':'open','file':{'access':'write','path':'/etc/x'},'process':{'pid':7}");
	trial_settle(trial, "approve", "");
	ck_assert_int_eq(trial_feed(trial, "'kind':%s,'process':{'pid':7}", truncate),
			 ACTION_ALERT);
	ck_assert_int_eq(trial_feed(trial, "'kind':%s,'process':{'pid':8}", truncate),
			 ACTION_PAUSE);
}
END_TEST

START_TEST(a_grant_outlasts_the_name_of_a_temporary_file)
{
	static const char *const rename =
		"'rename','gate':'seccomp','file':{'path':'/etc/x','from'";
	AUTO(trial_free)
	struct trial *trial = trial_new(
		RULE("etc", "file_modification", "TargetFilename: /etc/x", "action: pause"), "{}");

	trial_feed(trial, "'kind':%s:'/etc/x.tmp.1'}", rename);
	trial_settle(trial, "approve", "'duration':'sandbox'");
	ck_assert_int_eq(trial_feed(trial, "'kind':%s:'/etc/x.tmp.2'}", rename), ACTION_ALERT);
	ck_assert_int_eq(trial_feed(trial, "'kind':%s:'/etc/y'}", rename), ACTION_PAUSE);
}
END_TEST

UNIT_SUITE(actions, a_grant_outlasts_the_name_of_a_temporary_file,
	   opening_and_truncating_a_file_asks_once, a_call_that_passes_under_a_grant_names_it,
	   each_action_has_its_verdict_and_state, a_record_claims_no_refusal_that_did_not_happen,
	   the_call_and_the_sandbox_each_get_the_strictest,
	   an_answer_lasts_until_the_call_has_had_it,
	   an_approval_covers_one_retry_by_a_caller_that_gave_up,
	   a_refusal_is_remembered_while_its_rule_lasts, timeouts_refuse_suspend_and_kill,
	   grants_reach_as_far_and_as_long_as_they_say, terms_that_do_not_fit_are_refused,
	   rules_that_read_result_see_a_gated_call_that_failed,
	   built_in_findings_act_and_can_be_overridden,
	   a_pattern_at_its_limit_asks_if_its_rule_would_stop_the_call,
	   created_by_sandbox_follows_renames_and_deletes);
