/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The one BPF object. Every program leaves at once for a task outside the enrolled cgroups. */
#include "bpf-progs/cgroups.h"
#include "bpf-progs/completion.h"
#include "bpf-progs/lsm_exec.h"
#include "bpf-progs/lsm_files.h"
#include "bpf-progs/lsm_net.h"
#include "bpf-progs/lsm_signals.h"
#include "bpf-progs/net_hooks.h"
#include "bpf-progs/process.h"
#include "bpf-progs/uring.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
