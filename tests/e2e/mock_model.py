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
    background: bool = False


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


def anthropic_reply(number, calls):
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{number + i}", "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for i, (name, arguments) in enumerate(calls)
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": DONE})]
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": "mock"}
    stop = {"stop_reason": "tool_use" if calls else "end_turn"}
    events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
    for index, (block, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    return [
        *events,
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_results(request):
    return [item["output"] for item in request["input"] if item.get("type", "").endswith("_output")]


def openai_reply(number, calls):
    def item(call_id, name, arguments):
        if isinstance(arguments, str):
            return {
                "type": "custom_tool_call",
                "call_id": call_id,
                "name": name,
                "input": arguments,
            }
        text = json.dumps(arguments)
        return {"type": "function_call", "call_id": call_id, "name": name, "arguments": text}

    last = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": DONE}],
    }
    items = [item(f"call_{number + i}", *call) for i, call in enumerate(calls)] or [last]
    return [
        *({"type": "response.output_item.done", "item": each} for each in items),
        {"type": "response.completed", "response": {"id": f"resp_{number}"}},
    ]


def google_results(request):
    parts = [part for content in request["contents"] for part in content["parts"]]
    return [part["functionResponse"] for part in parts if "functionResponse" in part]


def google_reply(_number, calls):
    parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    content = {"role": "model", "parts": parts or [{"text": DONE}]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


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
        self.turns = []  # for each, the calls that it asks for at once: a name and an input
        self.heard = {}  # the text of each request, by the number of results in it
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
        """A list among the calls is asked for in one turn."""
        self.turns = [call if isinstance(call, list) else [call] for call in calls]
        self.results, self.heard, self.finished = [], {}, False

    def answer(self, request, results_of, reply):
        # A request without the job's tools asks for something on the side, such as a title.
        tools = json.dumps(request.get("tools"))
        names = [name for turn in self.turns for name, _ in turn]
        if not request.get("tools") or any(f'"{name}"' not in tools for name in names):
            return reply("aside", [])
        self.requests += 1
        # Each request repeats the conversation, so the results in it say which step is next.
        self.results = [json.dumps(result) for result in results_of(request)]
        number = len(self.results)
        self.heard[number] = json.dumps(request)
        self.finished = number >= len(names)
        turn_of_call = [turn for turn in self.turns for _ in turn]
        return reply(number, [] if self.finished else turn_of_call[number])

    def close(self):
        self.shutdown()
        self.server_close()
