/* The collector's life: taking over from the last one, the loop, and the end. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include "collector/host.h"
#include "collector/parts.h"
#include "collector/sandboxes/discovery.h"
#include "collector/sandboxes/outcome.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

#define NAP (2 * NS_PER_MS) /* between looks at a busy ring, which sends no wake-ups */
#define TICK (500 * NS_PER_MS)
#define FIRST_CLIENT_PATIENCE (30 * NS_PER_SEC)

/* When the periodic jobs are next due, on the monotonic clock. */
struct schedule {
	int64_t born, tick, usage, heartbeat;
	size_t most_sandboxes;
};

struct signals {
	struct collector *collector;
	int fd;
};

static int state_lock(const char *state, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/lock", state);
	AUTO(close) int fd = -1;
	int ret = dir_make(state, 0711);

	if (!ret && (fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) < 0)
		ret = -errno;
	if (ret)
		return error_set(err, ret,
				 "cannot use the state folder %s: %s; name another with --state",
				 state, strerror(-ret));
	/* A lock of the process, which no child holds on to between its fork and its exec. */
	if (lockf(fd, F_TLOCK, 0))
		return error_set(
			err, -EBUSY,
			"a collector is already running on %s: stop it, or name another folder with --state",
			state);
	return MOVE_FD(fd);
}

static void signals_ready(void *context, UNUSED uint32_t events)
{
	const struct signals *signals = context;
	struct signalfd_siginfo info;
	struct error err;

	while (read(signals->fd, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			children_reap(signals->collector);
		else if (info.ssi_signo != SIGHUP)
			signals->collector->stopping = true;
		else if (policy_reload(signals->collector, "SIGHUP", &err))
			log_line("%s", err.text);
	}
}

static int signals_open(void)
{
	sigset_t handled;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&handled);
	sigaddset(&handled, SIGTERM);
	sigaddset(&handled, SIGINT);
	sigaddset(&handled, SIGHUP);
	sigaddset(&handled, SIGCHLD);
	sigprocmask(SIG_BLOCK, &handled, NULL);
	return signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
}

/* Everything that can be refused for the user's mistake, before anything is changed. */
static int parts_open(struct collector *collector, struct error *err)
{
	struct event policy = { .kind = KIND_CONFIG, .op = OP_START };
	struct tracer_options tracing = { .state = collector->options->state };
	const struct settings *settings;
	int ret = settings_load(collector->options, &collector->settings, err);

	if (ret)
		return ret;
	settings = collector->settings;
	policy.payload = settings->policy.data;
	ret = engine_check(collector->engine, &policy, NULL, err);
	if (!ret)
		ret = redactor_new(settings->config->redact, &collector->redactor, err);
	tracing.redactor = collector->redactor;
	tracing.ring_size = settings->ring_size;
	tracing.no_lsm = settings->gate == GATE_SECCOMP || settings->gate == GATE_CGROUP;
	if (!ret)
		ret = tracer_open(&tracing, &collector->tracer, err);
	return ret ? ret : recorder_open(collector, err);
}

static void sandboxes_review(struct collector *collector, bool all)
{
	AUTO(buf_free) struct buf ids = { 0 };

	/* By id, since reviewing one may end others. */
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		const struct sandbox *sandbox = entry->value;

		if (all || sandbox->frozen || sandbox->state == STATE_KILLED ||
		    sandbox->events_fd < 0)
			strlist_add(&ids, entry->key);
	}
	STRLIST_EACH(id, strlist_of(&ids))
		if (sandbox_by_id(collector, id))
			sandbox_review(sandbox_by_id(collector, id));
}

/* No sandbox is thawed until what waits in the ring has been scored. */
static int take_over(struct collector *collector, struct error *err)
{
	int ret = recovery_read(collector, err);

	if (!ret)
		ret = recorder_start(collector, err);
	if (ret)
		return ret;
	intake_start(collector);
	/* Time never runs backwards, so records made now must not outdate those in the ring. */
	if (tracer_produced(collector->tracer) > tracer_consumed(collector->tracer))
		collector->recorder.clock = collector->recorder.time;
	TABLE_EACH(entry, &collector->sandboxes.by_id)
		sandbox_resume(entry->value);
	ret = policy_apply(collector, NULL, NULL, err);
	if (!ret)
		ret = tracer_start(collector->tracer, err);
	if (ret)
		return ret;
	intake_drain(collector);
	TABLE_EACH(entry, &collector->sandboxes.by_id)
		sandbox_report_lost(entry->value);
	sandboxes_review(collector, true);
	discovery_scan(collector);
	recorder_flush(collector);
	return server_open(collector, err);
}

static void readiness_announce(const struct collector *collector)
{
	AUTO(free) char *path = xprintf("%s/" COLLECTOR_LOG, collector->options->state);
	AUTO(close) int log = -1;

	malloc_trim(0);
	host_notify("READY=1");
	if (!collector->options->transient) {
		log_line("the collector is ready on %s", collector->options->state);
		return;
	}
	/* run reads our standard error until it closes. */
	log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	if (log < 0)
		log = open("/dev/null", O_WRONLY | O_CLOEXEC);
	dup2(log, STDERR_FILENO);
}

static void heartbeat_record(struct collector *collector)
{
	AUTO(buf_free) struct buf detail = { 0 };

	json_open(&detail, NULL);
	json_str(&detail, "version", CGWARDEN_VERSION);
	json_int(&detail, "interval_ms", collector->settings->heartbeat / NS_PER_MS);
	json_int(&detail, "sandboxes", (int64_t)collector->sandboxes.by_id.count);
	json_int(&detail, "lost", (int64_t)collector->intake.lost);
	json_close(&detail);
	recorder_note(
		collector,
		&(struct event){ .kind = KIND_HEARTBEAT, .op = OP_ALIVE, .detail = detail.data });
}

static void misses_record(struct collector *collector)
{
	struct tracer_misses misses = tracer_misses(collector->tracer);
	struct event gap = { .kind = KIND_GAP, .op = OP_LOST };

	if (misses.runs && collector->sandboxes.by_id.count) {
		gap.count = (int64_t)misses.runs;
		gap.reason =
			"the kernel skipped a probe, for tasks that may have been in a sandbox";
		recorder_note(collector, &gap);
	}
	if (misses.cgroups) {
		gap = (struct event){
			.kind = KIND_GAP,
			.op = OP_MISSING,
			.count = (int64_t)misses.cgroups,
			.reason =
				"cgroups that match a pattern were not enrolled: there are too many sandboxes"
		};
		recorder_note(collector, &gap);
	}
}

static void tick(struct collector *collector, struct schedule *schedule)
{
	size_t count = collector->sandboxes.by_id.count;

	host_notify("WATCHDOG=1");
	tracer_tick(collector->tracer);
	misses_record(collector);
	sandboxes_review(collector, false);
	if (count < schedule->most_sandboxes / 2 || (!count && schedule->most_sandboxes)) {
		malloc_trim(0);
		schedule->most_sandboxes = count;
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

/* Returns the monotonic time at which there is more to do. */
static int64_t jobs_run(struct collector *collector, struct schedule *schedule)
{
	const struct settings *settings = collector->settings;
	int64_t now = clock_monotonic_ns(), next = now + TICK, timer;
	bool recording = !collector->recorder.failing;

	schedule->most_sandboxes = MAX(schedule->most_sandboxes, collector->sandboxes.by_id.count);
	if (interval_over(&schedule->tick, TICK, now, &next))
		tick(collector, schedule);
	if (interval_over(&schedule->usage, settings->usage_interval, now, &next) && recording)
		TABLE_EACH(entry, &collector->sandboxes.by_id)
			usage_sample(entry->value);
	if (interval_over(&schedule->heartbeat, settings->heartbeat, now, &next) && recording)
		heartbeat_record(collector);
	server_poll(collector);
	timer = outcome_run_timers(collector);
	if (timer)
		sooner(&next, now + MAX(timer - clock_wall_ns(), 0));
	sooner(&next, sandboxes_cycle(collector, now));
	sooner(&next, user_hooks_poll(&collector->hooks, now));
	sooner(&next, children_poll(collector, now));
	sooner(&next, service_poll(&collector->service, settings->config, now));
	sooner(&next, recorder_poll(collector, now));
	return collector->server.changed ? now : next;
}

static bool is_finished(const struct collector *collector, const struct schedule *schedule)
{
	return collector->stopping ||
	       (collector->options->transient && !collector->sandboxes.by_id.count &&
		!server_in_use(collector, NULL) &&
		(collector->server.used ||
		 clock_monotonic_ns() - schedule->born > FIRST_CLIENT_PATIENCE));
}

/* How long the loop may sleep, with more to do at next. busy: the last look found records. */
static int64_t rest_prepare(struct collector *collector, int64_t next, bool busy)
{
	int64_t now = clock_monotonic_ns();

	if (now < collector->cpu.awake_until)
		return 0;
	if (collector->intake.slowed_any)
		return MIN(next - now, NAP / 20);
	/* A gated call reads the ring too, which is then empty and busy all the same. */
	if (now - collector->cpu.asked < NAP)
		return MIN(next - now, NAP);
	if (!busy)
		return collector->recorder.failing || tracer_arm(collector->tracer) ? next - now :
										      0;
	cpu_step_aside(&collector->cpu, tracer_last_cpu(collector->tracer), now);
	return MIN(next - now, NAP);
}

static void serve(struct collector *collector)
{
	int64_t now = clock_monotonic_ns();
	struct schedule schedule = { now, now, now, now, 0 };
	bool busy = false;

	for (;;) {
		int64_t next = jobs_run(collector, &schedule);

		if (is_finished(collector, &schedule))
			break;
		loop_wait(&collector->loop, rest_prepare(collector, next, busy));
		busy = intake_drain(collector);
		loop_dispatch(&collector->loop);
	}
}

static void hooks_await(struct collector *collector)
{
	while (collector->hooks.count) {
		user_hooks_poll(&collector->hooks, clock_monotonic_ns());
		usleep(NAP / 1000);
		children_reap(collector);
	}
}

/* Paused and suspended sandboxes stay frozen. Those that were only being slowed are let go. */
static void wind_down(struct collector *collector)
{
	host_notify("STOPPING=1");
	intake_drain_always(collector);
	recorder_close(collector);
	collector->recorder.durable = collector->recorder.flushed;
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		struct sandbox *sandbox = entry->value;

		sandbox->lagging = sandbox->throttle_off = false;
		sandbox_enforce(sandbox);
	}
}

static void parts_close(struct collector *collector)
{
	server_close(collector);
	recorder_close(collector);
	if (collector->tracer)
		tracer_close(collector->tracer);
	children_stop(collector);
	hooks_await(collector);
	TABLE_EACH(entry, &collector->sandboxes.by_id)
		sandbox_remove(entry->value);
	table_free(&collector->sandboxes.by_id, NULL);
	table_free(&collector->sandboxes.by_cgroup_id, NULL);
	table_free(&collector->sandboxes.by_path, NULL);
	table_free(&collector->sandboxes.answers, free);
	engine_free(collector->engine);
	if (collector->redactor)
		redactor_free(collector->redactor);
	settings_free(collector->settings);
	cpu_use_free(&collector->cpu);
	loop_free(&collector->loop);
}

int collector_run(const struct collector_options *options, struct error *err)
{
	struct collector collector = { .options = options, .started = clock_wall_ns() };
	AUTO(close) int lock = -1, signal_fd = -1;
	struct signals signals = { &collector, -1 };
	int ret;

	if (geteuid() != 0)
		return error_set(err, -EPERM,
				 "the collector needs root to load its BPF programs: use sudo");
	if (!cgroup_mount(err))
		return -ENOENT;
	umask(022);
	lock = state_lock(options->state, err);
	if (lock < 0)
		return lock;
	signals.fd = signal_fd = signals_open();
	if (signal_fd < 0 || loop_init(&collector.loop))
		return error_set(err, -errno, "cannot start the event loop: %s", strerror(errno));
	loop_watch(&collector.loop, signal_fd, EPOLLIN, signals_ready, &signals);
	collector.engine = engine_new();
	collector.service.state = options->state;
	cpu_use_init(&collector.cpu);
	ret = parts_open(&collector, err);
	if (!ret) {
		cpu_raise_priority();
		fd_limit_raise();
		ret = take_over(&collector, err);
	}
	if (!ret) {
		readiness_announce(&collector);
		serve(&collector);
		wind_down(&collector);
	}
	parts_close(&collector);
	return ret;
}
