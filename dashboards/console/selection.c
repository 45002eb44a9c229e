#include "dashboards/console/selection.h"

#include "analysis/outcome.h"
#include "common/base/text.h"

#define CONDITIONS_MAX 16

static int parse_number(const char *value, int64_t min, int64_t max, int64_t *out,
			struct error *err)
{
	if (!int_parse(value, out) && *out >= min && *out <= max)
		return 0;
	if (max == INT64_MAX)
		return error_set(err, -EINVAL, "\"%s\" is not a record's seq", value);
	return error_set(err, -EINVAL, "give a number from %lld to %lld", (long long)min,
			 (long long)max);
}

static int parse_choice(const char *value, const char *no, const char *yes, bool *out,
			struct error *err)
{
	*out = streq(value, yes);
	return *out || streq(value, no) ? 0 : error_set(err, -EINVAL, "give %s or %s", no, yes);
}

enum parameter {
	SANDBOX,
	KIND,
	SINCE,
	UNTIL,
	WHERE,
	FINDINGS,
	BRIEF,
	TEXT,
	AFTER,
	BEFORE,
	LIMIT,
	ORDER,
	OUTCOMES,
};

static const char *const parameters[] = { "sandbox",  "kind",  "since",	   "until", "where",
					  "findings", "brief", "q",	   "after", "before",
					  "limit",    "order", "outcomes", NULL };

static int parse_parameter(struct selection *selection, enum parameter parameter, const char *value,
			   struct error *err)
{
	struct reader_query *query = &selection->query;

	switch (parameter) {
	case SANDBOX:
		query->sandbox = value;
		return 0;
	case TEXT:
		selection->text = value;
		return 0;
	case KIND:
		return kinds_parse(value, &query->kinds, err);
	case SINCE:
		return moment_parse(value, clock_wall_ns(), &query->since, err);
	case UNTIL:
		return moment_parse(value, clock_wall_ns(), &query->until, err);
	case WHERE:
		if (selection->conditions.count == CONDITIONS_MAX)
			return error_set(err, -EINVAL, "give at most %d", CONDITIONS_MAX);
		return conditions_add(&selection->conditions, value, err);
	case BRIEF:
		return parse_choice(value, "false", "true", &selection->brief, err);
	case OUTCOMES:
		return parse_choice(value, "false", "true", &selection->outcomes, err);
	case FINDINGS:
		return parse_choice(value, "false", "true", &query->findings, err);
	case AFTER:
		selection->after_given = true;
		return parse_number(value, 0, INT64_MAX, &query->after_seq, err);
	case BEFORE:
		return parse_number(value, 1, INT64_MAX, &selection->before, err);
	case LIMIT:
		return parse_number(value, 1, SELECTION_MAX_LIMIT, &selection->limit, err);
	case ORDER:
		return parse_choice(value, "asc", "desc", &selection->newest_first, err);
	}
	return -EINVAL;
}

int selection_parse(struct exchange *exchange, struct selection *selection)
{
	struct error *err = &exchange->error;

	selection->limit = SELECTION_DEFAULT_LIMIT;
	selection->before = INT64_MAX;
	selection->cancel = &exchange->cancel;
	for (size_t i = 0; i < exchange->parameter_count; i++) {
		const char *key = exchange->parameters[i].key;
		const char *value = exchange->parameters[i].value ?: "true";
		int index = word_index(key, parameters);

		if (index < 0) {
			word_unknown(err, "parameter", key, parameters);
			return -EINVAL;
		}
		if (*value &&
		    parse_parameter(selection, index, arena_strdup(&selection->arena, value), err))
			return error_prefix(err, -EINVAL, "%s", key);
	}
	return 0;
}

static bool is_system_file(const char *path)
{
	static const char *const folders[] = { "/usr", "/lib", "/etc", "/proc", "/sys", "/dev" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		if (path_is_under(path, folders[i]))
			return true;
	}
	return false;
}

/* Loading libraries, looking for files that are not there, reading git's own files, clean exits. */
static bool is_routine(const struct event *event)
{
	const char *path = event->file.path ?: "";
	bool missing = streq(event->result, "ENOENT") || outcome_is_path_probe(event);

	if (event->finding_count || event->action || event->grant.request)
		return false;
	if (event->hook || (event->op == OP_RESULT && !event->tool.marks.len) ||
	    (event->file.access == ACCESS_READ && strstr(path, "/cgwarden-hooks-")))
		return true;
	if (event->kind == KIND_EXIT)
		return !event->process ||
		       !(event->process->signal || event->process->exit_code.value);
	if (event_confirms_name(event))
		return true;
	if (event->kind == KIND_USAGE || missing || streq(event->net.path, "/var/run/nscd/socket"))
		return true;
	if (event->file.access == ACCESS_READ && (is_system_file(path) || strstr(path, "/.git/")))
		return true;
	return streq(path, "/dev/null") || streq(path, "/dev/tty");
}

/* Whether the text is in any of the forms in which the timeline shows the record. */
static bool mentions(const struct event *event, const char *text, struct buf *scratch)
{
	const struct process *process = event->process;
	const char *hosts[] = { event->net.host, event->net.ip };
	const char *places[] = { event->file.path, event->file.from, event->net.host, event->net.ip,
				 event->net.path,  event->dns.name,  event->call,     event->by,
				 event->reason,	   event->grant.by };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (places[i] && strcasestr(places[i], text))
			return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(hosts) && event->net.port.set; i++) {
		struct event endpoint = { .net = { .host = hosts[i], .port = event->net.port } };

		buf_truncate(scratch, 0);
		event_subject(scratch, &endpoint);
		if (strcasestr(scratch->data, text))
			return true;
	}
	for (size_t i = 0; i < event->finding_count; i++) {
		if (strcasestr(event->findings[i].title ?: "", text))
			return true;
	}
	if (!process || (event->kind != KIND_EXEC && event->kind != KIND_EXIT))
		return false;
	buf_truncate(scratch, 0);
	strlist_join(scratch, process->argv, ' ');
	return strcasestr(buf_str(scratch), text) || strcasestr(process->exe ?: "", text) ||
	       strcasestr(process->command ?: "", text);
}

bool selection_matches(struct selection *selection, const struct event *event)
{
	if ((selection->brief && is_routine(event)) ||
	    !conditions_hold(&selection->conditions, event))
		return false;
	return !selection->text || mentions(event, selection->text, &selection->scratch);
}

void selection_free(struct selection *selection)
{
	arena_free(&selection->arena);
	conditions_free(&selection->conditions);
	buf_free(&selection->scratch);
}
