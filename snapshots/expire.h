/* Keeps the store within its age and its size, by removing the oldest snapshots. */
#pragma once

#include "snapshots/store.h"

/*
 * Never removes the snapshots whose ids are in kept, and removes the first ones of the sandboxes in
 * live_ids last. It passes over workspaces that other processes are using. Each removal is
 * recorded.
 */
void store_expire(struct store *store, struct strlist kept, struct strlist live_ids);
/* Merges the locked workspace's small packs, and drops what no snapshot needs. */
void store_tidy(struct store *store);
