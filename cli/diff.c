#include <stdio.h>

#include "cli/snapshot_request.h"

static int diff_run(const struct cli *cli)
{
	static const char *const words[] = { "added", "modified", "deleted" };
	AUTO(snapshot_answer_free) struct snapshot_answer answer = { 0 };
	AUTO(buf_free) struct buf base = { 0 };
	struct message message = { .type = MESSAGE_DIFF,
				   .snapshot = cli_value(cli, "from"),
				   .patch = cli_flag(cli, "patch") };
	const cJSON *snapshot;
	struct error err;

	if (snapshot_request_send(cli, message, &answer, &err))
		return cli_fail(&err);
	snapshot = json_get(answer.result, "snapshot");
	snapshot_print_changes(cli, &answer, words);
	snapshot_describe(&base, snapshot);
	fflush(stdout);
	if (!answer.items.len && !cli_flag(cli, "json"))
		log_line("nothing has changed since snapshot %s", base.data);
	else if (!cli_flag(cli, "from") && !streq(json_get_str(snapshot, "cause"), "start"))
		log_line("there is no snapshot from the start: this is since %s", base.data);
	snapshot_warn_incomplete(snapshot);
	return EXIT_SUCCESS;
}

static const struct command_option options[] = {
	{ "from", "ID", "compare with this snapshot (default: the first)", 0 },
	{ "patch", NULL, "show the changed lines of text files of up to 1 MiB", 'p' },
	OPTION_JSON,
	{ 0 },
};

COMMAND(diff) = {
	.name = "diff",
	.group = GROUP_SANDBOXES,
	.operands = "SANDBOX [PATH...]",
	.min_args = 1,
	.max_args = ARGS_ANY,
	.summary = "show what has changed in a sandbox's workspace",
	.description =
		"Compares the workspace as it is now with a snapshot. The sandbox may have ended.",
	.example = "sudo cgwarden diff fix-42\n"
		   "sudo cgwarden diff fix-42 --patch src/",
	.options = options,
	.run = diff_run,
};
