#include "journal/sorter.h"

#include "common/base/file.h"

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct sorter_entry {
	uint64_t host, fingerprint;
	int64_t seq, time;
	int64_t offset; /* rises in the order of arrival */
	size_t len;
};

static int file_error(int code, struct error *err)
{
	return error_set(err, code, "cannot sort the records in a temporary file in /tmp: %s",
			 strerror(-code));
}

int sorter_add(struct sorter *sorter, const struct event *event, uint64_t fingerprint,
	       const struct buf *bytes, struct error *err)
{
	const char *host = event->host ?: "";

	if (sorter->newest.len >= SORTER_MEMORY) {
		if (!sorter->file && !(sorter->file = tmpfile()))
			return file_error(-errno, err);

		int code =
			fd_write_all(fileno(sorter->file), sorter->newest.data, sorter->newest.len);

		if (code)
			return file_error(code, err);
		sorter->file_size += (int64_t)sorter->newest.len;
		buf_truncate(&sorter->newest, 0);
	}
	*ARRAY_PUSH(sorter->entries, sorter->count) = (struct sorter_entry){
		.host = hash_bytes(host, strlen(host), 0),
		.fingerprint = fingerprint,
		.seq = event->seq,
		.time = event->time,
		.offset = sorter->file_size + (int64_t)sorter->newest.len,
		.len = bytes->len,
	};
	buf_add(&sorter->newest, bytes->data, bytes->len);
	return 0;
}

static int by_host(const void *first, const void *second)
{
	const struct sorter_entry *a = first, *b = second;

	return ORDER(a->host, b->host)			     ?:
		       ORDER(a->seq, b->seq)		     ?:
		       ORDER(a->fingerprint, b->fingerprint) ?:
							       ORDER(a->offset, b->offset);
}

static int by_time(const void *first, const void *second)
{
	const struct sorter_entry *a = first, *b = second;

	return ORDER(a->time, b->time) ?: ORDER(a->seq, b->seq) ?: ORDER(a->offset, b->offset);
}

void sorter_sort(struct sorter *sorter)
{
	struct sorter_entry *entries = sorter->entries;
	size_t kept = 0;

	if (!sorter->count)
		return;
	qsort(entries, sorter->count, sizeof(*entries), by_host);
	for (size_t i = 1; i < sorter->count; i++) {
		struct sorter_entry entry = entries[i];
		const struct sorter_entry *before = &entries[kept];

		if (entry.host == before->host && entry.seq == before->seq) {
			if (entry.fingerprint == before->fingerprint)
				continue;
			sorter->conflicts++;
		}
		/* A clock that was set back must not move a record before those that it followed.
		 */
		if (entry.host == before->host)
			entry.time = MAX(entry.time, before->time);
		entries[++kept] = entry;
	}
	sorter->count = kept + 1;
	qsort(entries, sorter->count, sizeof(*entries), by_time);
}

int sorter_next(struct sorter *sorter, struct buf *bytes, struct error *err)
{
	if (sorter->taken == sorter->count) {
		sorter_free(sorter);
		return 0;
	}

	const struct sorter_entry *entry = &sorter->entries[sorter->taken++];

	buf_truncate(bytes, 0);
	if (entry->offset >= sorter->file_size) {
		buf_add(bytes, sorter->newest.data + (entry->offset - sorter->file_size),
			entry->len);
		return 1;
	}

	ssize_t got = pread(fileno(sorter->file), buf_reserve(bytes, entry->len), entry->len,
			    entry->offset);

	if (got != (ssize_t)entry->len)
		return file_error(got < 0 ? -errno : -EIO, err);
	buf_truncate(bytes, entry->len);
	return 1;
}

void sorter_free(struct sorter *sorter)
{
	if (sorter->file)
		fclose(sorter->file);
	free(sorter->entries);
	buf_free(&sorter->newest);
	*sorter = (struct sorter){ 0 };
}
