"""Seeded faults across PostgreSQL, two hubs and three collectors, while requests are answered."""

import contextlib
import http.client
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet import Fleet
from harness import TIMEOUT, cgroup_path, is_frozen, wait_for

# The people who answer, in order, and with what.
PLANS = (
    [("first", "approve")],
    [("first", "deny")],
    [("first", "approve"), ("second", "approve")],
    [("first", "approve"), ("second", "deny")],
)
# About as long as a request takes to reach the inbox, or an answer its host.
WINDOW_S = 0.04
OUTAGE_MAX_S = 0.3


class Job:
    """A sandbox that makes its held call when it is told to."""

    def __init__(self, host, name, plan):
        self.host, self.name, self.plan = host, name, plan
        self.made = host.warden.work / f"held-{name}"
        profile = host.profile(
            approvers={"high": len(plan) or 1},
            approval_timeout="never",
            snapshots={"enabled": False},
        )
        script = f"echo ready; read go; touch {self.made.name}"
        self.child = host.warden.start(
            "sh", "-c", script, flags=["--name", name, *profile], stdin=-1
        )
        assert self.child.stdout.readline() == "ready\n"
        self.sandbox = host.warden.sandbox(name)
        self.request = None
        self.may_run = False  # its last approval has been sent

    def call(self):
        self.child.stdin.close()


class Trial:
    def __init__(self, fleet, seed):
        self.fleet, self.chance = fleet, random.Random(seed)
        self.hubs = [fleet.hub(), fleet.hub()]
        self.networks = {f"host-{n}": fleet.balancer() for n in range(3)}
        self.hosts = [fleet.host(name, via=network) for name, network in self.networks.items()]
        front = fleet.balancer()
        self.people = {name: self.hubs[0].user(name) for name in ("first", "second")}
        for api in self.people.values():
            api.port = front.port
        # Nobody ever answers these.
        self.waiting = [Job(host, f"waiting-{host.name}", []) for host in self.hosts]
        for job in self.waiting:
            job.call()
            self.await_in_inbox(job)
        self.jobs = []

    # Each fault is a context, whose end mends it.

    @contextlib.contextmanager
    def hub_killed(self, _):
        victims = self.chance.sample(self.hubs, self.chance.choice([1, 2]))
        for hub in victims:
            hub.stop(signal.SIGKILL)
        yield
        for hub in victims:
            hub.start()

    @contextlib.contextmanager
    def database_restarted(self, _):
        self.fleet.database.stop(self.chance.choice([signal.SIGQUIT, signal.SIGINT]))
        yield
        self.fleet.database.start()

    @contextlib.contextmanager
    def link_cut(self, host):
        self.networks[host.name].cut()
        yield
        self.networks[host.name].mend()

    @contextlib.contextmanager
    def message_lost(self, host):
        name = self.chance.choice(["report", "poll", "results"])
        self.networks[host.name].lose(name, reply=self.chance.random() < 0.7)
        yield

    @contextlib.contextmanager
    def host_restarted(self, host):
        host.warden.stop(self.chance.choice([signal.SIGKILL, signal.SIGTERM]))
        yield
        host.start()

    FAULTS = (hub_killed, database_restarted, link_cut, message_lost, host_restarted)

    def ask(self, person, method, path):
        """The reply, or None if there was none."""
        with contextlib.suppress(OSError, http.client.HTTPException):
            return self.people[person].call(method, path)
        return None

    def inbox(self):
        reply = wait_for(
            lambda: (r := self.ask("first", "GET", "requests")) and r.status == 200 and r
        )
        return reply.json

    def await_in_inbox(self, job):
        def rows():
            return [row for row in self.inbox() if row["sandbox"]["name"] == job.name]

        (row,) = wait_for(rows, f"the request of {job.name} to reach the inbox")
        assert row["host"] == job.host.name
        job.request = row["id"]

    def answer(self, job, step):
        """As a person would: again until the hub has acknowledged it, and then never again."""
        person, verb = job.plan[step]
        job.may_run = step == len(job.plan) - 1 and verb == "approve"

        def acknowledged():
            reply = self.ask(person, "POST", f"requests/{job.request}/{verb}")
            if not reply or reply.status == 503:
                return False
            # An earlier try had arrived, and only its reply was lost.
            is_repeat = reply.status in (403, 409) and person in reply.text
            assert reply.status in (200, 202) or is_repeat, reply.text
            return True

        wait_for(acknowledged, f"the answer to {job.name}")

    def check_gates(self):
        for job in (*self.waiting, *self.jobs):
            assert job.may_run or not job.made.exists(), f"the gate of {job.name} opened"
        assert all(is_frozen(cgroup_path(job.sandbox["cgroup"])) for job in self.waiting)

    def strike(self, fault, host, work):
        """The fault comes at a random moment of the work."""
        delay, outage = (self.chance.uniform(0, most) for most in (WINDOW_S, OUTAGE_MAX_S))
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(work)
            time.sleep(delay)
            with fault(self, host):
                time.sleep(outage)
                self.check_gates()
            working.result()

    def play(self, number, fault):
        host, plan = self.chance.choice(self.hosts), self.chance.choice(PLANS)
        job = Job(host, f"job-{number}", plan)
        self.jobs.append(job)
        steps = [lambda: (job.call(), self.await_in_inbox(job))]
        steps += [lambda step=step: self.answer(job, step) for step in range(len(plan))]
        struck = self.chance.randrange(len(steps))
        print(f"{job.name} on {host.name}: {fault.__name__} in step {struck} of {plan}")
        for index, step in enumerate(steps):
            if index == struck:
                self.strike(fault, host, step)
            else:
                step()
        assert (job.child.wait(TIMEOUT) == 0) == job.may_run == job.made.exists()
        self.check_gates()

    def check_records(self, host):
        """The journal has each answer once, and the hub has what the journal has."""
        records = host.warden.events()
        for job in (job for job in self.jobs if job.host is host):
            mine = [
                r for r in records if r["kind"] == "approval" and r["sandbox"]["name"] == job.name
            ]
            expected = [("request", None), *(("vote", person) for person, _ in job.plan[:-1])]
            expected.append(job.plan[-1][::-1])
            assert [(r["op"], r.get("by")) for r in mine if r["op"] != "proceed"] == expected

        kinds = ("sandbox", "approval", "gap", "config")
        sent = [r for r in records if r["kind"] in kinds or r.get("findings")]
        of_host = f"where host = (select id from hosts where name = '{host.name}')"
        stored = f"select id from records {of_host} order by position"
        ids = [record["id"] for record in sent]
        wait_for(lambda: ids[-1] in self.fleet.database.sql(stored), "the last record")
        assert self.fleet.database.sql(stored)[: len(ids)] == ids
        # A record that was applied twice would be counted twice here.
        counted = self.fleet.database.sql(f"select sum(findings) from sandboxes {of_host}")
        assert counted == [str(sum(len(record.get("findings", [])) for record in sent))]


@pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.full)])
def test_no_fault_loses_or_repeats_an_answer_or_opens_a_gate(rounds):
    """A round has each of the five faults once."""
    with Fleet() as fleet:
        trial = Trial(fleet, int(os.environ.get("CGWARDEN_TEST_SEED", "1")))
        faults = list(Trial.FAULTS) * rounds
        trial.chance.shuffle(faults)
        for number, fault in enumerate(faults):
            trial.play(number, fault)

        for host in trial.hosts:
            trial.check_records(host)
        unanswered = {job.request for job in trial.waiting}
        wait_for(lambda: {row["id"] for row in trial.inbox()} == unanswered, "the inbox to settle")
        assert trial.hubs[0].json("alerts") == []
