/*
 * One message while it is being served. Its handler adds members to the reply and returns zero, or
 * fails and fills err. What would make the loop wait is left to a job: the handler returns
 * operation_continue(), and another handler carries on when the job is done.
 */
#pragma once

#include "collector/control/client.h"
#include "collector/control/views.h"
#include "collector/gate/intake.h"
#include "collector/reload.h"

#define OPERATION_WAITS 1

struct operation;
typedef int operation_handler(struct operation *operation);

/* What operations act on. */
struct operation_scope {
	struct sandboxes *sandboxes;
	struct intake *intake;
	struct listeners *listeners;
	struct reloader *reloader;
	struct jobs *changes; /* compiles rules and moves tasks */
	struct jobs *readings; /* reads /proc */
	int64_t started; /* the collector */
};

struct shown_sandbox {
	const char *id, *cgroup;
	struct inspection inspection;
};

struct operation {
	const struct operation_scope *scope;
	struct sandboxes *sandboxes;
	struct client *client;
	struct arena arena;
	struct message message;
	struct sandbox *sandbox; /* that the message is about; NULL again if it ends during a job */
	const char *by;
	struct buf reply;
	struct error err;
	int result; /* OPERATION_WAITS until it is known */

	/* The reply is held back until this record is durable, and this sandbox has ended. */
	int64_t awaited_seq;
	const char *awaited_end;

	/* For its jobs. */
	struct job job;
	operation_handler *then;
	const char *sandbox_id;
	int job_result;
	struct compilation *compilation;
	int child_pidfd, procs_fd;
	struct shown_sandbox *shown;
	size_t shown_count;
};

struct operation *operation_new(const struct operation_scope *scope, struct client *client);
void operation_free(struct operation *operation);
/* Takes the result of a handler, or of something else that it waited for. context is the operation.
 */
void operation_settle(void *context, int result);

/* begin and work are those of struct job, and get the operation. Returns OPERATION_WAITS. */
int operation_continue(struct operation *operation, struct jobs *jobs, void (*begin)(void *),
		       void (*work)(void *), operation_handler *then);
/* Ends with "sandbox" in the reply; without operation->sandbox, with all of the caller's. */
int operation_show(struct operation *operation);
/* Has the reply wait until what was just recorded is on disk. */
void operation_commit(struct operation *operation);
int operation_refuse_other_users(struct operation *operation);
