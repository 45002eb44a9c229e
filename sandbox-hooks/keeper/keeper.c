#include "sandbox-hooks/keeper/keeper.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/base/file.h"
#include "sandbox-hooks/keeper/call.h"
#include "sandbox-hooks/keeper/filter.h"

#define ERESTARTNOINTR 513
#define SLOT_SIZE 4096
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

/* One listener, and all that its thread needs. */
struct post {
	struct keeper *keeper;
	char *sandbox;
	int listener, slot_fd;
	struct seccomp_notif *slot; /* the call in hand; zero between calls */
	struct control *control; /* NULL while there is no collector */
	unsigned int classes; /* those to ask about: none if the sandbox is not watched */
	int64_t answered; /* when the last call was */
	bool in_burst; /* the call in hand came soon after it */
	struct buf frame;
	struct arena arena;
	struct task task;
};

int keeper_slot_new(void)
{
	AUTO(close) int fd = memfd_create("cgwarden-slot", MFD_CLOEXEC);

	if (fd < 0 || ftruncate(fd, SLOT_SIZE) < 0)
		return -errno;
	return MOVE_FD(fd);
}

int keeper_hand(int channel, const char *sandbox_id, int listener, int slot)
{
	const int fds[] = { listener, slot };

	return socket_send(channel, sandbox_id, strlen(sandbox_id), fds, ARRAY_SIZE(fds));
}

static void post_disconnect(struct post *post)
{
	control_close(MOVE(post->control));
}

static int post_introduce(struct post *post)
{
	const int fds[] = { post->listener, post->slot_fd };
	AUTO(control_close) struct control *control = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	const cJSON *classes;
	int err;

	json_open(&request, NULL);
	json_str(&request, "op", "keep");
	json_str(&request, "sandbox", post->sandbox);
	json_close(&request);
	if (control_connect(post->keeper->state, &control, NULL) ||
	    control_send(control, request.data, fds, ARRAY_SIZE(fds), NULL) ||
	    control_receive(control, -1, &reply, NULL))
		return -ECONNREFUSED;
	err = control_check(reply, NULL);
	if (err)
		return err;
	classes = json_get(reply, "seccomp");
	post->classes = classes ? classes_from_json(classes) : ~0U;
	post->control = MOVE(control);
	return 0;
}

/* Waits for a collector, and gated calls wait with it. False once the listener has no task left. */
static bool post_connect(struct post *post)
{
	struct pollfd listener = { .fd = post->listener };

	for (int wait_ms = RETRY_FIRST_MS; !post->control && post_introduce(post);
	     wait_ms = MIN(wait_ms * 2, RETRY_LAST_MS))
		if (poll(&listener, 1, wait_ms) > 0)
			return false;
	return true;
}

static bool post_call_waits(const struct post *post)
{
	return ioctl(post->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &post->slot->id) == 0;
}

static void post_frame(struct post *post, const struct call *call)
{
	struct gate_ask ask = { .cpu = sched_getcpu(),
				.next_us = post->in_burst ? SOON_US : 0,
				.exec = call->exec };

	buf_truncate(&post->frame, 0);
	buf_add(&post->frame, &ask, sizeof(ask));
	event_pack(&post->frame, &call->event);
	ask.size = post->frame.len - sizeof(ask);
	memcpy(post->frame.data, &ask, sizeof(ask));
}

/* The caller's CPU is ours meanwhile, and would be slow to wake if we let it go idle. */
static bool verdict_receive(int fd, uint8_t *verdict)
{
	int64_t patience = clock_monotonic_ns() + SOON_US * 1000LL;
	ssize_t got;

	while ((got = recv(fd, verdict, 1, MSG_DONTWAIT)) < 0 && errno == EAGAIN)
		if (clock_monotonic_ns() > patience)
			poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, -1);
	return got == 1;
}

/* Returns the call's fate: zero to go on, or the error that it ends with. */
static int post_ask(struct post *post, const struct call *call)
{
	uint8_t verdict;

	post_frame(post, call);
	/* If the call still waits, what was read about its thread id was read about its thread. */
	while (post_connect(post) && post_call_waits(post)) {
		if (socket_send(post->control->fd, post->frame.data, post->frame.len, NULL, 0) ||
		    !verdict_receive(post->control->fd, &verdict)) {
			post_disconnect(post);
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
static int post_ask_reversed(struct post *post, const struct call *call)
{
	struct call reversed = *call;

	reversed.event.file.path = call->event.file.from;
	reversed.event.file.from = call->event.file.path;
	reversed.given = NULL;
	call_describe_names(&reversed);
	return post_ask(post, &reversed);
}

static int post_judge(struct post *post)
{
	struct call call;
	int err;

	if (!post->classes)
		return 0;
	post->in_burst = clock_monotonic_ns() - post->answered < SOON_US * 1000LL;
	arena_reset(&post->arena);
	task_begin(&post->task, (pid_t)post->slot->pid);
	err = call_describe(&post->task, &post->slot->data, &call);
	if (err || !(call.classes & post->classes))
		return err;
	err = call.exchange ? post_ask_reversed(post, &call) : 0;
	return err ? err : post_ask(post, &call);
}

static void post_answer(struct post *post)
{
	struct seccomp_notif_resp response = { .id = post->slot->id, .error = post_judge(post) };

	if (!response.error)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	post->answered = clock_monotonic_ns();
	/* This fails only if the thread was interrupted: it is dead, or will ask again. */
	TEMP_FAILURE_RETRY(ioctl(post->listener, SECCOMP_IOCTL_NOTIF_SEND, &response));
}

/* False once the listener has no task left. */
static bool post_serve_one(struct post *post)
{
	struct pollfd fds[] = {
		{ .fd = post->listener, .events = POLLIN },
		{ .fd = post->control ? post->control->fd : -1, .events = POLLIN },
	};

	if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
		return true;
	if (fds[0].revents & POLLIN) {
		memset(post->slot, 0, sizeof(*post->slot));
		if (ioctl(post->listener, SECCOMP_IOCTL_NOTIF_RECV, post->slot) == 0)
			post_answer(post);
	} else if (fds[0].revents & (POLLHUP | POLLNVAL)) {
		return false;
	} else if (fds[1].revents) {
		/* The next collector needs its copy of the listener, even if no call comes. */
		post_disconnect(post);
	}
	return true;
}

static void post_free(struct post *post)
{
	post_disconnect(post);
	if (post->slot != MAP_FAILED)
		munmap(post->slot, SLOT_SIZE);
	close(post->listener);
	close(post->slot_fd);
	buf_free(&post->frame);
	arena_free(&post->arena);
	task_free(&post->task);
	free(post->sandbox);
	free(post);
}

static void *post_serve(void *argument)
{
	struct post *post = argument;
	struct keeper *keeper = post->keeper;

	filter_hand_over_cpu(post->listener);
	if (post_connect(post) && post->slot->pid && post_call_waits(post))
		post_answer(post);
	while (post_connect(post) && post_serve_one(post))
		;
	post_free(post);
	sem_post(&keeper->ended);
	return NULL;
}

static int post_start(struct keeper *keeper, const char *sandbox, int listener, int slot_fd)
{
	struct post *post = xalloc(sizeof(*post));
	pthread_attr_t attributes;
	pthread_t thread;
	int err;

	post->keeper = keeper;
	post->sandbox = xstrdup(sandbox);
	post->listener = listener;
	post->slot_fd = slot_fd;
	post->task.proc = keeper->proc;
	post->task.arena = &post->arena;
	post->slot = mmap(NULL, SLOT_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, slot_fd, 0);

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	err = post->slot == MAP_FAILED ? ENOMEM :
					 pthread_create(&thread, &attributes, post_serve, post);
	pthread_attr_destroy(&attributes);
	if (err)
		post_free(post);
	return -err;
}

/* Sandboxes hang on this process: it outlives its terminal and is the last to be starved. */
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
		int err = -EMFILE;

		if (len == -EINTR)
			continue;
		if (len <= 0)
			return started;
		if (count == 2)
			err = post_start(keeper, buf_str(&sandbox), fds[0], fds[1]);
		else if (count)
			close(fds[0]);
		if (err)
			log_line("cannot serve the gate of sandbox %s, whose calls will wait: %s",
				 buf_str(&sandbox), strerror(-err));
		else
			started++;
	}
}

int keeper_main(const char *state)
{
	static struct keeper keeper;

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
