/* Globs, paths, safe display and the nearest word. */
#include "common/base/text.h"

#include <ctype.h>
#include <strings.h>

#define WORD_MAX 64

/* A place to try again from, with one more byte given to the star before it. */
struct retry {
	const char *pattern, *text;
};

/* Only the last star of each sort is ever widened, which bounds the work without recursion. */
static bool glob_run(const char *pattern, const char *text, bool by_component)
{
	struct retry narrow = { 0 }, wide = { 0 };

	for (;;) {
		if (*pattern == '*') {
			size_t stars = strspn(pattern, "*");

			pattern += stars;
			narrow = (struct retry){ pattern, text };
			if (stars > 1 || !by_component) {
				wide = narrow;
				narrow.pattern = NULL;
			}
		} else if (!*text && !*pattern) {
			return true;
		} else if (*text && (*pattern == *text ||
				     (*pattern == '?' && !(by_component && *text == '/')))) {
			pattern++;
			text++;
		} else if (narrow.pattern && *narrow.text && *narrow.text != '/') {
			pattern = narrow.pattern;
			text = ++narrow.text;
		} else if (wide.pattern && *wide.text) {
			narrow.pattern = NULL;
			pattern = wide.pattern;
			text = ++wide.text;
		} else {
			return false;
		}
	}
}

bool glob_match(const char *pattern, const char *text)
{
	return glob_run(pattern, text, false);
}

bool glob_match_path(const char *pattern, const char *path)
{
	return glob_run(pattern, path, true);
}

static void path_add_components(struct buf *out, size_t root, const char *path)
{
	while (*(path += strspn(path, "/"))) {
		size_t len = strcspn(path, "/");

		if (len == 2 && path[0] == '.' && path[1] == '.') {
			const char *slash = memrchr(out->data + root, '/', out->len - root);

			buf_truncate(out, slash ? (size_t)(slash - out->data) : root);
		} else if (len != 1 || path[0] != '.') {
			buf_add_char(out, '/');
			buf_add(out, path, len);
		}
		path += len;
	}
}

void path_join(struct buf *out, const char *base, const char *path)
{
	size_t root = out->len;

	buf_reserve(out, 1);
	if (*path != '/' && base)
		path_add_components(out, root, base);
	path_add_components(out, root, path);
	if (out->len == root)
		buf_add_char(out, '/');
}

void path_absolute(struct buf *out, const char *path)
{
	AUTO(free) char *cwd = *path == '/' ? NULL : getcwd(NULL, 0);

	path_join(out, cwd, path);
}

bool path_is_under(const char *path, const char *dir)
{
	size_t len = strlen(dir);

	while (len && dir[len - 1] == '/')
		len--;
	return *dir && strncmp(path, dir, len) == 0 && (!path[len] || path[len] == '/');
}

const char *path_basename(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static size_t utf8_decode(const char *text, size_t len, uint32_t *point)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	size_t need;

	if (!len || (bytes[0] >= 0x80 && bytes[0] < 0xc0) || bytes[0] > 0xf4)
		return 0;
	*point = bytes[0];
	if (*point < 0x80)
		return 1;
	need = *point >= 0xf0 ? 4 : *point >= 0xe0 ? 3 : 2;
	*point &= 0x7f >> need;
	for (size_t i = 1; i < need; i++) {
		if (i >= len || (bytes[i] & 0xc0) != 0x80)
			return 0;
		*point = *point << 6 | (bytes[i] & 0x3f);
	}
	if (*point < smallest[need] || *point > 0x10ffff || (*point >= 0xd800 && *point < 0xe000))
		return 0;
	return need;
}

size_t utf8_length(const char *text, size_t len)
{
	uint32_t point;

	return utf8_decode(text, len, &point);
}

bool utf8_valid(const char *text, size_t len)
{
	for (size_t step; len; text += step, len -= step) {
		step = utf8_length(text, len);
		if (!step)
			return false;
	}
	return true;
}

size_t utf8_control(const char *text, size_t len, uint32_t *point)
{
	size_t size = utf8_decode(text, len, point);

	if (!size)
		return 0;
	if (*point < 0x20 || (*point >= 0x7f && *point < 0xa0) || *point == 0x61c ||
	    *point == 0x200e || *point == 0x200f || (*point >= 0x2028 && *point <= 0x202e) ||
	    (*point >= 0x2066 && *point <= 0x2069))
		return size;
	return 0;
}

bool text_add_ends(struct buf *out, const char *text, size_t max)
{
	static const char gap[] = " [cut] ";
	size_t len = strlen(text), head, tail;

	if (len <= max) {
		buf_add(out, text, len);
		return false;
	}
	head = (max - strlen(gap)) / 2;
	tail = len - head;
	/* Neither cut may fall inside a UTF-8 character. */
	while (head && (text[head] & 0xc0) == 0x80)
		head--;
	while ((text[tail] & 0xc0) == 0x80)
		tail++;
	buf_add(out, text, head);
	buf_add_str(out, gap);
	buf_add_str(out, text + tail);
	return true;
}

void text_add_visible(struct buf *out, const char *text, size_t len)
{
	size_t plain = 0;

	for (size_t at = 0; at < len;) {
		size_t size;
		uint32_t point;

		if (text[at] >= ' ' && text[at] < 0x7f) {
			at++;
			continue;
		}
		size = utf8_length(text + at, len - at);
		if (size && !utf8_control(text + at, len - at, &point)) {
			at += size;
			continue;
		}
		buf_add(out, text + plain, at - plain);
		buf_add_str(out, "\\x");
		buf_add_hex(out, text + at, 1);
		plain = ++at;
	}
	buf_add(out, text + plain, len - plain);
}

static bool needs_quotes(const char *arg)
{
	return !*arg || strpbrk(arg, " \t\n'\"\\$`&|;<>()*?#!{}");
}

void text_add_command(struct buf *out, struct strlist argv)
{
	STRLIST_EACH(arg, argv) {
		const char *rest = arg, *quote;

		if (arg != argv.data)
			buf_add_char(out, ' ');
		if (!needs_quotes(arg)) {
			text_add_visible(out, arg, strlen(arg));
			continue;
		}
		buf_add_char(out, '\'');
		for (; (quote = strchr(rest, '\'')); rest = quote + 1) {
			text_add_visible(out, rest, quote - rest);
			buf_add_str(out, "'\\''");
		}
		text_add_visible(out, rest, strlen(rest));
		buf_add_char(out, '\'');
	}
}

int word_index(const char *word, const char *const *words)
{
	for (int i = 0; words[i]; i++)
		/* Most differ in their first letter, whatever its case, and need no call. */
		if (!((*word ^ *words[i]) & ~0x20) && strcasecmp(word, words[i]) == 0)
			return i;
	return -1;
}

size_t word_distance(const char *a, const char *b)
{
	size_t a_len = strnlen(a, WORD_MAX), b_len = strnlen(b, WORD_MAX);
	uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_len; i++) {
		for (size_t j = 0; j <= b_len; j++) {
			int best = (int)(i + j);

			if (i && j) {
				best = cost[i - 1][j - 1] +
				       (strncasecmp(a + i - 1, b + j - 1, 1) != 0);
				best = MIN(best, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = (uint8_t)best;
		}
	}
	return cost[a_len][b_len];
}

int word_unknown(struct error *err, const char *what, const char *word, const char *const *words)
{
	AUTO(buf_free) struct buf list = { 0 };
	size_t best = strlen(word) / 3 + 2;
	const char *nearest = NULL;

	for (; *words; words++) {
		size_t distance = word_distance(word, *words);

		if (strlen(word) >= 3 && (skip_prefix(*words, word) || skip_prefix(word, *words)))
			distance = MIN(distance, (size_t)2);
		if (distance < best && distance < strlen(*words)) {
			best = distance;
			nearest = *words;
		}
		buf_printf(&list, "%s%s", list.len ? ", " : "", *words);
	}
	if (nearest)
		return error_set(err, -EINVAL, "unknown %s \"%.80s\" (did you mean \"%s\"?)", what,
				 word, nearest);
	return error_set(err, -EINVAL, "unknown %s \"%.80s\" (known: %s)", what, word,
			 list.len ? list.data : "none");
}
