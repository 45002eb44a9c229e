"""Docker with runc, and Podman with crun and runc."""

import pytest
from host import IMAGE, WATCHED, Container, wait_for

pytestmark = pytest.mark.full


@pytest.mark.parametrize("engine", ["docker", "podman-crun", "podman-runc"])
@pytest.mark.parametrize("gate", ["lsm", "seccomp"])
def test_a_containers_life(host, gate, engine):
    """All in one container, because each takes the guest many seconds to start."""
    host.configure(gate)
    first, second = host.file_make("held"), host.file_make("held")
    script = f"[ ! -e {first} ] || /bin/rm {first}; exec /bin/sleep 1d"
    container = Container(host, engine, f"/bin/sh -c '{script}'")

    # Its own command is held, and approved.
    request = host.request()
    sandbox = container.sandbox()
    assert (request["event"]["gate"], sandbox["name"]) == (gate, container.name)
    assert sandbox["container"]["image"] == IMAGE
    assert sandbox["container"]["runtime"] == engine.split("-")[0]
    assert host.is_frozen(sandbox) and host.exists(first)
    host.run(f"cgwarden approve {request['id']}")

    # One that joins later is held, and refused.
    removal = container.start_job(f"/bin/rm {second}")
    host.run(f"cgwarden deny {host.request()['id']}")
    assert removal.wait() != 0
    assert host.exists(second) and not host.exists(first)

    container.do("pause")
    # That pause is not the collector's to undo. Two restarts, because a container has resolvers of
    # its own, which the first collector records anew and the second reads back.
    if engine == "docker":
        host.run("systemctl restart cgwarden; systemctl restart cgwarden")
    assert container.sandbox()["id"] == sandbox["id"] and host.is_frozen(sandbox)
    container.do("unpause")
    assert not host.is_frozen(sandbox)

    # A restart makes a new sandbox, but is no way out of a suspension.
    host.run(f"cgwarden suspend {container.name}")
    container.do("restart")
    wait_for(lambda: container.sandbox()["state"] == "suspended", "the quarantine")
    assert container.sandbox()["id"] != sandbox["id"]
    host.run(f"cgwarden resume {container.name}")
    container.assert_refuses()
    starts = host.json(f"events --sandbox {container.id[:12]} --where op=start")
    assert [record["sandbox"]["name"] for record in starts] == [container.name] * 2


def test_a_container_is_chosen_by_name_image_or_label(host):
    sandboxes = [
        {"container": {"label": {"team": "ml-*"}}, "profile": "production", "labels": {"a": "b"}},
        {"container": {"name": "box-*", "image": "elsewhere/*"}, "profile": "observe"},
        {"container": {"name": "box-*", "image": "*/tools:*"}, "profile": "dev"},
        WATCHED,
    ]
    host.configure("seccomp", sandboxes)
    labelled = Container(host, "docker", options="--label team=ml-é --label a=mine")
    row = labelled.sandbox()
    assert (row["profile"], row["gates"]["write"]) == ("production", "seccomp")
    assert row["labels"] == {"a": "b", "container.a": "mine", "container.team": "ml-é"}
    assert Container(host, "podman-crun").sandbox()["profile"] == "dev"
    host.run(f"cgwarden kill {labelled.id[:12]}")
    assert labelled.do("wait").stdout == "137"


@pytest.mark.parametrize("engine", ["podman-crun", "podman5"])
def test_a_podman_container_is_chosen_by_label(host, engine):
    chosen = {"container": {"label": {"team": "ml-*"}}, "profile": "production"}
    host.configure("seccomp", [chosen, WATCHED])
    if engine == "podman5":
        host.podman_5_install()
    container = Container(host, engine, options="--label team=ml-é")
    row = container.sandbox()
    assert (row["name"], row["container"]["image"]) == (container.name, IMAGE)
    assert (row["profile"], row["labels"]["container.team"]) == ("production", "ml-é")
    container.assert_refuses()
