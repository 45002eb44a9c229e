/* Reading a sink's settings. Results live in the arena. No error ever quotes a secret. */
#pragma once

#include "common/protocol/config.h"

#define SECRET_MAX_BYTES (64 << 10)

/* A string that must be there; example shows one in the error. */
int setting_required(const struct yaml *sink, const char *key, const char *example,
		     const char **out, struct error *err);
/* A readable file, made absolute against the configuration's folder. If there is none, *out stays.
 */
int setting_file(struct arena *arena, const struct config *config, const struct yaml *node,
		 const char **out, struct error *err);
/* The secret that STEM_file or STEM_env names, trimmed. If there is none, *out stays. */
int setting_secret(struct arena *arena, const struct config *config, const struct yaml *sink,
		   const char *stem, const char **out, struct error *err);
/*
 * Appends "KEY=VALUE" to a strlist. For a key that ends in _file or _env, the suffix goes, and the
 * value is the secret that it names. A NULL config leaves relative paths as they are.
 */
int setting_pair(const struct config *config, const char *key, const char *value, struct buf *pairs,
		 struct error *err);
/* The same for one member of a map. */
int setting_member(const struct config *config, const struct yaml *member, struct buf *pairs,
		   struct error *err);
/* Requires a map, or NULL. */
int setting_map(const struct yaml *node, struct error *err);
