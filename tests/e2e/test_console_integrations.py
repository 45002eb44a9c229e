"""Prometheus, the Grafana and OpenSearch dashboards, and the webhook receiver."""

import base64
import contextlib
import json
import os
import re
import subprocess
import sys
import time
from urllib.parse import quote

import pytest
import yaml
from console_client import Api, Site
from harness import ROOT, TIMEOUT, free_port, json_lines, wait_for

DASHBOARDS = ROOT / "dashboards"
ALERTS = DASHBOARDS / "prometheus/alerts.yml"


def start_prometheus(site, token):
    """Returns a function that runs a query there."""
    folder, api = site.warden.folder, Api(free_port())
    job = {
        "job_name": "cgwarden",
        "scrape_interval": "500ms",
        "authorization": {"credentials": token},
        "static_configs": [{"targets": [f"127.0.0.1:{site.port}"]}],
    }
    config = folder / "prometheus.yml"
    config.write_text(json.dumps({"rule_files": [str(ALERTS)], "scrape_configs": [job]}))
    site.warden.spawn(
        [
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address=127.0.0.1:{api.port}",
        ],
        stderr=subprocess.DEVNULL,
    )

    def query(expression):
        with contextlib.suppress(OSError):
            reply = api.call("GET", f"query?query={quote(expression)}")
            if reply.status != 503:
                return [float(series["value"][1]) for series in reply.json["data"]["result"]]
        return []

    return query


def test_prometheus_scrapes_it_and_every_grafana_panel_has_data(warden):
    site = Site(warden, exporters=[{"type": "file", "path": str(warden.folder / "out.jsonl")}])
    api = site.user("prometheus", "viewer")
    query = start_prometheus(site, api.token)
    child, request, _ = site.hold(flags=["--label", "secret=label"])
    for expression in (
        "cgwarden_requests_open",
        'cgwarden_sandboxes{state="paused"}',
        'cgwarden_actions_total{action="pause"}',
        'cgwarden_findings_total{level="high"}',
    ):
        wait_for(lambda expression=expression: query(expression) == [1], expression)
    text = api.call("GET", "/metrics").text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert not re.search("held-|secret", text)
    warden.cli("approve", request["id"])
    child.wait(TIMEOUT)
    wait_for(lambda: query('cgwarden_answers_total{answer="approve"}') == [1], "the answer")
    wait_for(lambda: query("cgwarden_sink_delivered_total > 0"), "the sink's progress")

    panels = json.loads((DASHBOARDS / "grafana/cgwarden.json").read_text())["panels"]
    assert len(panels) > 10
    for panel in panels:
        for target in panel["targets"]:
            wait_for(lambda target=target: query(target["expr"]), panel["title"])
    for name in re.findall(r"cgwarden_\w+", ALERTS.read_text()):
        assert query(name), name

    # A stat with a query over a range would go on showing the last value from before an outage.
    stats = {panel["title"]: panel["targets"][0] for panel in panels if panel["type"] == "stat"}
    assert all(target["instant"] for target in stats.values())

    def shown():
        titles = ("Collectors down", "Collectors up", "Open requests")
        return [query(stats[title]["expr"]) for title in titles]

    wait_for(lambda: shown() == [[0], [1], [0]], "a healthy dashboard")
    warden.stop()
    wait_for(lambda: shown() == [[1], [0], []], "the dashboard to show the outage")


def test_promtool_accepts_the_rules_and_each_fires():
    tests = ALERTS.with_suffix(".test.yml")
    subprocess.run(["promtool", "check", "rules", ALERTS], check=True)
    subprocess.run(["promtool", "test", "rules", tests], check=True)
    cases = yaml.safe_load(tests.read_text())["tests"][0]["alert_rule_test"]
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    assert {c["alertname"] for c in cases if "exp_alerts" in c} == {r["alert"] for r in rules}


def mapped_fields(mapping, prefix=""):
    for name, field in mapping.get("properties", {}).items():
        yield from mapped_fields(field, f"{prefix}{name}.")
        if field.get("type", "object") != "object":
            yield prefix + name


def named_fields(attributes):
    source = attributes.get("kibanaSavedObjectMeta", {}).get("searchSourceJSON")
    if source:
        yield from re.findall(r"([\w.@]+):", json.loads(source)["query"]["query"])
    for aggregation in json.loads(attributes.get("visState", "{}")).get("aggs", []):
        yield aggregation["params"].get("field")
    yield from attributes.get("columns", [])
    yield from (field for field, _ in attributes.get("sort", []))
    yield attributes.get("timeFieldName")


def test_the_opensearch_objects_name_only_mapped_fields_and_each_other():
    template = json.loads((ROOT / "exporters/opensearch-ecs.json").read_text())
    objects = json_lines((DASHBOARDS / "opensearch/cgwarden.ndjson").read_text())
    named = {field for item in objects for field in named_fields(item["attributes"])} - {None}
    assert len(named) > 10
    assert named <= set(mapped_fields(template["mappings"]))
    linked = {(link["type"], link["id"]) for item in objects for link in item["references"]}
    assert linked == {(i["type"], i["id"]) for i in objects if i["type"] != "dashboard"}


@pytest.fixture
def receiver(warden):
    secret, token, port = warden.folder / "hook.key", warden.folder / "bot.token", free_port()
    secret.write_text(f"whsec_{base64.b64encode(os.urandom(32)).decode()}\n")
    hook = {"url": f"http://127.0.0.1:{port}/hook", "secret_file": str(secret)}
    site = Site(warden, exporters=[{"type": "webhook", "select": "approvals", **hook}])
    token.write_text(site.user("bot", "approver").token)
    process = warden.spawn(
        [sys.executable, ROOT / "contrib/receiver/receiver.py"]
        + ["--secret-file", secret, "--token-file", token, "--console", site.url]
        + ["--port", str(port), "--approve", "*/touch held-good", "--deny", "*/touch held-bad"]
    )
    assert "listening" in process.stdout.readline()
    return site, process, Api(port)


def test_the_receiver_answers_signed_deliveries_through_the_api(warden, receiver):
    site, process, hook = receiver
    warden.run("touch", "held-good")
    assert warden.run("touch", "held-bad", check=False).returncode == 126
    assert [path.name for path in warden.work.iterdir()] == ["held-good"]
    answers = [r for r in warden.events("--kind", "approval") if r["op"] in ("approve", "deny")]
    assert [(r["op"], r["by"]) for r in answers] == [("approve", "bot"), ("deny", "bot")]

    _, request, _ = site.hold()
    while request["id"] not in (line := process.stdout.readline()):
        assert line
    assert line.endswith(f"{site.url}/#/requests/{request['id']}\n")
    held = {"kind": "exec", "process": {"exe": "/bin/touch", "argv": ["touch", "held-good"]}}
    forged = [{"kind": "approval", "op": "request", "request": request["id"], "event": held}]
    stamp = str(int(time.time()))
    headers = {"webhook_id": "a", "webhook_timestamp": stamp, "webhook_signature": "v1,AAAA"}
    assert hook.post("/hook", json.dumps(forged), **headers).status == 401
    assert not site.answers(request)
