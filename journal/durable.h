/*
 * What is known to be on disk. The head file names the newest seal that is, and so is written
 * only after a sync. The syncer does both on a thread, so that the collector's loop never waits.
 */
#pragma once

#include "common/base/thread.h"
#include "journal/seal.h"

struct head {
	pthread_mutex_t lock;
	int fd;
	const struct signing_key *key;
	struct seal seal;
};

#define HEAD_INIT ((struct head){ .lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1 })

/* seal is what the file holds, or with create, what it is to hold; NULL: the last one again. */
int head_open(struct head *head, const char *folder, const struct signing_key *key,
	      const struct seal *seal, bool create, struct error *err);
/* Does nothing for a seal that is older than the head. */
int head_advance(struct head *head, const struct seal *seal);
/* Declares, durably, that retention may remove the segments before oldest. */
int head_retire(struct head *head, int64_t oldest);
int64_t head_oldest(struct head *head);

struct sync_job {
	int fd; /* the segment */
	int64_t seq;
	bool new_name; /* its folder needs a sync too */
	struct seal seal; /* the newest in it; segment 0 if there is none */
};

struct syncer;

int syncer_new(const char *folder, struct head *head, struct syncer **out, struct error *err);
/* Finishes the job that is under way. */
void syncer_free(struct syncer *syncer);
/* On the thread; the job replaces one that still waits. Then syncer_fd() turns readable. */
void syncer_start(struct syncer *syncer, const struct sync_job *job);
/* Whether every job so far is done, and none has failed unnoticed. */
bool syncer_is_idle(struct syncer *syncer);
int syncer_fd(const struct syncer *syncer);
/* Clears the descriptor. Yields the durable seq, or how a job since the last call failed. */
int syncer_result(struct syncer *syncer, int64_t *seq);
/* On the caller's thread. */
int syncer_run(struct syncer *syncer, const struct sync_job *job);
