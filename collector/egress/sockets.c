#include "collector/egress/sockets.h"

#include <dirent.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "collector/cpu.h"
#include "common/base/lock.h"
#include "common/base/text.h"
#include "common/base/thread.h"
#include "common/linux/cgroup.h"

#define WORKERS_MAX 8
#define TASKS_MAX 4096 /* that wait for a thread; more are dropped */
#define SEARCH_MAX 65536 /* descriptors that one search looks at */
#define IP6_HEADER_BYTES 40
#define UDP_HEADER_BYTES 8

struct task {
	struct task *next;
	enum socket_action action;
	char *cgroup;
	struct connection connection;
	struct address to;
	struct buf packets;
};

struct socket_workers {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct task *first, *last;
	size_t waiting, threads, idle;
	bool ending;
};

/* The socket, if that process has it under that number. */
static int socket_borrow(pid_t pid, int number, uint64_t cookie)
{
	AUTO(close) int process = (int)syscall(SYS_pidfd_open, pid, 0);
	AUTO(close) int fd = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, number, 0);
	socklen_t size = sizeof(cookie);
	uint64_t found;

	if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_COOKIE, &found, &size) < 0 || found != cookie)
		return -1;
	return MOVE_FD(fd);
}

struct search {
	const struct connection *connection;
	int fd, left;
};

static void search_process(pid_t pid, void *context)
{
	struct search *search = context;

	if (search->fd >= 0 || search->left <= 0)
		return;
	AUTO(free) char *path = xprintf("/proc/%d/fd", pid);
	AUTO(free) char *wanted = xprintf("socket:[%llu]", search->connection->inode);
	DIR *folder = opendir(path);

	if (!folder)
		return;
	for (struct dirent *entry;
	     search->fd < 0 && search->left-- > 0 && (entry = readdir(folder));) {
		char link[64] = "";
		int64_t number;

		if (readlinkat(dirfd(folder), entry->d_name, link, sizeof(link) - 1) > 0 &&
		    streq(link, wanted) && !int_parse(entry->d_name, &number))
			search->fd = socket_borrow(pid, (int)number, search->connection->cookie);
	}
	closedir(folder);
}

/* It is usually where it was at its connect, but a shell moves it, and a child inherits it. */
static int socket_find(const struct task *task)
{
	const struct connection *connection = &task->connection;
	struct search search = {
		.connection = connection,
		.fd = socket_borrow((pid_t)connection->pid, connection->fd, connection->cookie),
		.left = SEARCH_MAX,
	};

	search_process((pid_t)connection->pid, &search);
	if (search.fd < 0) {
		AUTO(close) int cgroup = cgroup_open(task->cgroup);

		if (cgroup >= 0)
			cgroup_each_task(cgroup, false, search_process, &search);
	}
	return search.fd;
}

static int option_get(int fd, int level, int name)
{
	int value = 0;

	getsockopt(fd, level, name, &value, &(socklen_t){ sizeof(value) });
	return value;
}

/* Clearing the cork sends what waits, and changes nothing on a socket that has none. */
static void socket_push(int fd)
{
	int corked = option_get(fd, IPPROTO_TCP, TCP_CORK);

	setsockopt(fd, IPPROTO_TCP, corked ? TCP_NODELAY : TCP_CORK, &corked, sizeof(corked));
}

static void socket_abort(int fd)
{
	/* Some kernels refuse this while a thread waits on the socket. A shutdown wakes that. */
	if (connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr)) < 0)
		shutdown(fd, SHUT_RDWR);
}

/* Sends what the sandbox had given to its socket, which is the packet less the kernel's headers. */
static void packet_resend(int fd, const struct task *task, const uint8_t *packet, size_t len)
{
	const struct address *to = &task->to;
	struct sockaddr_in ip4 = { .sin_family = AF_INET, .sin_port = htons(to->port) };
	struct sockaddr_in6 ip6 = { .sin6_family = AF_INET6, .sin6_port = htons(to->port) };
	bool is_ip4 = to->family == AF_INET;
	size_t headers = is_ip4 ? (packet[0] & 0xf) * 4U : IP6_HEADER_BYTES;

	memcpy(&ip4.sin_addr, to->ip + 12, sizeof(ip4.sin_addr));
	memcpy(&ip6.sin6_addr, to->ip, sizeof(ip6.sin6_addr));
	if (to->protocol == IPPROTO_UDP || to->protocol == IPPROTO_UDPLITE)
		headers += UDP_HEADER_BYTES;
	if (to->protocol == IPPROTO_RAW) {
		ip6.sin6_port = 0; /* to a raw socket it would be a protocol */
		if (is_ip4 ? option_get(fd, IPPROTO_IP, IP_HDRINCL) :
			     option_get(fd, IPPROTO_IPV6, IPV6_HDRINCL))
			headers = 0;
	}
	if (headers <= len)
		sendto(fd, packet + headers, len - headers, MSG_DONTWAIT | MSG_NOSIGNAL,
		       is_ip4 ? (void *)&ip4 : (void *)&ip6, is_ip4 ? sizeof(ip4) : sizeof(ip6));
}

static void task_run(const struct task *task)
{
	struct cursor packets = cursor_over(task->packets.data, task->packets.len);
	AUTO(close) int fd = socket_find(task);

	if (fd < 0) {
		log_debug("the socket of process %u in %s cannot be found", task->connection.pid,
			  task->cgroup);
		return;
	}
	if (task->action == SOCKET_PUSH)
		socket_push(fd);
	else if (task->action == SOCKET_ABORT)
		socket_abort(fd);
	while (cursor_left(&packets)) {
		size_t len = 0;
		const uint8_t *packet = cursor_blob(&packets, &len);

		if (len)
			packet_resend(fd, task, packet, len);
	}
}

static void task_free(struct task *task)
{
	buf_free(&task->packets);
	free(task->cgroup);
	free(task);
}

/* Waits for the next task. NULL once the collector is ending and none is left. */
static struct task *task_take(struct socket_workers *workers)
{
	LOCK(&workers->lock);

	workers->idle++;
	while (!workers->first && !workers->ending)
		pthread_cond_wait(&workers->wake, &workers->lock);
	workers->idle--;

	struct task *task = workers->first;

	if (task) {
		workers->first = task->next;
		workers->waiting--;
	}
	return task;
}

/* The loop counts as one of the threads here. */
static void workers_leave(struct socket_workers *workers)
{
	pthread_mutex_lock(&workers->lock);
	workers->ending = true;
	pthread_cond_broadcast(&workers->wake);

	bool is_last = !--workers->threads;

	pthread_mutex_unlock(&workers->lock);
	if (is_last)
		free(workers);
}

static void *worker_run(void *context)
{
	/* A connection waits for this, as a gated call does for the loop. */
	cpu_raise_priority();
	for (struct task *task; (task = task_take(context)); task_free(task))
		task_run(task);
	workers_leave(context);
	return NULL;
}

struct socket_workers *socket_workers_new(void)
{
	struct socket_workers *workers = xalloc(sizeof(*workers));

	pthread_mutex_init(&workers->lock, NULL);
	pthread_cond_init(&workers->wake, NULL);
	workers->threads = 1;
	return workers;
}

void socket_workers_free(struct socket_workers *workers)
{
	workers_leave(workers);
}

/* Returns false if the task cannot be done. */
static bool task_queue(struct socket_workers *workers, struct task *task)
{
	LOCK(&workers->lock);
	pthread_t thread;

	if (workers->waiting >= workers->idle && workers->threads <= WORKERS_MAX &&
	    !thread_start(&thread, worker_run, workers)) {
		pthread_detach(thread);
		workers->threads++;
	}
	if (workers->threads == 1 || workers->waiting == TASKS_MAX)
		return false;
	if (workers->first)
		workers->last->next = task;
	else
		workers->first = task;
	workers->last = task;
	workers->waiting++;
	return true;
}

void socket_act(struct socket_workers *workers, enum socket_action action, const char *cgroup,
		const struct connection *connection, const struct address *to, struct buf *packets)
{
	/* Nobody has a descriptor of a socket that has been closed. */
	if (!connection->inode)
		return;

	struct task *task = xalloc(sizeof(*task));

	task->action = action;
	task->cgroup = xstrdup(cgroup);
	task->connection = *connection;
	if (packets) {
		task->to = *to;
		task->packets = *packets;
		*packets = (struct buf){ 0 };
	}
	if (task_queue(workers, task))
		pthread_cond_signal(&workers->wake);
	else
		task_free(task);
}
