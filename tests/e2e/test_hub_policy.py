"""Signed policies, as real collectors take and refuse them."""

import json
import signal

import pytest
from fleet import Fleet, label_flags
from harness import TIMEOUT, rule, wait_for


class Author:
    """Who has the policies' key, and pushes them to the fleet."""

    def __init__(self, fleet, name="policy"):
        self.fleet, self.hub = fleet, fleet.hubs[0]
        self.key = fleet.folder / name
        self.hub.cli("policy", "key", self.key)
        self.trusted = {"policy_key_file": f"{self.key}.pub"}

    def sign(self, word, profiles=None, **labels):
        """A policy that refuses `touch WORD`."""
        folder = self.fleet.folder
        selection = {"Image|endswith": "/touch", "CommandLine|contains": word}
        refusal = rule(f"no-{word}", "process_creation", selection, "deny")
        (folder / "fleet.yml").write_text(json.dumps(refusal))
        config = {"rules": ["fleet.yml"], "profiles": profiles or {}}
        (folder / "fleet.yaml").write_text(json.dumps(config))
        flags = ["--key", self.key, "--config", folder / "fleet.yaml", *label_flags(labels)]
        path = folder / f"{word}.signed"
        path.write_text(self.hub.cli("policy", "sign", *flags).stdout)
        return path

    def push(self, path, *flags):
        self.hub.cli("policy", "push", path, *flags)
        return serial_of(path)

    def await_in_force(self, host, serial):
        wait_for(lambda: self.hub.host(host.name)["policy"] == serial, f"policy {serial}")

    def await_refusal(self, host, serial):
        def causes():
            rows = [row for row in self.hub.json("policy", "status") if row["serial"] == serial]
            return [one["error"] for one in rows[0]["refusals"] if one["host"] == host.name]

        return wait_for(causes, "the host's refusal")[0]


def serial_of(path):
    return json.loads(json.loads(path.read_text())["signed"])["serial"]


def refuses(host, word):
    return host.warden.run("touch", word, check=False).returncode != 0


@pytest.fixture(scope="module")
def fleet():
    with Fleet() as made:
        made.hub()
        yield made


@pytest.fixture(scope="module")
def author(fleet):
    return Author(fleet)


@pytest.fixture(scope="module")
def blue(fleet, author):
    return fleet.host("blue", {"team": "shop", "colour": "blue"}, hub=author.trusted)


@pytest.fixture(scope="module")
def green(fleet, author):
    return fleet.host("green", {"team": "shop", "colour": "green"}, hub=author.trusted)


def test_a_policy_goes_to_a_few_then_to_all_and_is_rolled_back(author, blue, green):
    first = author.push(author.sign("apples", team="shop"))
    for host in (blue, green):
        author.await_in_force(host, first)
        assert refuses(host, "apples")

    pears = author.sign("pears", team="shop")
    author.await_in_force(blue, author.push(pears, "--host", "blue"))
    assert refuses(blue, "pears") and not refuses(blue, "apples")
    assert refuses(green, "apples") and not refuses(green, "pears")
    author.await_in_force(green, author.push(pears))

    author.hub.cli("policy", "rollback", "--key", author.key)
    restored = author.hub.json("policy", "status")[0]
    assert restored["restores"] == first
    for host in (blue, green):
        author.await_in_force(host, restored["serial"])
        assert refuses(host, "apples") and not refuses(host, "pears")
    reloads = blue.warden.events("--kind", "config", "--where", "by=hub")
    serials = [record["detail"]["serial"] for record in reloads]
    assert serials == [first, serial_of(pears), restored["serial"]]
    assert blue.warden.cli("replay", "--diff").returncode == 0


def test_a_profile_reaches_live_sandboxes_and_outlasts_the_hub(fleet, author, blue):
    script = "echo ready; read go; touch held-later"
    child = blue.warden.start("sh", "-c", script, stdin=-1)
    assert child.stdout.readline() == "ready\n"
    profiles = {"standard": {"approvers": {"high": 2}}}
    author.await_in_force(blue, author.push(author.sign("plums", profiles, colour="blue")))
    author.hub.stop()
    try:
        blue.restart(signal.SIGKILL)
        blue.warden.cli("reload")
        assert refuses(blue, "plums")
        child.stdin.close()
        assert blue.warden.request()["needed"] == 2
        blue.refuse_all()
        assert child.wait(TIMEOUT) != 0
    finally:
        author.hub.start()


def test_a_hub_that_was_taken_over_changes_no_rule(fleet, author, green):
    """Each forgery is written straight into the database, under a serial that looks newer."""
    old = author.sign("old", team="shop").read_text()
    good = author.sign("good", team="shop")
    serial = author.push(good)
    author.await_in_force(green, serial)
    newer = author.sign("newer", team="shop").read_text()
    for_others = author.sign("lenient", colour="blue").read_text()
    fleet.database.sql("""update hosts set labels = labels || '{"colour": "blue"}'""")
    # It enrols again at each start, and is then told the forged labels.
    green.restart()
    forgeries = {
        "is not newer than": old,
        "is not signed": json.loads(newer)["signed"],
        "has been altered": newer.replace("deny", "alert"),
        "is signed with the key": Author(fleet, "other").sign("foreign").read_text(),
        "this is not one of them": for_others,
    }
    try:
        for claimed, (cause, text) in enumerate(forgeries.items(), 2 * serial):
            fleet.database.sql(f"""
                insert into policies (serial, labels, key, files, pushed_by, document)
                    values ({claimed}, '{{}}', '', '[]', 'intruder', $text${text}$text$);
                insert into rollouts select {claimed}, '{{}}', array[id] from hosts
                    where name = 'green';
                select pg_notify('cgwarden', 'host ' || id) from hosts""")
            assert cause in author.await_refusal(green, claimed)
            assert cause in green.warden.events("--kind", "gap")[-1]["reason"]
            assert refuses(green, "good") and author.hub.host("green")["policy"] == serial
    finally:
        fleet.database.sql(f"""
            delete from rollouts where serial >= {2 * serial};
            delete from policies where serial >= {2 * serial}""")
    # The forged serials must not keep the next real policy out.
    author.await_in_force(green, author.push(author.sign("after", team="shop")))


@pytest.mark.full
def test_a_policy_that_a_host_cannot_use_leaves_the_last_good_one(fleet, author):
    host = fleet.host("particular", {"team": "lab"}, hub=author.trusted)
    good = author.push(author.sign("lemons", {"lab": {}}, team="lab"))
    author.await_in_force(host, good)
    config = json.loads(host.warden.config.read_text())
    host.warden.configure({**config, "members": {"profiles": ["lab"]}})
    host.warden.cli("reload")

    without_the_profile = author.push(author.sign("limes", team="lab"))
    assert '"lab"' in author.await_refusal(host, without_the_profile)
    host.restart()
    assert refuses(host, "lemons") and not refuses(host, "limes")

    # Once the host has been put right, it tries again at its next start.
    host.warden.configure(config)
    host.restart()
    author.await_in_force(host, without_the_profile)


def test_a_host_without_the_key_takes_no_policy(fleet, author):
    host = fleet.host("aloof", {"team": "aloof"})
    serial = author.push(author.sign("figs", team="aloof"))
    assert "no hub.policy_key_file" in author.await_refusal(host, serial)
    assert not refuses(host, "figs")
