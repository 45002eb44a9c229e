/*
 * The one way into the journal: numbers an event, has the engine decide on it, and appends it, so
 * that journal order is scoring order. It also chooses when to flush, sync and rotate.
 *
 * Space in the kernel's ring is given back only once the records read from it are flushed, so a
 * collector that is killed loses nothing: the next one reads them again.
 */
#pragma once

#include <limits.h>

#include "journal/writer.h"
#include "rules/engine/engine.h"

#define ID_PREFIX_DIGITS 16

struct collector;

struct recorder {
	struct journal *journal;
	char prefix[ID_PREFIX_DIGITS + 1];
	char host[HOST_NAME_MAX + 1];
	int64_t seq, flushed, durable; /* of the last record that is each of these */
	int64_t wanted; /* the seq that somebody waits to see durable */
	int64_t time; /* of the last record */
	int64_t clock; /* while the ring is read, the time of its record; else 0 */
	int64_t flush_due, sync_due, maintain_due; /* monotonic; 0 if there is no need */
	bool syncing;
	bool failing; /* the journal cannot be written, because of failure */
	struct error failure;
	struct buf path, from; /* of the last call that needed them redacted */
	uint64_t kinds[KIND_COUNT], actions[ACTION_COUNT];
};

/* An event with room for its id. */
struct record {
	struct event event;
	char id[EVENT_ID_SIZE];
};

int recorder_open(struct collector *collector, struct error *err);
/* Opens a segment with the recovered state. */
int recorder_start(struct collector *collector, struct error *err);
void recorder_close(struct collector *collector);

/* The time for a record that has none of its own. */
int64_t recorder_now(const struct recorder *recorder);
/* Fills in id (which points into the id given), seq, time, host and the decision. */
void recorder_write(struct collector *collector, struct event *event, char id[EVENT_ID_SIZE],
		    struct decision *decision);
/* For a record whose id and decision nobody needs. */
void recorder_note(struct collector *collector, struct event *event);

/* After this, readers see all records, unless the journal is failing. */
void recorder_flush(struct collector *collector);
/* Flushes and starts a sync; returns the seq that durable will reach. */
int64_t recorder_commit(struct collector *collector);
/* Between records only. Does what is due; returns the monotonic time to call again at. */
int64_t recorder_poll(struct collector *collector, int64_t now);
