/*
 * Rate and resource limits. A rate is counted in a window of LIMIT_SLOTS slots, of which the
 * newest is still filling: it looks back a little less than its length, and never more.
 */
#pragma once

#include "common/base/yaml.h"
#include "rules/engine/builtin.h"

#define LIMITS_MAX 32
#define LIMIT_SLOTS 64

struct limit {
	enum measure measure;
	int64_t max;
	int64_t per; /* 0: over the sandbox's whole life, or at any moment for a level */
	enum action action;
	const char *message;
};

/* One sandbox's count against one limit. */
struct limit_window {
	enum measure measure;
	int64_t per;
	int64_t total;
	int64_t slot; /* the number of the newest, counted from time 0 */
	bool excused; /* a level that a person let stand, until it falls back under the limit */
	int64_t slots[LIMIT_SLOTS];
};

int limits_parse(struct arena *arena, const struct yaml *node, const struct limit **limits,
		 size_t *count, struct error *err);

/* How much of the limit's measure the event uses; unset if it says nothing of it. */
struct opt limit_amount(const struct limit *limit, const struct event *event);
/* The classes of file operation that count against it. */
unsigned int limit_file_classes(const struct limit *limit);

/* Moves the window to now, and says whether amount more would exceed the limit. */
bool limit_exceeded(const struct limit *limit, struct limit_window *window, int64_t now,
		    int64_t amount);
/* Counts what did take place, after limit_exceeded(). */
void limit_charge(struct limit_window *window, int64_t amount);
/* A person let the excess pass: counting starts again. */
void limit_excuse(struct limit_window *window);

void limit_window_save(const struct limit_window *window, struct buf *out);
void limit_window_load(struct limit_window *window, struct cursor *in);
