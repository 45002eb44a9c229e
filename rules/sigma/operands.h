/* Where a command's operands lead. Only those links are followed that the record tells of. */
#pragma once

#include "common/record/command_list.h"
#include "rules/sigma/sigma.h"

enum operand_place {
	OPERANDS_ANYWHERE, /* as absolute paths */
	OPERANDS_IN_WORKSPACE, /* relative to it; "." for itself, and for a folder that holds it */
	OPERANDS_OUTSIDE, /* as absolute paths */
};

/* Appends to a strlist. Without a workspace, the folder of the command counts as inside. */
void operands_as_paths(const struct event *event, const struct command *command,
		       const char *directory, const char *workspace, enum operand_place place,
		       struct buf *paths);
/* Whether there are web addresses in the words, and the context knows the host of each. */
bool urls_are_known(struct strlist words, const struct sigma_context *context);
