/* Puts a configuration in force: all of it, or none. */
#include "collector/gate/gates.h"
#include "collector/parts.h"
#include "collector/sandboxes/discovery.h"

/* The profiles that selectors name must exist in the new policy, and be able to hold. */
static int selectors_check(struct collector *collector, struct engine *trial, struct error *err)
{
	for (size_t i = 0; i < collector->settings->selector_count; i++) {
		const struct selector *selector = &collector->settings->selectors[i];
		struct sandbox_info info = { .id = "", .name = "" };
		struct event start = { .kind = KIND_SANDBOX, .op = OP_START, .sandbox = &info };
		struct profile_traits traits;
		enum gate gates[CLASS_COUNT];

		selector_apply(selector, &info);
		if (engine_check(trial, &start, &traits, err) ||
		    (selector->cgroup && gates_choose(collector, &traits, 0, gates, err)))
			return error_prefix(err, -EINVAL, "%s:%d", selector->node->file,
					    selector->node->line);
	}
	return 0;
}

/* Tries collector->settings on an engine of their own, which also describes them. */
static int settings_try(struct collector *collector, struct event *record, struct buf *summary,
			struct error *err)
{
	AUTO(engine_free) struct engine *trial = engine_new();
	struct event first = { .kind = KIND_CONFIG, .op = OP_START, .payload = record->payload };
	struct decision decision;
	int ret = engine_check(collector->engine, record, NULL, err);

	if (ret)
		return ret;
	if (collector->settings->gate == GATE_LSM && !tracer_lsm(collector->tracer))
		return error_set(
			err, -EINVAL,
			"the configuration asks for the lsm gate, which this kernel refuses; use \"gate: auto\", and see \"cgwarden doctor\"");
	engine_decide(trial, &first, &decision);
	engine_describe_policy(trial, summary);
	return selectors_check(collector, trial, err);
}

static void warnings_log(const struct buf *summary)
{
	AUTO(cJSON_Delete) cJSON *described = NULL;
	const cJSON *warning;

	json_parse(summary->data, summary->len, &described, NULL);
	cJSON_ArrayForEach(warning, json_get(described, "warnings"))
		log_line("warning: %s", cJSON_GetStringValue(warning));
}

int policy_apply(struct collector *collector, struct settings **settings, const char *by,
		 struct error *err)
{
	AUTO(buf_free) struct buf summary = { 0 };
	struct settings *old = collector->settings;
	struct event record = { .kind = KIND_CONFIG,
				.op = settings ? OP_RELOAD : OP_START,
				.by = by };
	int ret;

	if (settings)
		collector->settings = *settings;
	record.payload = collector->settings->policy.data;
	ret = settings_try(collector, &record, &summary, err);
	if (ret) {
		collector->settings = old;
		return ret;
	}
	if (settings)
		*settings = old;
	warnings_log(&summary);
	record.detail = summary.data;
	recorder_note(collector, &record);
	recorder_flush(collector);
	TABLE_EACH(entry, &collector->sandboxes.by_id) {
		struct error problem;

		sandbox_refresh(entry->value);
		if (sandbox_change(entry->value, NULL, NULL, 0, NULL, &problem) &&
		    ((struct sandbox *)entry->value)->cgroup_fd >= 0)
			log_line("%s", problem.text);
	}
	return discovery_set_patterns(collector, err);
}

int policy_reload(struct collector *collector, const char *by, struct error *err)
{
	AUTO(settings_free) struct settings *settings = NULL;
	const struct settings *old = collector->settings;
	int ret = settings_load(collector->options, &settings, err);

	if (!ret)
		ret = policy_apply(collector, &settings, by, err);
	if (collector->settings == old)
		return error_set(err, ret, "%s; the old rules stay in force", err->text);
	discovery_scan(collector);
	if (!streq(old->service.data, collector->settings->service.data))
		service_restart(&collector->service);
	return ret;
}
