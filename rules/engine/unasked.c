#include "rules/engine/unasked.h"

#include "rules/engine/action.h"
#include "rules/engine/score.h"
#include "rules/sigma/programs.h"

#define ALL_CLASSES (~0U)

bool rule_may_hold(const struct profile *profile, const char *workspace,
		   const struct sigma_rule *rule)
{
	return profile->traits.enforcing && !rule->silent && !rule->reads_result &&
	       (profile_action(profile, rule, rule->action) >= ACTION_PAUSE ||
		rule_wants_snapshot(profile, workspace, rule));
}

bool rule_reports(const struct profile *profile, const struct sigma_rule *rule)
{
	return !rule->silent && !profile_treatment(profile, rule).off &&
	       !rule_is_only_for_snapshots(profile, rule);
}

static void rule_add(struct sigma_paths *paths, const struct profile *profile,
		     const char *workspace, const struct sigma_rule *rule)
{
	const unsigned int holds = filter_bits_of_classes(FILTER_HOLDS, ALL_CLASSES);
	bool reports = rule_reports(profile, rule);
	unsigned int everywhere = 0;

	if (rule_may_hold(profile, workspace, rule))
		everywhere |= holds;
	if (reports)
		everywhere |= filter_bits_of_classes(FILTER_NOTICES, ALL_CLASSES);
	/* An exec may complete what this rule begins. Any write but to /dev/null ends its lease. */
	if (rule->feeds)
		everywhere |= FILTER_BIT(FILTER_NOTICES, FILE_READ) |
			      FILTER_BIT(FILTER_NOTICES, FILE_DELETE);
	/* Its score may cross a threshold. That is no reason to make every call wait, though. */
	sigma_paths_add_rule(paths, rule, everywhere, reports && rule->score > 0 ? holds : 0);
}

/* The bits of these classes that a check with this action concerns. */
static unsigned int check_bits(const struct profile *profile, enum builtin builtin,
			       enum action action, unsigned int classes)
{
	unsigned int bits = filter_bits_of_classes(FILTER_NOTICES, classes);

	if (profile_action(profile, &builtin_rules[builtin], action) >= ACTION_PAUSE)
		bits |= filter_bits_of_classes(FILTER_HOLDS, classes);
	return bits;
}

void unasked_path_filter(const struct account *account, struct path_filter *filter)
{
	const struct profile *profile = account->profile;
	const char *workspace = account->start->sandbox->workspace;
	struct sigma_set *set = account->book->set;
	struct sigma_paths *paths = sigma_paths_new(set, workspace, profile->baseline);
	const unsigned int noticed_read = FILTER_BIT(FILTER_NOTICES, FILE_READ);
	AUTO(buf_free) struct buf globs = { 0 }, texts = { 0 };
	const struct sigma_rule *rule;

	for (size_t i = 0; (rule = sigma_rule_at(set, i)); i++)
		rule_add(paths, profile, workspace, rule);
	if (profile->allow.lists[ALLOW_WRITE].present) {
		allow_write_globs(&profile->allow, workspace, &globs);
		sigma_paths_ask_unless(paths,
				       check_bits(profile, BUILTIN_ALLOW_WRITE,
						  profile->allow.otherwise,
						  1U << CLASS_WRITE | 1U << CLASS_DELETE),
				       strlist_of(&globs));
	}
	for (size_t i = 0; i < profile->limit_count; i++) {
		const struct limit *limit = &profile->limits[i];

		sigma_paths_ask_unless(paths,
				       check_bits(profile, BUILTIN_LIMIT + limit->measure,
						  limit->action, limit_file_classes(limit)),
				       (struct strlist){ 0 });
	}
	/* Of a read that failed, the kernel has the caller's string, which the rules see tidied. */
	sigma_paths_add_text(paths, STR_KEY("//"), noticed_read);
	sigma_paths_add_text(paths, STR_KEY("/./"), noticed_read);
	sigma_paths_add_text(paths, STR_KEY("/.."), noticed_read);
	sigma_paths_add_text(paths, "/.", sizeof("/."), noticed_read);
	sigma_paths_add_text(paths, "/", sizeof("/"), noticed_read);

	programs_list_texts(set, &texts);
	STRLIST_EACH(text, strlist_of(&texts))
		sigma_paths_add_text(paths, STR_KEY(text), FILTER_ARGUMENTS);
	sigma_paths_finish(paths, filter);
}

/* A baseline counts every call, and an earlier refusal can stop one that no rule matches. */
bool unasked_allows_lease(const struct account *account)
{
	return !account->profile->baseline && !account->grants.refusals.count;
}

bool unasked_exits_are_quiet(const struct account *account)
{
	return sigma_summary(account->book->set)->ignores_clean_exits;
}

/* Whether something other than a rule may stop it. */
static bool exec_is_checked(const struct account *account, const struct event *exec)
{
	const struct profile *profile = account->profile;

	for (size_t i = 0; i < profile->limit_count; i++)
		if (limit_amount(&profile->limits[i], exec).set)
			return true;
	return profile->allow.lists[ALLOW_EXEC].present || !unasked_allows_lease(account);
}

bool exec_may_be_asked_about(const struct account *account, const struct event *exec)
{
	const struct sigma_context context = { .gates = account->start->gates };
	const struct sigma_hit *hits;
	size_t count = sigma_match(account->book->set, NULL, exec, &context, &hits);

	for (size_t i = 0; i < count; i++)
		if (!rule_is_only_for_snapshots(account->profile, hits[i].rule))
			return true;
	return exec_is_checked(account, exec);
}

bool unasked_admit_program(const struct account *account, const struct event *exec,
			   const struct path_filter *filter, struct buf *programs)
{
	const struct preset *preset = account->preset;
	struct sigma_set *set = account->book->set;

	if (exec_is_checked(account, exec))
		return false;
	/* The rules see an agent's own programs with other arguments than the kernel does. */
	if (preset && (programs_include(preset->programs, exec->process) ||
		       programs_include(preset->helpers, exec->process)))
		return false;
	while (programs->len < sigma_summary(set)->rules)
		buf_add_char(programs, false);
	return program_is_plain(set, exec->process, filter, (bool *)programs->data);
}

int64_t unasked_exec_room(const struct account *account, const struct buf *programs)
{
	const struct sigma_set *set = account->book->set;

	if (!programs->len || programs->len != sigma_summary(set)->rules)
		return 0;
	return programs_room(set, account->correlations, (const bool *)programs->data,
			     account->now);
}
