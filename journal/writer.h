/*
 * Writes the journal in STATE/journal, for the collector alone. Records gather in a block in
 * memory; a flush writes the block, after which readers see it and it survives the collector's
 * death; a sync makes it survive the machine's. docs/journal.md has the format.
 */
#pragma once

#include "common/base/yaml.h"
#include "common/record/event.h"
#include "journal/block.h"
#include "journal/bundle.h"

struct journal;

/*
 * Sets a torn tail aside, and makes the signing key if there is none. settings is the "journal"
 * section, or NULL. Call journal_rotate() before the first append.
 */
int journal_open(const char *state, const struct yaml *settings, struct journal **out,
		 struct error *err);
/* Lets retention give the bundles that it keeps a checkpoint. Call it before journal_maintain(). */
void journal_set_reducer(struct journal *journal, checkpoint_reducer *reduce);
/* Waits for retention, records the gaps that were not taken, flushes, seals and syncs. */
void journal_close(struct journal *journal);
DEFINE_AUTO(struct journal *, journal_close)

/* Of what is on disk at opening; zeroes for a new journal. */
int64_t journal_last_seq(const struct journal *journal);
struct journal_mark journal_last_mark(const struct journal *journal);

/*
 * The caller numbers records: seq rises by one, and id is "PREFIX-SEQ". It does no I/O. Returns
 * the record as it is stored, which for a seal's has the digest in it (journal/digest.h).
 */
const struct event *journal_append(struct journal *journal, const struct event *event);
bool journal_block_full(const struct journal *journal);
/* On failure nothing is lost and the file stays readable: append more, and flush again. */
int journal_flush(struct journal *journal, struct journal_mark mark, struct error *err);
/* The bytes that failed flushes have left in memory. */
size_t journal_backlog(const struct journal *journal);

/* Syncs what is flushed, on another thread; the descriptor turns readable when that is done. */
void journal_sync_start(struct journal *journal);
int journal_sync_fd(const struct journal *journal);
/* Clears the descriptor; yields the last seq that is durable, or the error of a failed sync. */
int journal_sync_finish(struct journal *journal, int64_t *seq, struct error *err);

/* Whether the segment is large or old enough to end. */
bool journal_segment_full(const struct journal *journal);
/* Whether all that was flushed is sealed and on disk, so that a rotation need not wait for a sync.
 */
bool journal_is_settled(const struct journal *journal);
/* Whether there is one to flush to. If not, only journal_rotate() helps. */
bool journal_has_segment(const struct journal *journal);
/*
 * True if the open segment or the head has been deleted or replaced. The segment is then given up,
 * with the records that it cannot take, and the next rotation makes the folder again.
 */
bool journal_notice_loss(struct journal *journal);
/*
 * After a flush: seals the segment, and opens the next with the engine's state as checkpoint. On
 * failure the old segment, if there is one, goes on.
 */
int journal_rotate(struct journal *journal, const void *checkpoint, size_t len, struct error *err);
/* Signs everything flushed, if any of it is unsealed; the seal becomes a notice. */
int journal_seal(struct journal *journal, struct error *err);
/* Seals when that is due, and applies retention on another thread. Call it about once a second. */
void journal_maintain(struct journal *journal);

/*
 * The next thing that the journal wants recorded, for the caller to number and append: a seal
 * (heartbeat), a torn tail or records that retention removed (gap). False when there is none.
 */
bool journal_take_notice(struct journal *journal, struct arena *arena, struct event *notice);
