#include "journal/lines.h"

#include <iconv.h>
#include <inttypes.h>

#include "journal/folder.h"
#include "journal/reader.h"

#define CHUNK (64 << 10)
#define END_OF_INPUT (-1)

struct lines {
	int fd, failure;
	char *name;
	bool ended, wide;
	iconv_t converter;
	struct buf raw; /* UTF-16 that is not converted yet */
	struct buf text;
	size_t kept, at; /* in text: where the record began, and the next byte */
	int64_t position, line;
	struct arena arena;
};

static const char *wide_encoding(const struct buf *start)
{
	const uint8_t *bytes = (const uint8_t *)start->data;

	if (start->len < 2)
		return NULL;
	if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] == '{' && !bytes[1]))
		return "UTF-16LE";
	if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1] == '{'))
		return "UTF-16BE";
	return NULL;
}

static void lines_convert(struct lines *lines)
{
	char *in = lines->raw.data;
	size_t left = lines->raw.len;
	size_t room = 2 * left;
	char *out = buf_reserve(&lines->text, room);

	if (iconv(lines->converter, &in, &left, &out, &room) == (size_t)-1 && errno == EILSEQ)
		lines->failure = -EILSEQ;
	buf_truncate(&lines->text, out - lines->text.data);
	memmove(lines->raw.data, in, left);
	buf_truncate(&lines->raw, left);
}

struct lines *lines_new(int fd, const char *name, const struct buf *start)
{
	struct lines *lines = xalloc(sizeof(*lines));
	const char *encoding = wide_encoding(start);

	*lines = (struct lines){ .fd = fd, .name = xstrdup(name), .line = 1 };
	lines->position = (int64_t)start->len;
	if (encoding) {
		lines->converter = iconv_open("UTF-8", encoding);
		lines->wide = (intptr_t)lines->converter != -1;
	}
	buf_add(lines->wide ? &lines->raw : &lines->text, start->data, start->len);
	if (lines->wide)
		lines_convert(lines);
	return lines;
}

void lines_free(struct lines *lines)
{
	if (lines->wide)
		iconv_close(lines->converter);
	close(lines->fd);
	buf_free(&lines->raw);
	buf_free(&lines->text);
	arena_free(&lines->arena);
	free(lines->name);
	free(lines);
}

int64_t lines_position(const struct lines *lines)
{
	return lines->position;
}

static void lines_fill(struct lines *lines)
{
	struct buf *text = &lines->text;
	struct buf *into = lines->wide ? &lines->raw : text;

	if (lines->kept) {
		memmove(text->data, text->data + lines->kept, text->len - lines->kept);
		buf_truncate(text, text->len - lines->kept);
		lines->at -= lines->kept;
		lines->kept = 0;
	}
	ssize_t got = read(lines->fd, buf_reserve(into, CHUNK), CHUNK);

	if (got < 0 && errno != EINTR)
		lines->failure = -errno;
	lines->ended = got == 0;
	if (got <= 0)
		return;
	lines->position += got;
	buf_truncate(into, into->len + got);
	if (lines->wide)
		lines_convert(lines);
}

static inline int lines_peek(struct lines *lines)
{
	while (lines->at == lines->text.len) {
		if (lines->at - lines->kept > LINES_MAX_RECORD)
			lines->failure = -EFBIG;
		if (lines->ended || lines->failure)
			return END_OF_INPUT;
		lines_fill(lines);
	}
	return (uint8_t)lines->text.data[lines->at];
}

/* Any line ending comes out as one newline. */
static inline int lines_take(struct lines *lines)
{
	int c = lines_peek(lines);

	if (c == END_OF_INPUT)
		return c;
	lines->at++;
	if (c != '\r' && c != '\n')
		return c;
	if (c == '\r' && lines_peek(lines) == '\n')
		lines->at++;
	lines->line++;
	return '\n';
}

/* Binary input has no lines to go on with. */
static void lines_skip_line(struct lines *lines)
{
	for (int c = lines_take(lines); c != '\n' && c != END_OF_INPUT; c = lines_take(lines)) {
		if (c == '\0' && lines->line == 1) {
			lines->failure = -ENOEXEC;
			lines->at = lines->text.len;
		}
	}
}

/* Passes what may stand between records, and yields the byte after it. */
static int lines_skip_filler(struct lines *lines)
{
	/* With byte-order marks, no-break spaces, and the separators of DOS and of RFC 7464. */
	static const char filler[] = " \t\r\n,[]\xef\xbb\xbf\xc2\xa0\x1a\x1e";

	for (;;) {
		lines->kept = lines->at;
		int c = lines_peek(lines);

		if (c == '#')
			lines_skip_line(lines);
		else if (c > 0 && strchr(filler, c))
			lines_take(lines);
		else
			return c;
	}
}

/* False if the line or the input ends first. */
static bool lines_skip_string(struct lines *lines)
{
	for (;;) {
		int c = lines_take(lines);
		bool escaped = c == '\\';

		if (escaped)
			c = lines_take(lines);
		if (c == '\n' || c == END_OF_INPUT)
			return false;
		if (c == '"' && !escaped)
			return true;
	}
}

/* False for an object that was cut off: a line that opens with a brace then begins the next. */
static bool lines_skip_object(struct lines *lines)
{
	int64_t first_line = lines->line;
	bool compact = false;
	int depth = 0;

	do {
		int c = lines_take(lines);

		if (c == '"') {
			compact |= lines->line == first_line;
			if (!lines_skip_string(lines))
				return false;
		}
		if (c == END_OF_INPUT || (c == '\n' && compact && lines_peek(lines) == '{'))
			return false;
		depth += (c == '{') - (c == '}');
	} while (depth);
	return true;
}

/* Ends the reading: later calls find nothing. */
static int lines_fail(struct lines *lines, int64_t line, struct error *err)
{
	int code = lines->failure;

	lines->failure = 0;
	lines->ended = true;
	lines->at = lines->text.len;
	if (code == -ENOEXEC)
		return error_set(
			err, -EINVAL,
			"%s: not a journal, a bundle or JSON lines; if it is compressed, unpack it",
			lines->name);
	if (code == -EFBIG)
		return error_set(err, code, "%s:%" PRId64 ": a record may be at most %d MiB long",
				 lines->name, line, LINES_MAX_RECORD >> 20);
	if (code == -EILSEQ)
		return error_set(err, code, "%s:%" PRId64 ": broken UTF-16; save the file as UTF-8",
				 lines->name, line);
	return error_reading(err, code, lines->name);
}

int lines_next(struct lines *lines, struct event *event, struct error *err)
{
	int first = lines_skip_filler(lines);
	int64_t line = lines->line;
	bool whole = first == '{' && lines_skip_object(lines);

	if (first != '{')
		lines_skip_line(lines);
	if (lines->failure && !whole)
		return lines_fail(lines, line, err);
	if (first == END_OF_INPUT)
		return READER_END;

	arena_reset(&lines->arena);
	*event = (struct event){ 0 };
	if (first != '{')
		error_set(err, 0, "expected a JSON object, such as {\"kind\":\"exec\", ...}");
	else if (!whole)
		error_set(err, 0, "the record is cut off: a quote or a brace is not closed");
	else if (event_from_json(&lines->arena, lines->text.data + lines->kept,
				 lines->at - lines->kept, event, err) == 0)
		return READER_EVENT;
	return error_prefix(err, READER_DAMAGE, "%s:%" PRId64, lines->name, line);
}
