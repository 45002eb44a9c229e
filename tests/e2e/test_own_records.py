"""events and doctor for the members of the cgwarden group, who cannot read the journal."""

import errno
import json
import os
import socket

import pytest
import test_members
from harness import json_lines, wait_for

members = test_members.members


def test_a_member_reads_their_own_records_and_nobody_elses(warden, members):
    first, second = members()
    warden.run("/bin/echo", "by-root", flags=["--name", "job"])
    for member in (first, second):
        assert member.cli("run", "--name", "job", "--", "/bin/echo", member.uid).returncode == 0
    everybodys = [record for record in warden.events() if "sandbox" in record]
    (own,) = {
        r["sandbox"]["id"] for r in everybodys if r.get("process", {}).get("uid") == first.uid
    }
    for flags in ([], ["--sandbox", "job"]):
        shown = json_lines(first.cli("events", "--json", *flags).stdout)
        assert shown == [record for record in everybodys if record["sandbox"]["id"] == own]
    assert f"echo {first.uid}" in first.cli("events", "--tree").stdout
    assert second.cli("events", "--sandbox", own).stdout == ""
    assert "use sudo" in first.cli("events", "--follow").stderr
    assert first.cli("doctor").returncode == 0

    first.options["extra_groups"] = []
    for command in ("events", "doctor"):
        assert first.cli(command).returncode == 1


def test_a_members_readers_are_bounded_and_write_only_into_pipes(warden, members):
    member, _ = members()
    member.cli("run", "--", "/bin/echo")

    def ask(fd):
        with socket.socket(socket.AF_UNIX) as control:
            with member.identity():
                control.connect(str(warden.state / "control.sock"))
            socket.send_fds(control, [b'{"op":"records"}\n'], [fd])
            return json.loads(control.makefile().readline()).get("errno", 0)

    with (member.home / "file").open("w") as file:
        assert ask(file.fileno()) == errno.EINVAL
    # A pipe that is full keeps each reader alive.
    reading, writing = os.pipe2(os.O_NONBLOCK)
    with open(reading), open(writing, "w"):
        with pytest.raises(BlockingIOError):
            while os.write(writing, bytes(4096)):
                pass
        os.set_blocking(writing, True)
        assert [ask(writing) for _ in range(5)] == [0, 0, 0, 0, errno.EBUSY]
    wait_for(lambda: member.cli("events").returncode == 0, "the readers to end")
