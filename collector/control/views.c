/* Sandboxes, requests and the collector's status, as the control socket shows them. */
#include <sys/stat.h>

#include "collector/gate/gates.h"
#include "collector/host.h"
#include "collector/parts.h"
#include "common/linux/cgroup.h"
#include "common/record/field.h"

#define TASKS_INSPECTED 16

struct exposure {
	uid_t cgroup_owner;
	size_t seen;
	bool host_root, writable_cgroupfs;
};

static void exposure_add(pid_t pid, void *context)
{
	struct exposure *exposure = context;
	int64_t uid = exposure->seen++ < TASKS_INSPECTED ? process_status(pid, "Uid:") : -1;

	exposure->host_root |= uid == 0;
	if (!exposure->writable_cgroupfs && (uid == 0 || uid == exposure->cgroup_owner))
		exposure->writable_cgroupfs = process_has_writable_cgroupfs(pid);
}

/* Either lets a sandbox defeat any monitor. */
static void warnings_add(struct buf *out, const struct sandbox *sandbox)
{
	struct exposure exposure = { 0 };
	struct stat info;

	if (!fstatat(sandbox->cgroup_fd, "cgroup.procs", &info, 0)) {
		exposure.cgroup_owner = info.st_uid;
		if (!sandbox->dormant)
			cgroup_each_task(sandbox->cgroup_fd, false, exposure_add, &exposure);
	}
	json_open_array(out, "warnings");
	json_str(out, NULL, exposure.host_root ? "host_root" : NULL);
	json_str(out, NULL, exposure.writable_cgroupfs ? "writable_cgroupfs" : NULL);
	json_close_array(out);
}

/* Why it is frozen, where its state does not say. */
static void frozen_add(struct buf *out, const struct sandbox *sandbox)
{
	const struct recorder *recorder = &sandbox->collector->recorder;
	AUTO(free) char *reason = NULL;

	if (sandbox->frozen && recorder->failing && sandbox->traits.enforcing)
		reason = xprintf("until the journal can be written: %s", recorder->failure.text);
	else if (sandbox->frozen && sandbox->lagging)
		reason = xstrdup("until the collector has caught up with it");
	json_bool(out, "frozen", sandbox->frozen);
	json_str(out, "frozen_reason", reason);
}

static void figures_add(struct buf *out, const struct sandbox *sandbox)
{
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
}

void sandbox_to_json(struct buf *out, const char *key, const struct sandbox *sandbox)
{
	struct collector *collector = sandbox->collector;
	AUTO(buf_free) struct buf gates = { 0 };
	struct sandbox_view view = { 0 };

	engine_sandbox(collector->engine, sandbox->info->id, recorder_now(&collector->recorder),
		       &view);
	gates_to_pairs(sandbox->gates, &gates);
	/* The record's sandbox object, reopened to add to it. */
	part_to_json(out, key, PART_SANDBOX, sandbox->info);
	buf_truncate(out, out->len - 1);
	json_str(out, "state", state_names[sandbox->state]);
	json_milli(out, "risk", view.risk);
	json_pairs(out, "gates", strlist_of(&gates));
	classes_to_json(out, "ungated",
			sandbox->traits.enforcing ?
				sandbox->traits.gate & gates_classes(sandbox->gates, GATE_NONE) :
				0);
	json_str(out, "cgroup", sandbox->cgroup);
	json_str(out, "origin", origin_names[sandbox->origin]);
	json_time(out, "started", sandbox->started);
	frozen_add(out, sandbox);
	figures_add(out, sandbox);
	warnings_add(out, sandbox);
	json_close(out);
}

void request_to_json(struct buf *out, const char *key, const struct sandbox *sandbox,
		     const struct request_view *request)
{
	json_open(out, key);
	json_str(out, "id", request->event->id);
	part_to_json(out, "sandbox", PART_SANDBOX, sandbox->info);
	json_key(out, "event");
	event_to_json(out, request->event);
	if (request->expires)
		json_time(out, "expires", request->expires);
	else
		json_raw(out, "expires", "null");
	recent_to_json(out, "recent", &sandbox->recent, request->event->seq);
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

void status_add(struct buf *out, struct collector *collector)
{
	const struct recorder *recorder = &collector->recorder;
	AUTO(buf_free) struct buf policy = { 0 };
	int64_t requests = 0;

	TABLE_EACH(entry, &collector->sandboxes.by_id)
		for (size_t i = 0; engine_request(collector->engine, entry->key, i); i++)
			requests++;
	engine_describe_policy(collector->engine, &policy);
	json_int(out, "pid", getpid());
	json_str(out, "version", CGWARDEN_VERSION);
	json_str(out, "host", recorder->host);
	json_time(out, "started", collector->started);
	json_int(out, "seq", recorder->seq);
	json_int(out, "sandboxes", (int64_t)collector->sandboxes.by_id.count);
	json_int(out, "requests", requests);
	json_raw(out, "rules", policy.data);
	json_str(out, "lsm", tracer_lsm(collector->tracer));
	json_bool(out, "transient", collector->options->transient);
	json_str(out, "journal_error", recorder->failing ? recorder->failure.text : NULL);
	json_str(out, "config", collector->settings->config->path);
	counts_add(out, "events", recorder->kinds, kind_names);
	counts_add(out, "actions", recorder->actions, action_names);
	json_int(out, "lost", (int64_t)collector->intake.lost);
}
