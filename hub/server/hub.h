/*
 * The hub's server. It keeps nothing outside PostgreSQL, so any number can serve behind one
 * address. docs/hub.md is its manual, and docs/hub-protocol.md says what hosts send to it.
 */
#pragma once

#include "common/base/util.h"

struct hub;

struct hub_options {
	const char *database; /* must outlive the hub */
	const char *config, *listen; /* may be NULL */
};

/* Migrates the schema, and serves on threads of its own. */
int hub_start(const struct hub_options *options, struct hub **out, struct error *err);
/* Passes on the database's announcements, and looks after it, until stop_fd is readable. */
void hub_run(struct hub *hub, int stop_fd);
void hub_free(struct hub *hub);
DEFINE_AUTO(struct hub *, hub_free)

const char *hub_url(const struct hub *hub);
