#include "rules/engine/findings.h"

#include "common/base/text.h"

struct arena *scratch_turn(struct scratch *scratch)
{
	struct arena *arena = &scratch->arenas[scratch->turn ^= 1];

	arena_reset(arena);
	return arena;
}

void scratch_free(struct scratch *scratch)
{
	for (size_t i = 0; i < ARRAY_SIZE(scratch->arenas); i++)
		arena_free(&scratch->arenas[i]);
	buf_free(&scratch->novel);
	buf_free(&scratch->usual);
	buf_free(&scratch->key);
	buf_free(&scratch->subject);
	buf_free(&scratch->text);
	agent_call_free(&scratch->agent);
}

/* A script with its own arguments, so that env and the interpreter it starts are one subject. */
static bool script_subject(struct buf *subject, const struct event *call)
{
	const struct process *process = call->process;

	if (call->kind != KIND_EXEC || !process || !process->script)
		return false;
	STRLIST_EACH(arg, process->argv) {
		if (subject->len)
			buf_printf(subject, " %s", arg);
		else if (streq(path_basename(arg), path_basename(process->script)))
			buf_add_str(subject, process->script);
	}
	return subject->len;
}

void findings_prepare(struct scoring *scoring)
{
	struct buf *subject = &scoring->scratch->subject;

	if (scoring->arena)
		return;
	scoring->arena = scratch_turn(scoring->scratch);
	scoring->findings = arena_alloc(scoring->arena, scoring->room * sizeof(struct finding));
	scoring->added = arena_alloc(scoring->arena, scoring->room * sizeof(int64_t));
	buf_truncate(subject, 0);
	if (scoring->call->kind == KIND_EXEC && scoring->call->process &&
	    scoring->call->process->command)
		buf_add_str(subject, scoring->call->process->command);
	else if (!script_subject(subject, scoring->call))
		event_subject(subject, scoring->call);
}

static struct strlist scoring_key(struct scoring *scoring)
{
	if (!scoring->has_key)
		action_key(&scoring->scratch->key, scoring->call);
	scoring->has_key = true;
	return strlist_of(&scoring->scratch->key);
}

/* Whether a person has already let this rule pass for the call; approval then says who and when. */
static bool is_granted(struct scoring *scoring, const char *rule, struct approval *approval)
{
	const struct account *account = scoring->account;
	const struct process *process = scoring->call->process;
	const struct request *request = NULL;
	const struct grant *grant;
	struct strlist key;

	if (!account->grants.count && !account->requests.oldest)
		return false;
	key = scoring_key(scoring);
	grant = grant_find(&account->grants, scoring->call, key, rule, account->now);
	if (grant) {
		*approval = (struct approval){ buf_str(&grant->request), buf_str(&grant->by) };
		return true;
	}
	if (scoring->call->kind == KIND_EXEC && process && process->script)
		request = request_covering_interpreter(&account->requests, key, process->pid,
						       account->now);
	else
		request = request_covering_truncate(&account->requests, scoring->call, key,
						    account->now);
	if (!request || !request_finding(request, rule)) {
		struct request *retried =
			request_covering_retry(&account->requests, key, account->now);

		if (!scoring->holdable || !retried || !request_finding(retried, rule))
			return false;
		request = scoring->retry_of = retried;
	}
	*approval = (struct approval){ request->view.event->id, request->by };
	return true;
}

static bool is_limit(const struct sigma_rule *rule)
{
	return rule->index >= BUILTIN_LIMIT && rule->index < BUILTIN_COUNT &&
	       rule == &builtin_rules[rule->index];
}

/* Fits the action to what can still be done about the call. */
static enum action action_fit(const struct scoring *scoring, const struct sigma_rule *rule,
			      enum action action)
{
	bool stops_call = action == ACTION_PAUSE || action == ACTION_DENY;
	bool could_refuse = scoring->holdable;

	/* A call that failed did nothing, unless the failure or the repetition is the point. */
	if (stops_call && scoring->failed && !rule->reads_result && !is_limit(rule) &&
	    !streq(rule->category, "correlation"))
		return ACTION_ALERT;
	/* Under observe nothing is gated, and the record shows what a gate would have done. */
	if (!scoring->profile->traits.enforcing)
		could_refuse = event_is_holdable(scoring->call) && !rule->reads_result;
	return action == ACTION_DENY && !could_refuse ? ACTION_PAUSE : action;
}

const char *rule_label(const struct sigma_rule *rule)
{
	return rule->name ? rule->name : rule->id;
}

struct finding *finding_add(struct scoring *scoring, const struct sigma_rule *rule,
			    enum action asked)
{
	struct treatment treatment = profile_treatment(scoring->profile, rule);
	struct finding *finding;

	if (treatment.off) {
		EXPLAIN(scoring, "%s applies, but profile %s turns it off", rule_label(rule),
			scoring->profile->name);
		return NULL;
	}
	EXPLAIN(scoring, "%s applies and asks for %s", rule_label(rule), action_names[asked]);
	if (treatment.action || treatment.shadow)
		EXPLAIN(scoring, "profile %s makes that %s", scoring->profile->name,
			treatment.shadow ? "a shadow" : action_names[treatment.action]);
	findings_prepare(scoring);
	finding = &scoring->findings[scoring->count++];
	*finding = (struct finding){
		.rule = rule->id,
		.name = rule->name,
		.title = rule->title,
		.level = rule->level,
		.score = OPT(rule->score),
		.action = treatment.action ? (enum action)treatment.action : asked,
		.shadow = treatment.shadow ? FLAG_TRUE : FLAG_UNSET,
		.message = rule->message,
		.author = rule->author,
		.tags = rule->tags,
	};
	return finding;
}

static void risk_charge(struct scoring *scoring, const struct sigma_rule *rule)
{
	struct account *account = scoring->account;
	int64_t weight = MIN(rule->score, INT32_MAX) * scoring->profile->sensitivity / 1000;
	const char *subject = is_limit(rule) ? NULL : buf_str(&scoring->scratch->subject);
	struct risk_charge charge =
		risk_add(&account->risk, account->now, rule->id, subject, weight);

	scoring->added[scoring->count - 1] = charge.added;
	scoring->risk_rose |= charge.added > 0;
	scoring->risk_rose_freely |= charge.added > 0 && !charge.full;
}

void finding_raise(struct scoring *scoring, const struct sigma_rule *rule, enum action asked,
		   const char *message)
{
	struct approval approval;
	struct finding *finding;

	if (strlist_has(scoring->excused, "*") || strlist_has(scoring->excused, rule_label(rule)))
		return;
	finding = finding_add(scoring, rule, asked);
	if (!finding)
		return;
	if (message)
		finding->message = message;
	finding->action = action_fit(scoring, rule, finding->action);
	if (finding->shadow == FLAG_TRUE)
		return;
	if (finding->action <= ACTION_PAUSE && is_granted(scoring, rule->id, &approval)) {
		EXPLAIN(scoring, "%s is only noted: %s approved request %s", rule_label(rule),
			approval.by, approval.request ? approval.request : "");
		if (finding->action == ACTION_PAUSE)
			scoring->approval = approval;
		finding->action = ACTION_ALERT;
		return;
	}
	if (finding->action == ACTION_PAUSE && scoring->refusal)
		finding->action = ACTION_DENY;
	if (rule->score)
		risk_charge(scoring, rule);
}

void builtin_raise(struct scoring *scoring, enum builtin builtin)
{
	finding_raise(scoring, &builtin_rules[builtin], builtin_rules[builtin].action, NULL);
}

/* A refusal lapses with the rule that asked, and yields to a wider grant given since. */
static bool refusal_stands(struct scoring *scoring, const struct refusal *refusal)
{
	const struct sigma_rule *rule = rulebook_rule(scoring->account->book, refusal->rule);
	struct approval approval;

	return rule &&
	       profile_action(scoring->profile, rule,
			      builtin_find(rule->id) ? ACTION_PAUSE : rule->action) >=
		       ACTION_PAUSE &&
	       !is_granted(scoring, rule->id, &approval);
}

void refusals_check(struct scoring *scoring)
{
	const struct account *account = scoring->account;
	const struct refusal *refusal =
		refusal_find(&account->grants, scoring_key(scoring), account->now);
	struct finding *finding;

	if (!refusal || !refusal_stands(scoring, refusal))
		return;
	finding = finding_add(scoring, &builtin_rules[BUILTIN_REFUSED_BEFORE], ACTION_DENY);
	if (!finding)
		return;
	finding->message = arena_strdup(scoring->arena, refusal->why);
	if (finding->shadow != FLAG_TRUE && finding->action >= ACTION_DENY)
		scoring->refusal = refusal;
}
