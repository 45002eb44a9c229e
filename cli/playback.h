/* What a replay prints: every record or, with --diff, those that changed; at once or in time. */
#pragma once

#include "cli/print.h"
#include "cli/scoring.h"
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
		     const struct old_decision *before);
/* Flushes and frees; returns the exit code. */
int playback_finish(struct playback *playback);
