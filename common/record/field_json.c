/* Records as JSON, both ways. */
#include <ctype.h>
#include <math.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/field.h"

#define RENDERED_MAX 4096

struct writer {
	struct buf *out;
	bool escaping; /* backslashes are written \x5c */
	bool met_bad_bytes;
};

/* The last sandbox or process written on this thread: neighbouring records mostly share them. */
struct rendered {
	uint64_t stamp;
	size_t len;
	char text[RENDERED_MAX];
};

static void string_write(struct writer *writer, const char *text, size_t len)
{
	if (!json_quote(writer->out, text, len, writer->escaping))
		writer->met_bad_bytes = true;
}

static void list_write(struct writer *writer, struct strlist list, bool pairs)
{
	buf_add_char(writer->out, pairs ? '{' : '[');
	STRLIST_EACH(item, list) {
		const char *end = strchrnul(item, pairs ? '=' : '\0');

		json_key(writer->out, NULL);
		string_write(writer, item, end - item);
		if (!pairs)
			continue;
		end += *end == '=';
		buf_add_char(writer->out, ':');
		string_write(writer, end, strlen(end));
	}
	buf_add_char(writer->out, pairs ? '}' : ']');
}

void field_scalar_to_json(struct buf *out, const struct field *field, const void *base)
{
	if (field->type == FIELD_INT)
		json_int(out, NULL, FIELD_AT(const int64_t, field, base));
	else if (field->type == FIELD_TIME)
		json_time(out, NULL, FIELD_AT(const int64_t, field, base));
	else if (field->type == FIELD_OPT)
		json_int(out, NULL, FIELD_AT(const struct opt, field, base).value);
	else if (field->type == FIELD_MILLI)
		json_milli(out, NULL, FIELD_AT(const struct opt, field, base).value);
	else if (field->type == FIELD_ENUM)
		json_str(out, NULL, field->names[FIELD_AT(const unsigned int, field, base)]);
	else
		json_bool(out, NULL, FIELD_AT(const unsigned int, field, base) == FLAG_TRUE);
}

static void part_write(struct writer *writer, enum part part, const void *base);

static void stamped_write(struct writer *writer, enum part part, const void *base, uint64_t stamp)
{
	static __thread struct rendered cache[2];
	struct rendered *last = &cache[part == PART_PROCESS];
	size_t start = writer->out->len;

	if (stamp && stamp == last->stamp && !writer->escaping) {
		buf_add(writer->out, last->text, last->len);
		return;
	}
	part_write(writer, part, base);
	if (stamp && !writer->met_bad_bytes && writer->out->len - start <= sizeof(last->text)) {
		last->stamp = stamp;
		last->len = writer->out->len - start;
		memcpy(last->text, writer->out->data + start, last->len);
	}
}

static void value_write(struct writer *writer, const struct field *field, const void *base)
{
	const struct event *event = base;

	switch (field->type) {
	case FIELD_STR:
		string_write(writer, FIELD_AT(const char *const, field, base),
			     strlen(FIELD_AT(const char *const, field, base)));
		break;
	case FIELD_JSON:
		buf_add_str(writer->out, FIELD_AT(const char *const, field, base));
		break;
	case FIELD_LIST:
	case FIELD_PAIRS:
		list_write(writer, FIELD_AT(const struct strlist, field, base),
			   field->type == FIELD_PAIRS);
		break;
	case FIELD_SANDBOX:
		stamped_write(writer, PART_SANDBOX, event->sandbox, event->sandbox->stamp);
		break;
	case FIELD_PROCESS:
		stamped_write(writer, PART_PROCESS, event->process, event->process->stamp);
		break;
	case FIELD_FINDINGS:
		json_open_array(writer->out, NULL);
		for (size_t i = 0; i < event->finding_count; i++)
			part_write(writer, PART_FINDING, &event->findings[i]);
		json_close_array(writer->out);
		break;
	default:
		field_scalar_to_json(writer->out, field, base);
	}
}

/* The table's keys need no escapes. Returns the end of the key: a dot or the NUL. */
static const char *key_write(struct buf *out, const char *key)
{
	char *at = buf_reserve(out, 32);

	if (at[-1] != '{')
		*at++ = ',';
	*at++ = '"';
	while (*key && *key != '.')
		*at++ = *key++;
	*at++ = '"';
	*at++ = ':';
	buf_truncate(out, at - out->data);
	return key;
}

/* Closes the objects of the dotted path "from" that "to" does not share, and opens its others. */
static void group_switch(struct buf *out, const char *from, const char *to)
{
	from = from ? from : "";
	to = to ? to : "";
	while (*from) {
		size_t len = strcspn(from, ".");

		if (len == strcspn(to, ".") && memcmp(from, to, len) == 0) {
			to += len + (to[len] == '.');
			from += len + (from[len] == '.');
			continue;
		}
		json_close(out);
		for (; *from; from++)
			if (*from == '.')
				json_close(out);
	}
	while (*to) {
		to = key_write(out, to);
		to += *to == '.';
		buf_add_char(out, '{');
	}
}

static void part_write(struct writer *writer, enum part part, const void *base)
{
	const char *group = NULL;

	json_open(writer->out, NULL);
	for (const struct field *field = part_fields(part); field->tag; field++) {
		/* A sandbox always has labels, so that readers need not test for them. */
		if (!field_present(field, base) &&
		    !(part == PART_SANDBOX && field->type == FIELD_PAIRS))
			continue;
		if (!field->key)
			continue;
		if (field->group != group && !streq(field->group, group)) {
			group_switch(writer->out, group, field->group);
			group = field->group;
		}
		key_write(writer->out, field->key);
		value_write(writer, field, base);
	}
	group_switch(writer->out, group, NULL);
	json_close(writer->out);
}

void part_to_json(struct buf *out, const char *key, enum part part, const void *base)
{
	struct writer writer = { .out = out };

	if (key)
		json_key(out, key);
	part_write(&writer, part, base);
}

void event_to_json(struct buf *out, const struct event *event)
{
	struct writer writer = { .out = out };
	size_t start = out->len;

	part_write(&writer, PART_EVENT, event);
	if (!writer.met_bad_bytes)
		return;
	buf_truncate(out, start);
	writer.escaping = true;
	part_write(&writer, PART_EVENT, event);
	buf_truncate(out, out->len - 1);
	json_bool(out, "escaped", true);
	json_close(out);
}

struct parser {
	struct arena *arena;
	struct buf scratch;
	bool escaped;
	struct error *err;
};

/* Appends the text, with \xNN turned back into bytes if the record is an escaped one. */
static void bytes_add(struct parser *parser, const char *text)
{
	for (const char *mark; parser->escaped && (mark = strstr(text, "\\x"));) {
		bool hex = isxdigit((uint8_t)mark[2]) && isxdigit((uint8_t)mark[3]);
		long byte = hex ? strtol((char[]){ mark[2], mark[3], 0 }, NULL, 16) : 0;

		buf_add(&parser->scratch, text, mark - text + (byte ? 0 : 2));
		if (byte)
			buf_add_char(&parser->scratch, (char)byte);
		text = mark + (byte ? 4 : 2);
	}
	buf_add_str(&parser->scratch, text);
}

/* Appends a string, or a number or boolean as text, and its NUL. */
static int item_add(struct parser *parser, const cJSON *value)
{
	AUTO(buf_free) struct buf text = { 0 };

	if (cJSON_IsNumber(value) || cJSON_IsBool(value))
		json_value(&text, NULL, value);
	else if (!cJSON_IsString(value))
		return -EINVAL;
	bytes_add(parser, text.len ? text.data : value->valuestring);
	buf_add_char(&parser->scratch, '\0');
	return 0;
}

static int text_read(struct parser *parser, const struct field *field, const cJSON *value,
		     void *base)
{
	const cJSON *item;
	struct strlist list;

	buf_truncate(&parser->scratch, 0);
	if (field->type == FIELD_JSON) {
		json_value(&parser->scratch, NULL, value);
	} else if (field->type == FIELD_STR) {
		if (item_add(parser, value))
			return error_set(parser->err, -EINVAL, "expected a string");
	} else if (field->type == FIELD_LIST ? !cJSON_IsArray(value) : !cJSON_IsObject(value)) {
		return error_set(parser->err, -EINVAL, "expected %s of strings",
				 field->type == FIELD_LIST ? "an array" : "an object");
	} else {
		cJSON_ArrayForEach(item, value) {
			if (field->type == FIELD_PAIRS) {
				bytes_add(parser, item->string);
				buf_add_char(&parser->scratch, '=');
			}
			if (item_add(parser, item))
				return error_set(parser->err, -EINVAL,
						 "expected only strings in it");
		}
	}
	list = strlist_copy(parser->arena, strlist_of(&parser->scratch));
	if (field->type == FIELD_JSON || field->type == FIELD_STR)
		FIELD_AT(const char *, field, base) = list.data;
	else
		FIELD_AT(struct strlist, field, base) = list;
	return 0;
}

static int number_read(struct parser *parser, const struct field *field, const cJSON *value,
		       void *base)
{
	double scale = field->type == FIELD_MILLI ? 1000 : 1, real = value->valuedouble;
	int64_t number = 0;

	if (cJSON_IsString(value) && !int_parse(value->valuestring, &number))
		real = (double)number;
	else if (!cJSON_IsNumber(value))
		return error_set(parser->err, -EINVAL, "expected a number");
	if (!(fabs(real * scale) < 4e18))
		return error_set(parser->err, -EINVAL, "the number is too large");
	number = llround(real * scale);
	if (field->type == FIELD_INT)
		FIELD_AT(int64_t, field, base) = number;
	else
		FIELD_AT(struct opt, field, base) = OPT(number);
	return 0;
}

static int enum_read(struct parser *parser, const struct field *field, const cJSON *value,
		     void *base)
{
	const char *word = cJSON_GetStringValue(value);

	if (!word)
		return error_set(parser->err, -EINVAL, "expected a string");
	if (word_index(word, field->names) < 0)
		return word_unknown(parser->err, field->key, word, field->names + 1);
	FIELD_AT(unsigned int, field, base) = word_index(word, field->names);
	return 0;
}

static int part_read(struct parser *parser, enum part part, const char *group, const cJSON *object,
		     void *base);

static int findings_read(struct parser *parser, const cJSON *array, struct event *event)
{
	struct finding *findings;
	const cJSON *item;

	if (!cJSON_IsArray(array) || cJSON_GetArraySize(array) > FINDINGS_MAX)
		return error_set(parser->err, -EINVAL, "expected an array of at most %d findings",
				 FINDINGS_MAX);
	findings = arena_alloc(parser->arena, cJSON_GetArraySize(array) * sizeof(*findings));
	event->findings = findings;
	event->finding_count = 0;
	cJSON_ArrayForEach(item, array) {
		int ret = part_read(parser, PART_FINDING, NULL, item,
				    &findings[event->finding_count++]);

		if (ret)
			return ret;
	}
	return 0;
}

static int value_read(struct parser *parser, const struct field *field, const cJSON *value,
		      void *base)
{
	struct event *event = base;
	void *nested;

	switch (field->type) {
	case FIELD_INT:
	case FIELD_OPT:
	case FIELD_MILLI:
		return number_read(parser, field, value, base);
	case FIELD_TIME:
		if (cJSON_IsString(value) &&
		    !time_parse(value->valuestring, &FIELD_AT(int64_t, field, base)))
			return 0;
		return error_set(parser->err, -EINVAL,
				 "expected a time such as 2026-01-31T10:00:00Z");
	case FIELD_ENUM:
		return enum_read(parser, field, value, base);
	case FIELD_FLAG:
		FIELD_AT(unsigned int, field, base) = cJSON_IsTrue(value) ? FLAG_TRUE : FLAG_FALSE;
		return cJSON_IsBool(value) ?
			       0 :
			       error_set(parser->err, -EINVAL, "expected true or false");
	case FIELD_SANDBOX:
		event->sandbox = nested = arena_alloc(parser->arena, sizeof(*event->sandbox));
		return part_read(parser, PART_SANDBOX, NULL, value, nested);
	case FIELD_PROCESS:
		event->process = nested = arena_alloc(parser->arena, sizeof(*event->process));
		return part_read(parser, PART_PROCESS, NULL, value, nested);
	case FIELD_FINDINGS:
		return findings_read(parser, value, event);
	default:
		return text_read(parser, field, value, base);
	}
}

static int member_read(struct parser *parser, enum part part, const char *group,
		       const cJSON *member, void *base)
{
	const char *name = member->string;

	for (const struct field *field = part_fields(part); field->tag; field++) {
		const char *inner = field->group;

		if (field->key && *field->key == *name && streq(field->key, name) &&
		    streq(field->group, group))
			return value_read(parser, field, member, base);
		/* The member may be an object within this one, as "peer" is within "net". */
		if (inner && group) {
			inner = skip_prefix(inner, group);
			inner = inner && *inner == '.' ? inner + 1 : NULL;
		}
		if (inner && *inner == *name && streq(inner, name) && !strchr(name, '.'))
			return part_read(parser, part, field->group, member, base);
	}
	return 0;
}

static int part_read(struct parser *parser, enum part part, const char *group, const cJSON *object,
		     void *base)
{
	const cJSON *member;

	if (!cJSON_IsObject(object))
		return error_set(parser->err, -EINVAL, "expected a JSON object");
	cJSON_ArrayForEach(member, object) {
		int ret = cJSON_IsNull(member) ? 0 : member_read(parser, part, group, member, base);

		if (ret)
			return error_prefix(parser->err, ret, "%s", member->string);
	}
	return 0;
}

int event_from_value(struct arena *arena, const cJSON *record, struct event *event,
		     struct error *err)
{
	struct parser parser = { arena, { 0 }, json_get_bool(record, "escaped"), err };
	struct event parsed = { 0 };
	int ret = part_read(&parser, PART_EVENT, NULL, record, &parsed);

	buf_free(&parser.scratch);
	if (!ret && !parsed.kind)
		ret = error_set(err, -EINVAL, "the record has no \"kind\"");
	if (!ret)
		*event = parsed;
	return ret;
}

int event_from_json(struct arena *arena, const char *text, size_t len, struct event *event,
		    struct error *err)
{
	AUTO(cJSON_Delete) cJSON *record = NULL;
	int ret = json_parse(text, len, &record, err);

	return ret ? ret : event_from_value(arena, record, event, err);
}
