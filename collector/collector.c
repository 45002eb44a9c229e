#include "collector/collector.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "collector/control/notices.h"
#include "collector/control/server.h"
#include "collector/control/tool_server.h"
#include "collector/sandboxes/discovery.h"
#include "collector/sandboxes/enforce.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/leases.h"
#include "collector/sandboxes/outcome.h"
#include "collector/sandboxes/snapshots.h"
#include "collector/sandboxes/usage.h"
#include "collector/sandboxes/witness.h"
#include "collector/state_lock.h"
#include "collector/takeover.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "common/linux/host.h"

#define NAP (2 * NS_PER_MS) /* between looks at a busy ring, which sends no wake-ups */
#define QUIET_NAP (8 * NS_PER_MS) /* while it has nothing that a rule could match */
#define TICK (500 * NS_PER_MS)
#define MISSES_INTERVAL (2 * NS_PER_SEC) /* the look takes a system call for each program */
#define FIRST_CLIENT_PATIENCE (30 * NS_PER_SEC)

/* Only this file sees it: each part gets the others that it needs. */
struct collector {
	const struct collector_options *options;
	int lock, signals;
	struct loop loop;
	struct cpu_use cpu;
	struct jobs changes, readings;
	struct recorder recorder;
	struct sandboxes sandboxes;
	struct gatekeeper gatekeeper;
	struct egress egress;
	struct intake intake;
	struct listeners listeners;
	struct service service;
	struct user_hooks hooks;
	struct reloader reloader;
	struct server server;
	struct tool_server tool_server;
	struct usage_round usage;

	/* When each periodic task was last done, on the monotonic clock. */
	int64_t born, last_tick, last_misses, last_usage, last_heartbeat;
	size_t most_sandboxes; /* since memory was last given back */
	const char *stopping; /* why */
	bool state_lost;
};

static void parts_wire(struct collector *collector)
{
	struct engine *engine = engine_new();
	struct sandboxes *all = &collector->sandboxes;

	collector->recorder = (struct recorder){ .engine = engine, .loop = &collector->loop };
	*all = (struct sandboxes){ .options = collector->options,
				   .loop = &collector->loop,
				   .engine = engine,
				   .recorder = &collector->recorder,
				   .hooks = &collector->hooks,
				   .notify = notices_send,
				   .notify_context = &collector->server.clients };
	collector->gatekeeper.sandboxes = all;
	collector->intake = (struct intake){ .gatekeeper = &collector->gatekeeper,
					     .sandboxes = all,
					     .egress = &collector->egress };
	egress_init(&collector->egress, all);
	collector->listeners.state = collector->service.state = collector->options->state;
	collector->reloader = (struct reloader){ .sandboxes = all,
						 .service = &collector->service,
						 .jobs = &collector->changes };
	collector->server = (struct server){ .scope = { .sandboxes = all,
							.intake = &collector->intake,
							.listeners = &collector->listeners,
							.reloader = &collector->reloader,
							.changes = &collector->changes,
							.readings = &collector->readings,
							.started = clock_wall_ns() },
					     .service = &collector->service,
					     .cpu = &collector->cpu };
	collector->tool_server.intake = &collector->intake;
	witness_init(all);
	cpu_use_init(&collector->cpu);
}

static void children_reap(struct collector *collector)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (pid == collector->listeners.keeper)
			listeners_keeper_ended(&collector->listeners);
		else if (pid == collector->service.pid)
			service_reaped(&collector->service, status);
		else
			user_hooks_reaped(&collector->hooks, pid, status);
	}
}

static void signals_ready(void *context, UNUSED uint32_t events)
{
	struct collector *collector = context;
	struct signalfd_siginfo info;

	while (read(collector->signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			children_reap(collector);
		else if (info.ssi_signo == SIGHUP)
			reload_request(&collector->reloader, "SIGHUP", NULL, NULL, NULL);
		else
			collector->stopping = "it was told to stop";
	}
}

static int loop_open(struct collector *collector, struct error *err)
{
	sigset_t handled;
	int ret;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&handled);
	sigaddset(&handled, SIGTERM);
	sigaddset(&handled, SIGINT);
	sigaddset(&handled, SIGHUP);
	sigaddset(&handled, SIGCHLD);
	sigprocmask(SIG_BLOCK, &handled, NULL);
	ret = loop_init(&collector->loop);
	if (!ret && (collector->signals = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
		ret = -errno;
	if (!ret)
		ret = jobs_init(&collector->changes, &collector->loop);
	if (!ret)
		ret = jobs_init(&collector->readings, &collector->loop);
	if (ret)
		return error_set(err, ret, "cannot start the event loop: %s", strerror(-ret));
	loop_watch(&collector->loop, collector->signals, EPOLLIN, signals_ready, collector);
	return 0;
}

/* Whatever can be refused for the user's mistake comes before anything is changed. */
static int collector_start(struct collector *collector, struct error *err)
{
	struct sandboxes *all = &collector->sandboxes;
	struct tracer_options tracing = { .state = collector->options->state };
	int ret = loop_open(collector, err);

	if (!ret)
		ret = reload_first_read(&collector->reloader, err);
	if (!ret)
		ret = redactor_new(all->settings->config->redact, &tracing.redactor, err);
	if (ret)
		return ret;
	collector->gatekeeper.redactor = tracing.redactor;
	tracing.ring_size = all->settings->ring_size;
	tracing.no_lsm = all->settings->gate == GATE_SECCOMP || all->settings->gate == GATE_CGROUP;
	ret = tracer_open(&tracing, &all->tracer, err);
	collector->recorder.tracer = all->tracer;
	if (!ret)
		ret = reload_first_check(&collector->reloader, err);
	if (!ret && collector->options->transient)
		ret = takeover_check_owner(all, err);
	if (!ret)
		ret = recorder_open(&collector->recorder, collector->options->state,
				    all->settings->config->journal, err);
	if (!ret)
		ret = tool_server_open(&collector->tool_server, err);
	if (ret)
		return ret;
	cpu_raise_priority();
	snapshots_start(all);
	ret = takeover_run(all, &collector->intake, &collector->reloader, err);
	if (ret)
		return ret;
	egress_resume(&collector->egress);
	return server_open(&collector->server, err);
}

static void readiness_announce(const struct collector_options *options)
{
	AUTO(free) char *path = xprintf("%s/" COLLECTOR_LOG, options->state);
	AUTO(close) int log = -1;

	malloc_trim(0);
	host_notify("READY=1");
	if (!options->transient) {
		log_line("the collector is ready on %s", options->state);
		return;
	}
	/* run reads our standard error until it closes. */
	log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (log < 0)
		log = open("/dev/null", O_WRONLY | O_CLOEXEC);
	dup2(log, STDERR_FILENO);
}

static void heartbeat_record(struct sandboxes *all)
{
	AUTO(buf_free) struct buf detail = { 0 };

	json_open(&detail, NULL);
	json_str(&detail, "version", CGWARDEN_VERSION);
	json_int(&detail, "interval_ms", all->settings->heartbeat / NS_PER_MS);
	json_int(&detail, "sandboxes", (int64_t)all->by_id.count);
	json_int(&detail, "lost", (int64_t)all->lost);
	json_close(&detail);
	recorder_note(
		all->recorder,
		&(struct event){ .kind = KIND_HEARTBEAT, .op = OP_ALIVE, .detail = detail.data });
}

static void misses_record(struct sandboxes *all)
{
	struct tracer_misses misses = tracer_misses(all->tracer);

	if (misses.runs && all->by_id.count)
		recorder_note(
			all->recorder,
			&(struct event){
				.kind = KIND_GAP,
				.op = OP_LOST,
				.count = (int64_t)misses.runs,
				.reason =
					"the kernel skipped a probe, for tasks that may have been in a sandbox" });
	if (misses.cgroups)
		recorder_note(
			all->recorder,
			&(struct event){
				.kind = KIND_GAP,
				.op = OP_MISSING,
				.count = (int64_t)misses.cgroups,
				.reason =
					"cgroups that match a pattern were not enrolled: there are too many sandboxes" });
}

static void memory_trim(UNUSED void *context)
{
	malloc_trim(0);
}

static void tick(struct collector *collector)
{
	struct sandboxes *all = &collector->sandboxes;
	size_t count = all->by_id.count;

	host_notify("WATCHDOG=1");
	/* The socket went with the folder, so nobody could reach us. The next collector can hold
	 * all. */
	collector->state_lost = !state_lock_holds(collector->options->state, collector->lock);
	if (collector->state_lost) {
		collector->stopping = "its state folder was deleted or replaced";
		return;
	}
	if (recorder_mend(&collector->recorder))
		service_restart(&collector->service);
	if (!count && collector->recorder.ahead)
		recorder_clock_reset(&collector->recorder);
	tracer_tick(all->tracer);
	sandboxes_tend(all);
	if (count * 2 < collector->most_sandboxes && !collector->readings.first) {
		struct job *trim = xalloc(sizeof(*trim));

		*trim = (struct job){ .work = memory_trim, .done = free, .context = trim };
		jobs_add(&collector->readings, trim);
		collector->most_sandboxes = count;
	}
}

/* Whether an interval that began at *last is over; if so the next begins. Lowers *next. */
static bool interval_over(int64_t *last, int64_t interval, int64_t now, int64_t *next)
{
	bool over = now - *last >= interval;

	if (over)
		*last = now;
	if (interval != DURATION_NEVER)
		*next = MIN(*next, *last + interval);
	return over;
}

static void sooner(int64_t *next, int64_t due)
{
	if (due)
		*next = MIN(*next, due);
}

/* Does all that is due, and returns the monotonic time at which there is more. */
static int64_t parts_poll(struct collector *collector)
{
	struct sandboxes *all = &collector->sandboxes;
	struct recorder *recorder = &collector->recorder;
	int64_t now = clock_monotonic_ns(), next = now + TICK, timer;

	collector->most_sandboxes = MAX(collector->most_sandboxes, all->by_id.count);
	if (interval_over(&collector->last_tick, TICK, now, &next))
		tick(collector);
	if (interval_over(&collector->last_misses, MISSES_INTERVAL, now, &next))
		misses_record(all);
	if (interval_over(&collector->last_usage, all->settings->usage_interval, now, &next))
		usage_round_start(&collector->usage, all, &collector->readings);
	if (interval_over(&collector->last_heartbeat, all->settings->heartbeat, now, &next) &&
	    !recorder->failing)
		heartbeat_record(all);
	if (recorder->changed) {
		recorder->changed = false;
		intake_listen(&collector->intake);
		sandboxes_enforce(all);
		collector->server.clients.changed = true;
	}
	if (all->any_over && !all->moving) {
		intake_drain_always(&collector->intake);
		discovery_end_over(all);
	}
	server_poll(&collector->server);
	jobs_poll(&collector->changes);
	jobs_poll(&collector->readings);
	sooner(&next, tool_server_poll(&collector->tool_server, now));
	timer = outcome_run_timers(all);
	egress_poll(&collector->egress);
	if (timer)
		sooner(&next, now + timer);
	sooner(&next, sandboxes_switch_phases(all, now));
	sooner(&next, user_hooks_poll(&collector->hooks, now));
	sooner(&next, listeners_poll(&collector->listeners, now));
	sooner(&next, service_poll(&collector->service, all->settings->config, now));
	sooner(&next, recorder_poll(recorder, now));
	sooner(&next, cpu_pace(&collector->cpu, now));
	if (recorder->changed || collector->server.clients.changed ||
	    (all->any_over && !all->moving))
		return now;
	return next;
}

/* How long the loop may sleep, with more to do at next. busy: the last look found records. */
static int64_t rest_prepare(struct collector *collector, int64_t next, bool busy)
{
	struct tracer *tracer = collector->sandboxes.tracer;
	int64_t now = clock_monotonic_ns();

	if (now < collector->cpu.awake_until)
		return 0;
	if (collector->intake.slowed_any)
		return MIN(next - now, NAP / 20);
	/* A gated call reads the ring too, which is then empty and busy all the same. */
	if (now - collector->cpu.asked < NAP)
		return MIN(next - now, NAP);
	if (!busy)
		return collector->recorder.failing || tracer_arm(tracer) ? next - now : 0;
	cpu_step_aside(&collector->cpu, tracer_last_cpu(tracer), now);
	return MIN(next - now, tracer_arm_if_quiet(tracer) ? QUIET_NAP : NAP);
}

static bool transient_is_done(const struct collector *collector)
{
	const struct server *server = &collector->server;

	if (!collector->options->transient || collector->sandboxes.by_id.count)
		return false;
	return server->finished ||
	       (!server_in_use(server, NULL) &&
		(server->used || clock_monotonic_ns() - collector->born > FIRST_CLIENT_PATIENCE));
}

static void serve(struct collector *collector)
{
	bool busy = false;

	collector->born = clock_monotonic_ns();
	collector->last_tick = collector->last_usage = collector->last_heartbeat = collector->born;
	for (;;) {
		int64_t next = parts_poll(collector);

		if (transient_is_done(collector))
			collector->stopping = "its last sandbox has ended";
		if (collector->stopping)
			return;
		loop_wait(&collector->loop, rest_prepare(collector, next, busy));
		recorder_clock_update(&collector->recorder);
		busy = intake_drain(&collector->intake);
		loop_dispatch(&collector->loop);
	}
}

/* Paused and suspended sandboxes stay frozen. Those that were only being slowed are let go. */
static void wind_down(struct collector *collector)
{
	host_notify("STOPPING=1");
	intake_drain_always(&collector->intake);
	misses_record(&collector->sandboxes);
	snapshots_stop(&collector->sandboxes);
	recorder_note(&collector->recorder, &(struct event){ .kind = KIND_CONFIG,
							     .op = OP_STOP,
							     .reason = collector->stopping });
	recorder_close(&collector->recorder);
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		struct sandbox *sandbox = entry->value;

		sandbox->lagging = sandbox->in_off_phase = false;
		witness_update(sandbox);
		sandbox_enforce(sandbox);
	}
}

static void parts_close(struct collector *collector)
{
	snapshots_stop(&collector->sandboxes);
	jobs_free(&collector->changes);
	jobs_free(&collector->readings);
	server_close(&collector->server, !collector->state_lost);
	tool_server_close(&collector->tool_server, !collector->state_lost);
	recorder_close(&collector->recorder);
	egress_free(&collector->egress);
	TABLE_EACH(entry, &collector->sandboxes.by_id)
		leases_forget(entry->value);
	tracer_close(collector->sandboxes.tracer);
	sandboxes_free(&collector->sandboxes);
	listeners_close(&collector->listeners);
	/* What is left can take a while, and gated calls wait until the next collector has the
	 * lock. */
	close(MOVE_FD(collector->lock));
	service_stop(&collector->service);
	while (collector->hooks.count) {
		user_hooks_poll(&collector->hooks, clock_monotonic_ns());
		usleep(NAP / 1000);
		children_reap(collector);
	}
	table_free(&collector->intake.unix_callers, free);
	gatekeeper_free(&collector->gatekeeper);
	if (collector->gatekeeper.redactor)
		redactor_free(collector->gatekeeper.redactor);
	reloader_free(&collector->reloader);
	engine_free(collector->sandboxes.engine);
	cpu_use_free(&collector->cpu);
	close_auto(&collector->signals);
	loop_free(&collector->loop);
}

int collector_run(const struct collector_options *options, struct error *err)
{
	struct collector collector = { .options = options, .signals = -1 };
	int ret;

	if (geteuid() != 0)
		return error_set(err, -EPERM,
				 "the collector needs root to load its BPF programs: use sudo");
	if (!cgroup_mount(err))
		return -ENOENT;
	umask(022);
	fd_limit_raise();
	collector.lock = state_lock(options, err);
	if (collector.lock < 0)
		return collector.lock;
	parts_wire(&collector);
	ret = collector_start(&collector, err);
	if (!ret) {
		readiness_announce(options);
		serve(&collector);
		wind_down(&collector);
	}
	if (collector.state_lost)
		ret = error_set(
			err, -ENOENT,
			"%s was deleted or replaced under the collector; the next one will hold the sandboxes that are live",
			options->state);
	parts_close(&collector);
	return ret;
}
