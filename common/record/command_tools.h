/*
 * What is known of programs: their options, their verbs, which of them start another command, and
 * which uses of them have an effect that rules care about. It is all read from YAML, so that no
 * program is named in C and users can add their own. docs/commands.md gives the format.
 */
#pragma once

#include "common/base/table.h"
#include "common/base/yaml.h"

struct tool_option {
	struct strlist spellings; /* "-f", "--force" */
	bool valued, repeated;
	const struct tool_option *next;
};

/* Options of which only the last one given is in effect. */
struct tool_choice {
	struct strlist options;
	const struct tool_choice *next;
};

/* Where a program is told what to act on: a kind of place, then options or the word "operand". */
struct tool_place {
	struct strlist words;
	const struct tool_place *next;
};

/* How a program is given the command that it starts. */
struct tool_launch {
	int64_t after; /* so many operands come before the command; -1 if it is no operand */
	struct strlist options; /* the value of one of these is shell text to run */
	bool through_shell; /* the words are joined and given to a shell, as ssh does */
	bool remote; /* on another host or in a container, where the sandbox's trace does not reach
		      */
};

/* A program, or one of its verbs. */
struct tool {
	const char *name; /* for a verb, a glob */
	const struct tool_option *options;
	const struct tool_choice *choices;
	const struct tool_place *places;
	const struct tool_launch *launch;
	bool single_dash; /* "-force" is one option, and not five letters */
	bool abbreviations; /* "--forc" is "--force" */
	bool has_verbs;
	struct tool *verbs, *next;
};

struct tool_effect {
	const char *name;
	struct strlist words; /* of its pattern, after the program */
	const struct tool_effect *next;
};

/* It starts out zeroed. */
struct tools {
	struct table programs; /* struct tool, by name */
	struct table effects; /* struct tool_effect, by the program's name */
};

/* Adds a document with the keys "tools" and "effects" to what is known. The arena must last. */
int tools_read(struct tools *tools, struct arena *arena, const struct yaml *document,
	       struct error *err);
void tools_free(struct tools *tools);
/* Whether some use of the program has an effect or starts another command. name may be NULL. */
bool tools_may_act(const struct tools *tools, const char *name);
/* The name under which a program is known, also as "npm-cli.js" or "prisma@5"; else NULL. */
const char *tools_name(const struct tools *tools, const char *path, struct arena *arena);
