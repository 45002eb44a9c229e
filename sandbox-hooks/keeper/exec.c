/* Describes an exec as it will be once the kernel has followed any "#!" lines. */
#include <elf.h>
#include <sys/sysmacros.h>

#include "common/linux/shebang.h"
#include "sandbox-hooks/keeper/call.h"

/* The kernel's own limits: on one argument, and on all of them with their pointers. */
#define ARGUMENT_MAX (128 << 10)
#define ARGUMENTS_MAX (6 << 20)

struct image {
	struct place place;
	struct stat status;
	char head[SHEBANG_HEAD];
	size_t head_len;
};

static int argv_read(struct task *task, uint64_t address, struct buf *argv)
{
	AUTO(buf_free) struct buf pointers = { 0 };
	uint64_t pointer;
	int err;

	/* All pointers first: they and the strings are seldom in the same window. */
	for (; address; address += sizeof(pointer)) {
		err = task_read(task, address, &pointer, sizeof(pointer));
		if (err)
			return err;
		if (!pointer)
			break;
		buf_add(&pointers, &pointer, sizeof(pointer));
		if (pointers.len > ARGUMENTS_MAX)
			return -E2BIG;
	}
	for (size_t at = 0; at < pointers.len; at += sizeof(pointer)) {
		memcpy(&pointer, pointers.data + at, sizeof(pointer));
		err = task_read_string(task, pointer, ARGUMENT_MAX, argv);
		if (err == -ENAMETOOLONG || argv->len + pointers.len > ARGUMENTS_MAX)
			return -E2BIG;
		if (err)
			return err;
	}
	if (!argv->len)
		strlist_add(argv, ""); /* as the kernel does */
	return 0;
}

/* A file that we may not look at, as on another user's FUSE mount, is left with an empty head. */
static int image_open(struct task *task, int dir, const char *name, unsigned int lookup,
		      struct image *image)
{
	AUTO(close) int fd = -1;
	ssize_t len;
	int err;

	close_auto(&image->place.fd);
	*image = (struct image){ .place.fd = -1 };
	err = task_lookup(task, dir, name, lookup, &image->place);
	if (err)
		return err;
	err = image->place.error;
	if (err == -ENOENT || err == -ENOTDIR || err == -ELOOP || err == -ENAMETOOLONG)
		return err;
	if (err || fstat(image->place.fd, &image->status) < 0)
		return 0;
	if (S_ISLNK(image->status.st_mode))
		return -ELOOP;
	if (!S_ISREG(image->status.st_mode) || !(image->status.st_mode & 0111))
		return -EACCES;

	fd = openat(task->proc, arena_printf(task->arena, "self/fd/%d", image->place.fd),
		    O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	len = fd < 0 ? 0 : read(fd, image->head, sizeof(image->head));
	image->head_len = MAX(len, 0);
	return 0;
}

static bool image_is_native(const struct image *image)
{
	uint16_t machine;

	if (image->head_len < sizeof(Elf32_Ehdr) || memcmp(image->head, ELFMAG, SELFMAG) != 0)
		return false;
	memcpy(&machine, image->head + offsetof(Elf64_Ehdr, e_machine), sizeof(machine));
	return machine == syscall_abi.elf_machines[0] || machine == syscall_abi.elf_machines[1];
}

/* What an interpreter is told that its script is called. */
static const char *script_name(struct task *task, int dir, const char *name)
{
	if (dir == AT_FDCWD || name[0] == '/')
		return name;
	return arena_printf(task->arena, "/dev/fd/%d%s%s", dir, *name ? "/" : "", name);
}

/* Leaves image at the program that will run, and argv as that program will get it. */
static int follow_scripts(struct call *call, const char *name, struct image *image,
			  struct buf *argv)
{
	struct task *task = call->task;
	struct shebang shebang;

	for (int depth = 0; shebang_parse(image->head, image->head_len, &shebang); depth++) {
		int err;

		if (depth == SHEBANG_DEPTH)
			return -ELOOP;
		if (!depth)
			call->process.script = task_absolute(task, AT_FDCWD, name);
		shebang_rewrite_argv(&shebang, name, argv);
		name = arena_strdup(task->arena, shebang.interpreter);
		err = image_open(task, AT_FDCWD, name, LOOKUP_FOLLOW, image);
		if (err)
			return err;
		call->process.invoked = task_absolute(task, AT_FDCWD, name);
	}
	return 0;
}

static void describe_program(struct call *call, const struct image *image, struct buf *argv)
{
	static const char cut[] = "process.argv";
	struct process *process = &call->process;

	call->exec = (struct exec_identity){
		.inode = image->status.st_ino,
		.major = major(image->status.st_dev),
		.minor = minor(image->status.st_dev),
		.argv_len = argv->len,
		.predicted = image_is_native(image),
	};
	if (argv->len > ARGV_MAX) {
		buf_truncate(argv, ARGV_MAX);
		argv->data[ARGV_MAX - 1] = '\0';
		call->event.truncated = (struct strlist){ cut, sizeof(cut) };
	}
	process->argv = strlist_copy(call->task->arena, strlist_of(argv));
	process->exe = image->place.path;
	process->deleted = image->place.deleted ? FLAG_TRUE : FLAG_UNSET;
	process->memfd = image->place.memfd ? FLAG_TRUE : FLAG_UNSET;
	call->event.kind = KIND_EXEC;
	call->event.process = process;
}

int call_describe_exec(struct call *call)
{
	uint64_t flags = call_argument(call, call->row->flags);
	int dir = call_dir(call, call->row->path);
	struct image image = { .place.fd = -1 };
	AUTO(buf_free) struct buf argv = { 0 };
	struct task *task = call->task;
	const char *name;
	int err = call_name(call, call->row->path, flags & AT_EMPTY_PATH, &name);

	if (err)
		return err;
	err = image_open(task, dir, name, flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW, &image);
	if (!err)
		err = argv_read(task, call_argument(call, call->row->value), &argv);
	if (!err) {
		const char *named = script_name(task, dir, name);

		call->process.invoked =
			named == name ? task_absolute(task, dir, name) : image.place.path;
		err = follow_scripts(call, named, &image, &argv);
	}
	if (!err)
		describe_program(call, &image, &argv);
	close_auto(&image.place.fd);
	return err && err != -EACCES && !task_may_search(task, dir, name, LOOKUP_FOLLOW) ? -EACCES :
											   err;
}
