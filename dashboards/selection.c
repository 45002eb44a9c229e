#include "dashboards/selection.h"

#include "common/text.h"

#define CONDITIONS_MAX 16

struct parse {
	struct selection *selection;
	struct error *err;
	int code;
};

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

static int parse_moment(const char *value, int64_t *ns, struct error *err)
{
	int64_t ago;

	if (!time_parse(value, ns))
		return 0;
	if (duration_parse(value, &ago))
		return error_set(err, -EINVAL,
				 "give a time like 2026-12-25T10:00:00Z, or an age like 15m");
	*ns = MAX(clock_wall_ns() - ago, 1);
	return 0;
}

static int parse_choice(const char *value, const char *no, const char *yes, bool *out,
			struct error *err)
{
	*out = streq(value, yes);
	return *out || streq(value, no) ? 0 : error_set(err, -EINVAL, "give %s or %s", no, yes);
}

static int parse_kinds(char *value, uint32_t *kinds, struct error *err)
{
	for (const char *name; (name = strsep(&value, ","));) {
		int index = word_index(name, kind_names + 1);

		if (index < 0)
			return word_unknown(err, "kind", name, kind_names + 1);
		*kinds |= 1u << (index + 1);
	}
	return 0;
}

static int parse_condition(char *value, struct selection *selection, struct error *err)
{
	const char *name = strsep(&value, "=");
	struct condition *condition;

	if (!value)
		return error_set(err, -EINVAL, "write FIELD=GLOB, as in file.path=/etc/*");
	if (selection->condition_count == CONDITIONS_MAX)
		return error_set(err, -EINVAL, "give at most %d", CONDITIONS_MAX);
	condition = ARRAY_PUSH(selection->conditions, selection->condition_count);
	condition->glob = value;
	return field_path_parse(name, &condition->path, err);
}

enum parameter {
	SANDBOX,
	KIND,
	SINCE,
	UNTIL,
	WHERE,
	FINDINGS,
	TEXT,
	AFTER,
	BEFORE,
	LIMIT,
	ORDER
};

static const char *const parameters[] = {
	[SANDBOX] = "sandbox", [KIND] = "kind",		[SINCE] = "since", [UNTIL] = "until",
	[WHERE] = "where",     [FINDINGS] = "findings", [TEXT] = "q",	   [AFTER] = "after",
	[BEFORE] = "before",   [LIMIT] = "limit",	[ORDER] = "order", NULL,
};

static int parse_parameter(struct selection *selection, enum parameter parameter, char *value,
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
		return parse_kinds(value, &query->kinds, err);
	case SINCE:
		return parse_moment(value, &query->since, err);
	case UNTIL:
		return parse_moment(value, &query->until, err);
	case WHERE:
		return parse_condition(value, selection, err);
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

static enum MHD_Result on_parameter(void *context, UNUSED enum MHD_ValueKind kind, const char *key,
				    const char *value)
{
	struct parse *parse = context;
	int index = word_index(key, parameters);

	if (index < 0 && *key) {
		word_unknown(parse->err, "parameter", key, parameters);
		parse->code = -EINVAL;
	} else if (index >= 0 && (!value || *value)) {
		char *copy = arena_strdup(&parse->selection->arena, value ?: "true");

		if (parse_parameter(parse->selection, index, copy, parse->err))
			parse->code = error_prefix(parse->err, -EINVAL, "%s", key);
	}
	return parse->code ? MHD_NO : MHD_YES;
}

int selection_parse(struct exchange *exchange, struct selection *selection)
{
	struct parse parse = { .selection = selection, .err = &exchange->error };

	selection->limit = SELECTION_DEFAULT_LIMIT;
	selection->before = INT64_MAX;
	MHD_get_connection_values(exchange->connection, MHD_GET_ARGUMENT_KIND, on_parameter,
				  &parse);
	return parse.code;
}

static bool condition_holds(const struct condition *condition, const struct event *event,
			    struct buf *values)
{
	buf_truncate(values, 0);
	field_path_values(&condition->path, event, values);
	STRLIST_EACH(value, strlist_of(values)) {
		if (glob_match(condition->glob, value))
			return true;
	}
	return false;
}

static bool mentions(const struct event *event, const char *text, struct buf *command)
{
	const char *places[] = { event->file.path, event->file.from, event->net.host,
				 event->net.ip,	   event->net.path,  event->dns.name,
				 event->call,	   event->by,	     event->reason };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (places[i] && strcasestr(places[i], text))
			return true;
	}
	for (size_t i = 0; i < event->finding_count; i++) {
		if (strcasestr(event->findings[i].title ?: "", text))
			return true;
	}
	if (!event->process || (event->kind != KIND_EXEC && event->kind != KIND_EXIT))
		return false;
	buf_truncate(command, 0);
	strlist_join(command, event->process->argv, ' ');
	return strcasestr(buf_str(command), text) || strcasestr(event->process->exe ?: "", text);
}

bool selection_matches(struct selection *selection, const struct event *event)
{
	for (size_t i = 0; i < selection->condition_count; i++) {
		if (!condition_holds(&selection->conditions[i], event, &selection->scratch))
			return false;
	}
	return !selection->text || mentions(event, selection->text, &selection->scratch);
}

void selection_free(struct selection *selection)
{
	arena_free(&selection->arena);
	free(selection->conditions);
	buf_free(&selection->scratch);
}
