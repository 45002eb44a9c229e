#include "dashboards/console/live.h"

#include "analysis/outcome.h"
#include "analysis/overview.h"
#include "common/base/text.h"
#include "common/protocol/control.h"

#define REPLY_TIMEOUT_MS 30000
#define SIGN_OF_LIFE_MS 2500 /* after which the page says that the collector does not answer */
#define WAIT_SLICE_MS 100

static int ask(struct exchange *exchange, const struct message *message, int timeout_ms,
	       cJSON **out)
{
	AUTO(control_close) struct control *control = NULL;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	struct error *err = &exchange->error;
	int code = -ETIMEDOUT;

	if (control_connect(exchange->console->state, &control, err))
		return -ECONNREFUSED;
	message_encode(&request, message);
	if (control_send(control, request.data, NULL, 0, err))
		return -ETIMEDOUT;
	/* In slices, since a collector that is stopping waits for this process and answers nothing.
	 */
	for (int waited = 0; code == -ETIMEDOUT && waited < timeout_ms; waited += WAIT_SLICE_MS) {
		code = control_receive(control, WAIT_SLICE_MS, &reply, err);
		if (code == -ETIMEDOUT && exchange->console->stopping)
			break;
	}
	if (code)
		return -ETIMEDOUT;
	if (!json_get_bool(reply, "ok"))
		return control_check(reply, err);
	if (out)
		*out = MOVE(reply);
	return 0;
}

int live_ask(struct exchange *exchange, enum message_type type, cJSON **reply)
{
	return ask(exchange, &(struct message){ .type = type }, REPLY_TIMEOUT_MS, reply);
}

/*
 * Of all, or of the one that the path names. Without a collector, a standalone console has empty
 * lists; the collector's own has a fault.
 */
static int ask_list(struct exchange *exchange, enum message_type type, cJSON **reply)
{
	const struct message question = { .type = type, .id = exchange->id };
	int code = ask(exchange, &question, REPLY_TIMEOUT_MS, reply);

	return code == -ECONNREFUSED && exchange->console->standalone ? 0 : code;
}

/* A collector makes its keys beside the journal. Where they are missing, none has run or will. */
static bool is_copy(const char *path)
{
	AUTO(free) char *keys = xprintf("%s/keys", path);
	AUTO(reader_close) struct reader *reader = NULL;

	return access(keys, F_OK) && !reader_open(path, NULL, &reader, NULL);
}

/* One reply has the collector's state and its requests, so that the page cannot mix two moments. */
int live_session(struct exchange *exchange)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const struct message question = { .type = MESSAGE_PENDING, .ids = true };
	int code = ask(exchange, &question, SIGN_OF_LIFE_MS, &reply);
	const struct console *console = exchange->console;
	struct buf *out = &exchange->out;
	const cJSON *request;

	json_open(out, NULL);
	token_describe(out, &exchange->caller);
	json_str(out, "version", CGWARDEN_VERSION);
	json_bool(out, "live", !code);
	if (!code) {
		json_str(out, "collector", "live");
		json_open_array(out, "requests");
		cJSON_ArrayForEach(request, json_get(reply, "requests"))
			json_str(out, NULL, json_get_str(request, "id"));
		json_close_array(out);
	} else if (code != -ECONNREFUSED) {
		json_str(out, "collector", "silent");
	} else if (console->standalone && is_copy(console->state)) {
		json_str(out, "collector", "none");
	} else {
		json_str(out, "collector", "stopped");
		json_int(out, "unanswered", overview_count_unanswered(console->overview));
	}
	json_time(out, "time", clock_wall_ns());
	json_close(out);
	return 0;
}

static void add_members(struct buf *out, const cJSON *object)
{
	const cJSON *member;

	cJSON_ArrayForEach(member, object)
		json_value(out, member->string, member);
}

static void add_sandbox(struct exchange *exchange, const cJSON *sandbox)
{
	json_open(&exchange->out, NULL);
	add_members(&exchange->out, sandbox);
	overview_add_history(exchange->console->overview, json_get_str(sandbox, "id") ?: "",
			     &exchange->out);
	json_close(&exchange->out);
}

int live_sandboxes(struct exchange *exchange)
{
	const char *all = exchange_parameter(exchange, "all");
	struct overview *overview = exchange->console->overview;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf listed = { 0 };
	const cJSON *sandbox;
	int code = ask_list(exchange, MESSAGE_PS, &reply);

	if (code)
		return code;
	overview_update(overview);
	json_open_array(&exchange->out, NULL);
	cJSON_ArrayForEach(sandbox, json_get(reply, "sandboxes")) {
		add_sandbox(exchange, sandbox);
		strlist_add(&listed, json_get_str(sandbox, "id") ?: "");
	}
	if (!reply || streq(all, "true"))
		overview_add_sandboxes(overview, strlist_of(&listed), &exchange->out);
	json_close_array(&exchange->out);
	return 0;
}

int live_sandbox(struct exchange *exchange)
{
	struct overview *overview = exchange->console->overview;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *sandbox;
	int code = ask_list(exchange, MESSAGE_PS, &reply);

	if (code)
		return code;
	overview_update(overview);
	cJSON_ArrayForEach(sandbox, json_get(reply, "sandboxes")) {
		if (streq(json_get_str(sandbox, "id"), exchange->id) ||
		    streq(json_get_str(sandbox, "name"), exchange->id)) {
			add_sandbox(exchange, sandbox);
			return 0;
		}
	}
	if (!overview_get_sandbox(overview, exchange->id, &exchange->out))
		return error_set(&exchange->error, -ENOENT, "no sandbox \"%s\"", exchange->id);
	return 0;
}

static void add_request(struct buf *out, const cJSON *request)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct event about = { 0 };

	json_open(out, NULL);
	add_members(out, request);
	if (!event_from_value(&arena, json_get(request, "event"), &about, NULL)) {
		bool holds = outcome_request_holds(&about);

		outcome_to_json(out,
				&(struct call_outcome){
					.outcome = holds ? OUTCOME_HELD : outcome_of_record(&about),
					.asked = true,
					.afterwards = !holds });
	}
	json_close(out);
}

int live_requests(struct exchange *exchange)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *request;
	int code = ask_list(exchange, MESSAGE_PENDING, &reply);

	json_open_array(&exchange->out, NULL);
	cJSON_ArrayForEach(request, json_get(reply, "requests"))
		add_request(&exchange->out, request);
	json_close_array(&exchange->out);
	return code;
}

int live_request(struct exchange *exchange)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const struct message question = { .type = MESSAGE_PENDING, .id = exchange->id };
	struct error *err = &exchange->error;
	const cJSON *request;
	int code = ask(exchange, &question, REPLY_TIMEOUT_MS, &reply);

	if (code && code != -ECONNREFUSED)
		return code;
	cJSON_ArrayForEach(request, json_get(reply, "requests")) {
		if (streq(json_get_str(request, "id"), exchange->id)) {
			add_request(&exchange->out, request);
			return 0;
		}
	}
	live_ask(exchange, MESSAGE_SYNC, NULL);
	switch (overview_get_answer(exchange->console->overview, exchange->id, NULL,
				    &exchange->out)) {
	case FATE_ANSWERED:
		return 0;
	case FATE_UNREAD:
		return error_set(err, -EBUSY, "the journal is still being read; try again");
	case FATE_ENDED:
		return error_set(err, -ENOENT, "this request got no answer: its sandbox has ended");
	case FATE_UNANSWERED:
		if (code)
			return error_set(
				err, code,
				"this request has no answer yet, and no collector is running");
		return error_set(err, -ENOENT, "the collector no longer has this request open");
	default:
		return error_set(err, -ENOENT,
				 "no request \"%s\" is open or among the last 500; check its id",
				 exchange->id);
	}
}

/* Keys match in any case. An empty string, as a form's empty field sends, is the same as none. */
static const char *body_text(const cJSON *body, const char *key)
{
	const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(body, key));

	return text && *text ? text : NULL;
}

/*
 * An unknown member is refused, since a misspelt "for" would change what is granted. "by" is passed
 * over: the token alone says who acts.
 */
static int body_check(const cJSON *body, const char *const *keys, struct error *err)
{
	const cJSON *member;

	if (streq(keys[0], "justified") && !cJSON_IsBool(json_get(body, keys[0])))
		return error_set(err, -EINVAL, "the body needs \"justified\": true or false");
	cJSON_ArrayForEach(member, body) {
		int index = word_index(member->string, keys);

		if (streq(member->string, "by") || cJSON_IsNull(member))
			continue;
		if (index < 0) {
			word_unknown(err, "member", member->string, keys);
			return -EINVAL;
		}
		if (!streq(keys[index], "justified") && !cJSON_IsString(member))
			return error_set(err, -EINVAL, "\"%s\" must be a string", keys[index]);
	}
	return 0;
}

/* Completes the order from the route, the token and the body's keys, and passes it on. */
static int give_order(struct exchange *exchange, struct message order, const char *const *keys)
{
	AUTO(cJSON_Delete) cJSON *body = NULL;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	int code = exchange_parse_body(exchange, &body) ?: body_check(body, keys, &exchange->error);

	if (code)
		return code;
	order.type = exchange->route->order;
	order.by = exchange->caller.name;
	order.scope = body_text(body, "scope");
	order.duration = body_text(body, "for");
	order.reason = body_text(body, "reason");
	order.justified = json_get_bool(body, "justified");
	code = ask(exchange, &order, REPLY_TIMEOUT_MS, &reply);
	if (code == -ECONNREFUSED && exchange->console->standalone)
		return error_set(&exchange->error, -EPERM,
				 "this console is read-only: no collector runs on its journal");
	if (code == -ETIMEDOUT)
		return error_set(
			&exchange->error, code,
			"the collector has not confirmed this, but may still carry it out");
	if (code)
		return code;
	json_open(&exchange->out, NULL);
	json_bool(&exchange->out, "ok", true);
	json_str(&exchange->out, "by", exchange->caller.name);
	if (json_get(reply, "needed")) {
		json_value(&exchange->out, "needed", json_get(reply, "needed"));
		json_value(&exchange->out, "approvers", json_get(reply, "approvers"));
	}
	json_close(&exchange->out);
	return 0;
}

static const char *const reason_only[] = { "reason", NULL };

int live_answer(struct exchange *exchange)
{
	static const char *const grant[] = { "scope", "for", "reason", NULL };
	int code = give_order(exchange, (struct message){ .id = exchange->id },
			      exchange->route->order == MESSAGE_APPROVE ? grant : reason_only);
	struct error said;

	if (code != -EALREADY && code != -ENOENT)
		return code;
	/* The collector forgets a request with its sandbox; the journal still knows who won. */
	said = exchange->error;
	live_ask(exchange, MESSAGE_SYNC, NULL);
	exchange->error = said;
	if (overview_get_answer(exchange->console->overview, exchange->id, &exchange->error,
				&exchange->out) == FATE_ANSWERED)
		return -EALREADY;
	return code;
}

int live_command(struct exchange *exchange)
{
	return give_order(exchange, (struct message){ .sandbox = exchange->id }, reason_only);
}

int live_annotate(struct exchange *exchange)
{
	static const char *const keys[] = { "justified", "reason", NULL };
	AUTO(follower_close) struct follower lookup = { .path = exchange->console->state };
	const struct event *marked;

	live_ask(exchange, MESSAGE_SYNC, NULL);
	marked = follower_find_findings(&lookup, exchange->id);
	if (!marked)
		return error_set(&exchange->error, -ENOENT, "no record \"%s\" with findings",
				 exchange->id);
	/* The collector may have forgotten the sandbox, and the mark must name it. */
	return give_order(exchange,
			  (struct message){ .id = exchange->id, .about = marked->sandbox }, keys);
}
