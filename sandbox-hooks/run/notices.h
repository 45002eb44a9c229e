/* What run knows of its sandbox from the collector's notices, and the lines that it has to say. */
#pragma once

#include "sandbox-hooks/run/question.h"
#include "sandbox-hooks/run/refusals.h"

#define NOTICES_UNSAID_MAX (64 << 10)

struct notices {
	char *sandbox_id, *sandbox_name;
	const struct refusals *refusals;
	bool prompts; /* requests get a prompt, and need no line */
	bool may_only_refuse; /* the administrator lets others approve */
	cJSON *requests; /* the open ones, oldest first */
	bool question_changed; /* a prompt that is shown must be drawn again */
	char *suspension; /* why, while it is suspended */
	bool throttled; /* and that has been said */
	bool ended;
	uint64_t last_refusal; /* a hash of the last one said */
	int64_t last_refusal_at;
	struct buf unsaid; /* a strlist */
	size_t dropped; /* lines that found no room there */
};

/* For struct link. */
void notices_take(void *context, const cJSON *notice);
PRINTF(2, 3) void notices_say(struct notices *notices, const char *fmt, ...);
/* What a person should be asked first, or NULL. */
const struct question *notices_question(const struct notices *notices, struct question *question);
/* A new collector tells of open requests again. */
void notices_forget(struct notices *notices);
void notices_free(struct notices *notices);
