/* The control requests that start, change and end sandboxes, and pass their listeners. */
#include <fcntl.h>

#include "collector/control/operations.h"
#include "collector/gate/gates.h"
#include "collector/host.h"
#include "collector/sandboxes/discovery.h"
#include "common/linux/cgroup.h"
#include "sandbox-hooks/freezer.h"

#define UNWATCHED_ID "unwatched"

/* Those of base, with the request's "labels" over them. An empty value removes one. */
static struct strlist labels_merge(struct arena *arena, struct strlist base, const cJSON *request)
{
	AUTO(buf_free) struct buf given = { 0 }, all = { 0 }, merged = { 0 };
	bool removable = base.len;

	json_get_pairs(request, "labels", &given);
	buf_add(&all, base.data, base.len);
	buf_add(&all, given.data, given.len);
	STRLIST_EACH(pair, strlist_of(&all)) {
		const char *key = arena_strndup(arena, pair, strcspn(pair, "="));
		const char *next = pair + strlen(pair) + 1;
		bool removed = removable && !pair[strlen(key) + 1] && pair >= all.data + base.len;

		if (!removed && merged.len <= SANDBOX_LABELS_MAX &&
		    !strlist_value((struct strlist){ next, all.data + all.len - next }, key))
			strlist_add(&merged, pair);
	}
	return strlist_copy(arena, strlist_of(&merged));
}

static int enrol(struct operation *operation, struct enrolment *enrolment)
{
	AUTO(arena_free) struct arena arena = { 0 };
	int ret;

	enrolment->info.name = operation_text(operation, "name");
	enrolment->info.labels = labels_merge(&arena, enrolment->info.labels, operation->request);
	enrolment->by = operation->by;
	enrolment->owner = operation->client->peer.uid;
	if (enrolment->origin != ORIGIN_OCI) {
		enrolment->info.profile = operation_text(operation, "profile");
		enrolment->info.workspace = operation_text(operation, "workspace");
		enrolment->policy = operation_text(operation, "policy");
	}
	ret = sandbox_start(operation->collector, enrolment, &operation->sandbox, operation->err);
	if (ret)
		return ret;
	sandbox_to_json(operation->reply, "sandbox", operation->sandbox);
	classes_to_json(operation->reply, "seccomp", operation->sandbox->filtered);
	return 0;
}

static struct sandbox *sandbox_of_pid(const struct operation *operation, struct buf *cgroup)
{
	pid_t pid = (pid_t)json_get_int(operation->request, "pid", 0);

	return cgroup_of_pid(pid, cgroup) ? NULL :
					    sandbox_around(operation->collector, cgroup->data);
}

int operation_create(struct operation *operation)
{
	const struct ucred *peer = &operation->client->peer;
	pid_t pid = (pid_t)json_get_int(operation->request, "pid", 0);
	int64_t parent = process_status(pid, "PPid:");
	AUTO(buf_free) struct buf cgroup = { 0 };

	/* On a terminal, a session leader stands between run and its command. */
	if ((parent != peer->pid && process_status((pid_t)parent, "PPid:") != peer->pid) ||
	    (peer->uid && process_status(pid, "Uid:") != peer->uid) ||
	    sandbox_of_pid(operation, &cgroup))
		return error_set(
			operation->err, -EPERM,
			"process %d is not the caller's child; run needs the collector's pid namespace",
			pid);
	return enrol(operation,
		     &(struct enrolment){ .origin = ORIGIN_RUN, .dormant = true, .pid = pid });
}

int operation_watch(struct operation *operation)
{
	const char *given = operation_text(operation, "cgroup");
	AUTO(buf_free) struct buf cgroup = { 0 };
	int ret = cgroup_resolve(given ? given : "/", &cgroup, operation->err);

	return ret ? ret : enrol(operation, &(struct enrolment){ .cgroup = cgroup.data });
}

int operation_unwatch(struct operation *operation)
{
	struct sandbox *sandbox = operation->sandbox;

	if (sandbox->origin == ORIGIN_RUN)
		return error_set(
			operation->err, -EINVAL,
			"%s was started by run and is watched until it ends; kill it, or set --profile observe",
			sandbox->info->name);
	json_str(operation->reply, "id", sandbox->info->id);
	json_str(operation->reply, "name", sandbox->info->name);
	sandbox_end(sandbox, "it was unwatched", operation->by);
	return 0;
}

static void container_read(const cJSON *request, struct sandbox_info *info)
{
	const cJSON *container = json_get(request, "container");
	const char **members[] = { &info->container.id, &info->container.runtime,
				   &info->container.image, &info->container.pod,
				   &info->container.namespace };
	static const char *const keys[] = { "id", "runtime", "image", "pod", "namespace" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (json_get_str(container, keys[i]))
			*members[i] = json_get_str(container, keys[i]);
}

/* Before the container exists: the filter that its runtime should be given. */
static int container_foresee(struct operation *operation, const struct selector *selector)
{
	struct sandbox_info info = { .id = "", .name = "" };
	struct event start = { .kind = KIND_SANDBOX, .op = OP_START, .sandbox = &info };
	struct profile_traits traits = { 0 };
	int ret = 0;

	if (selector) {
		selector_apply(selector, &info);
		ret = engine_check(operation->collector->engine, &start, &traits, operation->err);
	}
	json_bool(operation->reply, "watched", selector);
	classes_to_json(operation->reply, "seccomp",
			gates_filter_wanted(operation->collector, &traits));
	return ret;
}

/* A pattern has enrolled the container's cgroup already; the hook knows more about it. */
static int container_enrich(struct operation *operation, struct sandbox *sandbox,
			    const struct selector *selector, unsigned int filtered)
{
	struct sandbox_info info = *sandbox->info;
	int ret;

	info.stamp = 0;
	if (selector)
		selector_apply(selector, &info);
	if (operation_text(operation, "name"))
		info.name = operation_text(operation, "name");
	container_read(operation->request, &info);
	ret = sandbox_change(sandbox, &info, NULL, filtered, operation->by, operation->err);
	if (!ret)
		sandbox_to_json(operation->reply, "sandbox", sandbox);
	return ret;
}

int operation_container(struct operation *operation)
{
	AUTO(buf_free) struct buf annotations = { 0 }, cgroup = { 0 };
	const struct settings *settings = operation->collector->settings;
	struct enrolment enrolment = { .origin = ORIGIN_OCI, .dormant = true };
	const struct selector *selector;
	struct sandbox *sandbox;

	json_get_pairs(operation->request, "annotations", &annotations);
	selector = settings_match_annotations(settings, strlist_of(&annotations));
	if (!json_get(operation->request, "pid")) {
		if (!selector && operation_text(operation, "cgroup"))
			selector = settings_match_cgroup(settings,
							 operation_text(operation, "cgroup"));
		return container_foresee(operation, selector);
	}
	enrolment.filtered = classes_from_json(json_get(operation->request, "seccomp"));
	sandbox = sandbox_of_pid(operation, &cgroup);
	if (!cgroup.len)
		return error_set(operation->err, -ESRCH, "the container's process has gone");
	if (sandbox && streq(sandbox->cgroup, cgroup.data))
		return container_enrich(operation, sandbox, selector, enrolment.filtered);
	if (sandbox)
		sandbox_to_json(operation->reply, "sandbox", sandbox);
	if (sandbox || !selector)
		return 0;
	enrolment.cgroup = cgroup.data;
	selector_apply(selector, &enrolment.info);
	container_read(operation->request, &enrolment.info);
	return enrol(operation, &enrolment);
}

static int descriptors_expect(const struct operation *operation, size_t count)
{
	if (operation->client->fd_count == count)
		return 0;
	return error_set(operation->err, -EINVAL, "expected %zu descriptors with the request",
			 count);
}

/* One of a container that is not watched is served too, or its calls would fail for good. */
int operation_listener(struct operation *operation)
{
	AUTO(buf_free) struct buf cgroup = { 0 };
	const struct sandbox *sandbox = operation->sandbox;

	if (!sandbox && operation->client->peer.uid != 0)
		return error_set(operation->err, -EPERM,
				 "a container's listener must come from root");
	if (descriptors_expect(operation, 1))
		return -EINVAL;
	if (!sandbox)
		sandbox = sandbox_of_pid(operation, &cgroup);
	return listener_add(operation->collector, sandbox ? sandbox->info->id : UNWATCHED_ID,
			    MOVE_FD(operation->client->fds[0]), operation->err);
}

int operation_keep(struct operation *operation)
{
	struct client *client = operation->client;

	if (descriptors_expect(operation, 2))
		return -EINVAL;
	strncpy(client->sandbox, operation_text(operation, "sandbox"), SANDBOX_ID_DIGITS);
	client->listener = listener_kept(operation->collector, client->sandbox,
					 MOVE_FD(client->fds[0]), MOVE_FD(client->fds[1]));
	classes_to_json(operation->reply, "seccomp",
			operation->sandbox ? operation->sandbox->filtered : 0);
	return 0;
}

int operation_attach(struct operation *operation)
{
	struct client *client = operation->client;

	/* Only files in memory have seals, and writing to those cannot block. */
	if (client->fd_count && fcntl(client->fds[0], F_GET_SEALS) >= 0) {
		close_auto(&client->refusals_fd);
		client->refusals_fd = MOVE_FD(client->fds[0]);
	}
	strncpy(client->sandbox, operation->sandbox->info->id, SANDBOX_ID_DIGITS);
	client->attaching = true;
	json_bool(operation->reply, "refusals", client->refusals_fd >= 0);
	json_bool(operation->reply, "transient", operation->collector->options->transient);
	return 0;
}

int operation_finish(struct operation *operation)
{
	struct sandbox *sandbox = operation->sandbox;

	if (sandbox && sandbox->origin != ORIGIN_RUN)
		return error_set(operation->err, -EINVAL, "%s was not started by run",
				 sandbox->info->name);
	strncpy(operation->client->awaited_end, sandbox ? sandbox->info->id : UNWATCHED_ID,
		SANDBOX_ID_DIGITS);
	if (sandbox) {
		cgroup_kill(sandbox->cgroup_fd);
		sandbox_review(sandbox);
	}
	return 0;
}

int operation_set(struct operation *operation)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct sandbox *sandbox = operation->sandbox;
	struct sandbox_info info = *sandbox->info;
	int ret;

	info.stamp = 0;
	info.labels = labels_merge(&arena, info.labels, operation->request);
	if (operation_text(operation, "profile"))
		info.profile = operation_text(operation, "profile");
	ret = sandbox_change(sandbox, &info, operation_text(operation, "policy"), 0, operation->by,
			     operation->err);
	if (ret)
		return ret;
	sandbox_enforce(sandbox);
	sandbox_to_json(operation->reply, "sandbox", sandbox);
	return 0;
}
