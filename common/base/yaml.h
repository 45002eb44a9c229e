/*
 * YAML as a tree with line numbers: the one reader for rules, profiles and configuration.
 *
 * It takes files as people save them (CRLF, byte-order marks, UTF-16, anchors, "<<" merges, several
 * documents), refuses duplicate keys, and refuses quickly beyond the limits below, which count
 * aliases as expanded. Every error starts with "FILE:LINE: ". Nodes live in the caller's arena.
 */
#pragma once

#include "common/base/buf.h"

#define YAML_MAX_BYTES (4 << 20)
#define YAML_MAX_DEPTH 32
#define YAML_MAX_NODES 200000

enum yaml_type {
	YAML_NULL,
	YAML_SCALAR,
	YAML_LIST,
	YAML_MAP,
};

struct yaml {
	enum yaml_type type;
	const char *file;
	int line; /* of the key, for a member of a map */
	const char *key; /* for a member of a map */
	const char *text; /* for a scalar */
	bool quoted; /* so a string, whatever it looks like */
	const struct yaml *first, *next;
	size_t count;
};

/* Children of a list or a map; node may be NULL. */
#define YAML_EACH(child, node) \
	for (const struct yaml *child = (node) ? (node)->first : NULL; child; child = child->next)

/* Both yield a list of the documents that are not empty. */
int yaml_parse(struct arena *arena, const char *file, const char *text, size_t len,
	       const struct yaml **documents, struct error *err);
int yaml_read(struct arena *arena, const char *path, const struct yaml **documents,
	      struct error *err);
/* The file's text as UTF-8, within YAML_MAX_BYTES: for storing what yaml_parse() will be given. */
int yaml_read_text(const char *path, struct buf *text, struct error *err);
/* Joins documents that are maps into one map; a key in two of them is an error. */
int yaml_merge_documents(struct arena *arena, const struct yaml *documents, const struct yaml **map,
			 struct error *err);

const struct yaml *yaml_get(const struct yaml *map, const char *key); /* NULL if absent or null */
/* Returns -EINVAL. */
PRINTF(3, 4) int yaml_error(const struct yaml *node, struct error *err, const char *fmt, ...);
/* Requires a map (or NULL) with only these keys, given as a NULL-terminated list. */
int yaml_check_keys(const struct yaml *map, const char *const *keys, struct error *err);

/* These leave *out as it is for a NULL node, so that it can hold the default. */
int yaml_str(const struct yaml *node, const char **out, struct error *err);
int yaml_bool(const struct yaml *node, bool *out, struct error *err);
int yaml_int(const struct yaml *node, int64_t min, int64_t max, int64_t *out, struct error *err);
int yaml_milli(const struct yaml *node, int64_t *thousandths, struct error *err); /* not negative */
int yaml_duration(const struct yaml *node, int64_t *ns, struct error *err);
int yaml_size(const struct yaml *node, int64_t *bytes, struct error *err);
int yaml_word(const struct yaml *node, const char *what, const char *const *words, int *index,
	      struct error *err);
/* Append to a strlist: a list of scalars or a single one; a map of scalars as "K=V". */
int yaml_strings(const struct yaml *node, struct buf *list, struct error *err);
int yaml_pairs(const struct yaml *node, struct buf *pairs, struct error *err);

/* As JSON, which is YAML too. Unquoted numbers and booleans stay unquoted. */
void yaml_to_json(struct buf *out, const char *key, const struct yaml *node);
