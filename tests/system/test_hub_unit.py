"""The hub's package and unit under a real systemd, set up as docs/hub-install.md says."""

import json
import subprocess

import pytest
from guest import Guest
from harness import ROOT
from host import Host, Job, package_make, wait_for

SHIPPED = "/etc/cgwarden/hub.yaml"
AS_HUB = "runuser -u cgwarden-hub -- env CGWARDEN_HUB_DATABASE=postgresql:///cgwarden cgwarden-hub"


@pytest.fixture
def guest(tmp_path):
    made = Guest(tmp_path / "guest", packages=["postgresql", "curl"])
    try:
        made.await_boot()
        yield made
        print(made.run("journalctl --unit 'cgwarden*' --lines 30 --output cat").stdout)
    finally:
        made.close()


@pytest.mark.full
def test_the_packaged_hub_answers_a_packaged_host_over_tls(guest, tmp_path):
    host = Host(guest, package_make(ROOT))
    (package,) = (ROOT / "build").glob("cgwarden-hub_*.deb")
    guest.put("/root/hub.deb", package.read_bytes())
    guest.run("dpkg --install /root/hub.deb")
    assert guest.run("systemctl is-active cgwarden-hub", check=False).stdout == "inactive"

    subprocess.run([ROOT / "tests/servers/certificates", tmp_path], check=True)
    for name in ("ca", "cert", "key"):
        guest.put(f"/etc/cgwarden/hub-{name}.pem", (tmp_path / f"{name}.pem").read_bytes())
    guest.run(f"""cd /; systemctl start postgresql@15-main
        runuser -u postgres -- createuser cgwarden-hub
        runuser -u postgres -- createdb --owner cgwarden-hub --encoding UTF8 \\
            --template template0 cgwarden
        chgrp cgwarden-hub /etc/cgwarden/hub-key.pem; chmod 640 /etc/cgwarden/hub-key.pem
        sed -i -E 's/^#(\\w|  )/\\1/; s/hub.example.com/localhost/; /^oidc/,$d' {SHIPPED}
        systemctl enable --now cgwarden-hub
        {AS_HUB} invite >/etc/cgwarden/hub.invite""")
    host.install()
    link = {"url": "https://localhost", "invite_file": "hub.invite", "ca_file": "hub-ca.pem"}
    host.configure("lsm", hub=link)
    held = host.file_make("held")
    job = Job(guest, f"cgwarden run --workspace / -- /bin/rm {held}")

    def requests_at_the_hub():
        return json.loads(guest.run(f"{AS_HUB} hosts --json").stdout or "{}").get("requests")

    wait_for(requests_at_the_hub, "the request to reach the hub")

    # An upgrade restarts the hub, and the host comes back to it.
    main_pid = "systemctl show --value --property MainPID cgwarden-hub"
    before = guest.run(main_pid).stdout
    guest.run("dpkg --install /root/hub.deb")
    assert guest.run(main_pid).stdout not in (before, "0")
    assert guest.run(f"ps -o user:20= -p $({main_pid})").stdout == "cgwarden-hub"
    token = guest.run(f"{AS_HUB} token create on-call --role approver").stdout
    approve = (
        f"curl --fail --cacert /etc/cgwarden/hub-ca.pem -H 'Authorization: Bearer {token}' "
        f"-X POST https://localhost/api/v1/requests/{host.request()['id']}/approve"
    )
    wait_for(lambda: guest.run(approve, check=False).returncode == 0, "the hub to take the answer")
    assert job.wait() == 0 and not host.exists(held)

    guest.run("dpkg --purge cgwarden-hub")
    assert not host.exists(SHIPPED) and host.exists("/etc/cgwarden/cgwarden.yaml")
    assert guest.run(main_pid).stdout == "0"
