#include "cli/own_records.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>

#include "cli/input.h"
#include "cli/service_user.h"
#include "collector/sandboxes/sandbox.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/protocol/control.h"
#include "journal/folder.h"

#define READER_NICENESS 10

int own_records_path(const struct cli *cli, const char *sandbox, const char **path,
		     struct error *err)
{
	AUTO(free) char *journal = xprintf("%s/" JOURNAL_FOLDER, cli->state);
	AUTO(control_close) struct control *control = NULL;
	AUTO(buf_free) struct buf request = { 0 };
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	int ends[2], ret;

	*path = input_path(cli);
	if (cli->arg_count || !access(journal, R_OK) || errno != EACCES)
		return 0;
	if (cli_flag(cli, "follow"))
		return error_set(err, -EACCES, "--follow reads the journal itself: use sudo");
	/* So that the last moments of a sandbox are there too. */
	ret = control_tell(cli->state, &(struct message){ .type = MESSAGE_SYNC }, NULL, err);
	if (ret)
		return error_prefix(
			err, ret,
			"cannot read %s: use sudo, or work on a copy; members can ask the collector",
			journal);
	ret = control_connect(cli->state, &control, err);
	if (ret)
		return ret;
	if (pipe2(ends, O_CLOEXEC) || dup2(ends[0], STDIN_FILENO) < 0)
		return error_set(err, -errno, "cannot make a pipe: %s", strerror(errno));
	message_encode(&request, &(struct message){ .type = MESSAGE_RECORDS, .sandbox = sandbox });
	ret = control_send(control, request.data, &ends[1], 1, err);
	close(ends[0]);
	close(ends[1]);
	if (!ret)
		ret = control_receive(control, CONTROL_PATIENCE_MS, &reply, err);
	*path = "-";
	return ret ? ret : control_check(reply, err);
}

/* Its errors go into the same pipe, where the member's command reports them as lines it cannot
 * read. */
static int own_records_run(const struct cli *cli)
{
	const struct reader_query query = { .sandbox = cli_value(cli, "sandbox") };
	AUTO(buf_free) struct buf line = { 0 };
	struct table owned = { 0 };
	struct event *event;
	struct input input;
	struct error err;
	int64_t uid;

	if (!cli_value(cli, "uid") || int_parse(cli_value(cli, "uid"), &uid))
		return cli_usage(cli, "--uid needs a number");
	setpriority(PRIO_PROCESS, 0, READER_NICENESS);
	if (capabilities_drop(&err))
		return cli_fail(&err);
	if (input_open(&input, cli->state, &query))
		return EXIT_FAILURE;
	for (int item; (item = input_next(&input, &event)) > READER_END;) {
		if (item != READER_EVENT || !event->sandbox)
			continue;
		if (event->kind == KIND_SANDBOX && event->op == OP_START &&
		    start_detail_read(event).owner == uid)
			table_put(&owned, STR_KEY(event->sandbox->id), &owned);
		if (!table_get(&owned, STR_KEY(event->sandbox->id)))
			continue;
		buf_truncate(&line, 0);
		event_to_json(&line, event);
		if (puts(line.data) < 0)
			break;
	}
	table_free(&owned, NULL);
	return input_close(&input);
}

COMMAND(own_records) = {
	.name = "own-records",
	.group = GROUP_HIDDEN,
	.summary = "print the records of one user's sandboxes, as the collector's child",
	.options =
		(const struct command_option[]){
			{ "uid", "UID", "the user who started them", 0 },
			{ "sandbox", "S", "only this one", 0 },
			{ 0 },
		},
	.run = own_records_run,
};
