#include "journal/retention.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"

#define PASS_INTERVAL (60 * NS_PER_SEC)
#define SANDBOXES_PER_NOTICE 100
#define SAFE_IN_NAMES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

struct stored_file {
	const char *name;
	int64_t size, age;
};

struct listing {
	struct arena arena;
	struct stored_file *files; /* by name */
	size_t count;
	int64_t size;
};

struct pass {
	struct retention *retention;
	const char *limit; /* the setting that is exceeded */
	int64_t cut; /* segments before this one go */
	struct census leaving, whole;
	struct listing kept;
};

static void listing_free_auto(struct listing *listing)
{
	arena_free(&listing->arena);
	free(listing->files);
}

static bool has_suffix(const char *name, const char *suffix)
{
	return streq(strrchr(name, '.'), suffix);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct stored_file *)a)->name, ((const struct stored_file *)b)->name);
}

static void listing_read(struct listing *listing, const char *folder)
{
	DIR *dir = opendir(folder);
	int64_t now = clock_wall_ns();
	struct stat status;

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (fstatat(dirfd(dir), entry->d_name, &status, 0) || !S_ISREG(status.st_mode))
			continue;
		*ARRAY_PUSH(listing->files, listing->count) = (struct stored_file){
			.name = arena_strdup(&listing->arena, entry->d_name),
			.size = status.st_size,
			.age = now - status.st_mtim.tv_sec * NS_PER_SEC - status.st_mtim.tv_nsec,
		};
		listing->size += status.st_size;
	}
	closedir(dir);
	if (listing->count)
		qsort(listing->files, listing->count, sizeof(*listing->files), compare_names);
}

static void remove_file(const char *folder, const char *name)
{
	AUTO(free) char *path = xprintf("%s/%s", folder, name);

	if (unlink(path) && errno != ENOENT)
		log_line("retention cannot remove %s: %s", path, strerror(errno));
}

/* For a segment, and for what was torn from it; 0 for any other file. */
static int64_t segment_number(const char *name)
{
	char *end;
	int64_t number = strtoll(name, &end, 10);

	return streq(end, SEGMENT_SUFFIX) || has_suffix(end, ".torn") ? number : 0;
}

/* Each limit has some slack, so that the work of a pass is spread over many segments. */
static void pass_choose_cut(struct pass *pass, const struct listing *listing)
{
	const struct journal_settings *settings = pass->retention->settings;
	bool too_large = listing->size > settings->max_size;
	int64_t left = listing->size;

	for (size_t i = 0; i < listing->count; i++) {
		const struct stored_file *file = &listing->files[i];
		int64_t number = segment_number(file->name);
		int64_t slack = pass->cut ? 0 : settings->max_age / 20;

		if (number <= 0)
			continue;
		if (number >= pass->retention->open_segment ||
		    (!(too_large && left > settings->max_size / 10 * 9) &&
		     file->age - slack <= settings->max_age))
			break;
		pass->cut = number + 1;
		left -= file->size;
	}
	pass->limit = too_large ? "max_size" : "max_age";
}

static void pass_count(struct pass *pass, const struct listing *listing)
{
	const char *folder = pass->retention->folder;

	for (size_t i = 0; i < listing->count; i++) {
		const char *name = listing->files[i].name;
		int64_t number = segment_number(name);

		if (number <= 0 || !has_suffix(name, SEGMENT_SUFFIX))
			continue;
		if (number < pass->cut)
			census_add(&pass->leaving, folder, number, NULL);
		census_add(&pass->whole, folder, number, NULL);
	}
}

/* The sandbox's kept bundle that reaches furthest, and the seq up to which it does. */
static const char *pass_find_kept(const struct pass *pass, const char *id, int64_t *last_seq)
{
	const char *found = NULL;

	*last_seq = 0;
	for (size_t i = 0; i < pass->kept.count; i++) {
		const char *name = pass->kept.files[i].name;
		const char *rest = skip_prefix(name, id);

		if (!rest || *rest != '-' || !has_suffix(name, BUNDLE_SUFFIX))
			continue;
		int64_t seq = strtoll(strrchr(rest, '-') + 1, NULL, 10);

		if (seq > *last_seq) {
			*last_seq = seq;
			found = name;
		}
	}
	return found;
}

/* A bundle takes in all that the journal has of the sandbox, so later passes find it done. */
static void pass_keep(const struct pass *pass, const struct sandbox_extent *leaving,
		      struct buf *detail)
{
	const struct retention *retention = pass->retention;
	const struct sandbox_extent *whole =
		table_get(&pass->whole.sandboxes, STR_KEY(leaving->id));
	struct bundle_order order = { retention->folder, whole, retention->head->key,
				      retention->reduce };
	struct bundle_result result;
	struct error err;
	int64_t kept_seq;
	const char *kept = pass_find_kept(pass, leaving->id, &kept_seq);

	if (kept_seq >= leaving->last_seq) {
		json_str(detail, "bundle", kept);
		return;
	}
	if (!whole || (!kept && !whole->tally.interventions) || !retention->settings->keep_size ||
	    whole->id[strspn(whole->id, SAFE_IN_NAMES)])
		return;

	AUTO(free)
	char *path = xprintf("%s/%s-%" PRId64 "-%" PRId64 BUNDLE_SUFFIX, retention->bundles,
			     whole->id, whole->first_seq, whole->last_seq);

	dir_make(retention->bundles, 0700);
	if (bundle_write(&order, path, &result, &err))
		json_str(detail, "bundle_error", err.text);
	else
		json_str(detail, "bundle", path_basename(path));
}

static void sandbox_open_json(struct buf *out, const char *key,
			      const struct sandbox_extent *sandbox)
{
	json_open(out, key);
	json_str(out, "id", sandbox->id);
	json_str(out, "name", sandbox->name);
	json_int(out, "records", (int64_t)sandbox->tally.records);
}

static void pass_describe(const struct pass *pass, struct buf *detail)
{
	const struct sandbox_extent *largest = NULL;

	json_open(detail, NULL);
	json_str(detail, "limit", pass->limit);
	json_int(detail, "first_seq", pass->leaving.first_seq);
	json_int(detail, "last_seq", pass->leaving.last_seq);
	TABLE_EACH(entry, &pass->whole.sandboxes) {
		const struct sandbox_extent *sandbox = entry->value;

		if (!largest || sandbox->tally.records > largest->tally.records)
			largest = sandbox;
	}
	if (largest) {
		sandbox_open_json(detail, "largest", largest);
		json_close(detail);
	}
}

/* Many sandboxes make several records of a size that sinks take; their counts add up. */
static void pass_account(const struct pass *pass, struct outbox *outbox)
{
	AUTO(free)
	char *reason = xprintf("retention removed seq %" PRId64 " to %" PRId64 " (%s)",
			       pass->leaving.first_seq, pass->leaving.last_seq, pass->limit);
	const struct table_entry *entry = pass->leaving.sandboxes.oldest;
	uint64_t left = pass->leaving.tally.records;

	do {
		AUTO(buf_free) struct buf detail = { 0 };
		uint64_t count = 0;

		pass_describe(pass, &detail);
		json_open_array(&detail, "sandboxes");
		for (int i = 0; entry && i < SANDBOXES_PER_NOTICE; i++, entry = entry->newer) {
			const struct sandbox_extent *sandbox = entry->value;

			sandbox_open_json(&detail, NULL, sandbox);
			json_int(&detail, "findings", (int64_t)sandbox->tally.findings);
			json_int(&detail, "interventions", (int64_t)sandbox->tally.interventions);
			pass_keep(pass, sandbox, &detail);
			json_close(&detail);
			count += sandbox->tally.records;
		}
		json_close_array(&detail);
		json_close(&detail);
		outbox_add(outbox, &(struct event){ .kind = KIND_GAP,
						    .op = OP_EXPIRED,
						    .count = (int64_t)(entry ? count : left),
						    .reason = reason,
						    .detail = detail.data });
		left -= count;
	} while (entry);
}

static void pass_remove_segments(struct pass *pass, const struct listing *listing)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct retention *retention = pass->retention;
	struct outbox account = OUTBOX_INIT;
	struct event gap;

	listing_read(&pass->kept, retention->bundles);
	pass_count(pass, listing);
	pass_account(pass, &account);

	int code = head_retire(retention->head, pass->cut);

	if (code)
		log_line("retention cannot write %s/" HEAD_FILE ": %s", retention->folder,
			 strerror(-code));
	for (size_t i = 0; !code && i < listing->count; i++) {
		int64_t number = segment_number(listing->files[i].name);

		if (number > 0 && number < pass->cut)
			remove_file(retention->folder, listing->files[i].name);
	}
	while (outbox_take(&account, &arena, &gap))
		if (!code && pass->leaving.tally.records)
			outbox_add(retention->outbox, &gap);
}

static void remove_bundle(const struct retention *retention, const char *name, const char *limit)
{
	AUTO(free) char *reason = xprintf("retention removed the bundle %s (%s)", name, limit);
	AUTO(buf_free) struct buf detail = { 0 };

	remove_file(retention->bundles, name);
	json_open(&detail, NULL);
	json_str(&detail, "limit", limit);
	json_str(&detail, "bundle", name);
	json_close(&detail);
	outbox_add(retention->outbox, &(struct event){ .kind = KIND_GAP,
						       .op = OP_EXPIRED,
						       .reason = reason,
						       .detail = detail.data });
}

static int compare_sizes(const void *a, const void *b)
{
	int64_t left = ((const struct stored_file *)a)->size;
	int64_t right = ((const struct stored_file *)b)->size;

	return (left > right) - (left < right);
}

/* The smallest get their room first: a noisy sandbox cannot push out a quiet one's evidence. */
static void expire_bundles(const struct retention *retention)
{
	AUTO(listing_free) struct listing listing = { 0 };
	int64_t size = 0;

	listing_read(&listing, retention->bundles);
	if (listing.count)
		qsort(listing.files, listing.count, sizeof(*listing.files), compare_sizes);
	for (size_t i = 0; i < listing.count; i++) {
		const struct stored_file *file = &listing.files[i];

		if (has_suffix(file->name, DRAFT_SUFFIX))
			remove_file(retention->bundles, file->name);
		if (!has_suffix(file->name, BUNDLE_SUFFIX))
			continue;
		if (file->age > retention->settings->keep_age)
			remove_bundle(retention, file->name, "keep_age");
		else if (size + file->size > retention->settings->keep_size)
			remove_bundle(retention, file->name, "keep_size");
		else
			size += file->size;
	}
}

static void *retention_main(void *context)
{
	AUTO(listing_free) struct listing listing = { 0 };
	struct retention *retention = context;
	struct pass pass = { .retention = retention };

	listing_read(&listing, retention->folder);
	pass_choose_cut(&pass, &listing);
	if (pass.cut)
		pass_remove_segments(&pass, &listing);
	expire_bundles(retention);
	census_free(&pass.leaving);
	census_free(&pass.whole);
	listing_free_auto(&pass.kept);
	retention->finished = true;
	return NULL;
}

void retention_wait(struct retention *retention)
{
	if (retention->running)
		pthread_join(retention->thread, NULL);
	retention->running = false;
}

void retention_poll(struct retention *retention, int64_t open_segment)
{
	int64_t now = clock_monotonic_ns();

	if (retention->finished)
		retention_wait(retention);
	if (retention->running || now < retention->due)
		return;
	retention->due = now + MIN(PASS_INTERVAL, retention->settings->max_age / 20);
	retention->open_segment = open_segment;
	retention->finished = false;
	retention->running = thread_start(&retention->thread, retention_main, retention) == 0;
}
