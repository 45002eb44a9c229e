/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The maps that every program shares. The collector pins all whose names lack "own_". */
#pragma once

#include "bpf-progs/kernel.h"
#include "bpf-progs/shared.h"

const volatile struct settings settings SEC(".rodata.settings");

#define MAP(name, kind, key_type, value_type, entries, flags) \
	struct {                                              \
		__uint(type, BPF_MAP_TYPE_##kind);            \
		__uint(max_entries, entries);                 \
		__uint(map_flags, flags);                     \
		__type(key, key_type);                        \
		__type(value, value_type);                    \
	} name SEC(".maps")

#define RING(name, bytes)                           \
	struct {                                    \
		__uint(type, BPF_MAP_TYPE_RINGBUF); \
		__uint(max_entries, bytes);         \
	} name SEC(".maps")

RING(ring, 8 << 20);
/* The ring stays readable until its records are journalled, so the collector polls this instead. */
RING(wakeups, 4096); /* one page: libbpf enlarges it where pages are larger */
MAP(shared_state, ARRAY, __u32, struct shared_state, 1, BPF_F_MMAPABLE);
MAP(slots, ARRAY, __u32, struct slot, SLOTS_MAX, BPF_F_MMAPABLE);
MAP(enrolled, HASH, __u64, __u32, SLOTS_MAX, 0);
MAP(members, HASH, __u32, struct member, 65536, BPF_F_NO_PREALLOC);
MAP(patterns, ARRAY, __u32, struct pattern, PATTERNS_MAX, 0);
MAP(threads, HASH, __u32, struct gated_thread, THREADS_MAX, 0);
MAP(calls, LRU_HASH, struct call_key, __u64, 8192, 0);
MAP(own_leases, ARRAY, __u32, struct kernel_lease, SLOTS_MAX, BPF_F_MMAPABLE);
MAP(yielded, PERCPU_ARRAY, __u32, __u32, 1, 0);

/*
 * A field of a kernel object of which the verifier knows only the address. Where the kernel can
 * cast, this is a plain load and not a helper call, which halves the cost of walking a path. object
 * must be a plain variable: libbpf would look any field in it up in the kernel's types.
 */
#define PEEK(type, object, field)                                                                  \
	(settings.direct_reads ? ((struct type *)bpf_rdonly_cast(                                  \
					  (void *)(object), bpf_core_type_id_kernel(struct type))) \
					 ->field :                                                 \
				 BPF_CORE_READ((struct type *)(object), field))

/* Eight bytes of the kernel's memory as a number, read through a type that starts with one. */
static __always_inline __u64 word_peek(__u64 address)
{
	return PEEK(open_how, address, flags);
}

/* A field that is a pointer, as the plain number that a global function takes. */
#define PEEK_ADDRESS(type, object, field) \
	word_peek((__u64)(object) + bpf_core_field_offset(struct type, field))

/* A bound that the compiler can neither drop nor move away from the use that needs it. */
#define AT_MOST(value, limit)                                                               \
	({                                                                                  \
		__u64 bounded_ = (value);                                                   \
		asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded_) : "i"(limit)); \
		bounded_;                                                                   \
	})

#define ONCE(place) (*(volatile __typeof__(place) *)&(place))

static __always_inline void *array_at(void *map, __u32 index)
{
	return bpf_map_lookup_elem(map, &index);
}

static __always_inline struct shared_state *shared_state_get(void)
{
	return array_at(&shared_state, 0);
}
