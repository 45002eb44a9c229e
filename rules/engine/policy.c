#include "rules/engine/policy.h"

#include "common/base/json.h"
#include "common/base/sha256.h"
#include "common/base/text.h"
#include "rules/baseline/baseline.h"
#include "rules/sigma/files.h"

#define TOOLS_FOLDER "rules/tools/"
#define AGENTS_FOLDER "rules/agents/"
#define PROFILES_FOLDER "rules/profiles/"

int policy_rule_sources(const struct policy_sources *sources, struct arena *arena,
			struct sigma_source **out, size_t *count, struct error *err)
{
	AUTO(files_free)
	struct files files = { .arena = arena,
			       .warnings = sources->warnings,
			       .errors = sources->errors };
	int ret;

	if (!sources->no_tools)
		files_add_embedded(&files, TOOLS_FOLDER);
	if (!sources->no_default_rules)
		files_add_embedded(&files, PACK_FOLDER);
	ret = files_add_rules(&files, sources->config, sources->rule_paths, err);
	if (ret)
		return ret;
	*out = arena_alloc(arena, (files.count + 1) * sizeof(**out));
	for (size_t i = 0; i < files.count; i++)
		(*out)[i] = files.items[i];
	*count = files.count;
	return 0;
}

static void source_write(struct buf *out, const char *name, const struct sigma_source *source)
{
	json_open(out, NULL);
	json_str(out, "name", name);
	json_str(out, "file", source->name);
	json_strn(out, "text", source->text, source->len);
	json_close(out);
}

static char *file_stem(const char *path)
{
	const char *base = path_basename(path), *dot = strrchr(base, '.');

	return xstrndup(base, dot && dot != base ? (size_t)(dot - base) : strlen(base));
}

static void files_write(struct buf *out, const char *key, const struct files *files, bool named)
{
	json_open_array(out, key);
	for (size_t i = 0; i < files->count; i++) {
		AUTO(free) char *name = named ? file_stem(files->items[i].name) : NULL;

		source_write(out, name, &files->items[i]);
	}
	json_close_array(out);
}

static void embedded_write(struct buf *out, const char *key, const char *folder, bool named)
{
	AUTO(files_free) struct files files = { 0 };

	files_add_embedded(&files, folder);
	files_write(out, key, &files, named);
}

static void line_advance(struct buf *out, int *line, int to)
{
	for (; *line < to; ++*line)
		buf_add_char(out, '\n');
}

/*
 * The configuration may hold secrets, so only its profiles are stored: in flow style, with each
 * node on the line where it stood, so that a later message still names the right one.
 */
static void node_write(struct buf *out, const struct yaml *node, int *line)
{
	AUTO(buf_free) struct buf scalar = { 0 };
	bool map = node->type == YAML_MAP;

	if (!map && node->type != YAML_LIST) {
		yaml_to_json(&scalar, NULL, node);
		buf_add(out, scalar.data, scalar.len);
		return;
	}
	buf_add_char(out, map ? '{' : '[');
	YAML_EACH(child, node) {
		line_advance(out, line, child->line);
		if (map) {
			json_quote(out, child->key, strlen(child->key), false);
			buf_add_str(out, ": ");
		}
		node_write(out, child, line);
		if (child->next)
			buf_add_str(out, ", ");
	}
	buf_add_char(out, map ? '}' : ']');
}

/* Appends the baseline that the node names. Its path starts from the file that names it. */
static int baseline_write(struct buf *out, const struct yaml *node, struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf json = { 0 };
	const char *folder_end = strrchr(node->file, '/'), *path = node->text;
	const struct baseline *baseline;
	const struct yaml *documents;

	if (folder_end && *path != '/')
		path = arena_printf(&arena, "%.*s/%s", (int)(folder_end - node->file), node->file,
				    path);
	if (access(path, F_OK) != 0)
		return yaml_error(node, err, "baseline: %s: %s", path, strerror(errno));
	if (yaml_read(&arena, path, &documents, err) ||
	    baseline_parse(&arena, documents->first, &baseline, err))
		return -EINVAL;
	if (!documents->first)
		return yaml_error(node, err, "baseline: %s is empty", path);
	yaml_to_json(&json, NULL, documents->first);
	buf_add(out, json.data, json.len);
	return 0;
}

/* Writes a profile or a preset. A baseline goes in whole, so that a replay needs no other file. */
static int settings_write(struct buf *out, const struct yaml *map, struct error *err)
{
	const struct yaml *baseline = yaml_get(map, "baseline");
	int line = 1;

	line_advance(out, &line, map->line);
	if (!baseline || baseline->type != YAML_SCALAR) {
		node_write(out, map, &line);
		return 0;
	}
	buf_add_char(out, '{');
	YAML_EACH(member, map) {
		line_advance(out, &line, member->line);
		json_quote(out, STR_KEY(member->key), false);
		buf_add_str(out, ": ");
		if (member != baseline)
			node_write(out, member, &line);
		else if (baseline_write(out, member, err))
			return -EINVAL;
		buf_add_str(out, member->next ? ", " : "}");
	}
	return 0;
}

/* Each member of a map in the configuration, as a source named after its key. */
static int members_write(struct buf *out, const struct yaml *map, struct error *err)
{
	YAML_EACH(node, map) {
		AUTO(buf_free) struct buf text = { 0 };

		if (settings_write(&text, node, err))
			return -EINVAL;
		source_write(out, node->key,
			     &(struct sigma_source){ node->file, text.data, text.len });
	}
	return 0;
}

static int config_profiles_write(struct buf *out, const struct config *config, struct error *err)
{
	if (!config || !config->profiles)
		return 0;
	if (config->profiles->type != YAML_MAP)
		return yaml_error(
			config->profiles, err,
			"\"profiles\" maps names to profiles, as in {ci: {extends: dev}}");
	return members_write(out, config->profiles, err);
}

/* The built-in presets come first, so that one of the configuration's can take a name over. */
int policy_add_agents(const struct config *config, struct buf *policy, struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(files_free) struct files files = { .arena = &arena, .are_presets = true };
	AUTO(buf_free) struct buf paths = { 0 };
	const struct yaml *agents = config ? config->agents : NULL;
	bool by_name = agents && agents->type == YAML_MAP;
	int ret = by_name ? 0 : yaml_strings(agents, &paths, err);

	STRLIST_EACH(written, strlist_of(&paths)) {
		AUTO(free) char *path = config_path(config, written);

		if (!ret && access(path, F_OK) != 0)
			ret = yaml_error(agents, err,
					 "agents: %s: %s; name a preset's file or a folder of them",
					 path, strerror(errno));
		if (!ret)
			ret = files_add_path(&files, path, 0, err);
	}
	embedded_write(policy, "builtin_agents", AGENTS_FOLDER, true);
	json_open_array(policy, "agents");
	for (size_t i = 0; i < files.count; i++) {
		AUTO(free) char *name = file_stem(files.items[i].name);

		source_write(policy, name, &files.items[i]);
	}
	if (by_name)
		ret = members_write(policy, agents, err);
	json_close_array(policy);
	return ret;
}

static bool is_profile_file(const char *profile)
{
	const char *dot = profile ? strrchr(profile, '.') : NULL;

	return profile && (strchr(profile, '/') || is_yaml_name(profile) || streq(dot, ".json"));
}

static int profile_file_write(struct buf *out, const char *path, struct buf *name,
			      struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(free) char *stem = file_stem(path);
	const struct yaml *documents, *map;
	const char *known_as = stem;
	int ret = yaml_read_text(path, &text, err);

	if (!ret)
		ret = yaml_parse(&arena, path, buf_str(&text), text.len, &documents, err);
	if (ret)
		return ret;
	if (!documents || !documents->count)
		return error_set(err, -EINVAL,
				 "%s:1: the profile is empty; the least is \"extends: standard\"",
				 path);
	ret = yaml_merge_documents(&arena, documents, &map, err);
	if (!ret)
		ret = yaml_str(yaml_get(map, "name"), &known_as, err);
	if (!ret && yaml_get(map, "baseline")) {
		buf_truncate(&text, 0);
		ret = settings_write(&text, map, err);
	}
	if (ret)
		return ret;
	source_write(out, known_as, &(struct sigma_source){ path, text.data, text.len });
	buf_add_str(name, known_as);
	return 0;
}

/* What goes into a document besides rule_paths and a profile's file. */
struct parts {
	bool pack, config_rules, builtin_profiles, config_profiles, agents, replace;
};

static int profiles_write(struct buf *out, const struct policy_sources *sources, struct parts parts,
			  struct buf *name, struct error *err)
{
	const cJSON *item;
	int ret = 0;

	if (parts.builtin_profiles)
		embedded_write(out, "builtin_profiles", PROFILES_FOLDER, true);
	json_open_array(out, "profiles");
	if (parts.config_profiles)
		ret = config_profiles_write(out, sources->config, err);
	/* After the host's own, so that a name means the fleet's profile. */
	cJSON_ArrayForEach(item, json_get(sources->fleet, "profiles"))
		json_value(out, NULL, item);
	if (!ret && is_profile_file(sources->profile))
		ret = profile_file_write(out, sources->profile, name, err);
	else if (sources->profile)
		buf_add_str(name, sources->profile);
	json_close_array(out);
	return ret;
}

static void fleet_rules_add(struct files *rules, const cJSON *fleet)
{
	const cJSON *item;

	cJSON_ArrayForEach(item, json_get(fleet, "rules")) {
		const char *file = json_get_str(item, "file"), *text = json_get_str(item, "text");

		if (file && text)
			*ARRAY_PUSH(rules->items, rules->count) =
				(struct sigma_source){ arena_printf(rules->arena, "hub:%s", file),
						       STR_KEY(text) };
	}
}

static int gather(const struct policy_sources *sources, struct parts parts, struct buf *policy,
		  struct buf *profile, struct error *err)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(files_free) struct files rules = { .arena = &arena, .warnings = sources->warnings };
	AUTO(buf_free) struct buf out = { 0 };
	AUTO(buf_free) struct buf name = { 0 };
	int ret;

	/* They go with the rules and not with the pack, since a user's rules need them as well. */
	if (parts.pack)
		files_add_embedded(&rules, TOOLS_FOLDER);

	size_t built_in = rules.count;

	ret = files_add_rules(&rules, parts.config_rules ? sources->config : NULL,
			      sources->rule_paths, err);
	if (ret)
		return ret;
	fleet_rules_add(&rules, sources->fleet);
	json_open(&out, NULL);
	json_int(&out, "version", POLICY_VERSION);
	if (sources->fleet)
		json_int(&out, "serial", sources->fleet_serial);
	if (parts.replace)
		json_bool(&out, "replace", true);
	if (sources->no_default_rules)
		json_bool(&out, "no_default_rules", true);
	else if (parts.pack)
		embedded_write(&out, "pack", PACK_FOLDER, false);
	files_write(&out, "rules", &rules, false);
	ret = profiles_write(&out, sources, parts, &name, err);
	if (!ret && parts.agents)
		ret = policy_add_agents(sources->config, &out, err);
	if (ret)
		return ret;
	json_close(&out);
	buf_add(policy, out.data, out.len);
	if (sources->warnings && rules.count > built_in)
		sigma_lint(rules.items + built_in, rules.count - built_in, sources->warnings);
	if (profile && name.len)
		buf_add(profile, name.data, name.len);
	return 0;
}

int policy_gather(const struct policy_sources *sources, struct buf *policy, struct error *err)
{
	struct parts parts = {
		.pack = true,
		.config_rules = true,
		.builtin_profiles = true,
		.config_profiles = true,
		.agents = true,
	};

	return gather(sources, parts, policy, NULL, err);
}

int policy_gather_sandbox(const struct policy_sources *sources, struct buf *policy,
			  struct buf *profile, struct error *err)
{
	if (sources->rule_paths.len || sources->no_default_rules ||
	    is_profile_file(sources->profile))
		return gather(sources, (struct parts){ 0 }, policy, profile, err);
	if (sources->profile)
		buf_add_str(profile, sources->profile);
	return 0;
}

int policy_gather_fleet(const struct policy_sources *sources, struct buf *policy, struct error *err)
{
	struct parts parts = { .config_rules = true, .config_profiles = true };

	return gather(sources, parts, policy, NULL, err);
}

int policy_gather_overlay(const struct policy_sources *sources, bool replace, struct buf *policy,
			  struct buf *profile, struct error *err)
{
	struct parts parts = {
		.pack = replace,
		.config_rules = replace,
		.config_profiles = sources->profile,
		.replace = replace,
	};

	return gather(sources, parts, policy, profile, err);
}

void policy_compose(const char *rules, struct strlist amendments, struct buf *policy)
{
	json_open(policy, NULL);
	json_int(policy, "version", POLICY_VERSION);
	json_open_array(policy, "rules");
	source_write(policy, NULL, &(struct sigma_source){ "rules", STR_KEY(rules) });
	json_close_array(policy);
	json_open_array(policy, "amendments");
	STRLIST_EACH(pair, amendments) {
		const char *equals = strrchr(pair, '=');
		AUTO(free) char *name = xstrndup(pair, (size_t)(equals - pair));

		source_write(policy, name, &(struct sigma_source){ name, STR_KEY(equals + 1) });
	}
	json_close_array(policy);
	json_close(policy);
}

void policy_digest(const cJSON *document, struct buf *hex)
{
	AUTO(buf_free) struct buf content = { 0 };
	uint8_t digest[HASH_SIZE];
	const cJSON *part, *file;

	cJSON_ArrayForEach(part, document) {
		strlist_add(&content, part->string ? part->string : "");
		cJSON_ArrayForEach(file, part) {
			const char *name = json_get_str(file, "name");
			const char *text = json_get_str(file, "text");

			strlist_add(&content, name ? name : "");
			/* A profile from the configuration is padded to the line where it stood. */
			strlist_add(&content, text ? text + strspn(text, "\n") : "");
		}
	}
	sha256(buf_str(&content), content.len, digest);
	buf_add_hex(hex, digest, sizeof(digest));
}
