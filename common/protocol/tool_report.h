/*
 * What an agent's harness reports of itself, and how that travels on STATE/tools/socket.
 *
 * A connection carries one report and one reply, each a JSON object and a newline. A report has the
 * form that "cgwarden hook generic" reads. That form is fixed, because a hook outlives an upgrade
 * of the collector. The reply comes when the harness may go on, and has one of these shapes:
 *
 *   {"outside":true}                        the caller is in no sandbox
 *   {"error":"one line"}                    the report makes no sense
 *   {"refused":BOOL,"enforcing":BOOL}       perhaps with "text", which is for the model
 *
 * A connection that ends without a reply is tried again.
 */
#pragma once

#include "common/base/json.h"
#include "common/record/event.h"

/* It has a folder to itself, which a container can be given without the rest of the state. */
#define TOOL_FOLDER "tools"
#define TOOL_SOCKET TOOL_FOLDER "/socket"
#define TOOL_REPORT_MAX (1 << 20) /* bytes on the socket */
#define TOOL_NAME_MAX 256 /* also of an id */
#define TOOL_VIA_MCP "mcp"

/* The socket's path, which the collector leaves on each sandbox's cgroup. */
#define HOOK_SOCKET_ATTRIBUTE "user.cgwarden.socket"

/* What run sets for a sandbox. */
#define HOOK_SOCKET_VARIABLE "CGWARDEN_HOOK_SOCKET"
#define HOOK_COMMAND_VARIABLE                                               \
	"CGWARDEN_HOOK" /* "cgwarden hook", in the form that starts fastest \
			 */
#define HOOK_FOLDER_VARIABLE "CGWARDEN_HOOK_FOLDER" /* with the files of this launch */
#define HOOK_PROGRAM_SUFFIX "-hook" /* of the small program that lies beside cgwarden */

/* It points into the JSON value that it was read from. */
struct tool_report {
	enum op op; /* OP_PROMPT, OP_CALL or OP_RESULT */
	const char *id, *name;
	const char *key; /* from a harness without ids: the same in a call and in its result */
	cJSON *input; /* of a call; may be NULL */
	const char *text; /* of a prompt or a result */
	const char *via;
	int64_t timeout; /* seconds after which the harness gives up on the call; 0 if not known */
	bool cut; /* the input or the text has lost a part on its way */
};

/*
 * As json_parse(), for text that a model chose. Escapes that cJSON would stop at are first
 * overwritten with that of U+FFFD, so that they hide nothing which follows them.
 */
int tool_json_parse(char *text, size_t len, cJSON **out, struct error *err);

int tool_report_read(cJSON *object, struct tool_report *out, struct error *err);
/* Appends the report and a newline, within TOOL_REPORT_MAX. It may shorten the input for that. */
void tool_report_write(struct buf *out, const struct tool_report *report);

/*
 * Appends the value as JSON of at most max bytes, and returns whether it was cut. Long strings lose
 * their middle first, in the value itself, so that one of them cannot push the others out. If that
 * is not enough, the result is a JSON string with the two ends of the value's text.
 */
bool tool_input_write(struct buf *out, cJSON *value, size_t max);
