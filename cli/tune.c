#include "rules/tuning/tune.h"

#include <inttypes.h>

#include "cli/input.h"
#include "cli/print.h"
#include "cli/scoring.h"
#include "common/base/json.h"
#include "rules/engine/engine.h"
#include "rules/engine/policy.h"

struct tally {
	int64_t findings, interventions, upheld;
};

struct tuning {
	const struct cli *cli;
	struct tuner *tuner;
	struct scorer *scorer; /* of the pass that is running */
	struct tally before, after;
	const struct advice *advice;
	size_t advice_count;
};

static int judgements_read(struct tuning *tuning)
{
	const struct reader_query query = { .kinds = 1U << KIND_APPROVAL };
	struct event *event;
	struct input input;
	int item, status = input_open(&input, input_path(tuning->cli), &query);

	if (status)
		return status;
	input.quiet = false;
	while ((item = input_next(&input, &event)) > READER_END)
		if (item == READER_EVENT)
			tuner_hear(tuning->tuner, event);
	return input_close(&input);
}

static void tally_add(struct tally *tally, const struct tuner *tuner, const struct event *event)
{
	if (!kind_info[event->kind].is_scored || !event->finding_count)
		return;
	tally->findings += (int64_t)event->finding_count;
	tally->interventions += event->action > ACTION_ALERT;
	tally->upheld += tuner_upholds(tuner, event) ? (int64_t)event->finding_count : 0;
}

static struct event as_stored(const struct event *event, const struct old_decision *before)
{
	struct event stored = *event;

	stored.findings = before->findings;
	stored.finding_count = before->finding_count;
	stored.risk = before->risk;
	return stored;
}

static const struct profile *profile_of(const struct tuning *tuning, const struct event *event)
{
	return engine_profile(scorer_engine(tuning->scorer), scorer_sandbox_id(event));
}

static bool record_weigh(void *context, const struct event *event,
			 const struct old_decision *before)
{
	struct tuning *tuning = context;
	struct event stored = as_stored(event, before);

	tally_add(&tuning->before, tuning->tuner, event);
	if (stored.finding_count)
		tuner_weigh(tuning->tuner, &stored, profile_of(tuning, event));
	return true;
}

static bool record_try(void *context, const struct event *event, const struct old_decision *before)
{
	struct tuning *tuning = context;
	struct event stored = as_stored(event, before);

	tally_add(&tuning->after, tuning->tuner, event);
	if (stored.finding_count)
		tuner_collect(tuning->tuner, &stored, profile_of(tuning, event));
	return true;
}

static int pass_run(struct tuning *tuning, const char *overlay, scorer_visit *visit)
{
	AUTO(scorer_free) struct scorer *scorer = NULL;
	struct error err;

	if (scoring_start(tuning->cli, overlay, &scorer, &err))
		return cli_fail(&err);
	tuning->scorer = scorer;
	return scoring_run(scorer, input_path(tuning->cli), visit, tuning);
}

/* Replays with all of the filters and thresholds at once. */
static int advice_try(struct tuning *tuning)
{
	AUTO(buf_free) struct buf filters = { 0 };
	AUTO(buf_free) struct buf amendments = { 0 };
	AUTO(buf_free) struct buf overlay = { 0 };

	for (size_t i = 0; i < tuning->advice_count; i++) {
		const struct advice *advice = &tuning->advice[i];
		AUTO(free) char *pair = NULL;

		if (advice->kind == ADVICE_FILTER)
			buf_printf(&filters, "---\n%s", advice->yaml);
		if (advice->kind != ADVICE_THRESHOLD)
			continue;
		pair = xprintf("%s=%s", advice->profile, advice->yaml);
		strlist_add(&amendments, pair);
	}
	policy_compose(buf_str(&filters), strlist_of(&amendments), &overlay);
	return pass_run(tuning, overlay.data, record_try);
}

static void tally_write(struct buf *out, const char *key, const struct tally *tally)
{
	json_open(out, key);
	json_int(out, "findings", tally->findings);
	json_int(out, "interventions", tally->interventions);
	json_int(out, "justified", tally->upheld);
	json_close(out);
}

static void advice_print_json(const struct tuning *tuning, struct printer *printer)
{
	static const char *const types[] = { "filter", "threshold", "allow", "review" };
	struct buf *out = &printer->out;

	for (size_t i = 0; i < tuning->advice_count; i++) {
		const struct advice *advice = &tuning->advice[i];

		json_open(out, NULL);
		json_str(out, "type", types[advice->kind]);
		json_str(out, "rule", advice->rule);
		json_str(out, "profile", advice->profile);
		json_int(out, "findings", advice->findings);
		json_str(out, "summary", advice->summary);
		json_str(out, "yaml", advice->yaml);
		json_int(out, "lets_through", (int64_t)advice->passed_count);
		json_open_array(out, "examples");
		for (size_t j = 0; j < MIN(advice->passed_count, ADVICE_EXAMPLES_MAX); j++)
			json_str(out, NULL, advice->passed[j]);
		json_close_array(out);
		json_close(out);
		printer_end_line(printer);
	}
	json_open(out, NULL);
	json_str(out, "type", "replay");
	tally_write(out, "before", &tuning->before);
	tally_write(out, "after", &tuning->after);
	json_close(out);
	printer_end_line(printer);
}

static void passed_print(const struct advice *advice, struct printer *printer)
{
	for (size_t i = 0; i < MIN(advice->passed_count, ADVICE_EXAMPLES_MAX); i++)
		printer_line(printer, COLOUR_DIM, "#   would have let through %s",
			     advice->passed[i]);
	if (advice->passed_count > ADVICE_EXAMPLES_MAX)
		printer_line(printer, COLOUR_DIM, "#   and %zu more",
			     advice->passed_count - ADVICE_EXAMPLES_MAX);
}

/* All but the filters are comments, so that the output is a rule file as it stands. */
static void advice_print(const struct tuning *tuning, struct printer *printer)
{
	const struct tally *before = &tuning->before, *after = &tuning->after;

	printer_line(printer, COLOUR_NONE,
		     "# Replayed with these filters and thresholds: findings %" PRId64
		     " -> %" PRId64 ", interventions %" PRId64 " -> %" PRId64
		     ", justified findings %" PRId64 " -> %" PRId64,
		     before->findings, after->findings, before->interventions, after->interventions,
		     before->upheld, after->upheld);
	for (int filters = 0; filters <= 1; filters++) {
		for (size_t i = 0; i < tuning->advice_count; i++) {
			const struct advice *advice = &tuning->advice[i];

			if ((advice->kind == ADVICE_FILTER) != filters)
				continue;
			buf_add_str(&printer->out, filters ? "---\n" : "");
			printer_line(printer, COLOUR_DIM, "# %s (%" PRId64 " needless finding%s)",
				     advice->summary, advice->findings,
				     advice->findings == 1 ? "" : "s");
			passed_print(advice, printer);
			buf_add_str(&printer->out, filters ? advice->yaml : "");
		}
	}
}

static int tune_run(const struct cli *cli)
{
	AUTO(tuner_free) struct tuner *tuner = tuner_new();
	struct tuning tuning = { .cli = cli, .tuner = tuner };
	struct printer printer;

	if (input_is_stream(input_path(cli)))
		return cli_usage(cli, "tune reads the records three times; give it a file");
	if (judgements_read(&tuning) || pass_run(&tuning, NULL, record_weigh))
		return EXIT_FAILURE;
	tuning.advice_count = tuner_advise(tuner, &tuning.advice);
	if (tuner_approved_once(tuner))
		log_line(
			"%zu action%s approved only once, which is no ground for a lasting exception",
			tuner_approved_once(tuner),
			tuner_approved_once(tuner) == 1 ? " was" : "s were");
	if (!tuning.advice_count) {
		log_line(
			"nothing to tune: advice comes from repeated approvals and from \"cgwarden annotate ID false\"");
		return EXIT_SUCCESS;
	}
	if (advice_try(&tuning))
		return EXIT_FAILURE;
	printer_init(&printer, cli);
	if (printer.format)
		advice_print_json(&tuning, &printer);
	else
		advice_print(&tuning, &printer);
	return printer_finish(&printer);
}

COMMAND(tune) = {
	.name = "tune",
	.group = GROUP_RULES,
	.operands = "[FILE]",
	.max_args = 1,
	.summary = "turn approvals and false findings into filters and advice",
	.description =
		"Prints a Sigma filter for each action that people approved twice or annotated as false, unless "
		"someone denied it or called it justified. Advice on thresholds, allow lists and limits "
		"stands in comments, with what a replay says would change. The output is a rule file; "
		"nothing is applied until you load it.",
	.example = "cgwarden tune > filters.yml\n"
		   "cgwarden replay --add-rules filters.yml --diff",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = tune_run,
};
