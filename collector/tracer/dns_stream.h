/* Puts DNS answers over TCP together from the segments that carry them. Each follows its length. */
#pragma once

#include "common/base/buf.h"
#include "common/base/table.h"

#define DNS_STREAMS_MAX 64 /* of one sandbox; the oldest goes first */

/*
 * Takes a segment of one socket, and appends each answer that it completes as a blob. If only the
 * segment's start is given (is_cut), the start of the answer that it ends in is appended too.
 */
void dns_stream_add(struct table *streams, uint32_t socket, uint32_t seq, struct cursor segment,
		    bool is_cut, struct buf *answers);
void dns_stream_free(void *value); /* for table_free() */
