/* Which records a sink wants: its "select". */
#pragma once

#include "common/base/yaml.h"
#include "common/record/event.h"

/* For each kind, a mask of 1 << the highest level among a record's findings; bit 0 is "none". */
struct selection {
	uint8_t levels[KIND_COUNT];
};

/* A word, a map of kinds and min_level, or a list of those, of which any may match. NULL is all. */
int sink_selection_parse(const struct yaml *node, struct selection *out, struct error *err);
bool sink_selection_matches(const struct selection *selection, const struct event *event);
