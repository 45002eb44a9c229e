/* The table of control requests, and those that look, answer and intervene. */
#include "collector/control/operations.h"

#include "collector/host.h"
#include "collector/sandboxes/outcome.h"
#include "common/base/text.h"

#define REASON_MAX 4096

static int operation_status(struct operation *operation)
{
	status_add(operation->reply, operation->collector);
	return 0;
}

static int operation_ps(struct operation *operation)
{
	json_open_array(operation->reply, "sandboxes");
	TABLE_EACH(entry, &operation->collector->sandboxes.by_id)
		if (operation_owns(operation, entry->value))
			sandbox_to_json(operation->reply, NULL, entry->value);
	json_close_array(operation->reply);
	return 0;
}

static int operation_pending(struct operation *operation)
{
	struct collector *collector = operation->collector;
	const struct request_view *request;

	json_open_array(operation->reply, "requests");
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		if (!operation_owns(operation, entry->value) ||
		    (operation->sandbox && operation->sandbox != entry->value))
			continue;
		for (size_t i = 0; (request = engine_request(collector->engine, entry->key, i));
		     i++)
			request_to_json(operation->reply, NULL, entry->value, request);
	}
	json_close_array(operation->reply);
	return 0;
}

/* A person's decision: checked, recorded, carried out, and on disk before the reply. */
static int decision_submit(struct operation *operation, struct event *event)
{
	struct collector *collector = operation->collector;
	AUTO(arena_free) struct arena arena = { 0 };
	struct sandbox *sandbox;
	char id[EVENT_ID_SIZE];
	int ret;

	event->by = operation->by;
	event->reason = operation_text(operation, "reason");
	event->time = recorder_now(&collector->recorder);
	ret = engine_check(collector->engine, event, NULL, operation->err);
	if (ret == -ENOENT && event->request)
		return outcome_late_answer(collector, event->request, operation->err);
	if (ret)
		return ret;
	event = event_copy(&arena, event);
	sandbox = event->sandbox ? sandbox_by_id(collector, event->sandbox->id) : NULL;
	if (!sandbox || !operation_owns(operation, sandbox))
		return error_set(operation->err, -EPERM,
				 "that sandbox is another user's; use sudo");
	outcome_record(sandbox, event, id);
	operation->client->awaited_seq = recorder_commit(collector);
	json_str(operation->reply, "id", event->request ? event->request : sandbox->info->id);
	json_str(operation->reply, "name", sandbox->info->name);
	json_str(operation->reply, "state", state_names[sandbox->state]);
	return 0;
}

static int answer(struct operation *operation, enum op op)
{
	struct event event = { .kind = KIND_APPROVAL,
			       .op = op,
			       .request = operation_text(operation, "id") };

	if (!event.request)
		return error_set(operation->err, -EINVAL, "the answer names no request");
	if (op == OP_APPROVE) {
		event.scope = operation_text(operation, "scope");
		event.duration = operation_text(operation, "for");
	}
	return decision_submit(operation, &event);
}

static int operation_approve(struct operation *operation)
{
	return answer(operation, OP_APPROVE);
}

static int operation_deny(struct operation *operation)
{
	return answer(operation, OP_DENY);
}

static int intervene(struct operation *operation, enum op op)
{
	return decision_submit(operation, &(struct event){ .kind = KIND_SANDBOX,
							   .op = op,
							   .sandbox = operation->sandbox->info });
}

static int operation_suspend(struct operation *operation)
{
	return intervene(operation, OP_SUSPEND);
}

static int operation_resume(struct operation *operation)
{
	return intervene(operation, OP_RESUME);
}

static int operation_kill(struct operation *operation)
{
	int ret = intervene(operation, OP_KILL);

	/* An empty cgroup has no change to announce. */
	if (!ret)
		sandbox_review(operation->sandbox);
	return ret;
}

static int operation_annotate(struct operation *operation)
{
	bool justified = json_get_bool(operation->request, "justified");
	struct event event = { .kind = KIND_APPROVAL,
			       .op = OP_ANNOTATE,
			       .ref = operation_text(operation, "id"),
			       .justified = justified ? FLAG_TRUE : FLAG_FALSE,
			       .by = operation->by,
			       .reason = operation_text(operation, "reason") };

	if (!event.ref || strlen(event.ref) >= EVENT_ID_SIZE)
		return error_set(operation->err, -EINVAL, "expected the id of a record");
	recorder_note(operation->collector, &event);
	operation->client->awaited_seq = recorder_commit(operation->collector);
	return 0;
}

static int operation_reload(struct operation *operation)
{
	AUTO(buf_free) struct buf summary = { 0 };
	int ret = policy_reload(operation->collector, operation->by, operation->err);

	if (ret)
		return ret;
	engine_describe_policy(operation->collector->engine, &summary);
	json_raw(operation->reply, "rules", summary.data);
	return 0;
}

static int operation_sync(struct operation *operation)
{
	recorder_flush(operation->collector);
	json_int(operation->reply, "seq", operation->collector->recorder.flushed);
	return 0;
}

enum {
	ROOT_ONLY = 1,
	NEEDS_SANDBOX = 2,
	TAKES_SANDBOX = 4, /* if one is named, it must be live */
	MAY_HAVE_ENDED = 8,
};

static const struct operation_row {
	const char *name;
	int (*run)(struct operation *operation);
	unsigned int flags;
} operations[] = {
	{ "status", operation_status, 0 },
	{ "ps", operation_ps, 0 },
	{ "pending", operation_pending, TAKES_SANDBOX },
	{ "approve", operation_approve, 0 },
	{ "deny", operation_deny, 0 },
	{ "suspend", operation_suspend, NEEDS_SANDBOX },
	{ "resume", operation_resume, NEEDS_SANDBOX },
	{ "kill", operation_kill, NEEDS_SANDBOX },
	{ "set", operation_set, NEEDS_SANDBOX },
	{ "annotate", operation_annotate, ROOT_ONLY },
	{ "reload", operation_reload, ROOT_ONLY },
	{ "sync", operation_sync, 0 },
	{ "watch", operation_watch, ROOT_ONLY },
	{ "unwatch", operation_unwatch, ROOT_ONLY | NEEDS_SANDBOX },
	{ "create", operation_create, 0 },
	{ "container", operation_container, ROOT_ONLY },
	{ "listener", operation_listener, TAKES_SANDBOX },
	{ "attach", operation_attach, NEEDS_SANDBOX },
	{ "finish", operation_finish, NEEDS_SANDBOX | MAY_HAVE_ENDED },
	{ "keep", operation_keep, ROOT_ONLY | NEEDS_SANDBOX | MAY_HAVE_ENDED },
};

static int operation_admit(struct operation *operation, const struct operation_row *row)
{
	const char *named = operation_text(operation, "sandbox");
	const char *reason = operation_text(operation, "reason");
	int ret = 0;

	if (row->flags & ROOT_ONLY && operation->client->peer.uid != 0)
		return error_set(operation->err, -EPERM, "%s needs root: use sudo", row->name);
	if ((reason && strlen(reason) > REASON_MAX) || strlen(operation->by) > REASON_MAX)
		return error_set(operation->err, -EINVAL,
				 "the reason is too long: the limit is %d bytes", REASON_MAX);
	if (row->flags & NEEDS_SANDBOX || (row->flags & TAKES_SANDBOX && named))
		ret = sandbox_find(operation->collector, named, &operation->sandbox,
				   operation->err);
	if (ret)
		return ret == -ENOENT && row->flags & MAY_HAVE_ENDED ? 0 : ret;
	if (operation->sandbox && !operation_owns(operation, operation->sandbox))
		return error_set(operation->err, -EPERM,
				 "that sandbox is another user's; use sudo");
	return 0;
}

int operation_run(struct client *client, const cJSON *request, struct buf *reply, struct error *err)
{
	struct operation operation = { client->collector, client, request, NULL, NULL, reply, err };
	const char *names[ARRAY_SIZE(operations) + 1] = { 0 };
	const char *op = json_get_str(request, "op");
	AUTO(buf_free) struct buf user = { 0 };

	/* An OCI runtime sends its listener with the container's state, which has no op. */
	if (!op)
		op = json_get(request, "fds") ? "listener" : "";
	operation.by = client->peer.uid == 0 ? json_get_str(request, "by") : NULL;
	if (!operation.by) {
		host_user_name(client->peer.uid, &user);
		operation.by = user.data;
	}
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		names[i] = operations[i].name;
		if (streq(op, names[i])) {
			int ret = operation_admit(&operation, &operations[i]);

			return ret ? ret : operations[i].run(&operation);
		}
	}
	return word_unknown(err, "request", op, names);
}
