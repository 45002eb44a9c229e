#include "dashboards/console/stream.h"

#include <poll.h>

#include "common/base/text.h"
#include "dashboards/console/guard.h"
#include "dashboards/console/selection.h"

#define BATCH_BYTES (64 << 10)
#define WAIT_MS 250
#define TOKEN_CHECK_NS NS_PER_SEC
#define KEEPALIVE_NS (15 * NS_PER_SEC)

struct stream {
	struct console *console;
	char *secret;
	int socket;
	struct selection selection;
	struct follower follower;
	struct cancel cancel;
	struct buf pending;
	size_t sent;
	int64_t checked;
};

static bool stream_allowed(void *context)
{
	struct stream *stream = context;
	int64_t now = clock_monotonic_ns();
	struct token token;

	if (!client_waits(stream->console, stream->socket))
		return false;
	if (now - stream->checked < TOKEN_CHECK_NS)
		return true;
	stream->checked = now;
	return guard_find_token(stream->console, stream->secret, &token);
}

static int stream_gather(struct stream *stream)
{
	struct buf *out = &stream->pending;
	struct event *event;
	struct error err;
	int got = 0;

	while (out->len < BATCH_BYTES &&
	       (got = follower_next(&stream->follower, &event, &err)) > 0) {
		if (!selection_matches(&stream->selection, event))
			continue;
		buf_truncate(&stream->selection.scratch, 0);
		event_to_json(&stream->selection.scratch, event);
		buf_printf(out, "id: %lld\ndata: %s\n\n", (long long)event->seq,
			   stream->selection.scratch.data);
	}
	return MIN(got, 0);
}

/* Waits until there is something to send; false if the stream is over. */
static bool stream_fill(struct stream *stream)
{
	int64_t quiet_since = clock_monotonic_ns();

	stream->sent = 0;
	buf_truncate(&stream->pending, 0);
	while (stream_allowed(stream) && !stream_gather(stream)) {
		if (clock_monotonic_ns() - quiet_since > KEEPALIVE_NS)
			buf_add_str(&stream->pending, ": alive\n\n");
		if (stream->pending.len)
			return true;
		if (stream->follower.reader)
			reader_wait(stream->follower.reader, WAIT_MS);
		else
			poll(NULL, 0, WAIT_MS);
	}
	return false;
}

static ssize_t stream_read(void *context, UNUSED uint64_t position, char *out, size_t room)
{
	struct stream *stream = context;
	size_t len;

	if (stream->sent == stream->pending.len && !stream_fill(stream))
		return MHD_CONTENT_READER_END_OF_STREAM;
	len = MIN(room, stream->pending.len - stream->sent);
	memcpy(out, stream->pending.data + stream->sent, len);
	stream->sent += len;
	return (ssize_t)len;
}

static void stream_free(void *context)
{
	struct stream *stream = context;

	stream->console->streams--;
	follower_close(&stream->follower);
	selection_free(&stream->selection);
	buf_free(&stream->pending);
	free(stream->secret);
	free(stream);
}

DEFINE_AUTO(struct stream *, stream_free)

/* After the client's last event if it names one, else where it asks, else at the present. */
static int stream_position(struct exchange *exchange, struct selection *selection)
{
	const char *last = exchange_header(exchange, "Last-Event-ID");
	int64_t first;

	if (last && int_parse(last, &selection->query.after_seq))
		return error_set(&exchange->error, -EINVAL, "Last-Event-ID must be a record's seq");
	if (!last && !selection->after_given && !selection->query.since &&
	    journal_extent(exchange->console->state, &first, &selection->query.after_seq, NULL))
		selection->query.since = clock_wall_ns();
	return 0;
}

int stream_open(struct exchange *exchange)
{
	AUTO(stream_free) struct stream *stream = xalloc(sizeof(*stream));
	int code;

	stream->console = exchange->console;
	if (++stream->console->streams > CONSOLE_MAX_STREAMS)
		return error_set(&exchange->error, -EBUSY, "%d streams are open; close one",
				 CONSOLE_MAX_STREAMS);
	code = selection_parse(exchange, &stream->selection) ?:
		       stream_position(exchange, &stream->selection);
	if (code)
		return code;
	stream->secret = xstrdup(exchange->secret);
	stream->socket = exchange_socket(exchange);
	stream->cancel = (struct cancel){ .is_wanted = stream_allowed, .context = stream };
	stream->follower.cancel = &stream->cancel;
	stream->follower.path = stream->console->state;
	stream->follower.query = stream->selection.query;
	buf_add_str(&stream->pending, "retry: 2000\n\n");
	exchange->stream = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BATCH_BYTES,
							     stream_read, stream, stream_free);
	if (!exchange->stream)
		return error_set(&exchange->error, -ENOMEM, "out of memory");
	stream = NULL;
	exchange->type = "text/event-stream";
	MHD_add_response_header(exchange->stream, "X-Accel-Buffering", "no");
	return 0;
}
