#include "analysis/scorer.h"

#include "cli/input.h"
#include "common/base/table.h"
#include "rules/engine/engine.h"
#include "rules/engine/policy.h"

#define WARNINGS_MAX 20
#define PRELUDE_MAX 1024

struct scorer {
	const struct cli *cli;
	struct engine *engine;
	const char *sandbox; /* NULL: all */
	bool has_overlay;
	struct table warnings; /* those already given */
};

/* An investigator needs no root, and so may be unable to read the host's own configuration. */
static int config_get(const struct cli *cli, struct config **config, struct error *err)
{
	int ret = cli_config(cli, config, err);

	return ret == -EACCES && !cli_value(cli, "config") ? 0 : ret;
}

static int overlay_gather(const struct cli *cli, struct buf *policy, struct buf *profile,
			  struct error *err)
{
	AUTO(config_free) struct config *config = NULL;
	AUTO(buf_free) struct buf paths = { 0 }, warnings = { 0 };
	struct policy_sources sources = {
		.no_default_rules = cli_flag(cli, "no-default-rules"),
		.profile = cli_value(cli, "profile"),
		.warnings = &warnings,
	};
	bool replace = cli_value(cli, "rules");
	int ret = replace || sources.profile ? config_get(cli, &config, err) : 0;

	cli_values(cli, "rules", &paths);
	cli_values(cli, "add-rules", &paths);
	if (ret || !(paths.len || sources.no_default_rules || sources.profile))
		return ret;
	sources.config = config;
	sources.rule_paths = strlist_of(&paths);
	ret = policy_gather_overlay(&sources, replace, policy, profile, err);
	cli_warn_rules(&warnings);
	return ret;
}

int scorer_new(const struct cli *cli, const char *overlay, struct scorer **out, struct error *err)
{
	AUTO(scorer_free) struct scorer *scorer = xalloc(sizeof(*scorer));
	AUTO(buf_free) struct buf policy = { 0 };
	AUTO(buf_free) struct buf profile = { 0 };
	int ret = overlay ? 0 : overlay_gather(cli, &policy, &profile, err);

	scorer->cli = cli;
	scorer->engine = engine_new();
	scorer->sandbox = cli_value(cli, "sandbox");
	scorer->has_overlay = overlay || policy.len;
	if (!ret)
		ret = engine_overlay(scorer->engine, overlay ? overlay : policy.data, profile.data,
				     err);
	if (!ret)
		*out = MOVE(scorer);
	return ret;
}

void scorer_free(struct scorer *scorer)
{
	engine_free(scorer->engine);
	table_free(&scorer->warnings, NULL);
	free(scorer);
}

struct engine *scorer_engine(const struct scorer *scorer)
{
	return scorer->engine;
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
	ret = config_get(scorer->cli, &config, err);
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
	return !scorer->sandbox || (sandbox && (streq(sandbox->id, scorer->sandbox) ||
						streq(sandbox->name, scorer->sandbox)));
}

static struct outcome outcome_of(const struct event *event)
{
	return (struct outcome){ event->findings, event->finding_count, event->risk, event->action,
				 event->enforced };
}

int scorer_score(struct scorer *scorer, struct event *event, struct outcome *before,
		 struct error *err)
{
	bool selected = is_selected(scorer, event->sandbox);
	struct decision decision;
	int ret = 0;

	*before = outcome_of(event);
	if (!selected && event->kind != KIND_CONFIG)
		return 0;
	if (!kind_info[event->kind].is_about_host)
		ret = scorer_prepare(scorer, err);
	if (ret)
		return ret;
	engine_decide(scorer->engine, event, &decision);
	/* These are not scored: what they say of findings is part of the history that they report.
	 */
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

static int checkpoint_load(struct scorer *scorer, struct reader *reader, struct error *err)
{
	const void *data;
	size_t len;
	int ret = reader_checkpoint(reader, &data, &len, err);

	if (!ret)
		ret = engine_load(scorer->engine, data, len, err);
	return ret ? ret : trouble_report(scorer, err);
}

/*
 * A journal may define the profile that --profile names, so a mistake in the name shows only at
 * the first sandbox. The host's records before that wait here, and a failure prints none.
 */
struct prelude {
	bool open;
	struct arena arena;
	struct event *events[PRELUDE_MAX];
	size_t count;
};

static bool prelude_keep(struct prelude *prelude, const struct event *event)
{
	if (!prelude->open || event->sandbox || kind_info[event->kind].is_scored ||
	    prelude->count == PRELUDE_MAX)
		return false;
	prelude->events[prelude->count++] = event_copy(&prelude->arena, event);
	return true;
}

static bool prelude_close(struct prelude *prelude, scorer_visit *visit, void *context)
{
	bool more = true;

	for (size_t i = 0; more && i < prelude->count; i++) {
		const struct outcome same = outcome_of(prelude->events[i]);

		more = visit(context, prelude->events[i], &same);
	}
	prelude->open = false;
	prelude->count = 0;
	return more;
}

/* A checkpoint is loaded only where records are missing before it: at first, and after damage. */
int scorer_run(struct scorer *scorer, const char *path, scorer_visit *visit, void *context)
{
	const struct reader_query query = { .sandbox = scorer->sandbox, .with_global = true };
	struct prelude prelude = { .open = cli_value(scorer->cli, "profile") };
	int64_t breaks = -1;
	struct outcome before;
	struct event *event;
	struct input input;
	struct error err;
	int item, ret = input_open(&input, path, &query), status;

	if (ret)
		return ret;
	while (ret >= 0 && (item = input_next(&input, &event)) > READER_END) {
		if (item == READER_EVENT) {
			ret = scorer_score(scorer, event, &before, &err);
			if (ret <= 0 || prelude_keep(&prelude, event))
				continue;
			if (!prelude_close(&prelude, visit, context) ||
			    !visit(context, event, &before))
				break;
		} else if (breaks != (int64_t)input.faults + input.missed) {
			breaks = (int64_t)input.faults + input.missed;
			ret = checkpoint_load(scorer, input.reader, &err);
		}
	}
	if (ret >= 0)
		ret = scorer_prepare(scorer, &err);
	if (ret >= 0 && prelude.open)
		ret = profile_probe(scorer, &err);
	if (ret >= 0)
		prelude_close(&prelude, visit, context);
	arena_free(&prelude.arena);
	status = input_close(&input);
	return ret < 0 ? cli_fail(&err) : status;
}
