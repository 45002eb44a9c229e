/* watch, unwatch and set. */
#include <stdio.h>

#include "cli/ask.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

/* Sends a request that has a profile and labels, and is answered with the sandbox. */
static int sandbox_request(const struct cli *cli, struct buf *request)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf line = { 0 };
	const cJSON *sandbox;
	struct error err;

	if (cli_add_labels(cli, request, &err))
		return cli_usage(cli, "%s", err.text);
	json_str(request, "agent", cli_value(cli, "agent"));
	if (ask_add_profile(cli, request, &err) || ask_send(cli, request, &reply, &err))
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
	AUTO(buf_free) struct buf request = { 0 }, cgroup = { 0 }, workspace = { 0 };
	struct error err;

	if (cgroup_resolve(cli->args[0], &cgroup, &err))
		return cli_fail(&err);
	if (cli_flag(cli, "workspace"))
		path_absolute(&workspace, cli_value(cli, "workspace"));
	ask_begin(cli, &request, "watch");
	json_str(&request, "cgroup", cgroup.data);
	json_str(&request, "name", cli_value(cli, "name"));
	json_str(&request, "workspace", workspace.data);
	return sandbox_request(cli, &request);
}

static int set_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf request = { 0 };

	if (!cli_flag(cli, "profile") && !cli_flag(cli, "label"))
		return cli_usage(cli, "set needs --profile or --label");
	ask_begin(cli, &request, "set");
	json_str(&request, "sandbox", cli->args[0]);
	return sandbox_request(cli, &request);
}

static int unwatch_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf request = { 0 };

	ask_begin(cli, &request, "unwatch");
	json_str(&request, "sandbox", cli->args[0]);
	return ask_and_report(cli, &request, "no longer watching");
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
	.summary = "change a live sandbox's profile or labels",
	.description =
		"A label with an empty value is removed. A seccomp filter cannot grow, so a class that\n"
		"the sandbox did not gate when it started may stay without a gate.",
	.example = "sudo cgwarden set fix-42 --profile production --label stage=deploy",
	.options =
		(const struct command_option[]){
			{ "profile", "PROFILE", "a profile's name or YAML file", 0 },
			OPTION_LABEL,
			OPTION_JSON,
			{ 0 },
		},
	.run = set_run,
};
