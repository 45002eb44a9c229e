#include "journal/query.h"

#include "common/record/sandbox_name.h"
#include "journal/records.h"

static bool summary_is_called(const struct sandbox_summary *sandbox, const char *word)
{
	return streq(sandbox->id, word) || streq(sandbox->name, word) ||
	       container_short_id_fits(sandbox->container, word);
}

bool query_selects_place(const struct reader_query *query, int64_t seq, int64_t time,
			 const struct sandbox_info *sandbox)
{
	if ((query->after_seq && seq <= query->after_seq) ||
	    (query->before_seq && seq >= query->before_seq) ||
	    (query->since && time < query->since) || (query->until && time > query->until))
		return false;
	if (!query->sandbox)
		return true;
	return sandbox ? sandbox_is_called(sandbox, query->sandbox) : query->with_global;
}

bool query_selects_content(const struct reader_query *query, const struct event *event)
{
	return (!query->kinds || (query->kinds & (1U << event->kind))) &&
	       (!query->findings || event->finding_count);
}

bool reader_selects(const struct reader_query *query, const struct event *event)
{
	return query_selects_place(query, event->seq, event->time, event->sandbox) &&
	       query_selects_content(query, event);
}

bool query_selects_block(const struct reader_query *query, struct summary *summary)
{
	struct sandbox_summary sandbox;
	uint64_t in_sandboxes = 0;

	if ((query->after_seq && summary->last_seq <= query->after_seq) ||
	    (query->since && summary->latest < query->since) ||
	    (query->until && summary->earliest > query->until) ||
	    (query->kinds && !(query->kinds & summary->kinds)) ||
	    (query->findings && !summary->tally.findings))
		return false;
	if (!query->sandbox)
		return true;
	while (summary_next_sandbox(summary, &sandbox)) {
		if (summary_is_called(&sandbox, query->sandbox) &&
		    (!query->findings || sandbox.tally.findings))
			return true;
		in_sandboxes += sandbox.tally.records;
	}
	return query->with_global && in_sandboxes < summary->tally.records;
}
