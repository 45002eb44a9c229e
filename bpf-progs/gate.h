/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Holding a call from a program that cannot sleep. The gate puts an ask in the ring and fails the
 * call with ERESTARTNOINTR, so that it runs again and again until its verdict is in the calls map
 * or its cgroup is frozen. The kernel restarts a call only on its way to look for signals, so the
 * thread is sent that way by an empty piece of task work, or else by SIGSTOP and SIGCONT.
 *
 * A gate does:
 *
 *	struct scratch *s = ask_begin(index, RECORD_OPEN, BY_LSM);
 *	if (!s)
 *		return gate_errno(GATE_WAIT);
 *	put_file(s, PART_PATH, file);
 *	return gate_errno(ask_finish(s));
 *
 * but only within a system call of the table, whose completion forgets the verdicts.
 */
#pragma once

#include "bpf-progs/arch.h"
#include "bpf-progs/record.h"

#define STOP_AFTER_NS 2000000000ULL
#define PAUSE_NS 500000000ULL /* between two tries: the thread was frozen or stopped */
#define SIGNAL_TRIES 8

enum gate_state {
	GATE_PASS,
	GATE_REFUSE,
	GATE_WAIT,
	GATE_UNASKED,
};

struct restart_work {
	struct bpf_task_work work;
};

MAP(restart_works, HASH, __u32, struct restart_work, THREADS_MAX, BPF_F_NO_PREALLOC);

/* The system call that the current task is in, if the gates can restart it; else SYS_NONE. */
static __always_inline enum syscall restartable_call(void)
{
	if (bpf_get_current_task_btf()->flags & PF_IO_WORKER)
		return SYS_NONE;
	return syscall_of(current_regs());
}

/* The entry of a thread of this task's process. */
static __always_inline struct gated_thread *thread_find(struct task_struct *task, __u32 tid)
{
	struct gated_thread *thread = bpf_map_lookup_elem(&threads, &tid);

	return thread && thread->start == task_start(task) ? thread : NULL;
}

/* The current thread's entry, made if need be. */
static __always_inline struct gated_thread *thread_get(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tid = task_tid(task);
	struct gated_thread *thread = thread_find(task, tid);

	if (!thread) {
		static const struct gated_thread blank;

		bpf_map_update_elem(&threads, &tid, &blank, BPF_ANY);
		thread = bpf_map_lookup_elem(&threads, &tid);
		if (!thread)
			return NULL;
		thread->start = task_start(task);
		thread->pid = task_pid(task);
	}
	if (!thread->serial)
		thread->serial = bpf_ktime_get_ns();
	return thread;
}

/* A system call has completed or its thread has ended: its verdicts are void. */
static __always_inline void thread_forget(__u32 tid)
{
	if (!bpf_map_lookup_elem(&threads, &tid))
		return;
	bpf_map_delete_elem(&threads, &tid);
	if (settings.task_work)
		bpf_map_delete_elem(&restart_works, &tid);
}

static __always_inline struct call_key call_key_of(const struct gated_thread *thread, __u64 action)
{
	struct shared_state *shared = shared_state_get();

	return (struct call_key){
		.serial = thread->serial,
		.action = action,
		.tid = task_tid(bpf_get_current_task_btf()),
		.generation = shared ? ONCE(shared->generation) : 0,
	};
}

/* Where an action of the current system call stands. */
__noinline int gate_state(__u64 action)
{
	struct gated_thread *thread = thread_get();

	if (!thread)
		return GATE_WAIT;
	thread->stopped = false;
	if (thread->allowed == action)
		return GATE_PASS;
	struct call_key key = call_key_of(thread, action);
	__u64 *found = bpf_map_lookup_elem(&calls, &key);

	if (!found)
		return GATE_UNASKED;
	__u64 value = ONCE(*found);

	if (value == call_value(&key, CALL_ALLOWED))
		return GATE_PASS;
	return value == call_value(&key, CALL_DENIED) ? GATE_REFUSE : GATE_WAIT;
}

/* Sends the record as the question about an action. If it finds no room, the next try asks. */
__noinline int ask_send(struct scratch *s, __u64 action)
{
	struct gated_thread *thread = thread_get();

	if (!s || !thread)
		return -EINVAL;
	struct call_key key = call_key_of(thread, action);
	__u64 value = call_value(&key, CALL_ASKED);

	if (bpf_map_update_elem(&calls, &key, &value, BPF_NOEXIST))
		return -EEXIST;
	PUT_STRUCT(s, PART_ASK, key);
	if (record_send(s, true))
		bpf_map_delete_elem(&calls, &key);
	return 0;
}

/* NULL if no buffer is free, and the call must wait. */
static __always_inline struct scratch *ask_begin(int index, enum record_type type, __u8 gate)
{
	struct scratch *s = record_claim(index, type, true);

	if (!s)
		return NULL;
	record_set_task(s, bpf_get_current_task_btf());
	s->record.gate = gate;
	return s;
}

static __always_inline void expect_listed(__u64 action)
{
	struct gated_thread *thread = thread_get();

	if (thread) {
		thread->expectation = EXPECT_LISTED;
		thread->argv_digest = action;
	}
}

/* Asks about the action that the record describes, unless that was done. Releases the buffer. */
__noinline int ask_finish(struct scratch *s)
{
	struct shared_state *shared = shared_state_get();

	if (!s || !shared)
		return GATE_WAIT;
	struct record *record = &s->record;
	__u64 head = (__u64)record->flags << 32 | record->detail << 8 | record->type;

	digest_span(s, (struct span){ .address = (__u64)s->bytes, .len = record->parts });
	s->digest = digest_word(shared->secret, digest_word(shared->secret, s->digest, head),
				record->value);
	s->digesting = s->argv;
	digest_more(s);

	__u64 action = s->digest | 1;
	int state = gate_state(action);

	if (state == GATE_UNASKED)
		ask_send(s, action);
	if (state == GATE_PASS && record->type == RECORD_EXEC)
		expect_listed(action);
	scratch_release(s);
	return state;
}

/* What a gate's hook returns in that state. */
__noinline int gate_errno(int state)
{
	if (state == GATE_PASS)
		return 0;
	if (state == GATE_REFUSE)
		return -EPERM;
	struct gated_thread *thread = thread_get();
	__u64 now = bpf_ktime_get_ns();

	if (!thread)
		return -EAGAIN;
	if (now - thread->last_try > PAUSE_NS)
		thread->waiting_since = now;
	thread->last_try = now;
	thread->restarting = true;
	return -ERESTARTNOINTR;
}

/* The kernel takes one such signal at a time on each CPU. */
static __always_inline bool signal_self(int signal)
{
	for (int i = 0; i < SIGNAL_TRIES; i++)
		if (!bpf_send_signal_thread(signal))
			return true;
	return false;
}

static int restart_work_done(struct bpf_map *map, void *key, void *value)
{
	return 0;
}

static __always_inline bool restart_by_task_work(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tid = task_tid(task);
	struct restart_work *entry = bpf_map_lookup_elem(&restart_works, &tid);

	if (!entry) {
		struct restart_work fresh = { 0 };

		bpf_map_update_elem(&restart_works, &tid, &fresh, BPF_NOEXIST);
		entry = bpf_map_lookup_elem(&restart_works, &tid);
	}
	return entry && !bpf_task_work_schedule_signal(task, &entry->work, &restart_works,
						       restart_work_done);
}

/*
 * At the end of a system call that returns the restart code. A thread that has long had no answer
 * stays stopped, so that a sandbox without a collector does not spin.
 */
__noinline int gate_force_restart(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct gated_thread *thread = thread_find(task, task_tid(task));

	if (!thread || !thread->restarting)
		return 0;
	thread->restarting = false;
	bool stay_stopped = thread->last_try - thread->waiting_since > STOP_AFTER_NS &&
			    !(thread->pid & PID_FOREIGN);

	if (!stay_stopped && settings.task_work && restart_by_task_work())
		return 0;
	if (signal_self(SIGSTOP) && (stay_stopped || !signal_self(SIGCONT))) {
		thread->last_try = 0;
		thread->stopped = true;
	}
	return 0;
}
