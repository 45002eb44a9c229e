/*
 * Reads records in order from a state folder, its journal folder, one segment, a bundle, or a
 * file of JSON text ("-" is standard input). It needs no collector and writes nothing. A damaged
 * block or a bad line is reported and passed over. Where retention has removed what a reader had
 * not reached, seq jumps. Readers share nothing: each thread may have its own.
 */
#pragma once

#include "journal/query.h"

struct reader;

/* query may be NULL. */
int reader_open(const char *path, const struct reader_query *query, struct reader **out,
		struct error *err);
void reader_close(struct reader *reader);
DEFINE_AUTO(struct reader *, reader_close)

/* An enum reader_item, or a negative errno. The event is the caller's to alter until the next. */
int reader_next(struct reader *reader, struct event **event, struct error *err);
/* After READER_CHECKPOINT, until the next call. */
int reader_checkpoint(struct reader *reader, const void **data, size_t *len, struct error *err);
/* How many records of a journal folder were gone when the reader came to them, so far. */
int64_t reader_missed(const struct reader *reader);
/* Whether it reads a journal folder, which may grow, rather than one file. */
bool reader_follows(const struct reader *reader);
/* Waits until the journal may have grown, or for timeout_ms. */
void reader_wait(struct reader *reader, int timeout_ms);
/* How much of the input is behind, from 0 to 1000; -1 if its size is not known. */
int reader_progress(const struct reader *reader);

/* The oldest and newest seq that a state folder holds; zeroes if none. */
int journal_extent(const char *state, int64_t *first_seq, int64_t *last_seq, struct error *err);
