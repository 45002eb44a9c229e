#include "analysis/scorer.h"

#include "common/base/table.h"
#include "common/record/sandbox_name.h"
#include "rules/engine/engine.h"
#include "rules/engine/policy.h"

#define WARNINGS_MAX 20
#define DEFERRED_MAX 1024

struct scorer {
	struct engine *engine;
	const char *config, *sandbox;
	bool has_overlay;
	struct table warnings; /* those already given */

	/*
	 * A journal may define the profile that the options name, so a mistake in the name shows
	 * only at the first sandbox. The host's records before that are visited later, so that a
	 * failure shows none.
	 */
	bool deferring;
	struct arena arena;
	struct event *deferred[DEFERRED_MAX];
	size_t deferred_count;
};

/* An investigator needs no root, and so may be unable to read the host's own configuration. */
static int config_get(const char *path, struct config **config, struct error *err)
{
	int ret = config_load(path, config, err);

	return ret == -EACCES && !path ? 0 : ret;
}

static int overlay_gather(const struct scorer_options *options, struct buf *policy,
			  struct buf *profile, struct error *err)
{
	AUTO(config_free) struct config *config = NULL;

	if (options->replace_rules || options->profile) {
		int ret = config_get(options->config, &config, err);

		if (ret)
			return ret;
	}
	if (!options->rule_paths.len && !options->no_default_rules && !options->profile)
		return 0;

	struct policy_sources sources = {
		.config = config,
		.rule_paths = options->rule_paths,
		.no_default_rules = options->no_default_rules,
		.profile = options->profile,
		.warnings = options->warnings,
	};

	return policy_gather_overlay(&sources, options->replace_rules, policy, profile, err);
}

int scorer_open(const struct scorer_options *options, struct scorer **out, struct error *err)
{
	AUTO(scorer_free) struct scorer *scorer = xalloc(sizeof(*scorer));
	AUTO(buf_free) struct buf policy = { 0 }, profile = { 0 };
	int ret = options->overlay ? 0 : overlay_gather(options, &policy, &profile, err);

	scorer->engine = engine_new();
	scorer->config = options->config;
	scorer->sandbox = options->sandbox;
	scorer->has_overlay = options->overlay || policy.len;
	scorer->deferring = options->profile != NULL;
	if (!ret)
		ret = engine_overlay(scorer->engine, options->overlay ?: policy.data, profile.data,
				     err);
	if (!ret)
		*out = MOVE(scorer);
	return ret;
}

void scorer_free(struct scorer *scorer)
{
	engine_free(scorer->engine);
	table_free(&scorer->warnings, NULL);
	arena_free(&scorer->arena);
	free(scorer);
}

struct engine *scorer_engine(const struct scorer *scorer)
{
	return scorer->engine;
}

struct reader_query scorer_query(const struct scorer *scorer)
{
	return (struct reader_query){ .sandbox = scorer->sandbox, .with_global = true };
}

/* What the options caused is a failure; what the records hold only earns a warning. */
static int trouble_report(struct scorer *scorer, struct error *err)
{
	int trouble = engine_take_trouble(scorer->engine, err);

	if (!trouble ||
	    (trouble == -EINVAL && (scorer->has_overlay || !engine_has_policy(scorer->engine))))
		return trouble;
	if (scorer->warnings.count < WARNINGS_MAX &&
	    !table_put(&scorer->warnings, STR_KEY(err->text), scorer))
		log_line("%s; %s", err->text,
			 trouble == -ENOENT ? "using standard (--profile gives another)" :
					      "that stored policy is passed over");
	return 0;
}

static int profile_probe(struct scorer *scorer, struct error *err)
{
	struct event probe = { .kind = KIND_SANDBOX, .op = OP_START };

	return engine_check(scorer->engine, &probe, NULL, err);
}

int scorer_prepare(struct scorer *scorer, struct error *err)
{
	AUTO(config_free) struct config *config = NULL;
	AUTO(buf_free) struct buf policy = { 0 };
	struct event start = { .kind = KIND_CONFIG, .op = OP_START };
	struct decision decision;
	int ret;

	if (engine_has_policy(scorer->engine))
		return 0;
	ret = config_get(scorer->config, &config, err);
	if (!ret)
		ret = policy_gather(&(struct policy_sources){ .config = config }, &policy, err);
	if (ret)
		return ret;
	start.payload = policy.data;
	engine_decide(scorer->engine, &start, &decision);
	ret = trouble_report(scorer, err);
	return ret ? ret : profile_probe(scorer, err);
}

const char *scorer_sandbox_id(const struct event *event)
{
	const struct sandbox_info *sandbox = event->sandbox;

	if (sandbox && sandbox->id)
		return sandbox->id;
	return sandbox && sandbox->name ? sandbox->name : "";
}

static bool is_selected(const struct scorer *scorer, const struct sandbox_info *sandbox)
{
	return !scorer->sandbox || sandbox_is_called(sandbox, scorer->sandbox);
}

static struct old_decision decision_of(const struct event *event)
{
	return (struct old_decision){ event->findings, event->finding_count, event->risk,
				      event->action, event->enforced };
}

int scorer_score(struct scorer *scorer, struct event *event, struct old_decision *before,
		 struct error *err)
{
	bool selected = is_selected(scorer, event->sandbox);
	struct decision decision;
	int ret = 0;

	*before = decision_of(event);
	if (!selected && event->kind != KIND_CONFIG)
		return 0;
	if (!kind_info[event->kind].is_about_host)
		ret = scorer_prepare(scorer, err);
	if (ret)
		return ret;
	engine_decide(scorer->engine, event, &decision);
	/* What an unscored record says of findings is part of the history that it reports. */
	if (!kind_info[event->kind].is_scored) {
		event->findings = before->findings;
		event->finding_count = before->finding_count;
		event->action = before->action;
		event->enforced = before->enforced;
		if (!before->risk.set || !event->risk.set)
			event->risk = before->risk;
	}
	ret = trouble_report(scorer, err);
	return ret ? ret : selected;
}

int scorer_restore(struct scorer *scorer, struct reader *reader, struct error *err)
{
	const void *data;
	size_t len;
	int ret = reader_checkpoint(reader, &data, &len, err);

	if (!ret)
		ret = engine_load(scorer->engine, data, len, err);
	return ret ? ret : trouble_report(scorer, err);
}

static bool visit_deferred(struct scorer *scorer, scorer_visit *visit, void *context)
{
	bool more = true;

	for (size_t i = 0; more && i < scorer->deferred_count; i++) {
		const struct old_decision same = decision_of(scorer->deferred[i]);

		more = visit(context, scorer->deferred[i], &same);
	}
	scorer->deferring = false;
	scorer->deferred_count = 0;
	return more;
}

int scorer_take(struct scorer *scorer, struct event *event, scorer_visit *visit, void *context,
		struct error *err)
{
	struct old_decision before;
	int selected = scorer_score(scorer, event, &before, err);

	if (selected <= 0)
		return selected ?: 1;
	if (scorer->deferring && !event->sandbox && !kind_info[event->kind].is_scored &&
	    scorer->deferred_count < DEFERRED_MAX) {
		scorer->deferred[scorer->deferred_count++] = event_copy(&scorer->arena, event);
		return 1;
	}
	return visit_deferred(scorer, visit, context) && visit(context, event, &before);
}

int scorer_finish(struct scorer *scorer, scorer_visit *visit, void *context, struct error *err)
{
	int ret = scorer_prepare(scorer, err);

	if (!ret && scorer->deferring)
		ret = profile_probe(scorer, err);
	if (!ret)
		visit_deferred(scorer, visit, context);
	return ret;
}
