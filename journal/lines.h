/*
 * JSON documents from text as people save it: one a line, pretty-printed, in arrays, or in the
 * results of a search; with any line ending; in UTF-8 or UTF-16. A bad document is passed over,
 * and the next is still read.
 */
#pragma once

#include "common/base/json.h"

#define LINES_MAX_RECORD (16 << 20)

struct lines;

/* Takes over fd; start holds the bytes that were already read from it. */
struct lines *lines_new(int fd, const char *name, const struct buf *start);
void lines_free(struct lines *lines);
/* An enum reader_item, or a negative errno. The document lasts until the next call. */
int lines_next(struct lines *lines, const cJSON **document, struct error *err);
/* Puts the place of the last document before the text of err. Returns READER_DAMAGE. */
int lines_blame(const struct lines *lines, struct error *err);
/* Whether the input is a pipe that brings no further document, nor its end, within the time. */
bool lines_pause(struct lines *lines, int timeout_ms);
/* How many bytes of the input were taken in. */
int64_t lines_position(const struct lines *lines);
