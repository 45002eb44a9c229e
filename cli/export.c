#include <signal.h>
#include <stdio.h>

#include "cli/command.h"
#include "common/base/text.h"
#include "exporters/export.h"
#include "journal/reader.h"

#define DEFAULT_PATIENCE "30s"

static void print_status(const struct cli *cli, const struct exporters *exporters, int64_t last_seq)
{
	AUTO(buf_free) struct buf out = { 0 };
	bool json = cli_flag(cli, "json");

	if (!json)
		buf_add_str(&out, "SINK\tDELIVERED\tREJECTED\tLAG\tERROR\n");
	STRLIST_EACH(name, exporters_names(exporters)) {
		struct sink_status status;
		const struct position *position = &status.position;

		exporters_sink_status(exporters, name, last_seq, &status);
		if (json) {
			sink_status_to_json(&out, name, &status);
		} else {
			const char *error =
				*position->last_error.text ? position->last_error.text : "-";

			buf_printf(&out, "%s\t%lld\t%lld\t%s%lld\t", name,
				   (long long)position->delivered, (long long)position->rejected,
				   status.lag_at_most ? "up to " : "", (long long)status.lag);
			text_add_visible(&out, error, strlen(error));
		}
		buf_add_char(&out, '\n');
	}
	if (json)
		fputs(out.data, stdout);
	else
		cli_print_table(out.data);
}

static int follow(struct exporters *exporters, struct error *err)
{
	sigset_t signals;
	int received;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return exporters_start(exporters, err) ?: -sigwait(&signals, &received);
}

static int parse_from(const char *text, int64_t first, int64_t last, int64_t *seq)
{
	if (streq(text, "start"))
		*seq = MAX(first, 1);
	else if (streq(text, "end"))
		*seq = last + 1;
	else if (int_parse(text, seq) || *seq < 1 || *seq > last + 1)
		return -EINVAL;
	return 0;
}

static int load_sinks(const struct cli *cli, const struct config *config, struct exporters **out,
		      struct error *err)
{
	AUTO(buf_free) struct buf wanted = { 0 };
	int ret = exporters_new(cli->state, config, out, err);

	if (ret)
		return ret;
	if (!exporters_names(*out).len)
		return error_set(
			err, -ENOENT,
			"no exporters are configured: add an \"exporters\" list to %s, or name a file with --config",
			config->path ?: CONFIG_DEFAULT_PATH);
	cli_values(cli, "sink", &wanted);
	return wanted.len ? exporters_keep(*out, strlist_of(&wanted), err) : 0;
}

static int export_run(const struct cli *cli)
{
	const char *from = cli_value(cli, "from");
	AUTO(config_free) struct config *config = NULL;
	AUTO(exporters_free) struct exporters *exporters = NULL;
	AUTO(reader_close) struct reader *journal = NULL;
	int64_t patience, first, last, seq;
	struct error err;
	int ret = 0;

	if (duration_parse(cli_value(cli, "patience") ?: DEFAULT_PATIENCE, &patience))
		return cli_usage(cli, "--patience takes a duration, such as 2m or never");
	if (cli_flag(cli, "status") && (from || cli_flag(cli, "follow")))
		return cli_usage(cli, "--status sends nothing: leave out --from and --follow");
	if (cli_config(cli, &config, &err) || load_sinks(cli, config, &exporters, &err) ||
	    reader_open(cli->state, NULL, &journal, &err) ||
	    journal_extent(cli->state, &first, &last, &err))
		return cli_fail(&err);
	/* It was opened only to say what is wrong with the state folder. */
	reader_close(MOVE(journal));
	if (from && parse_from(from, first, last, &seq))
		return cli_usage(cli, "--from takes start, end, or a seq from 1 to %lld",
				 (long long)last + 1);
	if (from && exporters_seek(exporters, seq, &err))
		return cli_fail(&err);
	if (cli_flag(cli, "follow"))
		ret = follow(exporters, &err);
	else if (!cli_flag(cli, "status"))
		ret = exporters_drain(exporters, patience, &err);
	print_status(cli, exporters, last);
	fflush(stdout);
	return ret ? cli_fail(&err) : 0;
}

COMMAND(export) = {
	.name = "export",
	.group = GROUP_RECORD,
	.summary = "send the journal to the configured sinks, and end",
	.description =
		"Each sink goes on from its own cursor. A running collector exports by itself; beside one, "
		"this waits until its sinks have what is in the journal now. It fails if a sink stays "
		"behind, and the next export goes on from there.",
	.example = "cgwarden export --config /etc/cgwarden/cgwarden.yaml\n"
		   "cgwarden export --status\n"
		   "cgwarden export --sink kafka --from start",
	.options =
		(const struct command_option[]){
			{ "sink", "NAME", "only the sinks of this name or type; may be repeated",
			  0 },
			{ "from", "SEQ",
			  "first move the cursors to this record, to start or to end", 0 },
			{ "patience", "DURATION",
			  "give up on a sink that takes nothing for this long (default " DEFAULT_PATIENCE
			  ")",
			  0 },
			{ "follow", NULL, "go on sending as the journal grows, until interrupted",
			  0 },
			{ "status", NULL, "send nothing: only show how far each sink is", 0 },
			OPTION_JSON,
			{ 0 },
		},
	.run = export_run,
};
