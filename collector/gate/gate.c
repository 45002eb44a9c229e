#include "collector/gate/gate.h"

#include "collector/egress/flows.h"
#include "collector/egress/lists.h"
#include "collector/gate/pending.h"
#include "collector/gate/stake.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/leases.h"
#include "collector/sandboxes/outcome.h"
#include "collector/sandboxes/snapshots.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

#define DESCRIPTION_MAX 240 /* bytes of a call, in a line for a person */

void gatekeeper_free(struct gatekeeper *gatekeeper)
{
	buf_free(&gatekeeper->path);
	buf_free(&gatekeeper->from);
	arena_free(&gatekeeper->stake);
}

static void call_describe(struct buf *line, const struct event *call)
{
	size_t len = DESCRIPTION_MAX;

	buf_printf(line, "%s ", kind_names[call->kind]);
	event_describe(line, call);
	if (line->len <= len)
		return;
	/* The cut must not fall inside a UTF-8 character. */
	while ((line->data[len] & 0xc0) == 0x80)
		len--;
	buf_truncate(line, len);
	buf_add_str(line, "...");
}

/* Returns the verdict, and says under --verbose how it came about. */
static enum verdict because(enum verdict verdict, const struct sandbox *sandbox,
			    const struct event *call, const char *why)
{
	static const char *const verdicts[] = { "allowed", "refused", "held" };
	AUTO(buf_free) struct buf line = { 0 };

	if (log_verbose)
		call_describe(&line, call);
	log_debug("%s: %s at the %s gate: %s: %s", sandbox->info->name, verdicts[verdict],
		  gate_names[call->gate], line.data, why);
	return verdict;
}

static void result_record(struct sandbox *sandbox, const struct event *call, const char *id,
			  const char *result, const char *why)
{
	outcome_record(sandbox,
		       &(struct event){ .kind = KIND_RESULT,
					.time = call->time,
					.process = call->process,
					.file = call->file,
					.net = call->net,
					.tool = { call->tool.id, call->tool.name },
					.signal = call->signal,
					.target = call->target,
					.call = kind_names[call->kind],
					.ref = id,
					.result = result,
					.reason = why },
		       NULL);
}

/* The line reaches the sandbox before the verdict does, so a program that sees EPERM finds it. */
void gate_report_refusal(struct sandbox *sandbox, const struct event *call, const char *id,
			 const char *given_why)
{
	AUTO(free) char *why = xstrdup(given_why ? given_why : "no reason was given");
	AUTO(buf_free) struct buf line = { 0 };

	because(VERDICT_DENY, sandbox, call, why);
	buf_add_str(&line, "refused ");
	call_describe(&line, call);
	buf_add_str(&line, ": ");
	text_add_visible(&line, STR_KEY(why));
	result_record(sandbox, call, id, "EPERM", why);
	recorder_flush(sandbox->all->recorder);
	sandbox_notify(sandbox, &(struct notice){ NOTICE_REFUSED, .text = line.data });
}

static enum verdict refuse(struct sandbox *sandbox, const struct traced *call, const char *id,
			   const char *why)
{
	pending_add(&sandbox->pending_calls, call, id, CALL_REFUSED);
	gate_report_refusal(sandbox, &call->event, id, why);
	return VERDICT_DENY;
}

/* Without a pending freeze the code that restarts the call would reach the program as an errno. */
static enum verdict hold(struct sandbox *sandbox, const struct traced *call, const char *why)
{
	AUTO(buf_free) struct buf cgroup = { 0 };

	if (!cgroup_of_pid((pid_t)call->tid, &cgroup) &&
	    !path_is_under(cgroup.data, sandbox->cgroup))
		return because(VERDICT_DENY, sandbox, &call->event,
			       "it would be held, but its thread has left the cgroup");
	if (!sandbox_refreeze(sandbox))
		return because(VERDICT_DENY, sandbox, &call->event,
			       "it would be held, but the sandbox cannot be frozen");
	return because(VERDICT_HOLD, sandbox, &call->event, why);
}

/* A seccomp filter cannot be changed, so it may send calls that the profile no longer gates. */
static bool is_gated(const struct sandbox *sandbox, const struct event *event)
{
	for (int class = 0; class < CLASS_COUNT; class ++)
		if (event_classes(event) & 1U << class && sandbox->gates[class] &&
		    (event->gate != GATE_SECCOMP || sandbox->gates[class] == GATE_SECCOMP))
			return true;
	return false;
}

/* Before anything is keyed by the paths, so that all sightings of one call agree. */
static void call_prepare(struct gatekeeper *gatekeeper, const struct sandbox *sandbox,
			 struct event *event)
{
	struct redactor *redactor = gatekeeper->redactor;

	event->sandbox = sandbox->info;
	if (event->file.path && redact_url_in_path(redactor, event->file.path, &gatekeeper->path))
		event->file.path = gatekeeper->path.data;
	if (event->file.from && redact_url_in_path(redactor, event->file.from, &gatekeeper->from))
		event->file.from = gatekeeper->from.data;
}

static enum verdict score(struct gatekeeper *gatekeeper, struct sandbox *sandbox,
			  struct traced *call);

/* state is CALL_ALLOWED or CALL_APPROVED. The workspace may have to be saved first. */
static enum verdict allow(struct gatekeeper *gatekeeper, struct sandbox *sandbox,
			  struct traced *call, const char *id, enum call_state state,
			  const char *why)
{
	struct event *event = &call->event;
	enum snapshot_verdict saved = SNAPSHOT_PASS;

	/* If the rules know that the snapshot failed and allow the call all the same, it goes on.
	 */
	if (event->stored.complete != FLAG_FALSE)
		saved = snapshots_before_call(sandbox, event, id, state == CALL_APPROVED,
					      &event->reason);
	if (saved == SNAPSHOT_UNSAVED) {
		event->stored.complete = FLAG_FALSE;
		return score(gatekeeper, sandbox, call);
	}
	if (saved == SNAPSHOT_WAIT) {
		/* The engine remembers an approved call, and gives its retry the answer again. */
		if (state == CALL_ALLOWED)
			pending_add(&sandbox->pending_calls, call, id, CALL_SAVING);
		return hold(sandbox, call, "the workspace is being saved first");
	}
	pending_add(&sandbox->pending_calls, call, id, state);
	flows_note_allowed(sandbox, call);
	leases_note_allowed(sandbox, call);
	call->is_lenient = event->kind == KIND_CONNECT && !lists_have_egress(sandbox);
	strncpy(call->id, id, sizeof(call->id) - 1);
	return because(VERDICT_ALLOW, sandbox, event, why);
}

static enum verdict score(struct gatekeeper *gatekeeper, struct sandbox *sandbox,
			  struct traced *call)
{
	char id[EVENT_ID_SIZE] = "";
	enum verdict verdict;

	stake_assess(sandbox, &call->event, &gatekeeper->stake);
	verdict = outcome_record(sandbox, &call->event, id);
	if (verdict == VERDICT_DENY)
		return refuse(sandbox, call, id, sandbox->why);
	if (verdict == VERDICT_HOLD) {
		pending_forget(&sandbox->pending_calls, call->tid);
		return hold(sandbox, call, sandbox->why ? sandbox->why : "the rules ask about it");
	}
	return allow(gatekeeper, sandbox, call, id, CALL_ALLOWED, "no rule stops it");
}

enum verdict gate_decide(struct gatekeeper *gatekeeper, struct sandbox *sandbox,
			 struct traced *call)
{
	struct event *event = &call->event;
	const struct pending_call *repeated;
	char id[EVENT_ID_SIZE] = "";
	struct decision recalled;

	if (sandbox->state == STATE_KILLED)
		return because(VERDICT_DENY, sandbox, event, "the sandbox has been killed");
	call_prepare(gatekeeper, sandbox, event);

	repeated = pending_repeated(&sandbox->pending_calls, call);
	if (repeated && repeated->state == CALL_REFUSED)
		return because(VERDICT_DENY, sandbox, event, "it repeats a call that was refused");
	if (repeated && repeated->state == CALL_SAVING && !sandbox_is_stopped(sandbox)) {
		memcpy(id, repeated->id, sizeof(id));
		return allow(gatekeeper, sandbox, call, id, CALL_ALLOWED,
			     "the workspace has been saved");
	}
	if (repeated && !sandbox_is_stopped(sandbox))
		return because(VERDICT_ALLOW, sandbox, event, "it repeats a call that was allowed");

	/* A held call gets its answer even if its class has lost its gate since. */
	if (sandbox->asked && engine_recall(sandbox->all->engine, event, &recalled)) {
		if (recalled.verdict == VERDICT_HOLD)
			return hold(sandbox, call, "its request is still open");
		/* It need not wait for requests that were opened after its own, though. */
		if (sandbox->state == STATE_SUSPENDED || sandbox_awaits_journal(sandbox))
			return hold(sandbox, call, "it is answered, but the sandbox is stopped");
		strncpy(id, recalled.request->event->id, sizeof(id) - 1);
		if (recalled.verdict == VERDICT_DENY)
			return refuse(sandbox, call, id, recalled.why);
		/* What was approved is the name that the person saw, whatever was looked up since.
		 */
		if (event->kind == KIND_CONNECT)
			event->net.host = recalled.request->event->net.host;
		return allow(gatekeeper, sandbox, call, id, CALL_APPROVED, "a person approved it");
	}
	if (!is_gated(sandbox, event))
		return because(VERDICT_ALLOW, sandbox, event, "this gate does not hold its class");
	if (sandbox_is_stopped(sandbox))
		return hold(sandbox, call,
			    "the sandbox is stopped, so it is scored after the thaw");
	if (connect_is_probe(sandbox, call))
		event->net.probe = FLAG_TRUE;
	return score(gatekeeper, sandbox, call);
}

static void proceed_record(struct sandbox *sandbox, const struct event *call, const char *id)
{
	outcome_record(sandbox,
		       &(struct event){ .kind = KIND_APPROVAL,
					.op = OP_PROCEED,
					.time = call->time,
					.request = id },
		       NULL);
}

enum verdict gate_decide_bytes(struct sandbox *sandbox, struct traced *call, const char *error)
{
	struct event *event = &call->event;
	struct decision decision;

	event->sandbox = sandbox->info;
	if (sandbox->state == STATE_KILLED)
		return because(VERDICT_DENY, sandbox, event, "the sandbox has been killed");
	/* It is scored after the thaw. A snapshot has nothing to fear from it, though. */
	if (sandbox->state == STATE_PAUSED || sandbox->state == STATE_SUSPENDED ||
	    sandbox_awaits_journal(sandbox))
		return VERDICT_HOLD;

	bool answered = sandbox->asked && engine_recall(sandbox->all->engine, event, &decision);

	if (answered) {
		strncpy(call->id, decision.request->event->id, sizeof(call->id) - 1);
	} else {
		decision.verdict = outcome_record(sandbox, event, call->id);
		decision.why = sandbox->why;
	}
	if (decision.verdict == VERDICT_DENY) {
		gate_report_refusal(sandbox, event, call->id, decision.why);
		return VERDICT_DENY;
	}
	if (decision.verdict == VERDICT_HOLD)
		return because(VERDICT_HOLD, sandbox, event, "the rules ask about its bytes");
	if (error)
		result_record(sandbox, event, call->id, error, NULL);
	else if (answered)
		proceed_record(sandbox, event, call->id);
	return because(VERDICT_ALLOW, sandbox, event,
		       answered ? "a person approved it" : "no rule stops it");
}

enum verdict gate_decide_seccomp(struct gatekeeper *gatekeeper, const char *sandbox_id,
				 const struct message *ask)
{
	struct sandboxes *all = gatekeeper->sandboxes;
	struct sandbox *sandbox = sandbox_by_id(all, sandbox_id);
	struct traced call = { .tid = (uint32_t)ask->call.thread,
			       .event = ask->call,
			       .exec = ask->ask.exec };
	enum verdict verdict;

	/* The id may have been lost with the journal. Only a thread in no sandbox goes free. */
	if (!sandbox) {
		AUTO(buf_free) struct buf cgroup = { 0 };

		if (cgroup_of_pid((pid_t)call.tid, &cgroup))
			return VERDICT_DENY;
		sandbox = sandbox_around(all, cgroup.data);
	}
	if (!sandbox || (sandbox->dormant && call.event.kind != KIND_EXEC))
		return VERDICT_ALLOW;
	call.cgroup_id = sandbox->cgroup_id;
	call.event.gate = GATE_SECCOMP;
	call.event.time = recorder_now(all->recorder);
	if (tracer_complete(all->tracer, &call))
		return because(VERDICT_DENY, sandbox, &call.event, "its thread has gone");
	verdict = gate_decide(gatekeeper, sandbox, &call);
	if (tracer_answer(all->tracer, &call, verdict) && verdict == VERDICT_ALLOW &&
	    call.event.kind == KIND_EXEC)
		return because(VERDICT_DENY, sandbox, &call.event,
			       "the kernel could not be told which program to expect");
	return verdict;
}

/* Whether what the trace reports is the end of a gated call, which has its record already. */
static bool call_end(struct sandbox *sandbox, const struct traced *call)
{
	bool succeeded = streq(call->event.result, "ok");
	struct pending_call ended = { 0 };
	struct event retry = call->event;
	struct decision recalled;

	if (!pending_take(&sandbox->pending_calls, call, &ended)) {
		/* The collector that let an approved call go may have died before its end. */
		retry.thread = call->tid;
		if (!sandbox->inherited || call->killed ||
		    !engine_recall(sandbox->all->engine, &retry, &recalled) ||
		    recalled.verdict != VERDICT_ALLOW)
			return false;
		ended.state = CALL_APPROVED;
		strncpy(ended.id, recalled.request->event->id, sizeof(ended.id) - 1);
	}
	/* A refused call that succeeded was another call, and is scored as what it was. */
	if (ended.state == CALL_REFUSED)
		return !succeeded;
	if (!succeeded)
		result_record(sandbox, &call->event, ended.id, call->event.result, NULL);
	else if (ended.state == CALL_APPROVED)
		proceed_record(sandbox, &call->event, ended.id);
	return true;
}

void gate_observe(struct gatekeeper *gatekeeper, struct sandbox *sandbox, struct traced *call)
{
	struct event *event = &call->event;

	sandbox->dormant = false;
	call_prepare(gatekeeper, sandbox, event);
	if (sandbox->pending_calls.count || sandbox->inherited) {
		if (event->kind == KIND_EXIT)
			pending_forget(&sandbox->pending_calls, call->tid);
		else if (event_classes(event) && call_end(sandbox, call))
			return;
	}
	/* It reached no process outside the sandbox. */
	if (event->kind == KIND_SIGNAL && !event->signal.set)
		return;
	if (call->killed) {
		event->kind = KIND_PRIVILEGE;
		event->call = "exec_mismatch";
	}
	outcome_record(sandbox, event, call->id);
	if (event->kind != KIND_PRIVILEGE || sandbox->uses_io_uring ||
	    !streq(event->call, "io_uring") || !streq(event->result, "ok"))
		return;
	sandbox->uses_io_uring = true;
	recorder_note(
		sandbox->all->recorder,
		&(struct event){
			.kind = KIND_GAP,
			.op = OP_MISSING,
			.sandbox = sandbox->info,
			.process = event->process,
			.reason =
				"of the file operations through io_uring, only opens are traced" });
}

void gate_inherit(struct sandbox *sandbox, const struct event *record)
{
	const struct traced call = { .tid = (uint32_t)record->thread, .event = *record };
	bool stopped = record->action >= ACTION_PAUSE && record->enforced != FLAG_FALSE;

	if (event_is_from_bytes(record))
		return;
	if (record->kind == KIND_EXIT && record->process)
		pending_forget(&sandbox->pending_calls, (uint32_t)record->process->pid);
	else if (record->gate && stopped)
		pending_forget(&sandbox->pending_calls, call.tid);
	else if (record->gate && record->gate != GATE_HOOK && record->id)
		pending_add(&sandbox->pending_calls, &call, record->id, CALL_INHERITED);
}
