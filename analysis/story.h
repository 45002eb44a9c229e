/*
 * Everything that one sandbox did, summed up within fixed bounds: the data behind its page in the
 * console and behind its report. What does not fit is counted under "omitted".
 */
#pragma once

#include "analysis/follow.h"

struct story;

/* sandbox is an id, or a name, which means the last sandbox that had it. */
struct story *story_new(const char *path, const char *sandbox);
void story_free(struct story *story);
DEFINE_AUTO(struct story *, story_free)

/*
 * Reads the records that have come since the last call; -ENOENT if the sandbox has none at all.
 * cancel may be NULL. After -ECANCELED, the next call goes on from where this one stopped.
 */
int story_update(struct story *story, struct cancel *cancel, struct error *err);
/* After an update that succeeded. The object is described as Story in openapi.yaml. */
void story_to_json(struct story *story, struct buf *json);
/* How many places in its source could not be read. */
int64_t story_damaged(const struct story *story);
/* Its findings, interventions and answers as plain text, one a line. */
void story_to_lines(const struct story *story, struct buf *lines);
