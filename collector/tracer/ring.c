#include "collector/tracer/ring.h"

#include <linux/bpf.h>
#include <sys/mman.h>
#include <time.h>

#include "bpf-progs/shared.h"

#define SPINS 2000
#define NAP_NS 20000
#define WAKEUP_BYTES (BPF_RINGBUF_HDR_SZ + sizeof(uint64_t))

/* The kernel lays the data out twice in a row; of the second copy one record is enough. */
static int ring_map_open(struct ring_map *map, int fd, size_t size, size_t longest)
{
	size_t page = getpagesize();
	size_t mapped = page + size + MIN(size, (longest / page + 2) * page);
	void *released = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (released == MAP_FAILED)
		return -errno;
	map->released = released;

	void *produced = mmap(NULL, mapped, PROT_READ, MAP_SHARED, fd, (off_t)page);

	if (produced == MAP_FAILED)
		return -errno;
	map->produced = produced;
	map->data = (const uint8_t *)produced + page;
	map->size = size;
	map->mapped = mapped;
	return 0;
}

static void ring_map_close(struct ring_map *map)
{
	if (map->released)
		munmap(map->released, getpagesize());
	if (map->produced)
		munmap((void *)map->produced, map->mapped);
}

int ring_open(struct ring *ring, int records_fd, size_t size, int wakeup_fd)
{
	int err = ring_map_open(&ring->records, records_fd, size, RECORD_BYTES);

	if (!err)
		err = ring_map_open(&ring->wakeups, wakeup_fd, getpagesize(), WAKEUP_BYTES);
	if (err)
		return err;
	ring->wakeup_fd = wakeup_fd;
	ring->consumed = *ring->records.released;
	ring->in_use = UINT64_MAX;
	return 0;
}

void ring_close(struct ring *ring)
{
	ring_map_close(&ring->records);
	ring_map_close(&ring->wakeups);
}

static const uint32_t *ring_head(const struct ring_map *map, uint64_t position)
{
	return (const uint32_t *)(map->data + (position & (map->size - 1)));
}

/* The writer may have been preempted by us, so spinning alone would never end. */
static uint32_t head_wait(const uint32_t *head)
{
	for (int tries = 0;; tries = MIN(tries + 1, SPINS)) {
		uint32_t word = __atomic_load_n(head, __ATOMIC_ACQUIRE);

		if (!(word & BPF_RINGBUF_BUSY_BIT))
			return word;
		if (tries == SPINS)
			nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
	}
}

const void *ring_next(struct ring *ring, uint64_t until, size_t *len)
{
	while (ring->consumed < until) {
		const uint32_t *head = ring_head(&ring->records, ring->consumed);
		uint32_t word = head_wait(head);

		*len = word & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;
		ring->in_use = ring->consumed;
		ring->consumed += BPF_RINGBUF_HDR_SZ + ((*len + 7) & ~(size_t)7);
		if (!(word & BPF_RINGBUF_DISCARD_BIT))
			return (const uint8_t *)head + BPF_RINGBUF_HDR_SZ;
	}
	ring->in_use = UINT64_MAX;
	return NULL;
}

void ring_release(struct ring *ring, uint64_t position)
{
	position = MIN(position, MIN(ring->consumed, ring->in_use));
	if (position > *ring->records.released)
		__atomic_store_n(ring->records.released, position, __ATOMIC_RELEASE);
}

static void wakeups_consume(struct ring *ring, uint64_t end)
{
	uint64_t at = *ring->wakeups.released;

	for (; at < end; at += WAKEUP_BYTES) {
		const uint32_t *head = ring_head(&ring->wakeups, at);
		uint64_t position;

		head_wait(head);
		memcpy(&position, (const uint8_t *)head + BPF_RINGBUF_HDR_SZ, sizeof(position));
		if (position > ring->consumed)
			break;
	}
	__atomic_store_n(ring->wakeups.released, at, __ATOMIC_SEQ_CST);
}

/*
 * A wake-up that found its ring full was dropped. So if that ring is well filled, its last entry
 * stays until all records have been read.
 */
void ring_clear_wakeups(struct ring *ring)
{
	uint64_t end = __atomic_load_n(ring->wakeups.produced, __ATOMIC_ACQUIRE);

	if (end - *ring->wakeups.released > ring->wakeups.size / 2) {
		wakeups_consume(ring, end - WAKEUP_BYTES);
		if (ring_produced(ring) > ring->consumed)
			return;
	}
	wakeups_consume(ring, end);
}
