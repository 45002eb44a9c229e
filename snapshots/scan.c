#include "snapshots/scan.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "common/base/text.h"
#include "common/record/workspace.h"
#include "snapshots/access.h"
#include "snapshots/fd_path.h"
#include "snapshots/user.h"

#define UNSAVED_LIST_MAX (32 << 10)
#define PATH_SHOWN_MAX 300
#define READ_TRIES 3
#define DIRENTS_SIZE (32 << 10)
#define STATX_WANTED STATX_BASIC_STATS

/* How old a file's last change must be before its times are sure to show the next one. */
#define SETTLE_TICK (20 * NS_PER_MS) /* the kernel stamps files with a clock that ticks */
#define SETTLE_SECONDS (3 * NS_PER_SEC) /* some file systems keep whole seconds, or two */
#define SETTLE_WRITEBACK (60 * NS_PER_SEC) /* see settle_time() */
#define SETTLE_NEVER INT64_MAX

/* Positive results of a step: the entry cannot be saved, and the scan goes on. */
#define PAST_LIMIT 4096

struct walk {
	struct scan *scan;
	struct reporter *reporter;
	struct buf path; /* of the entry at hand */
	int depth;
	int64_t entries, counted_bytes, unsaved_count;
	struct error first_problem;
	struct stat own[2]; /* the state folder and the key, which are left out */
	char *piece;
	dev_t device; /* the last one that was asked about, and its answer */
	long file_system;
	struct error *err;
};

/* One name in a folder, on its way to being an entry. */
struct item {
	int dir_fd;
	struct statx status;
	const struct entry *previous;
	struct entry entry;
	struct buf content;
};

static dev_t device_of(const struct statx *status)
{
	return makedev(status->stx_dev_major, status->stx_dev_minor);
}

static uint64_t ctime_of(const struct statx *status)
{
	return (uint64_t)status->stx_ctime.tv_sec * NS_PER_SEC + status->stx_ctime.tv_nsec;
}

/* The bytes that saving it would read. */
static int64_t data_size(const struct statx *status)
{
	return (int64_t)(status->stx_blocks ? MIN(status->stx_size, status->stx_blocks * 512) : 0);
}

/* False for sockets and devices, which cannot be brought back. */
static bool entry_describe(struct entry *entry, const struct statx *status)
{
	static const uint8_t types[16] = { [DT_REG] = ENTRY_FILE,
					   [DT_DIR] = ENTRY_FOLDER,
					   [DT_LNK] = ENTRY_LINK,
					   [DT_FIFO] = ENTRY_PIPE };

	*entry = (struct entry){ .name = entry->name,
				 .type = types[IFTODT(status->stx_mode)],
				 .mode = status->stx_mode & ALLPERMS,
				 .uid = status->stx_uid,
				 .gid = status->stx_gid };
	if (status->stx_attributes & STATX_ATTR_MOUNT_ROOT)
		entry->flags |= ENTRY_MOUNT_POINT;
	if (entry->type == ENTRY_FOLDER)
		return true;
	entry->size = status->stx_size;
	entry->mtime_sec = status->stx_mtime.tv_sec;
	entry->mtime_nsec = status->stx_mtime.tv_nsec;
	entry->ctime = ctime_of(status);
	entry->inode = status->stx_ino;
	if (status->stx_nlink > 1) {
		entry->flags |= ENTRY_HARD_LINKED;
		entry->device = device_of(status);
	}
	if (entry->type == ENTRY_FILE && status->stx_blocks * 512 + 4096 <= status->stx_size)
		entry->flags |= ENTRY_SPARSE;
	return entry->type;
}

static bool entry_is_untouched(const struct entry *before, const struct entry *now)
{
	return before && before->type == now->type && before->inode == now->inode &&
	       before->size == now->size && before->ctime == now->ctime &&
	       before->mtime_sec == now->mtime_sec && before->mtime_nsec == now->mtime_nsec;
}

static long file_system_of(struct walk *walk, int fd, const struct statx *status)
{
	struct statfs about;

	if (!walk->file_system || walk->device != device_of(status)) {
		walk->device = device_of(status);
		walk->file_system = fstatfs(fd, &about) ? -1 : about.f_type;
	}
	return walk->file_system;
}

/*
 * A write through a mapping changes a file's times only when it makes a clean page dirty. So a
 * file that somebody has open for writing can change unseen, and the kernel tells of that by
 * refusing a read lease. Where it cannot tell, the pages are clean again after writeback. Files in
 * memory are never written back, and a page that was first read never marks a write.
 */
static int64_t settle_time(struct walk *walk, int fd, const struct statx *status)
{
	long file_system = file_system_of(walk, fd, status);

	if (file_system == TMPFS_MAGIC || file_system == RAMFS_MAGIC)
		return SETTLE_NEVER;
	if (fcntl(fd, F_SETLEASE, F_RDLCK))
		return errno == EAGAIN && file_system != NFS_SUPER_MAGIC ? SETTLE_NEVER :
									   SETTLE_WRITEBACK;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	/* An overlay's lease does not know of mappings of the file beneath it. */
	if (file_system == OVERLAYFS_SUPER_MAGIC)
		return SETTLE_WRITEBACK;
	return status->stx_ctime.tv_nsec ? SETTLE_TICK : SETTLE_SECONDS;
}

/* Before an undo, a file or folder of the user's that may not be read is opened up for a moment. */
static bool item_unlock(const struct walk *walk, const struct item *item, int path_fd)
{
	mode_t needed = item->entry.type == ENTRY_FOLDER ? S_IRUSR | S_IXUSR : S_IRUSR;

	return walk->scan->purpose == SCAN_RESCUE && (item->entry.mode & needed) != needed &&
	       geteuid() && !chmod(fd_path(path_fd).text, item->entry.mode | needed);
}

static void item_lock_again(const struct item *item, int path_fd)
{
	chmod(fd_path(path_fd).text, item->status.stx_mode & ALLPERMS);
}

/* If the item had to be unlocked, *unlocked_fd stands for it. */
static int item_open(const struct walk *walk, const struct item *item, int flags, int *unlocked_fd)
{
	const int safely = O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	const char *name = item->entry.name;
	int fd;

	if (walk->scan->purpose == SCAN_RESCUE) {
		AUTO(close) int path_fd = open_beneath(item->dir_fd, name, flags | O_PATH);

		if (path_fd >= 0 && item_unlock(walk, item, path_fd))
			*unlocked_fd = MOVE_FD(path_fd);
	}
	if (*unlocked_fd >= 0)
		fd = open(fd_path(*unlocked_fd).text, flags | safely);
	else
		fd = openat(item->dir_fd, name, flags | safely | O_NOFOLLOW);
	return fd < 0 ? -errno : fd;
}

static int store_failure(const struct walk *walk, int code)
{
	return error_set(walk->err, code, "cannot write to %s/" SNAPSHOT_FOLDER ": %s",
			 walk->scan->store->state, strerror(-code));
}

/* A snapshot that the store could not hold even alone must not push the others out first. */
static int room_check(const struct walk *walk)
{
	const struct scan *scan = walk->scan;
	AUTO(buf_free) struct buf limit = { 0 };

	if (scan->purpose != SCAN_SAVE ||
	    objects_used_bytes(scan->objects) <= scan->store->settings.max_size)
		return 0;
	size_format(&limit, scan->store->settings.max_size);
	return error_set(
		walk->err, -ENOSPC,
		"the snapshot store is full: this workspace alone needs more than its %s; raise snapshots.max_size in the configuration",
		limit.data);
}

/*
 * This and the steps below return 0, a negative errno that ends the scan, or a positive one for an
 * entry that cannot be saved.
 */
static int file_read_pieces(struct walk *walk, struct item *item, int fd)
{
	uint64_t next_index = 0, size = item->entry.size;
	const struct scan *scan = walk->scan;

	buf_truncate(&item->content, 0);
	for (uint64_t offset = 0; offset < size; offset += PIECE_SIZE) {
		struct object_id id;
		ssize_t got;
		int ret = 0;

		if (item->entry.flags & ENTRY_SPARSE) {
			off_t data = lseek(fd, (off_t)offset, SEEK_DATA);

			if (data < 0)
				return errno == ENXIO ? 0 : errno;
			offset = (uint64_t)data / PIECE_SIZE * PIECE_SIZE;
		}
		got = offset < size ? pread(fd, walk->piece, MIN(size - offset, PIECE_SIZE),
					    (off_t)offset) :
				      0;
		if (got <= 0)
			return got ? errno : 0;
		walk->reporter->bytes += got;
		reporter_tick(walk->reporter);
		if (!walk->piece[0] && memcmp(walk->piece, walk->piece + 1, got - 1) == 0)
			continue;
		if (scan->purpose == SCAN_COMPARE)
			id = cipher_name(scan->store->cipher, walk->piece, got);
		else
			ret = objects_put(scan->objects, walk->piece, got, &id);
		ret = ret ? store_failure(walk, ret) : room_check(walk);
		if (ret)
			return ret;
		pieces_add(&item->content, offset / PIECE_SIZE - next_index, &id);
		next_index = offset / PIECE_SIZE + 1;
	}
	return 0;
}

/* What is saved is what the descriptor shows: the name may have gone to another file meanwhile. */
static int file_read_steady(struct walk *walk, struct item *item, int fd, bool was_unlocked)
{
	uint64_t mode = item->entry.mode;
	struct statx before, after;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_WANTED, &after))
		return errno;
	for (int tries = 0; tries < READ_TRIES; tries++) {
		int64_t age = clock_wall_ns() - (int64_t)ctime_of(&after);
		int ret;

		before = after;
		if (!S_ISREG(before.stx_mode))
			return EBUSY;
		entry_describe(&item->entry, &before);
		if (was_unlocked)
			item->entry.mode = mode;
		if (age < settle_time(walk, fd, &before))
			item->entry.flags |= ENTRY_UNSETTLED;
		ret = file_read_pieces(walk, item, fd);
		if (ret || statx(fd, "", AT_EMPTY_PATH, STATX_WANTED, &after))
			return ret ? ret : errno;
		/* A log that only grew has been saved as it was a moment ago. */
		if (ctime_of(&after) == ctime_of(&before) || after.stx_size > before.stx_size)
			return 0;
	}
	return EBUSY;
}

/* Whether the previous snapshot's pieces can stand for the file. */
static bool file_is_known(const struct walk *walk, const struct item *item)
{
	struct pieces pieces = pieces_of(item->previous);

	if (!entry_is_untouched(item->previous, &item->entry) ||
	    item->previous->flags & (ENTRY_LEFT_OUT | ENTRY_UNSAVED | ENTRY_UNSETTLED))
		return false;
	if (walk->scan->purpose == SCAN_COMPARE)
		return true;
	if (objects_are_suspect(walk->scan->objects))
		return false;
	for (const struct object_id *id; (id = pieces_next(&pieces));)
		if (!objects_claim(walk->scan->objects, id))
			return false;
	return true;
}

static int file_scan(struct walk *walk, struct item *item)
{
	const struct scan *scan = walk->scan;
	bool known = file_is_known(walk, item);
	int64_t size = known && scan->purpose != SCAN_SAVE ? 0 : data_size(&item->status);
	AUTO(close) int fd = -1, unlocked_fd = -1;
	int ret;

	if (size > scan->snapshot->workspace.max_size - walk->counted_bytes)
		return PAST_LIMIT;
	/* There is nothing to compare it with. */
	if (scan->purpose == SCAN_COMPARE && entry_is_untouched(item->previous, &item->entry) &&
	    item->previous->flags & ENTRY_UNSAVED)
		return PAST_LIMIT;
	walk->counted_bytes += size;
	if (known) {
		buf_add(&item->content, item->previous->content, item->previous->content_len);
		return 0;
	}
	fd = item_open(walk, item, O_RDONLY, &unlocked_fd);
	ret = fd < 0 ? -fd : file_read_steady(walk, item, fd, unlocked_fd >= 0);
	if (unlocked_fd >= 0)
		item_lock_again(item, unlocked_fd);
	return ret;
}

static int link_scan(struct item *item)
{
	ssize_t len = readlinkat(item->dir_fd, item->entry.name,
				 buf_reserve(&item->content, PATH_MAX), PATH_MAX);

	if (len < 0)
		return errno == EINVAL ? EBUSY : errno;
	buf_truncate(&item->content, len);
	item->entry.size = len;
	return 0;
}

static int name_order(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Appends a folder's names to a strlist. */
static int names_read(struct walk *walk, int fd, struct buf *names, size_t *count)
{
	ssize_t got;

	while ((got = getdents64(fd, walk->piece, DIRENTS_SIZE)) > 0) {
		for (const char *at = walk->piece; at < walk->piece + got;) {
			const struct dirent64 *entry = (const struct dirent64 *)at;

			at += entry->d_reclen;
			if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
				continue;
			strlist_add(names, entry->d_name);
			++*count;
			if (++walk->entries > SCAN_ENTRIES_MAX)
				return error_set(
					walk->err, -EFBIG,
					"the workspace is past the limit of %d files and folders; leave some out with the profile's snapshots.exclude",
					SCAN_ENTRIES_MAX);
		}
		reporter_tick(walk->reporter);
	}
	return got < 0 ? errno : 0;
}

static int item_scan(struct walk *walk, struct item *item, struct tree_writer *writer);

static int folder_read(struct walk *walk, struct item *folder, int fd)
{
	struct objects *objects = walk->scan->objects;
	AUTO(tree_reader_free) struct tree_reader previous = tree_read(objects, folder->previous);
	struct tree_writer writer = { objects, .content = &folder->content };
	AUTO(buf_free) struct buf names = { 0 };
	AUTO(free) const char **sorted = NULL;
	struct item item = { .dir_fd = fd };
	size_t count = 0, filled = 0;
	int ret = names_read(walk, fd, &names, &count);

	if (ret)
		return ret;
	sorted = xresize(NULL, count, sizeof(*sorted));
	STRLIST_EACH(name, strlist_of(&names))
		sorted[filled++] = name;
	qsort(sorted, count, sizeof(*sorted), name_order);
	for (size_t i = 0; !ret && i < count; i++) {
		size_t path_len = path_push(&walk->path, sorted[i]);

		/* A folder that changes while it is listed can give a name twice. */
		if (!i || !streq(sorted[i], sorted[i - 1])) {
			item.entry.name = sorted[i];
			item.previous = tree_seek(&previous, sorted[i]);
			ret = item_scan(walk, &item, &writer);
		}
		buf_truncate(&walk->path, path_len);
	}
	if (!ret && (ret = tree_finish(&writer)))
		store_failure(walk, ret);
	buf_free(&item.content);
	buf_free(&writer.piece);
	return ret ? ret : room_check(walk);
}

static bool has_file(int dir_fd, const char *name)
{
	struct stat status;

	return fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Caches whose names are common words, and what the kernel makes up. */
static bool folder_is_rebuilt(struct walk *walk, const struct item *item, int fd)
{
	static const long kernel_views[] = { PROC_SUPER_MAGIC,	 SYSFS_MAGIC,
					     CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC,
					     DEVPTS_SUPER_MAGIC, BPF_FS_MAGIC };
	const char *name = item->entry.name;

	for (size_t i = 0; item->entry.flags & ENTRY_MOUNT_POINT && i < ARRAY_SIZE(kernel_views);
	     i++)
		if (file_system_of(walk, fd, &item->status) == kernel_views[i])
			return true;
	if (streq(name, "target"))
		return has_file(fd, "CACHEDIR.TAG") || has_file(item->dir_fd, "Cargo.toml");
	return (streq(name, "venv") || streq(name, "env")) && has_file(fd, "pyvenv.cfg");
}

static int folder_scan(struct walk *walk, struct item *item, enum exclusion exclusion)
{
	AUTO(close) int fd = -1, unlocked_fd = -1;
	int ret = 0;

	if (walk->depth >= DEPTH_MAX)
		return ENAMETOOLONG;
	fd = item_open(walk, item, O_RDONLY | O_DIRECTORY, &unlocked_fd);
	walk->depth++;
	if (fd < 0)
		ret = -fd;
	else if (exclusion != EXCLUSION_KEPT && folder_is_rebuilt(walk, item, fd))
		item->entry.flags |= ENTRY_LEFT_OUT;
	else
		ret = folder_read(walk, item, fd);
	walk->depth--;
	if (unlocked_fd >= 0)
		item_lock_again(item, unlocked_fd);
	return ret;
}

static void unsaved_note(struct walk *walk, int problem)
{
	struct buf *list = &walk->scan->unsaved;
	AUTO(buf_free) struct buf limit = { 0 };
	const char *why = strerror(problem);

	if (list->len + walk->path.len < UNSAVED_LIST_MAX)
		strlist_add(list, walk->path.data);
	else if (!strlist_has(strlist_of(list), ""))
		strlist_add(list, "");
	if (walk->unsaved_count++)
		return;
	if (problem == PAST_LIMIT) {
		buf_add_str(&limit, "the workspace is past its limit of ");
		size_format(&limit, walk->scan->snapshot->workspace.max_size);
		buf_add_str(&limit, "; set snapshots.max_size or snapshots.exclude in the profile");
		why = limit.data;
	} else if (problem == ENAMETOOLONG) {
		why = "it lies deeper than 256 folders";
	} else if (problem == EBUSY || problem == ELOOP || problem == ENOTDIR) {
		why = "it changed while it was being read";
	}
	error_set(&walk->first_problem, 0, "%.*s: %s", PATH_SHOWN_MAX, walk->path.data, why);
}

static bool is_ours(const struct walk *walk, const struct statx *status)
{
	for (size_t i = 0; i < ARRAY_SIZE(walk->own); i++)
		if (walk->own[i].st_ino == status->stx_ino &&
		    walk->own[i].st_dev == device_of(status))
			return true;
	return false;
}

/* Counts the entry, and notes whether it is new work. */
static void item_count(struct walk *walk, const struct item *item)
{
	const struct entry *entry = &item->entry, *previous = item->previous;
	struct scan *scan = walk->scan;

	if (entry->flags & (ENTRY_LEFT_OUT | ENTRY_UNSAVED))
		return;
	if (entry->type != ENTRY_FOLDER) {
		scan->snapshot->files++;
		scan->snapshot->bytes += entry->type == ENTRY_FILE ? (int64_t)entry->size : 0;
		scan->snapshot->hard_linked += !!(entry->flags & ENTRY_HARD_LINKED);
		walk->reporter->files++;
	}
	if (previous && previous->mode == entry->mode &&
	    (entry_same_content(previous, entry) ||
	     (entry_is_folder(previous) && entry_is_folder(entry))))
		return;
	if (!workspace_is_git_index(walk->path.data))
		scan->newest_change = MAX(scan->newest_change, (int64_t)ctime_of(&item->status));
}

static int item_scan(struct walk *walk, struct item *item, struct tree_writer *writer)
{
	struct entry *entry = &item->entry;
	enum exclusion exclusion;
	int ret = 0;

	reporter_tick(walk->reporter);
	if (statx(item->dir_fd, entry->name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_WANTED,
		  &item->status)) {
		ret = errno;
		item->status = (struct statx){ .stx_mode = S_IFREG };
	}
	if (!entry_describe(entry, &item->status))
		return 0;
	buf_truncate(&item->content, 0);
	exclusion = workspace_exclusion(walk->scan->snapshot->workspace.exclude, walk->path.data,
					entry->type == ENTRY_FOLDER);
	if (exclusion == EXCLUSION_LEFT_OUT || (!ret && is_ours(walk, &item->status))) {
		*entry = (struct entry){ entry->name, entry->type, .flags = ENTRY_LEFT_OUT };
		ret = 0;
	} else if (!ret && entry->type == ENTRY_FILE) {
		ret = file_scan(walk, item);
	} else if (!ret && entry->type == ENTRY_FOLDER) {
		ret = folder_scan(walk, item, exclusion);
	} else if (!ret && entry->type == ENTRY_LINK) {
		ret = link_scan(item);
	}
	if (ret < 0)
		return ret;
	if (ret == ENOENT) /* it has gone since the folder was listed */
		return 0;
	if (ret) {
		entry->flags |= ENTRY_UNSAVED;
		buf_truncate(&item->content, 0);
		unsaved_note(walk, ret);
	}
	entry->content = item->content.data;
	entry->content_len = item->content.len;
	item_count(walk, item);
	ret = tree_add(writer, entry);
	return ret ? store_failure(walk, ret) : 0;
}

static void own_files_identify(struct walk *walk)
{
	PAUSE_USER;

	/* What cannot be found stays zeroed, and matches no file. */
	stat(walk->scan->store->state, &walk->own[0]);
	stat(walk->scan->store->key_file, &walk->own[1]);
}

static int root_scan(struct walk *walk, struct item *root)
{
	AUTO(close) int fd = -1;
	bool unlocked;
	int ret;

	if (statx(root->dir_fd, "", AT_EMPTY_PATH, STATX_WANTED, &root->status))
		return errno;
	entry_describe(&root->entry, &root->status);
	unlocked = item_unlock(walk, root, root->dir_fd);
	fd = open(fd_path(root->dir_fd).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	ret = fd < 0 ? errno : folder_read(walk, root, fd);
	if (unlocked)
		item_lock_again(root, root->dir_fd);
	return ret;
}

int scan_workspace(struct scan *scan, int workspace_fd, struct error *err)
{
	struct walk walk = { scan, scan->store->reporter, .piece = xalloc(PIECE_SIZE), .err = err };
	struct item root = { .dir_fd = workspace_fd, .previous = scan->previous };
	struct snapshot *snapshot = scan->snapshot;
	struct arena *arena = &scan->store->arena;
	int ret = 0;

	reporter_step(walk.reporter, scan->purpose == SCAN_COMPARE ? "reading" : "saving");
	own_files_identify(&walk);
	if (workspace_fd >= 0)
		ret = root_scan(&walk, &root);
	else if (scan->previous)
		root.entry = *scan->previous;
	if (ret > 0)
		ret = error_set(err, -ret, "cannot read the workspace %s as uid %" PRId64 ": %s",
				snapshot->workspace.path, snapshot->workspace.access.uid,
				strerror(ret));
	snapshot->root = root.entry;
	snapshot->root.name = "workspace";
	snapshot->root.type = ENTRY_FOLDER;
	snapshot->root.flags = 0;
	snapshot->root.content = memcpy(arena_alloc(arena, root.content.len + 1),
					buf_str(&root.content), root.content.len);
	snapshot->root.content_len = root.content.len;
	if (walk.unsaved_count == 1)
		snapshot->reason = arena_printf(arena, "cannot save %s", walk.first_problem.text);
	else if (walk.unsaved_count)
		snapshot->reason =
			arena_printf(arena, "cannot save %" PRId64 " paths, the first being %s",
				     walk.unsaved_count, walk.first_problem.text);
	buf_free(&root.content);
	buf_free(&walk.path);
	free(walk.piece);
	return ret;
}
