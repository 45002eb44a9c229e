#include "collector/sandboxes/snapshots.h"

#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/snapshot_cover.h"
#include "collector/sandboxes/snapshot_tasks.h"
#include "common/base/text.h"

#define START_WAIT NS_PER_SEC
#define LIVE_IDS_MAX (32 << 10) /* bytes; the job must fit in one message */

struct sandbox_snapshots {
	bool started; /* its first snapshot has been asked for */
	bool unwanted; /* the worker has found that its workspace is a home folder */
	bool delays_verdict; /* it waits for that snapshot at its seccomp gate */
	int holds; /* tasks for which it stays frozen */
	struct cover cover;
	char *said; /* the last trouble that the person was told of */
};

static bool workspace_can_be_saved(const struct sandbox *sandbox)
{
	const char *path = sandbox->info->workspace;

	return path && path[0] == '/' && !streq(path, "/");
}

bool snapshots_are_on(const struct sandbox *sandbox)
{
	enum flag enabled = sandbox->traits.snapshots.enabled;

	return workspace_can_be_saved(sandbox) && enabled != FLAG_FALSE &&
	       (enabled || !sandbox->snapshots || !sandbox->snapshots->unwanted);
}

static struct sandbox_snapshots *state_of(struct sandbox *sandbox)
{
	if (!sandbox->snapshots)
		sandbox->snapshots = xalloc(sizeof(*sandbox->snapshots));
	return sandbox->snapshots;
}

static void state_free(struct sandbox *sandbox)
{
	if (!sandbox->snapshots)
		return;
	cover_reset(&sandbox->snapshots->cover);
	free(sandbox->snapshots->said);
	free(MOVE(sandbox->snapshots));
}

static void holds_change(struct sandbox *sandbox, int change)
{
	state_of(sandbox)->holds += change;
	sandbox->saving = sandbox->snapshots->holds > 0;
	sandbox_enforce(sandbox);
}

/* Fills in what the collector knows, and queues the job. hold is as in snapshot_tasks_add(). */
static void job_queue(struct sandboxes *all, struct sandbox *sandbox, struct snapshot_job *job,
		      int client_fd, int64_t hold)
{
	AUTO(buf_free) struct buf live_ids = { 0 };

	job->settings = all->settings->snapshots;
	TABLE_EACH(entry, &all->by_id)
		if (live_ids.len < LIVE_IDS_MAX)
			strlist_add(&live_ids, entry->key);
	job->live_ids = strlist_of(&live_ids);
	if (sandbox) {
		const struct profile_traits *traits = &sandbox->traits;
		int64_t max_size = traits->snapshots.max_size;

		job->live = (struct workspace){
			.sandbox_id = sandbox->info->id,
			.sandbox_name = sandbox->info->name,
			.profile = sandbox->info->profile,
			.path = sandbox->info->workspace,
			.exclude = traits->snapshots.exclude,
			.max_size = max_size ? max_size : WORKSPACE_MAX_SIZE_DEFAULT,
			.owner = sandbox->owner,
			.cgroup = sandbox->cgroup,
			.cgroup_id = (int64_t)sandbox->cgroup_id,
		};
		job->even_at_home |= traits->snapshots.enabled == FLAG_TRUE;
		if (hold == DURATION_NEVER || (hold && !state_of(sandbox)->delays_verdict))
			holds_change(sandbox, 1);
	}
	snapshot_tasks_add(all->snapshot_tasks, job, sandbox ? sandbox->info : NULL, client_fd,
			   sandbox ? hold : 0);
}

static void on_release(void *context, const struct snapshot_job *job)
{
	struct sandbox *sandbox = sandbox_by_id(context, job->live.sandbox_id);

	if (!sandbox)
		return;
	if (streq(job->cause, CAUSE_START) && state_of(sandbox)->delays_verdict)
		sandbox->snapshots->delays_verdict = false;
	else
		holds_change(sandbox, -1);
}

static void on_record(void *context, struct event *record)
{
	struct sandboxes *all = context;
	const struct sandbox *sandbox = sandbox_by_id(all, record->sandbox->id);

	if (sandbox)
		record->sandbox = sandbox->info;
	record->time = 0;
	recorder_note(all->recorder, record);
}

static void trouble_say(struct sandbox *sandbox, const struct snapshot_report *report)
{
	struct sandbox_snapshots *state = state_of(sandbox);
	AUTO(free) char *line = NULL;

	if (streq(state->said, report->reason))
		return;
	free(state->said);
	state->said = xstrdup(report->reason);
	if (!report->reason)
		return;
	line = xprintf("%s: %s",
		       report->id ? "the snapshot is not complete" : "no snapshot was taken",
		       report->reason);
	log_line("%s: %s", sandbox->info->name, line);
	sandbox_notify(sandbox, &(struct notice){ NOTICE_SAY, .text = line });
}

static void on_done(void *context, const struct snapshot_job *job,
		    const struct snapshot_report *report)
{
	struct sandboxes *all = context;
	struct sandbox *sandbox =
		job->live.sandbox_id ? sandbox_by_id(all, job->live.sandbox_id) : NULL;

	/* The client's descriptor is closed next, and it may then read the job's records. */
	recorder_flush(all->recorder);
	if (!sandbox)
		return;
	if (job->action == SNAPSHOT_UNDO && !job->dry_run)
		cover_reset(&state_of(sandbox)->cover);
	if (job->action != SNAPSHOT_TAKE)
		return;
	log_debug("%s: snapshot for %s: %s", sandbox->info->name, job->ref ? job->ref : job->cause,
		  report->reason ? report->reason : "complete");
	state_of(sandbox)->unwanted |= report->unwanted;
	if (report->unwanted)
		return;
	if (streq(job->cause, CAUSE_CALL))
		cover_taken(&sandbox->snapshots->cover, report);
	trouble_say(sandbox, report);
}

void snapshots_start(struct sandboxes *all)
{
	const struct snapshot_listener listener = { on_record, on_release, on_done, all };

	all->snapshot_tasks = snapshot_tasks_new(all->loop, all->options->state, &listener);
	snapshot_tasks_schedule_expiry(all->snapshot_tasks, &all->settings->snapshots);
}

void snapshots_stop(struct sandboxes *all)
{
	snapshot_tasks_free(MOVE(all->snapshot_tasks));
	TABLE_EACH(entry, &all->by_id)
		state_free(entry->value);
}

void snapshots_prepare(struct sandbox *sandbox)
{
	if (snapshots_are_on(sandbox) && sandbox->all->snapshot_tasks)
		snapshot_tasks_start_worker(sandbox->all->snapshot_tasks);
}

void snapshots_forget(struct sandbox *sandbox)
{
	sandbox->saving = false;
	state_free(sandbox);
}

static struct workspace_view view_of(const struct sandbox *sandbox)
{
	return (struct workspace_view){ sandbox->info->workspace,
					sandbox->traits.snapshots.exclude };
}

void snapshots_note(struct sandbox *sandbox, const struct event *event)
{
	struct sandbox_snapshots *state;

	if (!event->process || !snapshots_are_on(sandbox) || !sandbox->all->snapshot_tasks)
		return;
	state = state_of(sandbox);
	/* Only at its first call are the sandbox's user and its mounts what they will be. */
	if (!state->started && kind_info[event->kind].is_call) {
		struct snapshot_job job = { .action = SNAPSHOT_TAKE,
					    .cause = CAUSE_START,
					    .pid = event->process->pid };
		/* One that was running before we met it has no start to wait at. */
		bool waits =
			!sandbox->inherited && (event->gate || sandbox->origin != ORIGIN_WATCH);

		state->started = true;
		state->delays_verdict = waits && event->gate == GATE_SECCOMP;
		job_queue(sandbox->all, sandbox, &job, -1, waits ? START_WAIT : 0);
	}
	cover_note(&state->cover, view_of(sandbox), event);
}

void snapshots_at_prompt(struct sandbox *sandbox, const struct event *prompt)
{
	struct snapshot_job job = { .action = SNAPSHOT_TAKE,
				    .cause = CAUSE_PROMPT,
				    .ref = prompt->id,
				    .pid = prompt->process->pid };

	if (snapshots_are_on(sandbox) && sandbox->all->snapshot_tasks)
		job_queue(sandbox->all, sandbox, &job, -1, START_WAIT);
}

bool snapshots_delay_verdict(const struct sandboxes *all, const char *sandbox_id)
{
	const struct sandbox *sandbox = sandbox_by_id(all, sandbox_id);

	return sandbox && sandbox->snapshots && sandbox->snapshots->delays_verdict;
}

enum snapshot_verdict snapshots_before_call(struct sandbox *sandbox, const struct event *call,
					    const char *id, bool approved, const char **reason)
{
	struct snapshot_job job = { .action = SNAPSHOT_TAKE, .cause = CAUSE_CALL, .ref = id };
	enum cover_state covered;
	struct cover *cover;

	if (!call->process || !snapshots_are_on(sandbox) || !sandbox->all->snapshot_tasks)
		return SNAPSHOT_PASS;
	cover = &state_of(sandbox)->cover;
	covered = cover_check(cover, view_of(sandbox), call, id, approved);
	if (covered == COVER_NEEDED) {
		job.pid = call->process->pid;
		cover_begin(cover, call, id, approved, &job);
		job_queue(sandbox->all, sandbox, &job, -1, DURATION_NEVER);
		return SNAPSHOT_WAIT;
	}
	if (sandbox->saving)
		return SNAPSHOT_WAIT;
	if (covered != COVER_LACKING)
		return SNAPSHOT_PASS;
	*reason = cover->reason;
	return SNAPSHOT_UNSAVED;
}

uint32_t snapshots_covered_deleter(const struct sandbox *sandbox, int64_t time)
{
	return sandbox->snapshots ? (uint32_t)cover_deleter(&sandbox->snapshots->cover, time) : 0;
}

int snapshots_request(struct sandboxes *all, struct sandbox *sandbox, struct snapshot_job *job,
		      int client_fd, struct error *err)
{
	bool restores = job->action == SNAPSHOT_UNDO && !job->dry_run;
	AUTO(close) int fd = client_fd;

	if (snapshot_tasks_are_full(all->snapshot_tasks))
		return error_set(err, -EBUSY,
				 "%d requests about snapshots are waiting already; try again later",
				 SNAPSHOT_CLIENTS_MAX);
	if (sandbox && job->action != SNAPSHOT_LIST && !workspace_can_be_saved(sandbox))
		return error_set(err, -ENOENT,
				 "%s has no workspace other than /, so it has no snapshots",
				 sandbox->info->name);
	job_queue(all, sandbox, job, MOVE_FD(fd), restores ? DURATION_NEVER : 0);
	return 0;
}
