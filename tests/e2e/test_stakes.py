"""A recursive delete is judged where it really leads, and a question says what is at stake."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import TIMEOUT

COUNT_LIMIT = 10_000
LINK_LIMIT = 64


def files_make(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / str(number)).touch()


@pytest.fixture(scope="module")
def served(module_warden):
    module_warden.daemon()
    return module_warden


@pytest.fixture
def home():
    """Not under /tmp, where the pack lets anything be deleted. The workspace is home/app."""
    folder = Path(tempfile.mkdtemp(prefix="cgw-", dir="/var/lib"))
    files_make(folder / "photos/2020", 3)
    files_make(folder / "app/docs", 2)
    (folder / "app/assets").symlink_to("../photos")
    (folder / "shortcut").symlink_to("app")
    yield folder
    shutil.rmtree(folder)


def refused(warden, home, script):
    """Returns the event that was asked about, and the question as `pending` prints it."""
    process = warden.start("sh", "-c", script, cwd=home / "app")
    request = warden.request()
    shown = warden.cli("pending").stdout
    warden.cli("deny", request["id"])
    assert process.wait(TIMEOUT) != 0
    return request["event"], shown


def stopping(event):
    return [finding["name"] for finding in event["findings"] if finding.get("action") == "pause"]


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf assets/",
        "rm -rf assets/*",
        "rm -rf assets/../photos",
        "timeout 600 rm -r docs/../assets/2020",
        "find assets/ -type f -delete",
        "find -L assets -delete",
    ],
)
def test_a_delete_through_a_link_is_held_before_the_first_file_goes(served, home, script):
    event, shown = refused(served, home, script)
    assert (event["kind"], stopping(event)) == ("exec", ["recursive-delete"])
    assert len(os.listdir(home / "photos/2020")) == 3
    assert (
        f"at stake 3 files, in no snapshot; {event['links']['given'][0]} leads to {home}" in shown
    )

    shutil.rmtree(home / "photos")
    again = [record for record in served.json("replay") if record.get("id") == event["id"]]
    assert stopping(again[0]) == ["recursive-delete"]


def test_the_link_itself_and_a_link_into_the_workspace_need_no_question(served, home):
    served.run("rm", "-rf", "assets", home / "shortcut/docs", cwd=home / "app")
    assert os.listdir(home / "app") == []
    assert len(os.listdir(home / "photos/2020")) == 3


def test_the_workspace_is_known_through_a_link_and_its_snapshot_is_counted(served, home):
    files_make(home / "app/node_modules/left-pad", 4)
    event, shown = refused(served, home, "rm -rf ../shortcut/")
    assert event["stake"] == {"files": 7, "saved": 3}
    assert "7 files, of which a snapshot takes 3 first" in shown


def test_counting_and_following_stop_at_their_limits_and_say_so(served, home):
    files_make(home / "photos/many", COUNT_LIMIT + 1)
    for number in range(LINK_LIMIT + 1):
        (home / f"app/link{number}").symlink_to("../photos")
    event, shown = refused(served, home, "rm -rf link*/")
    assert event["stake"]["partial"] and event["stake"]["files"] <= COUNT_LIMIT
    assert "at stake at least " in shown
    assert len(event["links"]["given"]) <= LINK_LIMIT and event["truncated"] == ["links"]


@pytest.fixture
def renames_elsewhere(warden):
    """A rename anywhere on the host makes the kernel give up a confined lookup that has ".."."""
    script = "import os\nprint(flush=True)\nwhile 1: os.rename('a', 'b'); os.rename('b', 'a')"
    (warden.work / "a").touch()
    assert warden.spawn([sys.executable, "-c", script]).stdout.readline()


def test_no_link_is_missed_while_other_files_are_renamed(served, home, renames_elsewhere):
    names = [f"link{number}" for number in range(LINK_LIMIT)]
    for name in names:
        (home / "app" / name).symlink_to("../app/" * 4 + "../photos")
    # A look that runs on the renamer's own CPU meets no rename, so one is not enough.
    for _ in range(10):
        event, _ = refused(served, home, "rm -rf link*/")
        assert sorted(event["links"]["given"]) == sorted(f"{name}/" for name in names)


def test_an_operand_that_cannot_be_looked_up_is_said_to_be_so(served, home):
    """The collector follows no link of /proc, where "self" would be itself."""
    event, shown = refused(served, home, "rm -rf /proc/self/cwd/assets/")
    assert event["truncated"] == ["links"] and event["stake"]["partial"]
    assert "at stake files that could not be counted" in shown


def test_an_operand_that_is_not_there_leaves_no_doubt(served, home):
    event, _ = refused(served, home, "rm -rf assets/ missing/ docs/0/below/")
    assert "truncated" not in event and event["stake"] == {"files": 3, "saved": 0}


@pytest.mark.parametrize(
    "command, places",
    [
        ("psql -c 'DELETE FROM users' -h db-1 shop", {"host": "db-1", "database": "shop"}),
        (
            "psql postgres://app:hunter2@db-2:5433/shop?sslmode=require -c 'DROP TABLE t'",
            {"host": "db-2:5433", "database": "shop"},
        ),
        ("ssh web-1 dropdb -h db-3 shop", {"on": "web-1", "host": "db-3", "database": "shop"}),
        (
            "kubectl --context live delete deploy web -n shop",
            {"context": "live", "namespace": "shop"},
        ),
    ],
)
def test_a_question_names_the_host_and_the_database(served, home, command, places):
    """The program is a copy of `true` with that name, and it is refused."""
    shutil.copy("/bin/true", home / command.split()[0])
    event, shown = refused(served, home, f"../{command}")
    assert event["stake"] == {"places": places}
    assert "at stake " + "; ".join(f"{kind} {name}" for kind, name in places.items()) in shown
    assert "hunter2" not in shown


def test_a_place_that_is_written_wrongly_is_explained(warden):
    path = warden.rules({"tools": {"shipit": {"places": ["--host"]}}})
    done = warden.cli("rules", "check", path, check=False)
    assert done.returncode and '"--host" is no place' in done.stderr
