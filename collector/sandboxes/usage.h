/* What is counted rather than traced: a sandbox's usage, and the records that it lost. */
#pragma once

#include "collector/jobs.h"
#include "collector/sandboxes/sandbox.h"

/* A round of sampling. The files are read on the queue's thread, since there may be thousands. */
struct usage_round {
	struct job job;
	struct sandboxes *all;
	struct usage_sample *samples; /* NULL between rounds */
	size_t count;
};

/* What the sandbox has used so far will be in no record. */
void usage_reset(struct sandbox *sandbox);
/* Does nothing while the last round is under way. */
void usage_round_start(struct usage_round *round, struct sandboxes *all, struct jobs *jobs);
/* At once, for one that ends. */
void usage_sample_last(struct sandbox *sandbox);
void usage_report_lost(struct sandbox *sandbox);
