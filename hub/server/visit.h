/*
 * A visit is one HTTP request to the hub. Thousands are open at a time, nearly all of them hosts'
 * polls, so a visit has no thread. Its connection is suspended, and it goes through steps, each on
 * a worker with a connection to the database:
 *
 *	queued in a lane -> running a step -> done: the connection resumes, and sends the reply
 *	        ^                  |
 *	        +---- waiting <----+   until its topic is announced, or its deadline
 *
 * A topic is the payload of a NOTIFY, so any hub process can wake a visit in any other. A step
 * subscribes first and asks the database afterwards: that way no announcement is missed.
 */
#pragma once

#include "common/base/json.h"
#include "dashboards/console/server.h"
#include "hub/link/signature.h"
#include "hub/server/db.h"
#include "hub/server/settings.h"

#define HUB_TICK_MS 100 /* within which a deadline or the end is noticed */

/* Each has its own workers, so that slow work of one sort holds up no other. */
enum lane {
	LANE_HOSTS,
	LANE_PEOPLE,
	LANE_STREAMS,
	LANE_LARGE, /* large bodies, which take much memory to parse */
	LANE_BUNDLES, /* reads bundles */
	LANE_SIGN_IN, /* waits for the provider */
	LANE_COUNT,
};

struct hub {
	struct console console; /* its settings, its daemon and what the guard keeps */
	struct hub_settings settings;
	const char *database;
	struct workers *workers;
	atomic_size_t body_bytes; /* promised to large bodies */
};

struct visit;
/* Returns what a route's handler does, or what visit_wait() or visit_move() returned. */
typedef int visit_step(struct visit *visit);

/* The host that sends the message, or that a person's request is about. */
struct visit_host {
	int64_t id;
	char name[80];
	enum role role; /* that the person has on it */
	bool connected, revoked;
};

struct visit {
	struct exchange exchange;
	struct hub *hub;
	struct db *db; /* during a step */
	struct arena arena;
	const char *method, *path;
	enum {
		VISIT_NEW,
		VISIT_ADMITTING,
		VISIT_RECEIVING,
		VISIT_SERVING
	} phase;
	bool from_host, admitted;
	size_t reserved; /* of hub->body_bytes */

	const char *grants; /* of a person or a token: JSON, for the SQL function hosts_for() */
	struct visit_host host;
	const char *sandbox; /* the id of the one that the request is about */
	struct link_signature signature; /* of a host's message */
	void *context; /* a handler's, from one step to the next; in the arena */
	struct feed *feed; /* of a page or a stream of records */

	/* The rest is the workers'. */
	visit_step *step;
	int code; /* of the last step */
	enum lane lane;
	char topic[32];
	int64_t deadline; /* monotonic */
	bool waiting, announced;
	struct visit *next; /* in its lane */
};

static inline struct visit *visit_of(struct exchange *exchange)
{
	return (struct visit *)exchange;
}

void workers_start(struct hub *hub);
/* After console.stopping was set: lets every visit come to its end. None is taken afterwards. */
void workers_drain(struct workers *workers);
/* Once the HTTP server has stopped. */
void workers_free(struct workers *workers);
/* A NULL topic wakes all, for when announcements may have been lost. */
void workers_announce(struct workers *workers, const char *topic);
void workers_check_deadlines(struct workers *workers);

/* From the HTTP server's thread. Suspends the connection; false if the hub is stopping. */
bool visit_submit(struct visit *visit, enum lane lane, visit_step *step);
PRINTF(2, 3) void visit_subscribe(struct visit *visit, const char *fmt, ...);
void visit_unsubscribe(struct visit *visit);
/* For a step to return. The first needs a subscription. */
int visit_wait(struct visit *visit, visit_step *next, int64_t deadline);
int visit_move(struct visit *visit, enum lane lane, visit_step *next);
/* Whether a wait is over for good. */
bool visit_is_due(const struct visit *visit);
