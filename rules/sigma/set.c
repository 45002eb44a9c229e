/* A set's life: compiling, looking up, matching, freeing. */
#include "rules/sigma/set.h"

struct builder set_builder(struct sigma_set *set, struct error *err)
{
	return (struct builder){
		.arena = &set->arena,
		.regexes = set->regexes,
		.warnings = &set->warnings,
		.err = err,
	};
}

static int source_read(struct sigma_set *set, const struct sigma_source *source, struct error *err)
{
	const struct yaml *documents;
	int status = yaml_parse(&set->arena, arena_strdup(&set->arena, source->name), source->text,
				source->len, &documents, err);

	if (status)
		return status;
	if (!documents->count) {
		buf_printf(&set->warnings, "%s:1: the file holds no rule", source->name);
		buf_add_char(&set->warnings, '\0');
	}
	YAML_EACH(document, documents)
		if (document_read(set, document, err))
			return -EINVAL;
	return 0;
}

static void indexes_build(struct sigma_set *set)
{
	for (enum view view = 0; view < VIEW_COUNT; view++) {
		set->indexes[view] = index_new(view);
		for (uint32_t i = 0; i < set->rule_count; i++)
			if (!set->rules[i]->correlation && set->rules[i]->views & BIT(view))
				index_add(set->indexes[view], i, set->rules[i]->expr);
		index_finish(set->indexes[view]);
	}
}

static struct sigma_set *set_new(void)
{
	struct sigma_set *set = xalloc(sizeof(*set));

	set->stamp = stamp_next();
	set->regexes = regex_pool_new();
	return set;
}

void sigma_lint(const struct sigma_source *sources, size_t count, struct buf *warnings)
{
	AUTO(sigma_free) struct sigma_set *set = set_new();
	struct error err;

	for (size_t i = 0; i < count; i++)
		if (source_read(set, &sources[i], &err))
			return;
	buf_add(warnings, buf_str(&set->warnings), set->warnings.len);
}

int sigma_compile(const struct sigma_source *sources, size_t count, struct sigma_set **out,
		  struct error *err)
{
	AUTO(sigma_free) struct sigma_set *set = set_new();
	int status = 0;

	for (size_t i = 0; i < count && !status; i++)
		status = source_read(set, &sources[i], err);
	if (!status)
		status = set_link(set, err);
	if (status)
		return status;
	indexes_build(set);
	set->hits = xalloc((set->rule_count + 1) * sizeof(*set->hits));
	set->summary.filters = set->filters.count;
	set->summary.warnings = strlist_of(&set->warnings);
	*out = MOVE(set);
	return 0;
}

void sigma_free(struct sigma_set *set)
{
	if (!set)
		return;
	for (enum view view = 0; view < VIEW_COUNT; view++)
		index_free(set->indexes[view]);
	subject_free(&set->subject);
	regex_pool_free(set->regexes);
	table_free(&set->by_id, NULL);
	table_free(&set->by_name, NULL);
	table_free(&set->filters, NULL);
	buf_free(&set->warnings);
	arena_free(&set->arena);
	free(set->rules);
	free(set->correlations);
	free(set->hits);
	free(set);
}

const struct sigma_summary *sigma_summary(const struct sigma_set *set)
{
	return &set->summary;
}

const struct sigma_rule *sigma_rule_at(const struct sigma_set *set, size_t index)
{
	return index < set->rule_count ? &set->rules[index]->meta : NULL;
}

const struct sigma_rule *sigma_find(const struct sigma_set *set, const char *id_or_name)
{
	const struct sigma_rule *rule = table_get(&set->by_id, STR_KEY(id_or_name));

	return rule ? rule : table_get(&set->by_name, STR_KEY(id_or_name));
}

static void record(struct sigma_set *set, struct rule *rule, enum truth truth)
{
	if (truth == TRUTH_YES)
		rule->matched_round = set->round;
	if (truth == TRUTH_UNKNOWN || (truth == TRUTH_YES && !rule->meta.silent))
		set->hits[set->hit_count++] = (struct sigma_hit){ &rule->meta, truth != TRUTH_YES };
}

/* Returns whether any rule that matched feeds a correlation. */
static bool detections_match(struct sigma_set *set)
{
	struct subject *subject = &set->subject;
	bool result_pending = subject->event->gate && !subject->event->result;
	const uint32_t *selected;
	size_t count = index_select(set->indexes[subject->view], subject, &selected);
	bool feeding = false;

	for (size_t i = 0; i < count; i++) {
		struct rule *rule = set->rules[selected[i]];

		if (rule->meta.reads_result ? result_pending : subject->context->result_only)
			continue;
		record(set, rule, expr_eval(rule->expr, subject));
		feeding |= rule->feeds && rule->matched_round == set->round;
	}
	return feeding;
}

static void correlation_match(struct sigma_set *set, struct sigma_state *state, struct rule *rule)
{
	const struct correlation *correlation = rule->correlation;
	uint64_t matched = 0;

	for (size_t i = 0; i < correlation->member_count; i++)
		if (correlation->members[i].rule->matched_round == set->round)
			matched |= BIT(i);
	if (!matched)
		return;

	/* What a filter excludes does not enter the window. */
	enum truth truth = rule->expr ? expr_eval(rule->expr, &set->subject) : TRUTH_YES;

	if (truth == TRUTH_YES)
		truth = truth_of(
			window_feed(state, rule->meta.id, correlation, matched, &set->subject));
	record(set, rule, truth);
}

static int hit_order(const void *a, const void *b)
{
	const struct sigma_hit *left = a, *right = b;

	return left->rule->index < right->rule->index ? -1 : 1;
}

void set_match(struct sigma_set *set, struct sigma_state *state)
{
	set->round++;
	set->hit_count = 0;
	if (set->subject.view == VIEW_COUNT)
		return;
	if (state)
		state_follow(state, set);
	if (detections_match(set) && state)
		for (size_t i = 0; i < set->summary.correlations; i++)
			correlation_match(set, state, set->correlations[i]);
	if (set->hit_count > 1)
		qsort(set->hits, set->hit_count, sizeof(*set->hits), hit_order);
}

size_t sigma_match(struct sigma_set *set, struct sigma_state *state, const struct event *event,
		   const struct sigma_context *context, const struct sigma_hit **hits)
{
	subject_begin(&set->subject, event, context);
	set_match(set, state);
	*hits = set->hits;
	return set->hit_count;
}
