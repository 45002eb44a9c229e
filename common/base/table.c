#include "common/base/table.h"

#include <sys/auxv.h>

/* Seeded anew in each process, so that a sandbox cannot choose keys that collide. */
static uint64_t key_hash(const void *key, size_t len)
{
	static uint64_t seed;
	uint64_t known = __atomic_load_n(&seed, __ATOMIC_RELAXED);

	if (!known) {
		known = hash_bytes((const void *)getauxval(AT_RANDOM), 16, 0) | 1;
		__atomic_store_n(&seed, known, __ATOMIC_RELAXED);
	}
	return hash_bytes(key, len, known);
}

static struct table_entry **table_link(const struct table *table, const void *key, size_t len,
				       uint64_t hash)
{
	struct table_entry **link = &table->buckets[hash & (table->size - 1)];

	while (*link && ((*link)->hash != hash || (*link)->key_len != len ||
			 (len && memcmp((*link)->key, key, len) != 0)))
		link = &(*link)->chain;
	return link;
}

static void table_resize(struct table *table, size_t size)
{
	free(table->buckets);
	table->buckets = xalloc(size * sizeof(struct table_entry *));
	table->size = size;
	for (struct table_entry *entry = table->oldest; entry; entry = entry->newer) {
		struct table_entry **bucket = &table->buckets[entry->hash & (size - 1)];

		entry->chain = *bucket;
		*bucket = entry;
	}
}

void *table_get(const struct table *table, const void *key, size_t len)
{
	const struct table_entry *entry;

	if (!table->count)
		return NULL;
	entry = *table_link(table, key, len, key_hash(key, len));
	return entry ? entry->value : NULL;
}

/* Where the key's entry is or belongs, in a table that has room for one more. */
static struct table_entry **table_place(struct table *table, const void *key, size_t len,
					uint64_t hash)
{
	if (table->count >= table->size)
		table_resize(table, table->size ? table->size * 2 : 8);
	return table_link(table, key, len, hash);
}

static void entry_attach(struct table *table, struct table_entry **link, struct table_entry *entry)
{
	entry->chain = entry->newer = NULL;
	entry->older = table->newest;
	*link = entry;
	*(table->newest ? &table->newest->newer : &table->oldest) = entry;
	table->newest = entry;
	table->count++;
}

static void entry_detach(struct table *table, struct table_entry *entry)
{
	struct table_entry **link = &table->buckets[entry->hash & (table->size - 1)];

	while (*link != entry)
		link = &(*link)->chain;
	*link = entry->chain;
	*(entry->older ? &entry->older->newer : &table->oldest) = entry->newer;
	*(entry->newer ? &entry->newer->older : &table->newest) = entry->older;
	table->count--;
}

void *table_put(struct table *table, const void *key, size_t len, void *value)
{
	uint64_t hash = key_hash(key, len);
	struct table_entry **link = table_place(table, key, len, hash), *entry;

	if (*link) {
		void *old = (*link)->value;

		(*link)->value = value;
		return old;
	}
	entry = xalloc(sizeof(*entry) + len + 1);
	entry->hash = hash;
	entry->value = value;
	entry->key_len = len;
	if (len)
		memcpy(entry->key, key, len);
	entry_attach(table, link, entry);
	return NULL;
}

bool table_move(struct table *to, struct table *from, struct table_entry *entry)
{
	struct table_entry **link = table_place(to, entry->key, entry->key_len, entry->hash);

	if (*link)
		return false;
	entry_detach(from, entry);
	entry_attach(to, link, entry);
	return true;
}

void *table_remove(struct table *table, const void *key, size_t len)
{
	struct table_entry *entry;
	void *value;

	if (!table->count)
		return NULL;
	entry = *table_link(table, key, len, key_hash(key, len));
	if (!entry)
		return NULL;
	entry_detach(table, entry);
	value = entry->value;
	free(entry);
	if (table->size > 64 && table->count < table->size / 8)
		table_resize(table, table->size / 2);
	return value;
}

void table_free(struct table *table, void (*release)(void *value))
{
	TABLE_EACH(entry, table) {
		if (release)
			release(entry->value);
		free(entry);
	}
	free(table->buckets);
	*table = (struct table){ 0 };
}
