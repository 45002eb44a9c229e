#!/usr/bin/env python3
"""Answers cgwarden's requests from its webhook: an example to build a chat bot on.

It checks each delivery's signature, approves or refuses the commands that its patterns name, and
prints a link to the console for the rest. A bot would post that link, or two buttons that lead to
answer(). It needs only Python's standard library.
"""

import argparse
import base64
import fnmatch
import hashlib
import hmac
import json
import shlex
import time
import urllib.error
import urllib.parse
import urllib.request
from email.message import Message
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

MAX_BODY_BYTES = 16 << 20
MAX_AGE_SECONDS = 300
TIMEOUT_SECONDS = 30

Record = dict[str, Any]


def read_secret(path: Path) -> str:
    return path.read_text("utf-8-sig").strip()


def is_signed(key: bytes, headers: Message, body: bytes) -> bool:
    """Standard Webhooks: an HMAC over the id, the time and the exact bytes of the body."""
    stamp = headers.get("webhook-timestamp", "")
    if not stamp.isdecimal() or len(stamp) > 20 or abs(time.time() - int(stamp)) > MAX_AGE_SECONDS:
        return False
    content = f"{headers.get('webhook-id', '')}.{stamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, content, hashlib.sha256))
    offered = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(expected, signature) for signature in offered)


class Receiver(HTTPServer):
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.key = base64.b64decode(read_secret(options.secret_file).removeprefix("whsec_"))
        self.token = read_secret(options.token_file)
        super().__init__(("127.0.0.1", options.port), Delivery)

    def answer(self, request_id: str, verb: str, reason: str) -> str:
        call = urllib.request.Request(
            f"{self.options.console}/api/v1/requests/{urllib.parse.quote(request_id)}/{verb}",
            data=json.dumps({"reason": reason}).encode(),
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"},
        )
        try:
            urllib.request.urlopen(call, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            # Someone was quicker, or this delivery is a repeat: neither is worth a retry.
            if error.code not in (404, 409):
                raise
            return json.load(error)["error"]
        return verb

    def decide(self, record: Record) -> str:
        held = record["event"]
        if held["kind"] == "exec" and "truncated" not in held:
            # The sandbox chooses argv[0] freely, so the program's real path stands in its place.
            command = shlex.join([held["process"]["exe"], *held["process"].get("argv", [])[1:]])
            for verb in ("deny", "approve"):
                for pattern in getattr(self.options, verb):
                    if fnmatch.fnmatchcase(command, pattern):
                        return self.answer(record["request"], verb, f"matches {pattern}")
        return f"needs a person: {self.options.console}/#/requests/{record['request']}"


class Delivery(BaseHTTPRequestHandler):
    server: Receiver
    timeout = TIMEOUT_SECONDS

    def receive(self) -> int:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 20 or int(length) > MAX_BODY_BYTES:
            return 413
        body = self.rfile.read(int(length))
        if not is_signed(self.server.key, self.headers, body):
            return 401
        try:
            for record in json.loads(body):
                if record["kind"] == "approval" and record.get("op") == "request":
                    print(record["request"], self.server.decide(record), flush=True)
        except OSError as error:
            self.log_error("cannot answer through the API: %s", error)
            return 503  # cgwarden delivers it again
        return 204

    def do_POST(self) -> None:
        self.send_response(self.receive())
        self.end_headers()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--secret-file", type=Path, required=True, help="the webhook's secret")
    parser.add_argument("--token-file", type=Path, required=True, help="an approver's token")
    parser.add_argument("--console", default="http://127.0.0.1:7466", metavar="URL")
    parser.add_argument("--port", type=int, default=5678)
    for verb in ("approve", "deny"):
        parser.add_argument(f"--{verb}", action="append", default=[], metavar="GLOB")
    try:
        receiver = Receiver(parser.parse_args())
    except OSError as error:
        parser.exit(1, f"receiver: {error}\n")
    except ValueError:
        parser.exit(1, "receiver: the secret must be base64, as from `openssl rand -base64 32`\n")
    print(f"listening on port {receiver.server_port}", flush=True)
    receiver.serve_forever()


if __name__ == "__main__":
    main()
