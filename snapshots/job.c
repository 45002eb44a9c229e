#include "snapshots/job.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "common/protocol/snapshot_client.h"
#include "common/record/workspace.h"
#include "snapshots/access.h"
#include "snapshots/compare.h"
#include "snapshots/expire.h"
#include "snapshots/history.h"
#include "snapshots/patch.h"
#include "snapshots/restore.h"
#include "snapshots/scan.h"
#include "snapshots/user.h"

#define CLIENT_PATIENCE_SEC 20
#define FREEZE_PATIENCE (2 * NS_PER_SEC)
#define PACKS_MAX 128 /* in one workspace, before the small ones are merged */
#define PACKS_STEP 64

enum change {
	CHANGE_ADDED,
	CHANGE_MODIFIED,
	CHANGE_DELETED,
	CHANGE_COUNT,
};

static const char *const change_names[] = { "added", "modified", "deleted" };

struct work {
	const struct snapshot_job *job;
	struct reporter reporter;
	struct store store;
	struct workspace workspace;
	bool has_snapshots; /* the sandbox, before this job */
	bool target_is_default;
	struct objects *objects;
	int workspace_fd;
	struct snapshot_report done; /* for the collector */
	struct buf result; /* for the client: an open JSON object */
	struct error err;

	/* While changes are listed. */
	int64_t changes[CHANGE_COUNT], git_changes, listed, failed;
};

/* Fills work->workspace from the sandbox's snapshots, and from the collector for a live one. */
static int workspace_find(struct work *work)
{
	const struct snapshot_job *job = work->job;
	const char *id = job->live.sandbox_id;
	struct store *store = &work->store;
	struct snapshot newest;
	bool at_home = false;
	int ret = id ? 0 : history_find_sandbox(store, job->sandbox, job->caller, &id, &work->err);

	if (ret)
		return ret;
	work->workspace = job->live;
	if (history_newest(store, id, &newest)) {
		work->has_snapshots = true;
		if (!job->live.sandbox_id)
			work->workspace = newest.workspace;
		work->workspace.access = newest.workspace.access;
		return 0;
	}
	if (job->action != SNAPSHOT_TAKE) {
		struct history history;

		history_load(store, id, &history);
		if (history.unreadable)
			return error_set(&work->err, -EBADMSG, "%s", history.problem.text);
		return error_set(
			&work->err, -ENOENT,
			"%s has no snapshots: they are off for it, have expired, or \"cgwarden events --kind snapshot\" says why",
			job->sandbox);
	}
	ret = access_learn(&store->arena, &work->workspace, (pid_t)job->pid, &at_home, &work->err);
	if (!ret && at_home && !job->even_at_home) {
		work->done.unwanted = true;
		return error_set(&work->err, -EPERM, "the workspace is a home folder");
	}
	/* A command that was over at once has nothing to undo. */
	work->done.unwanted = ret == -ESRCH && streq(job->cause, CAUSE_START);
	return ret;
}

/* Locks the workspace's part of the store, and opens its objects. */
static int objects_acquire(struct work *work, bool writes)
{
	struct store *store = &work->store;
	int ret = store_load_key(store, &work->err);

	if (!ret)
		ret = store_lock(store, store_folder_of(store, &work->workspace), writes,
				 &work->err);
	if (ret)
		return ret;
	ret = objects_open(store->locked_fd, store->cipher, &work->reporter, !writes,
			   &work->objects);
	if (ret)
		error_set(&work->err, ret, "cannot read the snapshot store: %s", strerror(-ret));
	return ret;
}

/* Scans the workspace against its newest snapshot, of whichever sandbox. */
static int workspace_scan(struct work *work, enum scan_purpose purpose, struct snapshot *out,
			  int64_t *newest_change)
{
	struct store *store = &work->store;
	struct scan scan = { purpose, store, work->objects, .snapshot = out };
	struct snapshot previous;
	int ret;

	for (size_t i = store->count; !scan.previous && i-- > 0;)
		if (streq(store->listings[i].folder, store->locked_name) &&
		    !store_load(store, &store->listings[i], &previous, NULL))
			scan.previous = &previous.root;
	out->workspace = work->workspace;
	ret = work->workspace_fd = access_open(&work->workspace, false, &work->err);
	/* A workspace that has been removed is an empty one. */
	if (ret >= 0 || (ret == -ENOENT && scan.previous))
		ret = scan_workspace(&scan, work->workspace_fd, &work->err);
	user_leave();
	work->done.unsaved = strlist_copy(&store->arena, strlist_of(&scan.unsaved));
	buf_free(&scan.unsaved);
	if (newest_change)
		*newest_change = scan.newest_change;
	return ret;
}

static struct event record_about(const struct snapshot *snapshot, enum op op)
{
	return (struct event){ .op = op,
			       .stored = { .id = snapshot->listing.id,
					   .cause = snapshot->cause,
					   .files = OPT(snapshot->files),
					   .bytes = OPT(snapshot->bytes),
					   .complete =
						   snapshot->reason ? FLAG_FALSE : FLAG_TRUE } };
}

/* Makes a scanned snapshot durable, and only then records it. */
static int snapshot_commit(struct work *work, struct snapshot *snapshot)
{
	int ret = objects_commit(work->objects);
	struct event record;

	if (!ret)
		ret = store_save(&work->store, snapshot);
	if (ret)
		return error_set(&work->err, ret, "cannot write to %s/" SNAPSHOT_FOLDER ": %s",
				 work->store.state, strerror(-ret));
	record = record_about(snapshot, OP_TAKE);
	record.ref = snapshot->ref;
	record.by = work->job->by;
	record.expires = store_expiry(&work->store, &snapshot->listing);
	reporter_record(&work->reporter, &work->workspace, &record);
	if (snapshot->reason) {
		record.op = OP_SKIP;
		record.expires = 0;
		record.reason = snapshot->reason;
		reporter_record(&work->reporter, &work->workspace, &record);
	}
	return 0;
}

static int take_run(struct work *work)
{
	const struct snapshot_job *job = work->job;
	struct snapshot snapshot = { .cause = job->cause, .ref = job->ref };
	struct arena *arena = &work->store.arena;
	AUTO(buf_free) struct buf kept = { 0 };
	int64_t newest_change = 0;
	bool reads_all;
	size_t packs;
	int ret = workspace_find(work);

	/* A new collector asks for the first snapshot of each sandbox that it inherits. */
	if (ret || (work->has_snapshots && streq(job->cause, CAUSE_START)))
		return ret;
	ret = objects_acquire(work, true);
	if (ret)
		return ret;
	reads_all = objects_are_suspect(work->objects);
	ret = workspace_scan(work, SCAN_SAVE, &snapshot, &newest_change);
	if (ret)
		return ret;
	/* The next collector takes its own and lets the call go, so this one may have come too
	 * late. */
	if (streq(job->cause, CAUSE_CALL) &&
	    !reporter_send(&work->reporter,
			   &(struct snapshot_report){ .type = REPORT_ALIVE, .pid = getpid() })) {
		work->done.unwanted = true;
		return error_set(&work->err, -EPIPE, "the collector that held the call has gone");
	}
	/* If something is lacking, the person should hear of it before the command starts. */
	if (!snapshot.reason)
		reporter_send(&work->reporter, &(struct snapshot_report){ .type = REPORT_READ });
	if (newest_change <= job->discarded_until)
		snapshot.series = job->series;
	ret = snapshot_commit(work, &snapshot);
	if (ret)
		return ret;
	if (reads_all)
		objects_clear_suspicion(work->objects);
	packs = objects_pack_count(work->objects);
	objects_close(MOVE(work->objects));

	work->done.id = arena_strdup(arena, snapshot.listing.id);
	work->done.series = snapshot.series ? snapshot.series : work->done.id;
	work->done.reason = snapshot.reason;
	snapshot_to_json(&work->result, "snapshot", &work->store, &snapshot, false);
	strlist_add(&kept, work->done.id);
	store_expire(&work->store, strlist_of(&kept), job->live_ids);
	/* In steps, since a workspace may also have that many large packs. */
	if (packs >= PACKS_MAX && packs % PACKS_STEP == 0)
		store_tidy(&work->store);
	return 0;
}

static void skip_record(struct work *work)
{
	if (work->done.unwanted || !work->workspace.sandbox_id)
		return;
	reporter_record(
		&work->reporter, &work->workspace,
		&(struct event){ .op = OP_SKIP,
				 .stored = { .cause = work->job->cause, .complete = FLAG_FALSE },
				 .ref = work->job->ref,
				 .by = work->job->by,
				 .reason = work->err.text });
}

static int list_run(struct work *work)
{
	const struct snapshot_job *job = work->job;
	const char *id = job->live.sandbox_id;
	struct store *store = &work->store;
	struct table histories = { 0 };
	int64_t unreadable = 0;
	int ret = store->count ? store_load_key(store, &work->err) : 0;

	if (!ret && !id && job->sandbox)
		ret = history_find_sandbox(store, job->sandbox, job->caller, &id, &work->err);
	for (size_t i = 0; !ret && i < store->count; i++) {
		const struct listing *listing = &store->listings[i];
		const char *usual = table_get(&histories, STR_KEY(listing->sandbox_id));
		AUTO(buf_free) struct buf item = { 0 };
		struct snapshot snapshot;
		struct error problem;

		if (id && !streq(listing->sandbox_id, id))
			continue;
		if (store_load(store, listing, &snapshot, &problem)) {
			if (!unreadable++)
				json_str(&work->result, "problem", problem.text);
			continue;
		}
		if (job->caller && job->caller != snapshot.workspace.owner)
			continue;
		if (!usual) {
			struct history history;

			history_load(store, listing->sandbox_id, &history);
			usual = history.count ? history_default(&history)->listing.id : "";
			table_put(&histories, STR_KEY(listing->sandbox_id), (void *)usual);
		}
		snapshot_to_json(&item, NULL, store, &snapshot, streq(usual, listing->id));
		reporter_line(&work->reporter, &item);
		reporter_tick(&work->reporter);
	}
	table_free(&histories, NULL);
	json_int(&work->result, "unreadable", unreadable);
	return ret;
}

static void change_list(void *context, const char *path, const struct entry *then,
			const struct entry *now)
{
	static const char *const type_names[] = { [ENTRY_FILE] = "file",
						  [ENTRY_FOLDER] = "folder",
						  [ENTRY_LINK] = "link",
						  [ENTRY_PIPE] = "pipe" };
	struct work *work = context;
	AUTO(buf_free) struct buf item = { 0 }, patch = { 0 };
	enum change change = then ? CHANGE_MODIFIED : CHANGE_ADDED;
	bool in_git = workspace_is_git_data(path);

	if (!now)
		change = CHANGE_DELETED;
	if (in_git)
		work->git_changes++;
	else
		work->changes[change]++;
	reporter_tick(&work->reporter);
	if (work->job->limit >= 0 && work->listed++ >= work->job->limit)
		return;
	json_open(&item, NULL);
	snapshot_put_bytes(&item, "path", path, strlen(path));
	json_str(&item, "change", change_names[change]);
	json_str(&item, "type", type_names[(now ? now : then)->type]);
	if (work->job->patch && in_git && !work->job->paths.len) {
		json_str(&item, "no_patch", "one of git's own files");
	} else if (work->job->patch) {
		const char *why =
			patch_make(work->objects, work->workspace_fd, path, then, now, &patch);

		json_str(&item, "no_patch", why);
		if (!why)
			snapshot_put_bytes(&item, "patch", patch.data, patch.len);
	}
	json_close(&item);
	reporter_line(&work->reporter, &item);
}

static void failure_list(void *context, const char *path, const char *why)
{
	AUTO(buf_free) struct buf item = { 0 };
	struct work *work = context;

	work->failed++;
	json_open(&item, NULL);
	snapshot_put_bytes(&item, "path", path, strlen(path));
	json_str(&item, "error", why);
	json_close(&item);
	reporter_line(&work->reporter, &item);
}

/* Makes the job's paths relative to the workspace. */
static int paths_resolve(struct work *work, struct strlist *out)
{
	const struct workspace *workspace = &work->workspace;
	AUTO(buf_free) struct buf paths = { 0 };

	STRLIST_EACH(given, work->job->paths) {
		AUTO(buf_free) struct buf absolute = { 0 };
		const char *path;

		path_join(&absolute, workspace->path, given);
		path = workspace_relative(workspace->path, absolute.data);
		if (!path && given[0] == '/')
			path = workspace_relative(workspace->access.host_path, absolute.data);
		if (!path)
			return error_set(&work->err, -EINVAL, "%s is outside the workspace, %s",
					 given, workspace->path);
		strlist_add(&paths, path);
	}
	*out = strlist_copy(&work->store.arena, strlist_of(&paths));
	return 0;
}

/* A mistyped path must not pass for one that needed nothing. */
static int paths_check(struct work *work, struct strlist paths, const struct snapshot *then,
		       const struct snapshot *now)
{
	STRLIST_EACH(path, paths) {
		uint64_t then_flags = 0, now_flags = 0;

		if (*path && !(tree_find(work->objects, &then->root, path, &then_flags) |
			       tree_find(work->objects, &now->root, path, &now_flags)))
			return error_set(
				&work->err, -ENOENT,
				"%s is neither in snapshot %s nor in the workspace; give paths as \"cgwarden diff\" prints them",
				path, then->listing.id);
		if ((then_flags | now_flags) & ENTRY_LEFT_OUT)
			return error_set(&work->err, -ENOENT, "snapshots leave %s out", path);
	}
	return 0;
}

static int target_choose(struct work *work, const struct snapshot **target)
{
	struct history history;

	history_load(&work->store, work->workspace.sandbox_id, &history);
	if (work->job->snapshot)
		return history_choose(&work->store, &history, work->job->snapshot, target,
				      &work->err);
	/* The right one may be the one that cannot be opened, and another would be a surprise. */
	if (history.unreadable)
		return error_set(&work->err, -EBADMSG, "%s; name another with --%s",
				 history.problem.text,
				 work->job->action == SNAPSHOT_UNDO ? "to" : "from");
	if (!history.count)
		return error_set(&work->err, -ENOENT, "the sandbox's snapshots have just expired");
	*target =
		work->job->action == SNAPSHOT_UNDO ? history_default(&history) : history.snapshots;
	work->target_is_default = *target == history_default(&history);
	return 0;
}

static int changes_list(struct work *work, struct strlist paths, const struct snapshot *then,
			const struct snapshot *now)
{
	const struct comparison comparison = { work->objects, paths, change_list, work };
	int ret = paths_check(work, paths, then, now);

	if (!ret)
		ret = user_become(&work->workspace.access, &work->err);
	if (!ret)
		ret = compare_workspace(&comparison, &then->root, &now->root, &work->err);
	user_leave();
	snapshot_to_json(&work->result, "snapshot", &work->store, then, work->target_is_default);
	for (int change = 0; change < CHANGE_COUNT; change++)
		json_int(&work->result, change_names[change], work->changes[change]);
	json_int(&work->result, "git", work->git_changes);
	return ret;
}

/* Also an undo's dry run. */
static int diff_run(struct work *work)
{
	const struct snapshot *target = NULL;
	struct snapshot present = { 0 };
	struct strlist paths = { 0 };
	int ret = workspace_find(work);

	if (!ret)
		ret = paths_resolve(work, &paths);
	if (!ret)
		ret = objects_acquire(work, false);
	if (!ret)
		ret = target_choose(work, &target);
	if (!ret)
		ret = workspace_scan(work, SCAN_COMPARE, &present, NULL);
	return ret ? ret : changes_list(work, paths, target, &present);
}

/*
 * Waits until a live sandbox has stopped. The collector has frozen it, if there is one; otherwise
 * this does, and returns the cgroup to thaw afterwards.
 */
static int sandbox_freeze(struct work *work)
{
	AUTO(close) int fd = access_cgroup(&work->workspace);
	int64_t deadline = clock_monotonic_ns() + FREEZE_PATIENCE;
	bool ours = fd >= 0 && work->reporter.collector < 0 &&
		    cgroup_read(fd, "cgroup.freeze", NULL) == 0 &&
		    !file_put(fd, "cgroup.freeze", "1");

	/* A task that is waiting inside the kernel does not count as frozen, but cannot run either.
	 */
	while (fd >= 0 && cgroup_read(fd, "cgroup.freeze", NULL) == 1 &&
	       cgroup_read(fd, "cgroup.events", "frozen") == 0 && clock_monotonic_ns() < deadline) {
		poll(NULL, 0, 1);
		reporter_tick(&work->reporter);
	}
	return ours ? MOVE_FD(fd) : -1;
}

static int workspace_restore(struct work *work, struct strlist paths, const struct snapshot *target)
{
	struct snapshot saved = { .cause = CAUSE_UNDO };
	const struct restoration restoration = { work->objects, &work->reporter, target, &saved,
						 paths,		failure_list,	 work };
	struct event record;
	int ret = workspace_scan(work, SCAN_RESCUE, &saved, NULL);

	if (!ret)
		ret = changes_list(work, paths, target, &saved);
	if (ret)
		return ret;
	ret = snapshot_commit(work, &saved);
	if (ret)
		return error_prefix(
			&work->err, ret,
			"nothing was changed, since the workspace could not be saved first");
	json_str(&work->result, "saved", saved.listing.id);

	close_auto(&work->workspace_fd);
	work->workspace_fd = access_open(&work->workspace, true, &work->err);
	if (work->workspace_fd >= 0)
		restore_workspace(&restoration, work->workspace_fd);
	user_leave();
	if (work->workspace_fd < 0)
		return work->workspace_fd;
	json_int(&work->result, "failed", work->failed);

	record = record_about(target, OP_RESTORE);
	record.by = work->job->by;
	record.count = work->git_changes;
	for (int change = 0; change < CHANGE_COUNT; change++)
		record.count += work->changes[change];
	if (work->failed) {
		record.count = MAX(record.count - work->failed, 0);
		record.reason = arena_printf(&work->store.arena, "%lld paths could not be restored",
					     (long long)work->failed);
	}
	reporter_record(&work->reporter, &work->workspace, &record);
	return 0;
}

/* It expires nothing, so the store may pass its size until the next snapshot. */
static int undo_run(struct work *work)
{
	const struct snapshot *target = NULL;
	struct strlist paths = { 0 };
	AUTO(close) int frozen_fd = -1;
	int ret = workspace_find(work);

	if (!ret)
		ret = paths_resolve(work, &paths);
	if (!ret)
		ret = objects_acquire(work, true);
	if (!ret)
		ret = target_choose(work, &target);
	if (ret)
		return ret;
	frozen_fd = sandbox_freeze(work);
	ret = workspace_restore(work, paths, target);
	if (frozen_fd >= 0)
		file_put(frozen_fd, "cgroup.freeze", "0");
	return ret;
}

static int work_run(struct work *work)
{
	const struct snapshot_job *job = work->job;

	if (job->action == SNAPSHOT_LIST)
		return list_run(work);
	if (job->action == SNAPSHOT_TAKE)
		return take_run(work);
	if (job->action == SNAPSHOT_DIFF || job->dry_run)
		return diff_run(work);
	if (job->action == SNAPSHOT_UNDO)
		return undo_run(work);
	store_expire(&work->store, (struct strlist){ 0 }, job->live_ids);
	return 0;
}

static void process_prepare(int client_fd)
{
	const struct timeval patience = { .tv_sec = CLIENT_PATIENCE_SEC };

	/* A client that stops reading must not keep the workspace locked, or its sandbox frozen. */
	setsockopt(client_fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGIO, SIG_IGN); /* somebody opened a file in the instant that we held its lease */
	signal(SIGCHLD, SIG_DFL);
	fd_limit_raise();
	umask(022);
}

void job_run(const char *state, const struct snapshot_job *job, int client_fd, int collector_fd)
{
	struct work work = { job,
			     { state, client_fd, collector_fd, .doing = "starting" },
			     .workspace_fd = -1,
			     .done.type = REPORT_DONE };
	int ret;

	process_prepare(client_fd);
	work.reporter.ends_with_client =
		job->action == SNAPSHOT_LIST || job->action == SNAPSHOT_DIFF || job->dry_run;
	reporter_tick(&work.reporter);
	reporter_send_kept(&work.reporter);
	json_open(&work.result, NULL);
	work.workspace = job->live;
	ret = store_open(&work.store, state, &job->settings, &work.reporter, &work.err);
	if (!ret)
		ret = work_run(&work);
	objects_close(work.objects);
	if (ret && job->action == SNAPSHOT_TAKE)
		skip_record(&work);

	json_bool(&work.result, "ok", !ret);
	if (ret) {
		json_int(&work.result, "errno", -ret);
		json_str(&work.result, "error", work.err.text);
		work.done.reason = work.err.text;
	}
	json_close(&work.result);
	reporter_line(&work.reporter, &work.result);
	reporter_flush(&work.reporter);
	reporter_send(&work.reporter, &work.done);

	close_auto(&work.workspace_fd);
	store_close(&work.store);
	buf_free(&work.result);
	buf_free(&work.reporter.lines);
}
