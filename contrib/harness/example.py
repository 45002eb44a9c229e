#!/usr/bin/env python3
"""The least that a harness does to report to cgwarden.

sudo cgwarden run -- python3 example.py 'tidy the logs' 'ls logs' 'rm -r logs'
"""

import json
import os
import subprocess
import sys

HOOK = [*os.environ.get("CGWARDEN_HOOK", "cgwarden hook").split(), "generic"]


def report(**event: object) -> tuple[bool, str]:
    """Whether cgwarden refuses, and what the model should be told. A call that is held waits."""
    done = subprocess.run(HOOK, input=json.dumps(event), stdout=subprocess.PIPE, text=True)
    return done.returncode == 1, done.stdout


def shell_tool(call_id: str, command: str) -> str:
    """Runs one call of the model's, and returns the result for it."""
    refused, reason = report(event="call", id=call_id, name="shell", input={"command": command})
    if refused:
        return reason
    output = subprocess.getoutput(command)
    _, refusals = report(event="result", id=call_id, text=output)
    return f"{output}\n{refusals}"


if __name__ == "__main__":
    prompt, *commands = sys.argv[1:]
    report(event="prompt", text=prompt)
    # A real harness gets these from its model.
    for number, command in enumerate(commands, 1):
        print(shell_tool(f"c{number}", command))
