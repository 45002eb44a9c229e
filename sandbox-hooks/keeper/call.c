#include "sandbox-hooks/keeper/call.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>

#include "sandbox-hooks/keeper/filter.h"

int call_name(struct call *call, struct path_arguments where, bool may_be_empty, const char **name)
{
	AUTO(buf_free) struct buf text = { 0 };
	int err;

	if (!where.name) {
		*name = "";
		return call_dir(call, where) < 0 ? -EBADF : 0;
	}
	err = task_read_string(call->task, call_argument(call, where.name), PATH_MAX, &text);
	if (err)
		return err;
	*name = arena_strdup(call->task->arena, buf_str(&text));
	return **name || may_be_empty ? 0 : -ENOENT;
}

static bool call_has_flag(const struct call *call, unsigned int flag)
{
	return call_argument(call, call->row->flags) & flag;
}

/* A name that leads nowhere is no error here, because only the kernel knows which errno is right.
 */
static int call_lookup(struct call *call, struct path_arguments where, unsigned int flags,
		       bool may_be_empty, struct place *place)
{
	const char *name;
	int err = call_name(call, where, may_be_empty, &name);

	if (!err)
		err = task_lookup(call->task, call_dir(call, where), name, flags, place);
	if (err)
		return err;
	/* A call's own path is looked up last. */
	call->given = NULL;
	if (*name && !place->as_given)
		call->given = task_absolute(call->task, call_dir(call, where), name);
	/* A pipe or a memfd is in no folder, so it goes by the name that the caller used. */
	if (place->pathless && *name)
		place->path = call->given;
	if (place->pathless || !place->resolved)
		call->event.file.resolved = FLAG_FALSE;
	return 0;
}

static bool place_is_directory(const struct place *place)
{
	struct stat status;

	return place->fd >= 0 && fstat(place->fd, &status) == 0 && S_ISDIR(status.st_mode);
}

/* A file that is not there cannot be read or changed, so the rules need not see the call first. */
static bool open_finds_nothing(struct call *call, const struct place *place, unsigned int lookup)
{
	const char *name;

	return place->error == -ENOENT && call_name(call, call->row->path, false, &name) == 0 &&
	       task_may_search(call->task, call_dir(call, call->row->path), name, lookup);
}

static int describe_open_with(struct call *call, uint64_t given, unsigned int lookup)
{
	uint64_t flags = given & O_PATH ? given & O_NOFOLLOW : given;
	bool writes = flags & OPEN_WRITE_FLAGS, unnamed = (flags & O_TMPFILE) == O_TMPFILE;
	struct event *event = &call->event;
	PLACE(place);
	int err;

	call->classes = writes ? 1U << CLASS_WRITE : 0;
	if ((flags & O_ACCMODE) != O_WRONLY)
		call->classes |= 1U << CLASS_READ;
	if (!(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL))
		lookup |= LOOKUP_FOLLOW;
	err = call_lookup(call, call->row->path, lookup, false, &place);
	if (err)
		return err;
	/* openat2 has more ways to fail before it would find that out. */
	if (!(flags & O_CREAT) && call->row->type == CALL_OPEN &&
	    open_finds_nothing(call, &place, lookup))
		return -ENOENT;

	event->kind = KIND_OPEN;
	event->file.path = place.path;
	/* The kernel will call it "#" and its inode's number, in that folder. */
	if (unnamed)
		call->given = NULL;
	if (unnamed && place.path)
		event->file.path = arena_printf(call->task->arena, "%s/#",
						streq(place.path, "/") ? "" : place.path);
	event->file.access = writes ? ACCESS_WRITE : ACCESS_READ;
	if (unnamed || (flags & O_CREAT && place.error == -ENOENT && place.resolved))
		event->file.created = FLAG_TRUE;
	if (!writes && place_is_directory(&place))
		event->file.directory = FLAG_TRUE;
	return 0;
}

static int describe_open(struct call *call)
{
	return describe_open_with(call, (uint32_t)call_argument(call, call->row->flags), 0);
}

static int describe_creat(struct call *call)
{
	return describe_open_with(call, O_CREAT | O_WRONLY | O_TRUNC, 0);
}

static int describe_open_how(struct call *call)
{
	struct open_how how;
	int err = task_read(call->task, call_argument(call, call->row->value), &how, sizeof(how));

	if (err)
		return err;
	return describe_open_with(call, how.flags,
				  how.resolve & RESOLVE_IN_ROOT ? LOOKUP_IN_ROOT : 0);
}

static int describe_path(struct call *call, enum kind kind, unsigned int lookup, bool may_be_empty)
{
	PLACE(place);
	int err =
		call_lookup(call, call->row->path, lookup | LOOKUP_PATH_ONLY, may_be_empty, &place);

	if (place.pathless)
		call->classes = 0; /* sizing a memfd changes no file */
	call->event.kind = kind;
	call->event.file.path = place.path;
	return err;
}

static int describe_delete(struct call *call)
{
	if (call->row->type == CALL_RMDIR || call_has_flag(call, AT_REMOVEDIR))
		call->event.file.directory = FLAG_TRUE;
	return describe_path(call, KIND_DELETE, 0, false);
}

static int describe_rename(struct call *call)
{
	PLACE(from);
	int err = call_lookup(call, call->row->from, LOOKUP_PATH_ONLY, false, &from);

	call->event.file.from = from.path;
	call->exchange = call_has_flag(call, RENAME_EXCHANGE);
	return err ? err : describe_path(call, KIND_RENAME, 0, false);
}

static int describe_truncate(struct call *call)
{
	call->event.file.change = "truncate";
	return describe_path(call, KIND_CHANGE, LOOKUP_FOLLOW, false);
}

static void describe_mode(struct call *call, const char *change, unsigned int mask)
{
	unsigned int mode = call_argument(call, call->row->value) & mask;

	call->event.file.change = change;
	call->event.file.mode = arena_printf(call->task->arena, "%04o", mode);
}

static int describe_chmod(struct call *call)
{
	describe_mode(call, "chmod", ALLPERMS);
	return describe_path(call, KIND_CHANGE,
			     call_has_flag(call, AT_SYMLINK_NOFOLLOW) ? 0 : LOOKUP_FOLLOW,
			     call_has_flag(call, AT_EMPTY_PATH));
}

static int describe_mknod(struct call *call)
{
	describe_mode(call, "mknod", S_IFMT | ALLPERMS);
	return describe_path(call, KIND_CHANGE, 0, false);
}

static int describe_link(struct call *call)
{
	PLACE(from);
	int err = call_lookup(call, call->row->from,
			      call_has_flag(call, AT_SYMLINK_FOLLOW) ? LOOKUP_FOLLOW : 0,
			      call_has_flag(call, AT_EMPTY_PATH), &from);

	call->event.file.change = "link";
	call->event.file.from = from.path;
	return err ? err : describe_path(call, KIND_CHANGE, 0, false);
}

static int describe_symlink(struct call *call)
{
	int err = call_name(call, call->row->from, false, &call->event.file.from);

	call->event.file.change = "symlink";
	return err ? err : describe_path(call, KIND_CHANGE, 0, false);
}

static int (*const describers[])(struct call *call) = {
	[CALL_EXEC] = call_describe_exec,    [CALL_CONNECT] = call_describe_connect,
	[CALL_OPEN] = describe_open,	     [CALL_CREAT] = describe_creat,
	[CALL_OPEN_HOW] = describe_open_how, [CALL_UNLINK] = describe_delete,
	[CALL_RMDIR] = describe_delete,	     [CALL_RENAME] = describe_rename,
	[CALL_TRUNCATE] = describe_truncate, [CALL_CHMOD] = describe_chmod,
	[CALL_LINK] = describe_link,	     [CALL_SYMLINK] = describe_symlink,
	[CALL_MKNOD] = describe_mknod,
};

void call_describe_names(struct call *call)
{
	AUTO(buf_free) struct buf names = { 0 };
	const char *path = call->event.file.path;

	if (!path)
		return;
	if (call->given && !streq(call->given, path))
		strlist_add(&names, call->given);
	if (call->event.file.resolved != FLAG_FALSE)
		task_add_mount_names(call->task, path, &names);
	call->event.file.names = names.len ? strlist_copy(call->task->arena, strlist_of(&names)) :
					     (struct strlist){ 0 };
}

int call_describe(struct task *task, const struct seccomp_data *data, struct call *call)
{
	/* A container's filter may send calls of any ABI, whose numbers mean something else. */
	const struct syscall_row *row =
		data->arch == syscall_abi.audit_arch ? syscall_find(data->nr) : NULL;

	if (!row || row->type == CALL_UNSUPPORTED)
		return -ENOSYS;
	*call = (struct call){ .task = task, .row = row, .data = data, .classes = row->classes };
	call->event.thread = task->tid;
	if (row->classes == 1U << CLASS_SIGNAL)
		return call_describe_signal(call);

	int err = describers[row->type](call);

	if (!err)
		call_describe_names(call);
	return err;
}
