/*
 * The prefilter of one view. It scans each field once for the literals of all rules together, and
 * yields only the rules whose needs are met, so that its cost follows the event and not the set.
 */
#pragma once

#include "rules/sigma/expr.h"

struct index;

struct index *index_new(enum view view);
void index_add(struct index *index, uint32_t rule, const struct expr *expr);
void index_finish(struct index *index);
void index_free(struct index *index);
/* The rules that could match, each once, in no order. They last until the next call. */
size_t index_select(struct index *index, struct subject *subject, const uint32_t **rules);
