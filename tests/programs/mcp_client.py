"""A client from the official MCP SDK: mcp_client.py CALLS SERVER..., with CALLS as JSON.

It prints the server's tools, and then each call's result, a line of JSON for each.
"""

import asyncio
import json
import sys

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client


async def main(calls, command, *args):
    server = StdioServerParameters(command=command, args=list(args))
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        print(json.dumps([tool.name for tool in (await session.list_tools()).tools]))
        for name, arguments in json.loads(calls):
            result = await session.call_tool(name, arguments)
            print(json.dumps([bool(result.is_error), *(part.text for part in result.content)]))


asyncio.run(main(*sys.argv[1:]))
