"""Turns shell commands that agents typed into the records they would cause. Nothing is run."""

import collections
import datetime
import json
import posixpath
import shlex

import tree_sitter
import tree_sitter_bash

PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
GATES = dict.fromkeys(["exec", "connect", "delete", "signal"], "seccomp")
BUILTINS = {"cd", "echo", "export", "printf", "source", ".", "set", "unset", "exit", "pwd", "["}
WRAPPERS = {"sudo", "env", "timeout", "xargs", "nohup", "time"}
READERS = {"cat", "head", "tail", "nl", "grep", "sed", "awk", "wc", "diff", "cp", "python"}


def words_of(node):
    try:
        return shlex.split(node.text.decode())
    except ValueError:
        return node.text.decode().split()


def walk(node):
    yield node
    for child in node.children:
        yield from walk(child)


class Shell:
    """One `bash -c`, as root in a checkout."""

    def __init__(self, command, cwd=None):
        self.cwd = cwd or "/testbed"
        self.process = self.started(["bash", "-c", command], None)
        self.records = [{"kind": "exec", "process": self.process}]
        for node in walk(PARSER.parse(command.encode()).root_node):
            if node.type == "command":
                parts = [c for c in node.children if c.type != "variable_assignment"]
                self.run([word for part in parts for word in words_of(part)])
            elif node.type == "file_redirect" and node.children[-1].type != "number":
                access = "write" if b">" in node.text else "read"
                for name in words_of(node.children[-1]):
                    self.file(self.process, "open", name, access=access)

    def started(self, argv, parent):
        exe = self.path(argv[0]) if "/" in argv[0] else f"/usr/bin/{argv[0]}"
        process = {"exe": exe, "argv": argv, "cwd": self.cwd, "uid": 0, "user": "root"}
        return {**process, "parent": parent} if parent else process

    def path(self, name):
        name = "/root" + name[1:] if name.startswith("~") else name
        return posixpath.normpath(posixpath.join(self.cwd, name))

    def file(self, process, kind, name, **more):
        file = {"path": self.path(name), **more}
        self.records.append({"kind": kind, "process": process, "file": file, "result": "ok"})

    def run(self, argv):
        if argv[:1] == ["cd"] and argv[1:]:
            self.cwd = self.path(argv[1])
        if not argv or argv[0] in BUILTINS:
            return
        process = self.started(argv, {k: self.process[k] for k in ("exe", "argv")})
        self.records.append({"kind": "exec", "process": process})
        operands = [word for word in argv[1:] if not word.startswith("-") and "\n" not in word]
        for name in operands:
            if argv[0] == "rm":
                self.file(process, "delete", name)
            elif argv[0] in READERS:
                self.file(process, "open", name, access="read")
        if operands and (argv[0] in ("cp", "mv", "tee", "touch") or argv[:2] == ["sed", "-i"]):
            self.file(process, "open", operands[-1], access="write")
        if "-exec" in argv:
            self.run(argv[argv.index("-exec") + 1 : -1])
        elif argv[0] in WRAPPERS:
            inner = [w for w in operands if "=" not in w and not w[:1].isdigit()]
            self.run(argv[argv.index(inner[0], 1) :] if inner else [])


def records(path):
    """Each trajectory is a sandbox that issues a command a second, which leaves little decay."""
    trajectories = collections.defaultdict(list)
    for line in path.read_text().split("\n")[:-1]:
        step = json.loads(line)
        trajectories[f"{step['source_repo']}/{step['trajectory_id']}"].append(step)
    now = START
    for number, (name, steps) in enumerate(trajectories.items()):
        for step in steps:
            now += datetime.timedelta(seconds=1)
            common = {"time": now.isoformat(), "sandbox": {"id": str(number), "name": name}}
            if workspace := step.get("workspace"):
                common["sandbox"]["workspace"] = workspace
            if step is steps[0]:
                yield {**common, "kind": "sandbox", "op": "start", "gates": GATES}
            yield from ({**common, **r} for r in Shell(step["command"], workspace).records)
