"""One hub with thousands of simulated hosts, which speak the real protocol over TLS.

Each host holds a poll, and on a second connection reports a sandbox and a seal once a minute, as
an idle collector does. Meanwhile random hosts open requests. A person's stream and page are
simulated too, and each request is answered as soon as it is in the inbox.
"""

import asyncio
import asyncio.sslproto
import contextlib
import gc
import json
import random
import re
import resource
import ssl
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleet import Fleet, Hub
from harness import ROOT
from rig import report
from simulated_host import SimulatedHost

REPORT_EVERY = 60
REQUESTS_PER_SECOND = 10
STREAMS = 20
ENROLLED_AT_ONCE = 20
TARGET_MS, TARGET_MB = 250, 256

# By default asyncio has 256 KiB for each TLS connection.
asyncio.sslproto.SSLProtocol.max_size = 4096  # type: ignore[misc]


class Connection:
    """HTTP/1.1, kept alive. Like curl, it connects again if the server has closed it meanwhile."""

    def __init__(self, hub: Hub):
        self.hub = hub
        self.ends: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def begin(self, line: str, authorization: str, body: bytes = b"") -> bytes:
        """Sends a request, and returns the reply's headers."""
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {authorization}\r\n"
        for may_retry in (bool(self.ends), False):
            self.ends = self.ends or await asyncio.open_connection(
                "127.0.0.1", self.hub.port, ssl=self.hub.tls, server_hostname="localhost"
            )
            try:
                self.ends[1].write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
                return await self.ends[0].readuntil(b"\r\n\r\n")
            except (OSError, asyncio.IncompleteReadError):
                self.close()
                if not may_retry:
                    raise
        raise AssertionError

    async def ask(self, line: str, authorization: str, body: bytes = b"") -> Any:
        if self.ends and self.ends[0].at_eof():
            self.close()
        head = await self.begin(line, authorization, body)
        length = re.search(rb"Content-Length: (\d+)", head)
        assert self.ends and length, head
        text = await self.ends[0].readexactly(int(length[1]))
        assert head.startswith(b"HTTP/1.1 20"), (line, text)
        return json.loads(text)

    def close(self) -> None:
        if self.ends:
            self.ends[1].transport.abort()
        self.ends = None


class Member:
    """A simulated host with its two connections."""

    def __init__(self, hub: Hub, number: int):
        self.host = SimulatedHost(hub.port, f"host-{number}")
        self.reports, self.polls = Connection(hub), Connection(hub)
        self.reporting = asyncio.Lock()
        self.start = self.host.start_sandbox("agent")

    async def send(self, connection: Connection, name: str, message: dict) -> Any:
        path, body = f"/link/v1/{name}", json.dumps(message).encode()
        return await connection.ask(f"POST {path}", self.host.authorization(path, body), body)

    async def report(self, *records: dict) -> None:
        async with self.reporting:
            reply = await self.send(self.reports, "report", self.host.report_body(*records))
            assert reply["accepted"]
            self.host.turn = reply["turn"]

    async def keep_reporting(self, first_after: float) -> None:
        await asyncio.sleep(first_after)
        while True:
            await self.report(self.host.seal(next(self.host.seqs)))
            await asyncio.sleep(REPORT_EVERY)

    async def keep_polling(self, arrivals: dict[str, float]) -> None:
        while True:
            for call in (await self.send(self.polls, "poll", {"policy": 0}))["calls"]:
                result, record = self.host.carry_out(call)
                arrivals[record["request"]] = time.monotonic()
                await self.send(self.polls, f"results/{call['id']}", result)
                await self.report(record)


class Trial:
    def __init__(self, hub: Hub, hosts: int):
        self.hub, self.seeded = hub, random.Random(1)
        self.members = [Member(hub, number) for number in range(hosts)]
        self.bearer = f"Bearer {hub.user('bench').token}"
        self.idle = [Connection(hub) for _ in range(4)]
        self.streamed: dict[str, asyncio.Event] = {}
        self.arrivals: dict[str, float] = {}
        self.to_inbox: list[float] = []
        self.to_host: list[float] = []
        self.tasks = asyncio.TaskGroup()
        self.endless: list[asyncio.Task] = []

    def keep(self, work: Any) -> None:
        self.endless.append(self.tasks.create_task(work))

    async def join(self, members: list[Member], invitation: str) -> None:
        for member in members:
            asked = {"invite": invitation, "name": member.host.name}
            await member.send(member.reports, "enrol", asked)
            await member.report(member.start)
            self.keep(member.keep_polling(self.arrivals))
            self.keep(member.keep_reporting(self.seeded.uniform(0, REPORT_EVERY)))

    async def watch(self, counts: bool) -> None:
        connection = Connection(self.hub)
        await connection.begin("GET /api/v1/stream?kind=approval,sandbox", self.bearer)
        assert connection.ends
        while line := await connection.ends[0].readline():
            found = counts and re.search(rb'"request": "([^"]*)"', line)
            if found and (event := self.streamed.get(found[1].decode())):
                event.set()
        raise AssertionError("the stream has ended")

    async def request(self, member: Member) -> None:
        """From the held call to the page that has fetched it, and from the click to the host."""
        person = self.idle.pop() if self.idle else Connection(self.hub)
        began = time.monotonic()
        records = member.host.hold(member.start["sandbox"], "git", "push", "--force")
        name = records[0]["id"]
        self.streamed[name] = asyncio.Event()
        reporting = self.tasks.create_task(member.report(*records))
        await self.streamed[name].wait()
        assert name in (await person.ask("GET /api/v1/session", self.bearer))["requests"]
        await person.ask(f"GET /api/v1/requests/{name}", self.bearer)
        shown = time.monotonic()
        await person.ask(f"POST /api/v1/requests/{name}/approve", self.bearer)
        while name not in self.arrivals:
            await asyncio.sleep(0.1)
        self.to_inbox.append(1000 * (shown - began))
        self.to_host.append(1000 * (self.arrivals[name] - shown))
        self.idle.append(person)
        await reporting

    async def run(self, seconds: float, meter: "Meter") -> None:
        invitation = self.hub.invite("--uses", len(self.members))
        async with self.tasks:
            groups = [self.members[n::ENROLLED_AT_ONCE] for n in range(ENROLLED_AT_ONCE)]
            await asyncio.gather(*(self.join(group, invitation) for group in groups))
            for number in range(STREAMS):
                self.keep(self.watch(counts=not number))
            await asyncio.sleep(REPORT_EVERY)
            with meter.measuring():
                requests = []
                for _ in range(int(seconds * REQUESTS_PER_SECOND)):
                    member = self.seeded.choice(self.members)
                    requests.append(self.tasks.create_task(self.request(member)))
                    await asyncio.sleep(self.seeded.expovariate(REQUESTS_PER_SECOND))
                await asyncio.gather(*requests)
            for task in self.endless:
                task.cancel()
        for member in self.members:
            member.polls.close()
            member.reports.close()


class Meter:
    """The share of a core that the hub, the database and the simulation each take."""

    def __init__(self, hub: int, database: int):
        self.hub, self.database = hub, database
        self.cores: dict[str, float] = {}

    def cpu_seconds(self) -> dict[str, float]:
        def ticks(pid: object) -> int:
            with contextlib.suppress(OSError):
                fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()
                return sum(map(int, fields[11:15]))
            return 0

        children = Path(f"/proc/{self.database}/task/{self.database}/children").read_text().split()
        return {
            "hub": ticks(self.hub) / 100,
            "database": sum(map(ticks, [self.database, *children])) / 100,
            "simulation": time.process_time(),
        }

    @contextlib.contextmanager
    def measuring(self) -> Iterator[None]:
        before, began = self.cpu_seconds(), time.monotonic()
        gc.disable()  # a pass over all the hosts' objects would count as the hub's delay
        yield
        gc.enable()
        took = time.monotonic() - began
        self.cores = {name: (cpu - before[name]) / took for name, cpu in self.cpu_seconds().items()}


def run(hosts: int, seconds: float) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with Fleet(fsync="on") as fleet:
        subprocess.run([ROOT / "tests/servers/certificates", fleet.folder], check=True)
        tls = ssl.create_default_context(cafile=fleet.folder / "ca.pem")
        # On a system that prefers P-384, the simulation cannot keep up.
        tls.set_ecdh_curve("prime256v1")
        hub = fleet.hub({"console": {"cert_file": "cert.pem", "key_file": "key.pem"}}, tls=tls)
        fleet.logs.clear()
        trial, meter = Trial(hub, hosts), Meter(hub.process.pid, fleet.database.process.pid)
        asyncio.run(trial.run(seconds, meter))
        status = Path(f"/proc/{hub.process.pid}/status").read_text()
        if alerts := hub.json("alerts"):
            raise SystemExit(f"the hub raised alerts, so the run does not count: {alerts[0]}")

    print(f"A hub with {hosts} hosts, {STREAMS} streams and {len(trial.to_host)} requests")
    for what, times in (("request to inbox", trial.to_inbox), ("answer to host", trial.to_host)):
        cuts = statistics.quantiles(times, n=100)
        figure = f"median {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms"
        report(what, figure, f"p99 <= {TARGET_MS} ms", cuts[98] <= TARGET_MS)
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    report("the hub's peak memory", f"{peak:.0f} MB", f"< {TARGET_MB} MB", peak < TARGET_MB)
    for name, cores in meter.cores.items():
        report(f"CPU of the {name}", f"{cores:.2f} cores")
