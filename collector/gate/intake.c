#include "collector/gate/intake.h"

#include "collector/sandboxes/discovery.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/leases.h"
#include "collector/sandboxes/outcome.h"
#include "collector/sandboxes/usage.h"
#include "collector/tools/join.h"

#define STRETCH (16 << 10) /* of the ring, between two looks at the backlog and the journal */
#define CAUGHT_UP (64 << 10) /* the backlog at which slowed sandboxes go on */
#define BEHIND_FRACTION 4 /* of the ring */
#define SHARE (32 << 10) /* that a sandbox may use while the collector is behind */

static void on_call(void *context, struct traced *call)
{
	struct intake *intake = context;
	struct sandboxes *all = intake->sandboxes;
	struct sandbox *sandbox = sandbox_by_cgroup(all, call->cgroup_id);
	struct event *event = &call->event;
	int64_t wall_time = event->time;
	enum verdict verdict = VERDICT_DENY;

	all->recorder->ring_time = event->time += all->recorder->ahead;
	if (!sandbox) {
		discovery_adopt_unknown(all, call->cgroup_id);
		sandbox = sandbox_by_cgroup(all, call->cgroup_id);
	}
	if (sandbox && event->process) {
		if (!sandbox->resolvers_known)
			sandbox_learn_resolvers(sandbox, (pid_t)event->process->pid);
		if (event->kind == KIND_CONNECT && !event->net.ip)
			free(table_put(&intake->unix_callers, KEY(event->process->pid),
				       xstrdup(sandbox->info->id)));
	}
	if (event->gate) {
		if (sandbox)
			verdict = gate_decide(intake->gatekeeper, sandbox, call);
		event->time = wall_time;
		tracer_answer(all->tracer, call, verdict);
	} else if (sandbox) {
		gate_observe(intake->gatekeeper, sandbox, call);
		if (!sandbox->quarantine_checked)
			outcome_keep_quarantine(sandbox);
	}

	if (!intake->behind || !sandbox || sandbox->lagging || !sandbox->traits.enforcing)
		return;
	sandbox->burst += call->size;
	intake->slowed_any = true;
	if (sandbox->burst > SHARE) {
		sandbox->lagging = true;
		sandbox_enforce(sandbox);
	}
}

static void on_appeared(void *context, uint64_t cgroup_id, const char *path, UNUSED size_t pattern,
			int64_t time)
{
	struct sandboxes *all = ((struct intake *)context)->sandboxes;

	all->recorder->ring_time = time + all->recorder->ahead;
	discovery_appeared(all, cgroup_id, path);
}

static void on_removed(void *context, uint64_t cgroup_id, int64_t time)
{
	struct sandboxes *all = ((struct intake *)context)->sandboxes;
	struct sandbox *sandbox = sandbox_by_cgroup(all, cgroup_id);

	all->recorder->ring_time = time + all->recorder->ahead;
	if (sandbox)
		sandbox_end(sandbox, "its cgroup was removed", NULL);
	else
		tracer_forget(all->tracer, cgroup_id);
}

static void on_forked(void *context, uint64_t cgroup_id, const char *parent_id,
		      const char *child_id)
{
	struct sandbox *sandbox =
		sandbox_by_cgroup(((struct intake *)context)->sandboxes, cgroup_id);

	if (sandbox)
		join_fork(sandbox, parent_id, child_id);
}

static void on_connection(void *context, const struct traced_connection *traced)
{
	struct intake *intake = context;
	struct sandboxes *all = intake->sandboxes;
	struct sandbox *sandbox = sandbox_by_cgroup(all, traced->connection.cgroup_id);

	all->recorder->ring_time = traced->time + all->recorder->ahead;
	if (sandbox)
		egress_take(intake->egress, sandbox, traced);
}

void intake_listen(struct intake *intake)
{
	const struct sandboxes *all = intake->sandboxes;

	if (all->recorder->failing)
		loop_forget(all->loop, tracer_fd(all->tracer));
	else
		loop_watch(all->loop, tracer_fd(all->tracer), EPOLLIN, NULL, NULL);
}

static uint64_t backlog(const struct tracer *tracer)
{
	return tracer_produced(tracer) - tracer_consumed(tracer);
}

static bool drain(struct intake *intake, bool always)
{
	const struct tracer_sink sink = { intake,     on_call,	 on_appeared,
					  on_removed, on_forked, on_connection };
	struct sandboxes *all = intake->sandboxes;
	struct tracer *tracer = all->tracer;

	leases_prepare(all);

	uint64_t start = tracer_consumed(tracer), until = tracer_produced(tracer);

	for (uint64_t at = start; always || !all->recorder->failing;) {
		intake->behind = backlog(tracer) > tracer_ring_size(tracer) / BEHIND_FRACTION;
		tracer_drain(tracer, MIN(until, at + STRETCH), &sink);
		at = tracer_consumed(tracer);
		if (at >= until)
			break;
		recorder_poll(all->recorder, clock_monotonic_ns());
	}
	all->recorder->ring_time = 0;
	if (tracer_consumed(tracer) >= until)
		leases_renew(all);
	if (tracer_lost_any(tracer))
		TABLE_EACH(entry, &all->by_id)
			usage_report_lost(entry->value);
	if (intake->slowed_any && backlog(tracer) < CAUGHT_UP) {
		intake->slowed_any = false;
		TABLE_EACH(entry, &all->by_id) {
			struct sandbox *sandbox = entry->value;

			sandbox->burst = 0;
			sandbox->lagging = false;
			sandbox_enforce(sandbox);
		}
	}
	return until > start;
}

bool intake_drain(struct intake *intake)
{
	return drain(intake, false);
}

bool intake_drain_always(struct intake *intake)
{
	return drain(intake, true);
}
