/* Finds the subcommand, and parses its options against its row. */
#include <fcntl.h>
#include <stdio.h>

#include "cli/command.h"
#include "common/base/text.h"
#include "common/protocol/control.h"

#define WORDS_MAX 96

/* Takes the one or two words that name a command. "hosts revoke" goes before "hosts". */
static const struct command *command_take(char ***words)
{
	const struct command *one_word = NULL;

	for (const struct command *const *row = commands_sorted(); *row; row++) {
		const char *rest = skip_prefix((*row)->name, (*words)[0]);

		if (rest && !*rest)
			one_word = *row;
		if (rest && *rest == ' ' && streq(rest + 1, (*words)[1])) {
			*words += 2;
			return *row;
		}
	}
	*words += one_word != NULL;
	return one_word;
}

static bool asks_for_help(const char *word)
{
	return streq(word, "--help") || streq(word, "-h") || streq(word, "help");
}

static int command_unknown(const struct cli *cli, char **words)
{
	const char *names[WORDS_MAX + 1] = { 0 }, *seconds[WORDS_MAX + 1] = { 0 };
	size_t name_count = 0, second_count = 0;
	struct error err;

	for (const struct command *const *row = commands_sorted(); *row; row++) {
		const char *rest = skip_prefix((*row)->name, words[0]);

		if (rest && *rest == ' ' && asks_for_help(words[1])) {
			printf("%s", second_count ? "\n" : "");
			help_print_command(*row);
		}
		if (rest && *rest == ' ')
			seconds[second_count++] = rest + 1;
		if ((*row)->group != GROUP_HIDDEN)
			names[name_count++] = (*row)->name;
	}
	if (second_count && asks_for_help(words[1]))
		return EXIT_SUCCESS;
	if (*words[0] == '-')
		return cli_usage(cli, "%s: options follow the command", words[0]);
	if (second_count)
		word_unknown(&err, "subcommand", words[1] ? words[1] : "", seconds);
	else
		word_unknown(&err, "command", words[0], names);
	return cli_usage(cli, "%s", err.text);
}

/* word is "--NAME", "--NAME=VALUE", "-X" or "-XVALUE"; *value receives an attached value. */
static const struct command_option *option_find(const struct command *command, const char *word,
						const char **value, struct error *err)
{
	const struct command_option *lists[] = { command->options, common_options };
	AUTO(arena_free) struct arena arena = { 0 };
	const char *name = arena_strndup(&arena, word, strcspn(word, "="));
	const char *known[WORDS_MAX + 1] = { 0 };
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (const struct command_option *row = lists[i]; row && row->name; row++) {
			known[count] = arena_printf(&arena, "--%s", row->name);
			if (streq(known[count++], name)) {
				*value = word[strlen(name)] ? word + strlen(name) + 1 : NULL;
				return row;
			}
			if (row->letter == word[1] && (row->value || !word[2])) {
				*value = word[2] ? word + 2 : NULL;
				return row;
			}
		}
	}
	word_unknown(err, "option", name, known);
	return NULL;
}

/* Moves the operands to the front of words. */
static int options_parse(struct cli *cli, char **words, struct error *err)
{
	bool ended = false;

	cli->args = words;
	while (*words) {
		char *word = *words++;
		const struct command_option *option;
		const char *value = NULL;

		if (!ended && streq(word, "--")) {
			ended = true;
			continue;
		}
		if (ended || word[0] != '-' || !word[1]) {
			cli->args[cli->arg_count++] = word;
			ended = ended || cli->command->runs_command;
			continue;
		}
		option = option_find(cli->command, word, &value, err);
		if (!option)
			return -EINVAL;
		if (value && !option->value)
			return error_set(err, -EINVAL, "--%s takes no value", option->name);
		if (!value && option->value && !(value = *words++))
			return error_set(err, -EINVAL, "--%s needs a value: %s", option->name,
					 option->value);
		buf_printf(&cli->given, "%s=", option->name);
		strlist_add(&cli->given, value ? value : "");
	}
	cli->args[cli->arg_count] = NULL;
	return 0;
}

static int command_run(struct cli *cli, char **words)
{
	AUTO(buf_free) struct buf state = { 0 };
	const struct command *command = cli->command;
	const char *folder;
	struct error err;

	if (options_parse(cli, words, &err))
		return cli_usage(cli, "%s", err.text);
	if (cli_flag(cli, "help")) {
		help_print_command(command);
		return EXIT_SUCCESS;
	}
	if (cli->arg_count < command->min_args)
		return cli_usage(cli, "%s needs %s", command->name, command->operands);
	if (command->max_args != ARGS_ANY && cli->arg_count > command->max_args)
		return cli_usage(cli, "unexpected argument \"%s\"", cli->args[command->max_args]);
	folder = cli_flag(cli, "state") ? cli_value(cli, "state") : getenv("CGWARDEN_STATE");
	if (cli_flag(cli, "state") && !*folder)
		return cli_usage(cli, "--state needs a folder");
	path_absolute(&state, folder && *folder ? folder : STATE_DEFAULT);
	cli->state = state.data;
	log_verbose = cli_flag(cli, "verbose");
	return command->run(cli);
}

/* So that no file of ours is taken for a standard stream that the caller closed. */
static void standard_streams_fill(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close_auto(&fd);
}

static int dispatch(struct cli *cli, char **words)
{
	bool help = asks_for_help(words[0]);

	if (!words[0] || (help && !words[1])) {
		help_print_overview();
		return help ? EXIT_SUCCESS : EXIT_USAGE;
	}
	if (streq(words[0], "--version") || streq(words[0], "version")) {
		printf("%s " CGWARDEN_VERSION "\n", program_name);
		return EXIT_SUCCESS;
	}
	words += help;
	cli->command = command_take(&words);
	if (!cli->command)
		return command_unknown(cli, words);
	if (!help)
		return command_run(cli, words);
	help_print_command(cli->command);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct cli cli = { 0 };
	int status;

	program_name = this_program.name;
	standard_streams_fill();
	status = dispatch(&cli, argv + (argc > 0));
	buf_free(&cli.given);
	if ((fflush(stdout) || ferror(stdout)) && !status) {
		log_line("cannot write the output: %s", strerror(errno));
		return EXIT_FAILURE;
	}
	return status;
}
