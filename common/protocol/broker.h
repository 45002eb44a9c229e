/*
 * The file broker lets the service use a few of root's files after it has become a user of its own.
 *
 * While the service is still root and reads its configuration, each part names the files that it
 * will need. The service then forks the broker, which stays root but gives up its capabilities.
 * The service cannot send it a path: each permitted step has a channel of its own, and a request is
 * one byte with no meaning.
 *
 * In any other process nothing is collected and no broker runs, so each step is done on the spot.
 */
#pragma once

#include <sys/types.h>

#include "common/base/buf.h"

#define BROKER_COPY_MAX (16 << 20)

/* Opens path in one particular way, and returns the descriptor or a negative errno. */
typedef int broker_step(const char *path, int64_t option);

/* While configuring: says that broker_open() will be called with exactly these arguments. */
void broker_permit(broker_step *step, const char *path, int64_t option);
/* Returns what the step returns; -EPERM in the service for one that was not permitted. */
int broker_open(broker_step *step, const char *path, int64_t option);
/* The plainest step: the option is the flags of open(), and a new file is its owner's alone. */
int broker_step_open(const char *path, int64_t flags);

/* The same pair for a file that is read whole, as with file_read(), and anew each time. */
void broker_permit_read(const char *path, size_t max);
int broker_read(const char *path, size_t max, struct buf *out);

/*
 * For libraries that open a file by name, as with TLS keys. Returns a name under which the service
 * can still read the file: that of a copy in memory, made at the first call, which must come while
 * configuring. Returns path itself in other processes, and for what is not a readable plain file.
 */
const char *broker_readable(const char *path);

struct broker_duties {
	int (*drop_capabilities)(void); /* before any step; nonzero ends the broker */
	void (*repeat)(void *context); /* every two seconds */
	void *context;
};

/* The rest is for the service, which calls the first two before it has any thread. */
void broker_collect(void);
/*
 * Forks the broker and returns its pid. The broker ends with the service. It also ends, with status
 * 0, when a file that was copied has been renewed: the service should then start again.
 */
pid_t broker_start(const struct broker_duties *duties, struct error *err);
/* Ends the broker, and waits for it unless it has been reaped. */
void broker_stop(void);
