/*
 * cgwarden-hook AGENT is "cgwarden hook AGENT" as a program of its own. An agent waits for two
 * hooks at each tool call, and cgwarden takes longer to load its libraries than a hook takes to
 * run.
 */
#include "common/linux/host.h"
#include "common/protocol/control.h"
#include "sandbox-hooks/harness/hook.h"

int main(int argc, char **argv)
{
	AUTO(arena_free) struct arena arena = { 0 };
	const char *state = getenv("CGWARDEN_STATE"), *own = host_own_program();
	const char *suffix = strrchr(own, '-');
	const char **words;
	struct agent_hooks hooks;

	if (argc == 2 && hook_section_find(&arena, argv[1], &hooks))
		return hook_main(&hooks, state && *state ? state : STATE_DEFAULT);

	/* Only cgwarden has the presets, the options and the help. */
	if (argc < 1 || !streq(suffix, HOOK_PROGRAM_SUFFIX)) {
		log_line("this program must lie beside cgwarden, as cgwarden" HOOK_PROGRAM_SUFFIX);
		return EXIT_FAILURE;
	}
	words = arena_alloc(&arena, (argc + 2) * sizeof(*words));
	words[0] = arena_strndup(&arena, own, suffix - own);
	words[1] = "hook";
	memcpy(words + 2, argv + 1, argc * sizeof(*words));
	execv(words[0], (char **)words);
	log_line("cannot run %s: %s", words[0], strerror(errno));
	return EXIT_FAILURE;
}
