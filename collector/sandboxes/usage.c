#include "collector/sandboxes/usage.h"

#include "collector/egress/flows.h"
#include "collector/sandboxes/outcome.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"

struct usage_sample {
	uint64_t cgroup_id;
	char *cgroup;
	struct usage usage; /* the last, and then the new */
};

static void task_count(UNUSED pid_t pid, void *context)
{
	((struct usage *)context)->tasks++;
}

static void resident_add(pid_t pid, void *context)
{
	int64_t kib = process_status(pid, "VmRSS:");

	((struct usage *)context)->memory_bytes += MAX(kib, 0) * 1024;
}

static void cgroup_usage_read(int cgroup_fd, struct usage *usage)
{
	int64_t cpu_us = cgroup_read(cgroup_fd, "cpu.stat", "usage_usec");

	/* The levels of a sandbox that has not run are as they were. */
	if (usage->sampled && cpu_us / 1000 == usage->cpu_us / 1000)
		return;
	usage->cpu_us = MAX(usage->cpu_us, cpu_us);
	usage->memory_bytes = cgroup_read(cgroup_fd, "memory.current", NULL);
	usage->tasks = cgroup_read(cgroup_fd, "pids.current", NULL);
	/* Without the controllers, as beside cgroup v1, the tasks are counted one by one. */
	if (usage->memory_bytes < 0) {
		usage->memory_bytes = 0;
		cgroup_each_task(cgroup_fd, false, resident_add, usage);
	}
	if (usage->tasks < 0) {
		usage->tasks = 0;
		cgroup_each_task(cgroup_fd, true, task_count, usage);
	}
}

static void traffic_read(const struct sandbox *sandbox, struct usage *usage)
{
	struct tracer_counts counts;

	if (tracer_counts(sandbox->all->tracer, sandbox->cgroup_id, &counts))
		return;
	usage->sent_bytes = (int64_t)counts.sent_bytes;
	usage->received_bytes = (int64_t)counts.received_bytes;
}

void usage_reset(struct sandbox *sandbox)
{
	if (sandbox->dormant)
		return;
	sandbox->usage.cpu_us = MAX(cgroup_read(sandbox->cgroup_fd, "cpu.stat", "usage_usec"), 0);
	traffic_read(sandbox, &sandbox->usage);
}

static void usage_record(struct sandbox *sandbox, struct usage now, int64_t unsent)
{
	struct event record = { .kind = KIND_USAGE };
	struct usage before = sandbox->usage;
	AUTO(free) char *sent_to = flows_take_busiest(sandbox);

	traffic_read(sandbox, &now);
	record.usage.cpu_ms = OPT(now.cpu_us / 1000 - before.cpu_us / 1000);
	record.usage.sent_bytes = OPT(now.sent_bytes - before.sent_bytes + unsent);
	record.usage.received_bytes = OPT(now.received_bytes - before.received_bytes);
	record.usage.memory_bytes = OPT(now.memory_bytes);
	record.usage.tasks = OPT(now.tasks);
	record.usage.sent_to = sent_to;
	/* An idle sandbox gets no record, after its first. */
	if (before.sampled && !record.usage.cpu_ms.value && !record.usage.sent_bytes.value &&
	    !record.usage.received_bytes.value)
		return;
	now.sampled = true;
	sandbox->usage = now;
	outcome_record(sandbox, &record, NULL);
}

void usage_sample_last(struct sandbox *sandbox)
{
	struct usage now = sandbox->usage;

	if (sandbox->dormant)
		return;
	cgroup_usage_read(sandbox->cgroup_fd, &now);
	/* No later record could count what the kernel still sends for its closed sockets. */
	usage_record(sandbox, now, flows_unsent(sandbox));
}

static void round_read(void *context)
{
	struct usage_round *round = context;

	for (size_t i = 0; i < round->count; i++) {
		AUTO(close) int fd = cgroup_open(round->samples[i].cgroup);

		if (fd >= 0)
			cgroup_usage_read(fd, &round->samples[i].usage);
	}
}

static void round_record(void *context)
{
	struct usage_round *round = context;
	bool recording = !round->job.abandoned && !round->all->recorder->failing;

	for (size_t i = 0; i < round->count; i++) {
		struct sandbox *sandbox =
			sandbox_by_cgroup(round->all, round->samples[i].cgroup_id);

		if (recording && sandbox && !sandbox->dormant) {
			flows_sample(sandbox);
			usage_record(sandbox, round->samples[i].usage, 0);
		}
		free(round->samples[i].cgroup);
	}
	free(MOVE(round->samples));
	round->count = 0;
}

void usage_round_start(struct usage_round *round, struct sandboxes *all, struct jobs *jobs)
{
	if (round->samples)
		return;
	*round = (struct usage_round){
		.job = { .work = round_read, .done = round_record, .context = round }, .all = all
	};
	TABLE_EACH(entry, &all->by_id) {
		const struct sandbox *sandbox = entry->value;

		if (!sandbox->dormant)
			*ARRAY_PUSH(round->samples, round->count) =
				(struct usage_sample){ sandbox->cgroup_id, xstrdup(sandbox->cgroup),
						       sandbox->usage };
	}
	if (round->samples)
		jobs_add(jobs, &round->job);
}

void usage_report_lost(struct sandbox *sandbox)
{
	struct sandboxes *all = sandbox->all;
	struct tracer_counts counts;

	if (tracer_counts(all->tracer, sandbox->cgroup_id, &counts) || !counts.lost)
		return;
	recorder_note(all->recorder, &(struct event){ .kind = KIND_GAP,
						      .op = OP_LOST,
						      .sandbox = sandbox->info,
						      .count = (int64_t)counts.lost,
						      .reason = "the kernel's ring was full" });
	recorder_flush(all->recorder);
	tracer_ack_lost(all->tracer, sandbox->cgroup_id, counts.lost);
	all->lost += counts.lost;
}
