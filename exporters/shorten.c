#include "exporters/shorten.h"

#include "common/base/text.h"
#include "common/record/field.h"

#define UTF8_MAX 4

struct cutter {
	struct arena *arena;
	size_t keep;
	struct buf names;
};

/* The first bytes of a longer text, with no character split, and a NUL. */
static char *head(struct cutter *cutter, const char *text, size_t *len)
{
	*len = cutter->keep;
	while (*len > cutter->keep - UTF8_MAX && (text[*len] & 0xc0) == 0x80)
		--*len;

	char *copy = arena_alloc(cutter->arena, *len + 1);

	return memcpy(copy, text, *len);
}

/* Whether the value was too long. */
static bool cut_value(struct cutter *cutter, const struct field *field, void *base)
{
	size_t len;

	if (field->type == FIELD_LIST) {
		struct strlist *list = &FIELD_AT(struct strlist, field, base);

		if (list->len <= cutter->keep + 1)
			return false;
		list->data = head(cutter, list->data, &len);
		list->len = list->data[len - 1] ? len + 1 : len;
		return true;
	}
	if (field->type != FIELD_STR && field->type != FIELD_JSON)
		return false;

	const char **text = &FIELD_AT(const char *, field, base);

	if (!*text || strlen(*text) <= cutter->keep)
		return false;
	*text = field->type == FIELD_STR ? head(cutter, *text, &len) : NULL;
	return true;
}

static void cut_part(struct cutter *cutter, enum part part, const char *prefix, void *base)
{
	static const char *const identifiers[] = { "id", "ref", "request", "truncated", NULL };

	for (const struct field *field = part_fields(part); field->tag; field++) {
		if (!field->key || word_index(field->key, identifiers) >= 0 ||
		    (!field->group && streq(field->key, "host")) || !cut_value(cutter, field, base))
			continue;

		const char *name =
			arena_printf(cutter->arena, "%s%s%s%s", prefix, field->group ?: "",
				     field->group ? "." : "", field->key);

		if (!strlist_has(strlist_of(&cutter->names), name))
			strlist_add(&cutter->names, name);
	}
}

const struct event *event_shorten(struct arena *arena, const struct event *whole, size_t keep)
{
	struct cutter cutter = { .arena = arena, .keep = keep };
	struct event *event = arena_alloc(arena, sizeof(*event));

	*event = *whole;
	buf_add(&cutter.names, whole->truncated.data, whole->truncated.len);
	if (whole->process) {
		struct process *process = arena_alloc(arena, sizeof(*process));

		*process = *whole->process;
		process->stamp = 0;
		cut_part(&cutter, PART_PROCESS, "process.", process);
		event->process = process;
	}
	cut_part(&cutter, PART_EVENT, "", event);
	event->truncated = strlist_copy(arena, strlist_of(&cutter.names));
	buf_free(&cutter.names);
	return event;
}

/* Gives the field in base its value in copy, if event_shorten() could have left that of it. */
static void take_cut_value(const struct field *field, void *base, const void *copy)
{
	if (field->type == FIELD_LIST) {
		struct strlist *whole = &FIELD_AT(struct strlist, field, base);
		struct strlist cut = FIELD_AT(const struct strlist, field, copy);

		if (cut.len && cut.len <= whole->len && !memcmp(cut.data, whole->data, cut.len - 1))
			*whole = cut;
	} else if (field->type == FIELD_STR || field->type == FIELD_JSON) {
		const char **whole = &FIELD_AT(const char *, field, base);
		const char *cut = FIELD_AT(const char *const, field, copy);

		if (field->type == FIELD_JSON ? !cut : cut && *whole && skip_prefix(*whole, cut))
			*whole = cut;
	}
}

const struct event *event_shorten_like(struct arena *arena, const struct event *whole,
				       const struct event *copy)
{
	if (!copy->truncated.len)
		return whole;

	struct event *event = event_copy(arena, whole);
	AUTO(buf_free) struct buf before = { 0 }, after = { 0 };

	STRLIST_EACH(name, copy->truncated) {
		struct field_path path;

		if (field_path_parse(name, &path, NULL))
			continue;
		if (path.part == PART_EVENT)
			take_cut_value(path.field, event, copy);
		else if (path.part == PART_PROCESS && event->process && copy->process)
			take_cut_value(path.field, (void *)event->process, copy->process);
	}
	event_pack(&before, whole);
	event_pack(&after, event);
	if (before.len == after.len)
		return whole;
	event->truncated = copy->truncated;
	return event;
}
