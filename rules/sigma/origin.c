/*
 * Tells rules for Linux from the other YAML files of a cloned collection. It is asked about files
 * that may not parse, so it reads the text line by line.
 */
#include "common/base/text.h"
#include "rules/sigma/sigma.h"
#include "rules/sigma/view.h"

#define WORD_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct signs {
	bool rule_key, own_key, title, filter, tools, other_key; /* among the outermost keys */
	bool our_product, other_product, other_category;
};

static void outer_key_note(struct signs *signs, const char *key)
{
	bool tools = streq(key, "tools") || streq(key, "effects");

	signs->rule_key |=
		streq(key, "detection") || streq(key, "logsource") || streq(key, "correlation");
	signs->own_key |= streq(key, "cgwarden");
	signs->title |= streq(key, "title");
	signs->filter |= streq(key, "filter");
	signs->tools |= tools;
	signs->other_key |= !tools;
}

static void pair_note(struct signs *signs, const char *key, const char *value)
{
	static const char *const ours[] = { "linux", "cgwarden", NULL };

	if (streq(key, "product") && word_index(value, ours) >= 0)
		signs->our_product = true;
	else if (streq(key, "product"))
		signs->other_product = true;
	else if (streq(key, "category") && !category_views(value, NULL))
		signs->other_category = true;
}

bool sigma_is_meant_for_us(const struct sigma_source *source)
{
	AUTO(free) char *text = xstrndup(source->text, source->len);
	struct signs signs = { 0 };
	bool in_braces = false;

	for (const char *at = text; *at;) {
		size_t len = strspn(at, WORD_BYTES);
		bool starts_line = at == text || at[-1] == '\n';
		const char *colon = at + len + strspn(at + len, "\"'");

		in_braces |= starts_line && *at == '{';
		if (*at == '#')
			len = strcspn(at, "\n");
		else if (len && *colon == ':') {
			const char *start = colon + 1 + strspn(colon + 1, " \t\"'");
			AUTO(free) char *key = xstrndup(at, len);
			AUTO(free) char *value = xstrndup(start, strspn(start, WORD_BYTES));

			if (starts_line || in_braces)
				outer_key_note(&signs, key);
			pair_note(&signs, key, value);
		}
		at += MAX(len, 1);
	}
	if (signs.own_key || (signs.tools && !signs.other_key))
		return true;
	return (signs.rule_key || (signs.title && signs.filter)) &&
	       (signs.our_product || !(signs.other_product || signs.other_category));
}
