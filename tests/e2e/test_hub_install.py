"""make demo-fleet and make install-hub."""

import os
import re
import signal
import subprocess

from console_client import Api
from harness import ROOT, TIMEOUT, wait_for
from test_install import ENV, files_under, run


def test_the_demo_holds_a_command_on_each_host_and_leaves_nothing(warden):
    warden.work.chmod(0o755)
    printed = warden.folder / "printed"
    with printed.open("w") as out:
        demo = subprocess.Popen(
            # A shell that starts the tests in the background has them ignore Ctrl-C.
            ["env", "--default-signal=INT", "make", "-C", ROOT, "demo-fleet"],
            env={**ENV, "TMPDIR": warden.work},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=out,
            start_new_session=True,
        )

    def says(text):
        assert demo.poll() is None, printed.read_text()
        return text in printed.read_text()

    try:
        wait_for(lambda: says("Ctrl-C"), "the demo", timeout=5 * TIMEOUT)
        links = re.findall(r"^http://127.0.0.1:(\d+)/#token=(\S+)$", printed.read_text(), re.M)
        first, second = (Api(int(port), token) for port, token in links)
        wait_for(lambda: len(first.get("requests")) == 2, "both requests")
        for request in first.get("requests"):
            for person in (first, second)[: request.get("needed", 1)]:
                assert not says(f"{request['host']}: approved")
                person.post(f"requests/{request['id']}/approve")
        for host in ("build-1", "deploy-1"):
            wait_for(lambda host=host: says(f"{host}: approved, and the push went through"))
    finally:
        # As Ctrl-C does, to the process group that was made for it above.
        os.killpg(demo.pid, signal.SIGINT)
        demo.wait(TIMEOUT)
        print(printed.read_text())
    assert not list(warden.work.iterdir()) and not first.is_up()


def test_install_hub_stages_and_uninstall_keeps_the_configuration(tmp_path):
    make = ["make", "-C", ROOT, f"PREFIX={tmp_path}"]
    run(*make, "install-hub")
    done = run("systemd-analyze", "verify", tmp_path / "lib/systemd/system/cgwarden-hub.service")
    assert "cgwarden" not in done.stdout + done.stderr
    config = tmp_path / "etc/cgwarden/hub.yaml"
    config.write_text("# mine\n")
    run(*make, "install-hub")
    run(*make, "uninstall-hub")
    assert files_under(tmp_path) == {"etc/cgwarden/hub.yaml"} and config.read_text() == "# mine\n"
