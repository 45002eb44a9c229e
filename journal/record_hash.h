/*
 * A SHA-256 hash of what a record says, which is the same whether the record comes from the journal
 * or back from a sink. It leaves out the policy, which is never exported, and the order of the
 * members of JSON objects, which a SIEM may change. docs/journal.md specifies it; seals sign it.
 */
#pragma once

#include "common/record/event.h"
#include "journal/block.h"

#define HASHED_PARTS 64

/* It starts out zeroed, and is for one thread. */
struct record_hasher {
	struct evp_md_ctx_st *context;
	struct buf bytes;
	struct {
		uint64_t stamp;
		uint8_t hash[HASH_SIZE];
	} parts[HASHED_PARTS]; /* recent sandboxes and processes, which most records repeat */
};

void record_hash(struct record_hasher *hasher, const struct event *event, uint8_t hash[HASH_SIZE]);
void record_hasher_free(struct record_hasher *hasher);
