/*
 * Removes the oldest segments by size and age, on a thread of its own. Sandboxes with
 * interventions are saved as bundles first, and every removal becomes a notice.
 */
#pragma once

#include <stdatomic.h>

#include "journal/bundle.h"
#include "journal/durable.h"
#include "journal/outbox.h"
#include "journal/settings.h"

struct retention {
	const char *folder;
	char *bundles; /* their folder */
	const struct journal_settings *settings;
	struct head *head;
	struct outbox *outbox;
	checkpoint_reducer *reduce;

	int64_t due; /* on the monotonic clock */
	int64_t open_segment; /* it and those after it stay */
	pthread_t thread;
	bool running;
	atomic_bool finished;
};

/* Starts a pass if one is due and none is under way. */
void retention_poll(struct retention *retention, int64_t open_segment);
void retention_wait(struct retention *retention);
