"""Stand-ins for receivers that speak HTTP, with faults on request.

Splunk and an OTLP collector cannot be had for these tests, so theirs follow their documentation.
The bulk API's is for the faults that a real OpenSearch does not show on demand.
"""

import contextlib
import json
import ssl
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import json_lines
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

TOKEN = "00000000-test-token-0000"
HANG = "hang"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    time: float


class Receiver:
    """Takes every batch, unless `fault(request)` gives (status, body[, headers]) or HANG."""

    def __init__(self, port=0, certificates=None, client_ca=None):
        self.requests = []
        self.records = []
        self.fault = lambda _: None
        self.closing = threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", port), self.handler())
        self.server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        if certificates:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_ca)
            context.load_cert_chain(certificates / "cert.pem", certificates / "key.pem")
            context.verify_mode = ssl.CERT_REQUIRED if client_ca else ssl.CERT_NONE
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
            self.url = f"https://localhost:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()

    def handler(receiver):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.path, headers, body, time.monotonic())
                receiver.requests.append(request)
                answer = receiver.fault(request) or receiver.accept(request)
                if answer == HANG:
                    receiver.closing.wait()
                else:
                    self.answer(*answer)

            def do_PUT(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.answer(200, {"acknowledged": True})

            def answer(self, status, body, headers=()):
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **dict(headers)}.items():
                    self.send_header(name, value)
                self.end_headers()
                with contextlib.suppress(OSError):
                    self.wfile.write(body)

            def log_message(self, *_):
                pass

        return Handler

    def fail_first(self, *answers):
        left = list(answers)
        self.fault = lambda _: left.pop(0) if left else None

    def accept(self, request):
        self.records += self.decode(request)
        return 200, self.success

    def sink(self, warden, **settings):
        return {"type": self.type, "url": self.url, **settings}

    @property
    def ids(self):
        return [record["id"] for record in self.records]


class Webhook(Receiver):
    type = "webhook"
    success = b""

    def decode(self, request):
        assert request.headers["content-type"] == "application/json"
        body = json.loads(request.body.decode())
        return body if isinstance(body, list) else [body]


class Splunk(Receiver):
    type = "splunk"
    success = {"text": "Success", "code": 0}

    def accept(self, request):
        if request.headers["authorization"] != f"Splunk {TOKEN}":
            return 403, {"text": "Invalid token", "code": 4}
        return super().accept(request)

    def decode(self, request):
        assert request.path == "/services/collector/event"
        return [envelope["event"] for envelope in json_lines(request.body.decode())]

    def sink(self, warden, **settings):
        (warden.folder / "hec.token").write_text(TOKEN + "\n")
        return super().sink(warden, **{"token_file": "hec.token", **settings})


class Otlp(Receiver):
    type = "otlp"
    success = b""

    def logs(self, request):
        assert request.path == "/v1/logs"
        assert request.headers["content-type"] == "application/x-protobuf"
        (resource_logs,) = ExportLogsServiceRequest.FromString(request.body).resource_logs
        return resource_logs

    def decode(self, request):
        logs = self.logs(request).scope_logs[0].log_records
        return [json.loads(log.body.string_value) for log in logs]


class Bulk(Receiver):
    type = "opensearch"
    success = {"took": 1, "errors": False, "items": []}

    def decode(self, request):
        assert request.path == "/_bulk"
        lines = json_lines(request.body.decode())
        assert [a["create"]["_id"] for a in lines[::2]] == [r["id"] for r in lines[1::2]]
        return lines[1::2]

    def sink(self, warden, **settings):
        return super().sink(warden, format="native", **settings)
