#include "rules/engine/rulebook.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "rules/engine/policy.h"

#define LAYERS_KEY(layers) (layers), LAYER_COUNT * sizeof(struct policy *)

void rulebook_cache_free(struct rulebook_cache *cache)
{
	table_free(&cache->policies, NULL);
	table_free(&cache->rulebooks, NULL);
}

void rulebook_cache_lend(struct rulebook_cache *borrower, struct rulebook *book)
{
	table_put(&borrower->rulebooks, LAYERS_KEY(book->layers), book);
	if (book->lender)
		rulebook_cache_lend(borrower, book->lender);
}

void rulebook_cache_merge(struct rulebook_cache *to, struct rulebook_cache *from)
{
	TABLE_EACH(entry, &from->policies) {
		struct policy *policy = entry->value;

		if (table_move(&to->policies, &from->policies, entry))
			policy->cache = to;
	}
	TABLE_EACH(entry, &from->rulebooks) {
		struct rulebook *book = entry->value;

		if (book->cache != from)
			continue;
		/* One that is there already stays. This one may still lend its rules. */
		book->cache = table_move(&to->rulebooks, &from->rulebooks, entry) ? to : NULL;
	}
	table_free(&from->rulebooks, NULL);
}

int policy_get(struct rulebook_cache *cache, const char *text, size_t len, struct policy **out,
	       struct error *err)
{
	AUTO(cJSON_Delete) cJSON *document = NULL;
	struct policy *policy = table_get(&cache->policies, text, len);
	int ret = policy ? 0 : json_parse(text, len, &document, err);

	if (ret)
		return error_prefix(err, ret, "the policy is damaged");
	if (!policy) {
		if (json_get_int(document, "version", 0) != POLICY_VERSION)
			return error_set(err, -EPROTO,
					 "the policy is from a later release; upgrade cgwarden");
		policy = xalloc(sizeof(*policy));
		*policy = (struct policy){ .cache = cache, .len = len, .document = MOVE(document) };
		table_put(&cache->policies, text, len, policy);
		policy->text = cache->policies.newest->key;
	}
	policy->refs++;
	*out = policy;
	return 0;
}

void policy_put(struct policy *policy)
{
	if (!policy || --policy->refs)
		return;
	table_remove(&policy->cache->policies, policy->text, policy->len);
	presets_free(policy->presets);
	cJSON_Delete(policy->document);
	free(policy);
}

static const cJSON *policy_member(const struct policy *policy, const char *key)
{
	return policy ? json_get(policy->document, key) : NULL;
}

/* Whether it changes the rules, rather than only the profiles. It may be NULL. */
static bool policy_has_rules(const struct policy *policy)
{
	return cJSON_GetArraySize(policy_member(policy, "pack")) ||
	       cJSON_GetArraySize(policy_member(policy, "rules")) ||
	       cJSON_IsTrue(policy_member(policy, "no_default_rules")) ||
	       cJSON_IsTrue(policy_member(policy, "replace"));
}

static struct sigma_source source_of(const cJSON *item)
{
	const char *file = json_get_str(item, "file"), *text = json_get_str(item, "text");

	return (struct sigma_source){ file ? file : "", text ? text : "", text ? strlen(text) : 0 };
}

static void sources_add(struct sigma_source **sources, size_t *count, const cJSON *files)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, files)
		*ARRAY_PUSH(*sources, *count) = source_of(item);
}

static int rules_compile(struct rulebook *book, struct error *err)
{
	AUTO(free) struct sigma_source *sources = NULL;
	size_t count = 0, first = 0, first_pack = 0;

	for (size_t i = 0; i < LAYER_COUNT; i++) {
		if (cJSON_IsTrue(policy_member(book->layers[i], "replace")))
			first = first_pack = i;
		if (cJSON_IsTrue(policy_member(book->layers[i], "no_default_rules")))
			first_pack = i + 1;
	}
	for (size_t i = first_pack; i < LAYER_COUNT; i++)
		sources_add(&sources, &count, policy_member(book->layers[i], "pack"));
	book->has_pack = count;
	for (size_t i = first; i < LAYER_COUNT; i++)
		sources_add(&sources, &count, policy_member(book->layers[i], "rules"));
	return sigma_compile(sources, count, &book->set, err);
}

static int rules_get(struct rulebook *book, struct error *err)
{
	struct policy *with_rules[LAYER_COUNT] = { book->layers[LAYER_COLLECTOR] };
	bool same = true;
	int ret;

	for (size_t i = LAYER_START; i < LAYER_COUNT; i++) {
		with_rules[i] = policy_has_rules(book->layers[i]) ? book->layers[i] : NULL;
		same = same && with_rules[i] == book->layers[i];
	}
	if (same)
		return rules_compile(book, err);
	ret = rulebook_get(book->cache, with_rules, &book->lender, err);
	if (ret)
		return ret;
	book->set = book->lender->set;
	book->has_pack = book->lender->has_pack;
	return 0;
}

struct profile_sources {
	struct profile_source *items;
	size_t count;
};

static int profiles_read(struct arena *arena, struct profile_sources *sources, const cJSON *files,
			 int layer, struct error *err)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, files) {
		struct sigma_source file = source_of(item);
		const char *name = json_get_str(item, "name");
		const struct yaml *documents, *map = NULL;
		int ret = yaml_parse(arena, file.name, file.text, file.len, &documents, err);

		if (!ret)
			ret = yaml_merge_documents(arena, documents, &map, err);
		if (ret)
			return ret;
		*ARRAY_PUSH(sources->items, sources->count) =
			(struct profile_source){ name ? name : "", map, layer };
	}
	return 0;
}

static bool profile_source_exists(const struct profile_sources *sources, const char *name)
{
	for (size_t i = 0; i < sources->count; i++)
		if (streq(sources->items[i].name, name))
			return true;
	return false;
}

static int profiles_amend(struct rulebook *book, struct error *err)
{
	struct profile_sources amendments = { 0 };
	int ret = profiles_read(&book->arena, &amendments,
				policy_member(book->layers[LAYER_OVERLAY], "amendments"),
				LAYER_COUNT, err);

	for (size_t i = 0; i < amendments.count; i++)
		for (size_t j = 0; j < book->profile_count && !ret; j++)
			if (streq(book->profiles[j].name, amendments.items[i].name))
				ret = profile_amend(&book->arena, &amendments.items[i], book->set,
						    &book->profiles[j], err);
	free(amendments.items);
	return ret;
}

static int profiles_compile(struct rulebook *book, struct error *err)
{
	struct profile_sources sources = { 0 };
	int ret = profiles_read(&book->arena, &sources,
				policy_member(book->layers[LAYER_COLLECTOR], "builtin_profiles"), 0,
				err);

	/* So that the default exists even before any policy. */
	if (!profile_source_exists(&sources, PROFILE_DEFAULT))
		*ARRAY_PUSH(sources.items, sources.count) =
			(struct profile_source){ .name = PROFILE_DEFAULT };
	for (int i = 0; i < LAYER_COUNT && !ret; i++)
		ret = profiles_read(&book->arena, &sources,
				    policy_member(book->layers[i], "profiles"), i + 1, err);
	book->profiles = arena_alloc(&book->arena, (sources.count + 1) * sizeof(*book->profiles));
	book->profile_count = sources.count;
	for (size_t i = 0; i < sources.count && !ret; i++)
		ret = profile_resolve(&book->arena, sources.items, sources.count, i, book->set,
				      &book->profiles[i], err);
	free(sources.items);
	return ret ? ret : profiles_amend(book, err);
}

/* Only the collector's count: a preset excuses, so a sandbox cannot bring its own. */
static int presets_get(struct rulebook *book, struct error *err)
{
	struct policy *policy = book->layers[LAYER_COLLECTOR];

	if (!policy)
		return 0;
	if (!policy->presets && presets_compile(policy->document, &policy->presets, err))
		return -EINVAL;
	book->presets = policy->presets;
	return 0;
}

int rulebook_get(struct rulebook_cache *cache, struct policy *const layers[LAYER_COUNT],
		 struct rulebook **out, struct error *err)
{
	AUTO(rulebook_put) struct rulebook *book = table_get(&cache->rulebooks, LAYERS_KEY(layers));
	int ret = 0;

	if (book) {
		book->refs++;
	} else {
		book = xalloc(sizeof(*book));
		*book = (struct rulebook){ .cache = cache, .refs = 1 };
		for (size_t i = 0; i < LAYER_COUNT; i++) {
			book->layers[i] = layers[i];
			if (layers[i])
				layers[i]->refs++;
		}
		table_put(&cache->rulebooks, LAYERS_KEY(layers), book);
		ret = rules_get(book, err);
		if (!ret)
			ret = profiles_compile(book, err);
		if (!ret)
			ret = presets_get(book, err);
	}
	if (!ret)
		*out = MOVE(book);
	return ret;
}

void rulebook_put(struct rulebook *book)
{
	if (!book || --book->refs)
		return;
	if (book->cache)
		table_remove(&book->cache->rulebooks, LAYERS_KEY(book->layers));
	if (book->lender)
		rulebook_put(book->lender);
	else if (book->set)
		sigma_free(book->set);
	for (size_t i = 0; i < LAYER_COUNT; i++)
		policy_put(book->layers[i]);
	arena_free(&book->arena);
	free(book);
}

static const struct profile *profile_named(const struct rulebook *book, const char *name)
{
	for (size_t i = book->profile_count; i-- > 0;)
		if (streq(book->profiles[i].name, name))
			return &book->profiles[i];
	return NULL;
}

static bool profile_is_hidden(const struct rulebook *book, const struct profile *profile)
{
	return profile_named(book, profile->name) != profile;
}

const struct profile *rulebook_profile(const struct rulebook *book, const char *name,
				       struct error *err)
{
	const struct profile *profile = profile_named(book, name);
	AUTO(free) const char **names = NULL;
	size_t count = 0;

	if (profile || !err)
		return profile;
	names = xalloc((book->profile_count + 1) * sizeof(*names));
	for (size_t i = 0; i < book->profile_count; i++)
		if (!profile_is_hidden(book, &book->profiles[i]))
			names[count++] = book->profiles[i].name;
	word_unknown(err, "profile", name, names);
	return NULL;
}

const struct sigma_rule *rulebook_rule(const struct rulebook *book, const char *id)
{
	const struct sigma_rule *rule = sigma_find(book->set, id);

	return rule ? rule : builtin_find(id);
}

static int stray_report(const struct rulebook *book, const struct yaml *node, struct error *err)
{
	size_t rules = sigma_summary(book->set)->rules, count = 0;
	AUTO(free) const char **names = xalloc((2 * (rules + BUILTIN_COUNT) + 1) * sizeof(*names));
	struct error cause;

	for (size_t i = 0; i < rules + BUILTIN_COUNT; i++) {
		const struct sigma_rule *rule =
			i < rules ? sigma_rule_at(book->set, i) : &builtin_rules[i - rules];

		names[count++] = rule->id;
		if (rule->name)
			names[count++] = rule->name;
	}
	word_unknown(&cause, "rule", node->key, names);
	if (strstr(cause.text, "did you mean"))
		return yaml_error(node, err, "%s", cause.text);
	return yaml_error(
		node, err,
		"unknown rule \"%s\"; \"cgwarden rules list\" shows the names, and --rules loads more",
		node->key);
}

static struct sigma_set *pack_compile(void)
{
	AUTO(arena_free) struct arena arena = { 0 };
	struct sigma_source *sources;
	struct sigma_set *pack = NULL;
	size_t count;

	if (!policy_rule_sources(&(struct policy_sources){ 0 }, &arena, &sources, &count, NULL))
		sigma_compile(sources, count, &pack, NULL);
	return pack;
}

int rulebook_check_names(const struct rulebook *book, const struct profile *profile,
			 struct error *err)
{
	AUTO(sigma_free)
	struct sigma_set *pack = profile->strays && !book->has_pack ? pack_compile() : NULL;

	for (const struct stray_name *stray = profile->strays; stray; stray = stray->next)
		if (!pack || !sigma_find(pack, stray->node->key))
			return stray_report(book, stray->node, err);
	return 0;
}

/* Warns of each rule that a preset excuses and that does not exist. */
static void presets_check_names(const struct rulebook *book, struct buf *json)
{
	for (size_t i = 0; book->has_pack && book->presets && i < book->presets->count; i++) {
		const struct preset *preset = &book->presets->items[i];

		for (size_t j = 0; j < preset->housekeeping_count; j++) {
			const struct housekeeping *chore = &preset->housekeeping[j];
			struct yaml node = *chore->node;
			struct error warning;

			STRLIST_EACH(rule, chore->rules) {
				node.key = rule;
				if (!streq(rule, "*") && !rulebook_rule(book, rule) &&
				    stray_report(book, &node, &warning))
					json_str(json, NULL, warning.text);
			}
		}
	}
}

const char *rulebook_description(struct rulebook *book)
{
	const struct sigma_summary *summary = sigma_summary(book->set);
	const struct policy *policy = book->layers[LAYER_COLLECTOR];
	AUTO(buf_free) struct buf out = { 0 };
	AUTO(buf_free) struct buf hex = { 0 };
	struct error stray;

	if (book->description)
		return book->description;
	json_open(&out, NULL);
	json_int(&out, "rules", (int64_t)summary->rules);
	json_int(&out, "skipped", (int64_t)summary->skipped);
	json_open_array(&out, "warnings");
	STRLIST_EACH(warning, summary->warnings)
		json_str(&out, NULL, warning);
	for (size_t i = 0; i < book->profile_count; i++)
		if (rulebook_check_names(book, &book->profiles[i], &stray))
			json_str(&out, NULL, stray.text);
	presets_check_names(book, &out);
	json_close_array(&out);
	json_open_array(&out, "profiles");
	for (size_t i = 0; i < book->profile_count; i++)
		if (!profile_is_hidden(book, &book->profiles[i]))
			json_str(&out, NULL, book->profiles[i].name);
	json_close_array(&out);
	policy_digest(policy ? policy->document : NULL, &hex);
	json_str(&out, "digest", hex.data);
	if (policy_member(policy, "serial"))
		json_int(&out, "serial", json_get_int(policy->document, "serial", 0));
	json_close(&out);
	book->description = arena_strdup(&book->arena, out.data);
	return book->description;
}
