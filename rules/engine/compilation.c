#include "rules/engine/compilation.h"

#include "rules/engine/state.h"

/* The policies of one rulebook, but for the new one. */
struct stack {
	struct policy *layers[LAYER_COUNT];
	struct sigma_set *set; /* between the run and the installation */
	struct rulebook *book; /* afterwards */
};

struct compilation {
	struct engine *engine;
	enum layer layer; /* of the new policy */
	struct stack *stacks;
	size_t count;
};

/* A policy is held, so that its text can be read from the other thread. */
static void stack_add(struct compilation *compilation, struct policy *const layers[LAYER_COUNT])
{
	struct stack stack = { 0 };

	memcpy(stack.layers, layers, sizeof(stack.layers));
	stack.layers[compilation->layer] = NULL;
	for (size_t i = 0; i < compilation->count; i++)
		if (memcmp(compilation->stacks[i].layers, stack.layers, sizeof(stack.layers)) == 0)
			return;
	for (size_t i = 0; i < LAYER_COUNT; i++)
		if (stack.layers[i])
			stack.layers[i]->refs++;
	*ARRAY_PUSH(compilation->stacks, compilation->count) = stack;
}

struct compilation *compilation_plan_collector(struct engine *engine)
{
	struct compilation *compilation = xalloc(sizeof(*compilation));

	*compilation = (struct compilation){ .engine = engine, .layer = LAYER_COLLECTOR };
	stack_add(compilation, engine->book->layers);
	TABLE_EACH(entry, &engine->accounts)
		stack_add(compilation, ((const struct account *)entry->value)->book->layers);
	return compilation;
}

struct compilation *compilation_plan_sandbox(struct engine *engine, const char *id,
					     const char *policy)
{
	const struct account *account = id ? table_get(&engine->accounts, STR_KEY(id)) : NULL;
	struct compilation *compilation = xalloc(sizeof(*compilation));
	struct policy *layers[LAYER_COUNT];

	*compilation =
		(struct compilation){ .engine = engine, .layer = id ? LAYER_SET : LAYER_START };
	memcpy(layers, (account ? account->book : engine->book)->layers, sizeof(layers));
	stack_add(compilation, layers);
	/* Many sandboxes bring the same rules. */
	layers[compilation->layer] = table_get(&engine->cache.policies, STR_KEY(policy));
	if (layers[compilation->layer])
		compilation->stacks->book = table_get(&engine->cache.rulebooks, KEY(layers));
	if (compilation->stacks->book)
		compilation->stacks->book->refs++;
	return compilation;
}

/* In a cache of its own, which shares nothing with the engine's. */
static int stack_compile(const struct compilation *compilation, struct stack *stack,
			 const char *text, struct error *err)
{
	struct policy *layers[LAYER_COUNT] = { 0 };
	struct rulebook_cache cache = { 0 };
	struct rulebook *book = NULL;
	bool needed = compilation->layer == LAYER_COLLECTOR && stack == compilation->stacks;
	int ret = policy_get(&cache, STR_KEY(text), &layers[compilation->layer], err);

	for (size_t i = 0; i < LAYER_COUNT && !ret; i++) {
		if (stack->layers[i])
			ret = policy_get(&cache, stack->layers[i]->text, stack->layers[i]->len,
					 &layers[i], err);
		/* A sandbox that brings only profiles borrows the collector's rules. */
		needed |= i != LAYER_COLLECTOR && policy_has_rules(layers[i]);
	}
	if (!ret && needed)
		ret = rulebook_get(&cache, layers, &book, err);
	if (book)
		stack->set = MOVE((book->lender ? book->lender : book)->set);
	rulebook_put(book);
	for (size_t i = 0; i < LAYER_COUNT; i++)
		policy_put(layers[i]);
	rulebook_cache_free(&cache);
	return ret;
}

int compilation_run(struct compilation *compilation, const char *policy, struct error *err)
{
	int ret = 0;

	if (!compilation->stacks->book)
		ret = stack_compile(compilation, compilation->stacks, policy, err);
	/* engine_check() finds the fault in a sandbox's own stack again, and names the sandbox. */
	for (size_t i = 1; i < compilation->count && !ret; i++)
		stack_compile(compilation, &compilation->stacks[i], policy, NULL);
	return ret;
}

int compilation_install(struct compilation *compilation, const char *text, struct error *err)
{
	struct rulebook_cache *cache = &compilation->engine->cache;
	AUTO(policy_put) struct policy *policy = NULL;
	int ret = policy_get(cache, STR_KEY(text), &policy, err);

	for (size_t i = 0; i < compilation->count && !ret; i++) {
		struct stack *stack = &compilation->stacks[i];
		struct policy *layers[LAYER_COUNT];

		memcpy(layers, stack->layers, sizeof(layers));
		layers[compilation->layer] = policy;
		if (!stack->book && (stack->set || !i))
			ret = rulebook_adopt(cache, layers, MOVE(stack->set), &stack->book, err);
	}
	return ret;
}

void compilation_free(struct compilation *compilation)
{
	if (!compilation)
		return;
	for (size_t i = 0; i < compilation->count; i++) {
		struct stack *stack = &compilation->stacks[i];

		if (stack->set)
			sigma_free(stack->set);
		rulebook_put(stack->book);
		for (size_t layer = 0; layer < LAYER_COUNT; layer++)
			policy_put(stack->layers[layer]);
	}
	free(compilation->stacks);
	free(compilation);
}

int compilation_check_sandbox(const struct compilation *compilation,
			      const struct sandbox_info *info, struct profile_traits *traits,
			      struct error *err)
{
	const struct rulebook *book = compilation->stacks->book;
	const struct profile *profile = rulebook_profile(book, info->profile, err);

	if (!profile || (info->agent && !presets_find(book->presets, info->agent, err)))
		return -EINVAL;
	*traits = profile->traits;
	return rulebook_check_names(book, profile, err);
}

void compilation_describe(const struct compilation *compilation, struct buf *json)
{
	rulebook_describe(compilation->stacks->book, json);
}
