/* suspend, resume and kill. */
#include "cli/ask.h"

static int intervene(const struct cli *cli, const char *done)
{
	AUTO(buf_free) struct buf request = { 0 };

	ask_begin(cli, &request, cli->command->name);
	json_str(&request, "sandbox", cli->args[0]);
	return ask_and_report(cli, &request, done);
}

static int suspend_run(const struct cli *cli)
{
	return intervene(cli, "suspended");
}

static int resume_run(const struct cli *cli)
{
	return intervene(cli, "resumed");
}

static int kill_run(const struct cli *cli)
{
	return intervene(cli, "killed");
}

static const struct command_option options[] = { OPTION_REASON, OPTION_JSON, { 0 } };

#define ON_ONE_SANDBOX                                                                 \
	.group = GROUP_SANDBOXES, .operands = "SANDBOX", .min_args = 1, .max_args = 1, \
	.options = options

COMMAND(suspend) = {
	ON_ONE_SANDBOX,
	.name = "suspend",
	.summary = "freeze a sandbox until it is resumed or killed",
	.example = "sudo cgwarden suspend fix-42 --reason 'looking into an alert'",
	.run = suspend_run,
};

COMMAND(resume) = {
	ON_ONE_SANDBOX,
	.name = "resume",
	.summary = "let a suspended sandbox go on",
	.example = "sudo cgwarden resume fix-42",
	.run = resume_run,
};

COMMAND(kill) = {
	ON_ONE_SANDBOX,
	.name = "kill",
	.summary = "end every process of a sandbox, frozen or not",
	.example = "sudo cgwarden kill fix-42",
	.run = kill_run,
};
