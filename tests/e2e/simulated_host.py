"""A host that speaks docs/hub-protocol.md and has no collector: for what no real one would send,
and for more hosts than a machine can run."""

import datetime
import hashlib
import itertools
import json
import secrets
import struct
import time

from console_client import Api
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from harness import wait_for

FINDING = {"rule": "ask-first", "name": "ask-first", "title": "Ask first", "level": "high"}


def public_hex(key):
    return key.public_key().public_bytes_raw().hex()


def now_text():
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


class SimulatedHost:
    def __init__(self, port, name):
        self.port, self.name = port, name
        self.key, self.journal_key = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
        self.journal, self.seqs = secrets.token_bytes(16), itertools.count(1)
        self.status = {"version": "0.1.0", "journal_key": public_hex(self.journal_key), "policy": 0}
        self.turn = 1
        self.requests, self.sandboxes = {}, {}  # what is open, and what is live

    def authorization(self, path, body, age=0):
        moment, digest = int(time.time() - age), hashlib.sha256(body).hexdigest()
        signature = self.key.sign(f"cgwarden link 1\n{path}\n{moment}\n{digest}\n".encode())
        return f"Cgwarden-Host {public_hex(self.key)}.{moment}.{digest}.{signature.hex()}"

    def record(self, kind, **members):
        seq = next(self.seqs)
        start = {"id": f"{self.journal[:8].hex()}-{seq}", "seq": seq, "time": now_text()}
        return {**start, "host": self.name, "kind": kind, **members}

    def start_sandbox(self, name):
        """Returns the record of its start."""
        info = {"id": secrets.token_hex(6), "name": name, "profile": "standard", "labels": {}}
        gates = {"exec": "seccomp", "connect": "seccomp", "delete": "seccomp"}
        view = {"state": "running", "risk": 0, "gates": gates, "started": now_text(), "usage": {}}
        self.sandboxes[info["id"]] = {**info, **view, "history": []}
        return self.record("sandbox", op="start", sandbox=info, gates=gates)

    def hold(self, sandbox, *argv):
        """Opens a request. Returns the held call's record, whose id it has, and the request's."""
        process = {"id": "7-1", "pid": 7, "exe": f"/usr/bin/{argv[0]}", "argv": argv, "cwd": "/srv"}
        held = {"gate": "seccomp", "findings": [FINDING], "risk": 30, "action": "pause"}
        event = self.record("exec", sandbox=sandbox, process=process, **held, enforced=True)
        self.requests[event["id"]] = {
            "id": event["id"],
            "sandbox": sandbox,
            "event": event,
            "expires": None,
            "outcome": {"state": "held", "asked": "before"},
        }
        about = {"sandbox": sandbox, "request": event["id"], "event": event}
        return [event, self.record("approval", op="request", **about)]

    def carry_out(self, call):
        """Takes an answer. Returns the call's result, and the record of the answer."""
        *_, request, verb = call["target"].split("/")
        about = {"sandbox": self.requests.pop(request)["sandbox"], "request": request}
        result = {"status": 200, "body": {"ok": True, "by": call["by"]}}
        return result, self.record("approval", op=verb, by=call["by"], **about)

    def seal(self, seq, key=None, signed=None):
        """A record with a seal of a chain value that no other has."""
        fields = self.journal + struct.pack("<qqqqB", 1, seq, signed or time.time_ns(), 1, 0)
        fields += secrets.token_bytes(32)
        signature = (key or self.journal_key).sign(b"cgwarden seal 1\0" + fields)
        text = "cgwseal1:" + (fields + signature).hex()
        return self.record("heartbeat", op="seal", detail={"seal": text})

    def report_body(self, *records):
        return {
            "turn": self.turn,
            "records": records,
            "open": list(self.requests),
            "requests": list(self.requests.values()),
            "live": list(self.sandboxes),
            "sandboxes": list(self.sandboxes.values()),
            "status": self.status,
        }

    def post(self, name, body):
        path = f"/link/v1/{name}"
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return Api(self.port).post(path, data, Authorization=self.authorization(path, data))

    def send(self, name, body):
        reply = self.post(name, body)
        assert reply.status == 200, reply.text
        return reply.json

    def enrol(self, invitation):
        self.name = self.send("enrol", {"invite": invitation, "name": self.name})["host"]
        return self

    def report(self, *records, **members):
        reply = self.send("report", {**self.report_body(*records), **members})
        assert reply["accepted"], reply
        self.turn = reply["turn"]
        return reply

    def ask(self, *argv, sandbox="job"):
        """Reports a new sandbox with an open request, and returns the request."""
        start = self.start_sandbox(sandbox)
        records = self.hold(start["sandbox"], *argv)
        self.report(start, *records)
        return self.requests[records[0]["id"]]

    def calls(self):
        """Waits for calls, on a hub that has no policy for this host."""
        return wait_for(lambda: self.send("poll", {})["calls"], "a call")

    def glance(self):
        """A poll that is answered at once, since it names a policy that the hub does not have."""
        return self.send("poll", {"policy": -1})


def enrolled(hub, name, **labels):
    return SimulatedHost(hub.port, name).enrol(hub.invite(**labels))
