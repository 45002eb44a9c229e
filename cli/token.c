#include <stdio.h>

#include "cli/command.h"
#include "cli/token.h"
#include "common/base/text.h"
#include "common/protocol/control.h"

int token_refuse_sandbox(const char *state, struct error *err)
{
	int code;

	if (geteuid() != 0)
		return 0;
	/* Only the collector knows whether this process is in a sandbox, so silence is a no. */
	code = control_tell(state, &(struct message){ .type = MESSAGE_STATUS }, NULL, err);
	return code == -EPERM || code == -ETIMEDOUT ? code : 0;
}

static int create_run(const struct cli *cli)
{
	const char *role_name = cli_value(cli, "role") ?: role_names[ROLE_VIEWER];
	const char *lasts = cli_value(cli, "for") ?: "never";
	int role = word_index(role_name, role_names);
	AUTO(buf_free) struct buf json = { 0 };
	char secret[TOKEN_SECRET_SIZE];
	struct token token;
	struct error err;
	int64_t lifetime;

	if (role < 0) {
		word_unknown(&err, "role", role_name, role_names);
		return cli_usage(cli, "%s", err.text);
	}
	if (duration_parse(lasts, &lifetime) || lifetime <= 0)
		return cli_usage(cli, "--for takes a duration such as 12h or 90d");
	if (token_mint(cli->args[0], role, lifetime, &token, secret, &err))
		return cli_usage(cli, "%s", err.text);
	if (token_refuse_sandbox(cli->state, &err) || tokens_add(cli->state, &token, &err))
		return cli_fail(&err);
	json_open(&json, NULL);
	token_describe(&json, &token);
	json_str(&json, "token", secret);
	json_close(&json);
	puts(cli_flag(cli, "json") ? json.data : secret);
	if (isatty(STDOUT_FILENO))
		log_line("%s has the %s role; keep the token now, as it is not stored", token.name,
			 role_names[role]);
	return 0;
}

COMMAND(token_create) = {
	.name = "token create",
	.group = GROUP_APPROVALS,
	.operands = "NAME",
	.min_args = 1,
	.max_args = 1,
	.summary = "print a new token for the console and its API",
	.description =
		"A viewer reads; an approver also answers requests; an operator also suspends, "
		"resumes, kills, reads changed files and undoes. The journal records NAME as the one who did it.",
	.example = "cgwarden token create on-call --role approver",
	.options =
		(const struct command_option[]){
			{ .name = "role",
			  .value = "ROLE",
			  .help = "viewer (the default), approver or operator" },
			{ .name = "for",
			  .value = "DURATION",
			  .help = "let it expire after this long" },
			OPTION_JSON,
			{ 0 },
		},
	.run = create_run,
};

static void add_row(struct buf *rows, const struct token *token)
{
	char created[TIME_TEXT_SIZE];

	time_format(created, token->created);
	buf_printf(rows, "%s\t%s\t%.19sZ\t", token->name, role_names[token->role], created);
	if (token_expired(token)) {
		buf_add_str(rows, "expired");
	} else if (token->expires) {
		buf_add_str(rows, "in ");
		duration_format(rows, token->expires - clock_wall_ns());
	} else {
		buf_add_str(rows, "never");
	}
	buf_add_str(rows, token->link ? " (sign-in link)\n" : "\n");
}

static int list_run(const struct cli *cli)
{
	AUTO(tokens_free) struct tokens tokens = { 0 };
	AUTO(buf_free) struct buf out = { 0 };
	bool json = cli_flag(cli, "json");
	struct error err;

	if (tokens_load(cli->state, &tokens, &err))
		return cli_fail(&err);
	if (!json)
		buf_add_str(&out, "NAME\tROLE\tCREATED\tEXPIRES\n");
	for (size_t i = 0; i < tokens.count; i++) {
		if (!json) {
			add_row(&out, &tokens.items[i]);
			continue;
		}
		json_open(&out, NULL);
		token_describe(&out, &tokens.items[i]);
		buf_add_str(&out, "}\n");
	}
	if (json)
		fputs(buf_str(&out), stdout);
	else
		cli_print_table(out.data);
	return 0;
}

COMMAND(token_list) = {
	.name = "token list",
	.group = GROUP_APPROVALS,
	.summary = "list the console's tokens",
	.example = "cgwarden token list",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = list_run,
};

static int revoke_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf json = { 0 };
	struct error err;

	if (token_refuse_sandbox(cli->state, &err) || tokens_revoke(cli->state, cli->args[0], &err))
		return cli_fail(&err);
	json_open(&json, NULL);
	json_str(&json, "revoked", cli->args[0]);
	json_close(&json);
	if (cli_flag(cli, "json"))
		puts(json.data);
	return 0;
}

COMMAND(token_revoke) = {
	.name = "token revoke",
	.group = GROUP_APPROVALS,
	.operands = "NAME",
	.min_args = 1,
	.max_args = 1,
	.summary = "withdraw a token, and any sign-in links of that name, at once",
	.example = "cgwarden token revoke on-call",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = revoke_run,
};
