"""contrib/kubernetes/ as it is, and the image of `make image`, on a node that has no cgwarden."""

import json
import shlex

import pytest
from cluster import NODE, TOOLS, Cluster
from guest import Guest
from harness import ROOT, json_lines
from host import package_make, wait_for

CGWARDEN = "/opt/cgwarden/cgwarden"


def collector_await(cluster, other_than=None):
    def ready():
        for pod in cluster.pods("cgwarden"):
            containers = pod["status"].get("containerStatuses", [])
            if pod["metadata"]["name"] != other_than and any(c["ready"] for c in containers):
                return pod["metadata"]["name"]
        return None

    return wait_for(ready, "the collector's pod")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    image = package_make(ROOT, "image")
    guest = Guest(tmp_path_factory.mktemp("guest"))
    made = Cluster(tmp_path_factory.mktemp("cluster"), guest)
    try:
        made.start_control_plane()
        guest.await_boot()
        made.start_node(image)
        made.kubectl("apply", "-f", ROOT / "contrib/kubernetes/daemonset.yaml")
        collector_await(made)
        made.console_token = guest.run(f"{CGWARDEN} token create alice --role approver").stdout
        yield made
    finally:
        print(made.kubectl("get", "events", "--all-namespaces", check=False))
        made.close()
        try:
            print(guest.run(f"{CGWARDEN} events | tail -n 40", check=False).stdout)
            print(guest.run("tail -n 20 /var/log/pods/*/*/*", check=False).stdout)
        finally:
            guest.close()


def console(cluster, path, post=False):
    done = cluster.guest.run(
        f"busybox wget -qO- --header 'Authorization: Bearer {cluster.console_token}' "
        + ("--header 'Content-Type: application/json' --post-data '{}' " if post else "")
        + shlex.quote(f"http://127.0.0.1:7466/api/v1/{path}")
    )
    return json.loads(done.stdout)


def ask(cluster, command):
    return json_lines(cluster.guest.run(f"{CGWARDEN} {command} --json").stdout)


def exists(cluster, path):
    return cluster.guest.run(f"test -e {path}", check=False).returncode == 0


def pod_start(cluster, name, command, runtime="cgwarden", **metadata):
    """It is Guaranteed, sees the node's /work, and has a `git` that only leaves a mark there."""
    cluster.guest.put(
        "/work/git", '#!/bin/sh\necho >"/work/pushed-$3"\nexec /bin/sleep "${4:-0}"\n'
    )
    cluster.guest.run("chmod +x /work/git")
    container = {
        "name": "agent",
        "image": TOOLS,
        "command": command,
        "resources": {"limits": {"cpu": "400m", "memory": "64Mi"}},
        "volumeMounts": [{"name": "work", "mountPath": "/work"}],
    }
    spec = {
        "runtimeClassName": runtime,
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "terminationGracePeriodSeconds": 0,
        "containers": [container],
        "volumes": [{"name": "work", "hostPath": {"path": "/work"}}],
    }
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}, "spec": spec}
    cluster.kubectl("apply", "-f", "-", text=json.dumps(pod))


def test_a_pods_first_program_is_held_and_approved_in_the_console(cluster):
    push = ["/work/git", "push", "--force", "first", "1d"]
    pod_start(cluster, "first", push, annotations={"cgwarden.io/profile": "production"})
    (request,) = wait_for(lambda: ask(cluster, "pending"), "a request")
    event = request["event"]
    sandbox, container = event["sandbox"], event["sandbox"]["container"]
    assert (event["gate"], event["host"]) == ("lsm", NODE)
    assert (sandbox["name"], sandbox["profile"]) == ("first_agent", "production")
    assert (container["pod"], container["namespace"]) == ("first", "default")
    assert (container["image"], container["runtime"]) == (TOOLS, "containerd")
    assert len(ask(cluster, "ps")) == 1 and not exists(cluster, "/work/pushed-first")

    console(cluster, f"requests/{request['id']}/approve", post=True)
    wait_for(lambda: exists(cluster, "/work/pushed-first"), "the approved command")
    search = "grep -q first_agent /var/log/cgwarden/findings.jsonl"
    wait_for(lambda: cluster.guest.run(search, check=False).returncode == 0, "the sink")


def test_a_restart_by_the_kubelet_keeps_a_suspension(cluster):
    (before,) = ask(cluster, "ps")
    cluster.guest.run(f"rm /work/pushed-first; {CGWARDEN} suspend first_agent")
    cluster.guest.run(f"{CGWARDEN} kill first_agent")
    (request,) = wait_for(lambda: ask(cluster, "pending"), "the restarted container's request")
    cluster.guest.run(f"{CGWARDEN} approve {request['id']}")
    (after,) = wait_for(
        lambda: [row for row in ask(cluster, "ps") if row["state"] == "suspended"], "the suspension"
    )
    assert after["container"]["id"] != before["container"]["id"]
    cluster.kubectl("delete", "pod", "first")
    wait_for(lambda: not ask(cluster, "ps"), "the pod's end")


def test_no_gate_opens_while_the_collectors_pod_is_away(cluster):
    guest = cluster.guest
    guest.run("mkfifo /work/go")
    script = (
        "read go </work/go; /work/git push --force second; echo >/work/over; exec /bin/sleep 1d"
    )
    pod_start(cluster, "second", ["/bin/sh", "-c", script])
    wait_for(lambda: ask(cluster, "events --sandbox second_agent --kind exec"), "the pod")

    old = collector_await(cluster)
    cluster.kubectl("label", "node", NODE, "cgwarden.io/watch-")
    wait_for(lambda: not cluster.pods("cgwarden"), "the collector's pod to go")
    guest.run("! pgrep -x cgwarden; echo >/work/go")
    wait_for(lambda: "T" in guest.run("ps -C sh -o state=").stdout, "the push to wait")
    assert not exists(cluster, "/work/pushed-second")

    cluster.kubectl("label", "node", NODE, "cgwarden.io/watch=true")
    collector_await(cluster, other_than=old)
    (request,) = wait_for(lambda: ask(cluster, "pending"), "a request")
    console(cluster, f"requests/{request['id']}/deny", post=True)
    wait_for(lambda: exists(cluster, "/work/over"), "the refusal")
    assert not exists(cluster, "/work/pushed-second")
    guest.run(f"{CGWARDEN} verify")


def test_a_pod_that_does_not_opt_in_is_left_alone(cluster):
    pod_start(cluster, "plain", ["/work/git", "push", "--force", "plain", "1d"], runtime=None)
    wait_for(lambda: exists(cluster, "/work/pushed-plain"), "the pod")
    assert "plain_agent" not in [row["name"] for row in ask(cluster, "ps")]


def test_doctor_on_the_node_says_what_containerd_lacks(cluster):
    def verdict():
        done = cluster.guest.run(f"{CGWARDEN} doctor --json", check=False)
        (row,) = [row for row in json_lines(done.stdout) if row["check"] == "kubernetes"]
        return row

    assert verdict()["ok"]
    cluster.guest.run("sed -i /pod_annotations/d /etc/containerd/config.toml")
    assert 'add pod_annotations = ["cgwarden.io/*"]' in verdict()["detail"]
    cluster.guest.run("rm /etc/containerd/config.toml")
    assert 'BinaryName = "/opt/cgwarden/cgwarden-runc"' in verdict()["detail"]
