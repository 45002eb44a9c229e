#include "common/record/command_list.h"

#include "common/base/text.h"
#include "common/record/shell.h"

/* How many commands back the assignment is looked for, in: x=$(curl URL); eval "$x" */
#define ASSIGNMENT_DISTANCE_MAX 64

struct listing {
	const struct tools *tools;
	struct arena *arena;
	struct listed {
		struct command *command;
		struct shell_range piped_from, runs_output_of; /* in lines */
	} *listed;
	size_t count;
	/* A strlist of every command line met, in order: those of a pipeline lie side by side. */
	struct buf lines;
	size_t bytes_left;
	bool cut;
};

/* A script whose commands are being listed. */
struct text {
	struct shell_script script;
	size_t *line_offsets; /* for each command so far, where its lines start */
	size_t current;
};

/* What a command inherits from the one that starts it. */
struct setting {
	const struct text *text; /* whose current command it is, or is launched by; may be NULL */
	const char *remote, *input;
	struct shell_range piped_from; /* in lines */
	bool has_own_exec;
	int depth;
};

static const char *text_list(struct listing *listing, const char *source, struct setting setting);

static bool afford(struct listing *listing, size_t bytes)
{
	listing->cut |= bytes > listing->bytes_left;
	listing->bytes_left -= MIN(bytes, listing->bytes_left);
	return listing->bytes_left;
}

static size_t range_size(struct shell_range range)
{
	return range.end - range.first;
}

static struct shell_range lines_of(const struct text *text, struct shell_range commands)
{
	return (struct shell_range){ text->line_offsets[commands.first],
				     text->line_offsets[commands.end] };
}

/* The lines of the substitution with which this word of the command starts, if it does. */
static struct shell_range substitution_lines(const struct text *text,
					     const struct shell_command *command, const char *word)
{
	for (const struct shell_substitution *substitution = command->substitutions; substitution;
	     substitution = substitution->next)
		if (!strncmp(word, substitution->text, substitution->len))
			return lines_of(text, substitution->commands);
	return (struct shell_range){ 0 };
}

/* The lines of the commands whose output the word stands for, also through a variable. */
static struct shell_range word_sources(struct listing *listing, const struct text *text,
				       const char *word)
{
	if (!text || !word)
		return (struct shell_range){ 0 };
	if (word[0] != '$' || word[1] == '(')
		return substitution_lines(text, text->script.commands[text->current], word);

	const char *start = word + 1 + (word[1] == '{');
	AUTO(free) char *name = xstrndup(start, strcspn(start, "}"));

	for (size_t back = 1; back <= MIN(text->current, ASSIGNMENT_DISTANCE_MAX); back++) {
		const struct shell_command *earlier = text->script.commands[text->current - back];
		const char *value = afford(listing, earlier->assignments.len) ?
					    strlist_value(earlier->assignments, name) :
					    NULL;

		if (value)
			return substitution_lines(text, earlier, value);
	}
	return (struct shell_range){ 0 };
}

static const char *words_join(struct listing *listing, struct strlist words)
{
	AUTO(buf_free) struct buf joined = { 0 };

	strlist_join(&joined, words, ' ');
	return arena_strdup(listing->arena, buf_str(&joined));
}

/* Reads the shell's own commands that run text or a file as if they were a shell. */
static void builtin_read(struct listing *listing, struct command_words *words)
{
	struct strlist rest = words->arguments;

	if (streq(words->program, "eval")) {
		words->code = words_join(listing, rest);
	} else if (streq(words->program, "trap")) {
		words->code = words_shift(&rest);
	} else if (streq(words->program, "source") || streq(words->program, ".")) {
		words->script = words_shift(&rest);
		words->runs_input = streq(words->script, "/dev/stdin");
	} else {
		return;
	}
	words->is_shell = true;
}

/* The lines of the commands whose output this one runs as code. */
static struct shell_range code_sources(struct listing *listing, const struct command *command,
				       struct setting setting)
{
	const struct command_words *words = &command->words;

	if (words->runs_input && setting.input)
		return word_sources(listing, setting.text, setting.input);
	if (words->runs_input)
		return setting.piped_from;
	if (words->code)
		return word_sources(listing, setting.text, words->code);
	/* "sh $(which x)" runs a file that the output only names. */
	if (words->script && skip_prefix(words->script, "<("))
		return word_sources(listing, setting.text, words->script);
	return word_sources(listing, setting.text, words->program);
}

static void command_keep(struct listing *listing, struct command *command, struct setting setting)
{
	struct listed listed = { command, setting.piped_from,
				 code_sources(listing, command, setting) };
	size_t fed = range_size(listed.piped_from) + range_size(listed.runs_output_of) +
		     (setting.input ? strlen(setting.input) : 0);

	if (command->has_own_exec && !fed)
		return;
	listing->cut |= listing->count == COMMAND_COUNT_MAX;
	if (listing->count < COMMAND_COUNT_MAX && afford(listing, fed))
		*ARRAY_PUSH(listing->listed, listing->count) = listed;
}

static const char *tool_name(struct listing *listing, const struct command_words *words,
			     const struct process *process)
{
	const char *names[] = { process ? process->exe : NULL, process ? process->invoked : NULL,
				words->program };

	if (words->script || words->module)
		return tools_name(listing->tools, command_name(words), listing->arena);
	/* The real file comes first, because whoever starts a program chooses its argv[0]. */
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const char *name =
			names[i] ? tools_name(listing->tools, names[i], listing->arena) : NULL;

		if (name)
			return name;
	}
	return NULL;
}

/*
 * Lists a command and all that it starts. process is NULL for all but the first. Returns the
 * outline of the shell text that it runs here, or NULL.
 */
static const char *command_add(struct listing *listing, struct strlist argv,
			       const struct process *process, struct setting setting)
{
	listing->cut |= setting.depth == COMMAND_DEPTH_MAX;
	if (setting.depth++ == COMMAND_DEPTH_MAX || !afford(listing, argv.len + COMMAND_OVERHEAD))
		return NULL;

	struct command *command = arena_alloc(listing->arena, sizeof(*command));
	struct command_words *words = &command->words;

	command->argv = argv;
	*words = process ? process_words(process) : command_words(argv);
	if (setting.text)
		builtin_read(listing, words);
	command->known_as = tool_name(listing, words, process);
	command->usage =
		command_usage(listing->tools, command->known_as, words->arguments, listing->arena);
	command->remote = setting.remote;
	command->has_own_exec = setting.has_own_exec;
	command->input = setting.input;
	command_keep(listing, command, setting);
	if (words->program) {
		buf_printf(&listing->lines, "%s ", command_name(words));
		strlist_join(&listing->lines, words->arguments, ' ');
		buf_truncate(&listing->lines, listing->lines.len - !words->arguments.len);
		buf_add_char(&listing->lines, '\0');
	}

	/* The env of "#!/usr/bin/env node" is no command that anybody gave. */
	if (command->usage.launched.len && !(process && process->script && !words->script)) {
		if (command->usage.remote)
			setting.remote = command->usage.remote;

		const char *outline = command_add(listing, command->usage.launched, NULL, setting);

		return command->usage.remote ? NULL : outline;
	}
	if (!words->is_shell || !(words->code || (words->runs_input && setting.input)))
		return NULL;

	const char *source = words->code;

	if (!source) {
		/* The exec of this shell will not show the text, so no later exec stands for it. */
		source = MOVE(setting.input);
		setting.has_own_exec = false;
	}
	setting.has_own_exec |= !setting.remote;
	command->outline = text_list(listing, source, setting);
	return command->outline;
}

/* What the command writes, if its text says so. */
static const char *literal_output(struct listing *listing, const struct shell_command *command)
{
	struct strlist rest = command->argv, after_option;
	const char *program = words_shift(&rest);
	AUTO(buf_free) struct buf output = { 0 };

	if (streq(program, "cat"))
		return command->input;
	if ((!streq(program, "echo") && !streq(program, "printf")) || !afford(listing, rest.len))
		return NULL;
	after_option = rest;
	if (rest.len && *words_shift(&after_option) == '-')
		rest = after_option;
	for (const char *at = words_join(listing, rest); *at; at++) {
		bool newline = at[0] == '\\' && at[1] == 'n';

		buf_add_char(&output, newline ? '\n' : *at);
		at += newline;
	}
	return arena_strdup(listing->arena, buf_str(&output));
}

/* Changes what the current command inherits by its own pipe and redirections. */
static struct setting input_connect(struct listing *listing, const struct text *text,
				    struct setting setting)
{
	const struct shell_command *command = text->script.commands[text->current];

	if (command->input || command->input_file) {
		setting.input = command->input;
		setting.piped_from = word_sources(listing, text, command->input_file);
	} else if (range_size(command->piped_from)) {
		setting.piped_from = lines_of(text, command->piped_from);
		setting.input =
			literal_output(listing, text->script.commands[command->piped_from.end - 1]);
		/* In: echo "$(curl URL)" | sh, the text is only a name for what comes before. */
		if (setting.input && strchr("$`", *setting.input))
			setting.input = NULL;
	}
	return setting;
}

/* Enters the names of the functions that the script calls. Those that it only defines never run. */
static void calls_gather(const struct shell_script *script, struct table *called)
{
	for (size_t before = SIZE_MAX, round = 0; called->count != before; round++) {
		before = called->count;
		for (size_t i = 0; i < script->count; i++) {
			const struct shell_command *command = script->commands[i];

			/* After a few rounds, every call counts, so that the work stays bounded. */
			if (command->argv.len && (!command->function || round > 3 ||
						  table_get(called, STR_KEY(command->function))))
				table_put(called, STR_KEY(command->argv.data), called);
		}
	}
}

/* Nested shell text, and the word of the outline in whose place it goes. */
struct insert {
	struct shell_range word;
	const char *outline;
};

static int insert_order(const void *a, const void *b)
{
	const struct insert *left = a, *right = b;

	return (left->word.first > right->word.first) - (left->word.first < right->word.first);
}

static const char *outline_fill(struct arena *arena, const char *outline, struct insert *inserts,
				size_t count)
{
	AUTO(buf_free) struct buf out = { 0 };
	size_t done = 0;

	if (!count)
		return outline;
	qsort(inserts, count, sizeof(*inserts), insert_order);
	for (size_t i = 0; i < count; i++) {
		struct shell_range word = inserts[i].word;
		int quotes = outline[word.first] == '\'' || outline[word.first] == '"';

		if (word.first < done)
			continue;
		buf_add(&out, outline + done, word.first - done);
		buf_printf(&out, "%.*s%s%.*s", quotes, outline + word.first, inserts[i].outline,
			   quotes, outline + word.first);
		done = word.end;
	}
	buf_add_str(&out, outline + done);
	return arena_strdup(arena, out.data);
}

/* Where the command's shell text stands: after eval, after -c, or else at its end. */
static struct shell_range code_place(const struct shell_command *command)
{
	size_t last = strlist_count(command->argv) - 1, index = 0;

	if (last && streq(command->argv.data, "eval"))
		return (struct shell_range){ command->words[1].first, command->words[last].end };
	STRLIST_EACH(word, command->argv) {
		if (index < last && glob_match("-*c", word) && word[1] != '-')
			return command->words[index + 1];
		index++;
	}
	return (struct shell_range){ command->words[last].end, command->words[last].end };
}

/* Lists the commands of shell text, and returns its outline. */
static const char *text_list(struct listing *listing, const char *source, struct setting setting)
{
	if (!afford(listing, strlen(source)))
		return NULL;

	struct text text = { .script = shell_parse(listing->arena, source) };
	AUTO(free) struct insert *inserts = NULL;
	struct table called = { 0 };
	size_t insert_count = 0;

	listing->cut |= text.script.cut;
	afford(listing, text.script.count * COMMAND_OVERHEAD);
	text.line_offsets = arena_alloc(listing->arena, (text.script.count + 1) * sizeof(size_t));
	setting.text = &text;
	calls_gather(&text.script, &called);
	for (; text.current < text.script.count; text.current++) {
		const struct shell_command *command = text.script.commands[text.current];

		text.line_offsets[text.current] = listing->lines.len;
		if (!command->argv.len ||
		    (command->function && !table_get(&called, STR_KEY(command->function))))
			continue;

		const char *nested = command_add(listing, command->argv, NULL,
						 input_connect(listing, &text, setting));
		struct shell_range place = nested ? code_place(command) : (struct shell_range){ 0 };

		if (nested && !range_size(place))
			nested = arena_printf(listing->arena, "\n%s\n", nested);
		if (nested)
			*ARRAY_PUSH(inserts, insert_count) = (struct insert){ place, nested };
	}
	table_free(&called, NULL);
	return outline_fill(listing->arena, text.script.outline, inserts, insert_count);
}

struct command_list command_list(const struct tools *tools, const struct process *process,
				 struct arena *arena)
{
	struct listing listing = { .tools = tools, .arena = arena };
	struct process copy = *process;

	copy.argv = strlist_copy(arena, process->argv);
	/* With this, the process itself is always listed. */
	listing.bytes_left = COMMAND_BYTES_MAX + copy.argv.len;
	command_add(&listing, copy.argv, &copy, (struct setting){ 0 });

	struct strlist lines = strlist_copy(arena, strlist_of(&listing.lines));
	struct command_list list = {
		.commands = arena_alloc(arena, listing.count * sizeof(struct command *)),
		.count = listing.count,
		.cut = listing.cut,
	};

	for (size_t i = 0; i < list.count; i++) {
		const struct listed *listed = &listing.listed[i];

		list.commands[i] = listed->command;
		if (!lines.len)
			continue;
		listed->command->piped_from =
			(struct strlist){ lines.data + listed->piped_from.first,
					  range_size(listed->piped_from) };
		listed->command->runs_output_of =
			(struct strlist){ lines.data + listed->runs_output_of.first,
					  range_size(listed->runs_output_of) };
	}
	free(listing.listed);
	buf_free(&listing.lines);
	return list;
}
