/* The stories that were asked for last, so that a live page reads only what is new. Thread-safe. */
#pragma once

#include "common/base/buf.h"

struct story_cache;

struct story_cache *story_cache_new(const char *path);
void story_cache_free(struct story_cache *cache);
int story_cache_get(struct story_cache *cache, const char *sandbox, struct buf *json,
		    struct error *err);
