#include "collector/sandboxes/outcome.h"

#include "collector/parts.h"

#define ANSWERS_KEPT 256

static void request_report(struct sandbox *sandbox, const struct event *held, int64_t expires)
{
	AUTO(buf_free) struct buf json = { 0 };
	struct event record = { .kind = KIND_APPROVAL,
				.op = OP_REQUEST,
				.time = held->time,
				.sandbox = sandbox->info,
				.request = held->id,
				.ref = held->id,
				.expires = expires };

	event_to_json(&json, held);
	record.event = json.data;
	recorder_note(sandbox->collector, &record);
}

static bool is_stopped(enum sandbox_state state)
{
	return state == STATE_PAUSED || state == STATE_SUSPENDED;
}

static void hook_fire(struct sandbox *sandbox, enum sandbox_state before, const struct event *cause)
{
	struct collector *collector = sandbox->collector;
	enum hook hook = HOOK_RESUME;

	if (sandbox->state == STATE_PAUSED)
		hook = HOOK_PAUSE;
	else if (sandbox->state == STATE_SUSPENDED)
		hook = HOOK_SUSPEND;
	else if (sandbox->state == STATE_KILLED)
		hook = HOOK_KILL;
	else if (!is_stopped(before))
		return;
	user_hooks_fire(&collector->hooks, &collector->settings->hooks, hook,
			collector->options->state, sandbox->cgroup, cause);
}

static bool is_answer(const struct event *event)
{
	return event->kind == KIND_APPROVAL && event->op != OP_PROCEED && event->request;
}

static void answer_remember(struct table *answers, const struct event *answer)
{
	const char *what = answer->op == OP_APPROVE ? "was already approved" :
			   answer->op == OP_DENY    ? "was already denied" :
						      "has timed out";

	free(table_put(
		answers, STR_KEY(answer->request),
		xprintf("%s%s%s", what, answer->by ? " by " : "", answer->by ? answer->by : "")));
	if (answers->count > ANSWERS_KEPT)
		free(table_remove(answers, STR_KEY(answers->oldest->key)));
}

int outcome_late_answer(const struct collector *collector, const char *request, struct error *err)
{
	TABLE_EACH(entry, &collector->sandboxes.answers)
		if (streq(entry->key, request) || streq(strrchr(entry->key, '-') + 1, request))
			return error_set(err, -EALREADY, "request %s %s", request,
					 (const char *)entry->value);
	return -ENOENT;
}

static void follow_up(struct sandbox *sandbox, const struct event *cause,
		      const struct decision *decision)
{
	struct collector *collector = sandbox->collector;
	enum sandbox_state before = sandbox->state;
	int64_t expires = decision->request ? decision->request->expires : 0;

	sandbox->state = decision->state;
	sandbox->asked |= decision->request != NULL;
	/* What is not waiting at a gate is still running, so the freezer goes first. */
	if (!cause->gate && !is_stopped(before))
		sandbox_enforce(sandbox);
	if (decision->request)
		request_report(sandbox, cause, expires);
	if (sandbox->state != before)
		recorder_note(collector, &(struct event){ .kind = KIND_SANDBOX,
							  .op = OP_STATE,
							  .time = cause->time,
							  .sandbox = sandbox->info,
							  .state = sandbox->state,
							  .ref = cause->id,
							  .reason = sandbox->why });
	if (is_stopped(before) || is_stopped(sandbox->state))
		sandbox->thaw_seq = recorder_commit(collector);
	else
		recorder_flush(collector);
	sandbox_enforce(sandbox);

	if (is_answer(cause)) {
		answer_remember(&collector->sandboxes.answers, cause);
		server_notify_answer(sandbox, cause);
	}
	if (sandbox->state != before) {
		hook_fire(sandbox, before, cause);
		server_notify_state(sandbox);
	}
	if (decision->request)
		server_notify_request(sandbox, cause->id);
}

struct decision outcome_record(struct sandbox *sandbox, struct event *event, char id[EVENT_ID_SIZE])
{
	struct collector *collector = sandbox->collector;
	struct decision decision = { 0 };
	struct arena arena = { 0 };
	bool consequential;

	event->sandbox = sandbox->info;
	recorder_write(collector, event, id, &decision);
	recent_add(&sandbox->recent, event);
	if (!decision.state)
		decision.state = sandbox->state;
	consequential = decision.request || decision.state != sandbox->state || is_answer(event);
	if (!consequential && !event->finding_count && !decision.why)
		return decision;

	collector->sandboxes.timers_changed = true;
	free(sandbox->why);
	sandbox->why = xstrdup(decision.why);
	/* A copy, since the findings are the engine's, and it is about to be called again. */
	if (consequential)
		follow_up(sandbox, event_copy(&arena, event), &decision);
	arena_free(&arena);
	return (struct decision){ .verdict = decision.verdict, .state = decision.state };
}

int64_t outcome_run_timers(struct collector *collector)
{
	struct sandboxes *all = &collector->sandboxes;

	while (all->timers_changed || (all->next_timer && clock_wall_ns() >= all->next_timer)) {
		AUTO(arena_free) struct arena arena = { 0 };
		int64_t now = recorder_now(&collector->recorder);
		struct event due = { 0 }, *copy;
		struct sandbox *sandbox;
		char id[EVENT_ID_SIZE];

		all->timers_changed = false;
		all->next_timer = engine_next_timer(collector->engine, now, &due);
		if (!all->next_timer || all->next_timer > now)
			break;
		copy = event_copy(&arena, &due);
		copy->time = now;
		sandbox = copy->sandbox ? sandbox_by_id(collector, copy->sandbox->id) : NULL;
		if (sandbox)
			outcome_record(sandbox, copy, id);
		else
			recorder_note(collector, copy);
		all->timers_changed = true;
	}
	return all->next_timer;
}
