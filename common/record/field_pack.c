/* The packed form of events and their parts. */
#include "common/base/json.h"
#include "common/record/field.h"

static inline void number_pack(struct buf *out, const struct field *field, int64_t value)
{
	char *at = varint_put(buf_reserve(out, 2 * VARINT_MAX), field->tag << 1);

	buf_end_at(out, varint_put(at, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0)));
}

/* A field that is present has at least one byte. */
static inline void blob_pack(struct buf *out, const struct field *field, const void *data,
			     size_t len)
{
	char *at = varint_put(buf_reserve(out, 2 * VARINT_MAX + len), field->tag << 1 | 1);

	buf_end_at(out, mempcpy(varint_put(at, len), data, len));
}

static void nested_pack(struct buf *out, const struct field *field, const struct event *event)
{
	AUTO(buf_free) struct buf inner = { 0 };

	if (field->type == FIELD_SANDBOX)
		part_pack(&inner, PART_SANDBOX, event->sandbox);
	if (field->type == FIELD_PROCESS)
		part_pack(&inner, PART_PROCESS, event->process);
	for (size_t i = 0; field->type == FIELD_FINDINGS && i < event->finding_count; i++)
		part_pack(&inner, PART_FINDING, &event->findings[i]);
	blob_pack(out, field, inner.data, inner.len);
}

static void field_pack(struct buf *out, const struct field *field, const void *base)
{
	switch (field->type) {
	case FIELD_STR:
	case FIELD_JSON:
		blob_pack(out, field, FIELD_AT(const char *const, field, base),
			  strlen(FIELD_AT(const char *const, field, base)) + 1);
		break;
	case FIELD_LIST:
	case FIELD_PAIRS:
		blob_pack(out, field, FIELD_AT(const struct strlist, field, base).data,
			  FIELD_AT(const struct strlist, field, base).len);
		break;
	case FIELD_INT:
	case FIELD_TIME:
		number_pack(out, field, FIELD_AT(const int64_t, field, base));
		break;
	case FIELD_OPT:
	case FIELD_MILLI:
		number_pack(out, field, FIELD_AT(const struct opt, field, base).value);
		break;
	case FIELD_ENUM:
	case FIELD_FLAG:
		number_pack(out, field, FIELD_AT(const unsigned int, field, base));
		break;
	default:
		nested_pack(out, field, base);
	}
}

void part_pack_except(struct buf *out, enum part part, const void *base, uint64_t tags)
{
	const struct field *present[FIELDS_MAX];
	size_t count = part_present_fields(part, base, present);

	for (size_t i = 0; i < count; i++)
		if (present[i]->tag >= 64 || !(tags >> present[i]->tag & 1))
			field_pack(out, present[i], base);
	buf_add_char(out, '\0');
}

void part_pack(struct buf *out, enum part part, const void *base)
{
	part_pack_except(out, part, base, 0);
}

/* A value that a later release added reads as absent. */
static unsigned int enum_checked(const struct field *field, int64_t value)
{
	if (field->type == FIELD_FLAG)
		return value == FLAG_FALSE || value == FLAG_TRUE ? value : FLAG_UNSET;
	for (int64_t i = 0; field->names[i]; i++)
		if (i == value)
			return value;
	return 0;
}

static int number_unpack(const struct field *field, void *base, uint64_t zigzag)
{
	int64_t value = (int64_t)(zigzag >> 1 ^ (zigzag & 1 ? UINT64_MAX : 0));

	if (field->type == FIELD_INT || field->type == FIELD_TIME)
		FIELD_AT(int64_t, field, base) = value;
	else if (field->type == FIELD_OPT || field->type == FIELD_MILLI)
		FIELD_AT(struct opt, field, base) = OPT(value);
	else if (field->type == FIELD_ENUM || field->type == FIELD_FLAG)
		FIELD_AT(unsigned int, field, base) = enum_checked(field, value);
	else
		return -EBADMSG;
	return 0;
}

/* Twice over the bytes: to count, then to keep. */
static int findings_unpack(struct arena *arena, struct cursor in, struct event *event)
{
	struct cursor counting = in;
	struct finding *findings, scratch;
	size_t count = 0;

	for (; cursor_left(&counting); count++)
		if (count >= FINDINGS_MAX || part_unpack(arena, &counting, PART_FINDING, &scratch))
			return -EBADMSG;
	findings = arena_alloc(arena, count * sizeof(*findings));
	for (size_t i = 0; i < count; i++)
		part_unpack(arena, &in, PART_FINDING, &findings[i]);
	event->findings = findings;
	event->finding_count = count;
	return 0;
}

static int blob_unpack(struct arena *arena, const struct field *field, void *base, const char *data,
		       size_t len)
{
	struct cursor inner = cursor_over(data, len);
	bool sandbox = field->type == FIELD_SANDBOX;
	void *nested;

	/* Strings, lists and nested parts all end in a zero byte. */
	if (!len || data[len - 1])
		return -EBADMSG;
	switch (field->type) {
	case FIELD_STR:
	case FIELD_JSON:
		FIELD_AT(const char *, field, base) = data;
		return field->type == FIELD_STR || json_is_line(data) ? 0 : -EBADMSG;
	case FIELD_LIST:
	case FIELD_PAIRS:
		FIELD_AT(struct strlist, field, base) = (struct strlist){ data, len };
		return 0;
	case FIELD_SANDBOX:
	case FIELD_PROCESS:
		nested = arena_alloc(arena, sandbox ? sizeof(struct sandbox_info) :
						      sizeof(struct process));
		FIELD_AT(const void *, field, base) = nested;
		return part_unpack(arena, &inner, sandbox ? PART_SANDBOX : PART_PROCESS, nested);
	case FIELD_FINDINGS:
		return findings_unpack(arena, inner, base);
	default:
		return -EBADMSG;
	}
}

/* Fields are written in the table's order, so the search starts where the last one ended. */
static const struct field *field_by_tag(const struct field *fields, const struct field *from,
					uint64_t tag)
{
	for (const struct field *field = from; field->tag; field++)
		if (field->tag == tag)
			return field;
	return from == fields ? NULL : field_by_tag(fields, fields, tag);
}

int part_unpack(struct arena *arena, struct cursor *in, enum part part, void *base)
{
	const struct field *fields = part_fields(part), *from = fields;

	for (uint64_t head; (head = cursor_varint(in));) {
		const struct field *field = field_by_tag(fields, from, head >> 1);
		uint64_t number = cursor_varint(in);
		const char *data = head & 1 ? cursor_take(in, number) : NULL;

		if (in->bad)
			break;
		if (!field)
			continue;
		if (data ? blob_unpack(arena, field, base, data, number) :
			   number_unpack(field, base, number))
			return -EBADMSG;
		from = field + 1;
	}
	return in->bad ? -EBADMSG : 0;
}

void event_pack(struct buf *out, const struct event *event)
{
	part_pack(out, PART_EVENT, event);
}

int event_unpack(struct arena *arena, struct cursor *in, struct event *event)
{
	*event = (struct event){ 0 };
	return part_unpack(arena, in, PART_EVENT, event);
}

struct event *event_copy(struct arena *arena, const struct event *event)
{
	AUTO(buf_free) struct buf packed = { 0 };
	struct event *copy = arena_alloc(arena, sizeof(*copy));
	struct cursor in;

	event_pack(&packed, event);
	in = cursor_over(arena_strndup(arena, packed.data, packed.len), packed.len);
	event_unpack(arena, &in, copy);
	return copy;
}
