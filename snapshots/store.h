/*
 * The store: its key, its folder for each workspace, and the snapshots in those.
 * docs/snapshot-format.md specifies it.
 */
#pragma once

#include "snapshots/tree.h"

#define WORKSPACE_FOLDER_DIGITS 32
#define SANDBOX_ID_MAX 32

/* What a snapshot's file name says, so that it is known without the key. */
struct listing {
	char folder[WORKSPACE_FOLDER_DIGITS + 1];
	char sandbox_id[SANDBOX_ID_MAX + 1];
	char id[SNAPSHOT_ID_DIGITS + 1];
	int64_t time;
};

struct snapshot {
	struct listing listing;
	struct workspace workspace;
	const char *cause, *ref, *series;
	const char *reason; /* NULL if it is complete */
	int64_t files, bytes, hard_linked;
	struct entry root;
};

struct store {
	const char *state;
	struct snapshot_settings settings;
	struct reporter *reporter;
	struct arena arena; /* for the snapshots that are loaded */
	int fd; /* -1 if there is no store */
	const char *key_file;
	struct cipher *cipher; /* NULL until store_load_key() */
	struct listing *listings; /* oldest first */
	size_t count;
	const char *locked_name; /* the workspace folder that store_lock() holds */
	int locked_fd;
};

/* Lists the snapshots. The store must be closed, also after a failure. */
int store_open(struct store *store, const char *state, const struct snapshot_settings *settings,
	       struct reporter *reporter, struct error *err);
void store_close(struct store *store);
int store_list(struct store *store, struct error *err);
/* Makes the store, and a key for it, if there is none yet. */
int store_load_key(struct store *store, struct error *err);

/* The name of the folder for a workspace's snapshots. */
const char *store_folder_of(struct store *store, const struct workspace *workspace);
/* Waits for that folder, making it if need be, and lists the snapshots again. */
int store_lock(struct store *store, const char *folder, bool exclusive, struct error *err);
/* Waits for the snapshots that are being taken now, and lists again. */
int store_await_writers(struct store *store, struct error *err);
/* A folder's descriptor, locked exclusively; -EWOULDBLOCK if it is in use. */
int store_try_lock(struct store *store, const char *folder);

int store_load(struct store *store, const struct listing *listing, struct snapshot *out,
	       struct error *err);
/* Gives the snapshot its id and time, and makes it durable in the locked folder. */
int store_save(struct store *store, struct snapshot *snapshot);
int store_remove(struct store *store, const struct listing *listing);
/* When it is removed for its age; 0 for never. */
int64_t store_expiry(const struct store *store, const struct listing *listing);
