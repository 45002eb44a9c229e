#include "common/record/command.h"

#include "common/base/text.h"

static const char *const shells[] = { "sh", "bash", "dash", "ash", "zsh", "ksh", "fish", NULL };
static const char *const standard_input[] = { "-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0",
					      NULL };

static const struct interpreter {
	const char *name; /* a version may follow */
	const char *inline_letters; /* these options put the program on the command line */
	const char *valued_letters; /* these take the rest of the word, or else the next word */
} interpreters[] = {
	{ "python", "c", "WX" }, { "pypy", "c", "WX" },	 { "node", "ep", "r" }, { "nodejs", "ep", "r" },
	{ "perl", "eE", "IM" },	 { "ruby", "e", "Ir" }, { "php", "r", "d" },
}, shell = { "sh", "c", "oO" };

/* The long options of interpreters and of the dynamic loader that take the next word. */
static const char *const valued_options[] = {
	"--rcfile",  "--init-file",	"--require",
	"--import",  "--loader",	"--library-path",
	"--preload", "--audit",		"--glibc-hwcaps-mask",
	"--argv0",   "--inhibit-rpath", "--glibc-hwcaps-prepend",
	NULL,
};

const char *words_shift(struct strlist *words)
{
	const char *word = words->len ? words->data : NULL;

	if (word) {
		size_t size = MIN(strlen(word) + 1, words->len);

		*words = (struct strlist){ word + size, words->len - size };
	}
	return word;
}

static const struct interpreter *interpreter_named(const char *path)
{
	const char *name = path_basename(path);

	/* A login shell has a dash before its name. */
	if (word_index(name + (*name == '-'), shells) >= 0)
		return &shell;
	for (size_t i = 0; i < ARRAY_SIZE(interpreters); i++) {
		if (*name != *interpreters[i].name)
			continue;

		const char *version = skip_prefix(name, interpreters[i].name);

		if (version && !version[strspn(version, "0123456789.")])
			return &interpreters[i];
	}
	return NULL;
}

/* Finds the script, module or code among an interpreter's arguments. */
static void interpreted_parse(struct command_words *command, const struct interpreter *interpreter)
{
	struct strlist rest = command->arguments, from_word = rest;
	bool inlined = false;
	const char *word;

	command->is_shell = interpreter == &shell;
	for (; (word = words_shift(&rest)) && strchr("-+", *word) && *word && word[1];
	     from_word = rest) {
		if (word[1] == '-') {
			inlined |= streq(word, "--eval") || streq(word, "--print");
			if (word_index(word, valued_options) >= 0)
				words_shift(&rest);
			continue;
		}
		if (!command->is_shell && word[1] == 'm') {
			command->module = word[2] ? word + 2 : words_shift(&rest);
			command->arguments = rest;
			return;
		}
		for (const char *letter = word + 1; *letter; letter++) {
			inlined |= strchr(interpreter->inline_letters, *letter) != NULL;
			command->runs_input |= command->is_shell && *letter == 's';
			if (!strchr(interpreter->valued_letters, *letter))
				continue;
			/* Only a shell goes on with its letters after one that takes a word. */
			if (command->is_shell || !letter[1])
				words_shift(&rest);
			if (!command->is_shell)
				break;
		}
	}
	if (inlined) {
		command->code = word;
		command->runs_input = false;
		if (command->is_shell)
			command->shell_script = from_word;
	} else if (!word || word_index(word, standard_input) >= 0) {
		command->runs_input = true;
	} else if (!command->runs_input) {
		command->script = word;
		command->arguments = rest;
	}
}

static bool is_loader(const char *path)
{
	const char *name = path_basename(path);

	return *name == 'l' && (glob_match("ld-*.so*", name) || streq(name, "ld.so"));
}

/* Takes the loader's options and the program that it is to run; NULL if it runs none. */
static const char *loaded_program_take(struct strlist *argv)
{
	struct strlist rest = *argv;
	const char *word;

	while ((word = words_shift(&rest)) && skip_prefix(word, "--")) {
		if (streq(word, "--list") || streq(word, "--verify"))
			return NULL;
		if (word_index(word, valued_options) >= 0)
			words_shift(&rest);
	}
	if (word)
		*argv = rest;
	return word;
}

/* exe may be NULL. */
static struct command_words words_parse(struct strlist argv, const char *exe)
{
	struct command_words command = { .program = words_shift(&argv) };

	if (!command.program)
		return command;
	if (is_loader(command.program) || (exe && is_loader(exe))) {
		const char *loaded = loaded_program_take(&argv);

		command.through_loader = loaded;
		if (loaded)
			command.program = loaded;
	}
	if (argv.len && streq(path_basename(command.program), "busybox"))
		command.program = words_shift(&argv);
	command.arguments = argv;

	const struct interpreter *interpreter = interpreter_named(command.program);

	/* Whoever starts a shell chooses its argv[0]. */
	if (!interpreter && exe && interpreter_named(exe) == &shell)
		interpreter = &shell;
	if (interpreter)
		interpreted_parse(&command, interpreter);
	return command;
}

struct command_words command_words(struct strlist argv)
{
	return words_parse(argv, NULL);
}

struct command_words process_words(const struct process *process)
{
	return words_parse(process->argv, process->exe);
}

const char *command_name(const struct command_words *words)
{
	if (words->script)
		return path_basename(words->script);
	if (words->module)
		return words->module;
	return words->program ? path_basename(words->program) : NULL;
}
