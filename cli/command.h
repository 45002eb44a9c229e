/*
 * A subcommand is a row: main() parses the command line against it, and --help, the manual pages
 * and shell completion are made from it. Every command also takes common_options.
 */
#pragma once

#include "common/protocol/config.h"

#define EXIT_USAGE 2
#define ARGS_ANY (-1)

struct command_option {
	const char *name; /* without the dashes */
	const char *value; /* what help calls its value; NULL for a flag */
	const char *help;
	char letter;
};

#define OPTION_JSON                                                      \
	{                                                                \
		.name = "json", .help = "print one JSON object per line" \
	}

struct cli {
	const struct command *command;
	const char *state; /* absolute */
	char **args; /* the operands, NULL-terminated */
	int arg_count;
	struct buf given; /* a strlist of "NAME=VALUE" */
};

enum command_group {
	GROUP_HIDDEN,
	GROUP_SANDBOXES,
	GROUP_APPROVALS,
	GROUP_RULES,
	GROUP_RECORD,
	GROUP_HOST,
};

struct command {
	const char *name; /* may be two words: "rules check" */
	enum command_group group;
	const char *operands; /* "SANDBOX", "[FILE]" */
	int min_args, max_args;
	bool runs_command; /* the first operand ends the options */
	const char *summary; /* one line, lower case, no full stop */
	const char *description; /* optional paragraphs */
	const char *example; /* whole command lines */
	const struct command_option *options; /* ends with a NULL name */
	int (*run)(const struct cli *cli); /* returns the exit code */
};

/* COMMAND(ps) = { .name = "ps", ... }; adds a row to the table. */
#define COMMAND(id)                                                                  \
	static const struct command id##_command;                                    \
	static const struct command *const id##_row                                  \
		__attribute__((used, section("cgwarden_commands"))) = &id##_command; \
	static const struct command id##_command

/* Each program defines this, the names of its groups, and its common options. */
extern const struct program {
	const char *name, *purpose, *example;
} this_program;

/* All of them, by group and name, and NULL. */
const struct command *const *commands_sorted(void);
extern const char *const command_group_names[];
extern const struct command_option common_options[];
void help_print_overview(void);
void help_print_command(const struct command *command);

bool cli_flag(const struct cli *cli, const char *name);
const char *cli_value(const struct cli *cli, const char *name); /* the last one given, or NULL */
void cli_values(const struct cli *cli, const char *name, struct buf *list); /* to a strlist */
int cli_config(const struct cli *cli, struct config **config, struct error *err);
/* Appends each --label K=V to a strlist; -EINVAL for another shape. */
int cli_labels(const struct cli *cli, struct buf *labels, struct error *err);

/* Each prints one line on stderr, and returns the exit code: 1 and 2. */
int cli_fail(const struct error *err);
PRINTF(2, 3) int cli_usage(const struct cli *cli, const char *fmt, ...);

/* Prints the first few warnings about rule files on stderr. */
void cli_warn_rules(const struct buf *warnings);

/* Whether to colour what goes to fd: a terminal, and NO_COLOR is not set. */
bool cli_colour(int fd);
/* Prints rows of tab-separated cells, one a line, in aligned columns. */
void cli_print_table(const char *rows);
