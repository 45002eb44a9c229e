/*
 * The one way into the journal: it numbers an event, has the engine decide on it, and appends it,
 * so that the journal's order is the order of scoring. It also chooses when to flush, sync and
 * start a new segment, and it keeps the time that records are given.
 *
 * Space in the kernel's ring is given back only once the records read from it are flushed, so a
 * collector that is killed loses nothing: the next one reads them again.
 */
#pragma once

#include <limits.h>

#include "collector/loop.h"
#include "collector/tracer/tracer.h"
#include "journal/writer.h"
#include "rules/engine/engine.h"

#define ID_PREFIX_DIGITS 16

struct recorder {
	struct engine *engine;
	struct tracer *tracer;
	struct loop *loop;

	struct journal *journal;
	char prefix[ID_PREFIX_DIGITS + 1];
	char host[HOST_NAME_MAX + 1];
	int64_t seq, flushed, durable; /* of the last record that is each of these */
	int64_t wanted; /* the seq that somebody waits to see durable */
	uint64_t released; /* the position in the ring that was last given back */
	int64_t flush_due, sync_due, maintain_due; /* monotonic; 0 if there is no need */
	bool syncing;
	struct buf checkpoint; /* for a segment that is yet to be started */
	int rotation_tries;

	bool failing; /* the journal cannot be written, for the reason in failure */
	struct error failure;
	struct error loss; /* empty unless the journal was deleted under this collector */
	bool changed; /* failing has changed, or a wanted record is durable; the loop clears this */

	int64_t time; /* of the last record */
	int64_t ring_time; /* while the ring is read, the time of its record; else 0 */
	int64_t epoch; /* the records' time at which the monotonic clock was zero */
	int64_t ahead; /* of the wall clock, after that was set back */

	uint64_t kinds[KIND_COUNT], actions[ACTION_COUNT];
};

/* Set engine, tracer and loop first. settings is the "journal" section. */
int recorder_open(struct recorder *recorder, const char *state, const struct yaml *settings,
		  struct error *err);
/* Starts a segment with the engine's state. A full disk only makes the recorder failing. */
int recorder_start(struct recorder *recorder, struct error *err);
/* Writes a seal as the last record, if there have been any. */
void recorder_close(struct recorder *recorder);

/*
 * The time of records follows the wall clock forwards. If that is set back, it runs on ahead of it,
 * so that requests still time out and risk still decays, until recorder_clock_reset().
 */
int64_t recorder_now(const struct recorder *recorder);
void recorder_clock_update(struct recorder *recorder);
/* Only while the engine has no sandbox. */
void recorder_clock_reset(struct recorder *recorder);

/* Fills in seq, time, host, the decision, and id, which points into the array that is given. */
void recorder_write(struct recorder *recorder, struct event *event, char id[EVENT_ID_SIZE],
		    struct decision *decision);
/* For a record whose id and decision nobody needs. */
void recorder_note(struct recorder *recorder, struct event *event);
/* Says what is lost or unwatched, in the log and in a gap record. sandbox may be NULL. */
void recorder_gap(struct recorder *recorder, const struct sandbox_info *sandbox,
		  const char *reason);

/* After this, readers see all records, unless the journal is failing. */
void recorder_flush(struct recorder *recorder);
/* Flushes and starts a sync; returns the seq that durable will reach. */
int64_t recorder_commit(struct recorder *recorder);
/* Between records only. Does what is due; returns the monotonic time to call again at. */
int64_t recorder_poll(struct recorder *recorder, int64_t now);
/* If the journal was deleted or replaced, it begins a new one, says so, and returns true. */
bool recorder_mend(struct recorder *recorder);
