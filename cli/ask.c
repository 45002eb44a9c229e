#include "cli/ask.h"

#include <stdio.h>

#include "common/base/text.h"
#include "common/base/yaml.h"

int ask_collector(const struct cli *cli, struct message *message, cJSON **reply, struct error *err)
{
	message->by = getenv("SUDO_USER");
	message->reason = cli_value(cli, "reason");
	return control_tell(cli->state, message, reply, err);
}

int ask_with_identity(const struct cli *cli, struct buf *token, struct message *message,
		      struct error *err)
{
	const char *path = cli_value(cli, "identity"), *space = " \t\r\n";

	if (!path)
		return 0;
	if (yaml_read_text(path, token, err))
		return error_prefix(err, -EINVAL, "--identity");
	buf_drop(token, strspn(buf_str(token), space));
	while (token->len && strchr(space, token->data[token->len - 1]))
		buf_truncate(token, token->len - 1);
	message->identity = buf_str(token);
	return 0;
}

void ask_print_json(const cJSON *value)
{
	AUTO(buf_free) struct buf line = { 0 };

	json_value(&line, NULL, value);
	puts(buf_str(&line));
}

void ask_add_cell(struct buf *rows, const cJSON *object, const char *key, char separator)
{
	const char *text = json_get_str(object, key);

	text_add_visible(rows, text ? text : "-", text ? strlen(text) : 1);
	buf_add_char(rows, separator);
}

int ask_and_report(const struct cli *cli, struct message *message, const char *done)
{
	AUTO(cJSON_Delete) cJSON *reply = NULL;
	AUTO(buf_free) struct buf name = { 0 };
	const char *state;
	struct error err;

	if (ask_collector(cli, message, &reply, &err))
		return cli_fail(&err);
	if (json_get_str(reply, "journal_error"))
		log_line("it is done and will last, but is not recorded yet: %s",
			 json_get_str(reply, "journal_error"));
	if (cli_flag(cli, "json")) {
		ask_print_json(reply);
		return EXIT_SUCCESS;
	}
	ask_add_cell(&name, reply, "name", '\0');
	state = json_get_str(reply, "state");
	if (cJSON_GetArraySize(json_get(reply, "approvers")) < json_get_int(reply, "needed", 0))
		printf("counted as %d of %lld approvals; %s waits for another person\n",
		       cJSON_GetArraySize(json_get(reply, "approvers")),
		       (long long)json_get_int(reply, "needed", 0), name.data);
	else if (state && !streq(state, done))
		printf("%s; %s is %s\n", done, name.data, state);
	else
		printf("%s %s\n", done, name.data);
	return EXIT_SUCCESS;
}

void ask_warn_ungated(const cJSON *sandbox)
{
	AUTO(buf_free) struct buf classes = { 0 };
	const cJSON *class;

	cJSON_ArrayForEach(class, json_get(sandbox, "ungated"))
		buf_printf(&classes, "%s%s", classes.len ? ", " : "", cJSON_GetStringValue(class));
	if (classes.len)
		log_line(
			"no gate for %s here: such calls are traced, and the freezer acts just after them",
			classes.data);
}
