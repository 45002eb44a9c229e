"""What doctor makes of a collector that is in trouble."""

import shutil
import signal

from harness import json_lines, wait_for


def failures(warden):
    done = warden.cli("doctor", "--json", check=False)
    rows = [row for row in json_lines(done.stdout) if row["required"] and not row["ok"]]
    assert done.stdout and done.returncode == bool(rows)
    return {row["check"]: row["detail"] for row in rows}


def test_it_does_not_hang_on_a_collector_that_is_stuck(warden):
    warden.daemon().send_signal(signal.SIGSTOP)
    assert "does not answer" in failures(warden)["collector"]


def test_it_notices_that_the_journal_was_deleted(warden):
    warden.daemon()
    assert failures(warden) == {}
    (warden.state / "journal").rename(warden.folder / "gone")
    shutil.rmtree(warden.folder / "gone")
    wait_for(lambda: "journal_loss" in warden.control("status"), "the collector to notice")
    assert list(failures(warden)) == ["journal"]
