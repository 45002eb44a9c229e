#include "journal/lines.h"

#include <inttypes.h>
#include <poll.h>

#include "common/base/utf16.h"
#include "journal/folder.h"
#include "journal/query.h"

#define CHUNK (64 << 10)
#define END_OF_INPUT (-1)

struct lines {
	int fd, failure;
	char *name;
	bool ended;
	const char *encoding; /* NULL for UTF-8 */
	struct buf raw; /* UTF-16 that is not converted yet */
	struct buf text;
	size_t kept, at; /* in text: where the record began, and the next byte */
	int64_t position, line;
	int64_t document_line; /* where the last document began */
	cJSON *parsed; /* the last document, in its wrapping */
	int result_depth; /* the objects that are open around the documents of a search result */
	int64_t hits_promised, hits_read; /* the largest total that a result gave; what came */
};

static void lines_convert(struct lines *lines)
{
	lines->failure =
		utf16_convert(lines->encoding, &lines->raw, &lines->text) ?: lines->failure;
}

struct lines *lines_new(int fd, const char *name, const struct buf *start)
{
	struct lines *lines = xalloc(sizeof(*lines));

	*lines = (struct lines){ .fd = fd, .name = xstrdup(name), .line = 1 };
	lines->position = (int64_t)start->len;
	lines->encoding = utf16_encoding(start);
	buf_add(lines->encoding ? &lines->raw : &lines->text, start->data, start->len);
	if (lines->encoding)
		lines_convert(lines);
	return lines;
}

void lines_free(struct lines *lines)
{
	close(lines->fd);
	buf_free(&lines->raw);
	buf_free(&lines->text);
	cJSON_Delete(lines->parsed);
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
	struct buf *into = lines->encoding ? &lines->raw : text;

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
	if (lines->encoding)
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

/* Passes what a search result has after its documents. */
static void lines_leave_result(struct lines *lines)
{
	while (lines->result_depth) {
		lines->kept = lines->at;
		int c = lines_take(lines);

		if (c == END_OF_INPUT)
			return;
		if (c == '"')
			lines_skip_string(lines);
		lines->result_depth += (c == '{') - (c == '}');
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
		else if (c == ']' && lines->result_depth)
			lines_leave_result(lines);
		else if (c > 0 && strchr(filler, c))
			lines_take(lines);
		else
			return c;
	}
}

enum object_end {
	OBJECT_WHOLE,
	OBJECT_CUT_OFF, /* a line that opens with a brace then begins the next */
	OBJECT_IS_RESULT, /* the reading stands in a search result, before its first document */
};

/*
 * A search result can be far larger than any record, so it is not read as one value. Its documents
 * are in "hits" within "hits" (OpenSearch's _search), "docs" (its _mget) or "results" (Splunk).
 */
static enum object_end lines_skip_object(struct lines *lines)
{
	int64_t first_line = lines->line;
	bool compact = false, in_hits = false, names_documents = false;
	int depth = 0;

	do {
		int c = lines_take(lines);

		if (c == '"') {
			/* From the start of the record, since reading more moves the text. */
			size_t start = lines->at - lines->kept;

			compact |= lines->line == first_line;
			if (!lines_skip_string(lines))
				return OBJECT_CUT_OFF;

			const char *word = lines->text.data + lines->kept + start;

			if (depth == 1) {
				in_hits = skip_prefix(word, "hits\"");
				names_documents = skip_prefix(word, "docs\"") ||
						  skip_prefix(word, "results\"");
			} else {
				names_documents =
					depth == 2 && in_hits && skip_prefix(word, "hits\"");
			}
		} else if (c == '[' && names_documents && !lines->result_depth) {
			lines->result_depth = depth;
			return OBJECT_IS_RESULT;
		} else if (c == ',' || c == '{') {
			names_documents = false;
		}
		if (c == END_OF_INPUT || (c == '\n' && compact && lines_peek(lines) == '{'))
			return OBJECT_CUT_OFF;
		depth += (c == '{') - (c == '}');
	} while (depth);
	return OBJECT_WHOLE;
}

/* What was read of a search result says how many documents matched, of which it may hold few. */
static void lines_note_total(struct lines *lines)
{
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(cJSON_Delete) cJSON *result = NULL;

	buf_add(&text, lines->text.data + lines->kept, lines->at - lines->kept);
	buf_add_str(&text, "]}}");
	json_parse(text.data, text.len, &result, NULL);

	int64_t total = json_get_int(json_get(json_get(result, "hits"), "total"), "value", 0);

	lines->hits_promised = MAX(lines->hits_promised, total);
}

/* Ends the reading: later calls find nothing. */
static int lines_fail(struct lines *lines, int64_t line, struct error *err)
{
	int code = lines->failure;

	lines->failure = 0;
	lines->ended = true;
	lines->result_depth = 0;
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

/* Parses the text as lines->parsed, and finds the document in what a server put around it. */
static int lines_unwrap(struct lines *lines, const char *text, size_t len, const cJSON **document,
			struct error *err)
{
	cJSON *parsed;
	int code = json_parse(text, len, &parsed, err);

	if (code)
		return code;
	/* Only now, since the text may be a part of it. */
	cJSON_Delete(lines->parsed);
	lines->parsed = parsed;
	*document = json_get(parsed, "_source") ?: parsed;

	const char *raw = json_get_str(json_get(parsed, "result") ?: parsed, "_raw");

	return raw ? lines_unwrap(lines, raw, strlen(raw), document, err) : 0;
}

static int lines_end(struct lines *lines, struct error *err)
{
	if (lines->result_depth) {
		lines->result_depth = 0;
		return error_set(err, READER_DAMAGE, "%s: the search result is cut off",
				 lines->name);
	}
	if (lines->hits_promised > lines->hits_read)
		log_line("%s: the search matched %" PRId64 " documents and returned %" PRId64
			 "; raise its size, or add the other pages",
			 lines->name, lines->hits_promised, lines->hits_read);
	lines->hits_promised = 0;
	return READER_END;
}

int lines_next(struct lines *lines, const cJSON **document, struct error *err)
{
	enum object_end end;
	int first;

	do {
		first = lines_skip_filler(lines);
		lines->document_line = lines->line;
		end = first == '{' ? lines_skip_object(lines) : OBJECT_CUT_OFF;
		if (end == OBJECT_IS_RESULT)
			lines_note_total(lines);
	} while (end == OBJECT_IS_RESULT);

	if (first != '{')
		lines_skip_line(lines);
	if (lines->failure && end != OBJECT_WHOLE)
		return lines_fail(lines, lines->document_line, err);
	if (first == END_OF_INPUT)
		return lines_end(lines, err);

	const char *text = lines->text.data + lines->kept;
	size_t len = lines->at - lines->kept;

	lines->hits_read += lines->result_depth > 0;
	if (first != '{' && memmem(text, len, "CEF:0|", strlen("CEF:0|")))
		error_set(err, 0, "CEF cannot be read back; use a sink with native, ecs or ocsf");
	else if (first != '{')
		error_set(err, 0, "expected a JSON object, such as {\"kind\":\"exec\", ...}");
	else if (end != OBJECT_WHOLE)
		error_set(err, 0, "the record is cut off: a quote or a brace is not closed");
	else if (!lines_unwrap(lines, text, len, document, err))
		return READER_EVENT;
	return lines_blame(lines, err);
}

int lines_blame(const struct lines *lines, struct error *err)
{
	/* A search result is often one line. */
	if (lines->result_depth)
		error_prefix(err, 0, "document %" PRId64, lines->hits_read);
	return error_prefix(err, READER_DAMAGE, "%s:%" PRId64, lines->name, lines->document_line);
}

bool lines_pause(struct lines *lines, int timeout_ms)
{
	const char *rest = buf_str(&lines->text) + lines->at;

	return !lines->ended && !lines->result_depth &&
	       strspn(rest, " \t\r\n") == lines->text.len - lines->at &&
	       poll(&(struct pollfd){ .fd = lines->fd, .events = POLLIN }, 1, timeout_ms) == 0;
}
