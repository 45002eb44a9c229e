/* The command table, and --help made from it. */
#include <stdio.h>

#include "cli/command.h"
#include "common/protocol/control.h"

#define COMMANDS_MAX 96

/* The linker defines these for the section that COMMAND() fills. */
extern const struct command *const commands_start[] __asm__("__start_cgwarden_commands");
extern const struct command *const commands_stop[] __asm__("__stop_cgwarden_commands");

const char *const command_group_names[] = {
	[GROUP_HIDDEN] = "Internal",	 [GROUP_SANDBOXES] = "Sandboxes",
	[GROUP_APPROVALS] = "Approvals", [GROUP_RULES] = "Rules and profiles",
	[GROUP_RECORD] = "The record",	 [GROUP_HOST] = "This host",
};

const struct command_option common_options[] = {
	{ "state", "DIR", "the state folder (default: $CGWARDEN_STATE, or " STATE_DEFAULT ")", 0 },
	{ "config", "FILE", "the configuration (default: " CONFIG_DEFAULT_PATH ", if it exists)",
	  0 },
	{ "verbose", NULL, "say on standard error why each gated call was held or let through", 0 },
	{ "help", NULL, "show this help", 'h' },
	{ 0 },
};

static int command_compare(const void *left, const void *right)
{
	const struct command *a = *(const struct command *const *)left;
	const struct command *b = *(const struct command *const *)right;

	return a->group != b->group ? (int)a->group - (int)b->group : strcmp(a->name, b->name);
}

const struct command *const *commands_sorted(void)
{
	static const struct command *sorted[COMMANDS_MAX + 1];
	size_t count = 0;

	for (const struct command *const *row = commands_start;
	     row < commands_stop && count < COMMANDS_MAX; row++)
		sorted[count++] = *row;
	qsort(sorted, count, sizeof(const struct command *), command_compare);
	return sorted;
}

void help_print_overview(void)
{
	enum command_group group = GROUP_HIDDEN;

	puts("cgwarden watches AI agents' sandboxes, holds a risky action until a person answers,\n"
	     "and keeps the record.\n\nUsage: cgwarden COMMAND [OPTIONS]");
	for (const struct command *const *row = commands_sorted(); *row; row++) {
		if ((*row)->group == GROUP_HIDDEN)
			continue;
		if ((*row)->group != group)
			printf("\n%s:\n", command_group_names[(*row)->group]);
		group = (*row)->group;
		printf("  %-14s %s\n", (*row)->name, (*row)->summary);
	}
	puts("\nExample:\n  sudo cgwarden run -- ./agent.sh\n\n"
	     "\"cgwarden COMMAND --help\" shows a command's options, and --version the version.");
}

static void options_add(struct buf *rows, const struct command_option *option)
{
	for (; option && option->name; option++) {
		buf_add_str(rows, "  ");
		if (option->letter)
			buf_printf(rows, "-%c, ", option->letter);
		buf_printf(rows, "--%s%s%s\t%s\n", option->name, option->value ? " " : "",
			   option->value ? option->value : "", option->help);
	}
}

void help_print_command(const struct command *command)
{
	AUTO(buf_free) struct buf rows = { 0 };

	printf("cgwarden %s: %s\n\nUsage: cgwarden %s [OPTIONS]%s%s\n", command->name,
	       command->summary, command->name, command->operands ? " " : "",
	       command->operands ? command->operands : "");
	if (command->description)
		printf("\n%s\n", command->description);
	puts("\nOptions:");
	options_add(&rows, command->options);
	options_add(&rows, common_options);
	cli_print_table(buf_str(&rows));
	if (command->example)
		puts("\nExample:");
	for (const char *line = command->example; line && *line;) {
		int len = (int)strcspn(line, "\n");

		printf("  %.*s\n", len, line);
		line += len + (line[len] != '\0');
	}
}
