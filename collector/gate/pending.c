#include "collector/gate/pending.h"

#include "common/base/sha256.h"
#include "common/base/text.h"

/* In one sandbox. A thread that dies in a call leaves its entry behind. */
#define THREADS_MAX 4096
#define DATAGRAMS_MAX 64 /* of one thread */

struct thread_calls {
	size_t count;
	struct pending_call calls[]; /* the newest last */
};

/* With the process in it, so that nothing passes to a thread that reuses the number. */
static void action_key_of(const struct event *event, struct action_key *key)
{
	AUTO(buf_free) struct buf bytes = { 0 };

	strlist_add(&bytes, event->process && event->process->id ? event->process->id : "");
	event_action(&bytes, event);
	key->len = bytes.len;
	/* The sandbox chooses these bytes, so a digest must be one that it cannot make collide. */
	if (bytes.len > sizeof(key->bytes))
		sha256(bytes.data, bytes.len, key->bytes);
	else
		memcpy(key->bytes, bytes.data, bytes.len);
}

static bool same(const struct action_key *left, const struct action_key *right)
{
	return left->len == right->len &&
	       !memcmp(left->bytes, right->bytes,
		       left->len > sizeof(left->bytes) ? HASH_SIZE : left->len);
}

/* The last component of a path that is deleted or renamed is the same however it was reached. */
static const char *lasting_name(const struct event *event)
{
	if ((event->kind == KIND_DELETE || event->kind == KIND_RENAME) && event->file.path)
		return path_basename(event->file.path);
	return "";
}

static bool is_datagram(const struct event *event)
{
	return event->kind == KIND_CONNECT && streq(event->net.protocol, "udp");
}

void pending_forget(struct table *pending, uint32_t thread)
{
	free(table_remove(pending, KEY(thread)));
}

void pending_add(struct table *pending, const struct traced *call, const char *id,
		 enum call_state state)
{
	struct thread_calls *thread = table_remove(pending, KEY(call->tid));
	size_t count = thread && is_datagram(&call->event) ? thread->count % DATAGRAMS_MAX : 0;
	struct pending_call *added;

	thread = xresize(thread, 1, sizeof(*thread) + (count + 1) * sizeof(*added));
	thread->count = count + 1;
	added = &thread->calls[count];
	*added = (struct pending_call){ .state = state,
					.kind = call->event.kind,
					.checked = call->exec.predicted };
	strncpy(added->id, id, sizeof(added->id) - 1);
	action_key_of(&call->event, &added->action);
	strncpy(added->name, lasting_name(&call->event), sizeof(added->name) - 1);
	table_put(pending, KEY(call->tid), thread);
	if (pending->count > THREADS_MAX)
		free(table_remove(pending, pending->oldest->key, pending->oldest->key_len));
}

const struct pending_call *pending_repeated(const struct table *pending, const struct traced *call)
{
	const struct thread_calls *thread = table_get(pending, KEY(call->tid));
	const struct pending_call *last = thread ? &thread->calls[thread->count - 1] : NULL;
	struct action_key action;

	/* Datagrams are not interrupted, and each of several to one address is a call. */
	if (!last || last->state == CALL_INHERITED || is_datagram(&call->event))
		return NULL;
	action_key_of(&call->event, &action);
	return same(&last->action, &action) ? last : NULL;
}

/* Whether it is the same call, although the trace describes it differently from the gate. */
static bool resembles(const struct pending_call *entry, const struct traced *call)
{
	const struct event *event = &call->event;
	const char *name = event->file.path ? path_basename(event->file.path) : "";

	if (entry->kind != event->kind || entry->state == CALL_INHERITED)
		return false;
	/* Of a call that failed, the trace knows only the caller's strings. */
	if (!streq(event->result, "ok"))
		return true;
	/* The trace may name another member of a group, or nobody. */
	if (event->kind == KIND_SIGNAL)
		return !event->signal.set || event->target.scope;
	if (event->kind == KIND_EXEC)
		return entry->state != CALL_REFUSED && entry->checked;
	/* A file from O_TMPFILE had no number after its "#" yet when the gate saw it. */
	if (event->kind == KIND_OPEN && name[0] == '#' &&
	    !name[1 + strspn(name + 1, "0123456789")]) {
		AUTO(free) char *path = xstrndup(event->file.path, name + 1 - event->file.path);
		struct event asked = *event;
		struct action_key seen;

		asked.file.path = path;
		action_key_of(&asked, &seen);
		if (same(&entry->action, &seen))
			return true;
	}
	return event->file.resolved == FLAG_FALSE && streq(entry->name, lasting_name(event));
}

bool pending_take(struct table *pending, const struct traced *call, struct pending_call *taken)
{
	struct thread_calls *thread = table_get(pending, KEY(call->tid));
	struct pending_call *found = NULL;
	struct action_key action;

	if (!thread)
		return false;
	if (!call->killed) {
		struct pending_call *last = &thread->calls[thread->count - 1];

		action_key_of(&call->event, &action);
		for (struct pending_call *entry = thread->calls; entry <= last; entry++)
			if (same(&entry->action, &action))
				found = entry;
		if (!found && resembles(last, call))
			found = last;
		if (found) {
			*taken = *found;
			*found = *last;
			thread->count--;
		}
	}
	if (!thread->count || !is_datagram(&call->event))
		pending_forget(pending, call->tid);
	return found;
}

bool pending_any_refused(const struct table *pending)
{
	TABLE_EACH(entry, pending) {
		const struct thread_calls *thread = entry->value;

		for (size_t i = 0; i < thread->count; i++)
			if (thread->calls[i].state == CALL_REFUSED)
				return true;
	}
	return false;
}
