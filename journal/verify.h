/*
 * Checks a journal, one segment or a bundle: every block against the hash chain, every seal
 * against the key, and the ends against the head and against seals that were kept elsewhere.
 */
#pragma once

#include "journal/seal.h"

/* A fault, or a remark on something that could not be checked. They come in the journal's order. */
struct verify_note {
	bool fault;
	const char *file;
	int64_t offset; /* -1 if it is about the whole file */
	int64_t after_seq; /* the last record before the place */
	const char *text; /* one line, with the place */
	const char *id; /* of the record that it is about; may be NULL */
};

struct verify_options {
	/* Public keys, end to end. With none, the key that comes with the input is believed. */
	const uint8_t *keys;
	size_t key_count;
	const struct seal *seals; /* kept elsewhere: each must be in the journal, or have expired */
	size_t seal_count;
	int64_t first_segment, last_segment; /* if set, only these; the ends are then not checked */
	void (*note)(void *context, const struct verify_note *note);
	void (*progress)(void *context, int permille); /* may be NULL */
	void (*seal)(void *context, const struct seal *seal); /* each good one; may be NULL */
	void *context;
};

struct verify_result {
	bool bundle;
	uint8_t journal[JOURNAL_ID_SIZE];
	char key[FINGERPRINT_SIZE]; /* of the newest file; empty if it is not signed */
	int64_t faults, segments, blocks, records, seals, late_seals;
	int64_t first_seq, last_seq;
	int64_t sealed_seq, sealed_time; /* of the last good seal */
	int64_t unsealed; /* records after it */
	int64_t oldest_segment; /* the first that retention has left */
	int64_t seals_matched, seals_expired, seals_foreign; /* of those kept elsewhere */
};

/* How a bundle's manifest names a seal of the journal that it was made from. */
#define SEAL_NAME_SIZE 33
void seal_name(const struct seal *seal, char name[SEAL_NAME_SIZE]);

/* Faults are no error: they are noted and counted. */
int journal_verify(const char *path, const struct verify_options *options,
		   struct verify_result *result, struct error *err);
