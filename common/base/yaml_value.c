/* Typed values from the YAML tree, with errors that name the place. */
#include <stdarg.h>
#include <stdio.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/base/yaml.h"

const struct yaml *yaml_get(const struct yaml *map, const char *key)
{
	YAML_EACH(member, map)
		if (streq(member->key, key))
			return member->type == YAML_NULL ? NULL : member;
	return NULL;
}

int yaml_error(const struct yaml *node, struct error *err, const char *fmt, ...)
{
	char text[sizeof(err->text)];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	return error_set(err, -EINVAL, "%s:%d: %s", node->file, node->line, text);
}

static int yaml_expected(const struct yaml *node, const char *what, struct error *err)
{
	static const char *const found[] = { "nothing", "", "a list", "a map" };
	const char *key = node->key ? node->key : "";
	const char *colon = node->key ? ": " : "";

	if (node->type == YAML_SCALAR)
		return yaml_error(node, err, "%s%sexpected %s, not \"%.80s\"", key, colon, what,
				  node->text);
	return yaml_error(node, err, "%s%sexpected %s, not %s", key, colon, what,
			  found[node->type]);
}

static int yaml_unknown(const struct yaml *node, const char *what, const char *word,
			const char *const *words, struct error *err)
{
	word_unknown(err, what, word, words);
	return error_prefix(err, -EINVAL, "%s:%d", node->file, node->line);
}

int yaml_check_keys(const struct yaml *map, const char *const *keys, struct error *err)
{
	if (map && map->type != YAML_MAP && map->type != YAML_NULL)
		return yaml_expected(map, "a map of \"key: value\"", err);
	YAML_EACH(member, map) {
		int index = word_index(member->key, keys);

		if (index < 0 || !streq(keys[index], member->key))
			return yaml_unknown(member, "key", member->key, keys, err);
	}
	return 0;
}

int yaml_str(const struct yaml *node, const char **out, struct error *err)
{
	if (!node)
		return 0;
	if (node->type != YAML_SCALAR)
		return yaml_expected(node, "a single value", err);
	*out = node->text;
	return 0;
}

int yaml_bool(const struct yaml *node, bool *out, struct error *err)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", NULL };
	int index;

	if (!node)
		return 0;
	index = node->text ? word_index(node->text, words) : -1;
	if (index < 0)
		return yaml_expected(node, "true or false", err);
	*out = index % 2;
	return 0;
}

int yaml_int(const struct yaml *node, int64_t min, int64_t max, int64_t *out, struct error *err)
{
	char what[96];
	int64_t value;

	if (!node)
		return 0;
	if (node->text && !int_parse(node->text, &value) && value >= min && value <= max) {
		*out = value;
		return 0;
	}
	snprintf(what, sizeof(what), "a whole number from %lld to %lld", (long long)min,
		 (long long)max);
	return yaml_expected(node, what, err);
}

static int milli_parse(const char *text, int64_t *thousandths)
{
	char *end;
	double value = strtod(text, &end);

	if (end == text || *end || !(value >= 0 && value <= 1e9))
		return -EINVAL;
	*thousandths = (int64_t)(value * 2000 + 1) / 2;
	return 0;
}

static int yaml_quantity(const struct yaml *node, int (*parse)(const char *, int64_t *),
			 const char *what, int64_t *out, struct error *err)
{
	if (node && (!node->text || parse(node->text, out)))
		return yaml_expected(node, what, err);
	return 0;
}

int yaml_milli(const struct yaml *node, int64_t *thousandths, struct error *err)
{
	return yaml_quantity(node, milli_parse, "a number from 0 to 1000000000, such as 1.5",
			     thousandths, err);
}

int yaml_duration(const struct yaml *node, int64_t *ns, struct error *err)
{
	return yaml_quantity(node, duration_parse, "a duration such as 30s, 5m, 2h or 7d", ns, err);
}

int yaml_size(const struct yaml *node, int64_t *bytes, struct error *err)
{
	return yaml_quantity(node, size_parse, "a size such as 200MB or 1GiB", bytes, err);
}

int yaml_word(const struct yaml *node, const char *what, const char *const *words, int *index,
	      struct error *err)
{
	if (!node)
		return 0;
	if (!node->text)
		return yaml_expected(node, "a single word", err);
	if (word_index(node->text, words) < 0)
		return yaml_unknown(node, what, node->text, words, err);
	*index = word_index(node->text, words);
	return 0;
}

int yaml_strings(const struct yaml *node, struct buf *list, struct error *err)
{
	if (node && node->type == YAML_MAP)
		return yaml_expected(node, "a list", err);
	if (node && node->text)
		strlist_add(list, node->text);
	YAML_EACH(item, node) {
		if (!item->text)
			return yaml_expected(item, "a single value in this list", err);
		strlist_add(list, item->text);
	}
	return 0;
}

int yaml_pairs(const struct yaml *node, struct buf *pairs, struct error *err)
{
	if (node && node->type != YAML_MAP && node->type != YAML_NULL)
		return yaml_expected(node, "a map of \"key: value\"", err);
	YAML_EACH(member, node) {
		if (member->type == YAML_LIST || member->type == YAML_MAP)
			return yaml_expected(member, "a single value", err);
		if (strchr(member->key, '='))
			return yaml_error(member, err, "the key \"%s\" cannot hold \"=\"",
					  member->key);
		buf_printf(pairs, "%s=", member->key);
		strlist_add(pairs, member->text ? member->text : "");
	}
	return 0;
}

static bool is_json_literal(const char *text)
{
	const char *digits = text + (*text == '-');
	size_t whole = strspn(digits, "0123456789");
	size_t fraction = digits[whole] == '.' ? strspn(digits + whole + 1, "0123456789") : 0;

	if (streq(text, "true") || streq(text, "false"))
		return true;
	return whole && (whole == 1 || *digits != '0') &&
	       !digits[whole + (fraction ? fraction + 1 : 0)];
}

void yaml_to_json(struct buf *out, const char *key, const struct yaml *node)
{
	bool map = node && node->type == YAML_MAP;

	if (!node || node->type == YAML_NULL) {
		json_raw(out, key, "null");
	} else if (node->type == YAML_SCALAR) {
		(!node->quoted && is_json_literal(node->text) ? json_raw : json_str)(out, key,
										     node->text);
	} else {
		(map ? json_open : json_open_array)(out, key);
		YAML_EACH(child, node)
			yaml_to_json(out, map ? child->key : NULL, child);
		(map ? json_close : json_close_array)(out);
	}
}
