/* The server: its life, and the way of a request from the socket to its handler and back. */
#include "dashboards/console/console.h"

#include <fcntl.h>
#include <sys/file.h>

#include "analysis/overview.h"
#include "analysis/story_cache.h"
#include "common/base/file.h"
#include "common/protocol/broker.h"
#include "dashboards/console/guard.h"
#include "dashboards/console/routes.h"

#define ADDRESS_FILE "console.url"
#define ADDRESS_FLAGS (O_WRONLY | O_CREAT | O_TRUNC)
#define HALF_CLOSE_GRACE_NS (200 * NS_PER_MS)

/* Everything that can be refused before the body is read. */
static int admit(struct exchange *exchange, const char *method, const char *path)
{
	const struct route *route = route_find(routes, path, &exchange->id);
	int code = guard_origin(exchange);

	if (!code && !route->open)
		code = guard_token(exchange, route->role);
	if (!code)
		code = exchange_take_route(exchange, route, method);
	if (!code && !route->open)
		exchange_trust(exchange);
	return code;
}

static bool exchange_is_wanted(void *context)
{
	const struct exchange *exchange = context;

	/* A client may close its sending side and still read, so a quick answer is always given. */
	if (clock_monotonic_ns() - exchange->started < HALF_CLOSE_GRACE_NS)
		return !exchange->console->stopping;
	return client_waits(exchange->console, exchange_socket(exchange));
}

/* Called once for the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *console, struct MHD_Connection *connection,
				  const char *path, const char *method, UNUSED const char *version,
				  const char *piece, size_t *piece_len, void **slot)
{
	struct exchange *exchange = *slot;

	if (exchange && !*piece_len)
		return exchange_respond(exchange,
					exchange->refusal ?: exchange->route->handle(exchange));
	if (exchange)
		return exchange_receive(exchange, piece, piece_len);
	*slot = exchange = xalloc(sizeof(*exchange));
	exchange_begin(exchange, console, connection);
	exchange->cancel = (struct cancel){ .is_wanted = exchange_is_wanted, .context = exchange };
	exchange->refusal = admit(exchange, method, path);
	return exchange_expect_body(exchange);
}

static void on_completed(UNUSED void *console, UNUSED struct MHD_Connection *connection,
			 void **slot, UNUSED enum MHD_RequestTerminationCode why)
{
	struct exchange *exchange = MOVE(*slot);

	if (exchange)
		exchange_end(exchange);
	free(exchange);
}

static int serve(struct console *console, struct error *err)
{
	const struct MHD_OptionItem options[] = {
		{ MHD_OPTION_CONNECTION_LIMIT, CONSOLE_MAX_CONNECTIONS, NULL },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, NULL },
		{ MHD_OPTION_END, 0, NULL },
	};

	return server_start(console, MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD,
			    on_request, options, err);
}

/* The lock, not the file, says that a console serves: it goes with the process. */
static int announce(struct console *console, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/" ADDRESS_FILE, console->state);
	int code = console->address_fd = broker_open(broker_step_open, path, ADDRESS_FLAGS);

	if (code >= 0)
		code = fd_write_all(console->address_fd, console_url(console),
				    strlen(console_url(console)));
	if (!code && flock(console->address_fd, LOCK_EX))
		code = -errno;
	return code ? error_set(err, code, "%s: %s", path, strerror(-code)) : 0;
}

bool console_find(const char *state, struct buf *url)
{
	AUTO(free) char *path = xprintf("%s/" ADDRESS_FILE, state);
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) && !file_read(AT_FDCWD, path, 4096, url);
}

const char *console_url(const struct console *console)
{
	return console->settings.url.data;
}

int console_check(const struct config *config, struct error *err)
{
	struct console_settings settings = { 0 };
	int code = console_settings_parse(config, NULL, &settings, err);

	console_settings_free(&settings);
	return code;
}

void console_permit_files(const char *state, const struct config *config)
{
	AUTO(free) char *path = xprintf("%s/" ADDRESS_FILE, state);
	struct error reported_at_start;

	broker_permit(broker_step_open, path, ADDRESS_FLAGS);
	tokens_permit_load(state);
	/* Reading the section has the certificate and the key copied. */
	console_check(config, &reported_at_start);
}

struct console *console_open(const struct console_options *options)
{
	struct console *console = xalloc(sizeof(*console));

	console->state = xstrdup(options->state);
	console->sink_status = options->sink_status;
	console->address_fd = -1;
	console->standalone = options->standalone;
	if (options->standalone)
		console->own_token = *options->standalone;
	pthread_mutex_init(&console->failures_lock, NULL);
	console->overview = overview_new(console->state, &console->stopping);
	console->stories = story_cache_new(console->state);
	return console;
}

int console_start(const struct console_options *options, struct console **out, struct error *err)
{
	AUTO(console_stop) struct console *console = console_open(options);
	int code =
		console_settings_parse(options->config, options->listen, &console->settings, err);

	if (!code)
		code = serve(console, err);
	if (!code && !console->standalone)
		code = announce(console, err);
	if (code)
		return code;
	*out = MOVE(console);
	return 0;
}

void console_stop(struct console *console)
{
	console->stopping = true;
	if (console->daemon)
		MHD_stop_daemon(console->daemon);
	if (console->address_fd >= 0)
		close(console->address_fd);
	story_cache_free(console->stories);
	overview_free(console->overview);
	table_free(&console->failures, free);
	pthread_mutex_destroy(&console->failures_lock);
	console_settings_free(&console->settings);
	free(console->state);
	free(console);
}
