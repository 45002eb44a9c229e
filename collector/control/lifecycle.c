#include "collector/control/lifecycle.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "collector/control/caller.h"
#include "collector/identity.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/gate_choice.h"
#include "collector/sandboxes/quarantine.h"
#include "collector/tools/join.h"
#include "common/base/file.h"
#include "common/linux/cgroup.h"
#include "common/linux/process.h"
#include "sandbox-hooks/freezer.h"

#define UNWATCHED_ID "unwatched" /* for the listener of a container that is no sandbox */
#define MEMBER_POLICY_MAX (1 << 20)

static bool is_member(const struct operation *operation)
{
	return operation->client->caller.role == SENDER_MEMBER;
}

/* Whether the administrator has chosen the profiles that this caller may use. */
static bool is_restricted(const struct operation *operation)
{
	return is_member(operation) && operation->sandboxes->settings->members.profiles.len;
}

static int member_check(struct operation *operation)
{
	struct strlist allowed = operation->sandboxes->settings->members.profiles;
	const struct message *message = &operation->message;
	AUTO(buf_free) struct buf names = { 0 };

	if (is_member(operation) && message->policy && strlen(message->policy) > MEMBER_POLICY_MAX)
		return error_set(
			&operation->err, -E2BIG,
			"a member's own rules and profile may have %d MiB; ask to have them added to the configuration",
			MEMBER_POLICY_MAX >> 20);
	/* Even a rule that is added can weaken the others, as a filter does. */
	if (!is_restricted(operation) ||
	    (!message->policy &&
	     (!message->info.profile || strlist_has(allowed, message->info.profile))))
		return 0;
	strlist_join(&names, allowed, ' ');
	return error_set(
		&operation->err, -EPERM,
		"on this host members may use no rules of their own, and only these profiles: %s",
		names.data);
}

static void policy_compile(void *context)
{
	struct operation *operation = context;
	const char *workspace = operation->message.info.workspace;
	struct message *message = &operation->message;
	struct stat info;

	if (message->identity)
		operation->job_result =
			identity_verify(operation->sandboxes->settings->config, message->identity,
					&operation->arena, &message->info, &operation->err);
	if (operation->job_result)
		return;
	if (operation->compilation)
		operation->job_result = compilation_run(operation->compilation,
							operation->message.policy, &operation->err);
	/* Rules go easy on what happens in the workspace, so a wide one would weaken any profile.
	 */
	else if (is_restricted(operation) && workspace &&
		 (stat(workspace, &info) || info.st_uid != operation->client->caller.ids.uid))
		operation->job_result = error_set(
			&operation->err, -EPERM,
			"on this host a member's workspace must be a folder of their own, and %s is not: name one with --workspace",
			workspace);
}

/* Checks what the caller asks for, and compiles the rules that it brings. Then it carries on. */
static int policy_prepare(struct operation *operation, operation_handler *then)
{
	const struct message *message = &operation->message;
	int ret = member_check(operation);

	if (ret)
		return ret;
	if (message->policy)
		operation->compilation = compilation_plan_sandbox(
			operation->sandboxes->engine,
			operation->sandbox ? operation->sandbox->info->id : NULL, message->policy);
	else if (!message->identity && (!is_restricted(operation) || !message->info.workspace))
		return then(operation);
	return operation_continue(operation, operation->scope->changes, NULL, policy_compile, then);
}

/* To be called first by what policy_prepare() carries on with. */
static int policy_take(struct operation *operation)
{
	if (!operation->job_result && operation->compilation)
		compilation_install(operation->compilation);
	return operation->job_result;
}

/* Those of base, with the given ones over them. An empty value removes one. */
static struct strlist labels_merge(struct arena *arena, struct strlist base, struct strlist given)
{
	AUTO(buf_free) struct buf all = { 0 }, merged = { 0 };

	buf_add(&all, base.data, base.len);
	buf_add(&all, given.data, given.len);
	/* The check that follows refuses so many, and comparing each with each would take long. */
	if (given.len > SANDBOX_LABELS_MAX)
		return given;
	STRLIST_EACH(pair, strlist_of(&all)) {
		const char *key = arena_strndup(arena, pair, strcspn(pair, "="));
		const char *next = pair + strlen(pair) + 1;
		bool removed = base.len && !pair[strlen(key) + 1] && pair >= all.data + base.len;

		if (!removed &&
		    !strlist_value((struct strlist){ next, all.data + all.len - next }, key))
			strlist_add(&merged, pair);
	}
	return strlist_copy(arena, strlist_of(&merged));
}

/* Starts a sandbox as the message describes it. */
static int enrol(struct operation *operation, struct enrolment enrolment)
{
	const struct message *message = &operation->message;

	if (enrolment.detail.origin != ORIGIN_OCI) {
		enrolment.info = message->info;
		enrolment.info.labels = (struct strlist){ 0 };
		enrolment.policy = message->policy;
		if (!message->info.started_by || is_member(operation))
			enrolment.info.started_by = operation->by;
	}
	if (is_restricted(operation) && !enrolment.info.profile)
		enrolment.info.profile = operation->sandboxes->settings->members.profiles.data;
	enrolment.info.name = message->info.name;
	enrolment.info.labels =
		labels_merge(&operation->arena, enrolment.info.labels, message->info.labels);
	enrolment.by = operation->by;
	enrolment.detail.owner = operation->client->caller.ids.uid;
	return sandbox_start(operation->sandboxes, &enrolment, &operation->sandbox,
			     &operation->err);
}

/* The one that the message's pid is in, or NULL. cgroup stays empty if the process has gone. */
static struct sandbox *sandbox_of_pid(const struct operation *operation, struct buf *cgroup)
{
	if (cgroup_of_pid((pid_t)operation->message.pid, cgroup))
		return NULL;
	return sandbox_around(operation->sandboxes, cgroup->data);
}

/* The sandbox starts only when its task can be moved at once, so that no other move is under way.
 */
static void create_begin(void *context)
{
	struct operation *operation = context;
	struct sandboxes *all = operation->sandboxes;
	int64_t owned = 0;

	TABLE_EACH(entry, &all->by_id)
		owned += ((struct sandbox *)entry->value)->owner ==
			 operation->client->caller.ids.uid;
	if (is_member(operation) && owned >= all->settings->members.max_sandboxes)
		operation->job_result =
			error_set(&operation->err, -EDQUOT,
				  "a member may have %lld sandboxes at once; end one",
				  (long long)all->settings->members.max_sandboxes);
	else
		operation->job_result =
			enrol(operation,
			      (struct enrolment){ .detail.origin = ORIGIN_RUN,
						  .dormant = true,
						  .unfilterable = 1U << CLASS_SIGNAL &
								  ~operation->message.seccomp });
	if (operation->job_result)
		return;
	operation->sandbox_id = arena_strdup(&operation->arena, operation->sandbox->info->id);
	if (operation->message.hooked)
		sandbox_tools(operation->sandbox)->expects_reports = true;
	operation->procs_fd =
		openat(operation->sandbox->cgroup_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC);
	all->moving = true;
}

/* The kernel takes up to tens of milliseconds over this. */
static void create_move(void *context)
{
	struct operation *operation = context;
	AUTO(free) char *pid = xprintf("%lld", (long long)operation->message.pid);
	int ret = -ESRCH;

	if (operation->job_result)
		return;
	/* It has waited in the queue, and the pid of a child that died may be another's by now. */
	if (pidfd_is_alive(operation->child_pidfd))
		ret = fd_write_all(operation->procs_fd, pid, strlen(pid));
	if (ret)
		operation->job_result = error_set(&operation->err, ret,
						  "cannot move process %s into its cgroup: %s", pid,
						  strerror(-ret));
}

static int create_end(struct operation *operation)
{
	struct sandbox *sandbox = operation->sandbox;

	operation->sandboxes->moving = false;
	if (sandbox && operation->job_result)
		sandbox_end(sandbox, operation->err.text, NULL);
	if (operation->job_result)
		return operation->job_result;
	if (!sandbox)
		return error_set(&operation->err, -ENOENT, "the sandbox's cgroup was removed");
	sandbox_review(sandbox);
	sandbox_to_json(&operation->reply, "sandbox", sandbox, (struct inspection){ 0 });
	classes_to_json(&operation->reply, "seccomp", sandbox->filtered);
	return 0;
}

static int create_queue(struct operation *operation)
{
	int ret = policy_take(operation);

	if (ret)
		return ret;
	return operation_continue(operation, operation->scope->changes, create_begin, create_move,
				  create_end);
}

int lifecycle_create(struct operation *operation)
{
	const struct ucred *caller = &operation->client->caller.ids;
	pid_t pid = (pid_t)operation->message.pid;
	AUTO(buf_free) struct buf cgroup = { 0 };
	int64_t parent;

	operation->message.pid = pid;
	operation->child_pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	parent = process_status(pid, "PPid:");
	/* On a terminal, a session leader stands between run and its command. */
	if ((parent != caller->pid && process_status((pid_t)parent, "PPid:") != caller->pid) ||
	    (caller->uid && process_status(pid, "Uid:") != caller->uid) ||
	    sandbox_of_pid(operation, &cgroup))
		return error_set(
			&operation->err, -EPERM,
			"process %d is not the caller's child; run needs the collector's pid namespace",
			pid);
	return policy_prepare(operation, create_queue);
}

static int watch_start(struct operation *operation)
{
	const char *given = operation->message.cgroup;
	AUTO(buf_free) struct buf cgroup = { 0 };
	int ret = policy_take(operation);

	if (!ret)
		ret = cgroup_resolve(given ? given : "/", &cgroup, &operation->err);
	if (!ret)
		ret = enrol(operation, (struct enrolment){ .cgroup = cgroup.data });
	return ret ? ret : operation_show(operation);
}

int lifecycle_watch(struct operation *operation)
{
	return policy_prepare(operation, watch_start);
}

int lifecycle_unwatch(struct operation *operation)
{
	struct sandbox *sandbox = operation->sandbox;

	if (sandbox->origin == ORIGIN_RUN)
		return error_set(
			&operation->err, -EINVAL,
			"%s was started by run and is watched until it ends; kill it, or set --profile observe",
			sandbox->info->name);
	json_str(&operation->reply, "id", sandbox->info->id);
	json_str(&operation->reply, "name", sandbox->info->name);
	quarantine_lift(sandbox);
	sandbox_end(MOVE(operation->sandbox), "it was unwatched", operation->by);
	return 0;
}

static void text_update(const char **text, const char *given)
{
	if (given)
		*text = given;
}

static int set_apply(struct operation *operation)
{
	const struct message *message = &operation->message;
	struct sandbox *sandbox = operation->sandbox;
	struct sandbox_info info;
	int ret = policy_take(operation);

	if (ret)
		return ret;
	if (!sandbox)
		return error_set(&operation->err, -ENOENT, "the sandbox has ended meanwhile");
	info = *sandbox->info;
	info.stamp = 0;
	info.labels = labels_merge(&operation->arena, info.labels, message->info.labels);
	text_update(&info.profile, message->info.profile);
	text_update(&info.agent, message->info.agent);
	ret = identity_renew(&info, &message->info, &operation->err);
	if (!ret)
		ret = sandbox_change(sandbox, &info, message->policy, 0, operation->by,
				     &operation->err);
	if (ret)
		return ret;
	sandbox_enforce(sandbox);
	operation_commit(operation);
	return operation_show(operation);
}

int lifecycle_set(struct operation *operation)
{
	return policy_prepare(operation, set_apply);
}

/* Before the container exists: the filter that its runtime should be given. */
static int container_foresee(struct operation *operation, const struct selector *selector)
{
	struct sandboxes *all = operation->sandboxes;
	struct sandbox_info info = { .id = "", .name = "" };
	struct event start = { .kind = KIND_SANDBOX, .op = OP_START, .sandbox = &info };
	struct profile_traits traits = { 0 };
	int ret = 0;

	if (!selector && operation->message.cgroup)
		selector = settings_match_cgroup(all->settings, operation->message.cgroup);
	if (selector) {
		selector_apply(selector, &info);
		ret = engine_check(all->engine, &start, &traits, &operation->err);
	}
	json_bool(&operation->reply, "watched", selector);
	classes_to_json(&operation->reply, "seccomp",
			gates_filter_wanted(sandboxes_best_gate(all), &traits));
	return ret;
}

int lifecycle_container(struct operation *operation)
{
	const struct message *message = &operation->message;
	const struct selector *selector =
		settings_match_container(operation->sandboxes->settings, message);
	AUTO(buf_free) struct buf cgroup = { 0 };
	struct sandbox_info info = { 0 };
	struct sandbox *sandbox;
	int ret = 0;

	if (!message->pid)
		return container_foresee(operation, selector);
	operation->sandbox = sandbox = sandbox_of_pid(operation, &cgroup);
	if (!cgroup.len)
		return error_set(&operation->err, -ESRCH, "the container's process has gone");
	if (!sandbox && !selector)
		return 0;
	if (sandbox)
		info = *sandbox->info;
	info.stamp = 0;
	if (selector)
		selector_apply(selector, &info);
	info.labels = labels_merge(&operation->arena, info.labels, message->info.labels);
	text_update(&info.name, message->info.name);
	text_update(&info.container.id, message->info.container.id);
	text_update(&info.container.runtime, message->info.container.runtime);
	text_update(&info.container.image, message->info.container.image);
	text_update(&info.container.pod, message->info.container.pod);
	text_update(&info.container.namespace, message->info.container.namespace);

	if (!sandbox)
		ret = enrol(
			operation,
			(struct enrolment){ .detail = { ORIGIN_OCI, .filtered = message->seccomp },
					    .cgroup = cgroup.data,
					    .info = info,
					    .dormant = true });
	/* A pattern has enrolled its cgroup already, and the hook knows more about it. */
	else if (streq(sandbox->cgroup, cgroup.data))
		ret = sandbox_change(sandbox, &info, NULL, message->seccomp, operation->by,
				     &operation->err);
	if (!ret)
		sandbox_to_json(&operation->reply, "sandbox", operation->sandbox,
				(struct inspection){ 0 });
	return ret;
}

int lifecycle_listener(struct operation *operation)
{
	AUTO(buf_free) struct buf cgroup = { 0 };
	struct sandbox *sandbox = operation->sandbox;

	if (is_member(operation) && (!sandbox || sandbox->has_listener || !sandbox->dormant))
		return error_set(
			&operation->err, -EPERM,
			"a member may pass one listener, for a sandbox of theirs that has not begun");
	if (!sandbox)
		sandbox = sandbox_of_pid(operation, &cgroup);
	if (sandbox)
		sandbox->has_listener = true;
	/* That of a container which is not watched is served too, or its calls would fail for good.
	 */
	return listener_add(operation->scope->listeners, sandbox ? sandbox->info->id : UNWATCHED_ID,
			    MOVE_FD(operation->client->fds[0]), &operation->err);
}

int lifecycle_keep(struct operation *operation)
{
	struct client *client = operation->client;
	unsigned int classes = (1U << CLASS_COUNT) - 1;
	struct lease_place place;

	strncpy(client->sandbox, operation->message.sandbox, SANDBOX_ID_DIGITS);
	client->listener = listener_kept(operation->scope->listeners, client->sandbox,
					 MOVE_FD(client->fds[0]), MOVE_FD(client->fds[1]));
	client->decoder.asks = true;
	/*
	 * A listener without a known sandbox may serve one all the same: its id was lost with the
	 * journal, or crun gave no pid with it. Each of its calls is then placed by its thread.
	 */
	if (operation->sandbox && operation->sandbox->filtered)
		classes = operation->sandbox->filtered;
	classes_to_json(&operation->reply, "seccomp", classes);
	if (!operation->sandbox)
		return 0;
	json_str(&operation->reply, "cgroup", operation->sandbox->cgroup);
	if (tracer_lease(operation->sandboxes->tracer, operation->sandbox->cgroup_id, &place)) {
		json_int(&operation->reply, "cgroup_id", (int64_t)operation->sandbox->cgroup_id);
		json_int(&operation->reply, "lease_layout", LEASE_LAYOUT);
		json_int(&operation->reply, "lease_map", place.map);
		json_int(&operation->reply, "lease_index", place.index);
	}
	return 0;
}

int lifecycle_attach(struct operation *operation)
{
	const struct sandboxes *all = operation->sandboxes;
	struct client *client = operation->client;

	/* Only files in memory have seals, and writing to those cannot block. */
	if (client->fd_count && fcntl(client->fds[0], F_GET_SEALS) >= 0) {
		close_auto(&client->refusals_fd);
		client->refusals_fd = MOVE_FD(client->fds[0]);
	}
	strncpy(client->sandbox, operation->sandbox->info->id, SANDBOX_ID_DIGITS);
	json_bool(&operation->reply, "refusals", client->refusals_fd >= 0);
	json_bool(&operation->reply, "transient", all->options->transient);
	json_bool(&operation->reply, "may_answer",
		  !is_member(operation) || all->settings->members.may_answer);
	return 0;
}

int lifecycle_finish(struct operation *operation)
{
	struct sandbox *sandbox = operation->sandbox;

	if (sandbox && sandbox->origin != ORIGIN_RUN)
		return error_set(&operation->err, -EINVAL, "%s was not started by run",
				 sandbox->info->name);
	operation->awaited_end = arena_strdup(&operation->arena, sandbox ? sandbox->info->id : "");
	if (!sandbox)
		return 0;
	/* As a rule it is empty by now, and a kill would only wait for the kernel's lock. */
	if (!sandbox_reason_to_end(sandbox))
		cgroup_kill(sandbox->cgroup_fd);
	sandbox_review(sandbox);
	return 0;
}
