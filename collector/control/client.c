#include "collector/control/client.h"

#define UNSENT_MAX (64 << 20)
#define MEMBER_UNSENT_MAX (16 << 20)
#define BUFFER_KEPT (16 << 10)

struct client *client_add(struct clients *all, int fd, const struct caller *caller)
{
	struct client *client = xalloc(sizeof(*client));

	*client = (struct client){ .all = all, .fd = fd, .caller = *caller, .refusals_fd = -1 };
	table_put(&all->by_fd, KEY(client->fd), client);
	loop_watch(all->loop, fd, EPOLLIN, all->ready, client);
	return client;
}

void client_close_descriptors(struct client *client)
{
	while (client->fd_count)
		close_auto(&client->fds[--client->fd_count]);
}

void client_free(struct client *client)
{
	table_remove(&client->all->by_fd, KEY(client->fd));
	loop_forget(client->all->loop, client->fd);
	client_close_descriptors(client);
	close_auto(&client->refusals_fd);
	close_auto(&client->caller.pidfd);
	/* The end of the process closes that of a client that lingers. */
	if (!client->lingers)
		close(client->fd);
	buf_free(&client->in);
	buf_free(&client->out);
	free(client);
}

void client_kill(struct client *client)
{
	/* server_poll() repeats while anything has changed, and visits a dead client until its job
	 * ends. */
	if (client->dead)
		return;
	client->dead = client->all->changed = true;
	loop_forget(client->all->loop, client->fd);
}

static void buffer_advance(struct buf *buf, size_t len)
{
	buf_drop(buf, len);
	if (!buf->len && buf->cap > BUFFER_KEPT)
		buf_free(buf);
}

void client_consume(struct client *client, size_t len)
{
	buffer_advance(&client->in, len);
}

void client_flush(struct client *client)
{
	size_t most = client->caller.role & (SENDER_ROOT | SENDER_SERVICE) ? UNSENT_MAX :
									     MEMBER_UNSENT_MAX;
	struct buf *out = &client->out;
	ssize_t sent;

	if (client->dead)
		return;
	sent = send(client->fd, buf_str(out) + client->sent, out->len - client->sent, MSG_NOSIGNAL);
	if ((sent < 0 && errno != EAGAIN && errno != EINTR) || out->len - client->sent > most) {
		client_kill(client);
		return;
	}
	/* What is left is moved to the front only now and then, or a long reply would take ages. */
	client->sent += MAX(sent, 0);
	if (client->sent > out->len / 2) {
		buffer_advance(out, client->sent);
		client->sent = 0;
	}
	loop_watch(client->all->loop, client->fd, out->len ? EPOLLIN | EPOLLOUT : EPOLLIN,
		   client->all->ready, client);
}

void client_send(struct client *client, const struct buf *message)
{
	buf_add(&client->out, message->data, message->len);
	buf_add_char(&client->out, '\n');
	client_flush(client);
}
