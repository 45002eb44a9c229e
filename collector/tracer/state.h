/*
 * What the files of the tracer share.
 *
 * A callback may enrol and forget, also the sandbox of the record that it is given. So a forgotten
 * enrolment is only unlinked, and freed when no event can point into it.
 */
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "bpf-progs/shared.h"
#include "collector/tracer/filters.h"
#include "collector/tracer/hosts.h"
#include "collector/tracer/lsm.h"
#include "collector/tracer/names.h"
#include "collector/tracer/pins.h"
#include "collector/tracer/processes.h"
#include "collector/tracer/record.h"
#include "collector/tracer/ring.h"
#include "collector/tracer/tracer.h"

#define LINKS_MAX 48
#define BTF_PATH "/sys/kernel/btf/vmlinux"

/* The cgroup programs, attached to one cgroup and so to all below it. */
struct attachment {
	uint64_t cgroup_id;
	char *path;
	struct pinned_link *links;
	size_t link_count;
};

struct enrolment {
	uint64_t cgroup_id;
	char *path; /* NULL until it is known, and for an inherited cgroup that has been removed */
	bool inherited; /* it was enrolled before this collector's programs took over */
	bool announced; /* the collector has enrolled it, or has been told that it appeared */
	bool active; /* tracer_enrol() has attached the programs to it and looked its processes up
		      */
	struct slot *slot; /* NULL once forgotten */
	struct attachment *attachment; /* NULL under a pattern's attachment */
	struct table processes; /* by pid */
	struct hosts hosts;
	struct table dns_streams; /* answers over TCP that are not whole yet; dns_stream.h */
	bool keeps_held; /* keep_held is attached to its cgroup */
	struct known_names names;
	uint64_t removed_at; /* a removal that found no room is due at this position */
	struct enrolment *next_forgotten;
};

struct kernel_pattern {
	char *glob;
	struct attachment *attachment; /* NULL if another covers it */
};

struct tracer {
	struct bpf_object *object;
	struct settings settings;
	struct {
		int enrolled, members, patterns, threads, calls, programs;
		int connections, releases, socket_counts, admissions;
	} maps;
	struct shared_state *shared;
	struct slot *slots;
	struct lease *leases; /* one for each slot */
	uint32_t lease_map_id;
	struct ring ring;
	enum lsm_mode lsm;
	struct filters filters;

	struct pins pins;
	struct pinned_link links[LINKS_MAX]; /* of the programs that are not attached to cgroups */
	size_t link_count;
	struct pinned_link *call_link; /* the one of those that every system call pays for */
	bool resting; /* that one is detached */
	int64_t needed_at; /* when it was last needed, on the monotonic clock */
	bool taking_over;
	bool lsm_in_use; /* a sandbox of the earlier collector relies on the lsm gate */

	struct table enrolments; /* by cgroup id */
	struct enrolment *forgotten;
	struct kernel_pattern patterns[TRACER_MAX_PATTERNS];
	size_t pattern_count;
	bool removals_due;

	struct process_source source;
	struct decoder decoder;
	struct namer namer;
	bool sweep_due;
	int64_t boot_time; /* nanoseconds since 1970 */
	uint64_t runs_skipped;

	/* The call that tracer_answer() is about. */
	struct {
		struct call_key key;
		struct gated_thread expected;
	} last;
};

/* load.c */
struct kernel_features {
	bool direct_reads, task_work, io_uring, file_truncate;
};

int kernel_features_read(struct kernel_features *features, struct error *err);
/* Opens the embedded object; settings gains what depends on this host. */
int object_open(struct settings *settings, struct bpf_object **out, struct error *err);
int object_load(struct bpf_object *object, const struct settings *settings, struct error *err);
/* Loads the best variant that the kernel takes, on the pinned maps if there is a takeover. */
int programs_load(struct tracer *tracer, const struct tracer_options *options, struct error *err);
int programs_attach(struct tracer *tracer, struct error *err);
/*
 * One program runs at the end of every system call on the host. It is detached while there is no
 * sandbox and no pattern that could make one, and must be woken before there is either.
 */
void call_program_tend(struct tracer *tracer);
int call_program_wake(struct tracer *tracer, struct error *err);
bool program_is_for_cgroups(const struct bpf_program *program);
bool map_is_shared(const struct bpf_map *map);

/* lifecycle.c: pins everything while a sandbox is enrolled, and nothing otherwise. */
int tracer_update_pins(struct tracer *tracer);

/* attachments.c: every enrolled cgroup, and every one that a pattern could match, has one
 * attachment. */
int attachments_cover(struct tracer *tracer, struct enrolment *enrolment, int cgroup_fd,
		      struct error *err);
int attachments_cover_all(struct tracer *tracer, struct error *err);
/* Follows the cgroups above the patterns as they come and go. */
int attachments_refresh(struct tracer *tracer, struct error *err);
void attachment_detach(struct tracer *tracer, struct attachment *attachment);
void attachment_free(struct attachment *attachment); /* what is pinned stays attached */

/* enrol.c */
static inline struct enrolment *enrolment_find(const struct tracer *tracer, uint64_t cgroup_id)
{
	return table_get(&tracer->enrolments, KEY(cgroup_id));
}

/* Adds an enrolment for each slot that the programs of an earlier collector have in use. */
int enrolments_inherit(struct tracer *tracer, struct error *err);
/* Also finds one that the kernel has made for a pattern. */
struct enrolment *enrolment_adopt(struct tracer *tracer, uint64_t cgroup_id);
void member_remove(struct tracer *tracer, const struct enrolment *enrolment,
		   const struct proc *proc);
void enrolment_free(void *value);
void enrolments_free_forgotten(struct tracer *tracer);
union gates gates_for_kernel(const struct tracer_gates *gates);

/* connections.c */
void connection_deliver(struct tracer *tracer, const struct parsed *record,
			const struct traced *connect, const struct tracer_sink *sink);
/* Tells the connect hook how the call was allowed. */
int admission_store(struct tracer *tracer, const struct traced *traced);
/* Before the slot is freed. */
void connections_forget(struct tracer *tracer, struct enrolment *enrolment);

/* patterns.c */
void patterns_appeared(struct tracer *tracer, uint64_t cgroup_id, const char *path, int64_t time,
		       const struct tracer_sink *sink);
/* Tells of the cgroups that were made or removed while the ring was full. */
void patterns_catch_up(struct tracer *tracer, const struct tracer_sink *sink);

/* verdicts.c: continues stopped threads, and drops the entries of processes that are gone. */
void threads_resume_stopped(struct tracer *tracer);
