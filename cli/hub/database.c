#include "cli/hub/database.h"

#include <ctype.h>
#include <pwd.h>
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "hub/server/migrate.h"

int database_url(const struct cli *cli, const char **url, struct error *err)
{
	const char *given = cli_value(cli, "database");

	if (!given)
		given = getenv(DATABASE_VARIABLE);
	if (!given || !*given)
		return error_set(err, -EINVAL, "give --database URL, or set " DATABASE_VARIABLE);
	*url = given;
	return 0;
}

int database_open(const struct cli *cli, struct db *db, struct error *err)
{
	int code = database_url(cli, &db->url, err);

	db->patient = true;
	return code ? code : migrate(db, err);
}

const char *database_actor(void)
{
	static char actor[128];
	const struct passwd *user = getpwuid(getuid());
	const char *name = getenv("SUDO_USER");

	if (!name)
		name = user ? user->pw_name : "somebody";
	snprintf(actor, sizeof(actor), "%.100s (command line)", name);
	return actor;
}

int database_change(const struct cli *cli, const char *sql, struct db_values values)
{
	AUTO(db_close) struct db db = { 0 };
	struct error err;

	if (database_open(cli, &db, &err) || db_query(&db, sql, values, NULL, &err))
		return cli_fail(&err);
	return 0;
}

static bool is_time(const char *text)
{
	int64_t ns;

	return glob_match("*T*.*Z", text) && !time_parse(text, &ns);
}

/* A list becomes its items, and an object KEY=VALUE pairs, with commas between. */
static void value_add(struct buf *out, const cJSON *value)
{
	AUTO(buf_free) struct buf number = { 0 };
	const cJSON *item;

	if (cJSON_IsString(value) && is_time(value->valuestring)) {
		buf_printf(out, "%.19sZ", value->valuestring);
	} else if (cJSON_IsString(value)) {
		buf_add_str(out, value->valuestring);
	} else if (cJSON_IsNumber(value) || cJSON_IsBool(value)) {
		json_value(&number, NULL, value);
		buf_add_str(out, number.data);
	}
	cJSON_ArrayForEach(item, value) {
		buf_add_str(out, item == value->child ? "" : ", ");
		if (cJSON_IsObject(value))
			buf_printf(out, "%s=", item->string);
		value_add(out, item);
	}
}

static void row_add(struct buf *table, const cJSON *row, const char *const *columns)
{
	for (; *columns; columns++) {
		AUTO(buf_free) struct buf cell = { 0 };

		value_add(&cell, json_get(row, *columns));
		/* Much of this is a host's text, which must not start a column or a row. */
		for (char *at = cell.data; at && (at = strpbrk(at, "\t\n"));)
			*at = ' ';
		text_add_visible(table, cell.len ? cell.data : "-", MAX(cell.len, 1));
		buf_add_char(table, columns[1] ? '\t' : '\n');
	}
}

int database_print(const struct cli *cli, const char *sql, struct db_values values,
		   const char *const *columns)
{
	AUTO(db_close) struct db db = { 0 };
	AUTO(PQclear) PGresult *rows = NULL;
	AUTO(buf_free) struct buf out = { 0 };
	bool json = cli_flag(cli, "json");
	struct error err;

	if (database_open(cli, &db, &err) || db_query(&db, sql, values, &rows, &err))
		return cli_fail(&err);
	for (const char *const *column = columns; !json && *column; column++) {
		for (const char *at = *column; *at; at++)
			buf_printf(&out, "%c", *at == '_' ? ' ' : toupper(*at));
		buf_add_char(&out, column[1] ? '\t' : '\n');
	}
	for (int i = 0; i < PQntuples(rows); i++) {
		AUTO(cJSON_Delete) cJSON *row = NULL;
		const char *text = db_text(rows, i, 0);

		if (json_parse(text, strlen(text), &row, &err))
			return cli_fail(&err);
		if (json) {
			json_value(&out, NULL, row);
			buf_add_char(&out, '\n');
		} else {
			row_add(&out, row, columns);
		}
	}
	if (json)
		fputs(buf_str(&out), stdout);
	else
		cli_print_table(out.data);
	return 0;
}

int labels_option(const struct cli *cli, struct buf *labels, struct error *err)
{
	if (cli_labels(cli, labels, err))
		return -EINVAL;
	STRLIST_EACH(label, strlist_of(labels)) {
		AUTO(free) char *key = xstrndup(label, strcspn(label, "="));

		if (!streq(strlist_value(strlist_of(labels), key), strchr(label, '=') + 1))
			return error_set(err, -EINVAL,
					 "--label %s: a host has only one value for it", key);
	}
	return 0;
}

int labels_json(const struct cli *cli, struct buf *json, struct error *err)
{
	AUTO(buf_free) struct buf labels = { 0 };
	int code = labels_option(cli, &labels, err);

	json_pairs(json, NULL, strlist_of(&labels));
	return code;
}

int count_option(const struct cli *cli, const char *name, int64_t *count, struct error *err)
{
	const char *given = cli_value(cli, name);

	if (given && (int_parse(given, count) || *count < 1))
		return error_set(err, -EINVAL, "--%s takes a number from 1 up", name);
	return 0;
}

int lifetime_option(const struct cli *cli, int64_t *ns, struct error *err)
{
	const char *given = cli_value(cli, "for");

	if (given && (duration_parse(given, ns) || *ns <= 0))
		return error_set(err, -EINVAL, "--for takes a duration such as 12h or 90d");
	return 0;
}

const char *lifetime_end(int64_t ns, char *text)
{
	int64_t end;

	if (__builtin_add_overflow(clock_wall_ns(), ns, &end))
		return NULL;
	time_format(text, end);
	return text;
}
