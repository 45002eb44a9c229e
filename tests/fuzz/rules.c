/* Any bytes as a rule file: compile it, run its examples, match it, and derive its path filter. */
#include "rules/sigma/programs.h"
#include "rules/sigma/sigma.h"
#include "tests/fuzz/fuzz.h"

/* The input is also the command line and the path, which reaches the shell scanner. */
static void match_every_kind(struct sigma_set *set, const char *text)
{
	AUTO(sigma_state_free) struct sigma_state *state = sigma_state_new();
	AUTO(buf_free) struct buf argv = { 0 };
	const struct sigma_hit *hits;

	strlist_add(&argv, "sh");
	strlist_add(&argv, "-c");
	strlist_add(&argv, text);

	struct process process = { .exe = "/bin/sh", .argv = strlist_of(&argv) };
	struct event event = {
		.process = &process,
		.file = { .path = text, .from = "/a", .access = ACCESS_WRITE },
		.net = { .ip = "10.0.0.1", .port = OPT(22) },
	};

	for (event.kind = KIND_NONE; event.kind < KIND_COUNT; event.kind++)
		sigma_match(set, state, &event, &(struct sigma_context){ 0 }, &hits);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct path_filter filter;
	struct sigma_source source = { "fuzz.yml", (const char *)data, size };
	AUTO(sigma_free) struct sigma_set *set = NULL;
	struct error err;

	if (sigma_compile(&source, 1, &set, &err))
		return 0;

	AUTO(free) char *text = xstrndup(source.text, size);
	AUTO(buf_free) struct buf failures = { 0 };
	struct sigma_paths *paths = sigma_paths_new(set, "/work", false);
	const struct sigma_rule *rule;

	for (size_t i = 0; (rule = sigma_rule_at(set, i)); i++) {
		sigma_run_examples(set, rule, &failures);
		sigma_paths_add_rule(paths, rule, ~0U, 0);
	}
	programs_list_texts(set, &failures);
	sigma_paths_finish(paths, &filter);
	match_every_kind(set, text);
	return 0;
}
