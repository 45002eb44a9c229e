/*
 * The text that an event must contain for an expression to hold, worked out from the expression
 * alone. Both the prefilter and the kernel's path filter rest on it, so it may claim too little
 * but never too much.
 */
#pragma once

#include "rules/sigma/expr.h"

#define CLAUSES_MAX 4

/* Found, ignoring ASCII case, in a value of the field that has a NUL put before and after it. */
struct literal {
	enum sigma_field field;
	const uint8_t *bytes;
	size_t len;
};

/* At least one of the literals is there. An empty clause cannot be met. */
struct clause {
	const struct literal *literals;
	size_t count;
	size_t shortest;
};

/* Every clause is met. The most telling comes first; with none, any event may match. */
struct needs {
	struct clause clauses[CLAUSES_MAX];
	size_t count;
};

/* Speaks only of the fields in the mask. The result lives in the arena. */
struct needs needs_of(struct arena *arena, const struct expr *expr, enum view view,
		      field_set fields);
/* How many bytes the field must have at least, as far as regular expressions say so. */
size_t needs_length(const struct expr *expr, enum sigma_field field);
/* A part of the literal that is at most max bytes long. */
struct literal literal_shorten(struct literal literal, size_t max);

/* What needs_of() is made of. */
void needs_add_literal(struct arena *arena, struct needs *needs, enum sigma_field field,
		       const struct buf *text);
void needs_add(struct needs *needs, const struct needs *more);
struct needs needs_any(struct arena *arena, const struct needs *choices, size_t count);
struct needs needs_of_regex(struct arena *arena, const struct expr *leaf);
