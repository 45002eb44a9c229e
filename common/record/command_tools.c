#include "common/record/command_tools.h"

#include "common/base/text.h"
#include "common/record/command.h"

#define OPERANDS_BEFORE_MAX 8

static struct strlist words_split(struct arena *arena, const char *text, const char *separators)
{
	AUTO(buf_free) struct buf words = { 0 };

	for (size_t len; *(text += strspn(text, separators)); text += len) {
		len = strcspn(text, separators);
		buf_add(&words, text, len);
		buf_add_char(&words, '\0');
	}
	return strlist_copy(arena, strlist_of(&words));
}

/* "-o --output FILE", with "FILE..." for an option that counts each time it is given. */
static int option_read(struct tool *tool, struct arena *arena, const struct yaml *node,
		       const char *text, struct error *err)
{
	struct tool_option *option = arena_alloc(arena, sizeof(*option));
	struct strlist words = words_split(arena, text, " ,");

	option->spellings = (struct strlist){ words.data, 0 };
	STRLIST_EACH(word, words) {
		if (option->valued || (*word != '-' && !option->spellings.len))
			return yaml_error(node, err,
					  "\"%s\" is no option; write it like \"-o --output FILE\"",
					  text);
		if (*word == '-')
			option->spellings.len += strlen(word) + 1;
		option->valued = *word != '-';
		option->repeated = option->valued && strstr(word, "...");
	}
	option->next = tool->options;
	tool->options = option;
	return 0;
}

static int launch_read(struct tool *tool, struct arena *arena, const struct yaml *node,
		       struct error *err)
{
	static const char *const keys[] = { "after", "option", "shell", "remote", NULL };
	struct tool_launch *launch = arena_alloc(arena, sizeof(*launch));
	const char *options = "";

	launch->after = -1;
	if (yaml_check_keys(node, keys, err) ||
	    yaml_int(yaml_get(node, "after"), 0, OPERANDS_BEFORE_MAX, &launch->after, err) ||
	    yaml_str(yaml_get(node, "option"), &options, err) ||
	    yaml_bool(yaml_get(node, "shell"), &launch->through_shell, err) ||
	    yaml_bool(yaml_get(node, "remote"), &launch->remote, err))
		return -EINVAL;
	if (launch->after < 0 && !*options)
		return yaml_error(
			node, err,
			"\"runs\" needs \"after\" or \"option\", to say where the command is");
	launch->options = words_split(arena, options, " ,");
	tool->launch = launch;
	return 0;
}

/* "database --dbname operand" */
static int places_read(struct tool *tool, struct arena *arena, const struct yaml *node,
		       struct error *err)
{
	AUTO(buf_free) struct buf texts = { 0 };
	const struct tool_place **link = &tool->places;

	if (yaml_strings(node, &texts, err))
		return -EINVAL;
	STRLIST_EACH(text, strlist_of(&texts)) {
		struct tool_place *place = arena_alloc(arena, sizeof(*place));
		struct strlist sources = place->words = words_split(arena, text, " ");
		const char *kind = words_shift(&sources);
		bool valid = kind && *kind != '-' && !strchr(kind, '=') && sources.len;

		STRLIST_EACH(source, sources)
			valid &= *source == '-' || streq(source, "operand");
		if (!valid)
			return yaml_error(
				node, err,
				"\"%s\" is no place; write it like \"database --dbname operand\"",
				text);
		place->next = *link;
		*link = place;
		link = &place->next;
	}
	return 0;
}

static struct tool *verb_get(struct tool *tool, struct arena *arena, const char *name)
{
	struct tool **link = &tool->verbs;

	while (*link && !streq((*link)->name, name))
		link = &(*link)->next;
	if (!*link) {
		*link = arena_alloc(arena, sizeof(**link));
		(*link)->name = name;
	}
	return *link;
}

/* Adds to what the tool already has, so that a user's file extends the built-in one. */
static int tool_read(struct tool *tool, struct arena *arena, const struct yaml *node,
		     struct error *err)
{
	static const char *const keys[] = { "options",	   "one_of",	    "verbs",  "runs",
					    "single_dash", "abbreviations", "places", NULL };
	const struct yaml *verbs = yaml_get(node, "verbs"), *runs = yaml_get(node, "runs");
	AUTO(buf_free) struct buf options = { 0 };
	AUTO(buf_free) struct buf choices = { 0 };

	if (yaml_check_keys(node, keys, err) ||
	    yaml_strings(yaml_get(node, "options"), &options, err) ||
	    yaml_strings(yaml_get(node, "one_of"), &choices, err) ||
	    yaml_bool(yaml_get(node, "single_dash"), &tool->single_dash, err) ||
	    yaml_bool(yaml_get(node, "abbreviations"), &tool->abbreviations, err) ||
	    places_read(tool, arena, yaml_get(node, "places"), err) ||
	    (runs && launch_read(tool, arena, runs, err)))
		return -EINVAL;
	STRLIST_EACH(text, strlist_of(&options))
		if (option_read(tool, arena, yaml_get(node, "options"), text, err))
			return -EINVAL;
	STRLIST_EACH(text, strlist_of(&choices)) {
		struct tool_choice *choice = arena_alloc(arena, sizeof(*choice));

		*choice = (struct tool_choice){ words_split(arena, text, " ,"), tool->choices };
		tool->choices = choice;
	}
	if (verbs && verbs->type != YAML_MAP)
		return yaml_error(verbs, err, "\"verbs\" is a map, as in {push: {options: [-f]}}");
	tool->has_verbs |= verbs != NULL;
	YAML_EACH(verb, verbs) {
		struct strlist names = words_split(arena, verb->key, " ");

		STRLIST_EACH(name, names)
			if (tool_read(verb_get(tool, arena, name), arena, verb, err))
				return -EINVAL;
	}
	return 0;
}

static int effect_read(struct tools *tools, struct arena *arena, const struct yaml *node,
		       struct error *err)
{
	AUTO(buf_free) struct buf patterns = { 0 };

	if (yaml_strings(node, &patterns, err))
		return -EINVAL;
	STRLIST_EACH(pattern, strlist_of(&patterns)) {
		struct strlist words = words_split(arena, pattern, " ");
		const char *first = words_shift(&words);

		if (!first || strpbrk(first, "*?") || *first == '-')
			return yaml_error(node, err, "\"%s\" must start with the name of a program",
					  pattern);

		struct strlist programs = words_split(arena, first, "|");

		STRLIST_EACH(program, programs) {
			struct tool_effect *effect = arena_alloc(arena, sizeof(*effect));

			effect->name = node->key;
			effect->words = words;
			effect->next = table_put(&tools->effects, STR_KEY(program), effect);
		}
	}
	return 0;
}

int tools_read(struct tools *tools, struct arena *arena, const struct yaml *document,
	       struct error *err)
{
	static const char *const keys[] = { "tools", "effects", NULL };

	if (yaml_check_keys(document, keys, err))
		return -EINVAL;
	YAML_EACH(section, document)
		if (section->type != YAML_MAP)
			return yaml_error(section, err, "\"%s\" is a map of names", section->key);
	YAML_EACH(node, yaml_get(document, "tools")) {
		struct strlist names = words_split(arena, node->key, " ");

		STRLIST_EACH(name, names) {
			struct tool *tool = table_get(&tools->programs, STR_KEY(name));

			if (!tool) {
				tool = arena_alloc(arena, sizeof(*tool));
				tool->name = name;
				table_put(&tools->programs, STR_KEY(name), tool);
			}
			if (tool_read(tool, arena, node, err))
				return -EINVAL;
		}
	}
	YAML_EACH(node, yaml_get(document, "effects"))
		if (effect_read(tools, arena, node, err))
			return -EINVAL;
	return 0;
}

void tools_free(struct tools *tools)
{
	table_free(&tools->programs, NULL);
	table_free(&tools->effects, NULL);
}

static bool tool_may_launch(const struct tool *tool)
{
	for (const struct tool *verb = tool->verbs; verb; verb = verb->next)
		if (tool_may_launch(verb))
			return true;
	return tool->launch;
}

bool tools_may_act(const struct tools *tools, const char *name)
{
	const struct tool *tool = name ? table_get(&tools->programs, STR_KEY(name)) : NULL;

	return (tool && tool_may_launch(tool)) ||
	       (name && table_get(&tools->effects, STR_KEY(name)));
}

const char *tools_name(const struct tools *tools, const char *path, struct arena *arena)
{
	static const char *const endings[] = { "",    "-cli.js", ".js",	  ".cjs", ".mjs",
					       ".py", ".rb",	 ".phar", ".exe" };
	const char *name = path_basename(path);
	size_t whole = strcspn(name, "@");

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		size_t ending = strlen(endings[i]), len = whole - ending;

		if (whole > ending && (!ending || name[len] == *endings[i]) &&
		    !strncmp(name + len, endings[i], ending) &&
		    (table_get(&tools->programs, name, len) ||
		     table_get(&tools->effects, name, len)))
			return arena_strndup(arena, name, len);
	}
	return NULL;
}
