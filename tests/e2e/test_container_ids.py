"""A container that has a name is still found by its id, which was its name in release 0.1.0."""

import uuid

import pytest
from console_client import Api
from harness import Cgroups, free_port, json_lines, released_binary

LONG_ID = uuid.uuid4().hex * 2
SHORT_ID = LONG_ID[:12]
WORDS = pytest.mark.parametrize("word", [SHORT_ID, LONG_ID], ids=["short", "whole"])


@pytest.fixture(scope="module")
def host(module_warden):
    """Its journal has an ended sandbox `web` in a cgroup named as Docker does, and another one."""
    module_warden.port = free_port()
    module_warden.configure({"console": {"listen": module_warden.port}})
    module_warden.daemon()
    cgroups = Cgroups()
    try:
        for name, cgroup in (("other", "other"), ("web", f"docker-{LONG_ID}.scope")):
            folder = cgroups.make(cgroup)
            module_warden.cli("watch", "--name", name, folder)
            module_warden.spawn(Cgroups.argv(folder, "/bin/echo", name)).communicate()
        module_warden.cli("unwatch", SHORT_ID)
        module_warden.cli("unwatch", "other")
    finally:
        cgroups.close()
    module_warden.control("sync")
    return module_warden


@WORDS
@pytest.mark.parametrize(
    "command",
    [
        "events --json --sandbox {}",
        "events --json --sandbox other --sandbox {}",
        "events --tree --sandbox {}",
        "replay --json --sandbox {}",
        "learn {}",
    ],
)
def test_a_command_prints_the_same_for_the_id_as_for_the_name(host, command, word):
    by_name = host.cli(*command.format("web").split())
    by_id = host.cli(*command.format(word).split())
    assert by_name.stdout and by_id.stdout.replace(word, "web") == by_name.stdout.replace(
        word, "web"
    )
    assert word not in by_id.stderr


@WORDS
def test_a_bundle_and_a_report(host, tmp_path, word):
    host.cli("bundle", word, "-o", tmp_path / "bundle")
    assert host.json("events", tmp_path / "bundle", "--sandbox", word) == host.events(
        "--sandbox", "web"
    )
    host.cli("report", word, "-o", tmp_path / "report.html")
    assert LONG_ID in (tmp_path / "report.html").read_text()


@WORDS
def test_the_api(host, word):
    api = Api(host.port, host.cli("token", "create", word[:20]).stdout.strip())
    assert api.get(f"events?sandbox={word}") == api.get("events?sandbox=web")
    assert api.get(f"sandboxes/{word}")["name"] == "web"


def test_other_digits_mean_no_sandbox(host):
    for word in (SHORT_ID[:11], LONG_ID[:13], SHORT_ID + "0" * 52):
        assert not host.json("events", "--sandbox", word, check=False)


@pytest.mark.full
def test_the_last_release_reads_a_summary_that_names_a_container(host):
    argv = [released_binary(), "events", "--json", "--sandbox", "web", "--state", host.state]
    assert len(json_lines(host.spawn(argv).communicate()[0])) == len(
        host.events("--sandbox", "web")
    )
