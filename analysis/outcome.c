#include "analysis/outcome.h"

#include <stdio.h>
#include <strings.h>

#include "common/base/json.h"
#include "common/base/text.h"

#define RECENT_MAX 8192
#define ASKED_MAX 4096

const char *const outcome_names[] = {
	"none", "done", "failed", "refused", "held", "approved", NULL,
};

static bool is_enforced(const struct event *event, enum action least)
{
	return event->action >= least && event->enforced != FLAG_FALSE;
}

enum outcome outcome_of_record(const struct event *event)
{
	if (event->kind != KIND_RESULT && !kind_info[event->kind].is_call)
		return OUTCOME_NONE;
	if (event->kind == KIND_RESULT && event->reason)
		return OUTCOME_REFUSED;
	if (event->result) {
		/* A connect that does not block returns these two while it is under way. */
		bool under_way =
			streq(event->result, "EINPROGRESS") || streq(event->result, "EALREADY");

		return under_way || streq(event->result, "ok") ? OUTCOME_DONE : OUTCOME_FAILED;
	}
	if (!event_is_holdable(event) || !is_enforced(event, ACTION_PAUSE))
		return OUTCOME_DONE;
	return event->action == ACTION_PAUSE ? OUTCOME_HELD : OUTCOME_REFUSED;
}

bool outcome_is_path_probe(const struct event *event)
{
	return event_is_path_miss(event) ||
	       (event->kind == KIND_EXEC && streq(event->result, "ENOENT"));
}

bool outcome_request_holds(const struct event *asked_about)
{
	return event_is_holdable(asked_about) && !asked_about->result &&
	       asked_about->action <= ACTION_PAUSE;
}

bool outcome_may_follow(const struct event *event)
{
	/* A connect that does not block can fail after it has been recorded. */
	return event->id &&
	       (event->gate || event->kind == KIND_CONNECT || is_enforced(event, ACTION_PAUSE));
}

struct approval_terms approval_terms(const struct event *approval)
{
	const struct approval_terms once = { .scope = "action", .duration = "once" };
	const char *scope = approval->scope ?: "action", *duration = approval->duration;
	int64_t length;

	if (!duration)
		duration = strcasecmp(scope, "action") ? "sandbox" : "once";
	if (approval->op != OP_APPROVE || !strcasecmp(duration, "once") ||
	    (!duration_parse(duration, &length) && !length))
		return once;
	return (struct approval_terms){ scope, duration, true };
}

static void call_free(struct call_outcome *call)
{
	free(call->answer.by);
	free(call->answer.reason);
	free(call->answer.scope);
	free(call->answer.duration);
	free(call);
}

/* For a call that leaves a table. */
static void call_release(void *value)
{
	struct call_outcome *call = value;

	if (call && !call->kept)
		call_free(call);
}

static void remember(struct table *calls, size_t max, const char *id, struct call_outcome *call)
{
	call_release(table_put(calls, STR_KEY(id), call));
	if (calls->count > max)
		call_release(table_remove(calls, calls->oldest->key, calls->oldest->key_len));
}

static struct call_outcome *call_find(const struct outcomes *outcomes, const char *id)
{
	if (!id)
		return NULL;
	return table_get(&outcomes->recent, STR_KEY(id)) ?:
							   table_get(&outcomes->asked, STR_KEY(id));
}

static uint64_t address_of(const struct event *event)
{
	const char *sandbox = event->sandbox ? event->sandbox->id : NULL;

	if (!event->net.ip)
		return 0;
	return hash_bytes(STR_KEY(event->net.ip),
			  hash_bytes(STR_KEY(sandbox ?: ""), (uint64_t)event->net.port.value));
}

/* A handshake that fails after its connect has returned is reported by address, without ref. */
static struct call_outcome *connect_find(const struct table *calls, uint64_t address)
{
	for (const struct table_entry *at = calls->newest; at && address; at = at->older) {
		struct call_outcome *call = at->value;

		if (call->address == address && call->outcome == OUTCOME_DONE)
			return call;
	}
	return NULL;
}

static void call_take_result(struct call_outcome *call, const struct event *event)
{
	call->outcome = outcome_of_record(event);
	if (call->outcome != OUTCOME_DONE && event->result)
		snprintf(call->result, sizeof(call->result), "%s", event->result);
}

static struct call_outcome *call_open(struct outcomes *outcomes, const struct event *event)
{
	struct call_outcome *call = &outcomes->plain;

	if (outcome_may_follow(event)) {
		call = xalloc(sizeof(*call));
		remember(&outcomes->recent, RECENT_MAX, event->id, call);
	}
	*call = (struct call_outcome){ .kind = event->kind,
				       .afterwards = !outcome_request_holds(event) };
	if (event->kind == KIND_CONNECT)
		call->address = address_of(event);
	call_take_result(call, event);
	return call;
}

static uint64_t thread_of(const struct event *event)
{
	const char *process = event->process ? event->process->id : NULL;

	return hash_bytes(STR_KEY(process ?: ""), (uint64_t)event->thread);
}

/* A call whose snapshot fails has not gone on: it is recorded and decided a second time. */
static struct call_outcome *call_reopen(struct outcomes *outcomes, const struct event *event)
{
	uint64_t thread = thread_of(event);

	for (const struct table_entry *at = outcomes->recent.newest; at; at = at->older) {
		struct call_outcome *call = at->value;

		if (call->saving_thread != thread || call->kind != event->kind)
			continue;
		table_remove(&outcomes->recent, at->key, at->key_len);
		remember(&outcomes->recent, RECENT_MAX, event->id, call);
		outcomes->before = call->outcome;
		call->saving_thread = 0;
		call->afterwards = !outcome_request_holds(event);
		call_take_result(call, event);
		return call;
	}
	return NULL;
}

static void call_take_answer(struct call_outcome *call, const struct event *answer)
{
	struct approval_terms terms = approval_terms(answer);

	/* The first answer wins. */
	if (call->answer.op)
		return;
	call->asked = true;
	call->answer.op = answer->op;
	call->answer.time = answer->time;
	call->answer.by = event_answered_by(answer);
	call->answer.reason = xstrdup(answer->reason);
	if (terms.grants) {
		call->answer.scope = xstrdup(terms.scope);
		call->answer.duration = xstrdup(terms.duration);
	}
	if (call->outcome == OUTCOME_HELD)
		call->outcome = answer->op == OP_APPROVE ? OUTCOME_APPROVED : OUTCOME_REFUSED;
}

static struct call_outcome *add_approval(struct outcomes *outcomes, const struct event *event)
{
	struct call_outcome *call = call_find(outcomes, event->request);

	if (!call)
		return NULL;
	outcomes->before = call->outcome;
	if (event->op == OP_REQUEST && !call->asked) {
		/* An answer can take long, so the call moves out of the way of newer ones. */
		table_remove(&outcomes->recent, STR_KEY(event->request));
		remember(&outcomes->asked, ASKED_MAX, event->request, call);
		call->asked = true;
		if (!call->afterwards)
			call->outcome = OUTCOME_HELD;
	} else if (event->op == OP_PROCEED) {
		if (call->outcome == OUTCOME_APPROVED)
			call->outcome = OUTCOME_DONE;
	} else if (op_info[event->op].answers) {
		call_take_answer(call, event);
	}
	return call;
}

struct call_outcome *outcomes_add(struct outcomes *outcomes, const struct event *event)
{
	struct call_outcome *call;

	outcomes->before = OUTCOME_NONE;
	if (event->kind == KIND_APPROVAL)
		return add_approval(outcomes, event);
	if (!kind_info[event->kind].is_scored)
		return NULL;
	if (event->gate && event->id && event->stored.complete == FLAG_FALSE &&
	    (call = call_reopen(outcomes, event)))
		return call;
	/* Rules are tried on a result and on usage too, so they can have requests of their own. */
	call = call_open(outcomes, event);
	if (event->snapshot == FLAG_TRUE && call->outcome == OUTCOME_DONE)
		call->saving_thread = thread_of(event);
	if (event->kind != KIND_RESULT)
		return kind_info[event->kind].is_call ? call : NULL;
	if (event->ref)
		call = call_find(outcomes, event->ref);
	else
		call = connect_find(&outcomes->recent, address_of(event)) ?:
			       connect_find(&outcomes->asked, address_of(event));
	if (call) {
		outcomes->before = call->outcome;
		call_take_result(call, event);
	}
	return call;
}

const struct call_outcome *outcomes_keep(struct outcomes *outcomes, const struct event *event)
{
	struct call_outcome *call = call_find(outcomes, event->id);

	if (!call) {
		call = xalloc(sizeof(*call));
		call_take_result(call, event);
	}
	if (!call->kept)
		*ARRAY_PUSH(outcomes->kept, outcomes->kept_count) = call;
	call->kept = true;
	return call;
}

void outcomes_free(struct outcomes *outcomes)
{
	table_free(&outcomes->recent, call_release);
	table_free(&outcomes->asked, call_release);
	for (size_t i = 0; i < outcomes->kept_count; i++)
		call_free(outcomes->kept[i]);
	free(outcomes->kept);
	*outcomes = (struct outcomes){ 0 };
}

void outcome_to_json(struct buf *json, const struct call_outcome *call)
{
	if (!call->outcome && !call->asked)
		return;
	json_open(json, "outcome");
	json_str(json, "state", outcome_names[call->outcome]);
	json_str(json, "result", call->result[0] ? call->result : NULL);
	if (call->asked)
		json_str(json, "asked", call->afterwards ? "afterwards" : "before");
	if (call->answer.op) {
		json_str(json, "answer", op_names[call->answer.op]);
		json_time(json, "answered", call->answer.time);
		json_str(json, "by", call->answer.by);
		json_str(json, "reason", call->answer.reason);
		json_str(json, "scope", call->answer.scope);
		json_str(json, "for", call->answer.duration);
	}
	json_close(json);
}

void outcome_describe(struct buf *out, const struct call_outcome *call)
{
	static const char *const states[] = {
		[OUTCOME_NONE] = "measured", [OUTCOME_DONE] = "happened",
		[OUTCOME_FAILED] = "failed", [OUTCOME_REFUSED] = "did not happen",
		[OUTCOME_HELD] = "held",     [OUTCOME_APPROVED] = "not seen to run",
	};
	AUTO(buf_free) struct buf words = { 0 };

	buf_add_str(&words, states[call->outcome]);
	if (call->outcome == OUTCOME_FAILED)
		buf_printf(&words, " with %s", call->result);
	if (call->answer.op == OP_APPROVE)
		buf_printf(&words, "; %s", call->afterwards ? "accepted afterwards" : "approved");
	else if (call->answer.op && call->afterwards)
		buf_add_str(&words, "; the sandbox was suspended afterwards");
	else if (call->answer.op)
		buf_printf(&words, "; %s", call->answer.op == OP_DENY ? "refused" : "timed out");
	else if (call->asked)
		buf_add_str(&words, "; no answer");
	if (call->answer.by && call->answer.op != OP_TIMEOUT)
		buf_printf(&words, " by %s", call->answer.by);
	if (call->answer.duration)
		buf_printf(&words, ", with a grant (%s, for %s)", call->answer.scope,
			   call->answer.duration);
	text_add_visible(out, words.data, words.len);
}
