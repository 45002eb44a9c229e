/*
 * A policy is the text of rules and profiles, gathered into one JSON document so that it can be
 * sent to the collector, journalled, and compiled again years later. This is the only part of
 * rules/ that reads files.
 *
 * The collector's policy is the payload of a config record. A sandbox may bring one of its own,
 * as the payload of its start or set record, which adds to the collector's.
 */
#pragma once

#include "common/config.h"

struct policy_sources {
	const struct config *config; /* its "rules" and "profiles"; may be NULL */
	struct strlist rule_paths; /* files and folders */
	bool no_default_rules;
	const char *profile; /* a name, or a YAML file to include; may be NULL */
};

/* The collector's: it holds the text of the default pack and of the built-in profiles too. */
int policy_gather(const struct policy_sources *sources, struct buf *policy, struct error *err);
/*
 * One sandbox's. policy stays empty if the sources add nothing. profile receives the name by
 * which sources->profile is known, and stays empty if that is NULL.
 */
int policy_gather_sandbox(const struct policy_sources *sources, struct buf *policy,
			  struct buf *profile, struct error *err);
