/*
 * The configuration file. Only its top level is checked here: each section is a YAML node, NULL
 * when absent, that the folder which uses it parses.
 */
#pragma once

#include "common/base/yaml.h"

#define CONFIG_DEFAULT_PATH "/etc/cgwarden/cgwarden.yaml"

struct config {
	struct arena arena;
	const char *path; /* absolute; NULL if there is no file */
	const struct yaml *sandboxes, *rules, *profiles, *journal, *exporters, *hooks, *console;
	const struct yaml *agents; /* more presets: files, folders, or a map by name */
	const struct yaml *members; /* what the members of the cgwarden group may do */
	const struct yaml *snapshots;
	const struct yaml *classifier; /* of tools' inputs and results */
	const struct yaml *hub; /* the fleet that this host belongs to */
	const struct yaml *identity; /* the issuers of agents' tokens */
	const struct yaml *redact; /* more patterns of secrets */
	const struct yaml *collector; /* gate, ring_size, heartbeat, usage_interval */
};

/* With a NULL path: the default file if it exists, else an empty configuration. */
int config_load(const char *path, struct config **out, struct error *err);
void config_free(struct config *config);
DEFINE_AUTO(struct config *, config_free)

/* A path written in the file, made absolute against the file's folder. The caller frees it. */
char *config_path(const struct config *config, const char *path);
