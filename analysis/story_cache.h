/* The stories that were asked for last, so that a live page reads only what is new. Thread-safe. */
#pragma once

#include "analysis/story.h"

struct story_cache;

struct story_cache *story_cache_new(const char *path);
void story_cache_free(struct story_cache *cache);
/* Brings the sandbox's story up to date, and has write() append it to out. */
int story_cache_get(struct story_cache *cache, const char *sandbox, struct cancel *cancel,
		    void (*write)(struct story *story, struct buf *out), struct buf *out,
		    struct error *err);
