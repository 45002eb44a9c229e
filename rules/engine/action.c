#include "rules/engine/action.h"

#include "common/base/text.h"
#include "rules/engine/stored.h"

static void threshold_raise(struct scoring *scoring, enum threshold which, int64_t risk)
{
	const struct sigma_rule *rule = &builtin_rules[BUILTIN_RISK + which], *cause;
	struct finding *finding = finding_add(scoring, rule, rule->action);
	const char *main_rule = risk_main_rule(&scoring->account->risk);

	if (!finding)
		return;
	if (finding->action == ACTION_DENY && !scoring->holdable)
		finding->action = ACTION_PAUSE;
	cause = rulebook_rule(scoring->account->book, main_rule);
	finding->message = arena_printf(
		scoring->arena, "Risk is %lld, and the threshold %lld; most of it comes from %s.",
		(long long)(risk / 1000), (long long)(scoring->profile->thresholds[which] / 1000),
		cause && cause->name ? cause->name :
		cause		     ? cause->title :
				       main_rule);
	EXPLAIN(scoring, "%s", finding->message);
}

/* A rule that fills up to a threshold exactly has not crossed it: repeating one cannot do that. */
static void thresholds_check(struct scoring *scoring)
{
	struct account *account = scoring->account;
	int64_t risk = risk_at(&account->risk, account->now);

	for (enum threshold i = 0; i < THRESHOLD_COUNT; i++) {
		int64_t threshold = scoring->profile->thresholds[i];

		if (scoring->risk_before < threshold)
			account->crossed &= ~(1U << i);
		if (!threshold || account->crossed & 1U << i ||
		    risk < threshold + !scoring->risk_rose_freely)
			continue;
		account->crossed |= 1U << i;
		threshold_raise(scoring, i, risk);
	}
}

/* The first of those with the strictest action; NULL if all are in shadow. */
static const struct finding *findings_strictest(const struct scoring *scoring)
{
	const struct finding *strictest = NULL;

	for (size_t i = 0; i < scoring->count; i++) {
		const struct finding *finding = &scoring->findings[i];

		if (finding->shadow != FLAG_TRUE &&
		    (!strictest || finding->action > strictest->action))
			strictest = finding;
	}
	return strictest;
}

static const char *finding_explain(struct scoring *scoring, const struct finding *finding)
{
	struct buf *line = &scoring->scratch->text;
	const char *said, *name = finding->name ? finding->name : finding->rule;

	if (finding->rule == builtin_rules[BUILTIN_REFUSED_BEFORE].id)
		return finding->message;
	said = arena_printf(scoring->arena, "rule %s (%s)%s%s", name, finding->title,
			    finding->message ? ": " : "", finding->message ? finding->message : "");
	buf_truncate(line, 0);
	for (size_t len; *said; said += len + strspn(said + len, "\r\n")) {
		len = strcspn(said, "\r\n");
		if (line->len)
			buf_add_char(line, ' ');
		text_add_visible(line, said, len);
	}
	return arena_strdup(scoring->arena, buf_str(line));
}

static void throttle_apply(struct scoring *scoring, const struct finding *finding)
{
	struct account *account = scoring->account;

	for (enum threshold i = 0; i < THRESHOLD_COUNT; i++) {
		if (finding->rule == builtin_rules[BUILTIN_RISK + i].id) {
			account_throttle(account, scoring->profile->thresholds[i], true);
			return;
		}
	}
	/* A limit fires again for as long as it is exceeded, so it need not wait for the risk. */
	if (!finding->score.value || skip_prefix(finding->rule, "limit-"))
		account_throttle(account, 0, false);
	else
		account_throttle(account, risk_at(&account->risk, account->now) / 2, false);
}

/* A pause that holds no call joins an open request about the same rule. */
static const struct finding *findings_asker(const struct scoring *scoring, bool holds_call)
{
	for (size_t i = 0; i < scoring->count; i++) {
		const struct finding *finding = &scoring->findings[i];

		if (finding->shadow != FLAG_TRUE && finding->action == ACTION_PAUSE &&
		    (holds_call || !requests_ask_about(&scoring->account->requests, finding->rule)))
			return finding;
	}
	return NULL;
}

static void pause_apply(struct scoring *scoring, const struct event *event,
			struct decision *decision)
{
	struct account *account = scoring->account;
	bool holds_call = scoring->holdable && event->action == ACTION_PAUSE;
	const struct finding *asker = findings_asker(scoring, holds_call);
	int64_t timeout = scoring->profile->approval_timeout;
	struct request *request;

	if (!asker)
		return;
	request = request_open(&account->requests, event, scoring->added, account->now,
			       timeout == DURATION_NEVER ? 0 : time_after(account->now, timeout),
			       finding_explain(scoring, asker));
	request->holds_call = holds_call;
	request->view.needed = quorums_needed(scoring->profile->quorums, event);
	decision->request = &request->view;
}

static void action_apply(struct scoring *scoring, const struct event *event,
			 const struct finding *strictest, struct decision *decision)
{
	struct account *account = scoring->account;

	decision->why = finding_explain(scoring, strictest);
	for (size_t i = 0; i < scoring->count; i++)
		if (scoring->findings[i].action == ACTION_THROTTLE &&
		    scoring->findings[i].shadow != FLAG_TRUE)
			throttle_apply(scoring, &scoring->findings[i]);
	if (event->action == ACTION_KILL)
		account_kill(account);
	else if (event->action == ACTION_SUSPEND)
		account_suspend(account, 0);
	else if (event->action >= ACTION_PAUSE && !account->killed)
		pause_apply(scoring, event, decision);
	if (event->gate && scoring->holdable && event->action >= ACTION_PAUSE)
		decision->verdict = event->action == ACTION_PAUSE && decision->request ?
					    VERDICT_HOLD :
					    VERDICT_DENY;
}

void findings_conclude(struct scoring *scoring, struct event *event, struct decision *decision)
{
	const struct finding *strictest;

	if (scoring->risk_rose) {
		thresholds_check(scoring);
		event->risk = OPT(risk_at(&scoring->account->risk, scoring->account->now));
	}
	event->findings = scoring->findings;
	event->finding_count = scoring->count;
	strictest = findings_strictest(scoring);
	if (!strictest)
		return;
	event->action = strictest->action;
	/* A grant from a checkpoint of version 1 does not know where it came from. */
	if (event->action < ACTION_PAUSE && scoring->approval.request &&
	    *scoring->approval.request) {
		event->grant.request = arena_strdup(scoring->arena, scoring->approval.request);
		event->grant.by = *scoring->approval.by ?
					  arena_strdup(scoring->arena, scoring->approval.by) :
					  NULL;
	}
	if (!scoring->profile->traits.enforcing)
		event->enforced = FLAG_FALSE;
	else if (event->action > ACTION_ALERT)
		action_apply(scoring, event, strictest, decision);
	if (scoring->retry_of && event->action < ACTION_PAUSE)
		scoring->retry_of->retried = true;
}
