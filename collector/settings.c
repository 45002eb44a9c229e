#include "collector/settings.h"

#include "collector/identity.h"
#include "collector/service.h"
#include "collector/tracer/tracer.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"
#include "rules/engine/policy.h"

#define HEARTBEAT_DEFAULT (60 * NS_PER_SEC)
#define USAGE_INTERVAL_DEFAULT (2 * NS_PER_SEC)
#define INTERVAL_MIN (100 * NS_PER_MS)
#define MEMBER_SANDBOXES_DEFAULT 64
#define RING_MIN (1 << 20)
#define RING_MAX (1 << 30)

static int pairs_parse(struct arena *arena, const struct yaml *node, struct strlist *out,
		       struct error *err)
{
	AUTO(buf_free) struct buf pairs = { 0 };
	int ret = yaml_pairs(node, &pairs, err);

	*out = strlist_copy(arena, strlist_of(&pairs));
	return ret;
}

static int glob_parse(struct arena *arena, const struct yaml *node, const char **out,
		      struct error *err)
{
	AUTO(buf_free) struct buf path = { 0 };
	const char *given = NULL;
	int ret = yaml_str(node, &given, err);

	if (ret || !given)
		return ret;
	if (strpbrk(given, "[{"))
		return yaml_error(node, err,
				  "a cgroup pattern may use *, ** and ?, but not [ or {");
	cgroup_relative(given, &path);
	if (streq(path.data, "/"))
		return yaml_error(node, err,
				  "the root cgroup cannot be a sandbox; name one below it");
	*out = arena_strdup(arena, path.data);
	return 0;
}

static int selector_parse(struct arena *arena, const struct yaml *node, struct selector *selector,
			  struct error *err)
{
	static const char *const keys[] = { "cgroup",	 "annotation", "profile",   "labels",
					    "workspace", "agent",      "container", NULL };

	selector->node = node;
	if (yaml_check_keys(node, keys, err) ||
	    glob_parse(arena, yaml_get(node, "cgroup"), &selector->cgroup, err) ||
	    pairs_parse(arena, yaml_get(node, "annotation"), &selector->annotations, err) ||
	    container_choice_parse(arena, yaml_get(node, "container"), &selector->container, err) ||
	    pairs_parse(arena, yaml_get(node, "labels"), &selector->labels, err) ||
	    yaml_str(yaml_get(node, "profile"), &selector->profile, err) ||
	    yaml_str(yaml_get(node, "agent"), &selector->agent, err) ||
	    yaml_str(yaml_get(node, "workspace"), &selector->workspace, err))
		return -EINVAL;
	if (!selector->cgroup == !(selector->annotations.len || yaml_get(node, "container")))
		return yaml_error(node, err,
				  "give either \"cgroup\" or \"annotation\" or \"container\"");
	return 0;
}

static int selectors_parse(struct settings *settings, struct error *err)
{
	const struct yaml *section = settings->config->sandboxes;
	size_t patterns = 0;

	if (section && section->type != YAML_LIST)
		return yaml_error(
			section, err,
			"sandboxes: expected a list, such as \"- cgroup: /agents.slice/*\"");
	YAML_EACH(node, section) {
		struct selector *selector =
			ARRAY_PUSH(settings->selectors, settings->selector_count);
		int ret = selector_parse(&settings->config->arena, node, selector, err);

		if (ret)
			return ret;
		if (selector->cgroup && ++patterns > TRACER_MAX_PATTERNS)
			return yaml_error(node, err, "too many cgroup patterns: the limit is %d",
					  TRACER_MAX_PATTERNS);
	}
	return 0;
}

static int interval_parse(const struct yaml *node, int64_t *ns, struct error *err)
{
	int ret = yaml_duration(node, ns, err);

	if (!ret && *ns < INTERVAL_MIN)
		return yaml_error(node, err, "%s: the shortest interval is 100ms", node->key);
	return ret;
}

static int collector_section_parse(struct settings *settings, struct error *err)
{
	static const char *const keys[] = { "gate", "ring_size", "heartbeat", "usage_interval",
					    NULL };
	static const char *const gates[] = { "auto", "seccomp", "cgroup", "lsm", NULL };
	const struct yaml *section = settings->config->collector;
	const struct yaml *ring = yaml_get(section, "ring_size");
	int gate = GATE_NONE;

	if (yaml_check_keys(section, keys, err) ||
	    yaml_word(yaml_get(section, "gate"), "gate", gates, &gate, err) ||
	    yaml_size(ring, &settings->ring_size, err) ||
	    interval_parse(yaml_get(section, "heartbeat"), &settings->heartbeat, err) ||
	    interval_parse(yaml_get(section, "usage_interval"), &settings->usage_interval, err))
		return -EINVAL;
	if (ring && (settings->ring_size < RING_MIN || settings->ring_size > RING_MAX ||
		     (settings->ring_size & (settings->ring_size - 1))))
		return yaml_error(ring, err,
				  "ring_size: expected a power of two from 1MiB to 1GiB");
	settings->gate = gate;
	return 0;
}

static int members_parse(struct settings *settings, struct error *err)
{
	static const char *const keys[] = { "profiles", "may_answer", "max_sandboxes", NULL };
	const struct yaml *section = settings->config->members;
	struct member_rights *rights = &settings->members;
	AUTO(buf_free) struct buf profiles = { 0 };

	*rights = (struct member_rights){ .may_answer = true,
					  .max_sandboxes = MEMBER_SANDBOXES_DEFAULT };
	if (yaml_check_keys(section, keys, err))
		return -EINVAL;
	rights->node = yaml_get(section, "profiles");
	if (yaml_strings(rights->node, &profiles, err) ||
	    yaml_bool(yaml_get(section, "may_answer"), &rights->may_answer, err) ||
	    yaml_int(yaml_get(section, "max_sandboxes"), 0, TRACER_MAX_SANDBOXES,
		     &rights->max_sandboxes, err))
		return -EINVAL;
	if (rights->node && !profiles.len)
		return yaml_error(
			rights->node, err,
			"profiles: name at least one; \"max_sandboxes: 0\" shuts members out");
	rights->profiles = strlist_copy(&settings->config->arena, strlist_of(&profiles));
	return 0;
}

static int sections_parse(struct settings *settings, const struct collector_options *options,
			  struct error *err)
{
	const struct config *config = settings->config;
	const struct policy_sources sources = { .config = config,
						.rule_paths = options->rule_paths,
						.no_default_rules = options->no_default_rules,
						.fleet = settings->fleet.content.policy,
						.fleet_serial = settings->fleet.content.serial };

	if (selectors_parse(settings, err) || collector_section_parse(settings, err) ||
	    members_parse(settings, err) || identity_check_settings(config, err) ||
	    snapshot_settings_parse(settings->config, &settings->snapshots, err) ||
	    classifier_parse(settings->config, &settings->classifier, err) ||
	    hook_settings_parse(config->hooks, &settings->hooks, err) ||
	    options->service_check(options->state, config, err) ||
	    policy_gather(&sources, &settings->policy, err))
		return -EINVAL;
	if (service_has_work(config)) {
		yaml_to_json(&settings->service, NULL, config->exporters);
		yaml_to_json(&settings->service, NULL, config->console);
		yaml_to_json(&settings->service, NULL, config->hub);
	}
	return 0;
}

int settings_load(const struct collector_options *options, struct fleet_texts fleet,
		  struct settings **out, struct error *err)
{
	AUTO(settings_free) struct settings *settings = xalloc(sizeof(*settings));
	int ret = config_load(options->config_path, &settings->config, err);

	settings->heartbeat = HEARTBEAT_DEFAULT;
	settings->usage_interval = USAGE_INTERVAL_DEFAULT;
	if (!ret)
		ret = fleet_policy_choose(options->state, settings->config, fleet, &settings->fleet,
					  err);
	if (!ret)
		ret = sections_parse(settings, options, err);
	if (!ret)
		*out = MOVE(settings);
	return ret;
}

void settings_free(struct settings *settings)
{
	if (!settings)
		return;
	config_free(settings->config);
	fleet_policy_free(&settings->fleet);
	buf_free(&settings->policy);
	buf_free(&settings->service);
	free(settings->selectors);
	free(settings);
}

void selector_apply(const struct selector *selector, struct sandbox_info *info)
{
	info->profile = selector->profile ? selector->profile : DEFAULT_PROFILE;
	info->labels = selector->labels;
	info->workspace = selector->workspace;
	info->agent = selector->agent;
}

const struct selector *settings_match_cgroup(const struct settings *settings, const char *path)
{
	for (size_t i = 0; i < settings->selector_count; i++)
		if (settings->selectors[i].cgroup &&
		    glob_match_path(settings->selectors[i].cgroup, path))
			return &settings->selectors[i];
	return NULL;
}

const struct selector *settings_match_container(const struct settings *settings,
						const struct message *container)
{
	for (size_t i = 0; i < settings->selector_count; i++) {
		const struct selector *selector = &settings->selectors[i];

		if (!selector->cgroup &&
		    pairs_match(selector->annotations, container->annotations) &&
		    container_choice_matches(&selector->container, &container->info,
					     container->container_name,
					     container->container_labels))
			return selector;
	}
	return NULL;
}
