#include "rules/engine/votes.h"

#include <strings.h>

#include "common/base/text.h"
#include "rules/engine/stored.h"

int quorums_parse(struct arena *arena, const struct yaml *node, const struct quorum **list,
		  struct error *err)
{
	if (node && node->type != YAML_MAP)
		return yaml_error(
			node, err,
			"\"approvers\" maps levels and rules to numbers of people, as in {critical: 2, force-push: 2}");
	YAML_EACH(member, node) {
		struct quorum *quorum = arena_alloc(arena, sizeof(*quorum));
		int level = word_index(member->key, level_names);

		*quorum = (struct quorum){ member, MAX(level, LEVEL_NONE), 1, *list };
		if (yaml_int(member, 1, APPROVERS_MAX, &quorum->people, err))
			return -EINVAL;
		*list = quorum;
	}
	return 0;
}

/* By the finding's rule if that is listed; else by the nearest level that is not above its own. */
static int64_t finding_needs(const struct quorum *list, const struct finding *finding)
{
	const struct quorum *nearest = NULL;

	for (const struct quorum *quorum = list; quorum; quorum = quorum->next) {
		const char *key = quorum->node->key;

		if (!quorum->level && (streq(key, finding->rule) || streq(key, finding->name)))
			return quorum->people;
		if (quorum->level && quorum->level <= finding->level &&
		    (!nearest || quorum->level > nearest->level))
			nearest = quorum;
	}
	return nearest ? nearest->people : 1;
}

int64_t quorums_needed(const struct quorum *list, const struct event *event)
{
	int64_t needed = 0;

	for (size_t i = 0; i < event->finding_count; i++)
		if (event->findings[i].shadow != FLAG_TRUE)
			needed = MAX(needed, finding_needs(list, &event->findings[i]));
	return needed > 1 ? needed : 0;
}

static const char *voter_name(const struct event *vote)
{
	return vote->by ? vote->by : "";
}

static bool has_voted(const struct request *request, const struct event *vote)
{
	STRLIST_EACH(voter, request->view.approvers)
		if (strcasecmp(voter, voter_name(vote)) == 0)
			return true;
	return false;
}

static struct strlist voters_with(struct arena *arena, const struct request *request,
				  const struct event *vote)
{
	AUTO(buf_free) struct buf voters = { 0 };

	buf_add(&voters, request->view.approvers.data, request->view.approvers.len);
	strlist_add(&voters, voter_name(vote));
	return strlist_copy(arena, strlist_of(&voters));
}

/* The last voter must not be able to widen what the others have agreed to. */
static struct terms terms_agreed(const struct request *request, struct terms terms)
{
	if (!request->view.approvers.len)
		return terms;
	terms.duration = MIN(terms.duration, request->terms.duration);
	if (terms.scope != request->terms.scope || !terms.duration)
		terms.scope = SCOPE_ACTION;
	return terms;
}

static const char *duration_text(struct arena *arena, int64_t duration)
{
	if (!duration)
		return "once";
	if (duration == DURATION_NEVER)
		return "sandbox";
	if (duration % NS_PER_SEC)
		return arena_printf(arena, "%lldms", (long long)(duration / NS_PER_MS));
	return arena_printf(arena, "%llds", (long long)(duration / NS_PER_SEC));
}

int vote_check(const struct request *request, struct event *approval, struct arena *arena,
	       struct error *err)
{
	struct terms asked, agreed;

	if (terms_parse(approval, request->view.event, &asked, err))
		return -EINVAL;
	if (!request->view.needed)
		return 0;
	if (has_voted(request, approval))
		return error_set(
			err, -EPERM,
			"%s has approved this request already; it needs %lld different people",
			voter_name(approval), (long long)request->view.needed);
	approval->needed = request->view.needed;
	approval->approvers = voters_with(arena, request, approval);
	if ((int64_t)strlist_count(approval->approvers) < approval->needed) {
		approval->op = OP_VOTE;
		return 0;
	}
	/* The record says what is granted, which may be less than this voter asked for. */
	agreed = terms_agreed(request, asked);
	if (agreed.scope != asked.scope)
		approval->scope = "action";
	if (agreed.scope != asked.scope || agreed.duration != asked.duration)
		approval->duration = duration_text(arena, agreed.duration);
	return 0;
}

bool vote_count(struct request *request, const struct event *vote, struct terms *terms)
{
	if (has_voted(request, vote))
		return false;
	request->terms = *terms = terms_agreed(request, *terms);
	request->view.approvers = voters_with(&request->arena, request, vote);
	return (int64_t)strlist_count(request->view.approvers) >= request->view.needed;
}

void votes_save(const struct requests *requests, struct buf *out)
{
	for (const struct request *request = requests->oldest; request; request = request->next) {
		save_int(out, request->view.needed);
		save_list(out, request->view.approvers);
		save_int(out, request->terms.scope);
		save_int(out, request->terms.duration);
	}
}

void votes_load(struct requests *requests, struct cursor *in)
{
	for (struct request *request = requests->oldest; request; request = request->next) {
		request->view.needed = load_int(in, APPROVERS_MAX);
		request->view.approvers = strlist_copy(&request->arena, load_list(in));
		request->terms.scope = (enum scope)load_int(in, SCOPE_COUNT - 1);
		request->terms.duration = load_int(in, INT64_MAX);
	}
}
