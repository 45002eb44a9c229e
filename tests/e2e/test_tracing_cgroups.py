"""Which sandbox a call belongs to, and that none is lost in silence, at scale and under stress."""

import contextlib
import os
import signal
import subprocess

import pytest
from harness import TIMEOUT, cgroup_mount, is_frozen, program, rule, scaled, wait_for
from tracing import Records, fresh_tracer, get, python, tracer_fixtures

shared, tracer = tracer_fixtures()
guest = pytest.mark.guest
SH = os.path.realpath("/bin/sh")


@contextlib.contextmanager
def stopped(collector):
    collector.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        collector.send_signal(signal.SIGCONT)


def churn(tracer, prefix, count, at_once=1):
    """Makes cgroups PREFIX-N, at_once at a time, and runs "true PREFIX-N" in each."""
    argv = [program("workload"), "cgroups", tracer.cgroups.folder / "observe", prefix]
    return tracer.warden.spawn([*argv, str(count), str(at_once)], stdin=subprocess.PIPE)


def finished(process):
    _, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0, errors


def check_attributed(tracer, prefix, count):
    execs = Records(tracer.warden.events("--kind", "exec", "--where", f"sandbox.name={prefix}-*"))
    assert sorted(execs.values("sandbox.name", "process.argv", "sandbox.labels")) == sorted(
        (f"{prefix}-{n}", ["true", f"{prefix}-{n}"], {"via": "observe"}) for n in range(count)
    )
    assert len(set(execs.values("sandbox.id"))) == count


def flood(tracer, profile, opens, name):
    """A process that is ready to open one file many times, and does so after a line."""
    (tracer.work / name).write_text("")
    process = tracer.enter(program("workload"), "opens", str(opens), name, profile=profile)
    assert process.stdout.readline() == "ready\n"
    return process


def go(*processes):
    for process in processes:
        process.stdin.write("\n")
        process.stdin.flush()


def tally(tracer, process, name):
    """The opens that were recorded, and the records that were counted as lost."""
    opens = tracer.count("--sandbox", process.name, "--where", f"file.path={tracer.work / name}")
    gaps = tracer.records(process.name, "--kind", "gap").where("gap", op="lost")
    return opens, sum(gaps.values("count"))


@guest
def test_cgroups_that_come_and_go_while_the_collector_is_stopped(tracer):
    count = scaled(200)
    with stopped(tracer.warden.collector):
        finished(churn(tracer, "brief", count))
    check_attributed(tracer, "brief", count)
    assert not [row for row in tracer.warden.json("ps") if row["name"].startswith("brief")]


@guest
def test_a_nested_cgroup_belongs_to_its_sandbox_and_a_sibling_runs_on(tracer):
    echo = "while read line; do : > $line; echo $line; done"
    first, sibling = (tracer.enter("sh", "-c", echo) for _ in range(2))

    def say(process, word):
        process.stdin.write(f"{word}\n")
        process.stdin.flush()

    say(first, "before")
    assert first.stdout.readline() == "before\n"
    (first.cgroup / "a/b").mkdir(parents=True)
    (first.cgroup / "a/b/cgroup.procs").write_text(str(first.pid))
    tracer.warden.control("sync")
    tracer.warden.cli("suspend", first.name)
    wait_for(lambda: is_frozen(first.cgroup / "a/b"), "the freeze")
    say(first, "nested")
    say(sibling, "sibling")
    assert sibling.stdout.readline() == "sibling\n"
    assert not (tracer.work / "nested").exists()
    tracer.warden.cli("resume", first.name)

    records = tracer.finish(first, first.name)
    assert records.under(tracer.work).values("file.path") == [
        f"{tracer.work}/before",
        f"{tracer.work}/nested",
    ]
    assert not records.where("privilege")
    assert not [row for row in tracer.warden.json("ps") if row["name"] in ("a", "b")]


@guest
def test_a_task_that_moves_is_reported_by_the_sandbox_that_it_left(tracer):
    mover, host = (tracer.enter("sh", "-c", "echo; read line; : > $line") for _ in range(2))
    assert mover.stdout.readline() == host.stdout.readline() == "\n"
    (host.cgroup / "cgroup.procs").write_text(str(mover.pid))
    mover.communicate("moved\n", timeout=TIMEOUT)
    left = tracer.records(mover.name).one("privilege", call="leave_cgroup")
    assert left["process"]["pid"] == mover.pid
    assert left["cgroup"].endswith(f"/observe/{host.name}")
    opened = tracer.records(host.name).one("open", file__path=tracer.work / "moved")
    assert (opened["process"]["id"], opened["process"]["exe"]) == (left["process"]["id"], SH)


@guest
def test_a_sandbox_older_than_the_collector_has_names_and_parents(warden, cgroups):
    inner = python('input("ready\\n"); open("made", "w")')
    folder = cgroups.make("old")
    process = warden.spawn(
        cgroups.argv(folder, "sh", "-c", '"$@"; :', "outer", *inner), stdin=subprocess.PIPE
    )
    assert process.stdout.readline() == "ready\n"
    warden.configure({"sandboxes": [{"cgroup": f"{cgroups.parent}/*"}]})
    warden.daemon()
    process.communicate("\n", timeout=TIMEOUT)
    records = Records(warden.events("--sandbox", "old"))
    seen = records.one("open", file__path=warden.work / "made")["process"]
    assert (seen["argv"], seen["cwd"], seen["user"]) == (inner, str(warden.work), "root")
    assert (seen["parent"]["pid"], seen["parent"]["exe"]) == (process.pid, SH)
    assert seen["ancestors"] == [SH]
    assert records.where("exit").values("process.pid") == [seen["pid"], process.pid]


@guest
def test_patterns_match_as_globs_do_also_before_their_parent_exists(warden, cgroups, listener):
    globs = ("later/job-?.scope", "deep/**/leaf-*")
    warden.configure({"sandboxes": [{"cgroup": f"{cgroups.parent}/{glob}"} for glob in globs]})
    warden.daemon()
    matching = ("later/job-1.scope", "deep/a/b/leaf-2")
    source = f"import socket; socket.create_connection(('127.0.0.1', {listener.port}))"
    for name in (*matching, "later/job-10.scope", "later/x/job-1.scope", "deep/a/leaf"):
        finished(warden.spawn(cgroups.argv(cgroups.make(name), *python(source))))
    connects = Records(warden.events("--kind", "connect")).where("connect", net__protocol="tcp")
    assert connects.values("sandbox.name") == ["job-1.scope", "leaf-2"]
    assert all("gate" in record for record in connects)


def test_two_million_opens_lose_nothing_under_standard(tracer):
    script = 'for i in 1 2; do echo | "$0" opens 1000000 noisy & done; wait'
    (tracer.work / "noisy").write_text("")
    quiet = flood(tracer, "standard", 2000, "quiet")
    noisy = tracer.enter("sh", "-c", script, program("workload"), profile="standard")
    assert noisy.stdout.readline() == "ready\n"
    go(quiet)
    finished(quiet)
    finished(noisy)
    assert tally(tracer, noisy, "noisy") == (2_000_000, 0)
    assert tally(tracer, quiet, "quiet") == (2000, 0)


@pytest.mark.full
def test_a_collector_that_never_rests_loses_nothing():
    """The rules keep it busy for seconds, and the kernel would stop it once in each."""
    patterns = [rf"\w+\W\w+[^\x00-\x7f]{{1,{n}}}" for n in range(1, 31)]
    script = 'for i in 1 2; do echo | "$0" opens 700000 noisy & done; wait'
    with fresh_tracer(ring_size="4MiB") as tracer:
        tracer.use(rule("costly", "file_access", {"TargetFilename|re": patterns}))
        (tracer.work / "noisy").write_text("")
        noisy = tracer.enter("sh", "-c", script, program("workload"), profile="standard")
        finished(noisy)
        assert tally(tracer, noisy, "noisy") == (1_400_000, 0)


@guest
def test_recorded_and_lost_add_up_when_the_ring_overflows():
    with fresh_tracer(ring_size="1MiB") as tracer:
        noisy, quiet = flood(tracer, "observe", 20000, "a"), flood(tracer, "observe", 500, "b")
        tracer.warden.control("sync")
        with stopped(tracer.warden.collector):
            for process in (noisy, quiet):
                go(process)
                assert process.stdout.readline() == "done\n"
        recorded, lost = tally(tracer, noisy, "a")
        assert recorded > 0 and lost > 0 and recorded + lost == 20000
        assert tally(tracer, quiet, "b") == (500, 0)


def test_cgroups_are_not_missed_while_the_ring_is_full():
    with fresh_tracer(ring_size="1MiB") as tracer:
        with stopped(tracer.warden.collector):
            finished(churn(tracer, "full", 1500))
            late = tracer.enter("sh", "-c", "echo; read line; : > $line")
            assert late.stdout.readline() == "\n"
        tracer.warden.control("sync")
        late.communicate("after\n", timeout=TIMEOUT)
        records = Records(tracer.warden.events())
        assert len(records.where("sandbox", op="start")) == 1501
        assert len(records.where("sandbox", op="end")) == 1500
        execs = {get(r, "sandbox.id") for r in records if r["kind"] in ("exec", "gap")}
        assert len(execs) == 1501 and records.where("gap", op="lost")
        opened = records.one("open", file__path=tracer.work / "after")
        assert (opened["sandbox"]["name"], opened["process"]["exe"]) == (late.name, SH)


def test_a_restart_of_the_collector_neither_loses_nor_repeats():
    with fresh_tracer(ring_size="64MiB") as tracer:
        source = """
            import os, select, sys, time
            os.close(os.open("count", os.O_CREAT))
            print(opens := 1)
            while not select.select([0], [], [], 0 if opens % 20 else 0.0001)[0]:
                os.close(os.open("count", os.O_RDONLY))
                opens += 1
            print(opens)
        """
        process = tracer.enter(*python(source))
        assert process.stdout.readline() == "1\n"
        for how in (signal.SIGKILL, signal.SIGTERM) * 3:
            tracer.warden.control("sync")
            tracer.warden.stop(how)
            tracer.start()
        done = int(process.communicate("\n", timeout=TIMEOUT)[0])
        assert tally(tracer, process, "count") == (done, 0)


def test_500_at_once_and_5000_leave_nothing_behind(monkeypatch):
    # ASan would else keep what has been freed.
    monkeypatch.setenv("ASAN_OPTIONS", os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=0")
    with fresh_tracer() as tracer:
        empty = tracer.map_sizes()
        crowd = churn(tracer, "crowd", 500, at_once=500)
        assert crowd.stdout.readline() == "all there\n"
        check_attributed(tracer, "crowd", 500)
        assert len(tracer.warden.json("ps")) == tracer.map_sizes()["enrolled"] == 500
        finished(crowd)
        tracer.warden.control("sync")
        before = tracer.heap_kib()

        for wave in range(10):
            finished(churn(tracer, f"wave{wave}", 500, at_once=50))
            tracer.warden.control("sync")
        check_attributed(tracer, "wave9", 500)
        assert tracer.count("--kind", "exec") == 5500
        assert tracer.warden.json("ps") == []
        assert tracer.map_sizes() == empty
        assert tracer.heap_kib() < before + 2048
        assert not os.path.ismount(tracer.warden.state / "bpf")


def test_forks_and_execs_of_a_long_lived_sandbox_leave_nothing_behind(tracer):
    script = 'while echo; read line; do "$0" thread-execs 1000 > /dev/null; done'
    process = tracer.enter("sh", "-c", script, program("workload"), profile="standard")
    sizes = []
    for _ in range(3):
        assert process.stdout.readline() == "\n"
        tracer.warden.control("sync")
        sizes.append(tracer.map_sizes())
        go(process)
    finished(process)
    assert sizes[0] == sizes[1] == sizes[2]


@guest
def test_a_collector_in_a_cgroup_namespace(warden, cgroups):
    """As in a container: its root is not the hierarchy's, and it must not see a like-named path."""
    warden.configure({"sandboxes": [{"cgroup": "/agents/*"}]})
    (warden.work / "hierarchy").mkdir()
    script = f'umount {cgroup_mount()} && mount -t cgroup2 none hierarchy && exec "$@"'
    inside = ["unshare", "--cgroup", "--mount", "sh", "-c", script, "sh", *warden.argv("daemon")]
    collector = warden.spawn(cgroups.argv(cgroups.make("pod/container"), *inside))
    wait_for(lambda: warden.control("ps") or collector.poll() is not None, "the collector")
    assert collector.poll() is None, collector.stderr.read()
    watched = cgroups.make("pod/container/watched")
    assert warden.control("watch", cgroup="/watched")["ok"]
    for folder in (watched, cgroups.make("pod/container/agents/a"), cgroups.make("pod/b/agents/b")):
        finished(warden.spawn(cgroups.argv(folder, "true")))
    assert Records(warden.events("--kind", "exec")).values("sandbox.name") == ["watched", "a"]
    assert {row["cgroup"] for row in warden.json("ps")} == {"/watched", "/agents/a"}
