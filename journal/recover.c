#include "journal/recover.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "common/base/text.h"
#include "journal/folder.h"
#include "journal/source.h"

struct recovery {
	const char *folder;
	struct outbox *outbox;
	struct journal_end *end;
	bool has_header, has_content, head_found;
};

static void take_seal(struct recovery *recovery, const struct block *block)
{
	struct journal_end *end = recovery->end;

	if (seal_parse(block->summary, &end->seal) == 0)
		recovery->head_found |= memcmp(end->seal.chain, end->head.chain, HASH_SIZE) == 0;
}

static void take_block(struct recovery *recovery, const struct block *block)
{
	struct journal_end *end = recovery->end;
	struct summary summary;

	end->size = block->offset + block->size;
	end->unsealed = block->type != BLOCK_SEAL;
	recovery->has_content |= block->type != BLOCK_HEADER;
	if (block->type == BLOCK_SEAL)
		take_seal(recovery, block);
	if (block->type == BLOCK_RECORDS && summary_parse(block, &summary) == 0) {
		end->at.seq = summary.last_seq;
		end->at.time = MAX(end->at.time, summary.latest);
		end->at.mark = summary.mark;
	}
}

/* A block counts only if all of it is as it was written: a crash can leave holes of zeroes. */
static int scan_segment(struct recovery *recovery, struct scanner *scanner)
{
	struct journal_end *end = recovery->end;
	uint8_t value[HASH_SIZE];
	struct block block;
	int found = header_read(scanner->fd, &end->at);

	if (found && found != -EBADMSG)
		return found;
	recovery->has_header = !found;
	memcpy(value, end->at.previous, HASH_SIZE);
	for (bool linked = true;; linked = found == SCAN_BLOCK) {
		found = scanner_next(scanner, &block);
		if (found == SCAN_DAMAGE)
			continue;
		if (found != SCAN_BLOCK)
			return MIN(found, 0);
		int code = scanner_load(scanner, &block);

		if (code)
			return code;
		if (!block_follows(&block, value) && linked)
			continue;
		take_block(recovery, &block);
		memcpy(end->chain.value, value, HASH_SIZE);
		memcpy(end->chain.salt, scanner->salt, BLOCK_SALT_SIZE);
	}
}

static int copy_tail(int fd, off_t from, off_t until, const char *path)
{
	AUTO(close) int out = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	while (out >= 0 && from < until && sendfile(out, fd, &from, until - from) > 0)
		;
	if (from == until && fsync(out) == 0)
		return 0;

	int code = errno ? -errno : -EIO;

	if (out >= 0)
		unlink(path);
	return code;
}

/* With nothing to keep, the whole file goes. */
static int set_aside(struct recovery *recovery, int fd, const char *path, off_t keep)
{
	AUTO(free) char *aside = xprintf("%s.%" PRId64 ".torn", path, clock_wall_ns());
	struct stat status;

	if (fstat(fd, &status))
		return -errno;
	if (keep && keep == status.st_size)
		return 0;

	/* A full disk, which is what tore the tail, must not keep the collector from starting. */
	int lost = keep ? copy_tail(fd, keep, status.st_size, aside) : 0;

	if (keep ? ftruncate(fd, keep) : rename(path, aside))
		return -errno;
	outbox_add_loss(recovery->outbox, "the journal had a torn tail of %jd bytes, %s %s",
			(intmax_t)(status.st_size - keep),
			lost ? "dropped because it could not be saved:" : "set aside in",
			lost ? strerror(-lost) : path_basename(aside));
	return 0;
}

static int recover_segment(struct recovery *recovery, int64_t number, struct error *err)
{
	AUTO(scanner_free) struct scanner scanner = SCANNER_INIT;
	AUTO(free) char *path = segment_path(recovery->folder, number);
	struct journal_end *end = recovery->end;
	int code = segment_open(recovery->folder, number, O_RDWR);

	if (code >= 0) {
		scanner_open(&scanner, code);
		code = scan_segment(recovery, &scanner);
	}
	if (code == -EPROTONOSUPPORT)
		return error_newer_format(err, path, &end->at);
	if (!recovery->has_content)
		end->size = 0;
	if (!code)
		code = set_aside(recovery, scanner.fd, path, end->size);
	if (code)
		return error_set(err, code, "cannot recover %s: %s", path, strerror(-code));
	end->at.segment = recovery->has_content ? number : number - 1;
	return 0;
}

/* Goes on from the place that the head names, so that the chain shows the break for good. */
static void follow_head(struct recovery *recovery)
{
	struct journal_end *end = recovery->end;
	const struct seal *head = &end->head;

	if (!head->segment || recovery->head_found || end->at.segment > head->segment)
		return;
	outbox_add_loss(recovery->outbox,
			"the journal was sealed up to seq %" PRId64 " in segment %" PRId64
			", but that seal is gone and the journal ends at seq %" PRId64,
			head->seq, head->segment, end->at.seq);
	end->at.segment = head->segment;
	end->at.seq = MAX(end->at.seq, head->seq);
	end->size = 0;
	end->unsealed = false;
	end->seal.segment = 0;
	memcpy(end->chain.value, head->chain, HASH_SIZE);
}

static void replace_head(struct recovery *recovery)
{
	struct journal_end *end = recovery->end;

	end->head = (struct seal){ .oldest = MAX(end->seal.oldest, 1), .time = clock_wall_ns() };
	if (!recovery->has_header && end->seal.segment)
		memcpy(end->at.journal, end->seal.journal, JOURNAL_ID_SIZE);
	else if (!recovery->has_header)
		arc4random_buf(end->at.journal, JOURNAL_ID_SIZE);
	memcpy(end->head.journal, end->at.journal, JOURNAL_ID_SIZE);
	if (recovery->has_content)
		outbox_add_loss(
			recovery->outbox,
			"the journal's head was missing or signed with another key, so a shortened end would not show");
}

int journal_recover(const char *folder, const struct signing_key *key, struct outbox *outbox,
		    struct journal_end *end, struct error *err)
{
	AUTO(segments_free) struct segments segments = { 0 };
	struct recovery recovery = { .folder = folder, .outbox = outbox, .end = end };
	int code = folder_list(folder, &segments, err);

	*end = (struct journal_end){ 0 };
	end->head_is_new =
		head_read(folder, &end->head) || !seal_signed_by(&end->head, key->public);
	for (size_t i = segments.count; !code && i > 0 && !recovery.has_content; i--)
		code = recover_segment(&recovery, segments.numbers[i - 1], err);
	if (code)
		return code;
	if (end->head_is_new)
		replace_head(&recovery);
	follow_head(&recovery);
	memcpy(end->at.journal, end->head.journal, JOURNAL_ID_SIZE);
	memcpy(end->at.key, key->public, PUBLIC_KEY_SIZE);
	end->at.type = FILE_SEGMENT;
	return 0;
}
