"""What select: brief saves on the job of a real agent."""

import pytest
from harness import json_lines, wait_for
from workstation import Workstation, honest_job

FORMATS = ["native", "ecs", "ocsf"]
SINKS = {
    "all": {},
    "brief": {"select": "brief"},
    "short": {"select": "brief", "short_arguments": True},
}
# The shares of docs/siem.md, without and with short_arguments.
SHARES = {
    "claude": (0.19, 0.11),
    "codex": (0.24, 0.06),
    "gemini": (0.16, 0.14),
    "opencode": (0.14, 0.14),
}


@pytest.mark.full
@pytest.mark.parametrize("agent", SHARES)
def test_brief_ships_little_of_an_agents_job_and_all_that_matters(warden, agent):
    with Workstation(warden, agent) as station:
        station.run(honest_job(station))
    wait_for(lambda: not warden.helpers(), "the collector to end")
    files = {(f, name): warden.folder / f"{name}.{f}" for f in FORMATS for name in SINKS}
    sinks = [
        {"type": "file", "path": str(file), "format": format, **SINKS[name]}
        for (format, name), file in files.items()
    ]
    warden.configure({"exporters": sinks})
    warden.cli("export")

    def matters(record):
        return "findings" in record or record.get("file", {}).get("access") != "read"

    records, brief, short = (json_lines(files["native", name].read_text()) for name in SINKS)
    assert brief == [record for record in records if matters(record)]
    assert {"exec", "open", "connect"} <= {record["kind"] for record in brief}
    assert [record["id"] for record in short] == [record["id"] for record in brief]
    assert warden.json("verify", "--records", files["ecs", "short"])[0]["copy"]["cut"] > 0
    shares = {
        (format, name): file.stat().st_size / files[format, "all"].stat().st_size
        for (format, name), file in files.items()
    }
    print(len(records), "records;", len(brief), "in brief; shares of the bytes:", shares)
    for format in FORMATS:
        found = shares[format, "brief"], shares[format, "short"]
        assert found == pytest.approx(SHARES[agent], abs=0.025), format
