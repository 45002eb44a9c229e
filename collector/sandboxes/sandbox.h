/*
 * The live sandboxes: what the collector knows of each beyond the engine's state. All of it can be
 * rebuilt from the sandbox's start record, or failing that from its witness (witness.h).
 */
#pragma once

#include <sys/types.h>

#include "collector/recorder.h"
#include "collector/sandboxes/recent.h"
#include "collector/settings.h"
#include "common/base/table.h"

#define SANDBOX_ID_DIGITS 12
#define SANDBOX_NAME_MAX 255
#define SANDBOX_LABELS_MAX 8192 /* bytes in all */
#define OWN_CGROUP_PREFIX "/cgwarden-" /* and the id, for the cgroups that we make */

enum origin {
	ORIGIN_WATCH,
	ORIGIN_RUN, /* its cgroup is ours, and it ends with its last task */
	ORIGIN_PATTERN,
	ORIGIN_OCI,
};

extern const char *const origin_names[];

/* What a start record says beyond its fields. It is stored as the record's detail. */
struct start_detail {
	enum origin origin;
	uint64_t cgroup_id; /* zero if it is from before the last boot */
	uid_t owner;
	unsigned int filtered; /* the classes that its seccomp filter notifies */
};

struct usage {
	int64_t cpu_us, sent_bytes, received_bytes; /* totals, as of the last usage record */
	int64_t memory_bytes, tasks;
	bool sampled;
};

struct sandbox {
	struct sandboxes *all;
	struct arena arena; /* for info and cgroup */
	const struct sandbox_info *info;
	const char *cgroup; /* in the hierarchy */
	uint64_t cgroup_id;
	int cgroup_fd, events_fd; /* -1 if the cgroup is gone */
	enum origin origin;
	uid_t owner;
	int64_t started;
	bool dormant; /* it has not made its first exec */
	bool over; /* it was last seen empty or without its cgroup, and may have to end */
	bool resolvers_known, quarantine_checked, uses_io_uring;

	struct profile_traits traits;
	unsigned int filtered;
	bool has_listener;
	enum gate gates[CLASS_COUNT];
	enum gate kernel_gates[CLASS_COUNT]; /* those, and any that a held call still needs */
	bool gates_kept; /* the kernel asks about more than it otherwise would, for a held call */

	enum sandbox_state state;
	char *why; /* of the last decision that had a reason */
	int64_t thaw_seq; /* it stays frozen until this record is durable */
	bool saving; /* it is frozen while its workspace is saved or restored */
	bool lagging; /* it is frozen until the collector has caught up with it */
	size_t burst; /* bytes of the ring that it has used while the collector was behind */
	int throttle_permille; /* in force: 0 for none, -1 if that is not known */
	bool throttled_by_freezer, in_off_phase;
	bool frozen, killed; /* as last written to the cgroup */
	bool ours_to_thaw; /* nothing else had frozen it first */

	int64_t needed_seq; /* of its last record that a journal must have to account for it */
	int64_t witnessed_seq; /* as its witness has that */

	bool asked; /* it may have had a request */
	bool inherited; /* an earlier collector may have answered calls that are yet to be traced */
	struct table pending_calls; /* by thread, each one allocation; collector/gate/ owns them */
	int64_t folder_debt_until; /* see folders_in_debt() */
	struct recent recent;
	struct usage usage;
	struct lease *lease; /* the kernel's memory; NULL while the sandbox is not enrolled there */
	struct sandbox_lease *lease_state; /* leases.h owns it */
	struct sandbox_snapshots *snapshots; /* snapshots.h owns it */
	struct sandbox_tools *tools; /* collector/tools/ owns it; NULL until there is a harness */
	struct flows *flows; /* collector/egress/flows.h owns it */
};

struct sandboxes {
	const struct collector_options *options;
	const struct settings *settings; /* those in force */
	struct loop *loop;
	struct engine *engine;
	struct tracer *tracer;
	struct recorder *recorder;
	struct user_hooks *hooks;
	struct snapshot_tasks *snapshot_tasks;
	const char *tool_socket; /* its real path */
	/* Tells whoever is attached to the sandbox. */
	void (*notify)(void *context, const struct sandbox *sandbox, const struct notice *notice);
	void *notify_context;

	struct table by_id, by_cgroup_id, by_path;
	struct table leased; /* by cgroup id: those whose leases are being renewed */
	bool leases_withheld;
	struct sandbox *last_found;
	char witness_name[64]; /* of the attribute, which differs between state folders */
	bool any_over, any_throttled_by_freezer;
	bool moving; /* a task is being moved into a cgroup, and any call on a cgroup would wait */
	struct table answers; /* the last few, by request id; they outlast their sandboxes */
	bool timers_changed;
	int64_t next_timer;
	uint64_t lost; /* records that found no room in the ring, since the start */
};

/* ungated is the classes that its profile wants gated, and that no gate holds. */
void start_detail_write(struct buf *json, const struct start_detail *detail, unsigned int ungated);
struct start_detail start_detail_read(const struct event *start);

struct sandbox *sandbox_add(struct sandboxes *all, const struct event *start);
/* Makes it one that can be found by its cgroup. */
void sandbox_set_cgroup_id(struct sandbox *sandbox, uint64_t cgroup_id);
/* Takes info, state, traits and gates from the engine. */
void sandbox_refresh(struct sandbox *sandbox);
/* It only forgets: the cgroup and the kernel's programs stay as they are. */
void sandbox_remove(struct sandbox *sandbox);
void sandboxes_free(struct sandboxes *all);

struct sandbox *sandbox_by_id(const struct sandboxes *all, const char *id);
struct sandbox *sandbox_by_cgroup(struct sandboxes *all, uint64_t cgroup_id);
/* The one that this cgroup is, or lies in. */
struct sandbox *sandbox_around(const struct sandboxes *all, const char *cgroup);
/* By id, by name, or by the start of an id. */
int sandbox_find(const struct sandboxes *all, const char *word, struct sandbox **out,
		 struct error *err);

void sandbox_notify(const struct sandbox *sandbox, const struct notice *notice);
