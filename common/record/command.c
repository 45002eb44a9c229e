#include "common/record/command.h"

#include "common/base/text.h"

#define NESTING_MAX 4
#define BLANKS " \t"
#define SEPARATORS " \t\n;&|()<>"

static bool is_shell(const char *word, size_t len)
{
	static const char *const shells[] = { "sh", "bash", "dash", "ash", "zsh", "ksh", "fish" };
	const char *slash = memrchr(word, '/', len);
	const char *name = slash ? slash + 1 : word;

	len -= (size_t)(name - word);
	for (size_t i = 0; i < ARRAY_SIZE(shells); i++)
		if (strlen(shells[i]) == len && !memcmp(shells[i], name, len))
			return true;
	return false;
}

static bool is_command_option(const char *word, size_t len)
{
	return len > 1 && word[0] == '-' && word[1] != '-' && memchr(word, 'c', len);
}

/* The word that ends at *end, give or take blanks; *end moves to its start. */
static size_t word_before(const char *start, const char **end)
{
	while (*end > start && strchr(BLANKS, (*end)[-1]))
		(*end)--;

	const char *last = *end;

	while (*end > start && last - *end < 64 && !strchr(SEPARATORS, (*end)[-1]))
		(*end)--;
	return (size_t)(last - *end);
}

/* Whether what comes next is handed to "eval" or "sh -c". */
static bool wants_commands(const struct buf *out)
{
	const char *start = buf_str(out), *at = start + out->len;
	size_t len = word_before(start, &at);

	if (len == 4 && !memcmp(at, "eval", 4))
		return true;
	if (!is_command_option(at, len))
		return false;
	len = word_before(start, &at);
	return is_shell(at, len);
}

static void scan(struct buf *out, const char *at, int depth);

static const char *scan_quoted(struct buf *out, const char *at, int depth)
{
	char quote = *at++;
	const char *end = at;

	while (*end && *end != quote)
		end += quote == '"' && end[0] == '\\' && end[1] ? 2 : 1;

	AUTO(free) char *text = xstrndup(at, (size_t)(end - at));
	bool commands = wants_commands(out) || (quote == '"' && skip_prefix(text, "$("));

	buf_add_char(out, quote);
	if (commands && depth < NESTING_MAX)
		scan(out, text, depth + 1);
	else if (commands || !strpbrk(text, " \t\n"))
		buf_add_str(out, text);
	buf_add_char(out, quote);
	return *end ? end + 1 : end;
}

/* Reads the word after "<<" into the list of pending delimiters. */
static const char *scan_delimiter(struct buf *delimiters, const char *at)
{
	at += *at == '-';
	at += strspn(at, BLANKS);
	for (; *at && !strchr(SEPARATORS, *at); at++)
		if (!strchr("'\"\\", *at))
			buf_add_char(delimiters, *at);
	buf_add_char(delimiters, '\0');
	return at;
}

/* What follows the here-document; NULL if it never ends, as when "<<" was a shift. */
static const char *skip_document(const char *at, const char *delimiter)
{
	while (*at) {
		const char *rest = skip_prefix(at + strspn(at, "\t"), delimiter);

		at += strcspn(at, "\n");
		if (rest == at)
			return at + (*at == '\n');
		at += *at == '\n';
	}
	return NULL;
}

static void scan(struct buf *out, const char *at, int depth)
{
	AUTO(buf_free) struct buf delimiters = { 0 };
	const char *start = at;
	bool documents = true;

	while (*at) {
		if (*at == '\'' || *at == '"') {
			at = scan_quoted(out, at, depth);
		} else if (at[0] == '\\' && at[1]) {
			if (at[1] != '\n')
				buf_add(out, at, 2);
			at += 2;
		} else if (*at == '#' && (at == start || strchr(" \t\n;", at[-1]))) {
			at += strcspn(at, "\n");
		} else if (skip_prefix(at, "<<<")) {
			buf_add(out, at, 3);
			at += 3;
		} else if (skip_prefix(at, "<<")) {
			at = scan_delimiter(&delimiters, at + 2);
		} else if (*at == '\n') {
			buf_add_char(out, *at++);
			STRLIST_EACH(delimiter, strlist_of(&delimiters)) {
				const char *rest = documents ? skip_document(at, delimiter) : NULL;

				documents = rest;
				at = rest ? rest : at;
			}
			buf_truncate(&delimiters, 0);
		} else {
			buf_add_char(out, *at++);
		}
	}
}

void shell_commands(struct buf *out, const char *script)
{
	scan(out, script, 0);
}

static const struct interpreter {
	const char *name; /* a version may follow */
	const char *inline_options; /* the program is on the command line */
	const char *valued_options; /* the next word belongs to the option */
} interpreters[] = {
	{ "python", "c", "WX" }, { "pypy", "c", "WX" }, { "node", "ep", "r" }, { "nodejs", "ep", "r" },
	{ "perl", "eE", "" },	 { "ruby", "e", "I" },	{ "php", "r", "d" },
}, shell = { "sh", "cs", "oO" };

static const struct interpreter *interpreter_named(const char *word)
{
	if (is_shell(word, strlen(word)))
		return &shell;
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
		const char *version = skip_prefix(path_basename(word), interpreters[i].name);

		if (version && !version[strspn(version, "0123456789.")])
			return &interpreters[i];
	}
	return NULL;
}

static const char *shift(struct strlist *words)
{
	const char *word = words->len ? words->data : NULL;
	size_t size = word ? MIN(strlen(word) + 1, words->len) : 0;

	if (word)
		*words = (struct strlist){ word + size, words->len - size };
	return word;
}

/* Finds the script or module among an interpreter's arguments. */
static void parse_interpreted(struct command_words *command, const struct interpreter *interpreter)
{
	struct strlist rest = command->arguments, before = rest;
	bool inlined = false, commands = false;
	const char *word;

	for (; (word = shift(&rest)) && (*word == '-' || *word == '+'); before = rest) {
		if (word[1] == '-')
			continue;
		if (interpreter != &shell && streq(word, "-m")) {
			command->module = shift(&rest);
			command->arguments = rest;
			return;
		}
		inlined |= !word[1] || strpbrk(word, interpreter->inline_options);
		commands |= interpreter == &shell && strchr(word, 'c');
		if (strchr(interpreter->valued_options, word[strlen(word) - 1]))
			shift(&rest);
	}
	if (commands) {
		command->shell_script = before;
	} else if (word && !inlined) {
		command->script = word;
		command->arguments = rest;
	}
}

struct command_words command_words(struct strlist argv)
{
	struct command_words command = { .program = shift(&argv) };

	if (command.program && argv.len && streq(path_basename(command.program), "busybox"))
		command.program = shift(&argv);
	command.arguments = argv;

	const struct interpreter *interpreter =
		command.program ? interpreter_named(command.program) : NULL;

	if (interpreter)
		parse_interpreted(&command, interpreter);
	return command;
}
