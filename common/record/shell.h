/*
 * The one parser of shell text. It lists the simple commands of a script with their words, and
 * says how data flows between them. It expands nothing and runs nothing.
 *
 * A sandbox writes the text, so the parser takes any bytes: what is not valid syntax is read as
 * far as it makes sense, and the work is linear in the length. Past a limit it stops and says so.
 */
#pragma once

#include "common/base/buf.h"

#define SHELL_DEPTH_MAX 48 /* groups, loops and substitutions inside each other */
#define SHELL_COMMANDS_MAX 16384

/* From first up to, and not including, end. */
struct shell_range {
	size_t first, end;
};

/* A "$(...)", "`...`" or "<(...)". */
struct shell_substitution {
	const char *text; /* as written, which is also how it stands in its word; no NUL ends it */
	size_t len;
	struct shell_range commands;
	const struct shell_substitution *next;
};

struct shell_command {
	/*
	 * The words without their quotes, as the shell would pass them on, except that variables,
	 * patterns and substitutions stay as written. Empty if the command only assigns.
	 */
	struct strlist argv;
	struct strlist assignments; /* the "NAME=VALUE" words before them */
	const struct shell_range *words; /* where each word of argv stands in the outline */
	const char *input; /* its here-document or here-string, or NULL */
	const char *input_file; /* what follows "<", or NULL */
	struct shell_range piped_from; /* the commands before it in its pipeline */
	const struct shell_substitution *substitutions;
	const char *function; /* the function in whose body it stands, or NULL */
};

struct shell_script {
	/* In the order in which they would start: a substitution comes before its command. */
	struct shell_command **commands;
	size_t count;
	/* The text without here-documents, comments and quoted text that has spaces. */
	const char *outline;
	bool cut; /* a limit was reached, and the rest of the text was not read */
};

/* The result lives in the arena and points into text. */
struct shell_script shell_parse(struct arena *arena, const char *text);
