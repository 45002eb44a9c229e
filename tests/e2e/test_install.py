"""make install, the Debian package and an upgrade, all without changing this machine."""

import json
import os
import re
import shutil
import socket
import subprocess

import pytest
from harness import BINARY, ROOT, TIMEOUT, free_port, json_lines, rule, wait_for

BUILD_TIMEOUT = 15 * TIMEOUT
VERSION = re.search(r"^VERSION := (.*)", (ROOT / "Makefile").read_text(), re.M)[1]
# What a user's shell would have: nothing from the make that started the tests.
ENV = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "SUDO_", "CGWARDEN_"))}


def run(*argv, **options):
    options = {"env": ENV, "timeout": BUILD_TIMEOUT, **options}
    done = subprocess.run(argv, text=True, capture_output=True, **options)
    assert done.returncode == 0, f"{argv}: {done.stdout[-2000:]}{done.stderr[-2000:]}"
    return done


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("make", "-C", ROOT, "install", f"PREFIX={folder}")
    return folder


def test_destdir_stages_and_uninstall_keeps_the_configuration(tmp_path):
    stage = tmp_path / "a stage"
    make = ["make", "-C", ROOT, f"DESTDIR={stage}"]
    run(*make, "install")
    assert {
        "usr/local/bin/cgwarden",
        "usr/local/lib/sysusers.d/cgwarden.conf",
        "usr/local/share/man/man1/cgwarden-rules-check.1",
        "usr/local/share/doc/cgwarden/docs/install.md",
    } <= files_under(stage)
    unit = (stage / "usr/local/lib/systemd/system/cgwarden.service").read_text()
    assert "\nExecStart=/usr/local/bin/cgwarden daemon\n" in unit

    config = stage / "etc/cgwarden/cgwarden.yaml"
    config.write_text("# mine\n")
    run(*make, "install")
    run(*make, "uninstall")
    assert files_under(stage) == {"etc/cgwarden/cgwarden.yaml"}
    assert config.read_text() == "# mine\n"


def test_systemd_accepts_the_unit(prefix):
    unit = prefix / "lib/systemd/system/cgwarden.service"
    done = run("systemd-analyze", "verify", unit, env={**ENV, "MANPATH": prefix / "share/man"})
    assert "cgwarden" not in done.stdout + done.stderr


def test_every_command_has_a_clean_page_with_its_options(prefix):
    index = (prefix / "share/man/man1/cgwarden.1").read_text()
    pages = re.findall(r"^\.BR (cgwarden-\S+) \(1\)$", index, re.M)
    assert {"cgwarden-run", "cgwarden-approve", "cgwarden-rules-check"} <= set(pages)
    for page in ["cgwarden", *pages]:
        done = run("groff", "-k", "-ww", "-man", "-Tascii", "-P-cbou", "-rLL=500n",
                   prefix / f"share/man/man1/{page}.1")  # fmt: skip
        assert done.stderr == ""
        command = re.search(r"^SYNOPSIS\n +cgwarden([a-z -]*)", done.stdout, re.M)[1].split()
        for option in re.findall(r"^  +(--[a-z-]+)", run(BINARY, *command, "--help").stdout, re.M):
            assert option in done.stdout, page


def test_the_examples_in_the_configuration_work(prefix, warden):
    shipped = (prefix / "etc/cgwarden/cgwarden.yaml").read_text()
    warden.configure(shipped)
    warden.run("true")

    text = re.sub(r"^#(?=\w|  )", "", shipped, flags=re.M)
    # Nothing but the test's own cgroups, files and ports may be named.
    text = text.replace("/agents.slice/", f"/{warden.folder.name}/")
    text = text.replace("select: findings", "select: all")
    text = text.replace("/var/log/cgwarden", str(warden.folder)).replace(":7466", f":{free_port()}")
    (warden.folder / "rules").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as broker:
        warden.configure(text.replace("localhost:9092", f"127.0.0.1:{broker.getsockname()[1]}"))
        warden.daemon()
        warden.run("true", flags=["--profile", "ci"])
        wait_for((warden.folder / "findings.jsonl").exists, "the file exporter")


def complete_in_bash(prefix, warden, *words):
    script = """source "$1"; shift; compopt() { echo "<$2>"; }
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _cgwarden; printf '%s\\n' "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/cgwarden"
    return run("bash", "-c", script, "-", completion, BINARY, *words, env=warden.env).stdout.split()


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["app"], ["approve"]),
        (["rul"], ["rules"]),
        (["rules", "ch"], ["check"]),
        (["rules", "check", ""], ["<default>"]),
        (["keep"], []),
        (["run", "--prof"], ["--profile"]),
        (["run", "--profile", "pro"], ["production"]),
        (["run", "--profile", "=", "pro"], ["production"]),
        (["run", "--ask", ""], ["tty", "none"]),
        (["run", "--name", "x", "--", "sha256su"], ["sha256sum"]),
        (["run", "ls", "--prof"], ["<default>"]),
        (["kill", ""], []),
    ],
)
def test_bash_completion(prefix, warden, words, offered):
    assert list(dict.fromkeys(complete_in_bash(prefix, warden, *words))) == offered


def test_zsh_completes_commands_options_and_live_sandboxes(prefix, warden):
    warden.start("sleep", "600", flags=["--name", "fix-42"])
    warden.sandbox("fix-42")
    script = """zmodload zsh/zpty; zpty shell zsh -fi
        zpty -w shell "fpath+=($1/share/zsh/site-functions); path=($1/bin \\$path)"
        zpty -w shell 'autoload compinit; compinit -uD; bindkey -s "^E" "^Aecho got: \\n"'
        zpty -w -n shell $'cgwarden susp\\t--rea\\twhy fi\\t\\005'
        zpty -w shell exit; zpty -r shell"""
    shown = run("zsh", "-fc", script, "-", prefix, env={**warden.env, "TERM": "xterm"}).stdout
    assert "got: cgwarden suspend --reason why fix-42\n" in shown


# The overlays vanish with the mount namespace, and the package's scripts find no systemd to call.
IN_A_THROWAWAY_SYSTEM = """
    mount -t tmpfs layers "$1"
    for folder in etc usr var; do
        mkdir "$1/$folder" "$1/$folder.work"
        mount -t overlay -o "lowerdir=/$folder,upperdir=$1/$folder,workdir=$1/$folder.work" \
            overlay "/$folder"
    done
    mount -t tmpfs run /run
    rm -f /var/lib/man-db/auto-update
    cd /
    dpkg --install "$2" >&2
    getent group cgwarden >&2
    id cgwarden-service >&2
    man -w cgwarden-run >&2
    test "$(cgwarden --version)" = "cgwarden $3"
    cgwarden run --state "$4" -- cat /etc/passwd >/dev/null
    cgwarden events --state "$4" --json
    dpkg --purge cgwarden >&2
    test ! -e /usr/bin/cgwarden -a ! -e /etc/cgwarden
"""


def assert_saw_cat(records):
    reads = [r for r in records if r.get("file", {}).get("path") == "/etc/passwd"]
    assert "/usr/bin/cat" in [record["process"]["exe"] for record in reads]


def test_the_package_installs_runs_and_purges(tmp_path, warden):
    run("make", "-C", ROOT, "deb")
    (package,) = (ROOT / "build").glob(f"cgwarden_{VERSION}_*.deb")
    shell = ["unshare", "--mount", "sh", "-ec", IN_A_THROWAWAY_SYSTEM, "-"]
    done = run(*shell, tmp_path, package, VERSION, warden.state,
               env={**ENV, "PATH": "/usr/sbin:/usr/bin"})  # fmt: skip
    assert_saw_cat(json_lines(done.stdout))


@pytest.mark.full
def test_a_clone_builds_and_runs_without_its_checkout(tmp_path, warden):
    clone = tmp_path / "clone"
    run("git", "-c", "safe.directory=*", "clone", "-q", f"file://{ROOT}", clone)
    run("make", "-C", clone, f"-j{os.cpu_count()}", "CFLAGS=-O0", "install", f"PREFIX={tmp_path}")
    shutil.rmtree(clone)
    outside = {"env": warden.env, "cwd": warden.work}
    run(tmp_path / "bin/cgwarden", "run", "--", "cat", "/etc/passwd", **outside)
    assert_saw_cat(json_lines(run(tmp_path / "bin/cgwarden", "events", "--json", **outside).stdout))


def start_as_systemd_does(warden, binary):
    """Returns once the collector has said that it is ready, and has fed the watchdog."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        address = warden.folder / f"notify-{next(warden.numbers)}"
        manager.bind(str(address))
        manager.settimeout(TIMEOUT)
        env = {**warden.env, "NOTIFY_SOCKET": str(address), "WATCHDOG_USEC": "2000000"}
        argv = [binary, *warden.argv("daemon", "--state", warden.state)[1:]]
        with warden.log.open("a") as log:
            warden.collector = warden.spawn(argv, env=env, stdout=log, stderr=log)
        heard = set()
        while not {b"READY=1", b"WATCHDOG=1"} <= heard:
            heard.update(manager.recv(4096).split())


def test_an_upgrade_keeps_sandboxes_requests_and_cursors(warden):
    installed, sink = warden.folder / "cgwarden", warden.folder / "sink.jsonl"
    hold = warden.rules(rule("hold", "process_creation", {"Image|endswith": "/touch"}, "pause"))
    warden.configure({"rules": [str(hold)], "exporters": [{"type": "file", "path": str(sink)}]})
    run("install", BINARY, installed)
    start_as_systemd_does(warden, installed)
    agent = warden.start("sh", "-c", "touch made && cat /etc/passwd", flags=["--name", "agent"])
    request, before = warden.request(), warden.sandbox("agent")

    def exported():
        lines = sink.read_text().split("\n")[:-1] if sink.exists() else []
        return [json.loads(line)["id"] for line in lines]

    wait_for(lambda: request["id"] in exported(), "the request to be exported")
    run("install", BINARY, installed)
    warden.stop()
    start_as_systemd_does(warden, installed)

    after = warden.sandbox("agent")
    assert (after["id"], after["state"]) == (before["id"], "paused")
    assert [open_request["id"] for open_request in warden.pending()] == [request["id"]]
    assert not (warden.work / "made").exists()
    warden.cli("approve", request["id"])
    assert agent.wait(TIMEOUT) == 0
    assert (warden.work / "made").exists()

    records = warden.events()
    assert_saw_cat(records)
    ids = [record["id"] for record in records]
    wait_for(lambda: ids[-1] in exported(), "the last record to be exported")
    assert exported()[: len(ids)] == ids
