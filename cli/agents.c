#include "cli/agents.h"

#include <stdio.h>

#include "common/base/text.h"
#include "rules/engine/policy.h"

int agents_load(const struct cli *cli, struct presets **out, struct error *err)
{
	AUTO(config_free) struct config *config = NULL;
	AUTO(cJSON_Delete) cJSON *document = NULL;
	AUTO(buf_free) struct buf policy = { 0 };
	int ret = cli ? cli_config(cli, &config, err) : 0;

	/* The host's configuration can hold secrets, and so be closed to a member of the group. */
	if (ret && (ret != -EACCES || cli_value(cli, "config")))
		return ret;
	json_open(&policy, NULL);
	ret = policy_add_agents(config, &policy, err);
	json_close(&policy);
	if (!ret)
		ret = json_parse(policy.data, policy.len, &document, err);
	return ret ? ret : presets_compile(document, out, err);
}

static void preset_write_json(struct buf *out, const struct preset *preset)
{
	json_open(out, NULL);
	json_str(out, "name", preset->name);
	json_str(out, "title", preset->title);
	json_list(out, "programs", preset->programs);
	json_open(out, "server");
	json_pairs(out, "environment", preset->server.environment);
	json_list(out, "arguments", preset->server.arguments);
	json_list(out, "sockets", preset->server.sockets);
	json_close(out);
	json_bool(out, "built_in", preset->built_in);
	json_str(out, "file", preset->file);
	json_close(out);
	buf_add_char(out, '\n');
}

static void cell_add(struct buf *out, const char *text, char end)
{
	text_add_visible(out, text, strlen(text));
	buf_add_char(out, end);
}

static void preset_write_row(struct buf *out, const struct preset *preset)
{
	AUTO(buf_free) struct buf switches = { 0 }, joined = { 0 };

	buf_add(&switches, preset->server.environment.data, preset->server.environment.len);
	buf_add(&switches, preset->server.arguments.data, preset->server.arguments.len);
	strlist_join(&joined, strlist_of(&switches), ' ');
	cell_add(out, preset->name, '\t');
	cell_add(out, preset->title, '\t');
	cell_add(out, preset->programs.data, '\t');
	cell_add(out, joined.len ? joined.data : "-", '\t');
	cell_add(out, preset->built_in ? "built in" : preset->file, '\n');
}

static int agents_run(const struct cli *cli)
{
	AUTO(presets_free) struct presets *presets = NULL;
	AUTO(buf_free) struct buf out = { 0 };
	bool json = cli_flag(cli, "json");
	struct error err;

	if (agents_load(cli, &presets, &err))
		return cli_fail(&err);
	if (!json)
		buf_add_str(&out, "NAME\tAGENT\tCOMMAND\tLAUNCHED WITH\tFROM\n");
	for (size_t i = 0; i < presets->count; i++)
		(json ? preset_write_json : preset_write_row)(&out, &presets->items[i]);
	if (json)
		fputs(buf_str(&out), stdout);
	else
		cli_print_table(out.data);
	return EXIT_SUCCESS;
}

COMMAND(agents) = {
	.name = "agents",
	.group = GROUP_RULES,
	.summary = "list the coding agents that run recognises",
	.description =
		"Each has a preset: a YAML file that is built in, or named under \"agents\" in the "
		"configuration. A mistake in one is reported with its file and line.",
	.example = "cgwarden agents",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = agents_run,
};
