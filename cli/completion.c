/*
 * What the scripts in contrib/completion call with the words typed so far, the last one unfinished.
 * The first line of the answer is "words", and then each line is a candidate, a tab and its
 * meaning; or it names what the shell should complete: files, folders, programs or users.
 */
#include <ctype.h>
#include <stdio.h>

#include "cli/command.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/protocol/control.h"

#define COLLECTOR_WAIT_MS 1000

struct completion {
	const char *typed; /* the unfinished word */
	const char *state;
	const char *shell; /* the first line */
	struct buf lines;
};

/* Sandboxes name themselves, so only words that mean nothing to a shell are offered. */
static void offer(struct completion *found, const char *word, const char *meaning)
{
	if (!word || !skip_prefix(word, found->typed))
		return;
	for (const char *at = word; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("-_.:@/+", *at))
			return;
	buf_add_str(&found->lines, word);
	if (meaning) {
		buf_add_char(&found->lines, '\t');
		text_add_visible(&found->lines, meaning, strlen(meaning));
	}
	buf_add_char(&found->lines, '\n');
}

static cJSON *collector_list(const struct completion *found, enum message_type type)
{
	AUTO(buf_free) struct buf request = { 0 };
	AUTO(control_close) struct control *control = NULL;
	cJSON *reply = NULL;

	message_encode(&request, &(struct message){ .type = type });
	if (control_connect(found->state, &control, NULL) ||
	    control_send(control, request.data, NULL, 0, NULL) ||
	    control_receive(control, COLLECTOR_WAIT_MS, &reply, NULL))
		return NULL;
	return reply;
}

static void offer_sandboxes(struct completion *found)
{
	AUTO(cJSON_Delete) cJSON *reply = collector_list(found, MESSAGE_PS);
	const cJSON *list = json_get(reply, "sandboxes"), *item;

	cJSON_ArrayForEach(item, list)
		offer(found, json_get_str(item, "name"), json_get_str(item, "state"));
}

static void offer_requests(struct completion *found)
{
	AUTO(cJSON_Delete) cJSON *reply = collector_list(found, MESSAGE_PENDING);
	const cJSON *list = json_get(reply, "requests"), *item;

	cJSON_ArrayForEach(item, list)
		offer(found, json_get_str(item, "id"),
		      json_get_str(json_get(item, "event"), "kind"));
}

/* The names of the files that are built in from this folder. */
static void offer_embedded(struct completion *found, const char *folder)
{
	for (const struct embedded *file = embedded_files; file->name; file++) {
		const char *base = skip_prefix(file->name, folder);
		AUTO(free) char *name = base ? xstrndup(base, strcspn(base, ".")) : NULL;

		offer(found, name, NULL);
	}
}

static void offer_profiles(struct completion *found)
{
	offer_embedded(found, "rules/profiles/");
	if (!found->lines.len)
		found->shell = "files";
}

static void offer_agents(struct completion *found)
{
	offer_embedded(found, "rules/agents/");
	offer(found, "none", NULL);
}

static void offer_kinds(struct completion *found)
{
	for (int kind = KIND_NONE + 1; kind < KIND_COUNT; kind++)
		offer(found, kind_names[kind], NULL);
}

/* Keyed by an option's name, or by what help calls a value or an operand. */
static const struct source {
	const char *key;
	void (*offer)(struct completion *found);
	const char *shell;
} sources[] = {
	{ "sandbox", .offer = offer_sandboxes },
	{ "profile", .offer = offer_profiles },
	{ "agent", .offer = offer_agents },
	{ "kind", .offer = offer_kinds },
	{ "user", .shell = "users" },
	{ "SANDBOX", .offer = offer_sandboxes },
	{ "ID", .offer = offer_requests },
	{ "FILE", .shell = "files" },
	{ "PATH", .shell = "files" },
	{ "DIR", .shell = "folders" },
	{ "CGROUP", .shell = "folders" },
};

static bool offer_source(struct completion *found, const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
		if (!streq(sources[i].key, key))
			continue;
		if (sources[i].offer)
			sources[i].offer(found);
		else
			found->shell = sources[i].shell;
		return true;
	}
	return false;
}

/* placeholder is "FILE", "[PATH...]" or a choice such as "tty|none". */
static void offer_placeholder(struct completion *found, const char *placeholder)
{
	const char *start = placeholder + strspn(placeholder, "[");
	AUTO(free) char *bare = xstrndup(start, strcspn(start, "]. "));
	char *rest = bare;

	if (offer_source(found, bare) || !strchr(bare, '|'))
		return;
	for (const char *choice; (choice = strsep(&rest, "|"));)
		if (islower((unsigned char)*choice))
			offer(found, choice, NULL);
}

static void offer_operand(struct completion *found, const struct command *command, int index)
{
	const char *at = command->operands, *space;

	if (command->runs_command) {
		found->shell = index ? "files" : "programs";
		return;
	}
	if (!at || (command->max_args != ARGS_ANY && index >= command->max_args))
		return;
	while (index-- > 0 && (space = strchr(at, ' ')))
		at = space + 1;
	offer_placeholder(found, at);
}

static void offer_options(struct completion *found, const struct command_option *options)
{
	for (const struct command_option *option = options; option && option->name; option++) {
		AUTO(free) char *flag = xprintf("--%s", option->name);

		offer(found, flag, option->help);
	}
}

/* The first words of commands, or with a prefix such as "rules " their second words. */
static void offer_commands(struct completion *found, const char *prefix)
{
	AUTO(buf_free) struct buf seen = { 0 };

	for (const struct command *const *row = commands_sorted(); *row; row++) {
		const char *rest = skip_prefix((*row)->name, prefix);
		AUTO(free) char *word = rest ? xstrndup(rest, strcspn(rest, " ")) : NULL;

		if (!word || (*row)->group == GROUP_HIDDEN || strlist_has(strlist_of(&seen), word))
			continue;
		strlist_add(&seen, word);
		offer(found, word, strchr(rest, ' ') ? NULL : (*row)->summary);
	}
}

static const struct command_option *option_among(const struct command_option *options,
						 const char *word)
{
	for (const struct command_option *option = options; option && option->name; option++)
		if (streq(skip_prefix(word, "--"), option->name) ||
		    (option->letter && word[1] == option->letter && !word[2]))
			return option;
	return NULL;
}

static void offer_arguments(struct completion *found, const struct command *command, char **words,
			    int count)
{
	const struct command_option *option = NULL;
	bool options_ended = false;
	int operands = 0;

	for (int i = 0; i < count; i++) {
		if (option && option->value) {
			if (streq(option->name, "state"))
				found->state = words[i];
			option = NULL;
		} else if (options_ended || words[i][0] != '-') {
			operands++;
			options_ended |= command->runs_command;
		} else {
			options_ended = streq(words[i], "--");
			option = option_among(command->options, words[i]);
			option = option ? option : option_among(common_options, words[i]);
		}
	}
	if (option && option->value) {
		if (!offer_source(found, option->name))
			offer_placeholder(found, option->value);
	} else if (found->typed[0] == '-' && !options_ended) {
		offer_options(found, command->options);
		offer_options(found, common_options);
	} else {
		offer_operand(found, command, operands);
	}
}

static void offer_next(struct completion *found, char **words, int count)
{
	AUTO(free) char *prefix = count ? xprintf("%s ", words[0]) : xstrdup("");

	for (const struct command *const *row = commands_sorted(); *row && count; row++) {
		int used = streq((*row)->name, words[0]);

		if (count > 1 && streq(skip_prefix((*row)->name, prefix), words[1]))
			used = 2;
		if (used) {
			offer_arguments(found, *row, words + used, count - used);
			return;
		}
	}
	if (count < 2)
		offer_commands(found, prefix);
}

static int complete_run(const struct cli *cli)
{
	struct completion found = {
		.typed = cli->args[cli->arg_count - 1],
		.state = cli->state,
		.shell = "words",
	};

	offer_next(&found, cli->args, cli->arg_count - 1);
	printf("%s\n%s", found.shell, buf_str(&found.lines));
	buf_free(&found.lines);
	return 0;
}

COMMAND(complete) = {
	.name = "complete",
	.group = GROUP_HIDDEN,
	.operands = "WORD...",
	.min_args = 1,
	.max_args = ARGS_ANY,
	.runs_command = true,
	.summary = "list what may follow on a command line, for shell completion",
	.run = complete_run,
};
