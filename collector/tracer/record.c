#include "collector/tracer/record.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "collector/tracer/dns.h"
#include "collector/tracer/lsm.h"
#include "common/base/text.h"

#define CUT_MARK "..." /* so that the end of a path is never taken for a whole one */

struct decoding {
	struct decoder *decoder;
	struct sandbox_tables *tables;
	const struct parsed *record;
	const struct record *head;
	struct traced *traced;
	struct event *event;
	struct proc *proc;
	unsigned int cut;
};

static const char *const detail_names[DETAIL_COUNT] = {
	[DETAIL_CHMOD] = "chmod",
	[DETAIL_TRUNCATE] = "truncate",
	[DETAIL_LINK] = "link",
	[DETAIL_SYMLINK] = "symlink",
	[DETAIL_MKNOD] = "mknod",
	[DETAIL_MOUNT] = "mount",
	[DETAIL_UMOUNT] = "umount",
	[DETAIL_PIVOT_ROOT] = "pivot_root",
	[DETAIL_CHROOT] = "chroot",
	[DETAIL_PTRACE] = "ptrace",
	[DETAIL_PROCESS_VM_WRITEV] = "process_vm_writev",
	[DETAIL_SETNS] = "setns",
	[DETAIL_UNSHARE] = "unshare",
	[DETAIL_BPF] = "bpf",
	[DETAIL_MODULE_LOAD] = "module_load",
	[DETAIL_MODULE_UNLOAD] = "module_unload",
	[DETAIL_KEXEC] = "kexec",
	[DETAIL_IO_URING] = "io_uring",
	[DETAIL_LEAVE_CGROUP] = "leave_cgroup",
	[DETAIL_KILL] = "kill",
	[DETAIL_SET_OWNER] = "set_owner",
};

/* Of the parts that are structs. DATA is any bytes, and the others are text with its NUL. */
static const uint16_t part_sizes[PART_TAGS] = {
	[PART_ADDRESS] = sizeof(struct address), [PART_TASK] = sizeof(struct task_id),
	[PART_ASK] = sizeof(struct call_key),	 [PART_DEVICE] = sizeof(uint32_t),
	[PART_PIPES] = sizeof(struct pipes),	 [PART_CONNECTION] = sizeof(struct connection),
};

void decoder_free(struct decoder *decoder)
{
	for (size_t i = 0; i < ARRAY_SIZE(decoder->text); i++)
		buf_free(&decoder->text[i]);
	buf_free(&decoder->truncated);
	buf_free(&decoder->answers);
	buf_free(&decoder->name);
	buf_free(&decoder->argv);
	buf_free(&decoder->file_names);
	mounts_free(&decoder->mounts);
	free(decoder->peer_exe);
	program_release(decoder->draft_program);
	proc_free(decoder->ended);
}

static bool part_is_valid(struct part part, const char *data)
{
	if (!data || part.tag >= PART_TAGS)
		return false;
	if (part_sizes[part.tag])
		return part.len == part_sizes[part.tag];
	return part.tag == PART_DATA || (part.len && !data[part.len - 1]);
}

bool record_parse(const void *data, size_t len, struct parsed *record)
{
	const struct record *head = data;

	if (len < sizeof(*head) || head->size > len || head->size < sizeof(*head) + head->parts ||
	    head->type >= RECORD_TYPES || head->detail >= DETAIL_COUNT || head->gate >= GATE_COUNT)
		return false;
	struct cursor in = cursor_over(head + 1, head->parts);

	*record = (struct parsed){
		.head = head,
		.argv = { (const char *)in.end, head->size - sizeof(*head) - head->parts },
	};
	while (cursor_left(&in) >= sizeof(struct part)) {
		struct part part;

		memcpy(&part, cursor_take(&in, sizeof(part)), sizeof(part));

		const char *bytes = cursor_take(&in, part.len);

		if (!part_is_valid(part, bytes))
			return false;
		record->parts[part.tag] = (struct part_view){ bytes, part.len, part.flags };
		if (part.tag == PART_OTHER_NAME && record->other_name_count < OTHER_NAMES_MAX)
			record->other_names[record->other_name_count++] = bytes;
	}
	return !cursor_left(&in);
}

/* A part of fixed size, which may lie at any alignment; zeros if there is none. */
#define PART_AS(type, d, tag)                                                          \
	({                                                                             \
		type value_ = { 0 };                                                   \
		if ((d)->record->parts[tag].data)                                      \
			memcpy(&value_, (d)->record->parts[tag].data, sizeof(value_)); \
		value_;                                                                \
	})

/* What the caller's string adds to its base: all of it, or what follows /proc/self/fd/N. */
static const char *given_rest(const struct part_view *part)
{
	const char *rest = part->data;

	if (!(part->flags & PART_THROUGH_FD))
		return rest;
	while (*rest && !skip_prefix(rest, "/fd/") && !skip_prefix(rest, "/cwd"))
		rest++;
	if (*rest)
		rest += strlen("/fd/");
	rest += strspn(rest, "0123456789");
	return rest + strspn(rest, "/");
}

/* An absolute path, from a walked part or from a given one and the part that it starts from. */
static const char *path_from(struct decoding *d, enum part_tag tag, enum part_tag base_tag,
			     enum cut field)
{
	const struct part_view *part = &d->record->parts[tag], *base = &d->record->parts[base_tag];
	struct buf *text = &d->decoder->text[tag];

	if (!part->data || !(part->flags & (PART_GIVEN | PART_CUT)))
		return part->data;
	bool given = part->flags & PART_GIVEN;
	const char *rest = given_rest(part);
	bool headless = !given || (rest[0] != '/' && base->flags & PART_CUT);

	if (headless || part->flags & PART_CUT)
		d->cut |= field;
	buf_truncate(text, 0);
	if (headless)
		buf_add_str(text, CUT_MARK);
	/* Without a folder to start from, as with a bad descriptor, the string stays as it was. */
	if (given && part->data[0] && (rest[0] == '/' || base->data))
		path_join(text, base->data, rest);
	else
		buf_add_str(text, part->data);
	return buf_str(text);
}

void decode_cut(struct decoder *decoder, unsigned int cut, struct event *event)
{
	static const char *const names[] = { "process.argv", "process.exe", "process.cwd",
					     "file.path",    "file.from",   "net.path",
					     "file.names" };
	struct buf *list = &decoder->truncated;

	if (!cut)
		return;
	buf_truncate(list, 0);
	buf_add(list, event->truncated.data, event->truncated.len);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (cut & 1U << i && !strlist_has(event->truncated, names[i]))
			strlist_add(list, names[i]);
	event->truncated = strlist_of(list);
}

static struct task_id record_task(const struct record *head)
{
	return (struct task_id){ .pid = head->pid, .start = head->start };
}

static void process_seen(struct decoding *d, struct proc *proc)
{
	if (d->head->exec_count)
		proc->exec_count = d->head->exec_count;
	proc_set_uid(proc, d->head->uid);
	d->proc = proc;
	d->event->process = &proc->view;
}

static void process_identify(struct decoding *d)
{
	struct sandbox_tables *tables = d->tables;
	struct proc *proc = proc_find(tables->processes, record_task(d->head));

	if (!proc) {
		proc = proc_discover(tables->source, tables->processes, record_task(d->head));
		tables->discovered = true;
	} else if (proc->exec_count && d->head->exec_count &&
		   proc->exec_count != d->head->exec_count) {
		proc_reload(tables->source, proc);
	}
	process_seen(d, proc);
	d->cut |= proc_cut(proc);
}

/* The process leaves the table, but is freed only later, because the event points to it. */
static void process_remove(struct decoding *d)
{
	proc_free(d->decoder->ended);
	d->decoder->ended = table_remove(d->tables->processes, KEY(d->head->pid));
	d->tables->ended = d->decoder->ended;
}

static void cwd_update(struct decoding *d)
{
	const char *cwd = path_from(d, PART_CWD, PART_CWD, CUT_CWD);

	proc_set_cwd(d->proc, cwd, d->record->parts[PART_CWD].flags & PART_CUT);
}

static bool decode_fork(struct decoding *d)
{
	process_identify(d);
	d->tables->forked =
		proc_fork(d->tables->processes, d->proc, PART_AS(struct task_id, d, PART_TASK));
	return false;
}

static bool decode_state(struct decoding *d)
{
	const struct part_view *given = &d->record->parts[PART_GIVEN_NAME];
	struct buf *names = &d->decoder->file_names;

	process_identify(d);
	buf_truncate(names, 0);
	if (given->data && !(given->flags & PART_CUT) && (given->data[0] == '/' || d->proc->cwd)) {
		path_join(names, d->proc->cwd, given->data);
		buf_add_char(names, '\0');
	}
	cwd_update(d);
	/* This is no event, but it shows under which name the sandbox knows that folder. */
	d->event->file.path = d->proc->cwd;
	d->event->file.names = strlist_of(names);
	d->event->file.directory = FLAG_TRUE;
	return false;
}

static bool decode_gone(struct decoding *d)
{
	process_remove(d);
	return false;
}

/* The program of an exec or a join, as the record tells it. */
static struct process program_described(struct decoding *d)
{
	const struct part_view *parts = d->record->parts;
	struct pipes pipes = PART_AS(struct pipes, d, PART_PIPES);
	struct process program = { .argv = d->record->argv,
				   .pipe = { (int64_t)pipes.in, (int64_t)pipes.out } };
	const char *named =
		path_from(d, PART_PATH, parts[PART_PATH_BASE].data ? PART_PATH_BASE : PART_CWD, 0);

	program.exe = parts[PART_EXE].data ? path_from(d, PART_EXE, PART_EXE, CUT_EXE) : named;
	program.invoked = path_from(d, PART_INTERPRETER, PART_CWD, 0);
	if (program.invoked)
		program.script = named;
	else
		program.invoked = named && !(d->head->flags & RECORD_BY_FD) ? named : program.exe;
	if (parts[PART_EXE].flags & PART_PSEUDO)
		program.memfd = FLAG_TRUE;
	else if (parts[PART_EXE].flags & PART_UNLINKED)
		program.deleted = FLAG_TRUE;
	if (d->head->flags & RECORD_ARGV_CUT)
		d->cut |= CUT_ARGV;
	return program;
}

/* The record says all about the process; only its parent may have to be looked up. */
static void process_described(struct decoding *d)
{
	struct sandbox_tables *tables = d->tables;
	struct proc *proc = proc_find(tables->processes, record_task(d->head));

	if (!proc)
		proc = proc_add(tables->processes, record_task(d->head));
	if (!proc->view.parent.id)
		proc_set_parent(tables->source, tables->processes, proc,
				PART_AS(struct task_id, d, PART_TASK));
	process_seen(d, proc);
	cwd_update(d);
}

static bool decode_join(struct decoding *d)
{
	struct process program = program_described(d);
	unsigned int cut = d->cut;

	process_described(d);
	if (!program.argv.len)
		proc_reload(d->tables->source, d->proc);
	/* If it has run something else since, /proc has the wrong arguments. */
	if (program.argv.len || !streq(program.exe, d->proc->view.exe)) {
		proc_set_program(d->proc, program_new(d->tables->source, &program, cut, NULL));
		cwd_update(d);
	}
	return false;
}

/* Shows the process as it would be with that program, whose reference this takes. */
static void draft_show(struct decoder *decoder, const struct proc *proc, struct program *program,
		       struct event *event)
{
	program_release(decoder->draft_program);
	decoder->draft_program = program;
	decoder->draft = proc->view;
	program_show(program, &decoder->draft);
	event->process = &decoder->draft;
	decode_cut(decoder, program->cut | (proc_cut(proc) & CUT_CWD), event);
}

void decode_asked_exec(struct decoder *decoder, struct sandbox_tables *tables, struct proc *proc,
		       const struct process *exec, unsigned int cut, struct traced *traced)
{
	program_release(proc->asked);
	proc->asked = program_new(tables->source, exec, cut, proc->program);
	proc->asked_tid = traced->tid;
	draft_show(decoder, proc, program_hold(proc->asked), &traced->event);
	decoder->draft.pipe = exec->pipe;
}

/* Takes the program that a gate described for this thread's exec, with its names resolved. */
static struct program *asked_take(struct decoding *d)
{
	if (d->head->flags & RECORD_THREAD_LOST && d->proc->asked)
		d->traced->tid = d->proc->asked_tid;
	return d->proc->asked_tid == d->traced->tid ? MOVE(d->proc->asked) : NULL;
}

static struct strlist argv_to_be(struct decoding *d)
{
	const struct part_view *parts = d->record->parts;
	struct buf *argv = &d->decoder->argv;

	buf_truncate(argv, 0);
	buf_add(argv, d->record->argv.data, d->record->argv.len);
	d->traced->exec.predicted =
		lsm_exec_argv(argv, parts[PART_PATH].data ? parts[PART_PATH].data : "",
			      parts[PART_INTERPRETER].data, parts[PART_DATA].data,
			      parts[PART_DATA].len / SCRIPT_HEAD);
	d->traced->exec.argv_len = d->head->flags & RECORD_ARGV_CUT ? ARGV_MAX + 1 : argv->len;
	return strlist_of(argv);
}

static bool decode_pending_exec(struct decoding *d)
{
	struct process exec = program_described(d);
	unsigned int cut = d->cut;

	process_identify(d);
	d->cut = 0;
	if (d->head->gate) {
		exec.argv = argv_to_be(d);
		d->traced->program = d->head->value;
		decode_asked_exec(d->decoder, d->tables, d->proc, &exec, cut, d->traced);
		return true;
	}
	struct program *program = asked_take(d);

	draft_show(d->decoder, d->proc,
		   program ? program : program_new(d->tables->source, &exec, cut, NULL), d->event);
	return true;
}

static bool decode_exec(struct decoding *d)
{
	if (d->head->gate || d->head->error)
		return decode_pending_exec(d);
	struct process exec = program_described(d);
	unsigned int cut = d->cut;

	process_described(d);

	struct program *asked = asked_take(d);

	d->traced->killed = d->head->flags & RECORD_KILLED;
	if (asked && d->head->flags & RECORD_BY_FD && !d->traced->killed) {
		exec.invoked = asked->invoked;
		exec.script = asked->script;
	}
	proc_set_program(d->proc, program_new(d->tables->source, &exec, cut, d->proc->program));
	d->proc->view.pipe = exec.pipe;
	program_release(asked);
	d->cut = proc_cut(d->proc);
	return true;
}

static bool decode_exit(struct decoding *d)
{
	int status = (int)d->head->value;

	process_identify(d);
	process_remove(d);
	if (WIFSIGNALED(status))
		d->proc->view.signal = WTERMSIG(status);
	else
		d->proc->view.exit_code = OPT(WEXITSTATUS(status));
	d->proc->view.living_stamp = d->proc->view.stamp;
	d->proc->view.stamp = stamp_next();
	return true;
}

/* Whether a part is the real path: a walked one, or an entry of an open folder named in /proc. */
static bool part_is_resolved(const struct decoding *d, enum part_tag tag)
{
	const struct part_view *part = &d->record->parts[tag];
	bool follows_links = d->head->type != RECORD_RENAME && d->head->type != RECORD_DELETE;

	if (!(part->flags & PART_GIVEN))
		return true;
	const char *rest = given_rest(part);

	return part->flags & PART_THROUGH_FD && !strchr(rest, '/') && !(follows_links && *rest);
}

/*
 * Another thread can rewrite the caller's string during the call. If it names another entry, and
 * that is there without any link on the way, it is another file. This look-up waits for nothing.
 */
static bool names_another_file(const struct decoding *d, const char *given)
{
	const char *path = d->event->file.path;

	if (!path || streq(path_basename(given), path_basename(path)))
		return false;
	AUTO(close) int root = process_open_root((pid_t)d->head->pid);
	AUTO(close)
	int fd = open_in_root(root, given, O_PATH, RESOLVE_CACHED | RESOLVE_NO_SYMLINKS);

	return fd >= 0;
}

static struct strlist file_names(struct decoding *d)
{
	const struct part_view *parts = d->record->parts;
	struct buf *names = &d->decoder->file_names;
	uint32_t device = PART_AS(uint32_t, d, PART_DEVICE);
	const char *given = path_from(d, PART_GIVEN_NAME, PART_GIVEN_BASE, CUT_NAMES);

	buf_truncate(names, 0);
	if (parts[PART_PATH].flags & PART_THROUGH_FD)
		strlist_add(names, parts[PART_PATH].data);
	if (given && !names_another_file(d, given))
		strlist_add(names, given);
	for (size_t i = 0; i < d->record->other_name_count; i++)
		strlist_add(names, d->record->other_names[i]);
	if (parts[PART_FS_PATH].data)
		mounts_add_names(&d->decoder->mounts,
				 makedev(device >> DEVICE_MINOR_BITS,
					 device & ((1U << DEVICE_MINOR_BITS) - 1)),
				 parts[PART_FS_PATH].data, names);
	return strlist_of(names);
}

static bool decode_file(struct decoding *d)
{
	const struct part_view *parts = d->record->parts;
	struct event *event = d->event;

	process_identify(d);
	event->file.path = path_from(d, PART_PATH, PART_PATH_BASE, CUT_PATH);
	if (d->head->detail == DETAIL_SYMLINK)
		event->file.from = parts[PART_FROM].data;
	else
		event->file.from = path_from(d, PART_FROM, PART_FROM_BASE, CUT_FROM);
	event->file.names = file_names(d);
	if (parts[PART_PATH].flags & PART_GIVEN) {
		d->decoder->path_has_folders = strchr(given_rest(&parts[PART_PATH]), '/');
		if (!part_is_resolved(d, PART_PATH) || !part_is_resolved(d, PART_FROM))
			event->file.resolved = FLAG_FALSE;
	}
	if (d->head->flags & RECORD_DIRECTORY)
		event->file.directory = FLAG_TRUE;
	return true;
}

static bool decode_open(struct decoding *d)
{
	d->event->file.access = d->head->flags & RECORD_WRITE ? ACCESS_WRITE : ACCESS_READ;
	if (d->head->flags & RECORD_CREATED)
		d->event->file.created = FLAG_TRUE;
	return decode_file(d);
}

static bool decode_change(struct decoding *d)
{
	enum detail detail = d->head->detail;

	d->event->file.change = detail_names[detail];
	if (detail == DETAIL_CHMOD || detail == DETAIL_MKNOD) {
		snprintf(d->decoder->mode, sizeof(d->decoder->mode), "%04o",
			 (unsigned int)d->head->value &
				 (detail == DETAIL_MKNOD ? S_IFMT | ALLPERMS : ALLPERMS));
		d->event->file.mode = d->decoder->mode;
	}
	return decode_file(d);
}

/* As ss shows it: "@" stands for each NUL. */
static const char *abstract_name(struct buf *text, const struct part_view *name)
{
	buf_truncate(text, 0);
	for (size_t i = 0; i < name->len; i++)
		buf_add_char(text, (char)(name->data[i] ? name->data[i] : '@'));
	return buf_str(text);
}

void decode_peer(struct decoder *decoder, const struct table *processes, struct task_id listener,
		 struct event *event)
{
	const struct proc *inside = table_get(processes, KEY(listener.pid));
	struct process_stat stat;
	bool deleted;

	if (inside && (inside->gone_at || (listener.start && inside->start != listener.start)))
		inside = NULL;
	event->net.peer.inside = inside ? FLAG_TRUE : FLAG_FALSE;
	if (listener.pid & PID_FOREIGN)
		return;
	event->net.peer.pid = listener.pid;
	if (inside) {
		event->net.peer.exe = inside->view.exe;
		return;
	}
	free(decoder->peer_exe);
	decoder->peer_exe = process_path((pid_t)listener.pid, "exe", &deleted);
	/* By the time that a trace is read, the pid may be another's. */
	if (event->gate || task_is_running(listener, &stat))
		event->net.peer.exe = decoder->peer_exe;
}

static bool decode_socket(struct decoding *d)
{
	struct address address = PART_AS(struct address, d, PART_ADDRESS);
	const struct part_view *abstract = &d->record->parts[PART_DATA];
	struct event *event = d->event;

	/* A handshake can end after its process has. */
	if (event->kind != KIND_RESULT || proc_find(d->tables->processes, record_task(d->head)))
		process_identify(d);
	if (event->kind == KIND_RESULT)
		event->call = kind_names[KIND_CONNECT];
	if (address.family == AF_UNIX) {
		event->net.protocol = "unix";
		event->net.path = abstract->data ?
					  abstract_name(&d->decoder->name, abstract) :
					  path_from(d, PART_PATH, PART_PATH_BASE, CUT_NET_PATH);
		if (d->record->parts[PART_TASK].data)
			decode_peer(d->decoder, d->tables->processes,
				    PART_AS(struct task_id, d, PART_TASK), event);
		else if (d->head->flags & RECORD_PEER_INSIDE)
			event->net.peer.inside = FLAG_TRUE;
		else if (d->head->flags & RECORD_PEER_OUTSIDE)
			event->net.peer.inside = FLAG_FALSE;
		return true;
	}
	if (address.family == AF_VSOCK) {
		uint32_t words[2];

		memcpy(words, address.ip, sizeof(words));
		event->net.protocol = "vsock";
		event->net.host = vsock_format(words[1], d->decoder->ip);
		event->net.port = OPT(words[0]);
		return true;
	}
	d->traced->sending = address.sending;
	event->net.protocol = ip_protocol_name(address.protocol);
	event->net.ip = ip_format(address.ip, d->decoder->ip);
	event->net.port = OPT(address.port);
	if (event->kind != KIND_LISTEN)
		event->net.host = hosts_name(d->tables->hosts, address.ip, d->head->pid);
	if (event->net.host)
		event->net.named_by = NAMED_BY_DNS;
	return true;
}

static bool decode_dns(struct decoding *d)
{
	const struct part_view *message = &d->record->parts[PART_DATA];
	const struct proc *proc = proc_find(d->tables->processes, record_task(d->head));
	struct decoder *decoder = d->decoder;
	struct dns_answer answer;

	if (dns_parse(message->data, message->len, &answer) < 0)
		return false;
	buf_truncate(&decoder->answers, 0);
	for (size_t i = 0; i < answer.count; i++) {
		hosts_add(d->tables->hosts, answer.addresses[i], d->head->pid, answer.name);
		strlist_add(&decoder->answers, ip_format(answer.addresses[i], decoder->ip));
	}
	buf_truncate(&decoder->name, 0);
	buf_add_str(&decoder->name, answer.name);
	d->event->dns.name = decoder->name.data;
	if (answer.count)
		d->event->dns.answers = strlist_of(&decoder->answers);
	if (answer.code)
		d->event->result = errno_name(answer.code == DNS_NO_SUCH_NAME ? ENOENT : EIO);
	if (proc) {
		d->event->process = &proc->view;
		d->cut |= proc_cut(proc);
	}
	return true;
}

static bool decode_privilege(struct decoding *d)
{
	d->event->call = detail_names[d->head->detail];
	if (d->head->detail != DETAIL_LEAVE_CGROUP)
		return decode_file(d);
	process_identify(d);
	process_remove(d);
	d->event->cgroup = d->record->parts[PART_PATH].data;
	return true;
}

/* Without a target it has no signal either, and only ends a call that a gate may have seen. */
static bool decode_signal(struct decoding *d)
{
	uint32_t pid = PART_AS(struct task_id, d, PART_TASK).pid;
	struct event *event = d->event;

	process_identify(d);
	if (!d->record->parts[PART_TASK].data)
		return true;
	event->call = detail_names[d->head->detail];
	event->signal = OPT((int64_t)d->head->value);
	event->target.pid = pid & PID_FOREIGN ? 0 : pid;
	event->target.exe = path_from(d, PART_EXE, PART_EXE, 0);
	if (d->head->flags & RECORD_TO_ALL)
		event->target.scope = "all";
	else if (d->head->flags & RECORD_TO_GROUP)
		event->target.scope = "group";
	return true;
}

static const struct {
	enum kind kind;
	bool (*decode)(struct decoding *d);
} record_types[RECORD_TYPES] = {
	[RECORD_FORK] = { KIND_NONE, decode_fork },
	[RECORD_JOIN] = { KIND_NONE, decode_join },
	[RECORD_STATE] = { KIND_NONE, decode_state },
	[RECORD_GONE] = { KIND_NONE, decode_gone },
	[RECORD_EXEC] = { KIND_EXEC, decode_exec },
	[RECORD_EXIT] = { KIND_EXIT, decode_exit },
	[RECORD_OPEN] = { KIND_OPEN, decode_open },
	[RECORD_DELETE] = { KIND_DELETE, decode_file },
	[RECORD_RENAME] = { KIND_RENAME, decode_file },
	[RECORD_CHANGE] = { KIND_CHANGE, decode_change },
	[RECORD_CONNECT] = { KIND_CONNECT, decode_socket },
	[RECORD_LISTEN] = { KIND_LISTEN, decode_socket },
	[RECORD_DNS] = { KIND_DNS, decode_dns },
	[RECORD_PRIVILEGE] = { KIND_PRIVILEGE, decode_privilege },
	[RECORD_CONNECT_FAILED] = { KIND_RESULT, decode_socket },
	[RECORD_SIGNAL] = { KIND_SIGNAL, decode_signal },
};

bool record_decode(struct decoder *decoder, struct sandbox_tables *tables,
		   const struct parsed *record, struct traced *traced)
{
	const struct record *head = record->head;
	struct decoding d = { decoder, tables, record, head, traced, &traced->event, NULL, 0 };

	decoder->path_has_folders = false;
	*traced = (struct traced){
		.cgroup_id = head->cgroup_id,
		.tid = head->tid,
		.event.kind = record_types[head->type].kind,
		.event.gate = head->gate,
	};
	if (head->gate)
		traced->event.thread = head->tid;
	else
		traced->event.result = errno_name(head->error);
	if (!record_types[head->type].decode || !record_types[head->type].decode(&d))
		return false;
	decode_cut(decoder, d.cut, d.event);
	return true;
}
