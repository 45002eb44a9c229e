/*
 * Follows the coding agent in one sandbox, so that what the agent does for itself can be told from
 * what the model does.
 *
 * Roles pass only downwards, from the process that the person launched: a program does not become
 * the agent by taking its name, and a script is no wrapper because it looks like one. Until a
 * launch has been seen, as in written events, any shell's wrapper is taken off for display, and
 * nothing is hidden from the rules.
 *
 * The model counts as acting from the first TCP connection after the launch, since any may be the
 * one to the model, or from its first command (enum agent_phase).
 */
#pragma once

#include "common/base/table.h"
#include "rules/engine/preset.h"

#define AGENT_PROCESSES_MAX 1024 /* with a role; the oldest then loses its own */

/* The values are stored: append only. */
enum agent_role {
	ROLE_NONE,
	ROLE_AGENT,
	ROLE_HELPER, /* on the way from the agent to a command: an outer shell, bubblewrap */
	ROLE_COMMAND, /* the shell that runs a command of the model's */
	ROLE_COUNT,
};

/* It starts out zeroed. */
struct agent {
	struct table processes; /* by id: those that the agent and its helpers started */
	struct buf first; /* the id of the sandbox's first process */
	struct buf launcher; /* the id of the launch's parent, which may launch the agent again */
	bool launched;
	enum agent_phase phase;
	bool wrapper_known, wrapper_unknown, wrapper_reported; /* each of some shell so far */
};

/* What the preset makes of one call. Its memory is used again for the next. */
struct agent_call {
	/* On the exec of a shell with a command: the process with that command filled in. */
	const struct process *shown;
	/* On an exec that holds a command: the process with that command cut out. */
	const struct process *wrapper;
	bool passes_command_on; /* to a later exec, where the rules will see it */
	bool wrapper_unknown;
	struct buf excused; /* a strlist of the rules that are not to be tried, or of "*" */

	struct process shown_copy, wrapper_copy;
	struct buf command, wrapper_argv;
};

/* program_created says that the sandbox itself wrote the program of an exec. */
void agent_follow(struct agent *agent, const struct preset *preset, const struct event *call,
		  bool program_created, struct agent_call *out);
/* The model's command that these arguments run or pass on, without any wrapper; or NULL. */
const char *agent_unwrap(struct arena *arena, const struct preset *preset, struct strlist argv);
/* The process with this command in it, valid until the next command. */
const struct process *agent_call_show(struct agent_call *call, const struct process *process,
				      const char *command);
/*
 * True once: if no shell has had a wrapper that the preset knows, at the moment to say so. That is
 * when such a shell is asked about, or else at the end, since the user's hooks run in shells too.
 */
bool agent_report_wrapper(struct agent *agent, const struct event *call, bool asked_about);

void agent_call_free(struct agent_call *call);
void agent_free(struct agent *agent);
void agent_save(const struct agent *agent, struct buf *out);
void agent_load(struct agent *agent, struct cursor *in);
