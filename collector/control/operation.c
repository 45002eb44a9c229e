#include "collector/control/operation.h"

#include "collector/control/caller.h"

struct operation *operation_new(const struct operation_scope *scope, struct client *client)
{
	struct operation *operation = xalloc(sizeof(*operation));

	operation->scope = scope;
	operation->sandboxes = scope->sandboxes;
	operation->client = client;
	operation->result = OPERATION_WAITS;
	operation->child_pidfd = operation->procs_fd = -1;
	json_open(&operation->reply, NULL);
	json_bool(&operation->reply, "ok", true);
	return operation;
}

void operation_free(struct operation *operation)
{
	if (!operation)
		return;
	compilation_free(operation->compilation);
	close_auto(&operation->child_pidfd);
	close_auto(&operation->procs_fd);
	free(operation->shown);
	buf_free(&operation->reply);
	arena_free(&operation->arena);
	free(operation);
}

void operation_settle(void *context, int result)
{
	struct operation *operation = context;

	operation->result = result;
	operation->client->all->changed = true;
}

static void job_done(void *context)
{
	struct operation *operation = context;

	operation->sandbox = sandbox_by_id(operation->sandboxes, operation->sandbox_id);
	if (operation->job.abandoned)
		client_kill(operation->client);
	operation_settle(operation,
			 operation->job.abandoned ? -ECANCELED : operation->then(operation));
}

int operation_continue(struct operation *operation, struct jobs *jobs, void (*begin)(void *),
		       void (*work)(void *), operation_handler *then)
{
	if (operation->sandbox)
		operation->sandbox_id =
			arena_strdup(&operation->arena, operation->sandbox->info->id);
	operation->job = (struct job){ begin, work, job_done, operation, false, NULL };
	operation->then = then;
	jobs_add(jobs, &operation->job);
	return OPERATION_WAITS;
}

static void shown_inspect(void *context)
{
	struct operation *operation = context;

	for (size_t i = 0; i < operation->shown_count; i++)
		operation->shown[i].inspection = cgroup_inspect(operation->shown[i].cgroup);
}

static int shown_write(struct operation *operation)
{
	bool one = operation->sandbox_id;

	if (one && !operation->sandbox)
		return error_set(&operation->err, -ENOENT, "the sandbox has ended meanwhile");
	if (!one)
		json_open_array(&operation->reply, "sandboxes");
	for (size_t i = 0; i < operation->shown_count; i++) {
		const struct shown_sandbox *shown = &operation->shown[i];
		const struct sandbox *sandbox = sandbox_by_id(operation->sandboxes, shown->id);

		if (sandbox)
			sandbox_to_json(&operation->reply, one ? "sandbox" : NULL, sandbox,
					shown->inspection);
	}
	if (!one)
		json_close_array(&operation->reply);
	return 0;
}

int operation_show(struct operation *operation)
{
	const char *only = operation->message.id;

	TABLE_EACH(entry, &operation->sandboxes->by_id) {
		const struct sandbox *sandbox = entry->value;

		if ((operation->sandbox && sandbox != operation->sandbox) ||
		    (only && !streq(only, sandbox->info->id) &&
		     !streq(only, sandbox->info->name)) ||
		    !caller_may_manage(&operation->client->caller, sandbox->owner))
			continue;
		*ARRAY_PUSH(operation->shown, operation->shown_count) = (struct shown_sandbox){
			.id = arena_strdup(&operation->arena, sandbox->info->id),
			.cgroup = arena_strdup(&operation->arena, sandbox->cgroup),
		};
	}
	return operation_continue(operation, operation->scope->readings, NULL, shown_inspect,
				  shown_write);
}

void operation_commit(struct operation *operation)
{
	operation->awaited_seq = recorder_commit(operation->sandboxes->recorder);
}

int operation_refuse_other_users(struct operation *operation)
{
	return error_set(&operation->err, -EPERM, "that sandbox is another user's; use sudo");
}
