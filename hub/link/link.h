/*
 * The host's side of the hub (docs/hub-protocol.md). It runs in the service, on threads of its own:
 * one reports, and one waits for the hub's calls and policies. It stores nothing but its key, since
 * the hub keeps the cursor. Nothing in the collector waits for it.
 */
#pragma once

#include "common/protocol/config.h"
#include "journal/bundle.h"

struct hub_link;

/* Parses the "hub" section and reads the invitation. It connects to nothing, and writes nothing. */
int hub_link_new(const char *state, const struct config *config, struct hub_link **out,
		 struct error *err);
/* While the service is still root: reads the host's key, which it makes the first time. */
int hub_link_load_key(struct hub_link *link, struct error *err);
/* reduce is for the bundles that it sends. */
int hub_link_start(struct hub_link *link, checkpoint_reducer *reduce, struct error *err);
/*
 * Sends what the hub lacks and says that the host is stopping. It gives up after the first failure,
 * or once the hub has accepted nothing for patience_ns.
 */
void hub_link_drain(struct hub_link *link, int64_t patience_ns);
void hub_link_free(struct hub_link *link);
DEFINE_AUTO(struct hub_link *, hub_link_free)

/* Appends what a link on that state folder last said of itself, and returns whether it works. */
bool hub_link_status(const char *state, struct buf *text);
