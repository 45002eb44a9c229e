#include "exporters/audit/copy.h"

#include <stdarg.h>
#include <stdio.h>

#include "exporters/formats/mapping.h"
#include "journal/lines.h"
#include "journal/query.h"
#include "journal/source.h"

DEFINE_AUTO(struct lines *, lines_free)

const char *audit_name(const struct audit *audit)
{
	return streq(audit->path, "-") ? "stdin" : audit->path;
}

static void fault_note(struct audit *audit, const char *id, int64_t seq, const char *text)
{
	struct verify_note note = {
		.fault = true,
		.file = audit_name(audit),
		.offset = -1,
		.after_seq = MAX(seq, 1) - 1,
		.id = id,
		.text = text,
	};

	audit->result.faults++;
	audit->note(audit->context, &note);
}

void audit_fault(struct audit *audit, const char *id, int64_t seq, const char *fmt, ...)
{
	struct error what;
	va_list args;

	va_start(args, fmt);
	vsnprintf(what.text, sizeof(what.text), fmt, args);
	va_end(args);
	error_prefix(&what, 0, "%s", audit_name(audit));
	fault_note(audit, id, seq, what.text);
}

/* A sink that missed records says so in a gap of its own, whose id ends in -gapSEQ. */
static bool is_from_journal(const struct event *event)
{
	return !record_is_rescored(event) &&
	       !(event->kind == KIND_GAP && strstr(event->id, "-gap"));
}

int audit_read(struct audit *audit, audit_visit *visit, void *context, struct error *err)
{
	AUTO(source_free) struct source source = SOURCE_INIT;
	AUTO(arena_free) struct arena arena = { 0 };
	int item = source_open(audit->path, &source, err);

	if (item)
		return item;
	if (source.type != SOURCE_TEXT)
		return error_set(
			err, -EINVAL,
			"%s is a journal or a bundle; --records takes an export from a sink",
			source.name);

	AUTO(lines_free)
	struct lines *lines = lines_new(MOVE_FD(source.fd), source.name, &source.start);
	const cJSON *document;
	struct event event;

	while ((item = lines_next(lines, &document, err)) > READER_END) {
		arena_reset(&arena);
		if (item == READER_EVENT && format_read(&arena, document, &event, err))
			item = lines_blame(lines, err);
		if (item == READER_EVENT && (!event.id || event.seq <= 0)) {
			error_set(err, 0,
				  "the record has no id or no seq, so no collector wrote it");
			item = lines_blame(lines, err);
		}
		if (item == READER_DAMAGE)
			fault_note(audit, NULL, 0, err->text);
		else if (!is_from_journal(&event))
			audit->result.foreign++;
		else if ((item = visit(context, &arena, document, &event, err)))
			break;
	}
	return item;
}

bool json_holds(const cJSON *whole, const cJSON *part, struct buf *path)
{
	const cJSON *member;

	if (cJSON_IsArray(part) && cJSON_IsArray(whole)) {
		const cJSON *other = whole->child;

		for (member = part->child; member && other;
		     member = member->next, other = other->next)
			if (!json_holds(other, member, path))
				return false;
		return !member && !other;
	}
	if (!cJSON_IsObject(part) || !cJSON_IsObject(whole))
		return cJSON_Compare(whole, part, true);
	cJSON_ArrayForEach(member, part) {
		size_t len = path->len;

		buf_printf(path, "%s%s", len ? "." : "", member->string);
		if (!json_holds(json_get(whole, member->string), member, path))
			return false;
		buf_truncate(path, len);
	}
	return true;
}

cJSON *document_of(const struct format *format, const struct event *event)
{
	AUTO(buf_free) struct buf text = { 0 };
	cJSON *document = NULL;

	format->write(&text, event);
	json_parse(text.data, text.len, &document, NULL);
	return document;
}

bool document_is_of_other_version(const cJSON *document)
{
	const struct format *format = format_of(document);

	return format->version &&
	       !streq(cJSON_GetStringValue(document_get(document, format->version)),
		      CGWARDEN_VERSION);
}

/* What a SIEM has added to the document, such as the time of its arrival, is no contradiction. */
void document_find_contradiction(const cJSON *document, const struct event *event, struct buf *path)
{
	const struct format *format = format_of(document);

	if (!format->places || document_is_of_other_version(document))
		return;

	AUTO(cJSON_Delete) cJSON *expected = document_of(format, event);

	json_holds(document, expected, path);
}
