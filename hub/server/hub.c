/* The server's life, and the way of a request from the socket to its handler and back. */
#include "hub/server/hub.h"

#include <curl/curl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>

#include "common/base/file.h"
#include "common/base/thread.h"
#include "dashboards/console/guard.h"
#include "dashboards/console/routes.h"
#include "hub/server/access.h"
#include "hub/server/link.h"
#include "hub/server/listener.h"
#include "hub/server/migrate.h"
#include "hub/server/records.h"
#include "hub/server/routes.h"
#include "hub/server/sign_in.h"
#include "hub/server/sweeper.h"

#define CONNECTIONS_MAX 30000
#define SPARE_DESCRIPTORS 128
/* For a request's headers and its buffers. This, times the hosts, is most of the hub's memory. */
#define CONNECTION_BYTES (16 << 10)
#define LARGE_BODY (256 << 10)
#define BODY_BYTES_MAX (48 << 20)
/* To resume a connection, a thread walks through all of its suspended ones. */
#define HTTP_THREADS 8
#define HOST_IDLE_S 3u

static bool is_page_file(const char *path)
{
	AUTO(free) char *id = NULL;

	return route_find(hub_routes, path, &id)->handle == route_static;
}

/* Everything that can be refused without the body. */
static int admit(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	const struct route *route = route_find(hub_routes, visit->path, &exchange->id);
	int code = guard_origin(exchange);

	if (!code && visit->from_host)
		code = link_admit(visit, route);
	else if (!code && !route->open)
		code = access_admit(visit, route->role);
	if (!code)
		code = exchange_take_route(exchange, route, visit->method);
	visit->admitted = !code;
	return code;
}

static int serve(struct visit *visit)
{
	int code = visit->admitted ? 0 : admit(visit);

	if (!code && visit->from_host)
		code = link_check_body(visit);
	return code ?: visit->exchange.route->handle(&visit->exchange);
}

static enum MHD_Result submit(struct visit *visit, enum lane lane, visit_step *step)
{
	struct exchange *exchange = &visit->exchange;

	if (visit_submit(visit, lane, step))
		return MHD_YES;
	return exchange_respond(exchange,
				error_set(&exchange->error, -ECONNREFUSED, "this hub is stopping"));
}

static enum lane lane_of(const struct visit *visit)
{
	if (visit->exchange.body.len > LARGE_BODY)
		return LANE_LARGE;
	if (visit->from_host)
		return LANE_HOSTS;
	return skip_prefix(visit->path, SIGN_IN_PATH "/") ? LANE_SIGN_IN : LANE_PEOPLE;
}

/* As announced. A body in chunks may be of any size. */
static size_t body_size(const struct exchange *exchange)
{
	if (exchange_header(exchange, "Transfer-Encoding"))
		return exchange->body_max;
	return strtoull(exchange_header(exchange, "Content-Length") ?: "0", NULL, 10);
}

/* Only a known host may fill the hub's memory, and all of them together only so much. */
static void reserve_body(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;

	exchange->refusal = visit->code;
	if (!exchange->refusal && !exchange->route->open)
		exchange_trust(exchange);
	if (exchange->refusal || body_size(exchange) <= LARGE_BODY)
		return;
	visit->reserved = MIN(body_size(exchange), exchange->body_max);
	if ((visit->hub->body_bytes += visit->reserved) > BODY_BYTES_MAX)
		exchange->refusal = error_set(&exchange->error, -EBUSY,
					      "the hub is taking in other large messages");
}

static struct visit *visit_new(struct hub *hub, struct MHD_Connection *connection,
			       const char *method, const char *path)
{
	struct visit *visit = xalloc(sizeof(*visit));

	exchange_begin(&visit->exchange, &hub->console, connection);
	visit->hub = hub;
	visit->method = method;
	visit->path = path;
	visit->from_host = skip_prefix(path, LINK_PATH "/");
	return visit;
}

/* A host reports once a minute, and to keep that connection open would double the hub's memory. */
static void idle_limit_set(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;

	if (visit->from_host && exchange->out.len < CONNECTION_BYTES)
		MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
					  HOST_IDLE_S);
	else if (visit->admitted && !exchange->route->open)
		exchange_trust(exchange);
}

/* Called for the headers, for each piece of the body, at its end, and after each resumption. */
static enum MHD_Result on_request(void *hub, struct MHD_Connection *connection, const char *path,
				  const char *method, UNUSED const char *version, const char *piece,
				  size_t *piece_len, void **slot)
{
	struct visit *visit = *slot = *slot ?: visit_new(hub, connection, method, path);
	struct exchange *exchange = &visit->exchange;

	switch (visit->phase) {
	case VISIT_NEW:
		if (visit->from_host && body_size(exchange) >= CONSOLE_MAX_BODY) {
			visit->phase = VISIT_ADMITTING;
			return submit(visit, LANE_HOSTS, admit);
		}
		visit->phase = VISIT_RECEIVING;
		return exchange_expect_body(exchange);
	case VISIT_ADMITTING:
		reserve_body(visit);
		visit->phase = VISIT_RECEIVING;
		return exchange_expect_body(exchange);
	case VISIT_RECEIVING:
		if (*piece_len)
			return exchange_receive(exchange, piece, piece_len);
		visit->phase = VISIT_SERVING;
		if (exchange->refusal)
			return exchange_respond(exchange, exchange->refusal);
		/* The page must load also while the database hangs, so that it can say so. */
		if (is_page_file(path))
			return exchange_respond(exchange, serve(visit));
		return submit(visit, lane_of(visit), serve);
	case VISIT_SERVING:
		idle_limit_set(visit);
		return exchange_respond(exchange, visit->code);
	}
	return MHD_NO;
}

static void on_completed(UNUSED void *hub, UNUSED struct MHD_Connection *connection, void **slot,
			 UNUSED enum MHD_RequestTerminationCode why)
{
	struct visit *visit = MOVE(*slot);

	if (!visit)
		return;
	visit_unsubscribe(visit);
	visit->hub->body_bytes -= visit->reserved;
	feed_free(visit);
	exchange_end(&visit->exchange);
	arena_free(&visit->arena);
	free(visit);
}

static int connection_limit(void)
{
	struct rlimit files;

	fd_limit_raise();
	getrlimit(RLIMIT_NOFILE, &files);
	if (files.rlim_cur >= CONNECTIONS_MAX + SPARE_DESCRIPTORS)
		return CONNECTIONS_MAX;
	log_line("the limit on open files leaves room for %d connections; a host needs up to two",
		 (int)files.rlim_cur - SPARE_DESCRIPTORS);
	return (int)files.rlim_cur - SPARE_DESCRIPTORS;
}

static int listen_and_serve(struct hub *hub, struct error *err)
{
	const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_CONNECTION_LIMIT, connection_limit(), NULL },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL },
		{ MHD_OPTION_THREAD_POOL_SIZE, HTTP_THREADS, NULL },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, NULL },
		{ MHD_OPTION_END, 0, NULL },
	};

	workers_start(hub);
	/*
	 * With epoll, libmicrohttpd 0.9.75 spins for as long as any TLS handshake is under way.
	 * poll() costs little here, since a connection that waits is suspended, and so not among
	 * those polled.
	 */
	return server_start(&hub->console, MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME,
			    on_request, options, err);
}

int hub_start(const struct hub_options *options, struct hub **out, struct error *err)
{
	AUTO(hub_free) struct hub *hub = xalloc(sizeof(*hub));
	AUTO(db_close) struct db db = { .url = options->database, .patient = true };
	int code;

	/* Otherwise each thread's heap keeps the size of the largest message that it has seen. */
	mallopt(M_MMAP_THRESHOLD, LARGE_BODY);
	curl_global_init(CURL_GLOBAL_DEFAULT);
	pthread_mutex_init(&hub->console.failures_lock, NULL);
	hub->database = options->database;
	code = hub_settings_load(options->config, options->listen, &hub->settings,
				 &hub->console.settings, err);
	if (!code)
		code = migrate(&db, err);
	if (!code)
		code = listen_and_serve(hub, err);
	if (!code)
		*out = MOVE(hub);
	return code;
}

void hub_run(struct hub *hub, int stop_fd)
{
	pthread_t sweeper, listener;
	struct pollfd stop = { .fd = stop_fd, .events = POLLIN };

	if (thread_start(&sweeper, sweeper_run, hub) || thread_start(&listener, listener_run, hub))
		abort();
	while (poll(&stop, 1, HUB_TICK_MS) <= 0)
		workers_check_deadlines(hub->workers);
	hub->console.stopping = true;
	pthread_join(sweeper, NULL);
	pthread_join(listener, NULL);
}

void hub_free(struct hub *hub)
{
	hub->console.stopping = true;
	if (hub->workers)
		workers_drain(hub->workers);
	if (hub->console.daemon)
		MHD_stop_daemon(hub->console.daemon);
	if (hub->workers)
		workers_free(hub->workers);
	table_free(&hub->console.failures, free);
	console_settings_free(&hub->console.settings);
	hub_settings_free(&hub->settings);
	free(hub);
}

const char *hub_url(const struct hub *hub)
{
	return hub->console.settings.url.data;
}
