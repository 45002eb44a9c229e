/*
 * Records from JSON text, in the order in which they were written and without repeats, however a
 * search returned them. So those that have an id and a seq come out only when the input ends, when
 * a pipe pauses, or before a record without them, which is one that a person wrote.
 */
#pragma once

#include "journal/query.h"
#include "journal/source.h"

#define TEXT_PAUSE_MS 2000

struct text_reader;

/* Takes over the source's descriptor. The query must outlive the reader. */
struct text_reader *text_reader_new(struct source *source, const struct reader_query *query);
void text_reader_free(struct text_reader *reader);
/* An enum reader_item, or a negative errno. The event's memory lasts until the next call. */
int text_reader_next(struct text_reader *reader, struct event *event, struct error *err);
/* How many bytes of the input were taken in. */
int64_t text_reader_position(const struct text_reader *reader);
