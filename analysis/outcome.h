/*
 * What became of a sandbox's call. Every view takes this from here, so that nothing is shown as
 * refused, done or granted unless it was.
 *
 * A record alone does not always tell. A gated call is written before it runs, and later records
 * say that it failed, was answered or went on. A call that was only traced has already happened,
 * whatever the rules or a person say of it afterwards.
 */
#pragma once

#include "common/base/table.h"
#include "common/record/event.h"

enum outcome {
	OUTCOME_NONE, /* the record is no call */
	OUTCOME_DONE,
	OUTCOME_FAILED, /* the kernel gave an error */
	OUTCOME_REFUSED, /* cgwarden made it fail */
	OUTCOME_HELD, /* it has not run, and nobody has answered */
	OUTCOME_APPROVED, /* it may run, but has not been seen to */
	OUTCOME_COUNT,
};

extern const char *const outcome_names[];

/* What the call's own record says. For a result record, what it says of its call. */
enum outcome outcome_of_record(const struct event *event);

/* An exec that only looked for its program in one of the folders of PATH. */
bool outcome_is_path_probe(const struct event *event);

/* The terms of an approval as the engine applies them, with the defaults filled in. */
struct approval_terms {
	const char *scope; /* "action" unless a grant was made */
	const char *duration; /* "once" unless a grant was made */
	bool grants; /* it also covers later calls */
};

struct approval_terms approval_terms(const struct event *approval);

/* Whether a request about this record keeps its call waiting. If not, a refusal suspends. */
bool outcome_request_holds(const struct event *asked_about);

struct call_outcome {
	enum kind kind;
	enum outcome outcome;
	char result[24]; /* the errno's name, if it failed or was refused */
	bool asked; /* a request was opened about it */
	bool afterwards; /* a request about it holds nothing, and its answer does not decide it */
	struct {
		enum op op; /* approve, deny or timeout; none until there is an answer */
		int64_t time;
		char *by, *reason, *scope, *duration; /* the last two only if a grant was made */
	} answer;
	uint64_t address; /* of a connect: a hash of its sandbox, address and port */
	uint64_t saving_thread; /* of a call that waited for a snapshot: a hash of its thread */
	void *owner; /* the caller's, to find what it has built for this call */
	bool kept;
};

/* Follows the calls of one sandbox or of many. It starts out zeroed. */
struct outcomes {
	struct table recent, asked; /* by the id of the call's record */
	struct call_outcome **kept;
	size_t kept_count;
	struct call_outcome plain; /* for a call about which no later record can come */
	enum outcome before; /* what the call that was last returned had been; NONE if it is new */
};

/* Whether later records can change or add to what this one says. */
bool outcome_may_follow(const struct event *event);

/*
 * Takes records in order. Returns the call that this record is, or is about (a result, a request,
 * an answer, a proceed); otherwise NULL. The pointer holds until the next call. Memory is bounded:
 * a result is matched with the last 8,192 gated calls, and an answer with the last 4,096 requests.
 */
struct call_outcome *outcomes_add(struct outcomes *outcomes, const struct event *event);
/* The outcome of the record that was added last. It stays up to date until outcomes_free(). */
const struct call_outcome *outcomes_keep(struct outcomes *outcomes, const struct event *event);
void outcomes_free(struct outcomes *outcomes);

static inline void outcomes_free_auto(struct outcomes *outcomes)
{
	outcomes_free(outcomes);
}

/* Adds "outcome", as openapi.yaml describes it, to an open object, unless there is none to tell. */
void outcome_to_json(struct buf *json, const struct call_outcome *call);
/* Appends a few words for a person, safe for a terminal: "happened; approved by ann". */
void outcome_describe(struct buf *out, const struct call_outcome *call);
