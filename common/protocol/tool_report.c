#include "common/protocol/tool_report.h"

#include <ctype.h>

#include "common/base/text.h"

#define ESCAPE_LEN 6 /* of \uXXXX, which is also the most that one byte of text can become */
#define STRING_MIN 64 /* bytes to which a string is shortened at most */
#define TIMEOUT_MAX (365 * 24 * 3600)

/* The code unit of the escape \uXXXX at this place, or -1. */
static long escape_read(const char *at, const char *end)
{
	char digits[5] = "";

	if (end - at < ESCAPE_LEN || at[0] != '\\' || at[1] != 'u')
		return -1;
	for (int i = 0; i < 4; i++) {
		if (!isxdigit((unsigned char)at[2 + i]))
			return -1;
		digits[i] = at[2 + i];
	}
	return strtol(digits, NULL, 16);
}

int tool_json_parse(char *text, size_t len, cJSON **out, struct error *err)
{
	const char *end = text + len;

	if (!len)
		return error_set(err, -EINVAL, "it is empty; expected one JSON object");
	if (memchr(text, '\0', len))
		return error_set(err, -EINVAL, "it has a NUL byte; expected JSON in UTF-8");
	for (char *at = text; at < end; at++) {
		long unit = escape_read(at, end);
		bool is_high = unit >= 0xd800 && unit < 0xdc00;

		if (is_high && (escape_read(at + ESCAPE_LEN, end) & ~0x3ffL) == 0xdc00)
			at += 2 * ESCAPE_LEN - 1;
		else if (!unit || (unit >= 0xd800 && unit < 0xe000))
			at = (char *)mempcpy(at + 2, "fffd", 4) - 1;
		else if (*at == '\\' && at + 1 < end)
			at++;
	}
	return json_parse(text, len, out, err);
}

static int string_read(const cJSON *object, const char *key, size_t max, const char **out,
		       struct error *err)
{
	const cJSON *value = json_get(object, key);

	if (!value || cJSON_IsNull(value))
		return 0;
	if (!cJSON_IsString(value))
		return error_set(err, -EINVAL, "\"%s\" must be a string", key);
	if (strlen(value->valuestring) > max)
		return error_set(err, -EINVAL, "\"%s\" is too long: the limit is %zu bytes", key,
				 max);
	*out = value->valuestring;
	return 0;
}

int tool_report_read(cJSON *object, struct tool_report *out, struct error *err)
{
	static const char *const events[] = { "prompt", "call", "result", NULL };
	struct tool_report report = { .cut = json_get_bool(object, "cut") };
	const char *event = NULL;

	if (!cJSON_IsObject(object))
		return error_set(err, -EINVAL, "expected one JSON object");
	if (string_read(object, "event", TOOL_NAME_MAX, &event, err) ||
	    string_read(object, "id", TOOL_NAME_MAX, &report.id, err) ||
	    string_read(object, "name", TOOL_NAME_MAX, &report.name, err) ||
	    string_read(object, "key", TOOL_NAME_MAX, &report.key, err) ||
	    string_read(object, "text", SIZE_MAX, &report.text, err))
		return -EINVAL;
	if (!event)
		return error_set(err, -EINVAL, "it needs \"event\": prompt, call or result");
	if (word_index(event, events) < 0)
		return word_unknown(err, "event", event, events);
	report.op = word_index(event, op_names);
	if (report.op == OP_PROMPT && !report.text)
		return error_set(err, -EINVAL, "a prompt needs \"text\"");
	if (report.op != OP_PROMPT && !(report.id && *report.id) && !report.key)
		return error_set(err, -EINVAL, "a %s needs \"id\"", op_names[report.op]);
	if (report.op == OP_CALL && !(report.name && *report.name))
		return error_set(err, -EINVAL, "a call needs \"name\"");

	if (report.op == OP_PROMPT)
		report.id = report.name = NULL;
	if (report.op == OP_CALL) {
		report.input = cJSON_GetObjectItemCaseSensitive(object, "input");
		report.timeout = MIN(MAX(json_get_int(object, "timeout", 0), 0), TIMEOUT_MAX);
		report.text = NULL;
	}
	if (streq(json_get_str(object, "via"), TOOL_VIA_MCP))
		report.via = TOOL_VIA_MCP;
	*out = report;
	return 0;
}

static void strings_shorten(cJSON *value, size_t max)
{
	cJSON *child;

	if (cJSON_IsString(value) && strlen(value->valuestring) > max) {
		AUTO(buf_free) struct buf ends = { 0 };

		text_add_ends(&ends, value->valuestring, max);
		memcpy(value->valuestring, ends.data, ends.len + 1);
	}
	cJSON_ArrayForEach(child, value)
		strings_shorten(child, max);
}

bool tool_input_write(struct buf *out, cJSON *value, size_t max)
{
	AUTO(buf_free) struct buf json = { 0 }, ends = { 0 };
	bool cut = false;

	json_value(&json, NULL, value);
	for (size_t each = max / 2; json.len > max && each >= STRING_MIN; each /= 4) {
		cut = true;
		strings_shorten(value, each);
		buf_truncate(&json, 0);
		json_value(&json, NULL, value);
	}
	if (json.len > max) {
		/* It is JSON already, so quoting it again at most doubles it. */
		cut = text_add_ends(&ends, json.data, max / 2 - 1);
		buf_truncate(&json, 0);
		json_str(&json, NULL, ends.data);
	}
	buf_add(out, json.data, json.len);
	return cut;
}

/* Writes "text" in at most room bytes, and returns whether it was cut. */
static bool text_write(struct buf *out, const char *text, size_t room)
{
	AUTO(buf_free) struct buf ends = { 0 };
	size_t start = out->len;

	for (size_t max = room;; max /= 2) {
		bool cut = text_add_ends(&ends, text, max);

		json_str(out, "text", ends.data);
		if (out->len - start <= room)
			return cut;
		buf_truncate(out, start);
		buf_truncate(&ends, 0);
	}
}

void tool_report_write(struct buf *out, const struct tool_report *report)
{
	const size_t room = TOOL_REPORT_MAX - (size_t)4 * ESCAPE_LEN * TOOL_NAME_MAX;
	bool cut = report->cut;

	json_open(out, NULL);
	json_str(out, "event", op_names[report->op]);
	json_str(out, "id", report->id);
	json_str(out, "key", report->key);
	json_str(out, "name", report->name);
	json_str(out, "via", report->via);
	if (report->timeout)
		json_int(out, "timeout", report->timeout);
	if (report->input) {
		json_key(out, "input");
		cut |= tool_input_write(out, report->input, room);
	} else if (report->text) {
		cut |= text_write(out, report->text, room);
	}
	if (cut)
		json_bool(out, "cut", true);
	json_close(out);
	buf_add_char(out, '\n');
}
