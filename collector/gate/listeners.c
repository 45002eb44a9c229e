#include "collector/gate/listeners.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "collector/settings.h"
#include "sandbox-hooks/keeper/keeper.h"
#include "sandbox-hooks/spawn.h"

#define KEEPER_RETRY (50 * NS_PER_MS)
#define KEEPER_PATIENCE_MS 2000

struct listener {
	char *sandbox_id;
	int fd, slot;
	ino_t key;
	bool handed; /* to a keeper that has not connected yet */
	int connections;
};

static void keeper_start(struct listeners *listeners)
{
	const char *argv[] = { "cgwarden", "keeper", "--state", listeners->state, NULL };
	AUTO(free) char *log = xprintf("%s/" COLLECTOR_LOG, listeners->state);
	/* The keeper outlives the collector, so it must not hold the collector's output open. */
	AUTO(close) int output = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return;
	pid = spawn_child(&(struct spawn){ .path = "/proc/self/exe",
					   .argv = argv,
					   .passed = ends[1],
					   .output = MAX(output, 0) });
	close(ends[1]);
	if (pid < 0) {
		log_line("cannot start the keeper: %s", strerror(-pid));
		close(ends[0]);
		return;
	}
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	listeners->keeper = pid;
	listeners->channel = ends[0];
}

static void listener_free(void *value)
{
	struct listener *listener = value;

	close(listener->fd);
	close(listener->slot);
	free(listener->sandbox_id);
	free(listener);
}

static bool has_tasks(const struct listener *listener)
{
	struct pollfd state = { .fd = listener->fd };

	return poll(&state, 1, 0) <= 0 || !(state.revents & (POLLHUP | POLLNVAL));
}

int64_t listeners_poll(struct listeners *listeners, int64_t now)
{
	if (!listeners->some_unserved)
		return 0;
	if (now < listeners->due)
		return listeners->due;
	listeners->some_unserved = false;
	TABLE_EACH(entry, &listeners->by_slot) {
		struct listener *listener = entry->value;

		if (listener->connections || listener->handed)
			continue;
		if (!has_tasks(listener)) {
			listener_free(table_remove(&listeners->by_slot, KEY(listener->key)));
			continue;
		}
		if (!listeners->keeper)
			keeper_start(listeners);
		listener->handed =
			listeners->keeper && !keeper_hand(listeners->channel, listener->sandbox_id,
							  listener->fd, listener->slot);
		listeners->some_unserved |= !listener->handed;
	}
	listeners->due = listeners->some_unserved ? now + KEEPER_RETRY : 0;
	return listeners->due;
}

static struct listener *listener_store(struct listeners *listeners, const char *sandbox_id, int fd,
				       int slot)
{
	struct stat info = { 0 };
	struct listener *listener;

	fstat(slot, &info);
	listener = table_get(&listeners->by_slot, KEY(info.st_ino));
	if (listener) {
		close(fd);
		close(slot);
		return listener;
	}
	listener = xalloc(sizeof(*listener));
	*listener = (struct listener){ xstrdup(sandbox_id), fd, slot, info.st_ino, false, 0 };
	table_put(&listeners->by_slot, KEY(listener->key), listener);
	return listener;
}

int listener_add(struct listeners *listeners, const char *sandbox_id, int given, struct error *err)
{
	AUTO(free) char *link = xprintf("/proc/self/fd/%d", given);
	AUTO(close) int fd = given;
	char name[32] = "";
	int slot;

	/* By its name, since even polling a file of the sender's choosing could block. */
	if (readlink(link, name, sizeof(name) - 1) < 0 || !streq(name, "anon_inode:seccomp notify"))
		return error_set(err, -EINVAL, "the descriptor is no seccomp listener");
	slot = keeper_slot_new();
	if (slot < 0)
		return error_set(err, slot, "cannot keep the seccomp listener: %s",
				 strerror(-slot));
	listener_store(listeners, sandbox_id, MOVE_FD(fd), slot);
	/* At once: the sender closes its copy, and ours alone would die with us. */
	listeners->some_unserved = true;
	listeners->due = 0;
	listeners_poll(listeners, clock_monotonic_ns());
	return 0;
}

struct listener *listener_kept(struct listeners *listeners, const char *sandbox_id, int fd,
			       int slot)
{
	struct listener *listener = listener_store(listeners, sandbox_id, fd, slot);

	listener->handed = false;
	listener->connections++;
	return listener;
}

void listener_released(struct listeners *listeners, struct listener *listener)
{
	listener->connections--;
	listeners->some_unserved = true;
}

void listeners_keeper_ended(struct listeners *listeners)
{
	TABLE_EACH(entry, &listeners->by_slot)
		((struct listener *)entry->value)->handed = false;
	close(listeners->channel);
	listeners->keeper = 0;
	listeners->some_unserved = true;
	listeners->due = clock_monotonic_ns() + KEEPER_RETRY;
}

void listeners_close(struct listeners *listeners)
{
	bool in_use = false;

	TABLE_EACH(entry, &listeners->by_slot)
		in_use = in_use || has_tasks(entry->value);
	table_free(&listeners->by_slot, listener_free);
	if (!listeners->keeper)
		return;
	close(listeners->channel);
	if (!in_use)
		child_await(listeners->keeper, KEEPER_PATIENCE_MS);
}
