#include <inttypes.h>
#include <stdio.h>

#include "cli/snapshot_request.h"
#include "common/base/text.h"

/* What undo does about a path that was added, modified or deleted. */
static const char *const planned[] = { "remove", "revert", "restore" };
static const char *const done[] = { "removed", "reverted", "restored" };

/* plan is the snapshot of an earlier dry run, or NULL. */
static int undo_send(const struct cli *cli, bool dry_run, const cJSON *plan,
		     struct snapshot_answer *answer, struct error *err)
{
	struct message message = { .type = MESSAGE_UNDO,
				   .snapshot = cli_value(cli, "to"),
				   .dry_run = dry_run };

	/* What was agreed to is what is done, even if another sandbox has taken the name since. */
	if (plan) {
		message.sandbox = json_get_str(plan, "sandbox");
		message.snapshot = json_get_str(plan, "id");
		message.counts_only = true;
	}
	return snapshot_request_send(cli, message, answer, err);
}

static bool person_agrees(void)
{
	static const char *const yes[] = { "y", "yes", NULL };
	char answer[16] = "";

	fflush(stdout);
	fputs("Go on? The workspace is saved first. [y/N] ", stderr);
	if (!fgets(answer, sizeof(answer), stdin) || !isatty(STDIN_FILENO))
		fputc('\n', stderr);
	answer[strcspn(answer, " \r\n")] = '\0';
	return word_index(answer, yes) >= 0;
}

/* Under --json, standard output has only the changes. */
static void outcome_say(const struct cli *cli, const char *before, const cJSON *snapshot,
			const char *after)
{
	AUTO(buf_free) struct buf line = { 0 };
	const char *workspace = json_get_str(snapshot, "workspace");

	buf_add_str(&line, before);
	text_add_visible(&line, workspace, strlen(workspace));
	buf_add_str(&line, after);
	snapshot_describe(&line, snapshot);
	if (!cli_flag(cli, "json"))
		puts(line.data);
	snapshot_warn_incomplete(snapshot);
}

static int undo_run(const struct cli *cli)
{
	AUTO(snapshot_answer_free) struct snapshot_answer plan = { 0 }, answer = { 0 };
	const cJSON *snapshot = NULL;
	struct error err;
	int64_t failed;

	if (cli_flag(cli, "dry-run") || !cli_flag(cli, "yes")) {
		if (undo_send(cli, true, NULL, &plan, &err))
			return cli_fail(&err);
		snapshot = json_get(plan.result, "snapshot");
		snapshot_print_changes(cli, &plan, planned);
		if (!plan.items.len) {
			outcome_say(cli, "Nothing to undo in ", snapshot, " since snapshot ");
			return EXIT_SUCCESS;
		}
		outcome_say(cli, "This would take ", snapshot, " back to snapshot ");
		if (cli_flag(cli, "dry-run"))
			return EXIT_SUCCESS;
		if (!person_agrees()) {
			log_line("nothing was changed; --yes goes on without asking");
			return EXIT_FAILURE;
		}
	}
	if (undo_send(cli, false, snapshot, &answer, &err))
		return cli_fail(&err);
	snapshot_print_changes(cli, &answer, done);
	snapshot = json_get(answer.result, "snapshot");
	failed = json_get_int(answer.result, "failed", 0);
	outcome_say(cli, "Took ", snapshot,
		    failed ? " partly back to snapshot " : " back to snapshot ");
	if (!cli_flag(cli, "json"))
		printf("To reverse this: cgwarden undo %s --to %s\n",
		       json_get_str(snapshot, "sandbox"), json_get_str(answer.result, "saved"));
	if (!failed)
		return EXIT_SUCCESS;
	error_set(&err, 0, "%" PRId64 " of these could not be restored", failed);
	return cli_fail(&err);
}

static const struct command_option options[] = {
	{ "to", "ID", "the snapshot to restore", 0 },
	{ "dry-run", NULL, "only show what would change", 'n' },
	{ "yes", NULL, "do not ask", 'y' },
	OPTION_JSON,
	{ 0 },
};

COMMAND(undo) = {
	.name = "undo",
	.group = GROUP_SANDBOXES,
	.operands = "SANDBOX [PATH...]",
	.min_args = 1,
	.max_args = ARGS_ANY,
	.summary = "take a sandbox's workspace back to a snapshot",
	.description =
		"Restores the workspace as it was before the sandbox last discarded work, or else as it "
		"was at the start. It shows what it will change, and asks. The workspace is saved first, "
		"so an undo can be undone. A live sandbox is frozen meanwhile.\n\n"
		"A PATH is relative to the workspace, as diff prints it, unless it starts with /, ./ or ../.",
	.example = "sudo cgwarden undo fix-42\n"
		   "sudo cgwarden undo fix-42 --to 3f2a9c1e --yes src/main.c",
	.options = options,
	.run = undo_run,
};
