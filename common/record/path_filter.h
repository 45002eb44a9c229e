/*
 * Says from a path alone which operations on a file the rules care about. It is derived from the
 * rules and run by the kernel and the keeper, and errs only towards caring.
 *
 * It is an automaton over symbol[byte], started in state 0 and fed a NUL, the path, and a NUL, so
 * that literals can be anchored. The marks of all visited states are gathered, and the result is
 * found | (unless & ~excluded), and if_long for a long path. A rename is looked up under both its
 * paths.
 */
#pragma once

#include "common/record/event.h"

#define PATH_FILTER_STATES 2048
#define PATH_FILTER_SYMBOLS 62 /* so that a state takes 128 bytes */

enum file_operation {
	FILE_READ,
	FILE_WRITE, /* an open for writing, or a creation */
	FILE_DELETE,
	FILE_RENAME,
	FILE_PLAIN_CHANGE, /* a truncation, a link, or a chmod to a mode below 01000 */
	FILE_SPECIAL_CHANGE, /* any other chmod, or a mknod */
	FILE_OPERATIONS,
};

/* Each level has a bit for each operation. */
enum filter_level {
	FILTER_HOLDS, /* the call must wait for a verdict */
	FILTER_NOTICES, /* it can bring a finding, or bear on a later call's (lease.h) */
	FILTER_LEVELS,
};

#define FILTER_BIT(level, operation) (1U << ((level)*FILE_OPERATIONS + (operation)))
/* Fed an exec's arguments, the filter finds this if they have text that some rule looks for. */
#define FILTER_ARGUMENTS FILTER_BIT(FILTER_LEVELS, 0)
#define FILTER_BITS (FILTER_LEVELS * FILE_OPERATIONS + 1)

struct path_filter {
	uint8_t symbol[256];
	struct filter_state {
		uint16_t found, excluded; /* its marks */
		uint16_t next[PATH_FILTER_SYMBOLS];
	} states[PATH_FILTER_STATES];
	uint32_t unless;
	uint16_t if_long, long_bytes; /* bits for a path of so many bytes or more */
};

/* The bits of all operations in a mask of gate classes. */
unsigned int filter_bits_of_classes(enum filter_level level, unsigned int classes);
/* The bit of a call on a file. */
unsigned int filter_bit_of_call(enum filter_level level, const struct event *call);
/* Runs the filter on a path as the kernel does. */
unsigned int path_filter_run(const struct path_filter *filter, const char *path);
/* The same for all the names that a call has. */
unsigned int path_filter_run_call(const struct path_filter *filter, const struct event *call);
/* What the literals alone find in some bytes, wherever those may stand. */
unsigned int path_filter_find(const struct path_filter *filter, const void *bytes, size_t len);
