/* What a replay prints: every record or, with --diff, those that changed; at once or in time. */
#pragma once

#include "analysis/scorer.h"
#include "cli/print.h"
#include "common/base/table.h"

struct playback {
	struct printer printer;
	bool diff;
	double speed; /* 0: as fast as it can */
	int64_t first_time, started; /* of the first record: its own, and on the monotonic clock */
	struct table diverged; /* the ids of sandboxes */
	uint64_t records, changed;
};

/* Reads --json, --diff and --speed. Returns the exit code, after saying why if it is not 0. */
int playback_init(struct playback *playback, const struct cli *cli);
void playback_record(struct playback *playback, const struct event *event,
		     const struct outcome *before);
/* Flushes and frees; returns the exit code. */
int playback_finish(struct playback *playback);

/* Whether the findings or the action differ. Risk alone does not count: it follows from those. */
bool outcome_changed(const struct outcome *before, const struct event *event);
/* What was done to the call or the sandbox; ACTION_NONE for an alert, and under observe. */
enum action intervention(enum action action, enum flag enforced);
