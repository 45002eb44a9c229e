#include "hub/server/migrate.h"

#include "common/base/file.h"

#define FOLDER "hub/server/migrations/"

static int apply_missing(struct db *db, struct error *err)
{
	AUTO(PQclear) PGresult *rows = NULL;
	int64_t applied, known = 0;
	int code = db_query(db, "select coalesce(max(number), 0) from migrations", NO_VALUES, &rows,
			    err);

	if (code)
		return code;
	applied = db_int(rows, 0, 0);
	for (const struct embedded *file = embedded_files; file->name; file++) {
		const char *name = skip_prefix(file->name, FOLDER);

		if (!name)
			continue;
		known = strtoll(name, NULL, 10);
		if (known <= applied)
			continue;
		code = db_script(db, file->data, err);
		if (!code)
			code = db_query(db, "insert into migrations (number, name) values ($1, $2)",
					VALUES(NUMBER(known), name), NULL, err);
		if (code)
			return error_prefix(err, code, "migration %s", name);
	}
	if (applied > known)
		return error_set(
			err, -EINVAL,
			"the database has migration %lld, and this hub knows %lld; upgrade the hub",
			(long long)applied, (long long)known);
	return 0;
}

int migrate(struct db *db, struct error *err)
{
	int code = db_script(db,
			     "begin; select pg_advisory_xact_lock(1); "
			     "create table if not exists migrations (number integer primary key, "
			     "name text not null, applied timestamptz not null default now())",
			     err);

	if (!code)
		code = apply_missing(db, err);
	if (!code)
		return db_script(db, "commit", err);
	db_close(db);
	return code;
}
