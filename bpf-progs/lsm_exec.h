/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The lsm gate on execs. The kernel's copy of the arguments is out of a program's reach until the
 * exec can no longer fail, so the ask carries the caller's, and the start of each script on the
 * way. From those the collector builds the argv that will run; on_exec() kills a process that has
 * another.
 */
#pragma once

#include "bpf-progs/lsm.h"
#include "bpf-progs/process.h"

struct scripts {
	__u64 last; /* the index of the newest */
	__u8 heads[SCRIPTS_MAX][SCRIPT_HEAD];
};

MAP(own_programs, LRU_HASH, struct program_key, __u8, 2048, 0);
MAP(own_lsm_scripts, TASK_STORAGE, int, struct scripts, 0, BPF_F_NO_PREALLOC);

static __always_inline struct scripts *scripts_of_current(__u64 flags)
{
	return bpf_task_storage_get(&own_lsm_scripts, bpf_get_current_task_btf(), NULL, flags);
}

static __always_inline bool is_interpreted(struct linux_binprm *binprm)
{
	return BPF_CORE_READ(binprm, interp) != BPF_CORE_READ(binprm, filename);
}

/*
 * Once for the file that was named, and once for each interpreter. Nothing is kept before the first
 * script; if that is itself an interpreter, a head of zeros stands for what came before.
 */
LSM_HOOK(bprm_check_security, security_bprm_check)
{
	struct linux_binprm *binprm = (void *)context[0];
	bool is_script = binprm->buf[0] == '#' && binprm->buf[1] == '!';

	if (!lsm_holds(index, 1 << ON_EXEC))
		return GATE_PASS;
	struct scripts *scripts =
		scripts_of_current(is_script ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);

	if (!scripts)
		return is_script && lsm_caller(RECORD_EXEC) == FOR_SYSCALL ? GATE_WAIT : GATE_PASS;
	__u64 pass = AT_MOST(is_interpreted(binprm) ? scripts->last + 1 : 0, SCRIPTS_MAX - 1);

	bpf_probe_read_kernel(scripts->heads[pass], SCRIPT_HEAD, binprm->buf);
	scripts->last = pass;
	return GATE_PASS;
}

static __always_inline void put_scripts(struct scratch *s)
{
	struct scripts *scripts = scripts_of_current(0);
	struct part *part = part_next(s);

	if (!scripts || !part)
		return;
	__u64 len = AT_MOST(scripts->last * SCRIPT_HEAD, sizeof(scripts->heads));

	bpf_probe_read_kernel(part + 1, len, scripts->heads);
	part_end(s, part, PART_DATA, 0, len);
}

/* Adds the program, and leaves in the record's value a digest of it that argv[0] is part of. */
__noinline int put_program(struct scratch *s, __u64 address)
{
	struct linux_binprm *binprm = (void *)address;

	if (!s)
		return -EINVAL;
	put_exe(s, PEEK_ADDRESS(linux_binprm, binprm, file));
	/*
	 * A relative name means another thing in each folder. A task that has started a script
	 * keeps its heads, so what "#!/usr/bin/env" goes on to start gets no digest either.
	 */
	if (put_string(s, PART_PATH, PEEK_ADDRESS(linux_binprm, binprm, filename), false) != '/' ||
	    PEEK_ADDRESS(linux_binprm, binprm, fdpath) || ((struct part *)s->bytes)->flags ||
	    scripts_of_current(0) || s->record.flags & RECORD_ARGV_CUT || !s->argv.len)
		return 0;
	__u64 parts = AT_MOST(s->record.parts, PARTS_BYTES);
	long first =
		bpf_probe_read_kernel_str(&s->bytes[parts], PATH_BYTES, (void *)s->argv.address);

	if (first > 0 && !digest_span(s, (struct span){ (__u64)s->bytes, parts + first, false }))
		s->record.value = s->digest | 1;
	return 0;
}

__noinline int put_exec_rest(struct scratch *s, __u64 address)
{
	struct linux_binprm *binprm = (void *)address;

	if (!s)
		return -EINVAL;
	if (is_interpreted(binprm)) {
		put_string(s, PART_INTERPRETER, (__u64)BPF_CORE_READ(binprm, interp), false);
		put_scripts(s);
	}
	if (BPF_CORE_READ(binprm, fdpath))
		s->record.flags |= RECORD_BY_FD;
	put_fd(s, PART_CWD, AT_FDCWD);
	put_task(s, bpf_get_current_task_btf()->real_parent);
	put_pipes(s);
	return 0;
}

/* Whether the lease lets this exec pass. If so, on_exec() is told what to expect. */
__noinline int exec_is_leased(struct scratch *s, __u64 file)
{
	struct kernel_lease *lease = s ? lease_at(s->slot) : NULL;

	if (!s || !lease || !s->record.value || s->argv.len > PATH_BYTES ||
	    !lease_holds(lease, s->record.time))
		return false;
	struct program_key key = { s->record.value, ONCE(lease->programs) };
	__u64 len = AT_MOST(s->argv.len, PATH_BYTES);

	if (!bpf_map_lookup_elem(&own_programs, &key) ||
	    bpf_probe_read_kernel(&s->bytes[WALK_AT], len, (void *)s->argv.address))
		return false;
	s->scan.bits = 0;
	filter_text(s, WALK_AT, len, TEXT_OTHER_NAME);
	if (s->scan.bits & ASK_ARGUMENTS)
		return false;
	struct gated_thread *thread = thread_get();
	struct inode *inode = PEEK(file, file, f_inode);
	struct super_block *file_system = PEEK(inode, inode, i_sb);

	/* A call that has been asked about already must wait for its verdict. */
	if (!thread || thread->last_try || thread->stopped || digest_span(s, s->argv))
		return false;
	if ((__s32)(__sync_fetch_and_add(&lease->execs_passed, 1) - lease->execs_allowed) >= 0) {
		__sync_fetch_and_add(&lease->execs_passed, -1);
		return false;
	}
	thread->expectation = EXPECT_LEASED;
	thread->argv_digest = s->digest;
	thread->identity = (struct identity){ PEEK(inode, inode, i_ino),
					      PEEK(super_block, file_system, s_dev), len };
	return true;
}

/* The last point at which an exec can fail and leave its caller alive, with the final file open. */
LSM_HOOK(bprm_creds_from_file, security_bprm_creds_from_file)
{
	if (!lsm_holds(index, 1 << ON_EXEC) || lsm_caller(RECORD_EXEC) != FOR_SYSCALL)
		return GATE_PASS;
	struct scratch *s = ask_begin(index, RECORD_EXEC, BY_LSM);

	if (!s)
		return GATE_WAIT;
	syscall_load(&s->args, current_regs());
	__u64 pointers = syscall_arg(&s->args, layout_of(restartable_call())->value);
	int buffer = argv_gather(s, pointers, s->args.narrow);

	if (buffer < 0) {
		scratch_release(s);
		return GATE_WAIT;
	}
	struct linux_binprm *binprm = (void *)context[0];
	__u64 address = address_of(binprm);
	int state = GATE_PASS;

	put_program(s, address);
	if (binprm->interp == binprm->filename &&
	    exec_is_leased(s, PEEK_ADDRESS(linux_binprm, address, file))) {
		scratch_release(s);
	} else {
		put_exec_rest(s, address);
		state = ask_finish(s);
	}
	argv_release(buffer);
	return state;
}
