/* One YAML document: a rule, a correlation, a filter, or descriptions of programs. */
#include "common/base/text.h"
#include "rules/sigma/audit.h"
#include "rules/sigma/needs.h"
#include "rules/sigma/set.h"

#define SCORE_MAX 1000000

static const int64_t level_scores[LEVEL_COUNT] = {
	[LEVEL_LOW] = 5000,
	[LEVEL_MEDIUM] = 20000,
	[LEVEL_HIGH] = 50000,
	[LEVEL_CRITICAL] = 100000,
};

static const char *const own_keys[] = {
	"action",   "score",  "message", "examples", "placeholders",
	"snapshot", "covers", "also",	 NULL,
};

/* Sigma allows keys of one's own, so a key is refused only if it is a slip for one of these. */
static int check_spelling(const struct yaml *member, const char *const *keys, struct error *err)
{
	size_t len = strlen(member->key);

	for (; *keys; keys++) {
		size_t key_len = strlen(*keys), slips = key_len < 8 ? 1 : 2;

		if (len + slips >= key_len && len <= key_len + slips &&
		    !streq(member->key, *keys) && word_distance(member->key, *keys) <= slips)
			return yaml_error(member, err, "unknown key \"%s\" (did you mean \"%s\"?)",
					  member->key, *keys);
	}
	return 0;
}

int document_require(const struct yaml *map, const char *key, const struct yaml **member,
		     struct error *err)
{
	if (map->type != YAML_MAP)
		return yaml_error(map, err, "expected a map with the key \"%s\"", key);
	*member = yaml_get(map, key);
	if (*member)
		return 0;
	YAML_EACH(other, map)
		if (check_spelling(other, (const char *const[]){ key, NULL }, err))
			return -EINVAL;
	return yaml_error(map, err, "\"%s\" is missing", key);
}

static int check_key(struct builder *builder, const struct yaml *member)
{
	static const char *const weighty[] = { "cgwarden",  "correlation", "filter", "detection",
					       "logsource", "level",	   NULL };

	if (streq(member->key, "action"))
		return yaml_error(
			member, builder->err,
			"\"action\" belongs under \"cgwarden\"; Sigma 2 has no collections");
	if (word_index(member->key, own_keys) >= 0)
		builder_warn(builder, member, "\"%s\" has no effect outside \"cgwarden\"",
			     member->key);
	return check_spelling(member, weighty, builder->err);
}

/* No views means that the document is for another log source. */
static int logsource_read(struct builder *builder, const struct yaml *document, bool is_filter)
{
	static const char *const keys[] = { "product", "service", "category", NULL };
	static const char *const products[] = { "linux", "cgwarden", NULL };
	static const char *const services[] = { "sysmon", "auditd", "cgwarden", NULL };
	const char *product = "linux", *service = "cgwarden", *category = NULL;
	const struct yaml *source = yaml_get(document, "logsource");
	struct error *err = builder->err, cause;

	if ((!source && !is_filter && document_require(document, "logsource", &source, err)) ||
	    (source && source->type != YAML_MAP &&
	     document_require(source, "category", &source, err)) ||
	    yaml_str(yaml_get(source, "product"), &product, err) ||
	    yaml_str(yaml_get(source, "service"), &service, err) ||
	    yaml_str(yaml_get(source, "category"), &category, err))
		return -EINVAL;
	YAML_EACH(member, source)
		if (check_spelling(member, keys, err))
			return -EINVAL;
	builder->views = 0;
	builder->auditd = !strcasecmp(service, "auditd");
	if (word_index(product, products) < 0)
		word_unknown(&cause, "product", product, products);
	else if (word_index(service, services) < 0)
		word_unknown(&cause, "service", service, services);
	else if (builder->auditd)
		builder->views = VIEWS_AUDITED;
	else if (category)
		builder->views = category_views(category, &cause);
	else if (is_filter)
		builder->views = VIEWS_ALL;
	else
		error_set(&cause, 0, "the logsource needs a category, such as process_creation");
	if (builder->views)
		return 0;
	/* A rule with our key was meant for us. */
	if (yaml_get(document, "cgwarden"))
		return yaml_error(source, err, "%s", cause.text);
	if (strstr(cause.text, "did you mean") && word_index(product, products) >= 0 && category)
		builder_warn(builder, source, "skipped: %s", cause.text);
	return 0;
}

static int own_keys_read(struct rule *rule, const struct yaml *own, struct error *err)
{
	struct sigma_rule *meta = &rule->meta;
	int action = 0;

	meta->has_cgwarden_key = own;
	if (own || meta->level >= LEVEL_HIGH)
		meta->score = level_scores[meta->level];
	if (own && own->type == YAML_NULL)
		own = NULL;
	rule->examples = yaml_get(own, "examples");
	if (yaml_check_keys(own, own_keys, err) ||
	    yaml_word(yaml_get(own, "action"), "action", action_names + ACTION_ALERT, &action,
		      err) ||
	    yaml_milli(yaml_get(own, "score"), &meta->score, err) ||
	    yaml_str(yaml_get(own, "message"), &meta->message, err) ||
	    yaml_bool(yaml_get(own, "snapshot"), &meta->snapshot, err) ||
	    examples_check(rule->examples, err))
		return -EINVAL;
	meta->action = ACTION_ALERT + action;
	if (meta->score > SCORE_MAX * 1000LL)
		return yaml_error(yaml_get(own, "score"), err, "a score can be at most %d",
				  SCORE_MAX);
	return 0;
}

/* Unlike yaml_get(), this finds a key with nothing under it. */
static const struct yaml *own_member(const struct yaml *document)
{
	YAML_EACH(member, document)
		if (streq(member->key, "cgwarden"))
			return member;
	return NULL;
}

static int meta_read(struct builder *builder, struct rule *rule)
{
	AUTO(buf_free) struct buf tags = { 0 };
	AUTO(buf_free) struct buf authors = { 0 };
	AUTO(buf_free) struct buf author = { 0 };
	AUTO(buf_free) struct buf covers = { 0 };
	const struct yaml *document = rule->document;
	struct sigma_rule *meta = &rule->meta;
	int level = LEVEL_MEDIUM - LEVEL_INFORMATIONAL;
	struct error *err = builder->err;

	if (yaml_str(yaml_get(document, "description"), &meta->description, err) ||
	    yaml_strings(yaml_get(document, "author"), &authors, err) ||
	    yaml_strings(yaml_get(document, "tags"), &tags, err) ||
	    yaml_strings(yaml_get(yaml_get(document, "cgwarden"), "covers"), &covers, err) ||
	    yaml_word(yaml_get(document, "level"), "level", level_names + LEVEL_INFORMATIONAL,
		      &level, err))
		return -EINVAL;
	STRLIST_EACH(name, strlist_of(&authors))
		buf_printf(&author, "%s%s", author.len ? ", " : "", name);
	meta->author = arena_strdup(builder->arena, author.data);
	meta->tags = strlist_copy(builder->arena, strlist_of(&tags));
	rule->covers = strlist_copy(builder->arena, strlist_of(&covers));
	meta->level = LEVEL_INFORMATIONAL + level;
	return own_keys_read(rule, own_member(document), err);
}

/* An auditd rule names no category, so its detection decides which events it is about. */
static unsigned int audit_rule_views(const struct expr *expr)
{
	AUTO(arena_free) struct arena arena = { 0 };
	unsigned int views = 0;

	for (enum view view = 0; view < VIEW_COUNT; view++) {
		struct needs needs = needs_of(&arena, expr, view, 0);

		if (BIT(view) & VIEWS_AUDITED && (!needs.count || needs.clauses[0].count))
			views |= BIT(view);
	}
	/* A rule that only names a program is about its start, and not about each of its calls. */
	if (!(expr->affirms & (FIELD(SF_AUDIT_CALL) | FIELD(SF_TARGET))))
		views &= BIT(VIEW_EXEC);
	return views;
}

/* Sigma gives a rule one category. With "also", one rule can follow a deed through several. */
static int more_categories_read(struct builder *builder, const struct yaml *also)
{
	AUTO(buf_free) struct buf categories = { 0 };
	struct error cause;

	if (yaml_strings(also, &categories, builder->err))
		return -EINVAL;
	STRLIST_EACH(category, strlist_of(&categories)) {
		unsigned int views = category_views(category, &cause);

		if (!views)
			return yaml_error(also, builder->err, "%s", cause.text);
		builder->views |= views;
	}
	return 0;
}

static int detection_read(struct builder *builder, struct rule *rule)
{
	const struct yaml *detection;

	if (document_require(rule->document, "detection", &detection, builder->err) ||
	    logsource_read(builder, rule->document, false) ||
	    more_categories_read(builder, yaml_get(yaml_get(rule->document, "cgwarden"), "also")))
		return -EINVAL;
	rule->views = builder->views;
	rule->skipped = !rule->views;
	if (rule->skipped)
		return 0;
	if (detection_build(builder, detection, NULL, &rule->expr))
		return -EINVAL;
	if (builder->auditd) {
		rule->meta.category = "auditd";
		rule->views = audit_rule_views(rule->expr);
	} else {
		rule->meta.category =
			yaml_get(yaml_get(rule->document, "logsource"), "category")->text;
	}
	rule->skipped = builder->unexpanded || !rule->views;
	return 0;
}

static int identity_read(struct sigma_set *set, struct rule *rule, struct error *err)
{
	struct sigma_rule *meta = &rule->meta;
	const struct yaml *title;

	meta->file = rule->document->file;
	meta->line = rule->document->line;
	if (document_require(rule->document, "title", &title, err) ||
	    yaml_str(title, &meta->title, err) ||
	    yaml_str(yaml_get(rule->document, "name"), &meta->name, err) ||
	    yaml_str(yaml_get(rule->document, "id"), &meta->id, err))
		return -EINVAL;
	if (!meta->id)
		meta->id = meta->name ? meta->name : meta->title;
	/* Rules that merely share a title do not replace each other. */
	if (meta->id == meta->title && table_get(&set->by_id, STR_KEY(meta->id)))
		meta->id = arena_printf(&set->arena, "%s (%zu)", meta->title, set->rule_count + 1);
	return 0;
}

static void rule_insert(struct sigma_set *set, struct builder *builder, struct rule *rule)
{
	const struct rule *earlier = table_put(&set->by_id, STR_KEY(rule->meta.id), rule);

	if (!earlier) {
		rule->meta.index = set->rule_count;
		*ARRAY_PUSH(set->rules, set->rule_count) = rule;
		return;
	}
	if (earlier->meta.file == rule->meta.file)
		builder_warn(builder, rule->document,
			     "this rule replaces the one on line %d, which has the same id",
			     earlier->meta.line);
	/* Correlations and profiles that named the earlier one go on working. */
	if (!rule->meta.name)
		rule->meta.name = earlier->meta.name;
	rule->replaces = earlier;
	rule->meta.index = earlier->meta.index;
	set->rules[rule->meta.index] = rule;
	set->summary.replaced++;
}

static int rule_read(struct sigma_set *set, struct builder *builder, const struct yaml *document)
{
	struct rule *rule = arena_alloc(&set->arena, sizeof(*rule));

	rule->document = document;
	rule->meta.category = "correlation";
	if (identity_read(set, rule, builder->err) ||
	    (yaml_get(document, "correlation") ?
		     correlation_parse(builder, document, &rule->correlation) :
		     detection_read(builder, rule)) ||
	    (!rule->skipped && meta_read(builder, rule)))
		return -EINVAL;
	rule_insert(set, builder, rule);
	return 0;
}

static int filter_read(struct sigma_set *set, struct builder *builder, const struct yaml *document)
{
	AUTO(buf_free) struct buf references = { 0 };
	struct filter *filter = arena_alloc(&set->arena, sizeof(*filter));
	const struct yaml *body = yaml_get(document, "filter");
	const char *id = arena_printf(&set->arena, "%s:%d", document->file, document->line);

	if (logsource_read(builder, document, true) ||
	    yaml_str(yaml_get(document, "id"), &id, builder->err) ||
	    document_require(body, "rules", &filter->rules, builder->err) ||
	    yaml_strings(filter->rules, &references, builder->err))
		return -EINVAL;
	if (!references.len || (filter->rules->text && !strcasecmp(filter->rules->text, "any")))
		filter->rules = NULL;
	filter->views = builder->views;
	if (filter->views && detection_build(builder, body, "rules", &filter->expr))
		return -EINVAL;
	if (!filter->views || builder->unexpanded)
		set->summary.skipped++;
	else if (table_put(&set->filters, STR_KEY(id), filter))
		set->summary.replaced++;
	return 0;
}

int document_read(struct sigma_set *set, const struct yaml *document, struct error *err)
{
	struct builder builder = set_builder(set, err);

	if (document->type != YAML_MAP)
		return yaml_error(document, err,
				  "a rule is a map with a title; put \"---\" between several");
	if (!yaml_get(document, "title") &&
	    (yaml_get(document, "tools") || yaml_get(document, "effects")))
		return tools_read(&set->tools, &set->arena, document, err);
	if (set->rule_count + set->filters.count >= SET_RULES_MAX)
		return yaml_error(document, err, "there are more rules than the limit of %d",
				  SET_RULES_MAX);
	YAML_EACH(member, document)
		if (check_key(&builder, member))
			return -EINVAL;
	if (!!yaml_get(document, "detection") + !!yaml_get(document, "correlation") +
		    !!yaml_get(document, "filter") >
	    1)
		return yaml_error(document, err,
				  "a document has one of \"detection\", \"correlation\" and "
				  "\"filter\"; put \"---\" between them");
	builder.placeholders = yaml_get(yaml_get(document, "cgwarden"), "placeholders");
	if (yaml_get(document, "filter"))
		return filter_read(set, &builder, document);
	return rule_read(set, &builder, document);
}
