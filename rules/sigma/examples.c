/*
 * A rule's own examples. One is an event written as Sigma fields, or a list of such events, and it
 * goes through the same prefilter and matcher as a real one.
 */
#include "common/base/text.h"
#include "rules/sigma/set.h"

#define REPEAT_MAX 10000
#define EXAMPLE_TIME (1767225600 * NS_PER_SEC)

struct run {
	struct sigma_set *set;
	const struct rule *rule;
	struct sigma_state *state;
	struct sigma_context context;
	bool matched, unsure;
};

static int pacing_read(const struct yaml *event, int64_t *repeat, int64_t *after, struct error *err)
{
	*repeat = 1;
	*after = NS_PER_MS;
	if (yaml_int(yaml_get(event, "repeat"), 1, REPEAT_MAX, repeat, err) ||
	    yaml_duration(yaml_get(event, "after"), after, err))
		return -EINVAL;
	return 0;
}

static bool is_pacing(const struct yaml *member)
{
	return streq(member->key, "repeat") || streq(member->key, "after");
}

static int event_check(const struct yaml *event, struct error *err)
{
	int64_t repeat, after;
	struct error cause;

	if (event->type != YAML_MAP)
		return yaml_error(event, err, "an example is a map of fields, or a list of them");
	YAML_EACH(member, event) {
		AUTO(buf_free) struct buf texts = { 0 };

		if (!is_pacing(member) && field_lookup(member->key, &cause).id == SF_UNKNOWN)
			return yaml_error(member, err, "%s", cause.text);
		if (member->type != YAML_NULL && yaml_strings(member, &texts, err))
			return -EINVAL;
	}
	return pacing_read(event, &repeat, &after, err);
}

int examples_check(const struct yaml *examples, struct error *err)
{
	static const char *const keys[] = { "match", "ignore", NULL };

	if (yaml_check_keys(examples, keys, err))
		return -EINVAL;
	YAML_EACH(side, examples) {
		YAML_EACH_OR_ONE(example, side) {
			YAML_EACH_OR_ONE(event, example) {
				if (side->type != YAML_NULL && event_check(event, err))
					return -EINVAL;
			}
		}
	}
	return 0;
}

static unsigned int feeding_views(const struct sigma_set *set, const struct rule *rule)
{
	AUTO(free) bool *feeding = xalloc(set->rule_count);
	unsigned int views = rule->views;

	feeding[rule->meta.index] = true;
	for (size_t i = set->summary.correlations; i--;) {
		const struct correlation *correlation = set->correlations[i]->correlation;

		for (size_t j = 0;
		     feeding[set->correlations[i]->meta.index] && j < correlation->member_count;
		     j++) {
			feeding[correlation->members[j].rule->meta.index] = true;
			views |= correlation->members[j].rule->views;
		}
	}
	return views;
}

static bool view_fits(const struct yaml *example, enum view view)
{
	struct event event = view_event(view);

	YAML_EACH(member, example) {
		enum sigma_field id = field_lookup(member->key, NULL).id;

		if (is_pacing(member))
			continue;
		if (!(field_views(id) & BIT(view)) ||
		    (id == SF_KIND && !streq(member->text, kind_names[event.kind])) ||
		    (id == SF_ACCESS && !streq(member->text, access_names[event.file.access])))
			return false;
	}
	return true;
}

/* The first view that has all the example's fields; among those that the rule sees, if any does. */
static enum view view_guess(const struct yaml *example, unsigned int seen)
{
	for (enum view view = 0; view < VIEW_COUNT; view++)
		if (seen & BIT(view) && view_fits(example, view))
			return view;
	return seen == VIEWS_ALL ? VIEW_COUNT : view_guess(example, VIEWS_ALL);
}

/* "{n}" in a value stands for the number of the repetition. */
static void given_add(struct table *given, struct arena *arena, const struct yaml *member,
		      int64_t number)
{
	AUTO(buf_free) struct buf key = { 0 };
	struct values *values = arena_alloc(arena, sizeof(*values));

	values->items = arena_alloc(arena, (member->count + 1) * sizeof(*values->items));
	YAML_EACH_OR_ONE(item, member) {
		const char *text = item->type == YAML_SCALAR ? item->text : NULL;
		const char *mark = text ? strstr(text, "{n}") : NULL;

		if (mark)
			text = arena_printf(arena, "%.*s%lld%s", (int)(mark - text), text,
					    (long long)number, mark + 3);
		if (text)
			values->items[values->count++] = (struct span){ text, strlen(text) };
	}
	field_key(&key, field_lookup(member->key, NULL));
	table_put(given, key.data, key.len, values);
}

static const struct values *given_get(const struct table *given, enum sigma_field id)
{
	static const struct values none;
	AUTO(buf_free) struct buf key = { 0 };

	field_key(&key, (struct field_ref){ .id = id });

	const struct values *values = table_get(given, key.data, key.len);

	return values ? values : &none;
}

/* Argv gives the arguments exactly. A CommandLine is split at spaces, up to the text of a shell. */
static struct strlist given_argv(const struct table *given, struct arena *arena)
{
	const struct values *words = given_get(given, SF_ARGV);
	const struct values *line = given_get(given, SF_COMMAND_LINE);
	AUTO(buf_free) struct buf argv = { 0 };

	for (size_t i = 0; i < words->count; i++)
		strlist_add(&argv, words->items[i].text);
	if (words->count || !line->count)
		return strlist_copy(arena, strlist_of(&argv));
	strlist_add(&argv, line->items[0].text);
	for (size_t i = 0; i < argv.len; i++)
		if (argv.data[i] == ' ')
			argv.data[i] = '\0';

	struct strlist text = command_words(strlist_of(&argv)).shell_script;

	for (size_t i = argv.len - text.len; i + 1 < argv.len; i++)
		argv.data[i] = line->items[0].text[i];
	return strlist_copy(arena, strlist_of(&argv));
}

static void event_match(struct run *run, const struct yaml *example, enum view view, int64_t number)
{
	struct process process = { 0 };
	AUTO(arena_free) struct arena arena = { 0 };
	struct sigma_set *set = run->set;
	struct event event = view_event(view);
	struct table given = { 0 };

	YAML_EACH(member, example)
		if (!is_pacing(member))
			given_add(&given, &arena, member, number);
	process.argv = given_argv(&given, &arena);
	/* From here on Argv comes from the process, so that each reading has its own. */
	table_remove(&given, (char[]){ SF_ARGV }, 1);
	event.process = &process;
	subject_begin(&set->subject, &event, &run->context);
	set->subject.given = &given;
	set_match(set, run->state);
	set->subject.given = NULL;
	table_free(&given, NULL);
	run->matched |= run->rule->matched_round == set->round;
	for (size_t i = 0; i < set->hit_count; i++)
		run->unsure |= set->hits[i].error && set->hits[i].rule == &run->rule->meta;
}

/* NULL if the example does as its side says. */
static const char *example_run(struct sigma_set *set, const struct rule *rule,
			       const struct yaml *example, bool wanted)
{
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();
	struct run run = { set, rule, state, .context.time = EXAMPLE_TIME };

	YAML_EACH_OR_ONE(event, example) {
		enum view view = view_guess(event, feeding_views(set, rule));
		int64_t repeat, after;

		if (view == VIEW_COUNT)
			return "has fields that no kind of event has together";
		pacing_read(event, &repeat, &after, NULL);
		for (int64_t number = 1; number <= repeat; number++) {
			run.context.time += MIN(after, INT64_MAX - run.context.time);
			event_match(&run, event, view, number);
		}
	}
	if (run.unsure)
		return "makes a pattern hit its limit";
	if (run.matched == wanted)
		return NULL;
	return wanted ? "should match, and does not" : "should be ignored, and matches";
}

size_t sigma_run_examples(struct sigma_set *set, const struct sigma_rule *rule,
			  struct buf *failures)
{
	size_t count = 0;

	YAML_EACH(side, rule_of(rule)->examples) {
		if (side->type == YAML_NULL)
			continue;
		YAML_EACH_OR_ONE(example, side) {
			const char *fault =
				example_run(set, rule_of(rule), example, streq(side->key, "match"));

			count++;
			if (!fault)
				continue;
			buf_printf(failures, "%s:%d: this example of \"%s\" %s", example->file,
				   example->line, rule->name ? rule->name : rule->title, fault);
			buf_add_char(failures, '\0');
		}
	}
	return count;
}
