"""A server from the official MCP SDK. Its records are the files in the working folder."""

import subprocess
from pathlib import Path

from mcp.server import MCPServer

server = MCPServer("records")


@server.tool()
def read_record(name: str) -> str:
    return Path(name).read_text()


@server.tool()
def delete_record(name: str) -> str:
    Path(name).unlink()
    return f"deleted {name}"


@server.tool()
def touch_record(name: str) -> str:
    return subprocess.getoutput(f"/usr/bin/touch {name}")


server.run()
