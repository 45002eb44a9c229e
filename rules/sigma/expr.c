#include "rules/sigma/expr.h"

#include <math.h>
#include <time.h>

#include "common/base/text.h"
#include "rules/sigma/audit.h"

#define FIELD_PAIRS_MAX 1000000

struct expr *expr_leaf(struct arena *arena, enum expr_type type, struct field_ref field)
{
	struct expr *expr = arena_alloc(arena, sizeof(*expr));

	expr->type = type;
	expr->field = field;
	expr->affirms = FIELD(field.id);
	expr->weight = 1;
	return expr;
}

static const struct expr *branch(struct arena *arena, enum expr_type type,
				 const struct expr *const *children, size_t count)
{
	struct expr *expr = expr_leaf(arena, type, (struct field_ref){ 0 });

	expr->children = arena_alloc(arena, count * sizeof(struct expr *));
	expr->count = count;
	for (size_t i = 0; i < count; i++) {
		expr->children[i] = children[i];
		expr->affirms |= type == EXPR_NOT ? children[i]->denies : children[i]->affirms;
		expr->denies |= type == EXPR_NOT ? children[i]->affirms : children[i]->denies;
		expr->weight += children[i]->weight;
	}
	return expr;
}

const struct expr *expr_not(struct arena *arena, const struct expr *child)
{
	return branch(arena, EXPR_NOT, &child, 1);
}

const struct expr *expr_join(struct arena *arena, enum expr_type type,
			     const struct expr *const *children, size_t count)
{
	return count == 1 ? children[0] : branch(arena, type, children, count);
}

field_set expr_reads(const struct expr *expr)
{
	return expr->affirms | expr->denies;
}

bool number_parse(const char *text, double *number)
{
	char *end;

	*number = strtod(text, &end);
	return end != text && !*end && isfinite(*number);
}

bool number_compare(double left, enum comparison comparison, double right)
{
	switch (comparison) {
	case COMPARE_EQ:
		return left == right;
	case COMPARE_NEQ:
		return left != right;
	case COMPARE_LT:
		return left < right;
	case COMPARE_LTE:
		return left <= right;
	case COMPARE_GT:
		return left > right;
	default:
		return left >= right;
	}
}

static bool time_part_parse(const char *text, enum time_part part, double *number)
{
	static const char *const formats[] = {
		[TIME_MINUTE] = "%M", [TIME_HOUR] = "%H",  [TIME_DAY] = "%d",
		[TIME_WEEK] = "%V",   [TIME_MONTH] = "%m", [TIME_YEAR] = "%Y",
	};
	char digits[16];
	struct tm parts;
	int64_t ns;

	if (time_parse(text, &ns))
		return false;

	time_t seconds = ns / NS_PER_SEC;

	return gmtime_r(&seconds, &parts) &&
	       strftime(digits, sizeof(digits), formats[part], &parts) &&
	       number_parse(digits, number);
}

static bool number_test(const struct expr *expr, const char *text)
{
	double number;
	bool parsed = expr->time_part ? time_part_parse(text, expr->time_part, &number) :
					number_parse(text, &number);

	return parsed && number_compare(number, expr->comparison, expr->number);
}

static enum truth value_test(const struct expr *expr, struct span value)
{
	switch (expr->type) {
	case EXPR_WILDCARD:
		return truth_of(wildcard_match(expr->wildcard, expr->cased, value));
	case EXPR_REGEX:
		return regex_match(expr->regex, value);
	case EXPR_NETWORK:
		return truth_of(network_contains(&expr->network, value.text));
	case EXPR_NUMBER:
		return truth_of(number_test(expr, value.text));
	default:
		return TRUTH_YES;
	}
}

static bool span_has(const struct expr *expr, struct span value, struct span part)
{
	if (part.len > value.len)
		return false;
	if (expr->open_start && expr->open_end)
		return (expr->cased ? strstr : strcasestr)(value.text, part.text);
	if (!expr->open_start && !expr->open_end && part.len != value.len)
		return false;

	const char *at = value.text + (expr->open_start ? value.len - part.len : 0);

	return !(expr->cased ? strncmp : strncasecmp)(at, part.text, part.len);
}

static enum truth fields_test(const struct expr *expr, struct subject *subject)
{
	struct values values = *subject_values(subject, expr->field);
	struct span only;

	/* Two labels share one slot, so the first is copied before the second is asked for. */
	if (values.count == 1) {
		only = values.items[0];
		values.items = &only;
	}

	const struct values *others = subject_values(subject, expr->other);

	if (values.count * others->count > FIELD_PAIRS_MAX)
		return TRUTH_UNKNOWN;
	for (size_t i = 0; i < values.count; i++)
		for (size_t j = 0; j < others->count; j++)
			if (span_has(expr, values.items[i], others->items[j]))
				return TRUTH_YES;
	return TRUTH_NO;
}

static enum truth field_test(const struct expr *expr, struct subject *subject)
{
	const struct values *values = subject_values(subject, expr->field);
	enum truth best = TRUTH_NO;

	for (size_t i = 0; i < values->count && best != TRUTH_YES; i++) {
		enum truth truth = value_test(expr, values->items[i]);

		best = MAX(best, truth);
	}
	return best;
}

/* One child with the deciding value settles it, even if another's answer is unknown. */
static enum truth children_test(const struct expr *expr, struct subject *subject,
				enum truth deciding)
{
	enum truth result = TRUTH_YES - deciding;

	for (size_t i = 0; i < expr->count; i++) {
		enum truth truth = expr_eval(expr->children[i], subject);

		if (truth == deciding)
			return truth;
		if (truth == TRUTH_UNKNOWN)
			result = truth;
	}
	return result;
}

enum truth expr_eval(const struct expr *expr, struct subject *subject)
{
	switch (expr->type) {
	case EXPR_AND:
		return children_test(expr, subject, TRUTH_NO);
	case EXPR_OR:
		return children_test(expr, subject, TRUTH_YES);
	case EXPR_NOT:
		return TRUTH_YES - expr_eval(expr->children[0], subject);
	case EXPR_VIEW:
		return truth_of(expr->views & BIT(subject->view));
	case EXPR_FIELD:
		return fields_test(expr, subject);
	default:
		return field_test(expr, subject);
	}
}

bool expr_may_pass(const struct expr *leaf, struct strlist texts)
{
	STRLIST_EACH(text, texts)
		if (value_test(leaf, (struct span){ text, strlen(text) }) != TRUTH_NO)
			return true;
	return false;
}

enum truth expr_constant(const struct expr *leaf, enum view view)
{
	if (leaf->type == EXPR_VIEW)
		return truth_of(leaf->views & BIT(view));
	if (!(field_views(leaf->field.id) & BIT(view)))
		return TRUTH_NO;
	if ((leaf->field.id == SF_AUDIT_TYPE && !expr_may_pass(leaf, audit_types(view))) ||
	    (leaf->field.id == SF_AUDIT_CALL && !expr_may_pass(leaf, audit_calls(view, NULL))))
		return TRUTH_NO;
	if (leaf->type == EXPR_FIELD || (leaf->field.id != SF_KIND && leaf->field.id != SF_ACCESS))
		return TRUTH_UNKNOWN;

	struct event event = view_event(view);
	const char *text = leaf->field.id == SF_KIND ? kind_names[event.kind] :
						       access_names[event.file.access];

	return value_test(leaf, (struct span){ text, strlen(text) });
}
