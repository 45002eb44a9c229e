#include "journal/outbox.h"

#include <stdarg.h>
#include <stdio.h>

void outbox_add(struct outbox *outbox, const struct event *event)
{
	AUTO(buf_free) struct buf packed = { 0 };

	event_pack(&packed, event);
	pthread_mutex_lock(&outbox->lock);
	buf_add_blob(&outbox->packed, packed.data, packed.len);
	pthread_mutex_unlock(&outbox->lock);
}

void outbox_add_loss(struct outbox *outbox, const char *fmt, ...)
{
	struct error reason;
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason.text, sizeof(reason.text), fmt, args);
	va_end(args);
	outbox_add(outbox,
		   &(struct event){ .kind = KIND_GAP, .op = OP_LOST, .reason = reason.text });
}

bool outbox_take(struct outbox *outbox, struct arena *arena, struct event *event)
{
	struct cursor copy = { 0 };

	pthread_mutex_lock(&outbox->lock);
	if (outbox->taken < outbox->packed.len) {
		struct cursor in = cursor_over(outbox->packed.data + outbox->taken,
					       outbox->packed.len - outbox->taken);
		size_t len = 0;
		const void *packed = cursor_blob(&in, &len);

		copy = cursor_over(memcpy(arena_alloc(arena, len), packed, len), len);
		outbox->taken = outbox->packed.len - cursor_left(&in);
	} else {
		buf_free(&outbox->packed);
		outbox->taken = 0;
	}
	pthread_mutex_unlock(&outbox->lock);
	*event = (struct event){ 0 };
	return copy.at && event_unpack(arena, &copy, event) == 0;
}
