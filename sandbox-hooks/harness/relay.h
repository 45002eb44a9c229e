/*
 * "cgwarden mcp": stands between an MCP client and a server that speaks over standard input and
 * output, a JSON-RPC message a line.
 *
 * Each line passes byte for byte, with two exceptions. A "tools/call" that is refused never reaches
 * the server, and is answered with a tool error. And if cgwarden refused something that the server
 * did during a call, the result gains a text that says so.
 */
#pragma once

#define RELAY_LINE_MAX (64 << 20)

/* Returns the server's exit code. state is as for channel_init(). */
int relay_main(char *const *argv, const char *state);
