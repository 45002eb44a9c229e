"""Export to a real Kafka and a real OpenSearch, and the replay of a fleet's topic."""

import json
import random
import subprocess
import urllib.request
from collections import defaultdict

import pytest
from exporting import (
    EVENTFUL_RULES,
    MARKED,
    Server,
    decisions,
    eventful_journal,
    first_error,
    large_journal,
    once,
    set_aside,
    small_journal,
    status,
)
from harness import TIMEOUT, free_port, json_lines, rule, wait_for


@pytest.fixture(scope="module")
def kafka():
    with Server("kafka") as server:
        yield server


@pytest.fixture(scope="module")
def opensearch():
    with Server("opensearch") as server:
        yield server


def kafka_sink(kafka, topic, listener="plain", **settings):
    return {"type": "kafka", "brokers": kafka[listener], "topic": topic, **settings}


def kcat(kafka, *args, **options):
    command = ["kcat", "-b", kafka["plain"], "-q", *args]
    return subprocess.check_output(command, text=True, timeout=TIMEOUT, **options)


def topic_records(kafka, topic):
    """Each partition's records in order; every one must be keyed by its sandbox or host."""
    lines = kcat(kafka, "-C", "-t", topic, "-e", "-X", "fetch.wait.max.ms=20", "-f", r"%k %s\n")
    for line in lines.split("\n")[:-1]:
        key, value = line.split(" ", 1)
        record = json.loads(value)
        if "kind" in record and "host" in record:  # a native one from a collector
            assert key == record.get("sandbox", {"id": record["host"]})["id"]
        yield record


def ids_by_sandbox(records):
    groups = defaultdict(list)
    for record in records:
        groups[record.get("sandbox", {}).get("id")].append(record["id"])
    return {sandbox: once(ids) for sandbox, ids in groups.items()}


def ask(opensearch, path, body=None, method=None):
    data = body and json.dumps(body).encode()
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(opensearch["url"] + path, data, headers, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=TIMEOUT) as answer:
        return json.load(answer)


def search(opensearch, index, **terms):
    ask(opensearch, f"/{index}/_refresh")
    query = {"bool": {"filter": [{"term": {field: value}} for field, value in terms.items()]}}
    body = {"query": query, "size": 1000, "track_total_hits": True}
    return ask(opensearch, f"/{index}/_search", body)["hits"]


def export_eventful(warden, sink):
    """On a busy machine OpenSearch takes long to make an index."""
    journal = eventful_journal().give(warden, sink | {"timeout": "2m"})
    assert warden.cli("export", "--patience", "2m").stderr == ""
    return journal


def test_a_held_call_reaches_kafka_and_replays_alike(warden, kafka):
    rules = warden.rules(rule("hold-rm", "process_creation", {"Image|endswith": "/rm"}, "pause"))
    warden.configure({"exporters": [kafka_sink(kafka, "live")]})
    warden.daemon("--rules", rules)
    (warden.work / "file").touch()
    run = warden.start("rm", "file")
    warden.cli("approve", warden.request()["id"])
    assert run.wait(TIMEOUT) == 0
    warden.cli("export")
    warden.stop()
    warden.cli("export")
    records = sorted(topic_records(kafka, "live"), key=lambda record: record["seq"])
    assert records == warden.events()
    assert {"request", "approve", "seal"} <= {record.get("op") for record in records}
    lines = "".join(json.dumps(record) + "\n" for record in records)
    assert decisions(warden.json("replay", "-", "--rules", rules, input=lines)) == decisions(
        records
    )
    assert decisions(fleet(warden, kafka, "live", rules)) == decisions(records) != {}


def test_kafka_over_tls_verifies_the_certificate(warden, kafka):
    tls = {"security.protocol": "ssl"}
    journal = small_journal().give(warden, kafka_sink(kafka, "tls", "tls", properties=tls))
    assert "certificate verify failed" in first_error(warden)[0]
    tls["ssl.ca.location"] = kafka["ca"]
    journal.give(warden, kafka_sink(kafka, "tls", "tls", properties=tls))
    warden.cli("export")
    assert sorted(topic_records(kafka, "tls"), key=lambda r: r["seq"]) == journal.records


def test_kafka_with_sasl_never_logs_the_password(warden, kafka):
    sasl = {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "warden",
        "sasl.password_env": "PASSWORD",
    }
    sink = kafka_sink(kafka, "sasl", "sasl", properties=sasl, format="ocsf")
    journal = small_journal().give(warden, sink)
    warden.env["PASSWORD"] = "wrong-password"
    error, printed = first_error(warden)
    assert "Authentication failed" in error
    assert "wrong-password" not in printed
    warden.env["PASSWORD"] = "test-password"
    warden.cli("export")
    assert sorted(r["metadata"]["uid"] for r in topic_records(kafka, "sasl")) == sorted(journal.ids)


def test_a_record_too_large_for_the_producer_is_set_aside(warden, kafka):
    sink = kafka_sink(kafka, "small", properties={"message.max.bytes": 50000})
    journal = small_journal().give(warden, sink)
    assert "too large for Kafka" in warden.cli("export").stderr
    assert [entry["id"] for entry in set_aside(warden)] == journal.long_ids
    rest = [record for record in journal.records if record["id"] not in journal.long_ids]
    assert ids_by_sandbox(topic_records(kafka, "small")) == ids_by_sandbox(rest)


def test_a_record_too_large_for_the_broker_is_set_aside(warden, monkeypatch):
    monkeypatch.setenv("KAFKA_MESSAGE_MAX_BYTES", "50000")
    with Server("kafka") as strict:
        sink = kafka_sink(strict, "strict", properties={"compression.type": "none"})
        journal = small_journal().give(warden, sink)
        assert "Broker: Message size too large" in warden.cli("export").stderr
        assert [entry["id"] for entry in set_aside(warden)] == journal.long_ids
        arrived = {record["id"] for record in topic_records(strict, "strict")}
        assert arrived == set(journal.ids) - set(journal.long_ids)


@pytest.mark.full
def test_nothing_is_lost_when_brokers_and_exporters_are_killed(warden, kafka, opensearch):
    """Small batches keep both sinks at work while the kills happen, which the test checks."""
    journal = large_journal().give(
        warden,
        kafka_sink(kafka, "kills", name="kafka", batch_records=100),
        {"type": "opensearch", "url": opensearch["url"], "index": "kills", "name": "search"},
    )
    assert len(journal.ids) >= 200000

    def progress():
        return {sink["name"]: sink["seq"] for sink in warden.json("export", "--status")}

    def start():
        return warden.spawn(warden.argv("export", "--patience", "5m"), stderr=None)

    def advance():
        before = progress()
        wait_for(lambda: progress()["kafka"] > before["kafka"] + 10000, "Kafka to take more")
        return before

    export = start()
    for _ in range(2):
        before = advance()
        kafka.kill()
        assert progress()["kafka"] < len(journal.ids)
        wait_for(lambda before=before: progress()["search"] > before["search"], "the other sink")
        kafka.start()
        advance()
        export.kill()
        export.wait()
        assert progress()["kafka"] < len(journal.ids)
        export = start()
    assert export.wait(10 * TIMEOUT) == 0
    assert ids_by_sandbox(topic_records(kafka, "kills")) == ids_by_sandbox(journal.records)
    assert not set_aside(warden)

    assert search(opensearch, "kills")["total"]["value"] == len(journal.ids)
    sample = random.Random(1).sample(journal.ids, 500)
    documents = ask(opensearch, "/kills/_mget", {"ids": sample})["docs"]
    assert [document["_source"]["event"]["id"] for document in documents] == sample
    terms = {"rule.id": MARKED["id"], "cgwarden.sandbox.name": "box-3"}
    wanted = [
        r["id"] for r in journal.records if "findings" in r and r["sandbox"]["name"] == "box-3"
    ]
    assert sorted(hit["_id"] for hit in search(opensearch, "kills", **terms)["hits"]) == sorted(
        wanted
    )
    assert len(wanted) == 2


@pytest.mark.parametrize(
    ("format", "field"),
    [("ecs", "rule.id"), ("native", "findings.rule"), ("ocsf", "finding_info.analytic.uid")],
)
def test_opensearch_keeps_one_document_for_each_id(warden, opensearch, format, field):
    sink = {"type": "opensearch", "url": opensearch["url"], "format": format}
    journal = small_journal().give(warden, sink | {"index": f"{format}-%Y.%m.%d"})
    warden.cli("export")
    assert warden.cli("export", "--from", "start").stderr == ""
    hits = search(opensearch, f"{format}-*")["hits"]
    days = {r["id"]: f"{format}-" + r["time"][:10].replace("-", ".") for r in journal.records}
    assert sorted((hit["_id"], hit["_index"]) for hit in hits) == sorted(days.items())
    assert search(opensearch, f"{format}-*", **{field: MARKED["id"]})["total"]["value"] == 2


@pytest.mark.parametrize(
    ("format", "own"), [("native", ""), ("ecs", "cgwarden."), ("ocsf", "unmapped.")]
)
def test_a_sandbox_comes_back_from_a_search_replays_and_verifies(warden, opensearch, format, own):
    index = f"back-{format}"
    sink = {"type": "opensearch", "url": opensearch["url"], "format": format, "index": index}
    journal = export_eventful(warden, sink)
    records = [r for r in journal.records if r.get("sandbox", {}).get("name") == "job"]

    def save(name, query):
        ask(opensearch, f"/{index}/_refresh")
        body = {"query": query, "sort": [{f"{own}seq": "desc"}], "size": 10000}
        (warden.work / name).write_text(json.dumps(ask(opensearch, f"/{index}/_search", body)))

    save("job.json", {"term": {f"{own}sandbox.name": "job"}})
    rules = ["--no-default-rules", "--rules", warden.rules(*EVENTFUL_RULES)]
    assert warden.json("events", "job.json") == records
    assert decisions(warden.json("replay", "job.json", *rules)) == decisions(records) != {}
    assert warden.json("verify", "--records", "job.json")[0]["copy"]["verified"] == len(records)

    digest = journal.records[0]["detail"]["digest"]
    wanted = [r["id"] for r in journal.records if r.get("detail", {}).get("digest") == digest]
    found = search(opensearch, index, **{f"{own}detail.digest": digest})["hits"]
    assert sorted(hit["_id"] for hit in found) == sorted(wanted)

    victim = next(record["id"] for record in records if record.get("action") == "deny")
    change = {own[:-1]: {"action": "alert"}} if own else {"action": "alert"}
    ask(opensearch, f"/{index}/_update/{victim}", {"doc": change})
    save("all.json", {"match_all": {}})
    key_only = ["--key", warden.state / "journal/journal.pub", "--state", warden.work]
    for flags, against in (([], "journal"), (key_only, "records")):
        (result,) = warden.json("verify", "--records", "all.json", *flags, check=False)
        assert (result["type"], {fault["id"] for fault in result["faults"]}) == (against, {victim})


def test_a_brief_copy_comes_back_whole_from_a_search(warden, opensearch):
    sink = {"type": "opensearch", "url": opensearch["url"], "index": "brief", "select": "brief"}
    journal = export_eventful(warden, sink)
    hits = search(opensearch, "brief")
    sent = {hit["_id"] for hit in hits["hits"]}
    assert any("args" not in hit["_source"].get("process", {"args": 0}) for hit in hits["hits"])
    (warden.work / "found.json").write_text(json.dumps({"hits": hits}))
    assert warden.json("events", "found.json") == [r for r in journal.records if r["id"] in sent]
    assert warden.json("verify", "--records", "found.json")[0]["copy"]["verified"] == len(sent)


@pytest.mark.parametrize(
    ("format", "made_by"), [("native", "sink"), ("ocsf", "operator"), ("native", "others")]
)
def test_opensearch_takes_records_into_a_data_stream(warden, opensearch, format, made_by):
    name = f"stream-{made_by}"
    sink = {"type": "opensearch", "url": opensearch["url"], "format": format, "index": f"{name}-a"}
    if made_by == "sink":
        sink["data_stream"] = True
    else:
        mappings = {"dynamic": False}
        template = {
            "index_patterns": [f"{name}-a*"],
            "data_stream": {},
            "template": {"mappings": mappings},
        }
        ask(opensearch, f"/_index_template/{name}", template, "PUT")
        sink["template"] = made_by == "operator"  # without, only the refusals tell the sink
    journal = export_eventful(warden, sink)
    hits = search(opensearch, f"{name}-a")
    assert {hit["_index"] for hit in hits["hits"]} == {f".ds-{name}-a-000001"}
    assert warden.json("events", "-", input=json.dumps({"hits": hits})) == journal.records


def test_opensearch_refusals_are_set_aside_and_a_blocked_index_waits(warden, opensearch):
    mappings = {"properties": {"file": {"properties": {"path": {"type": "long"}}}}}
    ask(opensearch, "/odd", {"mappings": mappings, "settings": {"blocks.write": True}}, "PUT")
    sink = {"type": "opensearch", "url": opensearch["url"], "index": "odd", "template": False}
    journal = small_journal().give(warden, sink)
    assert "cluster_block_exception" in first_error(warden)[0]
    ask(opensearch, "/odd/_settings", {"blocks.write": False}, "PUT")
    assert "mapper_parsing_exception" in warden.cli("export").stderr
    refused = [record["id"] for record in journal.records if "file" in record]
    assert [entry["id"] for entry in set_aside(warden)] == refused
    assert search(opensearch, "odd")["total"]["value"] == len(journal.ids) - len(refused)


def test_opensearch_413_splits_the_batch(warden, opensearch):
    sink = {"type": "opensearch", "url": opensearch["url"], "index": "big", "batch_size": "8MB"}
    journal = large_journal().give(warden, sink | {"batch_records": 10000})
    said = warden.cli("export", "--from", len(journal.ids) - 3999).stderr
    assert "HTTP 413 (too large); sending smaller batches" in said
    assert search(opensearch, "big")["total"]["value"] == status(warden)["delivered"] == 4000


SECRET_THEN_CONNECT = """
title: Secret
name: secret
logsource: {product: linux, category: file_access}
detection: {selection: {TargetFilename: /secret}, condition: selection}
level: low
---
title: Connect
name: connect
logsource: {product: linux, category: network_connection}
detection: {selection: {DestinationPort: 443}, condition: selection}
level: low
---
title: Secret, then connect
id: 7c1d6f0a-8a57-4a3e-9c55-0d7e1f3b2a64
correlation: {type: temporal_ordered, rules: [secret, connect], timespan: 1h}
level: high
cgwarden: {score: 10}
"""


def fleet_argv(kafka, topic, rules, *flags):
    place = ["--kafka", kafka["plain"], "--topic", topic, "--group", f"{topic}-group"]
    return ["replay", *place, "--rules", rules, *flags]


def fleet(warden, kafka, topic, rules, *flags):
    return warden.json(*fleet_argv(kafka, topic, rules, "--until-end", *flags))


def written_fleet(phase, count):
    """Records of 40 sandboxes on four hosts whose clocks are hours apart. Secrets come first."""
    choose = random.Random(phase)
    for seq in range(phase * count + 1, (phase + 1) * count + 1):
        box = choose.randrange(40)
        calls = [
            {"kind": "open", "file": {"path": "/other" if phase else "/secret", "access": "read"}},
            {"kind": "connect", "net": {"ip": "192.0.2.1", "port": 443 if phase else 80}},
            {"kind": "exec", "process": {"exe": "/bin/true", "argv": ["marked", str(seq)]}},
            {"kind": "open", "file": {"path": "/other", "access": "read"}},
        ]
        yield {
            "id": f"host{box % 4}-{seq}",
            "time": f"2026-01-01T{box % 4 * 3:02}:{seq // 6000:02}:{seq % 6000 / 100:05.2f}Z",
            "sandbox": {"id": f"box{box}", "profile": "observe"},
            **choose.choices(calls, [1, 1, 1, 30])[0],
        }


def produce(kafka, topic, records):
    lines = "".join(f"{record['sandbox']['id']}\t{json.dumps(record)}\n" for record in records)
    kcat(kafka, "-P", "-t", topic, "-K", "\t", "-X", "enable.idempotence=true", input=lines)


def test_two_consumers_find_what_one_replay_finds_though_one_is_killed(warden, kafka):
    rules = warden.rules(SECRET_THEN_CONNECT, MARKED | {"cgwarden": {"score": 3}})
    early, middle, late = (list(written_fleet(phase, 8000)) for phase in range(3))
    lines = "".join(json.dumps(record) + "\n" for record in early + middle + late)
    wanted = decisions(warden.json("replay", "-", "--rules", rules, input=lines))
    assert sum(found[0][0]["title"] == "Secret, then connect" for found in wanted.values()) >= 40

    def consumer(name):
        flags = ["--json", "--findings-topic", "found", "--property", "session.timeout.ms=3000"]
        with (
            (warden.folder / name).open("w") as out,
            (warden.folder / f"{name}.log").open("w") as log,
        ):
            argv = warden.argv(*fleet_argv(kafka, "fleet", rules, *flags))
            return warden.spawn(argv, stdout=out, stderr=log)

    def printed(name):
        return json_lines((warden.folder / name).read_text().rpartition("\n")[0])

    def shares(name):
        return "scoring 2 partitions" in (warden.folder / f"{name}.log").read_text()

    produce(kafka, "fleet", early[:1])
    doomed, survivor = consumer("doomed"), consumer("survivor")
    wait_for(lambda: shares("doomed") and shares("survivor"), "the partitions to be shared")
    produce(kafka, "fleet", early)
    wait_for(lambda: len(printed("doomed") + printed("survivor")) >= len(early), "the first part")
    assert fleet(warden, kafka, "fleet", rules) == []  # so all of that is committed
    produce(kafka, "fleet", middle)
    doomed.kill()
    produce(kafka, "fleet", early[-2000:] + middle[-2000:] + late)  # as an exporter repeats
    wait_for(lambda: {r["id"] for r in printed("survivor")} >= {r["id"] for r in late}, "the rest")
    survivor.terminate()
    assert survivor.wait(TIMEOUT) == 0

    first, second = printed("doomed"), printed("survivor")
    assert decisions(first + second) == decisions(second + first) == wanted
    published = [record | {"id": record["ref"]} for record in topic_records(kafka, "found")]
    assert decisions(published) == wanted
    assert len(once(record["id"] for record in second)) == len(second)
    early_ids = {record["id"] for record in early}
    assert sum(record["id"] in early_ids for record in first + second) == len(early)
    assert 0 < sum(record["id"] in early_ids for record in first) < len(early)


@pytest.mark.parametrize("format", ["ecs", "ocsf"])
def test_a_rescored_finding_is_its_own_record_and_claims_no_refusal(warden, kafka, format):
    topic = f"rescore-{format}"
    journal = eventful_journal().give(warden, kafka_sink(kafka, topic, format=format))
    warden.cli("export")
    stricter = warden.rules(rule("no-mv", "process_creation", {"Image|endswith": "/mv"}, "deny"))
    flags = ["--findings-topic", f"{topic}-found", "--findings-format", format]
    fleet(warden, kafka, topic, stricter, "--no-default-rules", *flags)
    (found,) = topic_records(kafka, f"{topic}-found")
    (record,) = warden.json("events", "-", input=json.dumps(found))
    (original,) = (r for r in journal.records if r["id"] == record["ref"])
    assert original["process"]["argv"][0] == "mv" and "action" not in original
    assert record["id"] == f"{original['id']}-rescored-{topic}-group"
    assert (record["action"], record["enforced"]) == ("deny", False)
    assert found["message"].startswith("Rescored, not enforced: no-mv")
    if format == "ecs":
        assert found["event"]["id"] == record["id"] and "denied" not in found["event"]["type"]
    else:
        assert (found["metadata"]["uid"], found["action_id"]) == (record["id"], 3)  # Observed


def test_the_fleet_replay_reads_the_command_lines_of_a_brief_topic(warden, kafka):
    journal = eventful_journal().give(warden, kafka_sink(kafka, "brief", select="brief"))
    warden.cli("export")
    rules = warden.rules(rule("moved", "file_rename", {"CommandLine|startswith": "mv "}, "alert"))
    (sent,) = (r for r in topic_records(kafka, "brief") if r["kind"] == "rename")
    (original,) = (r for r in journal.records if r["id"] == sent["id"])
    (found,) = (r for r in fleet(warden, kafka, "brief", rules) if r["id"] == sent["id"])
    assert "argv" not in sent["process"] and found["process"] == original["process"]
    assert [finding["name"] for finding in found["findings"]] == ["moved"]


def test_the_fleet_replay_says_what_is_wrong(warden, kafka):
    rules = warden.rules(MARKED)
    done = warden.cli(*fleet_argv(kafka, "absent", rules), check=False)
    assert (done.returncode, "Unknown topic" in done.stderr) == (1, True)
    done = warden.cli("replay", "--kafka", f"127.0.0.1:{free_port()}", check=False)
    assert (done.returncode, "--group" in done.stderr) == (2, True)
    kcat(kafka, "-P", "-t", "mixed", "-p", "0", input='CEF:0|x\n{"kind":"exec","id":"a"}\n')
    done = warden.cli(*fleet_argv(kafka, "mixed", rules, "--until-end", "--json"), check=False)
    assert (done.returncode, "offset 0" in done.stderr) == (1, True)
    assert [record["id"] for record in json_lines(done.stdout)] == ["a"]
