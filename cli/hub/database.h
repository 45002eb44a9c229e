/*
 * What the hub's commands share. They work on the database itself, so they need no hub that runs,
 * and whoever may use the database may do anything.
 */
#pragma once

#include "cli/command.h"
#include "hub/server/db.h"

#define DATABASE_VARIABLE "CGWARDEN_HUB_DATABASE"

int database_url(const struct cli *cli, const char **url, struct error *err);
/* Connects, and brings the schema up to date. Close db also after a failure. */
int database_open(const struct cli *cli, struct db *db, struct error *err);
/* Who runs this command, for the audit log. */
const char *database_actor(void);

/* These two return the exit code. */
int database_change(const struct cli *cli, const char *sql, struct db_values values);
/* The query yields JSON objects. Without --json, the members named in columns make a table. */
int database_print(const struct cli *cli, const char *sql, struct db_values values,
		   const char *const *columns);

/* Append the --label options, to a strlist or as a JSON object. */
int labels_option(const struct cli *cli, struct buf *labels, struct error *err);
int labels_json(const struct cli *cli, struct buf *json, struct error *err);
/* Each leaves its result as it is if the option was not given. */
int count_option(const struct cli *cli, const char *name, int64_t *count, struct error *err);
int lifetime_option(const struct cli *cli, int64_t *ns, struct error *err);
/* The end of a lifetime that starts now, in text; NULL for DURATION_NEVER. */
const char *lifetime_end(int64_t ns, char *text);
