#include "exporters/selection.h"

#include "common/base/text.h"
#include "journal/filter.h"

#define ALL_KINDS UINT32_MAX

/* A record must meet all of it. */
struct selection_clause {
	uint32_t kinds; /* a mask of 1 << kind */
	enum level min_level;
	bool brief;
	struct conditions where;
};

static int parse_list(const struct yaml *node, struct buf *items, struct error *err)
{
	int ret = yaml_strings(node, items, err);

	if (!ret && node && !items->len)
		return yaml_error(node, err, "\"%s\" is empty: fill it, or leave it out",
				  node->key);
	return ret;
}

static int parse_map(const struct yaml *node, struct selection_clause *clause, struct error *err)
{
	static const char *const keys[] = { "kinds", "min_level", "where", "brief", NULL };
	const struct yaml *kinds = yaml_get(node, "kinds"), *where = yaml_get(node, "where");
	AUTO(buf_free) struct buf names = { 0 }, conditions = { 0 };
	struct error why;
	int level = -1;

	if (yaml_check_keys(node, keys, err) ||
	    yaml_word(yaml_get(node, "min_level"), "level", level_names + 1, &level, err) ||
	    yaml_bool(yaml_get(node, "brief"), &clause->brief, err) ||
	    parse_list(kinds, &names, err) || parse_list(where, &conditions, err))
		return -EINVAL;
	clause->min_level = level + 1;
	if (kinds)
		clause->kinds = 0;
	STRLIST_EACH(name, strlist_of(&names))
		if (kinds_parse(name, &clause->kinds, &why))
			return yaml_error(kinds, err, "%s", why.text);
	STRLIST_EACH(condition, strlist_of(&conditions))
		if (conditions_add(&clause->where, condition, &why))
			return yaml_error(where, err, "%s", why.text);
	return 0;
}

static int parse_clause(const struct yaml *node, struct sink_selection *selection,
			struct error *err)
{
	static const char *const words[] = { "all", "brief", "findings", "approvals", NULL };
	static const struct selection_clause meanings[] = {
		{ .kinds = ALL_KINDS },
		{ .kinds = ALL_KINDS, .brief = true },
		{ .kinds = ALL_KINDS, .min_level = LEVEL_INFORMATIONAL },
		{ .kinds = 1U << KIND_APPROVAL },
	};
	bool is_map = node && node->type == YAML_MAP;
	int word = 0;

	if (!is_map && yaml_word(node, "selection", words, &word, err))
		return -EINVAL;

	struct selection_clause *clause = ARRAY_PUSH(selection->clauses, selection->count);

	*clause = meanings[word];
	return is_map ? parse_map(node, clause, err) : 0;
}

int sink_selection_parse(const struct yaml *node, struct sink_selection *out, struct error *err)
{
	if (node)
		yaml_to_json(&out->text, NULL, node);
	else
		buf_add_str(&out->text, "\"all\"");
	if (!node || node->type != YAML_LIST)
		return parse_clause(node, out, err);
	if (!node->count)
		return yaml_error(node, err,
				  "\"select\" is empty: write all, brief, findings or approvals");
	YAML_EACH(item, node)
		if (parse_clause(item, out, err))
			return -EINVAL;
	return 0;
}

int sink_selection_parse_text(const char *name, const char *text, struct sink_selection *out,
			      struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const struct yaml *documents;

	return yaml_parse(&arena, name, text, strlen(text), &documents, err) ?:
		       sink_selection_parse(documents->first, out, err);
}

void sink_selection_free(struct sink_selection *selection)
{
	for (size_t i = 0; i < selection->count; i++)
		conditions_free(&selection->clauses[i].where);
	free(selection->clauses);
	buf_free(&selection->text);
	*selection = (struct sink_selection){ 0 };
}

enum level findings_level(const struct event *event)
{
	enum level level = event->finding_count ? LEVEL_INFORMATIONAL : LEVEL_NONE;

	for (size_t i = 0; i < event->finding_count; i++)
		level = MAX(level, event->findings[i].level);
	return level;
}

bool sink_selection_matches(const struct sink_selection *selection, const struct event *event)
{
	for (size_t i = 0; i < selection->count; i++) {
		struct selection_clause *clause = &selection->clauses[i];

		if (clause->kinds & 1U << event->kind &&
		    findings_level(event) >= clause->min_level &&
		    !(clause->brief && event_is_routine_read(event)) &&
		    conditions_hold(&clause->where, event))
			return true;
	}
	return false;
}

bool sink_selection_is_all(const struct sink_selection *selection)
{
	for (size_t i = 0; i < selection->count; i++) {
		const struct selection_clause *clause = &selection->clauses[i];

		if (clause->kinds == ALL_KINDS && !clause->min_level && !clause->brief &&
		    !clause->where.count)
			return true;
	}
	return false;
}

bool sink_selection_is_brief(const struct sink_selection *selection)
{
	for (size_t i = 0; i < selection->count; i++)
		if (selection->clauses[i].brief)
			return true;
	return false;
}

struct reader_query sink_selection_query(const struct sink_selection *selection)
{
	struct reader_query query = { .findings = true };

	for (size_t i = 0; i < selection->count; i++) {
		query.kinds |= selection->clauses[i].kinds;
		query.findings &= selection->clauses[i].min_level > LEVEL_NONE;
	}
	return query;
}
