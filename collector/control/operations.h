/* The handlers of control requests, which operations.c dispatches from its table. */
#pragma once

#include "collector/parts.h"

/* One request being served. A handler appends members to reply, or fails and fills err. */
struct operation {
	struct collector *collector;
	struct client *client;
	const cJSON *request;
	struct sandbox *sandbox; /* for the operations that name one */
	const char *by;
	struct buf *reply;
	struct error *err;
};

static inline const char *operation_text(const struct operation *operation, const char *key)
{
	return json_get_str(operation->request, key);
}

/* Whether the caller may see and manage it. */
static inline bool operation_owns(const struct operation *operation, const struct sandbox *sandbox)
{
	return operation->client->peer.uid == 0 || operation->client->peer.uid == sandbox->owner;
}

/* operations_enrol.c */
int operation_create(struct operation *operation);
int operation_watch(struct operation *operation);
int operation_unwatch(struct operation *operation);
int operation_container(struct operation *operation);
int operation_listener(struct operation *operation);
int operation_keep(struct operation *operation);
int operation_attach(struct operation *operation);
int operation_finish(struct operation *operation);
int operation_set(struct operation *operation);
