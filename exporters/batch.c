#include "exporters/batch.h"

#include <stdarg.h>
#include <stdio.h>

#include "exporters/formats/mapping.h"

/* Neighbouring records mostly share their host and sandbox. */
static const char *keep(struct batch *batch, const char *text, const char *previous)
{
	if (!text)
		return "";
	return streq(text, previous) ? previous : arena_strdup(&batch->arena, text);
}

void batch_add(struct batch *batch, const struct event *event, size_t start)
{
	static const struct record none;

	if (batch->count == batch->room) {
		batch->room = MAX(2 * batch->room, 64);
		batch->records = xresize(batch->records, batch->room, sizeof(struct record));
		batch->pending = xresize(batch->pending, batch->room, sizeof(struct record *));
	}

	struct record *record = &batch->records[batch->count];
	const struct record *previous = batch->count++ ? record - 1 : &none;

	*record = (struct record){
		.len = batch->lines.len - start,
		.id = keep(batch, event->id, NULL),
		.host = keep(batch, event->host, previous->host),
		.sandbox_id = keep(batch, event->sandbox ? event->sandbox->id : NULL,
				   previous->sandbox_id),
		.time = event->time,
		.kind = event->kind,
		.level = record_level(event),
	};
	buf_add_char(&batch->lines, '\n');
}

void batch_seal(struct batch *batch)
{
	const char *at = batch->lines.data;

	for (size_t i = 0; i < batch->count; i++) {
		batch->records[i].data = at;
		batch->pending[i] = &batch->records[i];
		at += batch->records[i].len + 1;
	}
}

void batch_reset(struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		free(batch->records[i].refusal);
	batch->count = 0;
	batch->last_seq = 0;
	buf_truncate(&batch->lines, 0);
	arena_reset(&batch->arena);
}

void batch_free(struct batch *batch)
{
	batch_reset(batch);
	buf_free(&batch->lines);
	buf_free(&batch->last_id);
	arena_free(&batch->arena);
	free(batch->records);
	free(batch->pending);
	*batch = (struct batch){ 0 };
}

void record_refuse(struct record *record, const char *fmt, ...)
{
	struct error reason;
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason.text, sizeof(reason.text), fmt, args);
	va_end(args);
	free(record->refusal);
	record->refusal = xstrdup(reason.text);
	record->state = RECORD_REFUSED;
}
