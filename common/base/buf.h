/*
 * Memory for bytes: a growing buffer to write into, a bounded cursor to read from, an arena for
 * things that die together, and a packed list of strings. All start out zeroed.
 */
#pragma once

#include "common/base/util.h"

/* data is NUL-terminated beyond len once anything was added. */
struct buf {
	char *data;
	size_t len, cap;
};

#define DECIMAL_DIGITS_MAX 20
#define VARINT_MAX 10 /* bytes */

/* Writes the digits without a NUL, and returns their end. snprintf() takes ten times as long. */
char *decimal_put(char *to, uint64_t number);

void buf_grow(struct buf *buf, size_t extra);
void buf_free(struct buf *buf);
PRINTF(2, 3) void buf_printf(struct buf *buf, const char *fmt, ...);
void buf_add_int(struct buf *buf, int64_t value); /* decimal */
void buf_add_hex(struct buf *buf, const void *data, size_t len);
/* The reverse, for text: false unless hex is pairs of digits, none of which is 00. */
bool buf_add_from_hex(struct buf *buf, const char *hex);
void buf_add_blob(struct buf *buf, const void *data, size_t len); /* varint length, bytes */
char *buf_take(struct buf *buf); /* the caller frees; the buffer is empty again */
void buf_drop(struct buf *buf, size_t len); /* from the front */

/* AUTO(buf_free) struct buf out = { 0 }; */
static inline void buf_free_auto(struct buf *buf)
{
	buf_free(buf);
}

/* Room for extra more bytes; write there, and then set the new length. */
static inline char *buf_reserve(struct buf *buf, size_t extra)
{
	if (!buf->data || buf->cap - buf->len <= extra)
		buf_grow(buf, extra);
	return buf->data + buf->len;
}

static inline void buf_truncate(struct buf *buf, size_t len)
{
	buf->len = len;
	if (buf->data)
		buf->data[len] = '\0';
}

static inline void buf_add(struct buf *buf, const void *data, size_t len)
{
	char *at = buf_reserve(buf, len);

	buf->len += len;
	if (len)
		memcpy(at, data, len);
	at[len] = '\0';
}

static inline void buf_add_char(struct buf *buf, char c)
{
	buf_add(buf, &c, 1);
}

static inline void buf_add_str(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

/* Writes a number as LEB128, and returns its end. */
static inline char *varint_put(char *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at++ = (char)value;
	return at;
}

/* Ends a write at buf_reserve(). */
static inline void buf_end_at(struct buf *buf, char *end)
{
	buf->len = end - buf->data;
	*end = '\0';
}

static inline void buf_add_varint(struct buf *buf, uint64_t value)
{
	buf_end_at(buf, varint_put(buf_reserve(buf, VARINT_MAX), value));
}

static inline const char *buf_str(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

/* A read past the end sets bad for good and yields zero or NULL: check once, after the last. */
struct cursor {
	const uint8_t *at, *end;
	bool bad;
};

static inline struct cursor cursor_over(const void *data, size_t len)
{
	return (struct cursor){ .at = data, .end = data ? (const uint8_t *)data + len : NULL };
}

static inline size_t cursor_left(const struct cursor *in)
{
	return in->bad ? 0 : (size_t)(in->end - in->at);
}

const void *cursor_take(struct cursor *in, size_t len);
uint64_t cursor_varint(struct cursor *in);
uint64_t cursor_be(struct cursor *in, size_t bytes);
uint64_t cursor_le(struct cursor *in, size_t bytes);
const void *cursor_blob(struct cursor *in, size_t *len);

struct arena {
	struct arena_chunk *head;
};

ALLOCATES void *arena_alloc(struct arena *arena, size_t size); /* zeroed */
ALLOCATES char *arena_strndup(struct arena *arena, const char *text, size_t len);
ALLOCATES PRINTF(2, 3) char *arena_printf(struct arena *arena, const char *fmt, ...);
char *arena_strdup(struct arena *arena, const char *text); /* NULL stays NULL */
void arena_reset(struct arena *arena); /* keeps one chunk for reuse */
void arena_free(struct arena *arena);

static inline void arena_free_auto(struct arena *arena)
{
	arena_free(arena);
}

/* Strings end to end, each with its NUL, as the kernel lays out argv. It owns nothing. */
struct strlist {
	const char *data;
	size_t len;
};

#define STRLIST_EACH(item, list)                                                      \
	for (const char *item = (list).data; item && item < (list).data + (list).len; \
	     item += strlen(item) + 1)

static inline void strlist_add(struct buf *list, const char *item)
{
	buf_add(list, item, strlen(item) + 1);
}

static inline struct strlist strlist_of(const struct buf *list)
{
	return (struct strlist){ list->data, list->len };
}

size_t strlist_count(struct strlist list);
bool strlist_has(struct strlist list, const char *item);
const char *strlist_value(struct strlist pairs, const char *key); /* among "KEY=VALUE" items */
void strlist_join(struct buf *out, struct strlist list, char separator);
struct strlist strlist_copy(struct arena *arena, struct strlist list);
