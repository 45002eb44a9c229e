"""learn, annotate and tune."""

import json

from harness import TIMEOUT, rule, wait_for

JOB = """#!/bin/sh
set -e
export PATH=/usr/bin:/bin
rm -rf repo && git init -q repo && cd repo
echo 'int main(void) { return 0; }' > a.c && sed -i s/0/00/ a.c && date +%N > stamp
git add -A && git -c user.name=a -c user.email=a@example.com commit -qm first
scratch=$(mktemp -d) && cc -o "$scratch/a" a.c && "$scratch/a" && rm -r "$scratch"
cd .. && echo > "lock.$$" && rm "lock.$$" && echo job > /proc/self/comm
bash -c ": > /dev/tcp/127.0.0.1/$1"
eval "${EXTRA:-}"
"""


def test_a_learnt_profile_passes_a_rerun_and_stops_what_is_new(warden, listener):
    job = warden.folder / "job"
    job.write_text(JOB)
    job.chmod(0o755)
    warden.daemon()
    warden.run(job, listener.port, flags=["--name", "first"])
    learnt = warden.rules(warden.cli("learn", "first").stdout)
    flags = ["--profile", learnt, "--ask", "none"]

    def rerun(extra):
        """Returns the record that was held, or None if the job ran to its end."""
        process = warden.start(job, listener.port, flags=flags, env={**warden.env, "EXTRA": extra})
        wait_for(lambda: process.poll() is not None or warden.pending(), "the job")
        held = warden.pending()
        for request in held:
            warden.cli("deny", request["id"])
        assert (process.wait(TIMEOUT) != 0) == bool(held), process.stderr.read()
        return held[0]["event"] if held else None

    assert rerun("") is None
    assert rerun("id")["process"]["exe"] == "/usr/bin/id"
    assert rerun("echo > notes.txt")["file"]["path"] == str(warden.work / "notes.txt")
    assert rerun(f"bash -c ': > /dev/tcp/127.0.0.2/{listener.port}'")["net"]["ip"] == "127.0.0.2"
    assert not (warden.work / "notes.txt").exists()


def write_records(warden, *records):
    """Numbers them t-1, t-2 and so on, all in one sandbox."""
    path = warden.work / "records.jsonl"
    whole = ({"id": f"t-{n}", "sandbox": {"name": "box"}, **r} for n, r in enumerate(records, 1))
    path.write_text("".join(json.dumps(record) + "\n" for record in whole))
    return path


def execution(*argv, **members):
    return {"kind": "exec", "process": {"exe": f"/usr/bin/{argv[0]}", "argv": argv}, **members}


def answer(op, number):
    return {"kind": "approval", "op": op, "request": f"t-{number}"}


def annotation(number, justified):
    return {"kind": "approval", "op": "annotate", "ref": f"t-{number}", "justified": justified}


def test_learn_leaves_out_what_was_refused(warden):
    path = write_records(
        warden,
        execution("make"),
        execution("rm", action="deny"),
        execution("curl", action="pause"),
        execution("git", action="pause", findings=[{"rule": "push", "action": "pause"}]),
        answer("deny", 3),
        answer("approve", 4),
        {"kind": "connect", "net": {"ip": "203.0.113.7", "port": 443, "host": "Example.com"}},
        {"kind": "connect", "net": {"ip": "2001:db8::1", "port": 22}},
        {"kind": "open", "file": {"path": "/dev/null", "access": "write"}},
    )
    done = warden.cli("learn", "box", "--from", path, "--json")
    allow = json.loads(done.stdout)["allow"]
    assert allow["exec"] == ["/usr/bin/git", "/usr/bin/make"] and allow["write"] == []
    assert allow["egress"] == ["example.com:443", "[2001:db8::1]:22"]
    assert "rule push will stop a rerun" in done.stderr
    assert (
        warden.json(
            "learn", "box", "--from", path, "--unused", "--profile", warden.rules(done.stdout)
        )
        == []
    )
    missing = warden.cli("learn", "box", "bax", "--from", path, check=False)
    assert (missing.returncode, missing.stdout) == (1, "") and '"bax"' in missing.stderr


def test_learn_says_what_it_generalised(warden):
    def write(path):
        return {"kind": "open", "file": {"path": path, "access": "write"}}

    path = write_records(warden, execution("make"), write("/srv/#"), write("/srv/#81"), write("/a"))
    done = warden.cli("learn", "box", "--from", path)
    assert '- "/srv/#*"  # generalised from /srv/# and 1 more\n' in done.stdout
    assert done.stderr == "cgwarden: generalised to /srv/#*, from /srv/# and 1 more\n"


def test_unused_lists_what_a_profile_grants_in_vain(warden):
    allow = {
        "exec": ["/usr/bin/*", "/opt/**"],
        "egress": ["example.com:443"],
        "write": ["$WORKSPACE"],
    }
    profile = warden.rules({"name": "ci", "allow": allow})
    warden.run(
        "sh",
        "-c",
        "echo > f",
        flags=["--name", "box", "--profile", profile, "--workspace", warden.work],
    )
    assert warden.json("learn", "box", "--unused") == [
        {"profile": "ci", "list": "exec", "entry": "/opt/**"},
        {"profile": "ci", "list": "egress", "entry": "example.com:443"},
    ]


def test_a_false_finding_becomes_a_filter_for_that_action_alone(warden):
    rules = warden.rules(rule("echo", "process_creation", {"Image|endswith": "/echo"}))
    odd = 'a*b "c"\\\n\udcff'
    warden.daemon("--rules", rules)
    for word in (odd, "bad", "A*B"):
        warden.run("/bin/echo", word)
    first, second, _ = warden.events("--findings", "--kind", "exec")
    assert warden.cli("tune").stdout == ""
    warden.cli("annotate", first["id"], "false")
    warden.cli("annotate", second["id"], "false")
    warden.cli("annotate", second["id"], "true")
    text = warden.cli("tune").stdout
    assert "findings 3 -> 2" in text and "justified findings 1 -> 1" in text
    changed = warden.json("replay", "--diff", "--add-rules", warden.rules(text))
    assert [record["id"] for record in changed] == [first["id"]]


def scored(warden, *records):
    """The records with the findings of the default pack and of the configuration."""
    path = write_records(warden, *records)
    path.write_text(warden.cli("replay", path, "--json").stdout)
    return path


def test_approvals_become_advice_unless_someone_objected(warden):
    def push(branch):
        return execution("git", "push", "-f", "origin", branch, gate="seccomp")

    once = [push("topic"), answer("approve", 1)]
    done = warden.cli("tune", scored(warden, *once))
    assert done.stdout == "" and "1 action was approved only once" in done.stderr

    def answered(branch, op, number):
        return [push(branch), answer(op, number)]

    records = once + answered("topic", "approve", 3)
    records += answered("main", "approve", 5) + answered("main", "approve", 7)
    records += answered("main", "deny", 9) + [push("topic")]
    advice, tally = warden.json("tune", scored(warden, *records))
    assert advice["type"] == "filter" and "git push -f origin topic" in advice["yaml"]
    assert advice["lets_through"] == 3
    assert ["nobody judged" in line for line in advice["examples"]] == [False, False, True]
    assert tally["before"]["interventions"] - tally["after"]["interventions"] == 3


def test_thresholds_and_allow_lists_get_advice(warden):
    rules = warden.rules(
        *(rule(n, "process_creation", {"Image|endswith": n}, score=55) for n in "ab")
    )
    standard = {"thresholds": {"throttle": "off"}, "allow": {"write": []}}
    warden.configure({"rules": [str(rules)], "profiles": {"standard": standard}})
    write = {"kind": "open", "file": {"path": "/srv/x", "access": "write"}}
    records = [write, answer("approve", 1), execution("a"), execution("b"), answer("approve", 4)]
    records += [annotation(1, False), annotation(4, False)]
    allow, _, threshold, tally = warden.json("tune", scored(warden, *records))
    assert allow["summary"] == 'in profile standard, add "/srv/x" to allow.write'
    assert threshold["yaml"] == "thresholds: {pause: 120}\n"
    assert (tally["before"]["interventions"], tally["after"]["interventions"]) == (2, 1)
    upheld = scored(warden, *records, annotation(4, True))
    assert [advice["type"] for advice in warden.json("tune", upheld)] == ["allow", "replay"]


def test_tune_refuses_a_pipe_under_any_name(warden):
    for pipe in ("-", "/dev/stdin"):
        done = warden.cli("tune", pipe, input=json.dumps(execution("id")), check=False)
        assert done.returncode == 2 and "give it a file" in done.stderr
