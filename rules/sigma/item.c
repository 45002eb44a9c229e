/* One item of a selection: a field, its modifiers and its values. */
#include <ctype.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/base/text.h"
#include "rules/sigma/expr.h"

#define MODIFIERS_MAX 8
#define VALUE_BYTES_MAX 16384
#define EXPANSIONS_MAX 1024

enum modifier {
	/* Those that rewrite a string, in the order written. */
	MOD_CONTAINS,
	MOD_STARTSWITH,
	MOD_ENDSWITH,
	MOD_WINDASH,
	MOD_BASE64,
	MOD_BASE64OFFSET,
	MOD_UTF16LE,
	MOD_WIDE,
	MOD_UTF16BE,
	MOD_UTF16,
	MOD_EXPAND,
	MOD_CASED,
	MOD_ALL,
	MOD_NEQ,
	MOD_EXISTS,
	MOD_CIDR,
	MOD_FIELDREF,
	MOD_RE,
	MOD_I,
	MOD_IGNORECASE,
	MOD_M,
	MOD_MULTILINE,
	MOD_S,
	MOD_DOTALL,
	/* These two runs follow enum comparison and enum time_part. */
	MOD_LT,
	MOD_LTE,
	MOD_GT,
	MOD_GTE,
	MOD_MINUTE,
	MOD_HOUR,
	MOD_DAY,
	MOD_WEEK,
	MOD_MONTH,
	MOD_YEAR,
};

static const char *const modifier_names[] = {
	"contains",  "startswith", "endswith", "windash", "base64", "base64offset", "utf16le",
	"wide",	     "utf16be",	   "utf16",    "expand",  "cased",  "all",	    "neq",
	"exists",    "cidr",	   "fieldref", "re",	  "i",	    "ignorecase",   "m",
	"multiline", "s",	   "dotall",   "lt",	  "lte",    "gt",	    "gte",
	"minute",    "hour",	   "day",      "week",	  "month",  "year",	    NULL,
};

#define MODS(first, last) (BIT((last) + 1) - BIT(first))
#define MODS_PLACE MODS(MOD_CONTAINS, MOD_ENDSWITH)
#define MODS_COMPARE MODS(MOD_LT, MOD_GTE)
#define MODS_TIME MODS(MOD_MINUTE, MOD_YEAR)

struct item {
	struct builder *builder;
	struct field_ref field;
	bool is_keyword; /* it names no field */
	enum modifier modifiers[MODIFIERS_MAX];
	size_t modifier_count;
	uint64_t has;
	const struct yaml *value; /* the one being built */
	const struct expr *
		*forms; /* its alternatives, once placeholders and encodings are applied */
	size_t form_count;
};

void builder_warn(struct builder *builder, const struct yaml *node, const char *fmt, ...)
{
	char text[sizeof(struct error)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	buf_printf(builder->warnings, "%s:%d: %s", node->file, node->line, text);
	buf_add_char(builder->warnings, '\0');
}

struct field_ref builder_field(struct builder *builder, const struct yaml *node, const char *name)
{
	struct error hint;
	struct field_ref field = field_lookup(name, &hint);

	/* auditd has many fields that no event here has. A rule that needs one is skipped. */
	if (builder->auditd) {
		field = field_lookup_audit(name);
	} else if (field.id == SF_UNKNOWN) {
		const char *nearest = strstr(hint.text, " (did you mean");

		builder_warn(builder, node, "the field \"%s\" is never filled%s", name,
			     nearest ? nearest : "");
	} else if (!(field_views(field.id) & builder->views)) {
		builder_warn(builder, node, "the field \"%s\" is never filled in this category",
			     name);
	}
	field.label = arena_strdup(builder->arena, field.label);
	return field;
}

static int refuse(const struct item *item, const char *cause)
{
	return yaml_error(item->value, item->builder->err, "%s", cause);
}

static struct expr *add_form(struct item *item, enum expr_type type)
{
	struct expr *expr = expr_leaf(item->builder->arena, type, item->field);

	expr->cased = item->has & BIT(MOD_CASED);
	*ARRAY_PUSH(item->forms, item->form_count) = expr;
	return expr;
}

static struct wildcard wildcard_alloc(struct item *item, size_t room)
{
	return (struct wildcard){ arena_alloc(item->builder->arena, room * sizeof(uint16_t)), 0 };
}

static struct wildcard wildcard_parse(struct item *item, const char *text)
{
	struct wildcard out = wildcard_alloc(item, strlen(text));

	for (; *text; text++) {
		uint16_t token = (uint8_t)*text;

		if (token == '\\' && text[1] &&
		    strchr(item->has & BIT(MOD_EXPAND) ? "*?\\%" : "*?\\", text[1]))
			token = (uint8_t) * ++text;
		else if (token == '*' || token == '?')
			token = token == '*' ? TOKEN_ANY : TOKEN_ONE;
		out.tokens[out.len++] = token;
	}
	return out;
}

static struct wildcard open_ends(struct item *item, struct wildcard in, bool start, bool end)
{
	struct wildcard out = wildcard_alloc(item, in.len + 2);

	if (start)
		out.tokens[out.len++] = TOKEN_ANY;
	for (size_t i = 0; i < in.len; i++)
		out.tokens[out.len++] = in.tokens[i];
	if (end)
		out.tokens[out.len++] = TOKEN_ANY;
	return out;
}

static bool is_word_token(uint16_t token)
{
	return token < TOKEN_ANY && (isalnum(token) || token == '_' || token >= 0x80);
}

static void mark_dashes(struct wildcard text)
{
	for (size_t i = 0; i + 1 < text.len; i++)
		if ((text.tokens[i] == '-' || text.tokens[i] == '/') &&
		    is_word_token(text.tokens[i + 1]) && !(i && is_word_token(text.tokens[i - 1])))
			text.tokens[i] = TOKEN_DASH;
}

static int widen(struct item *item, struct wildcard *text, enum modifier modifier)
{
	struct wildcard out = wildcard_alloc(item, 2 * text->len + 2);

	if (modifier == MOD_UTF16) {
		out.tokens[out.len++] = 0xff;
		out.tokens[out.len++] = 0xfe;
	}
	for (size_t i = 0; i < text->len; i++) {
		uint16_t token = text->tokens[i];

		if (token >= 0x80 && token < TOKEN_ANY)
			return refuse(item, "the UTF-16 modifiers take only ASCII text");
		out.tokens[out.len + (token < TOKEN_ANY && modifier == MOD_UTF16BE)] = token;
		out.len += token < TOKEN_ANY ? 2 : 1;
	}
	*text = out;
	return 0;
}

/* As it looks after shift other bytes. With trim, only the characters that it alone determines. */
static int encode(struct item *item, struct wildcard *text, size_t shift, bool trim)
{
	size_t len = shift + text->len;
	AUTO(free) uint8_t *plain = xalloc(len + 1);
	AUTO(free) uint8_t *coded = xalloc(len / 3 * 4 + 5);

	for (size_t i = 0; i < text->len; i++) {
		if (text->tokens[i] >= TOKEN_ANY)
			return refuse(item, "a value with wildcards cannot be encoded as base64; "
					    "put \"contains\" after the encoding");
		plain[shift + i] = (uint8_t)text->tokens[i];
	}

	size_t end = (size_t)EVP_EncodeBlock(coded, plain, (int)len);

	if (trim)
		end = len * 8 / 6;
	*text = wildcard_alloc(item, end);
	for (size_t i = (shift * 8 + 5) / 6; i < end; i++)
		text->tokens[text->len++] = coded[i];
	return 0;
}

static int rewrite(struct item *item, struct wildcard text, size_t step);

static int rewrite_offsets(struct item *item, struct wildcard text, size_t step)
{
	int status = 0;

	for (size_t shift = 0; shift < 3 && !status; shift++) {
		struct wildcard coded = text;

		status = encode(item, &coded, shift, true);
		if (!status)
			status = rewrite(item, coded, step + 1);
	}
	return status;
}

static int rewrite(struct item *item, struct wildcard text, size_t step)
{
	for (; step < item->modifier_count; step++) {
		enum modifier modifier = item->modifiers[step];
		int status = 0;

		if (BIT(modifier) & MODS_PLACE)
			text = open_ends(item, text, modifier != MOD_STARTSWITH,
					 modifier != MOD_ENDSWITH);
		else if (modifier == MOD_WINDASH)
			mark_dashes(text);
		else if (modifier == MOD_BASE64OFFSET)
			return rewrite_offsets(item, text, step);
		else if (modifier == MOD_BASE64)
			status = encode(item, &text, 0, false);
		else if (BIT(modifier) & MODS(MOD_UTF16LE, MOD_UTF16))
			status = widen(item, &text, modifier);
		if (status)
			return status;
	}
	if (item->is_keyword && !(item->has & MODS_PLACE))
		text = open_ends(item, text, true, true);
	add_form(item, EXPR_WILDCARD)->wildcard = text;
	return 0;
}

static int build_string(struct item *item, const char *text)
{
	if (skip_prefix(text, "\u201c") || skip_prefix(text, "\u2018"))
		builder_warn(
			item->builder, item->value,
			"the typographic quote %.3s is part of this value; YAML quotes with ' or \"",
			text);
	return rewrite(item, wildcard_parse(item, text), 0);
}

static int build_regex(struct item *item, const char *text)
{
	AUTO(free)
	char *flags = xprintf("%s%s%s", item->has & MODS(MOD_I, MOD_IGNORECASE) ? "i" : "",
			      item->has & MODS(MOD_M, MOD_MULTILINE) ? "m" : "",
			      item->has & MODS(MOD_S, MOD_DOTALL) ? "s" : "");
	struct expr *expr = add_form(item, EXPR_REGEX);
	struct error cause;

	if (regex_compile(item->builder->regexes, text, flags, &expr->regex, &cause))
		return refuse(item, cause.text);
	return 0;
}

static int build_network(struct item *item, const char *text)
{
	if (network_parse(text, &add_form(item, EXPR_NETWORK)->network))
		return yaml_error(item->value, item->builder->err,
				  "\"%s\" is not a network such as 10.0.0.0/8 or fe80::/10", text);
	return 0;
}

static int build_number(struct item *item, const char *text)
{
	struct expr *expr = add_form(item, EXPR_NUMBER);

	if (item->has & MODS_COMPARE)
		expr->comparison = COMPARE_LT + __builtin_ctzll(item->has & MODS_COMPARE) - MOD_LT;
	if (item->has & MODS_TIME)
		expr->time_part = TIME_MINUTE + __builtin_ctzll(item->has & MODS_TIME) - MOD_MINUTE;
	if (!number_parse(text, &expr->number))
		return yaml_error(item->value, item->builder->err, "\"%s\" is not a number", text);
	return 0;
}

static int build_reference(struct item *item, const char *text)
{
	struct expr *expr = add_form(item, EXPR_FIELD);

	expr->other = builder_field(item->builder, item->value, text);
	expr->affirms |= FIELD(expr->other.id);
	expr->open_start = item->has & (BIT(MOD_CONTAINS) | BIT(MOD_ENDSWITH));
	expr->open_end = item->has & (BIT(MOD_CONTAINS) | BIT(MOD_STARTSWITH));
	return 0;
}

static int build_exists(struct item *item, const char *text UNUSED)
{
	bool wanted = false;
	int status = yaml_bool(item->value, &wanted, item->builder->err);
	const struct expr *exists = add_form(item, EXPR_EXISTS);

	if (!wanted)
		item->forms[item->form_count - 1] = expr_not(item->builder->arena, exists);
	return status;
}

/* The first row whose modifiers an item has decides what its values are. */
static const struct value_type {
	uint64_t chosen_by, also;
	int (*build)(struct item *item, const char *text);
} value_types[] = {
	{ BIT(MOD_EXISTS), 0, build_exists },
	{ BIT(MOD_RE), MODS(MOD_I, MOD_DOTALL) | MODS_PLACE | BIT(MOD_EXPAND), build_regex },
	{ BIT(MOD_CIDR), BIT(MOD_EXPAND), build_network },
	{ BIT(MOD_FIELDREF), MODS_PLACE | BIT(MOD_CASED), build_reference },
	{ MODS_COMPARE | MODS_TIME, BIT(MOD_EXPAND), build_number },
	{ 0, MODS(MOD_CONTAINS, MOD_CASED), build_string },
};

static const struct value_type *value_type_of(const struct item *item)
{
	const struct value_type *type = value_types;

	while (type->chosen_by && !(type->chosen_by & item->has))
		type++;
	return type;
}

/* The next "%" that has no backslash before it, or NULL. */
static const char *percent_find(const char *at)
{
	for (; *at && *at != '%'; at++)
		at += at[0] == '\\' && at[1];
	return *at ? at : NULL;
}

/* Builds the text once for each choice of the %placeholders% that stand from offset on. */
static int expand(struct item *item, const char *text, size_t offset, int depth)
{
	const char *open = item->has & BIT(MOD_EXPAND) ? percent_find(text + offset) : NULL;
	const char *close = open ? strchr(open + 1, '%') : NULL;

	if (strlen(text) > VALUE_BYTES_MAX)
		return refuse(item, "this value is longer than the limit of 16384 bytes");
	if (item->form_count >= EXPANSIONS_MAX || depth > 16)
		return refuse(item, "this value expands beyond the limit of 1024 forms or 16 "
				    "placeholders");
	if (!close)
		return value_type_of(item)->build(item, text);

	AUTO(free) char *name = xstrndup(open + 1, (size_t)(close - open - 1));
	AUTO(buf_free) struct buf choices = { 0 };
	int status = yaml_strings(yaml_get(item->builder->placeholders, name), &choices,
				  item->builder->err);

	if (!status && !choices.len) {
		builder_warn(item->builder, item->value,
			     "skipped: %%%s%% has no values under cgwarden.placeholders", name);
		item->builder->unexpanded = true;
	}
	STRLIST_EACH(choice, strlist_of(&choices)) {
		AUTO(free)
		char *next = xprintf("%.*s%s%s", (int)(open - text), text, choice, close + 1);

		if (!status)
			status = expand(item, next, (size_t)(open - text) + strlen(choice),
					depth + 1);
	}
	return status;
}

static int value_build(struct item *item, const struct yaml *value, const struct expr **out)
{
	struct arena *arena = item->builder->arena;
	int status = 0;

	item->value = value;
	if (value->type == YAML_SCALAR) {
		status = expand(item, value->text, 0, 0);
		*out = expr_join(arena, EXPR_OR, item->forms, item->form_count);
	} else if (value->type != YAML_NULL) {
		status = refuse(item,
				"a field takes a value or a list of values, and nothing deeper");
	} else if (item->has & ~MODS(MOD_ALL, MOD_NEQ) || item->is_keyword) {
		status = refuse(item,
				"a value is missing here; null needs a field without modifiers");
	} else {
		*out = expr_not(arena, expr_leaf(arena, EXPR_EXISTS, item->field));
	}
	free(MOVE(item->forms));
	item->form_count = 0;
	return status;
}

static int modifiers_check(const struct item *item)
{
	const struct value_type *type = value_type_of(item);
	uint64_t stray = item->has & ~(type->chosen_by | type->also | MODS(MOD_ALL, MOD_NEQ));

	if (stray)
		return yaml_error(
			item->value, item->builder->err, "the modifier \"%s\" %s \"%s\"",
			modifier_names[__builtin_ctzll(stray)],
			type->chosen_by ? "does not go with" : "needs",
			type->chosen_by ?
				modifier_names[__builtin_ctzll(item->has & type->chosen_by)] :
				"re");
	if (__builtin_popcountll(item->has & MODS_COMPARE) > 1 ||
	    __builtin_popcountll(item->has & MODS_TIME) > 1)
		return refuse(item, "one item can make one comparison; write the field twice");
	return 0;
}

static int key_parse(struct item *item, const char *key)
{
	AUTO(free) char *copy = xstrdup(key);
	char *rest = copy;
	const char *name = strsep(&rest, "|");
	struct error cause;

	item->is_keyword = !*name;
	if (item->is_keyword)
		item->field.id = item->builder->auditd ? SF_AUDIT_KEYWORDS : SF_KEYWORDS;
	else
		item->field = builder_field(item->builder, item->value, name);
	while ((name = strsep(&rest, "|"))) {
		int modifier = word_index(name, modifier_names);

		if (modifier < 0) {
			word_unknown(&cause, "modifier", name, modifier_names);
			return refuse(item, cause.text);
		}
		if (item->has & BIT(modifier) || item->modifier_count == MODIFIERS_MAX)
			return refuse(item, "a field takes up to 8 modifiers, and each only once");
		item->modifiers[item->modifier_count++] = modifier;
		item->has |= BIT(modifier);
	}
	return modifiers_check(item);
}

int item_build(struct builder *builder, const char *key, const struct yaml *values,
	       const struct expr **out)
{
	struct item item = { .builder = builder, .value = values };
	AUTO(free) const struct expr **built = NULL;
	size_t count = 0;
	int status = key_parse(&item, key);

	if (status)
		return status;
	if (values->type != YAML_LIST) {
		status = value_build(&item, values, ARRAY_PUSH(built, count));
	} else if (!values->count) {
		struct yaml null = { .type = YAML_NULL,
				     .file = values->file,
				     .line = values->line };

		status = value_build(&item, &null, ARRAY_PUSH(built, count));
	} else {
		YAML_EACH(value, values)
			if (!status)
				status = value_build(&item, value, ARRAY_PUSH(built, count));
	}
	if (status)
		return status;
	*out = expr_join(builder->arena, item.has & BIT(MOD_ALL) ? EXPR_AND : EXPR_OR, built,
			 count);
	if (item.has & BIT(MOD_NEQ))
		*out = expr_not(builder->arena, *out);
	return 0;
}
