#include "rules/engine/slow_rules.h"

#include "rules/engine/rulebook.h"
#include "rules/engine/unasked.h"

static void rule_check(const struct rulebook *book, const struct sigma_rule *rule,
		       struct buf *lines)
{
	const struct profile *profile = book->profiles, *end = profile + book->profile_count;
	const char *calls;

	while (profile < end && !rule_may_hold(profile, "/workspace", rule))
		profile++;
	calls = profile < end ? sigma_paths_always_asked(book->set, rule) : NULL;
	if (!calls)
		return;
	buf_printf(
		lines,
		"%s:%d: under profile %s, rule %s makes every %s wait at the lsm gate, which is slow; have it test TargetFilename or InWorkspace",
		rule->file, rule->line, profile->name, rule->name ? rule->name : rule->id, calls);
	buf_add_char(lines, '\0');
}

int slow_rules_list(const struct policy_sources *sources, struct buf *lines, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	struct policy *layers[LAYER_COUNT] = { 0 };
	struct rulebook_cache cache = { 0 };
	struct rulebook *book = NULL;
	const struct sigma_rule *rule;
	int ret = policy_gather(sources, &text, err);

	if (!ret)
		ret = policy_get(&cache, text.data, text.len, &layers[LAYER_COLLECTOR], err);
	if (!ret)
		ret = rulebook_get(&cache, layers, &book, err);
	for (size_t i = 0; !ret && (rule = sigma_rule_at(book->set, i)); i++)
		rule_check(book, rule, lines);
	rulebook_put(book);
	policy_put(layers[LAYER_COLLECTOR]);
	rulebook_cache_free(&cache);
	return ret;
}
