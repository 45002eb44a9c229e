/*
 * The container that segments and bundles share (docs/journal.md): blocks that each stand alone
 * for reading, and are chained by SHA-256 for verifying. A chain writes them; a scanner walks a
 * file of them with pread(), so that a file which shrinks or goes away is only ever an error.
 */
#pragma once

#include <zstd.h>

#include "common/base/sha256.h"
#include "common/base/signing.h"

#define FORMAT_VERSION 1
#define BLOCK_MAGIC "\211CGW"
#define BLOCK_MAGIC_SIZE 4
#define BLOCK_SALT_SIZE 4
#define BLOCK_PREFIX_SIZE 28
#define BLOCK_MAX_UNPACKED (128 << 20)
#define BLOCK_REQUIRED 1 /* a flag: a reader may not skip it in silence */
#define JOURNAL_ID_SIZE 16

enum block_type {
	BLOCK_HEADER = 1,
	BLOCK_CHECKPOINT,
	BLOCK_RECORDS,
	BLOCK_SEAL,
};

enum file_type {
	FILE_SEGMENT = 1,
	FILE_BUNDLE,
};

/* Where in the kernel's ring the flushed records end. Stored with each block, never interpreted. */
struct journal_mark {
	uint64_t ring, position;
};

struct file_header {
	uint64_t version, type;
	uint8_t journal[JOURNAL_ID_SIZE];
	int64_t segment;
	int64_t seq, time; /* of the newest record before this file */
	struct journal_mark mark;
	uint8_t key[PUBLIC_KEY_SIZE];
	uint8_t previous[HASH_SIZE];
};

struct chain {
	uint8_t salt[BLOCK_SALT_SIZE];
	uint8_t value[HASH_SIZE];
};

struct block {
	uint8_t type, flags;
	int64_t offset, size;
	struct cursor summary; /* until the scanner is used again */
	size_t body_len;
	const uint8_t *bytes; /* all of it, after scanner_load() */
};

enum scan_result {
	SCAN_END,
	SCAN_BLOCK,
	SCAN_UNFINISHED, /* the file ends within a block */
	SCAN_DAMAGE, /* block has the offset and size of what was passed over */
	SCAN_BAD_TAIL, /* the same, but no block follows, and the scanner has not moved */
};

struct scanner {
	int fd;
	int64_t offset; /* of the next block */
	bool salted;
	uint8_t salt[BLOCK_SALT_SIZE];
	struct buf window;
	int64_t window_offset;
	ZSTD_DCtx *zstd;
};

/* Starts a file: appends its header block to out. manifest may be NULL. */
void chain_start(struct chain *chain, struct buf *out, const struct file_header *header,
		 const char *manifest);
/* Appends a block to out. summary may be NULL; the body is compressed here. */
void chain_add(struct chain *chain, struct buf *out, enum block_type type,
	       const struct buf *summary, const void *body, size_t len);

/* -EPROTONOSUPPORT for a later version, which is then all that header holds. */
int header_parse(const struct block *block, struct file_header *header);
/* The header of a file, without moving a scanner through it. */
int header_read(int fd, struct file_header *header);

/* Takes over fd. A scanner starts out as SCANNER_INIT, and may be opened again and again. */
#define SCANNER_INIT ((struct scanner){ .fd = -1 })
void scanner_open(struct scanner *scanner, int fd);
void scanner_free(struct scanner *scanner);

static inline void scanner_free_auto(struct scanner *scanner)
{
	scanner_free(scanner);
}

/* An enum scan_result, or a negative errno. Where the file ends it may be asked again later. */
int scanner_next(struct scanner *scanner, struct block *block);
int scanner_load(struct scanner *scanner, struct block *block);
/* Replaces out with the unpacked body; -EBADMSG if it is damaged. */
int scanner_body(struct scanner *scanner, struct block *block, struct buf *out);

/* Whether a loaded block follows the chain value. Either way, value becomes the block's own. */
bool block_follows(const struct block *block, uint8_t value[HASH_SIZE]);

/* Encodings that summaries and bodies share. Differences wrap, so any input is safe. */
void put_le(uint8_t *at, uint64_t value, size_t bytes);
void string_add(struct buf *out, const char *text);
const char *string_take(struct cursor *in);

static inline int64_t wrapping_add(int64_t base, uint64_t difference)
{
	return (int64_t)((uint64_t)base + difference);
}
