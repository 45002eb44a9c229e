#include "analysis/targets.h"

#include "analysis/follow.h"
#include "common/base/json.h"
#include "common/base/text.h"

/* Beyond the first bound, only targets with findings are added. */
#define TARGETS_PLAIN_MAX 5000
#define TARGETS_MAX 7000

struct target {
	int64_t first, count, failed;
	enum level level;
};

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
		return event->net.protocol ?: "connect";
	default:
		return NULL;
	}
}

static struct target *target_of(struct targets *targets, const char *verb,
				const struct event *event)
{
	bool network = event->kind == KIND_CONNECT || event->kind == KIND_LISTEN;
	struct target_list *list = network ? &targets->destinations : &targets->files;
	struct buf *key = &targets->key;
	struct target *target;

	buf_truncate(key, 0);
	strlist_add(key, verb);
	if (event->kind == KIND_RENAME && event->file.from)
		buf_printf(key, "%s → ", event->file.from);
	if (network)
		event_subject(key, event);
	else
		buf_add_str(key, event->file.path ?: "");
	target = table_get(&list->items, key->data, key->len);
	if (target)
		return target;
	if (list->items.count >= (event->finding_count ? TARGETS_MAX : TARGETS_PLAIN_MAX)) {
		list->omitted++;
		return NULL;
	}
	target = xalloc(sizeof(*target));
	target->first = event->time;
	table_put(&list->items, key->data, key->len, target);
	return target;
}

static void await_result(struct targets *targets, int64_t seq, struct target *target)
{
	size_t slot = targets->recent_count++ % TARGETS_RECENT;

	targets->recent[slot].seq = seq;
	targets->recent[slot].target = target;
}

static void note_result(struct targets *targets, const struct event *event)
{
	int64_t seq = record_id_seq(event->ref);

	for (size_t i = 0; i < TARGETS_RECENT && !streq(event->result, "ok"); i++) {
		if (targets->recent[i].target && targets->recent[i].seq == seq)
			MOVE(targets->recent[i].target)->failed++;
	}
}

static void note_approval(struct targets *targets, const char *request)
{
	struct target *target = table_remove(&targets->held, STR_KEY(request));

	if (target) {
		target->failed--;
		await_result(targets, record_id_seq(request), target);
	}
}

static void note_call(struct targets *targets, struct target *target, const struct event *event)
{
	bool stopped =
		event->gate && event->action >= ACTION_PAUSE && event->enforced != FLAG_FALSE;
	bool under_way = streq(event->result, "ok") || streq(event->result, "EINPROGRESS");

	target->count++;
	for (size_t i = 0; i < event->finding_count; i++)
		target->level = MAX(target->level, event->findings[i].level);
	if (stopped || (event->result && !under_way))
		target->failed++;
	else if (event->gate)
		await_result(targets, event->seq, target);
	if (stopped && event->action == ACTION_PAUSE && event->id)
		table_put(&targets->held, STR_KEY(event->id), target);
}

void targets_add(struct targets *targets, const struct event *event)
{
	const char *verb = verb_of(event);
	struct target *target = verb ? target_of(targets, verb, event) : NULL;

	if (target)
		note_call(targets, target, event);
	else if (event->kind == KIND_RESULT && event->ref)
		note_result(targets, event);
	else if (event->op == OP_APPROVE && event->request)
		note_approval(targets, event->request);
}

void target_list_to_json(const struct target_list *list, const char *key, struct buf *json)
{
	json_open_array(json, key);
	TABLE_EACH(entry, &list->items) {
		const struct target *target = entry->value;

		json_open(json, NULL);
		json_str(json, "verb", entry->key);
		json_str(json, "subject", entry->key + strlen(entry->key) + 1);
		json_int(json, "first", target->first / NS_PER_MS);
		json_int(json, "count", target->count);
		json_int(json, "failed", target->failed);
		json_str(json, "level", target->level ? level_names[target->level] : NULL);
		json_close(json);
	}
	json_close_array(json);
}

void targets_free(struct targets *targets)
{
	table_free(&targets->files.items, free);
	table_free(&targets->destinations.items, free);
	table_free(&targets->held, NULL);
	buf_free(&targets->key);
}
