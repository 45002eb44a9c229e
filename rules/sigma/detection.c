/* A detection: named selections, and the condition that combines them. */
#include "common/base/text.h"
#include "rules/sigma/expr.h"

#define CONDITION_BYTES_MAX 8192
#define CONDITION_DEPTH_MAX 64
#define DETECTION_WEIGHT_MAX 200000
#define SPACES " \t\r\n"

struct parser {
	struct builder *builder;
	struct table selections;
	const struct yaml *node; /* of the condition */
	const char *rest;
	struct buf word; /* the next one; empty at the end */
};

/* A map is "and" of its items, a list is "or" of its members, and a plain value is a keyword. */
static int selection_build(struct builder *builder, const struct yaml *node,
			   const struct expr **out)
{
	AUTO(free) const struct expr **parts = NULL;
	size_t count = 0;

	if (node->type == YAML_SCALAR)
		return item_build(builder, "", node, out);
	if (!node->count)
		return yaml_error(node, builder->err, "this selection is empty; give it a field");
	YAML_EACH(child, node) {
		const struct expr **part = ARRAY_PUSH(parts, count);
		int status = node->type == YAML_MAP ? item_build(builder, child->key, child, part) :
						      selection_build(builder, child, part);

		if (status)
			return status;
	}
	*out = expr_join(builder->arena, node->type == YAML_MAP ? EXPR_AND : EXPR_OR, parts, count);
	return 0;
}

static void advance(struct parser *parser)
{
	const char *at = parser->rest + strspn(parser->rest, SPACES);
	size_t len = *at == '(' || *at == ')' ? 1 : strcspn(at, SPACES "()");

	buf_truncate(&parser->word, 0);
	buf_add(&parser->word, at, len);
	parser->rest = at + len;
}

static bool next_is(const struct parser *parser, const char *word)
{
	return strcasecmp(buf_str(&parser->word), word) == 0;
}

static bool accept(struct parser *parser, const char *word)
{
	if (!next_is(parser, word))
		return false;
	advance(parser);
	return true;
}

static int expected(const struct parser *parser, const char *what)
{
	if (!parser->word.len)
		return yaml_error(parser->node, parser->builder->err,
				  "the condition ends where %s should follow", what);
	return yaml_error(parser->node, parser->builder->err,
			  "the condition has \"%s\" where %s should stand", parser->word.data,
			  what);
}

static int unknown_selection(const struct parser *parser)
{
	AUTO(free) const char **names = xalloc((parser->selections.count + 1) * sizeof(char *));
	struct error cause;
	size_t count = 0;

	if (!parser->word.len || next_is(parser, ")"))
		return expected(parser, "a selection");
	TABLE_EACH(entry, &parser->selections)
		names[count++] = entry->key;
	word_unknown(&cause, "selection", parser->word.data, names);
	return yaml_error(parser->node, parser->builder->err, "%s", cause.text);
}

/* What follows "1 of" or "all of". */
static int parse_quantified(struct parser *parser, enum expr_type type, const struct expr **out)
{
	const char *glob = next_is(parser, "them") ? "*" : buf_str(&parser->word);
	AUTO(free) const struct expr **chosen = NULL;
	size_t count = 0;

	TABLE_EACH(entry, &parser->selections)
		if (glob_match(glob, entry->key) && (entry->key[0] != '_' || glob[0] == '_'))
			*ARRAY_PUSH(chosen, count) = entry->value;
	if (!count)
		return unknown_selection(parser);
	advance(parser);
	*out = expr_join(parser->builder->arena, type, chosen, count);
	return 0;
}

static bool starts_quantifier(const struct parser *parser)
{
	const char *after = parser->rest + strspn(parser->rest, SPACES);

	return (next_is(parser, "1") || next_is(parser, "any") || next_is(parser, "all")) &&
	       strncasecmp(after, "of", 2) == 0 && strchr(SPACES, after[2]);
}

static int parse_chain(struct parser *parser, enum expr_type type, int depth,
		       const struct expr **out);

static int parse_operand(struct parser *parser, int depth, const struct expr **out)
{
	int status;

	if (depth > CONDITION_DEPTH_MAX)
		return yaml_error(parser->node, parser->builder->err,
				  "the condition nests deeper than the limit of %d",
				  CONDITION_DEPTH_MAX);
	if (accept(parser, "not")) {
		status = parse_operand(parser, depth + 1, out);
		if (!status)
			*out = expr_not(parser->builder->arena, *out);
		return status;
	}
	if (accept(parser, "(")) {
		status = parse_chain(parser, EXPR_OR, depth + 1, out);
		return status || accept(parser, ")") ? status : expected(parser, "\")\"");
	}
	if (starts_quantifier(parser)) {
		enum expr_type type = next_is(parser, "all") ? EXPR_AND : EXPR_OR;

		advance(parser);
		advance(parser);
		return parse_quantified(parser, type, out);
	}
	*out = table_get(&parser->selections, buf_str(&parser->word), parser->word.len);
	if (!*out)
		return unknown_selection(parser);
	advance(parser);
	return 0;
}

/* Operands joined by "and", or such chains joined by "or". */
static int parse_chain(struct parser *parser, enum expr_type type, int depth,
		       const struct expr **out)
{
	AUTO(free) const struct expr **parts = NULL;
	size_t count = 0;

	do {
		const struct expr **part = ARRAY_PUSH(parts, count);
		int status = type == EXPR_OR ? parse_chain(parser, EXPR_AND, depth, part) :
					       parse_operand(parser, depth, part);

		if (status)
			return status;
	} while (accept(parser, type == EXPR_OR ? "or" : "and"));
	*out = expr_join(parser->builder->arena, type, parts, count);
	return 0;
}

static int condition_build(struct parser *parser, const struct yaml *node, const struct expr **out)
{
	AUTO(buf_free) struct buf list = { 0 };
	AUTO(buf_free) struct buf text = { 0 };
	struct error *err = parser->builder->err;
	int status = yaml_strings(node, &list, err);

	if (status)
		return status;
	/* A list of conditions is "or", which binds weakest and so needs no parentheses. */
	STRLIST_EACH(item, strlist_of(&list))
		buf_printf(&text, "%s%s", text.len ? " or " : "", item);
	if (text.len > CONDITION_BYTES_MAX)
		return yaml_error(node, err, "the condition is longer than the limit of %d bytes",
				  CONDITION_BYTES_MAX);
	if (strchr(buf_str(&text), '|'))
		return yaml_error(node, err,
				  "Sigma 2 has no \"|\" in conditions; write a correlation");
	parser->node = node;
	parser->rest = buf_str(&text);
	advance(parser);
	status = parse_chain(parser, EXPR_OR, 0, out);
	if (!status && parser->word.len)
		return expected(parser, "\"and\" or \"or\"");
	if (!status && (*out)->weight > DETECTION_WEIGHT_MAX)
		return yaml_error(node, err, "the condition needs more than the limit of %d tests",
				  DETECTION_WEIGHT_MAX);
	return status;
}

static int selections_build(struct parser *parser, const struct yaml *detection,
			    const char *reserved)
{
	YAML_EACH(node, detection) {
		const struct expr *selection = NULL;

		if (streq(node->key, "condition") || streq(node->key, reserved))
			continue;

		int status = selection_build(parser->builder, node, &selection);

		if (status)
			return status;
		table_put(&parser->selections, STR_KEY(node->key), (void *)selection);
	}
	return 0;
}

int detection_build(struct builder *builder, const struct yaml *detection, const char *reserved,
		    const struct expr **out)
{
	struct parser parser = { .builder = builder };
	const struct yaml *condition;
	int status = document_require(detection, "condition", &condition, builder->err);

	if (!status)
		status = selections_build(&parser, detection, reserved);
	if (!status)
		status = condition_build(&parser, condition, out);
	table_free(&parser.selections, NULL);
	buf_free(&parser.word);
	return status;
}
