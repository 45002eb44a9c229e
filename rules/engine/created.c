#include "rules/engine/created.h"

#include <limits.h>

#include "rules/engine/stored.h"

/* The slot that has the file, or else the empty one where it belongs. */
static struct fingerprint *set_slot(const struct path_set *set, const struct fingerprint *file)
{
	size_t at = file->hash & (set->size - 1);

	while (set->slots[at].hash && !fingerprint_fits(&set->slots[at], file))
		at = (at + 1) & (set->size - 1);
	return &set->slots[at];
}

static bool set_has(const struct path_set *set, const struct fingerprint *file)
{
	return set->count && set_slot(set, file)->hash;
}

/* Nearly every path is in neither set, and this tells so without the cost of a digest. */
static bool set_has_hash(const struct path_set *set, uint64_t hash)
{
	size_t at = hash & (set->size - 1);

	if (!set->count)
		return false;
	while (set->slots[at].hash && set->slots[at].hash != hash)
		at = (at + 1) & (set->size - 1);
	return set->slots[at].hash;
}

static void set_place(struct path_set *set, const struct fingerprint *file)
{
	struct fingerprint *slot = set_slot(set, file);

	set->count += !slot->hash;
	*slot = *file;
}

static void set_add(struct path_set *set, const struct fingerprint *file)
{
	if (2 * set->count >= set->size) {
		struct path_set small = *set;

		*set = (struct path_set){ .size = MAX(2 * small.size, (size_t)16) };
		set->slots = xalloc(set->size * sizeof(*set->slots));
		for (size_t i = 0; i < small.size; i++)
			if (small.slots[i].hash)
				set_place(set, &small.slots[i]);
		free(small.slots);
	}
	set_place(set, file);
}

static void set_remove(struct path_set *set, const struct fingerprint *file)
{
	size_t at;

	if (!set_has(set, file))
		return;
	at = (size_t)(set_slot(set, file) - set->slots);
	set->slots[at].hash = 0;
	set->count--;
	/* Those that probed past the hole are placed again. */
	while (set->slots[at = (at + 1) & (set->size - 1)].hash) {
		struct fingerprint displaced = set->slots[at];

		set->slots[at].hash = 0;
		set->count--;
		set_place(set, &displaced);
	}
}

static uint64_t path_hash(const char *path)
{
	uint64_t hash = hash_bytes(path, strlen(path), 0);

	return hash ? hash : 1;
}

/* False if the quick hash already shows that the path is in neither set. */
static bool fingerprint_if_listed(const struct created *created, const char *path,
				  struct fingerprint *file)
{
	uint64_t hash = path_hash(path);

	if (!set_has_hash(&created->young, hash) && !set_has_hash(&created->old, hash))
		return false;
	*file = fingerprint_make(hash, path, strlen(path));
	return true;
}

static bool created_has_now(const struct created *created, const char *path)
{
	struct fingerprint file;

	return fingerprint_if_listed(created, path, &file) &&
	       (set_has(&created->young, &file) || set_has(&created->old, &file));
}

static bool created_had_before(const struct created *created, const char *path)
{
	char earlier[PATH_MAX];

	for (size_t i = 0; i < created->move_count; i++) {
		const struct folder_move *move = &created->moves[i];
		const char *rest = skip_prefix(path, move->to);
		size_t from_len;

		if (!rest || rest[0] != '/')
			continue;
		from_len = strlen(move->from);
		if (from_len + strlen(rest) >= sizeof(earlier))
			return false;
		memmove(earlier + from_len, rest, strlen(rest) + 1);
		memcpy(earlier, move->from, from_len);
		path = earlier;
		if (created_has_now(created, path))
			return true;
	}
	return false;
}

bool created_has(const struct created *created, const char *path)
{
	if (!path || !(created->young.count | created->old.count))
		return false;
	return created_has_now(created, path) ||
	       (created->move_count && created_had_before(created, path));
}

static void created_add(struct created *created, const char *path)
{
	struct fingerprint file = fingerprint_make(path_hash(path), path, strlen(path));

	if (created->young.count >= CREATED_GENERATION) {
		free(created->old.slots);
		created->old = created->young;
		created->young = (struct path_set){ 0 };
	}
	set_add(&created->young, &file);
}

static void created_remove(struct created *created, const char *path)
{
	struct fingerprint file;

	if (!fingerprint_if_listed(created, path, &file))
		return;
	set_remove(&created->young, &file);
	set_remove(&created->old, &file);
}

static void move_free(struct folder_move *move)
{
	free(move->from);
	free(move->to);
}

static void move_add(struct created *created, const char *from, const char *to)
{
	if (created->move_count == CREATED_MOVES)
		move_free(&created->moves[--created->move_count]);
	memmove(created->moves + 1, created->moves,
		created->move_count++ * sizeof(*created->moves));
	created->moves[0] = (struct folder_move){ xstrdup(from), xstrdup(to) };
}

static void rename_follow(struct created *created, const struct event *event)
{
	const char *from = event->file.from, *to = event->file.path;

	if (created_has(created, from)) {
		created_remove(created, from);
		created_add(created, to);
		return;
	}
	created_remove(created, to);
	if (from && event->file.directory != FLAG_FALSE &&
	    (created->young.count | created->old.count))
		move_add(created, from, to);
}

void created_follow(struct created *created, const struct event *event)
{
	const char *change = event->file.change;

	if (!event->file.path)
		return;
	if (event->kind == KIND_OPEN) {
		if (event->file.access == ACCESS_WRITE && event->file.created != FLAG_FALSE)
			created_add(created, event->file.path);
	} else if (event->kind == KIND_DELETE) {
		created_remove(created, event->file.path);
	} else if (event->kind == KIND_RENAME) {
		rename_follow(created, event);
	} else if (streq(change, "symlink") || streq(change, "mknod") ||
		   (streq(change, "link") && created_has(created, event->file.from))) {
		created_add(created, event->file.path);
	}
}

void created_follow_names(struct created *created, const struct event *event)
{
	if (event->kind != KIND_OPEN || event->file.created != FLAG_TRUE)
		return;
	STRLIST_EACH(name, event->file.names)
		created_add(created, name);
}

void created_free(struct created *created)
{
	free(created->young.slots);
	free(created->old.slots);
	for (size_t i = 0; i < created->move_count; i++)
		move_free(&created->moves[i]);
}

static int fingerprint_order(const void *a, const void *b)
{
	const struct fingerprint *left = a, *right = b;

	if (left->hash != right->hash)
		return left->hash < right->hash ? -1 : 1;
	return memcmp(left->digest, right->digest, sizeof(left->digest));
}

/* Sorted, each hash as its distance from the last, so that equal sets are equal bytes. */
static void set_save(const struct path_set *set, struct buf *out)
{
	AUTO(free) struct fingerprint *sorted = xalloc((set->count + 1) * sizeof(*sorted));
	uint64_t last = 0;
	size_t count = 0;

	for (size_t i = 0; i < set->size; i++)
		if (set->slots[i].hash)
			sorted[count++] = set->slots[i];
	qsort(sorted, count, sizeof(*sorted), fingerprint_order);
	buf_add_varint(out, count);
	for (size_t i = 0; i < count; i++) {
		buf_add_varint(out, sorted[i].hash - last);
		fingerprint_save_digest(&sorted[i], out);
		last = sorted[i].hash;
	}
}

static void set_load(struct path_set *set, struct cursor *in, int version)
{
	struct fingerprint file = { 0 };

	for (size_t left = load_count(in, CREATED_GENERATION); left && !in->bad; left--) {
		file = fingerprint_load(file.hash + cursor_varint(in), in, version);
		if (file.hash)
			set_add(set, &file);
	}
}

void created_save(const struct created *created, struct buf *out)
{
	set_save(&created->young, out);
	set_save(&created->old, out);
	buf_add_varint(out, created->move_count);
	for (size_t i = created->move_count; i-- > 0;) {
		save_str(out, created->moves[i].from);
		save_str(out, created->moves[i].to);
	}
}

void created_load(struct created *created, struct cursor *in, int version)
{
	set_load(&created->young, in, version);
	set_load(&created->old, in, version);
	for (size_t left = load_count(in, CREATED_MOVES); left; left--) {
		const char *from = load_str(in);

		move_add(created, from, load_str(in));
	}
}
