/* rules check, test and list. They only read files, so they need no collector and no root. */
#include <stdio.h>

#include "cli/command.h"
#include "common/base/json.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "rules/engine/slow_rules.h"
#include "rules/sigma/sigma.h"

#define BAD_FILES_MAX 20

struct loaded {
	struct arena arena;
	struct sigma_source *sources;
	size_t source_count;
	struct table named; /* the files that the operands stand for */
	struct buf warnings, errors; /* about files, from before they are compiled */
	struct sigma_set *set;
	bool has_operands, json;
};

static void loaded_free_auto(struct loaded *loaded)
{
	sigma_free(loaded->set);
	table_free(&loaded->named, NULL);
	free(loaded->sources);
	buf_free(&loaded->warnings);
	buf_free(&loaded->errors);
	arena_free(&loaded->arena);
}

/* A file that is both in force and an operand is taken once. */
static int add_sources(struct loaded *loaded, const struct policy_sources *wanted, bool named,
		       struct error *err)
{
	struct sigma_source *sources;
	size_t count, earlier = loaded->source_count;
	int status = policy_rule_sources(wanted, &loaded->arena, &sources, &count, err);

	for (size_t i = 0; !status && i < count; i++) {
		size_t same = 0;

		while (same < earlier && !streq(loaded->sources[same].name, sources[i].name))
			same++;
		if (same == earlier)
			*ARRAY_PUSH(loaded->sources, loaded->source_count) = sources[i];
		if (named)
			table_put(&loaded->named, STR_KEY(sources[i].name), loaded);
	}
	return status;
}

/* Operands are read after the rules in force, whose names their filters and correlations may use.
 */
static int gather(const struct cli *cli, struct loaded *loaded, struct error *err)
{
	AUTO(config_free) struct config *config = NULL;
	AUTO(buf_free) struct buf paths = { 0 };
	int status = cli_config(cli, &config, err);

	cli_values(cli, "rules", &paths);

	struct policy_sources wanted = {
		.config = config,
		.rule_paths = strlist_of(&paths),
		.no_default_rules = cli_flag(cli, "no-default-rules"),
		.warnings = &loaded->warnings,
		.errors = &loaded->errors,
	};

	if (!status)
		status = add_sources(loaded, &wanted, false, err);
	if (status || !cli->arg_count)
		return status;
	buf_truncate(&paths, 0);
	for (int i = 0; i < cli->arg_count; i++)
		strlist_add(&paths, cli->args[i]);
	wanted = (struct policy_sources){ .rule_paths = strlist_of(&paths),
					  .no_default_rules = true,
					  .no_tools = true,
					  .errors = &loaded->errors };
	loaded->has_operands = true;
	status = add_sources(loaded, &wanted, true, err);
	if (!status && !loaded->named.count && !loaded->errors.len)
		log_line("warning: no .yml or .yaml file is in %s%s", cli->args[0],
			 cli->arg_count > 1 ? " or the other folders" : "");
	return status;
}

static void print_json(struct buf *object)
{
	json_close(object);
	puts(object->data);
	buf_free(object);
}

/* kind is "error", "warning", "note" or "failure". */
static void report(const struct loaded *loaded, const char *kind, const char *text)
{
	struct buf out = { 0 };

	if (streq(kind, "warning") || streq(kind, "note"))
		log_line("%s: %s", kind, text);
	else
		log_line("%s", text);
	if (!loaded->json)
		return;
	json_open(&out, NULL);
	json_str(&out, kind, text);
	print_json(&out);
}

/* Leaves out the file that the error is about, so that the next bad one can be found. */
static bool drop_source(struct loaded *loaded, const struct error *err)
{
	for (size_t i = 0; i < loaded->source_count; i++) {
		const char *rest = skip_prefix(err->text, loaded->sources[i].name);

		if (rest && *rest == ':' && loaded->sources[i].len) {
			loaded->sources[i].len = 0;
			return true;
		}
	}
	return false;
}

/* Reports the first mistake of each bad file. */
static bool load(const struct cli *cli, struct loaded *loaded)
{
	struct error err;
	int bad = 0;

	loaded->json = cli_flag(cli, "json");
	if (gather(cli, loaded, &err)) {
		report(loaded, "error", err.text);
		return false;
	}
	STRLIST_EACH(error, strlist_of(&loaded->errors))
		report(loaded, "error", error);
	while (sigma_compile(loaded->sources, loaded->source_count, &loaded->set, &err)) {
		report(loaded, "error", err.text);
		if (++bad == BAD_FILES_MAX || !drop_source(loaded, &err))
			break;
	}
	return !bad && !loaded->errors.len;
}

/* With operands, only their rules are reported on. */
static const struct sigma_rule *next_rule(const struct loaded *loaded,
					  const struct sigma_rule *rule)
{
	do
		rule = sigma_rule_at(loaded->set, rule ? rule->index + 1 : 0);
	while (rule && loaded->has_operands && !table_get(&loaded->named, STR_KEY(rule->file)));
	return rule;
}

struct tally {
	const char *key, *label;
	size_t count;
};

static void print_tallies(const struct loaded *loaded, bool ok, const struct tally *tallies,
			  size_t count)
{
	struct buf out = { 0 };

	if (!loaded->json) {
		for (size_t i = 0; i < count; i++)
			printf("%s: %zu%s", tallies[i].label, tallies[i].count,
			       i + 1 < count ? ", " : "\n");
		return;
	}
	json_open(&out, NULL);
	json_bool(&out, "ok", ok);
	for (size_t i = 0; i < count; i++)
		json_int(&out, tallies[i].key, (int64_t)tallies[i].count);
	print_json(&out);
}

/* Which rules can hold a call depends on the profiles, so this reads those too. */
static void slow_rules_report(const struct cli *cli, const struct loaded *loaded)
{
	AUTO(config_free) struct config *config = NULL;
	AUTO(buf_free) struct buf paths = { 0 }, notes = { 0 };
	struct error err;
	int status = cli_config(cli, &config, &err);

	cli_values(cli, "rules", &paths);
	for (int i = 0; i < cli->arg_count; i++)
		strlist_add(&paths, cli->args[i]);

	const struct policy_sources sources = {
		.config = config,
		.rule_paths = strlist_of(&paths),
		.no_default_rules = cli_flag(cli, "no-default-rules"),
	};

	if (status || slow_rules_list(&sources, cli_flag(cli, "leases"), &notes, &err)) {
		buf_printf(&notes, "cannot tell which rules are slow: %s", err.text);
		buf_add_char(&notes, '\0');
	}
	STRLIST_EACH(note, strlist_of(&notes))
		report(loaded, "note", note);
}

static int run_check(const struct cli *cli)
{
	AUTO(loaded_free) struct loaded loaded = { 0 };
	size_t rules = 0;

	if (!load(cli, &loaded))
		return EXIT_FAILURE;

	const struct sigma_summary *summary = sigma_summary(loaded.set);

	buf_add(&loaded.warnings, summary->warnings.data, summary->warnings.len);
	STRLIST_EACH(warning, strlist_of(&loaded.warnings))
		report(&loaded, "warning", warning);
	slow_rules_report(cli, &loaded);
	for (const struct sigma_rule *rule = NULL; (rule = next_rule(&loaded, rule));)
		rules++;

	const struct tally tallies[] = {
		{ "rules", "rules loaded", rules },
		{ "filters", "filters", summary->filters },
		{ "skipped", "skipped (other log sources, or no rules)", summary->skipped },
		{ "replaced", "replaced", summary->replaced },
		{ "warnings", "warnings", strlist_count(strlist_of(&loaded.warnings)) },
	};

	print_tallies(&loaded, true, tallies, ARRAY_SIZE(tallies));
	return EXIT_SUCCESS;
}

static int run_test(const struct cli *cli)
{
	AUTO(loaded_free) struct loaded loaded = { 0 };
	AUTO(buf_free) struct buf failures = { 0 };
	size_t tested = 0, untested = 0, examples = 0;

	if (!load(cli, &loaded))
		return EXIT_FAILURE;
	for (const struct sigma_rule *rule = NULL; (rule = next_rule(&loaded, rule));) {
		size_t count = sigma_run_examples(loaded.set, rule, &failures);

		examples += count;
		tested += count > 0;
		untested += count == 0;
	}
	STRLIST_EACH(failure, strlist_of(&failures))
		report(&loaded, "failure", failure);

	const struct tally tallies[] = {
		{ "rules", "rules tested", tested },
		{ "examples", "examples", examples },
		{ "failed", "failed", strlist_count(strlist_of(&failures)) },
		{ "untested", "rules without examples", untested },
	};

	print_tallies(&loaded, !failures.len, tallies, ARRAY_SIZE(tallies));
	return failures.len ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void print_rule_json(const struct sigma_rule *rule)
{
	struct buf out = { 0 };

	json_open(&out, NULL);
	json_str(&out, "id", rule->id);
	json_str(&out, "name", rule->name);
	json_str(&out, "title", rule->title);
	json_str(&out, "category", rule->category);
	json_str(&out, "level", level_names[rule->level]);
	json_str(&out, "action", action_names[rule->action]);
	json_milli(&out, "score", rule->score);
	json_bool(&out, "silent", rule->silent);
	json_bool(&out, "snapshot", rule->snapshot);
	json_str(&out, "message", rule->message);
	json_str(&out, "author", rule->author);
	json_list(&out, "tags", rule->tags);
	json_str(&out, "file", rule->file);
	json_int(&out, "line", rule->line);
	print_json(&out);
}

static void add_rule_row(struct buf *rows, const struct sigma_rule *rule)
{
	AUTO(buf_free) struct buf score = { 0 };
	const char *name = rule->name ? rule->name : rule->id;

	json_milli(&score, NULL, rule->score);
	text_add_visible(rows, name, strlen(name));
	buf_printf(rows, "\t%s\t%s\t%s\t%s\t", rule->category, level_names[rule->level],
		   rule->silent ? "-" : action_names[rule->action],
		   rule->silent ? "-" : score.data);
	text_add_visible(rows, rule->title, strlen(rule->title));
	buf_add_char(rows, '\n');
}

static int run_list(const struct cli *cli)
{
	AUTO(loaded_free) struct loaded loaded = { 0 };
	AUTO(buf_free) struct buf rows = { 0 };

	if (!load(cli, &loaded))
		return EXIT_FAILURE;
	buf_add_str(&rows, "NAME\tCATEGORY\tLEVEL\tACTION\tSCORE\tTITLE\n");
	for (const struct sigma_rule *rule = NULL; (rule = next_rule(&loaded, rule));) {
		if (loaded.json)
			print_rule_json(rule);
		else
			add_rule_row(&rows, rule);
	}
	if (!loaded.json)
		cli_print_table(rows.data);
	return EXIT_SUCCESS;
}

#define RULES_HELP "also load this rule file or folder; repeatable"
#define NO_DEFAULT_HELP "leave out the default pack"

static const struct command_option options[] = {
	{ .name = "rules", .value = "PATH", .help = RULES_HELP },
	{ .name = "no-default-rules", .help = NO_DEFAULT_HELP },
	OPTION_JSON,
	{ 0 },
};

static const struct command_option check_options[] = {
	{ .name = "rules", .value = "PATH", .help = RULES_HELP },
	{ .name = "no-default-rules", .help = NO_DEFAULT_HELP },
	{ .name = "leases", .help = "also name the rules that keep calls from passing unasked" },
	OPTION_JSON,
	{ 0 },
};

COMMAND(rules_check) = {
	.name = "rules check",
	.group = GROUP_RULES,
	.operands = "[PATH...]",
	.max_args = ARGS_ANY,
	.summary = "validate rule files",
	.description = "Compiles the files and folders together with the default pack and the "
		       "configuration's rules. Names the first mistake in each bad file, and then "
		       "exits with 1. Warnings do not fail the check.",
	.example = "cgwarden rules check /etc/cgwarden/rules",
	.options = check_options,
	.run = run_check,
};

COMMAND(rules_test) = {
	.name = "rules test",
	.group = GROUP_RULES,
	.operands = "[PATH...]",
	.max_args = ARGS_ANY,
	.summary = "run the rules' own examples",
	.description = "Matches each rule against the events under its cgwarden.examples, and "
		       "executes nothing. With PATH, tests only the rules there.",
	.example = "cgwarden rules test my-rules.yml",
	.options = options,
	.run = run_test,
};

COMMAND(rules_list) = {
	.name = "rules list",
	.group = GROUP_RULES,
	.operands = "[PATH...]",
	.max_args = ARGS_ANY,
	.summary = "list the rules with their actions and scores",
	.description =
		"Shows what each rule does before a profile overrides it. A rule with the "
		"action \"-\" only feeds correlations. With PATH, lists only the rules there.",
	.example = "cgwarden rules list --json",
	.options = options,
	.run = run_list,
};
