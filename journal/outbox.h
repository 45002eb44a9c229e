/*
 * Records that the journal makes about itself, such as seals and gaps. Only the collector can give
 * a record its id and seq, so they wait here until it takes them. Any thread may add one.
 */
#pragma once

#include <pthread.h>

#include "common/record/event.h"

struct outbox {
	pthread_mutex_t lock;
	struct buf packed;
	size_t taken;
};

#define OUTBOX_INIT ((struct outbox){ .lock = PTHREAD_MUTEX_INITIALIZER })

void outbox_add(struct outbox *outbox, const struct event *event);
/* A gap whose size is not known. */
PRINTF(2, 3) void outbox_add_loss(struct outbox *outbox, const char *fmt, ...);
bool outbox_take(struct outbox *outbox, struct arena *arena, struct event *event);
