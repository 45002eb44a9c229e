/* Which records a sink wants: its "select". */
#pragma once

#include "common/base/yaml.h"
#include "journal/query.h"

/* A record is selected if any clause matches. It starts out zeroed, and is for one thread. */
struct sink_selection {
	struct selection_clause *clauses;
	size_t count;
	struct buf text; /* as JSON, for sink_selection_parse_text() */
};

/* A word, a map of conditions, or a list of those. NULL is all. Free it after a failure too. */
int sink_selection_parse(const struct yaml *node, struct sink_selection *out, struct error *err);
/* The same from YAML text. name is what an error calls it. */
int sink_selection_parse_text(const char *name, const char *text, struct sink_selection *out,
			      struct error *err);
void sink_selection_free(struct sink_selection *selection);

static inline void sink_selection_free_auto(struct sink_selection *selection)
{
	sink_selection_free(selection);
}

bool sink_selection_matches(const struct sink_selection *selection, const struct event *event);
bool sink_selection_is_all(const struct sink_selection *selection);
/* Whether any of its items says brief. */
bool sink_selection_is_brief(const struct sink_selection *selection);
/* A query that yields at least the selected records, and lets a reader skip many others. */
struct reader_query sink_selection_query(const struct sink_selection *selection);

/* The highest level among the findings, at least informational; LEVEL_NONE if there are none. */
enum level findings_level(const struct event *event);
