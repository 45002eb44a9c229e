#include "rules/engine/profile.h"

#include "common/base/text.h"

#define EXTENDS_MAX 16
#define SENSITIVITY_MAX (1000 * 1000LL)

static const char *const profile_keys[] = {
	"name",
	"description",
	"extends",
	"enforce",
	"sensitivity",
	"half_life",
	"thresholds",
	"throttle",
	"gate",
	"require_gates",
	"approval_timeout",
	"suspend_timeout",
	"allow",
	"limits",
	"rules",
	"snapshots",
	"baseline",
	"quarantine",
	"record_prompts",
	"approvers",
	"require_identity",
	NULL,
};
static const char *const threshold_keys[] = { "throttle", "pause", "suspend", NULL };
static const char *const off_words[] = { "off", "never", "none", "false", NULL };

struct resolver {
	struct arena *arena;
	const struct profile_source *sources;
	size_t count;
	const struct sigma_set *set;
	struct profile *profile;
};

static bool is_off(const struct yaml *node)
{
	return node->type == YAML_SCALAR && word_index(node->text, off_words) >= 0;
}

static int thresholds_parse(const struct yaml *node, int64_t *thresholds, struct error *err)
{
	int ret = yaml_check_keys(node, threshold_keys, err);

	if (ret)
		return ret;
	YAML_EACH(member, node) {
		int64_t *threshold = &thresholds[word_index(member->key, threshold_keys)];

		if (member->type == YAML_NULL || is_off(member))
			*threshold = 0;
		else if (!ret)
			ret = yaml_milli(member, threshold, err);
	}
	return ret;
}

/* "25%" or 0.25. */
static int share_parse(const struct yaml *node, int *permille, struct error *err)
{
	AUTO(free) char *number = NULL;
	struct yaml bare;
	int64_t value = 0;
	bool percent;

	if (!node)
		return 0;
	bare = *node;
	percent = node->type == YAML_SCALAR && strchr(node->text, '%');
	if (percent)
		bare.text = number = xstrndup(node->text, strcspn(node->text, " %"));
	if (!yaml_milli(&bare, &value, NULL) && percent)
		value /= 100;
	if (value < 10 || value > 990)
		return yaml_error(
			node, err,
			"\"throttle\" is the share of time that a throttled sandbox runs: write 1%% to 99%%");
	*permille = (int)value;
	return 0;
}

static int gate_parse(const struct yaml *node, unsigned int *gate, struct error *err)
{
	bool many = node && node->type == YAML_LIST;

	if (node)
		*gate = 0;
	for (const struct yaml *item = many ? node->first : node; item;
	     item = many ? item->next : NULL) {
		int class = 0, ret = yaml_word(item, "class", class_names, &class, err);

		if (ret)
			return ret;
		*gate |= 1U << class;
	}
	return 0;
}

static int period_parse(const struct yaml *node, int64_t *ns, struct error *err)
{
	int ret = yaml_duration(node, ns, err);

	if (!ret && node && *ns < NS_PER_MS)
		return yaml_error(node, err, "\"%s\" must be 1ms or more, or \"never\"", node->key);
	return ret;
}

static int sensitivity_parse(const struct yaml *node, int64_t *sensitivity, struct error *err)
{
	int ret = yaml_milli(node, sensitivity, err);

	if (!ret && *sensitivity > SENSITIVITY_MAX)
		return yaml_error(node, err, "\"sensitivity\" multiplies scores: write 0 to 1000");
	return ret;
}

static int snapshots_parse(struct arena *arena, const struct yaml *node,
			   struct profile_traits *traits, struct error *err)
{
	static const char *const keys[] = { "enabled", "exclude", "max_size", NULL };
	const struct yaml *enabled = yaml_get(node, "enabled"),
			  *exclude = yaml_get(node, "exclude");
	AUTO(buf_free) struct buf patterns = { 0 };
	bool on = false;

	if (yaml_check_keys(node, keys, err) || yaml_bool(enabled, &on, err) ||
	    yaml_strings(exclude, &patterns, err) ||
	    yaml_size(yaml_get(node, "max_size"), &traits->snapshots.max_size, err))
		return -EINVAL;
	if (enabled)
		traits->snapshots.enabled = on ? FLAG_TRUE : FLAG_FALSE;
	if (exclude)
		traits->snapshots.exclude = strlist_copy(arena, strlist_of(&patterns));
	return 0;
}

static int treatment_parse(const struct yaml *node, struct treatment *treatment, struct error *err)
{
	static const char *const words[] = { "off",	"alert", "throttle", "pause", "deny",
					     "suspend", "kill",	 "shadow",   NULL };
	int index = 0, ret = is_off(node) ? 0 : yaml_word(node, "action", words, &index, err);

	*treatment = (struct treatment){
		.action = index < ACTION_COUNT ? (uint8_t)index : ACTION_NONE,
		.shadow = index == ACTION_COUNT,
		.off = index == 0,
	};
	return ret;
}

static void stray_add(const struct resolver *resolver, const struct yaml *node)
{
	struct stray_name *stray = arena_alloc(resolver->arena, sizeof(*stray));

	*stray = (struct stray_name){ node, resolver->profile->strays };
	resolver->profile->strays = stray;
}

static int overrides_parse(const struct resolver *resolver, const struct yaml *node, bool built_in,
			   struct error *err)
{
	struct profile *profile = resolver->profile;

	if (node && node->type != YAML_MAP)
		return yaml_error(
			node, err,
			"in a profile, \"rules\" maps rules to actions, as in {force-push: deny}; give rule files with --rules");
	YAML_EACH(member, node) {
		const struct sigma_rule *rule = sigma_find(resolver->set, member->key);
		const struct sigma_rule *builtin = builtin_find(member->key);
		struct treatment treatment, *place = NULL;
		int ret = treatment_parse(member, &treatment, err);

		if (ret)
			return ret;
		if (rule)
			place = &profile->rules[rule->index];
		else if (builtin)
			place = &profile->builtins[builtin->index];
		else if (!built_in)
			stray_add(resolver, member);
		/* A shadow shows what the rule would do here, so it keeps an inherited action. */
		if (place && treatment.shadow)
			treatment.action = place->action;
		if (place)
			*place = treatment;
	}
	return 0;
}

static int approvers_parse(const struct resolver *resolver, const struct yaml *node,
			   struct error *err)
{
	if (quorums_parse(resolver->arena, node, &resolver->profile->quorums, err))
		return -EINVAL;
	/* A misspelt name must not pass, since one person could then approve alone. */
	YAML_EACH(member, node)
		if (word_index(member->key, level_names) <= LEVEL_NONE &&
		    !sigma_find(resolver->set, member->key) && !builtin_find(member->key))
			stray_add(resolver, member);
	return 0;
}

static int settings_apply(const struct resolver *resolver, const struct profile_source *source,
			  struct error *err)
{
	const struct yaml *map = source->map;
	struct profile *profile = resolver->profile;
	struct profile_traits *traits = &profile->traits;

	if (yaml_bool(yaml_get(map, "enforce"), &traits->enforcing, err) ||
	    sensitivity_parse(yaml_get(map, "sensitivity"), &profile->sensitivity, err) ||
	    period_parse(yaml_get(map, "half_life"), &profile->half_life, err) ||
	    thresholds_parse(yaml_get(map, "thresholds"), profile->thresholds, err) ||
	    share_parse(yaml_get(map, "throttle"), &traits->throttle_permille, err) ||
	    gate_parse(yaml_get(map, "gate"), &traits->gate, err) ||
	    yaml_bool(yaml_get(map, "require_gates"), &traits->require_gates, err) ||
	    yaml_bool(yaml_get(map, "quarantine"), &traits->quarantine, err) ||
	    yaml_bool(yaml_get(map, "record_prompts"), &traits->record_prompts, err) ||
	    yaml_bool(yaml_get(map, "require_identity"), &traits->require_identity, err) ||
	    approvers_parse(resolver, yaml_get(map, "approvers"), err) ||
	    period_parse(yaml_get(map, "approval_timeout"), &profile->approval_timeout, err) ||
	    period_parse(yaml_get(map, "suspend_timeout"), &profile->suspend_timeout, err) ||
	    allow_parse(resolver->arena, yaml_get(map, "allow"), &profile->allow, err) ||
	    limits_parse(resolver->arena, yaml_get(map, "limits"), &profile->limits,
			 &profile->limit_count, err) ||
	    snapshots_parse(resolver->arena, yaml_get(map, "snapshots"), traits, err) ||
	    baseline_parse(resolver->arena, yaml_get(map, "baseline"), &profile->baseline, err) ||
	    overrides_parse(resolver, yaml_get(map, "rules"), source->layer == 0, err))
		return -EINVAL;
	return 0;
}

static int parent_find(const struct resolver *resolver, const struct profile_source *source,
		       const struct profile_source **parent, struct error *err)
{
	const struct yaml *extends = yaml_get(source->map, "extends");
	const char *name = source->layer ? PROFILE_DEFAULT : NULL;
	AUTO(free) const char **names = xresize(NULL, resolver->count + 1, sizeof(*names));
	struct error cause;
	size_t known = 0;
	int ret = yaml_str(extends, &name, err);

	*parent = NULL;
	for (size_t i = 0; i < resolver->count; i++) {
		const struct profile_source *other = &resolver->sources[i];

		if (other == source || other->layer > source->layer)
			continue;
		names[known++] = other->name;
		if (streq(other->name, name))
			*parent = other;
	}
	if (ret || *parent || !extends)
		return ret;
	if (streq(name, source->name))
		return yaml_error(extends, err, "\"%s\" extends itself; name another profile",
				  name);
	names[known] = NULL;
	word_unknown(&cause, "profile", name, names);
	return yaml_error(extends, err, "%s", cause.text);
}

static int chain_apply(const struct resolver *resolver, const struct profile_source *source,
		       int depth, struct error *err)
{
	const struct profile_source *parent;
	int ret = yaml_check_keys(source->map, profile_keys, err);

	if (!ret)
		ret = parent_find(resolver, source, &parent, err);
	if (ret)
		return ret;
	if (parent && depth >= EXTENDS_MAX && yaml_get(source->map, "extends"))
		return yaml_error(
			yaml_get(source->map, "extends"), err,
			"\"extends\" goes round in a circle, or more than %d deep, from \"%s\"; end it at a built-in profile",
			EXTENDS_MAX, resolver->profile->name);
	ret = parent ? chain_apply(resolver, parent, depth + 1, err) : 0;
	return ret ? ret : settings_apply(resolver, source, err);
}

static void traits_finish(struct profile *profile)
{
	struct profile_traits *traits = &profile->traits;

	/* Once the identity has expired, connects are held. */
	if (traits->require_identity)
		traits->gate |= 1U << CLASS_CONNECT;
	if (!traits->enforcing)
		traits->gate = 0;
	if (!traits->enforcing && !traits->snapshots.enabled)
		traits->snapshots.enabled = FLAG_FALSE;
	traits->throttle_at = profile->thresholds[THRESHOLD_THROTTLE];
	traits->pause_at = profile->thresholds[THRESHOLD_PAUSE];
	traits->suspend_at = profile->thresholds[THRESHOLD_SUSPEND];
}

int profile_amend(struct arena *arena, const struct profile_source *source,
		  const struct sigma_set *set, struct profile *profile, struct error *err)
{
	int ret = settings_apply(&(struct resolver){ arena, source, 1, set, profile }, source, err);

	traits_finish(profile);
	return ret;
}

int profile_resolve(struct arena *arena, const struct profile_source *sources, size_t count,
		    size_t index, const struct sigma_set *set, struct profile *profile,
		    struct error *err)
{
	const struct resolver resolver = { arena, sources, count, set, profile };
	int ret;

	*profile = (struct profile){
		.name = sources[index].name,
		.traits = { .enforcing = true, .record_prompts = true, .throttle_permille = 250 },
		.sensitivity = 1000,
		.half_life = DURATION_NEVER,
		.approval_timeout = DURATION_NEVER,
		.suspend_timeout = DURATION_NEVER,
		.allow = { .loopback = true, .otherwise = ACTION_PAUSE },
		.rules = arena_alloc(arena,
				     (sigma_summary(set)->rules + 1) * sizeof(*profile->rules)),
	};
	ret = chain_apply(&resolver, &sources[index], 0, err);
	traits_finish(profile);
	return ret;
}

struct treatment profile_treatment(const struct profile *profile, const struct sigma_rule *rule)
{
	if (rule->index < BUILTIN_COUNT && rule == &builtin_rules[rule->index])
		return profile->builtins[rule->index];
	return profile->rules[rule->index];
}

enum action profile_action(const struct profile *profile, const struct sigma_rule *rule,
			   enum action asked)
{
	struct treatment treatment = profile_treatment(profile, rule);

	if (treatment.off || treatment.shadow)
		return ACTION_NONE;
	return treatment.action ? (enum action)treatment.action : asked;
}
