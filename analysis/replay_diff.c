#include "analysis/replay_diff.h"

#include "common/base/json.h"

const char *const finding_change_names[FINDING_CHANGE_COUNT] = {
	[FINDING_SAME] = "same",
	[FINDING_NEW] = "new",
	[FINDING_LOST] = "lost",
	[FINDING_CHANGED] = "changed",
};

/* Findings may share a rule, as two limits on one measure do: the nth pairs with the nth. */
static const struct finding *counterpart(const struct finding *own, size_t index,
					 const struct finding *others, size_t count)
{
	size_t earlier = 0;

	for (size_t i = 0; i < index; i++)
		earlier += streq(own[i].rule, own[index].rule);
	for (size_t i = 0; i < count; i++)
		if (streq(others[i].rule, own[index].rule) && earlier-- == 0)
			return &others[i];
	return NULL;
}

/* What a written record left out has not changed. */
static bool finding_differs(const struct finding *was, const struct finding *now)
{
	return (was->action && was->action != now->action) ||
	       (was->level && was->level != now->level) ||
	       (was->score.set && was->score.value != now->score.value) ||
	       (was->shadow == FLAG_TRUE) != (now->shadow == FLAG_TRUE);
}

bool diff_finding_at(const struct old_decision *before, const struct event *event, size_t index,
		     enum finding_change *change, const struct finding **finding)
{
	const struct finding *other;

	if (index < event->finding_count) {
		*finding = &event->findings[index];
		other = counterpart(event->findings, index, before->findings,
				    before->finding_count);
		if (!other)
			*change = FINDING_NEW;
		else
			*change = finding_differs(other, *finding) ? FINDING_CHANGED : FINDING_SAME;
		return true;
	}
	index -= event->finding_count;
	if (index >= before->finding_count)
		return false;
	*finding = &before->findings[index];
	other = counterpart(before->findings, index, event->findings, event->finding_count);
	*change = other ? FINDING_SAME : FINDING_LOST;
	return true;
}

static enum action intervention(enum action action, enum flag enforced)
{
	return action > ACTION_ALERT && enforced != FLAG_FALSE ? action : ACTION_NONE;
}

bool diff_alters_history(const struct old_decision *before, const struct event *event)
{
	return intervention(before->action, before->enforced) !=
	       intervention(event->action, event->enforced);
}

bool diff_has_change(const struct old_decision *before, const struct event *event)
{
	const struct finding *finding;
	enum finding_change change;

	for (size_t i = 0; diff_finding_at(before, event, i, &change, &finding); i++)
		if (change)
			return true;
	return before->action != event->action || diff_alters_history(before, event);
}

void diff_to_json(struct buf *out, const struct old_decision *before, const struct event *event,
		  bool diverges)
{
	const struct finding *finding;
	enum finding_change change;

	event_to_json(out, event);
	buf_truncate(out, out->len - 1);
	json_open(out, "diff");
	for (enum finding_change wanted = FINDING_NEW; wanted < FINDING_CHANGE_COUNT; wanted++) {
		json_open_array(out, finding_change_names[wanted]);
		for (size_t i = 0; diff_finding_at(before, event, i, &change, &finding); i++)
			if (change == wanted)
				json_str(out, NULL, finding->rule);
		json_close_array(out);
	}
	json_open(out, "was");
	json_str(out, "action", before->action ? action_names[before->action] : NULL);
	if (before->enforced == FLAG_FALSE)
		json_bool(out, "enforced", false);
	if (before->risk.set)
		json_milli(out, "risk", before->risk.value);
	json_close(out);
	json_bool(out, "diverges", diverges);
	json_close(out);
	json_close(out);
}
