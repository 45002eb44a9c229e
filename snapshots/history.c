#include "snapshots/history.h"

#include "common/base/table.h"

bool history_newest(struct store *store, const char *sandbox_id, struct snapshot *out)
{
	for (size_t i = store->count; i-- > 0;)
		if (streq(store->listings[i].sandbox_id, sandbox_id) &&
		    !store_load(store, &store->listings[i], out, NULL))
			return true;
	return false;
}

static int sandbox_search(struct store *store, const char *word, int64_t caller, const char **id,
			  struct error *err)
{
	const char *exact = NULL, *named = NULL, *begun = NULL;
	struct table seen = { 0 };
	struct error problem;
	size_t begun_count = 0;
	int failure = 0;

	for (size_t i = store->count; !exact && i-- > 0;) {
		const struct listing *listing = &store->listings[i];
		struct snapshot snapshot;
		int ret;

		if (table_get(&seen, STR_KEY(listing->sandbox_id)))
			continue;
		ret = store_load(store, listing, &snapshot, &problem);
		if (ret) {
			failure = ret;
			continue;
		}
		table_put(&seen, STR_KEY(listing->sandbox_id), &seen);
		if (caller && caller != snapshot.workspace.owner)
			continue;
		if (streq(listing->sandbox_id, word))
			exact = snapshot.workspace.sandbox_id;
		if (!named && streq(snapshot.workspace.sandbox_name, word))
			named = snapshot.workspace.sandbox_id;
		if (skip_prefix(listing->sandbox_id, word) && !begun_count++)
			begun = snapshot.workspace.sandbox_id;
	}
	table_free(&seen, NULL);
	if (exact || named || begun_count == 1) {
		*id = exact ? exact : named;
		*id = *id ? *id : begun;
		return 0;
	}
	if (begun_count)
		return error_set(err, -EINVAL, "the ids of several sandboxes start with \"%s\"",
				 word);
	/* It may well be among those that cannot be opened. */
	if (failure)
		return error_set(err, failure, "%s", problem.text);
	return error_set(
		err, -ENOENT,
		"there are no snapshots of a sandbox \"%s\"; \"cgwarden snapshots\" lists them all",
		word);
}

int history_find_sandbox(struct store *store, const char *word, int64_t caller, const char **id,
			 struct error *err)
{
	int ret = sandbox_search(store, word, caller, id, err);

	/* A short command in a large workspace is over before its first snapshot is. */
	if (ret == -ENOENT && !store_await_writers(store, err))
		ret = sandbox_search(store, word, caller, id, err);
	return ret;
}

void history_load(struct store *store, const char *sandbox_id, struct history *out)
{
	size_t room = 0;

	for (size_t i = 0; i < store->count; i++)
		room += streq(store->listings[i].sandbox_id, sandbox_id);
	*out = (struct history){ .sandbox_id = sandbox_id,
				 .snapshots = arena_alloc(&store->arena,
							  (room + 1) * sizeof(struct snapshot)) };
	for (size_t i = 0; i < store->count; i++) {
		if (!streq(store->listings[i].sandbox_id, sandbox_id))
			continue;
		if (store_load(store, &store->listings[i], &out->snapshots[out->count],
			       out->unreadable ? NULL : &out->problem))
			out->unreadable++;
		else
			out->count++;
	}
}

const struct snapshot *history_default(const struct history *history)
{
	const struct snapshot *last = NULL;

	for (size_t i = 0; i < history->count; i++)
		if (streq(history->snapshots[i].cause, CAUSE_CALL))
			last = &history->snapshots[i];
	if (!last)
		return history->count ? history->snapshots : NULL;
	/* If the series' first snapshot has expired, its oldest that is left comes closest. */
	for (const struct snapshot *earlier = history->snapshots; last->series && earlier < last;
	     earlier++)
		if (streq(earlier->listing.id, last->series) ||
		    streq(earlier->series, last->series))
			return earlier;
	return last;
}

int history_choose(struct store *store, const struct history *history, const char *word,
		   const struct snapshot **out, struct error *err)
{
	const struct listing *found = NULL;
	struct snapshot *snapshot;
	int ret;

	for (size_t i = 0; i < store->count; i++) {
		const struct listing *listing = &store->listings[i];

		if (!streq(listing->sandbox_id, history->sandbox_id) ||
		    !skip_prefix(listing->id, word))
			continue;
		if (found)
			return error_set(err, -EINVAL,
					 "the ids of several snapshots start with \"%s\"", word);
		found = listing;
	}
	if (!found)
		return error_set(
			err, -ENOENT,
			"this sandbox has no snapshot \"%s\", or it has expired; \"cgwarden snapshots %s\" lists them",
			word, history->sandbox_id);
	snapshot = arena_alloc(&store->arena, sizeof(*snapshot));
	ret = store_load(store, found, snapshot, err);
	if (!ret)
		*out = snapshot;
	return ret;
}

void snapshot_to_json(struct buf *out, const char *key, const struct store *store,
		      const struct snapshot *snapshot, bool is_default)
{
	int64_t expiry = store_expiry(store, &snapshot->listing);

	json_open(out, key);
	json_str(out, "id", snapshot->listing.id);
	json_str(out, "sandbox", snapshot->workspace.sandbox_id);
	json_str(out, "name", snapshot->workspace.sandbox_name);
	json_str(out, "workspace", snapshot->workspace.path);
	json_time(out, "time", snapshot->listing.time);
	json_str(out, "cause", snapshot->cause);
	json_str(out, "ref", snapshot->ref);
	json_str(out, "series", snapshot->series);
	json_int(out, "files", snapshot->files);
	json_int(out, "bytes", snapshot->bytes);
	json_bool(out, "complete", !snapshot->reason);
	json_str(out, "reason", snapshot->reason);
	if (expiry)
		json_time(out, "expires", expiry);
	if (is_default)
		json_bool(out, "default", true);
	json_close(out);
}
