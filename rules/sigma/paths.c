/*
 * The kernel's path filter. A rule is reduced to literals of which a path must contain one; else
 * to prefixes under which it cannot match; else its whole class is asked about.
 *
 * Literals ignore case and may share symbols, which only asks more. Prefixes let a call pass, so
 * they are exact: their trie has states of its own, each shadowing a state of the literals.
 */
#include "common/record/path_filter.h"
#include "rules/sigma/automaton.h"
#include "rules/sigma/needs.h"
#include "rules/sigma/set.h"

#define PREFIX_SYMBOLS_MAX 44
#define PREFIX_STATES_MAX (PATH_FILTER_STATES / 2)
#define PREFIXES_MAX 256
#define LITERAL_BYTES_MAX 64

/* A path is under one if, with its NUL, it starts with those bytes. */
struct prefixes {
	struct span items[PREFIXES_MAX];
	size_t count;
};

struct ask {
	struct literal literal;
	uint8_t classes;
};

struct sigma_paths {
	struct arena arena;
	const char *workspace; /* with a final slash, or NULL */
	bool *added; /* by rule */
	struct ask *asks;
	size_t ask_count;
	unsigned int unless;
	struct prefixes pass[CLASS_COUNT];
};

struct sigma_paths *sigma_paths_new(const struct sigma_set *set, const char *workspace)
{
	struct sigma_paths *paths = xalloc(sizeof(*paths));

	paths->added = arena_alloc(&paths->arena, set->rule_count + 1);
	if (workspace_effective(workspace))
		paths->workspace = arena_printf(&paths->arena, "%s%s", workspace,
						workspace[strlen(workspace) - 1] == '/' ? "" : "/");
	return paths;
}

static bool span_starts(struct span text, struct span start)
{
	return text.len >= start.len && !memcmp(text.text, start.text, start.len);
}

static void prefixes_add(struct prefixes *set, struct span prefix)
{
	for (size_t i = 0; i < set->count; i++)
		if (span_starts(prefix, set->items[i]))
			return;
	if (set->count < PREFIXES_MAX)
		set->items[set->count++] = prefix;
}

static void prefixes_intersect(struct prefixes *set, const struct prefixes *other)
{
	AUTO(free) struct prefixes *both = xalloc(sizeof(*both));

	for (size_t i = 0; i < set->count; i++) {
		for (size_t j = 0; j < other->count; j++) {
			if (span_starts(set->items[i], other->items[j]))
				prefixes_add(both, set->items[i]);
			else if (span_starts(other->items[j], set->items[i]))
				prefixes_add(both, other->items[j]);
		}
	}
	*set = *both;
}

static void ask_unless(struct sigma_paths *paths, enum gate_class which,
		       const struct prefixes *pass)
{
	if (paths->unless & BIT(which))
		prefixes_intersect(&paths->pass[which], pass);
	else
		paths->pass[which] = *pass;
	paths->unless |= BIT(which);
}

void sigma_paths_ask_unless(struct sigma_paths *paths, unsigned int classes, struct strlist globs)
{
	struct prefixes pass = { 0 };

	STRLIST_EACH(glob, globs) {
		size_t len = strcspn(glob, "*?");

		if (!glob[len] || streq(glob + len, "**"))
			prefixes_add(&pass, (struct span){ arena_strdup(&paths->arena, glob),
							   len + !glob[len] });
	}
	for (enum gate_class which = 0; which < CLASS_COUNT; which++)
		if (classes & BIT(which))
			ask_unless(paths, which, &pass);
}

/* The prefix of paths that the pattern is sure to match. */
static void add_matching_prefix(struct sigma_paths *paths, struct wildcard pattern,
				struct prefixes *out)
{
	char *text = arena_alloc(&paths->arena, pattern.len + 1);
	size_t len = 0;

	for (; len < pattern.len && pattern.tokens[len] && pattern.tokens[len] < TOKEN_ANY; len++)
		text[len] = (char)pattern.tokens[len];
	for (size_t i = len; i < pattern.len; i++)
		if (pattern.tokens[i] != TOKEN_ANY)
			return;
	prefixes_add(out, (struct span){ text, len + (len == pattern.len) });
}

static void leaf_prefixes(struct sigma_paths *paths, const struct expr *leaf, enum view view,
			  bool value, struct prefixes *out)
{
	if (expr_constant(leaf, view) == truth_of(value))
		prefixes_add(out, (struct span){ "", 0 });
	if (leaf->type != EXPR_WILDCARD)
		return;
	if (leaf->field.id == SF_TARGET && value)
		add_matching_prefix(paths, leaf->wildcard, out);
	if (leaf->field.id == SF_IN_WORKSPACE && paths->workspace &&
	    wildcard_match(leaf->wildcard, leaf->cased, (struct span){ "true", 4 }) == value)
		prefixes_add(out, (struct span){ paths->workspace, strlen(paths->workspace) });
}

/* Adds prefixes of TargetFilename under which the expression is sure to have this value. */
static void expr_prefixes(struct sigma_paths *paths, const struct expr *expr, enum view view,
			  bool value, struct prefixes *out)
{
	if (expr->type == EXPR_NOT) {
		expr_prefixes(paths, expr->children[0], view, !value, out);
	} else if (expr->type != EXPR_AND && expr->type != EXPR_OR) {
		leaf_prefixes(paths, expr, view, value, out);
	} else if ((expr->type == EXPR_OR) == value) {
		for (size_t i = 0; i < expr->count; i++)
			expr_prefixes(paths, expr->children[i], view, value, out);
	} else {
		AUTO(free) struct prefixes *all = xalloc(sizeof(*all));
		AUTO(free) struct prefixes *one = xalloc(sizeof(*one));

		prefixes_add(all, (struct span){ "", 0 });
		for (size_t i = 0; i < expr->count && all->count; i++) {
			one->count = 0;
			expr_prefixes(paths, expr->children[i], view, value, one);
			prefixes_intersect(all, one);
		}
		for (size_t i = 0; i < all->count; i++)
			prefixes_add(out, all->items[i]);
	}
}

static void add_view(struct sigma_paths *paths, const struct expr *expr, enum view view)
{
	enum gate_class which = view == VIEW_READ   ? CLASS_READ :
				view == VIEW_DELETE ? CLASS_DELETE :
						      CLASS_WRITE;
	struct needs needs =
		needs_of(&paths->arena, expr, view,
			 FIELD(SF_TARGET) | (view == VIEW_RENAME ? FIELD(SF_SOURCE) : 0));
	struct prefixes pass = { 0 };

	/* Two bytes may be no more than the slash that every path starts with. */
	if (!needs.count || needs.clauses[0].shortest <= 2) {
		expr_prefixes(paths, expr, view, false, &pass);
		if (pass.count || !needs.count) {
			ask_unless(paths, which, &pass);
			return;
		}
	}
	for (size_t i = 0; i < needs.clauses[0].count; i++) {
		struct literal literal = needs.clauses[0].literals[i];

		*ARRAY_PUSH(paths->asks, paths->ask_count) = (struct ask){
			literal, (uint8_t)BIT(literal.field == SF_SOURCE ? CLASS_DELETE : which)
		};
	}
}

void sigma_paths_add_rule(struct sigma_paths *paths, const struct sigma_rule *rule)
{
	const struct correlation *correlation = rule_of(rule)->correlation;

	if (paths->added[rule->index])
		return;
	paths->added[rule->index] = true;
	for (size_t i = 0; correlation && i < correlation->member_count; i++) {
		const struct sigma_rule *member = &correlation->members[i].rule->meta;

		if (correlation->members[i].completes && !member->reads_result)
			sigma_paths_add_rule(paths, member);
	}
	for (enum view view = 0; !correlation && view < VIEW_COUNT; view++)
		if (rule_of(rule)->views & VIEWS_FILE & BIT(view))
			add_view(paths, rule_of(rule)->expr, view);
}

/* Marks the prefix's bytes as exact, if there is room for them and for its states. */
static bool admit_prefix(struct span prefix, bool exact[256], size_t *states)
{
	bool wanted[256];
	size_t count = 0;

	memcpy(wanted, exact, sizeof(wanted));
	for (size_t i = 0; i < prefix.len; i++)
		wanted[(uint8_t)prefix.text[i]] = true;
	for (size_t byte = 0; byte < 256; byte++)
		count += wanted[byte];
	if (count > PREFIX_SYMBOLS_MAX || *states + prefix.len > PREFIX_STATES_MAX)
		return false;
	memcpy(exact, wanted, sizeof(wanted));
	*states += prefix.len;
	return true;
}

/* Drops the prefixes that do not fit; returns at least as many states as the trie will have. */
static size_t admit_prefixes(struct sigma_paths *paths, bool exact[256])
{
	size_t states = 2;

	exact[0] = true;
	for (struct prefixes *pass = paths->pass; pass < paths->pass + CLASS_COUNT; pass++) {
		size_t kept = 0;

		for (size_t i = 0; i < pass->count; i++)
			if (admit_prefix(pass->items[i], exact, &states))
				pass->items[kept++] = pass->items[i];
		pass->count = kept;
	}
	return states;
}

/* Each exact byte gets a symbol; the other bytes of the literals share what is left. */
static void choose_symbols(const struct sigma_paths *paths, const bool exact[256],
			   uint8_t of_filter[256], uint8_t of_literals[256])
{
	uint8_t first_shared = 1, *shared = of_literals;
	size_t used = 0;

	for (size_t byte = 0; byte < 256; byte++)
		of_filter[byte] = exact[byte] ? first_shared++ : 0;
	for (size_t i = 0; i < paths->ask_count; i++) {
		const struct literal *literal = &paths->asks[i].literal;

		for (size_t j = 0; j < literal->len; j++)
			if (!shared[fold(literal->bytes[j])])
				shared[fold(literal->bytes[j])] =
					(uint8_t)(1 +
						  used++ % (PATH_FILTER_SYMBOLS - first_shared));
	}
	for (size_t byte = 0; byte < 256; byte++) {
		shared[byte] = shared[fold((uint8_t)byte)];
		if (!exact[byte] && shared[byte])
			of_filter[byte] = (uint8_t)(first_shared + shared[byte] - 1);
	}
}

static bool add_literals(const struct sigma_paths *paths, struct automaton *literals,
			 size_t max_len, size_t max_states, uint8_t *ask)
{
	memset(ask, 0, max_states);
	automaton_begin(literals);
	for (size_t i = 0; i < paths->ask_count; i++) {
		struct literal word = literal_shorten(paths->asks[i].literal, max_len);
		int state = automaton_add(literals, word.bytes, word.len, max_states);

		if (state < 0) {
			automaton_free(literals);
			return false;
		}
		ask[state] |= paths->asks[i].classes;
	}
	return true;
}

/* Writes the literals' automaton from state base on. */
static void write_literals(const struct sigma_paths *paths, struct automaton *literals, size_t base,
			   struct path_filter *filter)
{
	uint8_t own[PATH_FILTER_STATES];
	size_t max_len = LITERAL_BYTES_MAX;

	/* Words of one symbol always fit. */
	while (!add_literals(paths, literals, max_len, PATH_FILTER_STATES - base, own))
		max_len = max_len * 3 / 4;
	automaton_finish(literals);
	for (size_t state = 0; state < literals->states; state++) {
		for (size_t word = literals->word[state]; word; word = literals->shorter[word])
			filter->ask[base + state] |= own[word];
		for (size_t byte = 0; byte < 256; byte++)
			filter->next[base + state][filter->symbol[byte]] =
				(uint16_t)(base + automaton_step(literals, state, (uint8_t)byte));
	}
}

static void shadow(struct path_filter *filter, size_t state, size_t of)
{
	memcpy(filter->next[state], filter->next[of], sizeof(filter->next[0]));
	filter->ask[state] = filter->ask[of];
}

/* The trie takes the states below base, so a transition to one of the others leaves it. */
static void write_prefixes(const struct sigma_paths *paths, size_t base, struct path_filter *filter)
{
	size_t used = 1;

	shadow(filter, 0, base);
	for (enum gate_class which = 0; which < CLASS_COUNT; which++) {
		for (size_t i = 0; i < paths->pass[which].count; i++) {
			struct span prefix = paths->pass[which].items[i];
			size_t state = 0;

			for (size_t j = 0; j <= prefix.len; j++) {
				uint8_t byte = j ? (uint8_t)prefix.text[j - 1] : 0;
				uint16_t *next = &filter->next[state][filter->symbol[byte]];

				if (*next >= base) {
					shadow(filter, used, *next);
					*next = (uint16_t)used++;
				}
				state = *next;
			}
			filter->pass[state] |= (uint8_t)BIT(which);
		}
	}
}

void sigma_paths_finish(struct sigma_paths *paths, struct path_filter *filter)
{
	struct automaton literals = { 0 };
	bool exact[256] = { 0 };
	size_t base = admit_prefixes(paths, exact);

	memset(filter, 0, sizeof(*filter));
	filter->unless = (uint8_t)paths->unless;
	choose_symbols(paths, exact, filter->symbol, literals.symbol);
	write_literals(paths, &literals, base, filter);
	write_prefixes(paths, base, filter);
	automaton_free(&literals);
	arena_free(&paths->arena);
	free(paths->asks);
	free(paths);
}
