#include "snapshots/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define SNAPSHOT_MAGIC "CGWSNAP"
#define DEFAULT_KEY "keys/snapshot.key"
#define LOCK_RETRY_MS 2
#define LOCK_PATIENCE (600 * NS_PER_SEC)

static char *listing_file_name(const struct listing *listing)
{
	return xprintf("%016" PRIx64 "-%s-%s.snap", listing->time, listing->sandbox_id,
		       listing->id);
}

static char *listing_path(const struct listing *listing)
{
	AUTO(free) char *name = listing_file_name(listing);

	return xprintf("%s/%s", listing->folder, name);
}

static int listing_order(const void *left, const void *right)
{
	const struct listing *a = left, *b = right;

	return (a->time > b->time) - (a->time < b->time);
}

static int folder_list(struct store *store, const char *folder)
{
	struct dirent **names = NULL;
	int count = scandirat(store->fd, folder, &names, NULL, NULL);

	if (count < 0)
		return errno == ENOENT ? 0 : -errno; /* expiry has just removed it */
	for (int i = 0; i < count; i++) {
		struct listing listing = { 0 };
		uint64_t time = 0;
		int end = 0;

		sscanf(names[i]->d_name, "%16" SCNx64 "-%32[0-9a-f]-%8[0-9a-f].snap%n", &time,
		       listing.sandbox_id, listing.id, &end);
		if (end && !names[i]->d_name[end]) {
			listing.time = (int64_t)(time & INT64_MAX);
			memcpy(listing.folder, folder, WORKSPACE_FOLDER_DIGITS);
			*ARRAY_PUSH(store->listings, store->count) = listing;
		}
		free(names[i]);
	}
	free(names);
	return 0;
}

int store_list(struct store *store, struct error *err)
{
	struct dirent **names = NULL;
	int count = store->fd < 0 ? 0 : scandirat(store->fd, ".", &names, NULL, NULL);
	int ret = count < 0 ? -errno : 0;

	free(MOVE(store->listings));
	store->count = 0;
	for (int i = 0; i < count; i++) {
		if (!ret && strlen(names[i]->d_name) == WORKSPACE_FOLDER_DIGITS)
			ret = folder_list(store, names[i]->d_name);
		free(names[i]);
	}
	free(names);
	if (ret)
		return error_set(err, ret, "cannot list %s/" SNAPSHOT_FOLDER ": %s", store->state,
				 strerror(-ret));
	if (store->count)
		qsort(store->listings, store->count, sizeof(*store->listings), listing_order);
	return 0;
}

static int store_open_folder(struct store *store, bool make, struct error *err)
{
	const char *path = arena_printf(&store->arena, "%s/" SNAPSHOT_FOLDER, store->state);

	if (!make || !mkdir(path, 0700) || errno == EEXIST)
		store->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->fd >= 0 || (!make && errno == ENOENT))
		return 0;
	return error_set(err, -errno, "cannot open %s: %s%s", path, strerror(errno),
			 errno == EACCES ? "; use sudo" : "");
}

int store_open(struct store *store, const char *state, const struct snapshot_settings *settings,
	       struct reporter *reporter, struct error *err)
{
	int ret;

	*store = (struct store){ .state = state,
				 .settings = *settings,
				 .reporter = reporter,
				 .key_file = settings->key_file,
				 .fd = -1,
				 .locked_fd = -1 };
	if (!store->key_file)
		store->key_file = arena_printf(&store->arena, "%s/" DEFAULT_KEY, state);
	ret = store_open_folder(store, false, err);
	return ret ? ret : store_list(store, err);
}

void store_close(struct store *store)
{
	close_auto(&store->locked_fd);
	close_auto(&store->fd);
	cipher_free(store->cipher);
	free(store->listings);
	arena_free(&store->arena);
}

int store_load_key(struct store *store, struct error *err)
{
	int ret = store->fd < 0 ? store_open_folder(store, true, err) : 0;

	if (ret || store->cipher)
		return ret;
	ret = cipher_load(store->key_file, &store->cipher, err);
	if (ret != -ENOENT)
		return ret;
	/* A new key would hide that the old snapshots can no longer be opened. */
	if (store->count)
		return error_set(
			err, -ENOKEY,
			"the snapshot key %s is missing; put it back, or remove %s/" SNAPSHOT_FOLDER
			" to start afresh",
			store->key_file, store->state);
	if (store->settings.key_file)
		return error_set(
			err, -ENOKEY,
			"the snapshot key %s is missing; make it with \"openssl rand -hex 32\", or leave key_file out",
			store->key_file);
	/* Sandboxes that start together must end up with the same key. */
	flock(store->fd, LOCK_EX);
	ret = cipher_make_key(store->key_file, err);
	flock(store->fd, LOCK_UN);
	return ret ? ret : cipher_load(store->key_file, &store->cipher, err);
}

const char *store_folder_of(struct store *store, const struct workspace *workspace)
{
	const char *place = workspace->access.host_path;
	AUTO(free)
	char *text = xprintf("%" PRId64 ":%s", workspace->access.uid,
			     place ? place : workspace->sandbox_id);
	struct object_id id = cipher_name(store->cipher, text, strlen(text));
	AUTO(buf_free) struct buf hex = { 0 };

	buf_add_hex(&hex, &id, sizeof(id));
	return arena_strdup(&store->arena, hex.data);
}

static int folder_lock(const struct store *store, const char *folder, int how)
{
	AUTO(close) int fd = openat(store->fd, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || flock(fd, how | LOCK_NB) || fstat(fd, &status))
		return -errno;
	/* Expiry may have removed it between our opening and our locking. */
	return status.st_nlink ? MOVE_FD(fd) : -ENOENT;
}

int store_try_lock(struct store *store, const char *folder)
{
	return folder_lock(store, folder, LOCK_EX);
}

int store_lock(struct store *store, const char *folder, bool exclusive, struct error *err)
{
	int64_t deadline = clock_monotonic_ns() + LOCK_PATIENCE;
	int fd;

	reporter_step(store->reporter, "waiting for other work on this workspace");
	while ((fd = folder_lock(store, folder, exclusive ? LOCK_EX : LOCK_SH)) < 0) {
		if (fd == -EWOULDBLOCK) {
			if (clock_monotonic_ns() > deadline)
				return error_set(
					err, -EBUSY,
					"other work has held this workspace's snapshots for ten minutes");
			poll(NULL, 0, LOCK_RETRY_MS);
			reporter_tick(store->reporter);
		} else if (fd != -ENOENT) {
			break;
		} else if (mkdirat(store->fd, folder, 0700) ? errno != EEXIST : fsync(store->fd)) {
			fd = -errno;
			break;
		}
	}
	if (fd < 0)
		return error_set(err, fd, "cannot write to %s/" SNAPSHOT_FOLDER ": %s",
				 store->state, strerror(-fd));
	store->locked_fd = fd;
	store->locked_name = arena_strdup(&store->arena, folder);
	return store_list(store, err);
}

int store_await_writers(struct store *store, struct error *err)
{
	int64_t deadline = clock_monotonic_ns() + LOCK_PATIENCE;
	struct dirent **names = NULL;
	int count = store->fd < 0 ? 0 : scandirat(store->fd, ".", &names, NULL, NULL);

	reporter_step(store->reporter, "waiting for a snapshot that is being taken");
	for (int i = 0; i < count; i++) {
		while (strlen(names[i]->d_name) == WORKSPACE_FOLDER_DIGITS) {
			AUTO(close) int fd = folder_lock(store, names[i]->d_name, LOCK_SH);

			if (fd != -EWOULDBLOCK || clock_monotonic_ns() > deadline)
				break;
			poll(NULL, 0, LOCK_RETRY_MS);
			reporter_tick(store->reporter);
		}
		free(names[i]);
	}
	free(names);
	return store_list(store, err);
}

/* This layout is stored: add members only at its end. */
static void snapshot_codec(struct codec *codec, struct snapshot *snapshot, const char **root,
			   size_t *root_len)
{
	workspace_codec(codec, &snapshot->workspace);
	codec_text(codec, &snapshot->cause);
	codec_text(codec, &snapshot->ref);
	codec_text(codec, &snapshot->series);
	codec_text(codec, &snapshot->reason);
	codec_number(codec, &snapshot->files);
	codec_number(codec, &snapshot->bytes);
	codec_number(codec, &snapshot->hard_linked);
	codec_blob(codec, root, root_len);
}

static int snapshot_read(struct store *store, struct snapshot *snapshot)
{
	AUTO(free) char *path = listing_path(&snapshot->listing);
	AUTO(buf_free) struct buf file = { 0 }, content = { 0 };
	const char *name = path_basename(path), *root = NULL;
	int ret = file_read(store->fd, path, FILE_HEADER_SIZE + SEALED_MAX, &file);
	struct codec codec = { .arena = &store->arena };
	char root_name[NAME_MAX + 1];
	size_t root_len = 0;

	if (ret || file.len < FILE_HEADER_SIZE)
		return ret ? ret : -EBADMSG;
	ret = cipher_check_header(store->cipher, SNAPSHOT_MAGIC, file.data);
	if (!ret)
		ret = cipher_open(store->cipher, name, strlen(name), file.data + FILE_HEADER_SIZE,
				  file.len - FILE_HEADER_SIZE, &content);
	if (ret)
		return ret;
	codec.in = cursor_over(content.data, content.len);
	snapshot_codec(&codec, snapshot, &root, &root_len);
	if (codec.in.bad || !snapshot->workspace.sandbox_id || !snapshot->workspace.path)
		return -EBADMSG;
	codec.in = cursor_over(root, root_len);
	ret = entry_unpack(&codec.in, &snapshot->root, root_name);
	snapshot->root.name = "workspace";
	return ret;
}

int store_load(struct store *store, const struct listing *listing, struct snapshot *out,
	       struct error *err)
{
	struct snapshot snapshot = { .listing = *listing };
	int ret = store_load_key(store, err);

	if (ret)
		return ret;
	ret = snapshot_read(store, &snapshot);
	if (ret)
		return error_set(err, ret, "cannot open snapshot %s: %s", listing->id,
				 cipher_problem(ret));
	*out = snapshot;
	return 0;
}

int store_save(struct store *store, struct snapshot *snapshot)
{
	AUTO(buf_free) struct buf root = { 0 }, content = { 0 }, file = { 0 };
	struct listing *listing = &snapshot->listing;
	AUTO(free) char *name = NULL;
	AUTO(close) int fd = -1;
	int ret;

	snprintf(listing->folder, sizeof(listing->folder), "%s", store->locked_name);
	snprintf(listing->sandbox_id, sizeof(listing->sandbox_id), "%s",
		 snapshot->workspace.sandbox_id);
	random_hex(listing->id, SNAPSHOT_ID_DIGITS);
	/* Times give the order, so they must go on rising if the clock is set back. */
	listing->time = clock_wall_ns();
	for (size_t i = 0; i < store->count; i++)
		if (streq(store->listings[i].sandbox_id, listing->sandbox_id))
			listing->time = MAX(listing->time, store->listings[i].time + 1);
	name = listing_file_name(listing);

	entry_pack(&root, &snapshot->root);
	snapshot_codec(&(struct codec){ .out = &content }, snapshot, (const char **)&root.data,
		       &root.len);
	cipher_add_header(store->cipher, SNAPSHOT_MAGIC, &file);
	cipher_seal(store->cipher, name, strlen(name), content.data, content.len, &file);

	fd = openat(store->locked_fd, WRITING_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	ret = fd < 0 ? -errno : fd_write_all(fd, file.data, file.len);
	if (!ret &&
	    (fdatasync(fd) || renameat(store->locked_fd, WRITING_NAME, store->locked_fd, name) ||
	     fsync(store->locked_fd)))
		ret = -errno;
	if (ret) {
		unlinkat(store->locked_fd, WRITING_NAME, 0);
		unlinkat(store->locked_fd, name, 0);
		return ret;
	}
	*ARRAY_PUSH(store->listings, store->count) = *listing;
	return 0;
}

int store_remove(struct store *store, const struct listing *listing)
{
	AUTO(free) char *path = listing_path(listing);

	return unlinkat(store->fd, path, 0) ? -errno : 0;
}

int64_t store_expiry(const struct store *store, const struct listing *listing)
{
	if (store->settings.max_age > INT64_MAX - listing->time)
		return 0;
	return listing->time + store->settings.max_age;
}
