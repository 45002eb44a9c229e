#include "sandbox-hooks/run/notices.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/text.h"
#include "common/protocol/message.h"

void notices_say(struct notices *notices, const char *fmt, ...)
{
	struct error line;
	va_list args;

	va_start(args, fmt);
	vsnprintf(line.text, sizeof(line.text), fmt, args);
	va_end(args);
	if (notices->unsaid.len < NOTICES_UNSAID_MAX)
		strlist_add(&notices->unsaid, line.text);
	else
		notices->dropped++;
}

static const char *member(const cJSON *notice, const char *key)
{
	const char *text = json_get_str(notice, key);

	return text ? text : "";
}

static void take_request(struct notices *notices, const cJSON *notice)
{
	const cJSON *request = json_get(notice, "request");
	const char *id = json_get_str(request, "id");
	AUTO(buf_free) struct buf summary = { 0 };

	if (!id)
		return;
	if (!notices->requests)
		notices->requests = cJSON_CreateArray();
	cJSON_AddItemToArray(notices->requests, cJSON_Duplicate(request, true));
	if (notices->prompts)
		return;
	request_summarise(request, &summary);
	if (json_get(request, "needed"))
		buf_add_str(&summary, "; it needs ");
	request_tally(request, &summary);
	notices_say(notices, "held: %s; %s with \"cgwarden approve %s\" or deny", summary.data,
		    notices->may_only_refuse ? "an administrator can answer" : "answer", id);
}

/* The open request that the notice is about, or NULL. */
static cJSON *request_of(const struct notices *notices, const cJSON *notice)
{
	cJSON *request;

	cJSON_ArrayForEach(request, notices->requests)
		if (streq(json_get_str(request, "id"), member(notice, "id")))
			break;
	return request;
}

static void take_vote(struct notices *notices, const cJSON *notice)
{
	const cJSON *counted = json_get(notice, "request");
	cJSON *request = request_of(notices, notice);
	AUTO(buf_free) struct buf tally = { 0 };

	if (!request || !request_tally(counted, &tally))
		return;
	cJSON_ReplaceItemViaPointer(notices->requests, request, cJSON_Duplicate(counted, true));
	notices->question_changed = true;
	if (!notices->prompts)
		notices_say(notices, "still held: it needs %s", tally.data);
}

static void take_answer(struct notices *notices, const cJSON *notice)
{
	AUTO(buf_free) struct buf summary = { 0 };
	const char *by = member(notice, "by");
	cJSON *request = request_of(notices, notice);

	if (!request)
		return;
	request_summarise(request, &summary);
	/* A refusal has a line of its own. */
	if (skip_prefix(member(notice, "answer"), "approve"))
		notices_say(notices, "approved%s%s: %s", *by ? " by " : "", by, summary.data);
	cJSON_Delete(cJSON_DetachItemViaPointer(notices->requests, request));
}

static void take_refusal(struct notices *notices, const cJSON *notice)
{
	const char *text = member(notice, "text");
	uint64_t hash = hash_bytes(text, strlen(text), 0);
	int64_t now = clock_monotonic_ns();

	refusals_add(notices->refusals, text);
	/* A shell that is refused a program tries it again under each other name in PATH. */
	if (hash == notices->last_refusal && now - notices->last_refusal_at < NS_PER_SEC)
		return;
	notices->last_refusal = hash;
	notices->last_refusal_at = now;
	notices_say(notices, "%s", text);
}

static void take_state(struct notices *notices, const cJSON *notice)
{
	const char *state = member(notice, "state"), *text = member(notice, "text");
	bool was_suspended = notices->suspension;
	/* A person's order or a timeout names the state itself: "killed by root". */
	const char *lead = skip_prefix(text, state) ? "" : state;
	const char *colon = *lead && *text ? ": " : "";

	free(MOVE(notices->suspension));
	if (streq(state, "suspended")) {
		notices->suspension = xstrdup(text);
		notices_say(notices, "%s%s%s; \"cgwarden resume %s\" or kill it", lead, colon, text,
			    notices->sandbox_name);
	} else if (streq(state, "killed") || (streq(state, "throttled") && !notices->throttled)) {
		notices_say(notices, "%s%s%s", lead, colon, text);
	} else if (was_suspended) {
		notices_say(notices, "resumed");
	}
	if (streq(state, "throttled") || streq(state, "running"))
		notices->throttled = streq(state, "throttled");
	if (streq(state, "killed"))
		notices_forget(notices);
}

static void take_line(struct notices *notices, const cJSON *notice)
{
	notices_say(notices, "%s", member(notice, "text"));
}

static void take_end(struct notices *notices, UNUSED const cJSON *notice)
{
	notices_forget(notices);
	notices->ended = true;
}

void notices_take(void *context, const cJSON *notice)
{
	static void (*const takers[])(struct notices *, const cJSON *) = {
		[NOTICE_REQUEST] = take_request, [NOTICE_ANSWERED] = take_answer,
		[NOTICE_REFUSED] = take_refusal, [NOTICE_STATE] = take_state,
		[NOTICE_SAY] = take_line,	 [NOTICE_END] = take_end,
		[NOTICE_VOTE] = take_vote,
	};
	/* A later collector may send kinds that this run does not know. */
	int type = word_index(member(notice, "notice"), notice_names);

	if (type >= 0 && (size_t)type < ARRAY_SIZE(takers))
		takers[type](context, notice);
}

const struct question *notices_question(const struct notices *notices, struct question *question)
{
	int open = cJSON_GetArraySize(notices->requests);

	*question = (struct question){
		.request = cJSON_GetArrayItem(notices->requests, 0),
		.sandbox_id = notices->sandbox_id,
		.sandbox_name = notices->sandbox_name,
		.suspension = notices->suspension,
		.may_only_refuse = notices->may_only_refuse,
		.others = MAX(open - 1, 0),
	};
	return open || notices->suspension ? question : NULL;
}

void notices_forget(struct notices *notices)
{
	cJSON_Delete(MOVE(notices->requests));
	free(MOVE(notices->suspension));
}

void notices_free(struct notices *notices)
{
	notices_forget(notices);
	free(notices->sandbox_id);
	free(notices->sandbox_name);
	buf_free(&notices->unsaid);
}
