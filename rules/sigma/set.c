/* A set's life: compiling, looking up, freeing. */
#include "rules/sigma/set.h"

#include "common/base/text.h"

struct builder set_builder(struct sigma_set *set, struct error *err)
{
	return (struct builder){
		.arena = &set->arena,
		.regexes = set->regexes,
		.warnings = &set->warnings,
		.err = err,
	};
}

/* A word processor's quotes look like the plain ones, so the message has to name them. */
static int typographic_quote_name(const struct sigma_source *source, int status, struct error *err)
{
	static const struct {
		const char *utf8, *name;
		char windows; /* in the code page 1252 */
	} quotes[] = {
		{ "\u2018", "U+2018", '\x91' },
		{ "\u2019", "U+2019", '\x92' },
		{ "\u201c", "U+201C", '\x93' },
		{ "\u201d", "U+201D", '\x94' },
	};
	const char *place = err ? skip_prefix(err->text, source->name) : NULL;
	const char *at = source->text, *end = at + source->len;
	long line = place && *place == ':' ? strtol(place + 1, NULL, 10) : 0;

	for (size_t len; at < end && line > 0; at += MAX(len, 1)) {
		len = utf8_length(at, (size_t)(end - at));
		line -= *at == '\n';
		for (size_t i = 0; line == 1 && i < ARRAY_SIZE(quotes); i++) {
			if (len ? len != 3 || memcmp(at, quotes[i].utf8, len) != 0 :
				  *at != quotes[i].windows)
				continue;

			struct error cause = *err;

			return error_set(
				err, status,
				"%s; the line has the typographic quote %s (%s), where YAML needs ' or \"",
				cause.text, quotes[i].utf8, quotes[i].name);
		}
	}
	return status;
}

static int source_read(struct sigma_set *set, const struct sigma_source *source, struct error *err)
{
	const struct yaml *documents;
	int status = yaml_parse(&set->arena, arena_strdup(&set->arena, source->name), source->text,
				source->len, &documents, err);

	if (status)
		return typographic_quote_name(source, status, err);
	if (!documents->count) {
		buf_printf(&set->warnings, "%s:1: the file holds no rule", source->name);
		buf_add_char(&set->warnings, '\0');
	}
	YAML_EACH(document, documents)
		if (document_read(set, document, err))
			return typographic_quote_name(source, -EINVAL, err);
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
	set->subject.tools = &set->tools;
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

int sigma_check_file(const struct sigma_source *source, struct error *err)
{
	AUTO(sigma_free) struct sigma_set *set = set_new();

	return source_read(set, source, err);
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
	set->summary.ignores_clean_exits = clean_exits_match_nothing(set);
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
	tools_free(&set->tools);
	buf_free(&set->warnings);
	buf_free(&set->tried);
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

const struct tools *sigma_tools(const struct sigma_set *set)
{
	return &set->tools;
}
