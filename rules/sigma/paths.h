/* A path filter in the making: paths.c gathers what the rules need, and paths_write.c writes it. */
#pragma once

#include "rules/sigma/needs.h"
#include "rules/sigma/sigma.h"

#define PREFIXES_MAX 256

/* A path is under one if, with its NUL, it starts with those bytes. */
struct prefixes {
	struct span items[PREFIXES_MAX];
	size_t count;
};

struct ask {
	struct literal literal;
	uint16_t bits;
};

struct sigma_paths {
	struct arena arena;
	const char *workspace; /* with a final slash, or NULL */
	bool has_baseline;
	struct added {
		uint16_t everywhere, where_named;
	} *added; /* by rule: the bits that it has been added for */
	struct ask *asks;
	size_t ask_count;
	unsigned int unless, if_long;
	size_t long_bytes;
	struct prefixes pass[FILTER_BITS];
};

void paths_free(struct sigma_paths *paths);

static inline bool span_starts(struct span text, struct span start)
{
	return text.len >= start.len && !memcmp(text.text, start.text, start.len);
}
