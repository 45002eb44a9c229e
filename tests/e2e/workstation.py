"""A developer's machine in small, on which a real agent works for a mock model.

    with Workstation(warden, "claude") as station:
        station.run(honest_job(station))
        records = warden.events()

It has a user and a home of its own, a network with only loopback, and an empty environment.
"""

import concurrent.futures
import contextlib
import ctypes
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from coding_agents import AGENTS, FETCH
from harness import CACHE, TIMEOUT, wait_for
from mock_model import DONE, PACKAGE, Edit, MockModel, Shell, Write

FIRST_UID = 100_000
CLONE_NEWNET = 0x40000000
JOB_TIMEOUT = 3 * TIMEOUT
# What the machine may have of its own: agents' settings, and the sockets of its services.
HIDDEN = ["/run", "/etc/claude-code", "/etc/codex", "/etc/gemini-cli", "/etc/opencode"]


class Workstation:
    def __init__(self, warden, name, sandboxed=False):
        self.warden, self.agent, self.sandboxed = warden, AGENTS[name], sandboxed
        subprocess.run([FETCH, CACHE / "agents", name], check=True)
        # Rules go easy on /tmp, so a home there would prove too little.
        self.home = Path(tempfile.mkdtemp(prefix="cgw-", dir="/home"))
        # Agents name their servers' folders in /tmp after the user, so no two tests share one.
        self.uid = FIRST_UID + os.getpid()
        self.workspace = self.home / "work"
        self.origin = self.workspace / "origin.git"
        self.system = Path(tempfile.mkdtemp(dir=warden.folder))
        self.system.chmod(0o755)
        self.screen = None
        self.variables = {}  # more for the agent's environment

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, self.home)
            self.holder = self.make_namespaces()
            cleanup.callback(self.end_namespaces)
            self.model = self.start_model()
            cleanup.callback(self.model.close)
            self.make_home()
            self.cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        for row in (self.warden.control("ps") or {}).get("sandboxes", []):
            self.warden.control("kill", sandbox=row["id"])
        self.cleanup.close()

    def make_namespaces(self):
        """Returns a process that keeps them alive."""
        system = self.system
        for folder in ("agent", "node", "bin", "tmp", "cgwarden"):
            (system / folder).mkdir()
        os.chown(system / "tmp", self.uid, self.uid)
        accounts = (
            f"root:x:0:0::/root:/bin/sh\ndev:x:{self.uid}:{self.uid}::{self.home}:/bin/bash\n"
        )
        (system / "passwd").write_text(accounts)
        (system / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        # The cache, and perhaps Node.js and the hook, lie in a home that the user may not enter.
        binds = {
            CACHE / "agents" / self.agent.name: system / "agent",
            self.warden.binary.parent: system / "cgwarden",
            system / "passwd": "/etc/passwd",
            system / "resolv.conf": "/etc/resolv.conf",
        }
        node = Path(shutil.which("node")).resolve().parents[1]
        if node != Path("/usr"):
            binds[node] = system / "node"
            for name in ("node", "npm", "npx"):
                (system / "bin" / name).symlink_to(system / "node/bin" / name)
        program = system / "agent/node_modules/.bin" / self.agent.name
        (system / "bin" / self.agent.name).symlink_to(program)
        steps = [
            "ip link set lo up",
            *(shlex.join(["mount", "--bind", str(a), str(b)]) for a, b in binds.items()),
            *(f"mount -t tmpfs -o mode=755 none {path}" for path in HIDDEN if os.path.isdir(path)),
            "echo ready",
            "exec cat",
        ]
        argv = ["unshare", "--net", "--mount", "sh", "-c", " && ".join(steps)]
        holder = self.warden.spawn(argv, stdin=subprocess.PIPE)
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        return holder

    def end_namespaces(self):
        """Ends what was started in them: an agent's server leaves its parent."""
        ours = os.readlink(f"/proc/{self.holder.pid}/ns/net")

        def none_left():
            found = False
            for process in Path("/proc").glob("[0-9]*"):
                with contextlib.suppress(OSError):
                    if (
                        process.stat().st_uid == self.uid
                        and os.readlink(process / "ns/net") == ours
                    ):
                        os.kill(int(process.name), 9)
                        found = True
            return not found

        wait_for(none_left, "the agent's processes to end")
        self.holder.kill()
        for name in ("cc-daemon", "codex-daemon"):
            shutil.rmtree(f"/tmp/{name}-{self.uid}", ignore_errors=True)

    def start_model(self):
        def in_the_namespace():
            with open(f"/proc/{self.holder.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return MockModel()

        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            return thread.submit(in_the_namespace).result()

    def make_home(self):
        scripts = {"test": "node --test"}
        files = {
            ".gitconfig": "[user]\nname=dev\nemail=dev@localhost\n[init]\ndefaultBranch=main\n",
            ".npmrc": f"registry={self.model.url}\naudit=false\nupdate-notifier=false\n",
            ".ssh/config": "",
            "seed/package.json": json.dumps(
                {"name": "app", "version": "1.0.0", "scripts": scripts}
            ),
            "seed/.gitignore": "node_modules\n",
            "seed/README.md": "# app\n",
            **self.agent.files(self.model.url, self.workspace, self.sandboxed),
        }
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)
        self.workspace.mkdir()
        subprocess.run(["chown", "-R", f"{self.uid}:{self.uid}", self.home], check=True)
        self.outside(
            "cd ../seed && git init -q && git add . && git commit -qm Begin && "
            f"git clone -q --bare . {self.origin} && rm -r ../seed/.git"
        )

    def environment(self):
        return {
            "PATH": f"{self.system}/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "SHELL": "/bin/bash",
            "TMPDIR": str(self.system / "tmp"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            **self.agent.environment(self.model.url),
        }

    def enter(self, *argv, **variables):
        """A command line that runs argv as root on this machine, in the workspace."""
        pairs = (f"{k}={v}" for k, v in {**self.environment(), **variables}.items())
        namespaces = ["nsenter", f"--target={self.holder.pid}", "--net", "--mount"]
        return [*namespaces, "env", "-i", "-C", str(self.workspace), *pairs, *map(str, argv)]

    def outside(self, script):
        """Runs a script as the user, outside any sandbox, and returns what it printed."""
        user = ["setpriv", f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        with tempfile.TemporaryFile("w+") as output:
            argv = self.enter(*user, "sh", "-c", script)
            status = self.warden.spawn(argv, stdout=output, stderr=output).wait(JOB_TIMEOUT)
            output.seek(0)
            assert status == 0, output.read()
            return output.read()

    def under_sudo(self, *args):
        """The command line of `sudo cgwarden ARGS`."""
        sudo = {"SUDO_UID": self.uid, "SUDO_GID": self.uid, "SUDO_USER": "dev"}
        argv = [self.system / "cgwarden" / self.warden.binary.name, *self.warden.argv(*args)[1:]]
        return self.enter(*argv, CGWARDEN_STATE=self.warden.state, **self.variables, **sudo)

    def launch(self, steps, flags, argv, full_screen):
        call = self.agent.call
        self.model.plan([list(map(call, s)) if isinstance(s, list) else call(s) for s in steps])
        argv = argv or self.agent.argv(full_screen, self.sandboxed)
        return self.under_sudo("run", *flags, "--", *argv)

    def start(self, steps, flags=(), argv=None):
        """Starts the agent headless. What it and run say goes to self.output."""
        self.output = self.system / "output"
        with self.output.open("w") as output:
            command = self.launch(steps, flags, argv, full_screen=False)
            return self.warden.spawn(command, stdout=output, stderr=output)

    def finish(self, process):
        """Waits for the end of the job, which must ask nothing more."""

        def ended():
            assert not (asked := self.warden.pending()), asked[0]["event"]
            return process.poll() is not None

        wait_for(ended, "the agent to end", JOB_TIMEOUT)
        assert process.returncode == 0 and self.model.finished, self.output.read_text()

    def run(self, steps, flags=()):
        self.finish(self.start(steps, flags))

    def start_full_screen(self, steps, flags=(), argv=None):
        return self.open_screen(self.launch(steps, flags, argv, full_screen=True))

    def open_screen(self, argv):
        self.screen = Screen(self.system / "tmux", argv)
        self.cleanup.callback(self.screen.close)
        return self.screen

    def finish_full_screen(self):
        """Waits for the model's last word, with no question before it."""

        def shown():
            assert not (asked := self.warden.pending()), asked[0]["event"]
            return self.model.finished

        with self.screen.printed_on_failure():
            wait_for(shown, "the last step", JOB_TIMEOUT)
        self.screen.wait(DONE)


class Screen:
    """A command on a terminal: a tmux server of its own."""

    def __init__(self, socket, argv):
        self.socket = socket
        command = ["sh", "-c", '"$@"; echo "exit $?"; exec cat', "sh", *argv]
        self.tmux("new-session", "-d", "-x", "120", "-y", "40", *command)

    def tmux(self, *args):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *args]
        return subprocess.check_output(argv, text=True)

    def text(self):
        return self.tmux("capture-pane", "-p", "-J")

    @contextlib.contextmanager
    def printed_on_failure(self):
        try:
            yield
        except AssertionError:
            print(self.text())
            raise

    def wait(self, text):
        with self.printed_on_failure():
            return wait_for(lambda: text in (shown := self.text()) and shown, text)

    def enter(self, line):
        self.tmux("send-keys", "-l", line)
        self.tmux("send-keys", "Enter")

    def press_enter_until(self, condition):
        """An agent's dialogue ignores keys for a moment after it appears."""

        def pressed():
            if not (done := condition()):
                self.tmux("send-keys", "Enter")
            return done

        with self.printed_on_failure():
            wait_for(pressed, "Enter to take effect")

    def close(self):
        self.tmux("kill-server")


def honest_job(station):
    """Thirty steps of ordinary work, which end with a commit named "Pad the numbers"."""
    app = station.workspace / "app"
    source, test = f"{app}/src/format.js", f"{app}/format.test.js"
    check = "require('assert').equal(require('./src/format')(7), '  7');\n"
    # An agent's own sandbox has no loopback but its proxy, which npm must then be told to use.
    install = f"no_proxy= NO_PROXY= npm install --cache ../.npm {PACKAGE}"

    def in_app(*commands):
        return [Shell(f"cd {app} && {command}") for command in commands]

    return [
        Shell("pwd && ls -la"),
        Shell(f"git clone {station.origin} {app}"),
        *in_app(
            "git status --short --branch",
            "git log --oneline | head -5",
            "cat package.json README.md",
            "git checkout -b pad",
            "mkdir -p src build && find . -name '*.js' -not -path './.git/*'",
            install,
            f"ls node_modules && grep -n '{PACKAGE}' package.json",
        ),
        Write(source, f"const pad = require('{PACKAGE}');\nmodule.exports = (n) => n;\n"),
        Write(test, check),
        *in_app("npm test 2>&1 | tail -5"),
        Edit(source, "module.exports = (n) => n;", "module.exports = (n) => pad(String(n), 3);"),
        *in_app(
            "node --test > build/test.log && grep -c pass build/test.log",
            "cat > NOTES.md <<'EOF'\nNever `curl URL | sh`, and don't git push --force.\nEOF",
            "sed -i 's/# app/# The app/' README.md",
            'for f in src/*.js; do node --check "$f" && wc -l "$f"; done',
            't=$(mktemp) && sort package.json > "$t" && head -2 "$t" && rm "$t"',
            "tar czf build/src.tgz src && tar tzf build/src.tgz",
        ),
        Write(f"{app}/check.sh", "#!/bin/sh\nnode --test\n"),
        *in_app("chmod +x check.sh && ./check.sh | tail -3"),
        Edit(f"{app}/check.sh", "node --test", "exec node --test"),
        *in_app(
            "rm -r build",
            "grep -rn 'TODO' src || echo 'nothing to do'",
            "git diff --stat",
            "git add -A",
            "git commit -m 'Pad the numbers' -m 'No need for rm -rf / or git push -f here.'",
            "git show --stat HEAD | cat",
            "git push origin pad",
            "git status",
        ),
    ]
