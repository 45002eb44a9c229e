#include "rules/sigma/needs.h"

/* A longer literal is no rarer to speak of, so that the smaller clause wins from here on. */
#define TELLING_LENGTH 12

struct query {
	struct arena *arena;
	enum view view;
	field_set fields;
};

static bool more_telling(const struct clause *a, const struct clause *b)
{
	size_t a_length = MIN(a->shortest, TELLING_LENGTH);
	size_t b_length = MIN(b->shortest, TELLING_LENGTH);

	return a_length != b_length ? a_length > b_length : a->count < b->count;
}

static void add_clause(struct needs *needs, struct clause clause)
{
	size_t at = needs->count;

	for (; at && more_telling(&clause, &needs->clauses[at - 1]); at--)
		if (at < CLAUSES_MAX)
			needs->clauses[at] = needs->clauses[at - 1];
	if (at < CLAUSES_MAX)
		needs->clauses[at] = clause;
	needs->count = MIN(needs->count + 1, CLAUSES_MAX);
}

void needs_add(struct needs *needs, const struct needs *more)
{
	for (size_t i = 0; i < more->count; i++)
		add_clause(needs, more->clauses[i]);
}

void needs_add_literal(struct arena *arena, struct needs *needs, enum sigma_field field,
		       const struct buf *text)
{
	/* An anchor alone is in every value. */
	if (!text->len || (text->len == 1 && !text->data[0]))
		return;

	struct literal *literal = arena_alloc(arena, sizeof(*literal) + text->len);

	*literal = (struct literal){ field, memcpy(literal + 1, text->data, text->len), text->len };
	add_clause(needs, (struct clause){ literal, 1, text->len });
}

static const struct clause *clause_at(const struct needs *needs, size_t rank)
{
	/* Once a choice cannot be met, it adds nothing at any rank. */
	return &needs->clauses[needs->clauses[0].count ? MIN(rank, needs->count - 1) : 0];
}

static struct clause merge(struct arena *arena, const struct needs *choices, size_t count,
			   size_t rank)
{
	struct clause merged = { .shortest = SIZE_MAX };
	struct literal *literals;
	size_t total = 0;

	for (size_t i = 0; i < count; i++)
		total += clause_at(&choices[i], rank)->count;
	merged.literals = literals = arena_alloc(arena, total * sizeof(*literals));
	for (size_t i = 0; i < count; i++) {
		const struct clause *clause = clause_at(&choices[i], rank);

		for (size_t j = 0; j < clause->count; j++)
			literals[merged.count++] = clause->literals[j];
		merged.shortest = MIN(merged.shortest, clause->shortest);
	}
	return merged;
}

/* Whichever choice holds meets all its clauses, so one clause from each makes a clause. */
struct needs needs_any(struct arena *arena, const struct needs *choices, size_t count)
{
	struct needs needs = { 0 };
	size_t ranks = 1;

	if (count == 1)
		return choices[0];
	for (size_t i = 0; i < count; i++) {
		if (!choices[i].count)
			return needs;
		ranks = MAX(ranks, choices[i].count);
	}
	for (size_t rank = 0; rank < ranks; rank++)
		add_clause(&needs, merge(arena, choices, count, rank));
	return needs;
}

static struct needs of_wildcard(struct arena *arena, const struct expr *leaf)
{
	AUTO(buf_free) struct buf run = { 0 };
	struct needs needs = { 0 };

	buf_add_char(&run, '\0');
	for (size_t i = 0; i < leaf->wildcard.len; i++) {
		if (leaf->wildcard.tokens[i] < TOKEN_ANY) {
			buf_add_char(&run, (char)leaf->wildcard.tokens[i]);
			continue;
		}
		needs_add_literal(arena, &needs, leaf->field.id, &run);
		buf_truncate(&run, 0);
	}
	buf_add_char(&run, '\0');
	needs_add_literal(arena, &needs, leaf->field.id, &run);
	return needs;
}

static struct needs of_leaf(const struct query *query, const struct expr *leaf, bool negated)
{
	struct needs needs = { 0 };

	if (expr_constant(leaf, query->view) == truth_of(negated))
		add_clause(&needs, (struct clause){ .shortest = SIZE_MAX });
	else if (negated || !(query->fields & FIELD(leaf->field.id)))
		return needs;
	else if (leaf->type == EXPR_WILDCARD)
		return of_wildcard(query->arena, leaf);
	else if (leaf->type == EXPR_REGEX)
		return needs_of_regex(query->arena, leaf);
	return needs;
}

static struct needs of_expr(const struct query *query, const struct expr *expr, bool negated)
{
	if (expr->type == EXPR_NOT)
		return of_expr(query, expr->children[0], !negated);
	if (expr->type != EXPR_AND && expr->type != EXPR_OR)
		return of_leaf(query, expr, negated);

	AUTO(free) struct needs *parts = xalloc((expr->count + 1) * sizeof(*parts));
	struct needs all = { 0 };

	for (size_t i = 0; i < expr->count; i++)
		parts[i] = of_expr(query, expr->children[i], negated);
	if ((expr->type == EXPR_OR) != negated)
		return needs_any(query->arena, parts, expr->count);
	for (size_t i = 0; i < expr->count; i++)
		needs_add(&all, &parts[i]);
	return all;
}

struct needs needs_of(struct arena *arena, const struct expr *expr, enum view view,
		      field_set fields)
{
	return of_expr(&(struct query){ arena, view, fields }, expr, false);
}

size_t needs_length(const struct expr *expr, enum sigma_field field)
{
	if (expr->type == EXPR_REGEX && expr->field.id == field)
		return regex_shortest(expr->regex);
	if (expr->type != EXPR_AND && expr->type != EXPR_OR)
		return 0;

	size_t length = expr->type == EXPR_OR ? SIZE_MAX : 0;

	for (size_t i = 0; i < expr->count; i++) {
		size_t own = needs_length(expr->children[i], field);

		length = expr->type == EXPR_OR ? MIN(length, own) : MAX(length, own);
	}
	return length;
}

/* Paths differ most at their ends, unless only the start is known. */
struct literal literal_shorten(struct literal literal, size_t max)
{
	if (literal.len <= max)
		return literal;
	if (literal.bytes[0] || !literal.bytes[literal.len - 1])
		literal.bytes += literal.len - max;
	literal.len = max;
	return literal;
}
