#include "dashboards/console/server.h"

#include <poll.h>

const char *exchange_header(const struct exchange *exchange, const char *name)
{
	return MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
}

const char *exchange_parameter(const struct exchange *exchange, const char *name)
{
	return MHD_lookup_connection_value(exchange->connection, MHD_GET_ARGUMENT_KIND, name);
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
