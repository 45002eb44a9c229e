#include "rules/tuning/learn.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "rules/engine/allow.h"
#include "rules/tuning/pattern.h"

#define EPHEMERAL_PORTS 32768 /* from here up the kernel picks them */

/* Built-in profiles, the most lenient first. */
static const char *const bases[] = { "dev", "standard", "production", NULL };
#define BASE_DEFAULT 1

struct learner {
	struct survey *survey; /* if set, the calls go there instead */
	struct file_history history;
	struct table used[ALLOW_KINDS]; /* paths, or egress entries */
	struct table opaque; /* proxies that were asked for something unreadable */
	struct table proxies; /* the egress entries that turned out to be hops */
	struct table listened; /* ports that the kernel picked */
	struct table started; /* sandboxes whose first program has been seen */
	struct table held; /* calls that wait for an answer, packed, by id */
	struct table
		obstacles; /* by rule: the first action that it stopped, as people are shown it */
	int base; /* the most lenient that any of them ran under */
};

struct learner *learner_new(struct survey *survey)
{
	struct learner *learner = xalloc(sizeof(*learner));

	learner->survey = survey;
	learner->base = -1;
	return learner;
}

static void held_free(void *packed)
{
	if (packed)
		buf_free(packed);
	free(packed);
}

void learner_free(struct learner *learner)
{
	file_history_free(&learner->history);
	table_free(&learner->proxies, NULL);
	table_free(&learner->opaque, NULL);
	for (size_t i = 0; i < ALLOW_KINDS; i++)
		table_free(&learner->used[i], NULL);
	table_free(&learner->listened, NULL);
	table_free(&learner->started, NULL);
	table_free(&learner->held, held_free);
	table_free(&learner->obstacles, free);
	free(learner);
}

static void path_use(struct learner *learner, enum allow_kind kind, const char *path)
{
	if (path && (path[0] == '/' || (kind == ALLOW_SOCKETS && path[0] == '@')))
		table_put(&learner->used[kind], STR_KEY(path), learner);
}

/* What the first program was told, and where, is the same in each run. */
static void first_program_learn(struct learner *learner, const struct event *event)
{
	const char *id = event->sandbox && event->sandbox->id ? event->sandbox->id : "";
	int base = event->sandbox && event->sandbox->profile ?
			   word_index(event->sandbox->profile, bases) :
			   -1;

	if (table_put(&learner->started, STR_KEY(id), learner))
		return;
	base = base < 0 ? BASE_DEFAULT : base;
	learner->base = learner->base < 0 ? base : MIN(learner->base, base);
	if (event->process->command)
		strlist_add(&learner->history.commands, event->process->command);
	else
		buf_add(&learner->history.commands, event->process->argv.data,
			event->process->argv.len);
	if (event->sandbox && event->sandbox->agent)
		table_put(&learner->history.agents, event->sandbox->agent,
			  strcspn(event->sandbox->agent, "-"), learner);
	if (event->process->cwd)
		file_history_note_home(&learner->history, event->process->cwd);
	if (event->sandbox && event->sandbox->workspace)
		file_history_note_home(&learner->history, event->sandbox->workspace);
}

static void exec_learn(struct learner *learner, const struct event *event)
{
	const struct process *process = event->process;
	const char *files[] = { process->exe ? process->exe : process->invoked, process->script };

	first_program_learn(learner, event);
	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		path_use(learner, ALLOW_EXEC, files[i]);
		if (files[i])
			file_history_note_found(&learner->history, files[i]);
	}
}

static void write_learn(struct learner *learner, const struct event *event)
{
	const char *gone = event->kind == KIND_DELETE ? event->file.path :
			   event->kind == KIND_RENAME ? event->file.from :
							NULL;

	path_use(learner, ALLOW_WRITE, event->file.path);
	path_use(learner, ALLOW_WRITE, allow_second_path(event));
	file_history_note_write(&learner->history, event->file.path);
	if (gone)
		file_history_note_gone(&learner->history, gone, event->file.directory == FLAG_TRUE);
}

/* The job's own server will have another port next time. */
static void destination_use(const struct learner *learner, struct table *entries,
			    const struct event *event)
{
	AUTO(buf_free) struct buf entry = { 0 };
	struct event connect = *event;
	const char *ip = event->net.ip ? event->net.ip : "";

	if (table_get(&learner->listened, KEY(event->net.port.value)) &&
	    (skip_prefix(ip, "127.") || streq(ip, "::1")))
		connect.net.port.set = false;
	allow_destination(&entry, &connect);
	if (entry.len && (entry.data[0] != ':' || entry.data[1] == ':'))
		table_put(entries, entry.data, entry.len, entries);
}

static void egress_learn(struct learner *learner, const struct event *event)
{
	if (event->net.via) {
		AUTO(buf_free) struct buf text = { 0 };
		struct event hop = allow_hop_of(event, &text);

		/* Where it cannot be told what lay behind a proxy, the job needs the whole proxy.
		 */
		bool readable = event->net.host || event->net.ip;

		destination_use(learner, readable ? &learner->proxies : &learner->opaque, &hop);
	} else if (event_is_from_bytes(event) && (!event->net.lookup || !event->net.host)) {
		return; /* its connect's entry lets it pass */
	}
	destination_use(learner, &learner->used[ALLOW_EGRESS], event);
}

static void obstacles_learn(struct learner *learner, const struct event *event)
{
	for (size_t i = 0; i < event->finding_count; i++) {
		const struct finding *finding = &event->findings[i];
		const char *name = finding->name ? finding->name : finding->rule;
		struct buf action = { 0 };

		if (!name || finding->action < ACTION_PAUSE || finding->shadow == FLAG_TRUE ||
		    skip_prefix(name, "allow-") || skip_prefix(name, "limit-") ||
		    table_get(&learner->obstacles, STR_KEY(name)))
			continue;
		event_describe(&action, event);
		table_put(&learner->obstacles, STR_KEY(name), buf_take(&action));
	}
}

static void call_learn(struct learner *learner, const struct event *event)
{
	enum allow_kind kind = allow_kind_of(event);

	if (learner->survey) {
		survey_add(learner->survey, event);
		return;
	}
	obstacles_learn(learner, event);
	if (event->kind == KIND_LISTEN && event->net.port.value >= EPHEMERAL_PORTS)
		table_put(&learner->listened, KEY(event->net.port.value), learner);
	else if (kind == ALLOW_KINDS && event->kind == KIND_OPEN && event->file.path &&
		 streq(event->result, "ok") && event->file.directory != FLAG_TRUE)
		file_history_note_found(&learner->history, event->file.path);
	if (kind == ALLOW_KINDS || allow_is_harmless(event))
		return;
	if (kind == ALLOW_EXEC)
		exec_learn(learner, event);
	else if (kind == ALLOW_WRITE)
		write_learn(learner, event);
	else if (kind == ALLOW_EGRESS)
		egress_learn(learner, event);
	else
		path_use(learner, ALLOW_SOCKETS, event->net.path);
}

static void call_hold(struct learner *learner, const struct event *event)
{
	struct buf *packed;

	if (event->action != ACTION_PAUSE || !event->id)
		return;
	packed = xalloc(sizeof(*packed));
	event_pack(packed, event);
	held_free(table_put(&learner->held, STR_KEY(event->id), packed));
}

static void call_release(struct learner *learner, const char *id)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct buf *packed = table_remove(&learner->held, STR_KEY(id));
	struct cursor in = packed ? cursor_over(packed->data, packed->len) : (struct cursor){ 0 };
	struct event call = { 0 };

	if (packed && !event_unpack(&arena, &in, &call))
		call_learn(learner, &call);
	held_free(packed);
}

void learner_add(struct learner *learner, const struct event *event)
{
	if (event->kind == KIND_APPROVAL && event->op == OP_APPROVE && event->request)
		call_release(learner, event->request);
	else if (!kind_info[event->kind].is_activity || event->hook)
		return;
	else if (event->action >= ACTION_PAUSE && event->enforced != FLAG_FALSE)
		call_hold(learner, event);
	else
		call_learn(learner, event);
}

void learner_obstacles(const struct learner *learner, struct buf *rules)
{
	TABLE_EACH(entry, &learner->obstacles)
		strlist_add(rules, entry->key);
}

static void list_derive(const struct learner *learner, enum allow_kind kind, struct buf *list)
{
	if (kind != ALLOW_EGRESS) {
		patterns_derive(&learner->history, &learner->used[kind], kind == ALLOW_WRITE, list);
		return;
	}
	TABLE_EACH(entry, &learner->used[kind])
		if (!table_get(&learner->proxies, STR_KEY(entry->key)) ||
		    table_get(&learner->opaque, STR_KEY(entry->key)))
			strlist_add(list, entry->key);
}

/* If the pattern stands for more than itself, this appends which of the used paths it came from. */
static bool generalisation_describe(struct buf *out, const char *pattern, const struct table *used)
{
	size_t literal = strcspn(pattern, "*?"), count = 0;

	if (!pattern[literal])
		return false;
	TABLE_EACH(entry, used) {
		if (strncmp(entry->key, pattern, literal) != 0 ||
		    !glob_match_path(pattern, entry->key))
			continue;
		if (!count++)
			text_add_visible(out, entry->key, entry->key_len);
	}
	if (!count)
		buf_add_str(out, "that folder itself");
	if (count > 1)
		buf_printf(out, " and %zu more", count - 1);
	return true;
}

/* In YAML, a generalised entry has its origin beside it. JSON has no comments. */
static void list_write(const struct learner *learner, enum allow_kind kind, bool json,
		       struct buf *out, struct buf *generalised)
{
	AUTO(buf_free) struct buf list = { 0 };

	list_derive(learner, kind, &list);
	if (json)
		json_list(out, allow_keys[kind], strlist_of(&list));
	else
		buf_printf(out, "  %s:%s\n", allow_keys[kind], list.len ? "" : " []");
	STRLIST_EACH(item, strlist_of(&list)) {
		AUTO(buf_free) struct buf origin = { 0 };

		if (generalisation_describe(&origin, item, &learner->used[kind])) {
			buf_printf(generalised, "%s, from ", item);
			strlist_add(generalised, origin.data);
		}
		if (json)
			continue;
		buf_add_str(out, "    - ");
		json_quote(out, STR_KEY(item), false);
		buf_printf(out, "%s%s\n", origin.len ? "  # generalised from " : "",
			   buf_str(&origin));
	}
}

static void proxies_write(const struct learner *learner, bool json, struct buf *out)
{
	AUTO(buf_free) struct buf list = { 0 }, array = { 0 };

	TABLE_EACH(entry, &learner->proxies)
		strlist_add(&list, entry->key);
	if (!list.len)
		return;
	json_list(&array, NULL, strlist_of(&list));
	if (json)
		json_raw(out, "proxies", array.data);
	else
		buf_printf(out, "  proxies: %s\n", array.data);
}

static void obstacles_write(const struct learner *learner, struct buf *out)
{
	if (learner->obstacles.count)
		buf_add_str(
			out,
			"# These rules stop the job. To let it pass unasked, remove the marks:\n"
			"# rules:\n");
	TABLE_EACH(entry, &learner->obstacles) {
		buf_add_str(out, "#   ");
		json_quote(out, entry->key, entry->key_len, false);
		buf_printf(out, ": alert  # %s\n", (const char *)entry->value);
	}
}

void learner_write(const struct learner *learner, bool json, struct buf *out,
		   struct buf *generalised)
{
	const char *base = bases[learner->base < 0 ? BASE_DEFAULT : learner->base];

	buf_printf(
		out,
		json ? "{\"extends\":\"%s\",\"gate\":[\"exec\",\"connect\",\"write\",\"delete\",\"signal\"],\"allow\":{" :
		       "extends: %s\ngate: [exec, connect, write, delete, signal]\nallow:\n",
		base);
	for (enum allow_kind kind = 0; kind < ALLOW_KINDS; kind++)
		list_write(learner, kind, json, out, generalised);
	proxies_write(learner, json, out);
	buf_add_str(out, json ? ",\"loopback\":false,\"otherwise\":\"pause\"}}\n" :
				"  loopback: false\n  otherwise: pause\n");
	if (!json)
		obstacles_write(learner, out);
}
