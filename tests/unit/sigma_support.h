/* Rules from YAML text and events from JSON, for the tests of rules/sigma/. */
#pragma once

#include "rules/sigma/sigma.h"
#include "tests/unit/unit.h"

/* A rule in one line, with its own "---". */
#define RULE(name, category, detection)                                                \
	"---\n{title: " name ", name: " name ", logsource: {category: " category "}, " \
	"detection: {" detection "}}\n"
#define RULE_ON(name, category, item) RULE(name, category, "s: {" item "}, condition: s")
#define CORRELATION(name, body) "---\n{title: " name ", name: " name ", correlation: {" body "}}\n"

static inline struct sigma_set *compiled(const char *text)
{
	struct sigma_source source = { "t.yml", text, strlen(text) };
	struct sigma_set *set = NULL;
	struct error err = { "" };

	ck_assert_msg(!sigma_compile(&source, 1, &set, &err), "%s in %.900s", err.text, text);
	return set;
}

/* The names of the rules that hit, with a space between them and "?" after one that erred. */
static inline const char *hits_on(struct sigma_set *set, struct sigma_state *state,
				  const struct event *event, struct sigma_context context)
{
	static struct buf names;
	const struct sigma_hit *hits;
	size_t count = sigma_match(set, state, event, &context, &hits);

	buf_truncate(&names, 0);
	for (size_t i = 0; i < count; i++)
		buf_printf(&names, "%s%s%s", i ? " " : "", hits[i].rule->name,
			   hits[i].error ? "?" : "");
	return buf_str(&names);
}

/* The JSON is written with ` for ", to stay readable. */
static inline const char *hits_on_json(struct sigma_set *set, struct sigma_state *state,
				       const char *json, struct sigma_context context)
{
	AUTO(arena_free) struct arena arena = { 0 };
	char *text = arena_strdup(&arena, json);
	struct error err = { "" };
	struct event event = { 0 };

	for (char *at = text; (at = strchr(at, '`'));)
		*at = '"';
	ck_assert_msg(!event_from_json(&arena, text, strlen(text), &event, &err), "%s", err.text);
	return hits_on(set, state, &event, context);
}
