#include "cli/scoring.h"

#include "cli/input.h"

int scoring_start(const struct cli *cli, const char *overlay, struct scorer **out,
		  struct error *err)
{
	AUTO(buf_free) struct buf paths = { 0 }, warnings = { 0 };

	cli_values(cli, "rules", &paths);
	cli_values(cli, "add-rules", &paths);

	struct scorer_options options = {
		.config = cli_value(cli, "config"),
		.sandbox = cli_value(cli, "sandbox"),
		.profile = cli_value(cli, "profile"),
		.rule_paths = strlist_of(&paths),
		.replace_rules = cli_flag(cli, "rules"),
		.no_default_rules = cli_flag(cli, "no-default-rules"),
		.overlay = overlay,
		.warnings = &warnings,
	};
	int ret = scorer_open(&options, out, err);

	cli_warn_rules(&warnings);
	return ret;
}

int scoring_run(struct scorer *scorer, const char *path, scorer_visit *visit, void *context)
{
	const struct reader_query query = scorer_query(scorer);
	int64_t breaks = -1;
	struct event *event;
	struct input input;
	struct error err;
	int item, ret = 1;

	if (input_open(&input, path, &query))
		return EXIT_FAILURE;
	while (ret > 0 && (item = input_next(&input, &event)) > READER_END) {
		if (item == READER_EVENT) {
			ret = scorer_take(scorer, event, visit, context, &err);
		} else if (breaks != (int64_t)input.faults + input.missed) {
			/* The first checkpoint, or the first since records went missing. */
			breaks = (int64_t)input.faults + input.missed;
			ret = scorer_restore(scorer, input.reader, &err) ?: 1;
		}
	}
	if (ret >= 0)
		ret = scorer_finish(scorer, visit, context, &err);

	int status = input_close(&input);

	return ret < 0 ? cli_fail(&err) : status;
}
