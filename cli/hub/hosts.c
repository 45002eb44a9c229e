/* Inviting hosts, listing them, and cutting one off. */
#include <stdio.h>

#include "cli/hub/database.h"
#include "common/base/text.h"
#include "hub/server/access.h"

#define INVITATION_PREFIX "cgi_"
#define INVITATION_DIGITS 64

static int invite_run(const struct cli *cli)
{
	char secret[sizeof(INVITATION_PREFIX) + INVITATION_DIGITS] = INVITATION_PREFIX;
	char hash[TOKEN_HASH_SIZE], end[TIME_TEXT_SIZE];
	int64_t uses = 1, lifetime = NS_PER_SEC * 24 * 3600;
	AUTO(buf_free) struct buf labels = { 0 };
	struct error err;

	if (count_option(cli, "uses", &uses, &err) || lifetime_option(cli, &lifetime, &err) ||
	    labels_json(cli, &labels, &err))
		return cli_usage(cli, "%s", err.text);
	random_hex(secret + strlen(INVITATION_PREFIX), INVITATION_DIGITS);
	secret_hash(secret, hash);
	if (database_change(cli, "select invite($1, $2, $3, $4, $5)",
			    VALUES(hash, labels.data, NUMBER(uses), lifetime_end(lifetime, end),
				   database_actor())))
		return EXIT_FAILURE;
	puts(secret);
	return 0;
}

COMMAND(invite) = {
	.name = "invite",
	.group = GROUP_HOST,
	.summary = "print a secret with which a host enrols its own key",
	.description =
		"Put it in the file that the host's hub.invite_file names. The labels stay with "
		"the host:\nthey decide who may see it, and which policy it gets.",
	.example = "cgwarden-hub invite --label team=payments > hub.invite",
	.options =
		(const struct command_option[]){
			{ "uses", "N", "how many hosts may enrol with it (default: 1)" },
			{ "for", "DURATION", "let it expire after this long (default: 24h)" },
			{ "label", "KEY=VALUE", "give those hosts this label; may be repeated" },
			{ 0 },
		},
	.run = invite_run,
};

static int invite_list_run(const struct cli *cli)
{
	return database_print(cli,
			      "select invitation_json(i) from invitations i where uses_left > 0 "
			      "and coalesce(expires > now(), true) order by expires",
			      NO_VALUES,
			      (const char *[]){ "id", "uses", "expires", "labels", NULL });
}

COMMAND(invite_list) = {
	.name = "invite list",
	.group = GROUP_HOST,
	.summary = "list the invitations that can still be used",
	.example = "cgwarden-hub invite list",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = invite_list_run,
};

static int invite_revoke_run(const struct cli *cli)
{
	return database_change(cli, "select revoke_invitation($1, $2)",
			       VALUES(cli->args[0], database_actor()));
}

COMMAND(invite_revoke) = {
	.name = "invite revoke",
	.group = GROUP_HOST,
	.operands = "ID",
	.min_args = 1,
	.max_args = 1,
	.summary = "withdraw an invitation; hosts that have used it stay",
	.example = "cgwarden-hub invite revoke 5f1c09ab77e2",
	.run = invite_revoke_run,
};

static int hosts_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf labels = { 0 };
	struct error err;

	if (labels_json(cli, &labels, &err))
		return cli_usage(cli, "%s", err.text);
	return database_print(cli,
			      "select host_json(h) from hosts h where labels @> $1 order by name",
			      VALUES(labels.data),
			      (const char *[]){ "name", "state", "seen", "version", "sandboxes",
						"requests", "policy", "alerts", "labels", NULL });
}

COMMAND(hosts) = {
	.name = "hosts",
	.group = GROUP_HOST,
	.summary = "list the fleet",
	.example = "cgwarden-hub hosts --label team=payments",
	.options =
		(const struct command_option[]){
			{ "label", "KEY=VALUE", "only the hosts with this label; may be repeated" },
			OPTION_JSON,
			{ 0 },
		},
	.run = hosts_run,
};

static int hosts_revoke_run(const struct cli *cli)
{
	return database_change(cli, "select revoke_host($1, $2, null)",
			       VALUES(cli->args[0], database_actor()));
}

COMMAND(hosts_revoke) = {
	.name = "hosts revoke",
	.group = GROUP_HOST,
	.operands = "HOST",
	.min_args = 1,
	.max_args = 1,
	.summary = "refuse a host's key from now on",
	.description =
		"What the host has sent stays. Its requests can then only be answered on the "
		"host itself.",
	.example = "cgwarden-hub hosts revoke build-7",
	.run = hosts_revoke_run,
};
