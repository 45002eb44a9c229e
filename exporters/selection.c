#include "exporters/selection.h"

#include "common/base/text.h"

#define ALL_KINDS UINT32_MAX

static void select_from(struct selection *selection, uint32_t kinds, int min_level)
{
	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (kinds & 1U << kind)
			selection->levels[kind] |= (uint8_t)(UINT8_MAX << min_level);
}

static int parse_kinds(const struct yaml *node, uint32_t *kinds, struct error *err)
{
	AUTO(buf_free) struct buf names = { 0 };
	int ret = yaml_strings(node, &names, err);

	if (ret)
		return ret;
	if (!names.len)
		return yaml_error(node, err, "\"kinds\" is empty: name a kind, or leave it out");
	*kinds = 0;
	STRLIST_EACH(name, strlist_of(&names)) {
		int index = word_index(name, kind_names + 1);
		struct error why;

		if (index < 0) {
			word_unknown(&why, "kind", name, kind_names + 1);
			return yaml_error(node, err, "%s", why.text);
		}
		*kinds |= 1U << (index + 1);
	}
	return 0;
}

static int parse_map(const struct yaml *node, struct selection *selection, struct error *err)
{
	static const char *const keys[] = { "kinds", "min_level", NULL };
	const struct yaml *listed = yaml_get(node, "kinds");
	uint32_t kinds = ALL_KINDS;
	int level = -1;
	int ret = yaml_check_keys(node, keys, err) ?:
			  yaml_word(yaml_get(node, "min_level"), "level", level_names + 1, &level,
				    err);

	if (!ret && listed)
		ret = parse_kinds(listed, &kinds, err);
	if (!ret)
		select_from(selection, kinds, level + 1);
	return ret;
}

static int parse_one(const struct yaml *node, struct selection *selection, struct error *err)
{
	enum {
		ALL,
		FINDINGS,
		APPROVALS
	};
	static const char *const words[] = { "all", "findings", "approvals", NULL };
	int word = ALL;

	if (node && node->type == YAML_MAP)
		return parse_map(node, selection, err);

	int ret = yaml_word(node, "selection", words, &word, err);

	if (!ret)
		select_from(selection, word == APPROVALS ? 1U << KIND_APPROVAL : ALL_KINDS,
			    word == FINDINGS ? LEVEL_INFORMATIONAL : LEVEL_NONE);
	return ret;
}

int sink_selection_parse(const struct yaml *node, struct selection *out, struct error *err)
{
	*out = (struct selection){ 0 };
	if (!node || node->type != YAML_LIST)
		return parse_one(node, out, err);
	if (!node->count)
		return yaml_error(node, err,
				  "\"select\" is empty: write all, findings or approvals");
	YAML_EACH(item, node) {
		int ret = parse_one(item, out, err);

		if (ret)
			return ret;
	}
	return 0;
}

bool sink_selection_matches(const struct selection *selection, const struct event *event)
{
	enum level level = event->finding_count ? LEVEL_INFORMATIONAL : LEVEL_NONE;

	for (size_t i = 0; i < event->finding_count; i++)
		level = MAX(level, event->findings[i].level);
	return selection->levels[event->kind] & 1U << level;
}
