"""What a process is joined to: the pipes of an exec, and the listener behind a Unix socket."""

import os
import socket
import sys
import uuid

import pytest
from sandboxes import PYTHON, WAY_NAMES, outcomes, sandbox_fixtures

pytestmark = pytest.mark.guest
way, sandbox = sandbox_fixtures(WAY_NAMES[0])


@pytest.fixture(params=[True, False], ids=["held", "traced"])
def held(request, sandbox):
    sandbox.use(**({} if request.param else {"gate": [], "extends": "observe"}))
    return request.param


def test_the_two_ends_of_a_pipeline_name_the_same_pipe(sandbox, held):
    process = sandbox.start("sh", "-c", "/bin/echo true </dev/null | /bin/cat >/dev/null; :")
    assert outcomes(process) == []
    execs = {r["process"]["argv"][0]: r for r in sandbox.events(process, "--kind", "exec")}
    writer, reader = (execs[name] for name in ("/bin/echo", "/bin/cat"))
    assert ("gate" in writer, "gate" in reader) == (held, held)
    assert reader["process"]["pipe"] == {"in": writer["process"]["pipe"]["out"]}
    assert "in" not in writer["process"]["pipe"]


def connect(sandbox, held, source, through=()):
    """Runs Python with a socket called client, and returns the record of its connect."""
    script = f"import _socket, os\nclient = _socket.socket(_socket.AF_UNIX)\n{source}"
    process = sandbox.start(*through, *PYTHON, "-c", script)
    lines = outcomes(process)
    records = sandbox.events(process, "--kind", "connect")
    (record,) = [r for r in records if "nscd" not in r["net"]["path"]]
    assert ("gate" in record) == held
    return record, lines


@pytest.mark.parametrize("how", ["file", "abstract", "from-another-network"])
def test_a_listener_outside_is_named(sandbox, held, how):
    name = f"\0cgw-{uuid.uuid4().hex}" if how == "abstract" else str(sandbox.work / "s")
    through = ["unshare", "--net"] if how == "from-another-network" else []
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(name)
        server.listen()
        record, _ = connect(sandbox, held, f"client.connect({name!r})", through)
    exe = os.path.realpath(sys.executable)
    assert record["net"]["peer"] == {"pid": os.getpid(), "exe": exe, "inside": False}


def test_a_listener_inside_is_named(sandbox, held):
    source = """server = _socket.socket(_socket.AF_UNIX)
server.bind('s')
server.listen()
client.connect('s')"""
    record, _ = connect(sandbox, held, source, ["unshare", "--net"])
    own = {key: record["process"][key] for key in ("pid", "exe")}
    assert record["net"]["peer"] == {**own, "inside": True}
