/*
 * A policy is the text of rules and profiles, gathered into one JSON document so that it can be
 * sent to the collector, journalled, and compiled again years later. Only this and
 * rules/sigma/files.h read files.
 *
 * The collector's policy is the payload of a config record. A sandbox may bring one of its own,
 * as the payload of its start or set record, which adds to the collector's.
 *
 * The document has "version" and four arrays of {"file", "text"}: "pack", "rules",
 * "builtin_profiles" and "profiles", where profiles have a "name" too. "no_default_rules" leaves
 * out the pack of the policies beneath it, and "replace" all of their rules. "serial" is that of a
 * fleet's policy which went into it.
 */
#pragma once

#include "common/protocol/config.h"

#define POLICY_VERSION 1

struct cJSON;
struct sigma_source;

struct policy_sources {
	const struct config *config; /* its "rules" and "profiles"; may be NULL */
	struct strlist rule_paths; /* files and folders */
	bool no_default_rules;
	bool no_tools; /* policy_rule_sources() leaves out the built-in descriptions of programs */
	const char *profile; /* a name, or a YAML file to include; may be NULL */
	const struct cJSON *fleet; /* a document from policy_gather_fleet() to add; may be NULL */
	int64_t fleet_serial;
	struct buf *warnings; /* receives a strlist about the rule files of a policy; may be NULL */
	/* If set, policy_rule_sources() goes on after a file that it refuses, and lists why here.
	 */
	struct buf *errors;
};

/* The collector's: it holds the text of the default pack and of the built-in profiles too. */
int policy_gather(const struct policy_sources *sources, struct buf *policy, struct error *err);
/*
 * One sandbox's. policy stays empty if the sources add nothing. profile receives the name by
 * which sources->profile is known, and stays empty if that is NULL. The configuration is the
 * collector's, and is not read here.
 */
int policy_gather_sandbox(const struct policy_sources *sources, struct buf *policy,
			  struct buf *profile, struct error *err);
/*
 * One to sign for a fleet: the rules and profiles of the sources, with nothing that is built in.
 * compilation_check_fleet() says whether a host could take it.
 */
int policy_gather_fleet(const struct policy_sources *sources, struct buf *policy,
			struct error *err);
/*
 * One to lay over stored policies in a replay: like a sandbox's, with the configuration's profiles
 * if a profile is asked for. With replace, the pack and the configuration's rules come too, and
 * the stored rules go.
 */
int policy_gather_overlay(const struct policy_sources *sources, bool replace, struct buf *policy,
			  struct buf *profile, struct error *err);

/*
 * Appends an overlay of one text of rules, and of "amendments": a strlist of "NAME=YAML", each
 * laid over the profile of that name wherever there is one.
 */
void policy_compose(const char *rules, struct strlist amendments, struct buf *policy);

/* Appends a SHA-256 of what the document says, which does not depend on where its files lay. */
void policy_digest(const struct cJSON *document, struct buf *hex);

/*
 * Adds the presets of coding agents to an open document, as the arrays "builtin_agents" and
 * "agents". policy_gather() does so too. config may be NULL.
 */
int policy_add_agents(const struct config *config, struct buf *policy, struct error *err);

/* The rule files alone: the tools, the default pack, the configuration's, then rule_paths. */
int policy_rule_sources(const struct policy_sources *sources, struct arena *arena,
			struct sigma_source **out, size_t *count, struct error *err);
