#include <limits.h>
#include <sys/stat.h>

#include "cli/agents.h"
#include "cli/ask.h"
#include "common/base/text.h"
#include "exporters/status.h"
#include "rules/engine/policy.h"
#include "sandbox-hooks/run/run.h"

static const char *const ask_names[] = { "auto", "tty", "none", NULL };

/* What the run_options point into. */
struct launch {
	struct buf labels, policy, profile, config, identity;
	char workspace[PATH_MAX];
	struct presets *presets;
	char **argv;
	char *warning;
};

static void launch_free_auto(struct launch *launch)
{
	buf_free(&launch->labels);
	buf_free(&launch->policy);
	buf_free(&launch->profile);
	buf_free(&launch->config);
	buf_free(&launch->identity);
	presets_free(launch->presets);
	free(launch->argv);
	free(launch->warning);
}

static int add_workspace(const struct cli *cli, struct launch *launch, struct run_options *options,
			 struct error *err)
{
	const char *given = cli_value(cli, "workspace");
	struct stat status;

	if (realpath(given ? given : ".", launch->workspace) &&
	    stat(launch->workspace, &status) == 0 && S_ISDIR(status.st_mode))
		options->create.info.workspace = launch->workspace;
	else if (given)
		return error_set(err, -ENOTDIR, "--workspace %s: no such folder; make it first",
				 given);
	return 0;
}

static int add_policy(const struct cli *cli, struct launch *launch, struct run_options *options,
		      struct error *err)
{
	AUTO(buf_free) struct buf paths = { 0 }, warnings = { 0 };
	struct policy_sources sources = {
		.no_default_rules = cli_flag(cli, "no-default-rules"),
		.profile = cli_value(cli, "profile"),
		.warnings = &warnings,
	};
	int ret;

	cli_values(cli, "rules", &paths);
	sources.rule_paths = strlist_of(&paths);
	ret = policy_gather_sandbox(&sources, &launch->policy, &launch->profile, err);
	cli_warn_rules(&warnings);
	options->create.policy = launch->policy.len ? launch->policy.data : NULL;
	options->create.info.profile = launch->profile.len ? launch->profile.data : NULL;
	return ret;
}

/* Picks the agent's preset, and turns that agent's shared server off for this launch. */
static int add_agent(const struct cli *cli, struct launch *launch, struct run_options *options,
		     struct error *err)
{
	const char *name = cli_value(cli, "agent");
	const struct preset *preset;
	int place, count = 0;

	if (streq(name, "none"))
		return 0;
	/* A collector that is running keeps its old configuration while the file has a mistake. */
	if (agents_load(cli, &launch->presets, err)) {
		launch->warning = xprintf("%s; only the built-in agents are recognised", err->text);
		options->warning = launch->warning;
		if (agents_load(NULL, &launch->presets, err))
			return -EINVAL;
	}
	/* From the last, so that the configuration's presets go before the built-in ones. */
	for (size_t i = launch->presets->count; !name && i-- > 0;)
		if (preset_find_in_command(&launch->presets->items[i], cli->args) >= 0)
			name = launch->presets->items[i].name;
	/* The collector has the last word on the name, since its configuration may be another. */
	options->create.info.agent = name;
	preset = presets_find(launch->presets, name, NULL);
	if (!preset)
		return 0;
	options->environment = preset->server.environment;
	place = preset_find_in_command(preset, cli->args);
	options->agent_place = place;
	if (preset->hooks.node && !cli_flag(cli, "no-hooks"))
		options->hooks = &preset->hooks;
	launch->argv = xalloc((cli->arg_count + strlist_count(preset->server.arguments) + 1) *
			      sizeof(char *));
	options->argv = launch->argv;
	for (int i = 0; i < cli->arg_count; i++) {
		launch->argv[count++] = cli->args[i];
		STRLIST_EACH(argument, preset->server.arguments)
			if (i == place && word_index(argument, (const char *const *)cli->args) < 0)
				launch->argv[count++] = (char *)argument;
	}
	return 0;
}

static int run_run(const struct cli *cli)
{
	AUTO(launch_free) struct launch launch = { 0 };
	const char *ask = cli_flag(cli, "ask") ? cli_value(cli, "ask") : "auto";
	struct run_options options = {
		.state = cli->state,
		.argv = cli->args,
		.user = cli_value(cli, "user"),
		.create = { .type = MESSAGE_CREATE, .info.name = cli_value(cli, "name") },
	};
	struct error err;
	int status;

	if (word_index(ask, ask_names) < 0) {
		word_unknown(&err, "value of --ask", ask, ask_names);
		return cli_usage(cli, "%s", err.text);
	}
	options.ask = word_index(ask, ask_names);
	if (cli_labels(cli, &launch.labels, &err))
		return cli_usage(cli, "%s", err.text);
	options.create.info.labels = strlist_of(&launch.labels);
	if (add_workspace(cli, &launch, &options, &err) ||
	    ask_with_identity(cli, &launch.identity, &options.create, &err) ||
	    add_policy(cli, &launch, &options, &err) || add_agent(cli, &launch, &options, &err)) {
		cli_fail(&err);
		return EXIT_RUN_FAILED;
	}
	if (cli_flag(cli, "config"))
		path_absolute(&launch.config, cli_value(cli, "config"));
	options.config = launch.config.data;
	status = run_attend(&options);
	exporters_warn_undelivered(cli->state, options.config);
	return status;
}

static const struct command_option run_options[] = {
	{ "name", "NAME", "what to call the sandbox", 0 },
	{ "profile", "PROFILE", "a profile's name, or a YAML file (default: standard)", 0 },
	{ "agent", "NAME|none", "the coding agent's preset (default: by the command)", 0 },
	{ "no-hooks", NULL, "do not install cgwarden's hooks in the agent", 0 },
	OPTION_IDENTITY,
	{ "label", "KEY=VALUE", "a label for rules and records; may be repeated", 0 },
	{ "rules", "PATH", "more rules for this sandbox, a file or a folder; may be repeated", 0 },
	{ "no-default-rules", NULL, "leave the default rules out for this sandbox", 0 },
	{ "user", "USER", "run as this user (default: the one who invoked it, also under sudo)",
	  0 },
	{ "workspace", "DIR", "the folder that the command works on (default: this one)", 0 },
	{ "ask", "tty|none", "where to ask for approval (default: the terminal, if any)", 0 },
	{ 0 },
};

COMMAND(run) = {
	.name = "run",
	.group = GROUP_SANDBOXES,
	.operands = "-- COMMAND [ARGUMENT...]",
	.min_args = 1,
	.max_args = ARGS_ANY,
	.runs_command = true,
	.summary = "run a command in a new sandbox",
	.description =
		"Starts a collector if none is running; that one ends with its last sandbox. "
		"What the command leaves running is killed when it ends.\n\n"
		"A coding agent that \"cgwarden agents\" lists is recognised by its command. Its shared "
		"server is turned off, so that its work stays in the sandbox, and it gets hooks that "
		"report its prompts and tool calls.\n\n"
		"Exits as the command does: 128 plus the number of a signal that killed it, 126 if it "
		"cannot be run, 127 if it is not found, and 125 if cgwarden itself fails.\n\n"
		"Inside, CGWARDEN_SANDBOX holds the sandbox's id, and CGWARDEN_REFUSALS names a file "
		"with a line for each refused action.",
	.example = "sudo cgwarden run --name fix-42 -- claude\n"
		   "sudo cgwarden run --profile production --ask none -- ./deploy.sh",
	.options = run_options,
	.run = run_run,
};
