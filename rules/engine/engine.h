/*
 * The decision function, (state, event) -> decision. It has no clock, I/O or kernel in it: time
 * comes from events, and timers and people's answers are events too (see enum op). Live operation
 * and replay feed it the same records in the same order, so they decide alike.
 *
 * An engine starts without rules; a config record brings a policy. A sandbox that it first meets
 * in another record than its start is made from that record, so written events need no preamble.
 * Each sandbox has its own clock, so that its records decide alike with or without the others'.
 * Pointers that it returns last until the next engine_decide() of anything but an "out" record.
 */
#pragma once

#include "rules/engine/decision.h"

struct engine;
struct account;
struct preset;
struct profile;
struct tools;

struct engine *engine_new(void);
void engine_free(struct engine *engine);
DEFINE_AUTO(struct engine *, engine_free)

/*
 * Whether an "in" record makes sense now, without applying it: its policy compiles, its profile
 * exists, its request is open (-ENOENT, or -EALREADY and who answered), its scope fits. For a
 * sandbox's start or set it fills traits, which may be NULL. A request may be named by the seq of
 * its record: event->request and event->sandbox are then filled in. An approval that is not the
 * last one needed becomes a vote (rules/engine/votes.h).
 */
int engine_check(struct engine *engine, struct event *event, struct profile_traits *traits,
		 struct error *err);

/*
 * Applies any record, and overwrites its findings, risk, action, enforced, snapshot and grant. An
 * "in" record that makes no sense, as can happen in a replay under other rules, changes nothing.
 * On the exec of an agent's shell it points process at a copy with the command filled in.
 */
void engine_decide(struct engine *engine, struct event *event, struct decision *decision);

/*
 * Whether the call is the retry of one that opened a request, by event->thread and action. If so
 * it is not scored: decision has the request, and VERDICT_HOLD or the answer. An answer lasts
 * until a proceed record or a result record names it, or the process exits. It changes nothing,
 * except that it fills the process's command in as engine_decide() did.
 */
bool engine_recall(struct engine *engine, struct event *event, struct decision *decision);

/* The time of the next timer, or 0. If it is due by now, due is the record to feed back. */
int64_t engine_next_timer(struct engine *engine, int64_t now, struct event *due);

bool engine_sandbox(struct engine *engine, const char *id, int64_t now, struct sandbox_view *view);
/* Appends the ids to a strlist, oldest first. */
void engine_list_sandboxes(const struct engine *engine, struct buf *ids);
/* The sandbox's open requests, oldest first, until it returns NULL. */
const struct request_view *engine_request(const struct engine *engine, const char *sandbox_id,
					  size_t index);

/* Whether a call that was held may still come back for its answer. */
bool engine_holds_call(const struct engine *engine, const char *sandbox_id);

/* A JSON object about the policy in force: rules, skipped, warnings, profiles, digest. */
const char *engine_describe_policy(const struct engine *engine);
/* For the questions of rules/engine/unasked.h. NULL for an unknown sandbox. */
const struct account *engine_account(const struct engine *engine, const char *sandbox_id);

/*
 * For a replay, before the first record: lays a policy (policy_gather_overlay()) over all others,
 * and gives every sandbox this profile. Either may be NULL. Checkpoints hold neither.
 */
int engine_overlay(struct engine *engine, const char *policy, const char *profile,
		   struct error *err);
/* Whether a config record or a checkpoint has brought a policy. */
bool engine_has_policy(const struct engine *engine);
/*
 * Why engine_decide() could not do as a record said, once: -ENOENT if it named a profile that does
 * not exist, so that the default stands in; -EINVAL for a policy or an overlay that does not fit.
 */
int engine_take_trouble(struct engine *engine, struct error *err);
/* The profile in force (rules/engine/profile.h), or NULL if there is no such sandbox. */
const struct profile *engine_profile(const struct engine *engine, const char *sandbox_id);
/* The preset of its agent (rules/engine/preset.h), or NULL. */
const struct preset *engine_preset(const struct engine *engine, const char *sandbox_id);
/* What its rules know of programs (common/record/command_tools.h), or NULL likewise. */
const struct tools *engine_tools(const struct engine *engine, const char *sandbox_id);
/* For a struct allow_context. */
struct strlist engine_resolvers(const struct engine *engine, const char *sandbox_id);

/* The whole state, as a checkpoint. The format is versioned, and every later release loads it. */
void engine_save(const struct engine *engine, struct buf *out);
int engine_load(struct engine *engine, const void *data, size_t len, struct error *err);
/* Appends the checkpoint with nothing of any other sandbox in it. Any thread may call it. */
int engine_reduce(const void *data, size_t len, const char *sandbox_id, struct buf *out,
		  struct error *err);
