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
#define STRANGER_TIMEOUT_S 10u
#define IDLE_TIMEOUT_S 60u
#define HALF_CLOSE_GRACE_NS (200 * NS_PER_MS)
#define DRAINED_MAX (32 << 20)

static const struct {
	int code;
	unsigned int status;
	const char *header, *value;
} statuses[] = {
	{ .code = 0, .status = 200 },
	{ .code = EINVAL, .status = 400 },
	{ ENOKEY, 401, "WWW-Authenticate", "Bearer" },
	{ .code = EPERM, .status = 403 },
	{ .code = ENOENT, .status = 404 },
	{ .code = EOPNOTSUPP, .status = 405 },
	{ .code = EALREADY, .status = 409 },
	{ .code = EMSGSIZE, .status = 413 },
	{ EAGAIN, 429, "Retry-After", "60" },
	{ ECONNREFUSED, 503, "Retry-After", "2" },
	{ ETIMEDOUT, 503, "Retry-After", "2" },
	{ ECANCELED, 503, "Retry-After", "2" },
	{ EBUSY, 503, "Retry-After", "10" },
};

static const char *const fixed_headers[][2] = {
	{ "Content-Security-Policy",
	  "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
	  "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
	  "require-trusted-types-for 'script'" },
	{ "X-Content-Type-Options", "nosniff" },
	{ "X-Frame-Options", "DENY" },
	{ "Referrer-Policy", "same-origin" },
	{ "Cross-Origin-Resource-Policy", "same-origin" },
	{ "Cache-Control", "no-store" },
};

static struct MHD_Response *response_make(struct exchange *exchange, int code)
{
	struct buf *out = &exchange->out;

	if (exchange->stream)
		return MOVE(exchange->stream);
	/* A conflict's handler may have written a fuller account. */
	if (code && !(code == -EALREADY && out->len)) {
		exchange->type = NULL;
		buf_truncate(out, 0);
		json_open(out, NULL);
		json_str(out, "error", exchange->error.text);
		json_close(out);
	}
	if (!exchange->type)
		buf_add_char(out, '\n');
	return MHD_create_response_from_buffer(out->len, out->data, MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result respond(struct exchange *exchange, int code)
{
	struct MHD_Response *response = response_make(exchange, code);
	unsigned int status = 500;
	enum MHD_Result result;

	if (!response)
		return MHD_NO;
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		if (statuses[i].code != -code)
			continue;
		status = statuses[i].status;
		if (statuses[i].header)
			MHD_add_response_header(response, statuses[i].header, statuses[i].value);
	}
	for (size_t i = 0; i < ARRAY_SIZE(fixed_headers); i++)
		MHD_add_response_header(response, fixed_headers[i][0], fixed_headers[i][1]);
	MHD_add_response_header(response, "Content-Type", exchange->type ?: "application/json");
	if (code == -EOPNOTSUPP && exchange->route)
		MHD_add_response_header(response, "Allow", exchange->route->method);
	if (exchange->link.len)
		MHD_add_response_header(response, "Link", exchange->link.data);
	result = MHD_queue_response(exchange->connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static bool path_matches(const char *pattern, const char *path, char **id)
{
	const char *star = strchr(pattern, '*');
	size_t head, len;

	if (!star)
		return streq(pattern, path);
	head = star - pattern;
	if (strncmp(pattern, path, head) != 0)
		return false;
	len = strcspn(path + head, "/");
	if (!len || !streq(star + 1, path + head + len))
		return false;
	*id = xstrndup(path + head, len);
	return true;
}

/* Everything that can be refused before the body is read. */
static int admit(struct exchange *exchange, const char *method, const char *path)
{
	const struct route *route = routes;
	int code = guard_origin(exchange);

	while (route->method && !path_matches(route->path, path, &exchange->id))
		route++;
	if (!code && !route->open)
		code = guard_token(exchange, route->role);
	if (code)
		return code;
	if (!route->method)
		return error_set(&exchange->error, -ENOENT,
				 "no such route; see /api/v1/openapi.yaml");
	exchange->route = route;
	if (!streq(route->method, streq(method, "HEAD") ? "GET" : method))
		return error_set(&exchange->error, -EOPNOTSUPP, "use %s here", route->method);
	if (!route->open)
		MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
					  IDLE_TIMEOUT_S);
	return 0;
}

static int refuse_size(struct exchange *exchange)
{
	return exchange->refusal ?:
				   error_set(&exchange->error, -EMSGSIZE, "the body is over %d bytes",
					     CONSOLE_MAX_BODY);
}

static bool exchange_is_wanted(void *context)
{
	const struct exchange *exchange = context;

	/* A client may close its sending side and still read, so a quick answer is always given. */
	if (clock_monotonic_ns() - exchange->started < HALF_CLOSE_GRACE_NS)
		return !exchange->console->stopping;
	return client_waits(exchange->console, exchange_socket(exchange));
}

/*
 * Called once for the headers, once for each piece of the body, and once at its end. A refused body
 * is read and dropped, within reason: a client that is cut off while it sends never learns why.
 */
static enum MHD_Result on_request(void *console, struct MHD_Connection *connection,
				  const char *path, const char *method, UNUSED const char *version,
				  const char *piece, size_t *piece_len, void **slot)
{
	struct exchange *exchange = *slot;
	const char *length;

	if (exchange && !*piece_len)
		return respond(exchange, exchange->refusal ?: exchange->route->handle(exchange));
	if (exchange) {
		exchange->received += *piece_len;
		if (exchange->received > CONSOLE_MAX_BODY)
			exchange->refusal = refuse_size(exchange);
		if (!exchange->refusal)
			buf_add(&exchange->body, piece, *piece_len);
		*piece_len = 0;
		return exchange->received > DRAINED_MAX ? MHD_NO : MHD_YES;
	}
	*slot = exchange = xalloc(sizeof(*exchange));
	exchange->console = console;
	exchange->connection = connection;
	exchange->started = clock_monotonic_ns();
	exchange->cancel = (struct cancel){ .is_wanted = exchange_is_wanted, .context = exchange };
	exchange->refusal = admit(exchange, method, path);
	length = exchange_header(exchange, "Content-Length");
	if (length && strtoull(length, NULL, 10) > DRAINED_MAX)
		return respond(exchange, refuse_size(exchange));
	return MHD_YES;
}

static void on_completed(UNUSED void *console, UNUSED struct MHD_Connection *connection,
			 void **slot, UNUSED enum MHD_RequestTerminationCode why)
{
	struct exchange *exchange = MOVE(*slot);

	if (!exchange)
		return;
	free(exchange->id);
	buf_free(&exchange->body);
	buf_free(&exchange->out);
	buf_free(&exchange->link);
	free(exchange);
}

static int serve(struct console *console, struct error *err)
{
	struct console_settings *settings = &console->settings;
	struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, settings->certificate.data },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, settings->key.data },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
		{ MHD_OPTION_END, 0, NULL },
	};
	unsigned int flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
			     MHD_USE_ITC | (settings->key.len ? MHD_USE_TLS : 0);
	int fd = console_settings_listen(settings, err);

	if (fd == -EADDRINUSE && console->standalone && !settings->listen_given) {
		settings->port = 0;
		fd = console_settings_listen(settings, err);
	}
	if (fd < 0)
		return fd;
	console->daemon = MHD_start_daemon(
		flags, 0, NULL, NULL, on_request, console, MHD_OPTION_LISTEN_SOCKET, fd,
		MHD_OPTION_CONNECTION_LIMIT, (unsigned int)CONSOLE_MAX_CONNECTIONS,
		MHD_OPTION_CONNECTION_TIMEOUT, STRANGER_TIMEOUT_S, MHD_OPTION_NOTIFY_COMPLETED,
		on_completed, NULL, MHD_OPTION_ARRAY,
		settings->key.len ? tls : &tls[ARRAY_SIZE(tls) - 1], MHD_OPTION_END);
	if (!console->daemon)
		return error_set(err, -EIO, "console: the HTTP server did not start%s",
				 settings->key.len ? "; check cert_file and key_file" : "");
	return 0;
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

int console_start(const struct console_options *options, struct console **out, struct error *err)
{
	AUTO(console_stop) struct console *console = xalloc(sizeof(*console));
	int code;

	console->state = xstrdup(options->state);
	console->sink_status = options->sink_status;
	console->address_fd = -1;
	console->standalone = options->standalone;
	if (options->standalone)
		console->own_token = *options->standalone;
	pthread_mutex_init(&console->failures_lock, NULL);
	console->overview = overview_new(console->state, &console->stopping);
	console->stories = story_cache_new(console->state);
	code = console_settings_parse(options->config, options->listen, &console->settings, err);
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
