/*
 * The "hooks" section of an agent's preset: how run installs "cgwarden hook" in that agent, what
 * the agent gives its hooks, and how they answer. docs/tool-calls.md describes the keys.
 *
 * In its texts, ${NAME} stands for a value that is known only later.
 */
#pragma once

#include "common/base/yaml.h"

struct agent_hooks {
	const struct yaml *node; /* the whole section; NULL if there is none */

	/* "NAME=prompt", "NAME=call" or "NAME=result". With none, it speaks the generic form. */
	struct strlist events;
	/* Where the agent's JSON has each value, as dotted paths. Any of them may be NULL. */
	struct {
		const char *event, *id, *name, *input, *prompt, *timeout_ms, *error;
		struct strlist result;
	} fields;
	int64_t time_limit; /* of a call that names none; 0 if there is none */
	struct strlist shell_tools; /* the names of those that start a shell for their command */
	/* What a hook prints, with ${event} and ${text} as JSON strings. */
	struct {
		const char *refusal, *remark;
		const char *remark_after_error; /* if the field "error" is there; may be NULL */
	} replies;

	/* For one launch, with ${command}, ${folder} and the names of the digests. */
	struct {
		struct strlist files; /* "PATH=TEXT", to be written into the folder */
		const char *plugin; /* one of cgwarden's own files, to be copied there */
		struct strlist arguments;
		struct strlist digests; /* "NAME=TEXT": ${NAME} is the SHA-256 of the text */
		struct strlist paths; /* "VARIABLE=PATH", to be added to a list with colons */
		/* JSON that is merged with the user's own, which the variable holds or names. */
		const struct yaml *settings;
		const char *variable;
		const char
			*default_file; /* if set, the variable names a file, by default this one */
	} launch;
};

/* node may be NULL. Everything lives in the arena or in the node. */
int agent_hooks_parse(struct arena *arena, const struct yaml *node, struct agent_hooks *out,
		      struct error *err);

/* Appends the text with each ${NAME} replaced for which values has a "NAME=VALUE". */
void template_expand(struct buf *out, const char *text, struct strlist values);
