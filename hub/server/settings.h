/* The hub's configuration file, which docs/hub.md describes. */
#pragma once

#include "dashboards/console/settings.h"
#include "dashboards/console/token.h"

#define HUB_CONFIG_PATH "/etc/cgwarden/hub.yaml"
#define HUB_DEFAULT_PORT 7467

struct group_role {
	const char *group;
	const char *grant; /* JSON: {"role": NAME, "labels": {...}} */
};

struct oidc_settings {
	const char *issuer; /* NULL: nobody signs in, and all use tokens */
	const char *client_id, *client_secret, *ca_file;
	const char *scopes, *name_claim, *groups_claim;
	int64_t session_ns;
	struct group_role *roles;
	size_t role_count;
};

struct hub_settings {
	struct arena arena;
	struct oidc_settings oidc;
	int64_t silent_after_ns, keep_ns, keep_bundles_ns;
};

/*
 * path and listen may be NULL. Both results start out zeroed, and are to be freed also after a
 * failure.
 */
int hub_settings_load(const char *path, const char *listen, struct hub_settings *settings,
		      struct console_settings *console, struct error *err);
void hub_settings_free(struct hub_settings *settings);

/* A role on the hosts that have these labels; see hub/server/access.h. */
void grant_to_json(struct buf *out, enum role role, struct strlist labels);
/* Whether the URL is https, or http to this machine. */
bool url_is_protected(const char *url);
