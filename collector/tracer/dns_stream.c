#include "collector/tracer/dns_stream.h"

#define LENGTH_BYTES 2

struct dns_stream {
	uint32_t next_seq;
	struct buf bytes; /* from the length of the next answer on */
};

void dns_stream_free(void *value)
{
	struct dns_stream *stream = value;

	if (stream)
		buf_free(&stream->bytes);
	free(stream);
}

void dns_stream_add(struct table *streams, uint32_t socket, uint32_t seq, struct cursor segment,
		    bool is_cut, struct buf *answers)
{
	struct dns_stream *stream = table_remove(streams, KEY(socket));
	size_t len = cursor_left(&segment);

	if (!stream) {
		stream = xalloc(sizeof(*stream));
		stream->next_seq = seq;
	}
	table_put(streams, KEY(socket), stream);
	if (streams->count > DNS_STREAMS_MAX)
		dns_stream_free(table_remove(streams, streams->oldest->key, sizeof(socket)));

	int32_t seen = (int32_t)(stream->next_seq - seq);

	if (seen > 0 && (size_t)seen >= len)
		return;
	/* After a gap, the best guess is that an answer starts here. A wrong one does not parse. */
	if (seen < 0)
		buf_truncate(&stream->bytes, 0);
	cursor_take(&segment, MAX(seen, 0));
	buf_add(&stream->bytes, segment.at, cursor_left(&segment));
	stream->next_seq = seq + len;

	struct cursor in = cursor_over(stream->bytes.data, stream->bytes.len);
	size_t used = 0;

	while (cursor_left(&in) >= LENGTH_BYTES) {
		size_t size = cursor_be(&in, LENGTH_BYTES);

		if (size > cursor_left(&in) && !is_cut)
			break;
		size = MIN(size, cursor_left(&in));
		buf_add_blob(answers, cursor_take(&in, size), size);
		used += LENGTH_BYTES + size;
	}
	buf_drop(&stream->bytes, used);
}
