/*
 * The forms in which a record leaves cgwarden. Each turns one record into exactly one line of valid
 * UTF-8 and reads nothing but the record, so a sink and "events --format" get the same bytes.
 */
#pragma once

#include "common/record/event.h"

struct format {
	const char *name;
	bool json; /* the line is a JSON object */
	/* Appends the line without its newline. out must be empty or end in a newline. */
	void (*write)(struct buf *out, const struct event *event);
};

/* native, ocsf, ecs or cef; for another name, -EINVAL and the nearest of those. */
int format_find(const char *name, const struct format **out, struct error *err);
