#include "common/record/command_usage.h"

#include <ctype.h>

#include "common/base/text.h"
#include "common/record/command.h"

#define VERB_WORDS_MAX 4
#define CLUSTER_LETTERS_MAX \
	64 /* further on in one word, a letter that comes again is passed over */

/* One option as it was given. */
struct given {
	struct strlist spellings;
	const char *value;
	bool turned_off; /* "--force=false" */
	bool overridden;
};

struct sorting {
	struct arena *arena;
	struct strlist rest;
	/* The program, then each verb so far. The options of all of them apply. */
	const struct tool *levels[VERB_WORDS_MAX + 1];
	size_t level_count;
	bool wants_verb;
	struct given **given;
	size_t given_count;
	struct table latest; /* struct given, by the name that rival options share */
	const char *launched_text;
	struct buf verb, verbs, operands;
};

static const struct tool *deepest(const struct sorting *sorting)
{
	return sorting->levels[sorting->level_count - 1];
}

/* With abbreviated, the one option that starts with the name. */
static const struct tool_option *option_find(const struct sorting *sorting, const char *name,
					     bool abbreviated)
{
	const struct tool_option *found = NULL;

	for (size_t level = sorting->level_count; level--;) {
		for (const struct tool_option *option = sorting->levels[level]->options; option;
		     option = option->next) {
			STRLIST_EACH(spelling, option->spellings) {
				if (streq(spelling, name))
					return option;
				if (!abbreviated || !skip_prefix(spelling, name))
					continue;
				if (found && found != option)
					return NULL;
				found = option;
			}
		}
	}
	return found;
}

static const struct tool_option *option_named(const struct sorting *sorting, const char *name)
{
	const struct tool_option *option = option_find(sorting, name, false);

	if (!option && sorting->levels[0]->abbreviations && name[1] == '-' && name[2])
		option = option_find(sorting, name, true);
	return option;
}

/* The name that an option shares with its other spellings, its negation and its rivals. */
static const char *rivalry_name(const struct sorting *sorting, const struct tool_option *option,
				const char *name)
{
	const char *negated = option ? NULL : skip_prefix(name, "--no-");

	if (negated) {
		name = arena_printf(sorting->arena, "--%s", negated);
		option = option_named(sorting, name);
	}
	if (option)
		name = option->spellings.data;
	for (size_t level = sorting->level_count; level--;)
		for (const struct tool_choice *choice = sorting->levels[level]->choices; choice;
		     choice = choice->next)
			if (strlist_has(choice->options, name))
				return choice->options.data;
	return name;
}

/* option is NULL for one that is not known, and value for one that was not joined to a value. */
static void option_add(struct sorting *sorting, const struct tool_option *option, const char *name,
		       const char *value)
{
	struct given *given = arena_alloc(sorting->arena, sizeof(*given));
	const struct tool_launch *launch = deepest(sorting)->launch;
	bool valued = option && option->valued;

	given->spellings = option ? option->spellings : (struct strlist){ name, strlen(name) + 1 };
	given->value = valued && !value ? words_shift(&sorting->rest) : value;
	given->turned_off = !valued && (streq(value, "false") || streq(value, "none"));
	*ARRAY_PUSH(sorting->given, sorting->given_count) = given;
	STRLIST_EACH(spelling, given->spellings)
		if (launch && strlist_has(launch->options, spelling))
			sorting->launched_text = given->value;
	if (option && option->repeated)
		return;

	const char *shared = rivalry_name(sorting, option, name);
	struct given *earlier = table_put(&sorting->latest, STR_KEY(shared), given);

	if (earlier)
		earlier->overridden = true;
}

static void option_parse(struct sorting *sorting, const char *word)
{
	size_t len = strcspn(word, "=");
	const char *name = arena_strndup(sorting->arena, word, len);
	const char *value = word[len] ? word + len + 1 : NULL;
	const struct tool_option *option = option_named(sorting, name);

	if (option || word[1] == '-' || sorting->levels[0]->single_dash) {
		option_add(sorting, option, name, value);
		return;
	}
	/* For a program that is not described, "-force" may be one option as well as five. */
	if (!sorting->levels[0]->name && len > 2)
		option_add(sorting, NULL, name, value);

	bool seen[UINT8_MAX + 1] = { false };

	for (const char *letter = word + 1; isalnum((unsigned char)*letter); letter++) {
		if (seen[(uint8_t)*letter] && letter - word > CLUSTER_LETTERS_MAX)
			continue;
		seen[(uint8_t)*letter] = true;
		name = arena_strdup(sorting->arena, (char[]){ '-', *letter, '\0' });
		option = option_find(sorting, name, false);
		if (letter[1] == '=' || (letter[1] && option && option->valued)) {
			option_add(sorting, option, name, letter + 1 + (letter[1] == '='));
			return;
		}
		option_add(sorting, option, name, NULL);
	}
}

static void verb_add(struct sorting *sorting, const char *word)
{
	const struct tool *verb = deepest(sorting)->verbs;

	buf_printf(&sorting->verb, "%s%s", sorting->verb.len ? " " : "", word);
	strlist_add(&sorting->verbs, sorting->verb.data);
	while (verb && !glob_match(verb->name, word))
		verb = verb->next;
	if (verb)
		sorting->levels[sorting->level_count++] = verb;
	sorting->wants_verb = verb && verb->has_verbs && sorting->level_count <= VERB_WORDS_MAX;
}

/* Sorts the words, up to the command that the program starts. Returns the last operand before it.
 */
static const char *words_sort(struct sorting *sorting)
{
	const char *word, *place = NULL;
	bool options_ended = false;
	int64_t operands = 0;

	for (struct strlist from_word = sorting->rest; (word = words_shift(&sorting->rest));
	     from_word = sorting->rest) {
		const struct tool_launch *launch = deepest(sorting)->launch;

		if (!options_ended && streq(word, "--")) {
			options_ended = true;
		} else if (!options_ended && word[0] == '-' && word[1]) {
			option_parse(sorting, word);
		} else if (launch && operands == launch->after) {
			/* Launchers such as env and sudo take variables before the command. */
			if (!launch->through_shell && strchr(word, '=') &&
			    word[strcspn(word, "=/")] == '=')
				continue;
			sorting->rest = from_word;
			break;
		} else {
			strlist_add(&sorting->operands, word);
			if (launch && !operands++)
				place = word;
			if (sorting->wants_verb && !launch)
				verb_add(sorting, word);
		}
	}
	return place;
}

static struct strlist options_in_effect(const struct sorting *sorting)
{
	AUTO(buf_free) struct buf list = { 0 };

	for (size_t i = 0; i < sorting->given_count; i++) {
		const struct given *given = sorting->given[i];

		if (given->overridden)
			continue;
		STRLIST_EACH(spelling, given->spellings) {
			if (!given->turned_off)
				strlist_add(&list, spelling);
			if (given->value) {
				buf_printf(&list, "%s=", spelling);
				strlist_add(&list, given->value);
			}
		}
	}
	return strlist_copy(sorting->arena, strlist_of(&list));
}

static struct strlist launched_argv(const struct sorting *sorting, const struct tool_launch *launch)
{
	AUTO(buf_free) struct buf argv = { 0 };

	if (!sorting->launched_text && !launch->through_shell)
		return sorting->rest;
	/* Without a command, the shell reads one from its input. */
	strlist_add(&argv, "sh");
	if (sorting->launched_text || sorting->rest.len) {
		strlist_add(&argv, "-c");
		if (sorting->launched_text)
			buf_printf(&argv, "%s ", sorting->launched_text);
		strlist_join(&argv, sorting->rest, ' ');
		buf_add_char(&argv, '\0');
	}
	return strlist_copy(sorting->arena, strlist_of(&argv));
}

/* choices is "glob|glob". */
static bool choices_match(const char *choices, const char *word)
{
	for (size_t len; *choices; choices += len + (choices[len] == '|')) {
		len = strcspn(choices, "|");

		AUTO(free) char *glob = xstrndup(choices, len);

		if (glob_match(glob, word))
			return true;
	}
	return false;
}

static bool any_matches(const char *choices, struct strlist words)
{
	STRLIST_EACH(word, words)
		if (choices_match(choices, word))
			return true;
	return false;
}

static bool effect_applies(const struct tool_effect *effect, const struct command_usage *usage)
{
	struct strlist operands = usage->operands;
	bool may_skip = false;

	STRLIST_EACH(wanted, effect->words) {
		const char *operand;

		if (streq(wanted, "...")) {
			may_skip = true;
		} else if (*wanted == '-') {
			if (!any_matches(wanted, usage->options))
				return false;
		} else if (*wanted == '!') {
			if (any_matches(wanted + 1,
					wanted[1] == '-' ? usage->options : usage->operands))
				return false;
		} else {
			while ((operand = words_shift(&operands)) &&
			       !choices_match(wanted, operand))
				if (!may_skip)
					return false;
			if (!operand)
				return false;
			may_skip = false;
		}
	}
	return true;
}

/* Of each place, the first source that was given counts. */
static struct strlist places_named(const struct sorting *sorting, const struct command_usage *usage)
{
	AUTO(buf_free) struct buf pairs = { 0 };

	for (size_t level = 0; level < sorting->level_count; level++) {
		for (const struct tool_place *place = sorting->levels[level]->places; place;
		     place = place->next) {
			struct strlist sources = place->words, operands = usage->operands;
			const char *kind = words_shift(&sources), *value = NULL;

			for (size_t verb = 0; verb < level; verb++)
				words_shift(&operands);
			for (const char *source; !value && (source = words_shift(&sources));)
				value = *source == '-' ? strlist_value(usage->options, source) :
							 words_shift(&operands);
			if (value) {
				buf_printf(&pairs, "%s=", kind);
				strlist_add(&pairs, value);
			}
		}
	}
	return strlist_copy(sorting->arena, strlist_of(&pairs));
}

struct command_usage command_usage(const struct tools *tools, const char *name,
				   struct strlist arguments, struct arena *arena)
{
	static const struct tool undescribed;
	const struct tool *tool = name ? table_get(&tools->programs, STR_KEY(name)) : NULL;
	struct sorting sorting = {
		.arena = arena,
		.rest = arguments,
		.levels = { tool ? tool : &undescribed },
		.level_count = 1,
		.wants_verb = true,
	};
	const char *place = words_sort(&sorting);
	const struct tool_launch *launch = deepest(&sorting)->launch;
	struct command_usage usage = {
		.verbs = strlist_copy(arena, strlist_of(&sorting.verbs)),
		.options = options_in_effect(&sorting),
		.operands = strlist_copy(arena, strlist_of(&sorting.operands)),
	};
	AUTO(buf_free) struct buf effects = { 0 };

	if (launch)
		usage.launched = launched_argv(&sorting, launch);
	if (launch && launch->remote)
		usage.remote = place ? place : name;
	for (const struct tool_effect *effect = name ? table_get(&tools->effects, STR_KEY(name)) :
						       NULL;
	     effect; effect = effect->next)
		if (effect_applies(effect, &usage))
			strlist_add(&effects, effect->name);
	usage.effects = strlist_copy(arena, strlist_of(&effects));
	usage.places = places_named(&sorting, &usage);

	free(sorting.given);
	table_free(&sorting.latest, NULL);
	buf_free(&sorting.verb);
	buf_free(&sorting.verbs);
	buf_free(&sorting.operands);
	return usage;
}
