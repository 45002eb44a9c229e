/*
 * For receivers that cut or split a long message without a word. Padding a command must not hide
 * its finding, so the record is made to fit and says which values were cut.
 */
#pragma once

#include "common/record/event.h"

#define SHORTEN_MIN 16

/*
 * A copy in which no text that a sandbox or a person wrote has more than keep bytes, and embedded
 * JSON that is longer is left out. Identifiers stay whole. It may point into the original.
 */
const struct event *event_shorten(struct arena *arena, const struct event *whole, size_t keep);
/*
 * whole with those values cut that copy names as truncated and has the start of, so that the two
 * are equal if cutting is all that happened to copy. It is whole itself if there are none.
 */
const struct event *event_shorten_like(struct arena *arena, const struct event *whole,
				       const struct event *copy);
