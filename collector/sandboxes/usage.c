/* What is counted rather than traced: a sandbox's usage, and the records that it lost. */
#include "collector/host.h"
#include "collector/parts.h"
#include "collector/sandboxes/outcome.h"
#include "common/linux/cgroup.h"

static void totals_read(const struct sandbox *sandbox, struct usage *usage)
{
	int64_t cpu_us = cgroup_read(sandbox->cgroup_fd, "cpu.stat", "usage_usec");
	struct tracer_counts counts;

	if (cpu_us >= 0)
		usage->cpu_us = cpu_us;
	if (!tracer_counts(sandbox->collector->tracer, sandbox->cgroup_id, &counts)) {
		usage->sent_bytes = (int64_t)counts.sent_bytes;
		usage->received_bytes = (int64_t)counts.received_bytes;
	}
}

static void task_count(UNUSED pid_t pid, void *context)
{
	((struct usage *)context)->tasks++;
}

static void resident_add(pid_t pid, void *context)
{
	int64_t kib = process_status(pid, "VmRSS:");

	((struct usage *)context)->memory_bytes += MAX(kib, 0) * 1024;
}

/* Without the controllers, as beside cgroup v1, the tasks are counted one by one. */
static void levels_read(const struct sandbox *sandbox, struct usage *usage)
{
	usage->memory_bytes = cgroup_read(sandbox->cgroup_fd, "memory.current", NULL);
	usage->tasks = cgroup_read(sandbox->cgroup_fd, "pids.current", NULL);
	if (usage->memory_bytes < 0) {
		usage->memory_bytes = 0;
		cgroup_each_task(sandbox->cgroup_fd, false, resident_add, usage);
	}
	if (usage->tasks < 0) {
		usage->tasks = 0;
		cgroup_each_task(sandbox->cgroup_fd, true, task_count, usage);
	}
}

void usage_reset(struct sandbox *sandbox)
{
	if (!sandbox->dormant)
		totals_read(sandbox, &sandbox->usage);
}

void usage_sample(struct sandbox *sandbox)
{
	struct record record = { .event.kind = KIND_USAGE };
	struct usage before = sandbox->usage, now = before;
	int64_t cpu_ms;

	totals_read(sandbox, &now);
	cpu_ms = now.cpu_us / 1000 - before.cpu_us / 1000;
	/* An idle sandbox gets no record, after its first. */
	if (sandbox->dormant || (before.sampled && !cpu_ms && now.sent_bytes == before.sent_bytes &&
				 now.received_bytes == before.received_bytes))
		return;
	levels_read(sandbox, &now);
	now.sampled = true;
	sandbox->usage = now;
	record.event.usage.cpu_ms = OPT(cpu_ms);
	record.event.usage.sent_bytes = OPT(now.sent_bytes - before.sent_bytes);
	record.event.usage.received_bytes = OPT(now.received_bytes - before.received_bytes);
	record.event.usage.memory_bytes = OPT(now.memory_bytes);
	record.event.usage.tasks = OPT(now.tasks);
	outcome_record(sandbox, &record.event, record.id);
}

void sandbox_report_lost(struct sandbox *sandbox)
{
	struct collector *collector = sandbox->collector;
	struct tracer_counts counts;

	if (tracer_counts(collector->tracer, sandbox->cgroup_id, &counts) || !counts.lost)
		return;
	recorder_note(collector, &(struct event){ .kind = KIND_GAP,
						  .op = OP_LOST,
						  .sandbox = sandbox->info,
						  .count = (int64_t)counts.lost,
						  .reason = "the kernel's ring was full" });
	recorder_flush(collector);
	tracer_ack_lost(collector->tracer, sandbox->cgroup_id, counts.lost);
	collector->intake.lost += counts.lost;
}
