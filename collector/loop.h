/*
 * Descriptors and their handlers, over epoll. A handler may add and remove any of them, and may be
 * called when there is nothing to do, so it must not block.
 */
#pragma once

#include <sys/epoll.h>

#include "common/base/util.h"

#define LOOP_BATCH 64

typedef void loop_handler(void *context, uint32_t events);

struct loop {
	int epoll_fd;
	struct loop_slot *slots; /* by descriptor */
	size_t slot_count;
	struct epoll_event ready[LOOP_BATCH];
	int ready_count;
	int64_t woke; /* monotonic */
	int64_t longest_turn; /* from a wake-up to the next wait, for which every gated call waits
			       */
};

int loop_init(struct loop *loop);
void loop_free(struct loop *loop);
/* Adds the descriptor, or changes what it is watched for. handler may be NULL: it only wakes. */
void loop_watch(struct loop *loop, int fd, uint32_t events, loop_handler *handler, void *context);
void loop_forget(struct loop *loop, int fd);
/* Sleeps for at most timeout_ns; loop_dispatch() then calls the handlers. */
void loop_wait(struct loop *loop, int64_t timeout_ns);
void loop_dispatch(struct loop *loop);
