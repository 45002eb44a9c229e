"""What the exporters' tests share: servers, and journals that real runs made once."""

import atexit
import contextlib
import functools
import json
import random
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, TIMEOUT, Listener, Warden, json_lines, rule, wait_for

# Line ends, quotes, CEF's separators, a terminal escape, Slack markup, a forged syslog frame, and
# a byte that is not UTF-8.
HOSTILE = b"a\nb\r\"c'|d= act=x\\ \x1b[31m<!channel> & *e* 9 <13>1 \xff-end"
LONG = 100_000

MARKED = rule("marked", "process_creation", {"CommandLine|contains": "marked"}, message="Look.")
MARKED |= {"author": "cgwarden", "tags": ["attack.execution", "attack.t1059.004"]}

SMALL_JOB = rf"""
import os, subprocess
hostile = {HOSTILE!r}
open(hostile, "w").close()
subprocess.run([b"/bin/true", b"marked", hostile])
subprocess.run(["/bin/true", "marked", "long", "x" * {LONG}])
for number in range(300):
    open(f"file-{{number}}", "w").close()
"""

OPENS = """
number=0
while [ $((number += 1)) -le "$1" ]; do
    : </dev/null
    [ $((number % 10000)) != 0 ] || /bin/true marked $number
done
"""


EVENTFUL_RULES = [
    MARKED | {"level": "low", "cgwarden": {"score": 3}},
    rule("ask", "process_creation", {"CommandLine": "touch asked"}, "pause", score=10),
    rule("refuse", "process_creation", {"Image|endswith": "/rm"}, "deny", score=5),
    rule("secret", "file_access", {"TargetFilename|endswith": "/secret"}),
    rule("out", "network_connection", {"DestinationIp": "127.0.0.1"}),
    {
        "title": "Secret sent",
        "name": "leak",
        "correlation": {"type": "temporal_ordered", "rules": ["secret", "out"], "timespan": "1h"},
        "cgwarden": {"action": "alert", "score": 15},
    },
]

EVENTFUL_JOB = """
echo x > secret; cat secret; : > /dev/tcp/127.0.0.1/$1
touch asked; touch asked; /bin/rm secret; mv secret "two words"; ln -s asked link
/bin/true marked "$2" "" 'a\\x41'; : > "$2"
"""


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def decisions(records):
    return {r["id"]: (r["findings"], r["risk"], r["action"]) for r in records if "findings" in r}


def opens_job(warden, count):
    """A command that opens a file so many times, with a finding after every 10,000."""
    (warden.work / "job").write_text(OPENS)
    return ["sh", "-c", f"sh job {count}; true"]  # a short parent makes for short records


class Server:
    """One of the scripts in tests/servers, with its data in a folder of its own."""

    def __init__(self, name):
        self.script = ROOT / "tests/servers" / name
        self.folder = Path(tempfile.mkdtemp(prefix=f"cgw-{name}-"))
        self.folder.chmod(0o755)
        self.addresses = {}

    def __getitem__(self, name):
        return self.addresses[name]

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        self.addresses = json.loads(subprocess.check_output([self.script, "start", self.folder]))

    def kill(self):
        subprocess.run([self.script, "stop", self.folder], check=True, timeout=TIMEOUT)


class Journal:
    """The journal of one collector's life, to be copied into other state folders."""

    def __init__(self, work, rules=(MARKED,)):
        folder = Path(tempfile.mkdtemp(prefix="cgw-")).resolve()
        atexit.register(shutil.rmtree, folder)
        with contextlib.closing(Warden(folder)) as warden:
            warden.daemon("--no-default-rules", "--rules", warden.rules(*rules))
            work(warden)
            warden.stop()
            self.text = warden.cli("events", "--json").stdout
        self.folder = warden.state / "journal"
        self.records = json_lines(self.text)
        self.ids = [record["id"] for record in self.records]

    def give(self, warden, *sinks, **config):
        """Makes it the warden's journal, and these the sinks."""
        for name in ("journal", "keys"):
            shutil.copytree(self.folder.parent / name, warden.state / name, dirs_exist_ok=True)
        warden.configure({"exporters": sinks, **config})
        return self

    @property
    def long_ids(self):
        return [r["id"] for r in self.records if len(json.dumps(r)) > LONG]


@functools.cache
def small_journal():
    """A few hundred records: among them hostile text, a long command, and two findings."""

    def work(warden):
        (warden.work / "job.py").write_text(SMALL_JOB)
        warden.run(sys.executable, "-I", "-S", "job.py", flags=["--name", "small"])

    return Journal(work)


@functools.cache
def eventful_journal():
    """One collector stops, and one is killed after a sandbox. Under the third, sandbox "job" sets
    off a correlation, is granted a command and refused another, and writes hostile text."""

    def work(warden):
        warden.stop()
        warden.daemon("--no-default-rules", "--rules", warden.rules(*EVENTFUL_RULES))
        warden.run("true", "marked", flags=["--name", "earlier"])
        warden.stop(signal.SIGKILL)
        warden.daemon("--no-default-rules", "--rules", warden.rules(*EVENTFUL_RULES))
        (warden.work / "job").write_text(EVENTFUL_JOB)
        flags = ["--name", "job", "--label", "z=1", "--label", "a=2"]
        with contextlib.closing(Listener()) as listener:
            job = warden.start("bash", "job", listener.port, HOSTILE, flags=flags)
            warden.cli("approve", warden.request()["id"], "--for", "10m")
            assert job.wait(TIMEOUT) == 0

    return Journal(work, EVENTFUL_RULES)


@functools.cache
def large_journal():
    """More than 200,000 records, from eight sandboxes that run at the same time."""

    def work(warden):
        job = opens_job(warden, 25000)
        flags = ["--profile", "observe", "--name"]
        runs = [warden.start(*job, flags=[*flags, f"box-{number}"]) for number in range(8)]
        assert [run.wait(TIMEOUT) for run in runs] == [0] * 8

    return Journal(work)


def status(warden):
    """The status of the only sink."""
    (sink,) = warden.json("export", "--status")
    return sink


def set_aside(warden):
    files = (warden.state / "exporters").glob("*.rejected")
    return [entry for file in files for entry in json_lines(file.read_text())]


def once(items):
    """Without repeats, in the order of first arrival."""
    return list(dict.fromkeys(items))


def first_error(warden):
    """Exports until the only sink reports a failure, and returns that and all that was printed."""
    before = status(warden)["errors"]
    export = warden.spawn(warden.argv("export", "--follow"))
    sink = wait_for(lambda: (now := status(warden))["errors"] > before and now, "an error")
    export.terminate()
    printed = "".join(export.communicate(timeout=TIMEOUT))
    assert sink["lag"] > 0
    assert sink["rejected"] == 0
    return sink["last_error"], printed


def jumbled(documents, seed=1):
    """In any order, and a third of them twice."""
    chance = random.Random(seed)
    mixed = documents + chance.sample(documents, len(documents) // 3)
    chance.shuffle(mixed)
    return mixed


def verify(warden, documents, *flags):
    copy = warden.work / "copy.json"
    copy.write_text(lines(documents))
    done = warden.cli("verify", "--records", copy, "--json", *flags, check=False)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["ok"] else 1)
    return result


def named(result):
    return [fault.get("id") for fault in result["faults"]]


def without_journal(warden):
    """Leaves only the public key, and returns the flags that name it."""
    key = shutil.copy(warden.state / "journal/journal.pub", warden.work)
    shutil.rmtree(warden.state)
    return ["--key", key]
