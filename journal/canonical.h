/*
 * What a record says, as bytes that are the same whether it comes from the journal or back from a
 * sink. They leave out the policy, which is never exported; a prompt, which most sinks do not get;
 * and the order of the members of JSON objects, which a SIEM may change. docs/journal.md specifies
 * them; seals sign them.
 */
#pragma once

#include "common/record/event.h"
#include "journal/record_hash.h"

#define CANONICAL_PARTS 64

/* It starts out zeroed, and is for one thread. */
struct canonical {
	struct buf bytes;
	struct record_hash hash;
	struct {
		uint64_t stamp;
		uint8_t hash[HASH_SIZE];
	} parts[CANONICAL_PARTS]; /* recent sandboxes and processes, which most records repeat */
};

/* The result lasts until the next call. No record's bytes are the start of another's. */
const struct buf *canonical_bytes(struct canonical *canonical, const struct event *event);
void canonical_free(struct canonical *canonical);
