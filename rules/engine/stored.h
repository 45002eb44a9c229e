/*
 * The pieces that a checkpoint is made of. A checkpoint can come from a stranger's bundle: a value
 * out of range marks the cursor bad and reads as zero or as empty.
 */
#pragma once

#include "common/base/buf.h"

/* value is not negative. */
static inline void save_int(struct buf *out, int64_t value)
{
	buf_add_varint(out, (uint64_t)value);
}

static inline int64_t load_int(struct cursor *in, int64_t max)
{
	uint64_t value = cursor_varint(in);

	if (value > (uint64_t)max)
		in->bad = true;
	return in->bad ? 0 : (int64_t)value;
}

/* The number of items that follow, each of at least one byte. */
static inline size_t load_count(struct cursor *in, size_t max)
{
	return (size_t)load_int(in, (int64_t)MIN(max, cursor_left(in)));
}

static inline void save_list(struct buf *out, struct strlist list)
{
	buf_add_blob(out, list.data, list.len);
}

/* It points into the input. */
static inline struct strlist load_list(struct cursor *in)
{
	size_t len = 0;
	const char *data = cursor_blob(in, &len);

	if (data && len && data[len - 1])
		in->bad = true;
	return in->bad || !data || !len ? (struct strlist){ 0 } : (struct strlist){ data, len };
}

static inline void save_str(struct buf *out, const char *text)
{
	buf_add_blob(out, text, strlen(text) + 1);
}

/* Never NULL; it points into the input. */
static inline const char *load_str(struct cursor *in)
{
	struct strlist list = load_list(in);

	return list.data ? list.data : "";
}

/* A moment that lies too far ahead to be written down stays at the end of time. */
static inline int64_t time_after(int64_t time, int64_t duration)
{
	return duration > INT64_MAX - time ? INT64_MAX : time + duration;
}
