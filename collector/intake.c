#include "collector/gate/calls.h"
#include "collector/parts.h"
#include "collector/sandboxes/discovery.h"

#define STRETCH (64 << 10) /* of the ring, between two looks at the backlog and the journal */
#define BEHIND_FRACTION 4 /* of the ring */
#define HELD_FRACTION 8
#define SHARE (32 << 10) /* that a sandbox may use while the collector is behind */

static void on_call(void *context, struct traced *traced)
{
	struct collector *collector = context;
	struct sandbox *sandbox = sandbox_by_cgroup(collector, traced->cgroup_id);

	collector->recorder.clock = traced->event.time;
	if (sandbox && !sandbox->resolvers_known && traced->event.process)
		sandbox_learn_resolvers(sandbox, (pid_t)traced->event.process->pid);
	if (traced->event.gate)
		tracer_answer(collector->tracer, traced, call_decide(collector, sandbox, traced));
	else if (sandbox)
		call_observe(collector, sandbox, traced);
	if (!collector->intake.behind || !sandbox || sandbox->lagging || !sandbox->traits.enforcing)
		return;
	sandbox->burst += traced->size;
	collector->intake.slowed_any = true;
	if (sandbox->burst > SHARE) {
		sandbox->lagging = true;
		sandbox_enforce(sandbox);
	}
}

static void on_appeared(void *context, uint64_t cgroup_id, const char *path, UNUSED size_t pattern,
			int64_t time)
{
	struct collector *collector = context;

	collector->recorder.clock = time;
	discovery_appeared(collector, cgroup_id, path);
}

static void on_removed(void *context, uint64_t cgroup_id, int64_t time)
{
	struct collector *collector = context;
	struct sandbox *sandbox = sandbox_by_cgroup(collector, cgroup_id);

	collector->recorder.clock = time;
	if (sandbox)
		sandbox_end(sandbox, "its cgroup was removed", NULL);
	else
		tracer_forget(collector->tracer, cgroup_id);
}

void intake_listen(struct collector *collector)
{
	if (collector->recorder.failing)
		loop_forget(&collector->loop, tracer_fd(collector->tracer));
	else
		loop_watch(&collector->loop, tracer_fd(collector->tracer), EPOLLIN, NULL, NULL);
}

void intake_start(struct collector *collector)
{
	struct journal_mark mark = journal_last_mark(collector->recorder.journal);

	if (mark.ring == tracer_ring_id(collector->tracer))
		tracer_skip(collector->tracer, mark.position);
	intake_release(collector);
	intake_listen(collector);
}

bool intake_holds_space(const struct collector *collector)
{
	return tracer_consumed(collector->tracer) - collector->intake.released >
	       tracer_ring_size(collector->tracer) / HELD_FRACTION;
}

void intake_release(struct collector *collector)
{
	collector->intake.released = tracer_consumed(collector->tracer);
	tracer_release(collector->tracer, collector->intake.released);
}

static uint64_t backlog(const struct collector *collector)
{
	return tracer_produced(collector->tracer) - tracer_consumed(collector->tracer);
}

static void catch_up_end(struct collector *collector)
{
	collector->intake.slowed_any = false;
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		struct sandbox *sandbox = entry->value;

		sandbox->burst = 0;
		sandbox->lagging = false;
		sandbox_enforce(sandbox);
	}
}

static bool drain(struct collector *collector, bool always)
{
	const struct tracer_sink sink = { collector, on_call, on_appeared, on_removed };
	struct intake *intake = &collector->intake;
	struct tracer *tracer = collector->tracer;
	uint64_t start = tracer_consumed(tracer), until = tracer_produced(tracer);

	if (intake->draining)
		return false;
	intake->draining = true;
	for (uint64_t at = start; always || !collector->recorder.failing;) {
		intake->behind = backlog(collector) > tracer_ring_size(tracer) / BEHIND_FRACTION;
		tracer_drain(tracer, MIN(until, at + STRETCH), &sink);
		at = tracer_consumed(tracer);
		if (at >= until)
			break;
		recorder_poll(collector, clock_monotonic_ns());
	}
	collector->recorder.clock = 0;
	intake->draining = false;
	if (tracer_lost_any(tracer))
		TABLE_EACH(entry, &collector->sandboxes.by_id)
			sandbox_report_lost(entry->value);
	if (intake->slowed_any && backlog(collector) < STRETCH)
		catch_up_end(collector);
	return until > start;
}

bool intake_drain(struct collector *collector)
{
	return drain(collector, false);
}

bool intake_drain_always(struct collector *collector)
{
	return drain(collector, true);
}
