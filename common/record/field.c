/* The field table, and access to fields by name. */
#include "common/record/field.h"

#include "common/base/json.h"
#include "common/base/text.h"

/* clang-format off */
#define ROW(tag_, type_, member, ...) \
	{ .key = #member, .tag = (tag_), .type = FIELD_##type_, .offset = offsetof(PART, member), __VA_ARGS__ }
#define IN(tag_, type_, group_, member, ...) \
	{ .group = #group_, .key = #member, .tag = (tag_), .type = FIELD_##type_, \
	  .offset = offsetof(PART, group_.member), __VA_ARGS__ }

#define PART struct event
static const struct field event_fields[] = {
	ROW(1, STR, id),
	ROW(2, INT, seq),
	ROW(3, TIME, time),
	ROW(4, STR, host),
	ROW(5, ENUM, kind, .names = kind_names),
	ROW(6, ENUM, op, .names = op_names),
	ROW(7, SANDBOX, sandbox),
	ROW(8, PROCESS, process),
	ROW(9, INT, thread),
	IN(10, STR, file, path),
	IN(53, LIST, file, names),
	IN(11, STR, file, from),
	IN(12, ENUM, file, access, .names = access_names),
	IN(13, STR, file, change),
	IN(14, STR, file, mode),
	IN(15, FLAG, file, resolved),
	IN(16, FLAG, file, created),
	IN(17, FLAG, file, directory),
	IN(18, STR, net, ip),
	IN(19, OPT, net, port),
	IN(20, STR, net, protocol),
	IN(21, STR, net, host),
	IN(120, ENUM, net, named_by, .names = named_by_names),
	IN(121, STR, net, via),
	IN(122, STR, net, lookup),
	IN(123, FLAG, net, probe),
	IN(22, STR, net, path),
	IN(54, INT, net.peer, pid),
	IN(55, STR, net.peer, exe),
	IN(56, FLAG, net.peer, inside),
	IN(23, STR, dns, name),
	IN(24, LIST, dns, answers),
	IN(100, STR, tool, id),
	IN(101, STR, tool, name),
	IN(102, STR, tool, input),
	IN(103, STR, tool, text),
	IN(104, LIST, tool, marks),
	IN(105, STR, tool, via),
	ROW(106, FLAG, hook),
	ROW(140, OPT, signal),
	IN(141, INT, target, pid),
	IN(142, STR, target, exe),
	IN(143, STR, target, scope),
	IN(144, LIST, links, given),
	IN(145, LIST, links, real),
	IN(146, OPT, stake, files),
	IN(147, OPT, stake, saved),
	IN(148, FLAG, stake, partial),
	IN(149, PAIRS, stake, places),
	ROW(25, STR, call),
	IN(26, OPT, usage, cpu_ms),
	IN(27, OPT, usage, memory_bytes),
	IN(28, OPT, usage, sent_bytes),
	IN(29, OPT, usage, received_bytes),
	IN(30, OPT, usage, tasks),
	IN(124, STR, usage, sent_to),
	ROW(31, STR, ref),
	ROW(32, STR, result),
	ROW(33, ENUM, gate, .names = gate_names),
	ROW(34, ENUM, state, .names = state_names),
	ROW(35, STR, cgroup),
	ROW(36, PAIRS, gates),
	ROW(37, STR, request),
	ROW(38, TIME, expires),
	ROW(39, STR, by),
	ROW(40, STR, reason),
	ROW(41, STR, scope),
	ROW(42, STR, duration),
	ROW(65, INT, needed),
	ROW(66, LIST, approvers),
	ROW(43, FLAG, justified),
	ROW(44, INT, count),
	IN(57, STR, stored, id),
	IN(58, STR, stored, cause),
	IN(59, OPT, stored, files),
	IN(60, OPT, stored, bytes),
	IN(61, FLAG, stored, complete),
	ROW(45, JSON, event),
	ROW(46, JSON, detail),
	{ .tag = 47, .type = FIELD_STR, .offset = offsetof(PART, payload) },
	ROW(48, FINDINGS, findings),
	ROW(49, MILLI, risk),
	ROW(50, ENUM, action, .names = action_names),
	ROW(51, FLAG, enforced),
	ROW(62, FLAG, snapshot),
	IN(63, STR, grant, request),
	IN(64, STR, grant, by),
	ROW(52, LIST, truncated),
	ROW(67, INT, described_in),
	{ 0 },
};
#undef PART

#define PART struct sandbox_info
static const struct field sandbox_fields[] = {
	ROW(1, STR, id),
	ROW(2, STR, name),
	ROW(3, STR, profile),
	ROW(4, PAIRS, labels),
	ROW(5, STR, workspace),
	ROW(11, STR, agent),
	ROW(12, STR, started_by),
	IN(13, STR, identity, issuer),
	IN(14, STR, identity, subject),
	IN(15, TIME, identity, expires),
	IN(6, STR, container, id),
	IN(7, STR, container, runtime),
	IN(8, STR, container, image),
	IN(9, STR, container, pod),
	IN(10, STR, container, namespace),
	{ 0 },
};
#undef PART

#define PART struct process
static const struct field process_fields[] = {
	ROW(1, STR, id),
	ROW(2, INT, pid),
	ROW(3, STR, exe),
	ROW(4, STR, invoked),
	ROW(5, STR, script),
	ROW(6, FLAG, deleted),
	ROW(7, FLAG, memfd),
	ROW(8, LIST, argv),
	ROW(21, STR, command),
	ROW(9, STR, cwd),
	IN(22, INT, pipe, in),
	IN(23, INT, pipe, out),
	ROW(10, OPT, uid),
	ROW(11, STR, user),
	ROW(12, OPT, exit_code),
	ROW(13, INT, signal),
	IN(14, STR, parent, id),
	IN(15, INT, parent, pid),
	IN(16, STR, parent, exe),
	IN(17, STR, parent, invoked),
	IN(18, STR, parent, script),
	IN(19, LIST, parent, argv),
	ROW(20, LIST, ancestors),
	{ 0 },
};
#undef PART

#define PART struct finding
static const struct field finding_fields[] = {
	ROW(1, STR, rule),
	ROW(2, STR, name),
	ROW(3, STR, title),
	ROW(4, ENUM, level, .names = level_names),
	ROW(5, MILLI, score),
	ROW(6, ENUM, action, .names = action_names),
	ROW(7, FLAG, shadow),
	ROW(8, STR, message),
	ROW(9, STR, author),
	ROW(10, LIST, tags),
	{ 0 },
};
#undef PART
/* clang-format on */

static const struct {
	const struct field *fields;
	const char *prefix;
} parts[] = {
	[PART_EVENT] = { event_fields, "" },
	[PART_SANDBOX] = { sandbox_fields, "sandbox." },
	[PART_PROCESS] = { process_fields, "process." },
	[PART_FINDING] = { finding_fields, "findings." },
};

const struct field *part_fields(enum part part)
{
	return parts[part].fields;
}

_Static_assert(ARRAY_SIZE(event_fields) <= FIELDS_MAX, "the largest part has room");

/*
 * A record has about ten of a hundred fields. Unrolled over a table that the compiler can see, the
 * search costs two instructions for each one that is absent.
 */
static inline __attribute__((always_inline)) size_t present_among(const struct field *fields,
								  size_t count, const void *base,
								  const struct field **present)
{
	const struct field **next = present;

#pragma GCC unroll 128
	for (size_t i = 0; i < count; i++)
		if (field_present(&fields[i], base))
			*next++ = &fields[i];
	return next - present;
}

size_t part_present_fields(enum part part, const void *base,
			   const struct field *present[static FIELDS_MAX])
{
	switch (part) {
	case PART_EVENT:
		return present_among(event_fields, ARRAY_SIZE(event_fields) - 1, base, present);
	case PART_SANDBOX:
		return present_among(sandbox_fields, ARRAY_SIZE(sandbox_fields) - 1, base, present);
	case PART_PROCESS:
		return present_among(process_fields, ARRAY_SIZE(process_fields) - 1, base, present);
	default:
		return present_among(finding_fields, ARRAY_SIZE(finding_fields) - 1, base, present);
	}
}

int field_path_parse(const char *name, struct field_path *path, struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const char *known[256] = { 0 };
	size_t count = 0;

	for (size_t part = 0; part < ARRAY_SIZE(parts); part++) {
		for (const struct field *field = parts[part].fields; field->tag; field++) {
			const char *full, *rest;

			if (!field->key || field->type >= FIELD_SANDBOX)
				continue;
			full = arena_printf(&arena, "%s%s%s%s", parts[part].prefix,
					    field->group ? field->group : "",
					    field->group ? "." : "", field->key);
			rest = skip_prefix(name, full);
			if (rest && (!*rest || (*rest == '.' && field->type == FIELD_PAIRS))) {
				*path = (struct field_path){ part, field, *rest ? rest + 1 : NULL };
				return 0;
			}
			if (count < ARRAY_SIZE(known) - 1)
				known[count++] = full;
		}
	}
	return word_unknown(err, "field", name, known);
}

static void field_values(const struct field_path *path, const void *base, struct buf *list)
{
	AUTO(buf_free) struct buf text = { 0 };
	const struct field *field = path->field;

	if (!base || !field_present(field, base))
		return;
	if (path->pair_key) {
		const char *value =
			strlist_value(FIELD_AT(const struct strlist, field, base), path->pair_key);

		if (value)
			strlist_add(list, value);
	} else if (field->type == FIELD_STR || field->type == FIELD_JSON) {
		strlist_add(list, FIELD_AT(const char *const, field, base));
	} else if (field->type == FIELD_LIST || field->type == FIELD_PAIRS) {
		struct strlist items = FIELD_AT(const struct strlist, field, base);

		buf_add(list, items.data, items.len);
	} else {
		/* Numbers, times and names as JSON has them, without the quotes. */
		field_scalar_to_json(&text, field, base);
		buf_add(list, text.data + (*text.data == '"'),
			text.len - (*text.data == '"' ? 2 : 0));
		buf_add_char(list, '\0');
	}
}

void field_path_values(const struct field_path *path, const struct event *event, struct buf *list)
{
	if (path->part == PART_FINDING) {
		for (size_t i = 0; i < event->finding_count; i++)
			field_values(path, &event->findings[i], list);
	} else if (path->part == PART_SANDBOX) {
		field_values(path, event->sandbox, list);
	} else if (path->part == PART_PROCESS) {
		field_values(path, event->process, list);
	} else {
		field_values(path, event, list);
	}
}
