#include "journal/block.h"

#include <assert.h>
#include <pthread.h>

#define MAX_SUMMARY (16 << 20)
#define MAX_BODY (129 << 20)
#define CHECK_SIZE 4
#define READ_AHEAD (32 << 10)
#define COMPRESSION_LEVEL 1

enum prefix_offset {
	AT_SALT = 4,
	AT_TYPE = 8,
	AT_FLAGS = 9,
	AT_SUMMARY_LEN = 12,
	AT_BODY_LEN = 16,
	AT_SUMMARY_CHECK = 20,
	AT_PREFIX_CHECK = 24,
};

static pthread_key_t compressor_key;
static pthread_once_t once = PTHREAD_ONCE_INIT;

static void compressor_free(void *compressor)
{
	ZSTD_freeCCtx(compressor);
}

static void set_up(void)
{
	if (pthread_key_create(&compressor_key, compressor_free))
		abort();
}

/* next may be the same array as value. */
static void chain_next(const uint8_t value[HASH_SIZE], const void *block, size_t len,
		       uint8_t next[HASH_SIZE])
{
	SHA256_CTX state;

	sha256_begin(&state);
	sha256_add(&state, value, HASH_SIZE);
	sha256_add(&state, block, len);
	sha256_end(&state, next);
}

static void check_write(uint8_t *check, const void *data, size_t len)
{
	uint8_t hash[HASH_SIZE];

	sha256(data, len, hash);
	memcpy(check, hash, CHECK_SIZE);
}

static bool check_holds(const uint8_t *check, const void *data, size_t len)
{
	uint8_t expected[CHECK_SIZE];

	check_write(expected, data, len);
	return memcmp(check, expected, CHECK_SIZE) == 0;
}

void put_le(uint8_t *at, uint64_t value, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		at[i] = (uint8_t)(value >> (8 * i));
}

void string_add(struct buf *out, const char *text)
{
	buf_add_blob(out, text ? text : "", text ? strlen(text) + 1 : 0);
}

const char *string_take(struct cursor *in)
{
	size_t len = 0;
	const char *text = cursor_blob(in, &len);

	if (!text || !len)
		return NULL;
	in->bad |= text[len - 1] != '\0';
	return in->bad ? NULL : text;
}

/* One for each thread that writes, since setting one up costs more than a small block does. */
static ZSTD_CCtx *compressor(void)
{
	pthread_once(&once, set_up);
	ZSTD_CCtx *zstd = pthread_getspecific(compressor_key);

	if (zstd)
		return zstd;
	zstd = ZSTD_createCCtx();
	if (!zstd || pthread_setspecific(compressor_key, zstd))
		abort();
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
	return zstd;
}

static size_t add_compressed(struct buf *out, const void *body, size_t len)
{
	size_t room = ZSTD_compressBound(len);
	size_t packed = ZSTD_compress2(compressor(), buf_reserve(out, room), room, body, len);

	if (ZSTD_isError(packed))
		abort();
	buf_truncate(out, out->len + packed);
	return packed;
}

void chain_add(struct chain *chain, struct buf *out, enum block_type type,
	       const struct buf *summary, const void *body, size_t len)
{
	uint8_t prefix[BLOCK_PREFIX_SIZE] = BLOCK_MAGIC;
	size_t start = out->len;
	size_t summary_len = summary ? summary->len : 0;

	assert(len <= BLOCK_MAX_UNPACKED && summary_len <= MAX_SUMMARY);
	buf_add(out, prefix, sizeof(prefix));
	if (summary)
		buf_add(out, summary->data, summary_len);
	put_le(prefix + AT_BODY_LEN, len ? add_compressed(out, body, len) : 0, 4);
	put_le(prefix + AT_SUMMARY_LEN, summary_len, 4);
	memcpy(prefix + AT_SALT, chain->salt, BLOCK_SALT_SIZE);
	prefix[AT_TYPE] = type;
	prefix[AT_FLAGS] = BLOCK_REQUIRED;
	check_write(prefix + AT_SUMMARY_CHECK, out->data + start + sizeof(prefix), summary_len);
	check_write(prefix + AT_PREFIX_CHECK, prefix, AT_PREFIX_CHECK);
	memcpy(out->data + start, prefix, sizeof(prefix));

	chain_next(chain->value, out->data + start, out->len - start, chain->value);
	buf_add(out, chain->value, HASH_SIZE);
}

void chain_start(struct chain *chain, struct buf *out, const struct file_header *header,
		 const char *manifest)
{
	AUTO(buf_free) struct buf summary = { 0 };

	buf_add_varint(&summary, FORMAT_VERSION);
	buf_add_varint(&summary, header->type);
	buf_add(&summary, header->journal, JOURNAL_ID_SIZE);
	buf_add_varint(&summary, header->segment);
	buf_add_varint(&summary, header->seq);
	buf_add_varint(&summary, header->time);
	buf_add_varint(&summary, header->mark.ring);
	buf_add_varint(&summary, header->mark.position);
	buf_add(&summary, header->key, PUBLIC_KEY_SIZE);
	buf_add(&summary, header->previous, HASH_SIZE);

	arc4random_buf(chain->salt, BLOCK_SALT_SIZE);
	memcpy(chain->value, header->previous, HASH_SIZE);
	chain_add(chain, out, BLOCK_HEADER, &summary, manifest, manifest ? strlen(manifest) : 0);
}

static void take_bytes(struct cursor *in, void *out, size_t len)
{
	const void *bytes = cursor_take(in, len);

	if (bytes)
		memcpy(out, bytes, len);
}

/* Leaves room to count on from any number that a file claims. */
static int64_t take_counter(struct cursor *in)
{
	uint64_t value = cursor_varint(in);

	in->bad |= value > INT64_MAX / 2;
	return (int64_t)value;
}

int header_parse(const struct block *block, struct file_header *header)
{
	struct cursor in = block->summary;

	if (block->type != BLOCK_HEADER)
		return -EBADMSG;
	*header = (struct file_header){ .version = cursor_varint(&in) };
	if (header->version > FORMAT_VERSION)
		return -EPROTONOSUPPORT;
	header->type = cursor_varint(&in);
	take_bytes(&in, header->journal, JOURNAL_ID_SIZE);
	header->segment = take_counter(&in);
	header->seq = take_counter(&in);
	header->time = (int64_t)cursor_varint(&in);
	header->mark.ring = cursor_varint(&in);
	header->mark.position = cursor_varint(&in);
	take_bytes(&in, header->key, PUBLIC_KEY_SIZE);
	take_bytes(&in, header->previous, HASH_SIZE);
	return in.bad ? -EBADMSG : 0;
}

void scanner_open(struct scanner *scanner, int fd)
{
	if (scanner->fd >= 0)
		close(scanner->fd);
	scanner->fd = fd;
	scanner->offset = 0;
	scanner->salted = false;
	scanner->window.len = 0;
}

void scanner_free(struct scanner *scanner)
{
	scanner_open(scanner, -1);
	buf_free(&scanner->window);
	ZSTD_freeDCtx(MOVE(scanner->zstd));
}

/* Points at the file's bytes from offset. Returns how many there are: under len at its end. */
static ssize_t scanner_view(struct scanner *scanner, int64_t offset, size_t len,
			    const uint8_t **bytes)
{
	struct buf *window = &scanner->window;

	if (offset < scanner->window_offset ||
	    offset + (int64_t)len > scanner->window_offset + (int64_t)window->len) {
		size_t wanted = MAX(len, READ_AHEAD);

		window->len = 0;
		scanner->window_offset = offset;
		buf_reserve(window, wanted);
		while (window->len < len) {
			ssize_t got = pread(scanner->fd, window->data + window->len,
					    wanted - window->len, offset + (int64_t)window->len);

			if (got == 0)
				break;
			if (got < 0 && errno != EINTR)
				return -errno;
			window->len += MAX(got, 0);
		}
	}
	*bytes = (const uint8_t *)window->data + (offset - scanner->window_offset);
	return scanner->window_offset + (int64_t)window->len - offset;
}

/* Whether the block's last byte is there, without reading the body that a query may skip. */
static int scanner_reaches(struct scanner *scanner, int64_t end)
{
	uint8_t last;

	if (end <= scanner->window_offset + (int64_t)scanner->window.len)
		return SCAN_BLOCK;
	ssize_t got = pread(scanner->fd, &last, 1, end - 1);

	if (got < 0)
		return -errno;
	return got ? SCAN_BLOCK : SCAN_UNFINISHED;
}

static int scanner_parse(struct scanner *scanner, int64_t offset, struct block *block)
{
	const uint8_t *bytes = NULL;
	ssize_t len = scanner_view(scanner, offset, BLOCK_PREFIX_SIZE, &bytes);

	*block = (struct block){ .offset = offset };
	if (len <= 0)
		return len < 0 ? (int)len : SCAN_END;
	if (memcmp(bytes, BLOCK_MAGIC, MIN(len, BLOCK_MAGIC_SIZE)) != 0)
		return SCAN_DAMAGE;
	if (len < BLOCK_PREFIX_SIZE)
		return SCAN_UNFINISHED;

	struct cursor lengths = cursor_over(bytes + AT_SUMMARY_LEN, 8);
	size_t summary_len = cursor_le(&lengths, 4);

	block->body_len = cursor_le(&lengths, 4);
	if (!check_holds(bytes + AT_PREFIX_CHECK, bytes, AT_PREFIX_CHECK) ||
	    summary_len > MAX_SUMMARY || block->body_len > MAX_BODY)
		return SCAN_DAMAGE;
	block->type = bytes[AT_TYPE];
	block->flags = bytes[AT_FLAGS];
	block->size = (int64_t)(BLOCK_PREFIX_SIZE + summary_len + block->body_len + HASH_SIZE);

	int found = scanner_reaches(scanner, offset + block->size);

	if (found != SCAN_BLOCK)
		return found;
	len = scanner_view(scanner, offset, BLOCK_PREFIX_SIZE + summary_len, &bytes);
	if (len < (ssize_t)(BLOCK_PREFIX_SIZE + summary_len))
		return len < 0 ? (int)len : SCAN_UNFINISHED;
	if (!check_holds(bytes + AT_SUMMARY_CHECK, bytes + BLOCK_PREFIX_SIZE, summary_len))
		return SCAN_DAMAGE;
	block->summary = cursor_over(bytes + BLOCK_PREFIX_SIZE, summary_len);
	memcpy(scanner->salt, bytes + AT_SALT, BLOCK_SALT_SIZE);
	scanner->salted = true;
	return SCAN_BLOCK;
}

/* Finds the next whole block from *offset on; without one, *offset is where the file ends. */
static int scanner_search(struct scanner *scanner, int64_t *offset)
{
	uint8_t marker[BLOCK_MAGIC_SIZE + BLOCK_SALT_SIZE] = BLOCK_MAGIC;
	size_t marker_len = scanner->salted ? sizeof(marker) : BLOCK_MAGIC_SIZE;
	struct block block;

	memcpy(marker + AT_SALT, scanner->salt, BLOCK_SALT_SIZE);
	for (;;) {
		const uint8_t *bytes = NULL;
		ssize_t len = scanner_view(scanner, *offset, BLOCK_PREFIX_SIZE, &bytes);

		if (len < BLOCK_PREFIX_SIZE) {
			*offset += MAX(len, 0);
			return len < 0 ? (int)len : SCAN_BAD_TAIL;
		}
		const uint8_t *hit = memmem(bytes, len, marker, marker_len);

		if (!hit) {
			*offset += len - (ssize_t)marker_len + 1;
			continue;
		}
		*offset += hit - bytes;
		int found = scanner_parse(scanner, *offset, &block);

		if (found < 0 || found == SCAN_BLOCK)
			return found < 0 ? found : SCAN_DAMAGE;
		/* Lengths that passed their check are trusted, which keeps the search linear. */
		*offset += found == SCAN_DAMAGE && block.size ? block.size : 1;
	}
}

int scanner_next(struct scanner *scanner, struct block *block)
{
	int found = scanner_parse(scanner, scanner->offset, block);

	if (found == SCAN_BLOCK) {
		scanner->offset += block->size;
	} else if (found == SCAN_DAMAGE) {
		int64_t next = scanner->offset + MAX(block->size, 1);

		found = scanner_search(scanner, &next);
		block->size = next - scanner->offset;
		if (found == SCAN_DAMAGE)
			scanner->offset = next;
	}
	/* A new collector replaces a torn tail, so none of it may be remembered. */
	if (found != SCAN_BLOCK && found != SCAN_DAMAGE)
		scanner->window.len = 0;
	return found;
}

int header_read(int fd, struct file_header *header)
{
	struct scanner scanner = { .fd = fd };
	struct block block;
	int found = scanner_parse(&scanner, 0, &block);

	if (found >= 0)
		found = found == SCAN_BLOCK ? header_parse(&block, header) : -EBADMSG;
	buf_free(&scanner.window);
	return found;
}

int scanner_load(struct scanner *scanner, struct block *block)
{
	size_t summary_len = block->size - BLOCK_PREFIX_SIZE - block->body_len - HASH_SIZE;
	ssize_t len = scanner_view(scanner, block->offset, block->size, &block->bytes);

	if (len < block->size)
		return len < 0 ? (int)len : -EBADMSG;
	block->summary = cursor_over(block->bytes + BLOCK_PREFIX_SIZE, summary_len);
	return 0;
}

int scanner_body(struct scanner *scanner, struct block *block, struct buf *out)
{
	int err = scanner_load(scanner, block);

	buf_truncate(out, 0);
	if (err || !block->body_len)
		return err;

	const uint8_t *body = block->summary.end;
	unsigned long long len = ZSTD_getFrameContentSize(body, block->body_len);

	if (len > BLOCK_MAX_UNPACKED)
		return -EBADMSG;
	if (!scanner->zstd)
		scanner->zstd = ZSTD_createDCtx();
	if (!scanner->zstd)
		abort();
	if (ZSTD_decompressDCtx(scanner->zstd, buf_reserve(out, len), len, body, block->body_len) !=
	    len)
		return -EBADMSG;
	buf_truncate(out, len);
	return 0;
}

bool block_follows(const struct block *block, uint8_t value[HASH_SIZE])
{
	size_t len = block->size - HASH_SIZE;
	uint8_t expected[HASH_SIZE];

	chain_next(value, block->bytes, len, expected);
	memcpy(value, block->bytes + len, HASH_SIZE);
	return memcmp(value, expected, HASH_SIZE) == 0;
}
