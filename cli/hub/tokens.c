/* Tokens for bots, and for people where there is no identity provider. */
#include <stdio.h>

#include "cli/hub/database.h"
#include "common/base/text.h"
#include "hub/server/access.h"

static int create_run(const struct cli *cli)
{
	const char *role_name = cli_value(cli, "role");
	int role = role_name ? word_index(role_name, role_names) : ROLE_VIEWER;
	AUTO(buf_free) struct buf labels = { 0 }, grants = { 0 }, json = { 0 };
	char secret[TOKEN_SECRET_SIZE], end[TIME_TEXT_SIZE];
	int64_t lifetime = DURATION_NEVER;
	struct token token;
	struct error err;

	if (role < 0)
		word_unknown(&err, "role", role_name, role_names);
	if (role < 0 || lifetime_option(cli, &lifetime, &err) ||
	    labels_option(cli, &labels, &err) ||
	    token_mint(cli->args[0], role, lifetime, &token, secret, &err))
		return cli_usage(cli, "%s", err.text);
	json_open_array(&grants, NULL);
	grant_to_json(&grants, role, strlist_of(&labels));
	json_close_array(&grants);
	if (database_change(cli, "select create_token($1, $2, $3, $4, $5)",
			    VALUES(token.name, token.hash, grants.data, lifetime_end(lifetime, end),
				   database_actor())))
		return EXIT_FAILURE;
	json_open(&json, NULL);
	token_describe(&json, &token);
	json_raw(&json, "grants", grants.data);
	json_str(&json, "token", secret);
	json_close(&json);
	puts(cli_flag(cli, "json") ? json.data : secret);
	return 0;
}

COMMAND(token_create) = {
	.name = "token create",
	.group = GROUP_APPROVALS,
	.operands = "NAME",
	.min_args = 1,
	.max_args = 1,
	.summary = "print a new token for the hub's console and API",
	.description =
		"A viewer reads; an approver also answers requests; an operator also suspends, "
		"resumes and\nkills, revokes hosts and reads the audit log. The token itself is "
		"not stored.",
	.example = "cgwarden-hub token create on-call --role approver --label team=payments",
	.options =
		(const struct command_option[]){
			{ "role", "ROLE", "viewer (the default), approver or operator" },
			{ "label", "KEY=VALUE",
			  "only on the hosts with this label; may be repeated" },
			{ "for", "DURATION", "let it expire after this long" },
			OPTION_JSON,
			{ 0 },
		},
	.run = create_run,
};

static int list_run(const struct cli *cli)
{
	return database_print(
		cli,
		"select jsonb_strip_nulls(jsonb_build_object('name', name, 'grants', grants, "
		"'role', ('{viewer,approver,operator}'::text[])[strongest_role(grants) + 1], "
		"'labels', case when not is_session then grants -> 0 -> 'labels' end, "
		"'kind', case when is_session then 'session' else 'token' end, "
		"'created', stamp(created), 'expires', stamp(expires))) "
		"from tokens where not is_session or expires > now() order by created",
		NO_VALUES,
		(const char *[]){ "name", "kind", "role", "created", "expires", "labels", NULL });
}

COMMAND(token_list) = {
	.name = "token list",
	.group = GROUP_APPROVALS,
	.summary = "list the tokens, and the sessions of people who are signed in",
	.example = "cgwarden-hub token list",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = list_run,
};

static int revoke_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf json = { 0 };

	if (database_change(cli, "select revoke_token($1, $2)",
			    VALUES(cli->args[0], database_actor())))
		return EXIT_FAILURE;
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
	.summary = "withdraw a token, or end all of a person's sessions, at once",
	.example = "cgwarden-hub token revoke on-call",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = revoke_run,
};
