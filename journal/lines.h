/*
 * Records from JSON text as people save it: one a line, pretty-printed, or in arrays; with any
 * line ending; in UTF-8 or UTF-16. A bad record is passed over, and the next is still read.
 */
#pragma once

#include "common/record/event.h"

#define LINES_MAX_RECORD (16 << 20)

struct lines;

/* Takes over fd; start holds the bytes that were already read from it. */
struct lines *lines_new(int fd, const char *name, const struct buf *start);
void lines_free(struct lines *lines);
/* An enum reader_item, or a negative errno. The event's memory lasts until the next call. */
int lines_next(struct lines *lines, struct event *event, struct error *err);
/* How many bytes of the input were taken in. */
int64_t lines_position(const struct lines *lines);
