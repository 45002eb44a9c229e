/*
 * Reads the kernel's ring in order, and keeps it from overflowing: while the collector is behind,
 * an enforcing sandbox that has used more than its share is frozen until the ring is empty. What
 * is lost all the same, the kernel counts, and it becomes a gap record.
 */
#pragma once

#include "common/base/util.h"

struct collector;

struct intake {
	uint64_t released; /* the position given back to the kernel */
	bool draining;
	bool behind; /* as of the start of this stretch of the ring */
	bool slowed_any;
	uint64_t lost; /* since the start */
};

void intake_start(struct collector *collector);
/* Watches the ring, unless the journal is failing. */
void intake_listen(struct collector *collector);
/* Handles all that has happened up to now; false if there was nothing. Not while failing. */
bool intake_drain(struct collector *collector);
/* The same, failing or not: before a sandbox ends. */
bool intake_drain_always(struct collector *collector);
/* Whether so much of the ring waits for a flush that one is due. */
bool intake_holds_space(const struct collector *collector);
void intake_release(struct collector *collector);
