#include "hub/server/records.h"

#include "common/base/text.h"
#include "dashboards/console/selection.h"
#include "hub/server/access.h"
#include "hub/server/calls.h"
#include "hub/server/listing.h"
#include "hub/server/sandboxes.h"

#define PAGE_BYTES (8 << 20)
#define PAGE_BATCHES 40 /* after which a page ends, however few records have matched */
#define STREAMS_MAX 256
#define STREAM_BLOCK (16 << 10)
#define TOKEN_CHECK_NS NS_PER_SEC
#define KEEPALIVE_NS (15 * NS_PER_SEC)

/*
 * The next 500 positions, or as many as have 1 MiB. Those that the caller may not see, or did not
 * ask for, come without their record: so a statement is short, however few records are wanted.
 */
#define BATCH(order)                                                                                   \
	"select position, case when wanted then body || jsonb_build_object('position', position) end " \
	"from (select *, sum(size) filter (where wanted) over (order by position " order               \
	"                rows between unbounded preceding and 1 preceding) as before "                 \
	"      from (select position, body, size, "                                                    \
	"              ($4 = '' or kind = any (string_to_array($4, ','))) and "                        \
	"              role_on($1, (select labels from hosts where id = host)) is not null as wanted " \
	"            from records where position > $2 and position < $3 "                              \
	"            order by position " order " limit 500) next) batch "                              \
	"where coalesce(before, 0) < 1048576 order by position " order

struct feed {
	struct selection selection;
	struct buf kinds; /* their names, with commas between */
	int64_t after, before; /* the positions that are still to be read lie between these */
	int64_t count; /* of the records that were written */
	bool is_stream, at_end;

	struct buf pending; /* of a stream */
	size_t sent;
	int64_t checked, spoke; /* monotonic */
};

void feed_free(struct visit *visit)
{
	struct feed *feed = MOVE(visit->feed);

	if (!feed)
		return;
	visit->hub->console.streams -= feed->is_stream;
	selection_free(&feed->selection);
	buf_free(&feed->kinds);
	buf_free(&feed->pending);
	free(feed);
}

/* A record arrives after it was written, by a clock that is at most 5 minutes off the hub's. */
static int feed_skip_older(struct visit *visit)
{
	AUTO(PQclear) PGresult *rows = NULL;
	struct feed *feed = visit->feed;
	int code = db_query(visit->db,
			    "select position from records "
			    "where received < to_timestamp($1) - interval '10 min' "
			    "order by received desc limit 1",
			    VALUES(NUMBER(feed->selection.query.since / NS_PER_SEC)), &rows,
			    &visit->exchange.error);

	if (!code && PQntuples(rows))
		feed->after = MAX(feed->after, db_int(rows, 0, 0));
	return code;
}

static int feed_open(struct visit *visit)
{
	struct feed *feed = visit->feed = xalloc(sizeof(*feed));
	struct selection *selection = &feed->selection;
	int code = selection_parse(&visit->exchange, selection);

	if (code)
		return code;
	if (selection->outcomes)
		return error_set(&visit->exchange.error, -EINVAL,
				 "outcomes: only a host knows them, so give a sandbox or a host");
	for (int kind = 0; kind < KIND_COUNT; kind++) {
		if (selection->query.kinds & (1u << kind))
			buf_printf(&feed->kinds, "%s,", kind_names[kind]);
	}
	feed->after = selection->query.after_seq;
	feed->before = selection->before;
	selection->query.after_seq = 0;
	return selection->query.since ? feed_skip_older(visit) : 0;
}

static bool feed_selects(struct feed *feed, const char *text)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(cJSON_Delete) cJSON *value = NULL;
	struct event record;

	return !json_parse(text, strlen(text), &value, NULL) &&
	       !event_from_value(&arena, value, &record, NULL) &&
	       reader_selects(&feed->selection.query, &record) &&
	       selection_matches(&feed->selection, &record);
}

/* Writes what matches in the next batch, as a stream's events or as items of an array. */
static int feed_advance(struct visit *visit, struct buf *out)
{
	struct feed *feed = visit->feed;
	bool backwards = feed->selection.newest_first;
	AUTO(PQclear) PGresult *rows = NULL;
	int code = db_query(visit->db, backwards ? BATCH("desc") : BATCH("asc"),
			    VALUES(visit->grants, NUMBER(feed->after), NUMBER(feed->before),
				   buf_str(&feed->kinds)),
			    &rows, &visit->exchange.error);

	if (code)
		return code;
	feed->at_end = !PQntuples(rows);
	for (int row = 0; row < PQntuples(rows) && feed->count < feed->selection.limit; row++) {
		const char *record = db_text(rows, row, 1);

		*(backwards ? &feed->before : &feed->after) = db_int(rows, row, 0);
		if (!record || !feed_selects(feed, record))
			continue;
		feed->count++;
		if (feed->is_stream)
			buf_printf(out, "id: %s\ndata: %s\n\n", db_text(rows, row, 0), record);
		else
			json_raw(out, NULL, record);
	}
	return 0;
}

static int page_of_fleet(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	int code = feed_open(visit);
	struct feed *feed = visit->feed;

	json_open_array(&exchange->out, NULL);
	for (int batch = 0; !code && !feed->at_end && batch < PAGE_BATCHES &&
			    feed->count < feed->selection.limit && exchange->out.len < PAGE_BYTES;
	     batch++)
		code = feed_advance(visit, &exchange->out);
	json_close_array(&exchange->out);
	if (code || feed->at_end)
		return code;
	if (feed->selection.newest_first)
		exchange_link_next(exchange, "before", feed->before);
	else
		exchange_link_next(exchange, "after", feed->after);
	return 0;
}

/* The host wrote its link for itself, and the next page must come from it too. */
static int link_name_host(struct visit *visit)
{
	struct buf *link = &visit->exchange.link;

	if (link->len) {
		buf_truncate(link, strcspn(link->data, ">"));
		buf_printf(link, "&host=%s>; rel=\"next\"", visit->host.name);
	}
	return 0;
}

int records_page(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	const char *sandbox = listing_parameter(exchange, "sandbox");
	const char *host = listing_parameter(exchange, "host");
	int code;

	if (sandbox)
		return sandboxes_timeline(visit, sandbox);
	if (!host)
		return page_of_fleet(visit);
	code = access_host_named(visit, host);
	return code ? code : call_host(visit, CALL_READ, NULL, link_name_host);
}

int records_annotate(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = access_host_of_record(visit, "record", exchange->id);

	return code ? code : call_host(visit, CALL_ORDER, exchange->id, NULL);
}

/* Ends once there is something to send. A failure ends the stream. */
static int stream_fill(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	int64_t now = clock_monotonic_ns();
	struct feed *feed = visit->feed;
	int code = 0;

	if (!client_waits(exchange->console, exchange_socket(exchange)))
		return -ECANCELED;
	if (now - feed->checked >= TOKEN_CHECK_NS) {
		feed->checked = now;
		code = access_admit(visit, ROLE_VIEWER);
	}
	if (!code)
		code = feed_advance(visit, &feed->pending);
	if (code)
		return code;
	if (now - feed->spoke > KEEPALIVE_NS)
		buf_add_str(&feed->pending, ": alive\n\n");
	if (feed->pending.len) {
		feed->spoke = now;
		return 0;
	}
	if (!feed->at_end)
		return visit_move(visit, LANE_STREAMS, stream_fill);
	return visit_wait(visit, stream_fill, feed->checked + TOKEN_CHECK_NS);
}

/* On the HTTP server's thread, and never while a step runs: the connection is suspended then. */
static ssize_t stream_read(void *context, UNUSED uint64_t position, char *out, size_t room)
{
	struct visit *visit = context;
	struct feed *feed = visit->feed;
	size_t len = MIN(room, feed->pending.len - feed->sent);

	if (len) {
		memcpy(out, feed->pending.data + feed->sent, len);
		feed->sent += len;
		return (ssize_t)len;
	}
	feed->sent = 0;
	buf_free(&feed->pending);
	if (visit->code < 0 || !visit_submit(visit, LANE_STREAMS, stream_fill))
		return MHD_CONTENT_READER_END_OF_STREAM;
	return 0;
}

/* After the client's last event if it names one, else where it asks, else at the present. */
static int stream_position(struct visit *visit)
{
	struct exchange *exchange = &visit->exchange;
	const char *last = exchange_header(exchange, "Last-Event-ID");
	AUTO(PQclear) PGresult *rows = NULL;
	struct feed *feed = visit->feed;
	int code;

	if (last && int_parse(last, &feed->after))
		return error_set(&exchange->error, -EINVAL,
				 "Last-Event-ID must be a record's position");
	code = db_query(visit->db, "select coalesce(max(position), 0) from records", NO_VALUES,
			&rows, &exchange->error);
	if (code)
		return code;
	if (!last && !feed->selection.after_given && !feed->selection.query.since)
		feed->after = INT64_MAX;
	/* A client is also beyond the end after the database was restored from a backup. */
	feed->after = MIN(feed->after, db_int(rows, 0, 0));
	return 0;
}

int records_stream(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	int code = feed_open(visit);
	struct feed *feed = visit->feed;

	if (code)
		return code;
	feed->is_stream = true;
	if (++exchange->console->streams > STREAMS_MAX)
		return error_set(&exchange->error, -EBUSY, "%d streams are open; close one",
				 STREAMS_MAX);
	code = stream_position(visit);
	if (code)
		return code;
	feed->selection.newest_first = false;
	feed->selection.limit = feed->before = INT64_MAX;
	feed->checked = feed->spoke = clock_monotonic_ns();
	buf_add_str(&feed->pending, "retry: 2000\n\n");
	visit_subscribe(visit, "records");
	exchange->stream = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK,
							     stream_read, visit, NULL);
	if (!exchange->stream)
		return error_set(&exchange->error, -ENOMEM, "out of memory");
	exchange->type = "text/event-stream";
	MHD_add_response_header(exchange->stream, "X-Accel-Buffering", "no");
	return 0;
}
