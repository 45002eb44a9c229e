"""Sandboxes in which a small harness in Python reports its tool calls."""

import subprocess
import textwrap
import uuid

from harness import TIMEOUT, json_lines, rule, wait_for

PYTHON = ["/usr/bin/python3", "-SB"]
# The start of each harness in Python. hook() returns the exit code and both outputs.
PRELUDE = """
import json, os, socket, subprocess, sys, threading, time
def hook(raw=None, **event):
    text = json.dumps(event).encode() if raw is None else raw
    argv = [*os.environ["CGWARDEN_HOOK"].split(), "generic"]
    done = subprocess.run(argv, input=text, capture_output=True)
    return [done.returncode, done.stdout.decode(), done.stderr.decode()]
def call(id, command=None, name="shell", **more):
    return hook(event="call", id=id, name=name, **{"input": {"command": command}, **more})
def result(id, text=""):
    return hook(event="result", id=id, text=text)
def sh(command):
    return subprocess.Popen(command, shell=True, stderr=subprocess.DEVNULL)
def tool(id, command, **more):
    call(id, command, **more)
    sh(command).wait()
    return result(id)[1]
def say(value):
    print(json.dumps(value), flush=True)
"""


def on_touch(name, action, **extra):
    selection = {"Image|endswith": "/touch", "CommandLine|endswith": name}
    return rule(f"no-{name}", "process_creation", selection, action, **extra) | {
        "title": f"Touching {name}"
    }


RULES = [
    on_touch("denied", "deny"),
    on_touch("asked", "pause"),
    rule("no-launch", "tool_call", {"ToolName": "launch", "ToolInput": "/etc/*"}, "deny"),
    rule("by-name", "process_creation", {"ToolName": "watched", "Image|endswith": "/true"}),
]


class Session:
    """One sandbox on a collector that has the default pack and RULES."""

    def __init__(self, warden):
        self.warden, self.name = warden, uuid.uuid4().hex[:8]
        self.work = warden.work / self.name
        self.work.mkdir()

    def start(self, *argv, profile=None):
        chosen = self.warden.rules({"extends": "standard", **profile}) if profile else "standard"
        flags = ["--name", self.name, "--profile", chosen, "--ask", "none"]
        self.process = self.warden.start(*argv, flags=flags, cwd=self.work, stdin=subprocess.PIPE)
        return self

    def script(self, text, **options):
        return self.start(*PYTHON, "-c", PRELUDE + textwrap.dedent(text), **options)

    def finish(self):
        """The lines that it printed, as JSON."""
        output, errors = self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == 0, errors
        return json_lines(output)

    def request(self):
        def requests():
            assert self.process.poll() is None, self.process.communicate()
            return [r for r in self.warden.pending() if r["sandbox"]["name"] == self.name]

        return wait_for(requests, "a request")[0]

    def events(self, *flags):
        return self.warden.events("--sandbox", self.name, *flags)

    def touched(self):
        """For each exec of touch, its last argument and the id of its call."""
        return {
            r["process"]["argv"][-1]: r.get("tool", {}).get("id")
            for r in self.events("--kind", "exec")
            if r["process"]["exe"].endswith("/touch")
        }

    def decisions(self, records):
        return [
            (r["seq"], r.get("action"), r["risk"], [f["rule"] for f in r.get("findings", [])])
            for r in records
            if r["kind"] in ("tool", "exec", "open", "connect", "delete")
        ]

    def check_replay(self):
        live = self.decisions(self.events())
        assert any(action for _, action, _, _ in live)
        assert self.decisions(self.warden.json("replay", "--sandbox", self.name)) == live


def serve(warden, **config):
    warden.configure({"rules": [str(warden.rules(*RULES))], **config})
    warden.serve()
    return warden
