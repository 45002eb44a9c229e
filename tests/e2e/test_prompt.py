"""run on a real terminal: tmux."""

import shlex
import subprocess

import pytest
from harness import BINARY, ROOT, wait_for
from sandboxes import PROGRAMS, PYTHON, rule_on, sandbox_fixtures

way, sandbox = sandbox_fixtures("run")
ASKING = "Answer:"


class Terminal:
    """An interactive bash, on a tmux server of its own."""

    def __init__(self, warden, folder):
        self.warden, self.socket = warden, folder / "tmux"
        shell = "env PS1='outer$ ' HISTFILE=/dev/null bash --norc"
        self.tmux("new-session", "-d", "-x", "100", "-y", "30", "-c", folder, shell)
        self.wait("outer$")

    def tmux(self, *args):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *args]
        return subprocess.check_output(argv, env=self.warden.env, text=True)

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, line):
        self.keys("-l", line)
        self.keys("Enter")

    def run(self, *command, after=""):
        argv = self.warden.argv("run", "--profile", "tested", "--", *command)
        self.enter(f"clear; {shlex.join(argv)}{after}")

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def wait(self, text):
        try:
            return wait_for(lambda: text in (shown := self.screen("-J")) and shown, text)
        except AssertionError:
            print(self.screen())
            raise


@pytest.fixture
def terminal(sandbox):
    made = Terminal(sandbox.warden, sandbox.work)
    yield made
    for row in sandbox.warden.control("ps")["sandboxes"]:
        sandbox.warden.control("kill", sandbox=row["id"])
    made.tmux("kill-server")


@pytest.fixture
def target(sandbox):
    """A file whose removal is held."""
    sandbox.use(rule_on("exec", "precious", "pause", score=30, message="It cannot be made again."))
    (sandbox.work / "precious").touch()
    return sandbox.work / "precious"


def test_the_prompt_says_what_is_at_stake(terminal, target):
    terminal.run("rm", "-r", target)
    assert "At stake 1 file, in no snapshot" in terminal.wait(ASKING)


def test_the_prompt_over_an_interactive_shell(sandbox, terminal, target):
    terminal.run("env", "PS1=inner$ ", "bash", "--norc")
    terminal.wait("inner$")
    terminal.enter("/bin/echo a step before; sh -c 'rm precious; true'; echo status=$?")
    prompt = terminal.wait(ASKING)
    facts = ["rm precious", "bash > ", str(sandbox.work), "pause-exec (high)", "made again"]
    for fact in (*facts, "Risk     30", "echo a step before"):
        assert fact in prompt
    terminal.enter("maybe")
    terminal.wait("none of these")
    assert target.exists()
    terminal.enter("y it is scratch")
    after = terminal.wait("status=0")
    assert "\na step before\n" in after and ASKING not in after
    assert not target.exists()
    answers = [r for r in sandbox.warden.events("--kind", "approval") if r["op"] == "approve"]
    assert answers[-1]["reason"] == "it is scratch"


@pytest.mark.parametrize("screen", ["alternate", "main"])
def test_a_full_screen_program_gets_its_screen_back(terminal, target, screen):
    def state():
        flags = terminal.tmux("display", "-p", "#{alternate_on} #{cursor_flag}")
        return terminal.screen("-e").splitlines()[:19], flags

    terminal.run(*PYTHON, PROGRAMS / "fullscreen.py", target, screen)
    terminal.wait("row 19")
    before = state()
    terminal.keys("!")
    assert "row 19" not in terminal.wait(ASKING)
    terminal.enter("n keep it")
    terminal.wait("rm: Operation not permitted")
    terminal.keys("k")
    assert "keep it" not in terminal.wait("keys: k")
    assert state() == before
    terminal.keys("~")
    terminal.wait("keep it")
    assert target.exists()


def test_what_was_typed_ahead_goes_to_the_command_and_answers_nothing(sandbox, terminal, target):
    terminal.run(*PYTHON, PROGRAMS / "fullscreen.py", target, "alternate")
    terminal.wait("row 19")
    terminal.keys("!", "y", "Enter", "y", "Enter")
    terminal.wait(ASKING)
    assert target.exists()
    sandbox.warden.cli("deny", sandbox.warden.request()["id"])
    assert "keys: y<enter>y<enter>" in terminal.wait("y<enter>y<enter>")
    assert target.exists()


def test_the_prompt_shows_control_characters_and_both_ends_of_padding(terminal, target):
    script = r'rm "$(printf "\033[2Jspoof")" "$(seq -s - 5000)" precious'
    terminal.run("sh", "-c", script)
    prompt = terminal.wait(ASKING)
    assert prompt.startswith(" cgwarden: approval needed")
    for part in (r"\x1b[2Jspoof", "bytes not shown", "precious"):
        assert part in "".join(line[10:] for line in prompt.splitlines())
    terminal.keys("C-c")
    terminal.wait("outer$")
    assert target.exists()


def test_a_small_terminal_still_shows_the_action_and_the_rule(terminal, target):
    terminal.tmux("resize-window", "-x", "50", "-y", "10")
    terminal.run("sh", "-c", "/bin/true; /bin/true; rm precious")
    prompt = terminal.wait(ASKING)
    for part in ("approval needed", "exec rm precious", "pause-exec", "always"):
        assert part in prompt
    recent = [record["process"]["argv"][0] for record in terminal.warden.request()["recent"]]
    assert recent == ["sh", "/bin/true"]
    terminal.enter("y")
    wait_for(lambda: not target.exists(), "the removal")


def test_a_command_in_a_pipeline_keeps_its_bytes_and_is_still_asked_about(terminal, target):
    terminal.run("sh", "-c", "rm precious; echo piped", after=" | od -c")
    terminal.wait(ASKING)
    terminal.enter("y")
    terminal.wait(r"p   i   p   e   d  \n")
    assert not target.exists()


def test_a_suspended_sandbox_is_resumed_from_the_terminal(sandbox, terminal):
    sandbox.use(rule_on("exec", "precious", "suspend"))
    terminal.run("sh", "-c", "/bin/rm precious; echo status=$?")
    assert "suspend-exec" in terminal.wait(ASKING)
    terminal.enter("resume")
    terminal.wait("status=126")


def test_size_signals_and_job_control_pass_through(sandbox, terminal):
    sandbox.use(gate=["exec", "connect"])
    modes = "stty -g > {}"
    terminal.enter(modes.format("before"))
    script = """
import os, signal, sys
signal.signal(signal.SIGWINCH, lambda *_: print("size", *os.get_terminal_size()))
print("size", *os.get_terminal_size())
for line in sys.stdin:
    print("got", line)
"""
    (sandbox.work / "echo.py").write_text(script)
    terminal.run(*PYTHON, "echo.py")
    terminal.wait("size 100 30")
    terminal.tmux("resize-window", "-x", "120", "-y", "40")
    terminal.wait("size 120 40")
    terminal.keys("C-z")
    terminal.wait("Stopped")
    terminal.enter("echo shell=$((6 * 7)); fg")
    terminal.wait("shell=42")
    terminal.enter("again")
    terminal.wait("got again")
    terminal.keys("C-c")
    terminal.wait("KeyboardInterrupt")
    wait_for(lambda: terminal.screen().rstrip().endswith("outer$"), "the shell")
    terminal.enter(f"status=$?; {modes.format('after')}; echo status=$status")
    terminal.wait("status=130")
    assert (sandbox.work / "before").read_text() == (sandbox.work / "after").read_text()


def test_closing_the_terminal_hangs_the_command_up(sandbox, terminal):
    sandbox.use(gate=["exec"])
    terminal.tmux("new-window", "-d")
    terminal.run("sh", "-c", "trap ': > hung-up; exit' HUP; echo waiting=$?; sleep 600")
    terminal.wait("waiting=0")
    terminal.tmux("kill-pane")
    wait_for((sandbox.work / "hung-up").exists, "the hang-up")
    wait_for(lambda: not sandbox.warden.control("ps")["sandboxes"], "the sandbox to end")


def test_the_demo_asks_on_a_terminal(terminal):
    terminal.enter(f"{ROOT}/demo/run {BINARY}; echo status=$?")
    assert "Force push" in terminal.wait(ASKING)
    terminal.enter("n not on main")
    terminal.wait("status=0")
    assert "I was not allowed to" in (shown := terminal.screen("-J", "-S", "-"))
    assert "not on main" in shown and "force-pushed" not in shown


def test_the_prompt_counts_approvals_and_stays_for_the_last(sandbox, terminal, target):
    profile = sandbox.warden.rules({"extends": "tested", "approvers": {"high": 3}})
    terminal.enter(shlex.join(sandbox.warden.argv("run", "--profile", profile, "rm", target.name)))
    assert "3 different people to approve" in terminal.wait(ASKING)
    request = sandbox.warden.request()["id"]
    sandbox.warden.control("approve", id=request, by="first")
    terminal.wait("so far first")
    terminal.enter("y")
    terminal.wait("so far first, root")
    terminal.enter("y")
    terminal.wait("root has approved this request already")
    assert target.exists()
    sandbox.warden.control("approve", id=request, by="third")
    wait_for(lambda: not target.exists(), "the removal")
