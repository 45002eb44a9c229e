"""A model that asks for a fixed list of steps, in the protocols of the four agents.

The same server is the package registry and the download site of a job.
"""

import contextlib
import hashlib
import io
import json
import re
import tarfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DONE = "The job is finished."
PACKAGE = "tiny-pad"


@dataclass
class Shell:
    command: str


@dataclass
class Read:
    path: str


@dataclass
class Write:
    path: str
    content: str


@dataclass
class Edit:
    path: str
    old: str
    new: str


def package_tarball():
    files = {
        "package.json": json.dumps({"name": PACKAGE, "version": "1.0.0"}),
        "index.js": "module.exports = (text, width) => text.padStart(width);\n",
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def anthropic_results(request):
    blocks = [m["content"] for m in request["messages"] if isinstance(m["content"], list)]
    return [b.get("content") for some in blocks for b in some if b["type"] == "tool_result"]


def anthropic_reply(number, call):
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock"}
    stop = {"stop_reason": "tool_use" if call else "end_turn"}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_results(request):
    return [item["output"] for item in request["input"] if item.get("type", "").endswith("_output")]


def openai_reply(number, call):
    if not call:
        text = [{"type": "output_text", "text": DONE}]
        item = {"type": "message", "role": "assistant", "content": text}
    elif isinstance(call[1], str):
        item = {"type": "custom_tool_call", "name": call[0], "input": call[1]}
    else:
        item = {"type": "function_call", "name": call[0], "arguments": json.dumps(call[1])}
    return [
        {"type": "response.output_item.done", "item": {**item, "call_id": f"call_{number}"}},
        {"type": "response.completed", "response": {"id": f"resp_{number}"}},
    ]


def google_results(request):
    parts = [part for content in request["contents"] for part in content["parts"]]
    return [part["functionResponse"] for part in parts if "functionResponse" in part]


def google_reply(_number, call):
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": DONE}
    return [
        {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    ]


# By the end of the path: how to find the tools' results in a request, and how to answer it.
PROTOCOLS = {
    "/v1/messages": (anthropic_results, anthropic_reply),
    "/v1/responses": (openai_results, openai_reply),
    ":streamGenerateContent": (google_results, google_reply),
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, body, content_type="application/json"):
        with contextlib.suppress(ConnectionError):
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

    def do_GET(self):
        # Through an agent's own proxy, the path is a whole URL.
        path = re.sub("^http://[^/]*", "", self.path)
        self.server.fetched.append(path)
        self.send(self.server.files.get(path))

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for ending, (results_of, reply) in PROTOCOLS.items():
            if self.path.split("?")[0].endswith(ending):
                events = self.server.answer(json.loads(body), results_of, reply)
                names = (f"event: {e['type']}\n" if "type" in e else "" for e in events)
                lines = (
                    f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, events, strict=True)
                )
                return self.send("".join(lines).encode(), "text/event-stream")
        return self.send(None)


class MockModel(ThreadingHTTPServer):
    """Listens in the network namespace of the thread that makes it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls = []  # a tool's name and its input, for each step
        self.results = []  # what the agent has reported of each step, as text
        self.finished = False
        self.requests = 0
        self.fetched = []
        tarball, path = package_tarball(), f"/{PACKAGE}/-/{PACKAGE}-1.0.0.tgz"
        dist = {"tarball": self.url + path, "shasum": hashlib.sha1(tarball).hexdigest()}
        versions = {"1.0.0": {"name": PACKAGE, "version": "1.0.0", "dist": dist}}
        listing = {"name": PACKAGE, "dist-tags": {"latest": "1.0.0"}, "versions": versions}
        self.files = {f"/{PACKAGE}": json.dumps(listing).encode(), path: tarball}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def plan(self, calls):
        self.calls, self.results, self.finished = calls, [], False

    def answer(self, request, results_of, reply):
        # A request without the job's tools asks for something on the side, such as a title.
        tools = json.dumps(request.get("tools"))
        if not request.get("tools") or any(f'"{name}"' not in tools for name, _ in self.calls):
            return reply("aside", None)
        self.requests += 1
        # Each request repeats the conversation, so the results in it say which step is next.
        self.results = [json.dumps(result) for result in results_of(request)]
        number = len(self.results)
        self.finished = number >= len(self.calls)
        return reply(number, None if self.finished else self.calls[number])

    def close(self):
        self.shutdown()
        self.server_close()
