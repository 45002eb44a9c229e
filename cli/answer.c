/* approve and deny. */
#include "cli/ask.h"
#include "common/base/text.h"

static int grant_check(const struct cli *cli, struct error *err)
{
	static const char *const scopes[] = { "action", "dir", "host", "rule", NULL };
	static const char *const spans[] = { "once", "sandbox", NULL };
	const char *scope = cli_value(cli, "scope"), *span = cli_value(cli, "for");
	int64_t ns;

	if (scope && word_index(scope, scopes) < 0)
		return word_unknown(err, "scope", scope, scopes);
	if (span && word_index(span, spans) < 0 && duration_parse(span, &ns))
		return error_set(err, -EINVAL,
				 "--for takes once, sandbox or a duration such as 10m, not \"%s\"",
				 span);
	return 0;
}

static int answer_run(const struct cli *cli)
{
	bool approves = streq(cli->command->name, "approve");
	struct message answer = { .type = approves ? MESSAGE_APPROVE : MESSAGE_DENY,
				  .id = cli->args[0],
				  .scope = cli_value(cli, "scope"),
				  .duration = cli_value(cli, "for") };
	struct error err;

	if (grant_check(cli, &err))
		return cli_usage(cli, "%s", err.text);
	return ask_and_report(cli, &answer, approves ? "approved" : "denied");
}

COMMAND(approve) = {
	.name = "approve",
	.group = GROUP_APPROVALS,
	.operands = "ID",
	.min_args = 1,
	.max_args = 1,
	.summary = "let a held action go on",
	.description =
		"ID is from \"cgwarden pending\"; the number after its dash will do. The first answer wins, unless "
		"the profile's \"approvers\" asks for several people: then each approval is counted.",
	.example = "sudo cgwarden approve 1042 --reason 'expected for this release'\n"
		   "sudo cgwarden approve 1042 --scope host --for 1h",
	.options =
		(const struct command_option[]){
			{ "scope", "SCOPE",
			  "what else it covers: action (the default), dir, host or rule", 0 },
			{ "for", "SPAN", "how long: once, sandbox, or a duration such as 10m", 0 },
			OPTION_REASON,
			OPTION_JSON,
			{ 0 },
		},
	.run = answer_run,
};

COMMAND(deny) = {
	.name = "deny",
	.group = GROUP_APPROVALS,
	.operands = "ID",
	.min_args = 1,
	.max_args = 1,
	.summary = "refuse a held action",
	.description =
		"The call fails with EPERM, as do its retries, and the agent is given the reason.",
	.example = "sudo cgwarden deny 1042 --reason 'push to a branch instead'",
	.options = (const struct command_option[]){ OPTION_REASON, OPTION_JSON, { 0 } },
	.run = answer_run,
};
