#include "sandbox-hooks/keeper/keeper.h"
#include "cli/command.h"

static int keeper_run(const struct cli *cli)
{
	return keeper_main(cli->state);
}

COMMAND(keeper) = {
	.name = "keeper",
	.group = GROUP_HIDDEN,
	.summary = "serve seccomp listeners for the collector, which starts it",
	.run = keeper_run,
};
