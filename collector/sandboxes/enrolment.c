/* How a sandbox starts, changes and ends. Each step is journalled before the kernel is told. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "collector/gate/gates.h"
#include "collector/host.h"
#include "collector/parts.h"
#include "collector/sandboxes/discovery.h"
#include "collector/sandboxes/outcome.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "sandbox-hooks/freezer.h"

#define OWN_CGROUP_PREFIX "/cgwarden-"

const char *const origin_names[] = { "watch", "run", "pattern", "oci", NULL };

static int info_check(const struct sandbox_info *info, struct error *err)
{
	if (!*info->name || strlen(info->name) > SANDBOX_NAME_MAX)
		return error_set(err, -EINVAL, "a sandbox's name has 1 to %d bytes",
				 SANDBOX_NAME_MAX);
	if (info->labels.len > SANDBOX_LABELS_MAX)
		return error_set(err, -EINVAL, "too many labels: the limit is %d bytes in all",
				 SANDBOX_LABELS_MAX);
	return 0;
}

static int scope_check(const struct collector *collector, const char *cgroup, struct error *err)
{
	const struct sandbox *other = sandbox_around(collector, cgroup);
	AUTO(buf_free) struct buf own = { 0 };

	if (streq(cgroup, "/"))
		return error_set(err, -EINVAL,
				 "the root cgroup cannot be a sandbox; name one below it");
	if (!cgroup_of_pid(getpid(), &own) && path_is_under(own.data, cgroup))
		return error_set(err, -EINVAL,
				 "%s holds the collector itself, so it cannot be a sandbox",
				 cgroup);
	TABLE_EACH(entry, &collector->sandboxes.by_path)
		if (!other && path_is_under(entry->key, cgroup))
			other = entry->value;
	if (other)
		return error_set(err, -EEXIST,
				 "%s overlaps %s, which is watched as %s; unwatch that first",
				 cgroup, other->cgroup, other->info->name);
	return 0;
}

static int admission_check(const struct collector *collector, const struct enrolment *enrolment,
			   const struct event *start, struct error *err)
{
	bool named = enrolment->origin == ORIGIN_RUN || enrolment->origin == ORIGIN_WATCH;
	int ret = info_check(start->sandbox, err);

	if (ret || enrolment->cgroup_id)
		return ret;
	if (collector->recorder.failing)
		return error_set(err, -EIO, "%s", collector->recorder.failure.text);
	if (collector->sandboxes.by_id.count >= TRACER_MAX_SANDBOXES)
		return error_set(err, -ENOSPC, "too many sandboxes: the limit is %d",
				 TRACER_MAX_SANDBOXES);
	ret = scope_check(collector, start->cgroup, err);
	TABLE_EACH(entry, &collector->sandboxes.by_id)
		if (!ret && named && enrolment->info.name &&
		    streq(((struct sandbox *)entry->value)->info->name, enrolment->info.name))
			ret = error_set(
				err, -EEXIST,
				"a live sandbox is already called \"%s\"; choose another name",
				enrolment->info.name);
	return ret;
}

static void detail_write(struct buf *out, const struct enrolment *enrolment, int cgroup_fd,
			 unsigned int filtered, unsigned int ungated)
{
	json_open(out, NULL);
	json_str(out, "origin", origin_names[enrolment->origin]);
	json_str(out, "boot", host_boot_id());
	json_int(out, "cgroup_id",
		 (int64_t)(enrolment->cgroup_id ? enrolment->cgroup_id : cgroup_id(cgroup_fd)));
	json_int(out, "owner", enrolment->owner);
	classes_to_json(out, "seccomp", filtered);
	classes_to_json(out, "ungated", ungated);
	process_resolvers(out, "resolvers", 0);
	json_close(out);
}

/* The cgroup at that path, unless it has been replaced by another. */
static int cgroup_open_same(const char *path, uint64_t id)
{
	AUTO(close) int fd = cgroup_open(path);

	return fd >= 0 && cgroup_id(fd) == id ? MOVE_FD(fd) : -1;
}

static int kernel_tell(struct sandbox *sandbox, struct error *err)
{
	struct collector *collector = sandbox->collector;
	AUTO(free) struct path_filter *filter = NULL;
	struct tracer_gates gates = { 0 };

	memcpy(gates.by_class, sandbox->gates, sizeof(gates.by_class));
	if (gates_classes(sandbox->gates, GATE_LSM)) {
		gates.filter = filter = xalloc(sizeof(*filter));
		engine_path_filter(collector->engine, sandbox->info->id, filter);
	}
	return tracer_enrol(collector->tracer, sandbox->cgroup_id, sandbox->cgroup_fd,
			    sandbox->cgroup, &gates, sandbox->dormant, err);
}

static void on_cgroup_events(void *context, UNUSED uint32_t events)
{
	sandbox_review(context);
}

static int cgroup_connect(struct sandbox *sandbox, struct error *err)
{
	int ret;

	sandbox->cgroup_fd = cgroup_open_same(sandbox->cgroup, sandbox->cgroup_id);
	if (sandbox->cgroup_fd >= 0)
		sandbox->events_fd =
			openat(sandbox->cgroup_fd, "cgroup.events", O_RDONLY | O_CLOEXEC);
	if (sandbox->events_fd >= 0)
		loop_watch(&sandbox->collector->loop, sandbox->events_fd, EPOLLPRI,
			   on_cgroup_events, sandbox);
	ret = kernel_tell(sandbox, err);
	usage_reset(sandbox);
	return ret;
}

static int task_move(const struct sandbox *sandbox, pid_t pid, struct error *err)
{
	char text[16];
	int ret;

	snprintf(text, sizeof(text), "%d", pid);
	ret = file_put(sandbox->cgroup_fd, "cgroup.procs", text);
	return ret ? error_set(err, ret, "cannot move process %d into %s: %s", pid, sandbox->cgroup,
			       strerror(-ret)) :
		     0;
}

static int start_record(struct collector *collector, const struct enrolment *enrolment,
			struct event *start, struct sandbox **out, struct error *err)
{
	AUTO(buf_free) struct buf pairs = { 0 }, detail = { 0 };
	unsigned int filtered = enrolment->filtered;
	struct profile_traits traits;
	enum gate gates[CLASS_COUNT];
	AUTO(close) int fd = -1;
	int ret = engine_check(collector->engine, start, &traits, err);

	if (ret)
		return ret;
	if (enrolment->origin == ORIGIN_RUN)
		filtered = gates_filter_wanted(collector, &traits);
	ret = gates_choose(collector, &traits, filtered, gates, err);
	if (ret)
		return ret;
	if (enrolment->cgroup_id)
		fd = cgroup_open_same(start->cgroup, enrolment->cgroup_id);
	else if ((fd = (enrolment->cgroup ? cgroup_open : cgroup_make)(start->cgroup)) < 0)
		return error_set(err, fd, "cannot %s the cgroup %s: %s",
				 enrolment->cgroup ? "open" : "make", start->cgroup, strerror(-fd));
	gates_to_pairs(gates, &pairs);
	detail_write(&detail, enrolment, fd, filtered,
		     traits.enforcing ? traits.gate & gates_classes(gates, GATE_NONE) : 0);
	start->gates = strlist_of(&pairs);
	start->detail = detail.data;
	recorder_note(collector, start);
	*out = sandbox_add(collector, start);
	/* One from the ring needs no flush: a successor would read it there again. */
	if (!enrolment->cgroup_id)
		recorder_flush(collector);
	return 0;
}

int sandbox_start(struct collector *collector, const struct enrolment *enrolment,
		  struct sandbox **out, struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct sandbox_info info = enrolment->info;
	struct event start = { .kind = KIND_SANDBOX,
			       .op = OP_START,
			       .sandbox = &info,
			       .cgroup = enrolment->cgroup,
			       .payload = enrolment->policy,
			       .by = enrolment->by };
	struct sandbox *sandbox = NULL;
	char id[SANDBOX_ID_DIGITS + 1];
	int ret;

	random_hex(id, SANDBOX_ID_DIGITS);
	info.id = id;
	if (start.cgroup)
		discovery_identify(&arena, start.cgroup, &info);
	else
		start.cgroup = arena_printf(&arena, OWN_CGROUP_PREFIX "%s", id);
	info.name = info.name ? info.name : id;
	info.profile = info.profile ? info.profile : DEFAULT_PROFILE;
	ret = admission_check(collector, enrolment, &start, err);
	if (!ret)
		ret = start_record(collector, enrolment, &start, &sandbox, err);
	if (ret)
		return ret;
	sandbox->dormant = enrolment->dormant;
	ret = cgroup_connect(sandbox, err);
	if (!ret && enrolment->origin == ORIGIN_RUN)
		ret = task_move(sandbox, enrolment->pid, err);
	if (ret) {
		sandbox_end(sandbox, err->text, NULL);
		return ret;
	}
	sandbox_enforce(sandbox);
	*out = sandbox;
	return 0;
}

void sandbox_learn_resolvers(struct sandbox *sandbox, pid_t pid)
{
	AUTO(buf_free) struct buf own = { 0 }, hosts = { 0 }, detail = { 0 }, gates = { 0 };

	sandbox->resolvers_known = true;
	process_resolvers(&own, NULL, pid);
	process_resolvers(&hosts, NULL, 0);
	if (streq(own.data, "[]") || streq(own.data, hosts.data))
		return;
	json_open(&detail, NULL);
	json_raw(&detail, "resolvers", own.data);
	json_close(&detail);
	gates_to_pairs(sandbox->gates, &gates);
	recorder_note(sandbox->collector, &(struct event){ .kind = KIND_SANDBOX,
							   .op = OP_SET,
							   .sandbox = sandbox->info,
							   .gates = strlist_of(&gates),
							   .detail = detail.data });
}

void sandbox_resume(struct sandbox *sandbox)
{
	struct error err;

	sandbox_refresh(sandbox);
	if (!sandbox->cgroup_id) {
		sandbox_end(sandbox, "the host was restarted", NULL);
		return;
	}
	if (cgroup_connect(sandbox, &err) && sandbox->cgroup_fd >= 0)
		recorder_note(sandbox->collector, &(struct event){ .kind = KIND_GAP,
								   .op = OP_MISSING,
								   .sandbox = sandbox->info,
								   .reason = err.text });
	/* A freeze that an observed sandbox is found in is somebody else's. */
	sandbox->frozen = sandbox->cgroup_fd >= 0 && freezer_is_set(sandbox->cgroup_fd) &&
			  (sandbox->traits.enforcing || sandbox_is_stopped(sandbox));
	sandbox->throttle_permille = -1;
}

int sandbox_change(struct sandbox *sandbox, const struct sandbox_info *info, const char *policy,
		   unsigned int filtered, const char *by, struct error *err)
{
	struct collector *collector = sandbox->collector;
	struct event set = { .kind = KIND_SANDBOX,
			     .op = OP_SET,
			     .sandbox = info ? info : sandbox->info,
			     .payload = policy,
			     .by = by };
	struct profile_traits traits = sandbox->traits;
	AUTO(buf_free) struct buf pairs = { 0 };
	enum gate gates[CLASS_COUNT];
	int ret = info ? info_check(info, err) : 0;

	if (!ret && info)
		ret = engine_check(collector->engine, &set, &traits, err);
	if (ret)
		return ret;
	ret = gates_choose(collector, &traits, sandbox->filtered | filtered, gates, err);
	if (ret && info)
		return ret;
	sandbox->filtered |= filtered;
	if (info || memcmp(gates, sandbox->gates, sizeof(gates)) != 0) {
		gates_to_pairs(gates, &pairs);
		set.gates = strlist_of(&pairs);
		recorder_note(collector, &set);
		recorder_flush(collector);
		sandbox_refresh(sandbox);
		memcpy(sandbox->gates, gates, sizeof(gates));
	}
	return kernel_tell(sandbox, err);
}

void sandbox_review(struct sandbox *sandbox)
{
	struct collector *collector = sandbox->collector;
	uint64_t id = sandbox->cgroup_id;
	char events[128] = { 0 };
	bool exists = sandbox->events_fd >= 0 &&
		      pread(sandbox->events_fd, events, sizeof(events) - 1, 0) > 0;
	bool empty = exists && keyed_value(events, "populated") == 0;
	bool killed = sandbox->state == STATE_KILLED;

	if (exists && !(empty && (killed || sandbox->origin == ORIGIN_RUN))) {
		sandbox->killed = false;
		sandbox_refreeze(sandbox);
		return;
	}
	/* Its last calls are still in the ring, and perhaps its end. */
	intake_drain_always(collector);
	sandbox = sandbox_by_cgroup(collector, id);
	if (!sandbox)
		return;
	if (exists && sandbox->origin == ORIGIN_PATTERN) {
		AUTO(free) char *cgroup = xstrdup(sandbox->cgroup);

		/* What starts in the cgroup next is a new sandbox. */
		sandbox_end(sandbox, "it was killed", NULL);
		discovery_adopt(collector, cgroup);
		return;
	}
	sandbox_end(sandbox,
		    !exists ? "its cgroup was removed" :
		    killed  ? "it was killed" :
			      "its last task ended",
		    NULL);
}

void sandbox_end(struct sandbox *sandbox, const char *reason, const char *by)
{
	struct collector *collector = sandbox->collector;
	struct event end = { .kind = KIND_SANDBOX,
			     .op = OP_END,
			     .cgroup = sandbox->cgroup,
			     .by = by,
			     .reason = reason };

	if (sandbox->cgroup_id) {
		sandbox_report_lost(sandbox);
		usage_sample(sandbox);
	}
	end.sandbox = sandbox->info;
	recorder_note(collector, &end);
	if (!collector->intake.draining)
		recorder_flush(collector);
	if (sandbox->cgroup_id)
		tracer_forget(collector->tracer, sandbox->cgroup_id);
	sandbox->state = STATE_RUNNING;
	sandbox->traits.enforcing = sandbox->lagging = false;
	sandbox->thaw_seq = 0;
	sandbox_enforce(sandbox);
	if (sandbox->origin == ORIGIN_RUN && sandbox->cgroup_fd >= 0)
		cgroup_remove(sandbox->cgroup);
	server_notify_end(sandbox);
	sandbox_remove(sandbox);
}
