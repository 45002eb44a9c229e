#include "collector/tracer/processes.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/text.h"
#include "common/linux/host.h"
#include "common/linux/process.h"

#define MEMFD_PREFIX "/memfd:"

/* NOLINTNEXTLINE(misc-redundant-expression): two headers must agree */
_Static_assert(ARGV_BYTES == ARGV_MAX, "the kernel keeps what a record does");

void process_source_free(struct process_source *source)
{
	buf_free(&source->argv);
}

/* A cut list, or one that its process has overwritten, may lack its last NUL. */
static struct strlist argv_terminate(struct buf *room, struct strlist argv)
{
	if (!argv.len || (argv.len <= ARGV_MAX && !argv.data[argv.len - 1]))
		return argv;
	buf_truncate(room, 0);
	buf_add(room, argv.data, MIN(argv.len, ARGV_MAX - 1));
	buf_add_char(room, '\0');
	return strlist_of(room);
}

/* "#!/usr/bin/env python3" takes two execs to start the script. */
static const char *script_through_env(const struct program *before)
{
	return before && before->invoked && streq(path_basename(before->invoked), "env") ?
		       before->script :
		       NULL;
}

struct program *program_new(struct process_source *source, const struct process *from,
			    unsigned int cut, const struct program *before)
{
	struct strlist argv = argv_terminate(&source->argv, from->argv);
	struct program *program = xalloc(sizeof(*program));

	program->references = 1;
	program->exe = xstrdup(from->exe);
	program->invoked = xstrdup(from->invoked);
	program->script = xstrdup(from->script ? from->script : script_through_env(before));
	program->deleted = from->deleted == FLAG_TRUE;
	program->memfd = from->memfd == FLAG_TRUE;
	program->cut = cut | (from->argv.len > ARGV_MAX ? CUT_ARGV : 0);
	if (source->redactor)
		redact_argv(source->redactor, argv, &program->argv);
	else
		buf_add(&program->argv, argv.data, argv.len);
	return program;
}

struct program *program_hold(struct program *program)
{
	if (program)
		program->references++;
	return program;
}

void program_release(struct program *program)
{
	if (!program || --program->references)
		return;
	free(program->exe);
	free(program->invoked);
	free(program->script);
	buf_free(&program->argv);
	free(program);
}

static struct strlist list_or_none(const struct buf *list)
{
	return list->len ? strlist_of(list) : (struct strlist){ 0 };
}

void program_show(const struct program *program, struct process *view)
{
	view->stamp = stamp_next();
	view->exe = program->exe;
	view->invoked = program->invoked;
	view->script = program->script;
	view->deleted = program->deleted ? FLAG_TRUE : FLAG_UNSET;
	view->memfd = program->memfd ? FLAG_TRUE : FLAG_UNSET;
	view->argv = list_or_none(&program->argv);
}

static struct program *program_from_proc(struct process_source *source, pid_t pid)
{
	AUTO(buf_free) struct buf argv = { 0 };
	bool deleted = false;
	AUTO(free) char *exe = process_path(pid, "exe", &deleted);

	if (!exe)
		return NULL;
	process_argv(pid, ARGV_MAX, &argv);

	struct process from = { .exe = exe, .invoked = exe, .argv = strlist_of(&argv) };

	if (deleted && skip_prefix(exe, MEMFD_PREFIX))
		from.memfd = FLAG_TRUE;
	else if (deleted)
		from.deleted = FLAG_TRUE;
	return program_new(source, &from, 0, NULL);
}

static void id_format(char text[PROCESS_ID_SIZE], struct task_id id)
{
	text = decimal_put(text, id.pid);
	*text++ = '-';
	*decimal_put(text, id.start) = '\0';
}

static struct task_id id_parse(const char *text)
{
	const char *dash = text ? strchr(text, '-') : NULL;

	if (!dash)
		return (struct task_id){ 0 };
	return (struct task_id){ .pid = strtoul(text, NULL, 10),
				 .start = strtoull(dash + 1, NULL, 10) };
}

bool task_is_running(struct task_id id, struct process_stat *stat)
{
	return process_stat((pid_t)id.pid, stat) == 0 && stat->start == id.start;
}

struct proc *proc_find(const struct table *processes, struct task_id id)
{
	struct proc *proc = table_get(processes, KEY(id.pid));

	return proc && proc->start == id.start ? proc : NULL;
}

void proc_free(void *value)
{
	struct proc *proc = value;

	if (!proc)
		return;
	program_release(proc->program);
	program_release(proc->parent);
	program_release(proc->asked);
	buf_free(&proc->ancestors);
	free(proc->cwd);
	free(proc);
}

struct proc *proc_add(struct table *processes, struct task_id id)
{
	struct proc *proc = xalloc(sizeof(*proc));

	proc->pid = id.pid;
	proc->start = id.start;
	id_format(proc->id, id);
	proc->view = (struct process){ .stamp = stamp_next(), .id = proc->id, .pid = id.pid };
	proc_free(table_put(processes, KEY(id.pid), proc));
	return proc;
}

void proc_set_program(struct proc *proc, struct program *program)
{
	if (!program)
		return;
	program_release(proc->program);
	proc->program = program;
	program_show(program, &proc->view);
}

void proc_set_cwd(struct proc *proc, const char *cwd, bool cut)
{
	if (!cwd || streq(cwd, proc->cwd))
		return;
	free(proc->cwd);
	proc->view.cwd = proc->cwd = xstrdup(cwd);
	proc->cwd_cut = cut;
	proc->view.stamp = stamp_next();
}

void proc_set_uid(struct proc *proc, uint32_t uid)
{
	if (proc->view.uid.set && proc->view.uid.value == uid)
		return;
	proc->view.uid = OPT(uid);
	proc->view.user = host_user(HOST_PASSWD, uid);
	proc->view.stamp = stamp_next();
}

unsigned int proc_cut(const struct proc *proc)
{
	return (proc->program ? proc->program->cut : 0) | (proc->cwd_cut ? CUT_CWD : 0);
}

/* Takes the reference to the program. The ancestors are filled in already. */
static void parent_show(struct proc *proc, struct task_id id, struct program *program)
{
	struct process *view = &proc->view;

	program_release(proc->parent);
	proc->parent = program;
	id_format(proc->parent_id, id);
	memset(&view->parent, 0, sizeof(view->parent));
	view->stamp = stamp_next();
	view->ancestors = list_or_none(&proc->ancestors);
	view->parent.id = id.pid ? proc->parent_id : NULL;
	view->parent.pid = id.pid;
	if (!program)
		return;
	view->parent.exe = program->exe;
	view->parent.invoked = program->invoked;
	view->parent.script = program->script;
	view->parent.argv = list_or_none(&program->argv);
}

/* A script stands before its interpreter, so that a rule can name either. */
static void parent_inherit(struct proc *proc, const struct proc *parent)
{
	const char *own[] = { parent->view.script, parent->view.exe };
	size_t count = 0;

	buf_truncate(&proc->ancestors, 0);
	for (size_t i = 0; i < ARRAY_SIZE(own); i++)
		if (own[i]) {
			strlist_add(&proc->ancestors, own[i]);
			count++;
		}
	STRLIST_EACH(name, parent->view.ancestors)
		if (count++ < ANCESTORS_MAX)
			strlist_add(&proc->ancestors, name);
	parent_show(proc, (struct task_id){ .pid = parent->pid, .start = parent->start },
		    program_hold(parent->program));
}

void proc_set_parent(struct process_source *source, const struct table *processes,
		     struct proc *proc, struct task_id parent)
{
	const struct proc *inside = proc_find(processes, parent);
	struct process_stat status;

	if (parent.pid & PID_FOREIGN && !inside)
		return;
	if (inside && inside != proc)
		parent_inherit(proc, inside);
	else
		parent_show(proc, parent,
			    task_is_running(parent, &status) ?
				    program_from_proc(source, (pid_t)parent.pid) :
				    NULL);
}

struct proc *proc_fork(struct table *processes, const struct proc *parent, struct task_id id)
{
	if (id.pid == parent->pid)
		return NULL;
	struct proc *proc = proc_add(processes, id);

	proc->exec_count = parent->exec_count;
	proc->view.uid = parent->view.uid;
	proc->view.user = parent->view.user;
	proc_set_program(proc, program_hold(parent->program));
	proc_set_cwd(proc, parent->cwd, parent->cwd_cut);
	parent_inherit(proc, parent);
	return proc;
}

static void proc_read(struct process_source *source, struct proc *proc)
{
	bool deleted;
	AUTO(free) char *cwd = process_path((pid_t)proc->pid, "cwd", &deleted);
	int64_t uid = process_status((pid_t)proc->pid, "Uid:");

	proc_set_program(proc, program_from_proc(source, (pid_t)proc->pid));
	proc_set_cwd(proc, cwd, false);
	if (uid >= 0)
		proc_set_uid(proc, uid);
}

void proc_reload(struct process_source *source, struct proc *proc)
{
	struct process_stat status;

	if (task_is_running((struct task_id){ .pid = proc->pid, .start = proc->start }, &status))
		proc_read(source, proc);
}

struct proc *proc_discover(struct process_source *source, struct table *processes,
			   struct task_id id)
{
	struct proc *proc = proc_add(processes, id);
	struct process_stat status, parent;

	if (!task_is_running(id, &status))
		return proc;
	proc_read(source, proc);
	if (process_stat(status.parent, &parent) == 0)
		proc_set_parent(source, processes, proc, task_id_of(&parent));
	return proc;
}

/* An exec that waited at a gate is shown as it would have been: it may never have run. */
static bool event_shows_process(const struct event *event)
{
	if (event->kind != KIND_EXEC)
		return true;
	if (event->gate)
		return event->action < ACTION_PAUSE || event->enforced == FLAG_FALSE;
	return streq(event->result, "ok");
}

static bool view_is_current(const struct process *view, const struct process *from)
{
	return streq(view->exe, from->exe) && streq(view->invoked, from->invoked) &&
	       streq(view->script, from->script) && streq(view->parent.id, from->parent.id) &&
	       view->argv.len == from->argv.len &&
	       (!from->argv.len || memcmp(view->argv.data, from->argv.data, from->argv.len) == 0);
}

static void proc_copy(struct proc *proc, const struct event *event)
{
	const struct process *from = event->process;
	struct process_source as_it_is = { 0 };
	struct process parent = {
		.exe = from->parent.exe,
		.invoked = from->parent.invoked,
		.script = from->parent.script,
		.argv = from->parent.argv,
	};
	unsigned int cut = strlist_has(event->truncated, "process.argv") ? CUT_ARGV : 0;

	proc_set_program(proc, program_new(&as_it_is, from, cut, NULL));
	proc->view.pipe = from->pipe;
	buf_truncate(&proc->ancestors, 0);
	buf_add(&proc->ancestors, from->ancestors.data, from->ancestors.len);
	parent_show(proc, id_parse(from->parent.id), program_new(&as_it_is, &parent, 0, NULL));
	process_source_free(&as_it_is);
}

void proc_restore(struct table *processes, const struct event *event)
{
	const struct process *from = event->process;
	struct task_id id = id_parse(from ? from->id : NULL);
	struct proc *proc = proc_find(processes, id);

	if (!from || !id.pid || !event_shows_process(event))
		return;
	if (event->kind == KIND_EXIT) {
		if (proc)
			proc_free(table_remove(processes, KEY(id.pid)));
		return;
	}
	if (!proc)
		proc = proc_add(processes, id);
	if (!view_is_current(&proc->view, from))
		proc_copy(proc, event);
	proc_set_cwd(proc, from->cwd, strlist_has(event->truncated, "process.cwd"));
	if (from->uid.set)
		proc_set_uid(proc, from->uid.value);
}
