#include "rules/engine/compilation.h"

#include "common/base/json.h"
#include "rules/engine/policy.h"
#include "rules/engine/state.h"

/* One rulebook in force, and the one that it becomes under the new policy. */
struct change {
	struct rulebook *from, *to;
};

struct compilation {
	struct engine *engine;
	enum layer layer; /* of the new policy */
	struct policy *policy;
	struct rulebook_cache cache; /* the other thread's, until the installation */
	struct change *changes; /* the first is the one that was asked for */
	size_t count;
};

/* The book is held, so that the other thread can build on it. */
static void change_add(struct compilation *compilation, struct rulebook *from)
{
	for (size_t i = 0; i < compilation->count; i++)
		if (compilation->changes[i].from == from)
			return;
	from->refs++;
	rulebook_cache_lend(&compilation->cache, from);
	*ARRAY_PUSH(compilation->changes, compilation->count) = (struct change){ from, NULL };
}

static void layers_after(const struct compilation *compilation, const struct change *change,
			 struct policy *layers[LAYER_COUNT])
{
	memcpy(layers, change->from->layers, sizeof(change->from->layers));
	layers[compilation->layer] = compilation->policy;
}

struct compilation *compilation_plan_collector(struct engine *engine)
{
	struct compilation *compilation = xalloc(sizeof(*compilation));

	*compilation = (struct compilation){ .engine = engine, .layer = LAYER_COLLECTOR };
	change_add(compilation, engine->book);
	TABLE_EACH(entry, &engine->accounts)
		change_add(compilation, ((const struct account *)entry->value)->book);
	return compilation;
}

struct compilation *compilation_plan_sandbox(struct engine *engine, const char *id,
					     const char *policy)
{
	const struct account *account = id ? table_get(&engine->accounts, STR_KEY(id)) : NULL;
	struct compilation *compilation = xalloc(sizeof(*compilation));
	struct policy *layers[LAYER_COUNT];
	struct change *change;

	*compilation =
		(struct compilation){ .engine = engine, .layer = id ? LAYER_SET : LAYER_START };
	change_add(compilation, account ? account->book : engine->book);
	/* Many sandboxes bring the same rules, which are then compiled already. */
	compilation->policy = table_get(&engine->cache.policies, STR_KEY(policy));
	if (!compilation->policy)
		return compilation;
	compilation->policy->refs++;
	change = compilation->changes;
	layers_after(compilation, change, layers);
	change->to = table_get(&engine->cache.rulebooks, KEY(layers));
	if (change->to)
		change->to->refs++;
	return compilation;
}

static int change_compile(struct compilation *compilation, struct change *change, struct error *err)
{
	struct policy *layers[LAYER_COUNT];

	layers_after(compilation, change, layers);
	return change->to ? 0 : rulebook_get(&compilation->cache, layers, &change->to, err);
}

int compilation_run(struct compilation *compilation, const char *text, struct error *err)
{
	struct policy *in_force = compilation->changes->from->layers[compilation->layer];
	int ret = 0;

	if (!compilation->policy && in_force && streq(in_force->text, text)) {
		compilation->policy = in_force;
		in_force->refs++;
	}
	if (!compilation->policy)
		ret = policy_get(&compilation->cache, STR_KEY(text), &compilation->policy, err);
	if (!ret)
		ret = change_compile(compilation, compilation->changes, err);
	if (ret)
		return ret;
	/* engine_check() finds the fault in a sandbox's own rules again, and names the sandbox. */
	for (size_t i = 1; i < compilation->count; i++)
		change_compile(compilation, &compilation->changes[i], NULL);
	/* This hashes all the rules, so it is done here, unless the book is the engine's already.
	 */
	if (compilation->layer == LAYER_COLLECTOR && compilation->policy != in_force)
		rulebook_description(compilation->changes->to);
	return 0;
}

void compilation_install(struct compilation *compilation)
{
	rulebook_cache_merge(&compilation->engine->cache, &compilation->cache);
}

void compilation_free(struct compilation *compilation)
{
	if (!compilation)
		return;
	for (size_t i = 0; i < compilation->count; i++) {
		rulebook_put(compilation->changes[i].to);
		rulebook_put(compilation->changes[i].from);
	}
	policy_put(compilation->policy);
	rulebook_cache_free(&compilation->cache);
	free(compilation->changes);
	free(compilation);
}

int compilation_check_fleet(const char *fleet, struct buf *json, struct error *err)
{
	AUTO(engine_free) struct engine *engine = engine_new();
	AUTO(compilation_free) struct compilation *compilation = compilation_plan_collector(engine);
	AUTO(cJSON_Delete) cJSON *document = NULL;
	AUTO(buf_free) struct buf policy = { 0 };

	if (json_parse(STR_KEY(fleet), &document, err) ||
	    policy_gather(&(struct policy_sources){ .fleet = document }, &policy, err) ||
	    compilation_run(compilation, policy.data, err))
		return -EINVAL;
	compilation_install(compilation);
	compilation_describe(compilation, json);
	return 0;
}

int compilation_check_sandbox(const struct compilation *compilation,
			      const struct sandbox_info *info, struct profile_traits *traits,
			      struct error *err)
{
	const struct rulebook *book = compilation->changes->to;
	const struct profile *profile = rulebook_profile(book, info->profile, err);

	if (!profile || (info->agent && !presets_find(book->presets, info->agent, err)))
		return -EINVAL;
	*traits = profile->traits;
	return rulebook_check_names(book, profile, err);
}

void compilation_describe(const struct compilation *compilation, struct buf *json)
{
	buf_add_str(json, rulebook_description(compilation->changes->to));
}
