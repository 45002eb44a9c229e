/*
 * The user's own classifier, which can add marks to a tool's input or result. It runs as a child of
 * the collector, which never waits for it. Its marks go into the record, so a replay needs none.
 */
#pragma once

#include <sys/types.h>

#include "collector/loop.h"
#include "common/protocol/config.h"

#define CLASSIFIER_URL_VARIABLE "CGWARDEN_CLASSIFIER_URL" /* for "cgwarden classify" */

/* The "classifier" section. Without one, it has neither a command nor a URL. */
struct classifier {
	struct strlist command;
	const char *url;
	int64_t timeout;
};

int classifier_parse(struct config *config, struct classifier *out, struct error *err);

static inline bool classifier_is_on(const struct classifier *classifier)
{
	return classifier->url || classifier->command.len;
}

struct classification;

/* question is JSON. The loop is woken when there is something to read. */
int classification_start(const struct classifier *classifier, struct loop *loop,
			 const char *question, struct classification **out, struct error *err);
/* Appends the marks to a strlist. While it returns -EAGAIN, it lowers *next to the deadline. */
int classification_poll(struct classification *classification, int64_t now, int64_t *next,
			struct buf *marks, struct error *err);
/* Kills the child, if it still runs. */
void classification_free(struct classification *classification);
