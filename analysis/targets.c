#include "analysis/targets.h"

#include "common/base/json.h"
#include "common/base/text.h"

#define COUNTED_MAX 100000
#define LISTED_PLAIN_MAX 5000
/* One busy folder must not push out the others: the first few files of each have more room. */
#define LISTED_PER_FOLDER 50
#define LISTED_FOLDERS_MAX 6000
#define LISTED_MAX 8000 /* with findings */
#define FOLDERS_SHOWN_MAX 200

/* A folder at the top of the workspace, or one as deep elsewhere, with all that is under it. */
struct folder {
	int64_t listed, unlisted;
};

struct target {
	const char *verb, *subject; /* in the table's key */
	const char *path; /* of a file: the end of subject, which for a rename has both names */
	enum kind kind;
	bool listed, directory;
	struct folder *folder;
	int64_t first; /* a time */
	int64_t last_call; /* its place among all calls */
	int64_t count, outcomes[OUTCOME_COUNT];
	int64_t sent_bytes, received_bytes;
	enum level level;
};

#define RENAME_ARROW " → "

static const char *verb_of(const struct event *event)
{
	switch (event->kind) {
	case KIND_OPEN:
		if (event->file.access != ACCESS_WRITE || !event->file.path ||
		    (path_is_under(event->file.path, "/dev") && !event->finding_count &&
		     !path_is_under(event->file.path, "/dev/shm")))
			return NULL;
		return event->file.created == FLAG_TRUE ? "create" : "write";
	case KIND_CHANGE:
		return event->file.change ?: "change";
	case KIND_DELETE:
	case KIND_RENAME:
	case KIND_LISTEN:
		return kind_names[event->kind];
	case KIND_CONNECT:
		return event_confirms_name(event) ? NULL : event->net.protocol ?: "connect";
	default:
		return NULL;
	}
}

static struct folder *folder_of(struct targets *targets, const struct event *event)
{
	const char *workspace = event->sandbox ? event->sandbox->workspace : NULL;
	const char *path = event->file.path ?: "", *end = path;
	struct folder *folder;
	int depth = 1;

	for (const char *at = workspace ?: "/"; *at; at++)
		depth += *at == '/';
	for (const char *slash; depth-- && *end && (slash = strchr(end + 1, '/'));)
		end = slash;
	folder = table_get(&targets->folders, path, end - path);
	if (!folder) {
		folder = xalloc(sizeof(*folder));
		table_put(&targets->folders, path, end - path, folder);
	}
	return folder;
}

static void target_try_to_list(struct target_list *list, struct target *target)
{
	struct folder *folder = target->folder;
	int64_t max = LISTED_PLAIN_MAX;

	if (target->level)
		max = LISTED_MAX;
	else if (folder && folder->listed < LISTED_PER_FOLDER)
		max = LISTED_FOLDERS_MAX;
	if (target->listed || list->listed >= max)
		return;
	target->listed = true;
	list->listed++;
	if (folder) {
		folder->listed++;
		folder->unlisted--;
	}
}

static void add_call(struct targets *targets, const char *verb, const struct event *event,
		     struct call_outcome *call)
{
	bool network = event->kind == KIND_CONNECT || event->kind == KIND_LISTEN;
	struct target_list *list = network ? &targets->destinations : &targets->files;
	struct buf *key = &targets->key;
	struct target *target;
	size_t path_at;

	buf_truncate(key, 0);
	strlist_add(key, verb);
	if (event->kind == KIND_RENAME && event->file.from)
		buf_printf(key, "%s" RENAME_ARROW, event->file.from);
	path_at = key->len;
	if (network)
		event_subject(key, event);
	else
		buf_add_str(key, event->file.path ?: "");
	target = table_get(&list->items, key->data, key->len);
	if (!target) {
		if (list->items.count >= COUNTED_MAX &&
		    (!event->finding_count || list->listed >= LISTED_MAX)) {
			list->uncounted++;
			return;
		}
		target = xalloc(sizeof(*target));
		table_put(&list->items, key->data, key->len, target);
		target->verb = list->items.newest->key;
		target->subject = target->verb + strlen(verb) + 1;
		target->path = target->verb + path_at;
		target->kind = event->kind;
		target->directory = event->file.directory == FLAG_TRUE;
		target->first = event->time;
		if (!network) {
			target->folder = folder_of(targets, event);
			target->folder->unlisted++;
		}
	}
	target->count++;
	target->outcomes[call->outcome]++;
	target->last_call = ++targets->calls;
	for (size_t i = 0; i < event->finding_count; i++)
		target->level = MAX(target->level, event->findings[i].level);
	target_try_to_list(list, target);
	call->owner = target;
}

static void add_flow(struct targets *targets, const struct event *flow)
{
	struct buf *key = &targets->key;
	struct target *target;

	buf_truncate(key, 0);
	strlist_add(key, flow->net.protocol ?: "connect");
	event_subject(key, flow);
	target = table_get(&targets->destinations.items, key->data, key->len);
	if (!target)
		return;
	target->sent_bytes += flow->usage.sent_bytes.value;
	target->received_bytes += flow->usage.received_bytes.value;
}

void targets_add(struct targets *targets, const struct event *event, struct call_outcome *call,
		 enum outcome before)
{
	const char *verb = verb_of(event);

	if (event->kind == KIND_FLOW)
		add_flow(targets, event);
	/* The outcomes of those two kinds belong to the process tree. */
	if (!call || call->kind == KIND_EXEC || call->kind == KIND_TOOL || event->hook)
		return;
	if (verb && !call->owner) {
		add_call(targets, verb, event, call);
	} else if (call->owner) {
		struct target *target = call->owner;

		target->outcomes[before]--;
		target->outcomes[call->outcome]++;
	}
}

static void list_to_json(const struct target_list *list, const char *key, struct buf *json)
{
	json_open_array(json, key);
	TABLE_EACH(entry, &list->items) {
		const struct target *target = entry->value;
		const int64_t *outcomes = target->outcomes;

		if (!target->listed)
			continue;
		json_open(json, NULL);
		json_str(json, "verb", target->verb);
		json_str(json, "subject", target->subject);
		json_str(json, "path", target->path != target->subject ? target->path : NULL);
		json_int(json, "first", target->first / NS_PER_MS);
		json_int(json, "count", target->count);
		json_int(json, "failed",
			 outcomes[OUTCOME_FAILED] + outcomes[OUTCOME_REFUSED] +
				 outcomes[OUTCOME_HELD]);
		if (outcomes[OUTCOME_REFUSED])
			json_int(json, "refused", outcomes[OUTCOME_REFUSED]);
		if (outcomes[OUTCOME_APPROVED])
			json_int(json, "unconfirmed", outcomes[OUTCOME_APPROVED]);
		if (target->sent_bytes || target->received_bytes) {
			json_int(json, "sent_bytes", target->sent_bytes);
			json_int(json, "received_bytes", target->received_bytes);
		}
		json_str(json, "level", target->level ? level_names[target->level] : NULL);
		json_close(json);
	}
	json_close_array(json);
}

void targets_to_json(const struct targets *targets, struct buf *json)
{
	int left = FOLDERS_SHOWN_MAX;

	list_to_json(&targets->files, "files", json);
	list_to_json(&targets->destinations, "destinations", json);
	json_open_array(json, "folders");
	TABLE_EACH(entry, &targets->folders) {
		const struct folder *folder = entry->value;

		if (!folder->unlisted || !folder->listed || left-- <= 0)
			continue;
		json_open(json, NULL);
		json_str(json, "path", entry->key);
		json_int(json, "unlisted", folder->unlisted);
		json_close(json);
	}
	json_close_array(json);
}

/* All that took effect on one path. */
struct file_history {
	bool created; /* by the first call */
	int64_t last_there, last_gone; /* places among all calls */
};

static void count_files(const struct target_list *list, int64_t *changed, int64_t *temporary)
{
	AUTO(free)
	struct file_history *histories = xresize(NULL, list->items.count + 1, sizeof(*histories));
	struct table by_path = { 0 };
	size_t count = 0;

	TABLE_EACH(entry, &list->items) {
		const struct target *target = entry->value;
		struct file_history *file;

		if (!target->outcomes[OUTCOME_DONE] || target->directory)
			continue;
		file = table_get(&by_path, STR_KEY(target->path));
		if (!file) {
			file = &histories[count++];
			*file = (struct file_history){ .created = streq(target->verb, "create") };
			table_put(&by_path, STR_KEY(target->path), file);
		}
		if (target->kind == KIND_DELETE)
			file->last_gone = MAX(file->last_gone, target->last_call);
		else
			file->last_there = MAX(file->last_there, target->last_call);
		if (target->path == target->subject)
			continue;
		/* A rename is one change, under the new name. */
		file = table_get(&by_path, target->subject,
				 target->path - target->subject - strlen(RENAME_ARROW));
		if (file)
			file->last_gone = MAX(file->last_gone, target->last_call);
	}
	for (size_t i = 0; i < count; i++) {
		if (histories[i].created && histories[i].last_gone > histories[i].last_there)
			++*temporary;
		else
			++*changed;
	}
	table_free(&by_path, NULL);
}

void targets_add_totals(const struct targets *targets, struct buf *json)
{
	int64_t changed = 0, temporary = 0, reached = 0, addressed = 0, missed = 0;

	count_files(&targets->files, &changed, &temporary);
	TABLE_EACH(entry, &targets->destinations.items) {
		const struct target *target = entry->value;

		if (target->kind != KIND_CONNECT)
			continue;
		/* Libraries look for local sockets that are not there all the time, as for files.
		 */
		if (streq(target->verb, "unix") &&
		    target->outcomes[OUTCOME_FAILED] == target->count)
			continue;
		/* Without a handshake, a connect that succeeds says nothing of the other end. */
		if (!target->outcomes[OUTCOME_DONE])
			missed++;
		else if (word_index(target->verb, (const char *[]){ "udp", "icmp", "raw", NULL }) >=
			 0)
			addressed++;
		else
			reached++;
	}
	json_int(json, "files", changed);
	json_int(json, "temporary_files", temporary);
	json_int(json, "reached", reached);
	json_int(json, "addressed", addressed);
	json_int(json, "not_reached", missed);
	json_bool(json, "complete", !targets->files.uncounted && !targets->destinations.uncounted);
}

int64_t target_list_omitted(const struct target_list *list)
{
	int64_t calls = list->uncounted;

	TABLE_EACH(entry, &list->items) {
		const struct target *target = entry->value;

		if (!target->listed)
			calls += target->count;
	}
	return calls;
}

void targets_free(struct targets *targets)
{
	table_free(&targets->files.items, free);
	table_free(&targets->destinations.items, free);
	table_free(&targets->folders, free);
	buf_free(&targets->key);
}
