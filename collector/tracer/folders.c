#include "collector/tracer/folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/process.h"
#include "common/linux/timed.h"

#define LINK_SEARCH_ENTRIES 2048 /* in each home */
#define ENTRIES_OF_ONE_FOLDER 128 /* there, below the home itself */
#define HOMES_SEEN 64
#define ENVIRONMENT_MAX (6 << 20)
#define TIMED_KEY_BIT (1ULL << 63) /* sets a cgroup's id apart from a pid */
#define DEBT_FACTOR 10
#define DEBT_MAX (DEBT_FACTOR * NS_PER_SEC)

struct search {
	struct folder_view view;
	pid_t pids[2];
	char *path;
	bool for_links, with_hidden;
	size_t left; /* entries */
	bool cut;
	struct buf found;
};

/* Large, and no place for anything that a rule guards. */
static bool is_cache(const char *name)
{
	static const char *const caches[] = { ".cache",	 ".npm",     ".venv",	     ".tox",
					      "objects", "registry", "node_modules", NULL };

	return word_index(name, caches) >= 0;
}

static DIR *folder_open(struct search *search, const char *path)
{
	AUTO(close) int fd = open_in_root(search->view.root, path, O_RDONLY | O_DIRECTORY, 0);
	struct stat status;

	search->cut |= fd == -EAGAIN;
	/* We look as root, and must not tell a user what is in the folders of another. */
	if (fd < 0 || fstat(fd, &status) < 0 ||
	    (!search->for_links && search->view.uid && status.st_uid != search->view.uid))
		return NULL;
	DIR *folder = fdopendir(fd);

	if (folder)
		fd = -1;
	return folder;
}

static void link_add(struct search *search, DIR *folder, const char *name, const char *path)
{
	AUTO(close) int fd = open_in_root(search->view.root, path, O_PATH, 0);
	AUTO(free) char *real = fd_path_in_root(fd < 0 ? dirfd(folder) : fd, search->view.root);
	char target[PATH_MAX] = "";

	/* A link that leads nowhere yet names the file that may be made there. */
	if (!real || (fd < 0 && readlinkat(dirfd(folder), name, target, sizeof(target) - 1) < 0))
		return;
	strlist_add(&search->found, path);
	path_join(&search->found, real, target);
	buf_add_char(&search->found, '\0');
}

/* Reads one folder, and appends to deeper those of its entries that may be folders. */
static void folder_read(struct search *search, const char *top, const char *path,
			struct buf *deeper)
{
	AUTO(closedir) DIR *folder = folder_open(search, path);
	bool is_top = streq(path, top);
	size_t seen = 0;

	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		const char *name = entry->d_name;

		if (streq(name, ".") || streq(name, "..") ||
		    (*name == '.' ? !search->with_hidden : search->for_links && is_top))
			continue;
		if (!search->left ||
		    (search->for_links && !is_top && seen++ == ENTRIES_OF_ONE_FOLDER)) {
			search->cut = true;
			return;
		}
		search->left--;

		AUTO(buf_free) struct buf whole = { 0 };
		bool is_link = entry->d_type == DT_LNK;

		path_join(&whole, path, name);
		if (!search->for_links)
			strlist_add(&search->found, whole.data + strlen(top) + 1);
		if (is_cache(name))
			continue;
		if (search->for_links && is_link)
			link_add(search, folder, name, whole.data);
		if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN ||
		    (search->for_links && is_link))
			strlist_add(deeper, whole.data);
	}
}

static void tree_read(struct search *search, const char *top)
{
	AUTO(buf_free) struct buf level = { 0 };

	strlist_add(&level, top);
	for (int depth = 0; depth < FOLDER_DEPTH; depth++) {
		struct buf deeper = { 0 };

		STRLIST_EACH(path, strlist_of(&level))
			if (search->left || !search->cut)
				folder_read(search, top, path, &deeper);
		buf_free(&level);
		level = deeper;
	}
}

static void place_add(struct buf *places, const char *path)
{
	AUTO(buf_free) struct buf plain = { 0 };

	if (!path || *path != '/')
		return;
	path_join(&plain, "/", path);
	if (!strlist_has(strlist_of(places), plain.data))
		strlist_add(places, plain.data);
}

/* A process may change $HOME at its exec, so the folders in /home that are its user's count too. */
static void homes_add(struct search *search, struct buf *places)
{
	AUTO(closedir) DIR *homes = folder_open(search, "/home");
	AUTO(buf_free) struct buf environment = { 0 };
	const struct dirent *entry;
	struct stat status;

	for (size_t i = 0; i < ARRAY_SIZE(search->pids) && !environment.len; i++) {
		AUTO(free) char *file = xprintf("/proc/%d/environ", search->pids[i]);

		file_read(AT_FDCWD, file, ENVIRONMENT_MAX, &environment);
	}
	place_add(places, strlist_value(strlist_of(&environment), "HOME"));
	if (!search->view.uid) {
		place_add(places, "/root");
		return;
	}
	for (int i = 0; homes && i < HOMES_SEEN && (entry = readdir(homes)); i++) {
		AUTO(free) char *home = xprintf("/home/%s", entry->d_name);

		if (!fstatat(dirfd(homes), entry->d_name, &status,
			     AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) &&
		    status.st_uid == search->view.uid)
			place_add(places, home);
	}
}

static void search_work(void *job)
{
	AUTO(buf_free) struct buf places = { 0 };
	struct search *search = job;

	if (search->for_links)
		homes_add(search, &places);
	place_add(&places, search->path);
	STRLIST_EACH(top, strlist_of(&places)) {
		if (search->for_links)
			search->left = LINK_SEARCH_ENTRIES;
		tree_read(search, top);
	}
}

static void search_free(void *job)
{
	struct search *search = job;

	close_auto(&search->view.root);
	buf_free(&search->found);
	free(search->path);
	free(search);
}

static bool search_run(struct search plan, const char *path, struct buf *out)
{
	struct search *search = xalloc(sizeof(*search));

	/* The search may outlast its caller. */
	*search = plan;
	search->path = xstrdup(path);
	search->view.root = fcntl(plan.view.root, F_DUPFD_CLOEXEC, 0);
	if (!timed_run(plan.view.cgroup_id | TIMED_KEY_BIT, search_work, search_free, search))
		return false;
	bool whole = search->for_links || !search->cut;

	buf_add(out, search->found.data, search->found.len);
	search_free(search);
	return whole;
}

bool folders_find_links(const struct folder_view *view, const pid_t process_and_parent[2],
			const char *cwd, struct buf *pairs)
{
	struct search plan = { .view = *view, .for_links = true, .with_hidden = true };

	memcpy(plan.pids, process_and_parent, sizeof(plan.pids));
	return search_run(plan, cwd, pairs);
}

bool folders_list(const struct folder_view *view, const char *path, bool with_hidden, size_t max,
		  struct buf *entries)
{
	struct search plan = { .view = *view, .with_hidden = with_hidden, .left = max };

	return streq(path, "/") || search_run(plan, path, entries);
}

bool folders_in_debt(int64_t debt_until, int64_t now)
{
	return debt_until - now > DEBT_MAX;
}

void folders_charge(int64_t *debt_until, int64_t start)
{
	*debt_until = MAX(*debt_until, start) + (clock_monotonic_ns() - start) * DEBT_FACTOR;
}
