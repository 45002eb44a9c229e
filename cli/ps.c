#include <stdio.h>

#include "cli/ask.h"
#include "common/base/table.h"

/* "seccomp:exec,connect", for each gate in use. */
static void gates_add(struct buf *rows, const cJSON *gates)
{
	size_t start = rows->len;

	for (int gate = GATE_NONE + 1; gate < GATE_COUNT; gate++) {
		const cJSON *class;
		char before = ':';

		cJSON_ArrayForEach(class, gates) {
			if (!streq(cJSON_GetStringValue(class), gate_names[gate]))
				continue;
			if (before == ':')
				buf_printf(rows, "%s%s", rows->len > start ? " " : "",
					   gate_names[gate]);
			buf_printf(rows, "%c%s", before, class->string);
			before = ',';
		}
	}
	buf_add_str(rows, rows->len > start ? "\t" : "none\t");
}

static void row_add(struct buf *rows, const cJSON *sandbox)
{
	bool frozen = json_get_str(sandbox, "frozen_reason");
	const cJSON *warning;

	ask_add_cell(rows, sandbox, "id", '\t');
	ask_add_cell(rows, sandbox, "name", '\t');
	ask_add_cell(rows, sandbox, "profile", '\t');
	ask_add_cell(rows, sandbox, "state", frozen ? ' ' : '\t');
	if (frozen)
		buf_add_str(rows, "(frozen)\t");
	buf_printf(rows, "%.0f\t", cJSON_GetNumberValue(json_get(sandbox, "risk")));
	gates_add(rows, json_get(sandbox, "gates"));
	ask_add_cell(rows, sandbox, "cgroup", '\t');
	cJSON_ArrayForEach(warning, json_get(sandbox, "warnings"))
		buf_printf(rows, "%s,", cJSON_GetStringValue(warning));
	rows->data[rows->len - 1] = '\n';
}

/* One line for each cause, however many sandboxes it has frozen. */
static void causes_print(const cJSON *sandboxes)
{
	struct table said = { 0 };
	const cJSON *sandbox;

	fflush(stdout);
	cJSON_ArrayForEach(sandbox, sandboxes) {
		const char *reason = json_get_str(sandbox, "frozen_reason");

		if (reason && !table_put(&said, STR_KEY(reason), &said))
			log_line("frozen %s", reason);
	}
	table_free(&said, NULL);
}

static int ps_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf rows = { 0 };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *sandbox;
	struct error err;

	if (ask_collector(cli, &(struct message){ .type = MESSAGE_PS }, &reply, &err))
		return cli_fail(&err);
	buf_add_str(&rows, "ID\tNAME\tPROFILE\tSTATE\tRISK\tGATES\tCGROUP\tWARNINGS\n");
	cJSON_ArrayForEach(sandbox, json_get(reply, "sandboxes")) {
		if (cli_flag(cli, "json"))
			ask_print_json(sandbox);
		else
			row_add(&rows, sandbox);
	}
	if (!cli_flag(cli, "json")) {
		cli_print_table(rows.data);
		causes_print(json_get(reply, "sandboxes"));
	}
	return EXIT_SUCCESS;
}

COMMAND(ps) = {
	.name = "ps",
	.group = GROUP_SANDBOXES,
	.summary = "list the live sandboxes",
	.description =
		"A class of call that has no gate is still traced, and the freezer acts just after it.\n"
		"A sandbox marked host_root or writable_cgroupfs can defeat any monitor.",
	.example = "sudo cgwarden ps",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = ps_run,
};
