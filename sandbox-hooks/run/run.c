#include "sandbox-hooks/run/run.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "sandbox-hooks/harness/install.h"
#include "sandbox-hooks/keeper/filter.h"
#include "sandbox-hooks/run/changes.h"
#include "sandbox-hooks/run/link.h"
#include "sandbox-hooks/run/notices.h"
#include "sandbox-hooks/run/prompt.h"

#define CREATE_TRIES 5
#define RECONNECT_MS 100
#define RESTART_NS (2 * NS_PER_SEC) /* after a collector of ours has failed to start */
#define FINISH_WAIT_NS (10 * NS_PER_SEC)
#define UNSAID_CHECK_NS (200 * NS_PER_MS)

static const int caught_signals[] = { SIGCHLD, SIGWINCH, SIGTSTP, SIGCONT, SIGHUP, SIGINT,
				      SIGQUIT, SIGTERM,	 SIGUSR1, SIGUSR2, SIGALRM };

struct run {
	struct child child;
	struct link link;
	struct notices notices;
	struct refusals refusals;
	struct installation installation;
	struct terminal terminal;
	struct prompt prompt;
	const char *by; /* who answers at the terminal, if it is not our own user */
	int signals;
	int64_t reconnect_at;
	bool told_to_end; /* while frozen */
	bool has_snapshots;
	int exit_code; /* -1 until the command has ended */
};

static int run_call(struct run *run, enum message_type type, int fd, cJSON **reply,
		    struct error *err)
{
	const char *sandbox = run->notices.sandbox_id ? run->notices.sandbox_id : "";
	AUTO(buf_free) struct buf request = { 0 };

	message_encode(&request, &(struct message){ .type = type, .sandbox = sandbox });
	return link_call(&run->link, request.data, fd, reply, err);
}

static int run_attach(struct run *run, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	int ret = run_call(run, MESSAGE_ATTACH, run->refusals.fd, &reply, err);

	if (ret)
		return ret;
	run->link.transient = json_get_bool(reply, "transient");
	run->notices.may_only_refuse = cJSON_IsFalse(json_get(reply, "may_answer"));
	run->refusals.delegated = json_get_bool(reply, "refusals");
	return 0;
}

static int run_create(struct run *run, struct message create, cJSON **reply, struct error *err)
{
	AUTO(buf_free) struct buf request = { 0 };
	int ret = -EPIPE;

	create.pid = run->child.pid;
	create.seccomp = 1U << CLASS_SIGNAL;
	create.info.started_by = run->by;
	message_encode(&request, &create);
	/* A transient collector may end between our connecting and our asking. */
	for (int tries = 0; ret == -EPIPE && tries < CREATE_TRIES; tries++) {
		ret = link_open(&run->link, err);
		if (!ret)
			ret = link_call(&run->link, request.data, -1, reply, err);
	}
	return ret;
}

static int run_enrol(struct run *run, const struct message *create, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	int ret = run_create(run, *create, &reply, err);
	const cJSON *sandbox = json_get(reply, "sandbox");
	unsigned int classes = classes_from_json(json_get(reply, "seccomp"));

	if (ret)
		return ret;
	if (!json_get_str(sandbox, "id") || !json_get_str(sandbox, "name"))
		return error_set(err, -EPROTO,
				 "the collector names no sandbox: is it another version?");
	run->notices.sandbox_id = xstrdup(json_get_str(sandbox, "id"));
	run->notices.sandbox_name = xstrdup(json_get_str(sandbox, "name"));
	run->has_snapshots = json_get_bool(sandbox, "snapshots");
	if (classes) {
		AUTO(close) int listener = child_filter(&run->child, classes, err);

		ret = listener < 0 ? listener :
				     run_call(run, MESSAGE_LISTENER, listener, NULL, err);
	}
	return ret ? ret : run_attach(run, err);
}

static int signals_catch(struct run *run, struct error *err)
{
	sigset_t caught;

	sigemptyset(&caught);
	for (size_t i = 0; i < ARRAY_SIZE(caught_signals); i++)
		sigaddset(&caught, caught_signals[i]);
	run->signals = signalfd(-1, &caught, SFD_NONBLOCK | SFD_CLOEXEC);
	if (run->signals < 0)
		return error_set(err, -errno, "cannot watch for signals: %s", strerror(errno));
	sigprocmask(SIG_BLOCK, &caught, NULL);
	signal(SIGPIPE, SIG_IGN);
	return 0;
}

/* Returns whether the agent's hooks are installed. */
static bool hooks_install(struct run *run, const struct run_options *options,
			  const struct identity *identity)
{
	struct error err;

	installation_begin(&run->installation, options->state);
	buf_add(&run->installation.environment, options->environment.data,
		options->environment.len);
	/* An agent that a script starts cannot be given arguments. */
	if (!options->hooks || (options->hooks->launch.arguments.len && options->agent_place < 0))
		return false;
	if (!installation_add_hooks(&run->installation, options->create.info.agent, options->hooks,
				    identity, &err))
		return true;
	notices_say(&run->notices, "the agent runs without cgwarden's hooks: %s", err.text);
	return false;
}

/* A copy of argv, with more arguments after that place. The caller frees the array. */
static char **arguments_insert(char *const *argv, int place, struct strlist more)
{
	char **all = NULL;
	size_t count = 0;

	for (int i = 0; argv[i]; i++) {
		*ARRAY_PUSH(all, count) = argv[i];
		STRLIST_EACH(argument, more)
			if (i == place)
				*ARRAY_PUSH(all, count) = (char *)argument;
	}
	*ARRAY_PUSH(all, count) = NULL;
	return all;
}

static int run_start(struct run *run, const struct run_options *options, struct error *err)
{
	AUTO(identity_free) struct identity identity = { 0 };
	struct child_plan plan = { .identity = &identity };
	struct message create = options->create;
	AUTO(free) char **argv = NULL;
	int ret = identity_find(options->user, &identity, err);

	if (!ret)
		ret = terminal_open(&run->terminal, options->ask, identity.uid, err);
	if (ret)
		return ret;
	create.hooked = hooks_install(run, options, &identity);
	plan.argv = argv = arguments_insert(options->argv, options->agent_place,
					    strlist_of(&run->installation.arguments));
	plan.environment = strlist_of(&run->installation.environment);
	refusals_create(&run->refusals, identity.uid);
	plan.refusals = run->refusals.path;
	plan.master = run->terminal.master;
	plan.slave = run->terminal.slave;
	ret = child_fork(&plan, &run->child, err);
	if (!ret)
		ret = run_enrol(run, &create, err);
	if (!ret)
		ret = signals_catch(run, err);
	return ret ? ret : child_release(&run->child, run->notices.sandbox_id, err);
}

/* Stops as Ctrl-Z would stop us, and returns after fg or bg. who is 0 for our whole group. */
static void run_stop(struct run *run, pid_t who)
{
	sigset_t stop;

	prompt_update(&run->prompt, NULL);
	terminal_cook(&run->terminal);
	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	kill(who, SIGTSTP);
	sigprocmask(SIG_UNBLOCK, &stop, NULL);
	sigprocmask(SIG_BLOCK, &stop, NULL);
}

static void run_reap(struct run *run)
{
	bool led = run->child.waited != run->child.pid;
	int status;

	if (waitpid(run->child.waited, &status, WNOHANG | (led ? WUNTRACED : 0)) <= 0)
		return;
	if (!WIFSTOPPED(status)) {
		run->exit_code = exit_code_of(status);
		return;
	}
	run_stop(run, 0);
	kill(run->child.waited, SIGCONT);
}

/* A frozen command cannot run its handlers, so asking twice has to be enough. */
static void run_end_frozen(struct run *run)
{
	struct question question;

	if (!notices_question(&run->notices, &question)) {
		run->told_to_end = false;
	} else if (run->told_to_end) {
		kill(run->child.pid, SIGKILL);
	} else {
		notices_say(&run->notices, "the sandbox is frozen; a second signal kills it");
		run->told_to_end = true;
	}
}

static void run_signal(struct run *run, const struct signalfd_siginfo *info)
{
	bool led = run->child.waited != run->child.pid;
	/* The terminal's own signals reach a command in our process group without us. */
	bool delivered = !led && info->ssi_code == SI_KERNEL && getsid(0) != getpid();
	int number = (int)info->ssi_signo;
	struct question question;

	if (number == SIGCHLD) {
		run_reap(run);
		return;
	}
	if (number == SIGWINCH) {
		terminal_resize(&run->terminal);
		prompt_draw(&run->prompt, notices_question(&run->notices, &question));
	}
	if (number == SIGINT || number == SIGQUIT || number == SIGTSTP || number == SIGWINCH)
		delivered = !led && info->ssi_code == SI_KERNEL;
	if (!delivered && !(led && (number == SIGWINCH || number == SIGCONT)))
		kill(run->child.pid, number);
	if (number == SIGTSTP && !led)
		run_stop(run, getpid());
	if (number == SIGINT || number == SIGTERM)
		run_end_frozen(run);
}

static void run_reconnect(struct run *run)
{
	struct error err;
	int ret;

	if (!run->reconnect_at) {
		notices_forget(&run->notices);
		notices_say(&run->notices,
			    "the collector has gone: gated calls wait for the next one");
	} else if (clock_monotonic_ns() < run->reconnect_at) {
		return;
	}
	ret = link_reopen(&run->link, &err);
	run->reconnect_at = clock_monotonic_ns();
	run->reconnect_at += ret == -ECHILD ? RESTART_NS : RECONNECT_MS * NS_PER_MS;
	if (ret)
		return;
	ret = run_attach(run, &err);
	if (ret == -ENOENT) {
		/* Ended while we were away, or lost with the journal: it must not go on unwatched.
		 */
		kill(run->child.pid, SIGKILL);
		run->notices.ended = true;
	} else if (ret) {
		link_drop(&run->link);
	} else {
		run->reconnect_at = 0;
	}
}

static void run_say(struct run *run)
{
	struct notices *notices = &run->notices;

	if (!notices->unsaid.len || terminal_is_full_screen(&run->terminal))
		return;
	STRLIST_EACH(line, strlist_of(&notices->unsaid))
		terminal_say(&run->terminal, line);
	buf_truncate(&notices->unsaid, 0);
	if (notices->dropped)
		notices_say(notices, "and %zu more; \"cgwarden events --findings\" has them all",
			    notices->dropped);
	notices->dropped = 0;
}

static void run_keys(struct run *run, const struct buf *keys)
{
	AUTO(buf_free) struct buf request = { 0 };
	struct question question;
	struct error err;
	int ret;

	if (!prompt_keys(&run->prompt, notices_question(&run->notices, &question), keys, run->by,
			 &request))
		return;
	ret = link_call(&run->link, request.data, -1, NULL, &err);
	/* After any other error the question is gone, or the next collector asks it again. */
	if (ret == -EINVAL || ret == -EPERM || ret == -EIO)
		prompt_complain(&run->prompt, err.text);
}

static int timeout_until(const int64_t *times, size_t count)
{
	int64_t now = clock_monotonic_ns(), soonest = INT64_MAX;

	for (size_t i = 0; i < count; i++)
		if (times[i])
			soonest = MIN(soonest, MAX(times[i] - now, 0));
	return soonest == INT64_MAX ? -1 : (int)(soonest / NS_PER_MS) + 1;
}

static void run_turn(struct run *run)
{
	struct pollfd fds[2 + TERMINAL_POLL_COUNT] = { { .fd = run->signals, .events = POLLIN } };
	AUTO(buf_free) struct buf keys = { 0 };
	struct signalfd_siginfo info;
	struct question question;
	int64_t due[4];

	run->notices.prompts = terminal_is_ours(&run->terminal);
	link_drain(&run->link);
	if (!run->link.control && !run->notices.ended) {
		run_reconnect(run);
		link_drain(&run->link);
	}
	run_say(run);
	if (run->notices.question_changed)
		prompt_draw(&run->prompt, notices_question(&run->notices, &question));
	run->notices.question_changed = false;
	due[0] = prompt_update(&run->prompt, notices_question(&run->notices, &question));
	due[1] = terminal_prepare(&run->terminal, fds + 2);
	due[2] = run->link.control || run->notices.ended ? 0 : MAX(run->reconnect_at, 1);
	due[3] = run->notices.unsaid.len ? clock_monotonic_ns() + UNSAID_CHECK_NS : 0;
	fds[1] = (struct pollfd){ run->link.control ? run->link.control->fd : -1, POLLIN, 0 };
	if (poll(fds, ARRAY_SIZE(fds), timeout_until(due, ARRAY_SIZE(due))) <= 0)
		return;

	terminal_pump(&run->terminal, fds + 2, &keys);
	run_keys(run, &keys);
	while (run->exit_code < 0 && read(run->signals, &info, sizeof(info)) == sizeof(info))
		run_signal(run, &info);
}

/*
 * Returns once the sandbox's records can be read, and a collector that ends with it has gone. That
 * goes for one that made no sandbox too.
 */
static void run_finish(struct run *run)
{
	int64_t deadline = clock_monotonic_ns() + FINISH_WAIT_NS;
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	struct error err;

	for (;;) {
		run_call(run, MESSAGE_FINISH, -1, &reply, &err);
		if (run->link.control || !run->notices.sandbox_id)
			break;
		if (clock_monotonic_ns() > deadline) {
			notices_say(&run->notices,
				    "no collector answers on %s: the next one will record the end",
				    run->link.state);
			break;
		}
		if (link_reopen(&run->link, &err))
			poll(NULL, 0, RECONNECT_MS);
	}
	link_leave(&run->link, json_get_bool(reply, "last"));
}

static void run_close(struct run *run)
{
	sigset_t none;

	terminal_close(&run->terminal);
	refusals_remove(&run->refusals);
	if (run->signals >= 0) {
		struct signalfd_siginfo stale;

		/* From here a signal ends us: there is no command left to pass it to. */
		while (read(run->signals, &stale, sizeof(stale)) > 0)
			;
		close(run->signals);
		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
	}
	/* Before the finish, with which a collector of our own ends. */
	if (run->has_snapshots) {
		link_drain(&run->link);
		changes_say(&run->notices, run->link.state);
	}
	run_finish(run);
	installation_remove(&run->installation);
	STRLIST_EACH(line, strlist_of(&run->notices.unsaid))
		log_line("%s", line);
	notices_free(&run->notices);
	prompt_free(&run->prompt);
}

int run_attend(const struct run_options *options)
{
	struct run run = {
		.child.channel = -1,
		.link = { options->state, options->config, .notice = notices_take,
			  .context = &run.notices },
		.notices.refusals = &run.refusals,
		.refusals.fd = -1,
		.terminal = { .in = -1, .out = -1, .master = -1, .slave = -1 },
		.prompt.terminal = &run.terminal,
		.by = geteuid() ? NULL : getenv("SUDO_USER"),
		.signals = -1,
		.exit_code = -1,
	};
	struct error err;

	if (run_start(&run, options, &err)) {
		log_line("%s", err.text);
		child_abandon(&run.child);
		run.exit_code = EXIT_RUN_FAILED;
	} else if (options->warning) {
		notices_say(&run.notices, "%s", options->warning);
	}
	while (run.exit_code < 0)
		run_turn(&run);
	run_close(&run);
	return run.exit_code;
}
