/* The "console" section of the configuration, and the socket that it names. */
#pragma once

#include <netdb.h>

#include "common/protocol/config.h"

#define CONSOLE_DEFAULT_LISTEN "127.0.0.1:7466"

struct console_settings {
	char host[NI_MAXHOST]; /* without brackets */
	int port;
	bool listen_given;
	struct buf url; /* without a trailing slash; empty if none is configured */
	struct buf hosts; /* a strlist: more names by which clients may call it */
	struct buf certificate, key; /* PEM; empty without TLS */
};

/* listen, if not NULL, replaces the configured address. Free the settings also after a failure. */
int console_settings_parse(const struct config *config, const char *listen,
			   struct console_settings *settings, struct error *err);
void console_settings_free(struct console_settings *settings);
/* Returns a listening socket; fills in the port, and the URL if none is configured. */
int console_settings_listen(struct console_settings *settings, struct error *err);

/* Splits "HOST:PORT", "[V6]:PORT" or a host alone (port -1), up to the first slash. */
bool authority_split(const char *text, char host[NI_MAXHOST], int *port);
/* What follows "http://" or "https://", or NULL. */
const char *url_authority(const char *url);
