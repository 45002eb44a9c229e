/*
 * An event as rules see it. Every field is a list of texts, worked out when a rule first asks.
 *
 * An event can have several readings, and a rule is tried under each. An exec has one for each
 * command that it stands for (common/record/command_list.h), and a file event one for each name
 * of the file. The first reading is the event as it is. The others can only add hits.
 */
#pragma once

#include "common/base/table.h"
#include "common/record/command_list.h"
#include "rules/sigma/sigma.h"
#include "rules/sigma/view.h"

enum sigma_field {
	SF_UNKNOWN,
	SF_KEYWORDS,
	SF_KIND,
	SF_TIME,
	SF_COMPUTER,
	SF_RESULT,
	SF_FAILED,
	SF_RISK,
	SF_SANDBOX,
	SF_PROFILE,
	SF_AGENT,
	SF_IDENTITY,
	SF_LABEL,
	SF_WORKSPACE,
	SF_IN_WORKSPACE,
	SF_CREATED,
	SF_NOVEL,
	SF_GATED,
	SF_IMAGE,
	SF_COMMAND_LINE,
	SF_PROGRAM,
	SF_PROGRAM_FILE,
	SF_ARGUMENTS,
	SF_SHELL_COMMAND,
	SF_ARGV,
	SF_VERB,
	SF_OPTIONS,
	SF_OPERANDS,
	SF_PATHS,
	SF_WORKSPACE_PATHS,
	SF_OUTSIDE_PATHS,
	SF_EFFECT,
	SF_REMOTE,
	SF_INPUT,
	SF_PIPED_FROM,
	SF_RUNS_INPUT,
	SF_RUNS_OUTPUT_OF,
	SF_TOO_COMPLEX,
	SF_KNOWN_URLS,
	SF_COMMAND,
	SF_PIPE_IN,
	SF_PIPE_OUT,
	SF_DIRECTORY,
	SF_USER,
	SF_UID,
	SF_PID,
	SF_GUID,
	SF_FILELESS,
	SF_PARENT_IMAGE,
	SF_PARENT_COMMAND_LINE,
	SF_PARENT_PID,
	SF_PARENT_GUID,
	SF_ANCESTORS,
	SF_EXIT_CODE,
	SF_SIGNAL,
	SF_SIGNAL_IMAGE,
	SF_SIGNAL_PID,
	SF_SIGNAL_SCOPE,
	SF_TARGET,
	SF_SOURCE,
	SF_ACCESS,
	SF_CHANGE,
	SF_MODE,
	SF_IS_DIRECTORY,
	SF_IP,
	SF_IS_IPV6,
	SF_PORT,
	SF_HOST,
	SF_VIA,
	SF_PROTOCOL,
	SF_INITIATED,
	SF_SOCKET,
	SF_PEER_IMAGE,
	SF_PEER_PID,
	SF_PEER_INSIDE,
	SF_QUERY,
	SF_ANSWERS,
	SF_CALL,
	SF_CPU,
	SF_MEMORY,
	SF_SENT,
	SF_RECEIVED,
	SF_TASKS,
	SF_TOOL_NAME,
	SF_TOOL_INPUT,
	SF_MARKS,
	SF_MARKED_TEXT,
	SF_AUDIT_TYPE,
	SF_AUDIT_CALL,
	SF_AUDIT_NAME_TYPE,
	SF_AUDIT_ARGUMENT,
	SF_AUDIT_KEYWORDS,
	SF_COUNT,
};

typedef unsigned __int128 field_set;

#define FIELD(id) ((field_set)1 << (id))
/* What only the text of a shell shows about a command, and not that command's own exec. */
#define FIELDS_OF_INPUT (FIELD(SF_INPUT) | FIELD(SF_PIPED_FROM) | FIELD(SF_RUNS_OUTPUT_OF))
/* These differ between the readings of an exec. */
#define FIELDS_OF_COMMAND                                                                     \
	(FIELD(SF_PROGRAM) | FIELD(SF_ARGUMENTS) | FIELD(SF_SHELL_COMMAND) | FIELD(SF_ARGV) | \
	 FIELD(SF_VERB) | FIELD(SF_OPTIONS) | FIELD(SF_OPERANDS) | FIELD(SF_PATHS) |          \
	 FIELD(SF_WORKSPACE_PATHS) | FIELD(SF_OUTSIDE_PATHS) | FIELD(SF_EFFECT) |             \
	 FIELD(SF_REMOTE) | FIELD(SF_RUNS_INPUT) | FIELDS_OF_INPUT)
/* And these between the readings of a file event. */
#define FIELDS_OF_NAME (FIELD(SF_TARGET) | FIELD(SF_KEYWORDS))

struct field_ref {
	enum sigma_field id;
	const char
		*label; /* the KEY of Label.KEY, or the N of auditd's aN; it points into the name */
};

/* SF_UNKNOWN for a name that is never filled, and err then suggests another. */
struct field_ref field_lookup(const char *name, struct error *err);
/* The same for the names of auditd's records. */
struct field_ref field_lookup_audit(const char *name);
unsigned int field_views(enum sigma_field id); /* where it can have a value */

/* Each text is NUL-terminated beyond len. */
struct values {
	size_t count;
	struct span {
		const char *text;
		size_t len;
	} *items;
};

/* It starts out zeroed, and keeps its buffers from one event to the next. */
struct subject {
	const struct event *event;
	enum view view;
	const struct sigma_context *context;
	const struct tools *tools; /* set by the owner */
	const struct table *given; /* an example's: struct values by field_key() */
	size_t reading;
	bool without_claims; /* a system call is read as if no harness had said what it is for */
	field_set known; /* the fields whose slots are of this reading */
	struct slot {
		struct values values;
		size_t room;
		struct buf text;
		uint64_t stamp; /* of the process that the values are of */
	} slots[SF_COUNT];

	struct arena arena; /* of the commands */
	struct command_list commands;
	bool has_commands;
	uint64_t commands_stamp;
};

void subject_begin(struct subject *subject, const struct event *event,
		   const struct sigma_context *context);
void subject_free(struct subject *subject);
size_t subject_reading_count(struct subject *subject);
void subject_choose_reading(struct subject *subject, size_t reading);
/* The command of the current reading. The event must have a process. */
const struct command *subject_command(struct subject *subject);
/* They last until the next reading; those of a label, until another label is asked for. */
const struct values *subject_values(struct subject *subject, struct field_ref field);
/* Appends the key of a field in subject->given. */
void field_key(struct buf *out, struct field_ref field);

/* The workspace, unless there is none or it is the root, which would leave nothing outside. */
const char *workspace_effective(const char *workspace);
