/*
 * The processes of one sandbox, in a table by pid, each with the struct process that its events
 * point to. A process keeps its parent's program and its ancestors' names as they were when it was
 * forked, and no pointer to another process: ancestry survives exits and reused pids, and a chain
 * of forks holds no memory.
 */
#pragma once

#include "bpf-progs/shared.h"
#include "common/base/table.h"
#include "common/linux/process.h"
#include "common/record/event.h"
#include "common/record/redact.h"

#define PROCESS_ID_SIZE 32

/* The fields of an event that were cut. */
enum cut {
	CUT_ARGV = 1 << 0,
	CUT_EXE = 1 << 1,
	CUT_CWD = 1 << 2,
	CUT_PATH = 1 << 3,
	CUT_FROM = 1 << 4,
	CUT_NET_PATH = 1 << 5,
	CUT_NAMES = 1 << 6,
};

/* What an exec started, shared by the processes forked from it. It never changes. */
struct program {
	size_t references;
	char *exe, *invoked, *script;
	struct buf argv; /* redacted */
	bool deleted, memfd;
	unsigned int cut;
};

struct proc {
	struct process view;
	uint32_t pid;
	uint32_t exec_count; /* as in struct record */
	uint64_t start;
	uint64_t gone_at;
	struct program *program, *parent;
	struct program *asked; /* the exec that a gate asked about last, for asked_tid */
	uint32_t asked_tid;
	bool found_at_enrolment; /* entered in the members map by us, maybe after its exit */
	bool cwd_cut;
	char *cwd;
	struct buf ancestors;
	char id[PROCESS_ID_SIZE], parent_id[PROCESS_ID_SIZE];
};

/* What it takes to describe a process. */
struct process_source {
	struct redactor *redactor; /* may be NULL */
	struct buf argv;
};

void process_source_free(struct process_source *source);

/*
 * Copies exe, invoked, script, deleted, memfd and argv, which need not end in a NUL, and redacts.
 * before is what the process ran until now, or NULL.
 */
struct program *program_new(struct process_source *source, const struct process *from,
			    unsigned int cut, const struct program *before);
struct program *program_hold(struct program *program);
void program_release(struct program *program);
/* Puts the program into a view, and gives that a new stamp. */
void program_show(const struct program *program, struct process *view);

static inline struct task_id task_id_of(const struct process_stat *stat)
{
	return (struct task_id){ .pid = stat->pid, .start = stat->start };
}

bool task_is_running(struct task_id id, struct process_stat *stat);

struct proc *proc_find(const struct table *processes, struct task_id id);
/* These replace any process that had the same pid. */
struct proc *proc_add(struct table *processes, struct task_id id);
struct proc *proc_fork(struct table *processes, const struct proc *parent, struct task_id id);
/* From /proc; of a process that is gone, only the ids are known. */
struct proc *proc_discover(struct process_source *source, struct table *processes,
			   struct task_id id);
/* From a journalled event. */
void proc_restore(struct table *processes, const struct event *event);
void proc_free(void *value);

/* Reads the program and the working folder again from /proc, if the process is still there. */
void proc_reload(struct process_source *source, struct proc *proc);
void proc_set_program(struct proc *proc, struct program *program); /* takes the reference */
void proc_set_parent(struct process_source *source, const struct table *processes,
		     struct proc *proc, struct task_id parent);
void proc_set_cwd(struct proc *proc, const char *cwd, bool cut);
void proc_set_uid(struct proc *proc, uint32_t uid);
unsigned int proc_cut(const struct proc *proc);
