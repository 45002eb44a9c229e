#include "sandbox-hooks/harness/hook.h"
#include "cli/agents.h"

static int hook_run(const struct cli *cli)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(presets_free) struct presets *presets = NULL;
	const struct preset *preset;
	struct agent_hooks hooks;
	struct error err;

	if (hook_section_find(&arena, cli->args[0], &hooks))
		return hook_main(&hooks, cli->state);
	/* Not EXIT_USAGE, which an agent takes for a refusal of its call. */
	if (agents_load(cli, &presets, &err) ||
	    !(preset = presets_find(presets, cli->args[0], &err)))
		return cli_fail(&err);
	return hook_main(&preset->hooks, cli->state);
}

COMMAND(hook) = {
	.name = "hook",
	.group = GROUP_SANDBOXES,
	.operands = "AGENT|" HOOK_GENERIC,
	.min_args = 1,
	.max_args = 1,
	.summary = "report a prompt, a tool call or its result, from inside a sandbox",
	.description =
		"An agent runs this as its hook, and \"cgwarden run\" installs it. Outside a sandbox it "
		"does nothing and exits 0.\n\n"
		"\"generic\" serves any other harness. It reads one JSON object, whose \"event\" is "
		"\"prompt\" (with \"text\"), \"call\" (with \"id\", \"name\" and \"input\") or \"result\" "
		"(with \"id\" and \"text\"). A call that is held waits; one that is refused prints the "
		"reason and exits 1. A result prints what was refused during that call, for the model. "
		"Input that makes no sense exits 2.",
	.example =
		"echo '{\"event\":\"call\",\"id\":\"c1\",\"name\":\"search\",\"input\":{}}' | cgwarden hook generic",
	.run = hook_run,
};
