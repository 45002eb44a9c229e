/*
 * What people have said about one sandbox's actions, beyond the call that was held: grants and
 * remembered refusals. Both go by what is done and never by who does it, so a reused pid inherits
 * nothing. Subjects are compared whole, since a sandbox could aim at a hash.
 */
#pragma once

#include "common/base/table.h"
#include "common/record/event.h"

#define GRANTS_MAX 256
#define REFUSALS_MAX 256

/* The values are stored: append only. */
enum scope {
	SCOPE_ACTION,
	SCOPE_DIR,
	SCOPE_HOST,
	SCOPE_RULE,
	SCOPE_COUNT,
};

/* What an approval asks for. */
struct terms {
	enum scope scope;
	int64_t duration; /* 0: once; DURATION_NEVER: as long as the sandbox lives */
};

struct grant {
	enum scope scope;
	struct buf subject; /* an action's key, a folder or a host */
	struct buf rules; /* a strlist of the ids that it silences */
	bool only_reads;
	int64_t expires;
	struct buf request, by; /* the approval that made it, and who gave that */
};

struct refusal {
	char *rule; /* the one that asked */
	char *why;
	int64_t expires;
};

struct grants {
	struct grant *grants;
	size_t count;
	struct table refusals; /* by the action's key */
};

/* Replaces key with a strlist that is equal for two events if they are the same action. */
void action_key(struct buf *key, const struct event *event);
/* The same by the call's own arguments, with an agent's wrapper left on. */
void call_key(struct buf *key, const struct event *event);
/*
 * Whether next is the second exec of a "#!/usr/bin/env" script: the same script in the same folder,
 * with the end of first's command line and no word besides.
 */
bool action_continues(struct strlist first, struct strlist next);

/* Reads an approval's scope and duration, and checks that they fit the event that it is about. */
int terms_parse(const struct event *approval, const struct event *about, struct terms *terms,
		struct error *err);

/* The oldest goes when there are too many. */
void grants_add(struct grants *grants, const struct event *about, const char *by, enum scope scope,
		struct strlist rules, int64_t now, int64_t expires);
/* The grant under which this rule lets the event pass, or NULL. */
const struct grant *grant_find(const struct grants *grants, const struct event *event,
			       struct strlist key, const char *rule, int64_t now);

void refusal_add(struct grants *grants, struct strlist key, const char *rule, const char *why,
		 int64_t expires);
const struct refusal *refusal_find(const struct grants *grants, struct strlist key, int64_t now);
void refusals_forget(struct grants *grants);

void grants_free(struct grants *grants);
void grants_save(const struct grants *grants, struct buf *out);
void grants_load(struct grants *grants, struct cursor *in, int version);
