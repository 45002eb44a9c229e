"""events, verify and bundle, as an investigator uses them."""

import json
import os
import pty
import shutil
import subprocess
import time

import pytest
from harness import BINARY, ROOT, TIMEOUT, json_lines, rule
from journal_format import contents, segments

NOBODY = 65534
DENY_RM = rule("no-rm", "process_creation", {"Image|endswith": "/rm"}, "deny")


@pytest.fixture(scope="module")
def incident(module_warden):
    """Two sandboxes at once, with a rotation while both run. The collector has ended."""
    warden = module_warden
    sinks = [
        {"type": "file", "path": str(warden.folder / f"sink.{name}"), "format": name}
        for name in ("native", "ocsf", "ecs", "cef")
    ]
    warden.configure({"journal": {"segment_size": "1kB"}, "exporters": sinks})
    warden.daemon("--rules", warden.rules(DENY_RM))
    flags = ["--name", "bystander", "--label", "team=unrelated"]
    other = warden.start("cat", flags=flags, stdin=subprocess.PIPE)
    warden.sandbox("bystander")
    warden.run("ls", "/", flags=["--name", "earlier"])
    script = "PATH=/usr/bin; echo x > note; (sh -c 'cat note; true'; true); rm note; true"
    warden.run("sh", "-c", script, flags=["--name", "fix", "--label", "role=coder"])
    other.communicate("", timeout=TIMEOUT)
    warden.stop()
    warden.cli("export")
    return warden


def copy_of(warden, tmp_path):
    return shutil.copytree(warden.state / "journal", tmp_path / "journal")


def test_a_mistyped_sandbox_is_told_from_one_without_findings(incident):
    clean = incident.cli("events", "--findings", "--sandbox", "earlier")
    assert (clean.stdout, clean.stderr) == ("", "")
    mistyped = incident.cli("events", "--findings", "--sandbox", "earlier", "--sandbox", "fx")
    assert mistyped.stdout == "" and 'no records of sandbox "fx"' in mistyped.stderr


def test_each_filter_selects_what_it_says(incident):
    everything = incident.events()
    middle = everything[len(everything) // 2]["time"]
    fix = next(r["sandbox"]["id"] for r in everything if r.get("sandbox", {}).get("name") == "fix")

    def name(record):
        return record.get("sandbox", {}).get("name")

    def argv(record):
        return record.get("process", {}).get("argv")

    cases = {
        "--sandbox fix": lambda r: name(r) == "fix",
        f"--sandbox {fix} --sandbox earlier": lambda r: name(r) in ("fix", "earlier"),
        "--kind exec,exit --kind config": lambda r: r["kind"] in ("exec", "exit", "config"),
        f"--since {middle}": lambda r: r["time"] >= middle,
        f"--until {middle}": lambda r: r["time"] <= middle,
        "--findings": lambda r: "findings" in r,
        "--where sandbox.labels.role=c*r": lambda r: name(r) == "fix",
        "--where process.argv=cat?note": lambda r: argv(r) == ["cat", "note"],
        "--where kind=exec --where action!=deny": lambda r: (
            r["kind"] == "exec" and "action" not in r
        ),
    }
    for flags, selects in cases.items():
        expected = [record for record in everything if selects(record)]
        assert 0 < len(expected) < len(everything), flags
        assert incident.events(*flags.split()) == expected, flags


def test_relative_times(warden):
    def record(seconds_ago):
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds_ago))
        return json.dumps({"kind": "exec", "time": moment, "count": seconds_ago}) + "\n"

    text = "".join(record(ago) for ago in (400_000, 7200, 60))
    for flags, expected in (
        (["--since", "1h"], [60]),
        (["--since=-3h", "--until", "30m ago"], [7200]),
        (["--since", "yesterday", "--until", "now"], [7200, 60]),
        (["--until", f"@{int(time.time()) - 100_000}"], [400_000]),
    ):
        assert [r["count"] for r in warden.json("events", "-", *flags, input=text)] == expected


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--kind exce", '"exec"'),
        ("--since lately", "is not a time"),
        ("--where file.pth=x", '"file.path"'),
        ("--where file.path", "FIELD=GLOB"),
        ("--format osf", '"ocsf"'),
        ("--tree --follow", "cannot go with"),
    ],
)
def test_wrong_usage_gets_one_line(warden, flags, said):
    done = warden.cli("events", *flags.split(), check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert said in done.stderr


def test_the_tree_follows_ancestry_through_subshells(incident):
    def shape(*flags):
        nodes = incident.events("--sandbox", "fix", "--tree", *flags)
        return [(n["depth"], n["kind"], n["process"]["argv"][0]) for n in nodes]

    whole = [(1, "exec", "sh"), (2, "exec", "sh"), (3, "exec", "cat"), (2, "exec", "rm")]
    assert shape() == whole
    reads = shape("--where", "file.path=*/note", "--where", "file.access=read")
    assert reads == [*whole[:3], (4, "open", "cat")]
    lines = incident.cli("events", "--sandbox", "fix", "--tree").stdout.splitlines()
    assert lines[3].startswith("   │  └─ ") and lines[3].endswith(" cat note")
    assert "rm note  [high: no-rm] deny" in lines[4]


def test_a_tree_of_any_depth_or_with_a_cycle_ends(warden):
    def call(pid, parent):
        process = {"pid": pid, "argv": ["x"], "parent": {"pid": parent}}
        return json.dumps({"kind": "exec", "process": process}) + "\n"

    text = "".join(call(pid, pid - 1) for pid in range(2, 50_000)) + call(1, 49_999)
    assert warden.cli("events", "-", "--tree", input=text).stdout.count("\n") == 50_000


def test_colour_is_for_terminals_and_a_sandbox_cannot_add_any(warden):
    process = {"pid": 1, "exe": "/bin/\x1b[31m", "argv": ["a\x1b]0;x\x07\nb"]}
    text = json.dumps({"kind": "exec", "sandbox": {"name": "\x1b[2J"}, "process": process})
    piped = warden.cli("events", "-", input=text).stdout
    assert "\x1b" not in piped and piped.count("\n") == 1

    ours, theirs = pty.openpty()
    environment = {k: v for k, v in warden.env.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    warden.cli("events", "-", input=text, stdout=theirs, env=environment)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert b"\x1b[1mexec\x1b[0m" in shown and b"\x1b[2J" not in shown


def test_a_damaged_block_is_named_and_the_rest_is_read(incident, tmp_path):
    copy = copy_of(incident, tmp_path)
    segment = max(copy.glob("*.cgj"), key=lambda path: path.stat().st_size)
    data = bytearray(segment.read_bytes())
    data[-260] ^= 4
    segment.write_bytes(data)

    done = incident.cli("verify", copy, "--json", check=False)
    assert done.returncode == 1 and json.loads(done.stdout)["faults"][0]["file"] == str(segment)
    done = incident.cli("events", copy, "--json", check=False)
    assert done.returncode == 1 and f"{segment}: passed over a damaged block" in done.stderr
    assert json_lines(done.stdout)[-1] == incident.events()[-1]


@pytest.mark.parametrize("sink", ["native", "ocsf", "ecs", "cef"])
def test_seals_in_a_sink_expose_a_shortened_journal(incident, tmp_path, sink):
    copy = copy_of(incident, tmp_path)
    seals = ["--seals", incident.folder / f"sink.{sink}"]
    assert incident.json("verify", copy, *seals)[0]["kept_seals"]["matched"] > 1

    for path in [copy / "head", *segments(tmp_path)[-2:]]:
        path.unlink()
    assert "only --seals can show" in incident.cli("verify", copy).stdout
    done = incident.cli("verify", copy, *seals, check=False)
    assert done.returncode == 1 and "shortened or rewritten" in done.stdout


def test_a_bundle_has_one_sandbox_and_stands_alone(incident, warden):
    bundle = warden.work / "fix.cgb"
    incident.cli("bundle", "fix", "-o", bundle)
    own = incident.events("--sandbox", "fix")
    assert [r for r in warden.json("events", bundle) if "sandbox" in r] == own
    assert [r for r in warden.json("replay", bundle) if "sandbox" in r] == own
    assert "no-rm" in warden.cli("report", "fix", bundle, "-o", "-").stdout
    warden.cli("verify", bundle, "--key", incident.state / "journal/journal.pub")
    assert warden.cli("verify", "-", input=bundle.read_bytes(), text=False).returncode == 0

    assert b"unrelated" in contents(*segments(incident.state))
    assert not any(word in contents(bundle) for word in (b"bystander", b"unrelated", b"earlier"))
    assert not warden.state.exists()


def test_an_investigator_needs_only_a_copy(incident, warden):
    copy = shutil.copytree(incident.state / "journal", warden.work / "copy")
    binary = shutil.copy(BINARY, warden.work)
    subprocess.run(["chown", "-R", str(NOBODY), warden.work], check=True)
    before = {path: path.stat().st_mtime_ns for path in [copy, *copy.iterdir()]}

    def run(command, status=0):
        argv = [binary, *command.split()] if not command.startswith("openssl") else command.split()
        options = {"user": NOBODY, "group": NOBODY, "extra_groups": [], "cwd": warden.work}
        done = subprocess.run(argv, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    assert "use sudo, or work on a copy" in run(f"events --state {incident.state}", 1)
    assert json_lines(run("events --state copy --json")) == incident.events()
    assert run("verify copy --key copy/journal.pub").startswith("ok: ")
    assert "--key, or --unsigned" in run("bundle fix --state copy -o a.cgb", 1)
    assert not (warden.work / "a.cgb").exists()
    assert "not signed" in run("bundle fix --state copy -o a.cgb --unsigned")
    assert "not signed" in run("verify a.cgb", 1)

    run("openssl genpkey -algorithm ed25519 -out mine.key")
    run("openssl pkey -in mine.key -pubout -out mine.pub")
    run("bundle fix --state copy -o a.cgb --key mine.key")
    run("verify a.cgb --key mine.pub")
    assert "another key" in run("verify a.cgb --key copy/journal.pub", 1)
    assert "another key" in run("verify copy --key mine.pub", 1)
    assert before == {path: path.stat().st_mtime_ns for path in [copy, *copy.iterdir()]}


def test_a_planted_token_appears_nowhere(warden):
    mark = "Zq7plantedX9"
    sinks = [
        {"type": "file", "path": str(warden.folder / f"sink.{name}"), "format": name}
        for name in ("native", "ocsf", "ecs", "cef")
    ]
    warden.configure({"redact": ["acme-\\w+"], "exporters": sinks})
    held = rule("hold", "process_creation", {"CommandLine|startswith": "/bin/echo"}, "pause")
    warden.daemon("--rules", warden.rules(held, DENY_RM))
    script = (
        f"API_TOKEN={mark} /bin/true -H 'Authorization: Bearer {mark}' acme-{mark};"
        f"/bin/echo https://user:{mark}@example.com/?access_token={mark};"
        f"rm --password {mark} ghp_{mark * 3}; true"
    )
    job = warden.start("sh", "-c", script, flags=["--name", "leaky"])
    request = warden.request()
    warden.cli("approve", request["id"])
    out, errors = job.communicate(timeout=TIMEOUT)
    assert mark in out
    warden.stop()
    warden.cli("export")
    warden.cli("bundle", "leaky", "-o", "leaky.cgb")
    warden.cli("report", "leaky", "-o", "leaky.html")

    places = {
        "journal": contents(*segments(warden.state)),
        "bundle": contents(warden.work / "leaky.cgb"),
        "report": (warden.work / "leaky.html").read_bytes(),
        "request": json.dumps(request).encode(),
        **{path.name: path.read_bytes() for path in warden.folder.glob("sink.*")},
    }
    for name, data in places.items():
        assert mark.encode() not in data and b"user:[redacted]@example.com" in data, name
    assert mark not in errors + warden.log.read_text()


@pytest.mark.parametrize(
    "kept", sorted(p.parent for p in ROOT.glob("tests/formats/*/journal")), ids=lambda p: p.name
)
def test_each_released_format_opens_whole(warden, kept):
    expected = json_lines((kept / "records.jsonl").read_text())
    key = ["--key", kept / "journal/journal.pub"]
    assert warden.json("events", kept / "journal") == expected
    result = warden.json("verify", kept / "journal", *key, "--seals", kept / "records.jsonl")[0]
    assert (result["records"], result["unsealed"], result["notes"]) == (len(expected), 0, [])
    for source in (kept / "journal", *segments(kept), kept / "fix-42.cgb"):
        warden.cli("verify", source, *key)
        assert warden.cli("replay", source, "--diff", "--json").stdout == ""
    own = [record for record in expected if record.get("sandbox", {}).get("name") == "fix-42"]
    assert warden.json("events", kept / "fix-42.cgb", "--sandbox", "fix-42") == own


@pytest.mark.parametrize("gate", [[], ["read", "write", "delete"]], ids=["traced", "gated"])
def test_a_url_that_is_taken_for_a_file_name_loses_its_password(warden, gate):
    (warden.work / "job").write_text(
        """url=https://user:hunter2@example.com
        echo $url/v1?page=2
        : > ftp:; cat ftp://user:hunter2@example.com/v1
        mkdir -p $url; : > $url/a; mv $url/a $url/b; rm $url/b $url/c; true"""
    )
    profile = warden.rules({"extends": "standard", "gate": ["exec", *gate]})
    warden.run("sh", "job", flags=["--profile", profile])
    assert "hunter2" not in warden.cli("events", "--json").stdout
    calls = warden.events("--where", "file.path=*redacted*example.com/b")
    kinds = [call["kind"] for call in calls if call["kind"] != "result"]
    assert [kinds.count(kind) for kind in ("rename", "delete")] == [1, 1]
