#include "cli/command.h"
#include "cli/service.h"
#include "collector/collector.h"

#define EXIT_BUSY 3 /* tells run that another collector got there first */

static int daemon_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf rules = { 0 };
	struct collector_options options = { .state = cli->state,
					     .config_path = cli_value(cli, "config"),
					     .no_default_rules = cli_flag(cli, "no-default-rules"),
					     .transient = cli_flag(cli, "transient"),
					     .service_check = service_check };
	struct error err;
	int ret;

	cli_values(cli, "rules", &rules);
	options.rule_paths = strlist_of(&rules);
	ret = collector_run(&options, &err);
	if (ret == -EBUSY && options.transient)
		return EXIT_BUSY;
	return ret ? cli_fail(&err) : EXIT_SUCCESS;
}

COMMAND(daemon) = {
	.name = "daemon",
	.group = GROUP_HOST,
	.summary = "run the collector in the foreground",
	.description =
		"SIGHUP reloads the rules and the configuration. When the collector ends, frozen\n"
		"sandboxes stay frozen and gated calls wait for the next one.",
	.example = "sudo cgwarden daemon --rules /etc/cgwarden/rules",
	.options =
		(const struct command_option[]){
			{ "rules", "PATH", "add the Sigma rules in a file or folder (repeatable)",
			  0 },
			{ "no-default-rules", NULL, "leave the default pack out", 0 },
			{ "transient", NULL, "end with the last sandbox, as when run starts it",
			  0 },
			{ 0 },
		},
	.run = daemon_run,
};
