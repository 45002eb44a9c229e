#include "cli/playback.h"

#include <inttypes.h>
#include <time.h>

static const enum colour change_colours[FINDING_CHANGE_COUNT] = {
	[FINDING_NEW] = COLOUR_GREEN,
	[FINDING_LOST] = COLOUR_RED,
	[FINDING_CHANGED] = COLOUR_YELLOW,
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

static const char *would(enum action action, enum flag enforced)
{
	return action && enforced == FLAG_FALSE ? "would " : "";
}

static void diff_print(struct printer *printer, const struct old_decision *before,
		       const struct event *event, bool diverges)
{
	const struct finding *finding;
	enum finding_change change;

	printer_record(printer, event);
	for (size_t i = 0; diff_finding_at(before, event, i, &change, &finding); i++) {
		const char *name = finding->name ? finding->name : finding->rule;

		if (change)
			printer_line(printer, change_colours[change], "    %-8s %s (%s)",
				     finding_change_names[change],
				     finding->title ? finding->title : "", name ? name : "");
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
		     const struct old_decision *before)
{
	struct printer *printer = &playback->printer;
	bool diverges;

	playback->records++;
	if (playback->diff && !diff_has_change(before, event))
		return;
	if (playback->speed && event->time)
		playback_wait(playback, event->time);
	if (!playback->diff) {
		printer_record(printer, event);
		return;
	}
	playback->changed++;
	diverges = diff_alters_history(before, event) &&
		   !table_put(&playback->diverged, STR_KEY(scorer_sandbox_id(event)), playback);
	if (printer->format) {
		diff_to_json(&printer->out, before, event, diverges);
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
