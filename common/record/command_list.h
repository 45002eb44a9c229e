/*
 * The commands that one exec stands for: the process itself, what it launches (npx, sudo), what it
 * hands to another host or container (ssh, docker exec), and what its shell text connects.
 *
 * A command in local shell text will have an exec of its own, where the kernel shows it with its
 * variables expanded and only if it really runs. So it is listed only if the text knows something
 * that this exec will not show: what is fed into it.
 */
#pragma once

#include "common/record/command.h"
#include "common/record/command_usage.h"
#include "common/record/event.h"

#define COMMAND_DEPTH_MAX 16 /* launchers and shells inside each other */
#define COMMAND_COUNT_MAX 1024
#define COMMAND_BYTES_MAX (2 << 20) /* of text that is read, counting nested text each time */
#define COMMAND_OVERHEAD 64 /* bytes that each command counts for besides its text */

struct command {
	struct strlist argv;
	struct command_words words;
	const char *known_as; /* its name among the tools, or NULL */
	struct command_usage usage;
	const char *remote; /* the host or container where it runs; NULL for the sandbox */
	bool has_own_exec; /* it is from local shell text */
	const char *outline; /* of a shell's text, with the text that it evaluates in place */
	const char *input; /* text that it is fed by a here-document or by echo */
	/* Lists of command lines, without the folders of their programs. */
	struct strlist piped_from; /* the commands before it in its pipeline */
	struct strlist runs_output_of; /* those whose output it runs as code */
};

struct command_list {
	struct command **commands; /* the process itself comes first */
	size_t count;
	bool cut; /* a limit was reached, so that commands may be missing */
};

/* The result lives in the arena, and keeps no pointer into the process. */
struct command_list command_list(const struct tools *tools, const struct process *process,
				 struct arena *arena);
