/* The routes that go to the collector: what is open now, and people's orders. */
#include "analysis/follow.h"
#include "analysis/overview.h"
#include "common/base/text.h"
#include "common/protocol/control.h"
#include "dashboards/console/server.h"

#define REPLY_TIMEOUT_MS 30000

static int ask(struct exchange *exchange, const char *request, cJSON **out)
{
	AUTO(control_close) struct control *control = NULL;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	struct error *err = &exchange->error;

	if (control_connect(exchange->console->state, &control, err) ||
	    control_send(control, request, NULL, 0, err) ||
	    control_receive(control, REPLY_TIMEOUT_MS, &reply, err))
		return -ECONNREFUSED;
	if (!json_get_bool(reply, "ok"))
		return control_check(reply, err);
	if (out)
		*out = MOVE(reply);
	return 0;
}

int live_ask(struct exchange *exchange, const char *op, cJSON **reply)
{
	AUTO(free) char *request = xprintf("{\"op\":\"%s\"}", op);

	return ask(exchange, request, reply);
}

/* Without a collector, a standalone console has empty lists; the collector's own has a fault. */
static int ask_list(struct exchange *exchange, const char *op, cJSON **reply)
{
	int code = live_ask(exchange, op, reply);

	return code == -ECONNREFUSED && exchange->console->standalone ? 0 : code;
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
	const char *all =
		MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, "all");
	struct overview *overview = exchange->console->overview;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf listed = { 0 };
	const cJSON *sandbox;
	int code = ask_list(exchange, "ps", &reply);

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
	int code = ask_list(exchange, "ps", &reply);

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

int live_requests(struct exchange *exchange)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *request;
	int code = ask_list(exchange, "pending", &reply);

	json_open_array(&exchange->out, NULL);
	cJSON_ArrayForEach(request, json_get(reply, "requests"))
		json_value(&exchange->out, NULL, request);
	json_close_array(&exchange->out);
	return code;
}

int live_request(struct exchange *exchange)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *request;
	int code = ask_list(exchange, "pending", &reply);

	if (code)
		return code;
	cJSON_ArrayForEach(request, json_get(reply, "requests")) {
		if (streq(json_get_str(request, "id"), exchange->id)) {
			json_value(&exchange->out, NULL, request);
			return 0;
		}
	}
	live_ask(exchange, "sync", NULL);
	if (!overview_get_answer(exchange->console->overview, exchange->id, NULL, &exchange->out))
		return error_set(&exchange->error, -ENOENT, "no request \"%s\"", exchange->id);
	return 0;
}

/*
 * Copies the body's members into the order. An unknown one is refused, since a misspelt "for" would
 * change what is granted. "by" is dropped: the token alone says who acts.
 */
static int add_body(struct exchange *exchange, const char *const *keys, struct buf *order)
{
	const char *text = buf_str(&exchange->body);
	AUTO(cJSON_Delete) cJSON *body = NULL;
	struct error *err = &exchange->error;
	const cJSON *member;

	if (strspn(text, " \t\r\n") < exchange->body.len &&
	    (json_parse(text, exchange->body.len, &body, NULL) || !cJSON_IsObject(body)))
		return error_set(
			err, -EINVAL,
			"the body must be empty or a JSON object, as in {\"reason\":\"...\"}");
	if (streq(keys[0], "justified") && !cJSON_IsBool(json_get(body, keys[0])))
		return error_set(err, -EINVAL, "the body needs \"justified\": true or false");
	cJSON_ArrayForEach(member, body) {
		int index = word_index(member->string, keys);
		bool flag = index >= 0 && streq(keys[index], "justified");

		if (streq(member->string, "by") || cJSON_IsNull(member))
			continue;
		if (index < 0) {
			word_unknown(err, "member", member->string, keys);
			return -EINVAL;
		}
		if (flag ? !cJSON_IsBool(member) : !cJSON_IsString(member))
			return error_set(err, -EINVAL, "\"%s\" must be %s", keys[index],
					 flag ? "true or false" : "a string");
		if (flag || member->valuestring[0])
			json_value(order, keys[index], member);
	}
	return 0;
}

/* Passes the route's op on to the collector, with the path's id under the key target. */
static int give_order(struct exchange *exchange, const char *target, const char *const *keys)
{
	AUTO(buf_free) struct buf order = { 0 };
	int code;

	json_open(&order, NULL);
	json_str(&order, "op", exchange->route->op);
	json_str(&order, target, exchange->id);
	json_str(&order, "by", exchange->caller.name);
	code = add_body(exchange, keys, &order);
	json_close(&order);
	if (!code)
		code = ask(exchange, order.data, NULL);
	if (code == -ECONNREFUSED && exchange->console->standalone)
		return error_set(&exchange->error, -EPERM,
				 "this console is read-only: no collector runs on its journal");
	if (code)
		return code;
	json_open(&exchange->out, NULL);
	json_bool(&exchange->out, "ok", true);
	json_str(&exchange->out, "by", exchange->caller.name);
	json_close(&exchange->out);
	return 0;
}

static const char *const reason_only[] = { "reason", NULL };

int live_answer(struct exchange *exchange)
{
	static const char *const grant[] = { "scope", "for", "reason", NULL };
	int code = give_order(exchange, "id",
			      streq(exchange->route->op, "approve") ? grant : reason_only);
	struct error said;

	if (code != -EALREADY && code != -ENOENT)
		return code;
	/* The collector forgets a request with its sandbox; the journal still knows who won. */
	said = exchange->error;
	live_ask(exchange, "sync", NULL);
	exchange->error = said;
	if (overview_get_answer(exchange->console->overview, exchange->id, &exchange->error,
				&exchange->out))
		return -EALREADY;
	return code;
}

int live_command(struct exchange *exchange)
{
	return give_order(exchange, "sandbox", reason_only);
}

int live_annotate(struct exchange *exchange)
{
	static const char *const keys[] = { "justified", "reason", NULL };
	AUTO(follower_close) struct follower lookup = { .path = exchange->console->state };

	live_ask(exchange, "sync", NULL);
	if (!follower_find_findings(&lookup, exchange->id))
		return error_set(&exchange->error, -ENOENT, "no record \"%s\" with findings",
				 exchange->id);
	return give_order(exchange, "id", keys);
}
