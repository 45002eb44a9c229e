"""rules check, test and list, on files as people save them."""

import json

import pytest
from harness import rule

CLEAN = """\
title: Remove
id: 3f0b1c52-0d5e-4c57-9d0a-6f1f4f1f8a11
name: remove
logsource: {product: linux, category: process_creation}
detection:
  selection:
    Image|endswith: /rm
    CommandLine|contains: café
  condition: selection
level: high
cgwarden:
  action: deny
"""
ANCHORED = (
    CLEAN.replace("detection:", "shared: &image {Image|endswith: /rm}\ndetection:")
    .replace("    Image|endswith: /rm", "    <<: *image")
    .encode()
)
SAVED = {
    "clean": CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "comments and blank lines": ("# a\n" + CLEAN.replace("\n", "  # b\n\n")).encode(),
    "no final newline": CLEAN.rstrip().encode(),
    "capitals": CLEAN.replace("high", "High")
    .replace("deny", "DENY")
    .replace("linux", "Linux")
    .encode(),
    "anchors": ANCHORED,
    "empty documents": f"---\n---\n{CLEAN}...\n---\n# the end\n".encode(),
}
EVENTS = "\n".join(
    json.dumps({"kind": "exec", "gate": "seccomp", "process": {"exe": "/bin/rm", "argv": [word]}})
    for word in ("tea", "café")
)


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_acts_like_a_clean_one(warden, form):
    (warden.work / "deep").mkdir()
    (warden.work / "deep" / ("r.yml" if len(form) % 2 else "r.yaml")).write_bytes(SAVED[form])
    (warden.work / "README.md").write_text("not a rule")
    (listed,) = warden.json("rules", "list", "--no-default-rules", "--rules", warden.work)
    assert [listed[k] for k in ("name", "level", "action", "score")] == [
        "remove",
        "high",
        "deny",
        50,
    ]
    replayed = warden.json("replay", "-", "--rules", warden.work, input=EVENTS)
    assert [r.get("action") for r in replayed if r["kind"] == "exec"] == [None, "deny"]


def test_check_names_the_mistake_in_each_bad_file(warden):
    first = warden.rules(CLEAN.replace("|contains", "|contain"))
    second = warden.rules(CLEAN.replace("  action", "  acton"))
    done = warden.cli("rules", "check", first, warden.rules(CLEAN), second, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines() == [
        f'cgwarden: {first}:8: unknown modifier "contain" (did you mean "contains"?)',
        f'cgwarden: {second}:12: unknown key "acton" (did you mean "action"?)',
    ]


def test_check_counts_its_operands_and_sees_the_rules_in_force(warden):
    other = {**rule("w", "process_creation", {"A": 1}), "logsource": {"product": "windows"}}
    del other["cgwarden"]
    quiet = {
        "title": "f",
        "filter": {"rules": ["force-push"], "s": {"User": "ci"}, "condition": "not s"},
    }
    path = warden.rules(CLEAN, other, quiet)
    counts = {"ok": True, "rules": 1, "filters": 1, "skipped": 1, "replaced": 0}
    assert warden.json("rules", "check", path) == [{**counts, "warnings": 0}]
    done = warden.cli("rules", "check", "--no-default-rules", path)
    assert 'no rule has the id or name "force-push"' in done.stderr


def test_check_reads_the_configuration_and_refuses_a_missing_path(warden):
    warden.configure({"rules": [str(warden.rules("title: t"))]})
    assert '"detection" is missing' in warden.cli("rules", "check", check=False).stderr
    warden.configure({})
    done = warden.cli("rules", "check", "nowhere.yml", check=False)
    assert done.returncode == 1 and "nowhere.yml" in done.stderr


BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(25)
)


@pytest.mark.parametrize(
    ("text", "limit"),
    [("#" * (5 << 20), "4"), ("a: " + "[" * 100000, "32"), (BOMB, "200")],
    ids=["large", "deep", "expanding"],
)
def test_excessive_files_are_refused_at_a_stated_limit(warden, text, limit):
    path = warden.rules(text)
    done = warden.cli("rules", "check", path, check=False)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and limit in line.split(str(path))[1]


def test_a_wrong_example_fails_with_its_line(warden):
    examples = """\
  examples:
    match:
      - {Image: /bin/rm, CommandLine: rm café}
      - {Image: /bin/rm, CommandLine: rm tea}
    ignore:
      - {Image: [/bin/busybox, /bin/rm], CommandLine: rm café}
"""
    path = warden.rules(CLEAN + examples)
    done = warden.cli("rules", "test", path, check=False)
    assert done.returncode == 1 and "examples: 3, failed: 2" in done.stdout
    assert done.stderr.splitlines() == [
        f'cgwarden: {path}:16: this example of "remove" should match, and does not',
        f'cgwarden: {path}:18: this example of "remove" should be ignored, and matches',
    ]


def test_list_shows_a_replaced_rule_once_and_titles_as_text(warden):
    (pushed,) = [r for r in warden.json("rules", "list") if r["name"] == "force-push"]
    mine = {**rule("force-push", "process_creation", {"User": "x"}, "kill"), "id": pushed["id"]}
    table = warden.cli(
        "rules", "list", "--rules", warden.rules({**mine, "title": "a\x1b[2J"})
    ).stdout
    (row,) = [line.split() for line in table.splitlines() if line.startswith("force-push ")]
    assert row == ["force-push", "process_creation", "high", "kill", "0", "a\\x1b[2J"]


def test_a_folder_without_rules_is_not_taken_for_the_default_pack(warden):
    (warden.work / "rule.txt").write_text(CLEAN)
    for command in ("check", "test"):
        done = warden.cli("rules", command, warden.work, "--json")
        assert json.loads(done.stdout)["rules"] == 0
        assert f"no .yml or .yaml file is in {warden.work}" in done.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            CLEAN.replace("Image", "Imge"),
            '7: the field "Imge" is never filled (did you mean "Image"?)',
        ),
        ("# nothing yet", "1: the file holds no rule"),
    ],
    ids=["misspelt", "empty"],
)
def test_whatever_loads_a_rule_that_cannot_match_says_so(warden, text, said):
    path = warden.rules(text)
    warning = f"cgwarden: warning: {path}:{said}\n"
    warden.daemon("--rules", path)
    assert warning in warden.log.read_text()
    assert warden.cli("rules", "check", path).stderr == warning
    assert warden.cli("replay", "-", "--rules", path, input=EVENTS).stderr == warning
    assert warden.run("true", flags=["--rules", path]).stderr == warning
    assert warden.run("true", flags=["--rules", warden.rules(CLEAN)]).stderr == ""
