#include "rules/engine/slow_rules.h"

#include "rules/engine/findings.h"
#include "rules/engine/rulebook.h"
#include "rules/engine/unasked.h"

/* The first profile under which the rule holds calls, or at the other level notices them. */
static const struct profile *profile_concerned(const struct rulebook *book,
					       const struct sigma_rule *rule,
					       enum filter_level level)
{
	for (size_t i = 0; i < book->profile_count; i++) {
		const struct profile *profile = &book->profiles[i];

		if (level == FILTER_HOLDS ? rule_may_hold(profile, "/workspace", rule) :
					    rule_reports(profile, rule))
			return profile;
	}
	return NULL;
}

static void rule_check(const struct rulebook *book, const struct sigma_rule *rule,
		       enum filter_level last, struct buf *lines)
{
	for (enum filter_level level = 0; level <= last; level++) {
		const struct profile *profile = profile_concerned(book, rule, level);
		const char *calls =
			profile ? sigma_paths_always_asked(book->set, rule, level) : NULL;

		if (!calls)
			continue;
		buf_printf(lines, "%s:%d: ", rule->file, rule->line);
		if (level == FILTER_HOLDS)
			buf_printf(lines,
				   "under profile %s, rule %s makes every %s wait at the lsm gate",
				   profile->name, rule_label(rule), calls);
		else
			buf_printf(
				lines,
				"rule %s may match any %s, so none of those passes under a lease",
				rule_label(rule), calls);
		strlist_add(lines, ", which is slow; have it test TargetFilename or InWorkspace");
		return;
	}
}

int slow_rules_list(const struct policy_sources *sources, bool with_leases, struct buf *lines,
		    struct error *err)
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
		rule_check(book, rule, with_leases ? FILTER_NOTICES : FILTER_HOLDS, lines);
	rulebook_put(book);
	policy_put(layers[LAYER_COLLECTOR]);
	rulebook_cache_free(&cache);
	return ret;
}
