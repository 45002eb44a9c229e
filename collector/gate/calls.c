#include "collector/gate/calls.h"

#include "collector/parts.h"
#include "collector/sandboxes/outcome.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

#define THREADS_MAX \
	4096 /* with flights, per sandbox; a thread that dies in a call leaves its own */
#define FLIGHTS_MAX 64 /* per thread: one sendmmsg has a flight for each destination */
#define DESCRIPTION_MAX 240 /* bytes of a refused call, in the line that says why */

struct flight {
	struct flight *next;
	uint64_t action, name;
	enum kind kind;
	enum verdict verdict;
	bool approved;
	bool checked; /* an exec that the kernel kills if it is another */
	char id[EVENT_ID_SIZE]; /* of its record */
};

static void flights_free(void *first)
{
	for (struct flight *flight = first, *next; flight; flight = next) {
		next = flight->next;
		free(flight);
	}
}

void calls_free(struct sandbox *sandbox)
{
	table_free(&sandbox->flights, flights_free);
}

/* With the process in it, so that nothing passes to a thread that reuses the number. */
static uint64_t action_of(const struct event *event)
{
	const char *process = event->process && event->process->id ? event->process->id : "";

	return hash_bytes(STR_KEY(process), event_action_hash(event));
}

/* The last component of a path that is deleted or renamed is the same however it was reached. */
static uint64_t name_of(const struct event *event)
{
	if ((event->kind != KIND_DELETE && event->kind != KIND_RENAME) || !event->file.path)
		return 0;
	return hash_bytes(STR_KEY(path_basename(event->file.path)), 0);
}

static bool is_datagram(const struct event *event)
{
	return event->kind == KIND_CONNECT && streq(event->net.protocol, "udp");
}

static void flight_add(struct sandbox *sandbox, const struct traced *traced, const char *id,
		       enum verdict verdict, bool approved)
{
	struct flight *flight = xalloc(sizeof(*flight)), *others;
	size_t count = 0;

	*flight = (struct flight){ .action = action_of(&traced->event),
				   .name = name_of(&traced->event),
				   .kind = traced->event.kind,
				   .verdict = verdict,
				   .approved = approved,
				   .checked = traced->exec.predicted };
	strncpy(flight->id, id, sizeof(flight->id) - 1);
	others = table_put(&sandbox->flights, KEY(traced->tid), flight);
	for (const struct flight *other = others; other; other = other->next)
		count++;
	if (is_datagram(&traced->event) && count < FLIGHTS_MAX)
		flight->next = others;
	else
		flights_free(others);
	if (sandbox->flights.count > THREADS_MAX)
		flights_free(table_remove(&sandbox->flights, sandbox->flights.oldest->key,
					  sandbox->flights.oldest->key_len));
}

/* A call that was interrupted after its verdict comes to the gate again. */
static const struct flight *flight_repeated(const struct sandbox *sandbox,
					    const struct traced *traced)
{
	const struct flight *flight = table_get(&sandbox->flights, KEY(traced->tid));

	/* Datagrams are not interrupted, and each of several to one address is a call. */
	if (!flight || is_datagram(&traced->event))
		return NULL;
	return flight->action == action_of(&traced->event) ? flight : NULL;
}

/* The action as a gate saw it: a file from O_TMPFILE then had no number after its "#". */
static uint64_t action_of_unnamed(const struct event *event)
{
	const char *name = path_basename(event->file.path);
	AUTO(free) char *path = NULL;
	struct event asked = *event;

	if (name[0] == '#' && !name[1 + strspn(name + 1, "0123456789")]) {
		path = xprintf("%.*s", (int)(name + 1 - event->file.path), event->file.path);
		asked.file.path = path;
	}
	return action_of(&asked);
}

/* The probes may know less than the gate did: of a failed call, only the caller's strings. */
static bool flight_resembles(const struct flight *flight, const struct traced *traced)
{
	const struct event *event = &traced->event;

	if (flight->kind != event->kind || traced->killed)
		return false;
	if (!streq(event->result, "ok"))
		return true;
	if (event->kind == KIND_EXEC)
		return flight->verdict == VERDICT_ALLOW && flight->checked;
	if (event->kind == KIND_OPEN && event->file.path &&
	    flight->action == action_of_unnamed(event))
		return true;
	return event->file.resolved == FLAG_FALSE && flight->name == name_of(event);
}

/* Takes the thread's flight that the event lands, if any. Its other calls are over too. */
static struct flight *flight_take(struct sandbox *sandbox, const struct traced *traced)
{
	struct flight *first = table_remove(&sandbox->flights, KEY(traced->tid)), *found;
	uint64_t action = first ? action_of(&traced->event) : 0;
	struct flight **link = &first;

	while (*link && ((*link)->action != action || traced->killed))
		link = &(*link)->next;
	if (!*link && first && flight_resembles(first, traced))
		link = &first;
	found = *link;
	if (found)
		*link = found->next;
	if (first && is_datagram(&traced->event))
		table_put(&sandbox->flights, KEY(traced->tid), first);
	else
		flights_free(first);
	return found;
}

static void result_record(struct sandbox *sandbox, const struct event *call, const char *ref,
			  const char *result, const char *why)
{
	struct record record = { .event = { .kind = KIND_RESULT,
					    .time = call->time,
					    .process = call->process,
					    .file = call->file,
					    .net = call->net,
					    .call = kind_names[call->kind],
					    .ref = ref,
					    .result = result,
					    .reason = why } };

	outcome_record(sandbox, &record.event, record.id);
}

static void refusal_record(struct sandbox *sandbox, const struct event *call, const char *ref,
			   const char *why)
{
	AUTO(free) char *kept = xstrdup(why ? why : "no reason was given");
	AUTO(buf_free) struct buf line = { 0 };

	result_record(sandbox, call, ref, "EPERM", kept);
	recorder_flush(sandbox->collector);
	buf_printf(&line, "refused %s ", kind_names[call->kind]);
	event_describe(&line, call);
	if (line.len > DESCRIPTION_MAX) {
		size_t len = DESCRIPTION_MAX;

		while ((line.data[len] & 0xc0) == 0x80)
			len--;
		buf_truncate(&line, len);
		buf_add_str(&line, "...");
	}
	buf_add_str(&line, ": ");
	text_add_visible(&line, kept, strlen(kept));
	server_notify_refusal(sandbox, line.data);
}

/* Only a frozen task may be told to restart, and one that left the cgroup is not frozen. */
static enum verdict hold(struct sandbox *sandbox, const struct traced *traced)
{
	AUTO(buf_free) struct buf cgroup = { 0 };

	if (!cgroup_of_pid((pid_t)traced->tid, &cgroup) &&
	    !path_is_under(cgroup.data, sandbox->cgroup))
		return VERDICT_DENY;
	return sandbox_refreeze(sandbox) ? VERDICT_HOLD : VERDICT_DENY;
}

static enum verdict answer_repeat(struct sandbox *sandbox, const struct traced *traced,
				  const struct decision *decision)
{
	AUTO(free) char *id = xstrdup(decision->request->event->id);

	flight_add(sandbox, traced, id, decision->verdict, true);
	if (decision->verdict == VERDICT_DENY)
		refusal_record(sandbox, &traced->event, id, decision->why);
	return decision->verdict;
}

static bool is_gated(const struct sandbox *sandbox, const struct event *event)
{
	for (int class = 0; class < CLASS_COUNT; class ++)
		if (event_classes(event) & 1U << class && sandbox->gates[class] &&
		    (event->gate != GATE_SECCOMP || sandbox->gates[class] == GATE_SECCOMP))
			return true;
	return false;
}

/* Before anything is keyed by them, so that a call, its retries and its landing all agree. */
static void paths_redact(struct collector *collector, struct event *event)
{
	struct recorder *recorder = &collector->recorder;
	struct redactor *redactor = collector->redactor;

	if (event->file.path && redact_url_in_path(redactor, event->file.path, &recorder->path))
		event->file.path = recorder->path.data;
	if (event->file.from && redact_url_in_path(redactor, event->file.from, &recorder->from))
		event->file.from = recorder->from.data;
}

enum verdict call_decide(struct collector *collector, struct sandbox *sandbox,
			 struct traced *traced)
{
	struct event *event = &traced->event;
	const struct flight *flight;
	struct decision decision;
	char id[EVENT_ID_SIZE];

	if (!sandbox || !is_gated(sandbox, event))
		return VERDICT_ALLOW;
	if (sandbox->state == STATE_KILLED)
		return VERDICT_DENY;
	paths_redact(collector, event);
	flight = flight_repeated(sandbox, traced);
	if (flight && (flight->verdict == VERDICT_DENY || !sandbox_is_stopped(sandbox)))
		return flight->verdict;
	event->sandbox = sandbox->info;
	/* An answered call need not wait for the requests that were opened after its own. */
	if (sandbox->asked && sandbox->state != STATE_SUSPENDED &&
	    !sandbox_awaits_journal(sandbox) &&
	    engine_recall(collector->engine, event, &decision) && decision.verdict != VERDICT_HOLD)
		return answer_repeat(sandbox, traced, &decision);
	if (sandbox_is_stopped(sandbox))
		return hold(sandbox, traced);

	decision = outcome_record(sandbox, event, id);
	if (decision.verdict == VERDICT_HOLD) {
		flights_free(table_remove(&sandbox->flights, KEY(traced->tid)));
		return hold(sandbox, traced);
	}
	flight_add(sandbox, traced, id, decision.verdict, false);
	if (decision.verdict == VERDICT_DENY)
		refusal_record(sandbox, event, id, sandbox->why);
	return decision.verdict;
}

static void landing_record(struct sandbox *sandbox, const struct event *call, const char *id,
			   bool approved)
{
	struct record record = { .event = { .kind = KIND_APPROVAL,
					    .op = OP_PROCEED,
					    .time = call->time,
					    .request = id } };

	if (!streq(call->result, "ok"))
		result_record(sandbox, call, id, call->result, NULL);
	else if (approved)
		outcome_record(sandbox, &record.event, record.id);
}

/* Flights do not outlive the collector, but answers do. */
static bool approved_before_restart(struct collector *collector, struct sandbox *sandbox,
				    const struct traced *traced)
{
	struct event call = traced->event;
	AUTO(free) char *id = NULL;
	struct decision decision;

	call.thread = traced->tid;
	if (!engine_recall(collector->engine, &call, &decision) ||
	    decision.verdict != VERDICT_ALLOW)
		return false;
	id = xstrdup(decision.request->event->id);
	landing_record(sandbox, &call, id, true);
	return true;
}

static bool call_land(struct collector *collector, struct sandbox *sandbox,
		      const struct traced *traced)
{
	AUTO(free) struct flight *flight = flight_take(sandbox, traced);

	if (!flight)
		return sandbox->inherited_answers && !traced->killed &&
		       approved_before_restart(collector, sandbox, traced);
	if (flight->verdict == VERDICT_DENY)
		return !streq(traced->event.result, "ok");
	landing_record(sandbox, &traced->event, flight->id, flight->approved);
	return true;
}

static void blind_spot_record(struct sandbox *sandbox, const struct event *event)
{
	if (sandbox->uses_io_uring || !streq(event->call, "io_uring") ||
	    !streq(event->result, "ok"))
		return;
	sandbox->uses_io_uring = true;
	recorder_note(
		sandbox->collector,
		&(struct event){
			.kind = KIND_GAP,
			.op = OP_MISSING,
			.sandbox = sandbox->info,
			.process = event->process,
			.reason =
				"of the file operations through io_uring, only opens are traced" });
}

void call_observe(struct collector *collector, struct sandbox *sandbox, struct traced *traced)
{
	struct event *event = &traced->event;
	char id[EVENT_ID_SIZE];

	paths_redact(collector, event);
	sandbox->dormant = false;
	event->sandbox = sandbox->info;
	if (sandbox->flights.count || sandbox->inherited_answers) {
		if (event->kind == KIND_EXIT)
			flights_free(table_remove(&sandbox->flights, KEY(traced->tid)));
		else if (event_classes(event) && call_land(collector, sandbox, traced))
			return;
	}
	if (traced->killed) {
		event->kind = KIND_PRIVILEGE;
		event->call = "exec_mismatch";
	}
	outcome_record(sandbox, event, id);
	if (event->kind == KIND_PRIVILEGE)
		blind_spot_record(sandbox, event);
}
