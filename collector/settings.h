/* The configuration as the collector uses it. A reload makes a new one, or keeps the old whole. */
#pragma once

#include "collector/collector.h"
#include "sandbox-hooks/user_hooks.h"

/* One entry of the "sandboxes" section. */
struct selector {
	const struct yaml *node;
	const char *cgroup; /* a glob in the hierarchy, or NULL */
	struct strlist annotations; /* "KEY=GLOB", all of which a container must have */
	const char *profile, *workspace;
	struct strlist labels;
};

struct settings {
	struct config *config;
	struct buf policy;
	struct selector *selectors;
	size_t selector_count;
	struct hook_settings hooks;
	enum gate gate; /* GATE_NONE: the best there is */
	int64_t ring_size, heartbeat, usage_interval;
	struct buf service; /* the sections that the service runs, as JSON; empty if none */
};

int settings_load(const struct collector_options *options, struct settings **out,
		  struct error *err);
void settings_free(struct settings *settings);
DEFINE_AUTO(struct settings *, settings_free)

/* The first selector that matches, or NULL. */
const struct selector *settings_match_cgroup(const struct settings *settings, const char *path);
const struct selector *settings_match_annotations(const struct settings *settings,
						  struct strlist annotations);
