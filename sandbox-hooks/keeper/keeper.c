#include "sandbox-hooks/keeper/keeper.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/base/file.h"
#include "sandbox-hooks/keeper/call.h"
#include "sandbox-hooks/keeper/filter.h"
#include "sandbox-hooks/keeper/inbox.h"
#include "sandbox-hooks/keeper/lease_view.h"

#define ERESTARTNOINTR 513
#define THREAD_STACK_SIZE (256 << 10)
#define KEEPER_NICE (-15)
#define RETRY_FIRST_MS 5
#define RETRY_LAST_MS 200
#define SOON_US 150 /* a wait that is cheaper to sit out than to sleep through */

struct keeper {
	const char *state;
	int proc;
	sem_t ended; /* posted by each thread as it ends */
};

/* The thread that answers the calls of one listener. */
struct server {
	struct keeper *keeper;
	char *sandbox;
	int listener, inbox_memory;
	struct inbox *inbox;
	const struct seccomp_notif *call; /* the one in hand */
	int cpu; /* that this thread keeps to */
	struct control *control; /* NULL while there is no collector */
	unsigned int classes; /* those to ask about: none if the sandbox is not watched */
	int64_t answered; /* when the last call was */
	bool in_burst; /* the call in hand came soon after it */
	struct lease_view lease;
	struct buf frame;
	struct arena arena;
	struct task task;
};

int keeper_slot_new(void)
{
	return inbox_memory_new();
}

int keeper_hand(int channel, const char *sandbox_id, int listener, int slot)
{
	const int fds[] = { listener, slot };

	return socket_send(channel, sandbox_id, strlen(sandbox_id), fds, ARRAY_SIZE(fds));
}

static void server_disconnect(struct server *server)
{
	control_close(MOVE(server->control));
	lease_view_close(&server->lease);
}

static int server_introduce(struct server *server)
{
	const int fds[] = { server->listener, server->inbox_memory };
	AUTO(control_close) struct control *control = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *classes;
	int err;

	message_encode(&request,
		       &(struct message){ .type = MESSAGE_KEEP, .sandbox = server->sandbox });
	if (control_connect(server->keeper->state, &control, NULL) ||
	    control_send(control, request.data, fds, ARRAY_SIZE(fds), NULL) ||
	    control_receive(control, -1, &reply, NULL))
		return -ECONNREFUSED;
	err = control_check(reply, NULL);
	if (err)
		return err;
	classes = json_get(reply, "seccomp");
	server->classes = classes ? classes_from_json(classes) : ~0U;
	free(server->task.cgroup);
	server->task.cgroup = xstrdup(json_get_str(reply, "cgroup"));
	lease_view_open(&server->lease, reply);
	server->control = MOVE(control);
	return 0;
}

/* Waits for a collector, and gated calls wait with it. False once the listener has no task left. */
static bool server_connect(struct server *server)
{
	struct pollfd listener = { .fd = server->listener };

	for (int wait_ms = RETRY_FIRST_MS; !server->control && server_introduce(server);
	     wait_ms = MIN(wait_ms * 2, RETRY_LAST_MS))
		if (poll(&listener, 1, wait_ms) > 0)
			return false;
	return true;
}

static bool server_call_waits(const struct server *server)
{
	return ioctl(server->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &server->call->id) == 0;
}

static void server_frame(struct server *server, const struct call *call)
{
	struct gate_ask ask = { .cpu = sched_getcpu(),
				.next_us = server->in_burst ? SOON_US : 0,
				.exec = call->exec };

	buf_truncate(&server->frame, 0);
	buf_add(&server->frame, &ask, sizeof(ask));
	event_pack(&server->frame, &call->event);
	ask.size = server->frame.len - sizeof(ask);
	memcpy(server->frame.data, &ask, sizeof(ask));
}

/* This spins briefly, because the caller's CPU is free meanwhile and slow to wake once it is idle.
 */
static bool verdict_receive(int fd, uint8_t *verdict)
{
	int64_t patience = clock_monotonic_ns() + SOON_US * 1000LL;
	ssize_t got;

	while ((got = recv(fd, verdict, 1, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
		if (clock_monotonic_ns() > patience)
			poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
	return got == 1;
}

/* Returns zero if the call may go on, or else the error that it ends with. */
static int server_ask(struct server *server, const struct call *call)
{
	uint8_t verdict;

	server_frame(server, call);
	/* A thread id can be reused. If the call still waits, all that was read is about its
	 * caller. */
	while (server_connect(server) && server_call_waits(server)) {
		if (socket_send(server->control->fd, server->frame.data, server->frame.len, NULL,
				0) ||
		    !verdict_receive(server->control->fd, &verdict)) {
			server_disconnect(server);
			continue;
		}
		/* The collector froze the sandbox first, or this code would reach the program. */
		if (verdict == VERDICT_HOLD)
			return -ERESTARTNOINTR;
		return verdict == VERDICT_ALLOW ? 0 : -EPERM;
	}
	return -EPERM;
}

/* An exchange overwrites its source too, so it is first asked about the other way round. */
static int server_ask_reversed(struct server *server, const struct call *call)
{
	struct call reversed = *call;

	reversed.event.file.path = call->event.file.from;
	reversed.event.file.from = call->event.file.path;
	reversed.given = NULL;
	call_describe_names(&reversed);
	return server_ask(server, &reversed);
}

static int server_judge(struct server *server)
{
	struct call call;
	int err;

	if (!server->classes)
		return 0;
	server->in_burst = clock_monotonic_ns() - server->answered < SOON_US * 1000LL;
	arena_reset(&server->arena);
	task_begin(&server->task, (pid_t)server->call->pid);
	err = call_describe(&server->task, &server->call->data, &call);
	if (err || !(call.classes & server->classes))
		return err;
	/* If the thread's id has gone to another, this answers a dead call and does no harm. */
	if (lease_view_passes(&server->lease, &call.event))
		return 0;
	err = call.exchange ? server_ask_reversed(server, &call) : 0;
	return err ? err : server_ask(server, &call);
}

static void server_answer(struct server *server)
{
	struct seccomp_notif_resp response = { .id = server->call->id,
					       .error = server_judge(server) };

	if (!response.error)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	server->answered = clock_monotonic_ns();
	/* This fails only if the thread was interrupted: it is dead, or will ask again. */
	TEMP_FAILURE_RETRY(ioctl(server->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

/* Waking a thread on an idle CPU takes longer than a verdict does, and the caller's CPU is free. */
static void server_follow_caller(struct server *server)
{
	int cpu = inbox_cpu(server->inbox);
	cpu_set_t only;

	if (cpu == server->cpu || cpu < 0 || cpu >= CPU_SETSIZE)
		return;
	server->cpu = cpu;
	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	sched_setaffinity(0, sizeof(only), &only);
}

/* Answers a call, or waits for something to happen. False once the listener has no task left. */
static bool server_step(struct server *server)
{
	struct seccomp_notif *call = inbox_next(server->inbox);
	struct pollfd fds[] = {
		{ .fd = inbox_fd(server->inbox), .events = POLLIN },
		{ .fd = server->listener },
		{ .fd = server->control->fd, .events = POLLIN },
	};

	if (call) {
		server->call = call;
		server_follow_caller(server);
		server_answer(server);
		inbox_remove(server->inbox, call);
		return true;
	}
	if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
		return true;
	if (fds[0].revents)
		eventfd_read(fds[0].fd, &(eventfd_t){ 0 });
	/* The next collector needs its copy of the listener, even if no call comes. */
	if (fds[2].revents)
		server_disconnect(server);
	return !(fds[1].revents & (POLLHUP | POLLNVAL));
}

static void server_free(struct server *server)
{
	server_disconnect(server);
	if (server->inbox)
		inbox_close(server->inbox);
	close(server->listener);
	close(server->inbox_memory);
	buf_free(&server->frame);
	arena_free(&server->arena);
	task_free(&server->task);
	free(server->sandbox);
	free(server);
}

static void *server_main(void *argument)
{
	struct server *server = argument;
	struct keeper *keeper = server->keeper;

	while (server_connect(server) && server_step(server))
		;
	server_free(server);
	sem_post(&keeper->ended);
	return NULL;
}

/* Takes the descriptors, also if it fails. */
static int server_start(struct keeper *keeper, const char *sandbox, int listener, int inbox_memory,
			struct error *err)
{
	struct server *server = xalloc(sizeof(*server));
	pthread_attr_t attributes;
	pthread_t thread;

	server->keeper = keeper;
	server->sandbox = xstrdup(sandbox);
	server->listener = listener;
	server->inbox_memory = inbox_memory;
	server->cpu = -1;
	server->task.proc = keeper->proc;
	server->task.arena = &server->arena;

	int code = inbox_open(listener, inbox_memory, &server->inbox, err);

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	if (!code && (code = -pthread_create(&thread, &attributes, server_main, server)))
		error_set(err, code, "%s", strerror(-code));
	pthread_attr_destroy(&attributes);
	if (code)
		server_free(server);
	return code;
}

/* Gated calls depend on this process, so it outlives its terminal and is the last to be starved. */
static void keeper_protect(void)
{
	setsid();
	prctl(PR_SET_NAME, "cgw-keeper");
	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	setpriority(PRIO_PROCESS, 0, KEEPER_NICE);
	file_put(AT_FDCWD, "/proc/self/oom_score_adj", "-900");
	fd_limit_raise();
}

/* Starts a thread for each listener that comes; returns how many, once the channel is closed. */
static size_t keeper_accept(struct keeper *keeper)
{
	size_t started = 0;

	for (;;) {
		AUTO(buf_free) struct buf sandbox = { 0 };
		int fds[CONTROL_MAX_FDS];
		size_t count = 0;
		ssize_t len = socket_receive(KEEPER_CHANNEL_FD, &sandbox, fds, &count);
		struct error err = { "the keeper has too many open files" };
		int code = -EMFILE;

		if (len == -EINTR)
			continue;
		if (len <= 0)
			return started;
		if (count == 2)
			code = server_start(keeper, buf_str(&sandbox), fds[0], fds[1], &err);
		else if (count)
			close(fds[0]);
		if (code)
			log_line("cannot serve the gate of sandbox %s, whose calls will wait: %s",
				 buf_str(&sandbox), err.text);
		else
			started++;
	}
}

int keeper_main(const char *state)
{
	static struct keeper keeper;
	struct ucred sender;
	socklen_t len = sizeof(sender);

	if (getsockopt(KEEPER_CHANNEL_FD, SOL_SOCKET, SO_PEERCRED, &sender, &len) < 0 ||
	    sender.uid != geteuid()) {
		log_line("the keeper is started by the collector, which gives it a channel");
		return EXIT_FAILURE;
	}
	keeper.state = state;
	keeper.proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (keeper.proc < 0) {
		log_line("the keeper cannot open /proc: %s; mount it", strerror(errno));
		return EXIT_FAILURE;
	}
	sem_init(&keeper.ended, 0, 0);
	keeper_protect();
	for (size_t left = keeper_accept(&keeper); left; left--)
		TEMP_FAILURE_RETRY(sem_wait(&keeper.ended));
	return EXIT_SUCCESS;
}
