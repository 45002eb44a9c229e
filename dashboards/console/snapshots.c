#include "dashboards/console/snapshots.h"

#include "common/base/text.h"
#include "common/protocol/snapshot_client.h"
#include "dashboards/console/guard.h"

#define CHANGES_MAX 2000
#define PATCHES_MAX 20

struct job {
	struct exchange *exchange;
	struct buf items; /* JSON values with commas between */
};

static bool job_is_wanted(void *context)
{
	const struct cancel *cancel = &((struct job *)context)->exchange->cancel;

	return cancel->is_wanted(cancel->context);
}

static void job_take_item(void *context, const cJSON *item)
{
	if (!json_get(item, "progress"))
		json_value(&((struct job *)context)->items, NULL, item);
}

static void request_begin(const struct exchange *exchange, const char *op, struct buf *request)
{
	json_open(request, NULL);
	json_str(request, "op", op);
	json_str(request, "sandbox", exchange->id);
	json_str(request, "by", exchange->caller.name);
}

/* Answers with the members of the worker's result, and with its items under items_key. */
static int request_run(struct exchange *exchange, struct buf *request, const char *items_key)
{
	AUTO(cJSON_Delete) cJSON *result = NULL;
	struct job job = { .exchange = exchange };
	struct buf *out = &exchange->out;
	const cJSON *member;
	int code;

	json_close(request);
	code = snapshot_ask_while(exchange->console->state, request->data, job_is_wanted,
				  job_take_item, &job, &result, &exchange->error);
	if (!code) {
		json_open(out, NULL);
		cJSON_ArrayForEach(member, result)
			json_value(out, member->string, member);
		json_open_array(out, items_key);
		buf_add_str(out, buf_str(&job.items));
		json_close_array(out);
		json_close(out);
	}
	buf_free(&job.items);
	if (code == -ECONNREFUSED)
		return error_set(
			&exchange->error, code,
			"the console reaches snapshots through a collector, and none is running; \"cgwarden diff\" and \"cgwarden undo\" need none");
	return code;
}

int snapshot_route_list(struct exchange *exchange)
{
	AUTO(buf_free) struct buf request = { 0 };

	request_begin(exchange, "snapshots", &request);
	return request_run(exchange, &request, "snapshots");
}

static void add_one_path(struct buf *request, const char *key, const char *path)
{
	if (!path)
		return;
	json_open_array(request, key);
	json_str(request, NULL, path);
	json_close_array(request);
}

int snapshot_route_diff(struct exchange *exchange)
{
	const char *patch = exchange_parameter(exchange, "patch") ?: "false";
	AUTO(buf_free) struct buf request = { 0 };
	bool contents = streq(patch, "true");

	if (!contents && !streq(patch, "false"))
		return error_set(&exchange->error, -EINVAL, "patch: give false or true");
	/* A workspace can hold secrets, and unlike records its files are not redacted. */
	if (contents && guard_role(exchange, ROLE_OPERATOR))
		return -EPERM;
	request_begin(exchange, "diff", &request);
	json_str(&request, "from", exchange_parameter(exchange, "from"));
	add_one_path(&request, "paths", exchange_parameter(exchange, "path"));
	add_one_path(&request, "paths_hex", exchange_parameter(exchange, "path_hex"));
	json_bool(&request, "patch", contents);
	json_int(&request, "limit", contents ? PATCHES_MAX : CHANGES_MAX);
	return request_run(exchange, &request, "changes");
}

static bool is_path_list(const cJSON *value)
{
	const cJSON *path;

	if (!cJSON_IsArray(value) || !value->child)
		return false;
	cJSON_ArrayForEach(path, value) {
		if (!cJSON_IsString(path) || !path->valuestring[0])
			return false;
	}
	return true;
}

/* Nothing in the body is passed over: without its paths or its dry_run, an undo restores all. */
int snapshot_route_undo(struct exchange *exchange)
{
	static const char *const keys[] = { "to", "dry_run", "paths", "paths_hex", NULL };
	AUTO(buf_free) struct buf request = { 0 };
	AUTO(cJSON_Delete) cJSON *body = NULL;
	struct error *err = &exchange->error;
	const cJSON *member;
	int code = exchange_parse_body(exchange, &body);

	if (code)
		return code;
	request_begin(exchange, "undo", &request);
	json_int(&request, "limit", CHANGES_MAX);
	cJSON_ArrayForEach(member, body) {
		int index = word_index(member->string, keys);
		const char *key;

		if (index < 0) {
			word_unknown(err, "member", member->string, keys);
			return -EINVAL;
		}
		key = keys[index];
		if (streq(key, "to") && (!cJSON_IsString(member) || !member->valuestring[0]))
			return error_set(err, -EINVAL, "\"to\" must be a snapshot's id");
		if (streq(key, "dry_run") && !cJSON_IsBool(member))
			return error_set(err, -EINVAL, "\"dry_run\" must be true or false");
		if (skip_prefix(key, "paths") && !is_path_list(member))
			return error_set(err, -EINVAL, "\"%s\" must list one or more paths", key);
		json_value(&request, key, member);
	}
	return request_run(exchange, &request, "changes");
}
