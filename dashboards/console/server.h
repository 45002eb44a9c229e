/*
 * What the parts of the console share. Each connection has a thread, so a handler may wait for the
 * collector or the journal. It fills in an exchange and returns zero, or a negative errno with
 * exchange->error, which becomes the status and {"error": TEXT}.
 */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/base/json.h"
#include "common/base/table.h"
#include "dashboards/console/console.h"
#include "dashboards/console/settings.h"

#define CONSOLE_MAX_BODY (16 << 10)
#define CONSOLE_MAX_CONNECTIONS 256
#define CONSOLE_MAX_STREAMS 64

struct console {
	char *state;
	struct console_settings settings;
	void (*sink_status)(const char *state, struct buf *json);
	bool standalone;
	struct token own_token; /* when standalone */
	struct MHD_Daemon *daemon;
	int address_fd; /* STATE/console.url, locked while this serves */
	atomic_bool stopping;
	atomic_int streams;
	atomic_long refused; /* requests with a wrong token */

	pthread_mutex_t failures_lock;
	struct table failures; /* by client address */
	struct overview *overview;
	struct story_cache *stories;
};

struct exchange {
	struct console *console;
	struct MHD_Connection *connection;
	const struct route *route;
	char *id; /* the variable part of the path */
	const char *secret;
	struct token caller;
	struct buf body;
	size_t received; /* of the body, kept or not */
	int refusal; /* the negative errno to answer with once the body has ended */

	const char *type; /* of out; NULL for JSON */
	struct buf out;
	struct buf link; /* the Link header */
	struct MHD_Response *stream; /* instead of out */
	struct error error;
};

struct route {
	const char *method;
	const char *path; /* may hold one "*", for a component */
	int (*handle)(struct exchange *exchange);
	enum role role;
	bool open; /* needs no token */
	const char *op; /* for routes that pass an order on to the collector */
};

extern const struct route routes[]; /* ends with a NULL method */

static inline const char *exchange_header(const struct exchange *exchange, const char *name)
{
	return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

/* guard.c: these refuse with -EPERM, -ENOKEY (no good token) or -EAGAIN (too many wrong ones). */
int guard_origin(struct exchange *exchange);
int guard_token(struct exchange *exchange, enum role needed);
bool guard_find_token(const struct console *console, const char *secret, struct token *token);

/* live.c: asks the collector; -ECONNREFUSED if none runs. */
int live_ask(struct exchange *exchange, const char *op, cJSON **reply);
int live_sandboxes(struct exchange *exchange);
int live_sandbox(struct exchange *exchange);
int live_requests(struct exchange *exchange);
int live_request(struct exchange *exchange);
int live_answer(struct exchange *exchange);
int live_command(struct exchange *exchange);
int live_annotate(struct exchange *exchange);

/* events.c, stream.c and metrics.c */
int events_page(struct exchange *exchange);
int stream_open(struct exchange *exchange);
int metrics_scrape(struct exchange *exchange);
