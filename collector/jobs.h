/*
 * Work that may take long or block, done for the loop by a thread of ordinary priority. A queue
 * runs one job at a time, in order, so the steps of two of its jobs never overlap.
 */
#pragma once

#include "collector/loop.h"
#include "common/base/thread.h"

/* Each step may be NULL. */
struct job {
	void (*begin)(void *context); /* in the loop, when its turn has come */
	void (*work)(void *context); /* on the thread; it may touch only what is the job's own */
	void (*done)(void *context); /* in the loop; it may free the job */
	void *context;
	bool abandoned; /* the collector is ending: done() should only tidy up */
	struct job *next;
};

struct jobs {
	struct job *first, *last;
	bool running; /* the first */
	bool has_thread;
	pthread_t thread;
	int start_fd, done_fd;
};

int jobs_init(struct jobs *jobs, struct loop *loop);
void jobs_add(struct jobs *jobs, struct job *job);
/* Begins the next job, if none is running. */
void jobs_poll(struct jobs *jobs);
/* Waits for the running job, and abandons it and the others. */
void jobs_free(struct jobs *jobs);
