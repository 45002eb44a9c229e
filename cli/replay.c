#include "cli/input.h"
#include "cli/playback.h"
#include "cli/replay_kafka.h"

static bool record_print(void *context, const struct event *event,
			 const struct old_decision *before)
{
	struct playback *playback = context;

	playback_record(playback, event, before);
	return !playback->printer.failure;
}

static int replay_file(const struct cli *cli)
{
	AUTO(scorer_free) struct scorer *scorer = NULL;
	const char *sandbox = cli_value(cli, "sandbox");
	struct playback playback;
	struct error err;
	int status = playback_init(&playback, cli);

	if (status)
		return status;
	if (scoring_start(cli, NULL, &scorer, &err))
		return cli_fail(&err);
	status = scoring_run(scorer, input_path(cli), record_print, &playback);
	if (playback_finish(&playback) || status)
		return EXIT_FAILURE;
	if (sandbox && !playback.records) {
		error_set(&err, -ENOENT, SCORER_NO_SANDBOX, sandbox);
		return cli_fail(&err);
	}
	return EXIT_SUCCESS;
}

static int replay_run(const struct cli *cli)
{
	return replay_kafka_wanted(cli) ? replay_kafka(cli) : replay_file(cli);
}

COMMAND(replay) = {
	.name = "replay",
	.group = GROUP_RECORD,
	.operands = "[FILE]",
	.max_args = 1,
	.summary = "score recorded events again, with the same rules or with others",
	.description =
		"Reads the journal, or FILE: a journal's folder or segment, a bundle, or JSON in the "
		"native, ecs or ocsf format, also as a search returns it (- is standard input). It needs no root and no collector, and changes nothing.\n\n"
		"A journal and a bundle hold the rules and profiles that were in force, and those are "
		"used unless the options say otherwise. JSON gets the default pack and the "
		"configuration's rules.",
	.example =
		"cgwarden replay --diff --add-rules new-rule.yml\n"
		"cgwarden replay --sandbox fix-42 --profile production --diff\n"
		"cgwarden replay --sandbox fix-42 --speed 10\n"
		"cgwarden replay events.jsonl --rules my-rules/ --json\n"
		"cgwarden replay --kafka localhost:9092 --topic cgwarden --group soc --rules new/",
	.options =
		(const struct command_option[]){
			SCORER_OPTIONS,
			{ "sandbox", "SANDBOX", "only this sandbox, by name or id", 0 },
			{ "diff", NULL, "print only records whose findings or action changed", 0 },
			{ "speed", "FACTOR", "play back in time: 1 is the original pace", 0 },
			REPLAY_KAFKA_OPTIONS,
			OPTION_JSON,
			{ 0 },
		},
	.run = replay_run,
};
