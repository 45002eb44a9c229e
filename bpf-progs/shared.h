/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * All that the kernel programs and the collector both read: the records in the ring and the values
 * in the maps. The maps outlive a collector, and the ring may hold records of the last release:
 * types, parts and flags may be appended, and any other change needs a new LAYOUT.
 *
 * A record is a struct record, then its parts, each a struct part and its bytes without padding,
 * then the arguments of an exec. Process ids are those of the collector's pid namespace.
 */
#pragma once

#include <linux/types.h>

#include "bpf-progs/shared_connections.h"

#define LAYOUT 1
#define SLOTS_MAX 8192
#define PATTERNS_MAX 32
#define THREADS_MAX 4096 /* that are in a gated call at once */
#define DEVICE_MINOR_BITS 20
#define LEVELS_MAX 64 /* an enrolled cgroup lies less deep than this */
#define PATH_BYTES 4096 /* with the NUL */
#define ARGV_BYTES (128 << 10)
#define ARGV_DIGESTED (ARGV_BYTES - 1) /* the last byte of a cut argv becomes a NUL */
#define PARTS_BYTES (4 * PATH_BYTES + 512)
#define RECORD_BYTES (sizeof(struct record) + PARTS_BYTES + ARGV_BYTES)
#define TICK_NS 10000000 /* the unit of a start time in /proc */
#define PID_FOREIGN (1 << 30) /* with the host's id: not in the collector's namespace */

enum record_type {
	/* These keep the collector's tables right, and make no event. */
	RECORD_APPEARED = 1, /* PATH */
	RECORD_REMOVED,
	RECORD_FORK, /* TASK, the child */
	RECORD_JOIN, /* like an exec: a process came in from outside */
	RECORD_STATE, /* CWD, GIVEN_NAME; the uid may have changed too */
	RECORD_GONE, /* a process ended or left while its sandbox was dormant */

	RECORD_EXEC, /* PATH as named, INTERPRETER, EXE, CWD, TASK the parent, PIPES; argv */
	RECORD_EXIT, /* value: the wait status */
	RECORD_OPEN, /* PATH, and its other names, as every ask about a file has them */
	RECORD_DELETE, /* PATH */
	RECORD_RENAME, /* PATH, FROM */
	RECORD_CHANGE, /* PATH, FROM for links; value: the mode */
	RECORD_CONNECT, /* ADDRESS; for a Unix socket PATH, and TASK the listener */
	RECORD_LISTEN, /* the same */
	RECORD_DNS, /* DATA */
	RECORD_PRIVILEGE,
	RECORD_CONNECT_FAILED, /* ADDRESS: a connect that did not wait for its handshake */
	RECORD_INTERRUPTED, /* no event: a thread was stopped so that its exec can be restarted */
	RECORD_SIGNAL, /* EXE and TASK the target; value: the signal. Without TASK, no event */
	RECORD_CONNECTION, /* CONNECTION: it is closing or has closed */
	RECORD_OUTGOING, /* CONNECTION, ADDRESS, DATA; value: their offset, or a packet's length */
	RECORD_TYPES,
};

/* What a change, a privilege or a signal record is about. */
enum detail {
	DETAIL_NONE,
	DETAIL_CHMOD,
	DETAIL_TRUNCATE,
	DETAIL_LINK,
	DETAIL_SYMLINK,
	DETAIL_MKNOD,
	DETAIL_MOUNT,
	DETAIL_UMOUNT,
	DETAIL_PIVOT_ROOT,
	DETAIL_CHROOT,
	DETAIL_PTRACE,
	DETAIL_PROCESS_VM_WRITEV,
	DETAIL_SETNS,
	DETAIL_UNSHARE,
	DETAIL_BPF,
	DETAIL_MODULE_LOAD,
	DETAIL_MODULE_UNLOAD,
	DETAIL_KEXEC,
	DETAIL_IO_URING,
	DETAIL_LEAVE_CGROUP,
	DETAIL_KILL,
	DETAIL_SET_OWNER,
	DETAIL_COUNT,
};

enum record_flag {
	RECORD_WRITE = 1 << 0,
	RECORD_CREATED = 1 << 1,
	RECORD_DIRECTORY = 1 << 2,
	RECORD_ARGV_CUT = 1 << 3,
	RECORD_KILLED = 1 << 4, /* an exec that was not the one allowed */
	RECORD_BY_FD = 1 << 5, /* an exec whose PATH is /dev/fd/N */
	RECORD_THREAD_LOST = 1 << 6, /* an exec by a second thread, whose id cannot be told */
	RECORD_PEER_INSIDE = 1 << 7, /* where a Unix socket was made, if there is no TASK */
	RECORD_PEER_OUTSIDE = 1 << 8,
	RECORD_STREAM = 1 << 9, /* DNS over TCP; value: the cookie << 32 | the sequence number */
	RECORD_TO_GROUP = 1 << 14, /* a signal for the target's process group */
	RECORD_TO_ALL = 1 << 15,
};

struct record {
	__u8 type;
	__u8 gate; /* not zero: the call waits for a verdict, and there is an ASK part */
	__u16 parts; /* their bytes */
	__u32 size; /* of all; the ring may have given more */
	__u64 time; /* CLOCK_BOOTTIME */
	__u64 cgroup_id; /* of the enrolled cgroup */
	__u64 start; /* of the process, in ticks */
	__u32 pid, tid, uid;
	__u32 exec_count; /* tells that an exec's record was lost; zero if unknown */
	__u16 error;
	__u16 detail;
	__u32 flags;
	__u64 value;
};

enum part_tag {
	PART_PATH,
	PART_PATH_BASE, /* the folder that a relative PATH starts from */
	PART_FROM,
	PART_FROM_BASE,
	PART_CWD,
	PART_EXE,
	PART_INTERPRETER,
	PART_ADDRESS,
	PART_TASK,
	PART_UNUSED,
	PART_ASK,
	PART_DATA,
	PART_GIVEN_NAME, /* the caller's string, where it is not the PATH */
	PART_GIVEN_BASE, /* the folder that it starts from */
	PART_OTHER_NAME, /* through a hard link or another mount; it can repeat */
	PART_FS_PATH, /* from the top of the file system, whose number is in DEVICE */
	PART_DEVICE,
	PART_PIPES,
	PART_CONNECTION, /* see shared_connections.h; a traced connect has it too */
	PART_TAGS,
};

enum part_flag {
	PART_CUT = 1 << 0, /* a walked path lost its start, a given one its end */
	PART_GIVEN = 1 << 1, /* the caller's string */
	PART_UNLINKED = 1 << 2,
	PART_PSEUDO = 1 << 3, /* in no folder: a memfd, a pipe */
	PART_OUTSIDE = 1 << 4, /* not under the task's root */
	PART_THROUGH_FD = 1 << 5, /* it starts like /proc/self/fd/N, and the base is that file */
};

struct part {
	__u8 tag, flags;
	__u16 len;
};

struct task_id {
	__u64 start;
	__u32 pid;
	__u32 reserved;
};

/* The inodes of the pipes on standard input and output, or zero. */
struct pipes {
	__u64 in, out;
};

struct identity {
	__u64 inode;
	__u32 device; /* the major number above DEVICE_MINOR_BITS */
	__u32 argv_len; /* before any cut */
};

/* The key of the calls map. An entry is out of reach once its system call or its collector ends. */
struct call_key {
	__u64 serial; /* of the system call, across its restarts */
	__u64 action; /* a digest */
	__u32 tid;
	__u32 generation;
};

enum call_state {
	CALL_ASKED = 1,
	CALL_ALLOWED,
	CALL_DENIED,
	CALL_STATE_MASK = 3,
};

/* A map can reuse an entry while a program still reads it, so the value repeats a part of its key.
 */
static inline __u64 call_value(const struct call_key *key, enum call_state state)
{
	return (key->serial ^ key->action) << 2 | state;
}

/*
 * The collector cannot write the entry of a thread that runs, so it lists the argv of an exec that
 * it allows at the lsm gate in the calls map. A digest of zero stands for any argv.
 */
static inline struct call_key argv_key(struct call_key exec, __u64 digest, int is_cut)
{
	exec.action = (exec.action ^ (digest + is_cut * 2)) & ~1ULL;
	exec.generation = 0;
	return exec;
}

enum expectation {
	EXPECT_NOTHING,
	EXPECT_EXACT,
	EXPECT_INTERPRETED,
	EXPECT_LISTED, /* argv_digest is the action that the lsm gate passed; see argv_key() */
	EXPECT_LEASED, /* as EXPECT_EXACT, for an exec that passed under a lease */
};

/* Of a system call that signals several processes. */
enum signal_state {
	SIGNAL_TRACED = 1 << 0,
	SIGNAL_STAYS_INSIDE = 1 << 1,
	SIGNAL_ALLOWED = 1 << 2,
	SIGNAL_REFUSED = 1 << 3,
};

/* The threads map, by thread id: from a gated call's first sight to its completion. */
struct gated_thread {
	__u64 serial;
	__u64 start; /* with pid: the process, as thread ids are reused */
	__u32 pid;
	__u8 restarting; /* a gate has just returned the restart code */
	__u8 stopped; /* stopped by a signal, for the collector to continue */
	__u8 batch_decided; /* every destination of a sendmmsg has its verdict */
	__u8 signal_state;
	__u64 waiting_since, last_try;
	__u64 allowed; /* the digest of the address that the seccomp gate allowed */
	__u64 argv_digest, exe_digest;
	struct identity identity;
	__u32 expectation;
	__u32 absent; /* a digest of the name that the last try could not open */
};

/* The members map, by process id: cgroup_attach_task does not tell where a task came from. */
struct member {
	__u64 cgroup_id;
	__u64 start;
};

/* The values of enum gate and enum gate_class in common/record/event.h, but for signals. */
enum {
	BY_NONE,
	BY_SECCOMP,
	BY_CGROUP,
	BY_LSM
};
enum {
	ON_EXEC,
	ON_CONNECT,
	ON_WRITE,
	ON_DELETE,
	ON_READ,
	ON_COUNT
};

union gates {
	struct {
		__u8 by_class[ON_COUNT];
		__u8 any_lsm;
		__u16 reserved; /* zero, for which release 0.1.0 asks about every file */
	};
	__u64 whole;
};

#define FILTERS_MAX 256
#define FILTER_STATES 2048
#define FILTER_SYMBOLS 62

/* The bits and the struct path_filter of common/record/path_filter.h. */
enum {
	ASK_READ = 1 << 0,
	ASK_WRITE = 1 << 1,
	ASK_DELETE = 1 << 2,
	ASK_RENAME = 1 << 3,
	ASK_PLAIN_CHANGE = 1 << 4,
	ASK_SPECIAL_CHANGE = 1 << 5,
	ASK_ARGUMENTS = 1 << 12,
};

#define NOTICED(operations) ((operations) << 6)

struct filter {
	__u8 symbol[256];
	struct filter_row {
		__u32 marks; /* what is found, and above it what is excluded */
		__u16 next[FILTER_SYMBOLS];
	} rows[FILTER_STATES];
	__u32 unless; /* the verifier, which knows only that a symbol is below 64, needs it here */
	__u16 if_long, long_bytes;
};

/* What a record adds to its sandbox's epoch. */
#define NEWS_NONE 0
#define NEWS_NOTICED 1ULL
#define NEWS_WRITE (1ULL << 32)

/* The struct lease of common/record/lease.h, one for each slot. It ends with its collector. */
struct kernel_lease {
	__u64 epoch, granted, until, cgroup_id;
	__u32 filter, filter_map, deleter, programs;
	__u16 quiet_exits, has_links;
	__u32 execs_passed, execs_traced, execs_allowed;
	__u64 linked[8];
};

/* The key of the map of programs that may pass under a lease. An exec's ask has the digest. */
struct program_key {
	__u64 digest;
	__u64 serial; /* the lease's */
};

#define OTHER_NAMES_MAX 4
#define LINK_NAME_BYTES 256

/*
 * The key of the map of paths that a symbolic link leads to, whose value is the link's own path. An
 * empty one stands for several, and makes the lsm gate ask. A digest starts as secret[0] and takes
 * in the path a byte at a time.
 */
struct linked_key {
	__u64 cgroup_id;
	__u64 digest;
};

/* An exec at the lsm gate has as DATA the start of each file before the last interpreter. */
#define SCRIPTS_MAX 6
#define SCRIPT_HEAD 256

/* What happened to a cgroup while the ring had no room for a record about it. */
enum unreported {
	UNREPORTED_APPEARED = 1 << 0,
	UNREPORTED_REMOVED = 1 << 1,
};

/* One sandbox. Whoever changes cgroup_id from zero owns the slot, whose other fields are zero. */
struct slot {
	__u64 cgroup_id;
	union gates gates;
	__u16 dormant;
	__u16 pattern; /* that enrolled it */
	__u32 unreported;
	__u64 lost, sent_bytes, received_bytes;
	__u64 queued; /* its bytes in the ring since position queued_from */
	__u64 queued_from;
};

#define GLOB_WORDS 4

/* A glob as an automaton in which bit N says that N bytes other than stars have matched. */
struct pattern {
	union gates gates;
	__u64 accept[GLOB_WORDS];
	__u64 stay[2][GLOB_WORDS]; /* on other bytes, on a slash */
	__u64 advance[256][GLOB_WORDS];
};

/* Which record is to wake the collector. */
enum armed {
	ARMED_NOT,
	ARMED_FOR_ANY,
	ARMED_FOR_NOTICED,
};

/* The shared_state map's one value. */
struct shared_state {
	__u32 layout;
	__u32 generation; /* of the programs that act */
	__u32 settled; /* the generation, once no older program is in the middle of a run */
	__u32 newest; /* the last generation given out */
	__u64 levels; /* a bit for each depth at which a cgroup has been enrolled */
	__u64 ring_id;
	__u64 secret[3]; /* keys the digests, so that a sandbox cannot make two collide */
	__u32 pattern_count;
	__u32 next_slot;

	__u64 drained; /* the position up to which the collector has read */
	__u32 armed; /* enum armed */
	__u32 lost_any; /* an event found no room */
	__u32 stale_any; /* any record found none */
	__u32 unreported_any;
	__u64 unenrolled; /* cgroups that matched a pattern and found no slot */
	__u64 last_cpu; /* that made a record */
	__u64 noticed_any; /* a record has come that is not known to be quiet */
	__u64 reserved[2];
};

/* Fixed when the programs are loaded. */
struct settings {
	__u64 ring_size;
	__u64 top_cgroup; /* the id of what the collector sees as the root; zero for the real one */
	__u32 generation;
	__u32 cpus;
	__u32 pid_namespace; /* its inode number; zero for the host's */
	__u8 direct_reads; /* the kernel has bpf_rdonly_cast() */
	__u8 task_work; /* and bpf_task_work_schedule_signal() */
	__u8 io_uring;
	__u8 reserved;
};

#define SCRATCH_PER_CPU 2
#define SCRATCH_SPARE 8
#define SCRATCH_FOR_ASKS 16

/* A digest starts as secret[0] ^ length and takes in blocks, the last one padded with zeros. */
#define DIGEST_WORDS 8

static inline __u64 digest_word(const __u64 secret[3], __u64 digest, __u64 word)
{
	digest = (digest ^ word) * secret[1];
	digest = (digest ^ digest >> 29) * secret[2];
	return digest ^ digest >> 32;
}

static inline __u64 digest_address(const __u64 secret[3], const struct address *address)
{
	__u64 words[2], digest = secret[0];

	__builtin_memcpy(words, address->ip, sizeof(words));
	digest = digest_word(secret, digest, words[0]);
	digest = digest_word(secret, digest, words[1]);
	return digest_word(secret, digest, address->port) | 1;
}

/* The id under which a socket's packets to one address are released. */
static inline __u64 packet_release_id(const __u64 secret[3], __u64 connection_id,
				      const struct address *address)
{
	return digest_word(secret, digest_address(secret, address), connection_id);
}

_Static_assert(COPY_BYTES <= PATH_BYTES, "a part has room for a packet's copy");
_Static_assert(sizeof(struct record) == 64, "layout");
_Static_assert(sizeof(struct part) == 4, "layout");
_Static_assert(sizeof(struct address) == 24, "layout");
_Static_assert(sizeof(struct task_id) == 16, "layout");
_Static_assert(sizeof(struct identity) == 16, "layout");
_Static_assert(sizeof(struct call_key) == 24, "layout");
_Static_assert(sizeof(struct gated_thread) == 88, "layout");
_Static_assert(sizeof(struct member) == 16, "layout");
_Static_assert(sizeof(struct slot) == 64, "layout");
_Static_assert(sizeof(struct pattern) == 8296, "layout");
_Static_assert(sizeof(struct shared_state) == 128, "layout");
_Static_assert(sizeof(struct settings) == 32, "layout");
