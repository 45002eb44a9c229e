/* cgwarden events: the records that match some filters, as lines or as a tree. */
#include "cli/input.h"
#include "cli/tree.h"
#include "common/field.h"
#include "common/text.h"

#define DAY (86400 * NS_PER_SEC)
#define FOLLOW_WAIT_MS 1000

struct condition {
	struct field_path path;
	const char *glob;
	bool negated;
};

struct filter {
	struct reader_query query;
	struct buf sandboxes; /* a strlist */
	struct condition *conditions;
	size_t condition_count;
	struct arena arena;
	struct buf values;
};

static void filter_free_auto(struct filter *filter)
{
	buf_free(&filter->sandboxes);
	buf_free(&filter->values);
	arena_free(&filter->arena);
	free(filter->conditions);
}

/* "15m", "-15m", "15m ago" */
static int parse_ago(const char *text, int64_t now, int64_t *time)
{
	const char *suffix = strstr(text, " ago");
	size_t len = suffix && !suffix[4] ? (size_t)(suffix - text) : strlen(text);
	AUTO(free) char *amount = xstrndup(text, len);
	int64_t ago;
	int code = duration_parse(amount + (*amount == '-'), &ago);

	if (!code)
		*time = MAX(now - ago, 1);
	return code;
}

static int parse_moment(const char *text, int64_t now, int64_t *time)
{
	static const char *const words[] = { "now", "today", "yesterday", NULL };
	const int64_t named[] = { now, now - now % DAY, now - now % DAY - DAY };
	char today[TIME_TEXT_SIZE];
	int word = word_index(text, words);
	int64_t seconds;

	if (word >= 0) {
		*time = named[word];
		return 0;
	}
	if (*text == '@' && int_parse(text + 1, &seconds) == 0)
		return __builtin_mul_overflow(seconds, NS_PER_SEC, time) ? -ERANGE : 0;
	time_format(today, now);

	AUTO(free) char *dated = xprintf("%.10sT%s", today, text);

	return time_parse(text, time) && time_parse(dated, time) ? parse_ago(text, now, time) : 0;
}

static int filter_add_time(const struct cli *cli, const char *option, int64_t *time)
{
	const char *text = cli_value(cli, option);

	if (!text)
		return 0;
	if (parse_moment(text, clock_wall_ns(), time))
		return cli_usage(
			cli,
			"--%s \"%s\" is not a time; give 2026-12-25T10:00:00Z, 10:00, 15m or today",
			option, text);
	/* Zero would mean no limit. */
	*time = MAX(*time, 1);
	return 0;
}

static int filter_add_kinds(struct filter *filter, const struct cli *cli)
{
	AUTO(buf_free) struct buf given = { 0 };
	struct error err;

	cli_values(cli, "kind", &given);
	for (size_t i = 0; i < given.len; i++)
		if (given.data[i] == ',')
			given.data[i] = '\0';
	STRLIST_EACH(name, strlist_of(&given)) {
		int index = word_index(name + strspn(name, " "), kind_names + 1);

		if (index < 0) {
			word_unknown(&err, "kind", name, kind_names + 1);
			return cli_usage(cli, "%s", err.text);
		}
		filter->query.kinds |= 1U << (index + 1);
	}
	return 0;
}

static int filter_add_conditions(struct filter *filter, const struct cli *cli)
{
	AUTO(buf_free) struct buf given = { 0 };
	struct error err;

	cli_values(cli, "where", &given);
	STRLIST_EACH(text, strlist_of(&given)) {
		char *name = arena_strdup(&filter->arena, text);
		char *equals = strchr(name, '=');

		if (!equals || equals == name)
			return cli_usage(
				cli,
				"--where \"%s\" must be FIELD=GLOB, such as file.path='/etc/*'",
				text);

		struct condition *condition =
			ARRAY_PUSH(filter->conditions, filter->condition_count);

		condition->glob = equals + 1;
		condition->negated = equals[-1] == '!';
		*(equals - condition->negated) = '\0';
		if (field_path_parse(name, &condition->path, &err))
			return cli_usage(cli, "%s", err.text);
	}
	return 0;
}

/* Returns the exit code. */
static int filter_parse(struct filter *filter, const struct cli *cli)
{
	struct reader_query *query = &filter->query;

	cli_values(cli, "sandbox", &filter->sandboxes);
	if (strlist_count(strlist_of(&filter->sandboxes)) == 1)
		query->sandbox = filter->sandboxes.data;
	query->findings = cli_flag(cli, "findings");
	if (filter_add_kinds(filter, cli) || filter_add_conditions(filter, cli) ||
	    filter_add_time(cli, "since", &query->since) ||
	    filter_add_time(cli, "until", &query->until))
		return EXIT_USAGE;
	return 0;
}

/* A list matches by any item, or by all of them with spaces between. */
static bool condition_holds(const struct condition *condition, const struct event *event,
			    struct buf *values)
{
	buf_truncate(values, 0);
	field_path_values(&condition->path, event, values);
	STRLIST_EACH(value, strlist_of(values))
		if (glob_match(condition->glob, value))
			return true;
	if (!values->len || condition->path.field->type != FIELD_LIST)
		return false;
	for (size_t i = 0; i + 1 < values->len; i++)
		if (!values->data[i])
			values->data[i] = ' ';
	return glob_match(condition->glob, values->data);
}

static bool filter_has_sandbox(const struct filter *filter, const struct sandbox_info *sandbox)
{
	STRLIST_EACH(wanted, strlist_of(&filter->sandboxes))
		if (sandbox && (streq(wanted, sandbox->id) || streq(wanted, sandbox->name)))
			return true;
	return !filter->sandboxes.len;
}

/* The part of the filter that the reader's query does not hold. */
static bool filter_passes(struct filter *filter, const struct event *event)
{
	for (size_t i = 0; i < filter->condition_count; i++)
		if (condition_holds(&filter->conditions[i], event, &filter->values) ==
		    filter->conditions[i].negated)
			return false;
	return filter_has_sandbox(filter, event->sandbox);
}

/* Left to itself, a tree shows programs, where they connected, and whatever a rule found. */
static bool tree_wants(struct filter *filter, const struct event *event)
{
	const struct reader_query *query = &filter->query;

	if (!query->kinds && !query->findings && !filter->condition_count &&
	    event->kind != KIND_EXEC && event->kind != KIND_CONNECT && !event->finding_count)
		return false;
	return reader_selects(query, event) && filter_passes(filter, event);
}

static void print_tree(struct input *input, struct filter *filter, struct printer *printer)
{
	struct tree tree = { 0 };
	struct event *event;

	input->quiet = false;
	for (int item; (item = input_next(input, &event)) > READER_END;)
		if (item == READER_EVENT && filter_has_sandbox(filter, event->sandbox))
			tree_add(&tree, event, tree_wants(filter, event));
	tree_print(&tree, printer);
	tree_free(&tree);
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

	printer_init(&printer, cli);
	if (filter_parse(&filter, cli) || choose_format(cli, &printer))
		return EXIT_USAGE;

	/* Ancestors may lie outside the filters. */
	struct reader_query whole = { .sandbox = filter.query.sandbox };

	if (input_open(&input, input_path(cli), tree ? &whole : &filter.query))
		return EXIT_FAILURE;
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
		"Reads the journal, or FILE: a copy of a journal, a bundle, or JSON lines (- is standard input). It needs no collector and writes nothing. Times are in UTC.\n\n"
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
