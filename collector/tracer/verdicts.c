/* Calls that wait at a gate: completing those of the seccomp gate, and answering the kernel. */
#include <signal.h>

#include "collector/tracer/state.h"
#include "common/linux/process.h"

#define MAY_BE_STOPPED_NS NS_PER_SEC

static uint64_t digest_bytes(const struct shared_state *shared, const char *data, size_t len)
{
	uint64_t digest = shared->secret[0] ^ len;

	for (size_t at = 0; at < len; at += DIGEST_WORDS * sizeof(uint64_t)) {
		uint64_t block[DIGEST_WORDS] = { 0 };

		memcpy(block, data + at, MIN(len - at, sizeof(block)));
		for (size_t i = 0; i < DIGEST_WORDS; i++)
			digest = digest_word(shared->secret, digest, block[i]);
	}
	return digest;
}

/* The ring has been read, so the table is right about a process unless a record was lost. */
static struct proc *process_known(struct tracer *tracer, struct enrolment *enrolment, uint32_t pid)
{
	struct proc *proc = table_get(&enrolment->processes, KEY(pid));

	return proc && !proc->gone_at && !tracer->shared->stale_any ? proc : NULL;
}

static struct proc *thread_process(struct tracer *tracer, struct enrolment *enrolment, uint32_t tid)
{
	struct proc *proc = process_known(tracer, enrolment, tid);
	struct process_stat status;

	if (proc)
		return proc;
	int64_t pid = process_status((pid_t)tid, "Tgid:");

	proc = pid > 0 ? process_known(tracer, enrolment, pid) : NULL;
	if (proc || pid <= 0 || process_stat((pid_t)pid, &status) < 0)
		return proc;
	proc = proc_find(&enrolment->processes, task_id_of(&status));
	if (proc)
		return proc;
	tracer->sweep_due = true;
	return proc_discover(&tracer->source, &enrolment->processes, task_id_of(&status));
}

static void expect_exec(struct tracer *tracer, const struct traced *traced)
{
	const struct process *exec = traced->event.process;
	struct gated_thread *expected = &tracer->last.expected;

	expected->expectation = traced->exec.predicted ? EXPECT_EXACT : EXPECT_INTERPRETED;
	expected->identity = (struct identity){
		.inode = traced->exec.inode,
		.device = traced->exec.major << DEVICE_MINOR_BITS | traced->exec.minor,
		.argv_len = traced->exec.argv_len,
	};
	expected->argv_digest =
		digest_bytes(tracer->shared, exec->argv.data, MIN(exec->argv.len, ARGV_DIGESTED));
	if (exec->exe)
		expected->exe_digest =
			digest_bytes(tracer->shared, exec->exe, strlen(exec->exe) + 1);
}

static void expect_address(struct tracer *tracer, const struct enrolment *enrolment,
			   const struct proc *proc, struct event *event)
{
	struct address address = { .port = event->net.port.value };

	if (!ip_parse(event->net.ip, address.ip))
		return;
	event->net.ip = ip_format(address.ip, tracer->decoder.ip);
	event->net.host = hosts_name(&enrolment->hosts, address.ip, proc->pid);
	if (event->net.host)
		event->net.named_by = NAMED_BY_DNS;
	tracer->last.expected.allowed = digest_address(tracer->shared->secret, &address);
}

int tracer_complete(struct tracer *tracer, struct traced *traced)
{
	struct enrolment *enrolment = enrolment_find(tracer, traced->cgroup_id);
	struct proc *proc = enrolment ? thread_process(tracer, enrolment, traced->tid) : NULL;
	struct event *event = &traced->event;

	if (!proc)
		return -ESRCH;
	tracer->last.expected = (struct gated_thread){ .pid = proc->pid, .start = proc->start };
	event->gate = GATE_SECCOMP;
	event->thread = traced->tid;
	if (!event->time)
		event->time = clock_wall_ns();
	if (event->kind == KIND_EXEC && event->process) {
		struct sandbox_tables tables = { .source = &tracer->source,
						 .processes = &enrolment->processes };
		struct process exec = *event->process;

		exec.pipe.in = process_pipe((pid_t)traced->tid, STDIN_FILENO);
		exec.pipe.out = process_pipe((pid_t)traced->tid, STDOUT_FILENO);
		expect_exec(tracer, traced);
		decode_asked_exec(&tracer->decoder, &tables, proc, &exec,
				  traced->exec.argv_len > ARGV_MAX ? CUT_ARGV : 0, traced);
		names_complete(&tracer->namer, &enrolment->names, event, false);
		return 0;
	}
	if (event->net.peer.pid)
		decode_peer(&tracer->decoder, &enrolment->processes,
			    (struct task_id){ .pid = event->net.peer.pid }, event);
	if (event->kind == KIND_CONNECT && event->net.ip)
		expect_address(tracer, enrolment, proc, event);
	event->process = &proc->view;

	bool whole = names_complete(&tracer->namer, &enrolment->names, event, false);

	decode_cut(&tracer->decoder, proc_cut(proc) | (whole ? 0 : CUT_NAMES), event);
	return 0;
}

/* The thread sleeps in its notification, so the kernel does not write its entry meanwhile. */
static int expectation_store(struct tracer *tracer, uint32_t tid)
{
	struct gated_thread *expected = &tracer->last.expected, before;

	if (!expected->allowed && !expected->expectation)
		return 0;
	/* A call that the cgroup hook has restarted keeps the verdicts that it has. */
	if (expected->allowed && bpf_map_lookup_elem(tracer->maps.threads, &tid, &before) == 0 &&
	    before.start == expected->start)
		expected->serial = before.serial;
	return bpf_map_update_elem(tracer->maps.threads, &tid, expected, BPF_ANY);
}

/* The flag stays set until the thread runs again, so a SIGCONT that came too early is sent again.
 */
static void thread_resume_stopped(struct tracer *tracer, uint32_t tid)
{
	struct gated_thread thread;

	if (bpf_map_lookup_elem(tracer->maps.threads, &tid, &thread) < 0 || !thread.pid ||
	    thread.pid & PID_FOREIGN)
		return;
	if (kill((pid_t)thread.pid, 0) < 0 && errno == ESRCH)
		bpf_map_delete_elem(tracer->maps.threads, &tid);
	else if (thread.stopped)
		tgkill((pid_t)thread.pid, (pid_t)tid, SIGCONT);
}

void threads_resume_stopped(struct tracer *tracer)
{
	AUTO(free) uint32_t *tids = NULL;
	size_t count = 0;

	/* A walk starts again when its key is deleted under it. */
	for (uint32_t tid; count < (size_t)THREADS_MAX * 2 &&
			   bpf_map_get_next_key(tracer->maps.threads,
						count ? &tids[count - 1] : NULL, &tid) == 0;)
		*ARRAY_PUSH(tids, count) = tid;
	for (size_t i = 0; i < count; i++)
		thread_resume_stopped(tracer, tids[i]);
}

static int argv_list(struct tracer *tracer, const struct exec_identity *exec)
{
	const struct buf *argv = &tracer->decoder.argv;
	uint64_t digest = digest_bytes(tracer->shared, argv->data, MIN(argv->len, ARGV_DIGESTED));
	struct call_key key =
		exec->predicted ? argv_key(tracer->last.key, digest, exec->argv_len > ARGV_MAX) :
				  argv_key(tracer->last.key, 0, false);

	return bpf_map_update_elem(tracer->maps.calls, &key, &digest, BPF_ANY);
}

int tracer_answer(struct tracer *tracer, const struct traced *traced, enum verdict verdict)
{
	const struct call_key *key = &tracer->last.key;
	uint64_t value = call_value(key, verdict == VERDICT_ALLOW ? CALL_ALLOWED : CALL_DENIED);
	int code;

	/* If this fails the connection is only treated more strictly. */
	if (verdict == VERDICT_ALLOW && traced->event.kind == KIND_CONNECT && !traced->sending)
		admission_store(tracer, traced);
	if (traced->event.gate == GATE_SECCOMP)
		return verdict == VERDICT_ALLOW ? expectation_store(tracer, traced->tid) : 0;
	if (verdict == VERDICT_ALLOW && traced->event.kind == KIND_EXEC) {
		code = argv_list(tracer, &traced->exec);
		if (code)
			return code;
	}
	if (verdict == VERDICT_HOLD)
		code = bpf_map_delete_elem(tracer->maps.calls, key);
	else
		code = bpf_map_update_elem(tracer->maps.calls, key, &value, BPF_ANY);
	if (clock_wall_ns() - traced->event.time > MAY_BE_STOPPED_NS)
		thread_resume_stopped(tracer, key->tid);
	return code == -ENOENT ? 0 : code;
}
