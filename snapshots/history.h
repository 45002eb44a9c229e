/* Finds a sandbox's snapshots in the store, and describes them to clients. */
#pragma once

#include "snapshots/store.h"

/* One sandbox's snapshots, oldest first. They live in the store's arena. */
struct history {
	const char *sandbox_id;
	struct snapshot *snapshots;
	size_t count;
	size_t unreadable; /* how many more could not be opened */
	struct error problem; /* of the first of those */
};

/* By id, by name (the latest sandbox that had it), or by the start of an id. */
int history_find_sandbox(struct store *store, const char *word, int64_t caller, const char **id,
			 struct error *err);
/* The newest of the sandbox's snapshots that can be opened; false if there is none. */
bool history_newest(struct store *store, const char *sandbox_id, struct snapshot *out);
void history_load(struct store *store, const char *sandbox_id, struct history *out);

/* What undo restores unless it is told otherwise; NULL for an empty history. */
const struct snapshot *history_default(const struct history *history);
/* By its id, or the start of it. */
int history_choose(struct store *store, const struct history *history, const char *word,
		   const struct snapshot **out, struct error *err);

void snapshot_to_json(struct buf *out, const char *key, const struct store *store,
		      const struct snapshot *snapshot, bool is_default);
