#include "snapshots/worker.h"

#include <signal.h>
#include <sys/socket.h>

#include "snapshots/cipher.h"
#include "snapshots/job.h"

#define CHANNEL_FD 3
#define JOB_FDS 2 /* for reports, and perhaps the client's */

/* Returns the message's length, or 0 at the end. */
static size_t job_receive(char *message, int fds[JOB_FDS])
{
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(JOB_FDS * sizeof(int))];
	} control;
	struct iovec data = { message, SNAPSHOT_MESSAGE_MAX };
	struct msghdr header = { .msg_iov = &data,
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(CHANNEL_FD, &header, MSG_CMSG_CLOEXEC));
	const struct cmsghdr *passed = got > 0 ? CMSG_FIRSTHDR(&header) : NULL;

	fds[0] = fds[1] = -1;
	if (passed)
		memcpy(fds, CMSG_DATA(passed),
		       MIN(passed->cmsg_len - CMSG_LEN(0), JOB_FDS * sizeof(int)));
	return MAX(got, 0);
}

static int job_main(const char *state, const char *message, size_t len, const int fds[JOB_FDS])
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct codec codec = { .in = cursor_over(message, len), .arena = &arena };
	struct snapshot_job job = { 0 };

	close(CHANNEL_FD);
	snapshot_job_codec(&codec, &job);
	if (codec.in.bad)
		return EXIT_FAILURE;
	job_run(state, &job, fds[1], fds[0]);
	return EXIT_SUCCESS;
}

int snapshot_worker_main(const char *state)
{
	AUTO(free) char *message = xalloc(SNAPSHOT_MESSAGE_MAX);
	int fds[JOB_FDS];

	signal(SIGCHLD, SIG_IGN); /* the collector learns of a job's end from its socket */
	cipher_preload();
	for (size_t len; (len = job_receive(message, fds));) {
		pid_t pid = fork();

		if (!pid)
			return job_main(state, message, len, fds);
		if (pid < 0)
			log_line("cannot start a snapshot job: %s", strerror(errno));
		close_auto(&fds[0]);
		close_auto(&fds[1]);
	}
	return EXIT_SUCCESS;
}
