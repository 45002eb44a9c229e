#include "journal/writer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "journal/digest.h"
#include "journal/folder.h"
#include "journal/recover.h"
#include "journal/retention.h"

#define SEGMENT_MAX_RECORDS 1000000
#define BACKLOG_KEPT (1 << 20)

struct journal {
	char *state, *folder;
	struct journal_settings settings;
	struct signing_key key;
	struct outbox outbox;
	struct digest_writer digests;
	struct head head;
	struct syncer *syncer;
	struct retention retention;

	/*
	 * Blocks are encoded once, into the backlog, and only ever appended: after a failed write
	 * a reader sees an unfinished block, and the retry completes it. The chain and at describe
	 * the end of the backlog; the rest, what the file holds.
	 */
	struct packer packer;
	struct buf backlog;
	struct chain chain;
	struct file_header at;
	struct seal seal; /* the newest */
	int64_t unsealed_since; /* on the monotonic clock; 0 if all is sealed */
	bool announce_seal; /* once it is written */

	struct sync_job written;
	int64_t size, checkpoint_end, started, first_seq;
	int64_t synced_size; /* as of the start of the last sync, unless that failed */
	bool folder_lost; /* it must be made again before the next segment */
	bool ready, only_seals; /* nothing but records of seals is unsealed */
};

/* Makes whatever is missing of the folders and the key pair. */
static int journal_prepare(struct journal *journal, struct error *err)
{
	AUTO(free) char *keys = xprintf("%s/" KEYS_FOLDER, journal->state);
	AUTO(free) char *private_path = xprintf("%s/" PRIVATE_KEY_FILE, journal->state);
	AUTO(free) char *public_path = xprintf("%s/" PUBLIC_KEY_FILE, journal->folder);
	uint8_t published[PUBLIC_KEY_SIZE];
	int code = dir_make(journal->folder, 0700);

	if (!code)
		code = dir_make(keys, 0700);
	if (code)
		return error_set(err, code, "cannot make the journal in %s: %s", journal->state,
				 strerror(-code));
	if (!journal->ready)
		code = signing_key_load(private_path, &journal->key, err);
	if (code == -ENOENT)
		code = signing_key_create(private_path, &journal->key, err);
	if (code || (public_key_load(public_path, published, NULL) == 0 &&
		     memcmp(published, journal->key.public, PUBLIC_KEY_SIZE) == 0))
		return code;
	return public_key_save(public_path, &journal->key, err);
}

static int journal_failure(const struct journal *journal, int code, struct error *err)
{
	return error_set(err, code, "cannot write the journal in %s: %s%s", journal->folder,
			 strerror(-code),
			 code == -ENOSPC || code == -EDQUOT ? "; free some space there" : "");
}

static void journal_add_seal(struct journal *journal, uint8_t flags)
{
	journal->seal = (struct seal){
		.segment = journal->at.segment,
		.seq = journal->at.seq,
		.time = clock_wall_ns(),
		.oldest = head_oldest(&journal->head),
		.flags = flags,
	};
	memcpy(journal->seal.journal, journal->at.journal, JOURNAL_ID_SIZE);
	seal_chain(&journal->seal, &journal->key, &journal->chain, &journal->backlog);
	journal->unsealed_since = 0;
	journal->announce_seal = true;
	journal->only_seals = !journal->packer.summary.tally.records;
}

static int journal_resume(struct journal *journal, struct error *err)
{
	struct journal_end end;
	int code = journal_recover(journal->folder, &journal->key, &journal->outbox, &end, err);

	if (!code)
		code = head_open(&journal->head, journal->folder, &journal->key, &end.head,
				 end.head_is_new, err);
	if (code)
		return code;
	journal->at = end.at;
	journal->chain = end.chain;
	journal->seal = end.seal;
	journal->size = end.size;
	journal->written.seq = end.at.seq;
	digest_writer_resume(&journal->digests, journal->folder, end.at.segment);
	if (!end.size)
		return 0;
	code = segment_open(journal->folder, end.at.segment, O_WRONLY);
	if (code < 0)
		return journal_failure(journal, code, err);
	journal->written.fd = code;
	journal->written.new_name = end.unsealed;
	if (end.unsealed)
		journal_add_seal(journal, SEAL_LATE);
	return 0;
}

int journal_open(const char *state, const struct yaml *settings, struct journal **out,
		 struct error *err)
{
	AUTO(journal_close) struct journal *journal = xalloc(sizeof(*journal));

	journal->state = xstrdup(state);
	journal->folder = xprintf("%s/" JOURNAL_FOLDER, state);
	journal->outbox = OUTBOX_INIT;
	journal->head = HEAD_INIT;
	journal->written.fd = -1;
	journal->retention = (struct retention){
		.folder = journal->folder,
		.bundles = xprintf("%s/" BUNDLES_FOLDER, state),
		.settings = &journal->settings,
		.head = &journal->head,
		.outbox = &journal->outbox,
	};
	int code = journal_settings_parse(settings, &journal->settings, err);

	if (!code)
		code = journal_prepare(journal, err);
	if (!code)
		code = journal_resume(journal, err);
	if (!code)
		code = syncer_new(journal->folder, &journal->head, &journal->syncer, err);
	if (code)
		return code;
	journal->ready = true;
	*out = MOVE(journal);
	return 0;
}

void journal_set_reducer(struct journal *journal, checkpoint_reducer *reduce)
{
	journal->retention.reduce = reduce;
}

int64_t journal_last_seq(const struct journal *journal)
{
	return journal->at.seq;
}

struct journal_mark journal_last_mark(const struct journal *journal)
{
	return journal->at.mark;
}

static void journal_end_block(struct journal *journal, struct journal_mark mark)
{
	const struct summary *summary = &journal->packer.summary;

	if (!summary->tally.records)
		return;
	journal->at.seq = summary->last_seq;
	journal->at.time = MAX(journal->at.time, summary->latest);
	journal->at.mark = mark;
	if (!journal->unsealed_since)
		journal->unsealed_since = clock_monotonic_ns();
	packer_finish(&journal->packer, mark, &journal->chain, &journal->backlog);
}

const struct event *journal_append(struct journal *journal, const struct event *event)
{
	/* Under the old mark, a crash repeats these records rather than losing the next. */
	if (packer_overfull(&journal->packer) && journal->written.fd >= 0)
		journal_end_block(journal, journal->at.mark);
	event = digest_writer_pass(&journal->digests, &journal->key, event);
	packer_add(&journal->packer, event);
	journal->only_seals &= event->op == OP_SEAL;
	return event;
}

bool journal_block_full(const struct journal *journal)
{
	return packer_full(&journal->packer);
}

size_t journal_backlog(const struct journal *journal)
{
	return journal->backlog.len;
}

static void journal_announce_seal(struct journal *journal)
{
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(buf_free) struct buf detail = { 0 };
	char fingerprint[FINGERPRINT_SIZE];

	seal_to_text(&text, &journal->seal);
	key_fingerprint(journal->key.public, fingerprint);
	json_open(&detail, NULL);
	json_int(&detail, "segment", journal->seal.segment);
	json_int(&detail, "seq", journal->seal.seq);
	if (journal->seal.flags & SEAL_LATE)
		json_bool(&detail, "late", true);
	json_str(&detail, "key", fingerprint);
	json_str(&detail, "seal", text.data);
	json_close(&detail);
	outbox_add(&journal->outbox,
		   &(struct event){ .kind = KIND_HEARTBEAT, .op = OP_SEAL, .detail = detail.data });
	journal->announce_seal = false;
}

static int journal_write_backlog(struct journal *journal, struct error *err)
{
	struct buf *backlog = &journal->backlog;

	while (backlog->len) {
		ssize_t done = TEMP_FAILURE_RETRY(
			pwrite(journal->written.fd, backlog->data, backlog->len, journal->size));

		if (done <= 0)
			return journal_failure(journal, done ? -errno : -ENOSPC, err);
		journal->size += done;
		memmove(backlog->data, backlog->data + done, backlog->len - done);
		buf_truncate(backlog, backlog->len - done);
	}
	if (backlog->cap > BACKLOG_KEPT)
		buf_free(backlog);
	journal->written.seq = journal->at.seq;
	journal->written.seal = journal->seal;
	if (journal->announce_seal)
		journal_announce_seal(journal);
	return 0;
}

int journal_flush(struct journal *journal, struct journal_mark mark, struct error *err)
{
	if (journal->written.fd < 0)
		return error_set(err, -EBADF, "no segment could be started in %s", journal->folder);
	journal_end_block(journal, mark);
	return journal_write_backlog(journal, err);
}

void journal_sync_start(struct journal *journal)
{
	syncer_start(journal->syncer, &journal->written);
	journal->written.new_name = false;
	journal->synced_size = journal->size;
}

int journal_sync_fd(const struct journal *journal)
{
	return syncer_fd(journal->syncer);
}

int journal_sync_finish(struct journal *journal, int64_t *seq, struct error *err)
{
	int code = syncer_result(journal->syncer, seq);

	if (!code)
		return 0;
	journal->written.new_name = true;
	journal->synced_size = 0;
	return journal_failure(journal, code, err);
}

/* Nothing is added while the backlog is stuck, so that retries do not pile up seals. */
static int journal_write_seal(struct journal *journal, struct error *err)
{
	int code = journal_write_backlog(journal, err);

	if (code || !journal->unsealed_since)
		return code;
	journal_add_seal(journal, 0);
	return journal_write_backlog(journal, err);
}

int journal_seal(struct journal *journal, struct error *err)
{
	bool needed = journal->unsealed_since || journal->announce_seal;
	int code = journal_write_seal(journal, err);

	if (!code && needed)
		journal_sync_start(journal);
	return code;
}

bool journal_is_settled(const struct journal *journal)
{
	return !journal->backlog.len && !journal->unsealed_since &&
	       journal->synced_size == journal->size && syncer_is_idle(journal->syncer);
}

/* A segment is on disk before the next exists, so no crash leaves a hole between them. */
static int journal_end_segment(struct journal *journal, struct error *err)
{
	int code = journal_write_seal(journal, err);

	if (code || journal_is_settled(journal))
		return code;
	journal->written.new_name = true;
	code = syncer_run(journal->syncer, &journal->written);
	return code ? journal_failure(journal, code, err) : 0;
}

bool journal_segment_full(const struct journal *journal)
{
	int64_t records = journal->at.seq - journal->first_seq;

	/* The record of the last segment's seal alone is no reason to start another. */
	return !journal->backlog.len && records > 1 &&
	       (journal->size - journal->checkpoint_end >= journal->settings.segment_size ||
		records >= SEGMENT_MAX_RECORDS ||
		clock_monotonic_ns() - journal->started >= journal->settings.segment_age);
}

/* Returns its descriptor. Readers never see a segment without its header and checkpoint. */
static int segment_create(const char *folder, int64_t number, const struct buf *start)
{
	AUTO(free) char *draft = xprintf("%s/.next", folder);
	AUTO(free) char *path = segment_path(folder, number);
	AUTO(close) int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0640);
	int code = fd < 0 ? -errno : fd_write_all(fd, start->data, start->len);

	if (!code && rename(draft, path))
		code = -errno;
	if (!code)
		return MOVE_FD(fd);
	unlink(draft);
	return code;
}

bool journal_has_segment(const struct journal *journal)
{
	return journal->written.fd >= 0;
}

bool journal_notice_loss(struct journal *journal)
{
	AUTO(free) char *path = segment_path(journal->folder, journal->at.segment);
	AUTO(free) char *head_path = xprintf("%s/" HEAD_FILE, journal->folder);

	if (journal->written.fd < 0)
		return false;

	bool has_segment = !file_is_lost(journal->written.fd, path, journal->size);

	/* If a rotation came just after the deletion, only the head shows it. */
	if (has_segment && !file_is_lost(journal->head.fd, head_path, 0))
		return false;
	journal_end_block(journal, journal->at.mark);
	if (has_segment)
		journal_end_segment(journal, NULL);
	/* The next checkpoint covers the records that are still in memory, so they go too. */
	buf_truncate(&journal->backlog, 0);
	close(MOVE_FD(journal->written.fd));
	journal->written.seq = journal->at.seq;
	journal->folder_lost = true;
	return true;
}

static int journal_remake_folder(struct journal *journal, struct error *err)
{
	int code = journal_prepare(journal, err);

	if (!code)
		code = head_open(&journal->head, journal->folder, &journal->key, NULL, true, err);
	journal->folder_lost = code;
	return code;
}

int journal_rotate(struct journal *journal, const void *checkpoint, size_t len, struct error *err)
{
	AUTO(buf_free) struct buf start = { 0 };
	struct chain chain;
	int code = 0;

	if (journal->written.fd >= 0)
		code = journal_end_segment(journal, err);
	else if (journal->folder_lost)
		code = journal_remake_folder(journal, err);
	if (code)
		return code;
	if (len > BLOCK_MAX_UNPACKED)
		return error_set(err, -EFBIG, "a checkpoint may be %d MiB; load fewer rules",
				 BLOCK_MAX_UNPACKED >> 20);

	struct file_header header = journal->at;

	header.segment++;
	memcpy(header.previous, journal->chain.value, HASH_SIZE);
	chain_start(&chain, &start, &header, NULL);
	chain_add(&chain, &start, BLOCK_CHECKPOINT, NULL, checkpoint, len);
	int fd = segment_create(journal->folder, header.segment, &start);

	if (fd < 0)
		return journal_failure(journal, fd, err);
	close_auto(&journal->written.fd);
	journal->written.fd = fd;
	journal->written.new_name = true;
	journal->at = header;
	journal->chain = chain;
	journal->size = journal->checkpoint_end = (int64_t)start.len;
	journal->first_seq = header.seq;
	journal->synced_size = 0;
	journal->started = journal->unsealed_since = clock_monotonic_ns();
	journal->retention.due = 0;
	return 0;
}

void journal_maintain(struct journal *journal)
{
	/* A seal that cannot be written stays in the backlog, and the next flush says why. */
	if (journal->unsealed_since && !journal->only_seals && journal->written.fd >= 0 &&
	    clock_monotonic_ns() - journal->unsealed_since >= journal->settings.seal_interval)
		journal_seal(journal, NULL);
	retention_poll(&journal->retention, journal->at.segment);
}

bool journal_take_notice(struct journal *journal, struct arena *arena, struct event *notice)
{
	return outbox_take(&journal->outbox, arena, notice);
}

/* What retention removed must not go unrecorded because the collector was already leaving. */
static void journal_append_last_gaps(struct journal *journal)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const char *host = arena_strdup(&arena, journal->packer.host);
	const char *prefix = arena_strdup(&arena, journal->packer.prefix);
	int64_t seq = journal->at.seq;
	struct event gap;

	while (outbox_take(&journal->outbox, &arena, &gap)) {
		if (gap.kind != KIND_GAP)
			continue;
		gap.seq = ++seq;
		gap.id = prefix ? arena_printf(&arena, "%s-%" PRId64, prefix, seq) : NULL;
		gap.time = journal->at.time;
		gap.host = host;
		journal_append(journal, &gap);
	}
}

static int journal_finish(struct journal *journal, struct error *err)
{
	journal_end_block(journal, journal->at.mark);
	journal_append_last_gaps(journal);
	journal_end_block(journal, journal->at.mark);
	return journal_end_segment(journal, err);
}

void journal_close(struct journal *journal)
{
	struct error err;

	if (!journal)
		return;
	retention_wait(&journal->retention);
	if (journal->ready && journal->written.fd >= 0 && journal_finish(journal, &err))
		log_line("%s", err.text);
	if (journal->syncer)
		syncer_free(journal->syncer);
	close_auto(&journal->written.fd);
	close_auto(&journal->head.fd);
	packer_free(&journal->packer);
	digest_writer_free(&journal->digests);
	signing_key_free(&journal->key);
	buf_free(&journal->backlog);
	buf_free(&journal->outbox.packed);
	free(journal->retention.bundles);
	free(journal->folder);
	free(journal->state);
	free(journal);
}
