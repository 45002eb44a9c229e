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

__noinline int put_binprm(struct scratch *s, __u64 address)
{
	struct linux_binprm *binprm = (void *)address;

	if (!s)
		return -EINVAL;
	put_exe(s, (__u64)BPF_CORE_READ(binprm, file));
	put_string(s, PART_PATH, (__u64)BPF_CORE_READ(binprm, filename), false);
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

/* The last point at which an exec can fail and leave its caller alive, with the final file open. */
LSM_HOOK(bprm_creds_from_file, security_bprm_creds_from_file)
{
	if (!lsm_holds(index, 1 << ON_EXEC) || lsm_caller(RECORD_EXEC) != FOR_SYSCALL)
		return GATE_PASS;
	struct scratch *s = ask_begin(index, RECORD_EXEC, BY_LSM);

	if (!s)
		return GATE_WAIT;
	put_binprm(s, address_of((void *)context[0]));
	syscall_load(&s->args, current_regs());
	__u64 pointers = syscall_arg(&s->args, layout_of(restartable_call())->value);
	int buffer = argv_gather(s, pointers, s->args.narrow);

	if (buffer < 0) {
		scratch_release(s);
		return GATE_WAIT;
	}
	int state = ask_finish(s);

	argv_release(buffer);
	return state;
}
