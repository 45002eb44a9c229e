/* For the targets that read records: reads a file to its end, and uses all that it yields. */
#pragma once

#include <fcntl.h>

#include "journal/reader.h"
#include "journal/records.h"
#include "journal/verify.h"
#include "tests/fuzz/fuzz.h"

static inline void read_records(const char *path, const struct reader_query *query)
{
	AUTO(reader_close) struct reader *reader = NULL;
	AUTO(buf_free) struct buf text = { 0 };
	struct event *event;
	struct error err;
	const void *data;
	size_t len;

	if (reader_open(path, query, &reader, &err))
		return;
	for (int item; (item = reader_next(reader, &event, &err)) > READER_END;) {
		if (item == READER_CHECKPOINT)
			reader_checkpoint(reader, &data, &len, &err);
		if (item != READER_EVENT)
			continue;
		buf_truncate(&text, 0);
		event_to_json(&text, event);
		event_describe(&text, event);
		REQUIRE(!memchr(text.data, '\n', text.len));
		REQUIRE(reader_progress(reader) <= 1000);
	}
}

static inline void check_note(UNUSED void *context, const struct verify_note *note)
{
	REQUIRE(strstr(note->text, note->file));
}

static inline void read_and_verify(const void *data, size_t size)
{
	const char *path = fuzz_file(data, size);
	struct verify_result result;
	struct error err;

	read_records(path, NULL);
	read_records(path, &(struct reader_query){ .sandbox = "a", .with_global = true });
	journal_verify(path, &(struct verify_options){ .note = check_note }, &result, &err);
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned int seed);

static inline void mutate_buf(struct buf *content)
{
	size_t len = content->len;

	/* Mostly in place, since the lengths of the sections come first. */
	buf_reserve(content, 1);
	buf_truncate(content, LLVMFuzzerMutate((uint8_t *)content->data, len, MAX(len, 1)));
}

/*
 * Checksums stop a mutation of the file at its block's door. So three times in four, one block's
 * summary or unpacked body is mutated instead, and the file is framed anew around it.
 */
static inline size_t mutate_blocks(uint8_t *data, size_t size, size_t max_size, unsigned int seed)
{
	AUTO(scanner_free) struct scanner scanner = SCANNER_INIT;
	AUTO(buf_free) struct buf framed = { 0 };
	AUTO(buf_free) struct buf summary = { 0 };
	AUTO(buf_free) struct buf body = { 0 };
	struct chain chain = { 0 };
	struct block block;

	scanner_open(&scanner, open(fuzz_file(data, size), O_RDONLY | O_CLOEXEC));
	for (uint64_t at = 0; seed % 4 && scanner_next(&scanner, &block) == SCAN_BLOCK; at++) {
		uint64_t choice = hash_bytes(&at, sizeof(at), seed) % 8;

		if (scanner_body(&scanner, &block, &body))
			continue;
		buf_truncate(&summary, 0);
		buf_add(&summary, block.summary.at, cursor_left(&block.summary));
		if (choice < 4 && (!choice || body.len))
			mutate_buf(choice ? &body : &summary);
		chain_add(&chain, &framed, block.type, &summary, body.data, body.len);
	}
	if (!framed.len || framed.len > max_size)
		return LLVMFuzzerMutate(data, size, max_size);
	memcpy(data, framed.data, framed.len);
	return framed.len;
}
