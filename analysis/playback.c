#include "analysis/playback.h"

#include <inttypes.h>
#include <time.h>

#include "common/base/json.h"

enum change {
	CHANGE_NONE,
	CHANGE_NEW,
	CHANGE_LOST,
	CHANGE_CHANGED,
	CHANGE_COUNT,
};

static const struct {
	const char *word;
	enum colour colour;
} changes[CHANGE_COUNT] = {
	[CHANGE_NEW] = { "new", COLOUR_GREEN },
	[CHANGE_LOST] = { "lost", COLOUR_RED },
	[CHANGE_CHANGED] = { "changed", COLOUR_YELLOW },
};

int playback_init(struct playback *playback, const struct cli *cli)
{
	const char *speed = cli_value(cli, "speed");
	char *end;

	*playback = (struct playback){ .diff = cli_flag(cli, "diff") };
	printer_init(&playback->printer, cli);
	if (!speed)
		return EXIT_SUCCESS;
	playback->speed = strtod(speed, &end);
	if (!(playback->speed >= 0.001) || (*end && !streq(end, "x")))
		return cli_usage(
			cli,
			"--speed takes a factor: 1 for the original pace, 10 for ten times it");
	return EXIT_SUCCESS;
}

/* Several findings may share a rule, as two limits on one measure do: the nth pairs with the nth.
 */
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

/* Goes through the new findings and then the old; false after the last. */
static bool change_at(const struct outcome *before, const struct event *event, size_t index,
		      enum change *change, const struct finding **finding)
{
	const struct finding *other;

	if (index < event->finding_count) {
		*finding = &event->findings[index];
		other = counterpart(event->findings, index, before->findings,
				    before->finding_count);
		*change = !other			   ? CHANGE_NEW :
			  finding_differs(other, *finding) ? CHANGE_CHANGED :
							     CHANGE_NONE;
		return true;
	}
	index -= event->finding_count;
	if (index >= before->finding_count)
		return false;
	*finding = &before->findings[index];
	other = counterpart(before->findings, index, event->findings, event->finding_count);
	*change = other ? CHANGE_NONE : CHANGE_LOST;
	return true;
}

enum action intervention(enum action action, enum flag enforced)
{
	return action > ACTION_ALERT && enforced != FLAG_FALSE ? action : ACTION_NONE;
}

static bool interventions_differ(const struct outcome *before, const struct event *event)
{
	return intervention(before->action, before->enforced) !=
	       intervention(event->action, event->enforced);
}

bool outcome_changed(const struct outcome *before, const struct event *event)
{
	const struct finding *finding;
	enum change change;

	for (size_t i = 0; change_at(before, event, i, &change, &finding); i++)
		if (change)
			return true;
	return before->action != event->action || interventions_differ(before, event);
}

static void diff_write_json(struct buf *out, const struct outcome *before,
			    const struct event *event, bool diverges)
{
	const struct finding *finding;
	enum change change;

	event_to_json(out, event);
	buf_truncate(out, out->len - 1);
	json_open(out, "diff");
	for (enum change wanted = CHANGE_NEW; wanted < CHANGE_COUNT; wanted++) {
		json_open_array(out, changes[wanted].word);
		for (size_t i = 0; change_at(before, event, i, &change, &finding); i++)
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

static const char *would(enum action action, enum flag enforced)
{
	return action && enforced == FLAG_FALSE ? "would " : "";
}

static void diff_print(struct printer *printer, const struct outcome *before,
		       const struct event *event, bool diverges)
{
	const struct finding *finding;
	enum change change;

	printer_record(printer, event);
	for (size_t i = 0; change_at(before, event, i, &change, &finding); i++) {
		const char *name = finding->name ? finding->name : finding->rule;

		if (change)
			printer_line(printer, changes[change].colour, "    %-8s %s (%s)",
				     changes[change].word, finding->title ? finding->title : "",
				     name ? name : "");
	}
	if (before->action != event->action || before->enforced != event->enforced)
		printer_line(printer, COLOUR_NONE, "    action   %s%s -> %s%s",
			     would(before->action, before->enforced), action_names[before->action],
			     would(event->action, event->enforced), action_names[event->action]);
	if (diverges)
		printer_line(
			printer, COLOUR_BOLD,
			"    from here on, this sandbox's history would have gone differently");
}

static void playback_wait(struct playback *playback, int64_t time)
{
	double offset;
	int64_t due;

	if (!playback->first_time) {
		playback->first_time = time;
		playback->started = clock_monotonic_ns();
	}
	offset = ((double)time - (double)playback->first_time) / playback->speed;
	due = playback->started + (int64_t)MIN(MAX(offset, 0.0), (double)(INT64_MAX / 2));
	if (due > clock_monotonic_ns() && printer_flush(&playback->printer))
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ due / NS_PER_SEC, due % NS_PER_SEC }, NULL);
}

void playback_record(struct playback *playback, const struct event *event,
		     const struct outcome *before)
{
	struct printer *printer = &playback->printer;
	bool diverges;

	playback->records++;
	if (playback->diff && !outcome_changed(before, event))
		return;
	if (playback->speed && event->time)
		playback_wait(playback, event->time);
	if (!playback->diff) {
		printer_record(printer, event);
		return;
	}
	playback->changed++;
	diverges = interventions_differ(before, event) &&
		   !table_put(&playback->diverged, STR_KEY(scorer_sandbox_id(event)), playback);
	if (printer->format) {
		diff_write_json(&printer->out, before, event, diverges);
		printer_end_line(printer);
	} else {
		diff_print(printer, before, event, diverges);
	}
}

int playback_finish(struct playback *playback)
{
	int status = printer_finish(&playback->printer);

	if (playback->diff && playback->records && playback->printer.terminal)
		log_line("%" PRIu64 " of %" PRIu64 " records changed", playback->changed,
			 playback->records);
	table_free(&playback->diverged, NULL);
	return status;
}
