#include "journal/verify.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "journal/folder.h"
#include "journal/source.h"

#define WHOLE_FILE (-1)

struct verifier {
	const struct verify_options *options;
	struct verify_result result;
	struct buf keys; /* those that are believed */
	struct seal head;
	struct table awaited; /* chain values of the head and of seals kept elsewhere, until met */
	struct scanner scanner;
	struct buf body;
	cJSON *manifest; /* of a bundle */

	const char *file;
	int64_t number; /* that its name gives; 0 for a file on its own */
	struct file_header header;
	bool has_header, key_believed, ends_sealed;
	bool linked; /* chain is the value that the next block must follow */
	uint8_t chain[HASH_SIZE];
};

static const uint8_t no_key[PUBLIC_KEY_SIZE];

PRINTF(4, 5) static void note(struct verifier *v, bool fault, int64_t offset, const char *fmt, ...)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct error what;
	va_list args;

	va_start(args, fmt);
	vsnprintf(what.text, sizeof(what.text), fmt, args);
	va_end(args);
	buf_add_str(&text, v->file);
	if (offset != WHOLE_FILE)
		buf_printf(&text, ", offset %" PRId64 ", after seq %" PRId64, offset,
			   v->result.last_seq);
	buf_printf(&text, ": %s", what.text);
	v->result.faults += fault;
	v->options->note(v->options->context,
			 &(struct verify_note){ fault, v->file, offset, v->result.last_seq,
						text.data, NULL });
}

#define FAULT(v, offset, ...) note(v, true, offset, __VA_ARGS__)
#define REMARK(v, offset, ...) note(v, false, offset, __VA_ARGS__)

static bool believes_key(const struct verifier *v, const uint8_t *key)
{
	for (size_t at = 0; at < v->keys.len; at += PUBLIC_KEY_SIZE)
		if (memcmp(v->keys.data + at, key, PUBLIC_KEY_SIZE) == 0)
			return true;
	return false;
}

static bool believes_seal(const struct verifier *v, const struct seal *seal)
{
	for (size_t at = 0; at < v->keys.len; at += PUBLIC_KEY_SIZE)
		if (seal_signed_by(seal, (const uint8_t *)v->keys.data + at))
			return true;
	return false;
}

static void check_key(struct verifier *v)
{
	const uint8_t *key = v->header.key;
	char fingerprint[FINGERPRINT_SIZE] = "";

	v->key_believed = false;
	if (memcmp(key, no_key, PUBLIC_KEY_SIZE) == 0) {
		FAULT(v, WHOLE_FILE, "it is not signed, so anyone could have written it");
	} else {
		if (!v->keys.len)
			buf_add(&v->keys, key, PUBLIC_KEY_SIZE);
		key_fingerprint(key, fingerprint);
		v->key_believed = believes_key(v, key);
		if (!v->key_believed && !streq(fingerprint, v->result.key))
			FAULT(v, WHOLE_FILE,
			      "it is signed with another key, %s; if that is yours, add it with --key",
			      fingerprint);
	}
	memcpy(v->result.key, fingerprint, FINGERPRINT_SIZE);
}

static void check_manifest(struct verifier *v, struct block *block)
{
	cJSON_Delete(MOVE(v->manifest));
	if (scanner_body(&v->scanner, block, &v->body) ||
	    json_parse(buf_str(&v->body), v->body.len, &v->manifest, NULL))
		return;

	const char *fault = json_get_str(json_get(v->manifest, "source"), "first_fault");

	if (fault)
		FAULT(v, WHOLE_FILE, "it was made from a journal that did not verify: %s", fault);
}

static void check_header(struct verifier *v, struct block *block)
{
	const struct file_header *header = &v->header;

	if (v->number && (header->segment != v->number || header->type != FILE_SEGMENT))
		FAULT(v, WHOLE_FILE, "it was written as segment %" PRId64 " and then renamed",
		      header->segment);
	else if (v->linked && memcmp(v->chain, header->previous, HASH_SIZE) != 0)
		FAULT(v, WHOLE_FILE,
		      "it does not follow the segment before: that one's end was cut off or altered");
	memcpy(v->chain, header->previous, HASH_SIZE);
	memcpy(v->result.journal, header->journal, JOURNAL_ID_SIZE);
	v->linked = true;
	v->result.bundle = header->type == FILE_BUNDLE;
	check_key(v);
	if (v->result.bundle)
		check_manifest(v, block);
}

static void check_seal(struct verifier *v, const struct block *block, const uint8_t *before)
{
	struct seal seal;

	v->ends_sealed = true;
	if (!v->key_believed)
		return;
	if (seal_parse(block->summary, &seal) || !seal_signed_by(&seal, v->header.key)) {
		FAULT(v, block->offset, "the seal's signature is false");
		return;
	}
	if (before && memcmp(seal.chain, before, HASH_SIZE) != 0) {
		FAULT(v, block->offset,
		      "the seal was made for other blocks: what precedes it was rewritten");
		return;
	}
	table_remove(&v->awaited, seal.chain, HASH_SIZE);
	if (v->options->seal)
		v->options->seal(v->options->context, &seal);
	v->result.seals++;
	v->result.late_seals += seal.flags & SEAL_LATE;
	v->result.sealed_seq = seal.seq;
	v->result.sealed_time = seal.time;
	v->result.unsealed = 0;
	v->result.oldest_segment = MAX(v->result.oldest_segment, seal.oldest);
}

static void count_records(struct verifier *v, const struct block *block, bool follows)
{
	struct verify_result *result = &v->result;
	struct summary summary;

	if (summary_parse(block, &summary)) {
		FAULT(v, block->offset, "the block's summary makes no sense");
		return;
	}
	if (follows && !result->bundle && !result->faults && result->last_seq &&
	    summary.first_seq != result->last_seq + 1)
		FAULT(v, block->offset, "the next record has seq %" PRId64, summary.first_seq);
	if (!result->records)
		result->first_seq = summary.first_seq;
	result->last_seq = summary.last_seq;
	result->records += (int64_t)summary.tally.records;
	result->unsealed += (int64_t)summary.tally.records;
}

static int check_block(struct verifier *v, struct block *block)
{
	uint8_t before[HASH_SIZE];

	if (block->offset == 0 && v->has_header)
		check_header(v, block);
	int code = scanner_load(&v->scanner, block);

	if (code)
		return code;
	memcpy(before, v->chain, HASH_SIZE);
	bool follows = block_follows(block, v->chain) || !v->linked;

	if (!follows)
		FAULT(v, block->offset,
		      "the chain breaks: this block was altered or moved, or one before it was removed");
	v->ends_sealed = false;
	if (block->type == BLOCK_SEAL)
		check_seal(v, block, follows && v->linked ? before : NULL);
	if (block->type == BLOCK_RECORDS)
		count_records(v, block, follows);
	v->linked = true;
	v->result.blocks++;
	return 0;
}

static void check_file_end(struct verifier *v, int found, const struct block *block, bool newest)
{
	if (found == SCAN_BAD_TAIL)
		FAULT(v, block->offset, "the last %" PRId64 " bytes are damaged or torn",
		      block->size);
	else if (found == SCAN_UNFINISHED && newest && !v->result.bundle)
		REMARK(v, block->offset, "the last block is still being written, or was torn");
	else if (found == SCAN_UNFINISHED || (v->result.bundle && !v->ends_sealed))
		FAULT(v, block->offset, "the file is cut off here");
	v->linked &= found == SCAN_END;
}

/* Takes over fd. */
static int check_file(struct verifier *v, int fd, bool newest, struct error *err)
{
	struct block block;
	int found = header_read(fd, &v->header);

	scanner_open(&v->scanner, fd);
	if (found == -EPROTONOSUPPORT)
		return error_newer_format(err, v->file, &v->header);
	v->has_header = found == 0;
	if (!v->has_header) {
		FAULT(v, 0, "the header is damaged or missing");
		v->linked = v->key_believed = false;
	}
	v->result.segments++;
	do {
		found = scanner_next(&v->scanner, &block);
		if (found == SCAN_DAMAGE && block.offset)
			FAULT(v, block.offset, "%" PRId64 " bytes are damaged", block.size);
		v->linked &= found != SCAN_DAMAGE;
		int code = found == SCAN_BLOCK ? check_block(v, &block) : found;

		if (code < 0)
			return error_reading(err, code, v->file);
	} while (found == SCAN_BLOCK || found == SCAN_DAMAGE);
	check_file_end(v, found, &block, newest);
	return 0;
}

static void check_missing(struct verifier *v, int64_t first, int64_t next)
{
	if (first + 1 == next)
		FAULT(v, WHOLE_FILE, "segment %" PRId64 " before it is missing", first);
	else if (first < next)
		FAULT(v, WHOLE_FILE, "segments %" PRId64 " to %" PRId64 " before it are missing",
		      first, next - 1);
	v->linked &= first >= next;
}

/* The oldest segment that should be there now; retention may be at work while this runs. */
static int64_t oldest_allowed(struct verifier *v, const char *folder)
{
	struct seal head;

	if (head_read(folder, &head) == 0 && believes_seal(v, &head))
		v->result.oldest_segment = MAX(v->result.oldest_segment, head.oldest);
	return MAX(v->result.oldest_segment, 1);
}

static int check_segment(struct verifier *v, const char *folder, int64_t number, bool newest,
			 struct error *err)
{
	AUTO(free) char *path = segment_path(folder, number);
	int fd = segment_open(folder, number, O_RDONLY);
	int64_t expected = v->number ? v->number + 1 : v->options->first_segment;

	if (fd < 0)
		return fd == -ENOENT ? 0 : error_reading(err, fd, path);
	v->file = path;
	if (number != expected) {
		check_missing(v, MAX(expected, oldest_allowed(v, folder)), number);
		v->linked = false;
		v->result.last_seq = v->result.faults ? v->result.last_seq : 0;
	}
	v->number = number;
	int code = check_file(v, fd, newest, err);

	v->file = folder;
	return code;
}

static void load_folder_key(struct verifier *v, const char *folder, const struct segments *segments)
{
	AUTO(free) char *path = xprintf("%s/" PUBLIC_KEY_FILE, folder);
	struct file_header header;
	int code = public_key_load(path, header.key, NULL);

	v->file = path;
	if (code && code != -ENOENT)
		FAULT(v, WHOLE_FILE, "it is unreadable or damaged; give the public key with --key");
	if (code && segments->count)
		code = segment_header(folder, segments->numbers[0], &header);
	if (!code)
		buf_add(&v->keys, header.key, PUBLIC_KEY_SIZE);
	v->file = folder;
}

static void check_head(struct verifier *v, const char *folder, int code)
{
	AUTO(free) char *path = xprintf("%s/" HEAD_FILE, folder);
	const struct seal *head = &v->head;

	v->file = path;
	if (code == -ENOENT)
		REMARK(v, WHOLE_FILE, "it is missing, so only --seals can show a shortened end");
	else if (code || !believes_seal(v, head))
		FAULT(v, WHOLE_FILE, "it is damaged, or signed with another key");
	else if (head->segment >= oldest_allowed(v, folder) &&
		 table_get(&v->awaited, head->chain, HASH_SIZE))
		FAULT(v, WHOLE_FILE,
		      "the seal of seq %" PRId64 " in segment %" PRId64
		      " is not in the journal: its end was removed or altered",
		      head->seq, head->segment);
	v->file = folder;
}

static int check_folder(struct verifier *v, const char *folder, struct error *err)
{
	AUTO(segments_free) struct segments segments = { 0 };
	const struct verify_options *options = v->options;
	/* Before the segments, which a live collector only adds to. */
	int head_code = head_read(folder, &v->head);
	int code = folder_list(folder, &segments, err);

	v->file = folder;
	if (code)
		return code;
	if (!segments.count && head_code == -ENOENT)
		return error_set(err, -ENOENT, "there is no journal in %s; check --state", folder);
	if (!v->keys.len)
		load_folder_key(v, folder, &segments);
	if (!head_code)
		table_put(&v->awaited, v->head.chain, HASH_SIZE, v);
	for (size_t i = 0; !code && i < segments.count; i++) {
		int64_t number = segments.numbers[i];

		if (number >= options->first_segment &&
		    (!options->last_segment || number <= options->last_segment))
			code = check_segment(v, folder, number, i + 1 == segments.count, err);
		if (options->progress)
			options->progress(options->context, (int)(1000 * i / segments.count));
	}
	if (!code && !options->last_segment)
		check_head(v, folder, head_code);
	return code;
}

/* A SIEM holds the seals of many hosts: those under other keys are none of this journal's. */
static void check_kept_seals(struct verifier *v, bool whole_journal)
{
	const struct seal *first_lost = NULL;
	int64_t lost = 0;

	for (size_t i = 0; i < v->options->seal_count; i++) {
		const struct seal *seal = &v->options->seals[i];

		if (!believes_seal(v, seal) ||
		    (!whole_journal && seal->segment != v->header.segment))
			v->result.seals_foreign++;
		else if (!table_get(&v->awaited, seal->chain, HASH_SIZE))
			v->result.seals_matched++;
		else if (seal->segment < v->result.oldest_segment)
			v->result.seals_expired++;
		else if (!lost++ || seal->seq < first_lost->seq)
			first_lost = seal;
	}
	if (first_lost)
		FAULT(v, WHOLE_FILE,
		      "it lacks %" PRId64 " of the seals kept elsewhere, from that of seq %" PRId64
		      " in segment %" PRId64 ": it was shortened or rewritten",
		      lost, first_lost->seq, first_lost->segment);
	else if (v->options->seal_count && !v->result.seals_matched)
		FAULT(v, WHOLE_FILE,
		      "none of the seals kept elsewhere is for what it holds: they are another host's or have expired, or it was replaced");
}

void seal_name(const struct seal *seal, char name[SEAL_NAME_SIZE])
{
	AUTO(buf_free) struct buf hex = { 0 };

	buf_add_hex(&hex, seal->chain, SEAL_NAME_SIZE / 2);
	memcpy(name, hex.data, SEAL_NAME_SIZE);
}

/*
 * A bundle has a chain of its own, so no seal that a sink kept is in it. Its manifest lists those
 * that its maker found in the journal, and a kept one that is not listed shows a rewritten journal.
 */
static void check_source_seals(struct verifier *v)
{
	const cJSON *source = json_get(v->manifest, "source"), *names = json_get(source, "seals");
	int64_t first = json_get_int(source, "first_segment", 0), created = 0;
	int64_t last = json_get_int(source, "last_segment", -1), of_journal = 0, lost = 0;
	struct table listed = { 0 };
	char name[SEAL_NAME_SIZE];
	const cJSON *item;

	time_parse(json_get_str(v->manifest, "created") ?: "", &created);
	cJSON_ArrayForEach(item, names)
		if (cJSON_IsString(item))
			table_put(&listed, STR_KEY(item->valuestring), v);
	for (size_t i = 0; i < v->options->seal_count; i++) {
		const struct seal *seal = &v->options->seals[i];
		bool same_journal = !memcmp(seal->journal, v->result.journal, JOURNAL_ID_SIZE);

		of_journal += same_journal;
		seal_name(seal, name);
		if (!same_journal || seal->segment < first || seal->segment > last ||
		    seal->time > created || !believes_seal(v, seal))
			v->result.seals_foreign++;
		else if (table_get(&listed, STR_KEY(name)))
			v->result.seals_matched++;
		else
			lost++;
	}
	table_free(&listed, NULL);
	if (lost)
		FAULT(v, WHOLE_FILE,
		      "the journal that it was made from lacked %" PRId64
		      " of the seals kept elsewhere: that was shortened or rewritten",
		      lost);
	else if (!of_journal)
		FAULT(v, WHOLE_FILE,
		      "none of the seals kept elsewhere is of the journal that it was made from: they are another host's, or that was replaced");
	else if (!v->result.seals_matched)
		REMARK(v, WHOLE_FILE,
		       "the seals kept elsewhere say nothing of it: it lists none of their time, or --key lacks the journal's key; --records compares the records themselves");
}

int journal_verify(const char *path, const struct verify_options *options,
		   struct verify_result *result, struct error *err)
{
	AUTO(source_free) struct source source = SOURCE_INIT;
	AUTO(free) char *folder = NULL;
	struct verifier v = { .options = options, .scanner = SCANNER_INIT };
	int code = source_open(path, &source, err);

	if (code)
		return code;
	if (source.type == SOURCE_TEXT)
		return error_set(err, -EINVAL, "%s: not a journal or a bundle, so it has no seals",
				 source.name);
	buf_add(&v.keys, options->keys, options->key_count * PUBLIC_KEY_SIZE);
	for (size_t i = 0; i < options->seal_count; i++)
		table_put(&v.awaited, options->seals[i].chain, HASH_SIZE, &v);
	v.file = source.name;
	folder = source.type == SOURCE_FOLDER ? folder_find(path) : NULL;
	code = folder ? check_folder(&v, folder, err) :
			check_file(&v, MOVE_FD(source.fd), true, err);
	if (!code) {
		if (v.result.bundle && options->seal_count)
			check_source_seals(&v);
		else
			check_kept_seals(&v, folder != NULL);
		*result = v.result;
	}
	cJSON_Delete(v.manifest);
	table_free(&v.awaited, NULL);
	scanner_free(&v.scanner);
	buf_free(&v.keys);
	buf_free(&v.body);
	return code;
}
