#include <stdio.h>

#include "cli/ask.h"
#include "common/base/text.h"
#include "journal/reader.h"
#include "sandbox-hooks/run/link.h"

/* Makes the mark one of the record with that id or seq, if it has findings. */
static int record_find(const struct cli *cli, const char *given, struct arena *arena,
		       struct message *mark, struct error *err)
{
	const char *dash = strrchr(given, '-');
	AUTO(reader_close) struct reader *reader = NULL;
	struct reader_query query = { 0 };
	struct event *event = NULL;
	int64_t seq = 0;
	int item;

	if (int_parse(dash ? dash + 1 : given, &seq) || seq < 1)
		return error_set(err, -EINVAL,
				 "\"%s\" is not a record's id; see \"cgwarden events --findings\"",
				 given);
	query.after_seq = seq - 1;
	item = reader_open(cli->state, &query, &reader, err);
	while (item >= 0 && (item = reader_next(reader, &event, err)) > READER_EVENT)
		continue;
	if (item < 0)
		return item;
	if (item != READER_EVENT || event->seq != seq || (dash && !streq(event->id, given)))
		return error_set(err, -ENOENT, "the journal has no record %s", given);
	if (!event->finding_count)
		return error_set(err, -EINVAL, "record %s has no finding to annotate", given);
	event = event_copy(arena, event);
	mark->id = event->id;
	/* The collector may have forgotten the sandbox, and the mark belongs with its records. */
	mark->about = event->sandbox;
	return 0;
}

/* Only a collector writes the journal, so one is started for the moment if need be. */
static int annotation_send(const struct cli *cli, const struct message *mark, cJSON **reply,
			   struct error *err)
{
	struct link link = { .state = cli->state, .config = cli_value(cli, "config") };
	AUTO(buf_free) struct buf request = { 0 };
	int ret = link_open(&link, err);

	message_encode(&request, mark);
	if (!ret)
		ret = link_call(&link, request.data, -1, reply, err);
	link_drop(&link);
	return ret;
}

static int annotate_run(const struct cli *cli)
{
	static const char *const verdicts[] = { "false", "true", NULL };
	int justified = word_index(cli->args[1], verdicts);
	struct message mark = {
		.type = MESSAGE_ANNOTATE,
		.justified = justified > 0,
		.by = getenv("SUDO_USER"),
		.reason = cli_value(cli, "reason"),
	};
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	struct error err;

	if (justified < 0)
		return cli_usage(cli, "expected true or false, not \"%s\"", cli->args[1]);
	control_tell(cli->state, &(struct message){ .type = MESSAGE_SYNC }, NULL, NULL);
	if (record_find(cli, cli->args[0], &arena, &mark, &err) ||
	    annotation_send(cli, &mark, &reply, &err))
		return cli_fail(&err);
	if (cli_flag(cli, "json"))
		ask_print_json(reply);
	else
		printf("noted: the finding was %s\n", justified ? "justified" : "false");
	return EXIT_SUCCESS;
}

COMMAND(annotate) = {
	.name = "annotate",
	.group = GROUP_RULES,
	.operands = "ID true|false",
	.min_args = 2,
	.max_args = 2,
	.summary = "say whether a finding was justified",
	.description =
		"ID is a record's id or seq. \"cgwarden tune\" makes filters for the false ones.",
	.example = "sudo cgwarden annotate 1042 false --reason 'our own deploy script'",
	.options = (const struct command_option[]){ OPTION_REASON, OPTION_JSON, { 0 } },
	.run = annotate_run,
};
