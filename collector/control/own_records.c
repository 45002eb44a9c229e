#include "collector/control/own_records.h"

#include <sys/stat.h>
#include <sys/syscall.h>

#include "collector/control/caller.h"
#include "sandbox-hooks/spawn.h"

#define READERS_PER_MEMBER 4

/* A reader outlives the connection that asked for it, so they are counted here. */
static struct reader_slot {
	uid_t uid;
	int pidfd;
} *readers;
static size_t reader_count;

/* Forgets the readers that have ended, and counts the rest of that user's. */
static size_t readers_count(uid_t uid)
{
	size_t kept = 0, count = 0;

	for (size_t i = 0; i < reader_count; i++) {
		if (!pidfd_is_alive(readers[i].pidfd)) {
			close(readers[i].pidfd);
			continue;
		}
		count += readers[i].uid == uid;
		readers[kept++] = readers[i];
	}
	reader_count = kept;
	return count;
}

int own_records_start(struct operation *operation)
{
	const char *sandbox = operation->message.sandbox;
	uid_t uid = operation->client->caller.ids.uid;
	const char *argv[] = { "cgwarden",
			       "own-records",
			       "--state",
			       operation->sandboxes->options->state,
			       arena_printf(&operation->arena, "--uid=%u", uid),
			       sandbox ? arena_printf(&operation->arena, "--sandbox=%s", sandbox) :
					 NULL,
			       NULL };
	int output = operation->client->fds[0], pidfd;
	struct stat status;
	pid_t pid;

	/* Some files check the rights of whoever writes to them, and the reader is root. */
	if (fstat(output, &status) || !S_ISFIFO(status.st_mode))
		return error_set(&operation->err, -EINVAL, "records are sent only into a pipe");
	if (readers_count(uid) >= READERS_PER_MEMBER)
		return error_set(&operation->err, -EBUSY,
				 "you are reading records %d times already; let one of those end",
				 READERS_PER_MEMBER);
	pid = spawn_child(
		&(struct spawn){ .path = "/proc/self/exe", .argv = argv, .output = output });
	if (pid < 0)
		return error_set(&operation->err, pid, "cannot start a reader: %s", strerror(-pid));
	pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (pidfd < 0) {
		kill(pid, SIGKILL);
		return error_set(&operation->err, -EMFILE, "the collector is out of descriptors");
	}
	readers = xresize(readers, reader_count + 1, sizeof(*readers));
	readers[reader_count++] = (struct reader_slot){ uid, pidfd };
	return 0;
}
