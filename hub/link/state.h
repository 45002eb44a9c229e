/* What the parts of the link share. */
#pragma once

#include "common/base/lock.h"
#include "common/base/thread.h"
#include "dashboards/console/relay.h"
#include "hub/link/client.h"
#include "journal/bundle.h"

/* In the state folder. The service may write only where the sinks keep their cursors. */
#define LINK_FOLDER "exporters"
#define LINK_STATUS_FILE LINK_FOLDER "/hub.status"
#define LINK_STATUS_GOOD "connected as "

struct hub_link {
	char *state;
	const char *name, *invite;
	struct signing_key key;
	struct console *console; /* answers the hub's calls, and describes what is open */
	checkpoint_reducer *reduce;

	/*
	 * The hub is read from the journal as a sink is, and reached as one is. There are two,
	 * since reports go on for a moment after calls have stopped.
	 */
	struct sink reports, calls;
	struct hub_client model; /* never connected itself */
	pthread_t reporter, poller;
	bool has_reporter, has_poller;

	atomic_bool enrolled; /* labels is set, and does not change again */
	struct buf labels;
	atomic_bool report_wanted; /* though the journal has nothing new */
	atomic_bool draining, drained;
	atomic_long accepted; /* reports and bundles */

	pthread_mutex_t lock; /* of the rest */
	int64_t policy; /* the serial in force */
	int64_t refused; /* the serial of the last policy that the collector would not take */
	struct error refusal;
};
