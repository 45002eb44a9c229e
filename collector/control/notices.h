/* What the clients that are attached to a sandbox are told. */
#pragma once

#include "collector/control/client.h"

/* For struct sandboxes. context is a struct clients. */
void notices_send(void *context, const struct sandbox *sandbox, const struct notice *notice);
/* Tells a client that has just attached what it has missed. */
void notices_catch_up(struct client *client, const struct sandbox *sandbox);
