#include "exporters/audit/with_journal.h"

#include <inttypes.h>

#include "common/base/table.h"
#include "common/record/described.h"
#include "exporters/formats/remainder.h"
#include "exporters/shorten.h"
#include "journal/canonical.h"
#include "journal/filter.h"
#include "journal/reader.h"
#include "journal/sorter.h"

struct comparison {
	struct audit *audit;
	const struct sink_selection *selection;
	struct canonical canonical;

	/* Of the journal. */
	struct table origins; /* the hosts' names and the ids' prefixes in it */
	int64_t first_seq;
	char *first_sandbox;
	struct reader *reader;
	struct event *current; /* NULL at its end */
	bool current_met; /* the copy has a record with its seq */

	/* Of the copy. */
	struct sorter documents;
	struct table sandboxes;
	int lowest_rank[KIND_COUNT]; /* 0 if it has no record of the kind */
	int64_t lowest_seq;
	struct descriptions_read descriptions; /* as the journal has them */
};

static size_t prefix_length(const char *id)
{
	const char *dash = strrchr(id, '-');

	return dash ? (size_t)(dash - id) : strlen(id);
}

static const char *sandbox_key(const struct event *event)
{
	return event->sandbox && event->sandbox->id ? event->sandbox->id : "";
}

/* Selections keep a kind's records from some rank upwards: reads, the rest, then by level. */
static int rank_of(const struct event *event)
{
	return event_is_routine_read(event) ? 1 : 2 + (int)findings_level(event);
}

static void origin_add(struct comparison *c, const struct event *event)
{
	if (event->host)
		table_put(&c->origins, STR_KEY(event->host), c);
	if (event->id)
		table_put(&c->origins, event->id, prefix_length(event->id), c);
}

/* Each collector begins with a config record, but retention may have taken that of the oldest. */
static int origins_find(struct comparison *c, const char *journal, struct error *err)
{
	AUTO(reader_close) struct reader *start = NULL, *configs = NULL;
	struct reader_query query = { .kinds = 1U << KIND_CONFIG };
	struct event *event;
	int item = reader_open(journal, NULL, &start, err) ?:
			   reader_open(journal, &query, &configs, err);

	if (item)
		return item;
	while (!c->first_sandbox && (item = reader_next(start, &event, err)) > READER_END) {
		if (item != READER_EVENT)
			continue;
		origin_add(c, event);
		c->first_seq = c->first_seq ?: event->seq;
		c->first_sandbox = event->sandbox ? xstrdup(sandbox_key(event)) : NULL;
	}
	while ((item = reader_next(configs, &event, err)) > READER_END)
		if (item == READER_EVENT)
			origin_add(c, event);
	return item;
}

static int document_keep(void *context, UNUSED struct arena *arena, const cJSON *document,
			 struct event *event, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct comparison *c = context;
	int *lowest_rank = &c->lowest_rank[event->kind];
	uint8_t hash[HASH_SIZE];
	uint64_t fingerprint;

	/* Either is enough, so that to edit one of them does not take a record out of the check. */
	if (!table_get(&c->origins, event->id, prefix_length(event->id)) &&
	    !(event->host && table_get(&c->origins, STR_KEY(event->host)))) {
		c->audit->result.foreign++;
		return 0;
	}
	table_put(&c->sandboxes, STR_KEY(sandbox_key(event)), c);
	*lowest_rank = MIN(*lowest_rank ?: INT32_MAX, rank_of(event));
	c->lowest_seq = MIN(c->lowest_seq ?: INT64_MAX, event->seq);
	json_value(&text, NULL, document);
	sha256(text.data, text.len, hash);
	memcpy(&fingerprint, hash, sizeof(fingerprint));
	return sorter_add(&c->documents, &(struct event){ .seq = event->seq }, fingerprint, &text,
			  err);
}

static bool should_have(const struct comparison *c, const struct event *event)
{
	if (c->selection)
		return sink_selection_matches(c->selection, event);
	return table_get(&c->sandboxes, STR_KEY(sandbox_key(event))) &&
	       c->lowest_rank[event->kind] && rank_of(event) >= c->lowest_rank[event->kind];
}

/* Damage is passed over here: the check of the journal itself has reported it. */
static int journal_step(struct comparison *c, struct error *err)
{
	int item;

	while ((item = reader_next(c->reader, &c->current, err)) > READER_EVENT)
		continue;
	if (item != READER_EVENT)
		c->current = NULL;
	c->current_met = false;
	return MIN(item, 0);
}

/* Moves to the first record with at least that seq, and accounts for those on the way. */
static int journal_advance(struct comparison *c, int64_t seq, struct error *err)
{
	int ret = 0;

	for (; !ret && c->current && c->current->seq < seq; ret = journal_step(c, err)) {
		const struct event *event = c->current;

		if (c->current_met)
			continue;
		if (should_have(c, event))
			audit_fault(c->audit, event->id, event->seq, "record %s (%s) is missing",
				    event->id ?: "", kind_names[event->kind]);
		else
			c->audit->result.left_out++;
	}
	return ret;
}

static bool same_record(struct comparison *c, const struct event *a, const struct event *b)
{
	AUTO(buf_free) struct buf first = { 0 };
	const struct buf *bytes = canonical_bytes(&c->canonical, a);

	/* The canonical bytes lack a prompt, which a copy need not have, but may not change. */
	if (b->tool.text && !streq(a->tool.text, b->tool.text))
		return false;
	buf_add(&first, bytes->data, bytes->len);
	bytes = canonical_bytes(&c->canonical, b);
	return first.len == bytes->len && !memcmp(first.data, bytes->data, first.len);
}

static void name_difference(const struct event *original, const struct event *copy,
			    struct buf *path)
{
	const struct format *native = format_of(NULL);
	AUTO(cJSON_Delete) cJSON *expected = document_of(native, original);
	AUTO(cJSON_Delete) cJSON *found = document_of(native, copy);

	if (json_holds(found, expected, path) && json_holds(expected, found, path))
		buf_add_str(path, "a value");
}

/*
 * Version 0.1.0 kept a few values only roughly, or not at all. This is the original with the copy's
 * form of those, so that the rest can be compared exactly.
 */
static const struct event *as_first_release_kept(struct arena *arena, const struct event *original,
						 const struct event *copy)
{
	struct event *event = event_copy(arena, original);
	struct process *process = (struct process *)event->process;
	const struct process *kept = copy->process;

	event->time = copy->time;
	if (copy->file.path || event->kind == KIND_RESULT)
		event->file.path = copy->file.path;
	if (!process || !kept)
		return event;
	process->exe = kept->exe ?: process->exe;
	process->cwd = kept->cwd ?: process->cwd;
	if (kept->argv.len)
		process->argv = kept->argv;
	process->parent = kept->parent;
	return event;
}

/* The document's own form of those values must be what this version would write. */
static void compare_other_version(const cJSON *document, const struct event *original,
				  struct buf *path)
{
	static const char *const facts[] = {
		"cgwarden", "unmapped", "@timestamp", "time",	   "host",	  "device",
		"process",  "actor",	"file",	      "evidences", "file_result",
	};
	AUTO(cJSON_Delete) cJSON *expected = document_of(format_of(document), original);

	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		const cJSON *member = json_get(document, facts[i]);

		buf_add_str(path, facts[i]);
		if (member && !json_holds(json_get(expected, facts[i]), member, path))
			return;
		buf_truncate(path, 0);
	}
}

/*
 * The copy with its description put back. That is taken from the journal's record, so that an edit
 * to one record does not accuse all that refer to it. If the copy lacks the record that it refers
 * to, the original loses its description too.
 */
static const struct event *restored(struct comparison *c, struct arena *arena,
				    const struct event *copy, const struct event **original)
{
	struct event *event = event_copy(arena, copy), holder = *c->current;

	if (copy->described_in == copy->seq) {
		holder.described_in = holder.seq;
		described_restore(&c->descriptions, arena, &holder);
	} else if (!described_restore(&c->descriptions, arena, event)) {
		*original = described_strip(arena, *original);
	}
	event->described_in = 0;
	return event;
}

static void compare(struct comparison *c, struct arena *arena, const cJSON *document,
		    const struct event *sent)
{
	struct audit_result *result = &c->audit->result;
	const struct event *original = event_shorten_like(arena, c->current, sent);
	const struct event *copy = sent->described_in ? restored(c, arena, sent, &original) : sent;
	bool other_version = document_is_of_other_version(document);
	/* Version 0.1.0 had no described_in. */
	bool may_be_first_release = other_version && !sent->described_in;
	AUTO(buf_free) struct buf path = { 0 };

	if (may_be_first_release)
		compare_other_version(document, original, &path);
	else
		document_find_contradiction(document, sent, &path);

	const struct event *expected =
		may_be_first_release ? as_first_release_kept(arena, original, copy) : original;

	if (!same_record(c, expected, copy)) {
		buf_truncate(&path, 0);
		name_difference(expected, copy, &path);
	}
	if (path.len) {
		audit_fault(c->audit, c->current->id, copy->seq,
			    "record %s was altered: %s differs from the journal",
			    c->current->id ?: "", path.data);
	} else if (!c->current_met) {
		result->verified++;
		result->cut += original != c->current;
		result->other_version += other_version;
	}
	c->current_met = true;
}

/* A journal has all since its first record; a bundle, only one sandbox's up to its making. */
static bool journal_should_have(const struct comparison *c, const struct event *copy)
{
	if (copy->seq < c->first_seq)
		return false;
	return reader_follows(c->reader) ||
	       (c->current && streq(sandbox_key(copy), c->first_sandbox));
}

static int check_document(struct comparison *c, const struct buf *text, struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(cJSON_Delete) cJSON *document = NULL;
	struct event copy;
	int ret = json_parse(text->data, text->len, &document, err) ?:
			  format_read(&arena, document, &copy, err) ?:
			  journal_advance(c, copy.seq, err);

	if (ret)
		return ret;
	if (c->current && c->current->seq == copy.seq)
		compare(c, &arena, document, &copy);
	else if (journal_should_have(c, &copy))
		audit_fault(
			c->audit, copy.id, copy.seq,
			"record %s is not in the journal: it was made up, or the journal was shortened",
			copy.id);
	else
		c->audit->result.unchecked++;
	return 0;
}

static int comparison_run(struct comparison *c, const char *journal, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	int ret = origins_find(c, journal, err) ?: audit_read(c->audit, document_keep, c, err);

	if (ret)
		return ret;
	sorter_sort(&c->documents);

	struct reader_query query = { .after_seq = MAX(c->lowest_seq - 1, 0) };

	ret = reader_open(journal, &query, &c->reader, err) ?: journal_step(c, err);
	while (!ret && (ret = sorter_next(&c->documents, &text, err)) > 0)
		ret = check_document(c, &text, err);
	if (!ret && !c->audit->result.verified && !c->audit->result.faults)
		audit_fault(
			c->audit, NULL, 0,
			"none of its records is in the journal: they are another host's or have expired");
	return ret;
}

int audit_with_journal(struct audit *audit, const char *journal,
		       const struct sink_selection *selection, struct error *err)
{
	struct comparison c = { .audit = audit, .selection = selection };
	int ret = comparison_run(&c, journal, err);

	reader_close(c.reader);
	canonical_free(&c.canonical);
	table_free(&c.origins, NULL);
	table_free(&c.sandboxes, NULL);
	sorter_free(&c.documents);
	descriptions_read_free(&c.descriptions);
	free(c.first_sandbox);
	return ret;
}
