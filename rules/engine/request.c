#include "rules/engine/request.h"

#include "common/base/text.h"
#include "rules/engine/stored.h"

#define RETRY_WINDOW (30 * NS_PER_SEC)
/* A caller that waited this long may have given up, and one that has not come back since has. */
#define PATIENCE NS_PER_SEC

static void request_free(struct request *request)
{
	arena_free(&request->arena);
	free(request);
}

/* Drops the oldest of the open or of the answered ones, until there is room for one more. */
static void requests_make_room(struct requests *requests, bool open, size_t max)
{
	struct request **link = &requests->oldest;
	size_t count = 0;

	for (const struct request *request = *link; request; request = request->next)
		count += (request->answer == ANSWER_OPEN) == open;
	while (*link && count >= max) {
		struct request *request = *link;

		if ((request->answer == ANSWER_OPEN) != open) {
			link = &request->next;
			continue;
		}
		*link = request->next;
		request_free(request);
		requests->open -= open;
		count--;
	}
}

static struct request *request_append(struct requests *requests, const struct event *event)
{
	AUTO(buf_free) struct buf key = { 0 };
	struct request *request = xalloc(sizeof(*request)), **link = &requests->oldest;

	action_key(&key, event);
	request->view.event = event_copy(&request->arena, event);
	request->key = strlist_copy(&request->arena, strlist_of(&key));
	request->added = arena_alloc(&request->arena, (event->finding_count + 1) * sizeof(int64_t));
	request->by = "";
	while (*link)
		link = &(*link)->next;
	*link = request;
	return request;
}

struct request *request_open(struct requests *requests, const struct event *event,
			     const int64_t *added, int64_t now, int64_t expires, const char *why)
{
	struct request *request;

	requests_make_room(requests, true, REQUESTS_OPEN_MAX);
	request = request_append(requests, event);
	memcpy(request->added, added, event->finding_count * sizeof(*added));
	request->view.expires = expires;
	request->opened = now;
	request->why = arena_strdup(&request->arena, why);
	requests->open++;
	return request;
}

void request_close(struct requests *requests, struct request *request, enum answer answer,
		   int64_t now, const char *by, const char *why)
{
	requests_make_room(requests, false, REQUESTS_ANSWERED_MAX);
	requests->open--;
	request->answer = answer;
	request->answered = now;
	request->by = arena_strdup(&request->arena, by ? by : "");
	if (why)
		request->why = arena_strdup(&request->arena, why);
}

struct request *request_find(const struct requests *requests, const char *id)
{
	int64_t seq = 0;

	if (!id || !requests->oldest)
		return NULL;
	if (int_parse(id, &seq))
		seq = 0;
	for (struct request *request = requests->oldest; request; request = request->next)
		if (streq(request->view.event->id, id) || (seq && request->view.event->seq == seq))
			return request;
	return NULL;
}

static bool key_equal(struct strlist a, struct strlist b)
{
	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

/* A host's name may have been learnt since the first attempt, so a connect goes by its address. */
static bool is_same_call(const struct request *request, const struct event *call)
{
	const struct event *held = request->view.event;
	AUTO(buf_free) struct buf held_key = { 0 }, key = { 0 };

	if (held->thread != call->thread || held->kind != call->kind)
		return false;
	/* But one connection can ask for several names. */
	if (call->kind == KIND_CONNECT &&
	    (event_is_from_bytes(held) || event_is_from_bytes(call) || !call->net.ip) &&
	    (held->net.named_by != call->net.named_by || !streq(held->net.host, call->net.host) ||
	     !streq(held->net.via, call->net.via)))
		return false;
	if (call->kind == KIND_CONNECT)
		return streq(held->net.ip, call->net.ip) && streq(held->net.path, call->net.path) &&
		       held->net.port.value == call->net.port.value;
	call_key(&held_key, held);
	call_key(&key, call);
	return key_equal(strlist_of(&held_key), strlist_of(&key));
}

const struct request *request_of_call(const struct requests *requests, const struct event *call)
{
	const struct request *newest = NULL;

	for (struct request *request = requests->oldest; request; request = request->next)
		if (request->holds_call && !request->completed && !request->caller_gone &&
		    is_same_call(request, call))
			newest = request;
	return newest;
}

const struct request *request_next_to_expire(const struct requests *requests)
{
	const struct request *first = NULL;

	for (struct request *request = requests->oldest; request; request = request->next)
		if (request->answer == ANSWER_OPEN && request->view.expires &&
		    (!first || request->view.expires < first->view.expires))
			first = request;
	return first;
}

const struct finding *request_finding(const struct request *request, const char *rule)
{
	const struct event *event = request->view.event;

	for (size_t i = 0; i < event->finding_count; i++)
		if (event->findings[i].shadow != FLAG_TRUE && streq(event->findings[i].rule, rule))
			return &event->findings[i];
	return NULL;
}

bool requests_ask_about(const struct requests *requests, const char *rule)
{
	for (struct request *request = requests->oldest; request; request = request->next) {
		const struct finding *finding;

		if (request->answer != ANSWER_OPEN || request->holds_call)
			continue;
		finding = request_finding(request, rule);
		if (finding && finding->action == ACTION_PAUSE)
			return true;
	}
	return false;
}

static bool caller_may_have_given_up(const struct request *request, int64_t now)
{
	/* A client with a deadline completes the connect, drops it, and makes new ones. */
	if (request->view.event->kind == KIND_CONNECT &&
	    request->answered - request->opened >= PATIENCE)
		return true;
	if (request->retried)
		return false;
	if (request->completed)
		return request->caller_killed;
	return request->caller_gone || now - request->answered >= PATIENCE;
}

struct request *request_covering_retry(const struct requests *requests, struct strlist key,
				       int64_t now)
{
	for (struct request *request = requests->oldest; request; request = request->next)
		if (request->answer == ANSWER_APPROVED && request->holds_call &&
		    now - request->answered <= RETRY_WINDOW && key_equal(request->key, key) &&
		    caller_may_have_given_up(request, now))
			return request;
	return NULL;
}

const struct request *request_covering_interpreter(const struct requests *requests,
						   struct strlist key, int64_t pid, int64_t now)
{
	const struct request *newest = NULL;

	for (struct request *request = requests->oldest; request; request = request->next) {
		const struct process *caller = request->view.event->process;

		if (request->answer != ANSWER_APPROVED || !action_continues(request->key, key))
			continue;
		if (request->retried ? now - request->answered <= RETRY_WINDOW :
				       caller && caller->pid == pid && !request->caller_gone)
			newest = request;
	}
	return newest;
}

const struct request *request_covering_truncate(const struct requests *requests,
						const struct event *call, struct strlist key,
						int64_t now)
{
	if (!streq(call->file.change, "truncate") || !call->process)
		return NULL;
	for (const struct request *request = requests->oldest; request; request = request->next) {
		const struct event *opening = request->view.event;

		if (request->answer == ANSWER_APPROVED && opening->kind == KIND_OPEN &&
		    opening->process && opening->process->pid == call->process->pid &&
		    !request->caller_gone && now - request->answered <= RETRY_WINDOW &&
		    key_equal(request->key, key))
			return request;
	}
	return NULL;
}

void requests_note_exit(struct requests *requests, const struct process *process)
{
	for (struct request *request = requests->oldest; request; request = request->next) {
		const struct process *caller = request->view.event->process;

		if (!caller || request->caller_gone || caller->pid != process->pid)
			continue;
		request->caller_gone = true;
		request->caller_killed = process->signal;
	}
}

void requests_free(struct requests *requests)
{
	while (requests->oldest) {
		struct request *request = requests->oldest;

		requests->oldest = request->next;
		request_free(request);
	}
}

static void request_save(const struct request *request, struct buf *out)
{
	event_pack(out, request->view.event);
	for (size_t i = 0; i < request->view.event->finding_count; i++)
		save_int(out, request->added[i]);
	save_int(out, request->view.expires);
	save_int(out, request->opened);
	save_int(out, request->answered);
	save_int(out, request->answer);
	save_str(out, request->by);
	save_str(out, request->why);
	save_int(out, request->holds_call);
	save_int(out, request->completed);
	save_int(out, request->caller_gone);
	save_int(out, request->caller_killed);
	save_int(out, request->retried);
}

void requests_save(const struct requests *requests, struct buf *out)
{
	size_t count = 0;

	for (struct request *request = requests->oldest; request; request = request->next)
		count++;
	buf_add_varint(out, count);
	for (struct request *request = requests->oldest; request; request = request->next)
		request_save(request, out);
}

static bool findings_have_rules(const struct event *event)
{
	for (size_t i = 0; i < event->finding_count; i++)
		if (!event->findings[i].rule)
			return false;
	return true;
}

static void request_load(struct requests *requests, struct cursor *in)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct event event = { 0 };
	struct request *request;

	if (event_unpack(&arena, in, &event) || !findings_have_rules(&event)) {
		in->bad = true;
		return;
	}
	request = request_append(requests, &event);
	for (size_t i = 0; i < event.finding_count; i++)
		request->added[i] = load_int(in, INT64_MAX);
	request->view.expires = load_int(in, INT64_MAX);
	request->opened = load_int(in, INT64_MAX);
	request->answered = load_int(in, INT64_MAX);
	request->answer = (enum answer)load_int(in, ANSWER_COUNT - 1);
	request->by = arena_strdup(&request->arena, load_str(in));
	request->why = arena_strdup(&request->arena, load_str(in));
	request->holds_call = load_int(in, 1);
	request->completed = load_int(in, 1);
	request->caller_gone = load_int(in, 1);
	request->caller_killed = load_int(in, 1);
	request->retried = load_int(in, 1);
	requests->open += request->answer == ANSWER_OPEN;
}

void requests_load(struct requests *requests, struct cursor *in)
{
	size_t left = load_count(in, REQUESTS_OPEN_MAX + REQUESTS_ANSWERED_MAX);

	for (; left && !in->bad; left--)
		request_load(requests, in);
}
