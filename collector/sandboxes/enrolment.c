#include "collector/sandboxes/enrolment.h"

#include <fcntl.h>

#include "collector/egress/flows.h"
#include "collector/gate/pending.h"
#include "collector/sandboxes/container_names.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/gate_choice.h"
#include "collector/sandboxes/leases.h"
#include "collector/sandboxes/outcome.h"
#include "collector/sandboxes/snapshots.h"
#include "collector/sandboxes/usage.h"
#include "collector/sandboxes/witness.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"

enum gate sandboxes_best_gate(const struct sandboxes *all)
{
	return gates_best(all->settings->gate, tracer_lsm(all->tracer));
}

static int info_check(const struct sandbox_info *info, struct error *err)
{
	if (!*info->name || strlen(info->name) > SANDBOX_NAME_MAX)
		return error_set(err, -EINVAL, "a sandbox's name has 1 to %d bytes",
				 SANDBOX_NAME_MAX);
	if (info->labels.len > SANDBOX_LABELS_MAX)
		return error_set(err, -EINVAL, "too many labels: the limit is %d bytes in all",
				 SANDBOX_LABELS_MAX);
	if (info->workspace && strlen(info->workspace) >= PATH_MAX)
		return error_set(err, -EINVAL, "a workspace's path has fewer than %d bytes",
				 PATH_MAX);
	return 0;
}

static int identity_check(const struct sandbox_info *info, const struct profile_traits *traits,
			  struct error *err)
{
	if (traits->require_identity && !info->identity.subject)
		return error_set(
			err, -EPERM,
			"profile %s requires an identity: give the agent's token with --identity",
			info->profile);
	return 0;
}

/* Whether there is room for another sandbox in that cgroup, and under that name. */
static int admission_check(const struct sandboxes *all, const struct enrolment *enrolment,
			   const char *cgroup, struct error *err)
{
	enum origin origin = enrolment->detail.origin;
	const char *name =
		origin == ORIGIN_RUN || origin == ORIGIN_WATCH ? enrolment->info.name : NULL;
	AUTO(buf_free) struct buf own = { 0 };

	if (all->recorder->failing)
		return error_set(err, -EIO, "%s", all->recorder->failure.text);
	if (all->by_id.count >= TRACER_MAX_SANDBOXES)
		return error_set(err, -ENOSPC, "too many sandboxes: the limit is %d",
				 TRACER_MAX_SANDBOXES);
	if (!fd_room(DESCRIPTORS_PER_SANDBOX + DESCRIPTORS_SPARE))
		return error_set(
			err, -EMFILE,
			"the collector has too few file descriptors for another sandbox: raise its limit (LimitNOFILE)");
	if (streq(cgroup, "/"))
		return error_set(err, -EINVAL,
				 "the root cgroup cannot be a sandbox; name one below it");
	if (enrolment->cgroup && !cgroup_of_pid(getpid(), &own) && path_is_under(own.data, cgroup))
		return error_set(err, -EINVAL,
				 "%s holds the collector itself, so it cannot be a sandbox",
				 cgroup);
	TABLE_EACH(entry, &all->by_path) {
		const struct sandbox *other = entry->value;

		if (path_is_under(other->cgroup, cgroup) || path_is_under(cgroup, other->cgroup))
			return error_set(
				err, -EEXIST,
				"%s overlaps %s, which is watched as %s; unwatch that first",
				cgroup, other->cgroup, other->info->name);
		if (name && streq(other->info->name, name))
			return error_set(
				err, -EEXIST,
				"a live sandbox is already called \"%s\"; choose another name",
				name);
	}
	return 0;
}

/* A refusal ends a request at once, but the thread reads it only at its next try. */
static bool awaits_answer(const struct sandbox *sandbox)
{
	return engine_holds_call(sandbox->all->engine, sandbox->info->id) ||
	       pending_any_refused(&sandbox->pending_calls);
}

int sandbox_tell_kernel(struct sandbox *sandbox, struct error *err)
{
	struct sandboxes *all = sandbox->all;
	AUTO(free) struct path_filter *filter = NULL;
	struct tracer_gates gates = { 0 };

	/*
	 * A held call learns its answer by coming to its gate again. Until it has, no change of the
	 * profile or the rules may take that gate away, or let the path filter pass the call.
	 */
	sandbox->gates_kept = awaits_answer(sandbox);
	for (int class = 0; class < CLASS_COUNT; class ++) {
		if (!sandbox->gates_kept || !sandbox->kernel_gates[class])
			sandbox->kernel_gates[class] = sandbox->gates[class];
		gates.by_class[class] = sandbox->kernel_gates[class];
	}
	if (!sandbox->gates_kept && gates_classes(sandbox->gates, GATE_LSM))
		gates.filter = filter = leases_make_filter(sandbox);

	int ret = tracer_enrol(all->tracer, sandbox->cgroup_id, sandbox->cgroup_fd, sandbox->cgroup,
			       &gates, sandbox->dormant, err);

	leases_reset(sandbox);
	return ret;
}

static void cgroup_events_changed(void *context, UNUSED uint32_t events)
{
	sandbox_review(context);
}

int sandbox_open_cgroup(struct sandbox *sandbox, struct error *err)
{
	AUTO(close) int fd = cgroup_open(sandbox->cgroup);
	int events_fd = fd;

	/* Another cgroup may have taken the path. */
	if (fd >= 0 && cgroup_id(fd) != sandbox->cgroup_id)
		return 0;
	if (fd >= 0 && (events_fd = openat(fd, "cgroup.events", O_RDONLY | O_CLOEXEC)) < 0)
		events_fd = -errno;
	if (events_fd == -ENOENT || events_fd == -ENODEV)
		return 0;
	/* Any other failure says nothing about the sandbox, which must not be taken for ended. */
	if (events_fd < 0)
		return error_set(err, events_fd, "cannot open the cgroup %s: %s", sandbox->cgroup,
				 strerror(-events_fd));
	sandbox->cgroup_fd = MOVE_FD(fd);
	sandbox->events_fd = events_fd;
	loop_watch(sandbox->all->loop, events_fd, EPOLLPRI, cgroup_events_changed, sandbox);
	return 0;
}

/* Chooses the gates, makes the cgroup if need be, and writes the start record. */
static int start_record(struct sandboxes *all, const struct enrolment *enrolment,
			struct event *start, struct sandbox **out, struct error *err)
{
	AUTO(buf_free) struct buf pairs = { 0 }, json = { 0 };
	struct start_detail detail = enrolment->detail;
	enum gate best = sandboxes_best_gate(all), gates[CLASS_COUNT];
	struct profile_traits traits;
	int ret = engine_check(all->engine, start, &traits, err);

	/* Nobody asked for these two, and to refuse one would leave it running unwatched. */
	if (!ret && detail.origin != ORIGIN_PATTERN && !enrolment->doubt)
		ret = identity_check(start->sandbox, &traits, err);
	if (ret)
		return ret;
	if (!enrolment->cgroup)
		detail.filtered = gates_filter_wanted(best, &traits) & ~enrolment->unfilterable;
	ret = gates_choose(best, &traits, detail.filtered, gates, err);
	if (ret && !enrolment->doubt)
		return ret;
	if (!detail.cgroup_id) {
		AUTO(close) int fd = (enrolment->cgroup ? cgroup_open : cgroup_make)(start->cgroup);

		if (fd < 0)
			return error_set(err, fd, "cannot %s the cgroup %s: %s",
					 enrolment->cgroup ? "open" : "make", start->cgroup,
					 strerror(-fd));
		detail.cgroup_id = cgroup_id(fd);
	}
	gates_to_pairs(gates, &pairs);
	start_detail_write(&json, &detail, gates_missing(gates, &traits));
	start->gates = strlist_of(&pairs);
	start->detail = json.data;
	recorder_note(all->recorder, start);
	*out = sandbox_add(all, start);
	/* One from the ring needs no flush: the next collector would read it there again. */
	if (!enrolment->detail.cgroup_id)
		recorder_flush(all->recorder);
	return 0;
}

int sandbox_start(struct sandboxes *all, const struct enrolment *enrolment, struct sandbox **out,
		  struct error *err)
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
	info.id = info.id ? info.id : id;
	if (start.cgroup)
		container_names_fill(&arena, start.cgroup, &info);
	else
		start.cgroup = arena_printf(&arena, OWN_CGROUP_PREFIX "%s", info.id);
	info.name = info.name ? info.name : info.id;
	info.profile = info.profile ? info.profile : DEFAULT_PROFILE;
	ret = info_check(&info, err);
	if (!ret && !enrolment->detail.cgroup_id)
		ret = admission_check(all, enrolment, start.cgroup, err);
	if (!ret)
		ret = start_record(all, enrolment, &start, &sandbox, err);
	if (ret)
		return ret;
	sandbox->dormant = enrolment->dormant;
	witness_require_last(sandbox);
	ret = sandbox_open_cgroup(sandbox, err);
	if (!ret && enrolment->doubt) {
		sandbox->frozen = sandbox->ours_to_thaw = witness_says_frozen(sandbox);
		outcome_hold_in_doubt(sandbox, enrolment->doubt);
	} else if (!ret && identity_check(sandbox->info, &sandbox->traits, err)) {
		outcome_hold_in_doubt(sandbox, err->text);
	}
	witness_update(sandbox);
	if (!ret)
		ret = sandbox_tell_kernel(sandbox, err);
	/* Ending one that the kernel gates already would open those gates. */
	if (ret && !enrolment->detail.cgroup_id) {
		sandbox_end(sandbox, err->text, NULL);
		return ret;
	}
	if (ret)
		outcome_hold_in_doubt(sandbox, err->text);
	usage_reset(sandbox);
	sandbox_refreeze(sandbox);
	snapshots_prepare(sandbox);
	*out = sandbox;
	return 0;
}

void sandbox_learn_resolvers(struct sandbox *sandbox, pid_t pid)
{
	AUTO(buf_free) struct buf own = { 0 }, hosts = { 0 }, detail = { 0 }, gates = { 0 };

	sandbox->resolvers_known = true;
	process_resolvers(&own, pid);
	process_resolvers(&hosts, 0);
	if (skip_prefix(own.data, "\"resolvers\":[]") || streq(own.data, hosts.data))
		return;
	json_open(&detail, NULL);
	buf_add_str(&detail, own.data);
	json_close(&detail);
	gates_to_pairs(sandbox->gates, &gates);
	recorder_note(sandbox->all->recorder, &(struct event){ .kind = KIND_SANDBOX,
							       .op = OP_SET,
							       .sandbox = sandbox->info,
							       .gates = strlist_of(&gates),
							       .detail = detail.data });
}

int sandbox_change(struct sandbox *sandbox, const struct sandbox_info *info, const char *policy,
		   unsigned int filtered, const char *by, struct error *err)
{
	struct sandboxes *all = sandbox->all;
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
		ret = engine_check(all->engine, &set, &traits, err);
	if (!ret && info)
		ret = identity_check(info, &traits, err);
	if (ret)
		return ret;
	ret = gates_choose(sandboxes_best_gate(all), &traits, sandbox->filtered | filtered, gates,
			   err);
	if (ret && info)
		return ret;
	sandbox->filtered |= filtered;
	if (info || memcmp(gates, sandbox->gates, sizeof(gates)) != 0) {
		gates_to_pairs(gates, &pairs);
		set.gates = strlist_of(&pairs);
		recorder_note(all->recorder, &set);
		recorder_flush(all->recorder);
		sandbox_refresh(sandbox);
		memcpy(sandbox->gates, gates, sizeof(gates));
		witness_require_last(sandbox);
		witness_update(sandbox);
	}
	return sandbox_tell_kernel(sandbox, err);
}

const char *sandbox_reason_to_end(const struct sandbox *sandbox)
{
	char events[128] = { 0 };

	if (sandbox->events_fd < 0) {
		AUTO(close) int fd = cgroup_open(sandbox->cgroup);
		bool gone = fd >= 0 ? cgroup_id(fd) != sandbox->cgroup_id : fd == -ENOENT;

		return gone ? "its cgroup was removed" : NULL;
	}
	if (pread(sandbox->events_fd, events, sizeof(events) - 1, 0) < 0)
		return errno == ENODEV ? "its cgroup was removed" : NULL;
	if (keyed_value(events, "populated") != 0)
		return NULL;
	if (sandbox->state == STATE_KILLED)
		return "it was killed";
	return sandbox->origin == ORIGIN_RUN ? "its last task ended" : NULL;
}

void sandbox_review(struct sandbox *sandbox)
{
	sandbox->over = sandbox_reason_to_end(sandbox);
	sandbox->all->any_over |= sandbox->over;
	if (sandbox->over)
		return;
	/* A task may have joined since the kill. */
	sandbox->killed = false;
	sandbox_refreeze(sandbox);
}

void sandbox_end(struct sandbox *sandbox, const char *reason, const char *by)
{
	struct sandboxes *all = sandbox->all;

	if (sandbox->cgroup_id) {
		usage_report_lost(sandbox);
		flows_sample(sandbox);
		usage_sample_last(sandbox);
	}
	recorder_note(all->recorder, &(struct event){ .kind = KIND_SANDBOX,
						      .op = OP_END,
						      .sandbox = sandbox->info,
						      .cgroup = sandbox->cgroup,
						      .by = by,
						      .reason = reason });
	/* An end that comes from the ring needs no flush: the next collector would read it again.
	 */
	if (!all->recorder->ring_time)
		recorder_flush(all->recorder);
	leases_forget(sandbox);
	if (sandbox->cgroup_id)
		tracer_forget(all->tracer, sandbox->cgroup_id);
	sandbox->state = STATE_RUNNING;
	sandbox->traits.enforcing = sandbox->lagging = false;
	sandbox->thaw_seq = 0;
	flows_forget(sandbox);
	snapshots_forget(sandbox);
	sandbox_enforce(sandbox);
	witness_remove(sandbox);
	if (sandbox->origin == ORIGIN_RUN && sandbox->cgroup_fd >= 0)
		cgroup_remove(sandbox->cgroup);
	sandbox_notify(sandbox, &(struct notice){ .type = NOTICE_END });
	sandbox_remove(sandbox);
}

void sandboxes_tend(struct sandboxes *all)
{
	TABLE_EACH(entry, &all->by_id) {
		struct sandbox *sandbox = entry->value;

		if (sandbox->events_fd < 0)
			sandbox_open_cgroup(sandbox, NULL);
		if (sandbox->frozen || sandbox_is_stopped(sandbox) ||
		    sandbox->state == STATE_KILLED || sandbox->events_fd < 0)
			sandbox_review(sandbox);
		if (sandbox->gates_kept && !awaits_answer(sandbox))
			sandbox_tell_kernel(sandbox, NULL);
		witness_update(sandbox);
	}
}
