#include "journal/notices.h"

#include <stdarg.h>
#include <stdio.h>

void notices_add(struct notices *notices, const struct event *event)
{
	AUTO(buf_free) struct buf packed = { 0 };

	event_pack(&packed, event);
	pthread_mutex_lock(&notices->lock);
	buf_add_blob(&notices->packed, packed.data, packed.len);
	pthread_mutex_unlock(&notices->lock);
}

void notices_add_loss(struct notices *notices, const char *fmt, ...)
{
	struct error reason;
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason.text, sizeof(reason.text), fmt, args);
	va_end(args);
	notices_add(notices,
		    &(struct event){ .kind = KIND_GAP, .op = OP_LOST, .reason = reason.text });
}

bool notices_take(struct notices *notices, struct arena *arena, struct event *event)
{
	struct cursor copy = { 0 };

	pthread_mutex_lock(&notices->lock);
	if (notices->taken < notices->packed.len) {
		struct cursor in = cursor_over(notices->packed.data + notices->taken,
					       notices->packed.len - notices->taken);
		size_t len = 0;
		const void *packed = cursor_blob(&in, &len);

		copy = cursor_over(memcpy(arena_alloc(arena, len), packed, len), len);
		notices->taken = notices->packed.len - cursor_left(&in);
	} else {
		buf_free(&notices->packed);
		notices->taken = 0;
	}
	pthread_mutex_unlock(&notices->lock);
	*event = (struct event){ 0 };
	return copy.at && event_unpack(arena, &copy, event) == 0;
}
