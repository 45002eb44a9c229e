#include "collector/tracer/kernel_needs.h"

/* docs/platforms.md lists the same options. */
static const struct {
	const char *btf_name, *feature, *mend;
} needs[] = {
	{ "bpf_check", "the bpf system call", "CONFIG_BPF_SYSCALL" },
	{ "bpf_jit_binary_alloc", "the BPF compiler", "CONFIG_BPF_JIT" },
	{ "btf_trace_sys_exit", "BPF on tracepoints", "CONFIG_BPF_EVENTS" },
	{ "__cgroup_bpf_run_filter_sock_addr", "BPF on cgroups", "CONFIG_CGROUP_BPF" },
	{ "btf_trace_inet_sock_set_state", "TCP/IP", "CONFIG_INET" },
	{ "BPF_FUNC_task_storage_get", "storage for each task", "Linux 5.11" },
	{ "BPF_FUNC_task_pt_regs", "bpf_task_pt_regs()", "Linux 5.15" },
	{ "BPF_FUNC_loop", "bpf_loop()", "Linux 5.17" },
	{ "BPF_FUNC_set_retval", "bpf_set_retval()", "Linux 5.18" },
};

bool btf_names(const struct buf *btf, const char *name)
{
	AUTO(buf_free) struct buf whole = { 0 };

	/* Names are stored one after another, each ended by a NUL. */
	buf_add_char(&whole, '\0');
	buf_add(&whole, name, strlen(name) + 1);
	return memmem(btf->data, btf->len, whole.data, whole.len);
}

void kernel_lacks(const struct buf *btf, struct buf *out)
{
	const char *separator = "";

	for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
		if (btf_names(btf, needs[i].btf_name))
			continue;
		buf_printf(out, "%s%s (%s)", separator, needs[i].feature, needs[i].mend);
		separator = ", ";
	}
}
