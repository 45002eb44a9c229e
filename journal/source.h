/* Opens a path that a person gave, and tells from its content what it holds. */
#pragma once

#include "journal/block.h"

#define SOURCE_MAX_PIPED (1LL << 30) /* of blocks, which are read into memory to seek in */

enum source_type {
	SOURCE_FOLDER,
	SOURCE_BLOCKS, /* a segment or a bundle */
	SOURCE_TEXT,
};

struct source {
	enum source_type type;
	const char *name; /* for messages */
	int fd;
	int64_t size; /* 0 if it is not known */
	struct buf start; /* of text: what has been read from fd */
};

#define SOURCE_INIT ((struct source){ .fd = -1 })

/* "-" is standard input. */
int source_open(const char *path, struct source *source, struct error *err);
void source_free(struct source *source);

static inline void source_free_auto(struct source *source)
{
	source_free(source);
}

/* Returns -EPROTONOSUPPORT. */
int error_newer_format(struct error *err, const char *path, const struct file_header *header);
