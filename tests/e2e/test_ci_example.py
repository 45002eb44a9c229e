"""The scripts of contrib/github-actions/agent.yml, with the real Claude Code and a mock model."""

import subprocess

import pytest
import yaml
from harness import BINARY, ROOT
from mock_model import Shell
from workstation import JOB_TIMEOUT, Workstation

WORKFLOW = yaml.safe_load((ROOT / "contrib/github-actions/agent.yml").read_text())
SCRIPTS = {step.get("name"): step.get("run") for step in WORKFLOW["jobs"]["agent"]["steps"]}
# The tests are root already, and the real sudo would drop the variable that names their state.
SUDO = '#!/bin/sh\n[ "$1" != --preserve-env ] || shift\nexec "$@"\n'


@pytest.mark.full
def test_the_agent_runs_unattended_and_its_record_is_kept(warden):
    with Workstation(warden, "claude") as station:
        (station.system / "bin/sudo").write_text(SUDO)
        (station.system / "bin/sudo").chmod(0o755)
        (station.system / "bin/cgwarden").symlink_to(BINARY)
        summary = station.system / "summary"
        runner = {
            "RUNNER_TEMP": station.system,
            "GITHUB_STEP_SUMMARY": summary,
            "TASK": "Do the job.",
            "CGWARDEN_STATE": warden.state,
            "SUDO_UID": station.uid,
            "SUDO_GID": station.uid,
        }
        steps = [
            Shell("git clone -q origin.git app && git -C app commit -q --amend -m Rewritten"),
            Shell("git -C app push --force"),
        ]
        station.model.plan([station.agent.call(step) for step in steps])
        for name in ("Run the agent", "Write the report"):
            argv = station.enter("bash", "-e", "-c", SCRIPTS[name], **runner)
            step = warden.spawn(argv, stderr=subprocess.STDOUT)
            output = step.communicate(timeout=JOB_TIMEOUT)[0]
            assert step.returncode == 0, output

        subjects = station.outside("for r in app origin.git; do git -C $r log -1 --format=%s; done")
        assert station.model.finished and subjects.split() == ["Rewritten", "Begin"]
        assert "push --force" in summary.read_text()
        assert "push --force" in (station.workspace / "record/report.html").read_text()
        warden.cli("verify", station.workspace / "record/agent.cgb")
