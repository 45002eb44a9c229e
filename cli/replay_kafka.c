#include "cli/replay_kafka.h"

#include "cli/playback.h"
#include "exporters/fleet.h"
#include "exporters/kafka.h"
#include "exporters/settings.h"

struct session {
	const struct cli *cli;
	struct scorer *scorer;
	struct playback playback;
};

static volatile sig_atomic_t interrupted;

static void on_signal(int signal UNUSED)
{
	interrupted = 1;
}

static int session_reset(void *context, struct error *err)
{
	struct session *session = context;

	if (session->scorer)
		scorer_free(MOVE(session->scorer));
	return scoring_start(session->cli, NULL, &session->scorer, err) ?:
		       scorer_prepare(session->scorer, err);
}

static int session_score(void *context, struct event *event, bool report, struct error *err)
{
	struct session *session = context;
	struct old_decision before;
	int selected = scorer_score(session->scorer, event, &before, err);

	if (selected <= 0)
		return selected;
	if (report)
		playback_record(&session->playback, event, &before);
	/* Findings on other kinds are those of the host's own rules. */
	return event->finding_count && kind_info[event->kind].is_activity;
}

static int session_flush(void *context, struct error *err)
{
	struct printer *printer = &((struct session *)context)->playback.printer;

	if (printer_flush(printer))
		return 0;
	return error_set(err, printer->failure, "cannot write to standard output: %s",
			 strerror(-printer->failure));
}

bool replay_kafka_wanted(const struct cli *cli)
{
	static const struct command_option options[] = { REPLAY_KAFKA_OPTIONS };

	for (size_t i = 0; i < ARRAY_SIZE(options); i++)
		if (cli_flag(cli, options[i].name))
			return true;
	return false;
}

static int read_properties(const struct cli *cli, struct buf *properties, struct error *err)
{
	AUTO(buf_free) struct buf given = { 0 };

	cli_values(cli, "property", &given);
	STRLIST_EACH(pair, strlist_of(&given)) {
		const char *equals = strchr(pair, '=');

		if (!equals)
			return error_set(err, -EINVAL, "--property takes NAME=VALUE");

		AUTO(free) char *key = xstrndup(pair, (size_t)(equals - pair));
		int ret = setting_pair(NULL, key, equals + 1, properties, err);

		if (ret)
			return ret;
	}
	return 0;
}

static int read_options(const struct cli *cli, struct fleet_options *options, struct error *err)
{
	options->brokers = cli_value(cli, "kafka");
	options->topic = cli_value(cli, "topic");
	options->group = cli_value(cli, "group");
	options->findings_topic = cli_value(cli, "findings-topic");
	options->until_end = cli_flag(cli, "until-end");
	if (!options->brokers || !options->topic || !options->group || !*options->group)
		return error_set(err, -EINVAL, "reading Kafka needs --kafka, --topic and --group");
	if (cli->arg_count || cli_value(cli, "speed"))
		return error_set(err, -EINVAL, "--kafka goes with neither a FILE nor --speed");
	if (!kafka_topic_valid(options->topic) ||
	    (options->findings_topic && !kafka_topic_valid(options->findings_topic)))
		return error_set(err, -EINVAL, KAFKA_TOPIC_RULE);
	if (streq(options->topic, options->findings_topic))
		return error_set(err, -EINVAL, "--findings-topic must differ from --topic");
	return format_find(cli_value(cli, "findings-format") ?: "native", &options->findings_format,
			   err);
}

int replay_kafka(const struct cli *cli)
{
	AUTO(buf_free) struct buf properties = { 0 };
	struct session session = { .cli = cli };
	struct fleet_options options = {
		.stop = &interrupted,
		.scorer = { session_reset, session_score, session_flush, &session },
	};
	/* A second signal ends it at once, should leaving the group take long. */
	struct sigaction action = { .sa_handler = on_signal,
				    .sa_flags = SA_RESTART | SA_RESETHAND };
	struct error err;

	if (read_options(cli, &options, &err) || read_properties(cli, &properties, &err))
		return cli_usage(cli, "%s", err.text);
	options.properties = strlist_of(&properties);

	int status = playback_init(&session.playback, cli);

	if (status)
		return status;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);

	/* A failure of the output is for playback_finish() to tell. */
	bool failed = fleet_run(&options, &err), told = session.playback.printer.failure;

	if (session.scorer)
		scorer_free(session.scorer);
	status = playback_finish(&session.playback);
	return failed && !told ? cli_fail(&err) : status;
}
