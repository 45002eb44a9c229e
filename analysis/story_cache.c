#include "analysis/story_cache.h"

#include "common/base/lock.h"
#include "common/base/table.h"

#define STORIES_KEPT 8

struct story_cache {
	const char *path;
	pthread_mutex_t lock;
	struct table stories;
};

static void release_story(void *story)
{
	if (story)
		story_free(story);
}

struct story_cache *story_cache_new(const char *path)
{
	struct story_cache *cache = xalloc(sizeof(*cache));

	cache->path = path;
	pthread_mutex_init(&cache->lock, NULL);
	return cache;
}

void story_cache_free(struct story_cache *cache)
{
	table_free(&cache->stories, release_story);
	pthread_mutex_destroy(&cache->lock);
	free(cache);
}

/* A story leaves the cache while it is read, so a long one keeps no other waiting. */
static struct story *take(struct story_cache *cache, const char *sandbox)
{
	LOCK(&cache->lock);
	return table_remove(&cache->stories, STR_KEY(sandbox)) ?: story_new(cache->path, sandbox);
}

static void give_back(struct story_cache *cache, const char *sandbox, struct story *story)
{
	LOCK(&cache->lock);
	struct table *stories = &cache->stories;

	release_story(table_put(stories, STR_KEY(sandbox), story));
	if (stories->count > STORIES_KEPT)
		release_story(
			table_remove(stories, stories->oldest->key, stories->oldest->key_len));
}

int story_cache_get(struct story_cache *cache, const char *sandbox, struct cancel *cancel,
		    void (*write)(struct story *story, struct buf *out), struct buf *out,
		    struct error *err)
{
	AUTO(story_free) struct story *story = take(cache, sandbox);
	int code = story_update(story, cancel, err);

	if (!code)
		write(story, out);
	/* What was read for a caller that has gone serves the next. */
	if (!code || code == -ECANCELED)
		give_back(cache, sandbox, MOVE(story));
	return code;
}
