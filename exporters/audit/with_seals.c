#include "exporters/audit/with_seals.h"

#include <inttypes.h>

#include "common/base/table.h"
#include "common/record/described.h"
#include "journal/digest.h"
#include "journal/filter.h"

/* What is remembered of one record of the copy. */
struct entry {
	int64_t seq;
	const char *id;
	const char *bytes; /* canonical */
	size_t len;
	struct event *described; /* with described_in, it waits here to be made whole */
	bool routine_read, other_version;
};

struct host {
	struct entry *entries;
	struct digest *digests;
	size_t entry_count, digest_count;
	bool has_reads;
};

struct check {
	struct audit *audit;
	const struct buf *keys;
	struct canonical canonical;
	struct arena kept;
	struct table hosts; /* by name */
};

static void host_free(void *value)
{
	struct host *host = value;

	free(host->entries);
	free(host->digests);
	free(host);
}

static void entry_set_bytes(struct check *check, struct entry *entry, const struct event *event)
{
	const struct buf *bytes = canonical_bytes(&check->canonical, event);

	entry->bytes = arena_strndup(&check->kept, bytes->data, bytes->len);
	entry->len = bytes->len;
}

static int record_keep(void *context, struct arena *arena, const cJSON *document,
		       struct event *event, UNUSED struct error *err)
{
	AUTO(buf_free) struct buf path = { 0 };
	struct check *check = context;
	const char *name = event->host ?: "";
	struct host *host = table_get(&check->hosts, STR_KEY(name));
	struct digest digest;

	if (!host)
		table_put(&check->hosts, STR_KEY(name), host = xalloc(sizeof(*host)));
	document_find_contradiction(document, event, &path);
	if (path.len)
		audit_fault(check->audit, event->id, event->seq,
			    "record %s was altered: %s does not agree with the rest of it",
			    event->id, path.data);
	if (!digest_extract(arena, event, check->keys, &digest))
		*ARRAY_PUSH(host->digests, host->digest_count) = digest;

	struct entry *entry = ARRAY_PUSH(host->entries, host->entry_count);

	entry->seq = event->seq;
	entry->id = arena_strdup(&check->kept, event->id);
	entry->routine_read = event_is_routine_read(event);
	entry->other_version = document_is_of_other_version(document);
	entry->described = event->described_in ? event_copy(&check->kept, event) : NULL;
	entry_set_bytes(check, entry, event);
	host->has_reads |= entry->routine_read;
	return 0;
}

static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return (a->seq > b->seq) - (a->seq < b->seq) ?:
		       memcmp(a->bytes, b->bytes, MIN(a->len, b->len));
}

static int compare_digests(const void *first, const void *second)
{
	const struct digest *a = first, *b = second;

	return (a->last_seq > b->last_seq) - (a->last_seq < b->last_seq);
}

/* A record that cannot be made whole stays as it came, and its seal then does not cover it. */
static void restore_descriptions(struct check *check, struct host *host)
{
	struct descriptions_read descriptions = { 0 };

	qsort(host->entries, host->entry_count, sizeof(*host->entries), compare_entries);
	for (size_t i = 0; i < host->entry_count; i++) {
		AUTO(arena_free) struct arena arena = { 0 };
		struct entry *entry = &host->entries[i];

		if (entry->described && described_restore(&descriptions, &arena, entry->described))
			entry_set_bytes(check, entry, entry->described);
	}
	descriptions_read_free(&descriptions);
}

static void sort_without_repeats(struct host *host)
{
	size_t kept = 0;

	qsort(host->entries, host->entry_count, sizeof(*host->entries), compare_entries);
	for (size_t i = 0; i < host->entry_count; i++)
		if (!kept || compare_entries(&host->entries[kept - 1], &host->entries[i]))
			host->entries[kept++] = host->entries[i];
	host->entry_count = kept;
	if (host->digest_count)
		qsort(host->digests, host->digest_count, sizeof(*host->digests), compare_digests);
}

static int64_t digest_count(const struct digest *digest)
{
	return digest->parts[DIGEST_OTHERS].count + digest->parts[DIGEST_READS].count;
}

static void report_one(struct audit *audit, int64_t seq, const struct entry *entries, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (entries[i].seq == seq) {
			audit_fault(
				audit, entries[i].id, seq,
				"record %s was altered or added: its seal does not cover it as it is",
				entries[i].id);
			return;
		}
	}
	audit_fault(audit, NULL, seq, "the record with seq %" PRId64 " is missing", seq);
}

/* entries are those of the copy that lie in the digest's range. */
static void check_range(struct audit *audit, const struct host *host, struct digest sealed,
			const struct entry *entries, size_t count)
{
	struct digester digester = { 0 };
	int64_t other_version = 0, left_out = 0;

	for (size_t i = 0; i < count; i++) {
		digester_add(&digester, entries[i].seq, entries[i].routine_read, entries[i].bytes,
			     entries[i].len);
		other_version += entries[i].other_version;
	}

	struct digest found = digester_finish(&digester);

	/* A sink with "select: brief" has no routine reads at all. */
	if (!host->has_reads) {
		left_out = sealed.parts[DIGEST_READS].count;
		sealed.parts[DIGEST_READS] = found.parts[DIGEST_READS];
	}
	if (!memcmp(sealed.parts[DIGEST_OTHERS].hash, found.parts[DIGEST_OTHERS].hash, HASH_SIZE) &&
	    !memcmp(sealed.parts[DIGEST_READS].hash, found.parts[DIGEST_READS].hash, HASH_SIZE)) {
		audit->result.verified += (int64_t)count;
		audit->result.other_version += other_version;
		audit->result.left_out += left_out;
		return;
	}

	int64_t seq = digest_find_difference(&sealed, &found);
	bool begins_within = entries == host->entries && entries->seq > sealed.first_seq &&
			     (int64_t)count < digest_count(&sealed);

	/* A search by time begins wherever it likes. */
	if (begins_within && seq < entries->seq)
		audit->result.unchecked += (int64_t)count;
	else if (seq)
		report_one(audit, seq, entries, count);
	else
		audit_fault(
			audit, NULL, sealed.first_seq,
			"several records from seq %" PRId64 " to %" PRId64
			" are altered or missing: the copy has %zu, and their seal counts %" PRId64,
			sealed.first_seq, sealed.last_seq, count, digest_count(&sealed));
}

static void check_host(struct audit *audit, struct host *host)
{
	int64_t covered = 0; /* the last seq of the digest before */
	size_t at = 0;

	sort_without_repeats(host);
	if (!host->digest_count) {
		audit->result.foreign += (int64_t)host->entry_count;
		return;
	}
	for (size_t i = 0; i < host->digest_count; i++) {
		const struct digest *digest = &host->digests[i];

		if (digest->last_seq == covered)
			continue;
		if (covered && digest->first_seq > covered + 1)
			audit_fault(audit, NULL, covered + 1,
				    "the seal of seq %" PRId64 " to %" PRId64
				    " is missing or altered",
				    covered + 1, digest->first_seq - 1);
		for (; at < host->entry_count && host->entries[at].seq < digest->first_seq; at++)
			audit->result.unchecked++;

		size_t start = at;

		while (at < host->entry_count && host->entries[at].seq <= digest->last_seq)
			at++;
		check_range(audit, host, *digest, host->entries + start, at - start);
		covered = digest->last_seq;
	}
	audit->result.unchecked += (int64_t)(host->entry_count - at);
}

int audit_with_seals(struct audit *audit, const struct buf *keys, struct error *err)
{
	struct check check = { .audit = audit, .keys = keys };
	int ret = audit_read(audit, record_keep, &check, err);

	if (!ret) {
		TABLE_EACH(entry, &check.hosts) {
			restore_descriptions(&check, entry->value);
			check_host(audit, entry->value);
		}
	}
	if (!ret && !audit->result.verified && !audit->result.faults)
		audit_fault(
			audit, NULL, 0,
			"no seal with this key covers any of its records; export all of the host's records, or all but routine reads, with the heartbeats");
	table_free(&check.hosts, host_free);
	canonical_free(&check.canonical);
	arena_free(&check.kept);
	return ret;
}
