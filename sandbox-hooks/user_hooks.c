#include "sandbox-hooks/user_hooks.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "sandbox-hooks/freezer.h"
#include "sandbox-hooks/spawn.h"

#define HOOK_TIMEOUT_DEFAULT (30 * NS_PER_SEC)
#define FROZEN_PATIENCE (2 * NS_PER_SEC)
#define FROZEN_POLL (2 * NS_PER_MS)

static const char *const hook_keys[] = { "on_pause", "on_suspend", "on_resume",
					 "on_kill",  "timeout",	   NULL };

struct hook_job {
	enum hook hook;
	struct buf argv, env, record;
	char *cgroup; /* to wait for, or NULL */
	int64_t timeout;
	int64_t deadline; /* of the wait, and then of the run */
	pid_t pid;
};

static bool is_command_list(const struct yaml *node)
{
	return node->type == YAML_LIST && node->first && node->first->type == YAML_LIST;
}

static int command_check(const struct yaml *node, struct error *err)
{
	AUTO(buf_free) struct buf argv = { 0 };
	int ret = yaml_strings(node, &argv, err);

	if (!ret && argv.len && *argv.data == '/' && access(argv.data, X_OK))
		return yaml_error(
			node, err, "cannot run the hook \"%s\": %s%s", argv.data, strerror(errno),
			strchr(argv.data, ' ') ? "; write it as [program, argument]" : "");
	return ret;
}

int hook_settings_parse(const struct yaml *section, struct hook_settings *settings,
			struct error *err)
{
	int ret = yaml_check_keys(section, hook_keys, err);

	*settings = (struct hook_settings){ .timeout = HOOK_TIMEOUT_DEFAULT };
	for (int hook = 0; !ret && hook < HOOK_COUNT; hook++) {
		const struct yaml *node = yaml_get(section, hook_keys[hook]);

		settings->commands[hook] = node;
		if (node && !is_command_list(node))
			ret = command_check(node, err);
		else
			YAML_EACH(command, node)
				ret = ret ? ret : command_check(command, err);
	}
	return ret ? ret : yaml_duration(yaml_get(section, "timeout"), &settings->timeout, err);
}

static void env_add(struct buf *env, const char *name, const char *value)
{
	buf_printf(env, "%s=", name);
	strlist_add(env, value ? value : "");
}

static void job_free(struct user_hooks *hooks, struct hook_job *job)
{
	buf_free(&job->argv);
	buf_free(&job->env);
	buf_free(&job->record);
	free(job->cgroup);
	memmove(job, job + 1, (hooks->jobs + --hooks->count - job) * sizeof(*job));
	if (!hooks->count)
		free(MOVE(hooks->jobs));
}

static void job_fill(struct hook_job *job, const char *state, const char *cgroup,
		     const struct event *record)
{
	AUTO(free) char *folder = cgroup_folder(cgroup);

	event_to_json(&job->record, record);
	buf_add_char(&job->record, '\n');
	env_add(&job->env, "CGWARDEN_HOOK", hook_keys[job->hook]);
	env_add(&job->env, "CGWARDEN_STATE", state);
	env_add(&job->env, "CGWARDEN_SANDBOX", record->sandbox->name);
	env_add(&job->env, "CGWARDEN_SANDBOX_ID", record->sandbox->id);
	env_add(&job->env, "CGWARDEN_WORKSPACE", record->sandbox->workspace);
	env_add(&job->env, "CGWARDEN_CGROUP", folder);
	for (char **variable = environ; *variable; variable++)
		if (!skip_prefix(*variable, "CGWARDEN_"))
			strlist_add(&job->env, *variable);
	if (job->hook == HOOK_PAUSE || job->hook == HOOK_SUSPEND)
		job->cgroup = xstrdup(cgroup);
	job->deadline = clock_monotonic_ns() + FROZEN_PATIENCE;
}

void user_hooks_fire(struct user_hooks *hooks, const struct hook_settings *settings, enum hook hook,
		     const char *state, const char *cgroup, const struct event *record)
{
	const struct yaml *node = settings->commands[hook];
	bool several = node && is_command_list(node);

	for (node = several ? node->first : node; node; node = several ? node->next : NULL) {
		struct hook_job *job;

		if (!node->text && !node->count)
			continue;
		if (hooks->count >= HOOKS_QUEUED_MAX) {
			log_line("%s not run: %d hooks are waiting", hook_keys[hook],
				 HOOKS_QUEUED_MAX);
			return;
		}
		job = ARRAY_PUSH(hooks->jobs, hooks->count);
		job->hook = hook;
		job->timeout = settings->timeout;
		yaml_strings(node, &job->argv, NULL);
		job_fill(job, state, cgroup, record);
	}
}

static const char **vector_of(struct arena *arena, const struct buf *list)
{
	const char **vector =
		arena_alloc(arena, (strlist_count(strlist_of(list)) + 1) * sizeof(char *));
	size_t count = 0;

	STRLIST_EACH(item, strlist_of(list))
		vector[count++] = item;
	return vector;
}

/* The record is a file in memory, so that a hook which does not read it blocks nobody. */
static pid_t job_start(const struct hook_job *job)
{
	AUTO(close) int input = memfd_create("record", MFD_CLOEXEC);
	AUTO(arena_free) struct arena arena = { 0 };

	if (input < 0 || fd_write_all(input, job->record.data, job->record.len) ||
	    lseek(input, 0, SEEK_SET))
		return -errno;
	return spawn_child(&(struct spawn){ .path = job->argv.data,
					    .argv = vector_of(&arena, &job->argv),
					    .env = vector_of(&arena, &job->env),
					    .input = input });
}

static bool still_freezing(const char *cgroup)
{
	AUTO(close) int fd = cgroup ? cgroup_open(cgroup) : -1;

	return fd >= 0 && freezer_is_set(fd) && cgroup_read(fd, "cgroup.events", "frozen") == 0;
}

/* Returns when the job next needs attention, or a negative errno if it could not start. */
static int64_t job_poll(struct hook_job *job, int64_t now)
{
	if (job->pid && now >= job->deadline) {
		log_line("%s: %s took too long and was killed", hook_keys[job->hook],
			 job->argv.data);
		kill(-job->pid, SIGKILL);
		job->deadline = DURATION_NEVER;
	}
	if (job->pid)
		return job->deadline;
	if (now < job->deadline && still_freezing(job->cgroup))
		return now + FROZEN_POLL;
	job->pid = job_start(job);
	job->deadline = job->timeout == DURATION_NEVER ? DURATION_NEVER : now + job->timeout;
	return job->pid < 0 ? job->pid : job->deadline;
}

int64_t user_hooks_poll(struct user_hooks *hooks, int64_t now)
{
	int64_t next = DURATION_NEVER;

	for (size_t i = 0; i < MIN(hooks->count, (size_t)HOOKS_RUNNING_MAX);) {
		struct hook_job *job = &hooks->jobs[i];
		int64_t due = job_poll(job, now);

		if (due < 0) {
			log_line("%s: cannot run %s: %s", hook_keys[job->hook], job->argv.data,
				 strerror((int)-due));
			job_free(hooks, job);
			continue;
		}
		next = MIN(next, due);
		i++;
	}
	return next == DURATION_NEVER ? 0 : next;
}

void user_hooks_reaped(struct user_hooks *hooks, pid_t pid, int status)
{
	for (size_t i = 0; i < hooks->count; i++) {
		struct hook_job *job = &hooks->jobs[i];

		if (job->pid != pid)
			continue;
		if (WIFEXITED(status) && WEXITSTATUS(status))
			log_line("%s: %s exited with %d", hook_keys[job->hook], job->argv.data,
				 WEXITSTATUS(status));
		job_free(hooks, job);
		return;
	}
}
