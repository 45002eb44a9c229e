"""Faults in a seeded random order, over one working set of sandboxes."""

import random
import signal
import subprocess

import pytest
from faults import (
    HOUR,
    Clock,
    bit_flip,
    disk_fill,
    disk_free,
    gaps,
    journal_back_up,
    journal_empty,
    small_disk,
)
from harness import TIMEOUT, cgroup_path, is_frozen, wait_for
from journal_format import segments
from sandboxes import rule_on

# Each try adds a byte to a file that is open already, which no gate holds.
TRIES = """exec 3>>tries; echo ready
while :; do rm run-guarded; unlink delete-guarded; echo >&3; sleep 0.05; done 2>/dev/null"""
COUNTS = 'exec 3>>"$0"; echo ready; while :; do echo >&3; done'


class Site:
    """A collector, and sandboxes that are busy, suspended, held, and frozen by something else."""

    def __init__(self, warden, cgroups, seed):
        self.warden, self.chance, self.clock = warden, random.Random(seed), Clock(warden)
        self.guarded = [warden.work / name for name in ("run-guarded", "delete-guarded", "asked")]
        for path in self.guarded:
            path.touch()
        rules = warden.rules(
            rule_on("exec", "run-guarded", "deny"),
            rule_on("delete", self.guarded[1], "deny"),
            rule_on("exec", "asked", "pause"),
        )
        profile = {"gate": ["exec", "delete"], "approval_timeout": "never"}
        journal = {"max_size": "1MB", "keep_size": "0"}
        warden.configure({"rules": [str(rules)], "profiles": {"p": profile}, "journal": journal})
        self.start()
        self.launch("busy", TRIES)
        self.launch("held", "echo ready; rm asked")
        warden.request()
        self.launch("suspended", COUNTS, "suspended")
        warden.cli("suspend", "suspended")
        paused = cgroups.make("paused")
        warden.spawn(cgroups.argv(paused, "sh", "-c", COUNTS, "paused")).stdout.readline()
        (paused / "cgroup.freeze").write_text("1")
        warden.cli("watch", paused)
        self.frozen = [cgroup_path(warden.sandbox(n)["cgroup"]) for n in ("held", "suspended")]
        self.frozen.append(paused)
        wait_for(lambda: all(map(is_frozen, self.frozen)), "the freezes")
        self.counts = self.progress()
        self.restore = journal_back_up(warden)

    def launch(self, name, script, *args):
        flags = ["--name", name, "--profile", "p", "--workspace", "/"]
        process = self.warden.start(
            "sh", "-c", script, *args, flags=flags, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        assert process.stdout.readline() == "ready\n"
        self.warden.sandbox(name)
        return process

    def progress(self):
        return [(self.warden.work / name).stat().st_size for name in ("suspended", "paused")]

    def start(self):
        self.warden.daemon("--no-default-rules", env=self.clock.env)

    def stop(self):
        self.warden.stop(self.chance.choice([signal.SIGKILL, signal.SIGTERM]))

    def said(self):
        """The gaps that this collector has recorded."""
        start = self.warden.json("events", "--kind", "config", "--where", "op=start", check=False)
        return gaps(self.warden, "--where", f"id={start[-1]['id'].split('-')[0]}-*")

    # Each fault leaves a collector running, and may return something to do after the kill.

    def restart(self):
        self.stop()
        self.start()

    def stall(self):
        self.warden.collector.send_signal(signal.SIGSTOP)
        self.check()
        self.warden.collector.send_signal(signal.SIGCONT)

    def keeper_killed(self):
        status = self.warden.control("status")
        for pid in set(self.warden.helpers()) - {status["pid"]}:
            # The collector must have its copy of each listener first.
            self.check_busy()
            subprocess.run(["kill", "-KILL", str(pid)], check=False)

    def reload(self):
        self.warden.cli("reload")

    def full_disk(self):
        disk_fill(self.warden)
        self.warden.cli("suspend", "victim")
        if self.chance.random() < 0.5:
            self.restart()
            assert self.warden.sandbox("victim")["state"] == "suspended"
        return lambda: disk_free(self.warden)

    def flipped_bit(self):
        self.stop()
        segment = segments(self.warden.state)[-1]
        before = self.warden.cli("events", segment, check=False).stdout
        bit_flip(segment, self.chance.randrange(segment.stat().st_size))
        # A bit in a seal, say, costs no record.
        lost = self.warden.cli("events", segment, check=False).stdout != before
        self.start()
        assert before and (not lost or any("journal" in gap for gap in self.said()))

    def old_journal(self):
        self.stop()
        self.restore()
        self.start()
        assert any("does not have this live sandbox" in gap for gap in self.said())

    def deleted_journal(self):
        journal_empty(self.warden)
        wait_for(lambda: any("deleted" in gap for gap in gaps(self.warden)), "the gap")

    def few_descriptors(self):
        self.stop()
        limit = f"--nofile={self.chance.randrange(5, 100)}"
        argv = ["prlimit", limit, *self.warden.argv("daemon", "--no-default-rules")]
        assert subprocess.run(argv, timeout=TIMEOUT, **self.warden.options({})).returncode != 0
        self.check()
        self.start()

    def clock_step(self):
        self.clock.step(self.chance.choice([-HOUR, HOUR]))

    FAULTS = (
        *(restart, stall, keeper_killed, reload, full_disk),
        *(flipped_bit, old_journal, deleted_journal, few_descriptors, clock_step),
    )

    def check(self):
        assert all(path.exists() for path in self.guarded), "a denied call ran"
        assert all(map(is_frozen, self.frozen)) and self.progress() == self.counts, "one thawed"

    def check_busy(self):
        """Its tries go on, so the gate really is being put to the test."""
        tries = self.warden.work / "tries"
        before = tries.stat().st_size
        wait_for(lambda: tries.stat().st_size > before, "the busy sandbox")

    def round(self, fault):
        if self.chance.random() < 0.3:
            self.restore = journal_back_up(self.warden)
        victim = self.launch("victim", "echo ready; read -r _")
        victim_id = self.warden.sandbox("victim")["id"]
        afterwards = fault(self)
        self.check()
        assert self.warden.control("kill", sandbox=victim_id)["ok"]
        assert victim.wait(TIMEOUT) == 128 + signal.SIGKILL
        victim.communicate()
        if afterwards:
            afterwards()
        if self.warden.sandbox("busy")["state"] == "suspended":
            self.warden.cli("resume", "busy")
        self.check_busy()
        self.check()


@pytest.mark.parametrize("rounds", [20, pytest.param(1000, marks=pytest.mark.full)])
def test_no_fault_opens_a_gate(warden, cgroups, rounds):
    with small_disk(warden.state / "journal", "4m"):
        site = Site(warden, cgroups, seed=rounds)
        faults = list(Site.FAULTS) * (rounds // len(Site.FAULTS))
        site.chance.shuffle(faults)
        for number, fault in enumerate(faults):
            print(number, fault.__name__)
            site.round(fault)
