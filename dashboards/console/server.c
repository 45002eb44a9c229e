#include "dashboards/console/server.h"

#include <ctype.h>
#include <netinet/tcp.h>
#include <poll.h>

#define STRANGER_TIMEOUT_S 10u
#define IDLE_TIMEOUT_S 60u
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

int server_start(struct console *console, unsigned int flags, MHD_AccessHandlerCallback on_request,
		 const struct MHD_OptionItem *options, struct error *err)
{
	struct console_settings *settings = &console->settings;
	struct MHD_OptionItem tls[] = {
		{ MHD_OPTION_HTTPS_MEM_CERT, 0, settings->certificate.data },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, settings->key.data },
		{ MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1" },
		{ MHD_OPTION_END, 0, NULL },
	};
	int fd = console_settings_listen(settings, err);

	if (fd == -EADDRINUSE && console->standalone && !settings->listen_given) {
		settings->port = 0;
		fd = console_settings_listen(settings, err);
	}
	if (fd < 0)
		return fd;
	/* Connections inherit it. The library sets it only after a TLS handshake has stalled for 40
	 * ms. */
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	console->daemon = MHD_start_daemon(
		flags | MHD_USE_ITC | (settings->key.len ? MHD_USE_TLS : 0), 0, NULL, NULL,
		on_request, console, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_TIMEOUT,
		STRANGER_TIMEOUT_S, MHD_OPTION_ARRAY, options, MHD_OPTION_ARRAY,
		settings->key.len ? tls : &tls[ARRAY_SIZE(tls) - 1], MHD_OPTION_END);
	if (!console->daemon)
		return error_set(err, -EIO, "console: the HTTP server did not start%s",
				 settings->key.len ? "; check cert_file and key_file" : "");
	return 0;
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

const struct route *route_find(const struct route *table, const char *path, char **id)
{
	while (table->method && !path_matches(table->path, path, id))
		table++;
	return table;
}

void exchange_add_parameter(struct exchange *exchange, const char *key, const char *value)
{
	if (*key)
		*ARRAY_PUSH(exchange->parameters, exchange->parameter_count) =
			(struct query_parameter){ key, value };
}

static enum MHD_Result on_parameter(void *exchange, UNUSED enum MHD_ValueKind kind, const char *key,
				    const char *value)
{
	exchange_add_parameter(exchange, key, value);
	return MHD_YES;
}

void exchange_begin(struct exchange *exchange, struct console *console,
		    struct MHD_Connection *connection)
{
	exchange->console = console;
	exchange->connection = connection;
	exchange->started = clock_monotonic_ns();
	exchange->body_max = CONSOLE_MAX_BODY;
	MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, on_parameter, exchange);
}

int exchange_take_route(struct exchange *exchange, const struct route *route, const char *method)
{
	if (!route->method)
		return error_set(&exchange->error, -ENOENT,
				 "no such route; see /api/v1/openapi.yaml");
	exchange->route = route;
	if (!streq(route->method, streq(method, "HEAD") ? "GET" : method))
		return error_set(&exchange->error, -EOPNOTSUPP, "use %s here", route->method);
	return 0;
}

void exchange_trust(struct exchange *exchange)
{
	MHD_set_connection_option(exchange->connection, MHD_CONNECTION_OPTION_TIMEOUT,
				  IDLE_TIMEOUT_S);
}

static int refuse_size(struct exchange *exchange)
{
	if (exchange->refusal)
		return exchange->refusal;
	return error_set(&exchange->error, -EMSGSIZE, "the body is over %zu bytes",
			 exchange->body_max);
}

enum MHD_Result exchange_expect_body(struct exchange *exchange)
{
	const char *length = exchange_header(exchange, "Content-Length");

	if (length && strtoull(length, NULL, 10) > DRAINED_MAX)
		return exchange_respond(exchange, refuse_size(exchange));
	return MHD_YES;
}

/*
 * A refused body is read and dropped, within reason: a client that is cut off while it sends never
 * learns why.
 */
enum MHD_Result exchange_receive(struct exchange *exchange, const char *piece, size_t *len)
{
	exchange->received += *len;
	if (exchange->received > exchange->body_max)
		exchange->refusal = refuse_size(exchange);
	if (!exchange->refusal)
		buf_add(&exchange->body, piece, *len);
	*len = 0;
	return exchange->received > DRAINED_MAX ? MHD_NO : MHD_YES;
}

unsigned int exchange_settle(struct exchange *exchange, int code)
{
	struct buf *out = &exchange->out;

	/* A conflict's handler may have written a fuller account. */
	if (code && !(code == -EALREADY && out->len)) {
		exchange->type = NULL;
		buf_truncate(out, 0);
		json_open(out, NULL);
		json_str(out, "error", exchange->error.text);
		json_close(out);
	}
	if (!code && exchange->status)
		return exchange->status;
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		if (statuses[i].code == -code)
			return statuses[i].status;
	}
	return 500;
}

enum MHD_Result exchange_respond(struct exchange *exchange, int code)
{
	unsigned int status = exchange_settle(exchange, code);
	struct MHD_Response *response = MOVE(exchange->stream);
	struct buf *out = &exchange->out;
	enum MHD_Result result;

	if (!response && !exchange->type)
		buf_add_char(out, '\n');
	if (!response)
		response =
			MHD_create_response_from_buffer(out->len, out->data, MHD_RESPMEM_MUST_COPY);
	buf_free(out);
	if (!response)
		return MHD_NO;
	for (size_t i = 0; i < ARRAY_SIZE(statuses); i++) {
		if (statuses[i].code == -code && statuses[i].header)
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

void exchange_end(struct exchange *exchange)
{
	if (exchange->stream)
		MHD_destroy_response(exchange->stream);
	free(exchange->id);
	free(exchange->parameters);
	buf_free(&exchange->body);
	buf_free(&exchange->out);
	buf_free(&exchange->link);
}

const char *exchange_header(const struct exchange *exchange, const char *name)
{
	return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const struct exchange *exchange, const char *name)
{
	for (size_t i = 0; i < exchange->parameter_count; i++) {
		if (!strcasecmp(exchange->parameters[i].key, name))
			return exchange->parameters[i].value;
	}
	return NULL;
}

void url_add_escaped(struct buf *out, const char *text)
{
	for (; *text; text++) {
		unsigned char c = *text;

		buf_printf(out, isalnum(c) || strchr("-._~", c) ? "%c" : "%%%02X", c);
	}
}

void exchange_add_query(const struct exchange *exchange, const char *without, struct buf *out)
{
	for (size_t i = 0; i < exchange->parameter_count; i++) {
		const struct query_parameter *parameter = &exchange->parameters[i];

		if (!strcasecmp(parameter->key, without))
			continue;
		buf_add_char(out, '&');
		url_add_escaped(out, parameter->key);
		buf_add_char(out, '=');
		url_add_escaped(out, parameter->value ?: "true");
	}
}

void exchange_link_next(struct exchange *exchange, const char *cursor, int64_t value)
{
	buf_printf(&exchange->link, "<%s?%s=%lld", exchange->route->path, cursor, (long long)value);
	exchange_add_query(exchange, cursor, &exchange->link);
	buf_add_str(&exchange->link, ">; rel=\"next\"");
}

void exchange_peer(const struct exchange *exchange, char address[NI_MAXHOST])
{
	const struct sockaddr *peer =
		MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
			->client_addr;
	socklen_t len = peer->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
						     sizeof(struct sockaddr_in6);

	if (getnameinfo(peer, len, address, NI_MAXHOST, NULL, 0, NI_NUMERICHOST))
		address[0] = '\0';
}

int exchange_parse_body(struct exchange *exchange, cJSON **body)
{
	const char *text = buf_str(&exchange->body);

	if (strspn(text, " \t\r\n") == exchange->body.len)
		return 0;
	if (json_parse(text, exchange->body.len, body, NULL) || !cJSON_IsObject(*body))
		return error_set(
			&exchange->error, -EINVAL,
			"the body must be empty or a JSON object; see /api/v1/openapi.yaml");
	return 0;
}

int exchange_socket(const struct exchange *exchange)
{
	return MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)
		->connect_fd;
}

bool client_waits(const struct console *console, int socket)
{
	struct pollfd client = { .fd = socket, .events = POLLRDHUP };

	return !console->stopping && poll(&client, 1, 0) <= 0;
}
