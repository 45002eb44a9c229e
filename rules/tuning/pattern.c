#include "rules/tuning/pattern.h"

#include <ctype.h>

#include "common/base/text.h"

#define RANDOM_MIN 6 /* the characters that mkstemp() makes up */
#define RANDOM_MAX 10 /* and mktemp */
#define HASH_MIN 8
#define SERIAL_MIN 3 /* digits, from which a number is taken for a pid or a time */
#define TIME_MIN 10 /* digits, from which a number is taken for the time of day */
#define IDENTIFIER_MIN 16 /* letters and digits in a row, from which they are taken for an id */
#define CROWD 32 /* a folder with more patterns than this is taken whole */
#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define ALNUM DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static const char *const temporary_folders[] = { "/tmp", "/var/tmp", "/dev/shm" };
/* How the usual tools begin the names of temporary files. */
static const char *const temporary_prefixes[] = { "tmp", "temp", "cc", "sed" };
static char file_mark, folder_mark;

void file_history_free(struct file_history *history)
{
	table_free(&history->written, NULL);
	table_free(&history->gone, NULL);
	table_free(&history->settled, NULL);
	table_free(&history->homes, NULL);
	table_free(&history->agents, NULL);
	buf_free(&history->commands);
}

/* Marks the first len bytes of path, and every folder above. */
static void folders_mark(struct table *table, const char *path, size_t len)
{
	while (len && !table_put(table, path, len, &folder_mark))
		while (len && path[--len] != '/')
			continue;
}

static size_t folder_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (size_t)(slash - path) : 0;
}

void file_history_note_write(struct file_history *history, const char *path)
{
	if (!table_get(&history->written, STR_KEY(path)))
		table_put(&history->written, STR_KEY(path), &file_mark);
	folders_mark(&history->written, path, folder_length(path));
}

void file_history_note_gone(struct file_history *history, const char *path, bool folder)
{
	table_put(&history->gone, STR_KEY(path), folder ? &folder_mark : &file_mark);
}

void file_history_note_found(struct file_history *history, const char *path)
{
	size_t folder = folder_length(path);

	/* What lies where the job has written may have been moved there. */
	if (!table_get(&history->written, STR_KEY(path)) &&
	    !table_get(&history->written, path, folder))
		folders_mark(&history->settled, path, folder);
}

void file_history_note_home(struct file_history *history, const char *folder)
{
	folders_mark(&history->homes, folder, strlen(folder));
}

static bool is_temporary_folder(const char *path, size_t len)
{
	for (size_t i = 0; i < ARRAY_SIZE(temporary_folders); i++)
		if (strlen(temporary_folders[i]) == len &&
		    !strncmp(path, temporary_folders[i], len))
			return true;
	return false;
}

static bool is_named_by_command(const struct file_history *history, const char *path, size_t len)
{
	return history->commands.len &&
	       memmem(history->commands.data, history->commands.len, path, len);
}

/* One component of a path. */
struct name {
	const char *text;
	size_t len;
	bool gone, in_temporary, in_proc, last;
	bool hashed, serial;
	size_t random_at, random_len; /* the latest part that was found to be made up */
};

static size_t temporary_prefix(const char *text, size_t len)
{
	for (size_t i = 0; i < ARRAY_SIZE(temporary_prefixes); i++)
		if (skip_prefix(text, temporary_prefixes[i]) &&
		    len >= strlen(temporary_prefixes[i]) + RANDOM_MIN)
			return strlen(temporary_prefixes[i]);
	return 0;
}

/* How often the text changes between digits, capitals and other letters; a word does so little. */
static int jumble(const char *text, size_t len)
{
	int changes = 0;

	for (size_t i = 1; i < len; i++) {
		unsigned char before = (unsigned char)text[i - 1], at = (unsigned char)text[i];

		changes += (isdigit(before) && isalpha(at)) ||
			   (isalnum(before) && isupper(at) && !isupper(before)) ||
			   (i > 1 && isupper(before) && isupper((unsigned char)text[i - 2]) &&
			    islower(at));
	}
	return changes;
}

/* It has four consonants in a row, or ends in fewer digits than a pid. len is RANDOM_MIN or more.
 */
static bool is_unlike_a_word(const char *text, size_t len)
{
	for (size_t at = 0; at < len; at++)
		if (strspn(text + at, "bcdfghjklmnpqrstvwxz") >= 4)
			return true;
	return isdigit((unsigned char)text[len - 1]) &&
	       strspn(text + len - SERIAL_MIN, DIGITS) < SERIAL_MIN;
}

/* Looks at the last word of what lies between this place and the next dot. */
static void random_part_find(struct name *name, size_t at)
{
	const char *text = name->text;
	size_t end = at + strcspn(text + at, "./"), start = end, prefix;
	bool hinted, random;
	int changes;

	while (start > at && (isalnum((unsigned char)text[start - 1]) || text[start - 1] == '_'))
		start--;
	prefix = temporary_prefix(text + start, end - start);
	start += prefix;
	/* A tool may put a suffix after its random letters; a name that stays is seldom so made. */
	if (!name->gone && !prefix)
		start = MAX(start, end - MIN(end, (size_t)RANDOM_MAX));
	if (end - start < RANDOM_MIN || strspn(text + start, DIGITS) >= end - start)
		return;
	changes = jumble(text + start, end - start);
	hinted = memmem(text, start, "tmp", 3);
	if (name->gone)
		random = hinted || prefix || name->in_temporary || changes ||
			 is_unlike_a_word(text + start, end - start);
	else
		random = hinted || changes >= (name->in_temporary ? 1 : 3);
	if (random) {
		name->random_at = start;
		name->random_len = end - start;
	}
}

/* The length of a hash that starts at this place in the name, or 0. */
static size_t hash_length(const struct name *name, size_t at)
{
	size_t len = MIN(strspn(name->text + at, HEX), name->len - at);
	bool whole = (!at || !isalnum((unsigned char)name->text[at - 1])) &&
		     (at + len == name->len || !isalnum((unsigned char)name->text[at + len]));

	return whole && len >= HASH_MIN ? len : 0;
}

static bool has_hash(const struct name *name)
{
	for (size_t at = 0; at < name->len; at++)
		if (hash_length(name, at))
			return true;
	return false;
}

static bool has_serial(const struct name *name)
{
	for (size_t at = 0; at < name->len; at++)
		if (strspn(name->text + at, DIGITS) >=
		    (name->gone || name->in_proc ? 1 : SERIAL_MIN))
			return true;
	return false;
}

/* Patterns have no escapes, and a profile holds only text: other bytes become "?". */
static size_t literal_add(struct buf *out, const char *text, size_t len)
{
	AUTO(buf_free) struct buf shown = { 0 };
	size_t width = MAX(utf8_length(text, len), (size_t)1);

	text_add_visible(&shown, text, width);
	if (shown.len == width && text[0] != '*')
		buf_add(out, text, width);
	else
		buf_add(out, "????", width);
	return width;
}

static void literals_add(struct buf *out, const char *text, size_t len)
{
	for (size_t at = 0; at < len;)
		at += literal_add(out, text + at, len - at);
}

static void blanks_add(struct buf *out, size_t count)
{
	while (count--)
		buf_add_char(out, '?');
}

/* The length of a hash, of a group in a UUID, or of a number that changes from run to run. */
static size_t changing_length(const struct name *name, size_t at)
{
	const char *text = name->text + at;

	if (hash_length(name, at))
		return hash_length(name, at);
	if (name->hashed && at && text[-1] == '-' && strspn(text, HEX) == 4)
		return 4;
	return name->hashed || name->serial ? strspn(text, DIGITS) : 0;
}

/* Returns whether any letter stayed. */
static bool name_write(struct buf *out, struct name *name, bool any_length)
{
	bool anchored = false;

	for (size_t at = 0, len; at < name->len; at += len) {
		if (!name->hashed && (!at || name->text[at - 1] == '.'))
			random_part_find(name, at);
		if (name->random_len && at == name->random_at) {
			len = name->random_len;
			blanks_add(out, len);
			continue;
		}
		len = changing_length(name, at);
		if (len && any_length) {
			buf_add_char(out, '*');
		} else if (len) {
			blanks_add(out, len);
		} else {
			anchored = anchored || isalpha((unsigned char)name->text[at]);
			len = literal_add(out, name->text + at, name->len - at);
		}
	}
	return anchored;
}

/* Where a part begins after which all of the name is made up, or 0 if there is none. */
static size_t made_up_tail(const struct name *name)
{
	const char *marker = memmem(name->text, name->len, ".tmp.", 5);

	/* A file from O_TMPFILE has no name: it goes by "#", and later by its inode too. */
	if (name->last && name->text[0] == '#' && strspn(name->text + 1, DIGITS) == name->len - 1)
		return 1;
	if (marker && marker > name->text && name->gone)
		return (size_t)(marker - name->text) + 5;
	for (size_t at = 1; at < name->len; at++) {
		const char *word = name->text + at;
		size_t digits = strspn(word, DIGITS), len = strspn(word, ALNUM);

		if (isalnum((unsigned char)word[-1]))
			continue;
		/* What follows a time is there to make the name unique. */
		if ((digits >= TIME_MIN && word[digits] == '-') ||
		    (len >= IDENTIFIER_MIN && strspn(word, HEX) < len &&
		     strcspn(word, DIGITS) < len && jumble(word, len) >= 4))
			return at;
	}
	return 0;
}

static void name_generalise(struct buf *out, struct name *name)
{
	size_t start = out->len, tail = made_up_tail(name);

	if (tail) {
		literals_add(out, name->text, tail);
		buf_add_char(out, '*');
		return;
	}
	/* Stores that go by content, as git's does, spread their files over folders like these. */
	if (name->len == 2 && !name->last && !name->in_proc && strspn(name->text, HEX) == 2) {
		blanks_add(out, 2);
		return;
	}
	name->hashed = has_hash(name);
	name->serial = has_serial(name);
	/* A star with nothing beside it would allow the whole folder. */
	if (!name_write(out, name, true) && !name->in_proc) {
		buf_truncate(out, start);
		name_write(out, name, false);
	}
}

/*
 * An agent keeps sessions, logs and locks under names that no rule of spelling can foresee. This
 * tells the places that bear its name: ".NAME", "NAME" in a hidden folder, and "NAME-" in a
 * temporary one. Returns the length up to the end of the agent's name, or 0.
 */
static size_t agent_name_length(const struct file_history *history, const char *path,
				const struct name *name)
{
	size_t dot = name->text[0] == '.', len = strspn(name->text + dot, ALNUM);
	bool in_hidden = memmem(path, (size_t)(name->text - path), "/.", 2);

	if (!table_get(&history->agents, name->text + dot, len))
		return 0;
	return dot || name->in_temporary || in_hidden ? dot + len : 0;
}

static void path_generalise(const struct file_history *history, const char *path, bool widen,
			    struct buf *out)
{
	bool in_proc = skip_prefix(path, "/proc/");

	buf_add_char(out, path[0]);
	for (size_t at = 1; path[at];) {
		size_t len = strcspn(path + at, "/"), end = at + len;
		const void *gone = table_get(&history->gone, path, end);
		bool home = table_get(&history->homes, path, end);
		struct name name = {
			.text = path + at,
			.len = len,
			.gone = gone,
			.in_temporary = is_temporary_folder(path, at - 1) ||
					(at > 4 && !strncmp(path + at - 5, "/tmp/", 5)),
			.in_proc = in_proc,
			.last = !path[end],
		};

		size_t agent = widen && !home ? agent_name_length(history, path, &name) : 0;

		if (agent) {
			literals_add(out, name.text, agent);
			buf_printf(out, "%s%s", agent < len ? "*" : "",
				   name.last && agent < len ? "" : "/**");
			return;
		}
		if (home || is_named_by_command(history, path, end + !name.last) ||
		    (!gone && !in_proc && table_get(&history->settled, path, end)))
			literals_add(out, name.text, len);
		else
			name_generalise(out, &name);
		/* A folder that the job removes, or would if it were there, is its own. */
		if (widen && gone && !home &&
		    (gone == &folder_mark ||
		     table_get(&history->written, path, end) == &folder_mark)) {
			buf_add_str(out, "/**");
			return;
		}
		at = end + !name.last;
		if (!name.last)
			buf_add_char(out, '/');
	}
}

struct patterns {
	struct arena arena;
	const char **items;
	size_t count;
};

static int text_order(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void patterns_sort(struct patterns *patterns)
{
	size_t kept = 0;

	qsort(patterns->items, patterns->count, sizeof(*patterns->items), text_order);
	for (size_t i = 0; i < patterns->count; i++)
		if (!kept || !streq(patterns->items[kept - 1], patterns->items[i]))
			patterns->items[kept++] = patterns->items[i];
	patterns->count = kept;
}

/* The length of the pattern's first depth components, if more follow; else 0. */
static size_t folder_at_depth(const char *pattern, int depth)
{
	const char *slash = pattern;

	while (slash && depth-- > 0)
		slash = strchr(slash + 1, '/');
	return slash ? (size_t)(slash - pattern) : 0;
}

/* Never a workspace, what holds one, or a folder as high as /usr/lib or /home/NAME. */
static bool may_take_whole(const struct file_history *history, const char *folder, size_t len,
			   int depth)
{
	size_t parent = folder_at_depth(folder, depth - 1);

	if (table_get(&history->homes, folder, len) || is_temporary_folder(folder, len))
		return false;
	return depth > 2 || is_temporary_folder(folder, parent) ||
	       (table_get(&history->homes, folder, parent) && !skip_prefix(folder, "/home/"));
}

static void patterns_widen(const struct file_history *history, struct patterns *patterns, int depth)
{
	size_t kept = 0;

	for (size_t first = 0, end; first < patterns->count; first = end) {
		const char *pattern = patterns->items[first];
		size_t len = folder_at_depth(pattern, depth);

		for (end = first + 1; len && end < patterns->count &&
				      !strncmp(patterns->items[end], pattern, len + 1);)
			end++;
		if (end - first > CROWD && may_take_whole(history, pattern, len, depth))
			patterns->items[kept++] =
				arena_printf(&patterns->arena, "%.*s/**", (int)len, pattern);
		else
			while (first < end)
				patterns->items[kept++] = patterns->items[first++];
	}
	patterns->count = kept;
}

static int patterns_depth(const struct patterns *patterns)
{
	int deepest = 0;

	for (size_t i = 0; i < patterns->count; i++)
		while (folder_at_depth(patterns->items[i], deepest + 1))
			deepest++;
	return deepest;
}

void patterns_derive(const struct file_history *history, const struct table *paths, bool widen,
		     struct buf *out)
{
	struct patterns patterns = { .items = xalloc((paths->count + 1) * sizeof(char *)) };
	AUTO(buf_free) struct buf pattern = { 0 };

	TABLE_EACH(entry, paths) {
		buf_truncate(&pattern, 0);
		path_generalise(history, entry->key, widen, &pattern);
		patterns.items[patterns.count++] = arena_strdup(&patterns.arena, pattern.data);
	}
	patterns_sort(&patterns);
	for (int depth = widen ? patterns_depth(&patterns) : 0; depth >= 2; depth--)
		patterns_widen(history, &patterns, depth);
	for (size_t i = 0; i < patterns.count; i++)
		strlist_add(out, patterns.items[i]);
	free(patterns.items);
	arena_free(&patterns.arena);
}
