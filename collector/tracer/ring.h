/*
 * A reader of the kernel's ring buffer. Unlike libbpf's it keeps reading apart from releasing, so
 * that what a killed collector had read but not journalled is still there for the next one, and it
 * can stop at a position.
 */
#pragma once

#include "common/base/util.h"

struct ring_map {
	uint64_t *released;
	const uint64_t *produced;
	const uint8_t *data;
	size_t size, mapped;
};

struct ring {
	struct ring_map records, wakeups;
	int wakeup_fd;
	uint64_t consumed;
	uint64_t in_use; /* where the record that was handed out last begins, or UINT64_MAX */
};

int ring_open(struct ring *ring, int records_fd, size_t size, int wakeup_fd);
void ring_close(struct ring *ring);

static inline uint64_t ring_produced(const struct ring *ring)
{
	return __atomic_load_n(ring->records.produced, __ATOMIC_ACQUIRE);
}

/* The next record if it starts before until, which must not be beyond ring_produced(). */
const void *ring_next(struct ring *ring, uint64_t until, size_t *len);
void ring_release(struct ring *ring, uint64_t position);
/* Removes the wake-ups for records that have been read, so that wakeup_fd is quiet again. */
void ring_clear_wakeups(struct ring *ring);
