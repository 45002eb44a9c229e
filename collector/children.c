#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "collector/parts.h"
#include "sandbox-hooks/keeper/keeper.h"
#include "sandbox-hooks/spawn.h"

#define KEEPER_RETRY (50 * NS_PER_MS)
#define KEEPER_PATIENCE_MS 2000

struct listener {
	char *sandbox_id;
	int fd, slot;
	ino_t key;
	pid_t handed_to; /* until that keeper calls in */
	int connections;
};

/* The keeper outlives the collector, so it must not hold the collector's output open. */
static pid_t self_spawn(const struct collector *collector, const char *command, int channel)
{
	const char *config = channel ? NULL : collector->settings->config->path;
	const char *argv[] = { "cgwarden",
			       command,
			       "--state",
			       collector->options->state,
			       config ? "--config" : NULL,
			       config,
			       NULL };
	AUTO(free) char *log = xprintf("%s/" COLLECTOR_LOG, collector->options->state);
	AUTO(close)
	int output = channel ? open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
	pid_t pid = spawn_child(&(struct spawn){ .path = "/proc/self/exe",
						 .argv = argv,
						 .passed = channel,
						 .output = MAX(output, 0) });

	if (pid < 0)
		log_line("cannot start the %s: %s", command, strerror(-pid));
	return MAX(pid, 0);
}

static void keeper_start(struct collector *collector)
{
	struct children *children = &collector->children;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return;
	children->keeper = self_spawn(collector, "keeper", ends[1]);
	children->channel = ends[0];
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	close(ends[1]);
	if (!children->keeper)
		close(ends[0]);
}

static void listener_free(void *value)
{
	struct listener *listener = value;

	close(listener->fd);
	close(listener->slot);
	free(listener->sandbox_id);
	free(listener);
}

static bool listener_is_spent(const struct listener *listener)
{
	struct pollfd state = { .fd = listener->fd };

	return poll(&state, 1, 0) > 0 && state.revents & (POLLHUP | POLLNVAL);
}

static void listeners_hand(struct collector *collector, int64_t now)
{
	struct children *children = &collector->children;

	children->unhanded = false;
	TABLE_EACH(entry, &children->listeners) {
		struct listener *listener = entry->value;

		if (listener->connections || listener->handed_to)
			continue;
		if (listener_is_spent(listener)) {
			listener_free(table_remove(&children->listeners, KEY(listener->key)));
			continue;
		}
		if (!children->keeper)
			keeper_start(collector);
		if (children->keeper && !keeper_hand(children->channel, listener->sandbox_id,
						     listener->fd, listener->slot))
			listener->handed_to = children->keeper;
		else
			children->unhanded = true;
	}
	children->keeper_due = children->unhanded ? now + KEEPER_RETRY : 0;
}

static struct listener *listener_store(struct children *children, const char *sandbox_id, int fd,
				       int slot)
{
	struct stat info = { 0 };
	struct listener *listener;

	fstat(slot, &info);
	listener = table_get(&children->listeners, KEY(info.st_ino));
	if (listener) {
		close(fd);
		close(slot);
		return listener;
	}
	listener = xalloc(sizeof(*listener));
	*listener = (struct listener){ xstrdup(sandbox_id), fd, slot, info.st_ino, 0, 0 };
	table_put(&children->listeners, KEY(listener->key), listener);
	return listener;
}

int listener_add(struct collector *collector, const char *sandbox_id, int fd, struct error *err)
{
	int slot = keeper_slot_new();

	if (slot < 0) {
		close(fd);
		return error_set(err, slot, "cannot keep the seccomp listener: %s",
				 strerror(-slot));
	}
	listener_store(&collector->children, sandbox_id, fd, slot);
	listeners_hand(collector, clock_monotonic_ns());
	return 0;
}

struct listener *listener_kept(struct collector *collector, const char *sandbox_id, int fd,
			       int slot)
{
	struct listener *listener = listener_store(&collector->children, sandbox_id, fd, slot);

	listener->handed_to = 0;
	listener->connections++;
	return listener;
}

void listener_released(struct collector *collector, struct listener *listener)
{
	listener->connections--;
	collector->children.unhanded = true;
}

static void keeper_ended(struct children *children)
{
	TABLE_EACH(entry, &children->listeners)
		((struct listener *)entry->value)->handed_to = 0;
	close(children->channel);
	children->keeper = 0;
	children->unhanded = true;
	children->keeper_due = clock_monotonic_ns() + KEEPER_RETRY;
}

void children_reap(struct collector *collector)
{
	struct children *children = &collector->children;
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		if (pid == children->keeper)
			keeper_ended(children);
		else if (pid == collector->service.pid)
			service_reaped(&collector->service, status);
		else
			user_hooks_reaped(&collector->hooks, pid, status);
	}
}

int64_t children_poll(struct collector *collector, int64_t now)
{
	struct children *children = &collector->children;

	if (children->unhanded && now >= children->keeper_due)
		listeners_hand(collector, now);
	return children->unhanded ? children->keeper_due : 0;
}

void children_stop(struct collector *collector)
{
	struct children *children = &collector->children;
	bool in_use = false;

	TABLE_EACH(entry, &children->listeners)
		in_use = in_use || !listener_is_spent(entry->value);
	table_free(&children->listeners, listener_free);
	if (children->keeper)
		close(children->channel);
	if (children->keeper && !in_use)
		child_await(children->keeper, KEEPER_PATIENCE_MS);
	service_stop(&collector->service);
}
