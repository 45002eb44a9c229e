#include "journal/canonical.h"

#include "common/base/json.h"
#include "common/record/field.h"

/*
 * Fields go by tag, since the table's own order may change. Tags 1 to 3 come last: as a record's
 * id, seq and time they always differ, and the digest skips a shared beginning.
 */
static uint8_t field_rank(const struct field *field)
{
	return field->tag - 4;
}

/* They are few and nearly in order, so qsort() would cost several times as much. */
static void fields_sort(const struct field **fields, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		const struct field *moved = fields[i];
		size_t at = i;

		for (; at && field_rank(fields[at - 1]) > field_rank(moved); at--)
			fields[at] = fields[at - 1];
		fields[at] = moved;
	}
}

static int compare_members(const void *a, const void *b)
{
	return strcmp((*(const cJSON *const *)a)->string, (*(const cJSON *const *)b)->string);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void add_sorted_json(struct buf *out, const char *key, const cJSON *value)
{
	AUTO(free) const cJSON **children = NULL;
	bool object = cJSON_IsObject(value);
	const cJSON *child;
	size_t count = 0;

	if (!value || !value->child) {
		json_value(out, key, value);
		return;
	}
	cJSON_ArrayForEach(child, value)
		*ARRAY_PUSH(children, count) = child;
	if (object)
		qsort(children, count, sizeof(const cJSON *), compare_members);
	(object ? json_open : json_open_array)(out, key);
	for (size_t i = 0; i < count; i++)
		add_sorted_json(out, object ? children[i]->string : NULL, children[i]);
	(object ? json_close : json_close_array)(out);
}

static void add_json(struct buf *out, const char *text)
{
	AUTO(cJSON_Delete) cJSON *value = NULL;
	AUTO(buf_free) struct buf sorted = { 0 };

	json_parse(text, strlen(text), &value, NULL);
	add_sorted_json(&sorted, NULL, value);
	buf_add_blob(out, sorted.data, sorted.len);
}

static void add_pairs(struct buf *out, struct strlist pairs)
{
	AUTO(free) const char **items = NULL;
	AUTO(buf_free) struct buf sorted = { 0 };
	size_t count = 0;

	STRLIST_EACH(item, pairs)
		*ARRAY_PUSH(items, count) = item;
	if (count)
		qsort(items, count, sizeof(*items), compare_texts);
	for (size_t i = 0; i < count; i++)
		strlist_add(&sorted, items[i]);
	buf_add_blob(out, sorted.data, sorted.len);
}

static void add_part(struct canonical *canonical, enum part part, const void *base);

/* A sandbox, a process or a finding stands in its record as the hash of its own bytes. */
static void add_nested(struct canonical *canonical, enum part part, const void *base,
		       uint64_t stamp)
{
	__auto_type known = &canonical->parts[stamp % CANONICAL_PARTS];
	struct buf *bytes = &canonical->bytes;
	size_t start = bytes->len;

	if (!stamp || known->stamp != stamp) {
		add_part(canonical, part, base);
		sha256(bytes->data + start, bytes->len - start, known->hash);
		known->stamp = stamp;
		buf_truncate(bytes, start);
	}
	buf_add(bytes, known->hash, HASH_SIZE);
}

static void add_value(struct canonical *canonical, const struct field *field, const void *base)
{
	const struct event *event = base;
	struct buf *out = &canonical->bytes;

	switch (field->type) {
	case FIELD_STR:
		buf_add_blob(out, FIELD_AT(const char *const, field, base),
			     strlen(FIELD_AT(const char *const, field, base)));
		break;
	case FIELD_JSON:
		add_json(out, FIELD_AT(const char *const, field, base));
		break;
	case FIELD_LIST:
		buf_add_blob(out, FIELD_AT(const struct strlist, field, base).data,
			     FIELD_AT(const struct strlist, field, base).len);
		break;
	case FIELD_PAIRS:
		add_pairs(out, FIELD_AT(const struct strlist, field, base));
		break;
	case FIELD_INT:
	case FIELD_TIME:
		buf_add_varint(out, (uint64_t)FIELD_AT(const int64_t, field, base));
		break;
	case FIELD_OPT:
	case FIELD_MILLI:
		buf_add_varint(out, (uint64_t)FIELD_AT(const struct opt, field, base).value);
		break;
	case FIELD_ENUM:
	case FIELD_FLAG:
		buf_add_varint(out, FIELD_AT(const unsigned int, field, base));
		break;
	case FIELD_SANDBOX:
		add_nested(canonical, PART_SANDBOX, event->sandbox, event->sandbox->stamp);
		break;
	case FIELD_PROCESS:
		add_nested(canonical, PART_PROCESS, event->process, event->process->stamp);
		break;
	case FIELD_FINDINGS:
		buf_add_varint(out, event->finding_count);
		for (size_t i = 0; i < event->finding_count; i++)
			add_nested(canonical, PART_FINDING, &event->findings[i], 0);
		break;
	}
}

static void add_part(struct canonical *canonical, enum part part, const void *base)
{
	const struct field *present[FIELDS_MAX];
	size_t count = part_present_fields(part, base, present);

	fields_sort(present, count);
	for (size_t i = 0; i < count; i++) {
		/* A field without a key is never exported. */
		if (!present[i]->key)
			continue;
		buf_add_char(&canonical->bytes, (char)present[i]->tag);
		add_value(canonical, present[i], base);
	}
	buf_add_char(&canonical->bytes, '\0');
}

const struct buf *canonical_bytes(struct canonical *canonical, const struct event *event)
{
	struct event without_prompt;

	if (event_has_prompt(event)) {
		without_prompt = *event;
		without_prompt.tool.text = NULL;
		event = &without_prompt;
	}
	buf_truncate(&canonical->bytes, 0);
	add_part(canonical, PART_EVENT, event);
	return &canonical->bytes;
}

void canonical_free(struct canonical *canonical)
{
	buf_free(&canonical->bytes);
}
