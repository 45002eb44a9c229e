/*
 * Says from a path alone which operations on a file need a verdict. It is derived from the rules
 * and run by the lsm gate in the kernel, and errs only towards asking.
 *
 * It is an automaton over symbol[byte], started in state 0 and fed a NUL, the path, and a NUL, so
 * that literals can be anchored. The ask and pass masks of all visited states are gathered; the
 * operations to ask about are ask | (unless & ~pass). A rename is looked up under both its paths.
 */
#pragma once

#include "common/record/event.h"

#define PATH_FILTER_STATES 2048
#define PATH_FILTER_SYMBOLS 64

/*
 * The bits of the masks. The kernel programs of an earlier release run a new filter during an
 * upgrade, and know only the bits of the three gate classes. So those are set too.
 */
enum file_operation {
	FILE_WRITE, /* an open for writing, or a creation */
	FILE_PLAIN_CHANGE, /* a truncation, a link, or a chmod to a mode below 01000 */
	FILE_WRITE_CLASS = CLASS_WRITE,
	FILE_DELETE_CLASS = CLASS_DELETE,
	FILE_READ = CLASS_READ,
	FILE_SPECIAL_CHANGE, /* any other chmod, or a mknod */
	FILE_RENAME,
	FILE_DELETE,
	FILE_OPERATIONS,
};

struct path_filter {
	uint8_t unless; /* a mask of operations, as are ask and pass */
	uint8_t by_operation; /* false in a filter that has only the bits of the classes */
	uint8_t reserved[6];
	uint8_t symbol[256];
	uint8_t ask[PATH_FILTER_STATES];
	uint8_t pass[PATH_FILTER_STATES];
	uint16_t next[PATH_FILTER_STATES][PATH_FILTER_SYMBOLS];
};

/* The mask of all operations in a mask of gate classes. */
unsigned int file_operations_of(unsigned int classes);
/* Runs the filter as the kernel does, and returns the mask of the operations to ask about. */
unsigned int path_filter_run(const struct path_filter *filter, const char *path);
/* Whether the kernel would ask about this call, by its path and the path that it is from. */
bool path_filter_asks(const struct path_filter *filter, const struct event *call);
