/*
 * Approval by several people. A profile's "approvers" says how many a request needs, which is fixed
 * when it opens. Each approval is a vote, and the one that completes the number answers the
 * request. People are told apart by their names in the journal, without regard to case.
 */
#pragma once

#include "common/base/yaml.h"
#include "rules/engine/request.h"

#define APPROVERS_MAX 9

/* One member of "approvers". Those of a profile come before those of the profile that it extends.
 */
struct quorum {
	const struct yaml *node; /* its key is a level, or a rule's name or id */
	enum level level; /* LEVEL_NONE for a rule */
	int64_t people;
	const struct quorum *next;
};

/* Puts the members of the map, which may be NULL, in front of the list. */
int quorums_parse(struct arena *arena, const struct yaml *node, const struct quorum **list,
		  struct error *err);
/* The most that any finding of the event needs; 0 if one person will do. */
int64_t quorums_needed(const struct quorum *list, const struct event *event);

/*
 * Makes an approval of the request into the record that is to be written: a vote, or the approval
 * of all who voted. It fails for a person who has voted already. What it adds lives in the arena.
 */
int vote_check(const struct request *request, struct event *approval, struct arena *arena,
	       struct error *err);
/*
 * Counts a vote or an approval, and returns whether the request now has enough. terms are the
 * record's, and become those that all voters have agreed to.
 */
bool vote_count(struct request *request, const struct event *vote, struct terms *terms);

void votes_save(const struct requests *requests, struct buf *out);
void votes_load(struct requests *requests, struct cursor *in);
