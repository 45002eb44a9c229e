"""The journal under a live collector: rotation, crashes, retention and a full disk."""

import json
import random
import signal
import subprocess
import sys
import time

from faults import fill, small_disk
from harness import TIMEOUT, cgroup_path, is_frozen, rule, wait_for
from journal_format import SEAL, blocks, segments

OPENS = """
import os, sys
for number in range(int(sys.argv[1])):
    try:
        os.close(os.open(f"{os.getcwd()}/n{number}", os.O_RDONLY | os.O_CREAT))
        os.unlink(f"n{number}")
    except OSError:
        sys.exit(1)
"""
DENY_RM = rule("no-rm", "process_creation", {"Image|endswith": "/rm"}, "deny")


def verdict(warden, *flags):
    return warden.json("verify", *flags, check=False)[0]


def test_rotation_leaves_no_gap_and_no_repeat(warden):
    warden.configure({"journal": {"segment_size": "50kB"}})
    warden.daemon("--no-default-rules")
    follower = warden.folder / "followed"
    with follower.open("w") as out:
        warden.spawn(warden.argv("events", "--follow", "--json"), stdout=out)
    warden.run(sys.executable, "-c", OPENS, 50_000)
    warden.stop()

    printed = warden.cli("events", "--json").stdout
    records = [json.loads(line) for line in printed.splitlines()]
    assert [r["seq"] for r in records] == list(range(1, len(records) + 1))
    prefix = f"{warden.work}/n"
    made = [(r["kind"], r["file"]["path"]) for r in records if "file" in r]
    assert [m for m in made if m[1].startswith(prefix)] == [
        (kind, f"{prefix}{n}") for n in range(50_000) for kind in ("open", "delete")
    ]
    result = verdict(warden)
    assert result["ok"] and result["segments"] > 3
    assert (result["records"], result["unsealed"]) == (len(records), 0)
    wait_for(lambda: follower.stat().st_size >= len(printed), "the follower")
    assert follower.read_text() == printed


def test_seals_come_at_intervals_and_openssl_accepts_them(warden):
    warden.configure({"journal": {"seal_interval": "1h"}})
    warden.daemon()
    warden.run("true")
    assert verdict(warden)["unsealed"] > 0
    assert "not yet sealed" in warden.cli("verify").stdout
    warden.stop()

    warden.configure({"journal": {"seal_interval": "10ms"}})
    warden.daemon()
    warden.run("true")
    last = warden.events("--kind", "sandbox")[-1]["seq"]
    wait_for(lambda: verdict(warden)["sealed_seq"] >= last, "a seal")
    warden.stop()

    seals = [block for block in blocks(*segments(warden.state)) if block.type == SEAL]
    assert all(seal.summary[49:81] == seal.previous for seal in seals)
    (warden.work / "message").write_bytes(b"cgwarden seal 1\0" + seals[-1].summary[:81])
    (warden.work / "signature").write_bytes(seals[-1].summary[81:])
    check = "openssl pkeyutl -verify -pubin -rawin -in message -sigfile signature -inkey"
    key = warden.state / "journal/journal.pub"
    subprocess.run([*check.split(), key], cwd=warden.work, check=True)


def test_a_killed_collector_leaves_a_journal_that_opens(warden):
    """The writer alone is killed 200 times in tests/unit/journal_crash.c."""
    chance = random.Random(7)
    warden.configure({"journal": {"segment_size": "2kB", "seal_interval": "50ms"}})
    warden.daemon("--no-default-rules")
    warden.start("sh", "-c", "while :; do cat /etc/passwd; done", stdout=subprocess.DEVNULL)
    known = 0
    for _ in range(8):
        wait_for(lambda known=known: verdict(warden)["records"] > known + 10, "more records")
        time.sleep(chance.uniform(0, 0.15))
        known = verdict(warden)["records"]
        warden.stop(signal.SIGKILL)
        result = verdict(warden)
        assert result["ok"] and result["records"] >= known
        warden.daemon("--no-default-rules")
    numbers = [record["seq"] for record in warden.events()]
    assert numbers == list(range(1, len(numbers) + 1))
    assert verdict(warden)["late_seals"] > 0


def test_a_torn_tail_is_set_aside_and_reported(warden):
    warden.run("true")
    before = warden.events()
    segment = segments(warden.state)[-1]
    torn = segment.read_bytes()[:60]
    segment.write_bytes(segment.read_bytes() + torn)
    assert warden.events() == before
    assert "torn" in warden.cli("verify").stdout

    warden.run("true")
    (aside,) = warden.state.glob("journal/*.torn")
    assert aside.read_bytes() == torn
    assert [aside.name in gap["reason"] for gap in warden.events("--kind", "gap")].count(True) == 1
    assert warden.events()[: len(before)] == before
    assert verdict(warden)["ok"]


def test_retention_keeps_an_intervention_and_names_the_noise(warden):
    warden.configure({"journal": {"max_size": "100kB"}})
    warden.daemon("--no-default-rules", "--rules", warden.rules(DENY_RM))
    warden.run("sh", "-c", "rm x; true", flags=["--name", "held"])
    held = warden.events("--sandbox", "held")
    warden.run(sys.executable, "-c", OPENS, 20_000, flags=["--name", "noisy"])
    wait_for(lambda: not warden.events("--sandbox", "held"), "retention")
    warden.stop()

    (bundle,) = warden.state.glob("bundles/*")
    assert warden.json("events", bundle, "--sandbox", "held") == held
    assert warden.cli("replay", bundle, "--diff", "--json").stdout == ""
    assert verdict(warden, bundle)["ok"] and verdict(warden)["ok"]
    gap = warden.events("--kind", "gap", "--where", "op=expired")[-1]
    assert gap["detail"]["largest"]["name"] == "noisy" and gap["count"] > 0


def test_a_full_disk_freezes_until_there_is_room(warden):
    folder = warden.state / "journal"
    script = "i=0; until [ -e stop ]; do i=$((i+1)); /bin/true $i; done; echo $i"
    with small_disk(folder):
        warden.daemon()
        job = warden.start("sh", "-c", script, flags=["--name", "busy"])
        cgroup = cgroup_path(warden.sandbox("busy")["cgroup"])
        fill(folder / "ballast")
        wait_for(lambda: is_frozen(cgroup), "the freeze")
        assert "No space left" in wait_for(lambda: warden.control("status").get("journal_error"))
        assert "No space left" in warden.sandbox("busy")["frozen_reason"]
        listed = warden.cli("ps")
        assert "running (frozen)" in listed.stdout and "No space left" in listed.stderr
        assert verdict(warden)["ok"]
        (warden.work / "stop").touch()
        assert is_frozen(cgroup) and job.poll() is None

        (folder / "ballast").unlink()
        count = int(job.communicate(timeout=TIMEOUT)[0])
        calls = warden.events("--kind", "exec", "--where", "process.exe=*/true")
        assert [int(call["process"]["argv"][1]) for call in calls] == list(range(1, count + 1))
        warden.stop()
        assert verdict(warden)["ok"]
