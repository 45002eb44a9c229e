#include "common/base/json.h"

#include <math.h>

#include "common/base/text.h"

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

/* How many leading bytes need no escape, found eight at a time where possible. */
static size_t plain_length(const char *text, size_t len)
{
	size_t at = 0;

	for (uint64_t word; at + sizeof(word) <= len; at += sizeof(word)) {
		memcpy(&word, text + at, sizeof(word));
		if ((word | (word + EACH_BYTE(1)) | (word - EACH_BYTE(' ')) |
		     ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
		     ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
		    EACH_BYTE(0x80))
			break;
	}
	while (at < len && (uint8_t)text[at] >= ' ' && (uint8_t)text[at] < 0x7f &&
	       text[at] != '"' && text[at] != '\\')
		at++;
	return at;
}

/* Writes one character that is not plain ASCII; returns its length, or 0 for a bad byte. */
static size_t escape_add(struct buf *out, const char *text, size_t len, bool hex_backslash)
{
	static const char special[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	const char *found = *text ? strchr(special, *text) : NULL;
	size_t size = utf8_length(text, len);
	uint32_t point;

	if (!size || (hex_backslash && *text == '\\')) {
		buf_add_str(out, "\\\\x");
		buf_add_hex(out, text, 1);
	} else if (found) {
		buf_add_char(out, '\\');
		buf_add_char(out, letters[found - special]);
	} else if (utf8_control(text, len, &point)) {
		buf_printf(out, "\\u%04x", point);
	} else {
		buf_add(out, text, size);
	}
	return size;
}

bool json_quote(struct buf *out, const char *text, size_t len, bool hex_backslash)
{
	bool valid = true;

	buf_add_char(out, '"');
	for (size_t at = 0; at < len;) {
		size_t size = plain_length(text + at, len - at);

		buf_add(out, text + at, size);
		at += size;
		if (at == len)
			break;
		size = escape_add(out, text + at, len - at, hex_backslash);
		valid = valid && size;
		at += MAX(size, (size_t)1);
	}
	buf_add_char(out, '"');
	return valid;
}

void json_key(struct buf *out, const char *key)
{
	char last = out->len ? out->data[out->len - 1] : '\n';

	if (last != '{' && last != '[' && last != ':' && last != '\n')
		buf_add_char(out, ',');
	if (key) {
		json_quote(out, key, strlen(key), false);
		buf_add_char(out, ':');
	}
}

void json_open(struct buf *out, const char *key)
{
	json_key(out, key);
	buf_add_char(out, '{');
}

void json_close(struct buf *out)
{
	buf_add_char(out, '}');
}

void json_open_array(struct buf *out, const char *key)
{
	json_key(out, key);
	buf_add_char(out, '[');
}

void json_close_array(struct buf *out)
{
	buf_add_char(out, ']');
}

void json_strn(struct buf *out, const char *key, const char *value, size_t len)
{
	json_key(out, key);
	json_quote(out, value, len, false);
}

void json_str(struct buf *out, const char *key, const char *value)
{
	if (value)
		json_strn(out, key, value, strlen(value));
}

void json_int(struct buf *out, const char *key, int64_t value)
{
	json_key(out, key);
	buf_add_int(out, value);
}

void json_milli(struct buf *out, const char *key, int64_t thousandths)
{
	int fraction = abs((int)(thousandths % 1000));

	json_key(out, key);
	if (thousandths < 0 && thousandths > -1000)
		buf_add_char(out, '-');
	buf_add_int(out, thousandths / 1000);
	if (fraction)
		buf_add_char(out, '.');
	for (; fraction; fraction = fraction % 100 * 10)
		buf_add_char(out, (char)('0' + fraction / 100));
}

void json_bool(struct buf *out, const char *key, bool value)
{
	json_raw(out, key, value ? "true" : "false");
}

void json_time(struct buf *out, const char *key, int64_t ns)
{
	char text[TIME_TEXT_SIZE];

	time_format(text, ns);
	json_strn(out, key, text, sizeof(text) - 1);
}

void json_raw(struct buf *out, const char *key, const char *json)
{
	if (!json)
		return;
	json_key(out, key);
	buf_add_str(out, json);
}

void json_hex(struct buf *out, const char *key, const void *data, size_t len)
{
	json_key(out, key);
	buf_add_char(out, '"');
	buf_add_hex(out, data, len);
	buf_add_char(out, '"');
}

void json_list(struct buf *out, const char *key, struct strlist list)
{
	json_open_array(out, key);
	STRLIST_EACH(item, list)
		json_str(out, NULL, item);
	json_close_array(out);
}

void json_hex_list(struct buf *out, const char *key, struct strlist list)
{
	json_open_array(out, key);
	STRLIST_EACH(item, list) {
		AUTO(buf_free) struct buf hex = { 0 };

		buf_add_hex(&hex, item, strlen(item));
		json_str(out, NULL, buf_str(&hex));
	}
	json_close_array(out);
}

void json_pairs(struct buf *out, const char *key, struct strlist pairs)
{
	json_open(out, key);
	STRLIST_EACH(pair, pairs) {
		const char *equals = strchrnul(pair, '=');

		json_strn(out, NULL, pair, equals - pair);
		buf_add_char(out, ':');
		json_str(out, NULL, *equals ? equals + 1 : "");
	}
	json_close(out);
}

/* How many arrays and objects are open at the end of the text. */
static int depth_at(const char *text, const char *end)
{
	bool quoted = false;
	int depth = 0;

	for (; text < end; text++) {
		if (quoted && *text == '\\')
			text++;
		else if (*text == '"')
			quoted = !quoted;
		else if (!quoted)
			depth += (*text == '[' || *text == '{') - (*text == ']' || *text == '}');
	}
	return depth;
}

int json_parse(const char *text, size_t len, cJSON **out, struct error *err)
{
	const char *end = text;
	AUTO(cJSON_Delete) cJSON *value = cJSON_ParseWithLengthOpts(text, len, &end, false);

	if (!value && end && depth_at(text, end) >= CJSON_NESTING_LIMIT)
		return error_set(err, -EINVAL, "nested too deeply: the limit is %d levels",
				 CJSON_NESTING_LIMIT);
	if (!value)
		return error_set(err, -EINVAL, "not valid JSON at column %zu",
				 end ? (size_t)(end - text) + 1 : 1);
	while (end < text + len && *end && strchr(" \t\r\n", *end))
		end++;
	if (end != text + len)
		return error_set(err, -EINVAL, "more text after the JSON value, at column %zu",
				 (size_t)(end - text) + 1);
	*out = MOVE(value);
	return 0;
}

bool json_is_line(const char *text)
{
	AUTO(cJSON_Delete) cJSON *value = NULL;
	size_t len = 0;

	while ((uint8_t)text[len] >= ' ')
		len++;
	return !text[len] && utf8_valid(text, len) && json_parse(text, len, &value, NULL) == 0;
}

const cJSON *json_get(const cJSON *object, const char *key)
{
	return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *json_get_str(const cJSON *object, const char *key)
{
	return cJSON_GetStringValue(json_get(object, key));
}

int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback)
{
	const cJSON *value = json_get(object, key);

	if (!value || !cJSON_IsNumber(value) || !(fabs(value->valuedouble) < 9e18))
		return fallback;
	return (int64_t)value->valuedouble;
}

bool json_get_bool(const cJSON *object, const char *key)
{
	return cJSON_IsTrue(json_get(object, key));
}

bool json_get_hex_list(const cJSON *array, struct buf *list)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, array) {
		if (!cJSON_IsString(item) || !buf_add_from_hex(list, item->valuestring))
			return false;
		buf_add_char(list, '\0');
	}
	return cJSON_IsArray(array);
}

void json_get_pairs(const cJSON *object, const char *key, struct buf *pairs)
{
	const cJSON *map = json_get(object, key), *member;

	if (!cJSON_IsObject(map))
		return;
	cJSON_ArrayForEach(member, map) {
		AUTO(buf_free) struct buf text = { 0 };

		if (!cJSON_IsString(member))
			json_value(&text, NULL, member);
		buf_printf(pairs, "%s=", member->string);
		strlist_add(pairs, text.len ? text.data : member->valuestring);
	}
}

void json_get_strings(const cJSON *value, struct buf *list)
{
	const cJSON *child;

	if (cJSON_IsString(value))
		strlist_add(list, value->valuestring);
	cJSON_ArrayForEach(child, value)
		json_get_strings(child, list);
}

static void json_number(struct buf *out, const char *key, double value)
{
	json_key(out, key);
	if (!isfinite(value))
		buf_add_str(out, "null");
	else if (value == floor(value) && fabs(value) < 9e18)
		buf_add_int(out, (int64_t)value);
	else
		buf_printf(out, "%.15g", value);
}

void json_value(struct buf *out, const char *key, const cJSON *value)
{
	bool object = cJSON_IsObject(value);
	const cJSON *child;

	if (!value)
		return;
	if (object || cJSON_IsArray(value)) {
		(object ? json_open : json_open_array)(out, key);
		cJSON_ArrayForEach(child, value)
			json_value(out, object ? child->string : NULL, child);
		(object ? json_close : json_close_array)(out);
	} else if (cJSON_IsString(value)) {
		json_str(out, key, value->valuestring);
	} else if (cJSON_IsNumber(value)) {
		json_number(out, key, value->valuedouble);
	} else if (cJSON_IsBool(value)) {
		json_bool(out, key, cJSON_IsTrue(value));
	} else {
		json_raw(out, key, "null");
	}
}
