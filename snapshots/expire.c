#include "snapshots/expire.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/table.h"
#include "common/base/text.h"

/* Adds up the sizes of a folder's files, those of its folders too; or removes those files. */
static int64_t folder_walk(int parent_fd, const char *name, bool remove)
{
	int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	int64_t size = 0;

	if (!dir) {
		close_auto(&fd);
		return 0;
	}
	for (const struct dirent *entry; (entry = readdir(dir));) {
		struct stat status;

		if (entry->d_name[0] == '.' ||
		    fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
			continue;
		if (S_ISDIR(status.st_mode))
			size += folder_walk(fd, entry->d_name, false);
		else if (!remove || unlinkat(fd, entry->d_name, 0))
			size += status.st_size;
	}
	closedir(dir);
	return size;
}

/*
 * Claims all that an entry needs. Listings that have been walked are noted apart from the used
 * objects, since a file could have the very bytes of a listing.
 */
static int entry_claim(struct objects *objects, struct table *walked, const struct entry *entry)
{
	struct pieces pieces = pieces_of(entry);
	int ret = 0;

	for (const struct object_id *id; !ret && (id = pieces_next(&pieces));) {
		AUTO(buf_free) struct buf piece = { 0 };
		char name[NAME_MAX + 1];
		struct entry inner;
		struct cursor in;

		objects_claim(objects, id);
		if (!entry_is_folder(entry) || table_put(walked, KEY(*id), walked))
			continue;
		ret = objects_get(objects, id, &piece);
		for (in = cursor_over(piece.data, piece.len); !ret && cursor_left(&in);) {
			ret = entry_unpack(&in, &inner, name);
			if (!ret)
				ret = entry_claim(objects, walked, &inner);
		}
	}
	return ret;
}

/* Frees what the folder's remaining snapshots do not need. The caller holds its lock. */
static void folder_sweep(struct store *store, const char *folder, int fd, bool thorough)
{
	AUTO(objects_close) struct objects *objects = NULL;
	struct table walked = { 0 };
	bool has_snapshots = false;
	/* A removal must be on disk before its objects go. Others may have added snapshots, too. */
	int ret = fsync(fd) ? -errno : store_list(store, NULL);

	for (size_t i = 0; !ret && i < store->count; i++) {
		struct snapshot snapshot;

		if (!streq(store->listings[i].folder, folder))
			continue;
		has_snapshots = true;
		/* If a snapshot cannot be read, what it needs is unknown, and so all stays. */
		ret = store_load(store, &store->listings[i], &snapshot, NULL);
		if (!ret && !objects)
			ret = objects_open(fd, store->cipher, store->reporter, false, &objects);
		if (!ret)
			ret = entry_claim(objects, &walked, &snapshot.root);
	}
	table_free(&walked, NULL);
	if (!ret && has_snapshots) {
		ret = objects_sweep(objects, thorough);
	} else if (!ret) {
		folder_walk(store->fd, folder, true);
		if (fd != store->locked_fd)
			unlinkat(store->fd, folder, AT_REMOVEDIR);
	}
	if (ret)
		log_line("cannot free room in " SNAPSHOT_FOLDER "/%s: %s", folder,
			 cipher_problem(ret));
}

void store_tidy(struct store *store)
{
	folder_sweep(store, store->locked_name, store->locked_fd, false);
}

static int folder_take(struct store *store, const char *folder)
{
	return streq(folder, store->locked_name) ? store->locked_fd : store_try_lock(store, folder);
}

static void folder_release(const struct store *store, int fd)
{
	if (fd >= 0 && fd != store->locked_fd)
		close(fd);
}

static void snapshot_expire(struct store *store, const struct listing *listing, const char *reason)
{
	struct snapshot snapshot = { .workspace = { .sandbox_id = listing->sandbox_id,
						    .sandbox_name = listing->sandbox_id } };

	/* One that cannot be opened expires all the same; its record just says less. */
	store_load(store, listing, &snapshot, NULL);
	if (!store_remove(store, listing))
		reporter_record(store->reporter, &snapshot.workspace,
				&(struct event){ .op = OP_EXPIRE,
						 .stored = { listing->id, snapshot.cause },
						 .reason = reason });
}

/* Removes the chosen snapshots, one workspace at a time. */
static void snapshots_expire(struct store *store, const struct listing *chosen, size_t count,
			     const char *reason, bool thorough)
{
	struct table done = { 0 };

	for (size_t i = 0; i < count; i++) {
		int fd;

		if (table_put(&done, STR_KEY(chosen[i].folder), &done))
			continue;
		fd = folder_take(store, chosen[i].folder);
		for (size_t j = i; fd >= 0 && j < count; j++)
			if (streq(chosen[j].folder, chosen[i].folder))
				snapshot_expire(store, &chosen[j], reason);
		if (fd >= 0)
			folder_sweep(store, chosen[i].folder, fd, thorough);
		folder_release(store, fd);
	}
	table_free(&done, NULL);
}

/* A job that was killed can leave packs in a folder without any snapshot to expire. */
static void abandoned_folders_remove(struct store *store)
{
	struct dirent **names = NULL;
	int count = scandirat(store->fd, ".", &names, NULL, NULL);
	struct table in_use = { 0 };

	for (size_t i = 0; i < store->count; i++)
		table_put(&in_use, STR_KEY(store->listings[i].folder), &in_use);
	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;

		if (strlen(name) == WORKSPACE_FOLDER_DIGITS && !table_get(&in_use, STR_KEY(name))) {
			AUTO(close) int fd = store_try_lock(store, name);

			if (fd >= 0)
				folder_sweep(store, name, fd, true);
		}
		free(names[i]);
	}
	free(names);
	table_free(&in_use, NULL);
}

static void expire_by_age(struct store *store, struct strlist kept)
{
	AUTO(free) struct listing *old = NULL;
	int64_t now = clock_wall_ns();
	size_t count = 0;

	for (size_t i = 0; i < store->count; i++) {
		int64_t expiry = store_expiry(store, &store->listings[i]);

		if (expiry && expiry <= now && !strlist_has(kept, store->listings[i].id))
			*ARRAY_PUSH(old, count) = store->listings[i];
	}
	snapshots_expire(store, old, count, "it is older than snapshots.max_age", false);
}

static void expire_by_size(struct store *store, struct strlist kept, struct strlist live_ids)
{
	AUTO(free) struct listing *order = NULL;
	size_t count = 0, ordinary = 0;

	if (folder_walk(store->fd, ".", false) <= store->settings.max_size)
		return;
	for (int firsts = 0; firsts < 2; firsts++) {
		struct table seen = { 0 };

		ordinary = count;
		for (size_t i = 0; i < store->count; i++) {
			const struct listing *listing = &store->listings[i];
			bool live_first = !table_put(&seen, STR_KEY(listing->sandbox_id), &seen) &&
					  strlist_has(live_ids, listing->sandbox_id);

			if (live_first == firsts && !strlist_has(kept, listing->id))
				*ARRAY_PUSH(order, count) = *listing;
		}
		table_free(&seen, NULL);
	}
	/* Snapshots share objects, so only a sweep shows what a removal frees. The steps grow. */
	for (size_t done = 0; done < count;) {
		size_t step = MIN(1 + done / 4, (done < ordinary ? ordinary : count) - done);

		snapshots_expire(store, order + done, step, "the store is at snapshots.max_size",
				 true);
		done += step;
		if (folder_walk(store->fd, ".", false) <= store->settings.max_size)
			break;
	}
}

void store_expire(struct store *store, struct strlist kept, struct strlist live_ids)
{
	if (store->fd < 0)
		return;
	reporter_step(store->reporter, "removing old snapshots");
	abandoned_folders_remove(store);
	expire_by_age(store, kept);
	expire_by_size(store, kept, live_ids);
}
