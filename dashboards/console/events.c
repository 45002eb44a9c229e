/*
 * A page of records. The journal reads forwards only, so a page of the newest records is found by
 * searching ever wider spans backwards for where it starts, and then read like any other.
 */
#include "dashboards/console/events.h"

#include "analysis/outcome.h"
#include "dashboards/console/selection.h"

#define PAGE_MAX_BYTES (16 << 20)
#define FIRST_SPAN 4096
/* How far beyond a page the results of its calls are looked for, unless one awaits an answer. */
#define RESULT_SPAN 20000

struct row {
	int64_t seq;
	char *json;
	const struct call_outcome *call; /* if outcomes were asked for */
	bool unsettled; /* later records have a say in its outcome */
};

struct page {
	struct row *rows;
	size_t first, count; /* the rows before first have been dropped */
	size_t bytes;
	bool more;
	struct outcomes outcomes;
	uint32_t unsettled_kinds;
};

static void page_free_auto(struct page *page)
{
	for (size_t i = page->first; i < page->count; i++)
		free(page->rows[i].json);
	free(page->rows);
	outcomes_free(&page->outcomes);
}

static struct follower follow_between(const char *path, const struct selection *selection,
				      int64_t after, int64_t before)
{
	struct follower follower = { .path = path,
				     .query = selection->query,
				     .cancel = selection->cancel };

	follower.query.after_seq = after;
	follower.query.before_seq = before;
	return follower;
}

static int next_match(struct follower *follower, struct selection *selection, struct event **event,
		      struct error *err)
{
	int got;

	while ((got = follower_next(follower, event, err)) > 0) {
		if (selection_matches(selection, *event))
			break;
	}
	return got;
}

/* The newest matches found so far, going backwards. */
struct search {
	int64_t wanted; /* how many more */
	int64_t oldest, newest; /* zeroes until there is one */
};

static int search_span(const char *path, struct selection *selection, int64_t after, int64_t before,
		       struct search *search, struct error *err)
{
	AUTO(follower_close)
	struct follower follower = follow_between(path, selection, after, before);
	AUTO(free) int64_t *ring = xalloc(search->wanted * sizeof(*ring));
	struct event *event;
	int64_t count = 0;
	int got;

	while ((got = next_match(&follower, selection, &event, err)) > 0) {
		ring[count++ % search->wanted] = event->seq;
		search->newest = MAX(search->newest, event->seq);
	}
	if (count)
		search->oldest = ring[count < search->wanted ? 0 : count % search->wanted];
	search->wanted -= count;
	return got;
}

/* Lowers selection->before to where matches must end. Returns the first span to search. */
static int64_t bound_search(const char *path, struct selection *selection)
{
	AUTO(follower_close) struct follower later = { .path = path };
	int64_t first = 0, last = 0, until = selection->query.until;
	struct event *event;

	if (journal_extent(path, &first, &last, NULL) || !last)
		return INT64_MAX;
	if (until && until < INT64_MAX) {
		later.query.since = until + 1;
		if (follower_next(&later, &event, NULL) > 0)
			last = event->seq;
	}
	selection->before = MIN(selection->before, last + 1);
	return FIRST_SPAN;
}

/* Narrows the selection to the seqs of its newest page. */
static int seek_newest(const char *path, struct selection *selection, struct page *page,
		       struct error *err)
{
	int64_t span = bound_search(path, selection);
	int64_t floor = selection->query.after_seq, before = selection->before;
	struct search search = { .wanted = selection->limit };

	while (search.wanted > 0 && before - 1 > floor) {
		int64_t after = span < before - 1 - floor ? before - 1 - span : floor;
		int code = search_span(path, selection, after, before, &search, err);

		if (code)
			return code;
		before = after + 1;
		span = span < INT64_MAX / 4 ? span * 4 : span;
	}
	page->more = search.wanted <= 0;
	selection->query.after_seq = MAX(search.oldest - 1, 0);
	selection->before = search.newest + 1;
	return 0;
}

static void page_add(struct page *page, const struct event *event, bool with_outcome)
{
	struct row *row = ARRAY_PUSH(page->rows, page->count);
	struct buf json = { 0 };

	event_to_json(&json, event);
	page->bytes += json.len;
	*row = (struct row){ .seq = event->seq, .json = buf_take(&json) };
	if (!with_outcome || !kind_info[event->kind].is_scored)
		return;
	row->unsettled = outcome_may_follow(event);
	if (row->unsettled)
		page->unsettled_kinds |= 1u << event->kind;
	else
		row->call = outcomes_keep(&page->outcomes, event);
}

static void page_drop_oldest(struct page *page)
{
	page->bytes -= strlen(page->rows[page->first].json);
	free(page->rows[page->first++].json);
	page->more = true;
}

static int page_read(const char *path, struct selection *selection, struct page *page,
		     struct error *err)
{
	AUTO(follower_close)
	struct follower follower =
		follow_between(path, selection, selection->query.after_seq, selection->before);
	struct event *event;
	int got;

	while ((got = next_match(&follower, selection, &event, err)) > 0) {
		bool full = (int64_t)page->count == selection->limit;

		if (full || (page->bytes > PAGE_MAX_BYTES && !selection->newest_first)) {
			page->more = true;
			return 0;
		}
		while (page->bytes > PAGE_MAX_BYTES)
			page_drop_oldest(page);
		page_add(page, event, selection->outcomes);
	}
	return got;
}

static struct row *next_unsettled(const struct page *page, struct row *row)
{
	for (; row < page->rows + page->count; row++) {
		if (row->unsettled)
			return row;
	}
	return NULL;
}

static bool page_awaits_answer(const struct page *page)
{
	for (size_t i = page->first; i < page->count; i++) {
		const struct call_outcome *call = page->rows[i].call;

		if (call && call->asked && (!call->answer.op || call->outcome == OUTCOME_APPROVED))
			return true;
	}
	return false;
}

/* Reads the page's span again for what became of its calls, which the filters may leave out. */
static int page_settle(const char *path, const struct selection *selection, struct page *page,
		       struct error *err)
{
	AUTO(follower_close)
	struct follower follower = { .path = path, .cancel = selection->cancel };
	struct row *row = page->count ? next_unsettled(page, &page->rows[page->first]) : NULL;
	struct event *event;
	int64_t far = 0;
	int got;

	if (!row)
		return 0;
	follower.query = (struct reader_query){
		.after_seq = row->seq - 1,
		.sandbox = selection->query.sandbox,
		.kinds = page->unsettled_kinds | 1u << KIND_RESULT | 1u << KIND_APPROVAL,
	};
	while ((got = follower_next(&follower, &event, err)) > 0) {
		outcomes_add(&page->outcomes, event);
		if (row && row->seq == event->seq) {
			row->call = outcomes_keep(&page->outcomes, event);
			row = next_unsettled(page, row + 1);
			far = event->seq + RESULT_SPAN;
		} else if (!row && event->seq > far) {
			if (!page_awaits_answer(page))
				return 0;
			far = event->seq + RESULT_SPAN;
		}
	}
	return got;
}

static void row_to_json(const struct row *row, struct buf *out)
{
	json_raw(out, NULL, row->json);
	if (!row->call)
		return;
	buf_truncate(out, out->len - 1);
	outcome_to_json(out, row->call);
	json_close(out);
}

int events_page(struct exchange *exchange)
{
	return events_page_from(exchange, exchange->console->state);
}

int events_page_from(struct exchange *exchange, const char *path)
{
	AUTO(selection_free) struct selection selection = { 0 };
	AUTO(page_free) struct page page = { 0 };
	int code = selection_parse(exchange, &selection);
	const struct row *row = NULL;

	if (!code && selection.newest_first)
		code = seek_newest(path, &selection, &page, &exchange->error);
	if (!code)
		code = page_read(path, &selection, &page, &exchange->error);
	if (!code)
		code = page_settle(path, &selection, &page, &exchange->error);
	if (code)
		return code;
	json_open_array(&exchange->out, NULL);
	for (size_t i = page.first; i < page.count; i++) {
		row = &page.rows[selection.newest_first ? page.count - 1 - (i - page.first) : i];
		row_to_json(row, &exchange->out);
	}
	json_close_array(&exchange->out);
	if (page.more && row)
		exchange_link_next(exchange, selection.newest_first ? "before" : "after", row->seq);
	return 0;
}
