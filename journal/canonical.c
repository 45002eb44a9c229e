#include "journal/canonical.h"

#include "common/base/json.h"
#include "common/record/field.h"

/* Tags up to this come last: a record's id, seq and time always differ from the one's before. */
#define LAST_TAGS 3

/* The table's own order may change. It is nearly that of the tags, so qsort() would cost more. */
static void fields_sort(const struct field **fields, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		const struct field *moved = fields[i];

		for (size_t at = i; at && fields[at - 1]->tag > moved->tag; at--) {
			fields[at] = fields[at - 1];
			fields[at - 1] = moved;
		}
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
		record_hash_add(&canonical->hash, bytes->data + start, bytes->len - start);
		record_hash_end(&canonical->hash, known->hash);
		known->stamp = stamp;
		buf_truncate(bytes, start);
	}
	buf_add(bytes, known->hash, HASH_SIZE);
}

/* How it ended stands beside its hash, so that an exit need not hash the whole process again. */
static void add_process(struct canonical *canonical, const struct process *process)
{
	struct process living;

	if (!process->exit_code.set && !process->signal) {
		add_nested(canonical, PART_PROCESS, process, process->stamp);
		buf_add_char(&canonical->bytes, '\0');
		return;
	}
	living = *process;
	living.exit_code.set = false;
	living.signal = 0;
	/* A copy that has been changed has no stamp, and its other one says nothing either. */
	add_nested(canonical, PART_PROCESS, &living, process->stamp ? process->living_stamp : 0);
	add_part(canonical, PART_PROCESS,
		 &(struct process){ .exit_code = process->exit_code, .signal = process->signal });
}

static inline void add_number(struct buf *out, const struct field *field, uint64_t value)
{
	char *at = buf_reserve(out, 1 + VARINT_MAX);

	*at = (char)field->tag;
	buf_end_at(out, varint_put(at + 1, value));
}

static inline void add_bytes(struct buf *out, const struct field *field, const char *data,
			     size_t len)
{
	char *at = buf_reserve(out, 1 + VARINT_MAX + len);

	*at = (char)field->tag;
	buf_end_at(out, mempcpy(varint_put(at + 1, len), data, len));
}

static void add_field(struct canonical *canonical, const struct field *field, const void *base)
{
	const struct event *event = base;
	struct buf *out = &canonical->bytes;

	switch (field->type) {
	case FIELD_STR:
		add_bytes(out, field, FIELD_AT(const char *const, field, base),
			  strlen(FIELD_AT(const char *const, field, base)));
		break;
	case FIELD_JSON:
		buf_add_char(out, (char)field->tag);
		add_json(out, FIELD_AT(const char *const, field, base));
		break;
	case FIELD_LIST:
		add_bytes(out, field, FIELD_AT(const struct strlist, field, base).data,
			  FIELD_AT(const struct strlist, field, base).len);
		break;
	case FIELD_PAIRS:
		buf_add_char(out, (char)field->tag);
		add_pairs(out, FIELD_AT(const struct strlist, field, base));
		break;
	case FIELD_INT:
	case FIELD_TIME:
		add_number(out, field, (uint64_t)FIELD_AT(const int64_t, field, base));
		break;
	case FIELD_OPT:
	case FIELD_MILLI:
		add_number(out, field, (uint64_t)FIELD_AT(const struct opt, field, base).value);
		break;
	case FIELD_ENUM:
	case FIELD_FLAG:
		add_number(out, field, FIELD_AT(const unsigned int, field, base));
		break;
	case FIELD_SANDBOX:
		buf_add_char(out, (char)field->tag);
		add_nested(canonical, PART_SANDBOX, event->sandbox, event->sandbox->stamp);
		break;
	case FIELD_PROCESS:
		buf_add_char(out, (char)field->tag);
		add_process(canonical, event->process);
		break;
	case FIELD_FINDINGS:
		add_number(out, field, event->finding_count);
		for (size_t i = 0; i < event->finding_count; i++)
			add_nested(canonical, PART_FINDING, &event->findings[i], 0);
		break;
	}
}

static void add_part(struct canonical *canonical, enum part part, const void *base)
{
	const struct field *fields[FIELDS_MAX + LAST_TAGS];
	size_t end = part_present_fields(part, base, fields), first = 0;

	fields_sort(fields, end);
	for (size_t count = end; first < count && fields[first]->tag <= LAST_TAGS;)
		fields[end++] = fields[first++];
	for (size_t i = first; i < end; i++)
		/* A field without a key is never exported. */
		if (fields[i]->key)
			add_field(canonical, fields[i], base);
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
	record_hash_free(&canonical->hash);
}
