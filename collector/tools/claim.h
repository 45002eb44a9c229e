/*
 * Turns a report, as a sandbox sent it, into what may be recorded: checked, redacted, marked and
 * bounded. This takes time in proportion to the report, so it is not done on the collector's loop.
 */
#pragma once

#include "common/protocol/tool_report.h"
#include "common/record/redact.h"

#define TOOL_INPUT_MAX (16 << 10) /* bytes of each that a record keeps */
#define TOOL_PROMPT_MAX (8 << 10)
#define TOOL_WORDS_MAX 160 /* of a result, which earned it a mark */

/* It starts out zeroed. */
struct claim {
	struct arena arena;
	enum op op;
	struct tool_use tool; /* without an id if there is a key */
	struct strlist truncated;
	const char *key;
	const char *command; /* if the input has one for a shell; never cut */
	int64_t timeout; /* nanoseconds; 0 if not known */
	struct strlist ancestors; /* the ids of the reporter's, its parent's first */
	const char *question; /* for a classifier, as JSON; NULL unless it was asked for */
};

/* text is the report, which it overwrites. */
int claim_read(struct claim *claim, char *text, size_t len, struct redactor *redactor,
	       bool with_question, struct error *err);
/* Reads them from /proc. */
void claim_find_ancestors(struct claim *claim, pid_t reporter);
void claim_add_mark(struct claim *claim, const char *mark);
void claim_free(struct claim *claim);
