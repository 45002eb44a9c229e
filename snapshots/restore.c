#include "snapshots/restore.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "snapshots/access.h"
#include "snapshots/compare.h"
#include "snapshots/fd_path.h"

#define TEMPORARY_PREFIX ".cgwarden-undo-"
#define TEMPORARY_DIGITS 12
#define HOLE_SIZE 4096

/* Causes of failure that have no errno of their own. */
#define NOT_IN_SNAPSHOT ENODATA
#define NOT_BACKED_UP ENOMEDIUM
#define CHANGED_MEANWHILE ESTALE

/* The first name of a file with several hard links, once it is as the snapshot has it. */
struct first_name {
	ino_t inode;
	char path[];
};

struct walk {
	const struct restoration *job;
	int workspace_fd;
	struct buf path, piece;
	struct table first_names; /* by the device and inode in the snapshot */
	char temporary[sizeof(TEMPORARY_PREFIX) + TEMPORARY_DIGITS];
};

static void failure_report(const struct walk *walk, int code)
{
	const char *why = cipher_problem(code);

	if (code == -NOT_IN_SNAPSHOT)
		why = "the snapshot could not save it";
	else if (code == -NOT_BACKED_UP)
		why = "what is there now could not be saved first; move it away";
	else if (code == -CHANGED_MEANWHILE || code == -ELOOP || code == -ENOTDIR ||
		 code == -EEXIST)
		why = "it was changed during the undo";
	walk->job->fail(walk->job->context, walk->path.len ? walk->path.data : ".", why);
}

/* Only root can give a file away. One that changes hands must not keep its setuid bits. */
static int owner_and_mode_set(int fd, const struct entry *entry)
{
	mode_t mode = entry->mode;
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	if ((status.st_uid != entry->uid || status.st_gid != entry->gid) &&
	    fchownat(fd, "", entry->uid, entry->gid, AT_EMPTY_PATH) && entry->type == ENTRY_FILE)
		mode &= ~(S_ISUID | S_ISGID);
	if (entry->type == ENTRY_LINK ||
	    (S_ISDIR(status.st_mode) && (status.st_mode & ALLPERMS) == mode))
		return 0;
	return chmod(fd_path(fd).text, mode) ? -errno : 0;
}

static int piece_write(int fd, const struct buf *piece, off_t offset, bool sparse)
{
	static const char zeros[HOLE_SIZE];
	size_t step = sparse ? HOLE_SIZE : piece->len;
	int ret = 0;

	for (size_t at = 0; !ret && at < piece->len; at += step) {
		size_t len = MIN(step, piece->len - at);

		if (sparse && memcmp(piece->data + at, zeros, len) == 0)
			continue;
		if (lseek(fd, offset + (off_t)at, SEEK_SET) < 0)
			return -errno;
		ret = fd_write_all(fd, piece->data + at, len);
	}
	return ret;
}

/* Reads a file's pieces from the store, and writes them unless fd is negative. */
static int file_copy_out(struct walk *walk, const struct entry *entry, int fd)
{
	struct pieces pieces = pieces_of(entry);
	int ret = 0;

	for (const struct object_id *id; !ret && (id = pieces_next(&pieces));) {
		ret = objects_get(walk->job->objects, id, &walk->piece);
		if (ret || fd < 0)
			continue;
		ret = piece_write(fd, &walk->piece, (off_t)pieces.offset,
				  entry->flags & ENTRY_SPARSE);
		walk->job->reporter->bytes += (int64_t)walk->piece.len;
	}
	return ret;
}

static int file_make(struct walk *walk, int dir_fd, const struct entry *entry)
{
	/* Without a name, half a file is never seen. Not every file system can do that. */
	AUTO(close) int fd = openat(dir_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	bool named = fd < 0 && errno == EOPNOTSUPP;
	int ret;

	if (named)
		fd = openat(dir_fd, walk->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	ret = file_copy_out(walk, entry, fd);
	if (!ret && ftruncate(fd, (off_t)entry->size))
		ret = -errno;
	if (!ret)
		ret = owner_and_mode_set(fd, entry);
	if (!ret && !named &&
	    linkat(AT_FDCWD, fd_path(fd).text, dir_fd, walk->temporary, AT_SYMLINK_FOLLOW))
		ret = -errno;
	return ret;
}

static int link_or_pipe_make(const struct walk *walk, int dir_fd, const struct entry *entry)
{
	AUTO(free)
	char *target = xstrndup(entry->content ? entry->content : "", entry->content_len);
	AUTO(close) int fd = -1;
	struct stat status;

	if (entry->type == ENTRY_LINK ? symlinkat(target, dir_fd, walk->temporary) :
					mkfifoat(dir_fd, walk->temporary, 0600))
		return -errno;
	fd = openat(dir_fd, walk->temporary, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status))
		return -errno;
	if ((status.st_mode & S_IFMT) != (entry->type == ENTRY_LINK ? S_IFLNK : S_IFIFO))
		return -CHANGED_MEANWHILE;
	return owner_and_mode_set(fd, entry);
}

static int hard_link_make(const struct walk *walk, int dir_fd, const struct first_name *first)
{
	AUTO(close) int fd = open_beneath(walk->workspace_fd, first->path, O_PATH | O_NOFOLLOW);

	if (fd < 0)
		return fd;
	if (linkat(AT_FDCWD, fd_path(fd).text, dir_fd, walk->temporary, AT_SYMLINK_FOLLOW))
		return -errno;
	return 0;
}

/* Makes the entry under the temporary name. */
static int temporary_make(struct walk *walk, int dir_fd, const struct entry *entry,
			  const struct first_name *first)
{
	const struct timespec times[2] = { { .tv_nsec = UTIME_OMIT },
					   { (time_t)entry->mtime_sec, (long)entry->mtime_nsec } };
	int ret;

	if (first)
		return hard_link_make(walk, dir_fd, first);
	if (entry->type == ENTRY_FILE)
		ret = file_make(walk, dir_fd, entry);
	else
		ret = link_or_pipe_make(walk, dir_fd, entry);
	/* The owner of a link or file may set its times; we have just made it. */
	if (!ret && utimensat(dir_fd, walk->temporary, times, AT_SYMLINK_NOFOLLOW))
		ret = -errno;
	return ret;
}

/* Whether what has that name is still what was saved, and could be brought back. */
static int backup_check(struct walk *walk, int dir_fd, const char *name, const struct entry *now)
{
	struct stat status;

	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? 0 : -errno;
	if (!now)
		return S_ISSOCK(status.st_mode) ? 0 : -CHANGED_MEANWHILE;
	if (status.st_ino != now->inode || (uint64_t)status.st_size != now->size ||
	    (uint64_t)status.st_mtim.tv_sec != now->mtime_sec ||
	    (uint64_t)status.st_mtim.tv_nsec != now->mtime_nsec)
		return -CHANGED_MEANWHILE;
	return file_copy_out(walk, now, -1) ? -NOT_BACKED_UP : 0;
}

static void pair_restore(struct walk *walk, int dir_fd, const struct entry *then,
			 const struct entry *now);

/* fd is an O_PATH descriptor of the folder. Either entry may be NULL. */
static int folder_fill(struct walk *walk, int fd, const struct entry *then, const struct entry *now)
{
	AUTO(tree_reader_free) struct tree_reader first = tree_read(walk->job->objects, then);
	AUTO(tree_reader_free) struct tree_reader second = tree_read(walk->job->objects, now);
	bool whole = path_selection(walk->job->paths, buf_str(&walk->path)) == SELECTED_WHOLE;
	const struct entry *a, *b, *final = then && (whole || !now) ? then : now;
	struct stat status;
	int ret;

	if (fstat(fd, &status))
		return -errno;
	/* A read-only folder is opened up while it is worked on. If that fails, so do its entries.
	 */
	if ((status.st_mode & S_IRWXU) != S_IRWXU)
		chmod(fd_path(fd).text, (status.st_mode & ALLPERMS) | S_IRWXU);
	while (tree_next_pair(&first, &second, &a, &b)) {
		size_t len = path_push(&walk->path, a ? a->name : b->name);

		pair_restore(walk, fd, a, b);
		buf_truncate(&walk->path, len);
	}
	ret = owner_and_mode_set(fd, final);
	if (first.failure || second.failure)
		return first.failure ? first.failure : second.failure;
	return ret;
}

static int folder_enter(struct walk *walk, int dir_fd, const struct entry *then,
			const struct entry *now)
{
	AUTO(close) int fd = open_beneath(dir_fd, (then ? then : now)->name, O_PATH | O_DIRECTORY);

	return fd < 0 ? fd : folder_fill(walk, fd, then, now);
}

static int entry_remove(struct walk *walk, int dir_fd, const struct entry *now)
{
	bool folder = entry_is_folder(now);
	int ret = folder ? folder_enter(walk, dir_fd, NULL, now) :
			   backup_check(walk, dir_fd, now->name, now);

	if (!ret && unlinkat(dir_fd, now->name, folder ? AT_REMOVEDIR : 0) && errno != ENOENT)
		ret = -errno;
	return ret;
}

static int folder_restore(struct walk *walk, int dir_fd, const struct entry *then,
			  const struct entry *now)
{
	int ret;

	if (entry_is_folder(now))
		return folder_enter(walk, dir_fd, then, now);
	ret = now ? entry_remove(walk, dir_fd, now) : 0;
	if (!ret && mkdirat(dir_fd, then->name, 0700))
		ret = -errno;
	return ret ? ret : folder_enter(walk, dir_fd, then, NULL);
}

/* What takes the place is made first, so that a damaged copy costs nothing that is there. */
static int entry_replace(struct walk *walk, int dir_fd, const struct entry *then,
			 const struct entry *now, const struct first_name *first)
{
	int ret = temporary_make(walk, dir_fd, then, first);

	if (!ret && entry_is_folder(now))
		ret = entry_remove(walk, dir_fd, now);
	else if (!ret)
		ret = backup_check(walk, dir_fd, then->name, now);
	if (!ret && renameat(dir_fd, walk->temporary, dir_fd, then->name))
		ret = -errno;
	if (ret)
		unlinkat(dir_fd, walk->temporary, 0);
	return ret;
}

/* Anything but a folder. */
static int leaf_restore(struct walk *walk, int dir_fd, const struct entry *then,
			const struct entry *now)
{
	const uint64_t key[2] = { then->device, then->inode };
	bool linked = then->flags & ENTRY_HARD_LINKED;
	struct first_name *first = linked ? table_get(&walk->first_names, KEY(key)) : NULL;
	struct stat status;

	if (!pair_is_same(then, now) || (first && first->inode != now->inode)) {
		int ret = entry_replace(walk, dir_fd, then, now, first);

		if (ret)
			return ret;
		walk->job->reporter->files++;
	}
	if (!linked || first || fstatat(dir_fd, then->name, &status, AT_SYMLINK_NOFOLLOW))
		return 0;
	first = xalloc(sizeof(*first) + walk->path.len + 1);
	first->inode = status.st_ino;
	memcpy(first->path, walk->path.data, walk->path.len);
	table_put(&walk->first_names, KEY(key), first);
	return 0;
}

/* Whether a selected path lies below the folder at hand, in the snapshot. */
static bool has_selected_below(const struct walk *walk, const struct entry *folder)
{
	STRLIST_EACH(path, walk->job->paths) {
		uint64_t flags;

		if (path_is_under(path, walk->path.data) && path[walk->path.len] &&
		    tree_find(walk->job->objects, folder, path + walk->path.len + 1, &flags))
			return true;
	}
	return false;
}

static void pair_restore(struct walk *walk, int dir_fd, const struct entry *then,
			 const struct entry *now)
{
	enum selection selection = path_selection(walk->job->paths, walk->path.data);
	uint64_t flags = (then ? then->flags : 0) | (now ? now->flags : 0);
	bool same = pair_is_same(then, now);
	int ret = 0;

	reporter_tick(walk->job->reporter);
	/* A file that is unchanged may still be what a deleted hard link must point to. */
	if (!selection || pair_is_left_out(then, now) ||
	    (same && (!walk->job->target->hard_linked || flags & ENTRY_UNSAVED)))
		return;
	if (flags & ENTRY_UNSAVED) {
		ret = then && then->flags & ENTRY_UNSAVED ? -NOT_IN_SNAPSHOT : -NOT_BACKED_UP;
	} else if (entry_is_folder(then)) {
		if (selection == SELECTED_WHOLE || entry_is_folder(now) ||
		    has_selected_below(walk, then))
			ret = folder_restore(walk, dir_fd, then, now);
	} else if (selection == SELECTED_BELOW) {
		if (entry_is_folder(now))
			ret = folder_enter(walk, dir_fd, NULL, now);
	} else if (then) {
		ret = leaf_restore(walk, dir_fd, then, now);
	} else {
		ret = entry_remove(walk, dir_fd, now);
		/* What is still in it was left out, or has had its own failure reported. */
		if (ret == -ENOTEMPTY)
			ret = 0;
	}
	if (ret)
		failure_report(walk, ret);
}

void restore_workspace(const struct restoration *restoration, int workspace_fd)
{
	struct walk walk = { restoration, workspace_fd, .temporary = TEMPORARY_PREFIX };
	int ret;

	random_hex(walk.temporary + strlen(TEMPORARY_PREFIX), TEMPORARY_DIGITS);
	reporter_step(restoration->reporter, "restoring");
	ret = folder_fill(&walk, workspace_fd, &restoration->target->root,
			  &restoration->saved->root);
	if (ret)
		failure_report(&walk, ret);
	table_free(&walk.first_names, free);
	buf_free(&walk.path);
	buf_free(&walk.piece);
}
