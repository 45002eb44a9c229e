#include "collector/tools/calls.h"

#include <stdio.h>

#include "collector/tracer/processes.h"
#include "common/record/command.h"
#include "rules/engine/agent.h"

#define OPEN_MAX 64 /* calls; the oldest is then closed */
#define IDLE_KEPT 16 /* closed calls for which no process works any more */
#define CALLS_MAX 512
#define LINEAGES_MAX 32768
#define COMMAND_MAX ARGV_MAX /* no exec could show a longer one */
#define NOW UINT64_MAX /* later than any reading of the clock */

/* What a process has from its parent. One that has nothing has no entry. */
struct lineage {
	uint64_t call; /* that it works for, or 0 */
	/* If not 0: its harness began it then, and only a command can tell for which call. */
	uint64_t forked;
	bool is_server; /* it is a relay, or was started by one outside any call */
	char harness[PROCESS_ID_SIZE]; /* for those two: the harness, or the relay */
};

/* The calls that something may belong to. */
struct candidates {
	struct tool_call *calls[OPEN_MAX];
	size_t count;
};

struct tool_call *tool_calls_get(const struct tool_calls *calls, uint64_t opened)
{
	return opened ? table_get(&calls->calls, KEY(opened)) : NULL;
}

struct tool_call *tool_calls_find(const struct tool_calls *calls, const char *id)
{
	for (const struct table_entry *at = calls->calls.newest; at && id; at = at->older)
		if (streq(((struct tool_call *)at->value)->tool.id, id))
			return at->value;
	return NULL;
}

size_t tool_calls_count_open(const struct tool_calls *calls)
{
	size_t count = 0;

	TABLE_EACH(entry, &calls->calls)
		count += !((const struct tool_call *)entry->value)->closed;
	return count;
}

static void call_free(void *value)
{
	struct tool_call *call = value;

	arena_free(&call->arena);
	free(call->command);
	free(call);
}

static void call_close(struct tool_calls *calls, struct tool_call *call)
{
	if (!call->closed)
		call->closed = ++calls->clock;
}

/* Makes room for one more call. */
static void calls_prune(struct tool_calls *calls)
{
	size_t open = 0, idle = 0, kept = 0;

	for (struct table_entry *at = calls->calls.newest, *older; at; at = older) {
		struct tool_call *call = at->value;

		older = at->older;
		if (!call->closed && ++open >= OPEN_MAX)
			call_close(calls, call);
		if (!call->closed)
			continue;
		if ((!call->processes && ++idle > IDLE_KEPT) || ++kept > CALLS_MAX - OPEN_MAX)
			call_free(table_remove(&calls->calls, KEY(call->opened)));
		else if (kept > IDLE_KEPT)
			free(MOVE(call->command));
	}
}

static struct tool_call *call_add(struct tool_calls *calls, const struct tool_use *tool)
{
	struct tool_call *call = xalloc(sizeof(*call));
	struct arena *arena = &call->arena;

	calls_prune(calls);
	call->tool = (struct tool_use){ .id = arena_strdup(arena, tool->id),
					.name = arena_strdup(arena, tool->name),
					.input = arena_strdup(arena, tool->input),
					.text = arena_strdup(arena, calls->prompt),
					.via = arena_strdup(arena, tool->via) };
	call->opened = ++calls->clock;
	table_put(&calls->calls, KEY(call->opened), call);
	return call;
}

void tool_calls_prompt(struct tool_calls *calls, const struct claim *prompt)
{
	free(calls->prompt);
	calls->prompt = xstrdup(prompt->tool.text);
	TABLE_EACH(entry, &calls->calls) {
		struct tool_call *call = entry->value;

		if (call->harness.len && strlist_has(prompt->ancestors, call->harness.data))
			call_close(calls, call);
	}
}

void tool_calls_open(struct tool_calls *calls, const struct claim *claim,
		     const struct event *record, const struct preset *preset, int64_t now)
{
	struct tool_call *call = call_add(calls, &record->tool);
	const char *reporter = record->process->id;
	struct strlist harness = claim->ancestors;

	if (claim->tool.via)
		harness = (struct strlist){ reporter, strlen(reporter) + 1 };
	call->harness = strlist_copy(&call->arena, harness);
	call->key = arena_strdup(&call->arena, claim->key);
	if (claim->command)
		call->command = xstrndup(claim->command, strnlen(claim->command, COMMAND_MAX));
	call->needs_command = preset && claim->command && !claim->tool.via &&
			      strlist_has(preset->hooks.shell_tools, claim->tool.name);
	call->deadline = claim->timeout ? now + claim->timeout : 0;
}

struct tool_call *tool_calls_close(struct tool_calls *calls, const struct claim *result)
{
	struct tool_call *found = NULL;

	/* Of two that look alike, one that never ran may have been refused by the harness itself.
	 */
	TABLE_EACH(entry, &calls->calls) {
		struct tool_call *call = entry->value;
		bool is_named = result->key ? streq(call->key, result->key) :
					      streq(call->tool.id, result->tool.id);

		if (is_named && !call->has_result && (!found || (call->has_run && !found->has_run)))
			found = call;
	}
	if (found) {
		found->has_result = true;
		call_close(calls, found);
	}
	return found;
}

static struct lineage *lineage_of(const struct tool_calls *calls, const char *process_id)
{
	return table_get(&calls->lineages, STR_KEY(process_id));
}

static void lineage_set_call(struct tool_calls *calls, struct lineage *lineage, uint64_t opened)
{
	struct tool_call *before = tool_calls_get(calls, lineage->call);
	struct tool_call *after = tool_calls_get(calls, opened);

	if (before)
		before->processes--;
	if (after)
		after->processes++;
	lineage->call = opened;
}

void tool_calls_disown(struct tool_calls *calls, const char *process_id)
{
	struct lineage *lineage = table_remove(&calls->lineages, STR_KEY(process_id));

	if (lineage)
		lineage_set_call(calls, lineage, 0);
	free(lineage);
}

static struct lineage *lineage_make(struct tool_calls *calls, const char *process_id)
{
	struct lineage *lineage = lineage_of(calls, process_id);

	if (lineage)
		return lineage;
	if (calls->lineages.count >= LINEAGES_MAX)
		tool_calls_disown(calls, calls->lineages.oldest->key);
	lineage = xalloc(sizeof(*lineage));
	table_put(&calls->lineages, STR_KEY(process_id), lineage);
	return lineage;
}

/* From now on the process works for that call, and for no other. */
static void process_assign(struct tool_calls *calls, const char *process_id,
			   const struct tool_call *call)
{
	struct lineage *lineage = lineage_make(calls, process_id);

	lineage_set_call(calls, lineage, call->opened);
	lineage->forked = 0;
	lineage->is_server = false;
}

void tool_calls_add_relay(struct tool_calls *calls, const char *process_id)
{
	struct lineage *lineage = lineage_make(calls, process_id);

	lineage->forked = 0;
	lineage->is_server = true;
	snprintf(lineage->harness, sizeof(lineage->harness), "%s", process_id);
}

/* Those of the harness that were open at that time. */
static void candidates_find(const struct tool_calls *calls, const char *harness, uint64_t time,
			    struct candidates *found)
{
	found->count = 0;
	TABLE_EACH(entry, &calls->calls) {
		struct tool_call *call = entry->value;

		if (call->opened < time && (!call->closed || call->closed > time) &&
		    streq(call->harness.data, harness) && found->count < OPEN_MAX)
			found->calls[found->count++] = call;
	}
}

static const char *harness_of(const char *process_id, const struct lineage *lineage)
{
	return lineage && lineage->is_server ? lineage->harness : process_id;
}

void tool_calls_fork(struct tool_calls *calls, const char *parent_id, const char *child_id)
{
	const struct lineage *parent = lineage_of(calls, parent_id);
	struct lineage inherited = parent ? *parent : (struct lineage){ 0 }, *child;
	struct candidates open;

	candidates_find(calls, harness_of(parent_id, parent), NOW, &open);
	if (open.count == 1 && !open.calls[0]->needs_command) {
		inherited = (struct lineage){ .call = open.calls[0]->opened };
	} else if (open.count) {
		inherited = (struct lineage){ .call = inherited.call, .forked = ++calls->clock };
		snprintf(inherited.harness, sizeof(inherited.harness), "%s",
			 open.calls[0]->harness.data);
	} else if (!parent) {
		return;
	}
	child = lineage_make(calls, child_id);
	lineage_set_call(calls, child, inherited.call);
	*child = inherited;
}

/* An agent may take a leading "cd" or "bash -c" off a command, or put something after it. */
static bool command_resembles(const char *reported, const char *run)
{
	const char *rest = skip_prefix(run, reported);

	return strstr(reported, run) || (rest && *reported && strchr(" ;\n", *rest));
}

/* The one call whose command the exec runs, or NULL. */
static struct tool_call *call_by_command(const struct candidates *candidates,
					 const struct process *process, const struct preset *preset)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf words = { 0 };
	const char *script = preset ? agent_unwrap(&arena, preset, process->argv) :
				      command_words(process->argv).shell_script.data;
	struct tool_call *equal = NULL, *similar = NULL;
	size_t equal_count = 0, similar_count = 0;
	const char *run = script;

	if (!script && !preset) {
		strlist_join(&words, process->argv, ' ');
		run = words.data;
	}
	for (size_t i = 0; run && *run && i < candidates->count; i++) {
		struct tool_call *call = candidates->calls[i];

		/* An agent starts one shell for a call, so a second is for another. */
		if (!call->command || (call->needs_command && call->has_run))
			continue;
		if (streq(call->command, run)) {
			equal = call;
			equal_count++;
		} else if (command_resembles(call->command, run)) {
			similar = call;
			similar_count++;
		}
	}
	/* Without a shell of its own, the program may be one step of another call's command. */
	if (equal_count == 1 && (script || !similar_count))
		return equal;
	if (!equal_count && similar_count == 1 && similar->needs_command)
		return similar;
	return NULL;
}

/* For what a harness does in its own process: the only call that can be behind it, or NULL. */
static struct tool_call *call_by_harness(const struct candidates *candidates,
					 const struct event *event)
{
	AUTO(buf_free) struct buf path = { 0 };
	struct tool_call *possible = NULL, *naming = NULL;
	size_t possible_count = 0, naming_count = 0;

	if (candidates->count > 1)
		json_str(&path, NULL, event->file.path);
	for (size_t i = 0; i < candidates->count; i++) {
		struct tool_call *call = candidates->calls[i];

		if (call->needs_command)
			continue;
		possible = call;
		possible_count++;
		if (path.len && call->tool.input && strstr(call->tool.input, path.data)) {
			naming = call;
			naming_count++;
		}
	}
	if (possible_count == 1)
		return possible;
	return naming_count == 1 ? naming : NULL;
}

/* A process that ends before its call has run anything was only a shell around the hook. */
static void harness_exit(const struct candidates *open)
{
	for (size_t i = 0; i < open->count; i++) {
		struct tool_call *call = open->calls[i];

		words_shift(&call->harness);
		if (call->has_run || call->tool.via || !call->harness.len)
			call->harness = (struct strlist){ 0 };
	}
}

struct tool_call *tool_calls_follow(struct tool_calls *calls, const struct event *event,
				    const struct preset *preset)
{
	const char *id = event->process->id;
	const struct lineage *lineage = lineage_of(calls, id);
	struct tool_call *inherited = lineage ? tool_calls_get(calls, lineage->call) : NULL;
	struct tool_call *call = NULL;
	struct candidates candidates;

	if (event->kind == KIND_EXIT) {
		candidates_find(calls, id, NOW, &candidates);
		harness_exit(&candidates);
		tool_calls_disown(calls, id);
		return inherited;
	}
	if (event->kind == KIND_EXEC && lineage && lineage->forked) {
		candidates_find(calls, lineage->harness, lineage->forked, &candidates);
		call = call_by_command(&candidates, event->process, preset);
	} else {
		candidates_find(calls, harness_of(id, lineage), NOW, &candidates);
		call = call_by_harness(&candidates, event);
	}
	if (event->kind != KIND_EXEC)
		return call ?: inherited;
	if (call)
		process_assign(calls, id, call);
	call = call ?: inherited;
	if (call)
		call->has_run = true;
	return call;
}

void tool_calls_restore(struct tool_calls *calls, const struct event *record)
{
	const char *process_id = record->process ? record->process->id : NULL;
	struct tool_call *call = tool_calls_find(calls, record->tool.id);

	if (record->kind == KIND_TOOL && record->op == OP_PROMPT) {
		tool_calls_prompt(calls, &(struct claim){ .tool = record->tool });
	} else if (record->kind == KIND_TOOL && record->op == OP_RESULT) {
		tool_calls_close(calls, &(struct claim){ .tool = record->tool });
	} else if (record->kind == KIND_TOOL && record->tool.id) {
		call_close(calls, call_add(calls, &record->tool));
	} else if (record->kind == KIND_EXIT && process_id) {
		tool_calls_disown(calls, process_id);
	} else if (record->kind == KIND_EXEC && process_id && record->tool.id) {
		/* The call's own record may lie in an earlier segment of the journal. */
		if (!call) {
			call = call_add(calls, &record->tool);
			call_close(calls, call);
		}
		process_assign(calls, process_id, call);
	}
}

void tool_calls_free(struct tool_calls *calls)
{
	table_free(&calls->calls, call_free);
	table_free(&calls->lineages, free);
	free(calls->prompt);
}
