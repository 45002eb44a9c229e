/*
 * The collector's side of the kernel programs: it loads and pins them, tells them which cgroups
 * are enrolled, turns their ring into events with whole processes, and carries verdicts back to
 * the cgroup and lsm gates. It knows sandboxes only by cgroup id, and decides nothing.
 */
#pragma once

#include "common/protocol/control.h"
#include "common/record/lease.h"
#include "common/record/redact.h"

#define TRACER_MAX_SANDBOXES 8192
#define TRACER_MAX_PATTERNS 32

struct tracer;

struct tracer_options {
	const char *state; /* what an earlier collector pinned for it is taken over, with no gap */
	struct redactor *redactor;
	size_t ring_size; /* 0: the default */
	bool no_lsm;
};

/* How the kernel treats one sandbox. */
struct tracer_gates {
	enum gate by_class[CLASS_COUNT]; /* with any gate on connect, the cgroup hooks ask too */
	const struct path_filter *filter; /* NULL asks about everything */
};

struct tracer_pattern {
	const char *glob; /* a path in the hierarchy, as for glob_match_path() */
	struct tracer_gates gates;
};

/* A call that happened, or one that waits at a BPF gate. Valid during the callback. */
struct traced {
	uint64_t cgroup_id; /* of the enrolled cgroup */
	uint32_t tid; /* as it was before an exec */
	uint32_t size; /* in the ring */
	/* Has kind, time, process and the rest; either result, or gate and thread. */
	struct event event;
	struct exec_identity exec;
	uint64_t program; /* of an exec at the lsm gate, for tracer_pass_program(); or zero */
	bool killed; /* an exec that was not the one allowed */
	bool sending; /* a connect that is a datagram's send */
	/* The callback fills these in. */
	char id[EVENT_ID_SIZE]; /* of its record */
	bool is_lenient; /* a connect whose bytes need wait only if they could hold a name */
};

struct traced_connection; /* connections.h */

struct tracer_sink {
	void *context;
	/* Never for a call that is about to restart, nor for an exec that found no file. */
	void (*call)(void *context, struct traced *traced);
	/* The kernel enrolled a new cgroup for a pattern, dormant. Precedes its calls. */
	void (*appeared)(void *context, uint64_t cgroup_id, const char *path, size_t pattern,
			 int64_t time);
	/* An enrolled cgroup was removed. Follows its calls. */
	void (*removed)(void *context, uint64_t cgroup_id, int64_t time);
	/* A fork makes no event. The ids are those of struct process. */
	void (*forked)(void *context, uint64_t cgroup_id, const char *parent_id,
		       const char *child_id);
	/* A connection was made, has bytes to send, or ends. It follows its connect. */
	void (*connection)(void *context, const struct traced_connection *traced);
};

/* Counters since enrolment. They outlive the cgroup, until tracer_forget(). */
struct tracer_counts {
	uint64_t lost; /* records that found no room */
	uint64_t sent_bytes, received_bytes;
};

/* What was missed and belongs to no known sandbox. */
struct tracer_misses {
	uint64_t runs; /* of a probe, for any task on the host, that the kernel skipped */
	uint64_t cgroups; /* that matched a pattern while TRACER_MAX_SANDBOXES were enrolled */
};

/* A cgroup that an earlier collector left enrolled, and that tracer_enrol() has not claimed. */
struct tracer_unclaimed {
	uint64_t cgroup_id;
	const char *path; /* in the hierarchy; NULL if the cgroup has been removed */
	enum gate by_class[CLASS_COUNT];
	bool dormant;
};

/*
 * Fails with the cause and the mend: no root, no BTF, a program that the kernel refuses, pins that
 * cannot be taken over or would not last. Until tracer_start() succeeds, the programs of an earlier
 * collector stay in charge, and tracer_close() leaves its pins as they were.
 */
int tracer_open(const struct tracer_options *options, struct tracer **out, struct error *err);
/* Programs and maps stay pinned if a sandbox is enrolled; otherwise nothing is left. */
void tracer_close(struct tracer *tracer);
DEFINE_AUTO(struct tracer *, tracer_close)
/* "bpf_lsm", "fmod_ret", or NULL if there is no lsm gate. */
const char *tracer_lsm(const struct tracer *tracer);
/* Load probes for doctor, which attach nothing: a JSON array of {check, ok, required, detail}. */
void tracer_probe(struct buf *json);

/*
 * Enrols a cgroup, or changes the gates of one that is enrolled, by this or an earlier collector
 * or by a pattern. A new dormant one is neither traced nor gated before its first exec. Processes
 * that are already in it are looked up. cgroup_fd is -1 if the cgroup has been removed.
 */
int tracer_enrol(struct tracer *tracer, uint64_t cgroup_id, int cgroup_fd, const char *path,
		 const struct tracer_gates *gates, bool dormant, struct error *err);
/* Frees its kernel state and its processes, and lets calls that wait at a BPF gate go. */
void tracer_forget(struct tracer *tracer, uint64_t cgroup_id);
/* Replaces the patterns. Cgroups that exist already are the caller's to find. */
int tracer_set_patterns(struct tracer *tracer, const struct tracer_pattern *patterns, size_t count,
			struct error *err);
/*
 * Ends a takeover, once the caller has enrolled again all that it knows: the new programs take
 * over from the old ones. What the old ones enrolled by pattern meanwhile is in the ring, and is
 * reported as appeared if a pattern still matches it.
 *
 * An unclaimed cgroup keeps its gates until tracer_enrol() or tracer_forget(). Its records are
 * delivered like any others, so the caller must expect calls from a cgroup that it does not know.
 */
int tracer_start(struct tracer *tracer, struct error *err);
/* Returns their number. The caller frees the array; a path lasts until its cgroup is forgotten. */
size_t tracer_list_unclaimed(struct tracer *tracer, struct tracer_unclaimed **list);
int tracer_counts(struct tracer *tracer, uint64_t cgroup_id, struct tracer_counts *counts);
/* Takes count off the lost records, once a gap for them is in the journal. */
void tracer_ack_lost(struct tracer *tracer, uint64_t cgroup_id, uint64_t count);
/* Whether any sandbox has lost a record since the last call. It makes no system call. */
bool tracer_lost_any(struct tracer *tracer);

/* An enrolled cgroup's lease, which lasts until it is forgotten; else NULL. place may be NULL. */
struct lease *tracer_lease(struct tracer *tracer, uint64_t cgroup_id, struct lease_place *place);
/* Changes only the filter of the gates, and revokes the lease. */
void tracer_set_filter(struct tracer *tracer, struct lease *lease,
		       const struct path_filter *filter);
/* NULL if it has none. */
const struct path_filter *tracer_filter(const struct tracer *tracer, const struct lease *lease);
/* Adds a program to those that lease->programs stands for. The kernel may forget it again. */
void tracer_pass_program(struct tracer *tracer, const struct lease *lease, uint64_t program);

/* Since the last call. */
struct tracer_misses tracer_misses(struct tracer *tracer);

/* Readable when a call waits at a gate, the ring is filling, or anything came while armed. */
int tracer_fd(const struct tracer *tracer);
/* Asks for a wake-up at the next record; false if one is there already. */
bool tracer_arm(struct tracer *tracer);
/*
 * If all records since the last call were quiet (common/record/lease.h), this asks for a wake-up at
 * the next that is not, and returns true.
 */
bool tracer_arm_if_quiet(struct tracer *tracer);
/* The CPU on which the newest record was made. */
int tracer_last_cpu(const struct tracer *tracer);
/* Positions count bytes since the ring was made; the id tells one ring from another. */
uint64_t tracer_ring_id(const struct tracer *tracer);
size_t tracer_ring_size(const struct tracer *tracer);
uint64_t tracer_produced(const struct tracer *tracer);
uint64_t tracer_consumed(const struct tracer *tracer);
/* Delivers each record that starts before until, waiting for those that another CPU is writing. */
void tracer_drain(struct tracer *tracer, uint64_t until, const struct tracer_sink *sink);
/* Gives the kernel the space up to position back. Until then a successor can read it again. */
void tracer_release(struct tracer *tracer, uint64_t position);
/* Before the first drain: what lies before position is already in the journal. */
void tracer_skip(struct tracer *tracer, uint64_t position);
/* While recovering, in journal order: learns a process that may be gone before it is asked for. */
void tracer_remember(struct tracer *tracer, uint64_t cgroup_id, const struct event *event);
/* About once a second: continues tasks that stopped to wait for a collector, and tidies up. */
void tracer_tick(struct tracer *tracer);

/*
 * Completes a call from the seccomp gate as the probes would have: process, parent, ancestors,
 * cwd, user, pipes, file.names, net.host, net.peer, redaction. Fill cgroup_id, tid, event and exec
 * first. It is valid until the next drain or completion. -ESRCH if the thread is gone.
 */
int tracer_complete(struct tracer *tracer, struct traced *traced);
/*
 * The verdict on the call that was delivered or completed last, from any gate. Allowing a seccomp
 * call tells the kernel which exec or address to expect. A held call asks again after the thaw.
 */
int tracer_answer(struct tracer *tracer, const struct traced *traced, enum verdict verdict);
