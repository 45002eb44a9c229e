#include "cli/command.h"
#include "sandbox-hooks/harness/relay.h"

static int mcp_run(const struct cli *cli)
{
	return relay_main(cli->args, cli->state);
}

COMMAND(mcp) = {
	.name = "mcp",
	.group = GROUP_SANDBOXES,
	.operands = "-- SERVER [ARGUMENT...]",
	.min_args = 1,
	.max_args = ARGS_ANY,
	.runs_command = true,
	.summary = "put an MCP server's tool calls under the rules",
	.description =
		"Starts a server that speaks over standard input and output, and passes each message on "
		"unchanged. Inside a sandbox, each tool call and its result are recorded, a call that is "
		"held waits, and one that is refused gets a tool error with the reason.\n\n"
		"Exits as the server does.",
	.example = "cgwarden mcp -- npx -y @modelcontextprotocol/server-memory",
	.run = mcp_run,
};
