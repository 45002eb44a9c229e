#include "rules/engine/score.h"

#include "common/base/text.h"
#include "rules/engine/action.h"

/* Besides the rules' hits: a refusal, a snapshot, two other built-in checks, an allow list, a
 * wrapper, and the thresholds. */
#define OTHER_FINDINGS (6 + THRESHOLD_COUNT)

static const char *const verdict_words[] = {
	[VERDICT_ALLOW] = "allowed", [VERDICT_DENY] = "refused", [VERDICT_HOLD] = "held"
};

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

static bool made_by_sandbox(const void *owner, const struct event *call)
{
	const struct account *account = owner;
	const char *path = call->kind == KIND_RENAME ? call->file.from : call->file.path;

	if (call->kind == KIND_EXEC && call->process)
		path = call->process->script ? call->process->script : call->process->exe;
	return created_has(&account->created, path);
}

/* A list that allows every host says nothing about any of them. */
static bool profile_knows_host(const void *owner, const char *host, int64_t port)
{
	const struct profile *profile = ((const struct account *)owner)->profile;
	const struct allow_list *egress = &profile->allow.lists[ALLOW_EGRESS];
	const struct event connect = { .kind = KIND_CONNECT,
				       .net.host = host,
				       .net.port = OPT(port) };

	for (size_t i = 0; i < egress->count; i++)
		if (egress->entries[i].written[0] != '*' || egress->entries[i].written[1] == '.')
			if (allow_entry_used(&egress->entries[i], ALLOW_EGRESS, &connect))
				return true;
	return profile->baseline && baseline_knows_destination(profile->baseline, &connect);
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
		.profile = account->profile_name,
		.knows_host = profile_knows_host,
		.was_created = made_by_sandbox,
		.owner = account,
		.gates = account->start->gates,
		.novel = strlist_of(&scoring->scratch->novel),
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

/*
 * A name that a connection's bytes give for its own address adds only the rules that the name makes
 * match. The others, and correlations, have seen this connection at its connect.
 */
static size_t claim_match(struct scoring *scoring, const struct process *process,
			  struct sigma_hit **added)
{
	const struct event *claim = scoring->call;
	struct event connect = *claim;
	const struct sigma_hit *hits;
	size_t count = rules_match(scoring, process, NULL, false, &hits), kept = 0;

	if (!count)
		return 0;
	*added = memcpy(xresize(NULL, count, sizeof(*hits)), hits, count * sizeof(*hits));
	connect.net.host = claim->net.lookup;
	scoring->call = &connect;

	size_t before = rules_match(scoring, process, NULL, false, &hits);

	scoring->call = claim;
	for (size_t i = 0; i < count; i++) {
		bool is_new = true;

		for (size_t k = 0; k < before; k++)
			is_new &= hits[k].rule != (*added)[i].rule;
		/* What is novel was worked out for the claim, and so shows in both. */
		if (is_new || (*added)[i].rule->reads_novel)
			(*added)[kept++] = (*added)[i];
	}
	return kept;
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

bool rule_wants_snapshot(const struct profile *profile, const char *workspace,
			 const struct sigma_rule *rule)
{
	return rule->snapshot && workspace && profile->traits.snapshots.enabled != FLAG_FALSE &&
	       profile_action(profile, rule, rule->action) != ACTION_NONE;
}

bool rule_is_only_for_snapshots(const struct profile *profile, const struct sigma_rule *rule)
{
	return rule->snapshot && rule->level == LEVEL_INFORMATIONAL &&
	       profile_action(profile, rule, rule->action) <= ACTION_ALERT;
}

static void hit_apply(struct scoring *scoring, const struct sigma_hit *hit, struct event *event)
{
	const struct sigma_rule *rule = hit->rule;
	const char *message = NULL;

	if (hit->error) {
		match_limit_raise(scoring, rule);
		return;
	}
	if (scoring->holdable &&
	    rule_wants_snapshot(scoring->profile, scoring->account->start->sandbox->workspace,
				rule)) {
		EXPLAIN(scoring, "%s has the workspace saved first", rule_label(rule));
		event->snapshot = FLAG_TRUE;
	}
	if (rule_is_only_for_snapshots(scoring->profile, rule))
		return;
	if (rule->reads_novel && scoring->scratch->usual.len) {
		const char *usual = scoring->scratch->usual.data;

		findings_prepare(scoring);
		message = arena_printf(scoring->arena, "%s%s", rule->message ? rule->message : "",
				       usual + !rule->message);
	}
	if (scoring->call->usage.sent_to && strlist_has(rule->tags, "attack.exfiltration")) {
		findings_prepare(scoring);
		message = arena_printf(scoring->arena, "%s%sMost of it lately went to %s.",
				       rule->message ? rule->message : "", rule->message ? " " : "",
				       scoring->call->usage.sent_to);
	}
	finding_raise(scoring, rule, rule->action, message);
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
	if (call->kind == KIND_CONNECT && scoring->profile->traits.require_identity &&
	    scoring->account->now >= scoring->account->start->sandbox->identity.expires)
		builtin_raise(scoring, BUILTIN_IDENTITY_EXPIRED);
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
	/* run installs the hook, so no profile has to list it or its socket. */
	if (scoring->call->hook && !made_by_sandbox(scoring->account, scoring->call))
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
		.holdable = !call->result && (call->gate || event_is_holdable(call)),
		.failed = result_is_failure(call->result),
		.risk_before = event->risk.value,
	};
	const struct baseline *baseline =
		first_sight && !call->hook ? account->profile->baseline : NULL;

	buf_truncate(&scratch->novel, 0);
	buf_truncate(&scratch->usual, 0);
	if (baseline)
		baseline_compare(baseline, &account->progress, call, account->now, &scratch->novel,
				 &scratch->usual);

	bool has_preset = first_sight && account->preset;
	const struct process *judged = has_preset ? preset_apply(&scoring, event) : call->process;
	const struct sigma_hit *hits = NULL;
	AUTO(free) struct sigma_hit *added = NULL;
	size_t hit_count;

	if (first_sight && event_is_from_bytes(call) && !call->net.via) {
		hit_count = claim_match(&scoring, judged, &added);
		hits = added;
	} else {
		hit_count =
			rules_match(&scoring, judged, account->correlations, !first_sight, &hits);
	}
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
	if (baseline)
		baseline_follow(baseline, &account->progress, call, account->now);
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
	/* The first has sent nothing, and the second is what was decided at its connect. */
	if (event->net.probe == FLAG_TRUE || event_confirms_name(event))
		return;
	if (event->kind != KIND_RESULT)
		call_score(account, scratch, event, event, decision);
	else if (call_of_result(event, &call))
		call_score(account, scratch, &call, event, decision);
}
