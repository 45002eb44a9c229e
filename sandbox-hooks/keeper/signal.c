/*
 * Describes a call that signals a process, or makes one the owner of a file. Most stay inside the
 * sandbox: they fall under no class, and the collector never hears of them.
 */
#include <dirent.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"
#include "sandbox-hooks/keeper/call.h"

#define PIDFD_TO_GROUP 4 /* PIDFD_SIGNAL_PROCESS_GROUP, which older headers lack */
#define FDINFO_MAX 4096

/* A search among processes. Ids are ours, except for number. */
struct search {
	struct call *call;
	ino_t namespace; /* the pid namespace that number belongs to */
	pid_t number;
	pid_t group; /* the one that is signalled; zero for all processes */
	pid_t found;
};

static void ids_visit(const char *path, void (*visit)(pid_t id, void *context), void *context)
{
	AUTO(closedir) DIR *folder = opendir(path);

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);

		if (id > 0)
			visit(id, context);
	}
}

static ino_t namespace_of(struct task *task, pid_t id, const char *kind)
{
	struct stat status;

	if (fstatat(task->proc, arena_printf(task->arena, "%d/ns/%s", id, kind), &status, 0) < 0)
		return 0;
	return status.st_ino;
}

/* Of a line that lists an id for each pid namespace, the one so many levels above the innermost. */
static pid_t id_above(const char *line, int levels)
{
	for (const char *at = line + strlen(line); at-- > line;)
		if (*at == '\t' && !levels--)
			return (pid_t)strtol(at, NULL, 10);
	return 0;
}

/* A task's "\nNSpid:" or "\nNSpgid:" in the search's namespace; zero if it has none there. */
static pid_t id_as_seen(const struct search *search, pid_t id, const char *key)
{
	struct task *task = search->call->task;
	AUTO(close)
	int fd = openat(task->proc, arena_printf(task->arena, "%d/ns/pid", id),
			O_RDONLY | O_CLOEXEC);
	struct stat status;

	for (int levels = 0; fstat(fd, &status) == 0; levels++) {
		if (status.st_ino == search->namespace)
			return id_above(status_line(task, status_read(task, task->proc, id), key),
					levels);
		int parent = ioctl(fd, NS_GET_PARENT);

		close(fd);
		fd = parent;
	}
	return 0;
}

static void task_match(pid_t id, void *context)
{
	struct search *search = context;

	if (!search->found && id_as_seen(search, id, "\nNSpid:") == search->number)
		search->found = id;
}

static void threads_match(pid_t pid, void *context)
{
	struct search *search = context;

	if (!search->found && id_as_seen(search, pid, "\nNSpid:"))
		ids_visit(arena_printf(search->call->task->arena, "/proc/%d/task", pid), task_match,
			  search);
}

static void group_match(pid_t pid, void *context)
{
	struct search *search = context;

	if (!search->found && id_as_seen(search, pid, "\nNSpgid:") == search->number)
		search->found = MAX(getpgid(pid), 0);
}

/* Our id for what the caller has numbered, or zero. The likeliest tasks are tried first. */
static pid_t id_translate(struct search *search, bool is_group)
{
	struct task *task = search->call->task;
	void (*match)(pid_t, void *) = is_group ? group_match : task_match;

	if (search->namespace == namespace_of(task, getpid(), "pid"))
		return search->number;
	match((pid_t)process_status(task->tid, "Tgid:"), search);
	if (!search->found) {
		AUTO(close) int cgroup = cgroup_open(search->call->inside);

		cgroup_each_task(cgroup, !is_group, match, search);
	}
	if (!search->found)
		ids_visit("/proc", is_group ? group_match : threads_match, search);
	return search->found;
}

static void uids_read(struct task *task, const char *status, unsigned long uids[3])
{
	char *at = (char *)status_line(task, status, "\nUid:");

	for (int i = 0; i < 3; i++)
		uids[i] = strtoul(at, &at, 10);
}

/* False only where the kernel is sure to refuse. Such a call needs no question. */
static bool may_signal(const struct call *call, pid_t target)
{
	enum {
		REAL,
		EFFECTIVE,
		SAVED
	};
	struct task *task = call->task;
	const char *status = status_read(task, task->proc, task->tid);
	unsigned long own[3], its[3];

	uids_read(task, status, own);
	uids_read(task, status_read(task, task->proc, target), its);
	return own[REAL] == its[REAL] || own[REAL] == its[SAVED] || own[EFFECTIVE] == its[REAL] ||
	       own[EFFECTIVE] == its[SAVED] || call->event.signal.value == SIGCONT ||
	       strtoull(status_line(task, status, "\nCapEff:"), NULL, 16) & 1U << CAP_KILL ||
	       namespace_of(task, task->tid, "user") != namespace_of(task, target, "user");
}

/* Makes the process the call's target if it is outside the sandbox. -ESRCH if there is none. */
static int target_consider(struct call *call, pid_t id)
{
	AUTO(buf_free) struct buf cgroup = { 0 };
	bool deleted;

	if (cgroup_of_pid(id, &cgroup))
		return -ESRCH;
	if (path_is_under(cgroup.data, call->inside) ||
	    (streq(call->event.call, "kill") && !may_signal(call, id)))
		return 0;
	AUTO(free) char *exe = process_path(id, "exe", &deleted);

	/* Without a program it is a zombie or a thread of the kernel, which no signal disturbs. */
	if (!exe && call->event.target.scope && process_status(id, "Threads:") <= 1)
		return 0;
	call->event.target.pid = MAX(process_status(id, "Tgid:"), 0);
	call->event.target.exe = arena_strdup(call->task->arena, exe);
	call->classes = 1U << CLASS_SIGNAL;
	return 0;
}

/* /proc lists processes by rising id, so a call that is tried again has the same target. */
static void member_consider(pid_t pid, void *context)
{
	struct search *search = context;

	if (search->call->classes)
		return;
	if (search->group ? getpgid(pid) == search->group : id_as_seen(search, pid, "\nNSpid:") > 1)
		target_consider(search->call, pid);
}

static struct search search_as_caller(struct call *call, pid_t number)
{
	return (struct search){ .call = call,
				.namespace = namespace_of(call->task, call->task->tid, "pid"),
				.number = number };
}

/* id is ours, and zero for a process or a group that does not exist. */
static int describe_reach(struct call *call, pid_t id, bool is_group)
{
	if (id <= 0)
		return -ESRCH;
	if (!is_group)
		return target_consider(call, id);
	call->event.target.scope = "group";
	ids_visit("/proc", member_consider, &(struct search){ .call = call, .group = id });
	return 0;
}

static int describe_numbered(struct call *call, pid_t number, bool is_group)
{
	struct search search = search_as_caller(call, number);

	/* Zero takes a file's owner away, and for the other calls it is a mistake. */
	if (number <= 0)
		return 0;
	return describe_reach(call, id_translate(&search, is_group), is_group);
}

/* A negative number stands for a group. */
static int describe_signed(struct call *call, pid_t number)
{
	if (number == INT32_MIN)
		return 0;
	return describe_numbered(call, abs(number), number < 0);
}

static int describe_kill(struct call *call, pid_t number)
{
	struct search everyone = search_as_caller(call, 0);

	if (number == 0)
		return describe_reach(call, getpgid(call->task->tid), true);
	if (number != -1)
		return describe_signed(call, number);
	call->event.target.scope = "all";
	ids_visit("/proc", member_consider, &everyone);
	return 0;
}

/* A process's folder in the /proc of any pid namespace serves as a pidfd too. */
static int process_of_folder(struct call *call, int fd)
{
	struct task *task = call->task;
	AUTO(close)
	int folder = openat(task->proc, arena_printf(task->arena, "%d/fd/%d", task->tid, fd),
			    O_PATH | O_DIRECTORY | O_CLOEXEC);
	AUTO(buf_free) struct buf status = { 0 };
	struct stat namespace;
	struct statfs fs;

	if (fstatfs(folder, &fs) < 0 || fs.f_type != PROC_SUPER_MAGIC)
		return -EBADF;
	if (fstatat(folder, "ns/pid", &namespace, 0) < 0 ||
	    file_read(folder, "status", TASK_STATUS_MAX, &status))
		return -ESRCH;
	struct search search = { .call = call,
				 .namespace = namespace.st_ino,
				 .number =
					 id_above(status_line(task, status.data, "\nNSpid:"), 0) };

	return id_translate(&search, false);
}

static int describe_pidfd(struct call *call, int fd)
{
	struct task *task = call->task;
	bool is_group = call_argument(call, call->row->flags) & PIDFD_TO_GROUP;
	AUTO(buf_free) struct buf info = { 0 };

	/* Some negative numbers stand for the caller itself. */
	if (fd < 0)
		return describe_reach(call, (pid_t)process_status(task->tid, "Tgid:"), is_group);
	if (file_read(task->proc, arena_printf(task->arena, "%d/fdinfo/%d", task->tid, fd),
		      FDINFO_MAX, &info))
		return -EBADF;

	const char *line = status_line(task, buf_str(&info), "\nPid:");
	int id = *line ? MAX((int)strtol(line, NULL, 10), 0) : process_of_folder(call, fd);

	return id < 0 ? id : describe_reach(call, id, is_group);
}

static int describe_owner(struct call *call, uint32_t command, uint64_t value)
{
	struct f_owner_ex owner = { .pid = (pid_t)value };
	int err = 0;

	if (call->row->type == CALL_IOCTL)
		err = task_read(call->task, value, &owner.pid, sizeof(owner.pid));
	else if (command == F_SETOWN_EX)
		err = task_read(call->task, value, &owner, sizeof(owner));
	if (err)
		return err;
	if (owner.type == F_OWNER_PGRP)
		return describe_numbered(call, owner.pid, true);
	return describe_signed(call, owner.pid);
}

int call_describe_signal(struct call *call)
{
	const struct syscall_row *row = call->row;
	const struct argument_test test = syscall_test(row);
	uint32_t tested = call_argument(call, test.argument);
	uint64_t value = call_argument(call, row->value);
	int whom = (int)call_argument(call, row->path.dir);
	struct event *event = &call->event;

	call->classes = 0;
	/* A container's filter sends some calls that ours would let pass. */
	if ((tested == test.values[0] || tested == test.values[1]) != test.gates)
		return 0;
	/* For a listener whose sandbox the collector could not name, the caller's cgroup stands in.
	 */
	call->inside = call->task->cgroup;
	if (!call->inside) {
		AUTO(buf_free) struct buf cgroup = { 0 };

		if (cgroup_of_pid(call->task->tid, &cgroup))
			return -ESRCH;
		call->inside = arena_strdup(call->task->arena, cgroup.data);
	}
	event->kind = KIND_SIGNAL;
	if (row->type == CALL_FCNTL || row->type == CALL_IOCTL) {
		event->call = "set_owner";
		event->signal = OPT(SIGIO);
		return describe_owner(call, tested, value);
	}
	if (row->type == CALL_PTRACE) {
		event->call = "ptrace";
		event->signal = OPT(SIGSTOP);
		return describe_numbered(call, whom, false);
	}
	event->call = "kill";
	event->signal = OPT((int)value);
	if (event->signal.value < 0 || event->signal.value >= NSIG)
		return 0;
	if (row->type == CALL_KILL)
		return describe_kill(call, whom);
	if (row->type == CALL_PIDFD_KILL)
		return describe_pidfd(call, whom);
	return describe_numbered(call, whom, false);
}
