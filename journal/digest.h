/*
 * A seal signs the journal's compressed blocks, which a sink never gets. So each seal's record also
 * carries a signed digest of the records since the last such record, by which a sink's copy can be
 * checked without the journal. docs/journal.md specifies it.
 */
#pragma once

#include "journal/canonical.h"
#include "journal/seal.h"

/* Routine reads have a part of their own, so that a copy without them can be checked too. */
enum digest_part_index {
	DIGEST_OTHERS,
	DIGEST_READS,
	DIGEST_PARTS,
};

struct digest_part {
	int64_t count;
	/* These two prove nothing. They tell which record it was, if only one is wrong. */
	uint64_t sum, weighted_sum;
	uint8_t hash[HASH_SIZE]; /* of the records' canonical bytes, in order */
};

struct digest {
	int64_t first_seq, last_seq;
	struct digest_part parts[DIGEST_PARTS];
};

/* It starts out zeroed. */
struct digester {
	struct digest digest;
	struct record_hash hashes[DIGEST_PARTS];
	struct record_start {
		size_t len;
		uint8_t bytes[UINT8_MAX];
	} previous[DIGEST_PARTS]; /* of each part's last record */
};

void digester_add(struct digester *digester, int64_t seq, bool routine_read, const void *bytes,
		  size_t len);
/* Yields the digest of what was added, and frees and zeroes the digester. */
struct digest digester_finish(struct digester *digester);

/* The seq of the one record that was changed, added or removed; 0 if no single one explains it. */
int64_t digest_find_difference(const struct digest *sealed, const struct digest *found);

/*
 * Takes the digest out of a seal's record, which is then as it was hashed. -ENOENT if the record
 * has none, and -EKEYREJECTED if none of the keys, which lie end to end, has signed it.
 */
int digest_extract(struct arena *arena, struct event *event, const struct buf *keys,
		   struct digest *digest);

/* The writer's side. It starts out zeroed. */
struct digest_writer {
	struct canonical canonical;
	struct digester digester;
	struct event seal;
	struct buf detail;
};

/* Takes in what an earlier collector wrote after its last seal's record. */
void digest_writer_resume(struct digest_writer *writer, const char *folder, int64_t last_segment);
/* Returns what to store: the record, or a copy of a seal's record with the digest in its detail. */
const struct event *digest_writer_pass(struct digest_writer *writer, const struct signing_key *key,
				       const struct event *event);
void digest_writer_free(struct digest_writer *writer);
