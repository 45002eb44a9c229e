#include "rules/engine/created.h"

#include <limits.h>

#include "rules/engine/stored.h"

/* Where the hash is, or the empty slot where it belongs. */
static uint64_t *set_slot(const struct hash_set *set, uint64_t hash)
{
	size_t at = hash & (set->size - 1);

	while (set->slots[at] && set->slots[at] != hash)
		at = (at + 1) & (set->size - 1);
	return &set->slots[at];
}

static bool set_has(const struct hash_set *set, uint64_t hash)
{
	return set->count && *set_slot(set, hash);
}

static void set_grow(struct hash_set *set)
{
	struct hash_set small = *set;

	set->size = MAX(2 * small.size, (size_t)16);
	set->slots = xalloc(set->size * sizeof(*set->slots));
	for (size_t i = 0; i < small.size; i++)
		if (small.slots[i])
			*set_slot(set, small.slots[i]) = small.slots[i];
	free(small.slots);
}

static void set_add(struct hash_set *set, uint64_t hash)
{
	uint64_t *slot;

	if (2 * set->count >= set->size)
		set_grow(set);
	slot = set_slot(set, hash);
	set->count += !*slot;
	*slot = hash;
}

static void set_remove(struct hash_set *set, uint64_t hash)
{
	size_t at;

	if (!set_has(set, hash))
		return;
	at = (size_t)(set_slot(set, hash) - set->slots);
	set->slots[at] = 0;
	set->count--;
	/* Those that probed past the hole are placed again. */
	while (set->slots[at = (at + 1) & (set->size - 1)]) {
		uint64_t displaced = set->slots[at];

		set->slots[at] = 0;
		*set_slot(set, displaced) = displaced;
	}
}

static uint64_t path_hash(const char *path)
{
	uint64_t hash = hash_bytes(path, strlen(path), 0);

	return hash ? hash : 1;
}

static bool created_has_now(const struct created *created, const char *path)
{
	uint64_t hash = path_hash(path);

	return set_has(&created->young, hash) || set_has(&created->old, hash);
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
	if (created->young.count >= CREATED_GENERATION) {
		free(created->old.slots);
		created->old = created->young;
		created->young = (struct hash_set){ 0 };
	}
	set_add(&created->young, path_hash(path));
}

static void created_remove(struct created *created, const char *path)
{
	uint64_t hash = path_hash(path);

	set_remove(&created->young, hash);
	set_remove(&created->old, hash);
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

void created_free(struct created *created)
{
	free(created->young.slots);
	free(created->old.slots);
	for (size_t i = 0; i < created->move_count; i++)
		move_free(&created->moves[i]);
}

static int hash_order(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

/* Sorted, each as its distance from the last, so that equal sets are equal bytes. */
static void set_save(const struct hash_set *set, struct buf *out)
{
	AUTO(free) uint64_t *sorted = xalloc((set->count + 1) * sizeof(*sorted));
	size_t count = 0;

	for (size_t i = 0; i < set->size; i++)
		if (set->slots[i])
			sorted[count++] = set->slots[i];
	qsort(sorted, count, sizeof(*sorted), hash_order);
	buf_add_varint(out, count);
	for (size_t i = 0; i < count; i++)
		buf_add_varint(out, sorted[i] - (i ? sorted[i - 1] : 0));
}

static void set_load(struct hash_set *set, struct cursor *in)
{
	uint64_t hash = 0;

	for (size_t left = load_count(in, CREATED_GENERATION); left && !in->bad; left--) {
		hash += cursor_varint(in);
		if (hash)
			set_add(set, hash);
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

void created_load(struct created *created, struct cursor *in)
{
	set_load(&created->young, in);
	set_load(&created->old, in);
	for (size_t left = load_count(in, CREATED_MOVES); left; left--) {
		const char *from = load_str(in);

		move_add(created, from, load_str(in));
	}
}
