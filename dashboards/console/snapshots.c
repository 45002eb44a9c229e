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

/* Answers with the members of the worker's result, and with its items under items_key. */
static int request_run(struct exchange *exchange, struct message message, const char *items_key)
{
	AUTO(cJSON_Delete) cJSON *result = NULL;
	struct job job = { .exchange = exchange };
	struct buf *out = &exchange->out;
	const cJSON *member;
	int code;

	message.sandbox = exchange->id;
	message.by = exchange->caller.name;
	code = snapshot_ask_while(exchange->console->state, &message, job_is_wanted, job_take_item,
				  &job, &result, &exchange->error);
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
	return request_run(exchange, (struct message){ .type = MESSAGE_SNAPSHOTS }, "snapshots");
}

int snapshot_route_diff(struct exchange *exchange)
{
	const char *patch = exchange_parameter(exchange, "patch") ?: "false";
	const char *path = exchange_parameter(exchange, "path");
	const char *path_hex = exchange_parameter(exchange, "path_hex");
	struct message message = { .type = MESSAGE_DIFF,
				   .snapshot = exchange_parameter(exchange, "from"),
				   .patch = streq(patch, "true") };
	AUTO(buf_free) struct buf paths = { 0 };

	if (!message.patch && !streq(patch, "false"))
		return error_set(&exchange->error, -EINVAL, "patch: give false or true");
	/* A workspace can hold secrets, and unlike records its files are not redacted. */
	if (message.patch && guard_role(exchange, ROLE_OPERATOR))
		return -EPERM;
	if (path)
		strlist_add(&paths, path);
	if (path_hex && !buf_add_from_hex(&paths, path_hex))
		return error_set(&exchange->error, -EINVAL, "path_hex: give pairs of hex digits");
	if (path_hex)
		buf_add_char(&paths, '\0');
	message.paths = strlist_of(&paths);
	message.limit = message.patch ? PATCHES_MAX : CHANGES_MAX;
	return request_run(exchange, message, "changes");
}

static bool paths_read(const cJSON *list, struct buf *paths)
{
	const cJSON *path;

	if (!cJSON_IsArray(list) || !list->child)
		return false;
	if (streq(list->string, "paths_hex"))
		return json_get_hex_list(list, paths);
	cJSON_ArrayForEach(path, list) {
		if (!cJSON_IsString(path))
			return false;
		strlist_add(paths, path->valuestring);
	}
	return true;
}

/* Nothing in the body is passed over: without its paths or its dry_run, an undo restores all. */
int snapshot_route_undo(struct exchange *exchange)
{
	static const char *const keys[] = { "to", "dry_run", "paths", "paths_hex", NULL };
	struct message message = { .type = MESSAGE_UNDO, .limit = CHANGES_MAX };
	AUTO(buf_free) struct buf paths = { 0 };
	AUTO(cJSON_Delete) cJSON *body = NULL;
	struct error *err = &exchange->error;
	const cJSON *member;
	int code = exchange_parse_body(exchange, &body);

	if (code)
		return code;
	cJSON_ArrayForEach(member, body) {
		const char *key = member->string;

		if (word_index(key, keys) < 0) {
			word_unknown(err, "member", key, keys);
			return -EINVAL;
		}
		if (streq(key, "to") && !(message.snapshot = cJSON_GetStringValue(member)))
			return error_set(err, -EINVAL, "\"to\" must be a snapshot's id");
		if (streq(key, "dry_run") && !cJSON_IsBool(member))
			return error_set(err, -EINVAL, "\"dry_run\" must be true or false");
		if (skip_prefix(key, "paths") && !paths_read(member, &paths))
			return error_set(err, -EINVAL, "\"%s\" must list one or more paths", key);
	}
	message.dry_run = json_get_bool(body, "dry_run");
	message.paths = strlist_of(&paths);
	return request_run(exchange, message, "changes");
}
