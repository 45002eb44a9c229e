/*
 * The files that one sandbox made, for the CreatedBySandbox field: fingerprints of their paths,
 * in two generations. When the young one is full the old one is forgotten, so the newest
 * CREATED_GENERATION files are always known, and memory stays within 3 MiB.
 */
#pragma once

#include "common/record/event.h"
#include "rules/engine/fingerprint.h"

#define CREATED_GENERATION 32768
#define CREATED_MOVES 16

struct path_set {
	struct fingerprint *slots; /* a hash of 0 marks an empty one */
	size_t size, count;
};

/* A folder's files keep the fingerprints of their old paths, so its latest renames are kept too. */
struct folder_move {
	char *from, *to;
};

struct created {
	struct path_set young, old;
	struct folder_move moves[CREATED_MOVES]; /* the newest first */
	size_t move_count;
};

void created_free(struct created *created);
/* path may be NULL. */
bool created_has(const struct created *created, const char *path);
/* Follows a call that took effect. */
void created_follow(struct created *created, const struct event *event);
/* A file that the call is known to have made counts under its other names too. */
void created_follow_names(struct created *created, const struct event *event);

void created_save(const struct created *created, struct buf *out);
void created_load(struct created *created, struct cursor *in, int version);
