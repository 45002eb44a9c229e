#include "collector/tools/verdict.h"

#include <stdio.h>

#include "collector/gate/gate.h"
#include "collector/sandboxes/outcome.h"
#include "collector/sandboxes/snapshots.h"

#define SNAPSHOT_INTERVAL (10 * NS_PER_SEC) /* between those for prompts, after a burst of */
#define SNAPSHOT_BURST 20

static void prompt_record(struct tool_verdict *verdict, struct sandbox *sandbox,
			  struct event *event)
{
	struct sandbox_tools *tools = sandbox->tools;
	int64_t now = clock_monotonic_ns();
	char id[EVENT_ID_SIZE];

	if (!sandbox->traits.record_prompts) {
		verdict->claim.tool.text = event->tool.text = NULL;
		event->truncated = (struct strlist){ 0 };
	}
	outcome_record(sandbox, event, id);
	tool_calls_prompt(&tools->calls, &verdict->claim);
	/* A flood of prompts must not push the snapshots that matter out of the store. */
	if (tools->snapshots_paid_until - now >= SNAPSHOT_BURST * SNAPSHOT_INTERVAL)
		return;
	tools->snapshots_paid_until = MAX(tools->snapshots_paid_until, now) + SNAPSHOT_INTERVAL;
	snapshots_at_prompt(sandbox, event);
}

static void result_record(struct tool_verdict *verdict, struct sandbox *sandbox,
			  struct event *event)
{
	struct sandbox_tools *tools = sandbox->tools;
	const struct tool_call *call = tool_calls_close(&tools->calls, &verdict->claim);

	if (call) {
		event->tool.id = call->tool.id;
		event->tool.name = call->tool.name;
	}
	outcome_record(sandbox, event, NULL);
	remarks_take(&tools->remarks, &tools->calls, call, &verdict->text);
}

static enum verdict call_refuse(struct tool_verdict *verdict, struct sandbox *sandbox,
				const struct event *call, const char *id, const char *why)
{
	refusal_explain(&verdict->text, call, why ?: "no reason was given");
	buf_add_char(&verdict->text, '\n');
	gate_report_refusal(sandbox, call, id, why);
	return VERDICT_DENY;
}

/* For a call that the rules or a person have allowed. */
static enum verdict call_allow(struct tool_verdict *verdict, struct sandbox *sandbox,
			       struct event *call)
{
	struct sandboxes *all = sandbox->all;
	const char *unsaved;

	/* A tool call names no file, so there is nothing that its snapshot could be found to lack.
	 */
	call->snapshot = verdict->snapshot;
	if (snapshots_before_call(sandbox, call, verdict->record_id, verdict->approved, &unsaved) ==
	    SNAPSHOT_WAIT)
		return VERDICT_HOLD;
	if (verdict->approved)
		outcome_record(sandbox,
			       &(struct event){ .kind = KIND_APPROVAL,
						.op = OP_PROCEED,
						.request = verdict->record_id },
			       NULL);
	tool_calls_open(&sandbox->tools->calls, &verdict->claim, call,
			engine_preset(all->engine, sandbox->info->id), recorder_now(all->recorder));
	return VERDICT_ALLOW;
}

static enum verdict call_decide(struct tool_verdict *verdict, struct sandbox *sandbox,
				struct event *call)
{
	struct claim *claim = &verdict->claim;
	char id[EVENT_ID_SIZE] = "";
	struct decision decision = { 0 };

	call->gate = GATE_HOOK;
	call->thread = verdict->reporter;
	if (*verdict->record_id)
		return call_allow(verdict, sandbox, call);

	/* The engine keeps the request, so that a hook also finds it under the next collector. */
	if (sandbox->asked && engine_recall(sandbox->all->engine, call, &decision)) {
		snprintf(id, sizeof(id), "%s", decision.request->event->id);
		claim->tool.id = arena_strdup(&claim->arena, decision.request->event->tool.id);
		call->tool.id = claim->tool.id;
		verdict->approved = decision.verdict == VERDICT_ALLOW;
	} else {
		if (!claim->tool.id)
			claim->tool.id = arena_printf(&claim->arena, "call-%lld",
						      (long long)sandbox->all->recorder->seq + 1);
		call->tool.id = claim->tool.id;
		decision.verdict = outcome_record(sandbox, call, id);
		decision.why = sandbox->why;
		verdict->snapshot = call->snapshot;
	}
	if (decision.verdict == VERDICT_HOLD)
		return VERDICT_HOLD;
	if (decision.verdict == VERDICT_DENY)
		return call_refuse(verdict, sandbox, call, id, decision.why);
	memcpy(verdict->record_id, id, sizeof(id));
	return call_allow(verdict, sandbox, call);
}

enum verdict tool_verdict_reach(struct tool_verdict *verdict, struct sandbox *sandbox)
{
	struct sandbox_tools *tools = sandbox_tools(sandbox);
	const struct claim *claim = &verdict->claim;
	struct traced reporter = { .cgroup_id = sandbox->cgroup_id,
				   .tid = verdict->reporter,
				   .event.kind = KIND_TOOL };
	struct event event = { .kind = KIND_TOOL,
			       .op = claim->op,
			       .sandbox = sandbox->info,
			       .tool = claim->tool,
			       .truncated = claim->truncated };

	if (sandbox->state == STATE_KILLED || tracer_complete(sandbox->all->tracer, &reporter))
		return VERDICT_DENY;
	event.process = reporter.event.process;
	if (!claim->tool.via) {
		tools->expects_reports |= sandbox->info->agent != NULL;
		tools->unreported = 0;
		tools->silence_said = false;
	}
	if (claim->op == OP_CALL)
		return call_decide(verdict, sandbox, &event);
	if (claim->op == OP_PROMPT)
		prompt_record(verdict, sandbox, &event);
	else
		result_record(verdict, sandbox, &event);
	return VERDICT_ALLOW;
}
