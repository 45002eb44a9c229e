/* Joins the documents of a set: correlations to their rules, and filters into the rules. */
#include "common/base/text.h"
#include "rules/sigma/set.h"

#define CHAIN_DEPTH_MAX 16
#define FILTERS_PER_RULE_MAX 1000

struct linker {
	struct sigma_set *set;
	struct builder builder;
	struct table by_file_and_name;
};

static char *file_and_name(const char *file, const char *name)
{
	return xprintf("%s\n%s", file, name);
}

static void names_gather(struct linker *linker)
{
	struct sigma_set *set = linker->set;

	for (size_t i = 0; i < set->rule_count; i++) {
		struct rule *rule = set->rules[i];

		if (rule->meta.name)
			table_put(&set->by_name, STR_KEY(rule->meta.name), rule);
		for (const struct rule *form = rule; form; form = form->replaces) {
			if (!form->meta.name)
				continue;

			AUTO(free) char *key = file_and_name(form->meta.file, form->meta.name);

			table_put(&linker->by_file_and_name, STR_KEY(key), rule);
		}
	}
}

/* A name means the rule in the same file first, so that another file cannot capture it. */
static struct rule *resolve(const struct linker *linker, const struct yaml *reference,
			    struct error *cause)
{
	const struct sigma_set *set = linker->set;
	AUTO(free) char *key = file_and_name(reference->file, reference->text);
	struct rule *rule = table_get(&linker->by_file_and_name, STR_KEY(key));
	size_t nearest = 4;

	if (!rule)
		rule = (struct rule *)sigma_find(set, reference->text);
	if (rule)
		return rule;

	error_set(cause, 0, "no rule has the id or name \"%s\"", reference->text);
	TABLE_EACH(entry, &set->by_name) {
		size_t distance = word_distance(reference->text, entry->key);

		if (distance < nearest)
			error_set(cause, 0, "unknown rule \"%s\" (did you mean \"%s\"?)",
				  reference->text, entry->key);
		nearest = MIN(nearest, distance);
	}
	return NULL;
}

static bool can_complete(const struct correlation *correlation, size_t member)
{
	return correlation->type != CORRELATION_TEMPORAL_ORDERED ||
	       yaml_get(correlation->node, "condition") || member + 1 == correlation->member_count;
}

static int correlation_link(struct linker *linker, struct rule *rule, int depth);

static int member_link(struct linker *linker, struct member *member, int depth)
{
	struct error *err = linker->builder.err, cause;

	member->rule = resolve(linker, member->reference, &cause);
	if (!member->rule)
		return yaml_error(member->reference, err, "%s", cause.text);
	if (member->rule->link == LINK_OPEN)
		return yaml_error(member->reference, err,
				  "the correlation \"%s\" depends on itself",
				  member->reference->text);
	return correlation_link(linker, member->rule, depth + 1);
}

static int correlation_link(struct linker *linker, struct rule *rule, int depth)
{
	struct correlation *correlation = rule->correlation;
	struct sigma_set *set = linker->set;

	if (!correlation || rule->link == LINK_DONE)
		return 0;
	rule->link = LINK_OPEN;
	for (size_t i = 0; i < correlation->member_count && depth <= CHAIN_DEPTH_MAX; i++) {
		struct member *member = &correlation->members[i];

		if (member_link(linker, member, depth))
			return -EINVAL;
		member->meta = &member->rule->meta;
		member->views = member->rule->views;
		member->completes = can_complete(correlation, i);
		rule->skipped |= member->rule->skipped;
		rule->views |= member->completes ? member->rule->views : 0;
		rule->depth = MAX(rule->depth, member->rule->depth + 1);
	}
	if (MAX(depth, rule->depth) > CHAIN_DEPTH_MAX)
		return yaml_error(correlation->node, linker->builder.err,
				  "correlations are chained deeper than the limit of %d",
				  CHAIN_DEPTH_MAX);
	rule->link = LINK_DONE;
	if (rule->skipped)
		return 0;
	for (size_t i = 0; i < correlation->member_count; i++) {
		correlation->members[i].rule->meta.feeds = true;
		correlation->members[i].rule->generated |= correlation->generate;
	}
	*ARRAY_PUSH(set->correlations, set->summary.correlations) = rule;
	return correlation_bind_fields(&linker->builder, correlation);
}

static int filter_apply(struct linker *linker, const struct filter *filter, struct rule *rule)
{
	struct arena *arena = &linker->set->arena;
	const struct expr *parts[] = { rule->expr, filter->expr };

	if (rule->skipped || !(rule->views & filter->views))
		return 0;
	if (++rule->filter_count > FILTERS_PER_RULE_MAX)
		return yaml_error(rule->document, linker->builder.err,
				  "this rule has more filters than the limit of %d",
				  FILTERS_PER_RULE_MAX);
	if (rule->views & ~filter->views) {
		struct expr *elsewhere = expr_leaf(arena, EXPR_VIEW, (struct field_ref){ 0 });
		const struct expr *either[] = { elsewhere, filter->expr };

		elsewhere->views = ~filter->views;
		parts[1] = expr_join(arena, EXPR_OR, either, 2);
	}
	rule->expr = rule->expr ? expr_join(arena, EXPR_AND, parts, 2) : parts[1];
	return 0;
}

/* A filter may outlive its rule, or be shared with a SIEM that has more: that is no mistake. */
static int filter_reference_link(struct linker *linker, const struct filter *filter,
				 const struct yaml *reference)
{
	struct error cause;
	struct rule *rule = reference->text ? resolve(linker, reference, &cause) : NULL;

	if (!reference->text)
		return 0;
	if (!rule) {
		builder_warn(&linker->builder, reference, "%s", cause.text);
		return 0;
	}
	if (!rule->skipped && !(rule->views & filter->views))
		builder_warn(&linker->builder, reference,
			     "the filter has no effect on \"%s\", which has another category",
			     reference->text);
	return filter_apply(linker, filter, rule);
}

static int filter_link(struct linker *linker, const struct filter *filter)
{
	struct sigma_set *set = linker->set;

	if (filter->rules && filter->rules->type == YAML_SCALAR)
		return filter_reference_link(linker, filter, filter->rules);
	YAML_EACH(reference, filter->rules)
		if (filter_reference_link(linker, filter, reference))
			return -EINVAL;
	for (size_t i = 0; !filter->rules && i < set->rule_count; i++)
		if (!set->rules[i]->correlation && filter_apply(linker, filter, set->rules[i]))
			return -EINVAL;
	return 0;
}

static void rule_settle(struct linker *linker, struct rule *rule)
{
	struct sigma_rule *meta = &rule->meta;

	meta->silent = rule->meta.feeds && !rule->generated;
	meta->reads_result = !rule->correlation && expr_reads(rule->expr) & FIELD(SF_RESULT);
	meta->reads_novel = !rule->correlation && rule->expr->affirms & FIELD(SF_NOVEL);
	if (meta->silent && meta->action > ACTION_ALERT)
		builder_warn(&linker->builder, rule->document,
			     "\"%s\" no longer acts, since a correlation names it; "
			     "give that one \"generate: true\"",
			     meta->name ? meta->name : meta->title);
}

static void rules_settle(struct linker *linker)
{
	struct sigma_set *set = linker->set;

	for (size_t i = 0; i < set->rule_count; i++) {
		struct rule *rule = set->rules[i];

		if (rule->skipped) {
			table_remove(&set->by_id, STR_KEY(rule->meta.id));
			set->summary.skipped++;
			continue;
		}
		rule->meta.index = set->summary.rules++;
		set->rules[rule->meta.index] = rule;
		rule_settle(linker, rule);
	}
	set->rule_count = set->summary.rules;
	table_free(&set->by_name, NULL);
	names_gather(linker);
	for (size_t i = 0; i < set->rule_count; i++)
		STRLIST_EACH(name, set->rules[i]->covers)
			if (!table_get(&set->by_name, STR_KEY(name)))
				builder_warn(&linker->builder, set->rules[i]->document,
					     "\"covers\": no rule has the name \"%s\"", name);
	for (size_t i = 0; i < set->summary.correlations; i++) {
		const struct correlation *correlation = set->correlations[i]->correlation;
		bool all = true;

		for (size_t j = 0; j < correlation->member_count; j++)
			all &= !correlation->members[j].completes ||
			       correlation->members[j].rule->meta.reads_result;
		set->correlations[i]->meta.reads_result = all;
	}
}

int set_link(struct sigma_set *set, struct error *err)
{
	struct linker linker = { .set = set, .builder = set_builder(set, err) };
	int status = 0;

	names_gather(&linker);
	for (size_t i = 0; i < set->rule_count && !status; i++)
		status = correlation_link(&linker, set->rules[i], 0);
	TABLE_EACH(entry, &set->filters)
		if (!status)
			status = filter_link(&linker, entry->value);
	if (!status)
		rules_settle(&linker);
	table_free(&linker.by_file_and_name, NULL);
	return status;
}
