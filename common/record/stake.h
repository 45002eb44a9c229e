/* What a command puts at stake, for the person who is asked about it. No decision reads it. */
#pragma once

#include "common/record/event.h"

struct command_list;

/*
 * Appends "host=NAME", "database=NAME" and the like to a strlist, for those commands that have an
 * effect. Only their words are read, not their environment or their files.
 */
void stake_find_places(const struct command_list *list, struct buf *out);
/* Appends a line such as "120 files, in no snapshot", or nothing. It is not yet safe to print. */
void stake_describe(struct buf *out, const struct event *event);
