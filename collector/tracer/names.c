#include "collector/tracer/names.h"

#include <bpf/bpf.h>
#include <fcntl.h>

#include "collector/tracer/folders.h"
#include "common/base/text.h"
#include "common/linux/process.h"

#define PATHS_MAX 1024 /* in each table; the oldest goes first */
#define NAMES_OF_ONE_PATH 8
#define FOLDER_NAMES 32
#define HIDDEN_FOLDER_NAMES 512
#define NAMES_BYTES_MAX (256 << 10)
#define SEARCHES_MAX 3

static void list_free(void *list)
{
	if (list)
		buf_free(list);
	free(list);
}

void known_names_free(struct known_names *known)
{
	table_free(&known->found, list_free);
	table_free(&known->learnt, list_free);
	table_free(&known->hints, list_free);
}

void namer_free(struct namer *namer)
{
	buf_free(&namer->names);
	table_free(&namer->listed, NULL);
}

static struct linked_key linked_key_of(const struct namer *namer, const struct known_names *known,
				       const char *path)
{
	struct linked_key key = { known->cgroup_id, namer->secret[0] };

	for (; *path; path++)
		key.digest = digest_word(namer->secret, key.digest, (uint8_t)*path);
	return key;
}

/* Brings the lsm gate's entry for a path in line with the tables. */
static void linked_update(const struct namer *namer, const struct known_names *known,
			  const char *path)
{
	const struct buf *found = table_get(&known->found, STR_KEY(path));
	const struct buf *learnt = table_get(&known->learnt, STR_KEY(path));
	const struct buf *names = found ? found : learnt;
	struct linked_key key = linked_key_of(namer, known, path);
	char name[LINK_NAME_BYTES] = "";

	if (!names) {
		bpf_map_delete_elem(namer->linked_fd, &key);
		return;
	}
	if (!(found && learnt) && names->len <= sizeof(name) &&
	    strlist_count(strlist_of(names)) == 1)
		memcpy(name, names->data, names->len);
	known->lease->has_links = true;
	if (bpf_map_update_elem(namer->linked_fd, &key, name, BPF_ANY))
		log_line(
			"cannot tell the lsm gate of a link to %s, where files are only traced: %s",
			path, strerror(errno));
}

void names_forget(const struct namer *namer, const struct known_names *known)
{
	const struct table *tables[] = { &known->found, &known->learnt };

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		TABLE_EACH(entry, tables[i]) {
			struct linked_key key = linked_key_of(namer, known, entry->key);

			bpf_map_delete_elem(namer->linked_fd, &key);
		}
	}
}

static bool table_has(const struct table *table, const char *path, const char *name)
{
	const struct buf *names = table_get(table, STR_KEY(path));

	return names && strlist_has(strlist_of(names), name);
}

/* Notes that path, and all below it, is also called name. */
static void remember(const struct namer *namer, struct known_names *known, struct table *table,
		     const char *path, const char *name)
{
	struct buf *names = table_get(table, STR_KEY(path));

	/* A link to a folder above itself would give every file there another name. */
	if (*path != '/' || path_is_under(name, path) || table_has(table, path, name) ||
	    table_has(&known->found, path, name))
		return;
	if (!names) {
		names = xalloc(sizeof(*names));
		table_put(table, STR_KEY(path), names);
	}
	if (strlist_count(strlist_of(names)) == NAMES_OF_ONE_PATH)
		buf_drop(names, strlen(names->data) + 1);
	strlist_add(names, name);
	lease_add_link(known->lease, path);
	if (table != &known->hints)
		linked_update(namer, known, path);
	if (table->count > PATHS_MAX) {
		AUTO(free) char *oldest = xstrdup(table->oldest->key);

		list_free(table_remove(table, STR_KEY(oldest)));
		linked_update(namer, known, oldest);
	}
}

/* The root of the event's process or, if that has ended, the best guess at it. */
static int root_open(const struct known_names *known, const struct process *process)
{
	int root = process_open_root((pid_t)process->pid);

	if (root < 0 && process->ancestors.len)
		root = process_open_root((pid_t)process->parent.pid);
	if (root < 0 && !known->has_own_root)
		root = process_open_root(getpid());
	return root;
}

static struct folder_view view_of(const struct known_names *known, const struct process *process,
				  int root)
{
	return (struct folder_view){ known->cgroup_id, root,
				     process->uid.set ? process->uid.value : (uid_t)-1 };
}

static void links_find(const struct namer *namer, struct known_names *known,
		       const struct process *process)
{
	AUTO(close) int root = root_open(known, process);
	AUTO(buf_free) struct buf pairs = { 0 };
	const struct folder_view view = view_of(known, process, root);
	const pid_t pids[] = { (pid_t)process->pid, (pid_t)process->parent.pid };
	int64_t start = clock_monotonic_ns();
	const char *link = NULL;

	known->has_own_root = !root_is_ours(root);
	known->searches++;
	if (folders_find_links(&view, pids, process->cwd, &pairs))
		known->searches = SEARCHES_MAX;
	else if (known->searches == SEARCHES_MAX)
		log_line("the home of process %d does not answer, so the links in it are not known",
			 pids[0]);
	log_debug("found %zu links for process %d in %lld us",
		  strlist_count(strlist_of(&pairs)) / 2, pids[0],
		  (long long)(clock_monotonic_ns() - start) / 1000);
	STRLIST_EACH(path, strlist_of(&pairs)) {
		if (link)
			remember(namer, known, &known->found, path, link);
		link = link ? NULL : path;
	}
}

static void name_add(struct namer *namer, const struct event *event, const char *name)
{
	AUTO(buf_free) struct buf redacted = { 0 };

	if (namer->redactor && redact_url_in_path(namer->redactor, name, &redacted))
		name = redacted.data;
	if (streq(name, event->file.path))
		return;
	/* Most files have one other name at most, so the first stays out of the table. */
	if (namer->names.len &&
	    (streq(name, namer->names.data) || table_put(&namer->listed, STR_KEY(name), namer)))
		return;
	if (namer->names.len + strlen(name) < NAMES_BYTES_MAX)
		strlist_add(&namer->names, name);
	else
		namer->cut = true;
}

/* Adds the names that a table has for path, or for a folder above it. */
static void names_add_known(struct namer *namer, const struct table *table,
			    const struct event *event, const char *path)
{
	for (const char *end = path; table->count && *end;) {
		end = strchrnul(end + 1, '/');

		const struct buf *names = table_get(table, path, end - path);

		STRLIST_EACH(name, names ? strlist_of(names) : (struct strlist){ 0 }) {
			AUTO(free) char *whole = xprintf("%s%s", name, end);

			name_add(namer, event, whole);
		}
	}
}

/* A link may lead to any of the names so far. A hard link's file is also its target's. */
static void names_add_linked(struct namer *namer, const struct known_names *known,
			     const struct event *event)
{
	AUTO(buf_free) struct buf own = { 0 };

	buf_add(&own, namer->names.data, namer->names.len);
	strlist_add(&own, event->file.path);
	if (event->file.from && streq(event->file.change, "link"))
		strlist_add(&own, event->file.from);
	STRLIST_EACH(name, strlist_of(&own)) {
		names_add_known(namer, &known->found, event, name);
		names_add_known(namer, &known->learnt, event, name);
	}
}

static char *folder_of(const char *path)
{
	return xstrndup(path, MAX(path_basename(path) - path - 1, 1));
}

/* The real path of what the caller named, if a folder on the way is a link. It waits for nothing.
 */
static char *path_resolve(const struct known_names *known, const struct event *event)
{
	AUTO(free) char *folder = folder_of(event->file.path), *real = NULL;
	AUTO(close) int root = root_open(known, event->process);
	AUTO(close)
	int fd = open_in_root(root, folder, O_PATH | O_DIRECTORY,
			      RESOLVE_CACHED | RESOLVE_NO_SYMLINKS);
	struct buf path = { 0 };

	if (fd != -ELOOP)
		return NULL;
	fd = open_in_root(root, folder, O_PATH, RESOLVE_CACHED);
	real = fd < 0 ? NULL : fd_path_in_root(fd, root);
	if (real)
		path_join(&path, real, path_basename(event->file.path));
	return path.data;
}

/* Rules guard hidden files above all, and most of the other links are made by package managers. */
static bool is_hidden(const char *path)
{
	return strstr(path, "/.") && !strstr(path, "/node_modules/") && !strstr(path, "/.venv/");
}

/* Adds the name that each entry of the folder now at listed gets under each name of the event. */
static void names_add_contents(struct namer *namer, struct known_names *known,
			       const struct event *event, const char *listed)
{
	AUTO(close) int root = root_open(known, event->process);
	AUTO(close) int probe = open_in_root(root, listed, O_PATH | O_DIRECTORY, RESOLVE_CACHED);
	AUTO(buf_free) struct buf entries = { 0 }, folders = { 0 };
	const struct folder_view view = view_of(known, event->process, root);
	int64_t start = clock_monotonic_ns();

	if (probe < 0 && probe != -EAGAIN)
		return;
	if (folders_in_debt(known->busy_until, start)) {
		namer->cut = true;
		return;
	}
	/* Moving a project does not write the .git/hooks in it. */
	namer->cut |= !folders_list(
		&view, listed, *path_basename(event->file.path) == '.',
		is_hidden(event->file.path) ? HIDDEN_FOLDER_NAMES : FOLDER_NAMES, &entries);
	folders_charge(&known->busy_until, start);
	strlist_add(&folders, event->file.path);
	buf_add(&folders, namer->names.data, namer->names.len);
	STRLIST_EACH(folder, strlist_of(&folders)) {
		STRLIST_EACH(entry, strlist_of(&entries)) {
			AUTO(free) char *whole = xprintf("%s/%s", folder, entry);

			name_add(namer, event, whole);
		}
	}
}

/* From a call that has happened, whose real path is path and whose own names are told. */
static void names_learn(const struct namer *namer, struct known_names *known,
			const struct event *event, const char *path, struct strlist told,
			const char *link_target)
{
	if (link_target && is_hidden(path))
		remember(namer, known, &known->learnt, link_target, path);
	if (streq(event->file.change, "link") && event->file.from)
		remember(namer, known, &known->hints, path, event->file.from);
	STRLIST_EACH(name, told) {
		/* What a descriptor stands for changes all the time. */
		if (path_is_under(name, "/proc") || path_is_under(name, "/dev/fd"))
			continue;
		if (event->file.directory == FLAG_TRUE) {
			remember(namer, known, is_hidden(name) ? &known->learnt : &known->hints,
				 path, name);
		} else if (event->file.access == ACCESS_WRITE &&
			   streq(path_basename(name), path_basename(path))) {
			/* A file is often written under one name and then renamed. */
			AUTO(free) char *folder = folder_of(path), *other = folder_of(name);

			remember(namer, known, &known->hints, folder, other);
		}
	}
}

bool names_complete(struct namer *namer, struct known_names *known, struct event *event,
		    bool path_has_folders)
{
	const char *path = event->file.path, *from = event->file.from;
	const struct strlist told = event->file.names;
	bool happened = streq(event->result, "ok"), acts = happened || event->gate;

	if (event->process && event->kind != KIND_NONE && known->searches < SEARCHES_MAX &&
	    (!known->searches || event->kind == KIND_EXEC))
		links_find(namer, known, event->process);
	event->file.names = (struct strlist){ 0 };
	if (!path || *path != '/' || !event->process || event->kind == KIND_PRIVILEGE)
		return true;
	AUTO(free) char *real = happened && path_has_folders ? path_resolve(known, event) : NULL;
	AUTO(buf_free) struct buf target = { 0 };

	buf_truncate(&namer->names, 0);
	table_free(&namer->listed, NULL);
	namer->cut = false;
	if (real)
		name_add(namer, event, real);
	STRLIST_EACH(name, told)
		name_add(namer, event, name);
	if (event->gate == GATE_SECCOMP || event->file.resolved == FLAG_FALSE)
		names_add_known(namer, &known->hints, event, path);

	if (known->found.count || known->learnt.count)
		names_add_linked(namer, known, event);
	if (from && streq(event->file.change, "symlink")) {
		AUTO(free) char *folder = folder_of(real ? real : path);

		path_join(&target, folder, from);
	}
	if (acts && from && event->kind == KIND_RENAME)
		names_add_contents(namer, known, event, happened ? path : from);
	else if (acts && target.data && *path_basename(path) == '.')
		names_add_contents(namer, known, event, target.data);
	if (happened)
		names_learn(namer, known, event, real ? real : path, told, target.data);
	if (namer->names.len)
		event->file.names = strlist_of(&namer->names);
	return !namer->cut;
}
