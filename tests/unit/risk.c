#include "rules/engine/risk.h"

#include <math.h>

#include "tests/unit/engine_trial.h"

#define NO_THRESHOLDS "thresholds: {throttle: off, pause: off, suspend: off}\n"
#define RULES EXEC_RULE("a", "score: 40") EXEC_RULE("b", "score: 70") EXEC_RULE("c", "score: 50")

START_TEST(decay_follows_the_exponential)
{
	uint64_t seed = 1;

	for (int i = 0; i < 2000; i++) {
		int64_t half_life = 1000000 + (int64_t)unit_random(&seed, 1ULL << 39) * 1000;
		int64_t elapsed = half_life / 1000 * (int64_t)unit_random(&seed, 20000);
		struct risk risk = { 0 };

		risk_set_half_life(&risk, 0, half_life);
		risk_add(&risk, 5, "rule", NULL, 1000000);
		ck_assert_double_eq_tol((double)risk_at(&risk, 5 + elapsed) + 0.5,
					1e6 * exp2(-(double)elapsed / (double)half_life), 0.501);
		risk_free(&risk);
	}
}
END_TEST

START_TEST(a_flood_of_findings_does_not_drain_other_risk)
{
	struct risk risk = { 0 };

	risk_set_half_life(&risk, 0, 600 * NS_PER_SEC);
	risk_add(&risk, 0, "serious", NULL, 50000);
	for (int i = 1; i <= 100000; i++) {
		AUTO(free) char *subject = xprintf("%d", i);

		risk_add(&risk, i, "noise", subject, 1000);
	}
	ck_assert_int_ge(risk_at(&risk, 100000), 51999);
	ck_assert_uint_le(risk.subjects.count, RISK_SUBJECTS_MAX);
	risk_free(&risk);
}
END_TEST

START_TEST(score_is_scaled_and_halves)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "sensitivity: 0.5\nhalf_life: 1m");

	ck_assert_int_eq(trial_exec(trial, "a", ""), ACTION_ALERT);
	ck_assert_int_eq(trial->event.risk.value, 20000);
	ck_assert_int_eq(trial->event.findings[0].score.value, 40000);
	trial_wait(trial, 120);
	ck_assert_int_eq(trial_exec(trial, "ls", ""), ACTION_NONE);
	ck_assert_int_eq(trial->event.risk.value, 5000);
	trial->now -= 100 * NS_PER_SEC;
	trial_exec(trial, "ls", "");
	ck_assert_int_eq(trial->event.risk.value, 5000);
}
END_TEST

START_TEST(a_subject_adds_once_per_half_life_and_a_rule_twice_at_most)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, NO_THRESHOLDS "half_life: 1m");

	trial_exec(trial, "a", "x");
	trial_exec(trial, "a", "x");
	ck_assert_str_eq(trial_findings(trial), "a=alert");
	ck_assert_int_eq(trial->event.risk.value, 40000);
	trial_wait(trial, 60);
	trial_exec(trial, "a", "x");
	ck_assert_int_eq(trial->event.risk.value, 60000);
	trial_exec(trial, "a", "y");
	trial_exec(trial, "a", "z");
	ck_assert_int_eq(trial->event.risk.value, 80000);
}
END_TEST

START_TEST(thresholds_act_when_crossed_upward)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	ck_assert_int_eq(trial_exec(trial, "b", ""), ACTION_THROTTLE);
	ck_assert_str_eq(trial_findings(trial), "b=alert risk-throttle=throttle");
	ck_assert_int_eq(trial->decision.state, STATE_THROTTLED);
	ck_assert_int_eq(trial_exec(trial, "a", ""), ACTION_PAUSE);
	ck_assert_str_eq(trial_findings(trial), "a=alert risk-pause=pause");
	ck_assert_contains(trial->decision.why,
			   "Risk is 110, and the threshold 100; most of it comes from b");
	trial_settle(trial, "deny", "");
	ck_assert_int_eq(trial_exec(trial, "a", ""), ACTION_DENY);
	ck_assert_int_eq(trial_exec(trial, "c", ""), ACTION_ALERT);
	ck_assert_int_eq(trial_exec(trial, "b", "again"), ACTION_SUSPEND);
	ck_assert_int_eq(trial->decision.verdict, VERDICT_DENY);
	trial_feed(trial, "'kind':'sandbox','op':'resume'");
	ck_assert_int_eq(trial->event.risk.value, 100000);
	ck_assert_int_eq(trial->decision.state, STATE_RUNNING);
}
END_TEST

START_TEST(approving_a_threshold_lowers_risk_to_half_of_it)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "");

	trial_exec(trial, "a", "");
	ck_assert_int_eq(trial_exec(trial, "b", ""), ACTION_PAUSE);
	trial_answer(trial, "approve", "");
	ck_assert_int_eq(trial->event.risk.value, 50000);
	ck_assert_int_eq(trial->decision.state, STATE_RUNNING);
	ck_assert_int_eq(trial_exec(trial, "c", ""), ACTION_PAUSE);
}
END_TEST

START_TEST(one_rule_filling_up_to_a_threshold_does_not_cross_it)
{
	AUTO(trial_free) struct trial *trial = trial_new(RULES, "thresholds: {throttle: off}");

	trial_exec(trial, "c", "1");
	trial_exec(trial, "c", "2");
	ck_assert_int_eq(trial_exec(trial, "c", "3"), ACTION_ALERT);
	ck_assert_int_eq(trial->event.risk.value, 100000);
	ck_assert_int_eq(trial_exec(trial, "a", ""), ACTION_PAUSE);
}
END_TEST

START_TEST(a_throttle_ends_when_risk_has_decayed)
{
	AUTO(trial_free)
	struct trial *trial = trial_new(RULES EXEC_RULE("slow", "action: throttle, score: 0")
						EXEC_RULE("slower", "action: throttle, score: 10"),
					"thresholds: {throttle: 35}\nhalf_life: 1m\nthrottle: 10%");

	ck_assert_int_eq(trial_view(trial).traits.throttle_permille, 100);
	trial_exec(trial, "slow", "");
	trial_wait(trial, 29);
	ck_assert_int_eq(trial_view(trial).state, STATE_THROTTLED);
	trial_wait(trial, 2);
	ck_assert_int_eq(trial_view(trial).state, STATE_RUNNING);
	for (int i = 0; i < 2; i++) {
		trial_exec(trial, i ? "slower" : "b", "");
		trial_wait(trial, 59.9);
		ck_assert_int_eq(trial_view(trial).state, STATE_THROTTLED);
		trial_wait(trial, 0.2);
		ck_assert_int_eq(trial_view(trial).state, STATE_RUNNING);
		trial_wait(trial, 3600);
	}
}
END_TEST

UNIT_SUITE(risk, decay_follows_the_exponential, a_flood_of_findings_does_not_drain_other_risk,
	   score_is_scaled_and_halves, a_subject_adds_once_per_half_life_and_a_rule_twice_at_most,
	   thresholds_act_when_crossed_upward, approving_a_threshold_lowers_risk_to_half_of_it,
	   one_rule_filling_up_to_a_threshold_does_not_cross_it,
	   a_throttle_ends_when_risk_has_decayed);
