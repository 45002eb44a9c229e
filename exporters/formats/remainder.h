/*
 * The way back from another schema. A document holds the native record in one member, the
 * remainder, less a few bulky values that the schema has in places of its own. A value is left out
 * only if it can be read back from there exactly. So every field of the field table survives the
 * round trip, and a new one needs nothing here.
 */
#pragma once

#include "common/base/json.h"
#include "common/record/event.h"

/* Where a schema keeps those values, as dotted paths. */
struct schema_places {
	const char *remainder;
	const char *time, *host;
	bool time_in_ms; /* too coarse, so the remainder keeps the time too */
	const char *const *files; /* the first that exists has "path" */
	bool has_every_path; /* otherwise the remainder keeps the path too */
	const char *const *processes; /* the first that exists is the record's process */
	/* Within a process. Of argv and command_line, one is NULL. */
	const char *id, *exe, *cwd, *argv, *command_line, *parent;
	/* Within the process if user_in_process, else within the document. */
	const char *uid, *user;
	bool user_in_process;
};

void remainder_write(struct buf *out, const struct schema_places *places,
		     const struct event *event);
int remainder_read(struct arena *arena, const struct schema_places *places, const cJSON *document,
		   struct event *event, struct error *err);

/* The value at a path such as "evidences.0.process", or NULL. */
const cJSON *document_get(const cJSON *document, const char *path);
