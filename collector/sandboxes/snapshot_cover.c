#include "collector/sandboxes/snapshot_cover.h"

#include <stdio.h>

#include "common/base/text.h"
#include "common/record/command.h"
#include "common/record/workspace.h"

#define PROCESSES_MAX 1024
#define WRITTEN_MAX 20000
/* The trace does not see what changes a file from outside, so a snapshot soon counts as stale. */
#define COVER_GAP (250 * NS_PER_MS)
/* In a quick series of deletes, it is enough to look at the path of one this often. */
#define REFRESH_GAP (10 * NS_PER_MS)
#define WAIVER_GAP (10 * NS_PER_SEC)
/* A program that keeps writing and deleting a file, as a database does its journal, gets this many.
 */
#define SCRATCH_SNAPSHOTS 8

struct covered_process {
	char call[EVENT_ID_SIZE]; /* the record that its last snapshot was taken for */
	int64_t last_call; /* monotonic; 0 until it has gone on after that snapshot */
	int snapshots; /* in close succession */
	bool discards; /* it was started to discard work, so what it writes is no new work */
	bool wrote; /* while discarding */
	bool lacked; /* a person has been asked because its snapshot lacked something */
	bool waived; /* and has agreed, which holds for the rest of its deletes */
};

static struct covered_process *process_find(const struct cover *cover, const char *id)
{
	return id ? table_get(&cover->processes, STR_KEY(id)) : NULL;
}

static void process_remove(struct cover *cover, const char *id)
{
	AUTO(free) struct covered_process *process = table_remove(&cover->processes, STR_KEY(id));

	if (cover->deleter == process)
		cover->deleter = NULL;
}

/* git does some of its discarding in child processes. */
static struct covered_process *discarder_of(const struct cover *cover,
					    const struct process *process)
{
	struct covered_process *own = process_find(cover, process->id);
	struct covered_process *parent = process_find(cover, process->parent.id);

	if (own && own->discards)
		return own;
	return parent && parent->discards ? parent : NULL;
}

/* The path in the workspace, unless snapshots leave it out or git rewrites it all the time. */
static const char *saved_path(struct workspace_view workspace, const struct event *event)
{
	const char *path = workspace_relative(workspace.path, event->file.path);

	if (!path || workspace_is_git_index(path) ||
	    workspace_leaves_out(workspace.exclude, path, event->file.directory == FLAG_TRUE))
		return NULL;
	return path;
}

/* Never NULL, so that it can be a table's value. */
static void *writer_mark(const struct process *process)
{
	return (void *)(uintptr_t)(hash_bytes(STR_KEY(process->id ? process->id : ""), 0) | 1);
}

static int64_t idle_time(const struct cover *cover, const struct covered_process *process)
{
	return clock_monotonic_ns() - (process->last_call ? process->last_call : cover->taken_at);
}

/* A saved file's delete keeps the snapshot fresh, also if it passed under a lease. */
static void deleter_refresh(struct cover *cover, struct workspace_view workspace,
			    const struct event *delete)
{
	if (cover_deleter(cover, 0) && delete->process->pid == cover->deleter_pid &&
	    idle_time(cover, cover->deleter) > REFRESH_GAP && streq(delete->result, "ok") &&
	    saved_path(workspace, delete))
		cover->deleter->last_call = clock_monotonic_ns();
}

void cover_note(struct cover *cover, struct workspace_view workspace, const struct event *event)
{
	struct covered_process *discarder;
	const char *path;
	uint64_t key;

	/* Until a snapshot is taken for a call, there is nothing that a write could outdate. */
	if (!cover->processes.count && !cover->series[0])
		return;
	if (event->kind == KIND_EXIT && event->process->id) {
		discarder = discarder_of(cover, event->process);
		if (discarder && discarder->wrote)
			cover->discarded_until = event->time;
		process_remove(cover, event->process->id);
		return;
	}
	if (event->kind == KIND_DELETE)
		deleter_refresh(cover, workspace, event);
	if (event->kind != KIND_CHANGE && !(event_classes(event) & 1U << CLASS_WRITE))
		return;
	path = saved_path(workspace, event);
	if (!path)
		return;
	discarder = discarder_of(cover, event->process);
	if (discarder) {
		discarder->wrote = true;
		return;
	}
	cover->series[0] = '\0';
	key = hash_bytes(STR_KEY(path), 0);
	if (cover->written.count < WRITTEN_MAX)
		table_put(&cover->written, KEY(key), writer_mark(event->process));
	else
		cover->written_overflowed = true;
}

/* A folder above it counts too, since one that was moved there brings its files along. */
static bool was_written(const struct cover *cover, const char *path, const void *ignored_writer)
{
	for (size_t len = 1; len <= strlen(path); len++) {
		const void *writer;
		uint64_t key;

		if (path[len] && path[len] != '/')
			continue;
		key = hash_bytes(path, len, 0);
		writer = table_get(&cover->written, KEY(key));
		if (writer && writer != ignored_writer)
			return true;
	}
	return cover->written_overflowed;
}

static bool path_is_unsaved(const struct cover *cover, const char *path)
{
	STRLIST_EACH(unsaved, strlist_of(&cover->unsaved))
		if (workspace_paths_overlap(unsaved, path))
			return true;
	return false;
}

/* A program may touch anything, unless it is known to take plain paths, or is given some after
 * "--". */
static bool command_touches_unsaved(const struct cover *cover, struct workspace_view workspace,
				    const struct process *process)
{
	static const char *const take_paths[] = { "rm", "unlink", "shred", "truncate", NULL };
	struct command_words words = command_words(process->argv);
	bool takes_paths =
		words.program && word_index(path_basename(words.program), take_paths) >= 0;
	bool past_options = false, has_paths = false;

	STRLIST_EACH(word, words.arguments) {
		AUTO(buf_free) struct buf absolute = { 0 };
		const char *path;

		if (!past_options && (streq(word, "-C") || skip_prefix(word, "--work-tree")))
			return true;
		if (!past_options && (word[0] == '-' || !takes_paths)) {
			past_options = streq(word, "--");
			continue;
		}
		/* git expands patterns by itself. */
		if (!process->cwd || (!takes_paths && strpbrk(word, "*?[:")))
			return true;
		path_join(&absolute, process->cwd, word);
		path = workspace_relative(workspace.path, absolute.data);
		if (path ? path_is_unsaved(cover, path) :
			   path_is_under(workspace.path, absolute.data))
			return true;
		has_paths |= path != NULL;
	}
	return !has_paths;
}

static bool call_touches_unsaved(const struct cover *cover, struct workspace_view workspace,
				 const struct event *call)
{
	const char *path = workspace_relative(workspace.path, call->file.path);
	const char *from = workspace_relative(workspace.path, call->file.from);

	if (!cover->reason)
		return false;
	if (call->kind == KIND_EXEC)
		return command_touches_unsaved(cover, workspace, call->process);
	return path_is_unsaved(cover, path ? path : "") || (from && path_is_unsaved(cover, from));
}

enum cover_state cover_check(struct cover *cover, struct workspace_view workspace,
			     const struct event *call, const char *id, bool approved)
{
	struct covered_process *process = process_find(cover, call->process->id);
	bool is_retry = process && streq(process->call, id);

	if (!is_retry) {
		const char *path = call->kind == KIND_EXEC ? NULL : saved_path(workspace, call);
		const void *ignored_writer = NULL;

		if (approved)
			return COVER_NEEDED;
		if (call->snapshot != FLAG_TRUE)
			return COVER_ENOUGH;
		if (call->kind == KIND_EXEC || !workspace_relative(workspace.path, call->file.path))
			return COVER_NEEDED;
		if (!path)
			return COVER_ENOUGH;
		if (!process)
			process = discarder_of(cover, call->process);
		if (!process ||
		    idle_time(cover, process) > (process->waived ? WAIVER_GAP : COVER_GAP))
			return COVER_NEEDED;
		if (process->snapshots >= SCRATCH_SNAPSHOTS)
			ignored_writer = writer_mark(call->process);
		if (was_written(cover, path, ignored_writer))
			return COVER_NEEDED;
	}
	process->last_call = clock_monotonic_ns();
	if (call->kind == KIND_DELETE) {
		cover->deleter = process;
		cover->deleter_pid = call->process->pid;
	}
	if (approved || process->waived || !call_touches_unsaved(cover, workspace, call))
		return COVER_ENOUGH;
	process->lacked = true;
	return COVER_LACKING;
}

int64_t cover_deleter(const struct cover *cover, int64_t time)
{
	if (!cover->deleter || cover->reason || cover->written.count ||
	    idle_time(cover, cover->deleter) + time > COVER_GAP)
		return 0;
	return cover->deleter_pid;
}

/* A shell's own writes are the agent's work, even if its command line also discards some. */
static bool is_shell(const struct process *process)
{
	static const char *const shells[] = { "sh", "bash", "dash", "zsh", "ksh", "busybox", NULL };

	return process->command || process->script ||
	       (process->exe && word_index(path_basename(process->exe), shells) >= 0);
}

void cover_begin(struct cover *cover, const struct event *call, const char *id, bool approved,
		 struct snapshot_job *job)
{
	const char *process_id = call->process->id ? call->process->id : "";
	struct covered_process *process = process_find(cover, process_id);

	if (!process) {
		if (cover->processes.count >= PROCESSES_MAX)
			process_remove(cover, cover->processes.oldest->key);
		process = xalloc(sizeof(*process));
		table_put(&cover->processes, STR_KEY(process_id), process);
	} else if (!approved && idle_time(cover, process) > WAIVER_GAP) {
		*process = (struct covered_process){ .discards = process->discards };
	}
	snprintf(process->call, sizeof(process->call), "%s", id);
	cover->deleter = NULL;
	process->last_call = 0;
	process->snapshots++;
	process->waived |= approved && process->lacked;
	if (call->kind == KIND_EXEC)
		process->discards = !is_shell(call->process) &&
				    (call->snapshot == FLAG_TRUE || process->lacked);

	job->series = cover->series[0] ? cover->series : NULL;
	job->discarded_until = cover->discarded_until;
	table_free(&cover->written, NULL);
	cover->written_overflowed = false;
}

void cover_taken(struct cover *cover, const struct snapshot_report *report)
{
	cover->taken_at = clock_monotonic_ns();
	free(cover->reason);
	cover->reason = xstrdup(report->reason);
	buf_truncate(&cover->unsaved, 0);
	if (!report->id) {
		strlist_add(&cover->unsaved, "");
		return;
	}
	buf_add(&cover->unsaved, report->unsaved.data, report->unsaved.len);
	snprintf(cover->series, sizeof(cover->series), "%s", report->series ? report->series : "");
}

void cover_reset(struct cover *cover)
{
	table_free(&cover->processes, free);
	table_free(&cover->written, NULL);
	free(cover->reason);
	buf_free(&cover->unsaved);
	*cover = (struct cover){ 0 };
}
