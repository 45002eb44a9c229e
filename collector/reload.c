#include "collector/reload.h"

#include "collector/sandboxes/discovery.h"
#include "collector/sandboxes/enrolment.h"
#include "collector/sandboxes/gate_choice.h"
#include "collector/sandboxes/leases.h"
#include "common/base/text.h"

struct reload {
	struct job job;
	struct reloader *reloader;
	char *by;
	struct fleet_texts fleet;
	struct settings *settings;
	struct compilation *compilation;
	int result;
	struct error err;
	void (*done)(void *context, int result, const struct error *err);
	void *context;
};

static int settings_compile(const struct collector_options *options, struct fleet_texts fleet,
			    struct compilation *compilation, struct settings **settings,
			    struct error *err)
{
	int ret = settings_load(options, fleet, settings, err);

	return ret ? ret : compilation_run(compilation, (*settings)->policy.data, err);
}

/* The profiles that the settings name must exist in their policy, and be able to hold. */
static int settings_check(const struct settings *settings, const struct compilation *compilation,
			  bool has_lsm, struct error *err)
{
	enum gate best = gates_best(settings->gate, has_lsm), gates[CLASS_COUNT];
	struct profile_traits traits;

	if (settings->gate == GATE_LSM && !has_lsm)
		return error_set(
			err, -EINVAL,
			"the configuration asks for the lsm gate, which this kernel refuses; use \"gate: auto\", and see \"cgwarden doctor\"");
	for (size_t i = 0; i < settings->selector_count; i++) {
		const struct selector *selector = &settings->selectors[i];
		struct sandbox_info info = { 0 };

		selector_apply(selector, &info);
		if (compilation_check_sandbox(compilation, &info, &traits, err) ||
		    (selector->cgroup && gates_choose(best, &traits, 0, gates, err)))
			return error_prefix(err, -EINVAL, "%s:%d", selector->node->file,
					    selector->node->line);
	}
	STRLIST_EACH(profile, settings->members.profiles)
		if (compilation_check_sandbox(compilation,
					      &(struct sandbox_info){ .profile = profile }, &traits,
					      err))
			return error_prefix(err, -EINVAL, "%s:%d", settings->members.node->file,
					    settings->members.node->line);
	return 0;
}

/* Records the policy, which the engine thereby takes, and has each sandbox follow it. */
static int policy_record(struct reloader *reloader, struct event *record, struct buf *detail,
			 struct error *err)
{
	struct sandboxes *all = reloader->sandboxes;
	AUTO(cJSON_Delete) cJSON *described = NULL;
	const cJSON *warning;

	json_parse(detail->data, detail->len, &described, NULL);
	cJSON_ArrayForEach(warning, json_get(described, "warnings"))
		log_line("warning: %s", cJSON_GetStringValue(warning));
	record->kind = KIND_CONFIG;
	record->payload = all->settings->policy.data;
	record->detail = detail->data;
	recorder_note(all->recorder, record);
	recorder_flush(all->recorder);
	/* The engine keeps its own copy of all the rules' text. */
	record->payload = NULL;
	buf_free(&reloader->settings->policy);
	TABLE_EACH(entry, &all->by_id) {
		struct sandbox *sandbox = entry->value;
		struct error problem;

		sandbox_refresh(sandbox);
		if (sandbox_change(sandbox, NULL, NULL, 0, NULL, &problem) &&
		    sandbox->cgroup_fd >= 0)
			log_line("%s", problem.text);
	}
	return discovery_set_patterns(all, err);
}

int reload_first_read(struct reloader *reloader, struct error *err)
{
	struct sandboxes *all = reloader->sandboxes;
	int ret;

	reloader->compilation = compilation_plan_collector(all->engine);
	ret = settings_compile(all->options, (struct fleet_texts){ 0 }, reloader->compilation,
			       &reloader->settings, err);
	all->settings = reloader->settings;
	if (!ret)
		compilation_install(reloader->compilation);
	return ret;
}

int reload_first_check(struct reloader *reloader, struct error *err)
{
	return settings_check(reloader->settings, reloader->compilation,
			      tracer_lsm(reloader->sandboxes->tracer), err);
}

int reload_first_apply(struct reloader *reloader, int64_t since, bool stopped, struct error *err)
{
	AUTO(compilation_free) struct compilation *compilation = MOVE(reloader->compilation);
	AUTO(buf_free) struct buf detail = { 0 }, reason = { 0 };

	compilation_describe(compilation, &detail);
	if (since) {
		buf_truncate(&detail, detail.len - 1);
		json_time(&detail, "down_from", since);
		json_bool(&detail, "clean_stop", stopped);
		json_close(&detail);
		buf_add_str(
			&reason,
			stopped ? "the last collector stopped " :
				  "the last collector recorded no stop; its last record is from ");
		duration_format(&reason, MAX(clock_wall_ns() - since, 0));
		buf_add_str(&reason, " ago");
	}
	return policy_record(reloader, &(struct event){ .op = OP_START, .reason = reason.data },
			     &detail, err);
}

static void reload_begin(void *context)
{
	struct reload *reload = context;

	leases_withhold(reload->reloader->sandboxes, true);
	reload->fleet.in_force = reload->reloader->settings->fleet.text.data;
	reload->compilation = compilation_plan_collector(reload->reloader->sandboxes->engine);
}

static void reload_work(void *context)
{
	struct reload *reload = context;

	reload->result = settings_compile(reload->reloader->sandboxes->options, reload->fleet,
					  reload->compilation, &reload->settings, &reload->err);
}

/* A profile that names a rule which this host lacks would keep its sandboxes from starting. */
static int fleet_profiles_check(const struct reload *reload, struct error *err)
{
	struct profile_traits traits;
	const cJSON *profile;

	cJSON_ArrayForEach(profile, json_get(reload->settings->fleet.content.policy, "profiles")) {
		const struct sandbox_info info = { .profile = json_get_str(profile, "name") };

		if (info.profile &&
		    compilation_check_sandbox(reload->compilation, &info, &traits, err))
			return -EINVAL;
	}
	return 0;
}

static int reload_apply(struct reload *reload, struct error *err)
{
	struct reloader *reloader = reload->reloader;
	struct sandboxes *all = reloader->sandboxes;
	struct settings *old = reloader->settings;
	struct event record = { .kind = KIND_CONFIG, .op = OP_RELOAD, .by = reload->by };
	AUTO(buf_free) struct buf detail = { 0 };
	int ret = reload->result;

	if (!ret) {
		record.payload = reload->settings->policy.data;
		compilation_install(reload->compilation);
		ret = engine_check(all->engine, &record, NULL, err);
	}
	if (!ret)
		ret = settings_check(reload->settings, reload->compilation, tracer_lsm(all->tracer),
				     err);
	if (!ret && reload->fleet.offered)
		ret = fleet_profiles_check(reload, err);
	if (ret) {
		AUTO(free) char *cause = xstrdup(err->text);

		return error_set(err, ret, "%s; the old rules stay in force", cause);
	}
	all->settings = reloader->settings = reload->settings;
	reload->settings = old;
	compilation_describe(reload->compilation, &detail);
	ret = policy_record(reloader, &record, &detail, err);
	discovery_scan(all);
	if (!streq(old->service.data, all->settings->service.data))
		service_restart(reloader->service);
	return ret;
}

static void reload_free(void *context)
{
	struct reload *reload = context;

	compilation_free(reload->compilation);
	settings_free(reload->settings);
	free(reload->by);
	free(reload);
}

static void reload_end(void *context)
{
	struct reload *reload = context;
	int ret = -ECANCELED;

	if (reload->job.abandoned)
		error_set(&reload->err, ret, "the collector ended before it had reloaded");
	else
		ret = reload_apply(reload, &reload->err);
	leases_withhold(reload->reloader->sandboxes, false);
	if (reload->done)
		reload->done(reload->context, ret, &reload->err);
	else if (ret)
		log_line("%s", reload->err.text);
	/* Freeing the old rules takes as long again, so gated calls are answered in between. */
	reload->job = (struct job){ .done = reload_free, .context = reload };
	jobs_add(reload->reloader->jobs, &reload->job);
}

void reload_request(struct reloader *reloader, const char *by, const char *offered,
		    void (*done)(void *context, int result, const struct error *err), void *context)
{
	struct reload *reload = xalloc(sizeof(*reload));

	reload->job = (struct job){ reload_begin, reload_work, reload_end, reload, false, NULL };
	reload->reloader = reloader;
	reload->by = xstrdup(by);
	reload->fleet.offered = offered;
	reload->done = done;
	reload->context = context;
	jobs_add(reloader->jobs, &reload->job);
}

void reloader_free(struct reloader *reloader)
{
	compilation_free(reloader->compilation);
	settings_free(reloader->settings);
}
