/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Making a record and putting it in the ring.
 *
 * A record is built in a scratch buffer, claimed from a pool: most of our programs can be
 * preempted, so a buffer for each CPU would not do. Asks have their own part of the pool, for
 * they can try again and a trace cannot. Whoever claims a buffer calls scratch_release().
 *
 * Larger functions are global, which the verifier checks once and not at every call. Linux 6.12
 * and older allow eight frames and 512 bytes of stack in all.
 */
#pragma once

#include "bpf-progs/lease.h"
#include "bpf-progs/scope.h"
#include "bpf-progs/syscalls.h"

#define NAME_BYTES 256
#define SHORT_ARGV_BYTES (8 << 10)
#define MEDIUM_ARGV_BYTES (32 << 10)
#define WALK_AT (PARTS_BYTES + PATH_BYTES + 8) /* where in bytes a path is put together */

struct scratch {
	__u32 busy;
	__s32 slot;
	__u64 news; /* what the record adds to the lease's epoch */
	/* What an lsm hook leaves for the end of its call, so that the path is walked only once. */
	struct {
		__u64 left_by, found_from; /* see task_stay(); a claim moves one to the other */
		__u64 dentry, mount;
		__u32 parts, type, is_quiet;
	} left;
	struct syscall_args args;
	struct {
		__u64 dentry, mount, root_dentry, root_mount;
		__u32 at, flags;
		__u64 base; /* a dentry; base_at is set to where the path below it starts */
		__u64 base_at;
	} walk;
	struct {
		__u32 at, other_at, differs, unused;
	} text; /* positions in bytes, while a string is parsed or two are compared */
	struct scan {
		__u32 at, end, state, marks;
		__u32 length; /* of the texts that have been fed as one */
		__u32 bits; /* the result so far */
		__u32 unless; /* the filter's, if the text is a path */
		__u32 part, joined;
		__u32 links, below_link;
		__u64 digest, link;
	} scan; /* a path on its way through the sandbox's filter */
	struct alias {
		__u64 file_system, namespace, own, dentry, mask, at, found, parts;
	} alias; /* its search for another name of a file */
	/* Memory to be sent after the parts. */
	struct span {
		__u64 address;
		__u32 len;
		__u32 user;
	} argv, digesting;
	__u64 digest, block[DIGEST_WORDS];
	struct record record;
	__u8 bytes[WALK_AT + PATH_BYTES + NAME_BYTES];
};

MAP(own_scratch, ARRAY, __u32, struct scratch, 1, 0); /* sized at load */

struct scratch_search {
	__u32 first, count, offset;
	int found;
};

static __always_inline bool scratch_try(__u32 index)
{
	struct scratch *s = array_at(&own_scratch, index);

	return s && !__sync_val_compare_and_swap(&s->busy, 0, 1);
}

static long scratch_search_step(__u64 step, struct scratch_search *search)
{
	__u32 index = search->first + (search->offset + (__u32)step) % search->count;

	if (!scratch_try(index))
		return 0;
	search->found = index;
	return 1;
}

__noinline int scratch_find(int for_ask)
{
	__u32 for_traces = settings.cpus * SCRATCH_PER_CPU + SCRATCH_SPARE;
	struct scratch_search search = {
		.first = for_ask ? for_traces : 0,
		.count = for_ask ? SCRATCH_FOR_ASKS : for_traces,
		.offset = bpf_get_smp_processor_id() * SCRATCH_PER_CPU,
		.found = -1,
	};

	if (!for_ask && scratch_try(search.offset))
		return search.offset;
	bpf_loop(search.count, scratch_search_step, &search, 0);
	return search.found;
}

static __always_inline void scratch_release(struct scratch *s)
{
	barrier();
	__sync_lock_test_and_set(&s->busy, 0);
}

__noinline int count_loss(int index, int type)
{
	struct slot *slot = slot_at(index);
	struct shared_state *shared = shared_state_get();

	if (!slot || !shared)
		return 0;
	shared->stale_any = true;
	if (type >= RECORD_EXEC && type != RECORD_INTERRUPTED) {
		__sync_fetch_and_add(&slot->lost, 1);
		shared->lost_any = true;
	}
	return 0;
}

/* Starts another record in the same buffer, about the same task. */
static __always_inline void record_restart(struct scratch *s, enum record_type type)
{
	s->record.type = type;
	s->record.parts = 0;
	s->record.flags = 0;
	s->news = NEWS_NOTICED;
	s->argv.len = 0;
}

/* Claims a buffer and starts a record whose task is not set yet. NULL if no buffer is free. */
static __always_inline struct scratch *record_claim(int index, enum record_type type, bool for_ask)
{
	struct slot *slot = slot_at(index);
	struct scratch *s = slot ? array_at(&own_scratch, scratch_find(for_ask)) : NULL;

	if (!s)
		return NULL;
	s->slot = index;
	s->news = NEWS_NOTICED;
	s->left.found_from = s->left.left_by;
	s->left.left_by = 0;
	s->argv.len = 0;
	s->record = (struct record){
		.type = type,
		.time = bpf_ktime_get_boot_ns(),
		.cgroup_id = slot->cgroup_id,
	};
	return s;
}

static __always_inline void record_set_task(struct scratch *s, struct task_struct *task)
{
	struct fs_struct *fs = task->fs;

	s->record.pid = task_pid(task);
	s->record.tid = task_tid(task);
	s->record.start = task_start(task);
	s->record.uid = task->real_cred->uid.val;
	s->record.exec_count = task->self_exec_id + 1;
	s->walk.root_dentry = (__u64)fs->root.dentry;
	s->walk.root_mount = (__u64)fs->root.mnt;
}

/*
 * The same only for one thread, and only while it stays on one CPU. All its calls meanwhile have
 * claimed that CPU's buffer, so what it left there last is not from an earlier call. Never zero.
 */
static __always_inline __u64 task_stay(void)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return task->se.nr_migrations << 32 | (__u32)task->pid;
}

/* A trace of the current task. NULL, and counted as lost, if no buffer is free. */
static __always_inline struct scratch *record_begin(int index, enum record_type type)
{
	struct scratch *s = record_claim(index, type, false);

	if (s)
		record_set_task(s, bpf_get_current_task_btf());
	else
		count_loss(index, type);
	return s;
}

/* Where the next part goes, with room for PATH_BYTES after its head; NULL if the record is full. */
static __always_inline struct part *part_next(struct scratch *s)
{
	__u64 used = s->record.parts;

	return used <= PARTS_BYTES ? (struct part *)&s->bytes[AT_MOST(used, PARTS_BYTES)] : NULL;
}

static __always_inline void part_end(struct scratch *s, struct part *part, enum part_tag tag,
				     __u32 flags, __u32 len)
{
	*part = (struct part){ .tag = tag, .flags = flags, .len = len };
	s->record.parts += sizeof(*part) + len;
}

#define PUT_STRUCT(s, tag, object)                                     \
	do {                                                           \
		struct part *part_ = part_next(s);                     \
                                                                       \
		if (part_) {                                           \
			*(__typeof__(object) *)(part_ + 1) = (object); \
			part_end(s, part_, tag, 0, sizeof(object));    \
		}                                                      \
	} while (0)

static __always_inline void put_task(struct scratch *s, struct task_struct *task)
{
	struct task_id id = { .pid = task_pid(task), .start = task_start(task) };

	PUT_STRUCT(s, PART_TASK, id);
}

static __always_inline long span_read(void *to, __u64 len, __u64 address, bool user)
{
	return user ? bpf_probe_read_user(to, len, (void *)address) :
		      bpf_probe_read_kernel(to, len, (void *)address);
}

/* The length with the NUL, or an errno. Older kernels return zero for an empty string. */
static __always_inline long user_string_read(__u8 *to, __u32 size, __u64 address)
{
	long len = bpf_probe_read_user_str(to, size, (void *)address);

	if (len)
		return len;
	to[0] = '\0';
	return 1;
}

static long digest_step(__u64 step, struct scratch **context)
{
	struct scratch *s = *context;
	struct shared_state *shared = shared_state_get();
	__u64 len = AT_MOST(s->digesting.len, sizeof(s->block));

	if (!shared || !len)
		return 1;
	__builtin_memset(s->block, 0, sizeof(s->block));
	if (span_read(s->block, len, s->digesting.address, s->digesting.user))
		return 1;
	for (int i = 0; i < DIGEST_WORDS; i++)
		s->digest = digest_word(shared->secret, s->digest, s->block[i]);
	s->digesting.address += len;
	s->digesting.len -= len;
	return 0;
}

/* Takes the memory of s->digesting into s->digest. */
__noinline int digest_more(struct scratch *s)
{
	if (!s)
		return -EINVAL;
	bpf_loop(s->digesting.len / sizeof(s->block) + 1, digest_step, &s, 0);
	return s->digesting.len ? -EFAULT : 0;
}

static __always_inline int digest_span(struct scratch *s, struct span span)
{
	struct shared_state *shared = shared_state_get();

	if (!shared)
		return -EINVAL;
	s->digest = shared->secret[0] ^ span.len;
	s->digesting = span;
	return digest_more(s);
}

/*
 * The last quarter of the ring is for sandboxes that have less in it than is still free, so that
 * one that floods it costs the others nothing.
 */
static __always_inline bool ring_admits(struct slot *slot, __u64 produced, __u64 size)
{
	__u64 released = bpf_ringbuf_query(&ring, BPF_RB_CONS_POS);
	__s64 room = settings.ring_size - (produced - released);

	if (released > slot->queued_from) {
		slot->queued_from = produced;
		slot->queued = 0;
	}
	if (room < (__s64)(settings.ring_size / 4) && (__s64)(slot->queued + size) > room)
		return false;
	slot->queued += size;
	return true;
}

/* The copy into the ring when the arguments do not fit in the buffer. */
static __always_inline long ring_put_long(struct scratch *s, __u64 head, const __u64 argv_max)
{
	struct record *record = bpf_ringbuf_reserve(&ring, RECORD_BYTES - ARGV_BYTES + argv_max, 0);

	if (!record)
		return -ENOSPC;
	bpf_probe_read_kernel(record, head, &s->record);
	if (span_read((__u8 *)record + head, AT_MOST(s->argv.len, argv_max), s->argv.address,
		      s->argv.user)) {
		record->size = head;
		record->flags |= RECORD_ARGV_CUT;
	}
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return 0;
}

static __always_inline long ring_put(struct scratch *s)
{
	__u64 parts = AT_MOST(s->record.parts, PARTS_BYTES), len = s->argv.len;
	__u64 head = sizeof(s->record) + parts;

	s->record.size = head + len;
	if (len > MEDIUM_ARGV_BYTES)
		return ring_put_long(s, head, ARGV_BYTES);
	if (len > SHORT_ARGV_BYTES)
		return ring_put_long(s, head, MEDIUM_ARGV_BYTES);
	len = AT_MOST(len, SHORT_ARGV_BYTES);
	if (len && span_read(&s->bytes[parts], len, s->argv.address, s->argv.user)) {
		s->record.size = head;
		s->record.flags |= RECORD_ARGV_CUT;
	}
	return bpf_ringbuf_output(&ring, &s->record, head + len, BPF_RB_NO_WAKEUP);
}

/* A wake-up carries the position up to which the collector must read before it may sleep. */
static __always_inline void collector_wake(void)
{
	__u64 position = bpf_ringbuf_query(&ring, BPF_RB_PROD_POS);

	bpf_ringbuf_output(&wakeups, &position, sizeof(position), BPF_RB_FORCE_WAKEUP);
}

/* A trace that finds no room is counted. Only an urgent record is sure to wake the collector. */
__noinline int record_send(struct scratch *s, int urgent)
{
	struct slot *slot = s ? slot_at(s->slot) : NULL;
	struct kernel_lease *lease = s ? lease_at(s->slot) : NULL;
	struct shared_state *shared = shared_state_get();

	if (!s || !slot || !lease || !shared)
		return -EINVAL;
	__u64 produced = bpf_ringbuf_query(&ring, BPF_RB_PROD_POS);
	__u64 size = sizeof(s->record) + s->record.parts + s->argv.len;
	bool of_cgroup = s->record.type <= RECORD_REMOVED;
	bool lost = (!of_cgroup && !ring_admits(slot, produced, size)) || ring_put(s);
	bool noticed = s->news == NEWS_NOTICED;

	if (noticed && !shared->noticed_any)
		shared->noticed_any = true;
	/* Only now, so that a collector which has read this epoch finds the record in the ring. */
	if (s->news)
		__sync_fetch_and_add(&lease->epoch, s->news);
	if (lost) {
		if (!s->record.gate)
			count_loss(s->slot, s->record.type);
		return -ENOSPC;
	}
	__u64 cpu = bpf_get_smp_processor_id();

	if (shared->last_cpu != cpu)
		shared->last_cpu = cpu;
	__u32 armed = ONCE(shared->armed);

	if (urgent ||
	    ((noticed ? armed : armed == ARMED_FOR_ANY) &&
	     __sync_lock_test_and_set(&shared->armed, 0)) ||
	    ((__s64)(produced + size - ONCE(shared->drained)) > (__s64)(settings.ring_size / 8) &&
	     !bpf_ringbuf_query(&wakeups, BPF_RB_AVAIL_DATA)))
		collector_wake();
	return 0;
}

static __always_inline int record_finish(struct scratch *s, bool urgent)
{
	int err = record_send(s, urgent);

	scratch_release(s);
	return err;
}
