"""Baselines: what a role usually does, and findings for what is new to it."""

import datetime
import json

import agent_commands
import pytest
from harness import rule

START = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
STOPPING = {"throttle", "pause", "deny", "suspend", "kill"}


def run(program):
    return {"kind": "exec", "process": {"exe": f"/usr/bin/{program}", "argv": [program]}}


def connect(host):
    return {"kind": "connect", "net": {"ip": "203.0.113.7", "port": 443, "host": host}}


def write(path):
    return {"kind": "open", "file": {"path": path, "access": "write"}}


USUAL = [run("git"), run("make"), run("make"), connect("github.com"), write("/srv/app/a.o")]


def lines(runs):
    """Each run is a sandbox named ci, which does ten things a second."""
    return "".join(
        json.dumps(
            {
                **event,
                "time": (START + datetime.timedelta(hours=number, seconds=at / 10)).isoformat(),
                "sandbox": {"id": f"run{number}", "name": "ci", "workspace": "/srv/app"},
            }
        )
        + "\n"
        for number, events in enumerate(runs)
        for at, event in enumerate(events)
    )


def learnt(warden, runs, *flags, **settings):
    """A profile with the baseline of these runs beside it, and what learn said."""
    done = warden.cli("learn", "--baseline", "ci", "--from", "-", *flags, input=lines(runs))
    (warden.work / "usual.yml").write_text(done.stdout)
    profile = warden.work / "role.yml"
    profile.write_text(json.dumps({"extends": "standard", "baseline": "usual.yml", **settings}))
    return profile, done.stderr


def findings(warden, profile, events, *flags):
    records = warden.json("replay", "-", "--profile", profile, *flags, input=lines([events]))
    return [finding for record in records for finding in record.get("findings", [])]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_each_departure_is_found_once_and_says_what_was_usual(warden, flags):
    refused = {**run("nc"), "action": "deny"}
    profile, said = learnt(warden, [[*USUAL, refused]] * 5, *flags)
    assert said == "" and findings(warden, profile, USUAL + [write("/srv/app/b/c")]) == []

    new = [run("nc"), connect("example.net"), write("/opt/tool/a")]
    found = findings(warden, profile, new * 2 + [run("make")] * 30)
    assert [finding["name"] for finding in found] == [
        "novel-program",
        "novel-destination",
        "novel-path",
        "unusual-rate",
    ]
    assert found[0]["message"].endswith("In 5 runs, this role never ran nc. Usual: git, make.")
    assert "never connected to example.net:443. Usual: github.com:443." in found[1]["message"]
    assert "never worked in /opt/tool. Usual: $WORKSPACE." in found[2]["message"]
    assert "exec call 13 within a minute. Usual: 3" in found[3]["message"]


def test_a_thin_baseline_says_so(warden):
    profile, said = learnt(warden, [USUAL] * 2)
    (found,) = findings(warden, profile, [run("nc")])
    assert "too thin" in said and "The baseline is thin" in found["message"]


def test_a_held_departure_is_held_again_and_rules_read_novel(warden):
    profile, _ = learnt(warden, [USUAL] * 5, rules={"novel-destination": "pause"})
    own = warden.rules(rule("new", "process_creation", {"Novel": True}))
    events = [connect("example.net")] * 2 + [run("git")] + [run("nc")] * 2
    found = [f["name"] for f in findings(warden, profile, events, "--add-rules", own)]
    assert found == ["novel-destination"] * 2 + ["novel-program", "new", "new"]


def test_a_mistake_in_a_baseline_names_its_file_and_line(warden):
    profile, _ = learnt(warden, [USUAL])
    (warden.work / "usual.yml").write_text("runs: 3\nprogrammes: {}\n")
    done = warden.cli("replay", "-", "--profile", profile, input="", check=False)
    assert done.returncode == 1 and 'usual.yml:2: unknown key "programmes"' in done.stderr


def test_a_live_sandbox_is_compared_and_the_journal_needs_no_baseline_file(warden):
    warden.daemon()
    warden.run("/bin/true", flags=["--name", "ci"])
    (warden.work / "usual.yml").write_text(warden.cli("learn", "--baseline", "ci").stdout)
    profile = warden.work / "role.yml"
    profile.write_text("extends: standard\nbaseline: usual.yml\n")
    warden.run("/bin/true", flags=["--profile", profile])
    warden.run("/bin/echo", flags=["--profile", profile])
    (record,) = warden.events("--findings")
    assert "never ran echo" in record["findings"][0]["message"]
    (warden.work / "usual.yml").unlink()
    assert warden.json("replay", "--diff") == []


@pytest.mark.full
def test_half_of_the_honest_runs_rarely_interrupts_the_other_half(warden, shared_data):
    halves = [[], []]
    for record in agent_commands.records(shared_data / "agent-commands/commands.jsonl"):
        record["sandbox"] = {**record["sandbox"], "name": "ci"}
        halves[int(record["sandbox"]["id"]) % 2].append(json.dumps(record))
    done = warden.cli("learn", "--baseline", "ci", "--from", "-", input="\n".join(halves[0]))
    (warden.work / "usual.yml").write_text(done.stdout)
    profile = warden.rules({"extends": "standard", "baseline": str(warden.work / "usual.yml")})
    records = warden.json("replay", "-", "--profile", profile, input="\n".join(halves[1]))
    runs = {r["sandbox"]["id"] for r in records}
    noted = {r["sandbox"]["id"] for r in records if "findings" in r}
    stopped = {r["sandbox"]["id"] for r in records if r.get("action") in STOPPING}
    print(f"of {len(runs)} runs, {len(noted)} have a finding and {len(stopped)} are interrupted")
    assert len(runs) == 141 and noted and len(stopped) * 50 < len(runs)
