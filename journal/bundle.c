#include "journal/bundle.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "journal/reader.h"
#include "journal/verify.h"

struct bundler {
	const struct bundle_order *order;
	struct bundle_result result;
	const char *path;
	int fd;
	struct buf out;
	struct chain chain;
	struct packer packer;
	struct seal seal;
	struct buf source_seals; /* a strlist of names */
	struct arena arena;
	const struct event *config; /* the latest, until the sandbox appears */
	bool started, ended;
};

static void note_fault(void *context, const struct verify_note *note)
{
	struct bundle_result *result = &((struct bundler *)context)->result;

	if (note->fault && !result->faults++)
		error_set(&result->first_fault, 0, "%s", note->text);
}

static void note_seal(void *context, const struct seal *seal)
{
	struct bundler *bundler = context;
	char name[SEAL_NAME_SIZE];

	seal_name(seal, name);
	strlist_add(&bundler->source_seals, name);
}

/* A new signature must not make altered records look sound. */
static int bundler_check_source(struct bundler *bundler, struct error *err)
{
	const struct bundle_order *order = bundler->order;
	struct verify_options options = {
		.first_segment = order->sandbox->first_segment,
		.last_segment = order->sandbox->last_segment,
		.note = note_fault,
		.seal = note_seal,
		.context = bundler,
	};
	struct verify_result result;
	int code = journal_verify(order->folder, &options, &result, err);

	if (!code)
		memcpy(bundler->seal.journal, result.journal, JOURNAL_ID_SIZE);
	return code;
}

static void bundler_add_header(struct bundler *bundler)
{
	const struct bundle_order *order = bundler->order;
	AUTO(buf_free) struct buf manifest = { 0 };
	struct file_header header = { .type = FILE_BUNDLE };

	json_open(&manifest, NULL);
	json_open(&manifest, "sandbox");
	json_str(&manifest, "id", order->sandbox->id);
	json_str(&manifest, "name", order->sandbox->name);
	json_close(&manifest);
	json_time(&manifest, "created", bundler->seal.time);
	json_str(&manifest, "version", CGWARDEN_VERSION);
	json_open(&manifest, "source");
	json_int(&manifest, "faults", bundler->result.faults);
	if (bundler->result.faults)
		json_str(&manifest, "first_fault", bundler->result.first_fault.text);
	json_int(&manifest, "first_segment", order->sandbox->first_segment);
	json_int(&manifest, "last_segment", order->sandbox->last_segment);
	json_list(&manifest, "seals", strlist_of(&bundler->source_seals));
	json_close(&manifest);
	json_close(&manifest);

	memcpy(header.journal, bundler->seal.journal, JOURNAL_ID_SIZE);
	if (order->key)
		memcpy(header.key, order->key->public, PUBLIC_KEY_SIZE);
	chain_start(&bundler->chain, &bundler->out, &header, manifest.data);
}

static int bundler_error(const struct bundler *bundler, int code, struct error *err)
{
	return error_set(err, code, "cannot write %s: %s", bundler->path, strerror(-code));
}

static int bundler_write(struct bundler *bundler, struct error *err)
{
	int code = fd_write_all(bundler->fd, bundler->out.data, bundler->out.len);

	bundler->result.bytes += (int64_t)bundler->out.len;
	buf_truncate(&bundler->out, 0);
	return code ? bundler_error(bundler, code, err) : 0;
}

static void bundler_end_block(struct bundler *bundler)
{
	packer_finish(&bundler->packer, (struct journal_mark){ 0 }, &bundler->chain, &bundler->out);
}

/* Without it the records are still evidence: a damaged one is among the source's faults. */
static int bundler_add_checkpoint(struct bundler *bundler, struct reader *reader, struct error *err)
{
	AUTO(buf_free) struct buf reduced = { 0 };
	const void *data;
	size_t len;

	if (!bundler->order->reduce || reader_checkpoint(reader, &data, &len, NULL))
		return 0;
	int code = bundler->order->reduce(data, len, bundler->order->sandbox->id, &reduced, err);

	if (!code)
		chain_add(&bundler->chain, &bundler->out, BLOCK_CHECKPOINT, NULL, reduced.data,
			  reduced.len);
	return code;
}

static void bundler_add(struct bundler *bundler, const struct event *event)
{
	packer_add(&bundler->packer, event);
	bundler->seal.seq = event->seq;
	bundler->result.records++;
	if (packer_full(&bundler->packer))
		bundler_end_block(bundler);
}

/* Records of retention name other sandboxes, and seals say nothing about this file. */
static void bundler_consider(struct bundler *bundler, const struct event *event)
{
	bool config = event->kind == KIND_CONFIG;

	if (event->sandbox) {
		if (bundler->config)
			bundler_add(bundler, MOVE(bundler->config));
		bundler->started = true;
		bundler->ended |= event->kind == KIND_SANDBOX && event->op == OP_END;
		bundler_add(bundler, event);
	} else if (!bundler->started && config) {
		arena_reset(&bundler->arena);
		bundler->config = event_copy(&bundler->arena, event);
	} else if (bundler->started && !bundler->ended &&
		   (config || (event->kind == KIND_GAP && event->op != OP_EXPIRED))) {
		bundler_add(bundler, event);
	}
}

static int bundler_copy(struct bundler *bundler, struct error *err)
{
	const struct sandbox_extent *sandbox = bundler->order->sandbox;
	struct reader_query query = {
		.sandbox = sandbox->id,
		.with_global = true,
		.first_segment = sandbox->first_segment,
		.before_seq = sandbox->last_seq + 1,
	};
	AUTO(reader_close) struct reader *reader = NULL;
	struct event *event;
	int code = reader_open(bundler->order->folder, &query, &reader, err);

	for (bool first = true; !code;) {
		int item = reader_next(reader, &event, err);

		if (item <= READER_END)
			return item;
		if (item == READER_CHECKPOINT && first)
			code = bundler_add_checkpoint(bundler, reader, err);
		if (item == READER_EVENT)
			bundler_consider(bundler, event);
		if (!code && bundler->out.len)
			code = bundler_write(bundler, err);
		first &= item == READER_DAMAGE;
	}
	return code;
}

static int bundler_run(struct bundler *bundler, struct error *err)
{
	int code = bundler_check_source(bundler, err);

	if (code)
		return code;
	bundler_add_header(bundler);
	code = bundler_copy(bundler, err);
	if (code)
		return code;
	bundler_end_block(bundler);
	seal_chain(&bundler->seal, bundler->order->key, &bundler->chain, &bundler->out);
	return bundler_write(bundler, err);
}

/* Only a regular file, or none, can be replaced whole; a pipe or a device is written as it is. */
static char *draft_name(const char *path)
{
	struct stat status;
	char random[9];

	if (lstat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return NULL;
	random_hex(random, sizeof(random) - 1);
	return xprintf("%s.%s" DRAFT_SUFFIX, path, random);
}

int bundle_write(const struct bundle_order *order, const char *path, struct bundle_result *result,
		 struct error *err)
{
	AUTO(free) char *draft = draft_name(path);
	AUTO(close)
	int fd = draft ? open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) :
			 open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	struct bundler bundler = { .order = order, .path = path, .fd = fd };

	if (fd < 0)
		return bundler_error(&bundler, -errno, err);
	bundler.seal.time = clock_wall_ns();
	int code = bundler_run(&bundler, err);

	if (!code && draft && (fsync(fd) || rename(draft, path)))
		code = bundler_error(&bundler, -errno, err);
	if (code && draft)
		unlink(draft);
	if (!code)
		*result = bundler.result;
	buf_free(&bundler.out);
	buf_free(&bundler.source_seals);
	packer_free(&bundler.packer);
	arena_free(&bundler.arena);
	return code;
}
