#include "collector/sandboxes/snapshot_tasks.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "collector/settings.h"
#include "common/base/text.h"
#include "common/protocol/control.h"
#include "sandbox-hooks/spawn.h"

#define RUNNING_MAX 16
#define RUNNING_UNHELD_MAX 8 /* so that a waiting call always finds room */
#define SILENCE_MAX (60 * NS_PER_SEC)
#define EXPIRY_INTERVAL_MAX (3600 * NS_PER_SEC)
#define REPORTS_AT_ONCE 64

struct task {
	struct task *next;
	struct snapshot_tasks *tasks;
	struct buf packed;
	struct arena arena;
	struct snapshot_job job; /* unpacked again, into the arena */
	const struct sandbox_info *sandbox; /* a copy, since the job can outlast it; or NULL */
	int client_fd;
	int socket; /* -1 while it is queued */
	pid_t pid; /* once it has reported */
	int64_t held_until; /* monotonic; 0 if it holds nothing */
	int64_t silent_until; /* when it is given up */
	const char *failure; /* it could not be started */
};

struct snapshot_tasks {
	struct loop *loop;
	const char *state;
	struct snapshot_listener listener;
	int channel; /* to the worker; -1 if there is none */
	int timer;
	struct task *first;
	struct snapshot_settings settings; /* for expiry; it owns key_file */
	int64_t expiry_due; /* monotonic; 0 for never */
	char message[SNAPSHOT_MESSAGE_MAX];
};

void snapshot_tasks_start_worker(struct snapshot_tasks *tasks)
{
	const char *argv[] = { "cgwarden", "snapshot-worker", "--state", tasks->state, NULL };
	AUTO(free) char *log = xprintf("%s/" COLLECTOR_LOG, tasks->state);
	AUTO(close) int output = -1;
	int ends[2];
	pid_t pid;

	if (tasks->channel >= 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return;
	/* A job can outlive the collector, so it must not hold the collector's output open. */
	output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	pid = spawn_child(&(struct spawn){ .path = "/proc/self/exe",
					   .argv = argv,
					   .passed = ends[1],
					   .output = MAX(output, 0) });
	close(ends[1]);
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	if (pid > 0)
		tasks->channel = ends[0];
	else
		close(ends[0]);
}

static void timer_arm(const struct snapshot_tasks *tasks)
{
	int64_t due = tasks->expiry_due ? tasks->expiry_due : INT64_MAX;
	struct itimerspec when = { 0 };

	for (const struct task *task = tasks->first; task; task = task->next) {
		if (task->held_until)
			due = MIN(due, task->held_until);
		if (task->silent_until)
			due = MIN(due, task->silent_until);
	}
	if (due != INT64_MAX)
		when.it_value = (struct timespec){ due / NS_PER_SEC, due % NS_PER_SEC };
	timerfd_settime(tasks->timer, TFD_TIMER_ABSTIME, &when, NULL);
}

static void task_release(struct task *task)
{
	const struct snapshot_listener *listener = &task->tasks->listener;

	if (task->held_until)
		listener->release(listener->context, &task->job);
	task->held_until = 0;
}

static void task_free(struct task *task)
{
	struct task **link = &task->tasks->first;

	while (*link != task)
		link = &(*link)->next;
	*link = task->next;
	if (task->socket >= 0)
		loop_forget(task->tasks->loop, task->socket);
	close_auto(&task->socket);
	close_auto(&task->client_fd);
	buf_free(&task->packed);
	arena_free(&task->arena);
	free(task);
}

static void task_finish(struct task *task, const struct snapshot_report *report)
{
	const struct snapshot_listener *listener = &task->tasks->listener;

	listener->done(listener->context, &task->job, report);
	task_release(task);
	task_free(task);
}

/* The job cannot speak for itself, so its record is written here. */
static void task_fail(struct task *task, const char *reason)
{
	const struct snapshot_listener *listener = &task->tasks->listener;
	const struct snapshot_job *job = &task->job;

	if (job->action == SNAPSHOT_TAKE && task->sandbox)
		listener->record(
			listener->context,
			&(struct event){ .kind = KIND_SNAPSHOT,
					 .op = OP_SKIP,
					 .sandbox = task->sandbox,
					 .stored = { .cause = job->cause, .complete = FLAG_FALSE },
					 .ref = job->ref,
					 .reason = reason });
	task_finish(task, &(struct snapshot_report){ .type = REPORT_DONE, .reason = reason });
}

static void record_take(const struct task *task, struct arena *arena,
			const struct snapshot_report *report)
{
	const struct snapshot_listener *listener = &task->tasks->listener;
	struct cursor in = cursor_over(report->record, report->record_len);
	struct event record = { 0 };

	if (event_unpack(arena, &in, &record) || record.kind != KIND_SNAPSHOT || !record.sandbox ||
	    !record.sandbox->id)
		return;
	/* The worker knows no labels or identity. A job also reports on other sandboxes. */
	if (task->sandbox && streq(task->sandbox->id, record.sandbox->id))
		record.sandbox = task->sandbox;
	listener->record(listener->context, &record);
}

/* Handles one report. Returns 1 after that, 0 when the task is gone, and else why there is none. */
static int report_take(struct task *task)
{
	struct snapshot_tasks *tasks = task->tasks;
	ssize_t got = recv(task->socket, tasks->message, sizeof(tasks->message), MSG_DONTWAIT);
	AUTO(arena_free) struct arena arena = { 0 };
	struct codec codec = { .in = cursor_over(tasks->message, MAX(got, 0)), .arena = &arena };
	struct snapshot_report report = { 0 };

	if (got < 0 && (errno == EAGAIN || errno == EINTR))
		return -EAGAIN;
	snapshot_report_codec(&codec, &report);
	if (codec.in.bad)
		return -EPIPE;
	task->silent_until = clock_monotonic_ns() + SILENCE_MAX;
	if (report.type == REPORT_ALIVE)
		task->pid = (pid_t)report.pid;
	else if (report.type == REPORT_READ && task->held_until != DURATION_NEVER)
		task_release(task);
	else if (report.type == REPORT_RECORD)
		record_take(task, &arena, &report);
	if (report.type != REPORT_DONE)
		return 1;
	task_finish(task, &report);
	return 0;
}

static void tasks_advance(struct snapshot_tasks *tasks);

static void on_report(void *context, UNUSED uint32_t events)
{
	struct task *task = context;
	struct snapshot_tasks *tasks = task->tasks;
	int ret = 1;

	for (int i = 0; ret > 0 && i < REPORTS_AT_ONCE; i++)
		ret = report_take(task);
	if (ret == -EPIPE)
		task_fail(task, "the snapshot worker ended before it was done");
	tasks_advance(tasks);
}

static void task_start(struct task *task)
{
	struct snapshot_tasks *tasks = task->tasks;
	int ends[2], ret = -EPIPE;

	if (task->packed.len > SNAPSHOT_MESSAGE_MAX)
		ret = -E2BIG;
	else if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		ret = -errno;
	else
		task->socket = ends[0];
	/* The second try is for a worker that has died since the last job. */
	for (int tries = 0; task->socket >= 0 && ret && tries < 2; tries++) {
		const int fds[] = { ends[1], task->client_fd };

		snapshot_tasks_start_worker(tasks);
		ret = socket_send(tasks->channel, task->packed.data, task->packed.len, fds,
				  task->client_fd < 0 ? 1 : 2);
		if (ret && tasks->channel >= 0)
			close(MOVE_FD(tasks->channel));
	}
	task->silent_until = clock_monotonic_ns() + (ret ? 0 : SILENCE_MAX);
	if (ret)
		task->failure = arena_printf(&task->arena, "cannot start the snapshot worker: %s",
					     strerror(-ret));
	if (task->socket < 0)
		return;
	close(ends[1]);
	if (ret)
		close(MOVE_FD(task->socket));
	else
		loop_watch(tasks->loop, task->socket, EPOLLIN, on_report, task);
}

static bool task_must_queue(const struct task *task)
{
	const char *sandbox_id = task->job.live.sandbox_id;

	/* A sandbox can end while its first snapshot is being taken. The job then has its id or
	 * name. */
	if (!sandbox_id)
		sandbox_id = task->job.sandbox;
	if (!sandbox_id || task->job.action == SNAPSHOT_LIST)
		return false;
	for (const struct task *earlier = task->tasks->first; earlier != task;
	     earlier = earlier->next)
		if (streq(earlier->job.live.sandbox_id, sandbox_id) ||
		    streq(earlier->job.live.sandbox_name, sandbox_id))
			return true;
	return false;
}

static void tasks_advance(struct snapshot_tasks *tasks)
{
	size_t running = 0;

	for (const struct task *task = tasks->first; task; task = task->next)
		running += task->socket >= 0;
	for (struct task *task = tasks->first; task && running < RUNNING_MAX; task = task->next) {
		if (task->silent_until || (!task->held_until && running >= RUNNING_UNHELD_MAX) ||
		    task_must_queue(task))
			continue;
		task_start(task);
		running++;
	}
	timer_arm(tasks);
}

static void expiry_schedule(struct snapshot_tasks *tasks)
{
	int64_t interval = MIN(MAX(tasks->settings.max_age / 10, NS_PER_SEC), EXPIRY_INTERVAL_MAX);

	tasks->expiry_due = clock_monotonic_ns() + interval;
}

static void on_timer(void *context, UNUSED uint32_t events)
{
	struct snapshot_tasks *tasks = context;
	int64_t now = clock_monotonic_ns();
	bool expiring = false;

	for (struct task *task = tasks->first, *next; task; task = next) {
		next = task->next;
		expiring |= task->job.action == SNAPSHOT_EXPIRE;
		if (task->held_until && task->held_until <= now)
			task_release(task);
		if (!task->silent_until || task->silent_until > now)
			continue;
		/* Its socket is still open, so the number is still its own. */
		if (task->pid)
			kill(task->pid, SIGKILL);
		task_fail(
			task,
			task->failure ?
				task->failure :
				"the snapshot worker was stuck for a minute; is the workspace's file system answering?");
	}
	if (tasks->expiry_due && tasks->expiry_due <= now) {
		expiry_schedule(tasks);
		if (!expiring)
			snapshot_tasks_add(tasks,
					   &(struct snapshot_job){ .action = SNAPSHOT_EXPIRE,
								   .settings = tasks->settings },
					   NULL, -1, 0);
	}
	/* Setting the timer again also takes back that it has fired. */
	tasks_advance(tasks);
}

struct snapshot_tasks *snapshot_tasks_new(struct loop *loop, const char *state,
					  const struct snapshot_listener *listener)
{
	struct snapshot_tasks *tasks = xalloc(sizeof(*tasks));

	tasks->loop = loop;
	tasks->state = state;
	tasks->listener = *listener;
	tasks->channel = -1;
	tasks->timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
	/* At the start this fails only without memory, which ends the collector anywhere else too.
	 */
	if (tasks->timer < 0)
		abort();
	loop_watch(loop, tasks->timer, EPOLLIN, on_timer, tasks);
	return tasks;
}

void snapshot_tasks_free(struct snapshot_tasks *tasks)
{
	if (!tasks)
		return;
	while (tasks->first) {
		struct task *task = tasks->first;
		int ret = task->socket < 0 || shutdown(task->socket, SHUT_RD) ? -EPIPE : 1;

		/* Its sandbox stays frozen for the next collector, which decides its call again. */
		if (task->held_until == DURATION_NEVER)
			task->held_until = 0;
		task_release(task);
		while (ret > 0)
			ret = report_take(task);
		if (ret)
			task_free(task);
	}
	loop_forget(tasks->loop, tasks->timer);
	close(tasks->timer);
	close_auto(&tasks->channel);
	free((char *)tasks->settings.key_file);
	free(tasks);
}

bool snapshot_tasks_are_full(const struct snapshot_tasks *tasks)
{
	size_t count = 0;

	for (const struct task *task = tasks->first; task; task = task->next)
		count += task->client_fd >= 0;
	return count >= SNAPSHOT_CLIENTS_MAX;
}

static void settings_keep(struct snapshot_tasks *tasks, const struct snapshot_settings *settings)
{
	char *key_file = xstrdup(settings->key_file);

	free((char *)tasks->settings.key_file);
	tasks->settings = *settings;
	tasks->settings.key_file = key_file;
}

void snapshot_tasks_add(struct snapshot_tasks *tasks, struct snapshot_job *job,
			const struct sandbox_info *sandbox, int client_fd, int64_t hold)
{
	struct task *task = xalloc(sizeof(*task)), **link = &tasks->first;

	*task = (struct task){ .tasks = tasks, .client_fd = client_fd, .socket = -1 };
	if (hold)
		task->held_until = hold == DURATION_NEVER ? hold : clock_monotonic_ns() + hold;
	snapshot_job_codec(&(struct codec){ .out = &task->packed }, job);
	snapshot_job_codec(&(struct codec){ .in = cursor_over(task->packed.data, task->packed.len),
					    .arena = &task->arena },
			   &task->job);
	task->sandbox = event_copy(&task->arena, &(struct event){ .sandbox = sandbox })->sandbox;
	while (*link)
		link = &(*link)->next;
	*link = task;
	/* Taking a snapshot removes old ones too, so the next expiry can wait. */
	if (job->action == SNAPSHOT_TAKE) {
		settings_keep(tasks, &job->settings);
		expiry_schedule(tasks);
	}
	tasks_advance(tasks);
}

void snapshot_tasks_schedule_expiry(struct snapshot_tasks *tasks,
				    const struct snapshot_settings *settings)
{
	AUTO(free) char *store = xprintf("%s/" SNAPSHOT_FOLDER, tasks->state);
	AUTO(free) char *unrecorded = xprintf("%s/" SNAPSHOT_UNRECORDED, tasks->state);
	struct stat status;

	settings_keep(tasks, settings);
	if (access(store, F_OK))
		return;
	expiry_schedule(tasks);
	/* Any job brings the records of what was done without a collector. */
	if (!stat(unrecorded, &status) && status.st_size)
		tasks->expiry_due = clock_monotonic_ns();
	timer_arm(tasks);
}
