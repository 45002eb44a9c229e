#include "dashboards/console/guard.h"

#include <limits.h>
#include <strings.h>

#include "common/linux/ip.h"

#define FAILURES_ALLOWED 20
#define FAILURE_WINDOW_NS (60 * NS_PER_SEC)
#define FAILURE_CLIENTS_MAX 4096

struct failures {
	int64_t since;
	int count;
};

static bool url_has_host(const char *url, const char *name)
{
	char host[NI_MAXHOST];
	int port;

	return authority_split(url_authority(url), host, &port) && !strcasecmp(host, name);
}

/* A page on another site can point its own name at this address; it cannot do so with a number. */
static bool host_allowed(const struct console_settings *settings, const char *header)
{
	char host[NI_MAXHOST], own[HOST_NAME_MAX + 1] = "";
	uint8_t number[16];
	int port;

	if (strchr(header, '/') || !authority_split(header, host, &port))
		return false;
	if (ip_parse(host, number))
		return true;
	STRLIST_EACH(name, strlist_of(&settings->hosts)) {
		if (!strcasecmp(host, name))
			return true;
	}
	if (!gethostname(own, sizeof(own) - 1) && !strcasecmp(host, own))
		return true;
	return !strcasecmp(host, "localhost") || !strcasecmp(host, settings->host) ||
	       url_has_host(settings->url.data, host);
}

static bool origin_allowed(const char *url, const char *origin, const char *host)
{
	const char *authority = url_authority(origin), *rest = skip_prefix(url, origin);

	if (!authority || !*authority)
		return false;
	return (host && !strcasecmp(authority, host)) || (rest && (!*rest || *rest == '/'));
}

int guard_origin(struct exchange *exchange)
{
	const struct console_settings *settings = &exchange->console->settings;
	const char *host = exchange_header(exchange, "Host");
	const char *origin = exchange_header(exchange, "Origin");

	if (host && !host_allowed(settings, host))
		return error_set(
			&exchange->error, -EPERM,
			"unknown Host; add the name to console.hosts in the configuration");
	if (origin && !origin_allowed(settings->url.data, origin, host))
		return error_set(
			&exchange->error, -EPERM,
			"requests from other sites are refused; behind a proxy, set console.url");
	return 0;
}

bool guard_find_token(const struct console *console, const char *secret, struct token *token)
{
	AUTO(tokens_free) struct tokens tokens = { 0 };
	struct error err;

	if (console->standalone && token_accepts(&console->own_token, secret)) {
		*token = console->own_token;
		return true;
	}
	if (tokens_load(console->state, &tokens, &err))
		log_line("console: %s", err.text);
	for (size_t i = 0; i < tokens.count; i++) {
		if (token_accepts(&tokens.items[i], secret)) {
			*token = tokens.items[i];
			return true;
		}
	}
	return false;
}

static struct failures *failures_of(struct table *clients, const char *address)
{
	struct failures *failures = table_get(clients, STR_KEY(address));

	if (failures)
		return failures;
	if (clients->count >= FAILURE_CLIENTS_MAX)
		free(table_remove(clients, clients->oldest->key, clients->oldest->key_len));
	failures = xalloc(sizeof(*failures));
	table_put(clients, STR_KEY(address), failures);
	return failures;
}

bool guard_note_failure(struct exchange *exchange)
{
	struct console *console = exchange->console;
	int64_t now = clock_monotonic_ns();
	char address[NI_MAXHOST];
	struct failures *failures;
	int count;

	exchange_peer(exchange, address);
	console->refused++;
	pthread_mutex_lock(&console->failures_lock);
	failures = failures_of(&console->failures, address);
	if (!failures->count || now - failures->since > FAILURE_WINDOW_NS)
		*failures = (struct failures){ .since = now };
	count = ++failures->count;
	pthread_mutex_unlock(&console->failures_lock);
	if (count == FAILURES_ALLOWED + 1)
		log_line("console: over %d wrong tokens in a minute from %s", FAILURES_ALLOWED,
			 address);
	return count > FAILURES_ALLOWED;
}

int guard_bearer(struct exchange *exchange)
{
	const char *header = exchange_header(exchange, "Authorization");
	size_t scheme = strlen("Bearer ");

	if (!header || strncasecmp(header, "Bearer ", scheme) != 0)
		return error_set(&exchange->error, -ENOKEY,
				 "send \"Authorization: Bearer TOKEN\"; %s token create makes one",
				 exchange->console->state ? "cgwarden" : "cgwarden-hub");
	exchange->secret = header + scheme + strspn(header + scheme, " ");
	return 0;
}

int guard_refuse_token(struct exchange *exchange, const char *cause)
{
	if (guard_note_failure(exchange))
		return error_set(&exchange->error, -EAGAIN, "too many wrong tokens; wait a minute");
	return error_set(&exchange->error, -ENOKEY, "%s", cause);
}

/*
 * A good token passes whatever its address has sent before. Sandboxes share loopback with the
 * approvers, and must not be able to lock them out.
 */
int guard_token(struct exchange *exchange, enum role needed)
{
	int code = guard_bearer(exchange);

	if (code)
		return code;
	if (!guard_find_token(exchange->console, exchange->secret, &exchange->caller))
		return guard_refuse_token(exchange, "this token is unknown, expired or revoked");
	return guard_role(exchange, needed);
}

int guard_role(struct exchange *exchange, enum role needed)
{
	const struct token *caller = &exchange->caller;

	if (caller->role >= needed)
		return 0;
	return error_set(&exchange->error, -EPERM, "this needs the %s role, and %s has the %s role",
			 role_names[needed], caller->name, role_names[caller->role]);
}
