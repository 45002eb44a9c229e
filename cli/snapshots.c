/* snapshots and snapshot, and the collector's snapshot worker. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/ask.h"
#include "cli/snapshot_request.h"
#include "common/base/text.h"
#include "snapshots/worker.h"

static void time_cell_add(struct buf *rows, const char *time)
{
	if (time)
		buf_printf(rows, "%.10s %.8s\t", time, time + strlen("2026-12-26T"));
	else
		buf_add_str(rows, "never\t");
}

static void row_add(struct buf *rows, const cJSON *snapshot)
{
	buf_printf(rows, "%s%s\t", json_get_str(snapshot, "id"),
		   json_get_bool(snapshot, "default") ? " *" : "");
	ask_add_cell(rows, snapshot, "name", '\t');
	time_cell_add(rows, json_get_str(snapshot, "time"));
	ask_add_cell(rows, snapshot, "cause", '\t');
	buf_printf(rows, "%" PRId64 "\t", json_get_int(snapshot, "files", 0));
	size_format(rows, json_get_int(snapshot, "bytes", 0));
	buf_printf(rows, "\t%s\t", json_get_bool(snapshot, "complete") ? "yes" : "no");
	time_cell_add(rows, json_get_str(snapshot, "expires"));
	ask_add_cell(rows, snapshot, "ref", '\n');
}

static int snapshots_run(const struct cli *cli)
{
	AUTO(snapshot_answer_free) struct snapshot_answer answer = { 0 };
	AUTO(buf_free) struct buf rows = { 0 };
	int64_t unreadable;
	struct error err;

	if (snapshot_request_send(cli, (struct message){ .type = MESSAGE_SNAPSHOTS }, &answer,
				  &err))
		return cli_fail(&err);
	buf_add_str(&rows,
		    "ID\tSANDBOX\tTIME (UTC)\tCAUSE\tFILES\tSIZE\tCOMPLETE\tEXPIRES\tRECORD\n");
	STRLIST_EACH(text, strlist_of(&answer.items)) {
		AUTO(cJSON_Delete) cJSON *snapshot = cJSON_Parse(text);

		if (cli_flag(cli, "json"))
			puts(text);
		else
			row_add(&rows, snapshot);
	}
	if (!cli_flag(cli, "json"))
		cli_print_table(rows.data);
	unreadable = json_get_int(answer.result, "unreadable", 0);
	if (!unreadable)
		return EXIT_SUCCESS;
	error_set(&err, 0, "%s (%" PRId64 " not listed)", json_get_str(answer.result, "problem"),
		  unreadable);
	return cli_fail(&err);
}

COMMAND(snapshots) = {
	.name = "snapshots",
	.group = GROUP_SANDBOXES,
	.operands = "[SANDBOX]",
	.max_args = 1,
	.summary = "list the snapshots of workspaces, oldest first",
	.description = "A star marks the one that undo restores unless it is told otherwise.",
	.example = "sudo cgwarden snapshots fix-42",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = snapshots_run,
};

static int snapshot_run(const struct cli *cli)
{
	AUTO(snapshot_answer_free) struct snapshot_answer answer = { 0 };
	AUTO(buf_free) struct buf size = { 0 };
	const cJSON *snapshot;
	struct error err;

	if (snapshot_request_send(cli, (struct message){ .type = MESSAGE_SNAPSHOT }, &answer, &err))
		return cli_fail(&err);
	snapshot = json_get(answer.result, "snapshot");
	size_format(&size, json_get_int(snapshot, "bytes", 0));
	if (cli_flag(cli, "json"))
		ask_print_json(snapshot);
	else
		printf("saved snapshot %s: %" PRId64 " files, %s\n", json_get_str(snapshot, "id"),
		       json_get_int(snapshot, "files", 0), size.data);
	snapshot_warn_incomplete(snapshot);
	return EXIT_SUCCESS;
}

COMMAND(snapshot) = {
	.name = "snapshot",
	.group = GROUP_SANDBOXES,
	.operands = "SANDBOX",
	.min_args = 1,
	.max_args = 1,
	.summary = "save a sandbox's workspace now",
	.description = "Returns when the snapshot is stored. The sandbox may have ended.",
	.example = "sudo cgwarden snapshot fix-42",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = snapshot_run,
};

static int worker_run(const struct cli *cli)
{
	return snapshot_worker_main(cli->state);
}

COMMAND(snapshot_worker) = {
	.name = "snapshot-worker",
	.group = GROUP_HIDDEN,
	.summary = "read and restore workspaces for the collector, which starts it",
	.run = worker_run,
};
