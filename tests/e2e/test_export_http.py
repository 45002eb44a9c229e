"""The sinks that speak HTTP, against stand-ins that fail as their documentation says they may."""

import base64
import json
import signal
import subprocess

import pytest
from exporting import (
    LONG,
    first_error,
    once,
    opens_job,
    set_aside,
    small_journal,
    status,
)
from harness import ROOT, TIMEOUT, free_port, json_lines, rule, wait_for
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from receivers import HANG, TOKEN, Bulk, Otlp, Splunk, Webhook
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

KINDS = [Webhook, Splunk, Otlp, Bulk]


@pytest.fixture(params=KINDS)
def receiver(request):
    with request.param() as made:
        yield made


def only(kind):
    return pytest.mark.parametrize("receiver", [kind], indirect=True)


def export_to(warden, receiver, **settings):
    return small_journal().give(warden, receiver.sink(warden, **settings))


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    subprocess.run([ROOT / "tests/servers/certificates", folder], check=True)
    return folder


def test_every_record_arrives_once_and_unchanged(warden, receiver):
    journal = export_to(warden, receiver, batch_records=100)
    warden.cli("export")
    warden.cli("export")
    assert receiver.records == journal.records
    assert status(warden)["delivered"] == len(journal.ids)


def test_429_waits_as_long_as_asked_and_503_is_retried(warden, receiver):
    journal = export_to(warden, receiver)
    receiver.fail_first((429, b"slow down", {"Retry-After": 1}), (503, b""))
    said = warden.cli("export").stderr
    assert "HTTP 429 (too many requests)" in said
    assert receiver.requests[1].time - receiver.requests[0].time >= 1
    assert receiver.ids == journal.ids
    assert status(warden)["errors"] == 2
    assert "last_error" not in status(warden)


@pytest.mark.parametrize("receiver", [Webhook, Splunk, Bulk], indirect=True)
def test_500_is_retried(warden, receiver):
    journal = export_to(warden, receiver)
    receiver.fail_first((500, b"oops"))
    assert "HTTP 500 (server error): oops" in warden.cli("export").stderr
    assert receiver.ids == journal.ids


def test_413_splits_the_batch_and_sets_an_oversized_record_aside(warden, receiver):
    journal = export_to(warden, receiver)
    receiver.fault = lambda request: len(request.body) > LONG / 2 and (413, b"")
    assert "HTTP 413 (too large)" in warden.cli("export").stderr
    assert receiver.ids == [id for id in journal.ids if id not in journal.long_ids]
    entries = set_aside(warden)
    assert [entry["record"]["id"] for entry in entries] == journal.long_ids != []
    assert all("413" in entry["reason"] for entry in entries)
    assert status(warden)["rejected"] == len(entries)


def test_a_request_that_hangs_times_out_and_is_sent_again(warden, receiver):
    journal = export_to(warden, receiver, timeout="1s")
    receiver.fail_first(HANG)
    assert "timed out" in warden.cli("export").stderr
    assert once(receiver.ids) == journal.ids


def test_wrong_credentials_lose_nothing_and_are_not_logged(warden, receiver):
    warden.env["EXTRA"] = "Bearer extra-secret"
    journal = export_to(warden, receiver, headers={"X-Auth_env": "EXTRA"})
    receiver.fault = lambda request: (401, f"who is {request.headers['x-auth']}?".encode())
    error, printed = first_error(warden)
    assert "HTTP 401 (not authorized: check the credentials): who is Bearer [redacted]?" in error
    assert "extra-secret" not in printed
    assert TOKEN not in printed
    receiver.fail_first()
    warden.cli("export")
    assert receiver.ids == journal.ids


@pytest.mark.parametrize("kind", KINDS)
def test_certificates_are_verified(warden, certificates, kind):
    with kind(certificates=certificates) as receiver:
        export_to(warden, receiver)
        assert "certificate" in first_error(warden)[0]
        trusting = {"ca_file": str(certificates / "ca.pem")}
        export_to(warden, receiver, url=receiver.url.replace("localhost", "127.0.0.1"), **trusting)
        assert "subject name" in first_error(warden)[0]
        assert not receiver.requests
        journal = export_to(warden, receiver, **trusting)
        warden.cli("export")
        assert receiver.ids == journal.ids


def test_a_client_certificate_is_presented(warden, certificates):
    warden.env["SSL_CERT_FILE"] = str(certificates / "ca.pem")
    with Webhook(certificates=certificates, client_ca=certificates / "ca.pem") as receiver:
        export_to(warden, receiver)
        first_error(warden)
        ours = {f"{part}_file": str(certificates / f"{part}.pem") for part in ("cert", "key")}
        journal = export_to(warden, receiver, **ours)
        warden.cli("export")
        assert receiver.ids == journal.ids


@only(Webhook)
def test_a_sink_that_hangs_delays_neither_another_nor_the_collector(warden, receiver):
    receiver.fault = lambda _: HANG
    file = warden.folder / "events.jsonl"
    sinks = [receiver.sink(warden, timeout="10m"), {"type": "file", "path": str(file)}]
    warden.configure({"exporters": sinks})
    warden.daemon()
    wait_for(lambda: receiver.requests, "the request that hangs")
    warden.run("true", "the-marker")
    wait_for(lambda: file.exists() and "the-marker" in file.read_text(), "the other sink")
    done = warden.cli("export", "--patience", "500ms", check=False)
    assert done.returncode == 1
    assert "records behind: it gives no answer" in done.stderr
    warden.stop()


def test_a_stopped_sink_gets_every_id_after_a_collector_restart(warden):
    port = free_port()
    warden.configure({"exporters": [{"type": "webhook", "url": f"http://127.0.0.1:{port}/hook"}]})
    warden.daemon()
    warden.run(*opens_job(warden, 10000))
    wait_for(lambda: "Connection refused" in status(warden).get("last_error", ""), "the error")
    assert "Connection refused" in warden.cli("doctor", check=False).stdout
    warden.stop(signal.SIGKILL)
    warden.daemon()
    ids = [record["id"] for record in warden.events()]
    assert len(ids) > 10000
    with Webhook(port) as receiver:
        wait_for(lambda: len(receiver.records) >= len(ids), "the records")
        assert receiver.ids[: len(ids)] == ids


@only(Webhook)
@pytest.mark.parametrize("size", [24, 32, 64])
def test_webhooks_are_signed_and_a_retry_keeps_its_id(warden, receiver, size):
    secret = "whsec_" + base64.b64encode(bytes(range(size))).decode()
    (warden.folder / "hook.key").write_bytes(b"\xef\xbb\xbf" + secret.encode() + b"\r\n")
    export_to(warden, receiver, secret_file="hook.key", batch_records=200)
    receiver.fail_first((502, b""))
    warden.cli("export")
    for request in receiver.requests:
        assert Verifier(secret).verify(request.body, request.headers)
    with pytest.raises(WebhookVerificationError):
        Verifier(secret).verify(request.body + b" ", request.headers)
    first, retry, second = (request.headers["webhook-id"] for request in receiver.requests[:3])
    assert first == retry != second


@only(Webhook)
def test_a_webhook_that_refuses_one_record_gets_the_others(warden, receiver):
    journal = export_to(warden, receiver)
    bad = journal.ids[100]
    receiver.fault = lambda request: f'"id":"{bad}"'.encode() in request.body and (400, b"no")
    warden.cli("export")
    assert receiver.ids == [id for id in journal.ids if id != bad]
    assert [entry["id"] for entry in set_aside(warden)] == [bad]


@only(Webhook)
@pytest.mark.parametrize("answer", [(410, b""), (302, b"", {"Location": "/elsewhere"})])
def test_a_webhook_that_is_gone_or_moved_waits_and_keeps_its_url_secret(warden, receiver, answer):
    warden.env["HOOK"] = receiver.url + "/services/secret-path"
    small_journal().give(warden, {"type": "webhook", "url_env": "HOOK"})
    receiver.fault = lambda _: answer
    error, printed = first_error(warden)
    assert f"HTTP {answer[0]}" in error
    assert "secret-path" not in error + printed
    assert {request.path for request in receiver.requests} == {"/services/secret-path"}
    assert answer[0] != 410 or len(receiver.requests) == 1


@only(Webhook)
def test_a_slack_message_links_to_the_request_and_keeps_the_sandbox_text_plain(warden, receiver):
    console = {"listen": f"127.0.0.1:{free_port()}", "url": "https://warden.example.com/"}
    sink = receiver.sink(warden, format="slack", select="approvals")
    warden.configure({"exporters": [sink], "console": console})
    held = rule("held", "process_creation", {"CommandLine|contains": "hold-me"}, "pause")
    warden.daemon("--rules", warden.rules(held))
    run = warden.start("/bin/true", "hold-me", "<!channel> <http://x|y> *b*", b"\xff" * 5000)
    request = warden.request()
    (message,) = wait_for(lambda: receiver.records, "the message")
    texts = [block["text"] for block in message["blocks"]]
    link = f"<https://warden.example.com/#/requests/{request['id']}|Approve or deny in the console>"
    assert [text["text"] for text in texts if text["type"] != "plain_text"] == [link]
    assert "&lt;!channel&gt; &lt;http://x|y&gt;" in texts[1]["text"]
    assert texts[2]["text"].startswith("held (high")
    assert all(0 < len(text["text"]) <= 3000 for text in texts)
    assert message["mrkdwn"] is False
    warden.cli("approve", request["id"])
    assert run.wait(TIMEOUT) == 0
    wait_for(lambda: len(receiver.records) > 1, "the answer")


@only(Splunk)
def test_splunk_goes_on_after_the_invalid_event_of_a_half_accepted_batch(warden, receiver):
    journal = export_to(warden, receiver, index="agents")

    def half(request):
        receiver.fail_first()
        receiver.records += receiver.decode(request)[:7]
        return 400, {"text": "Invalid data format", "code": 6, "invalid-event-number": 7}

    receiver.fault = half
    assert "Invalid data format" in warden.cli("export").stderr
    assert receiver.ids == journal.ids[:7] + journal.ids[8:]
    assert [entry["id"] for entry in set_aside(warden)] == [journal.ids[7]]
    envelope = json_lines(receiver.requests[0].body.decode())[0]
    assert (envelope["index"], envelope["sourcetype"]) == ("agents", "cgwarden:native")
    assert envelope["host"] == journal.records[0]["host"]
    assert 1e9 < envelope["time"] < 1e10


@only(Splunk)
def test_a_wrong_splunk_index_holds_the_records(warden, receiver):
    export_to(warden, receiver)
    answer = {"text": "Incorrect index", "code": 7, "invalid-event-number": 1}
    receiver.fault = lambda _: (400, answer)
    assert "Incorrect index" in first_error(warden)[0]


@only(Splunk)
def test_splunk_records_count_only_when_the_indexers_confirm(warden, receiver):
    export_to(warden, receiver, ack=True, select="findings")
    taken = (200, {"text": "Success", "code": 0, "ackId": 3}, {"Set-Cookie": "node=b; Path=/"})
    receiver.fail_first(taken, (200, {"acks": {"3": False}}), (200, {"acks": {"3": True}}))
    warden.cli("export")
    batch, *polls = receiver.requests
    assert [(poll.path, json.loads(poll.body)) for poll in polls] == 2 * [
        ("/services/collector/ack", {"acks": [3]})
    ]
    channel = "x-splunk-request-channel"
    assert batch.headers[channel] == polls[0].headers[channel]
    assert [poll.headers["cookie"] for poll in polls] == 2 * ["node=b"]  # for a load balancer


@only(Otlp)
def test_otlp_logs_carry_time_severity_and_identity(warden, receiver):
    journal = export_to(warden, receiver, select="findings")
    warden.cli("export")
    record = next(record for record in journal.records if "findings" in record)
    logs = receiver.logs(receiver.requests[0])
    log = logs.scope_logs[0].log_records[0]
    attributes = {a.key: a.value.string_value for a in [*logs.resource.attributes, *log.attributes]}
    assert attributes["host.name"] == record["host"]
    assert attributes["log.record.uid"] == record["id"]
    assert attributes["cgwarden.sandbox.id"] == record["sandbox"]["id"]
    assert (log.severity_number, log.severity_text) == (17, "high")
    assert str(log.time_unix_nano).endswith(record["time"][-10:-1])


@only(Otlp)
def test_otlp_does_not_send_a_partial_success_again(warden, receiver):
    journal = export_to(warden, receiver)
    partial = {"rejected_log_records": 2, "error_message": "too old"}
    receiver.success = ExportLogsServiceResponse(partial_success=partial).SerializeToString()
    assert "only part of a batch: too old" in warden.cli("export").stderr
    assert receiver.ids == journal.ids
    assert [entry["count"] for entry in set_aside(warden)] == [2]
    assert (status(warden)["delivered"], status(warden)["rejected"]) == (len(journal.ids) - 2, 2)


@only(Otlp)
@pytest.mark.parametrize("code", [400, 500])
def test_otlp_does_not_retry_what_its_specification_forbids(warden, receiver, code):
    journal = export_to(warden, receiver, batch_records=50)
    receiver.fail_first((code, b"\x08\x03\x12\x08bad data"))  # a google.rpc.Status
    assert "): bad data" in warden.cli("export").stderr
    assert [entry["id"] for entry in set_aside(warden)] == journal.ids[:50]
    assert receiver.ids == journal.ids[50:]


@only(Bulk)
def test_a_half_accepted_bulk_request_retries_only_the_busy_items(warden, receiver):
    journal = export_to(warden, receiver)
    faults = {
        1: {"status": 409, "error": {"type": "version_conflict_engine_exception"}},
        2: {"status": 429, "error": {"type": "rejected_execution_exception", "reason": "full"}},
        3: {"status": 400, "error": {"type": "mapper_parsing_exception", "reason": "bad field"}},
        4: {"status": 503, "error": {"type": "unavailable_shards_exception"}},
        5: {"status": 400, "error": {"type": "index_closed_exception"}},
    }
    items = [{"create": faults.get(n, {"status": 201})} for n in range(len(journal.ids))]
    receiver.fail_first((200, {"errors": True, "items": items}))
    assert "mapper_parsing_exception: bad field" in warden.cli("export").stderr
    assert receiver.ids == [journal.ids[n] for n in (2, 4, 5)]
    assert [entry["id"] for entry in set_aside(warden)] == [journal.ids[3]]


@pytest.mark.parametrize("receiver", [Bulk, Splunk, Otlp], indirect=True)
def test_a_proxys_page_with_status_200_is_not_a_delivery(warden, receiver):
    journal = export_to(warden, receiver)
    for page in (b"<html>Please log in</html>", b'{"message":"Please log in"}'):
        receiver.fault = lambda _, page=page: (200, page)
        assert "Please log in" in first_error(warden)[0]
    receiver.fail_first()
    warden.cli("export")
    assert receiver.ids == journal.ids


@only(Bulk)
def test_the_bulk_api_gets_a_login(warden, receiver):
    warden.env["PASSWORD"] = "pass word"
    export_to(warden, receiver, type="elasticsearch", username="me", password_env="PASSWORD")
    warden.cli("export")
    login = base64.b64encode(b"me:pass word").decode()
    assert receiver.requests[0].headers["authorization"] == f"Basic {login}"
