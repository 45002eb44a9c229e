#include "hub/server/sweeper.h"

#include <poll.h>

#include "common/base/text.h"
#include "hub/server/visit.h"

#define ROUND_MAX_NS (5 * NS_PER_SEC)
#define EXPIRY_INTERVAL_NS (60 * NS_PER_SEC)

/* A host that said it would stop is missed only if it left sandboxes behind. */
static const char find_silent[] =
	"with missed as (update hosts set silent = true where id in (select id from hosts h "
	"  where revoked is null and not silent and seen < now() - $1 * interval '1 s' "
	"  and (status -> 'stopping' is distinct from 'true' "
	"       or exists (select from sandboxes where host = h.id and live)) "
	"  for no key update skip locked) returning id, seen) "
	"select raise_alert(id, 'silent', 'has not been heard from since ' || stamp(seen)) "
	"from missed";

/* Each removes only so much at a time, so that it ends well within its time limit. */
static const char expire[] =
	"with ages as (select now() - $1 * interval '1 s' as rest, "
	"                     now() - $2 * interval '1 s' as bundles), "
	"c as (delete from calls where created < now() - interval '1 min' "
	"      and (kind <> 'answer' or status is not null)), "
	"t as (delete from tokens where is_session and expires < now() - interval '1 day'), "
	"q as (delete from requests where closed < now() - interval '1 hour'), "
	"a as (delete from alerts where closed < (select rest from ages)), "
	"r as (delete from records where position in (select position from records "
	"      where received < (select rest from ages) limit 100000)), "
	"e as (delete from seals where ctid = any (array(select ctid from seals "
	"      where received < (select rest from ages) limit 200000)) "
	"      or ctid = any (array(select ctid from seals s where not lasting "
	"      and received < now() - interval '1 day' and signed < now() - interval '1 day' "
	"      and exists (select from seals where host = s.host and journal = s.journal "
	"                  and seq > s.seq) limit 200000))), "
	"b as (delete from bundles where id in (select id from bundles "
	"      where received < (select bundles from ages) limit 1000)), "
	"s as (delete from sandboxes where id in (select id from sandboxes s "
	"      where not live and latest < (select rest from ages) "
	"      and not exists (select from bundles where sandbox = s.id) limit 50000) returning id) "
	"delete from claims where id in (select id from s)";

/* A century stands for never, since the database has no dates before its own first. */
static int64_t seconds(int64_t ns)
{
	return MIN(ns / NS_PER_SEC, 100LL * 365 * 86400);
}

static int log_alerts(struct db *db, struct error *err)
{
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(db,
			    "update alerts set logged = true from hosts "
			    "where hosts.id = host and not logged and closed is null "
			    "returning name, text",
			    NO_VALUES, &rows, err);

	for (int row = 0; !code && row < PQntuples(rows); row++)
		log_line("alert: %s: %s", db_text(rows, row, 0), db_text(rows, row, 1));
	return code;
}

void *sweeper_run(void *context)
{
	struct hub *hub = context;
	const struct hub_settings *settings = &hub->settings;
	AUTO(db_close) struct db db = { .url = hub->database };
	int64_t reachable_since = clock_monotonic_ns(), next_round = 0, next_expiry = 0;
	struct error err;

	for (; !hub->console.stopping; poll(NULL, 0, HUB_TICK_MS)) {
		int64_t now = clock_monotonic_ns();
		int code = 0;

		if (now < next_round)
			continue;
		next_round = now + MIN(settings->silent_after_ns / 4, ROUND_MAX_NS);
		/* After the hub's own outage, hosts get the whole time to come back. */
		if (now - reachable_since > settings->silent_after_ns)
			code = db_query(&db, find_silent,
					VALUES(NUMBER(seconds(settings->silent_after_ns))), NULL,
					&err);
		if (!code)
			code = log_alerts(&db, &err);
		if (!code && now >= next_expiry) {
			next_expiry = now + EXPIRY_INTERVAL_NS;
			code = db_query(&db, expire,
					VALUES(NUMBER(seconds(settings->keep_ns)),
					       NUMBER(seconds(settings->keep_bundles_ns))),
					NULL, &err);
		}
		if (code == -ECONNREFUSED)
			reachable_since = clock_monotonic_ns();
		else if (code)
			log_line("%s", err.text);
	}
	return NULL;
}
