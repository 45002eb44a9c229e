#include "rules/risk.h"

#include <math.h>

#include "tests/unit/engine_rig.h"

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
		risk_add(&risk, 5, "rule", 0, 1000000);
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
	risk_add(&risk, 0, "serious", 0, 50000);
	for (int i = 1; i <= 100000; i++)
		risk_add(&risk, i, "noise", (uint64_t)i, 1000);
	ck_assert_int_ge(risk_at(&risk, 100000), 51999);
	ck_assert_uint_le(risk.subjects.count, RISK_SUBJECTS_MAX);
	risk_free(&risk);
}
END_TEST

START_TEST(score_is_scaled_and_halves)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "sensitivity: 0.5\nhalf_life: 1m");

	ck_assert_int_eq(rig_exec(rig, "a", ""), ACTION_ALERT);
	ck_assert_int_eq(rig->event.risk.value, 20000);
	ck_assert_int_eq(rig->event.findings[0].score.value, 40000);
	rig_wait(rig, 120);
	ck_assert_int_eq(rig_exec(rig, "ls", ""), ACTION_NONE);
	ck_assert_int_eq(rig->event.risk.value, 5000);
	rig->now -= 100 * NS_PER_SEC;
	rig_exec(rig, "ls", "");
	ck_assert_int_eq(rig->event.risk.value, 5000);
}
END_TEST

START_TEST(a_subject_adds_once_per_half_life_and_a_rule_twice_at_most)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, NO_THRESHOLDS "half_life: 1m");

	rig_exec(rig, "a", "x");
	rig_exec(rig, "a", "x");
	ck_assert_str_eq(rig_findings(rig), "a=alert");
	ck_assert_int_eq(rig->event.risk.value, 40000);
	rig_wait(rig, 60);
	rig_exec(rig, "a", "x");
	ck_assert_int_eq(rig->event.risk.value, 60000);
	rig_exec(rig, "a", "y");
	rig_exec(rig, "a", "z");
	ck_assert_int_eq(rig->event.risk.value, 80000);
}
END_TEST

START_TEST(thresholds_act_when_crossed_upward)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");

	ck_assert_int_eq(rig_exec(rig, "b", ""), ACTION_THROTTLE);
	ck_assert_str_eq(rig_findings(rig), "b=alert risk-throttle=throttle");
	ck_assert_int_eq(rig->decision.state, STATE_THROTTLED);
	ck_assert_int_eq(rig_exec(rig, "a", ""), ACTION_PAUSE);
	ck_assert_str_eq(rig_findings(rig), "a=alert risk-pause=pause");
	ck_assert_contains(rig->decision.why, "Risk is 110, and the threshold 100; most of it comes from b");
	rig_settle(rig, "deny", "");
	ck_assert_int_eq(rig_exec(rig, "a", ""), ACTION_DENY);
	ck_assert_int_eq(rig_exec(rig, "c", ""), ACTION_ALERT);
	ck_assert_int_eq(rig_exec(rig, "b", "again"), ACTION_SUSPEND);
	ck_assert_int_eq(rig->decision.verdict, VERDICT_DENY);
	rig_feed(rig, "'kind':'sandbox','op':'resume'");
	ck_assert_int_eq(rig->event.risk.value, 100000);
	ck_assert_int_eq(rig->decision.state, STATE_RUNNING);
}
END_TEST

START_TEST(approving_a_threshold_lowers_risk_to_half_of_it)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "");

	rig_exec(rig, "a", "");
	ck_assert_int_eq(rig_exec(rig, "b", ""), ACTION_PAUSE);
	rig_answer(rig, "approve", "");
	ck_assert_int_eq(rig->event.risk.value, 50000);
	ck_assert_int_eq(rig->decision.state, STATE_RUNNING);
	ck_assert_int_eq(rig_exec(rig, "c", ""), ACTION_PAUSE);
}
END_TEST

START_TEST(one_rule_filling_up_to_a_threshold_does_not_cross_it)
{
	AUTO(rig_free) struct rig *rig = rig_new(RULES, "thresholds: {throttle: off}");

	rig_exec(rig, "c", "1");
	rig_exec(rig, "c", "2");
	ck_assert_int_eq(rig_exec(rig, "c", "3"), ACTION_ALERT);
	ck_assert_int_eq(rig->event.risk.value, 100000);
	ck_assert_int_eq(rig_exec(rig, "a", ""), ACTION_PAUSE);
}
END_TEST

START_TEST(a_throttle_ends_when_risk_has_decayed)
{
	AUTO(rig_free) struct rig *rig = rig_new(
		RULES EXEC_RULE("slow", "action: throttle, score: 0") EXEC_RULE("slower", "action: throttle, score: 10"),
		"thresholds: {throttle: 35}\nhalf_life: 1m\nthrottle: 10%");

	ck_assert_int_eq(rig_view(rig).traits.throttle_permille, 100);
	rig_exec(rig, "slow", "");
	rig_wait(rig, 29);
	ck_assert_int_eq(rig_view(rig).state, STATE_THROTTLED);
	rig_wait(rig, 2);
	ck_assert_int_eq(rig_view(rig).state, STATE_RUNNING);
	for (int i = 0; i < 2; i++) {
		rig_exec(rig, i ? "slower" : "b", "");
		rig_wait(rig, 59.9);
		ck_assert_int_eq(rig_view(rig).state, STATE_THROTTLED);
		rig_wait(rig, 0.2);
		ck_assert_int_eq(rig_view(rig).state, STATE_RUNNING);
		rig_wait(rig, 3600);
	}
}
END_TEST

UNIT_SUITE(risk, decay_follows_the_exponential, a_flood_of_findings_does_not_drain_other_risk,
	   score_is_scaled_and_halves, a_subject_adds_once_per_half_life_and_a_rule_twice_at_most,
	   thresholds_act_when_crossed_upward, approving_a_threshold_lowers_risk_to_half_of_it,
	   one_rule_filling_up_to_a_threshold_does_not_cross_it, a_throttle_ends_when_risk_has_decayed);
