#include "journal/filter.h"

#include "common/base/text.h"

#define DAY (86400 * NS_PER_SEC)

struct condition {
	struct field_path path;
	const char *glob;
	bool negated;
};

static int parse_ago(const char *text, int64_t now, int64_t *time)
{
	const char *suffix = strstr(text, " ago");
	size_t len = suffix && !suffix[4] ? (size_t)(suffix - text) : strlen(text);
	AUTO(free) char *amount = xstrndup(text, len);
	int64_t ago;
	int code = duration_parse(amount + (*amount == '-'), &ago);

	if (!code)
		*time = now - ago;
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

int moment_parse(const char *text, int64_t now, int64_t *time, struct error *err)
{
	int64_t parsed = 0;

	if (parse_moment(text, now, &parsed))
		return error_set(
			err, -EINVAL,
			"\"%s\" is not a time; give 2026-12-25T10:00:00Z, 10:00, 15m or today",
			text);
	*time = MAX(parsed, 1);
	return 0;
}

int kinds_parse(const char *text, uint32_t *kinds, struct error *err)
{
	AUTO(free) char *copy = xstrdup(text);

	for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
		int index = word_index(name + strspn(name, " "), kind_names + 1);

		if (index < 0)
			return word_unknown(err, "kind", name, kind_names + 1);
		*kinds |= 1U << (index + 1);
	}
	return 0;
}

bool event_is_routine_read(const struct event *event)
{
	bool opens = event->kind == KIND_OPEN ||
		     (event->kind == KIND_RESULT && streq(event->call, "open"));

	return opens && event->file.access == ACCESS_READ && !event->finding_count &&
	       !event->reason;
}

int conditions_add(struct conditions *conditions, const char *text, struct error *err)
{
	char *name = arena_strdup(&conditions->arena, text);
	char *equals = strchr(name, '=');

	if (!equals || equals == name)
		return error_set(err, -EINVAL,
				 "\"%s\" must be FIELD=GLOB, such as file.path=/etc/*", text);

	struct condition condition = { .glob = equals + 1, .negated = equals[-1] == '!' };

	*(equals - condition.negated) = '\0';
	int code = field_path_parse(name, &condition.path, err);

	if (!code)
		*ARRAY_PUSH(conditions->items, conditions->count) = condition;
	return code;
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

bool conditions_hold(struct conditions *conditions, const struct event *event)
{
	for (size_t i = 0; i < conditions->count; i++)
		if (condition_holds(&conditions->items[i], event, &conditions->values) ==
		    conditions->items[i].negated)
			return false;
	return true;
}

void conditions_free(struct conditions *conditions)
{
	free(conditions->items);
	arena_free(&conditions->arena);
	buf_free(&conditions->values);
}
