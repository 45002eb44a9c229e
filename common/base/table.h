/*
 * A hash table from byte strings to pointers. It starts out zeroed, copies its keys, never owns
 * its values, and visits entries in the order of insertion, so that walks are repeatable.
 */
#pragma once

#include "common/base/util.h"

struct table_entry {
	struct table_entry *chain, *older, *newer;
	uint64_t hash;
	void *value;
	size_t key_len;
	char key[]; /* NUL-terminated beyond key_len */
};

struct table {
	struct table_entry **buckets, *oldest, *newest;
	size_t count, size;
};

void *table_get(const struct table *table, const void *key, size_t len);
/* Both return the value that was there, or NULL. */
void *table_put(struct table *table, const void *key, size_t len, void *value);
void *table_remove(struct table *table, const void *key, size_t len);
/* Moves an entry without copying its key. Returns false, and leaves it, if `to` has that key. */
bool table_move(struct table *to, struct table *from, struct table_entry *entry);
void table_free(struct table *table, void (*release)(void *value)); /* release may be NULL */

/* table_get(&names, STR_KEY(name)), table_get(&pids, KEY(pid)) */
#define STR_KEY(text) (text), strlen(text)
#define KEY(object) &(object), sizeof(object)

/* The body may remove the entry that it is at, and no other. */
#define TABLE_EACH(entry, table)                                         \
	for (struct table_entry *entry = (table)->oldest, *entry##_next; \
	     entry && (entry##_next = entry->newer, true); entry = entry##_next)
