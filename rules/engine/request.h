/*
 * One sandbox's requests: the open ones, and the latest that were answered. An answered one is
 * kept so that the held call finds its answer when it comes again, and a second answer is told
 * who gave the first.
 */
#pragma once

#include "rules/engine/decision.h"
#include "rules/engine/grant.h"

#define REQUESTS_OPEN_MAX 256 /* reached only in a replay, which may hold no answers */
#define REQUESTS_ANSWERED_MAX 64

/* The values are stored: append only. */
enum answer {
	ANSWER_OPEN,
	ANSWER_APPROVED,
	ANSWER_REFUSED,
	ANSWER_TIMED_OUT,
	ANSWER_VOID, /* the sandbox was killed first */
	ANSWER_COUNT,
};

struct request {
	struct request_view view;
	struct request *next; /* a younger one */
	struct arena arena;
	struct strlist key; /* of the action */
	int64_t *added; /* the risk that each of the event's findings added */
	int64_t opened, answered;
	enum answer answer;
	struct terms terms; /* that its approvers have all agreed to */
	const char *by, *why;
	bool holds_call;
	bool completed; /* the call has had its answer */
	bool caller_gone, caller_killed;
	bool retried;
};

struct requests {
	struct request *oldest;
	size_t open;
};

/* Copies the event. added has a value for each of its findings. */
struct request *request_open(struct requests *requests, const struct event *event,
			     const int64_t *added, int64_t now, int64_t expires, const char *why);
void request_close(struct requests *requests, struct request *request, enum answer answer,
		   int64_t now, const char *by, const char *why);

/* By the id of its record, or by that record's seq in decimal. */
struct request *request_find(const struct requests *requests, const char *id);
/* The one that holds or held this very call. */
const struct request *request_of_call(const struct requests *requests, const struct event *call);
/* The open one that expires first, or NULL if none does. */
const struct request *request_next_to_expire(const struct requests *requests);
/* Whether an open request that holds no call already asks about this rule. */
bool requests_ask_about(const struct requests *requests, const char *rule);
/* An approved request that also covers this action, since its caller may have given up. */
struct request *request_covering_retry(const struct requests *requests, struct strlist key,
				       int64_t now);
/* The approved exec of a "#!/usr/bin/env" script, if this exec is env starting its interpreter. */
const struct request *request_covering_interpreter(const struct requests *requests,
						   struct strlist key, int64_t pid, int64_t now);
/* The approved opening of a file, if this call is that process truncating it soon afterwards. */
const struct request *request_covering_truncate(const struct requests *requests,
						const struct event *call, struct strlist key,
						int64_t now);
/* The request's finding of this rule, or NULL. One in shadow does not count. */
const struct finding *request_finding(const struct request *request, const char *rule);
void requests_note_exit(struct requests *requests, const struct process *process);

void requests_free(struct requests *requests);
void requests_save(const struct requests *requests, struct buf *out);
void requests_load(struct requests *requests, struct cursor *in);
