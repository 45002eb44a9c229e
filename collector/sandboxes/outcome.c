#include "collector/sandboxes/outcome.h"

#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/quarantine.h"
#include "collector/sandboxes/snapshots.h"
#include "collector/sandboxes/witness.h"
#include "collector/tools/join.h"

#define ANSWERS_KEPT 256

static bool is_stopped(enum sandbox_state state)
{
	return state == STATE_PAUSED || state == STATE_SUSPENDED;
}

static bool is_answer(const struct event *event)
{
	return event->kind == KIND_APPROVAL && event->op != OP_PROCEED && event->request;
}

static void request_record(struct sandbox *sandbox, const struct event *held,
			   const struct request_view *request)
{
	AUTO(buf_free) struct buf json = { 0 };

	event_to_json(&json, held);
	recorder_note(sandbox->all->recorder, &(struct event){ .kind = KIND_APPROVAL,
							       .op = OP_REQUEST,
							       .time = held->time,
							       .sandbox = sandbox->info,
							       .request = held->id,
							       .ref = held->id,
							       .expires = request->expires,
							       .needed = request->needed,
							       .tool = join_intent(sandbox, held),
							       .event = json.data });
}

static void hook_fire(struct sandbox *sandbox, enum sandbox_state before, const struct event *cause)
{
	const struct sandboxes *all = sandbox->all;
	enum hook hook = HOOK_RESUME;

	if (sandbox->state == STATE_PAUSED)
		hook = HOOK_PAUSE;
	else if (sandbox->state == STATE_SUSPENDED)
		hook = HOOK_SUSPEND;
	else if (sandbox->state == STATE_KILLED)
		hook = HOOK_KILL;
	else if (!is_stopped(before))
		return;
	user_hooks_fire(all->hooks, &all->settings->hooks, hook, all->options->state,
			sandbox->cgroup, cause);
}

static void answer_remember(struct sandbox *sandbox, const struct event *answer)
{
	struct table *answers = &sandbox->all->answers;
	AUTO(buf_free) struct buf text = { 0 };
	struct past_answer *past;

	if (answer->op == OP_TIMEOUT)
		buf_add_str(&text, "has timed out");
	else
		buf_printf(&text, "was already %s",
			   answer->op == OP_APPROVE ? "approved" : "denied");
	if (answer->by)
		buf_printf(&text, " by %s", answer->by);
	past = xalloc(sizeof(*past) + text.len + 1);
	past->owner = sandbox->owner;
	memcpy(past->text, text.data, text.len);
	free(table_put(answers, STR_KEY(answer->request), past));
	if (answers->count > ANSWERS_KEPT)
		free(table_remove(answers, STR_KEY(answers->oldest->key)));
}

const struct past_answer *outcome_past_answer(const struct sandboxes *all, const char *request)
{
	TABLE_EACH(entry, &all->answers)
		if (streq(entry->key, request) || streq(strrchr(entry->key, '-') + 1, request))
			return entry->value;
	return NULL;
}

/* For a cause that opened a request, answered one, or changed the sandbox's state. */
static void consequences_carry_out(struct sandbox *sandbox, const struct event *cause,
				   const struct decision *decision)
{
	struct recorder *recorder = sandbox->all->recorder;
	enum sandbox_state before = sandbox->state;
	bool opens_request = decision->request;

	sandbox->state = decision->state;
	sandbox->asked |= opens_request;
	/* What is not waiting at a gate is still running, so the freezer goes first. */
	if (!cause->gate && !is_stopped(before))
		sandbox_enforce(sandbox);
	if (opens_request)
		request_record(sandbox, cause, decision->request);
	if (sandbox->state != before)
		recorder_note(recorder, &(struct event){ .kind = KIND_SANDBOX,
							 .op = OP_STATE,
							 .time = cause->time,
							 .sandbox = sandbox->info,
							 .state = sandbox->state,
							 .ref = cause->id,
							 .reason = sandbox->why });
	/* Nothing thaws on the strength of a record that a power cut could still take back. */
	if (is_stopped(before) || is_stopped(sandbox->state))
		sandbox->thaw_seq = recorder_commit(recorder);
	else
		recorder_flush(recorder);
	witness_update(sandbox);
	sandbox_enforce(sandbox);

	if (cause->op == OP_VOTE) {
		sandbox_notify(sandbox, &(struct notice){ NOTICE_VOTE, .id = cause->request,
							  .by = cause->by });
	} else if (is_answer(cause)) {
		AUTO(free) char *by = event_answered_by(cause);

		answer_remember(sandbox, cause);
		sandbox_notify(sandbox,
			       &(struct notice){ NOTICE_ANSWERED, .id = cause->request,
						 .answer = op_names[cause->op], .by = by });
	}
	if (sandbox->state != before) {
		quarantine_update(sandbox, before, cause);
		hook_fire(sandbox, before, cause);
		sandbox_notify(sandbox,
			       &(struct notice){ NOTICE_STATE, .state = state_names[sandbox->state],
						 .text = sandbox->why });
	}
	if (opens_request)
		sandbox_notify(sandbox, &(struct notice){ NOTICE_REQUEST, .id = cause->id });
}

enum verdict outcome_record(struct sandbox *sandbox, struct event *event, char *id)
{
	struct decision decision = { 0 };
	char own_id[EVENT_ID_SIZE];
	bool has_consequences;

	/* The kernel has not counted a record that comes from elsewhere, as from a hook. */
	if (!sandbox->all->recorder->ring_time)
		lease_revoke(sandbox->lease);
	event->sandbox = sandbox->info;
	join_before(sandbox, event);
	recorder_write(sandbox->all->recorder, event, id ? id : own_id, &decision);
	recent_add(&sandbox->recent, event);
	if (!decision.state)
		decision.state = sandbox->state;
	has_consequences = decision.request || decision.state != sandbox->state || is_answer(event);
	if (has_consequences || event->finding_count || decision.why) {
		witness_require_last(sandbox);
		sandbox->all->timers_changed = true;
		free(sandbox->why);
		sandbox->why = xstrdup(decision.why);
	}
	if (decision.remark)
		sandbox_notify(sandbox, &(struct notice){ NOTICE_SAY, .text = decision.remark });
	if (has_consequences) {
		AUTO(arena_free) struct arena arena = { 0 };

		/* A copy, since the findings are the engine's, and it is about to be called again.
		 */
		consequences_carry_out(sandbox, event_copy(&arena, event), &decision);
	}
	join_after(sandbox, event, decision.request);
	if (kind_info[event->kind].is_activity)
		snapshots_note(sandbox, event);
	event->id = id;
	return decision.verdict;
}

static void suspend(struct sandbox *sandbox, const char *reason)
{
	outcome_record(sandbox,
		       &(struct event){ .kind = KIND_SANDBOX,
					.op = OP_SUSPEND,
					.by = "cgwarden",
					.reason = reason },
		       NULL);
}

void outcome_hold_in_doubt(struct sandbox *sandbox, const char *doubt)
{
	bool holds = sandbox->traits.enforcing && sandbox->state != STATE_KILLED;
	AUTO(free) char *reason = NULL;

	reason = xprintf("%s%s", doubt, holds ? "; it is suspended until somebody resumes it" : "");
	recorder_gap(sandbox->all->recorder, sandbox->info, reason);
	if (holds)
		suspend(sandbox, doubt);
}

void outcome_keep_quarantine(struct sandbox *sandbox)
{
	AUTO(free) char *reason = quarantine_reason(sandbox);

	sandbox->quarantine_checked = true;
	if (reason)
		suspend(sandbox, reason);
}

int64_t outcome_run_timers(struct sandboxes *all)
{
	int64_t now = recorder_now(all->recorder);

	while (all->timers_changed || (all->next_timer && now >= all->next_timer)) {
		AUTO(arena_free) struct arena arena = { 0 };
		struct event due = { 0 }, *copy;
		struct sandbox *sandbox;

		all->timers_changed = false;
		all->next_timer = engine_next_timer(all->engine, now, &due);
		if (!all->next_timer || all->next_timer > now)
			break;
		copy = event_copy(&arena, &due);
		copy->time = now;
		sandbox = copy->sandbox ? sandbox_by_id(all, copy->sandbox->id) : NULL;
		if (sandbox)
			outcome_record(sandbox, copy, NULL);
		else
			recorder_note(all->recorder, copy);
		all->timers_changed = true;
	}
	return all->next_timer ? all->next_timer - now : 0;
}
