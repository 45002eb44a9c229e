#include "hub/server/report.h"

#include "analysis/outline.h"
#include "common/base/text.h"
#include "common/record/event.h"
#include "journal/seal.h"

#define RECORDS_MAX 1000
#define IDS_MAX 10000
#define CURSOR_MAX 200
#define STATUS_MAX (16 << 10)
#define SANDBOX_MAX (64 << 10)
#define SANDBOX_NAME_MAX 1000
#define ID_MAX 64

struct check {
	struct arena arena;
	uint8_t journal_key[PUBLIC_KEY_SIZE];
	struct buf seals;
	struct error malformed, false_seal; /* the first of each */
};

static bool id_valid(const char *id)
{
	size_t len = id ? strspn(id, "abcdefghijklmnopqrstuvwxyz0123456789-") : 0;

	return len && len <= ID_MAX && !id[len];
}

static size_t json_size(const cJSON *value)
{
	AUTO(buf_free) struct buf text = { 0 };

	json_value(&text, NULL, value);
	return text.len;
}

static int record_read(struct check *check, const cJSON *value, struct event *record,
		       struct error *err)
{
	if (event_from_value(&check->arena, value, record, err))
		return -EINVAL;
	if (!id_valid(record->id) || (record->request && !id_valid(record->request)))
		return error_set(err, -EINVAL, "it has no valid id");
	if (!record->sandbox)
		return 0;
	if (!id_valid(record->sandbox->id) ||
	    strlen(record->sandbox->name ?: "") > SANDBOX_NAME_MAX ||
	    json_size(json_get(value, "sandbox")) > SANDBOX_MAX)
		return error_set(err, -EINVAL, "its sandbox has no valid id, or is too large");
	return 0;
}

static void seal_add(struct check *check, const struct event *record, const cJSON *value)
{
	const char *text = json_get_str(json_get(value, "detail"), "seal") ?: "";
	struct cursor in = cursor_over(text, strlen(text));
	AUTO(buf_free) struct buf field = { 0 };
	struct buf *out = &check->seals;
	struct seal seal;

	if (seal_find(&in, &seal) || seal.time < 0 || !seal_signed_by(&seal, check->journal_key)) {
		error_set(&check->false_seal, 0, "the seal in record %s is not signed by its key",
			  record->id);
		return;
	}
	json_open(out, NULL);
	json_int(out, "seq", seal.seq);
	json_time(out, "signed", seal.time);
	buf_add_hex(&field, seal.journal, sizeof(seal.journal));
	json_str(out, "journal", field.data);
	buf_truncate(&field, 0);
	buf_add_hex(&field, seal.chain, sizeof(seal.chain));
	json_str(out, "chain", field.data);
	buf_truncate(&field, 0);
	seal_to_text(&field, &seal);
	json_str(out, "seal", field.data);
	json_close(out);
}

static int record_add(struct check *check, const cJSON *value, struct buf *out, struct error *err)
{
	struct event record;

	if (record_read(check, value, &record, err))
		return -EINVAL;
	if (record.kind == KIND_HEARTBEAT && record.op == OP_SEAL) {
		seal_add(check, &record, value);
		return 0;
	}
	json_open(out, NULL);
	json_bool(out, "intervenes", event_intervenes(&record) && record.enforced != FLAG_FALSE);
	json_value(out, "record", value);
	json_close(out);
	return 0;
}

static int request_add(struct check *check, const cJSON *value, struct buf *out, struct error *err)
{
	struct event record;

	if (record_read(check, json_get(value, "event"), &record, err))
		return -EINVAL;
	if (!streq(json_get_str(value, "id"), record.id) ||
	    !id_valid(json_get_str(json_get(value, "sandbox"), "id")))
		return error_set(err, -EINVAL, "it lacks its record's id, or its sandbox");
	json_value(out, NULL, value);
	return 0;
}

static int sandbox_add(UNUSED struct check *check, const cJSON *value, struct buf *out,
		       struct error *err)
{
	const char *name = json_get_str(value, "name");

	if (!id_valid(json_get_str(value, "id")) || !name || strlen(name) > SANDBOX_NAME_MAX ||
	    !json_get_str(value, "state") || json_size(value) > SANDBOX_MAX)
		return error_set(err, -EINVAL,
				 "it lacks an id, a name or a state, or is too large");
	json_value(out, NULL, value);
	return 0;
}

static int id_add(UNUSED struct check *check, const cJSON *value, struct buf *out,
		  struct error *err)
{
	if (!id_valid(cJSON_GetStringValue(value)))
		return error_set(err, -EINVAL, "it is no id");
	json_value(out, NULL, value);
	return 0;
}

static const struct {
	const char *key;
	int max;
	int (*add)(struct check *check, const cJSON *value, struct buf *out, struct error *err);
} lists[] = {
	{ "records", RECORDS_MAX, record_add },
	{ "requests", IDS_MAX, request_add },
	{ "sandboxes", IDS_MAX, sandbox_add },
	{ "open", IDS_MAX, id_add },
	{ "live", IDS_MAX, id_add },
};

static int lists_add(struct check *check, const cJSON *report, struct buf *out, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		const cJSON *list = json_get(report, lists[i].key), *item;
		struct error cause;

		if (!list)
			continue;
		if (!cJSON_IsArray(list) || cJSON_GetArraySize(list) > lists[i].max)
			return error_set(err, -EINVAL, "\"%s\" must be a list of up to %d",
					 lists[i].key, lists[i].max);
		json_open_array(out, lists[i].key);
		cJSON_ArrayForEach(item, list) {
			arena_reset(&check->arena);
			if (lists[i].add(check, item, out, &cause) && !check->malformed.text[0])
				error_set(&check->malformed, 0,
					  "an item of its \"%s\" was dropped: %s", lists[i].key,
					  cause.text);
		}
		json_close_array(out);
	}
	return 0;
}

static int status_add(struct check *check, const cJSON *status, struct buf *out, struct error *err)
{
	const cJSON *key = json_get(status, "journal_key");

	if (!status)
		return 0;
	if (!cJSON_IsObject(status) || json_size(status) > STATUS_MAX)
		return error_set(err, -EINVAL, "\"status\" must be an object of up to %d bytes",
				 STATUS_MAX);
	if (key && hex_parse(cJSON_GetStringValue(key), check->journal_key, PUBLIC_KEY_SIZE))
		return error_set(err, -EINVAL, "\"journal_key\" must be a key in hexadecimal");
	json_value(out, "status", status);
	return 0;
}

int report_check(const cJSON *report, struct buf *out, struct error *err)
{
	const char *cursor = json_get_str(report, "cursor");
	struct check check = { 0 };
	int code;

	if (cursor && strlen(cursor) > CURSOR_MAX)
		return error_set(err, -EINVAL, "the cursor is over %d bytes", CURSOR_MAX);
	json_open(out, NULL);
	json_int(out, "turn", json_get_int(report, "turn", 0));
	json_str(out, "cursor", cursor);
	code = status_add(&check, json_get(report, "status"), out, err);
	if (!code)
		code = lists_add(&check, report, out, err);
	json_open_array(out, "seals");
	buf_add_str(out, buf_str(&check.seals));
	json_close_array(out);
	json_open(out, "faults");
	if (check.malformed.text[0])
		json_str(out, "malformed", check.malformed.text);
	if (check.false_seal.text[0])
		json_str(out, "seals", check.false_seal.text);
	json_close(out);
	json_close(out);
	arena_free(&check.arena);
	buf_free(&check.seals);
	return code;
}

/* A second member of that name would be the one that a browser reads. */
static void host_set(cJSON *object, const char *host)
{
	if (!cJSON_IsObject(object))
		return;
	for (cJSON *member = object->child, *next; member; member = next) {
		next = member->next;
		if (streq(member->string, "host"))
			cJSON_Delete(cJSON_DetachItemViaPointer(object, member));
	}
	cJSON_AddStringToObject(object, "host", host);
}

static void records_name_host(const cJSON *list, const char *host)
{
	cJSON *item;

	cJSON_ArrayForEach(item, list) {
		if (json_get(item, "seq"))
			host_set(item, host);
	}
}

void result_name_host(cJSON *result, const char *host)
{
	cJSON *member;

	if (cJSON_IsArray(result))
		records_name_host(result, host);
	cJSON_ArrayForEach(member, result) {
		if (cJSON_IsArray(member))
			records_name_host(member, host);
		else if (streq(member->string, "sandbox") || streq(member->string, "event"))
			host_set(member, host);
	}
	host_set(result, host);
}
