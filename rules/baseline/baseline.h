/*
 * A baseline is what a role usually does: the programs, destinations and folders that its earlier
 * runs used, and how busy they got. It is plain counting, so that every finding can say what was
 * usual. docs/tuning.md describes the file.
 */
#pragma once

#include "common/base/table.h"
#include "common/base/yaml.h"
#include "common/record/event.h"

#define BASELINE_RUNS_MIN 5 /* with fewer, a baseline is too thin to say what is usual */
#define BASELINE_MET_MAX                                                        \
	512 /* departures that one sandbox remembers; others are always "first" \
	     */

/* What a baseline lists by name. */
enum aspect {
	ASPECT_PROGRAM,
	ASPECT_DESTINATION,
	ASPECT_PATH,
	ASPECT_COUNT,
};

/* What it counts per minute. */
enum rate {
	RATE_EXEC,
	RATE_CONNECT,
	RATE_WRITE,
	RATE_DELETE,
	RATE_COUNT,
};

/* The keys of the file, by those enums. Both end with NULL. */
extern const char *const aspect_keys[], *const rate_keys[];

struct baseline {
	int64_t runs;
	struct usual {
		const char **names; /* sorted */
		size_t count;
		const char *commonest; /* the first few of the file, for a person */
	} usual[ASPECT_COUNT];
	struct {
		int64_t usual, most; /* the median and the highest of the runs' busiest minutes */
	} rates[RATE_COUNT];
};

/* The calls of one kind in the current minute, which began with the first of them. */
struct minute {
	int64_t start, count;
};

/* What one sandbox has done so far. It starts out zeroed. */
struct baseline_progress {
	struct table met; /* departures that took effect */
	struct minute minutes[RATE_COUNT];
};

/* Leaves *out as it is for a NULL node. The baseline lives in the arena, and points into the node.
 */
int baseline_parse(struct arena *arena, const struct yaml *node, const struct baseline **out,
		   struct error *err);

/* Appends the name under which a baseline lists the call. ASPECT_COUNT if it lists no such call. */
enum aspect baseline_name(const struct event *call, struct buf *name);
enum rate baseline_rate(const struct event *call); /* RATE_COUNT if it is not counted */
/* The count of the minute, if one more call were made now. */
int64_t minute_next(const struct minute *minute, int64_t now);
void minute_add(struct minute *minute, int64_t now);

/* Appends the values of the rule field Novel to a strlist, and to usual what was usual instead. */
void baseline_compare(const struct baseline *baseline, const struct baseline_progress *progress,
		      const struct event *call, int64_t now, struct buf *novel, struct buf *usual);
/* Follows a call that took effect. */
void baseline_follow(const struct baseline *baseline, struct baseline_progress *progress,
		     const struct event *call, int64_t now);
bool baseline_knows_destination(const struct baseline *baseline, const struct event *connect);

void baseline_progress_free(struct baseline_progress *progress);
void baseline_progress_save(const struct baseline_progress *progress, struct buf *out);
void baseline_progress_load(struct baseline_progress *progress, struct cursor *in);
