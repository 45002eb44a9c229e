/* Writes the manual pages from the command table, so that they cannot disagree with --help. */
#include <ctype.h>
#include <stdio.h>

#include "cli/command.h"
#include "common/base/file.h"
#include "common/protocol/control.h"

static const char overview[] =
	".SH NAME\n"
	"cgwarden \\- watch AI agents in their sandboxes, and hold risky actions for approval\n"
	".SH SYNOPSIS\n"
	".B cgwarden\n"
	".IR COMMAND \" [\" OPTION \"]... [\" OPERAND ]...\n"
	".SH DESCRIPTION\n"
	"cgwarden traces the programs, files and connections of enrolled cgroups with eBPF and\n"
	"scores them with Sigma rules.\n"
	"It holds a risky call before it takes effect, until a person approves or refuses it,\n"
	"and keeps a journal that can be verified, replayed and exported.\n";

static const char reference[] =
	".SH EXIT STATUS\n"
	"0 when done, 1 on failure or when a check found a fault, 2 for wrong usage.\n"
	".B cgwarden run\n"
	"exits as its command does.\n"
	".SH ENVIRONMENT\n"
	".TP\n.B CGWARDEN_STATE\nThe state folder, unless \\fB\\-\\-state\\fR names one.\n"
	".TP\n.B NO_COLOR\nTurns colours off.\n"
	".SH FILES\n"
	".TP\n.I " CONFIG_DEFAULT_PATH "\nThe configuration.\n"
	".TP\n.I " STATE_DEFAULT "\nThe state folder: journal, keys and control socket.\n"
	".SH SEE ALSO\n"
	"The manual by topic, in\n.I share/doc/cgwarden\nunder the installation prefix.\n";

/* Ends with a newline. An empty line becomes the request named by gap. */
static void roff_text(struct buf *out, const char *text, const char *gap)
{
	for (const char *at = text; *at; at++) {
		bool starts_line = at == text || at[-1] == '\n';

		if (starts_line && *at == '\n')
			buf_add_str(out, gap);
		if (starts_line && (*at == '.' || *at == '\''))
			buf_add_str(out, "\\&");
		if (*at == '\\')
			buf_add_str(out, "\\e");
		else if (*at == '-')
			buf_add_str(out, "\\-");
		else if (*at == '\'')
			buf_add_str(out, "\\(aq");
		else
			buf_add_char(out, *at);
	}
	if (out->data[out->len - 1] != '\n')
		buf_add_char(out, '\n');
}

static void roff_title(struct buf *out, const char *page)
{
	buf_add_str(out, ".TH ");
	for (const char *at = page; *at; at++)
		buf_add_char(out, (char)toupper((unsigned char)*at));
	buf_add_str(out, " 1 \"\" \"cgwarden " CGWARDEN_VERSION "\" \"cgwarden manual\"\n");
}

static void roff_options(struct buf *out, const struct command_option *options)
{
	for (const struct command_option *option = options; option && option->name; option++) {
		AUTO(free) char *flag = xprintf("--%s\\fR", option->name);

		buf_add_str(out, ".TP\n\\fB");
		if (option->letter)
			buf_printf(out, "\\-%c\\fR, \\fB", option->letter);
		for (const char *at = flag; *at; at++)
			buf_printf(out, *at == '-' ? "\\%c" : "%c", *at);
		if (option->value)
			buf_printf(out, " \\fI%s\\fR", option->value);
		buf_add_char(out, '\n');
		roff_text(out, option->help, ".IP");
	}
}

/* "cgwarden-rules-check" */
static char *page_name(const struct command *command)
{
	char *name = xprintf("cgwarden-%s", command->name);

	for (char *space = name; (space = strchr(space, ' '));)
		*space = '-';
	return name;
}

static void page_of_command(struct buf *out, const char *page, const struct command *command)
{
	roff_title(out, page);
	buf_printf(out, ".SH NAME\n%s \\- ", page);
	roff_text(out, command->summary, "");
	buf_printf(out, ".SH SYNOPSIS\n.B cgwarden %s\n.RI [ OPTION ]...\n", command->name);
	if (command->operands)
		roff_text(out, command->operands, "");
	if (command->description) {
		buf_add_str(out, ".SH DESCRIPTION\n");
		roff_text(out, command->description, ".PP");
	}
	buf_add_str(out, ".SH OPTIONS\n");
	roff_options(out, command->options);
	roff_options(out, common_options);
	if (command->example) {
		buf_add_str(out, ".SH EXAMPLES\n.EX\n");
		roff_text(out, command->example, "");
		buf_add_str(out, ".EE\n");
	}
	buf_add_str(out, ".SH SEE ALSO\n.BR cgwarden (1)\n");
}

static int page_write(const char *folder, const char *page, const struct buf *text,
		      struct error *err)
{
	AUTO(free) char *path = xprintf("%s/%s.1", folder, page);
	int rc = file_replace(path, text->data, text->len, 0644);

	return rc ? error_set(err, rc, "cannot write %s: %s", path, strerror(-rc)) : 0;
}

static int manual_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf index = { 0 };
	struct error err;

	roff_title(&index, "cgwarden");
	buf_printf(&index, "%s.SH COMMANDS\n", overview);
	for (const struct command *const *row = commands_sorted(); *row; row++) {
		AUTO(buf_free) struct buf text = { 0 };
		AUTO(free) char *page = page_name(*row);

		if ((*row)->group == GROUP_HIDDEN)
			continue;
		page_of_command(&text, page, *row);
		if (page_write(cli->args[0], page, &text, &err))
			return cli_fail(&err);
		buf_printf(&index, ".TP\n.BR %s (1)\n", page);
		roff_text(&index, (*row)->summary, "");
	}
	buf_add_str(&index, ".SH OPTIONS\nOptions follow the command. Every command takes:\n");
	roff_options(&index, common_options);
	buf_add_str(&index, reference);
	return page_write(cli->args[0], "cgwarden", &index, &err) ? cli_fail(&err) : 0;
}

COMMAND(manual) = {
	.name = "manual",
	.group = GROUP_HIDDEN,
	.operands = "FOLDER",
	.min_args = 1,
	.max_args = 1,
	.summary = "write the manual pages into a folder",
	.run = manual_run,
};
