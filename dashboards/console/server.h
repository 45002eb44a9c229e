/*
 * What the parts of the console share. Each connection has a thread, so a handler may wait for the
 * collector or the journal. It fills in an exchange and returns zero, or a negative errno with
 * exchange->error, which becomes the status and {"error": TEXT}.
 */
#pragma once

#include <microhttpd.h>
#include <pthread.h>
#include <stdatomic.h>

#include "analysis/follow.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/protocol/message.h"
#include "dashboards/console/settings.h"
#include "dashboards/console/token.h"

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
	int64_t started; /* monotonic */
	struct cancel cancel; /* for reading the journal: it ends with the client or the console */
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
	enum message_type order; /* for routes that pass one on to the collector */
};

/* NULL if the request has none of that name. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_parameter(const struct exchange *exchange, const char *name);
/* The body must be a JSON object, or empty, which leaves *body NULL. Free it in any case. */
int exchange_parse_body(struct exchange *exchange, cJSON **body);
int exchange_socket(const struct exchange *exchange);
/* Whether anybody is still there for an answer on that socket. */
bool client_waits(const struct console *console, int socket);
