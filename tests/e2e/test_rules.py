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


WINDOWS = "title: a\ntitle: b\nlogsource:\n  product: windows\ndetection: {s: {A: 1}, condition: s}"
OTHER_FILES = {
    "mkdocs.yml": b"site_name: Rules\nemoji: !!python/name:material.emoji\nnav:\n  - a.md\n",
    "windows/duplicate.yml": WINDOWS.encode(),
    "windows/latin1.yml": WINDOWS.replace("title: a", "author: René").encode("latin-1"),
    "web/old.yml": b"action: global\ntitle: a\nlogsource: {category: proxy}\n",
    "template.yaml": b"{{ if .Values.a }}\n- [\n",
}


def test_a_cloned_collection_loads_and_its_other_files_are_counted(warden):
    for name, content in {**OTHER_FILES, "linux/rm.yml": CLEAN.encode()}.items():
        (warden.work / name).parent.mkdir(exist_ok=True)
        (warden.work / name).write_bytes(content)
    (checked,) = warden.json("rules", "check", warden.work)
    assert (checked["rules"], checked["skipped"]) == (1, len(OTHER_FILES))
    replayed = warden.json("replay", "-", "--rules", warden.work, input=EVENTS)
    assert [r.get("action") for r in replayed if r["kind"] == "exec"] == [None, "deny"]
    # A file that is named was meant, so its mistake counts.
    assert warden.cli("rules", "check", warden.work / "mkdocs.yml", check=False).returncode == 1


def test_a_broken_linux_rule_is_an_error_unless_the_folder_may_skip_it(warden):
    orphan = "title: c\ncorrelation: {type: temporal, rules: [nowhere], timespan: 1m}\n"
    (warden.work / "a.yml").write_text(CLEAN.replace("level: high", "level: high\nlevel: low"))
    (warden.work / "b.yml").write_text(CLEAN)
    (warden.work / "c.yml").write_text(orphan)
    warden.configure({"rules": [str(warden.work)]})
    assert warden.cli("replay", "-", input=EVENTS, check=False).returncode == 1
    warden.configure({"rules": [{"path": str(warden.work), "skip_broken": True}]})
    assert '"action":"deny"' in warden.cli("replay", "-", "--json", input=EVENTS).stdout
    done = warden.cli("rules", "check")
    assert [line.split("/")[-1][:5] for line in done.stderr.splitlines()] == ["a.yml", "c.yml"]
    assert done.stderr.count("the file is skipped") == 2


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_check_names_a_typographic_quote_and_goes_on(warden, encoding):
    quoted = CLEAN.replace("title: Remove", "title: “Remove: all”")
    (warden.work / "a.yml").write_text(quoted, encoding=encoding)
    (warden.work / "b.yml").write_text(CLEAN.replace("|contains", "|contain"))
    first, second = warden.cli("rules", "check", warden.work, check=False).stderr.splitlines()
    assert "a.yml:1: " in first and "typographic quote “ (U+201C)" in first
    assert "b.yml:8: unknown modifier" in second


def test_auditd_rules_load_and_match(warden, shared_data):
    flags = ["--no-default-rules", "--rules", shared_data / "sigma-linux"]
    assert sum(r["category"] == "auditd" for r in warden.json("rules", "list", *flags)) >= 39
    unit = {"path": "/etc/systemd/system/a.service", "access": "write"}
    events = [
        {"kind": "exec", "process": {"exe": "/bin/cp", "argv": ["cp", "/bin/sh", "/tmp/crond"]}},
        {"kind": "exec", "process": {"exe": "/bin/cp", "argv": ["cp", "/tmp/crond", "/bin/sh"]}},
        {"kind": "open", "file": {**unit, "created": True}},
        {"kind": "open", "file": {**unit, "created": False}},
        {"kind": "change", "file": {"path": "/tmp/a", "change": "mknod"}},
        {"kind": "change", "file": {"path": "/tmp/a", "change": "chmod"}},
    ]
    records = warden.json("replay", "-", *flags, input="\n".join(map(json.dumps, events)))
    found = [" ".join(f["title"] for f in r.get("findings", [])) for r in records if "op" not in r]
    wanted = ["Masquerading as Linux Crond", "Systemd Service Creation", "Mknod"]
    for title, hit, near_miss in zip(wanted, found[::2], found[1::2], strict=True):
        assert title in hit and title not in near_miss


def test_the_share_of_a_value_and_an_escaped_percent_sign(warden):
    started = rule("started", "process_creation", {"Image|expand": "\\%/%bin%/*"})
    started["cgwarden"]["placeholders"] = {"bin": ["bin"]}
    rare = {"type": "value_percentile", "rules": ["started"], "timespan": "1h"}
    rare["condition"] = {"field": "Image", "lte": 10}
    rules = warden.rules(started, {"title": "rare", "correlation": rare})
    programs = ["%/bin/a"] * 9 + ["%/bin/b", "%/bin/b", "/bin/c"]
    lines = [json.dumps({"kind": "exec", "process": {"exe": exe}}) for exe in programs]
    records = warden.json("replay", "-", "--rules", rules, input="\n".join(lines))
    assert [at for at, r in enumerate(records) if "findings" in r] == [9]


def test_the_digest_goes_by_what_the_rules_say_and_not_by_where_they_lie(warden):
    for name, text in [("a.yml", CLEAN), ("b.yml", CLEAN), ("c.yml", CLEAN.replace("rm", "mv"))]:
        (warden.work / name).write_text(text)
        warden.configure({"rules": [str(warden.work / name)]})
        warden.daemon() if name == "a.yml" else warden.cli("reload")
    loads = [r for r in warden.events("--kind", "config") if r["op"] in ("start", "reload")]
    first, moved, changed = (record["detail"]["digest"] for record in loads)
    assert first == moved != changed
