/*
 * An event as rules see it. A view is a kind of event, with opens split by access; a category is
 * a set of views. Every field is a list of texts, worked out when a rule first asks for it.
 */
#pragma once

#include "common/base/table.h"
#include "rules/sigma/sigma.h"

enum view {
	VIEW_EXEC,
	VIEW_EXIT,
	VIEW_READ,
	VIEW_WRITE,
	VIEW_DELETE,
	VIEW_RENAME,
	VIEW_CHANGE,
	VIEW_CONNECT,
	VIEW_LISTEN,
	VIEW_DNS,
	VIEW_PRIVILEGE,
	VIEW_USAGE,
	VIEW_COUNT,
};

#define BIT(number) (1ULL << (number))
#define VIEWS_ALL (BIT(VIEW_COUNT) - 1)
#define VIEWS_OPEN (BIT(VIEW_READ) | BIT(VIEW_WRITE))
#define VIEWS_MODIFY (BIT(VIEW_WRITE) | BIT(VIEW_DELETE) | BIT(VIEW_RENAME) | BIT(VIEW_CHANGE))
#define VIEWS_FILE (VIEWS_OPEN | VIEWS_MODIFY)

enum view view_of(const struct event *event); /* VIEW_COUNT if rules do not see it */
struct event view_event(enum view view); /* the emptiest event of that view */
/* The views of a category; 0 for an unknown one, and err then suggests another. */
unsigned int category_views(const char *category, struct error *err);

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
	SF_LABEL,
	SF_WORKSPACE,
	SF_IN_WORKSPACE,
	SF_CREATED,
	SF_IMAGE,
	SF_COMMAND_LINE,
	SF_PROGRAM,
	SF_PROGRAM_FILE,
	SF_ARGUMENTS,
	SF_SHELL_COMMAND,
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
	SF_PROTOCOL,
	SF_INITIATED,
	SF_SOCKET,
	SF_QUERY,
	SF_ANSWERS,
	SF_CALL,
	SF_CPU,
	SF_MEMORY,
	SF_SENT,
	SF_RECEIVED,
	SF_TASKS,
	SF_COUNT,
};

struct field_ref {
	enum sigma_field id;
	const char *label; /* the KEY of Label.KEY; it points into the name */
};

/* SF_UNKNOWN for a name that is never filled, and err then suggests another. */
struct field_ref field_lookup(const char *name, struct error *err);
unsigned int field_views(enum sigma_field id); /* where it can have a value */

#define VALUES_MAX 64

/* Each text is NUL-terminated beyond len. */
struct values {
	size_t count;
	struct span {
		const char *text;
		size_t len;
	} items[VALUES_MAX];
};

/* It starts out zeroed, and keeps its buffers from one event to the next. */
struct subject {
	const struct event *event;
	enum view view;
	const struct sigma_context *context;
	const struct table *given; /* an example's: struct values by field_key() */
	struct buf given_argv;
	uint64_t known; /* the fields whose slots are of this event */
	struct slot {
		struct values values;
		struct buf text;
		uint64_t stamp; /* of the process that the values are of */
	} slots[SF_COUNT];
};

void subject_begin(struct subject *subject, const struct event *event,
		   const struct sigma_context *context);
void subject_free(struct subject *subject);
/* They last until the next event; those of a label, until another label is asked for. */
const struct values *subject_values(struct subject *subject, struct field_ref field);
/* Appends the key of a field in subject->given. */
void field_key(struct buf *out, struct field_ref field);

/* The workspace, unless there is none or it is the root, which would leave nothing outside. */
const char *workspace_effective(const char *workspace);
