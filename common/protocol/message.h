/*
 * What processes say to the collector, and what it tells them unasked. message_info has a row for
 * each message with who may send it, and message_decode() is the only reader of what they send.
 *
 * On the wire a message is a JSON object and a newline, with "op" for its name and the members of
 * struct message. That form is fixed, because a run, a keeper and a container's runtime outlive an
 * upgrade of the collector. There are two other forms: a runtime's hand-over of a seccomp listener
 * is the container's state, on any number of lines; and after "keep" a connection carries only
 * gate_ask frames. common/protocol/control.h has the client's side.
 *
 * A reply is {"ok":true,...}, or {"ok":false,"errno":N,"error":"one line"}: ENOENT for an unknown
 * sandbox or request, EALREADY for one that was answered before, EPERM for a caller that may not,
 * EIO for what could not be recorded, and EINVAL for the rest. "sandbox" is a name or an id.
 */
#pragma once

#include "common/record/event.h"

#define MESSAGE_MAX (32 << 20)
#define ASK_MAX (1 << 20)

/* Each with the members that it reads, and after the arrow those of its reply. */
enum message_type {
	MESSAGE_STATUS, /* -> pid, version, host, started, seq, sandboxes, requests, rules, ... */
	MESSAGE_PS, /* id (or a name), ids -> sandboxes, or only their ids */
	MESSAGE_PENDING, /* sandbox, id, ids -> requests, each with what led up to it */
	MESSAGE_APPROVE, /* id, scope, for, reason, by; the reply comes once it is on disk */
	MESSAGE_DENY, /* id, reason, by */
	MESSAGE_SUSPEND, /* sandbox, reason, by; likewise the next two */
	MESSAGE_RESUME,
	MESSAGE_KILL,
	MESSAGE_SET, /* sandbox, profile, policy, agent, labels -> sandbox */
	MESSAGE_ANNOTATE, /* id, justified, reason, by, and "sandbox" as the record has it */
	MESSAGE_RELOAD, /* -> rules */
	/*
	 * labels, and perhaps a signed policy -> serial, of the one in force. The first labels that
	 * a collector is told are the host's for good (collector/fleet_policy.h).
	 */
	MESSAGE_POLICY,
	MESSAGE_SYNC, /* the reply comes once all that has happened can be read */
	MESSAGE_SNAPSHOTS, /* this and the next three: see common/protocol/snapshot_client.h */
	MESSAGE_SNAPSHOT,
	MESSAGE_DIFF,
	MESSAGE_UNDO,
	MESSAGE_RECORDS, /* sandbox, with a pipe: the records of the caller's sandboxes go into it
			  */
	MESSAGE_WATCH, /* cgroup, name, profile, policy, agent, labels, workspace -> sandbox */
	MESSAGE_UNWATCH, /* sandbox */
	/*
	 * pid, and the members of "watch" but cgroup -> sandbox, seccomp. It moves the caller's
	 * child into a new cgroup, to be traced from its first exec. The caller must install a
	 * filter for the classes in seccomp, and send "listener". The sandbox ends when its last
	 * task does. A caller that can filter signals says so in seccomp; an older run cannot.
	 */
	MESSAGE_CREATE,
	/*
	 * pid, annotations, container, name, seccomp -> sandbox. The OCI hook has pid's cgroup
	 * enrolled if the configuration selects it. Without a pid nothing is enrolled, and the
	 * reply has watched and the seccomp classes to ask the runtime for.
	 */
	MESSAGE_CONTAINER,
	MESSAGE_LISTENER, /* sandbox or pid, with a seccomp listener for the keeper to serve */
	/* sandbox, and perhaps a file in memory for the refusals' lines. Notices follow the reply.
	 */
	MESSAGE_ATTACH,
	/*
	 * sandbox -> last. It kills what is left of a created sandbox, and replies once the end can
	 * be read. If last is true the collector now exits, and closes the connection as it does.
	 */
	MESSAGE_FINISH,
	MESSAGE_KEEP, /* sandbox, with its listener and the keeper's slot -> seccomp */
	MESSAGE_ASK, /* a gate_ask frame; the reply is one byte, an enum verdict */
	MESSAGE_COUNT,
};

/* Nobody inside a sandbox may send anything. */
enum sender {
	SENDER_NOBODY = 0,
	SENDER_MEMBER = 1, /* of the cgwarden group, about their own sandboxes only */
	SENDER_SERVICE = 2, /* the collector's child, on behalf of people with tokens */
	SENDER_ROOT = 4,
};

enum sandbox_use {
	SANDBOX_UNUSED,
	SANDBOX_OPTIONAL, /* one that is named must be live */
	SANDBOX_REQUIRED,
	SANDBOX_MAY_HAVE_ENDED,
};

struct message_info {
	const char *name; /* NULL: it has no JSON form */
	unsigned int senders;
	enum sandbox_use sandbox;
	size_t descriptors; /* that must come with it */
	bool loosens; /* it can let a sandbox go on, so it needs a journal and a right to answer */
	bool is_snapshot_job;
};

extern const struct message_info message_info[MESSAGE_COUNT];

/* What the kernel must find when an allowed exec takes place, or it kills the process. */
struct exec_identity {
	uint64_t inode;
	uint32_t major, minor; /* of the file system */
	uint32_t argv_len; /* before any cut */
	uint32_t predicted; /* 0: a binfmt_misc handler will choose the file and argv */
};

/*
 * A packed event of size bytes follows. It has kind, thread and file or net; for an exec, a
 * process with exe, invoked, script, deleted, memfd and argv as they will be, not redacted.
 */
struct gate_ask {
	uint32_t size;
	uint16_t cpu; /* the keeper's */
	uint16_t next_us; /* within which it expects to send another; or zero */
	struct exec_identity exec;
};

/* A zeroed member is absent. */
struct message {
	enum message_type type;
	bool is_hand_over; /* a "listener" in a container runtime's own form */
	const char *sandbox, *id, *scope, *duration, *reason, *by, *cgroup;
	const char *policy; /* the text of a policy document (rules/engine/policy.h) */
	const char *identity; /* the agent's token, for "create", "watch" and "set" */
	struct sandbox_info info; /* name, profile, workspace, agent, labels, container */
	struct strlist annotations; /* "KEY=VALUE" */
	const char *container_name; /* this and the next as the engine has them, to be chosen by */
	struct strlist container_labels;
	unsigned int seccomp; /* a mask of classes */
	int64_t pid;
	bool justified, ids;
	bool hooked; /* run has installed the agent's hooks */
	const struct sandbox_info *about; /* "sandbox", where that is an object */
	const char *snapshot; /* the id of the one to compare with, or to restore */
	struct strlist paths; /* in a workspace; they need not be UTF-8 */
	bool patch, dry_run, counts_only;
	int64_t limit; /* of the items in the answer */
	struct gate_ask ask;
	struct event call; /* that an ask is about; it points into the input */
};

/* One for each connection. It starts out zeroed. */
struct message_decoder {
	bool asks; /* "keep" has been accepted */
	bool has_descriptors, ended; /* of the input; the caller keeps these up to date */
	size_t searched, depth;
	bool in_string, escaped;
};

/*
 * Decodes the first message of the input into the arena. *used is zero while it is incomplete.
 * An error with *used set is about that message alone; without, the connection is beyond repair.
 */
int message_decode(struct message_decoder *decoder, const char *input, size_t len, size_t *used,
		   struct arena *arena, struct message *message, struct error *err);
/* Appends the JSON form, without the newline. */
void message_encode(struct buf *out, const struct message *message);

/* What a client that is attached to a sandbox is told, as {"notice":NAME,...}. */
enum notice_type {
	NOTICE_REQUEST, /* request, as in the reply to "pending" */
	NOTICE_ANSWERED, /* id, answer, by */
	NOTICE_REFUSED, /* text */
	NOTICE_STATE, /* state, text */
	NOTICE_SAY, /* text: a line for the person */
	NOTICE_END,
	NOTICE_VOTE, /* by, and request as it is now: it needs more people */
};

extern const char *const notice_names[];

struct notice {
	enum notice_type type;
	const char *id, *answer, *by, *state, *text;
};
