#include "collector/control/orders.h"

#include "collector/control/caller.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/outcome.h"

#define PENDING_WHOLE_MAX (8 << 20) /* bytes of a reply, after which requests are cut */

int order_status(struct operation *operation)
{
	status_add(&operation->reply, operation->sandboxes);
	json_time(&operation->reply, "started", operation->scope->started);
	return 0;
}

int order_ps(struct operation *operation)
{
	if (!operation->message.ids)
		return operation_show(operation);
	json_open_array(&operation->reply, "sandboxes");
	TABLE_EACH(entry, &operation->sandboxes->by_id) {
		const struct sandbox *sandbox = entry->value;

		if (caller_may_manage(&operation->client->caller, sandbox->owner))
			json_str(&operation->reply, NULL, sandbox->info->id);
	}
	json_close_array(&operation->reply);
	return 0;
}

static bool request_is_named(const struct request_view *request, const char *name)
{
	return streq(request->event->id, name) || streq(strrchr(request->event->id, '-') + 1, name);
}

int order_pending(struct operation *operation)
{
	const struct message *message = &operation->message;
	struct sandboxes *all = operation->sandboxes;
	struct buf *reply = &operation->reply;
	const struct request_view *request;

	json_open_array(reply, "requests");
	TABLE_EACH(entry, &all->by_id) {
		const struct sandbox *sandbox = entry->value;

		if (!caller_may_manage(&operation->client->caller, sandbox->owner) ||
		    (operation->sandbox && operation->sandbox != sandbox))
			continue;
		for (size_t i = 0; (request = engine_request(all->engine, entry->key, i)); i++) {
			if (message->id && !request_is_named(request, message->id))
				continue;
			if (!message->ids) {
				request_to_json(reply, NULL, sandbox, request,
						reply->len > PENDING_WHOLE_MAX);
				continue;
			}
			json_open(reply, NULL);
			json_str(reply, "id", request->event->id);
			json_str(reply, "sandbox_id", sandbox->info->id);
			json_close(reply);
		}
	}
	json_close_array(reply);
	return 0;
}

/* A person's decision is recorded, carried out, and on disk before the reply. */
static int decision_carry_out(struct operation *operation, struct sandbox *sandbox,
			      const struct event *checked)
{
	/* A copy, since the check made it point into the engine. */
	struct event *event = event_copy(&operation->arena, checked);

	event->by = operation->by;
	event->reason = operation->message.reason;
	outcome_record(sandbox, event, NULL);
	operation_commit(operation);
	json_str(&operation->reply, "id", event->request ? event->request : sandbox->info->id);
	json_str(&operation->reply, "name", sandbox->info->name);
	json_str(&operation->reply, "state", state_names[sandbox->state]);
	if (event->needed) {
		json_int(&operation->reply, "needed", event->needed);
		json_list(&operation->reply, "approvers", event->approvers);
	}
	return 0;
}

static int answer(struct operation *operation, enum op op, const char *scope, const char *duration)
{
	const struct caller *caller = &operation->client->caller;
	struct sandboxes *all = operation->sandboxes;
	const char *id = operation->message.id;
	const struct past_answer *past;

	if (!id)
		return error_set(&operation->err, -EINVAL, "the answer names no request");
	TABLE_EACH(entry, &all->by_id) {
		struct sandbox *sandbox = entry->value;
		struct event event = { .kind = KIND_APPROVAL,
				       .op = op,
				       .time = recorder_now(all->recorder),
				       .sandbox = sandbox->info,
				       .request = id,
				       .by = operation->by,
				       .scope = scope,
				       .duration = duration };
		int ret = sandbox->asked ?
				  engine_check(all->engine, &event, NULL, &operation->err) :
				  -ENOENT;

		if (ret == -ENOENT)
			continue;
		/* Before any other error, which could say who answered it. */
		if (!caller_may_manage(caller, sandbox->owner))
			return operation_refuse_other_users(operation);
		return ret ? ret : decision_carry_out(operation, sandbox, &event);
	}
	past = outcome_past_answer(all, id);
	if (past && caller_may_manage(caller, past->owner))
		return error_set(&operation->err, -EALREADY, "request %s %s", id, past->text);
	return error_set(&operation->err, -ENOENT,
			 "no open request \"%s\"; \"cgwarden pending\" lists them", id);
}

int order_approve(struct operation *operation)
{
	return answer(operation, OP_APPROVE, operation->message.scope, operation->message.duration);
}

int order_deny(struct operation *operation)
{
	return answer(operation, OP_DENY, NULL, NULL);
}

static int intervene(struct operation *operation, enum op op)
{
	struct event event = { .kind = KIND_SANDBOX,
			       .op = op,
			       .sandbox = operation->sandbox->info };
	int ret = engine_check(operation->sandboxes->engine, &event, NULL, &operation->err);

	return ret ? ret : decision_carry_out(operation, operation->sandbox, &event);
}

int order_suspend(struct operation *operation)
{
	return intervene(operation, OP_SUSPEND);
}

int order_resume(struct operation *operation)
{
	return intervene(operation, OP_RESUME);
}

int order_kill(struct operation *operation)
{
	int ret = intervene(operation, OP_KILL);

	/* An empty cgroup has no change to announce. */
	sandbox_review(operation->sandbox);
	return ret;
}

int order_annotate(struct operation *operation)
{
	const struct message *message = &operation->message;

	if (!message->id || strlen(message->id) >= EVENT_ID_SIZE)
		return error_set(&operation->err, -EINVAL, "expected the id of a record");
	recorder_note(operation->sandboxes->recorder,
		      &(struct event){ .kind = KIND_APPROVAL,
				       .op = OP_ANNOTATE,
				       .sandbox = message->about,
				       .ref = message->id,
				       .justified = message->justified ? FLAG_TRUE : FLAG_FALSE,
				       .by = operation->by,
				       .reason = message->reason });
	operation_commit(operation);
	return 0;
}

static void reload_done(void *context, int result, const struct error *err)
{
	struct operation *operation = context;

	operation->err = *err;
	json_raw(&operation->reply, "rules", engine_describe_policy(operation->sandboxes->engine));
	operation_settle(operation, result);
}

int order_reload(struct operation *operation)
{
	reload_request(operation->scope->reloader, operation->by, NULL, reload_done, operation);
	return OPERATION_WAITS;
}

int order_sync(struct operation *operation)
{
	recorder_flush(operation->sandboxes->recorder);
	json_int(&operation->reply, "seq", operation->sandboxes->recorder->flushed);
	return 0;
}
