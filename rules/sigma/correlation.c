#include "rules/sigma/correlation.h"

#include "common/base/text.h"

#define NS_PER_DAY (86400 * NS_PER_SEC)

static const char *const type_names[] = {
	"event_count",	"value_count", "value_sum",	   "value_avg", "value_percentile",
	"value_median", "temporal",    "temporal_ordered", NULL,
};

static const char *const correlation_keys[] = {
	"type", "rules", "group-by", "timespan", "condition", "aliases", "generate", "field", NULL,
};

/* The first six follow enum comparison. */
static const char *const condition_keys[] = {
	"eq", "neq", "lt", "lte", "gt", "gte", "field", "percentile", NULL,
};

/* A list's items, or the value itself. */
static const struct yaml *item_at(const struct yaml *node, size_t index)
{
	if (!node || node->type != YAML_LIST)
		return index ? NULL : node;
	YAML_EACH(item, node)
		if (!index--)
			return item;
	return NULL;
}

static int count_items(const struct yaml *node, size_t max, size_t *count, struct error *err)
{
	AUTO(buf_free) struct buf list = { 0 };

	if (yaml_strings(node, &list, err))
		return -EINVAL;
	for (*count = 0; *count <= max && item_at(node, *count); ++*count)
		if (!item_at(node, *count)->text)
			return yaml_error(node, err, "\"%s\" has an empty item", node->key);
	if (*count > max)
		return yaml_error(node, err, "\"%s\" has more items than the limit of %zu",
				  node->key, max);
	return 0;
}

static int members_parse(struct builder *builder, struct correlation *correlation)
{
	const struct yaml *rules;

	if (document_require(correlation->node, "rules", &rules, builder->err) ||
	    count_items(rules, CORRELATION_RULES_MAX, &correlation->member_count, builder->err))
		return -EINVAL;
	if (!correlation->member_count)
		return yaml_error(rules, builder->err, "\"rules\" needs a rule's id or name");
	correlation->members =
		arena_alloc(builder->arena, correlation->member_count * sizeof(struct member));
	for (size_t i = 0; i < correlation->member_count; i++)
		correlation->members[i].reference = item_at(rules, i);
	return 0;
}

static int timespan_parse(struct correlation *correlation, struct error *err)
{
	const struct yaml *node;
	char *unit = NULL;

	if (document_require(correlation->node, "timespan", &node, err))
		return -EINVAL;

	/* Sigma's months and years, which are no units elsewhere. */
	long count = node->text ? strtol(node->text, &unit, 10) : 0;

	if (count > 0 && count < 100 && (streq(unit, "M") || streq(unit, "y")))
		correlation->timespan = count * (*unit == 'M' ? 30 : 365) * NS_PER_DAY;
	else if (yaml_duration(node, &correlation->timespan, err))
		return -EINVAL;
	return correlation->timespan > 0 ? 0 : yaml_error(node, err, "the timespan cannot be 0");
}

static int number_read(const struct yaml *node, double *number, struct error *err)
{
	int64_t bytes;

	if (node->text && number_parse(node->text, number))
		return 0;
	if (!node->text || size_parse(node->text, &bytes))
		return yaml_error(node, err, "\"%s\" needs a number", node->key);
	*number = (double)bytes;
	return 0;
}

static int bound_parse(struct correlation *correlation, const struct yaml *node, struct error *err)
{
	int key = word_index(node->key, condition_keys);

	if (key > COMPARE_GTE)
		return 0;

	struct bound *bound = &correlation->bounds[correlation->bound_count++];

	bound->comparison = key;
	if (number_read(node, &bound->number, err))
		return -EINVAL;
	if (correlation->type == CORRELATION_VALUE_COUNT && bound->number > CORRELATION_VALUES_MAX)
		return yaml_error(node, err, "value_count can count up to the limit of %d values",
				  CORRELATION_VALUES_MAX);
	return 0;
}

static int percentile_parse(struct correlation *correlation, const struct yaml *condition,
			    struct error *err)
{
	const struct yaml *node = yaml_get(condition, "percentile");

	correlation->percentile = 50;
	if (correlation->type != CORRELATION_VALUE_PERCENTILE)
		return 0;
	correlation->measures_share = !node;
	if (node && number_read(node, &correlation->percentile, err))
		return -EINVAL;
	if (correlation->percentile < 0 || correlation->percentile > 100)
		return yaml_error(node, err, "a percentile is from 0 to 100");
	return 0;
}

static int condition_parse(struct correlation *correlation, struct error *err)
{
	const struct yaml *condition = yaml_get(correlation->node, "condition");

	if (!condition && correlation->type >= CORRELATION_TEMPORAL) {
		correlation->bounds[correlation->bound_count++] =
			(struct bound){ COMPARE_GTE, (double)correlation->member_count };
		return 0;
	}
	if (document_require(correlation->node, "condition", &condition, err) ||
	    yaml_check_keys(condition, condition_keys, err))
		return -EINVAL;
	YAML_EACH(node, condition)
		if (bound_parse(correlation, node, err))
			return -EINVAL;
	if (!correlation->bound_count)
		return yaml_error(condition, err,
				  "the condition needs a comparison, such as gte: 10");
	return percentile_parse(correlation, condition, err);
}

int correlation_parse(struct builder *builder, const struct yaml *document,
		      struct correlation **out)
{
	struct correlation *correlation = arena_alloc(builder->arena, sizeof(*correlation));
	const struct yaml *node = yaml_get(document, "correlation"), *type_node;
	struct error *err = builder->err;
	int type = 0;

	correlation->node = node;
	if (yaml_check_keys(node, correlation_keys, err) ||
	    document_require(node, "type", &type_node, err) ||
	    yaml_word(type_node, "correlation type", type_names, &type, err))
		return -EINVAL;
	correlation->type = type;
	if (members_parse(builder, correlation) || timespan_parse(correlation, err) ||
	    condition_parse(correlation, err) ||
	    count_items(yaml_get(node, "group-by"), CORRELATION_GROUP_BY_MAX,
			&correlation->group_by_count, err) ||
	    yaml_bool(yaml_get(document, "generate"), &correlation->generate, err) ||
	    yaml_bool(yaml_get(node, "generate"), &correlation->generate, err))
		return -EINVAL;
	*out = correlation;
	return 0;
}

/* The field that a name in group-by or in the condition stands for in one member's events. */
static int field_bind(struct builder *builder, struct correlation *correlation,
		      const struct member *member, const struct yaml *node, struct field_ref *field)
{
	const struct sigma_rule *rule = member->meta;
	const char *name = NULL;

	if (yaml_str(node, &name, builder->err))
		return -EINVAL;

	const struct yaml *alias = yaml_get(yaml_get(correlation->node, "aliases"), name);

	if (alias) {
		node = yaml_get(alias, rule->id);
		if (!node && rule->name)
			node = yaml_get(alias, rule->name);
		if (!node)
			return yaml_error(alias, builder->err,
					  "the alias \"%s\" names no field for the rule \"%s\"",
					  name, member->reference->text);
		if (yaml_str(node, &name, builder->err))
			return -EINVAL;
	}
	builder->views = member->views;
	*field = builder_field(builder, node, name);
	correlation->shape = hash_bytes(name, strlen(name), correlation->shape);
	return 0;
}

int correlation_bind_fields(struct builder *builder, struct correlation *correlation)
{
	const struct yaml *group_by = yaml_get(correlation->node, "group-by");
	const struct yaml *value = yaml_get(correlation->node, "field");
	const char *type = type_names[correlation->type];
	bool valued = skip_prefix(type, "value_");

	if (valued && !value &&
	    document_require(yaml_get(correlation->node, "condition"), "field", &value,
			     builder->err))
		return -EINVAL;
	correlation->shape = hash_bytes(type, strlen(type), correlation->measures_share);
	for (size_t i = 0; i < correlation->member_count; i++) {
		struct member *member = &correlation->members[i];
		const char *id = member->meta->id;

		correlation->shape = hash_bytes(id, strlen(id), correlation->shape);
		for (size_t j = 0; j < correlation->group_by_count; j++)
			if (field_bind(builder, correlation, member, item_at(group_by, j),
				       &member->group_by[j]))
				return -EINVAL;
		if (valued && field_bind(builder, correlation, member, value, &member->value))
			return -EINVAL;
	}
	return 0;
}
