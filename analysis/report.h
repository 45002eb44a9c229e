/* The incident report: one HTML file that holds a sandbox's story and the code that draws it. */
#pragma once

#include "analysis/story.h"

/* After a story_update() that succeeded. */
void report_from_story(struct story *story, struct buf *html);
/* From what story_to_json() and story_to_lines() wrote. Both stay text, whatever they hold. */
void report_from_json(const char *json, const char *lines, struct buf *html);
/* path is anything that a follower reads. Returns 1 if parts of it could not be read. */
int report_write(const char *path, const char *sandbox, struct buf *html, struct error *err);
