#include "rules/engine/score.h"

#include "common/base/text.h"
#include "rules/engine/stored.h"

/* Besides the rules' hits: a refusal, a snapshot, one other built-in check, an allow list, a
 * wrapper, and the thresholds. */
#define OTHER_FINDINGS (5 + THRESHOLD_COUNT)

/* Tells, under --verbose, one step towards the verdict on a gated call. */
#define EXPLAIN(scoring, format, ...)                                                              \
	((scoring)->call->gate ?                                                                   \
		 log_debug("call %lld: " format, (long long)(scoring)->call->seq, ##__VA_ARGS__) : \
		 (void)0)

static const char *const verdict_words[] = {
	[VERDICT_ALLOW] = "allowed", [VERDICT_DENY] = "refused", [VERDICT_HOLD] = "held"
};

struct approval {
	const char *request, *by;
};

/* One event on its way to a decision. */
struct scoring {
	struct account *account;
	const struct profile *profile;
	struct scratch *scratch;
	const struct event *call; /* for a result record, the call that it reports on */
	bool holdable; /* it has yet to take effect */
	bool failed;
	int64_t risk_before;
	struct strlist excused; /* the rules that the agent's preset spares it */

	/* The rest is set up by the first finding. */
	struct arena *arena;
	size_t room, count;
	struct finding *findings;
	int64_t *added; /* the risk of each finding */
	bool has_key;
	struct request *retry_of;
	const struct refusal *refusal;
	struct approval approval; /* that spared it a question */
	bool risk_rose, risk_rose_freely;
};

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

static void findings_prepare(struct scoring *scoring)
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
		could_refuse = event_classes(scoring->call) && !rule->reads_result;
	return action == ACTION_DENY && !could_refuse ? ACTION_PAUSE : action;
}

static const char *rule_label(const struct sigma_rule *rule)
{
	return rule->name ? rule->name : rule->id;
}

/* NULL if the profile turns the rule off. */
static struct finding *finding_add(struct scoring *scoring, const struct sigma_rule *rule,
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

/* message may be NULL, for the rule's own. */
static void finding_raise(struct scoring *scoring, const struct sigma_rule *rule, enum action asked,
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

static void builtin_raise(struct scoring *scoring, enum builtin builtin)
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

static void refusals_check(struct scoring *scoring)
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

/* Nobody knows whether the rule matches, so a person is asked wherever it would stop the call. */
static void match_limit_raise(struct scoring *scoring, const struct sigma_rule *rule)
{
	enum action action = profile_action(scoring->profile, rule, rule->action);

	if (profile_treatment(scoring->profile, rule).off)
		return;
	findings_prepare(scoring);
	finding_raise(
		scoring, &builtin_rules[BUILTIN_MATCH_LIMIT],
		action >= ACTION_PAUSE && !rule->silent ? ACTION_PAUSE : ACTION_ALERT,
		arena_printf(scoring->arena,
			     "A pattern of rule %s hit its match limit, so the rule may apply.",
			     rule_label(rule)));
}

static bool made_by_sandbox(const struct account *account, const struct event *call)
{
	const char *path = call->kind == KIND_RENAME ? call->file.from : call->file.path;

	if (call->kind == KIND_EXEC && call->process)
		path = call->process->script ? call->process->script : call->process->exe;
	return created_has(&account->created, path);
}

/* A list that allows every host says nothing about any of them. */
static bool profile_knows_host(const void *owner, const char *host, int64_t port)
{
	const struct allow_list *egress = &((const struct profile *)owner)->allow.lists[ALLOW_EGRESS];
	const struct event connect = { .kind = KIND_CONNECT, .net.host = host, .net.port = OPT(port) };

	for (size_t i = 0; i < egress->count; i++)
		if (egress->entries[i].written[0] != '*' || egress->entries[i].written[1] == '.')
			if (allow_entry_used(&egress->entries[i], ALLOW_EGRESS, &connect))
				return true;
	return false;
}

/* Tries the rules on the call as if that process made it. state is NULL to leave no trace. */
static size_t rules_match(struct scoring *scoring, const struct process *process,
			  struct sigma_state *state, bool result_only,
			  const struct sigma_hit **hits)
{
	struct account *account = scoring->account;
	const struct event *call = scoring->call;
	const struct sigma_context context = {
		.time = account->now,
		.risk = scoring->risk_before,
		.created_by_sandbox = made_by_sandbox(account, call),
		.profile = account->profile_name,
		.knows_host = profile_knows_host,
		.owner = scoring->profile,
		.excused = scoring->excused,
		.result_only = result_only,
	};
	struct event changed;

	if (strlist_has(scoring->excused, "*"))
		return 0;
	if (process != call->process) {
		changed = *call;
		changed.process = process;
		call = &changed;
	}
	return sigma_match(account->book->set, state, call, &context, hits);
}

/* Text that only looks like a wrapper must not hide from the person what a rule objects to. */
static bool wrapper_is_harmless(struct scoring *scoring, const struct process *wrapper)
{
	const struct sigma_hit *hits;
	size_t count = rules_match(scoring, wrapper, NULL, false, &hits);

	for (size_t i = 0; i < count; i++)
		if (profile_action(scoring->profile, hits[i].rule, hits[i].rule->action) >
		    ACTION_ALERT)
			return false;
	return true;
}

/* Takes the agent's wrapper off the event, and returns the process as the rules are to see it. */
static const struct process *preset_apply(struct scoring *scoring, struct event *event)
{
	struct account *account = scoring->account;
	struct agent_call *agent = &scoring->scratch->agent;
	bool created = event->kind == KIND_EXEC && made_by_sandbox(account, event);

	agent_follow(&account->agent, account->preset, event, created, agent);
	if (agent->shown && (!agent->wrapper || wrapper_is_harmless(scoring, agent->wrapper)))
		event->process = agent->shown;
	scoring->excused = strlist_of(&agent->excused);
	STRLIST_EACH(rule, scoring->excused)
		EXPLAIN(scoring, "%s is not tried: this is housekeeping of %s", rule,
			account->preset->title);
	if (!agent->passes_command_on)
		return event->process;
	EXPLAIN(scoring, "it only passes a command on, which is judged at the shell that runs it");
	return agent->wrapper;
}

static void wrapper_check(struct scoring *scoring, struct decision *decision)
{
	struct account *account = scoring->account;
	bool asked_about = false;

	for (size_t i = 0; scoring->scratch->agent.wrapper_unknown && i < scoring->count; i++)
		asked_about |= scoring->findings[i].action >= ACTION_PAUSE;
	if (!agent_report_wrapper(&account->agent, scoring->call, asked_about))
		return;
	findings_prepare(scoring);
	decision->remark = arena_printf(
		scoring->arena,
		"the shell wrapper of this version of %s was not recognised, so its commands are judged and shown in full; its preset is %s",
		account->preset->title, account->preset->file);
	finding_raise(scoring, &builtin_rules[BUILTIN_UNKNOWN_WRAPPER], ACTION_ALERT,
		      decision->remark);
}

static bool rule_wants_snapshot(const struct account *account, const struct sigma_rule *rule)
{
	return rule->snapshot && account->start->sandbox->workspace &&
	       account->profile->traits.snapshots.enabled != FLAG_FALSE &&
	       profile_action(account->profile, rule, rule->action) != ACTION_NONE;
}

static void hit_apply(struct scoring *scoring, const struct sigma_hit *hit, struct event *event)
{
	const struct sigma_rule *rule = hit->rule;

	if (hit->error) {
		match_limit_raise(scoring, rule);
		return;
	}
	if (scoring->holdable && rule_wants_snapshot(scoring->account, rule)) {
		EXPLAIN(scoring, "%s has the workspace saved first", rule_label(rule));
		event->snapshot = FLAG_TRUE;
	}
	/* A rule that is only there to ask for a snapshot says nothing against honest work. */
	if (rule->snapshot && rule->level == LEVEL_INFORMATIONAL &&
	    profile_action(scoring->profile, rule, rule->action) <= ACTION_ALERT)
		return;
	finding_raise(scoring, rule, rule->action, NULL);
}

static void builtins_check(struct scoring *scoring)
{
	const struct event *call = scoring->call;
	const struct preset *server = presets_server_of(scoring->account->book->presets, call);

	if (server) {
		findings_prepare(scoring);
		finding_raise(
			scoring, &builtin_rules[BUILTIN_AGENT_SERVER], ACTION_PAUSE,
			arena_printf(
				scoring->arena,
				"%s is listening there, outside the sandbox, where nothing that it runs is watched.",
				server->title));
	}
	if (call->stored.complete == FLAG_FALSE) {
		findings_prepare(scoring);
		finding_raise(scoring, &builtin_rules[BUILTIN_SNAPSHOT_FAILED], ACTION_PAUSE,
			      arena_strdup(scoring->arena, call->reason));
	}
	if (call->kind == KIND_PRIVILEGE && streq(call->call, "leave_cgroup"))
		builtin_raise(scoring, BUILTIN_LEFT_CGROUP);
	else if (call->kind == KIND_PRIVILEGE && streq(call->call, "exec_mismatch"))
		builtin_raise(scoring, BUILTIN_EXEC_MISMATCH);
	else if (call->kind == KIND_EXEC && scoring->profile->traits.enforcing &&
		 strlist_has(call->truncated, "process.argv"))
		builtin_raise(scoring, BUILTIN_CUT_COMMAND_LINE);
}

static void allow_check(struct scoring *scoring)
{
	const struct allow *allow = &scoring->profile->allow;
	enum allow_kind kind = allow_kind_of(scoring->call);
	struct allow_context context = { .resolvers = scoring->account->resolvers };

	if (kind == ALLOW_KINDS || !allow->lists[kind].present)
		return;
	if (kind == ALLOW_EXEC)
		context.program_created =
			created_has(&scoring->account->created, scoring->call->process->exe);
	if (allow_permits(allow, kind, scoring->call, &context))
		EXPLAIN(scoring, "allow.%s lets it pass", allow_keys[kind]);
	else
		finding_raise(scoring, &builtin_rules[BUILTIN_ALLOW_EXEC + kind], allow->otherwise,
			      NULL);
}

static void limits_check(struct scoring *scoring)
{
	struct account *account = scoring->account;

	for (size_t i = 0; i < account->window_count; i++) {
		const struct limit *limit = &scoring->profile->limits[i];
		struct opt amount = limit_amount(limit, scoring->call);

		if (amount.set &&
		    limit_exceeded(limit, &account->windows[i], account->now, amount.value))
			finding_raise(scoring, &builtin_rules[BUILTIN_LIMIT + limit->measure],
				      limit->action, limit->message);
	}
}

static void limits_charge(struct account *account, const struct event *call)
{
	for (size_t i = 0; i < account->window_count; i++) {
		struct opt amount = limit_amount(&account->profile->limits[i], call);

		if (amount.set)
			limit_charge(&account->windows[i], amount.value);
	}
}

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

static void findings_conclude(struct scoring *scoring, struct event *event,
			      struct decision *decision)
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

/* A connect that is under way has not failed. */
static bool result_is_failure(const char *result)
{
	return result && result[0] == 'E' && !streq(result, "EINPROGRESS") &&
	       !streq(result, "EALREADY");
}

/* Turns a result record back into its call, for the rules that read Result. */
static bool call_of_result(const struct event *result, struct event *call)
{
	int kind = result->call ? word_index(result->call, kind_names) : -1;

	if (kind < 0 || !kind_info[kind].is_call || !result->result)
		return false;
	*call = *result;
	call->kind = (enum kind)kind;
	call->call = NULL;
	call->gate = GATE_NONE;
	return true;
}

static void call_score(struct account *account, struct scratch *scratch, const struct event *call,
		       struct event *event, struct decision *decision)
{
	/* Otherwise one command would be scored again for each closed folder in PATH. */
	bool first_sight = call == event && !event_is_path_miss(call);
	struct scoring scoring = {
		.account = account,
		.profile = account->profile,
		.scratch = scratch,
		.call = call,
		.holdable = !call->result && (call->gate || event_classes(call)),
		.failed = result_is_failure(call->result),
		.risk_before = event->risk.value,
	};
	bool has_preset = first_sight && account->preset;
	const struct process *judged = has_preset ? preset_apply(&scoring, event) : call->process;
	const struct sigma_hit *hits = NULL;
	size_t hit_count =
		rules_match(&scoring, judged, account->correlations, !first_sight, &hits);

	EXPLAIN(&scoring, "%s at the %s gate, under profile %s: %zu of %zu rules match",
		kind_names[call->kind], gate_names[call->gate], account->profile->name, hit_count,
		sigma_summary(account->book->set)->rules);
	scoring.room = hit_count + account->window_count + OTHER_FINDINGS;
	if (scoring.holdable && account->grants.refusals.count)
		refusals_check(&scoring);
	for (size_t i = 0; i < hit_count; i++)
		hit_apply(&scoring, &hits[i], event);
	if (first_sight) {
		builtins_check(&scoring);
		allow_check(&scoring);
		limits_check(&scoring);
	}
	if (has_preset)
		wrapper_check(&scoring, decision);
	if (scoring.count)
		findings_conclude(&scoring, event, decision);
	EXPLAIN(&scoring, "%s at risk %lld%s%s", verdict_words[decision->verdict],
		(long long)event->risk.value / 1000, decision->why ? ", for " : "",
		decision->why ? decision->why : "");
	if (!first_sight || (scoring.holdable && event->action >= ACTION_PAUSE && !event->enforced))
		return;
	limits_charge(account, call);
	if (!scoring.failed) {
		created_follow(&account->created, call);
		sigma_state_follow(account->correlations, call);
	}
	/* The agent deletes the empty files that its helper made to mount on, by their outer names.
	 */
	if (has_preset && !scoring.failed && strlist_has(scoring.excused, "*"))
		created_follow_names(&account->created, call);
}

void score_event(struct account *account, struct scratch *scratch, struct event *event,
		 struct decision *decision)
{
	struct event call;

	event->risk = OPT(risk_at(&account->risk, account->now));
	if (event->kind != KIND_RESULT)
		call_score(account, scratch, event, event, decision);
	else if (call_of_result(event, &call))
		call_score(account, scratch, &call, event, decision);
}

void score_path_filter(const struct account *account, struct path_filter *filter)
{
	const struct profile *profile = account->profile;
	const char *workspace = account->start->sandbox->workspace;
	const struct sigma_set *set = account->book->set;
	struct sigma_paths *paths = sigma_paths_new(set, workspace);
	bool enforcing = profile->traits.enforcing;
	AUTO(buf_free) struct buf globs = { 0 };
	const struct sigma_rule *rule;

	for (size_t i = 0; enforcing && (rule = sigma_rule_at(set, i)); i++)
		if (!rule->silent && !rule->reads_result &&
		    (profile_action(profile, rule, rule->action) >= ACTION_PAUSE ||
		     rule_wants_snapshot(account, rule)))
			sigma_paths_add_rule(paths, rule);
	if (enforcing && profile->allow.lists[ALLOW_WRITE].present &&
	    profile_action(profile, &builtin_rules[BUILTIN_ALLOW_WRITE],
			   profile->allow.otherwise) >= ACTION_PAUSE) {
		allow_write_globs(&profile->allow, workspace, &globs);
		sigma_paths_ask_unless(paths, 1U << CLASS_WRITE | 1U << CLASS_DELETE,
				       strlist_of(&globs));
	}
	for (size_t i = 0; enforcing && i < profile->limit_count; i++) {
		const struct limit *limit = &profile->limits[i];

		if (limit_file_classes(limit) &&
		    profile_action(profile, &builtin_rules[BUILTIN_LIMIT + limit->measure],
				   limit->action) >= ACTION_PAUSE)
			sigma_paths_ask_unless(paths, limit_file_classes(limit),
					       (struct strlist){ 0 });
	}
	sigma_paths_finish(paths, filter);
}
