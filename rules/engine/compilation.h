/*
 * Compiles the rules of a policy on another thread, before the engine is given the record that
 * carries it. While an installed compilation lives, the engine finds that policy compiled, so
 * engine_check() and engine_decide() take no time over it. Only compilation_run() may be called
 * from another thread than the engine's.
 */
#pragma once

#include "rules/engine/engine.h"

struct compilation;

/* For a new policy of the collector, alone and under the own rules of each sandbox. */
struct compilation *compilation_plan_collector(struct engine *engine);
/* For the policy that a sandbox brings. id is NULL for one that is yet to start. */
struct compilation *compilation_plan_sandbox(struct engine *engine, const char *id,
					     const char *policy);
int compilation_run(struct compilation *compilation, const char *text, struct error *err);
void compilation_install(struct compilation *compilation);
void compilation_free(struct compilation *compilation); /* it may be NULL */
DEFINE_AUTO(struct compilation *, compilation_free)

/*
 * Whether a host with nothing but the built-in rules could take this document of
 * policy_gather_fleet(). Appends what engine_describe_policy() would then say, with any warnings.
 */
int compilation_check_fleet(const char *fleet, struct buf *json, struct error *err);

/* These two are about an installed policy of the collector. */
int compilation_check_sandbox(const struct compilation *compilation,
			      const struct sandbox_info *info, struct profile_traits *traits,
			      struct error *err);
void compilation_describe(const struct compilation *compilation, struct buf *json);
