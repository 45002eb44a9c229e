/*
 * The hash of records' canonical bytes: the first half of BLAKE2b-512. Every record passes through
 * it, and where the CPU has no instructions for SHA-256 it takes a third of the time.
 */
#pragma once

#include "common/base/sha256.h"

/* It starts out zeroed, and is ready for the next text after each end. */
struct record_hash {
	struct evp_md_ctx_st *context;
};

void record_hash_add(struct record_hash *hash, const void *data, size_t len);
void record_hash_end(struct record_hash *hash, uint8_t out[HASH_SIZE]);
void record_hash_free(struct record_hash *hash);
