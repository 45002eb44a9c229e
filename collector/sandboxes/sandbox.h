/*
 * The live sandboxes: what the collector knows of each beyond the engine's state. All of it can be
 * rebuilt from the sandbox's start record, whose detail holds what is not a field.
 *
 * sandbox.c has the table and the freezer; enrolment.c how a sandbox starts, changes and ends;
 * usage.c its usage and gap records; views.c its JSON for the control socket.
 */
#pragma once

#include <sys/types.h>

#include "collector/sandboxes/recent.h"
#include "collector/tracer/tracer.h"
#include "common/base/table.h"
#include "rules/engine/engine.h"

#define SANDBOX_ID_DIGITS 12
#define SANDBOX_NAME_MAX 255
#define SANDBOX_LABELS_MAX 8192 /* bytes in all */
#define DEFAULT_PROFILE "standard"

struct collector;

enum origin {
	ORIGIN_WATCH,
	ORIGIN_RUN, /* its cgroup is ours, and it ends with its last task */
	ORIGIN_PATTERN,
	ORIGIN_OCI,
};

struct usage {
	int64_t cpu_us, sent_bytes, received_bytes; /* totals, as of the last usage record */
	int64_t memory_bytes, tasks;
	bool sampled;
};

struct sandbox {
	struct collector *collector;
	struct arena arena; /* for info and cgroup */
	const struct sandbox_info *info;
	const char *cgroup; /* in the hierarchy */
	uint64_t cgroup_id;
	int cgroup_fd, events_fd; /* -1 if the cgroup is gone */
	enum origin origin;
	uid_t owner;
	int64_t started;

	unsigned int filtered; /* the classes that its seccomp filter notifies */
	enum gate gates[CLASS_COUNT];
	struct profile_traits traits;
	bool dormant; /* before its first exec */
	bool resolvers_known, uses_io_uring;

	enum sandbox_state state;
	char *why; /* of the last decision that had a reason */
	int64_t thaw_seq; /* it stays frozen until this record is durable */
	bool lagging;
	bool cycled, throttle_off; /* the freezer throttles it, and this is an off-phase */
	int throttle_permille; /* in force: 0 for none, -1 if that is not known */
	bool frozen, killed; /* as last written to the cgroup */
	size_t burst; /* bytes of ring used while the collector was behind */

	bool asked; /* it has had a request */
	bool inherited_answers; /* it had one under an earlier collector */
	struct table flights; /* see collector/gate/calls.h */
	struct recent recent;
	struct usage usage;
};

struct sandboxes {
	struct table by_id, by_cgroup_id, by_path;
	struct sandbox *last_found;
	bool cycling; /* the freezer throttles some */
	struct table
		answers; /* the last few, as text by request id; they outlast their sandboxes */
	bool timers_changed;
	int64_t next_timer;
};

struct enrolment {
	enum origin origin;
	const char *cgroup; /* NULL for ORIGIN_RUN: one is made */
	uint64_t cgroup_id; /* if the kernel has enrolled it already */
	struct sandbox_info info; /* id is chosen; name and profile have defaults */
	const char *policy, *by;
	uid_t owner;
	unsigned int filtered;
	bool dormant;
	pid_t pid; /* a task that is in it, or for ORIGIN_RUN is to be moved there; or 0 */
};

/* sandbox.c */
struct sandbox *sandbox_add(struct collector *collector, const struct event *start);
void sandbox_remove(struct sandbox *sandbox);
/* Takes info, state and traits from the engine. */
void sandbox_refresh(struct sandbox *sandbox);
struct sandbox *sandbox_by_id(const struct collector *collector, const char *id);
struct sandbox *sandbox_by_cgroup(struct collector *collector, uint64_t cgroup_id);
struct sandbox *sandbox_around(const struct collector *collector, const char *cgroup);
/* By id, by name, or by the start of an id. */
int sandbox_find(const struct collector *collector, const char *word, struct sandbox **out,
		 struct error *err);

bool sandbox_awaits_journal(const struct sandbox *sandbox);
/* Whether its gated calls must wait, unscored. */
bool sandbox_is_stopped(const struct sandbox *sandbox);
/* Brings the freezer, the CPU limit and the kill in line with its state. */
void sandbox_enforce(struct sandbox *sandbox);
void sandboxes_enforce(struct collector *collector);
/* The same, undoing and recording a thaw from outside; true if it is now freezing. */
bool sandbox_refreeze(struct sandbox *sandbox);
/* Switches the phases of those that the freezer throttles; returns when to call again, or 0. */
int64_t sandboxes_cycle(struct collector *collector, int64_t now);

/* enrolment.c */
extern const char *const origin_names[];
int sandbox_start(struct collector *collector, const struct enrolment *enrolment,
		  struct sandbox **out, struct error *err);
/* At its first call, so that what it writes to resolv.conf later opens no egress list. */
void sandbox_learn_resolvers(struct sandbox *sandbox, pid_t pid);
/* Connects one that was recovered to its cgroup and to the kernel programs. */
void sandbox_resume(struct sandbox *sandbox);
/* New info, a policy or more filtered classes; a NULL info only follows a reload. */
int sandbox_change(struct sandbox *sandbox, const struct sandbox_info *info, const char *policy,
		   unsigned int filtered, const char *by, struct error *err);
/* Ends it if it is over, and undoes a thaw. The sandbox may be gone afterwards. */
void sandbox_review(struct sandbox *sandbox);
/* Call intake_drain_always() first. */
void sandbox_end(struct sandbox *sandbox, const char *reason, const char *by);

/* usage.c */
void usage_reset(struct sandbox *sandbox);
void usage_sample(struct sandbox *sandbox);
void sandbox_report_lost(struct sandbox *sandbox);

/* views.c */
void sandbox_to_json(struct buf *out, const char *key, const struct sandbox *sandbox);
void request_to_json(struct buf *out, const char *key, const struct sandbox *sandbox,
		     const struct request_view *request);
void status_add(struct buf *out, struct collector *collector);
