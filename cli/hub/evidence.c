/* Reading what the hub has noted: alerts, the audit log, and the seals of hosts' journals. */
#include <stdio.h>

#include "cli/hub/database.h"
#include "common/base/text.h"
#include "hub/server/access.h"
#include "journal/filter.h"

static int alerts_run(const struct cli *cli)
{
	return database_print(cli, "select alert from alerts_for($1) order by id",
			      VALUES(ALL_GRANTS),
			      (const char *[]){ "id", "opened", "host", "kind", "text", NULL });
}

COMMAND(alerts) = {
	.name = "alerts",
	.group = GROUP_RECORD,
	.summary = "list the hosts that are silent, or have contradicted themselves",
	.example = "cgwarden-hub alerts",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = alerts_run,
};

static int alerts_close_run(const struct cli *cli)
{
	int64_t id;

	if (int_parse(cli->args[0], &id))
		return cli_usage(cli, "ID is a number from \"cgwarden-hub alerts\"");
	return database_change(cli, "select close_alert($1, $2, null)",
			       VALUES(NUMBER(id), database_actor()));
}

COMMAND(alerts_close) = {
	.name = "alerts close",
	.group = GROUP_RECORD,
	.operands = "ID",
	.min_args = 1,
	.max_args = 1,
	.summary = "say that an alert has been looked into",
	.example = "cgwarden-hub alerts close 12",
	.run = alerts_close_run,
};

static int audit_run(const struct cli *cli)
{
	const char *given = cli_value(cli, "since");
	char since[TIME_TEXT_SIZE];
	struct error err;
	int64_t time;

	if (moment_parse(given ? given : "7d", clock_wall_ns(), &time, &err))
		return cli_usage(cli, "--since: %s", err.text);
	time_format(since, time);
	return database_print(
		cli,
		"select entry from audit_for($1) join audit using (id) where time >= $2 order by id",
		VALUES(ALL_GRANTS, since),
		(const char *[]){ "time", "by", "address", "action", "host", "detail", NULL });
}

COMMAND(audit) = {
	.name = "audit",
	.group = GROUP_RECORD,
	.summary = "print who did what on the hub, oldest first",
	.example = "cgwarden-hub audit --since 1h",
	.options =
		(const struct command_option[]){
			{ "since", "TIME", "a time, or an age (default: 7d)" },
			OPTION_JSON,
			{ 0 },
		},
	.run = audit_run,
};

static int seals_run(const struct cli *cli)
{
	AUTO(db_close) struct db db = { 0 };
	AUTO(PQclear) PGresult *rows = NULL;
	struct error err;

	if (database_open(cli, &db, &err) ||
	    db_query(&db,
		     "select seal from seals s join hosts h on h.id = s.host where name = $1 "
		     "order by received, seq",
		     VALUES(cli->args[0]), &rows, &err))
		return cli_fail(&err);
	if (!PQntuples(rows)) {
		error_set(&err, 0, "the hub has no seal of a host \"%s\"", cli->args[0]);
		return cli_fail(&err);
	}
	for (int row = 0; row < PQntuples(rows); row++)
		puts(db_text(rows, row, 0));
	return 0;
}

COMMAND(seals) = {
	.name = "seals",
	.group = GROUP_RECORD,
	.operands = "HOST",
	.min_args = 1,
	.max_args = 1,
	.summary = "print a host's seals, to check its journal against",
	.example = "cgwarden-hub seals build-7 > seals.txt\ncgwarden verify --seals seals.txt",
	.run = seals_run,
};
