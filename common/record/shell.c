#include "common/record/shell.h"

#include <ctype.h>

#define BLANKS " \t"
#define WORD_ENDS " \t\n;&|()<>"

/* A here-document whose body starts after the current line. */
struct document {
	const char *delimiter;
	struct shell_command *command;
};

struct parser {
	struct arena *arena;
	const char *at;
	struct shell_command **commands;
	size_t count;
	struct buf outline;
	struct document *documents;
	size_t document_count;
	bool documents_never_end;
	bool in_backquotes;
	const char *function;
	int depth;
	bool cut;
};

static void list_parse(struct parser *parser, const char *closer, struct shell_range piped_from);

/* Moves past text that belongs in the outline. */
static void keep(struct parser *parser, size_t len)
{
	buf_add(&parser->outline, parser->at, len);
	parser->at += len;
}

static void give_up(struct parser *parser)
{
	parser->cut = true;
	parser->at += strlen(parser->at);
}

/* Skips blanks, joined lines and a comment, but not the end of the line. */
static void blanks_skip(struct parser *parser)
{
	keep(parser, strspn(parser->at, BLANKS));
	while (skip_prefix(parser->at, "\\\n")) {
		parser->at += 2;
		keep(parser, strspn(parser->at, BLANKS));
	}
	if (*parser->at == '#')
		parser->at += strcspn(parser->at, "\n");
}

static bool word_is_over(const struct parser *parser, const char *at)
{
	return !*at || strchr(WORD_ENDS, *at) || (*at == '`' && parser->in_backquotes);
}

static bool keyword_take(struct parser *parser, const char *keyword)
{
	const char *rest = skip_prefix(parser->at, keyword);

	if (!rest || !word_is_over(parser, rest))
		return false;
	keep(parser, strlen(keyword));
	return true;
}

/* The length up to the bracket that closes the one at text, or up to the end if none does. */
static size_t bracket_length(const char *text, char close)
{
	size_t len = 1;

	for (size_t open = 1; text[len] && open; len++) {
		if (text[len] == '\\' && text[len + 1])
			len++;
		else if (text[len] == text[0])
			open++;
		else if (text[len] == close)
			open--;
	}
	return len;
}

/* The length of "((...))" at text, or 0: "((a) | b)" is a subshell in a subshell. */
static size_t arithmetic_length(const char *text)
{
	size_t inner = skip_prefix(text, "((") ? bracket_length(text + 1, ')') : 0;

	return inner && text[inner + 1] == ')' ? inner + 2 : 0;
}

static void substitution_parse(struct parser *parser, struct shell_command *command,
			       struct buf *word)
{
	struct shell_substitution *substitution = arena_alloc(parser->arena, sizeof(*substitution));
	bool outer = parser->in_backquotes;

	substitution->text = parser->at;
	substitution->commands.first = parser->count;
	parser->in_backquotes = *parser->at == '`';
	keep(parser, parser->in_backquotes ? 1 : 2);
	list_parse(parser, parser->in_backquotes ? "`" : ")", (struct shell_range){ 0 });
	parser->in_backquotes = outer;
	substitution->commands.end = parser->count;
	substitution->len = (size_t)(parser->at - substitution->text);
	substitution->next = command->substitutions;
	command->substitutions = substitution;
	buf_add(word, substitution->text, substitution->len);
}

/* Reads "$(...)", "`...`" or "$((...))", if one is next. */
static bool expansion_parse(struct parser *parser, struct shell_command *command, struct buf *word)
{
	size_t arithmetic = *parser->at == '$' ? arithmetic_length(parser->at + 1) : 0;

	if (arithmetic) {
		buf_add(word, parser->at, arithmetic + 1);
		keep(parser, arithmetic + 1);
	} else if (*parser->at == '`' || skip_prefix(parser->at, "$(")) {
		substitution_parse(parser, command, word);
	} else {
		return false;
	}
	return true;
}

/* Reads the escape after a backslash in $'...'. A NUL would end the word, so it is left out. */
static const char *escape_parse(const char *at, struct buf *word)
{
	static const char letters[] = "abefnrtv", bytes[] = "\a\b\033\f\n\r\t\v";
	bool hex = *at == 'x' && isxdigit((unsigned char)at[1]);
	char digits[4] = "", *end, byte = *at;
	const char *next = at + 1;

	if (hex || (*at >= '0' && *at <= '7')) {
		for (size_t i = 0; i < (hex ? 2U : 3U) && at[hex + i]; i++)
			digits[i] = at[hex + i];
		byte = (char)strtol(digits, &end, hex ? 16 : 8);
		next = at + hex + (end - digits);
	} else if (strchr(letters, *at)) {
		byte = bytes[strchr(letters, *at) - letters];
	} else if (!strchr("\\'\"?", *at)) {
		buf_add_char(word, '\\');
	}
	if (byte)
		buf_add_char(word, byte);
	return next;
}

/* Reads '...' or, with escapes, $'...'. */
static void single_quotes_parse(struct parser *parser, bool escapes, struct buf *word)
{
	keep(parser, escapes ? 2 : 1);

	const char *end = parser->at;

	while (*end && *end != '\'') {
		if (escapes && *end == '\\' && end[1])
			end = escape_parse(end + 1, word);
		else
			buf_add_char(word, *end++);
	}

	const char *space = parser->at;

	while (space < end && !strchr(" \t\n", *space))
		space++;
	if (space == end)
		keep(parser, (size_t)(end - parser->at));
	parser->at = end;
	keep(parser, *end ? 1 : 0);
}

static void double_quotes_parse(struct parser *parser, struct shell_command *command,
				struct buf *word)
{
	bool is_data = false;

	keep(parser, 1);

	size_t literal_start = parser->outline.len;

	while (*parser->at && *parser->at != '"') {
		const char *at = parser->at;

		/* A substitution runs although it is quoted, so it stays in the outline. */
		if (expansion_parse(parser, command, word)) {
			literal_start = parser->outline.len;
			continue;
		}

		size_t len = at[0] == '\\' && at[1] && strchr("$`\"\\\n", at[1]) ? 2 : 1;

		if (len == 1 || at[1] != '\n')
			buf_add_char(word, at[len - 1]);
		is_data |= strchr(" \t\n", at[len - 1]) != NULL;
		keep(parser, len);
		if (is_data)
			buf_truncate(&parser->outline, literal_start);
	}
	keep(parser, *parser->at ? 1 : 0);
}

static bool process_substitution_is_next(const struct parser *parser)
{
	return skip_prefix(parser->at, "<(") || skip_prefix(parser->at, ">(");
}

/* Appends the next word, without its quotes. Its substitutions are added to the command. */
static void word_parse(struct parser *parser, struct shell_command *command, struct buf *word)
{
	if (process_substitution_is_next(parser))
		substitution_parse(parser, command, word);
	while (!word_is_over(parser, parser->at)) {
		const char *at = parser->at;
		size_t len = 1;

		if (*at == '\'' || skip_prefix(at, "$'")) {
			single_quotes_parse(parser, *at == '$', word);
		} else if (*at == '"') {
			double_quotes_parse(parser, command, word);
		} else if (skip_prefix(at, "\\\n")) {
			parser->at += 2;
		} else if (at[0] == '\\' && at[1]) {
			buf_add_char(word, at[1]);
			keep(parser, 2);
		} else if (!expansion_parse(parser, command, word)) {
			/* "${a:-b c}", the array "a=(b c)" and the pattern "@(a|b)" are one word.
			 */
			if (skip_prefix(at, "${"))
				len += bracket_length(at + 1, '}');
			else if (at[1] == '(' && strchr("=@+*?", *at))
				len += bracket_length(at + 1, ')');
			buf_add(word, at, len);
			keep(parser, len);
		}
	}
}

/* Reads a redirection, if one is next. */
static bool redirection_parse(struct parser *parser, struct shell_command *command)
{
	AUTO(buf_free) struct buf word = { 0 };
	const char *start = parser->at, *sign = start + strspn(start, "0123456789");
	size_t outline_len = parser->outline.len;

	if (skip_prefix(start, "&>"))
		sign++;
	if ((*sign != '<' && *sign != '>') || sign[1] == '(')
		return false;

	size_t arrows = sign[1] != *sign ? 1 : skip_prefix(sign, "<<<") ? 3 : 2;
	bool is_document = *sign == '<' && arrows == 2;
	bool is_input = *sign == '<' && (sign == start || (sign == start + 1 && *start == '0'));
	bool has_suffix = sign[arrows] && strchr(is_document ? "-" : "&|>", sign[arrows]);

	keep(parser, (size_t)(sign - start) + arrows + has_suffix);
	blanks_skip(parser);

	size_t commands_before = parser->count;

	word_parse(parser, command, &word);

	const char *target = arena_strdup(parser->arena, buf_str(&word));

	if (is_document) {
		*ARRAY_PUSH(parser->documents, parser->document_count) =
			(struct document){ target, command };
		/* Commands inside the delimiter have their places in the outline. */
		if (parser->count == commands_before)
			buf_truncate(&parser->outline, outline_len);
	} else if (is_input && arrows == 3) {
		command->input = target;
	} else if (is_input) {
		command->input_file = target;
	}
	return true;
}

/* Moves past the body of a here-document. False if no line ends it. */
static bool document_take(struct parser *parser, const struct document *document)
{
	for (const char *line = parser->at; *line;) {
		const char *end = strchrnul(line, '\n'), *word = line + strspn(line, "\t");
		size_t len = (size_t)(end - word);

		if (!strncmp(word, document->delimiter, len) && !document->delimiter[len]) {
			document->command->input = arena_strndup(parser->arena, parser->at,
								 (size_t)(line - parser->at));
			parser->at = end + (*end == '\n');
			return true;
		}
		line = end + (*end == '\n');
	}
	return false;
}

/* When in doubt, text counts as commands: so does a here-document that never ends. */
static void newline_take(struct parser *parser)
{
	keep(parser, 1);
	for (size_t i = 0; i < parser->document_count && !parser->documents_never_end; i++)
		parser->documents_never_end = !document_take(parser, &parser->documents[i]);
	free(MOVE(parser->documents));
	parser->document_count = 0;
}

static void lines_skip(struct parser *parser)
{
	for (blanks_skip(parser); *parser->at == '\n'; blanks_skip(parser))
		newline_take(parser);
}

/* Passes over words that are no command, up to and including the last. Substitutions still run. */
static void words_skip(struct parser *parser, const char *last)
{
	struct shell_command *unused = arena_alloc(parser->arena, sizeof(*unused));
	AUTO(buf_free) struct buf word = { 0 };

	for (lines_skip(parser); *parser->at && !keyword_take(parser, last); lines_skip(parser)) {
		bool was_last = *parser->at == ')' && streq(last, ")");

		if (word_is_over(parser, parser->at))
			keep(parser, 1);
		else
			word_parse(parser, unused, &word);
		if (was_last)
			return;
	}
}

static bool is_assignment(const char *text)
{
	size_t len = 0;

	while (isalnum((unsigned char)text[len]) || text[len] == '_')
		len++;
	return len && (text[len] == '=' || skip_prefix(text + len, "+="));
}

static void command_parse(struct parser *parser, struct shell_range piped_from);

/* What follows the name of a function. */
static void function_parse(struct parser *parser, const char *name)
{
	const char *outer = parser->function;

	blanks_skip(parser);
	if (skip_prefix(parser->at, "()"))
		keep(parser, 2);
	lines_skip(parser);
	parser->function = arena_strdup(parser->arena, name);
	command_parse(parser, (struct shell_range){ 0 });
	parser->function = outer;
}

static void simple_command_parse(struct parser *parser, struct shell_range piped_from)
{
	struct shell_command *command = arena_alloc(parser->arena, sizeof(*command));
	AUTO(buf_free) struct buf argv = { 0 };
	AUTO(buf_free) struct buf assignments = { 0 };
	AUTO(free) struct shell_range *words = NULL;
	size_t count = 0;

	for (blanks_skip(parser);; blanks_skip(parser)) {
		if (redirection_parse(parser, command))
			continue;
		if (word_is_over(parser, parser->at) && !process_substitution_is_next(parser))
			break;

		struct buf *list = !count && is_assignment(parser->at) ? &assignments : &argv;
		size_t first = parser->outline.len;

		word_parse(parser, command, list);
		buf_add_char(list, '\0');
		if (list == &argv)
			*ARRAY_PUSH(words, count) =
				(struct shell_range){ first, parser->outline.len };
	}
	if (count == 1 && skip_prefix(parser->at, "()")) {
		function_parse(parser, argv.data);
		return;
	}
	if (!count && !assignments.len)
		return;
	if (parser->count == SHELL_COMMANDS_MAX) {
		give_up(parser);
		return;
	}
	command->argv = strlist_copy(parser->arena, strlist_of(&argv));
	command->assignments = strlist_copy(parser->arena, strlist_of(&assignments));
	if (count)
		command->words = memcpy(arena_alloc(parser->arena, count * sizeof(*words)), words,
					count * sizeof(*words));
	command->piped_from = piped_from;
	command->function = parser->function;
	*ARRAY_PUSH(parser->commands, parser->count) = command;
}

/* Reads a group, a loop, a test or a function, if one is next. */
static bool compound_parse(struct parser *parser, struct shell_range piped_from)
{
	size_t arithmetic = arithmetic_length(parser->at);

	if (arithmetic) {
		keep(parser, arithmetic);
	} else if (*parser->at == '(') {
		keep(parser, 1);
		list_parse(parser, ")", piped_from);
	} else if (keyword_take(parser, "{")) {
		list_parse(parser, "}", piped_from);
	} else if (keyword_take(parser, "if")) {
		list_parse(parser, "fi", piped_from);
	} else if (keyword_take(parser, "while") || keyword_take(parser, "until")) {
		list_parse(parser, "done", piped_from);
	} else if (keyword_take(parser, "for") || keyword_take(parser, "select")) {
		words_skip(parser, "do");
		list_parse(parser, "done", piped_from);
	} else if (keyword_take(parser, "case")) {
		words_skip(parser, ")");
		list_parse(parser, "esac", piped_from);
	} else if (keyword_take(parser, "[[")) {
		words_skip(parser, "]]");
	} else if (keyword_take(parser, "function")) {
		blanks_skip(parser);

		AUTO(free) char *name = xstrndup(parser->at, strcspn(parser->at, WORD_ENDS));

		keep(parser, strlen(name));
		function_parse(parser, name);
	} else {
		return false;
	}
	return true;
}

/* Every recursion passes through here, so this is where the depth is limited. */
static void command_parse(struct parser *parser, struct shell_range piped_from)
{
	if (parser->depth == SHELL_DEPTH_MAX) {
		give_up(parser);
		return;
	}
	parser->depth++;
	if (compound_parse(parser, piped_from)) {
		struct shell_command *unused = arena_alloc(parser->arena, sizeof(*unused));

		do
			blanks_skip(parser);
		while (redirection_parse(parser, unused));
	} else {
		simple_command_parse(parser, piped_from);
	}
	parser->depth--;
}

static void pipeline_parse(struct parser *parser, struct shell_range piped_from)
{
	size_t first = parser->count;

	command_parse(parser, piped_from);
	while (parser->at[0] == '|' && parser->at[1] != '|') {
		keep(parser, parser->at[1] == '&' ? 2 : 1);
		lines_skip(parser);
		command_parse(parser, (struct shell_range){ first, parser->count });
	}
}

/* Reads commands up to and including closer, which is NULL for the whole script. */
static void list_parse(struct parser *parser, const char *closer, struct shell_range piped_from)
{
	static const char *const connectives[] = { "then", "else", "elif", "do", "!" };

	for (lines_skip(parser); *parser->at; lines_skip(parser)) {
		const char *before = parser->at;

		if (closer && strchr(")`", *closer) && *before == *closer) {
			keep(parser, 1);
			return;
		}
		if (closer && keyword_take(parser, closer))
			return;
		if (streq(closer, "esac") &&
		    (skip_prefix(before, ";;") || skip_prefix(before, ";&"))) {
			keep(parser, strspn(before, ";&"));
			lines_skip(parser);
			if (keyword_take(parser, closer))
				return;
			words_skip(parser, ")");
			continue;
		}
		if (skip_prefix(before, "||"))
			keep(parser, 2);
		for (size_t i = 0; i < ARRAY_SIZE(connectives) && parser->at == before; i++)
			keyword_take(parser, connectives[i]);
		if (parser->at == before && !strchr(";&)", *before))
			pipeline_parse(parser, piped_from);
		/* A separator, or a sign that does not belong here. */
		if (parser->at == before)
			keep(parser, 1);
	}
}

struct shell_script shell_parse(struct arena *arena, const char *text)
{
	struct parser parser = { .arena = arena, .at = text };
	struct shell_script script = { 0 };

	list_parse(&parser, NULL, (struct shell_range){ 0 });
	script.commands = arena_alloc(arena, (parser.count + 1) * sizeof(struct shell_command *));
	for (; script.count < parser.count; script.count++)
		script.commands[script.count] = parser.commands[script.count];
	script.outline = arena_strdup(arena, buf_str(&parser.outline));
	script.cut = parser.cut;
	free(parser.commands);
	free(parser.documents);
	buf_free(&parser.outline);
	return script;
}
