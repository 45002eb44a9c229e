"""A cluster of one node: its control plane on this machine's loopback, its kubelet in a guest."""

import hashlib
import io
import json
import subprocess
import tarfile
import uuid
from pathlib import Path

from guest import HOST_ADDRESS
from harness import ROOT
from host import conda_fetch, wait_for

VERSION = "1.34.3"
NODE = "guest"
TOOLS = "localhost/tools:1"
CRI = 'plugins."io.containerd.grpc.v1.cri"'
# Without AppArmor's service the guest cannot load containerd's profile.
CONTAINERD = f"""version = 2
[{CRI}]
sandbox_image = "{TOOLS}"
disable_apparmor = true
[{CRI}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{SystemdCgroup = true}}
"""
# The pods use the node's network, but a node without this file is never ready.
NETWORK = {"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "systemd",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "enableServer": False,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "runtimeRequestTimeout": "20m",
    "evictionHard": {"memory.available": "10Mi"},
    "imageGCHighThresholdPercent": 100,
}


def tar_make(files):
    """From each name to its bytes, or to the name of which it is a hard link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.mode = 0o755
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.LNKTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def tools_image():
    """busybox, as the pods' image and as the one that holds their namespaces."""
    applets = {f"bin/{name}": "bin/busybox" for name in ("sh", "rm", "sleep")}
    layer = tar_make({"bin/busybox": Path("/bin/busybox").read_bytes(), **applets})
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": ["/bin/sleep", "1d"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [TOOLS], "Layers": ["layer.tar"]}]
    documents = {"manifest.json": manifest, "config.json": config}
    return tar_make(
        {**{n: json.dumps(d).encode() for n, d in documents.items()}, "layer.tar": layer}
    )


class Cluster:
    def __init__(self, folder, guest):
        self.folder, self.guest = folder, guest
        self.token, self.servers = uuid.uuid4().hex, []
        packages = [f"kubernetes-{part}={VERSION}" for part in ("server", "client")]
        self.programs = conda_fetch(f"kubernetes-{VERSION}", *packages, "etcd") / "bin"

    def serve(self, name, *arguments):
        with (self.folder / f"{name}.log").open("w") as log:
            argv = [self.programs / name, *arguments]
            self.servers.append(subprocess.Popen(argv, cwd=self.folder, stdout=log, stderr=log))

    def close(self):
        for server in self.servers:
            server.kill()
            server.wait()

    def kubeconfig(self, address):
        cluster = {"server": f"https://{address}", "insecure-skip-tls-verify": True}
        return json.dumps(
            {
                "clusters": [{"name": "test", "cluster": cluster}],
                "users": [{"name": "test", "user": {"token": self.token}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
                "current-context": "test",
            }
        )

    def start_control_plane(self):
        port = self.guest.host_port
        (self.folder / "tokens").write_text(f"{self.token},admin,admin,system:masters\n")
        (self.folder / "kubeconfig").write_text(self.kubeconfig(f"127.0.0.1:{port}"))
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "key"], check=True)
        # etcd takes a socket's name in the form of a host and a port.
        self.serve(
            "etcd",
            "--listen-client-urls=unix://clients:0",
            "--advertise-client-urls=unix://clients:0",
            "--listen-peer-urls=unix://peers:0",
        )
        self.serve(
            "kube-apiserver",
            "--etcd-servers=unix://clients:0",
            "--bind-address=127.0.0.1",
            f"--secure-port={port}",
            f"--advertise-address={HOST_ADDRESS}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certificates",
            "--token-auth-file=tokens",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
        )
        wait_for(
            lambda: self.kubectl("get", "--raw=/readyz", check=False) == "ok", "the API server"
        )
        alone = ("--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0")
        self.serve("kube-scheduler", *alone)
        self.serve(
            "kube-controller-manager",
            *alone,
            "--controllers=daemonset,serviceaccount,nodelifecycle",
            "--node-monitor-grace-period=1h",
        )

    def start_node(self, image):
        """containerd is set up with the lines that the manual gives."""
        guest = self.guest
        ours = (ROOT / "contrib/kubernetes/containerd.toml").read_text()
        guest.run("mkdir -p /etc/cni/net.d /work")
        guest.put("/etc/containerd/config.toml", CONTAINERD + ours)
        guest.put("/etc/cni/net.d/none.conflist", json.dumps(NETWORK))
        guest.put("/root/kubeconfig", self.kubeconfig(f"{HOST_ADDRESS}:{guest.host_port}"))
        guest.put("/root/kubelet.json", json.dumps(KUBELET))
        guest.put("/usr/bin/kubelet", (self.programs / "kubelet").read_bytes())
        guest.connect_to_host()
        guest.run("chmod +x /usr/bin/kubelet; systemctl start containerd")
        for archive in (tools_image(), image):
            guest.put("/root/image.tar", archive)
            guest.run("ctr --namespace k8s.io images import /root/image.tar")
        guest.run(
            "systemd-run --unit kubelet kubelet --config /root/kubelet.json "
            "--kubeconfig /root/kubeconfig --node-labels cgwarden.io/watch=true"
        )

    def kubectl(self, *arguments, check=True, text=None):
        done = subprocess.run(
            [self.programs / "kubectl", "--kubeconfig=kubeconfig", "--cache-dir=cache", *arguments],
            cwd=self.folder,
            input=text,
            text=True,
            capture_output=True,
        )
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def pods(self, namespace):
        return json.loads(self.kubectl("get", "pods", "-n", namespace, "-o", "json"))["items"]
