#include "rules/tuning/learn.h"

#include "cli/input.h"
#include "cli/print.h"
#include "cli/scoring.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/record/sandbox_name.h"
#include "rules/baseline/baseline.h"
#include "rules/engine/engine.h"
#include "rules/engine/profile.h"

/* One entry of an allow list. */
struct permission {
	const char *profile, *written;
	enum allow_kind kind;
	bool used;
};

struct learning {
	const struct cli *cli;
	bool *met; /* for each operand */
	struct learner *learner;

	/* For --unused. */
	struct scorer *scorer;
	struct arena arena;
	struct table permissions;
	struct buf key;
};

static bool learning_wants(struct learning *learning, const struct sandbox_info *sandbox)
{
	bool wanted = false;

	for (int i = 0; sandbox && i < learning->cli->arg_count; i++) {
		const char *operand = learning->cli->args[i];

		if (sandbox_is_called(sandbox, operand))
			wanted = learning->met[i] = true;
	}
	return wanted;
}

static const char *learning_source(const struct cli *cli)
{
	return cli_value(cli, "from") ? cli_value(cli, "from") : cli->state;
}

static int learning_check(const struct learning *learning)
{
	struct error err;

	for (int i = 0; i < learning->cli->arg_count; i++) {
		if (!learning->met[i]) {
			error_set(&err, -ENOENT, SCORER_NO_SANDBOX, learning->cli->args[i]);
			return cli_fail(&err);
		}
	}
	return EXIT_SUCCESS;
}

static int records_learn(struct learning *learning)
{
	const struct cli *cli = learning->cli;
	const struct reader_query query = { .sandbox = cli->arg_count == 1 ? cli->args[0] : NULL };
	struct event *event;
	struct input input;
	int item, status = input_open(&input, learning_source(cli), &query);

	if (status)
		return status;
	input.quiet = false;
	while ((item = input_next(&input, &event)) > READER_END)
		if (item == READER_EVENT && learning_wants(learning, event->sandbox))
			learner_add(learning->learner, event);
	return input_close(&input);
}

static int profile_learn(struct learning *learning, struct printer *printer)
{
	AUTO(learner_free) struct learner *learner = learner_new(NULL);
	AUTO(buf_free) struct buf obstacles = { 0 };
	AUTO(buf_free) struct buf generalised = { 0 };
	int status;

	learning->learner = learner;
	status = records_learn(learning);
	if (learning_check(learning))
		return EXIT_FAILURE;
	learner_write(learner, printer->format, &printer->out, &generalised);
	STRLIST_EACH(line, strlist_of(&generalised))
		log_line("generalised to %s", line);
	learner_obstacles(learner, &obstacles);
	STRLIST_EACH(rule, strlist_of(&obstacles))
		log_line("rule %s will stop a rerun all the same; see the end of the profile",
			 rule);
	return status;
}

static int baseline_learn(struct learning *learning, struct printer *printer)
{
	AUTO(survey_free) struct survey *survey = survey_new();
	AUTO(learner_free) struct learner *learner = learner_new(survey);
	int status;

	learning->learner = learner;
	status = records_learn(learning);
	if (learning_check(learning))
		return EXIT_FAILURE;
	if (!survey_runs(survey)) {
		log_line("these sandboxes did nothing that a baseline could be learnt from");
		return EXIT_FAILURE;
	}
	survey_write(survey, printer->format, &printer->out);
	if (survey_runs(survey) < BASELINE_RUNS_MIN)
		log_line(
			"this baseline is too thin: it has %zu of the %d runs that it needs, so much will look new",
			survey_runs(survey), BASELINE_RUNS_MIN);
	return status;
}

static struct permission *permission_get(struct learning *learning, const struct profile *profile,
					 enum allow_kind kind, const char *written)
{
	struct buf *key = &learning->key;
	struct permission *permission;

	buf_truncate(key, 0);
	strlist_add(key, profile->name);
	strlist_add(key, allow_keys[kind]);
	strlist_add(key, written);
	permission = table_get(&learning->permissions, key->data, key->len);
	if (permission)
		return permission;
	permission = arena_alloc(&learning->arena, sizeof(*permission));
	permission->profile = arena_strdup(&learning->arena, profile->name);
	permission->written = arena_strdup(&learning->arena, written);
	permission->kind = kind;
	table_put(&learning->permissions, key->data, key->len, permission);
	return permission;
}

/* A profile can change at any record that is not a call; execs cover a reload and written events.
 */
static bool permissions_mark(void *context, const struct event *event,
			     UNUSED const struct old_decision *before)
{
	struct learning *learning = context;
	enum allow_kind own = allow_kind_of(event);
	bool list_all = event->kind == KIND_SANDBOX || event->kind == KIND_EXEC ||
			!learning->permissions.count;
	const struct profile *profile;

	if (!learning_wants(learning, event->sandbox))
		return true;
	profile = engine_profile(scorer_engine(learning->scorer), scorer_sandbox_id(event));
	for (enum allow_kind kind = 0; profile && kind < ALLOW_KINDS; kind++) {
		const struct allow_list *list = &profile->allow.lists[kind];

		for (size_t i = 0; (list_all || kind == own) && i < list->count; i++) {
			bool used = kind == own && allow_entry_used(&list->entries[i], kind, event);

			if (used || list_all)
				permission_get(learning, profile, kind, list->entries[i].written)
					->used |= used;
		}
	}
	return true;
}

static void permission_print(struct printer *printer, const struct permission *permission)
{
	if (!printer->format) {
		printer_line(printer, COLOUR_NONE, "%s  %-7s  %s", permission->profile,
			     allow_keys[permission->kind], permission->written);
		return;
	}
	json_open(&printer->out, NULL);
	json_str(&printer->out, "profile", permission->profile);
	json_str(&printer->out, "list", allow_keys[permission->kind]);
	json_str(&printer->out, "entry", permission->written);
	json_close(&printer->out);
	printer_end_line(printer);
}

static int unused_list(struct learning *learning, struct printer *printer)
{
	AUTO(scorer_free) struct scorer *scorer = NULL;
	struct error err;
	int status;

	if (scoring_start(learning->cli, NULL, &scorer, &err))
		return cli_fail(&err);
	learning->scorer = scorer;
	status = scoring_run(scorer, learning_source(learning->cli), permissions_mark, learning);
	if (status || learning_check(learning))
		return EXIT_FAILURE;
	if (!learning->permissions.count)
		log_line("the profile has no allow lists; --profile names another to compare with");
	TABLE_EACH(entry, &learning->permissions)
		if (!((const struct permission *)entry->value)->used)
			permission_print(printer, entry->value);
	return EXIT_SUCCESS;
}

static int learn_run(const struct cli *cli)
{
	AUTO(free) bool *met = xalloc((size_t)cli->arg_count * sizeof(*met));
	struct learning learning = { .cli = cli, .met = met };
	bool unused = cli_flag(cli, "unused");
	struct printer printer;
	int status;

	if (!unused && cli_value(cli, "profile"))
		return cli_usage(cli, "--profile goes with --unused");
	if (unused && cli_flag(cli, "baseline"))
		return cli_usage(cli, "give either --baseline or --unused");
	printer_init(&printer, cli);
	if (unused)
		status = unused_list(&learning, &printer);
	else if (cli_flag(cli, "baseline"))
		status = baseline_learn(&learning, &printer);
	else
		status = profile_learn(&learning, &printer);
	table_free(&learning.permissions, NULL);
	arena_free(&learning.arena);
	buf_free(&learning.key);
	return printer_finish(&printer) ? EXIT_FAILURE : status;
}

COMMAND(learn) = {
	.name = "learn",
	.group = GROUP_RULES,
	.operands = "SANDBOX...",
	.min_args = 1,
	.max_args = ARGS_ANY,
	.summary = "print the least-privilege profile of recorded sandboxes",
	.description =
		"The profile allows the programs, writable paths and destinations that these sandboxes "
		"used, and holds any other for approval. Temporary names, pids and hashes become "
		"wildcards. What was refused is left out. Read it before you trust it.",
	.example = "cgwarden learn nightly-build > nightly.yml\n"
		   "cgwarden learn nightly-build --unused --profile nightly.yml",
	.options =
		(const struct command_option[]){
			{ "baseline", NULL,
			  "print what they usually do, for a profile's \"baseline\"", 0 },
			{ "unused", NULL, "list what their profile allows and none of them used",
			  0 },
			{ "profile", "PROFILE", "with --unused: compare with this name or file",
			  0 },
			{ "from", "FILE", "read a bundle or JSON lines, not the journal", 0 },
			OPTION_JSON,
			{ 0 },
		},
	.run = learn_run,
};
