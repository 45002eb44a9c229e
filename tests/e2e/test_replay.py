"""replay on written events and on journals, and profiles and replay files as people save them."""

import json
import random
import signal
import subprocess
import time

import pytest
from harness import TIMEOUT, json_lines, rule, wait_for

ETC_WRITE = {"kind": "open", "file": {"path": "/etc/nginx/nginx.conf", "access": "write"}}
PROFILE = """\
# What the build may do.
extends: standard
thresholds: {throttle: never, pause: 500}
allow:
  exec: &places
    - /srv/app/**

  write: *places
  otherwise: deny
rules:
  system-config-write: suspend  # no second chance
"""


def execution(*argv, **members):
    return {"kind": "exec", "process": {"exe": f"/usr/bin/{argv[0]}", "argv": argv}, **members}


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def replay(warden, events, *flags):
    return warden.json("replay", "-", *flags, input=lines(events))


def outcome(record):
    return [f["name"] for f in record.get("findings", [])], record.get("action")


def test_written_events_get_the_default_pack_and_the_records_profile(warden):
    push = execution("git", "push", "--force")
    in_dev = {**push, "sandbox": {"name": "other", "profile": "dev"}}
    records = replay(warden, [execution("ls"), push, in_dev])
    assert [record.get("action") for record in records] == [None, "pause", "alert"]
    assert [record["risk"] for record in records] == [0, 40, 20]
    assert "id" not in records[1] and "time" not in records[1]
    assert outcome(replay(warden, [push], "--no-default-rules")[0]) == ([], None)
    assert replay(warden, [push, in_dev], "--sandbox", "other") == records[2:]


def test_one_write_in_three_contexts(warden):
    dev, production, observe = (
        replay(warden, [ETC_WRITE], "--profile", name)[0]
        for name in ("dev", "production", "observe")
    )
    assert (dev["action"], production["action"]) == ("alert", "pause")
    assert observe["findings"] and observe["enforced"] is False


def test_diff_shows_new_lost_and_changed_and_where_history_parts(warden):
    def rules(**actions):
        return warden.rules(
            *(rule(n, "process_creation", {"Image|endswith": n}, a) for n, a in actions.items())
        )

    events = [execution(name) for name in ("same", "lost", "new", "changed", "new")]
    before = replay(warden, events, "--rules", rules(same="deny", lost="alert", changed="alert"))
    after = rules(same="deny", new="deny", changed="kill")
    diffs = [record["diff"] for record in replay(warden, before, "--rules", after, "--diff")]
    kinds = [[key for key in ("new", "lost", "changed") if diff[key]] for diff in diffs]
    assert kinds == [["lost"], ["new"], ["changed"], ["new"]]
    assert [diff["diverges"] for diff in diffs] == [False, True, False, False]
    text = warden.cli("replay", "-", "--rules", after, "--diff", input=lines(before)).stdout
    assert "alert -> kill" in text and text.count("would have gone differently") == 1


def test_speed_waits_between_records(warden):
    events = [execution("ls", time=f"2026-01-01T00:00:{second:02}Z") for second in (0, 30)]
    started = time.monotonic()
    assert len(replay(warden, events, "--speed", "100")) == 2
    assert time.monotonic() - started >= 0.3
    assert warden.cli("replay", "-", "--speed", "fast", check=False).returncode == 2


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--profile", "prodution"], 'did you mean "production"'),
        (["--profile", "missing.yml"], "missing.yml"),
        (["--rules", "missing"], "missing"),
        (["--sandbox", "nobody"], 'no records of sandbox "nobody"'),
    ],
)
@pytest.mark.parametrize("events", [[], [ETC_WRITE]], ids=["empty", "one"])
def test_a_wrong_option_is_one_line_and_no_output(warden, flags, said, events):
    done = warden.cli("replay", "-", *flags, input=lines(events), check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert said in done.stderr


def test_a_bad_line_is_named_and_the_others_are_scored(warden):
    (warden.work / "e.jsonl").write_text(lines([ETC_WRITE, {"kind": "exce"}, ETC_WRITE]))
    done = warden.cli("replay", "e.jsonl", "--json", check=False)
    assert done.returncode == 1 and len(json_lines(done.stdout)) == 2
    assert "e.jsonl:2:" in done.stderr and 'did you mean "exec"' in done.stderr


SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}
SAVED_YAML = {
    **SAVED,
    "capitals": lambda text: text.replace("deny", "Deny").replace("suspend", "SUSPEND").encode(),
    "documents": lambda text: (
        "---\n" + text.replace("\nrules:", "\n---\nrules:") + "---\n"
    ).encode(),
}


@pytest.mark.parametrize("saved", SAVED_YAML)
def test_files_load_as_people_save_them(warden, saved):
    save = SAVED_YAML[saved]
    events = warden.work / "events.jsonl"
    events.write_bytes(SAVED.get(saved, str.encode)(lines([execution("ls"), ETC_WRITE])))
    (warden.work / "ci.yaml").write_bytes(save(PROFILE))
    nested = "".join(f"    {line}\n" for line in PROFILE.splitlines())
    warden.config.write_bytes(save(f"profiles:\n  ci:\n{nested}"))
    for profile in ("ci.yaml", "ci"):
        assert [outcome(r) for r in warden.json("replay", events, "--profile", profile)] == [
            (["allow-exec"], "deny"),
            (["system-config-write", "allow-write"], "suspend"),
        ]


@pytest.mark.parametrize(
    ("wrong", "line", "said"),
    [
        (("otherwise", "otherwize"), 9, 'did you mean "otherwise"'),
        (("standard", "standart"), 2, 'did you mean "standard"'),
        (("config-write", "config-writ"), 11, 'did you mean "system-config-write"'),
        (("/srv/app", "srv/app"), 6, "not an absolute path"),
        (("pause: 500", "pause: lots"), 3, "lots"),
    ],
)
def test_a_mistake_gives_file_line_and_cause(warden, wrong, line, said):
    text = PROFILE.replace(*wrong)
    (warden.work / "ci.yml").write_text(text)
    in_file = warden.cli("replay", "-", "--profile", "ci.yml", check=False)
    warden.configure("profiles:\n  ci:\n" + "".join(f"    {row}\n" for row in text.splitlines()))
    in_config = warden.cli("replay", "-", "--profile", "ci", check=False)
    for done, place in ((in_file, f"ci.yml:{line}: "), (in_config, f"cgwarden.yaml:{line + 2}: ")):
        assert done.returncode == 1 and place in done.stderr and said in done.stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("description: " + "x" * (5 << 20), "4 MiB"),
        ("allow: " + "[" * 1000 + "]" * 1000, "32"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(28)),
            "200",
        ),
        ("", "empty"),
    ],
    ids=["large", "deep", "aliases", "empty"],
)
def test_a_profile_beyond_the_limits_is_refused(warden, text, said):
    (warden.work / "p.yml").write_text(text)
    done = warden.cli("replay", "-", "--profile", "p.yml", check=False)
    assert done.returncode == 1 and "p.yml" in done.stderr and said in done.stderr


def test_profiles_that_extend_each_other_are_refused(warden):
    warden.configure({"profiles": {"a": {"extends": "b"}, "b": {"extends": "a"}}})
    assert "circle" in warden.cli("replay", "-", "--profile", "a", check=False).stderr


def test_a_wrong_profile_for_a_journal_is_one_line_and_no_output(warden):
    warden.configure({"profiles": {"stored": {"extends": "dev"}}})
    warden.daemon()
    for _ in ("without a sandbox", "with one"):
        live = [record["id"] for record in warden.events()]
        warden.configure({})
        done = warden.cli("replay", "--profile", "prodution", check=False)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        again = [record["id"] for record in warden.json("replay", "--profile", "stored")]
        assert live and again[: len(live)] == live
        warden.run("true")


def test_a_journal_is_replayed_with_its_stored_rules(warden):
    rules = warden.rules(rule("no-rm", "process_creation", {"Image|endswith": "/rm"}, "deny"))
    warden.run("sh", "-c", "touch f; /bin/rm f; true", flags=["--rules", rules])
    rules.unlink()
    live = warden.events()
    assert (["no-rm"], "deny") in map(outcome, live)
    assert warden.json("replay")[: len(live)] == live

    new = warden.rules(rule("touch", "process_creation", {"Image|endswith": "/touch"}))
    assert [outcome(r) for r in warden.json("replay", "--diff", "--add-rules", new)] == [
        (["touch"], "alert")
    ]
    assert [outcome(r) for r in warden.json("replay", "--diff", "--rules", new)] == [
        (["touch"], "alert"),
        ([], None),
    ]


def random_rules(chance):
    def marked(word, action, score):
        return rule(
            word, "process_creation", {"CommandLine|startswith": f"env {word}"}, action, score=score
        )

    return [
        marked("ASK", "pause", 20),
        marked("NO", "deny", 5),
        marked("ODD", "alert", chance.choice([30, 45])),
        marked("SLOW", chance.choice(["alert", "throttle"]), 10),
        rule("secret", "file_access", {"TargetFilename|endswith": "/secret"}),
        rule("out", "network_connection", {"DestinationIp": "127.0.0.1"}),
        {
            "title": "Secret sent",
            "name": "leak",
            "correlation": {
                "type": "temporal_ordered",
                "rules": ["secret", "out"],
                "timespan": "2s",
            },
            "cgwarden": {"action": "pause", "score": 15},
        },
    ]


def random_job(chance, port):
    steps = [f"env {word}=%d true" for word in ("ASK", "ASK", "NO", "ODD", "SLOW")]
    steps += [f"cat secret; bash -c ': %d > /dev/tcp/127.0.0.1/{port}'", "echo > file-%d"]
    return "\n".join(chance.choice(steps) % chance.randrange(6) for _ in range(40)) + "\nexit 0\n"


def answer_at_random(warden, chance, request):
    terms = chance.choice([{}, {}, {"for": "200ms"}, {"scope": "rule", "for": "50ms"}])
    if chance.random() < 0.7:
        warden.control("approve", id=request["id"], **terms)
    else:
        warden.control("deny", id=request["id"])


def supervise_at_random(warden, chance, jobs, rules):
    """Answers requests or lets them time out, and in between reloads and restarts."""
    seen = []

    def step():
        for row in warden.control("ps")["sandboxes"]:
            if row["state"] == "suspended":
                warden.control("resume", sandbox=row["id"])
        for request in warden.pending():
            if request["id"] in seen:
                continue
            seen.append(request["id"])
            if len(seen) % 5 == 2:
                rules.write_text(warden.rules(*random_rules(chance)).read_text())
                warden.cli("reload")
            if len(seen) % 5 == 3:
                warden.stop(chance.choice([signal.SIGTERM, signal.SIGKILL]))
                warden.daemon("--rules", rules)
            if len(seen) % 7 != 1:
                answer_at_random(warden, chance, request)
        return all(job.poll() is not None for job in jobs)

    wait_for(step, "the jobs to end")


@pytest.mark.parametrize("seed", [1, 2])
def test_replay_repeats_a_random_live_run_from_any_segment(warden, listener, seed):
    chance = random.Random(seed)
    profile = {"half_life": "2s", "approval_timeout": "1s", "throttle": "80%"}
    warden.configure({"profiles": {"quick": {**profile, "limits": [{"exec": 25, "per": "2s"}]}}})
    rules = warden.rules(*random_rules(chance))
    (warden.work / "secret").write_text("")
    warden.daemon("--rules", rules)
    jobs = []
    for number in range(2):
        (warden.work / f"job-{number}").write_text(random_job(chance, listener.port))
        flags = ["--profile", "quick", "--ask", "none"]
        jobs.append(warden.start("sh", f"job-{number}", flags=flags, stderr=subprocess.DEVNULL))
    supervise_at_random(warden, chance, jobs, rules)
    assert [job.wait(TIMEOUT) for job in jobs] == [0, 0]
    warden.stop()

    live = warden.json("events")
    ops = {(record["kind"], record.get("op")) for record in live}
    assert {("approval", "approve"), ("approval", "timeout"), ("config", "reload")} <= ops
    assert any("leak" in outcome(record)[0] for record in live)
    segments = sorted((warden.state / "journal").glob("*.cgj"))
    assert len(segments) >= 3
    for segment in segments:
        assert warden.cli("replay", "--diff").stdout == ""
        again = warden.json("replay")
        assert again and again == live[-len(again) :]
        segment.unlink()


def test_a_record_that_is_too_deep_is_refused_at_a_stated_limit(warden):
    def nested(levels):
        return '{"kind":"exit","host":"[[\\"[","x":' + "[" * levels + "]" * levels + "}\n"

    done = warden.cli("replay", "-", "--json", input=nested(1000) + nested(999), check=False)
    assert (done.returncode, len(json_lines(done.stdout))) == (1, 1)
    assert done.stderr.endswith(":1: nested too deeply: the limit is 1000 levels\n")
