/* One connection to the hub, for one thread. Every message is signed with the host's key. */
#pragma once

#include "common/base/json.h"
#include "common/base/signing.h"
#include "exporters/endpoint.h"

#define HUB_BODY_MAX (16 << 20) /* of a result, a bundle, and anything that the hub replies */

struct hub_client {
	struct endpoint endpoint; /* its sink says when to stop */
	const struct signing_key *key;
	struct buf reply;
};

/* Another connection like that one, which stops when this sink does. */
struct hub_client hub_client_like(const struct hub_client *model, struct sink *sink);
void hub_client_close(struct hub_client *client);

/*
 * Posts to /link/v1/NAME, and leaves the reply's text in the client. If reply is given, it must be
 * a JSON object. -ENOKEY means that the hub does not know the host, -EMSGSIZE that the body is too
 * large, and -EINVAL any other refusal. After -EIO the hub may or may not have taken the message.
 */
int hub_post(struct hub_client *client, const char *name, const struct buf *body, cJSON **reply,
	     struct error *err);

/* The pauses between the tries of something that keeps failing. It starts out zeroed. */
struct backoff {
	int failures;
};

/* False if the sink is stopped meanwhile. */
bool backoff_wait(struct backoff *backoff, const struct sink *sink);
