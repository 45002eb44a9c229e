#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "analysis/report.h"
#include "cli/input.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "exporters/import.h"

static bool is_file(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode);
}

/* A bundle holds one sandbox, so its name need not be given. */
static int only_sandbox(const char *path, char **sandbox, struct error *err)
{
	AUTO(reader_close) struct reader *reader = NULL;
	struct event *event;
	int item = records_open(path, NULL, &reader, err);

	if (item)
		return item;
	while ((item = reader_next(reader, &event, err)) > 0) {
		const char *id;

		if (item != READER_EVENT || !event->sandbox)
			continue;
		id = event->sandbox->id ?: event->sandbox->name;
		if (*sandbox && !streq(*sandbox, id))
			return error_set(err, -EINVAL,
					 "%s holds several sandboxes; name one after it", path);
		if (!*sandbox)
			*sandbox = xstrdup(id);
	}
	if (!item && !*sandbox)
		return error_set(err, -ENOENT, "%s holds no sandbox", path);
	return item;
}

/* report SANDBOX, report FILE, and both in either order. A sandbox comes before a file's name. */
static int make(const struct cli *cli, struct buf *html, struct error *err)
{
	const char *first = cli->args[0], *second = cli->args[1];
	AUTO(free) char *sandbox = NULL;
	struct error unread;
	int code;

	if (second && !is_file(first) && !access(second, F_OK))
		return report_write(second, first, html, err);
	if (second)
		return report_write(first, second, html, err);
	code = report_write(cli->state, first, html, err);
	if (code >= 0)
		return code;
	if (input_is_stream(first))
		return error_set(err, -EINVAL,
				 "%s can be read only once; name the sandbox after it", first);
	if (access(first, F_OK))
		return code;
	code = only_sandbox(first, &sandbox, is_file(first) || strchr(first, '/') ? err : &unread);
	return code ?: report_write(first, sandbox, html, err);
}

static int save(const char *path, const struct buf *html, struct error *err)
{
	AUTO(close) int fd = path ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666) : -1;
	int code = path && fd < 0 ? -errno : 0;

	if (!code)
		code = fd_write_all(path ? fd : STDOUT_FILENO, html->data, html->len);
	if (code)
		error_set(err, code, "cannot write %s: %s", path ?: "the report", strerror(-code));
	return code;
}

static int report_run(const struct cli *cli)
{
	const char *output = cli_value(cli, "output");
	AUTO(buf_free) struct buf html = { 0 };
	AUTO(buf_free) struct buf json = { 0 };
	struct error err;
	int damaged;

	if (!output && isatty(STDOUT_FILENO) && !cli_flag(cli, "json"))
		return cli_usage(cli, "the report is HTML: give -o FILE, or redirect the output");
	if (streq(output, "-"))
		output = NULL;
	damaged = make(cli, &html, &err);
	if (damaged < 0)
		return cli_fail(&err);
	if ((output || !cli_flag(cli, "json")) && save(output, &html, &err))
		return cli_fail(&err);
	if (cli_flag(cli, "json")) {
		json_open(&json, NULL);
		json_str(&json, output ? "file" : "html", output ?: html.data);
		json_close(&json);
		puts(json.data);
	}
	if (damaged)
		log_line(
			"some records could not be read, and the report says so; \"cgwarden events\" names the places");
	return damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}

COMMAND(report) = {
	.name = "report",
	.group = GROUP_RECORD,
	.operands = "[FILE] SANDBOX",
	.min_args = 1,
	.max_args = 2,
	.summary = "write a sandbox's incident report as one HTML file",
	.description =
		"It reads the state folder, or FILE: a bundle, a copied journal or JSON lines. "
		"If FILE holds one sandbox, SANDBOX can be left out.",
	.example =
		"cgwarden report fix-42 -o fix-42.html\ncgwarden report fix-42.cgb -o fix-42.html",
	.options =
		(const struct command_option[]){
			{ .name = "output",
			  .letter = 'o',
			  .value = "FILE",
			  .help = "where to write it" },
			OPTION_JSON,
			{ 0 },
		},
	.run = report_run,
};
