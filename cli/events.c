/* cgwarden events: the records that match some filters, as lines or as a tree. */
#include "cli/input.h"
#include "cli/own_records.h"
#include "cli/scoring.h"
#include "cli/tree.h"
#include "common/record/sandbox_name.h"
#include "exporters/import.h"
#include "journal/filter.h"

#define FOLLOW_WAIT_MS 1000

struct filter {
	struct reader_query query;
	struct buf sandboxes; /* a strlist */
	struct conditions conditions;
};

static void filter_free_auto(struct filter *filter)
{
	buf_free(&filter->sandboxes);
	conditions_free(&filter->conditions);
}

static int filter_add_time(const struct cli *cli, const char *option, int64_t *time,
			   struct error *err)
{
	const char *text = cli_value(cli, option);
	int code = text ? moment_parse(text, clock_wall_ns(), time, err) : 0;

	return code ? error_prefix(err, code, "--%s", option) : 0;
}

static int filter_add_lists(struct filter *filter, const struct cli *cli, struct error *err)
{
	AUTO(buf_free) struct buf kinds = { 0 };
	AUTO(buf_free) struct buf conditions = { 0 };

	cli_values(cli, "kind", &kinds);
	STRLIST_EACH(text, strlist_of(&kinds))
		if (kinds_parse(text, &filter->query.kinds, err))
			return -EINVAL;
	cli_values(cli, "where", &conditions);
	STRLIST_EACH(text, strlist_of(&conditions))
		if (conditions_add(&filter->conditions, text, err))
			return -EINVAL;
	return 0;
}

/* Returns the exit code. */
static int filter_parse(struct filter *filter, const struct cli *cli)
{
	struct reader_query *query = &filter->query;
	struct error err;

	cli_values(cli, "sandbox", &filter->sandboxes);
	if (strlist_count(strlist_of(&filter->sandboxes)) == 1)
		query->sandbox = filter->sandboxes.data;
	query->findings = cli_flag(cli, "findings");
	if (filter_add_lists(filter, cli, &err) ||
	    filter_add_time(cli, "since", &query->since, &err) ||
	    filter_add_time(cli, "until", &query->until, &err))
		return cli_usage(cli, "%s", err.text);
	return 0;
}

static bool filter_has_sandbox(const struct filter *filter, const struct sandbox_info *sandbox)
{
	STRLIST_EACH(wanted, strlist_of(&filter->sandboxes))
		if (sandbox_is_called(sandbox, wanted))
			return true;
	return !filter->sandboxes.len;
}

/* The part of the filter that the reader's query does not hold. */
static bool filter_passes(struct filter *filter, const struct event *event)
{
	return conditions_hold(&filter->conditions, event) &&
	       filter_has_sandbox(filter, event->sandbox);
}

/* Left to itself, a tree shows prompts, tool calls, programs, connects, and whatever a rule found.
 */
static bool tree_wants(struct filter *filter, const struct event *event)
{
	const struct reader_query *query = &filter->query;
	bool is_usual = event->kind == KIND_EXEC || event->kind == KIND_CONNECT ||
			(event->kind == KIND_TOOL && event->op != OP_RESULT);

	if (!query->kinds && !query->findings && !filter->conditions.count &&
	    (!is_usual || event->hook) && !event->finding_count)
		return false;
	return reader_selects(query, event) && filter_passes(filter, event);
}

static void print_tree(struct input *input, struct filter *filter, struct printer *printer)
{
	struct tree_printer trees = { .printer = printer };
	struct event *event;

	for (int item; (item = input_next(input, &event)) > READER_END;)
		if (item == READER_EVENT && filter_has_sandbox(filter, event->sandbox))
			tree_printer_add(&trees, event, tree_wants(filter, event));
	tree_printer_finish(&trees);
}

static void print_lines(struct input *input, struct filter *filter, struct printer *printer,
			bool follow)
{
	struct event *event;

	input->quiet |= follow;
	while (!printer->failure) {
		bool last_look = filter->query.until && follow &&
				 clock_wall_ns() - NS_PER_SEC > filter->query.until;
		int item = input_next(input, &event);

		if (item == READER_EVENT && filter_passes(filter, event))
			printer_record(printer, event);
		if (item > READER_END)
			continue;
		if (item < 0 || !follow || last_look || !printer_flush(printer))
			return;
		reader_wait(input->reader, FOLLOW_WAIT_MS);
	}
}

/* No output for a mistyped name would read as a sandbox that did nothing wrong. */
static void warn_unknown_sandboxes(const char *path, const struct filter *filter)
{
	if (input_is_stream(path))
		return;
	STRLIST_EACH(name, strlist_of(&filter->sandboxes)) {
		AUTO(reader_close) struct reader *reader = NULL;
		struct event *event;
		struct error err;
		int item;

		if (records_open(path, &(struct reader_query){ .sandbox = name }, &reader, &err))
			return;
		while ((item = reader_next(reader, &event, &err)) > READER_EVENT)
			continue;
		if (item == READER_END)
			log_line(SCORER_NO_SANDBOX, name);
	}
}

static int choose_format(const struct cli *cli, struct printer *printer)
{
	const char *name = cli_value(cli, "format");
	struct error err;

	if (cli_flag(cli, "tree") && (name || cli_flag(cli, "follow")))
		return cli_usage(cli, "--tree cannot go with --%s; leave one of them out",
				 name ? "format" : "follow");
	if (name && format_find(name, &printer->format, &err))
		return cli_usage(cli, "%s", err.text);
	return 0;
}

static int events_run(const struct cli *cli)
{
	AUTO(filter_free) struct filter filter = { 0 };
	bool tree = cli_flag(cli, "tree");
	struct printer printer;
	struct input input;
	const char *path;
	struct error err;

	printer_init(&printer, cli);
	if (filter_parse(&filter, cli) || choose_format(cli, &printer))
		return EXIT_USAGE;

	/* Ancestors may lie outside the filters. */
	struct reader_query whole = { .sandbox = filter.query.sandbox };

	if (own_records_path(cli, filter.query.sandbox, &path, &err))
		return cli_fail(&err);
	if (input_open(&input, path, tree ? &whole : &filter.query))
		return EXIT_FAILURE;
	if (!cli_flag(cli, "follow"))
		warn_unknown_sandboxes(path, &filter);
	if (tree)
		print_tree(&input, &filter, &printer);
	else
		print_lines(&input, &filter, &printer,
			    cli_flag(cli, "follow") && reader_follows(input.reader));

	int status = printer_finish(&printer);

	return input_close(&input) | status;
}

COMMAND(events) = {
	.name = "events",
	.group = GROUP_RECORD,
	.operands = "[FILE]",
	.max_args = 1,
	.summary = "print the record",
	.description =
		"Reads the journal, or FILE: a copy of a journal, a bundle, or JSON in the native, ecs or ocsf format, also as a search returns it (- is standard input). It needs no collector and writes nothing. Times are in UTC.\n\n"
		"T is a time (2026-12-25T10:00:00Z, 2026-12-25, 10:00), a duration before now (15m, 2d), now, today, yesterday, or @SECONDS since 1970.",
	.example = "cgwarden events --sandbox fix-42 --tree\n"
		   "cgwarden events --since 1h --kind open --where 'file.path=/etc/*'\n"
		   "cgwarden events --findings --follow --json",
	.options =
		(const struct command_option[]){
			{ "sandbox", "S", "only this sandbox, by name or id; may be repeated", 0 },
			{ "kind", "K", "only these kinds, such as exec,connect", 0 },
			{ "since", "T", "from this time on", 0 },
			{ "until", "T", "up to this time", 0 },
			{ "where", "FIELD=GLOB", "only if the field matches (!= for the opposite)",
			  0 },
			{ "findings", NULL, "only records that a rule matched", 0 },
			{ "tree", NULL, "arrange the records under their processes", 0 },
			{ "follow", NULL, "go on printing as the journal grows", 'f' },
			{ "format", "F", "print as a sink gets it: native, ocsf, ecs or cef", 0 },
			OPTION_JSON,
			{ 0 },
		},
	.run = events_run,
};
