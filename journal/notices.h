/* Records that the journal wants written, queued for the collector to number. Any thread may add.
 */
#pragma once

#include <pthread.h>

#include "common/event.h"

struct notices {
	pthread_mutex_t lock;
	struct buf packed;
	size_t taken;
};

#define NOTICES_INIT ((struct notices){ .lock = PTHREAD_MUTEX_INITIALIZER })

void notices_add(struct notices *notices, const struct event *event);
/* A gap whose size is not known. */
PRINTF(2, 3) void notices_add_loss(struct notices *notices, const char *fmt, ...);
bool notices_take(struct notices *notices, struct arena *arena, struct event *event);
