/* Signing a fleet's rules and profiles, rolling them out, and taking them back. */
#include <fcntl.h>
#include <stdio.h>

#include "cli/hub/database.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/protocol/signed_policy.h"
#include "hub/server/access.h"
#include "rules/engine/compilation.h"
#include "rules/engine/policy.h"

#define OPTION_KEY                                                    \
	{                                                             \
		"key", "FILE", "the private key, from \"policy key\"" \
	}

static inline void signing_key_free_auto(struct signing_key *key)
{
	signing_key_free(key);
}

static int key_run(const struct cli *cli)
{
	AUTO(free) char *public_path = xprintf("%s.pub", cli->args[0]);
	AUTO(signing_key_free) struct signing_key key = { 0 };
	char fingerprint[FINGERPRINT_SIZE];
	struct error err;

	if (!access(cli->args[0], F_OK)) {
		error_set(&err, 0, "%s exists, and hosts may trust it; choose another name",
			  cli->args[0]);
		return cli_fail(&err);
	}
	if (signing_key_create(cli->args[0], &key, &err) ||
	    public_key_save(public_path, &key, &err))
		return cli_fail(&err);
	key_fingerprint(key.public, fingerprint);
	printf("Made the key %s. Keep %s away from the hub, and give each host %s.\n", fingerprint,
	       cli->args[0], public_path);
	return 0;
}

COMMAND(policy_key) = {
	.name = "policy key",
	.group = GROUP_RULES,
	.operands = "FILE",
	.min_args = 1,
	.max_args = 1,
	.summary = "make the key that signs policies, as FILE and FILE.pub",
	.example = "cgwarden-hub policy key policy",
	.run = key_run,
};

static int sign_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf labels = { 0 }, paths = { 0 }, warnings = { 0 };
	AUTO(buf_free) struct buf policy = { 0 }, description = { 0 }, out = { 0 };
	AUTO(signing_key_free) struct signing_key key = { 0 };
	AUTO(config_free) struct config *config = NULL;
	struct policy_sources sources = { .warnings = &warnings };
	struct error err;

	if (!cli_flag(cli, "key") || !(cli_flag(cli, "config") || cli_flag(cli, "rules")))
		return cli_usage(cli, "policy sign needs --key, and --rules or --config");
	if (labels_option(cli, &labels, &err))
		return cli_usage(cli, "%s", err.text);
	if (signing_key_load(cli_value(cli, "key"), &key, &err) ||
	    (cli_flag(cli, "config") && cli_config(cli, &config, &err)))
		return cli_fail(&err);
	cli_values(cli, "rules", &paths);
	sources.config = config;
	sources.rule_paths = strlist_of(&paths);
	if (policy_gather_fleet(&sources, &policy, &err) ||
	    compilation_check_fleet(policy.data, &description, &err))
		return cli_fail(&err);
	cli_warn_rules(&warnings);
	signed_policy_write(&out, &key, clock_wall_ns() / NS_PER_MS, strlist_of(&labels),
			    policy.data);
	if (out.len >= SIGNED_POLICY_MAX) {
		error_set(&err, 0, "a signed policy may have %d MiB", SIGNED_POLICY_MAX >> 20);
		return cli_fail(&err);
	}
	puts(out.data);
	return 0;
}

COMMAND(policy_sign) = {
	.name = "policy sign",
	.group = GROUP_RULES,
	.summary = "check rules and profiles, and print them as a signed policy",
	.description = "It needs no database, so run it where the key is kept.",
	.example = "cgwarden-hub policy sign --key policy --rules rules/ > signed.json",
	.options =
		(const struct command_option[]){
			OPTION_KEY,
			{ "rules", "PATH", "a file or a folder of rules; may be repeated" },
			{ "config", "FILE", "a host's configuration, for its rules and profiles" },
			{ "label", "KEY=VALUE",
			  "only hosts with this label will take it; may be repeated" },
			{ 0 },
		},
	.run = sign_run,
};

/* Which of the hosts that a policy was signed for get it now. */
struct rollout {
	const char *labels, *names; /* JSON */
	int64_t first; /* 0 for all */
	int64_t restores; /* of a rollback */
};

static void files_add(struct buf *out, const cJSON *policy)
{
	const cJSON *item;

	json_open(out, "files");
	json_open_array(out, "rules");
	cJSON_ArrayForEach(item, json_get(policy, "rules"))
		json_str(out, NULL, path_basename(json_get_str(item, "file") ?: ""));
	json_close_array(out);
	json_open_array(out, "profiles");
	cJSON_ArrayForEach(item, json_get(policy, "profiles"))
		json_str(out, NULL, json_get_str(item, "name"));
	json_close_array(out);
	json_close(out);
}

static int policy_push(struct db *db, const struct buf *text, struct rollout rollout,
		       struct error *err)
{
	AUTO(signed_policy_free) struct signed_policy policy = { 0 };
	AUTO(buf_free) struct buf row = { 0 };
	AUTO(PQclear) PGresult *rows = NULL;
	char fingerprint[FINGERPRINT_SIZE];
	int code = signed_policy_read(buf_str(text), text->len, NULL, &policy, err);

	if (code)
		return code;
	key_fingerprint(policy.key, fingerprint);
	json_open(&row, NULL);
	json_int(&row, "serial", policy.serial);
	json_pairs(&row, "labels", strlist_of(&policy.labels));
	json_str(&row, "key", fingerprint);
	if (rollout.restores)
		json_int(&row, "restores", rollout.restores);
	files_add(&row, policy.policy);
	json_close(&row);
	code = db_query(db, "select * from push_policy($1, $2, $3, $4, nullif($5::bigint, 0), $6)",
			VALUES(row.data, text->data, rollout.labels, rollout.names,
			       NUMBER(rollout.first), database_actor()),
			&rows, err);
	if (code)
		return code;
	printf("Policy %lld is meant for %s host%s; \"policy status\" says who has taken it.\n",
	       (long long)policy.serial, db_text(rows, 0, 0), db_int(rows, 0, 0) == 1 ? "" : "s");
	/* A host has one policy, so one for the whole fleet also replaces that of a team. */
	if (db_text(rows, 0, 1))
		log_line("it replaces %s", db_text(rows, 0, 1));
	return 0;
}

static int push_run(const struct cli *cli)
{
	AUTO(buf_free) struct buf text = { 0 }, labels = { 0 }, hosts = { 0 }, names = { 0 };
	const char *path = streq(cli->args[0], "-") ? "/dev/stdin" : cli->args[0];
	AUTO(db_close) struct db db = { 0 };
	struct rollout rollout = { 0 };
	struct error err;
	int code;

	if (labels_json(cli, &labels, &err) || count_option(cli, "first", &rollout.first, &err))
		return cli_usage(cli, "%s", err.text);
	cli_values(cli, "host", &hosts);
	json_list(&names, NULL, strlist_of(&hosts));
	rollout.labels = labels.data;
	rollout.names = names.data;
	code = file_read(AT_FDCWD, path, SIGNED_POLICY_MAX, &text);
	if (code)
		error_set(&err, code, "%s: %s", cli->args[0], strerror(-code));
	if (code || database_open(cli, &db, &err) || policy_push(&db, &text, rollout, &err))
		return cli_fail(&err);
	return 0;
}

COMMAND(policy_push) = {
	.name = "policy push",
	.group = GROUP_RULES,
	.operands = "FILE",
	.min_args = 1,
	.max_args = 1,
	.summary = "hand a signed policy to the hosts that it was signed for",
	.description =
		"Push it to a few hosts first, and again without options to reach all the others, "
		"also\nthose that enrol later.",
	.example = "cgwarden-hub policy push signed.json --first 3\n"
		   "cgwarden-hub policy push signed.json",
	.options =
		(const struct command_option[]){
			{ "first", "N", "only to this many hosts, connected ones first" },
			{ "host", "NAME", "only to this host; may be repeated" },
			{ "label", "KEY=VALUE", "only to hosts with this label; may be repeated" },
			{ 0 },
		},
	.run = push_run,
};

static int status_run(const struct cli *cli)
{
	return database_print(cli, "select policies_for($1)", VALUES(ALL_GRANTS),
			      (const char *[]){ "serial", "pushed", "labels", "complete",
						"in_force", "waiting", "refused", "restores",
						"refusals", NULL });
}

COMMAND(policy_status) = {
	.name = "policy status",
	.group = GROUP_RULES,
	.summary = "list the newest policies, and what the hosts have made of them",
	.example = "cgwarden-hub policy status",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = status_run,
};

/* The key vouches for it. Otherwise whoever has the database could get anything signed. */
static int stored_read(const PGresult *rows, int column, const struct signing_key *key,
		       struct signed_policy *policy, struct error *err)
{
	const char *serial = db_text(rows, 0, column), *text = db_text(rows, 0, column + 1);
	int code = signed_policy_read(text, strlen(text), key->public, policy, err);

	if (!code && policy->serial != db_int(rows, 0, column))
		code = error_set(err, -EACCES, "the database has another policy in its place");
	return code ? error_prefix(err, code, "policy %s", serial) : 0;
}

/* Hosts refuse an older serial, so going back means signing the older content anew. */
static int roll_back(struct db *db, const struct signing_key *key, const char *labels,
		     const char *wanted, struct error *err)
{
	static const char query[] =
		"with newest as (select * from policies where labels = coalesce($1, labels) "
		"                order by serial desc limit 1) "
		"select newest.serial, newest.document, p.serial, p.document from newest "
		"left join policies p on p.serial = coalesce($2, (select max(r.serial) "
		"  from rollouts r where r.hosts is null and newest.labels @> r.labels "
		"  and r.serial < coalesce(newest.restores, newest.serial)))";
	AUTO(signed_policy_free) struct signed_policy newest = { 0 }, earlier = { 0 };
	AUTO(buf_free) struct buf content = { 0 }, text = { 0 };
	AUTO(PQclear) PGresult *rows = NULL;
	char signed_at[TIME_TEXT_SIZE];
	int code = db_query(db, query, VALUES(labels, wanted), &rows, err);

	if (code)
		return code;
	if (!PQntuples(rows))
		return error_set(err, -ENOENT, "no policy has been pushed%s",
				 labels ? " that was signed for just these labels" : "");
	if (!db_text(rows, 0, 2) && wanted)
		return error_set(err, -ENOENT, "the hub has no policy %s", wanted);
	if (!db_text(rows, 0, 2))
		return error_set(err, -ENOENT,
				 "these hosts had no policy before; sign and push an empty one");
	if (stored_read(rows, 0, key, &newest, err) || stored_read(rows, 2, key, &earlier, err))
		return -EACCES;
	if (!signed_policy_is_for(&earlier, strlist_of(&newest.labels)))
		return error_set(
			err, -EINVAL,
			"policy %s was signed for other hosts than policy %s; give --label",
			db_text(rows, 0, 2), db_text(rows, 0, 0));
	json_value(&content, NULL, earlier.policy);
	signed_policy_write(&text, key, MAX(clock_wall_ns() / NS_PER_MS, newest.serial + 1),
			    strlist_of(&newest.labels), content.data);
	time_format(signed_at, earlier.serial * NS_PER_MS);
	printf("Going back to policy %s, which was signed at %.19sZ.\n", db_text(rows, 0, 2),
	       signed_at);
	return policy_push(db, &text, (struct rollout){ "{}", "[]", .restores = earlier.serial },
			   err);
}

static int rollback_run(const struct cli *cli)
{
	AUTO(signing_key_free) struct signing_key key = { 0 };
	AUTO(buf_free) struct buf labels = { 0 };
	AUTO(db_close) struct db db = { 0 };
	struct error err;
	int64_t serial;

	if (!cli_flag(cli, "key"))
		return cli_usage(cli, "policy rollback needs --key, to sign the old policy anew");
	if (cli->args[0] && int_parse(cli->args[0], &serial))
		return cli_usage(cli, "SERIAL is a number from \"cgwarden-hub policy status\"");
	if (cli_flag(cli, "label") && labels_json(cli, &labels, &err))
		return cli_usage(cli, "%s", err.text);
	if (signing_key_load(cli_value(cli, "key"), &key, &err) || database_open(cli, &db, &err) ||
	    roll_back(&db, &key, labels.data, cli->args[0], &err))
		return cli_fail(&err);
	return 0;
}

COMMAND(policy_rollback) = {
	.name = "policy rollback",
	.group = GROUP_RULES,
	.operands = "[SERIAL]",
	.max_args = 1,
	.summary = "replace the newest policy with the one before it, or with SERIAL",
	.description = "A host refuses an older policy, so this signs the older content anew, and "
		       "pushes it to\nall hosts that the newest was signed for.",
	.example = "cgwarden-hub policy rollback --key policy",
	.options =
		(const struct command_option[]){
			OPTION_KEY,
			{ "label", "KEY=VALUE",
			  "the newest that was signed for just these labels; may be repeated" },
			{ 0 },
		},
	.run = rollback_run,
};
