/*
 * What the parts of the console share. Each connection has a thread, so a handler may wait for the
 * collector or the journal. It fills in an exchange and returns zero, or a negative errno with
 * exchange->error, which becomes the status and {"error": TEXT}. The hub's server is built from the
 * same parts.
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
	char *state; /* NULL on a hub */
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

struct query_parameter {
	const char *key, *value; /* the value is NULL without an "=" */
};

struct exchange {
	struct console *console;
	struct MHD_Connection *connection; /* NULL for a call that a hub has relayed */
	const struct route *route;
	char *id; /* the variable part of the path */
	struct query_parameter *parameters;
	size_t parameter_count;
	const char *secret;
	struct token caller;
	int64_t started; /* monotonic */
	struct cancel cancel; /* for reading the journal: it ends with the client or the console */
	struct buf body;
	size_t body_max;
	size_t received; /* of the body, kept or not */
	int refusal; /* the negative errno to answer with once the body has ended */

	unsigned int status; /* of a success, if it is not 200 */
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
	bool relayed; /* a hub may call it */
	enum message_type order; /* for routes that pass one on to the collector */
};

/* Listens as console->settings say, and sets console->daemon. options ends with MHD_OPTION_END. */
int server_start(struct console *console, unsigned int flags, MHD_AccessHandlerCallback on_request,
		 const struct MHD_OptionItem *options, struct error *err);
/* The row for that path, or else the one that ends the table. The caller frees *id. */
const struct route *route_find(const struct route *table, const char *path, char **id);

/* The steps of an exchange, in their order. It starts out zeroed. */
void exchange_begin(struct exchange *exchange, struct console *console,
		    struct MHD_Connection *connection);
/* The strings must last as long as the exchange. */
void exchange_add_parameter(struct exchange *exchange, const char *key, const char *value);
int exchange_take_route(struct exchange *exchange, const struct route *route, const char *method);
/* Lets the connection of a known caller stay idle for longer. */
void exchange_trust(struct exchange *exchange);
enum MHD_Result exchange_expect_body(struct exchange *exchange);
enum MHD_Result exchange_receive(struct exchange *exchange, const char *piece, size_t *len);
/* Puts a handler's failure into exchange->out, and returns the HTTP status. */
unsigned int exchange_settle(struct exchange *exchange, int code);
/* The same, and sends it. */
enum MHD_Result exchange_respond(struct exchange *exchange, int code);
void exchange_end(struct exchange *exchange);

/* NULL if the request has none of that name. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_parameter(const struct exchange *exchange, const char *name);
/* Appends "&KEY=VALUE" for each parameter but one. */
void exchange_add_query(const struct exchange *exchange, const char *without, struct buf *out);
/* Names the next page: this request, with another value for the parameter cursor. */
void exchange_link_next(struct exchange *exchange, const char *cursor, int64_t value);
void url_add_escaped(struct buf *out, const char *text);
/* The client's address, as text. */
void exchange_peer(const struct exchange *exchange, char address[NI_MAXHOST]);
/* The body must be a JSON object, or empty, which leaves *body NULL. Free it in any case. */
int exchange_parse_body(struct exchange *exchange, cJSON **body);
int exchange_socket(const struct exchange *exchange);
/* Whether anybody is still there for an answer on that socket. */
bool client_waits(const struct console *console, int socket);
