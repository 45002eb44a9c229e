/* watch, unwatch and set. */
#include <stdio.h>

#include "cli/ask.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "rules/engine/policy.h"

/* Adds the profile and the labels to a message, which is answered with the sandbox. */
static int sandbox_request(const struct cli *cli, struct message *message)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const struct policy_sources sources = { .profile = cli_value(cli, "profile") };
	AUTO(buf_free) struct buf line = { 0 }, labels = { 0 }, policy = { 0 }, profile = { 0 };
	AUTO(buf_free) struct buf identity = { 0 };
	const cJSON *sandbox;
	struct error err;

	if (cli_labels(cli, &labels, &err))
		return cli_usage(cli, "%s", err.text);
	if (policy_gather_sandbox(&sources, &policy, &profile, &err) ||
	    ask_with_identity(cli, &identity, message, &err))
		return cli_fail(&err);
	message->info.labels = strlist_of(&labels);
	message->info.agent = cli_value(cli, "agent");
	message->info.profile = profile.len ? profile.data : NULL;
	message->policy = policy.len ? policy.data : NULL;
	if (ask_collector(cli, message, &reply, &err))
		return cli_fail(&err);
	sandbox = json_get(reply, "sandbox");
	ask_warn_ungated(sandbox);
	if (cli_flag(cli, "json")) {
		ask_print_json(sandbox);
		return EXIT_SUCCESS;
	}
	ask_add_cell(&line, sandbox, "id", ' ');
	ask_add_cell(&line, sandbox, "name", ' ');
	buf_add_str(&line, "is watched under ");
	ask_add_cell(&line, sandbox, "profile", '\n');
	fputs(line.data, stdout);
	return EXIT_SUCCESS;
}

static int watch_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf cgroup = { 0 }, workspace = { 0 };
	struct error err;

	if (cgroup_resolve(cli->args[0], &cgroup, &err))
		return cli_fail(&err);
	if (cli_flag(cli, "workspace"))
		path_absolute(&workspace, cli_value(cli, "workspace"));
	return sandbox_request(cli, &(struct message){ .type = MESSAGE_WATCH,
						       .cgroup = cgroup.data,
						       .info.name = cli_value(cli, "name"),
						       .info.workspace = workspace.data });
}

static int set_run(const struct cli *cli)
{
	if (!cli_flag(cli, "profile") && !cli_flag(cli, "label") && !cli_flag(cli, "identity"))
		return cli_usage(cli, "set needs --profile or --label, or --identity");
	return sandbox_request(cli,
			       &(struct message){ .type = MESSAGE_SET, .sandbox = cli->args[0] });
}

static int unwatch_run(const struct cli *cli)
{
	struct message message = { .type = MESSAGE_UNWATCH, .sandbox = cli->args[0] };

	return ask_and_report(cli, &message, "no longer watching");
}

COMMAND(watch) = {
	.name = "watch",
	.group = GROUP_SANDBOXES,
	.operands = "CGROUP",
	.min_args = 1,
	.max_args = 1,
	.summary = "enrol a cgroup that exists, with all below it",
	.description = "CGROUP is a path in the file system or in the cgroup v2 hierarchy.",
	.example = "sudo cgwarden watch /system.slice/agent.service --profile production",
	.options =
		(const struct command_option[]){
			{ "name", "NAME", "its name (default: from the cgroup's)", 0 },
			{ "profile", "PROFILE", "a profile's name or YAML file (default: standard)",
			  0 },
			OPTION_LABEL,
			OPTION_IDENTITY,
			{ "agent", "NAME", "the preset of the coding agent that it runs", 0 },
			{ "workspace", "DIR", "the folder that it works in, as it sees it", 0 },
			OPTION_JSON,
			{ 0 },
		},
	.run = watch_run,
};

COMMAND(unwatch) = {
	.name = "unwatch",
	.group = GROUP_SANDBOXES,
	.operands = "SANDBOX",
	.min_args = 1,
	.max_args = 1,
	.summary = "stop watching a cgroup",
	.description = "If it is frozen it is thawed, and a call that was held goes on.",
	.example = "sudo cgwarden unwatch agent.service",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = unwatch_run,
};

COMMAND(set) = {
	.name = "set",
	.group = GROUP_SANDBOXES,
	.operands = "SANDBOX",
	.min_args = 1,
	.max_args = 1,
	.summary = "change a live sandbox's profile or labels, or renew its identity",
	.description =
		"A label with an empty value is removed. A seccomp filter cannot grow, so a class that\n"
		"the sandbox did not gate when it started may stay without a gate.",
	.example = "sudo cgwarden set fix-42 --profile production --label stage=deploy",
	.options =
		(const struct command_option[]){
			{ "profile", "PROFILE", "a profile's name or YAML file", 0 },
			OPTION_LABEL,
			OPTION_IDENTITY,
			OPTION_JSON,
			{ 0 },
		},
	.run = set_run,
};
