/* suspend, resume and kill. */
#include "cli/ask.h"

static int intervene(const struct cli *cli, enum message_type type, const char *done)
{
	return ask_and_report(cli, &(struct message){ .type = type, .sandbox = cli->args[0] },
			      done);
}

static int suspend_run(const struct cli *cli)
{
	return intervene(cli, MESSAGE_SUSPEND, "suspended");
}

static int resume_run(const struct cli *cli)
{
	return intervene(cli, MESSAGE_RESUME, "resumed");
}

static int kill_run(const struct cli *cli)
{
	return intervene(cli, MESSAGE_KILL, "killed");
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
