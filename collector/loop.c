#include "collector/loop.h"

struct loop_slot {
	bool watched;
	uint32_t events;
	loop_handler *handler;
	void *context;
};

int loop_init(struct loop *loop)
{
	*loop = (struct loop){ .epoll_fd = epoll_create1(EPOLL_CLOEXEC) };
	return loop->epoll_fd < 0 ? -errno : 0;
}

void loop_free(struct loop *loop)
{
	close_auto(&loop->epoll_fd);
	free(loop->slots);
}

void loop_watch(struct loop *loop, int fd, uint32_t events, loop_handler *handler, void *context)
{
	struct epoll_event wanted = { .events = events, .data.fd = fd };
	struct loop_slot *slot;

	while (loop->slot_count <= (size_t)fd)
		(void)ARRAY_PUSH(loop->slots, loop->slot_count);
	slot = &loop->slots[fd];
	if ((!slot->watched || slot->events != events) &&
	    epoll_ctl(loop->epoll_fd, slot->watched ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd, &wanted))
		log_line("cannot watch a descriptor: %s", strerror(errno));
	*slot = (struct loop_slot){ true, events, handler, context };
}

void loop_forget(struct loop *loop, int fd)
{
	if (fd < 0 || (size_t)fd >= loop->slot_count || !loop->slots[fd].watched)
		return;
	epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	loop->slots[fd] = (struct loop_slot){ 0 };
	/* The number may be used again before this batch is through. */
	for (int i = 0; i < loop->ready_count; i++)
		if (loop->ready[i].data.fd == fd)
			loop->ready[i].events = 0;
}

void loop_wait(struct loop *loop, int64_t timeout_ns)
{
	struct timespec timeout = { MAX(timeout_ns, 0) / NS_PER_SEC,
				    MAX(timeout_ns, 0) % NS_PER_SEC };
	int count;

	if (loop->woke)
		loop->longest_turn = MAX(loop->longest_turn, clock_monotonic_ns() - loop->woke);
	count = epoll_pwait2(loop->epoll_fd, loop->ready, LOOP_BATCH, &timeout, NULL);
	loop->woke = clock_monotonic_ns();
	loop->ready_count = MAX(count, 0);
}

void loop_dispatch(struct loop *loop)
{
	for (int i = 0; i < loop->ready_count; i++) {
		struct loop_slot slot = loop->slots[loop->ready[i].data.fd];

		if (loop->ready[i].events && slot.handler)
			slot.handler(slot.context, loop->ready[i].events);
	}
	loop->ready_count = 0;
}
