#include "collector/control/views.h"

#include <sys/stat.h>

#include "collector/sandboxes/gate_choice.h"
#include "collector/sandboxes/snapshots.h"
#include "collector/tools/join.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"
#include "common/record/field.h"

#define TASKS_INSPECTED 16

struct task_search {
	uid_t cgroup_owner;
	size_t seen;
	struct inspection found;
};

static void task_inspect(pid_t pid, void *context)
{
	struct task_search *search = context;
	int64_t uid = search->seen++ < TASKS_INSPECTED ? process_status(pid, "Uid:") : -1;

	search->found.host_root |= uid == 0;
	if (!search->found.writable_cgroupfs && (uid == 0 || uid == search->cgroup_owner))
		search->found.writable_cgroupfs = process_has_writable_cgroupfs(pid);
}

struct inspection cgroup_inspect(const char *cgroup)
{
	AUTO(close) int fd = cgroup_open(cgroup);
	struct task_search search = { 0 };
	struct stat info;

	if (fd >= 0 && !fstatat(fd, "cgroup.procs", &info, 0)) {
		search.cgroup_owner = info.st_uid;
		search.found.frozen = cgroup_read(fd, "cgroup.freeze", NULL) == 1;
		cgroup_each_task(fd, false, task_inspect, &search);
	}
	return search.found;
}

/* Why it is frozen, where its state does not say. */
static void frozen_add(struct buf *out, const struct sandbox *sandbox, bool seen_frozen)
{
	const struct recorder *recorder = sandbox->all->recorder;
	bool by_other = seen_frozen && !sandbox->ours_to_thaw;
	AUTO(free) char *reason = NULL;

	if (sandbox->frozen && recorder->failing && sandbox->traits.enforcing)
		reason = xprintf("until the journal can be written: %s", recorder->failure.text);
	else if (sandbox->frozen && sandbox->lagging)
		reason = xstrdup("until the collector has caught up with it");
	else if (sandbox->frozen && sandbox->saving)
		reason = xstrdup("until its workspace has been saved or restored");
	else if (by_other)
		reason =
			xstrdup("until whatever else froze it, such as \"docker pause\", thaws it");
	json_bool(out, "frozen", sandbox->frozen || by_other);
	json_str(out, "frozen_reason", reason);
}

void sandbox_to_json(struct buf *out, const char *key, const struct sandbox *sandbox,
		     struct inspection inspection)
{
	const struct sandboxes *all = sandbox->all;
	AUTO(buf_free) struct buf gates = { 0 };
	struct sandbox_view view = { 0 };

	engine_sandbox(all->engine, sandbox->info->id, recorder_now(all->recorder), &view);
	gates_to_pairs(sandbox->gates, &gates);
	/* The record's sandbox object, reopened to add to it. */
	part_to_json(out, key, PART_SANDBOX, sandbox->info);
	buf_truncate(out, out->len - 1);
	json_str(out, "state", state_names[sandbox->state]);
	json_milli(out, "risk", view.risk);
	json_pairs(out, "gates", strlist_of(&gates));
	classes_to_json(out, "ungated", gates_missing(sandbox->gates, &sandbox->traits));
	json_str(out, "cgroup", sandbox->cgroup);
	json_str(out, "origin", origin_names[sandbox->origin]);
	json_time(out, "started", sandbox->started);
	json_bool(out, "snapshots", snapshots_are_on(sandbox));
	frozen_add(out, sandbox, inspection.frozen);

	json_open(out, "usage");
	json_int(out, "cpu_ms", sandbox->usage.cpu_us / 1000);
	json_int(out, "memory_bytes", sandbox->usage.memory_bytes);
	json_int(out, "sent_bytes", sandbox->usage.sent_bytes);
	json_int(out, "received_bytes", sandbox->usage.received_bytes);
	json_int(out, "tasks", sandbox->usage.tasks);
	json_close(out);

	json_open(out, "thresholds");
	json_milli(out, "throttle", sandbox->traits.throttle_at);
	json_milli(out, "pause", sandbox->traits.pause_at);
	json_milli(out, "suspend", sandbox->traits.suspend_at);
	json_close(out);

	/* Before its first exec, the task in a sandbox is still its launcher. */
	json_open_array(out, "warnings");
	if (inspection.host_root && !sandbox->dormant)
		json_str(out, NULL, "host_root");
	if (inspection.writable_cgroupfs && !sandbox->dormant)
		json_str(out, NULL, "writable_cgroupfs");
	json_close_array(out);
	json_close(out);
}

/* What the agent says that it was asked, and is doing. */
static void intent_add(struct buf *out, struct tool_use intent)
{
	if (!intent.id && !intent.text)
		return;
	json_open(out, "tool");
	json_str(out, "id", intent.id);
	json_str(out, "name", intent.name);
	json_str(out, "input", intent.input);
	json_str(out, "text", intent.text);
	json_close(out);
}

void request_to_json(struct buf *out, const char *key, const struct sandbox *sandbox,
		     const struct request_view *request, bool cut)
{
	struct event event = *request->event;
	struct process process;

	json_open(out, key);
	json_str(out, "id", event.id);
	part_to_json(out, "sandbox", PART_SANDBOX, sandbox->info);
	if (cut) {
		event_abridge(&event, &process);
		json_bool(out, "cut", true);
	}
	json_key(out, "event");
	event_to_json(out, &event);
	/* People compare it with the wall clock. */
	if (request->expires)
		json_time(out, "expires", request->expires - sandbox->all->recorder->ahead);
	else
		json_raw(out, "expires", "null");
	if (request->needed) {
		json_int(out, "needed", request->needed);
		json_list(out, "approvers", request->approvers);
	}
	if (!cut)
		intent_add(out, join_intent(sandbox, &event));
	recent_to_json(out, "recent", &sandbox->recent, cut ? 0 : event.seq);
	json_close(out);
}

static void counts_add(struct buf *out, const char *key, const uint64_t *counts,
		       const char *const *names)
{
	json_open(out, key);
	for (size_t i = 1; names[i]; i++)
		json_int(out, names[i], (int64_t)counts[i]);
	json_close(out);
}

void status_add(struct buf *out, const struct sandboxes *all)
{
	const struct recorder *recorder = all->recorder;
	int64_t requests = 0;

	TABLE_EACH(entry, &all->by_id)
		for (size_t i = 0; engine_request(all->engine, entry->key, i); i++)
			requests++;
	json_int(out, "pid", getpid());
	json_str(out, "version", CGWARDEN_VERSION);
	json_str(out, "host", recorder->host);
	json_int(out, "seq", recorder->seq);
	json_int(out, "sandboxes", (int64_t)all->by_id.count);
	json_int(out, "requests", requests);
	json_raw(out, "rules", engine_describe_policy(all->engine));
	json_str(out, "lsm", tracer_lsm(all->tracer));
	json_bool(out, "transient", all->options->transient);
	json_str(out, "journal_error", recorder->failing ? recorder->failure.text : NULL);
	json_str(out, "journal_loss", *recorder->loss.text ? recorder->loss.text : NULL);
	json_str(out, "config", all->settings->config->path);
	counts_add(out, "events", recorder->kinds, kind_names);
	counts_add(out, "actions", recorder->actions, action_names);
	json_int(out, "lost", (int64_t)all->lost);
	json_int(out, "longest_turn_us", all->loop->longest_turn / 1000);
}
