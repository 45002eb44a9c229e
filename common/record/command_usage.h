/* A program's arguments sorted into verb, options and operands, as the program itself would. */
#pragma once

#include "common/record/command_tools.h"

struct command_usage {
	struct strlist
		verbs; /* the subcommand; in a group such as "volume", then "volume rm" too */
	struct strlist options; /* those in effect, in each spelling, and with "=VALUE" too */
	struct strlist operands; /* the verb's words included, the launched command's not */
	struct strlist effects;
	struct strlist places; /* what it is told to act on, as in "host=db-1" */
	struct strlist launched; /* the argv of the command that it starts */
	const char *remote; /* where that runs, if not here */
};

/* name is from tools_name(), and NULL for an unknown program. The result lives in the arena. */
struct command_usage command_usage(const struct tools *tools, const char *name,
				   struct strlist arguments, struct arena *arena);
