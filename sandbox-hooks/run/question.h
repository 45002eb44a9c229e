/* What the prompt shows, and the words that answer it. */
#pragma once

#include "common/base/json.h"
#include "common/record/event.h"

/* A request as "pending" gives it or, if that is NULL, a suspended sandbox. */
struct question {
	const cJSON *request;
	const char *sandbox_id, *sandbox_name;
	const char *suspension; /* why */
	bool may_only_refuse;
	size_t others; /* requests that wait behind it */
};

/* Lines that end in "\r\n" and fit the screen, leaving two rows for the answer. */
void question_draw(const struct question *question, int rows, int columns, struct buf *out);
/* Makes the control request for a typed line; false if the line is no answer. */
bool question_answer(const struct question *question, const char *line, const char *by,
		     struct buf *request);
/* Appends how many must approve it, and who has; false if one person will do. */
bool request_tally(const cJSON *request, struct buf *out);
/* One line about a request: the action and the rule. */
void request_summarise(const cJSON *request, struct buf *out);
