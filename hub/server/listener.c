#include "hub/server/listener.h"

#include <poll.h>

#include "hub/server/visit.h"

#define RETRY_MS 250

/* Returns when the connection fails, or the hub stops. */
static void pass_on(struct hub *hub, PGconn *connection)
{
	struct pollfd server = { .fd = PQsocket(connection), .events = POLLIN };

	while (!hub->console.stopping && PQconsumeInput(connection)) {
		for (PGnotify *notice; (notice = PQnotifies(connection)); PQfreemem(notice))
			workers_announce(hub->workers, notice->extra);
		poll(&server, 1, HUB_TICK_MS);
	}
}

void *listener_run(void *context)
{
	struct hub *hub = context;
	struct db db = { .url = hub->database };
	bool down = false;
	struct error err;

	while (!hub->console.stopping) {
		if (db_script(&db, "listen cgwarden", &err)) {
			if (!down)
				log_line("%s; trying again", err.text);
			down = true;
			poll(NULL, 0, RETRY_MS);
			continue;
		}
		if (down)
			log_line("the database is back");
		down = false;
		/* What was announced while nobody listened is lost, so every visit looks again. */
		workers_announce(hub->workers, NULL);
		pass_on(hub, db.connection);
		db_close(&db);
	}
	return NULL;
}
