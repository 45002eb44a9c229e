/*
 * The control protocol and its client: JSON objects, one a line, on the stream socket
 * STATE/control.sock. A request has "op" and may carry descriptors. Its reply is {"ok":true,...},
 * or {"ok":false,"errno":N,"error":"one line"}: ENOENT for an unknown sandbox or request, EALREADY
 * for one that was answered before, EPERM for a caller that may not, EINVAL for the rest.
 *
 * Callers inside a sandbox are refused. Root may do everything, and may name the person it acts
 * for in "by". Members of the cgwarden group may start sandboxes, and see and manage their own.
 *
 *   status                                    pid, version, host, started, seq, sandboxes,
 *                                             requests, rules, lsm, transient, journal_error,
 *                                             config, events {KIND:n}, actions {ACTION:n}, lost
 *   ps                                        sandboxes: [{id, name, profile, state, risk, gates,
 *                                             cgroup, labels, started, usage, thresholds, ...}]
 *   pending {sandbox?}                        requests: [{id, sandbox, event, expires, recent}]
 *                                             where recent holds the records that led up to it
 *   approve {id, scope?, for?, reason?, by?}  replies once the answer is on disk
 *   deny {id, reason?, by?}
 *   suspend, resume, kill {sandbox, reason?, by?}
 *   set {sandbox, profile?, policy?, labels?}
 *   annotate {id, justified, reason?, by?}
 *   reload                                    rules
 *   sync                                      replies once all that has happened can be read
 *   watch {cgroup, name?, profile?, policy?, labels?, workspace?}        sandbox, as in ps
 *   unwatch {sandbox}
 *
 *   create {name?, profile?, policy?, labels?, workspace?, pid}          sandbox, seccomp
 *       Makes a cgroup and moves the caller's child pid into it, to be traced from its first
 *       exec. seccomp lists the classes for which the caller must install a filter and send
 *       "listener". The sandbox ends when its last task does.
 *   container {pid, annotations, container, name?, seccomp?}             sandbox, if enrolled
 *       From the OCI hook: enrols pid's cgroup, from its first exec, if the configuration asks
 *       for it. seccomp lists the classes that the container's filter notifies.
 *   listener {sandbox | pid} + a seccomp listener
 *       The collector keeps a copy and hands it to the keeper.
 *   attach {sandbox}
 *       Notices follow the reply, and between the replies to later requests:
 *       {"notice":"request","request":{as in pending}} for each that is open and each new one,
 *       {"notice":"answered","id","answer","by"}, {"notice":"refused","text"},
 *       {"notice":"state","state","text"} and {"notice":"end"}.
 *   finish {sandbox}
 *       Kills what is left of a created sandbox; replies once its end can be read. "last" is
 *       true if the collector now exits: it closes the connection when nothing is left behind.
 *   keep {sandbox} + the listener and the keeper's slot
 *       From the keeper. After the reply the connection carries only gate_ask frames, each
 *       answered by one byte, an enum verdict. The collector passes the descriptors to a new
 *       keeper if this one dies.
 *
 * "container" without a pid enrols nothing, and replies with watched and the seccomp classes to
 * ask the runtime for. A runtime's own hand-over, which has "fds" and no "op", is a "listener".
 * "attach" may carry a file in memory, to which each refusal's line is added before its verdict.
 *
 * "sandbox" is a name or an id; "policy" is the text of a policy document (rules/engine/policy.h).
 */
#pragma once

#include "common/base/json.h"
#include "common/record/event.h"

#define STATE_DEFAULT "/var/lib/cgwarden"
#define CONTROL_SOCKET "control.sock"
#define CONTROL_GROUP "cgwarden"
#define CONTROL_MAX_LINE (32 << 20)
#define CONTROL_MAX_FDS 2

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

struct control {
	int fd;
	struct buf in; /* received, not yet returned */
};

/* These work for a folder of any length. */
int socket_listen_at(const char *dir, const char *name);
int socket_connect_at(const char *dir, const char *name);
/* Sends all of data, with the descriptors on its first byte. */
int socket_send(int fd, const void *data, size_t len, const int *fds, size_t fd_count);
/* One read, appended to in; returns its length. Adds to fds, up to CONTROL_MAX_FDS in all. */
ssize_t socket_receive(int fd, struct buf *in, int *fds, size_t *fd_count);

/* -ECONNREFUSED if no collector runs on that state folder. */
int control_connect(const char *state, struct control **out, struct error *err);
void control_close(struct control *control);
DEFINE_AUTO(struct control *, control_close)

/* request is one JSON object, without the newline. */
int control_send(struct control *control, const char *request, const int *fds, size_t fd_count,
		 struct error *err);
/* The next message of any sort: -ETIMEDOUT after timeout_ms (-1: never), -EPIPE at the end. */
int control_receive(struct control *control, int timeout_ms, cJSON **message, struct error *err);
/* Zero for a good reply, else its negative errno and its text. */
int control_check(const cJSON *reply, struct error *err);
/* Sends, receives and checks. reply may be NULL. */
int control_call(struct control *control, const char *request, cJSON **reply, struct error *err);
/* The same on a connection of its own. */
int control_ask(const char *state, const char *request, cJSON **reply, struct error *err);
