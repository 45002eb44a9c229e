#include "collector/gate/stake.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "collector/sandboxes/snapshots.h"
#include "collector/tracer/folders.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/process.h"
#include "common/linux/timed.h"
#include "common/record/command_list.h"
#include "common/record/stake.h"
#include "common/record/workspace.h"
#include "rules/engine/unasked.h"

#define LINKS_MAX 64
#define ENTRIES_MAX 10000
#define DEPTH_MAX 32
#define LOOK_TIME_MAX (100 * NS_PER_MS)
/* Keys of timed_run(), apart from each other so that a slow count cannot keep links unknown. */
#define KEY_FOR_LINKS (1ULL << 62)
#define KEY_FOR_COUNT (1ULL << 61)

/* One piece of work in the sandbox's folders. It owns all that it has, as it may be left behind. */
struct look {
	int root;
	uid_t uid;
	int64_t deadline;
	struct arena arena;
	const char *cwd;
	const char *workspace; /* NULL unless it has snapshots */
	struct strlist exclude;
	struct strlist operands;

	struct buf given, real; /* strlists: the operands that lead through a link, and where */
	int64_t entries, files, saved;
	bool cut;
};

static void look_free(void *job)
{
	struct look *look = job;

	if (!look)
		return;
	close_auto(&look->root);
	arena_free(&look->arena);
	buf_free(&look->given);
	buf_free(&look->real);
	free(look);
}
DEFINE_AUTO(struct look *, look_free)

static bool look_is_late(struct look *look)
{
	bool late = clock_monotonic_ns() > look->deadline;

	look->cut |= late;
	return late;
}

/*
 * Returns the operand's real path and opens it, or returns NULL. The path is not tidied first: ".."
 * after a link leaves the folder that the link leads to.
 */
static char *operand_find(struct look *look, const char *operand, int flags, int *fd)
{
	AUTO(free) char *path = xprintf("%s/%s", *operand == '/' ? "" : look->cwd, operand);
	char *real = NULL;

	*fd = open_in_root(look->root, path, O_PATH | flags, 0);
	if (*fd >= 0)
		real = fd_path_in_root(*fd, look->root);
	/* After these the command finds nothing either. After any other failure it may. */
	if (!real && *fd != -ENOENT && *fd != -ENOTDIR && *fd != -ELOOP)
		look->cut = true;
	return real;
}

static void links_find(void *job)
{
	struct look *look = job;
	size_t count = 0;

	STRLIST_EACH(operand, look->operands) {
		if (look_is_late(look))
			return;
		AUTO(close) int fd = -1;
		AUTO(free) char *real = operand_find(look, operand, 0, &fd);
		AUTO(buf_free) struct buf spelt = { 0 };

		path_join(&spelt, look->cwd, operand);
		if (!real || streq(real, spelt.data))
			continue;
		if (count++ == LINKS_MAX) {
			look->cut = true;
			return;
		}
		strlist_add(&look->given, operand);
		strlist_add(&look->real, real);
	}
}

/* kept is whether they take the folder above it. */
static bool snapshots_take(const struct look *look, const char *path, bool is_folder, bool kept)
{
	const char *relative = workspace_relative(look->workspace, path);

	if (!relative)
		return false;
	return !*relative || (kept && workspace_exclusion(look->exclude, relative, is_folder) !=
					      EXCLUSION_LEFT_OUT);
}

static void folder_count(struct look *look, int parent, const char *name, struct buf *path,
			 bool kept, int depth)
{
	AUTO(close) int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	AUTO(closedir) DIR *folder = NULL;
	size_t path_len = path->len;
	struct stat status;

	/* We look as root, and must not tell a user what is in the folders of another. */
	if (fd >= 0 && depth < DEPTH_MAX && !fstat(fd, &status) &&
	    (!look->uid || status.st_uid == look->uid))
		folder = fdopendir(fd);
	if (!folder) {
		look->cut = true;
		return;
	}
	fd = -1;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		bool is_folder = entry->d_type == DT_DIR;

		if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
			continue;
		if (look->entries++ >= ENTRIES_MAX || look_is_late(look)) {
			look->cut = true;
			return;
		}
		if (entry->d_type == DT_UNKNOWN)
			is_folder = !fstatat(dirfd(folder), entry->d_name, &status,
					     AT_SYMLINK_NOFOLLOW) &&
				    S_ISDIR(status.st_mode);
		buf_truncate(path, path_len);
		buf_printf(path, "%s%s", path_len > 1 ? "/" : "", entry->d_name);

		bool taken = snapshots_take(look, path->data, is_folder, kept);

		if (is_folder) {
			folder_count(look, dirfd(folder), entry->d_name, path, taken, depth + 1);
		} else {
			look->files++;
			look->saved += taken;
		}
	}
}

static void files_count(void *job)
{
	struct look *look = job;

	STRLIST_EACH(operand, look->operands) {
		if (look_is_late(look))
			return;
		AUTO(close) int fd = -1;
		/* With a slash at its end, a link is followed in spite of this flag. */
		AUTO(free) char *real = operand_find(look, operand, O_NOFOLLOW, &fd);
		AUTO(buf_free) struct buf path = { 0 };
		struct stat status;

		if (!real || fstat(fd, &status) < 0)
			continue;
		const char *relative = workspace_relative(look->workspace, real);
		bool is_folder = S_ISDIR(status.st_mode);
		bool taken = relative && (!*relative || !workspace_leaves_out(look->exclude,
									      relative, is_folder));

		buf_add_str(&path, real);
		if (is_folder) {
			folder_count(look, fd, ".", &path, taken, 0);
		} else {
			look->files++;
			look->saved += taken;
		}
	}
}

/* NULL if the folders did not answer, or the sandbox has used up its share of our time. */
static struct look *look_run(struct sandbox *sandbox, const struct process *process, uint64_t key,
			     void (*work)(void *job), struct strlist operands)
{
	int64_t start = clock_monotonic_ns();
	int root;

	if (folders_in_debt(sandbox->folder_debt_until, start))
		return NULL;
	root = process_open_root((pid_t)process->pid);
	if (root < 0)
		return NULL;
	struct look *look = xalloc(sizeof(*look));

	look->root = root;
	look->uid = process->uid.set ? process->uid.value : (uid_t)-1;
	look->deadline = start + LOOK_TIME_MAX;
	look->cwd = arena_strdup(&look->arena, process->cwd);
	look->operands = strlist_copy(&look->arena, operands);
	look->exclude = strlist_copy(&look->arena, sandbox->traits.snapshots.exclude);
	if (snapshots_are_on(sandbox))
		look->workspace = arena_strdup(&look->arena, sandbox->info->workspace);

	bool done = timed_run(sandbox->cgroup_id | key, work, look_free, look);

	folders_charge(&sandbox->folder_debt_until, start);
	return done ? look : NULL;
}

/*
 * Adds the part of each operand in which the command follows links. "rm -r a/b" removes a link b
 * itself, and so follows only "a/". All the files that a pattern finds in one folder thus take one
 * look.
 */
static void followed_add(struct buf *followed, struct table *seen, const struct command *command)
{
	bool follows_last = strlist_has(command->usage.effects, "follows-links");

	STRLIST_EACH(operand, command->usage.operands) {
		const char *slash = strrchr(operand, '/'), *last = slash ? slash + 1 : operand;
		size_t len = follows_last ? strlen(operand) : (size_t)(last - operand);

		if (len && !table_put(seen, operand, len, seen)) {
			buf_add(followed, operand, len);
			buf_add_char(followed, '\0');
		}
	}
}

static void links_fill(struct sandbox *sandbox, struct event *event, struct strlist followed,
		       struct arena *arena)
{
	AUTO(look_free)
	struct look *look = look_run(sandbox, event->process, KEY_FOR_LINKS, links_find, followed);
	AUTO(buf_free) struct buf truncated = { 0 };

	if (look) {
		event->links.given = strlist_copy(arena, strlist_of(&look->given));
		event->links.real = strlist_copy(arena, strlist_of(&look->real));
	}
	if (look && !look->cut)
		return;
	buf_add(&truncated, event->truncated.data, event->truncated.len);
	strlist_add(&truncated, "links");
	event->truncated = strlist_copy(arena, strlist_of(&truncated));
}

static void files_fill(struct sandbox *sandbox, struct event *event, struct strlist operands)
{
	AUTO(look_free)
	struct look *look = look_run(sandbox, event->process, KEY_FOR_COUNT, files_count, operands);

	event->stake.files = OPT(look ? look->files : 0);
	event->stake.saved = OPT(look ? look->saved : 0);
	if (!look || look->cut)
		event->stake.partial = FLAG_TRUE;
}

void stake_assess(struct sandbox *sandbox, struct event *event, struct arena *arena)
{
	const struct tools *tools = engine_tools(sandbox->all->engine, sandbox->info->id);
	AUTO(buf_free) struct buf places = { 0 }, followed = { 0 }, deleted = { 0 };
	struct table seen = { 0 };

	if (event->kind != KIND_EXEC || !event->process || !tools)
		return;
	arena_reset(arena);

	struct command_list list = command_list(tools, event->process, arena);
	const char *cwd = event->process->cwd;

	stake_find_places(&list, &places);
	event->stake.places = strlist_copy(arena, strlist_of(&places));
	for (size_t i = 0; cwd && i < list.count; i++) {
		const struct command *command = list.commands[i];
		struct strlist effects = command->usage.effects;
		bool deletes = strlist_has(effects, "deletes-folders");

		/* Another host has other folders, and shell text may have changed its own. */
		if (command->remote || command->has_own_exec)
			continue;
		if (deletes || strlist_has(effects, "mirrors-with-deletion"))
			followed_add(&followed, &seen, command);
		if (!deletes)
			continue;
		STRLIST_EACH(operand, command->usage.operands) {
			bool follows = strlist_has(effects, "follows-links");

			if (*operand)
				buf_printf(&deleted, "%s%s%c", operand, follows ? "/" : "", '\0');
		}
	}
	table_free(&seen, NULL);
	if (followed.len)
		links_fill(sandbox, event, strlist_of(&followed), arena);
	/* The count is for the person who is asked, and the loop waits while it is made. */
	if (deleted.len &&
	    (event->stored.complete == FLAG_FALSE ||
	     exec_may_be_asked_about(engine_account(sandbox->all->engine, sandbox->info->id),
				     event)))
		files_fill(sandbox, event, strlist_of(&deleted));
}
