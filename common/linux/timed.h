/*
 * Work that a sandbox can hold up for ever, with FUSE or userfaultfd: reading its memory through
 * /proc, or its folders. A thread does the work, and is left behind if it gets stuck.
 */
#pragma once

#include "common/base/util.h"

#define TIMED_PATIENCE_MS 100

/*
 * Runs work(job) and returns true. If the work is found asleep after TIMED_PATIENCE_MS, this
 * returns false, and release(job) is called some time later. It also does so, at once, while
 * earlier work with the same key is stuck, or too much work of any key.
 */
bool timed_run(uint64_t key, void (*work)(void *job), void (*release)(void *job), void *job);
