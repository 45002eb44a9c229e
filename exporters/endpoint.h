/*
 * A server that a sink reaches through libcurl: its URL, TLS settings and one kept connection.
 * Messages name only the origin, since a path or a password in a URL is often the secret.
 */
#pragma once

#include <curl/curl.h>

#include "exporters/sink.h"

#define ENDPOINT_KEYS "url", "url_file", "url_env", "ca_file", "cert_file", "key_file", "verify"

struct endpoint {
	struct sink *sink;
	const char *url;
	const char *scheme, *host,
		*port; /* port is NULL if the URL has none; IPv6 is in brackets */
	const char *origin; /* SCHEME://HOST:PORT */
	const char *ca_file, *cert_file, *key_file;
	bool verify;
	CURL *curl; /* made for the first request */
	char detail[CURL_ERROR_SIZE];
};

/* Also sets the sink's destination. schemes is NULL-terminated; example is a whole URL. */
int endpoint_configure(struct endpoint *endpoint, struct sink *sink, const struct config *config,
		       const struct yaml *node, const char *const *schemes, const char *example,
		       struct error *err);
/* The URL without slashes at the end of its path, and with path added unless it ends so already. */
const char *endpoint_url(struct endpoint *endpoint, const char *path);
/* The handle, with TLS settings and time-out; a stopping sink aborts its transfer. */
CURL *endpoint_handle(struct endpoint *endpoint);
/* Returns -EIO. */
int endpoint_error(const struct endpoint *endpoint, CURLcode code, struct error *err);
/* Drops the connection; the endpoint can be used again. */
void endpoint_close(struct endpoint *endpoint);
