#include "common/base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#define ARENA_CHUNK 4000

void buf_grow(struct buf *buf, size_t extra)
{
	size_t cap = MAX(MAX(buf->cap * 2, buf->len + extra + 1), (size_t)64);

	buf->data = xresize(buf->data, cap, 1);
	buf->data[buf->len] = '\0';
	buf->cap = cap;
}

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

void buf_printf(struct buf *buf, const char *fmt, ...)
{
	char *at = buf_reserve(buf, 64);
	size_t room = buf->cap - buf->len;
	va_list args;
	int len;

	va_start(args, fmt);
	len = vsnprintf(at, room, fmt, args);
	va_end(args);
	if (len > 0 && (size_t)len >= room) {
		va_start(args, fmt);
		vsnprintf(buf_reserve(buf, len), len + 1, fmt, args);
		va_end(args);
	}
	buf_truncate(buf, buf->len + MAX(len, 0));
}

char *decimal_put(char *to, uint64_t number)
{
	char digits[DECIMAL_DIGITS_MAX], *at = digits + sizeof(digits);

	do {
		*--at = (char)('0' + number % 10);
		number /= 10;
	} while (number);
	return mempcpy(to, at, digits + sizeof(digits) - at);
}

void buf_add_int(struct buf *buf, int64_t value)
{
	if (value < 0)
		buf_add_char(buf, '-');
	buf_end_at(buf, decimal_put(buf_reserve(buf, DECIMAL_DIGITS_MAX),
				    value < 0 ? -(uint64_t)value : (uint64_t)value));
}

/* By hand, since loading libcrypto for it would be a third of the time that a hook takes. */
bool buf_add_from_hex(struct buf *buf, const char *hex)
{
	size_t len = strlen(hex) / 2;
	char *at = buf_reserve(buf, len);

	if (strspn(hex, "0123456789abcdefABCDEF") != 2 * len || hex[2 * len])
		return false;
	for (size_t i = 0; i < len; i++) {
		at[i] = (char)strtol((char[]){ hex[2 * i], hex[2 * i + 1], '\0' }, NULL, 16);
		if (!at[i])
			return false;
	}
	buf_truncate(buf, buf->len + len);
	return true;
}

void buf_add_hex(struct buf *buf, const void *data, size_t len)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < len; i++) {
		buf_add_char(buf, "0123456789abcdef"[bytes[i] >> 4]);
		buf_add_char(buf, "0123456789abcdef"[bytes[i] & 15]);
	}
}

void buf_add_blob(struct buf *buf, const void *data, size_t len)
{
	char *at = varint_put(buf_reserve(buf, VARINT_MAX + len), len);

	buf_end_at(buf, len ? mempcpy(at, data, len) : at);
}

char *buf_take(struct buf *buf)
{
	char *text = buf->data ? buf->data : xalloc(1);

	*buf = (struct buf){ 0 };
	return text;
}

void buf_drop(struct buf *buf, size_t len)
{
	if (len)
		memmove(buf->data, buf->data + len, buf->len - len);
	buf_truncate(buf, buf->len - len);
}

const void *cursor_take(struct cursor *in, size_t len)
{
	const uint8_t *at = in->at;

	if (in->bad || len > cursor_left(in)) {
		in->bad = true;
		return NULL;
	}
	if (len)
		in->at += len;
	return at;
}

uint64_t cursor_varint(struct cursor *in)
{
	uint64_t value = 0;

	for (unsigned int shift = 0; shift < 64 && cursor_left(in); shift += 7) {
		uint8_t byte = *in->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	in->bad = true;
	return 0;
}

uint64_t cursor_be(struct cursor *in, size_t bytes)
{
	const uint8_t *at = cursor_take(in, bytes);
	uint64_t value = 0;

	for (size_t i = 0; at && i < bytes; i++)
		value = value << 8 | at[i];
	return value;
}

uint64_t cursor_le(struct cursor *in, size_t bytes)
{
	const uint8_t *at = cursor_take(in, bytes);
	uint64_t value = 0;

	for (size_t i = bytes; at && i; i--)
		value = value << 8 | at[i - 1];
	return value;
}

const void *cursor_blob(struct cursor *in, size_t *len)
{
	size_t size = cursor_varint(in);
	const void *data = cursor_take(in, size);

	*len = data ? size : 0;
	return data;
}

struct arena_chunk {
	struct arena_chunk *older;
	size_t used, size;
	_Alignas(16) char data[];
};

/* A large block gets a chunk of its own behind the head, which stays in use. */
void *arena_alloc(struct arena *arena, size_t size)
{
	struct arena_chunk *chunk = arena->head;
	size_t padded = (size + 15) & ~(size_t)15;
	void *block;

	if (!chunk || padded > chunk->size - chunk->used) {
		bool large = padded > ARENA_CHUNK / 2;
		struct arena_chunk **link = large && chunk ? &chunk->older : &arena->head;
		size_t room = large ? padded : ARENA_CHUNK;

		chunk = xresize(NULL, 1, sizeof(*chunk) + room);
		*chunk = (struct arena_chunk){ .older = *link, .size = room };
		*link = chunk;
	}
	block = chunk->data + chunk->used;
	chunk->used += padded;
	return memset(block, 0, size);
}

char *arena_strndup(struct arena *arena, const char *text, size_t len)
{
	char *copy = arena_alloc(arena, len + 1);

	if (len)
		memcpy(copy, text, len);
	return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
	return text ? arena_strndup(arena, text, strlen(text)) : NULL;
}

char *arena_printf(struct arena *arena, const char *fmt, ...)
{
	va_list args;
	char *text;
	int len;

	va_start(args, fmt);
	len = vsnprintf(NULL, 0, fmt, args);
	va_end(args);
	text = arena_alloc(arena, MAX(len, 0) + 1);
	va_start(args, fmt);
	vsnprintf(text, MAX(len, 0) + 1, fmt, args);
	va_end(args);
	return text;
}

static void chunks_free(struct arena_chunk *chunk)
{
	while (chunk) {
		struct arena_chunk *older = chunk->older;

		free(chunk);
		chunk = older;
	}
}

void arena_reset(struct arena *arena)
{
	if (!arena->head)
		return;
	chunks_free(MOVE(arena->head->older));
	arena->head->used = 0;
}

void arena_free(struct arena *arena)
{
	chunks_free(MOVE(arena->head));
}

size_t strlist_count(struct strlist list)
{
	size_t count = 0;

	STRLIST_EACH(item, list)
		count++;
	return count;
}

bool strlist_has(struct strlist list, const char *wanted)
{
	STRLIST_EACH(item, list)
		if (streq(item, wanted))
			return true;
	return false;
}

const char *strlist_value(struct strlist pairs, const char *key)
{
	size_t len = strlen(key);

	STRLIST_EACH(pair, pairs)
		if (strncmp(pair, key, len) == 0 && pair[len] == '=')
			return pair + len + 1;
	return NULL;
}

void strlist_join(struct buf *out, struct strlist list, char separator)
{
	size_t start = out->len;

	buf_add(out, list.data, list.len ? list.len - 1 : 0);
	for (char *at = out->data + start; (at += strlen(at)) < out->data + out->len; at++)
		*at = separator;
}

struct strlist strlist_copy(struct arena *arena, struct strlist list)
{
	if (!list.len)
		return (struct strlist){ 0 };
	return (struct strlist){ arena_strndup(arena, list.data, list.len), list.len };
}
