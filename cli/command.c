/* What subcommands share: their options, errors and tables. */
#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"

#define TABLE_COLUMNS 16
#define WARNINGS_SHOWN 5

static const char *value_of(const char *pair, const char *name)
{
	const char *rest = skip_prefix(pair, name);

	return rest && *rest == '=' ? rest + 1 : NULL;
}

const char *cli_value(const struct cli *cli, const char *name)
{
	const char *last = NULL;

	STRLIST_EACH(pair, strlist_of(&cli->given))
		if (value_of(pair, name))
			last = value_of(pair, name);
	return last;
}

bool cli_flag(const struct cli *cli, const char *name)
{
	return cli_value(cli, name);
}

void cli_values(const struct cli *cli, const char *name, struct buf *list)
{
	STRLIST_EACH(pair, strlist_of(&cli->given)) {
		const char *value = value_of(pair, name);

		if (value)
			strlist_add(list, value);
	}
}

int cli_config(const struct cli *cli, struct config **config, struct error *err)
{
	return config_load(cli_value(cli, "config"), config, err);
}

int cli_labels(const struct cli *cli, struct buf *labels, struct error *err)
{
	cli_values(cli, "label", labels);
	STRLIST_EACH(label, strlist_of(labels))
		if (*label == '=' || !strchr(label, '='))
			return error_set(err, -EINVAL, "--label takes KEY=VALUE, not \"%s\"",
					 label);
	return 0;
}

int cli_fail(const struct error *err)
{
	fflush(stdout);
	log_line("%s", err->text);
	return EXIT_FAILURE;
}

int cli_usage(const struct cli *cli, const char *fmt, ...)
{
	struct error problem;
	va_list args;

	va_start(args, fmt);
	vsnprintf(problem.text, sizeof(problem.text), fmt, args);
	va_end(args);
	log_line("%s; see \"%s %s%s--help\"", problem.text, program_name,
		 cli->command ? cli->command->name : "", cli->command ? " " : "");
	return EXIT_USAGE;
}

void cli_warn_rules(const struct buf *warnings)
{
	size_t count = 0;

	STRLIST_EACH(warning, strlist_of(warnings))
		if (++count <= WARNINGS_SHOWN)
			log_line("warning: %s", warning);
	if (count > WARNINGS_SHOWN)
		log_line("%zu warnings in all; \"cgwarden rules check\" lists them", count);
}

bool cli_colour(int fd)
{
	const char *off = getenv("NO_COLOR");

	return isatty(fd) && !(off && *off) && !streq(getenv("TERM"), "dumb");
}

/* Characters, not bytes; colour sequences take no room. */
static size_t cell_width(const char *cell, size_t len)
{
	size_t width = 0;

	for (size_t i = 0; i < len; i++) {
		if (cell[i] == '\033')
			i += strcspn(cell + i, "m\t\n");
		else
			width += (cell[i] & 0xc0) != 0x80;
	}
	return width;
}

void cli_print_table(const char *rows)
{
	size_t widths[TABLE_COLUMNS] = { 0 };

	for (int printing = 0; printing < 2; printing++) {
		size_t column = 0;

		for (const char *cell = rows; *cell;) {
			size_t len = strcspn(cell, "\t\n"), width = cell_width(cell, len);
			bool last = cell[len] != '\t';

			widths[column] = MAX(widths[column], width);
			if (printing)
				printf("%.*s%*s", (int)len, cell,
				       last ? 0 : (int)(widths[column] - width + 2),
				       last ? "\n" : "");
			column = last ? 0 : MIN(column + 1, (size_t)TABLE_COLUMNS - 1);
			cell += len + (cell[len] != '\0');
		}
	}
}
