/*
 * Puts records that came in any order back into the order in which they were written: each host's
 * by seq, and the hosts' together by time. The caller chooses the bytes that stand for a record.
 * Beyond SORTER_MEMORY they wait in a temporary file, and only 48 bytes of each stay in memory.
 */
#pragma once

#include <stdio.h>

#include "common/record/event.h"

#define SORTER_MEMORY (16 << 20)

/* It starts out zeroed. */
struct sorter {
	struct sorter_entry *entries;
	size_t count, taken;
	struct buf newest; /* the bytes that are not in the file */
	FILE *file;
	int64_t file_size;
	int64_t conflicts; /* pairs with the same host and seq, but not the same fingerprint */
};

/* Records with the same host, seq and fingerprint are repeats, and come out once. */
int sorter_add(struct sorter *sorter, const struct event *event, uint64_t fingerprint,
	       const struct buf *bytes, struct error *err);
/* Ends the adding. */
void sorter_sort(struct sorter *sorter);
/* Replaces bytes with the next record's, and returns 1. At 0 the sorter is empty again. */
int sorter_next(struct sorter *sorter, struct buf *bytes, struct error *err);
void sorter_free(struct sorter *sorter);
