#include "rules/engine/preset.h"

#include <pcre2.h>

#include "common/base/text.h"
#include "common/record/command.h"

#define MATCH_LIMIT 2000000 /* steps: some for each byte of the longest command line */
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
/* Appended to every pattern, so that (?&word) matches one word of the shell with its quotes. */
#define WORD_DEFINITION \
	"(?(DEFINE)(?<word>(?:'[^']*+'|\"(?:[^\"\\\\]|\\\\.)*+\"|\\\\.|[^\\s'\"\\\\;&|<>()])++))"

DEFINE_AUTO(pcre2_match_data *, pcre2_match_data_free)
DEFINE_AUTO(pcre2_match_context *, pcre2_match_context_free)

struct script_pattern {
	pcre2_code *code;
	int group; /* that marks the command; negative if none does */
	bool quoted;
};

/* Programs that start the one which is named among their arguments. */
static const char *const launchers[] = { "env",	   "npx",     "npm",  "pnpm",  "pnpx", "yarn",
					 "bun",	   "bunx",    "node", "uv",    "uvx",  "pipx",
					 "python", "python3", "nice", "nohup", "time", "exec",
					 "dlx",	   "run",     "tool", NULL };

static int strings_parse(struct arena *arena, const struct yaml *node, struct strlist *out,
			 struct error *err)
{
	AUTO(buf_free) struct buf list = { 0 };
	int ret = yaml_strings(node, &list, err);

	*out = strlist_copy(arena, strlist_of(&list));
	return ret;
}

static int paths_parse(struct arena *arena, const struct yaml *node, struct strlist *out,
		       struct error *err)
{
	int ret = strings_parse(arena, node, out, err);

	STRLIST_EACH(path, *out)
		if (!ret && path[0] != '/' && path[0] != '@' && !skip_prefix(path, "**"))
			ret = yaml_error(node, err,
					 "\"%s\" is not an absolute path; start it with / or **/",
					 path);
	return ret;
}

static int patterns_parse(const struct yaml *node, bool needs_command, struct script_patterns *out,
			  struct error *err)
{
	bool many = node && node->type == YAML_LIST;

	for (const struct yaml *item = many ? node->first : node; item;
	     item = many ? item->next : NULL) {
		const uint32_t options = PCRE2_ANCHORED | PCRE2_ENDANCHORED | PCRE2_DOTALL;
		AUTO(free) char *text = NULL;
		struct script_pattern pattern;
		PCRE2_UCHAR cause[256];
		PCRE2_SIZE offset;
		int code;

		if (item->type != YAML_SCALAR)
			return yaml_error(item, err,
					  "\"%s\" takes regular expressions; put each in quotes",
					  node->key);
		text = xprintf("%s" WORD_DEFINITION, item->text);
		pattern.code = pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, options,
					     &code, &offset, NULL);
		if (!pattern.code) {
			pcre2_get_error_message(code, cause, sizeof(cause));
			return yaml_error(
				item, err, "\"%s\" is no regular expression: %s, at character %zu",
				node->key, (char *)cause, MIN((size_t)offset, strlen(item->text)));
		}
		pattern.group =
			pcre2_substring_number_from_name(pattern.code, (PCRE2_SPTR) "quoted");
		pattern.quoted = pattern.group > 0;
		if (!pattern.quoted)
			pattern.group = pcre2_substring_number_from_name(pattern.code,
									 (PCRE2_SPTR) "command");
		*ARRAY_PUSH(out->items, out->count) = pattern;
		if (needs_command && pattern.group < 0)
			return yaml_error(
				item, err,
				"\"%s\" does not mark the command; write (?<command>.*) where it stands bare, or (?<quoted>(?&word)) where it is quoted",
				node->key);
	}
	return 0;
}

static int shell_section_parse(struct arena *arena, const struct yaml *node, struct preset *preset,
			       struct error *err)
{
	static const char *const keys[] = { "wrapper", "outer", "helpers", "own", NULL };

	if (yaml_check_keys(node, keys, err) ||
	    patterns_parse(yaml_get(node, "wrapper"), true, &preset->wrappers, err) ||
	    patterns_parse(yaml_get(node, "outer"), false, &preset->outer, err) ||
	    patterns_parse(yaml_get(node, "own"), false, &preset->own, err) ||
	    strings_parse(arena, yaml_get(node, "helpers"), &preset->helpers, err))
		return -EINVAL;
	return 0;
}

static int server_parse(struct arena *arena, const struct yaml *node, struct preset *preset,
			struct error *err)
{
	static const char *const keys[] = { "environment", "arguments", "sockets", NULL };
	AUTO(buf_free) struct buf pairs = { 0 };

	if (yaml_check_keys(node, keys, err) ||
	    yaml_pairs(yaml_get(node, "environment"), &pairs, err) ||
	    strings_parse(arena, yaml_get(node, "arguments"), &preset->server.arguments, err) ||
	    paths_parse(arena, yaml_get(node, "sockets"), &preset->server.sockets, err))
		return -EINVAL;
	preset->server.environment = strlist_copy(arena, strlist_of(&pairs));
	return 0;
}

static int housekeeping_parse(struct arena *arena, const struct yaml *node,
			      struct housekeeping *out, struct error *err)
{
	static const char *const keys[] = { "rules", "paths", "except", "renamed_from",
					    "when",  "by",    NULL };
	static const char *const times[] = { "starting", "before-commands", "always", NULL };
	static const char *const doers[] = { "agent", "helpers", NULL };
	int when = 0, by = 0;

	if (yaml_check_keys(node, keys, err) ||
	    strings_parse(arena, yaml_get(node, "rules"), &out->rules, err) ||
	    paths_parse(arena, yaml_get(node, "paths"), &out->paths, err) ||
	    paths_parse(arena, yaml_get(node, "except"), &out->except, err) ||
	    paths_parse(arena, yaml_get(node, "renamed_from"), &out->renamed_from, err) ||
	    yaml_word(yaml_get(node, "when"), "value of \"when\"", times, &when, err) ||
	    yaml_word(yaml_get(node, "by"), "value of \"by\"", doers, &by, err))
		return -EINVAL;
	out->node = node;
	out->until = (enum agent_phase)when;
	out->by_helpers = by;
	if (!out->rules.len)
		return yaml_error(
			node, err,
			"housekeeping needs \"rules\": the names of those that it is excused from");
	if (strlist_has(out->rules, "*") && !(out->by_helpers && out->paths.len))
		return yaml_error(
			node, err,
			"only helpers can be excused from all rules, and only on some \"paths\"; name the rules");
	/* The model's own tools run in the agent's process, so only the way of writing tells them
	 * apart.
	 */
	if (strlist_has(out->rules, "agent-permissions-write") &&
	    out->until > (out->renamed_from.len ? PHASE_CONNECTED : PHASE_STARTING))
		return yaml_error(
			node, err,
			"a change of permissions is never excused once the model is acting; write \"when: starting\"");
	return 0;
}

static int preset_parse(struct arena *arena, const struct yaml *map, struct preset *preset,
			struct error *err)
{
	static const char *const keys[] = { "name",  "title",	     "programs", "server",
					    "shell", "housekeeping", "hooks",	 NULL };
	const struct yaml *chores = yaml_get(map, "housekeeping");

	if (yaml_check_keys(map, keys, err) ||
	    yaml_str(yaml_get(map, "name"), &preset->name, err) ||
	    yaml_str(yaml_get(map, "title"), &preset->title, err) ||
	    strings_parse(arena, yaml_get(map, "programs"), &preset->programs, err) ||
	    server_parse(arena, yaml_get(map, "server"), preset, err) ||
	    agent_hooks_parse(arena, yaml_get(map, "hooks"), &preset->hooks, err) ||
	    shell_section_parse(arena, yaml_get(map, "shell"), preset, err))
		return -EINVAL;
	if (!*preset->name || preset->name[strspn(preset->name, NAME_BYTES)] ||
	    streq(preset->name, "none"))
		return yaml_error(
			map, err,
			"an agent cannot be called \"%s\"; use letters, digits, \".\", \"_\" and \"-\", and not \"none\"",
			preset->name);
	if (!preset->programs.len)
		return yaml_error(
			map, err,
			"the preset needs \"programs\": the names by which the agent is started");
	if (!preset->title)
		preset->title = preset->name;
	if (chores && chores->type != YAML_LIST)
		return yaml_error(chores, err,
				  "\"housekeeping\" is a list, as in [{rules: [dbus-socket]}]");
	preset->housekeeping =
		arena_alloc(arena, (chores ? chores->count : 0) * sizeof(struct housekeeping) + 1);
	YAML_EACH(chore, chores)
		if (housekeeping_parse(arena, chore,
				       &preset->housekeeping[preset->housekeeping_count++], err))
			return -EINVAL;
	return 0;
}

static void patterns_free(struct script_patterns *patterns)
{
	for (size_t i = 0; i < patterns->count; i++)
		pcre2_code_free(patterns->items[i].code);
	free(patterns->items);
}

static void preset_free_auto(struct preset *preset)
{
	patterns_free(&preset->wrappers);
	patterns_free(&preset->outer);
	patterns_free(&preset->own);
}

static int presets_add(struct presets *presets, const cJSON *source, bool built_in,
		       struct error *err)
{
	struct arena *arena = &presets->arena;
	const char *name = json_get_str(source, "name"), *file = json_get_str(source, "file");
	const char *text = json_get_str(source, "text");
	AUTO(preset_free)
	struct preset preset = { .name = arena_strdup(arena, name),
				 .file = arena_strdup(arena, file),
				 .built_in = built_in };
	const struct yaml *documents, *map;
	struct preset *place, replaced;

	if (!name || !file || !text)
		return error_set(err, -EINVAL, "the policy is damaged: a preset is incomplete");
	if (yaml_parse(arena, preset.file, text, strlen(text), &documents, err))
		return -EINVAL;
	if (!documents || !documents->count)
		return error_set(err, -EINVAL,
				 "%s:1: the preset is empty; the least is \"programs: [NAME]\"",
				 file);
	if (yaml_merge_documents(arena, documents, &map, err))
		return -EINVAL;
	/* The joined map stands on no line of its own, so messages about it name the first. */
	if (preset_parse(arena, documents->count == 1 ? documents->first : map, &preset, err))
		return -EINVAL;
	place = (struct preset *)presets_find(presets, preset.name, NULL);
	if (!place)
		place = ARRAY_PUSH(presets->items, presets->count);
	replaced = *place;
	*place = preset;
	preset = replaced;
	return 0;
}

int presets_compile(const cJSON *policy, struct presets **out, struct error *err)
{
	AUTO(presets_free) struct presets *presets = xalloc(sizeof(*presets));
	const cJSON *source;

	cJSON_ArrayForEach(source, json_get(policy, "builtin_agents"))
		if (presets_add(presets, source, true, err))
			return -EINVAL;
	cJSON_ArrayForEach(source, json_get(policy, "agents"))
		if (presets_add(presets, source, false, err))
			return -EINVAL;
	*out = MOVE(presets);
	return 0;
}

void presets_free(struct presets *presets)
{
	if (!presets)
		return;
	for (size_t i = 0; i < presets->count; i++)
		preset_free_auto(&presets->items[i]);
	free(presets->items);
	arena_free(&presets->arena);
	free(presets);
}

const struct preset *presets_find(const struct presets *presets, const char *name,
				  struct error *err)
{
	size_t count = presets ? presets->count : 0;
	AUTO(free) const char **names = xalloc((count + 1) * sizeof(*names));

	for (size_t i = 0; i < count; i++) {
		if (streq(presets->items[i].name, name))
			return &presets->items[i];
		names[i] = presets->items[i].name;
	}
	if (err)
		word_unknown(err, "agent", name, names);
	return NULL;
}

/* path may be NULL. */
static bool program_is_among(struct strlist programs, const char *path)
{
	STRLIST_EACH(glob, programs)
		if (path && glob_match_path(glob, strchr(glob, '/') ? path : path_basename(path)))
			return true;
	return false;
}

bool programs_include(struct strlist programs, const struct process *process)
{
	struct command_words words;

	if (program_is_among(programs, process->exe) ||
	    program_is_among(programs, process->invoked) ||
	    program_is_among(programs, process->script))
		return true;
	words = command_words(process->argv);
	return program_is_among(programs, words.script) || program_is_among(programs, words.module);
}

int preset_find_in_command(const struct preset *preset, char *const *argv)
{
	for (int i = 0; argv[i]; i++) {
		const char *name = path_basename(argv[i]);
		/* A package may be named with its version: @openai/codex@latest, aider-chat==0.86.
		 */
		AUTO(free)
		char *program = xstrndup(argv[i], (size_t)(name - argv[i]) + strcspn(name, "@="));
		bool is_setting = i && (argv[i][0] == '-' ||
					(strchr(argv[i], '=') && !strstr(argv[i], "==")));

		if (!is_setting && program_is_among(preset->programs, program))
			return i;
		if (!is_setting && word_index(name, launchers) < 0)
			break;
	}
	return -1;
}

/* path may be NULL. */
static bool path_is_among(struct strlist globs, const char *path)
{
	STRLIST_EACH(glob, globs)
		if (path && glob_match_path(glob, path))
			return true;
	return false;
}

bool housekeeping_covers(const struct housekeeping *housekeeping, const struct event *call)
{
	const char *path = call->file.path ? call->file.path : call->net.path;

	if (housekeeping->renamed_from.len &&
	    (call->kind != KIND_RENAME ||
	     !path_is_among(housekeeping->renamed_from, call->file.from)))
		return false;
	/* A sandbox can give a file any second name, so one may end an excuse but never make one.
	 */
	STRLIST_EACH(name, call->file.names)
		if (path_is_among(housekeeping->except, name))
			return false;
	return (!housekeeping->paths.len || path_is_among(housekeeping->paths, path)) &&
	       !path_is_among(housekeeping->except, path);
}

const struct preset *presets_server_of(const struct presets *presets, const struct event *connect)
{
	if (!presets || connect->kind != KIND_CONNECT || connect->net.peer.inside != FLAG_FALSE)
		return NULL;
	for (size_t i = 0; i < presets->count; i++) {
		const struct preset *preset = &presets->items[i];

		if (path_is_among(preset->server.sockets, connect->net.path) ||
		    program_is_among(preset->programs, connect->net.peer.exe))
			return preset;
	}
	return NULL;
}

bool script_patterns_match(const struct script_patterns *patterns, const char *script,
			   struct command_span *span)
{
	for (size_t i = 0; i < patterns->count; i++) {
		const struct script_pattern *pattern = &patterns->items[i];
		AUTO(pcre2_match_data_free)
		pcre2_match_data *match = pcre2_match_data_create_from_pattern(pattern->code, NULL);
		AUTO(pcre2_match_context_free)
		pcre2_match_context *limits = pcre2_match_context_create(NULL);
		const PCRE2_SIZE *marked;

		if (!match || !limits)
			abort();
		pcre2_set_match_limit(limits, MATCH_LIMIT);
		if (pcre2_match(pattern->code, (PCRE2_SPTR)script, PCRE2_ZERO_TERMINATED, 0, 0,
				match, limits) < 0)
			continue;
		marked = pcre2_get_ovector_pointer(match) + 2 * (size_t)MAX(pattern->group, 0);
		*span = (struct command_span){ 0 };
		if (pattern->group > 0 && marked[0] != PCRE2_UNSET)
			*span = (struct command_span){ marked[0], marked[1], pattern->quoted };
		return true;
	}
	return false;
}
