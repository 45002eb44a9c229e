/*
 * The forms in which a record leaves cgwarden, and comes back. Each turns one record into exactly
 * one line of valid UTF-8 and reads nothing but the record, so a sink and "events --format" get the
 * same bytes. Those that are JSON give the same record when they are read back.
 */
#pragma once

#include "common/base/json.h"
#include "common/record/event.h"

struct format {
	const char *name;
	bool json; /* the line is a JSON object */
	/* Appends the line without its newline. out must be empty or end in a newline. */
	void (*write)(struct buf *out, const struct event *event);

	/* The rest is for the formats of other schemas that can be read back. */
	const struct schema_places *places;
	const char *marker; /* a member that only its documents have */
	const char *version; /* the path to the version of cgwarden that wrote a document */
};

/* native, ocsf, ecs or cef; for another name, -EINVAL and the nearest of those. */
int format_find(const char *name, const struct format **out, struct error *err);
/* The format that a document is in: native, unless it has the marks of another. */
const struct format *format_of(const cJSON *document);
/* The record in a document of any format. It lives in the arena. */
int format_read(struct arena *arena, const cJSON *document, struct event *event, struct error *err);
