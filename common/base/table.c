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

void *table_put(struct table *table, const void *key, size_t len, void *value)
{
	uint64_t hash = key_hash(key, len);
	struct table_entry **link, *entry;

	if (table->count >= table->size)
		table_resize(table, table->size ? table->size * 2 : 8);
	link = table_link(table, key, len, hash);
	if (*link) {
		void *old = (*link)->value;

		(*link)->value = value;
		return old;
	}
	entry = xalloc(sizeof(*entry) + len + 1);
	entry->older = table->newest;
	entry->hash = hash;
	entry->value = value;
	entry->key_len = len;
	if (len)
		memcpy(entry->key, key, len);
	*link = entry;
	*(table->newest ? &table->newest->newer : &table->oldest) = entry;
	table->newest = entry;
	table->count++;
	return NULL;
}

void *table_remove(struct table *table, const void *key, size_t len)
{
	struct table_entry **link, *entry;
	void *value;

	if (!table->count)
		return NULL;
	link = table_link(table, key, len, key_hash(key, len));
	entry = *link;
	if (!entry)
		return NULL;
	*link = entry->chain;
	*(entry->older ? &entry->older->newer : &table->oldest) = entry->newer;
	*(entry->newer ? &entry->newer->older : &table->newest) = entry->older;
	value = entry->value;
	free(entry);
	table->count--;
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
