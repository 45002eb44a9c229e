/* A rule's detection as a tree: how it is built from YAML, and how it is evaluated. */
#pragma once

#include "common/base/yaml.h"
#include "rules/sigma/pattern.h"

/* Walks a list, or takes anything else as a list of one. */
#define YAML_EACH_OR_ONE(item, node)                                                             \
	for (const struct yaml *item = (node)->type == YAML_LIST ? (node)->first : (node); item; \
	     item = (node)->type == YAML_LIST ? item->next : NULL)

enum expr_type {
	EXPR_AND,
	EXPR_OR,
	EXPR_NOT,
	EXPR_VIEW,
	/* The rest test a field, and hold if any of its values passes. */
	EXPR_EXISTS,
	EXPR_WILDCARD,
	EXPR_REGEX,
	EXPR_NETWORK,
	EXPR_NUMBER,
	EXPR_FIELD,
};

enum comparison {
	COMPARE_EQ,
	COMPARE_NEQ,
	COMPARE_LT,
	COMPARE_LTE,
	COMPARE_GT,
	COMPARE_GTE
};
enum time_part {
	TIME_NONE,
	TIME_MINUTE,
	TIME_HOUR,
	TIME_DAY,
	TIME_WEEK,
	TIME_MONTH,
	TIME_YEAR
};

/* Subtrees are shared: a condition may name a selection twice, and rules share a filter. */
struct expr {
	enum expr_type type;
	struct field_ref field;
	bool cased;
	/* The fields in the subtree whose tests count towards a match, and those under a "not". */
	field_set affirms, denies;
	size_t weight; /* its nodes, counting shared ones each time */
	union {
		struct {
			const struct expr **children;
			size_t count;
		};
		unsigned int views;
		struct wildcard wildcard;
		struct regex *regex;
		struct network network;
		struct {
			enum comparison comparison;
			enum time_part time_part;
			double number;
		};
		struct {
			struct field_ref other;
			bool open_start, open_end;
		};
	};
};

struct expr *expr_leaf(struct arena *arena, enum expr_type type, struct field_ref field);
const struct expr *expr_not(struct arena *arena, const struct expr *child);
/* type is EXPR_AND or EXPR_OR. The array is copied. */
const struct expr *expr_join(struct arena *arena, enum expr_type type,
			     const struct expr *const *children, size_t count);
field_set expr_reads(const struct expr *expr);
enum truth expr_eval(const struct expr *expr, struct subject *subject);
/* Whether a leaf that compares no two fields can hold for one of these values. */
bool expr_may_pass(const struct expr *leaf, struct strlist texts);
/* What a leaf says of every event of the view; TRUTH_UNKNOWN if that depends on the event. */
enum truth expr_constant(const struct expr *leaf, enum view view);

bool number_parse(const char *text, double *number);
bool number_compare(double left, enum comparison comparison, double right);

/* What building a detection needs. */
struct builder {
	struct arena *arena; /* of the set */
	struct regex_pool *regexes;
	struct buf *warnings;
	unsigned int views;
	const struct yaml *placeholders;
	bool auditd; /* the fields have the names of auditd's records */
	bool unexpanded; /* set when a placeholder has no values */
	struct error *err;
};

PRINTF(3, 4)
void builder_warn(struct builder *builder, const struct yaml *node, const char *fmt, ...);
/* A member that the map must have. If it is missing, one spelt nearly like it is named. */
int document_require(const struct yaml *map, const char *key, const struct yaml **member,
		     struct error *err);
/* Warns if the builder's views never have the field. */
struct field_ref builder_field(struct builder *builder, const struct yaml *node, const char *name);
/* One "Field|modifier: values" item. An empty field name searches for keywords. */
int item_build(struct builder *builder, const char *key, const struct yaml *values,
	       const struct expr **out);
/* Selections and their condition. A member called reserved, which may be NULL, is no selection. */
int detection_build(struct builder *builder, const struct yaml *detection, const char *reserved,
		    const struct expr **out);
