/*
 * The path filter. A rule is reduced to literals of which a path must contain one; else to a length
 * that a path must have; else to prefixes under which it cannot match; else the operation is always
 * asked about.
 */
#include "rules/sigma/paths.h"

#include <stdio.h>
#include <sys/stat.h>

#include "rules/sigma/audit.h"
#include "rules/sigma/set.h"

#define LONG_PATH_MIN 64 /* bytes; too many paths are longer than a lower limit */

/* Every call of a view is one of these. */
static const struct operation {
	enum view view;
	const char *name;
} operations[FILE_OPERATIONS] = {
	[FILE_READ] = { VIEW_READ, "open for reading" },
	[FILE_WRITE] = { VIEW_WRITE, "open for writing" },
	[FILE_DELETE] = { VIEW_DELETE, "delete" },
	[FILE_RENAME] = { VIEW_RENAME, "rename" },
	[FILE_PLAIN_CHANGE] = { VIEW_CHANGE, "chmod, link and truncation" },
	[FILE_SPECIAL_CHANGE] = { VIEW_CHANGE, NULL }, /* too rare to mention */
};

struct sigma_paths *sigma_paths_new(const struct sigma_set *set, const char *workspace,
				    bool has_baseline)
{
	struct sigma_paths *paths = xalloc(sizeof(*paths));

	paths->has_baseline = has_baseline;
	paths->long_bytes = UINT16_MAX;
	paths->added = arena_alloc(&paths->arena, (set->rule_count + 1) * sizeof(*paths->added));
	if (workspace_effective(workspace))
		paths->workspace = arena_printf(&paths->arena, "%s%s", workspace,
						workspace[strlen(workspace) - 1] == '/' ? "" : "/");
	return paths;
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

static void ask_unless(struct sigma_paths *paths, unsigned int mask, const struct prefixes *pass)
{
	for (int which = 0; which < FILTER_BITS; which++) {
		if (mask & paths->unless & BIT(which))
			prefixes_intersect(&paths->pass[which], pass);
		else if (mask & BIT(which))
			paths->pass[which] = *pass;
	}
	paths->unless |= mask;
}

void sigma_paths_ask_unless(struct sigma_paths *paths, unsigned int bits, struct strlist globs)
{
	struct prefixes pass = { 0 };

	STRLIST_EACH(glob, globs) {
		size_t len = strcspn(glob, "*?");

		if (!glob[len] || streq(glob + len, "**"))
			prefixes_add(&pass, (struct span){ arena_strdup(&paths->arena, glob),
							   len + !glob[len] });
	}
	ask_unless(paths, bits, &pass);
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

/* Whether a test of Change, Mode or auditd's SYSCALL can hold for a plain change. */
static bool holds_for_plain_change(const struct expr *leaf)
{
	static const char changes[] = "chmod\0truncate\0link\0symlink";
	char modes[ACCESSPERMS + 1][sizeof("0777")];

	if (leaf->field.id == SF_CHANGE)
		return expr_may_pass(leaf, (struct strlist){ changes, sizeof(changes) });
	if (leaf->field.id == SF_AUDIT_CALL) {
		STRLIST_EACH(change, ((struct strlist){ changes, sizeof(changes) }))
			if (expr_may_pass(leaf, audit_calls(VIEW_CHANGE, change)))
				return true;
		return false;
	}
	for (unsigned int mode = 0; mode <= ACCESSPERMS; mode++)
		snprintf(modes[mode], sizeof(modes[0]), "%04o", mode);
	return expr_may_pass(leaf, (struct strlist){ modes[0], sizeof(modes) });
}

/* A test that the path starts with the workspace's, which the workspace itself passes too. */
static const struct expr *starts_with_workspace(struct sigma_paths *paths)
{
	struct expr *leaf =
		expr_leaf(&paths->arena, EXPR_WILDCARD, (struct field_ref){ .id = SF_TARGET });
	size_t len = strlen(paths->workspace);
	uint16_t *tokens = arena_alloc(&paths->arena, len * sizeof(*tokens));

	for (size_t i = 0; i < len; i++)
		tokens[i] = (uint8_t)paths->workspace[i];
	tokens[len - 1] = TOKEN_ANY; /* in place of the final slash */
	leaf->wildcard = (struct wildcard){ tokens, len };
	return leaf;
}

/* An expression that says the same of this operation, with what is known of it spelt out. */
static const struct expr *expr_for(struct sigma_paths *paths, const struct expr *expr,
				   enum file_operation operation)
{
	struct arena *arena = &paths->arena;
	field_set known = paths->workspace ? FIELD(SF_IN_WORKSPACE) : 0;

	if (!paths->has_baseline)
		known |= FIELD(SF_NOVEL);
	if (operation == FILE_PLAIN_CHANGE)
		known |= FIELD(SF_CHANGE) | FIELD(SF_MODE) | FIELD(SF_AUDIT_CALL);
	if (!(expr_reads(expr) & known) || expr->type == EXPR_FIELD)
		return expr;
	if (expr->type == EXPR_NOT)
		return expr_not(arena, expr_for(paths, expr->children[0], operation));
	if (expr->type == EXPR_AND || expr->type == EXPR_OR) {
		AUTO(free) const struct expr **children = xalloc(expr->count * sizeof(void *));

		for (size_t i = 0; i < expr->count; i++)
			children[i] = expr_for(paths, expr->children[i], operation);
		return expr_join(arena, expr->type, children, expr->count);
	}
	if (expr->field.id == SF_IN_WORKSPACE) {
		if (expr_may_pass(expr, (struct strlist){ "false", sizeof("false") }))
			return expr;
		return expr_join(arena, EXPR_AND,
				 (const struct expr *[]){ expr, starts_with_workspace(paths) }, 2);
	}
	if (expr->field.id != SF_NOVEL && holds_for_plain_change(expr))
		return expr;
	/* A test for none of the views never holds. */
	return expr_leaf(arena, EXPR_VIEW, (struct field_ref){ 0 });
}

static void add_literal(struct sigma_paths *paths, struct literal literal, unsigned int bits)
{
	*ARRAY_PUSH(paths->asks, paths->ask_count) = (struct ask){ literal, (uint16_t)bits };
}

static void add_operation(struct sigma_paths *paths, const struct expr *whole,
			  enum file_operation operation, struct added bits)
{
	const struct expr *expr = expr_for(paths, whole, operation);
	enum view view = operations[operation].view;
	struct needs needs =
		needs_of(&paths->arena, expr, view,
			 FIELD(SF_TARGET) | (view == VIEW_RENAME ? FIELD(SF_SOURCE) : 0));
	struct prefixes pass = { 0 };

	/* Two bytes may be no more than the slash that every path starts with. */
	if (!needs.count || needs.clauses[0].shortest <= 2) {
		size_t length = needs_length(expr, SF_TARGET);

		bits.where_named = 0;
		if (length >= LONG_PATH_MIN) {
			paths->if_long |= bits.everywhere;
			paths->long_bytes = MIN(paths->long_bytes, length);
			/* A path that holds a URL may grow when it is redacted. */
			sigma_paths_add_text(paths, STR_KEY(":/"), bits.everywhere);
			return;
		}
		expr_prefixes(paths, expr, view, false, &pass);
		if (pass.count || !needs.count) {
			ask_unless(paths, bits.everywhere, &pass);
			return;
		}
	}
	for (size_t i = 0; i < needs.clauses[0].count; i++)
		add_literal(paths, needs.clauses[0].literals[i],
			    bits.everywhere | bits.where_named);
}

void sigma_paths_add_rule(struct sigma_paths *paths, const struct sigma_rule *rule,
			  unsigned int everywhere, unsigned int where_named)
{
	const unsigned int holds = filter_bits_of_classes(FILTER_HOLDS, ~0U);
	const struct correlation *correlation = rule_of(rule)->correlation;
	struct added *added = &paths->added[rule->index];

	/* A call's result is not known while it waits. */
	everywhere &= ~added->everywhere & (rule->reads_result ? ~holds : ~0U);
	where_named &= ~added->where_named & (rule->reads_result ? ~holds : ~0U);
	if (!(everywhere | where_named))
		return;
	added->everywhere |= everywhere;
	added->where_named |= where_named;
	for (size_t i = 0; correlation && i < correlation->member_count; i++)
		if (correlation->members[i].completes)
			sigma_paths_add_rule(paths, &correlation->members[i].rule->meta, everywhere,
					     where_named);
	for (enum file_operation which = 0; !correlation && which < FILE_OPERATIONS; which++) {
		unsigned int own =
			FILTER_BIT(FILTER_HOLDS, which) | FILTER_BIT(FILTER_NOTICES, which);

		if (rule_of(rule)->views & BIT(operations[which].view) &&
		    (everywhere | where_named) & own)
			add_operation(paths, rule_of(rule)->expr, which,
				      (struct added){ everywhere & own, where_named & own });
	}
}

void sigma_paths_add_text(struct sigma_paths *paths, const char *text, size_t len,
			  unsigned int bits)
{
	const char *copy = memcpy(arena_alloc(&paths->arena, len), text, len);

	add_literal(paths, (struct literal){ SF_TARGET, (const uint8_t *)copy, len }, bits);
}

void paths_free(struct sigma_paths *paths)
{
	arena_free(&paths->arena);
	free(paths->asks);
	free(paths);
}

const char *sigma_paths_always_asked(const struct sigma_set *set, const struct sigma_rule *rule,
				     enum filter_level level)
{
	/* A sandbox that has a baseline gets no lease. */
	struct sigma_paths *paths = sigma_paths_new(set, "/workspace", level == FILTER_HOLDS);
	const char *name = NULL;

	sigma_paths_add_rule(paths, rule, filter_bits_of_classes(level, ~0U), 0);
	for (enum file_operation which = 0; !name && which < FILE_OPERATIONS; which++)
		if (paths->unless & FILTER_BIT(level, which) &&
		    !paths->pass[level * FILE_OPERATIONS + which].count)
			name = operations[which].name;
	paths_free(paths);
	return name;
}
