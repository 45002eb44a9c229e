/* The command table, and --help made from it. */
#include <stdio.h>

#include "cli/command.h"

#define COMMANDS_MAX 96

/* The linker defines these for the section that COMMAND() fills. */
extern const struct command *const commands_start[] __asm__("__start_cgwarden_commands");
extern const struct command *const commands_stop[] __asm__("__stop_cgwarden_commands");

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

	printf("%s %s.\n\nUsage: %s COMMAND [OPTIONS]\n", program_name, this_program.purpose,
	       program_name);
	for (const struct command *const *row = commands_sorted(); *row; row++) {
		if ((*row)->group == GROUP_HIDDEN)
			continue;
		if ((*row)->group != group)
			printf("\n%s:\n", command_group_names[(*row)->group]);
		group = (*row)->group;
		printf("  %-15s %s\n", (*row)->name, (*row)->summary);
	}
	printf("\nExample:\n  %s\n\n"
	       "\"%s COMMAND --help\" shows a command's options, and --version the version.\n",
	       this_program.example, program_name);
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

	printf("%s %s: %s\n\nUsage: %s %s [OPTIONS]%s%s\n", program_name, command->name,
	       command->summary, program_name, command->name, command->operands ? " " : "",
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
