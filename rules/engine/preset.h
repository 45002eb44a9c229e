/*
 * A preset says how one coding agent behaves: which programs are the agent, how it wraps the
 * model's commands, what it does for itself, and how its shared server is turned off. Presets are
 * YAML, and travel in the collector's policy. docs/agents.md describes the keys.
 */
#pragma once

#include "common/base/json.h"
#include "common/base/yaml.h"
#include "common/protocol/agent_hooks.h"
#include "common/record/event.h"

/* Regular expressions, each of which must match a shell's whole script. */
struct script_patterns {
	struct script_pattern *items;
	size_t count;
};

/* How far a session has come. The values are stored: append only. */
enum agent_phase {
	PHASE_STARTING,
	PHASE_CONNECTED, /* the model may have spoken, and used the agent's own tools */
	PHASE_COMMANDING, /* it has run a command */
	PHASE_COUNT,
};

/* Something that the agent does for itself, and on which these rules are not tried. */
struct housekeeping {
	const struct yaml *node;
	struct strlist rules; /* names, or "*" */
	struct strlist paths, except; /* globs of files or Unix sockets; no paths means any call */
	struct strlist renamed_from; /* globs; with any, the call must be such a rename */
	enum agent_phase until; /* the last in which it holds */
	bool by_helpers; /* by the processes that lead to a command, and not by the agent */
};

struct preset {
	const char *name, *title, *file;
	bool built_in;
	struct strlist programs, helpers; /* globs: of a file's name, or with a slash of its path */
	struct {
		struct strlist environment, arguments; /* that turn it off */
		struct strlist sockets;
	} server;
	struct script_patterns wrappers; /* with none, a script is the bare command */
	struct script_patterns outer; /* of shells that only lead to the one with the wrapper */
	struct script_patterns own; /* of scripts that are no command of the model's */
	struct housekeeping *housekeeping;
	size_t housekeeping_count;
	struct agent_hooks hooks;
};

struct presets {
	struct arena arena;
	struct preset *items;
	size_t count;
};

/* From a policy's document (rules/engine/policy.h). A later preset replaces one of its name. */
int presets_compile(const cJSON *policy, struct presets **out, struct error *err);
void presets_free(struct presets *presets);
DEFINE_AUTO(struct presets *, presets_free)

/* presets may be NULL. Returns NULL, with err filled, if there is none of that name. */
const struct preset *presets_find(const struct presets *presets, const char *name,
				  struct error *err);
/* The place of the word that names this agent in a command line, behind any launcher; or -1. */
int preset_find_in_command(const struct preset *preset, char *const *argv);
/* The agent whose shared server, outside the sandbox, this connect reaches; or NULL. */
const struct preset *presets_server_of(const struct presets *presets, const struct event *connect);

/* Whether the process runs one of these programs, as a binary, a script or a module. */
bool programs_include(struct strlist programs, const struct process *process);
/* Whether it covers the file or socket of the call. */
bool housekeeping_covers(const struct housekeeping *housekeeping, const struct event *call);

/* Where a script holds a command. Both are 0 for a pattern that marks none. */
struct command_span {
	size_t start, end;
	bool quoted; /* it is written as one word of the shell */
};

bool script_patterns_match(const struct script_patterns *patterns, const char *script,
			   struct command_span *span);
