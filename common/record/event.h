/*
 * The one event model: what the probes and gates produce, the rules score, the journal stores and
 * the exporters format. An event owns nothing: it is valid for as long as its producer says, and
 * event_copy() makes one that lasts. A zeroed member is absent. Strings are raw bytes.
 *
 * Every member has a row in the field table (common/record/field.h), which drives JSON, the packed
 * form and --where. docs/records.md describes the records for their readers.
 */
#pragma once

#include "common/base/buf.h"

#define ARGV_MAX (128 << 10) /* bytes of argv that a record keeps, with the NULs */
#define ANCESTORS_MAX 16
#define FINDINGS_MAX 65536 /* that a reader accepts in one record */
#define EVENT_ID_SIZE 40

/* The values of these enums are stored: append only. */
enum kind {
	KIND_NONE,
	KIND_EXEC,
	KIND_EXIT,
	KIND_OPEN,
	KIND_DELETE,
	KIND_RENAME,
	KIND_CHANGE,
	KIND_CONNECT,
	KIND_LISTEN,
	KIND_DNS,
	KIND_PRIVILEGE,
	KIND_USAGE,
	KIND_RESULT,
	KIND_SANDBOX,
	KIND_APPROVAL,
	KIND_GAP,
	KIND_CONFIG,
	KIND_HEARTBEAT,
	KIND_SNAPSHOT,
	KIND_TOOL,
	KIND_FLOW,
	KIND_SIGNAL,
	KIND_COUNT,
};

/* What one of cgwarden's own records is about. "In" moves the engine; "out" only reports. */
enum op {
	OP_NONE,
	OP_START, /* sandbox, in: cgroup, gates, by, detail, payload; config, in: payload, detail */
	OP_SET, /* sandbox, in: a new profile or labels, gates, by, payload */
	OP_SUSPEND, /* sandbox, in: by, reason */
	OP_RESUME, /* sandbox, in: by, reason */
	OP_KILL, /* sandbox, in: by, reason */
	OP_RECOVER, /* sandbox, in: a timer found that the throttle can end */
	OP_END, /* sandbox, in: reason */
	OP_STATE, /* sandbox, out: state, ref */
	OP_REFREEZE, /* sandbox, out: a thaw from outside was undone */
	OP_REQUEST, /* approval, out: request, ref, expires, event */
	OP_APPROVE, /* approval, in: request, by, reason, scope, duration, approvers */
	OP_DENY, /* approval, in: request, by, reason */
	OP_TIMEOUT, /* approval, in: request; sandbox, in: suspend_timeout has passed */
	OP_PROCEED, /* approval, in: request; the approved call has completed */
	OP_REJECT, /* approval, out: a caller inside the sandbox tried the control API */
	OP_ANNOTATE, /* approval, out: ref, justified, by, reason */
	OP_LOST, /* gap, out: count, reason */
	OP_MISSING, /* gap, out: reason; a gate or probe that cannot be had */
	OP_EXPIRED, /* gap, out: count, reason, detail; retention removed records */
	OP_RELOAD, /* config, in: payload, detail, by */
	OP_ALIVE, /* heartbeat, out: detail */
	OP_SEAL, /* heartbeat, out: detail */
	OP_TAKE, /* snapshot, out: stored, ref, expires */
	OP_RESTORE, /* snapshot, out: stored, count, by */
	OP_SKIP, /* snapshot, out: stored, ref, reason; one that could not be taken, or not whole */
	OP_EXPIRE, /* snapshot, out: stored, reason */
	OP_STOP, /* config, out: reason; the collector ends */
	OP_PROMPT, /* tool, in: tool.text */
	OP_CALL, /* tool, in: tool.id, name, input, marks, via */
	OP_RESULT, /* tool, in: tool.id, name, marks, and as text the words that earned a mark */
	OP_VOTE, /* approval, in: as OP_APPROVE, but the request needs more people */
	OP_COUNT,
};

enum action {
	ACTION_NONE,
	ACTION_ALERT,
	ACTION_THROTTLE,
	ACTION_PAUSE,
	ACTION_DENY,
	ACTION_SUSPEND,
	ACTION_KILL,
	ACTION_COUNT,
};

enum level {
	LEVEL_NONE,
	LEVEL_INFORMATIONAL,
	LEVEL_LOW,
	LEVEL_MEDIUM,
	LEVEL_HIGH,
	LEVEL_CRITICAL,
	LEVEL_COUNT,
};

enum sandbox_state {
	STATE_NONE,
	STATE_RUNNING,
	STATE_THROTTLED,
	STATE_PAUSED,
	STATE_SUSPENDED,
	STATE_KILLED,
	STATE_COUNT,
};

enum gate {
	GATE_NONE,
	GATE_SECCOMP,
	GATE_CGROUP,
	GATE_LSM,
	GATE_HOOK, /* the harness itself waits for the verdict on a tool call */
	GATE_COUNT,
};

enum access {
	ACCESS_NONE,
	ACCESS_READ,
	ACCESS_WRITE,
};

/* Where a connect's net.host comes from. All but a lookup are the sandbox's own word. */
enum named_by {
	NAMED_BY_NONE,
	NAMED_BY_DNS,
	NAMED_BY_PROXY, /* the target of an HTTP or SOCKS proxy request */
	NAMED_BY_TLS,
	NAMED_BY_HTTP, /* the Host header */
};

enum flag {
	FLAG_UNSET,
	FLAG_FALSE,
	FLAG_TRUE,
};

/* A set of classes is a mask of 1 << class. */
enum gate_class {
	CLASS_EXEC,
	CLASS_CONNECT,
	CLASS_WRITE,
	CLASS_DELETE,
	CLASS_READ,
	CLASS_SIGNAL,
	CLASS_COUNT,
};

enum verdict {
	VERDICT_ALLOW,
	VERDICT_DENY, /* fails with EPERM */
	VERDICT_HOLD, /* the sandbox is freezing: make the call restart */
};

/* What holds for all records of a kind. The order of the enum says nothing. */
struct kind_info {
	bool is_call; /* a system call or a tool's, which a result record can report on */
	bool is_activity; /* something that a sandbox did or used, as opposed to what cgwarden did
			   */
	bool is_scored; /* the rules are tried on it: activity, and the results of calls */
	bool is_about_host; /* it makes sense without a sandbox */
};

extern const struct kind_info kind_info[KIND_COUNT];

/* What an op does to the engine; one that does neither only reports. */
struct op_info {
	bool answers; /* in an approval record, it settles a request */
	bool commands; /* in a sandbox record, it starts, changes or ends the sandbox */
};

extern const struct op_info op_info[OP_COUNT];

/* Indexed by value and NULL-terminated. A NONE is "none". */
extern const char *const kind_names[], *const op_names[], *const action_names[];
extern const char *const level_names[], *const state_names[], *const gate_names[];
extern const char *const access_names[], *const class_names[], *const named_by_names[];

/* A number for which zero is a value. */
struct opt {
	bool set;
	int64_t value;
};

#define OPT(number) ((struct opt){ true, (number) })

/*
 * A stamp is not stored. Within one process, two structs with the same stamp (from stamp_next())
 * have the same contents, so that work on them can be cached. Zero promises nothing.
 */
uint64_t stamp_next(void);

struct sandbox_info {
	uint64_t stamp;
	const char *id, *name, *profile, *workspace;
	const char *agent; /* the name of its preset */
	const char *started_by; /* the person, also behind sudo */
	struct {
		const char *issuer, *subject;
		int64_t expires;
	} identity; /* from the agent's token, which the collector has verified */
	struct strlist labels; /* "KEY=VALUE" */
	struct {
		const char *id, *runtime, *image, *pod, *namespace;
	} container;
};

struct process {
	uint64_t stamp;
	/* At its exit, the stamp that it had but for how it ended; or zero. */
	uint64_t living_stamp;
	const char *id; /* "PID-START", START in clock ticks since boot */
	int64_t pid;
	const char *exe; /* the real file; for a script, its interpreter */
	const char *invoked; /* exe as it was named, made absolute */
	const char *script;
	enum flag deleted, memfd; /* of exe */
	struct strlist argv;
	const char *command; /* of a shell: what the model wrote, without its agent's wrapper */
	const char *cwd;
	struct {
		int64_t in, out; /* the inodes of pipes on standard input and output, at the exec */
	} pipe;
	struct opt uid;
	const char *user;
	struct opt exit_code;
	int64_t signal;
	struct {
		const char *id;
		int64_t pid;
		const char *exe, *invoked, *script;
		struct strlist argv;
	} parent;
	struct strlist ancestors; /* programs, the parent's first, within the sandbox */
};

/* What an agent's harness says of itself. It can raise a finding, and never excuses one. */
struct tool_use {
	const char *id, *name; /* on what the kernel saw: of the call that it belongs to */
	const char *input; /* JSON, kept as text since it may have been cut */
	const char *text;
	struct strlist marks; /* secret, injection, and a classifier's own */
	const char *via; /* "mcp" if the relay before a server reported it, and not a hook */
};

struct finding {
	const char *rule; /* its id */
	const char *name, *title;
	enum level level;
	struct opt score; /* thousandths */
	enum action action;
	enum flag shadow;
	const char *message, *author;
	struct strlist tags;
};

struct event {
	const char *id;
	int64_t seq;
	int64_t time; /* nanoseconds since 1970 */
	const char *host;
	enum kind kind;
	enum op op;
	const struct sandbox_info *sandbox;
	const struct process *process;
	int64_t thread; /* on gated calls, so that a retry finds its request */
	struct {
		const char *path;
		struct strlist names; /* others by which the file was reached or is guarded */
		const char *from; /* a rename's source, a link's target */
		enum access access;
		const char *change; /* chmod, truncate, link, symlink, mknod */
		const char *mode; /* octal, for chmod and mknod */
		enum flag resolved; /* only ever false: this is the caller's string */
		enum flag created; /* on opens for writing */
		enum flag directory;
	} file;
	struct {
		const char *ip;
		struct opt port;
		const char *protocol; /* tcp, udp, unix, ... */
		const char *host;
		enum named_by named_by;
		const char *via; /* "ADDRESS:PORT" of the proxy; the above is what lies behind it */
		const char
			*lookup; /* with a name from the bytes: the DNS name of the socket's peer */
		enum flag probe; /* only ever true: it sends nothing until its first packet is
				    decided */
		const char *path; /* of a Unix socket; "@name" if abstract */
		struct {
			int64_t pid;
			const char *exe;
			enum flag inside; /* whether it is in this sandbox */
		} peer; /* who listens on a Unix socket */
	} net;
	struct {
		const char *name;
		struct strlist answers;
	} dns;
	struct tool_use tool; /* on a request: the call and the prompt that it came from */
	enum flag hook; /* only ever true: an exec of cgwarden's own hook */
	struct opt signal;
	struct {
		int64_t pid;
		const char *exe;
		const char *scope; /* "group" or "all": the signal is for more than this process */
	} target; /* of a signal: a process outside the sandbox */
	struct {
		struct strlist given, real; /* of equal length */
	} links; /* the operands of a delete command that lead through a symbolic link, and where */
	struct {
		struct opt files; /* that a recursive delete would remove */
		struct opt saved; /* of those, the ones that a snapshot takes first */
		enum flag partial; /* only ever true: there may be more */
		struct strlist places; /* "host=NAME", "database=NAME" and the like */
	} stake; /* of a gated exec, for the person who may be asked about it */
	const char *call;
	struct {
		/* CPU and bytes count since the sandbox's last usage record; the rest are levels.
		 */
		struct opt cpu_ms, memory_bytes, sent_bytes, received_bytes, tasks;
		const char *sent_to; /* the destination that took the most of sent_bytes */
	} usage;
	const char *ref; /* another record's id */
	const char *result; /* "ok" or an errno name */
	enum gate gate;

	/* See enum op. */
	enum sandbox_state state;
	const char *cgroup;
	struct strlist gates; /* "CLASS=GATE" */
	const char *request; /* a request's id is that of the record which opened it */
	int64_t expires;
	const char *by, *reason;
	const char *scope; /* action, dir, host, rule */
	const char *duration; /* once, sandbox, or a duration */
	int64_t needed; /* the people who must approve a request, if that is more than one */
	struct strlist approvers; /* those who have, with this record */
	enum flag justified;
	int64_t count;
	struct {
		const char *id, *cause;
		struct opt files, bytes;
		enum flag complete;
	} stored; /* the snapshot that a record is about */
	const char *event; /* JSON: the record that a request is about */
	const char *detail; /* JSON object */
	const char *payload; /* a policy (rules/engine/policy.h): journalled, never printed or
				exported */

	/* The decision. */
	const struct finding *findings;
	size_t finding_count;
	struct opt risk; /* thousandths, after this event */
	enum action action;
	enum flag enforced; /* only ever false */
	enum flag snapshot; /* only ever true: the workspace is saved before the call goes on */
	struct {
		const char *request, *by; /* the approval that made it, and who gave that */
	} grant; /* under which the call passed without a question */

	struct strlist truncated; /* names of fields */
	int64_t described_in; /* only in what a sink sends: see described.h */
};

/* A deep copy, in the arena. */
struct event *event_copy(struct arena *arena, const struct event *event);

/* The gate classes that the call falls under: both write and delete for a rename. */
unsigned int event_classes(const struct event *event);
/* Whether some gate could make it wait: a call of one of those classes, or a tool call. */
bool event_is_holdable(const struct event *event);
/* Whether tool.text is a person's prompt, which leaves the host only where that is asked for. */
bool event_has_prompt(const struct event *event);
/* Appends a call's name and input for a person, not yet safe for a terminal. */
void tool_describe(struct buf *out, const struct tool_use *tool);
/* The "tool" of an open request, with the prompt as text. It points into the JSON. */
struct cJSON;
struct tool_use request_intent(const struct cJSON *request);
/* An exec that failed at one of the folders in PATH, after which the caller tries the next. */
bool event_is_path_miss(const struct event *event);
/* A connect that was read from the bytes of a connection, which has an earlier record too. */
bool event_is_from_bytes(const struct event *event);
/* Such a connect that only confirms the name under which its connection was made. */
bool event_confirms_name(const struct event *event);
/* Appends what the event acts on: a path; a program and its arguments; a host and its port. */
void event_subject(struct buf *out, const struct event *event);
/* Appends bytes that are the same for a call and its retry, at a gate and in the trace. */
void event_action(struct buf *out, const struct event *event);
/* Appends one line for a person, safe for a terminal, without the kind: "write /etc/hosts". */
void event_describe(struct buf *out, const struct event *event);
/* Who gave an answer, as in "A and B" if it took several people; NULL for nobody. Free it. */
char *event_answered_by(const struct event *answer);

/* Appends the native record, without a newline, as a value of common/base/json.h. */
void event_to_json(struct buf *out, const struct event *event);
/* Needs only "kind"; skips members that it does not know. Everything lives in the arena. */
int event_from_json(struct arena *arena, const char *text, size_t len, struct event *event,
		    struct error *err);
int event_from_value(struct arena *arena, const struct cJSON *record, struct event *event,
		     struct error *err);

/* The packed form of a whole event (common/record/field.h). An unpacked one points into the input.
 */
void event_pack(struct buf *out, const struct event *event);
int event_unpack(struct arena *arena, struct cursor *in, struct event *event);
