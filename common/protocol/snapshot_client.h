/*
 * Asks the collector for work on snapshots. The request carries a descriptor, and the collector
 * replies at once. A worker then writes JSON lines to that descriptor: items, lines with
 * "progress", and last a result with "ok", shaped like a control reply. The descriptor is closed
 * once the work's records can be read. The sandbox may have ended.
 *
 *   snapshots {sandbox?}
 *       Items: {id, sandbox, name, workspace, time, cause, ref?, series?, files, bytes, complete,
 *       reason?, expires?, default?}, oldest first. "default" marks the one that undo would take.
 *       Result: unreadable, the number that could not be listed, and the first one's problem.
 *   snapshot {sandbox}
 *       Result: snapshot, like such an item.
 *   diff {sandbox, snapshot?, paths?, patch?, limit?, counts_only?}
 *       Items: {path, change, type, patch?, no_patch?}. Only "patch" has the contents of files.
 *       Result: snapshot, and the counts added, modified and deleted, which leave out git's own
 *       files; git counts those.
 *   undo {sandbox, snapshot?, paths?, dry_run?, limit?, counts_only?}
 *       The same, then an item {path, error} for each failure. The result also has their number,
 *       failed, and saved: the snapshot that takes this undo back.
 *
 * A path or patch that is not UTF-8 comes with path_hex or patch_hex.
 */
#pragma once

#include "common/base/json.h"
#include "common/protocol/message.h"

typedef void snapshot_item_fn(void *context, const cJSON *item);

/*
 * Blocks until the work is done. It asks is_wanted() at least ten times a second, and gives up with
 * -ECANCELED once that says no; an undo or a snapshot is finished all the same. -ECONNREFUSED if no
 * collector runs. is_wanted, on_item and result may be NULL.
 */
int snapshot_ask_while(const char *state, const struct message *message,
		       bool (*is_wanted)(void *context), snapshot_item_fn *on_item, void *context,
		       cJSON **result, struct error *err);
/* The second half of that: reads a worker's lines from fd, which it closes. */
int snapshot_read_answer(int fd, bool (*is_wanted)(void *context), snapshot_item_fn *on_item,
			 void *context, cJSON **result, struct error *err);

/* Writes the member, and KEY_hex beside it if JSON cannot hold these bytes. */
void snapshot_put_bytes(struct buf *json, const char *key, const char *data, size_t len);
/* Appends the bytes that snapshot_put_bytes() was given. */
void snapshot_get_bytes(const cJSON *item, const char *key, struct buf *out);
/* Appends "2 added, 1 modified" for the result of a diff; nothing if only git's own files differ.
 */
void snapshot_describe_counts(struct buf *out, const cJSON *result);
