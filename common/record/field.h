/*
 * The field table: a row for each member of an event, its sandbox, its process and a finding.
 *
 * The packed form of one of those parts is its present fields, then a zero byte. A field is a
 * varint (tag << 1 | is_blob) followed by a zigzag varint, or by a varint length and that many
 * bytes. Strings keep their NUL, so that unpacking copies nothing. Tags are stored: never reuse
 * one. A reader skips tags that it does not know.
 */
#pragma once

#include "common/record/event.h"

enum part {
	PART_EVENT,
	PART_SANDBOX,
	PART_PROCESS,
	PART_FINDING,
};

enum field_type {
	FIELD_STR, /* const char * */
	FIELD_JSON, /* const char *, holding JSON */
	FIELD_LIST, /* struct strlist */
	FIELD_PAIRS, /* struct strlist of "KEY=VALUE"; an object in JSON */
	FIELD_INT, /* int64_t */
	FIELD_TIME, /* int64_t */
	FIELD_OPT, /* struct opt */
	FIELD_MILLI, /* struct opt, in thousandths */
	FIELD_ENUM, /* an enum with names */
	FIELD_FLAG, /* enum flag */
	FIELD_SANDBOX, /* const struct sandbox_info * */
	FIELD_PROCESS, /* const struct process * */
	FIELD_FINDINGS, /* findings and finding_count */
};

struct field {
	const char *group; /* the objects around it within its part, as "net.peer"; or NULL */
	const char *key; /* NULL: never in JSON */
	uint8_t tag;
	enum field_type type;
	size_t offset;
	const char *const *names;
};

#define FIELDS_MAX 128 /* of one part */

/* In JSON order; ends with a zero tag. */
const struct field *part_fields(enum part part);

#define FIELD_AT(type, field, base) (*(type *)((const char *)(base) + (field)->offset))

static inline bool field_present(const struct field *field, const void *base)
{
	switch (field->type) {
	case FIELD_LIST:
	case FIELD_PAIRS:
		return FIELD_AT(const struct strlist, field, base).len;
	case FIELD_INT:
	case FIELD_TIME:
		return FIELD_AT(const int64_t, field, base);
	case FIELD_OPT:
	case FIELD_MILLI:
		return FIELD_AT(const struct opt, field, base).set;
	case FIELD_ENUM:
	case FIELD_FLAG:
		return FIELD_AT(const unsigned int, field, base);
	case FIELD_FINDINGS:
		return ((const struct event *)base)->finding_count;
	default:
		return FIELD_AT(const void *const, field, base);
	}
}

/* Fills present, in the table's order, with the fields that have a value. Returns their number. */
size_t part_present_fields(enum part part, const void *base,
			   const struct field *present[static FIELDS_MAX]);

/* Appends the JSON value of a number, a time, an enum or a flag. */
void field_scalar_to_json(struct buf *out, const struct field *field, const void *base);
/* Appends a sandbox, a process or a finding as the object that a record would hold. */
void part_to_json(struct buf *out, const char *key, enum part part, const void *base);

void part_pack(struct buf *out, enum part part, const void *base);
/* The same without the fields whose tags are in the mask. */
void part_pack_except(struct buf *out, enum part part, const void *base, uint64_t tags);
/* Sets the fields that the input has and leaves the others. The arena holds the nested parts. */
int part_unpack(struct arena *arena, struct cursor *in, enum part part, void *base);

/* A dotted name such as "process.parent.exe", "sandbox.labels.role" or "findings.rule". */
struct field_path {
	enum part part;
	const struct field *field;
	const char *pair_key; /* points into the name */
};

int field_path_parse(const char *name, struct field_path *path, struct error *err);
/* Appends the values as text to a strlist: none if absent, one for each item or finding. */
void field_path_values(const struct field_path *path, const struct event *event, struct buf *list);
