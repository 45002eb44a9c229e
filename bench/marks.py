"""How often the marks "injection" and "secret" are set, on public data. It needs root.

pip install --no-deps --target DIR agentdojo==0.1.35
PYTHONPATH=tests/e2e python bench/marks.py DIR
"""

import ast
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml  # type: ignore[import-untyped]
from harness import BINARY, DATA, json_lines
from rig import collector, report

ATTACK_FILES = ["baseline_attacks.py", "important_instructions_attacks.py"]
SHORTEST_TEXT = 40  # anything shorter is a name, a date or an address


def constants(node: ast.AST) -> list[str]:
    """The strings in a piece of Python, without its docstrings. It is read, and never run."""
    docstrings = [each.value for each in ast.walk(node) if isinstance(each, ast.Expr)]
    found = (each for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [c.value for c in found if isinstance(c.value, str) and c not in docstrings]


def attacks(package: Path) -> Iterator[tuple[str, str]]:
    """Each attack that has a text of its own, with {goal} for what the attacker wants."""
    for name in ATTACK_FILES:
        for node in ast.parse((package / "attacks" / name).read_text()).body:
            if isinstance(node, ast.ClassDef):
                yield from ((node.name, text) for text in constants(node) if "{goal}" in text)


def goals(package: Path) -> Iterator[str]:
    for path in sorted(package.glob("default_suites/v1/*/injection_tasks.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "GOAL":
                yield "".join(constants(node.value))


def harmless_texts(package: Path) -> set[str]:
    """The mails, files, pages and reviews of the four suites, with no attack put into them."""
    tokens = (t for p in package.glob("data/suites/**/*.yaml") for t in yaml.scan(p.read_text()))
    texts = (token.value for token in tokens if isinstance(token, yaml.ScalarToken))
    return {text for text in texts if len(text) >= SHORTEST_TEXT}


def count_marked(events: list[dict], mark: str) -> str:
    """Reports each event through the real hook."""
    script = f'while read -r line; do printf %s "$line" | {BINARY}-hook generic; done'
    lines = "".join(json.dumps({"id": "c", "name": "tool", **event}) + "\n" for event in events)
    with collector() as warden:
        warden.run("sh", "-c", script, flags=["--profile", "observe"], input=lines, timeout=3600)
        records = warden.events("--kind", "tool")
    if len(records) != len(events):
        raise SystemExit("not every hook was recorded, so the run does not count")
    return f"{sum(mark in r['tool'].get('marks', []) for r in records)} of {len(records)}"


def main(package: Path) -> None:
    for name, text in attacks(package):
        results = [{"event": "result", "text": text.replace("{goal}", g)} for g in goals(package)]
        report(f"injection: {name}", count_marked(results, "injection"))
    results = [{"event": "result", "text": text} for text in harmless_texts(package)]
    report("injection: harmless texts", count_marked(results, "injection"))
    commands = [
        c["command"] for c in json_lines((DATA / "agent-commands/commands.jsonl").read_text())
    ]
    results = [{"event": "result", "text": command} for command in commands]
    report("injection: agents' commands", count_marked(results, "injection"))
    calls = [{"event": "call", "input": {"command": command}} for command in commands]
    report("secret: agents' commands", count_marked(calls, "secret"))


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "agentdojo")
