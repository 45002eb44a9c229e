/*
 * Describes a binary layout once, for both directions: a function that calls these for each member
 * of a struct writes it when out is set, and reads it otherwise. Check in.bad after reading.
 */
#pragma once

#include "common/base/buf.h"

struct codec {
	struct buf *out;
	struct cursor in;
	struct arena *arena; /* holds what is read */
};

void codec_number(struct codec *codec, int64_t *value);
void codec_flag(struct codec *codec, bool *value);
void codec_text(struct codec *codec, const char **text); /* an empty one is read as NULL */
void codec_blob(struct codec *codec, const char **data, size_t *len);
void codec_list(struct codec *codec, struct strlist *list);
