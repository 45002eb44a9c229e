#include "dashboards/console/relay.h"

#include <stdio.h>

#include "common/base/text.h"
#include "dashboards/console/guard.h"
#include "dashboards/console/routes.h"

/* By then the hub has stopped waiting for the result. */
#define CALL_PATIENCE_NS (30 * NS_PER_SEC)

static bool call_is_wanted(void *context)
{
	const struct exchange *exchange = context;

	return !exchange->console->stopping &&
	       clock_monotonic_ns() - exchange->started < CALL_PATIENCE_NS;
}

static void query_take(struct exchange *exchange, char *query)
{
	for (char *value; (value = strsep(&query, "&"));) {
		char *key = strsep(&value, "=");

		MHD_http_unescape(key);
		if (value)
			MHD_http_unescape(value);
		exchange_add_parameter(exchange, key, value);
	}
}

static int call_run(struct exchange *exchange, const struct console_call *call)
{
	AUTO(free) char *path = xstrdup(call->target ?: "");
	int role = word_index(call->role ?: "", role_names);
	struct error *err = &exchange->error;
	const struct route *route;
	char *query = path;
	int code;

	exchange->started = clock_monotonic_ns();
	exchange->cancel = (struct cancel){ .is_wanted = call_is_wanted, .context = exchange };
	if (role < 0 || !call->by || !caller_name_valid(call->by, CALLER_NAME_MAX))
		return error_set(err, -EINVAL, "a call must name a person and a role");
	exchange->caller.role = role;
	snprintf(exchange->caller.name, sizeof(exchange->caller.name), "%s", call->by);

	MHD_http_unescape(strsep(&query, "?"));
	query_take(exchange, query);
	route = route_find(routes, path, &exchange->id);
	if (!route->relayed)
		return error_set(err, -EPERM, "a host does not let its hub call this route");
	code = exchange_take_route(exchange, route, call->method);
	if (!code)
		code = guard_role(exchange, route->role);
	if (code)
		return code;
	buf_add_str(&exchange->body, call->body ?: "");
	if (exchange->body.len > CONSOLE_MAX_BODY)
		return error_set(err, -EMSGSIZE, "the body is over %d bytes", CONSOLE_MAX_BODY);
	return route->handle(exchange);
}

void console_relay(struct console *console, const struct console_call *call, struct buf *result)
{
	struct exchange exchange = { .console = console };

	json_open(result, NULL);
	json_int(result, "status", exchange_settle(&exchange, call_run(&exchange, call)));
	json_str(result, "link", exchange.link.data);
	json_raw(result, "body", exchange.out.data);
	json_close(result);
	exchange_end(&exchange);
}

int console_get(struct console *console, const char *target, cJSON **reply, struct error *err)
{
	const struct console_call call = {
		.method = "GET", .target = target, .by = "hub", .role = role_names[ROLE_VIEWER]
	};
	struct exchange exchange = { .console = console };
	int code = call_run(&exchange, &call);

	if (code)
		error_set(err, code, "%s", exchange.error.text);
	else
		code = json_parse(buf_str(&exchange.out), exchange.out.len, reply, err);
	exchange_end(&exchange);
	return code;
}
