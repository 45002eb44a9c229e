#include "collector/control/snapshot_orders.h"

#include "collector/sandboxes/snapshots.h"

int order_snapshot_job(struct operation *operation)
{
	struct client *client = operation->client;
	struct snapshot_job job;
	socklen_t size = sizeof(int);
	int domain = 0;

	if (snapshot_job_from_message(&operation->message, &job, &operation->err))
		return -EINVAL;
	/* The worker writes to it as root, which some files would take as root's own wish. */
	if (getsockopt(client->fds[0], SOL_SOCKET, SO_DOMAIN, &domain, &size) || domain != AF_UNIX)
		return error_set(&operation->err, -EINVAL, "the descriptor must be a Unix socket");
	job.caller = client->caller.role == SENDER_MEMBER ? client->caller.ids.uid : 0;
	job.by = operation->by;
	return snapshots_request(operation->sandboxes, operation->sandbox, &job,
				 MOVE_FD(client->fds[0]), &operation->err);
}
