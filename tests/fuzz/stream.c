/* A sandbox writes every byte of a connection, and chooses where its packets end. */
#include "collector/egress/stream.h"
#include "collector/tracer/dns_stream.h"
#include "tests/fuzz/fuzz.h"

/* Reads a copy of exactly that size, so that the sanitizer sees a read beyond it. */
static void step_read(const struct stream *stream, struct stream_input input, size_t len,
		      struct stream_step *step)
{
	AUTO(free) uint8_t *copy = memcpy(xalloc(len), input.data, len);

	input.data = copy;
	input.len = len;
	stream_read(stream, &input, step);
	REQUIRE(strnlen(step->host, sizeof(step->host)) < sizeof(step->host));
	REQUIRE(!step->host[strspn(step->host, "abcdefghijklmnopqrstuvwxyz0123456789.-_:")]);
	REQUIRE(step->port >= -1 && step->port <= UINT16_MAX);
	REQUIRE(step->length || len < STREAM_MESSAGE_MAX);
	/* A proxy is never left to itself before it has been given a destination. */
	if (step->length == STREAM_REST && stream->to_proxy && !stream->in_tunnel)
		REQUIRE(step->named_by);
}

static void dns_segments_add(const uint8_t *data, size_t size)
{
	AUTO(buf_free) struct buf answers = { 0 };
	struct table streams = { 0 };

	for (struct cursor in = cursor_over(data, size); cursor_left(&in) > 3;) {
		uint32_t socket = cursor_be(&in, 1), seq = cursor_be(&in, 1);
		size_t len = cursor_be(&in, 1);

		dns_stream_add(&streams, socket / 2, seq, cursor_over(cursor_take(&in, len), len),
			       socket % 2, &answers);
	}
	table_free(&streams, dns_stream_free);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;
	struct stream stream = { .to_proxy = data[0] & 1 };
	struct stream_input input = { data + 2, size - 2, data[1], data[0] & 2 };
	struct stream_step part, whole;

	dns_segments_add(data, size);
	while (input.len) {
		step_read(&stream, input, 1 + data[0] % input.len, &part);
		step_read(&stream, input, input.len, &whole);
		/* More bytes can make a name unreadable, but cannot make it another. */
		if (part.host[0])
			REQUIRE(!whole.host[0] || streq(part.host, whole.host));
		if (!whole.length || whole.length > input.len)
			break;
		stream = whole.next;
		input.data += whole.length;
		input.len -= whole.length;
	}
	return 0;
}
