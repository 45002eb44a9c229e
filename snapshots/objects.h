/*
 * The objects of one workspace: pieces of files and of folder listings, found by the id of their
 * content, and kept in packs. The caller holds the lock on the workspace's folder in the store.
 *
 * An object counts as used once it has been put or claimed. That tells a new snapshot how much room
 * it takes, and tells a sweep what to keep.
 */
#pragma once

#include "snapshots/cipher.h"
#include "snapshots/reporter.h"

#define PACK_SUFFIX ".pack"
#define WRITING_NAME "writing.tmp"

struct objects;

/*
 * Reads the packs' indexes; the objects of a pack whose index is damaged are missing. With scratch,
 * new objects are kept in memory and never stored.
 */
int objects_open(int folder_fd, struct cipher *cipher, struct reporter *reporter, bool scratch,
		 struct objects **out);
/* Removes the packs that were written since the last commit. */
void objects_close(struct objects *objects);
DEFINE_AUTO(struct objects *, objects_close)

/* Replaces what out holds. -EBADMSG if it is missing or damaged. */
int objects_get(struct objects *objects, const struct object_id *id, struct buf *out);
/* Stores it, unless a good copy is there. */
int objects_put(struct objects *objects, const void *content, size_t len, struct object_id *id);
/* Marks it as used, without reading it; false if it is missing. */
bool objects_claim(struct objects *objects, const struct object_id *id);
int64_t objects_used_bytes(const struct objects *objects);
/* Makes all that was put durable. */
int objects_commit(struct objects *objects);

/* Whether damage has been met, by this process or an earlier one. */
bool objects_are_suspect(const struct objects *objects);
/* Call it when a snapshot has been stored that relies on no object unread. */
void objects_clear_suspicion(struct objects *objects);

size_t objects_pack_count(const struct objects *objects);
/*
 * Frees the room of unused objects, and merges small packs. Unless thorough, it leaves a pack that
 * is mostly in use. Only objects_close() may follow.
 */
int objects_sweep(struct objects *objects, bool thorough);
