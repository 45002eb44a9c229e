/*
 * Says from a path alone which classes of file operation need a verdict. It is derived from the
 * rules and run by the lsm gate in the kernel, and errs only towards asking.
 *
 * It is an automaton over symbol[byte], started in state 0 and fed a NUL, the path, and a NUL, so
 * that literals can be anchored. The ask and pass masks of all visited states are gathered; the
 * classes to ask about are ask | (unless & ~pass).
 */
#pragma once

#include "common/base/util.h"

#define PATH_FILTER_STATES 2048
#define PATH_FILTER_SYMBOLS 64

struct path_filter {
	uint8_t unless; /* a mask of classes, as are ask and pass */
	uint8_t reserved[7];
	uint8_t symbol[256];
	uint8_t ask[PATH_FILTER_STATES];
	uint8_t pass[PATH_FILTER_STATES];
	uint16_t next[PATH_FILTER_STATES][PATH_FILTER_SYMBOLS];
};
