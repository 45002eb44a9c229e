#include <stdio.h>

#include "cli/ask.h"

static int reload_run(const struct cli *cli)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *policy, *warning;
	struct error err;

	if (ask_collector(cli, &(struct message){ .type = MESSAGE_RELOAD }, &reply, &err))
		return cli_fail(&err);
	policy = json_get(reply, "rules");
	cJSON_ArrayForEach(warning, json_get(policy, "warnings"))
		log_line("warning: %s", cJSON_GetStringValue(warning));
	if (cli_flag(cli, "json"))
		ask_print_json(policy);
	else
		printf("%lld rules are in force\n", (long long)json_get_int(policy, "rules", 0));
	return EXIT_SUCCESS;
}

COMMAND(reload) = {
	.name = "reload",
	.group = GROUP_RULES,
	.summary = "make the collector read its rules and configuration again",
	.description =
		"All of it is swapped in at once; after any mistake, the old stays in force.",
	.example = "sudo cgwarden reload",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = reload_run,
};
