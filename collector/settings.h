/* The configuration as the collector uses it. A reload makes a new one, or keeps the old whole. */
#pragma once

#include "collector/container_choice.h"
#include "collector/fleet_policy.h"
#include "collector/tools/classifier.h"
#include "common/protocol/config.h"
#include "common/protocol/message.h"
#include "common/protocol/snapshot_job.h"
#include "sandbox-hooks/user_hooks.h"

#define DEFAULT_PROFILE "standard"
#define COLLECTOR_LOG "collector.log" /* in the state folder */

struct collector_options {
	const char *state;
	const char *config_path; /* may be NULL */
	struct strlist rule_paths;
	bool no_default_rules;
	bool transient; /* started by run: it ends with its last sandbox, and logs to a file */
	/* Checks the sections that "cgwarden service" will run. */
	int (*service_check)(const char *state, const struct config *config, struct error *err);
};

/* One entry of the "sandboxes" section. */
struct selector {
	const struct yaml *node;
	const char *cgroup; /* a glob in the hierarchy, or NULL */
	struct strlist annotations; /* "KEY=GLOB", all of which a container must have */
	struct container_choice container;
	const char *profile, *workspace, *agent;
	struct strlist labels;
};

/* The "members" section: what the members of the cgwarden group may do. */
struct member_rights {
	const struct yaml *node; /* of profiles */
	struct strlist
		profiles; /* the only ones for them, the default first; empty: their choice */
	bool may_answer; /* approve, resume and re-profile their own sandboxes */
	int64_t max_sandboxes; /* for each */
};

struct settings {
	struct config *config;
	struct fleet_policy fleet;
	struct buf policy; /* with the fleet's in it; freed once it is in the journal */
	struct selector *selectors;
	size_t selector_count;
	struct hook_settings hooks;
	struct snapshot_settings snapshots;
	struct classifier classifier;
	struct member_rights members;
	enum gate gate; /* GATE_NONE: the best there is */
	int64_t ring_size, heartbeat, usage_interval;
	struct buf service; /* the sections that the service runs, as JSON; empty if none */
};

int settings_load(const struct collector_options *options, struct fleet_texts fleet,
		  struct settings **out, struct error *err);
void settings_free(struct settings *settings);
DEFINE_AUTO(struct settings *, settings_free)

/* Gives the sandbox what the entry says of it. */
void selector_apply(const struct selector *selector, struct sandbox_info *info);
/* The first selector that matches, or NULL. */
const struct selector *settings_match_cgroup(const struct settings *settings, const char *path);
const struct selector *settings_match_container(const struct settings *settings,
						const struct message *container);
