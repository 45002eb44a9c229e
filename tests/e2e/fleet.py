"""A fleet on loopback: a private PostgreSQL, hubs, a load balancer, and collectors as its hosts."""

import contextlib
import itertools
import json
import os
import re
import selectors
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from console_client import Api, Site
from harness import BINARY, TIMEOUT, Warden, free_port, json_lines, wait_for

HUB_BINARY = BINARY.with_name("cgwarden-hub")


class Postgres:
    """A server on a Unix socket in its own folder. settings are those of postgresql.conf."""

    def __init__(self, folder, **settings):
        self.folder, self.process = folder, None
        # Tests end processes and never the machine, so nothing has to reach the disk.
        self.settings = {"listen_addresses": "", "fsync": "off", **settings}
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self.url = f"postgresql:///postgres?host={folder}&user=postgres"
        self.log = folder / "log"
        folder.mkdir()
        shutil.chown(folder, "postgres")
        initdb = [self.programs / "initdb", "--auth=trust", "--no-sync"]
        subprocess.run(
            [*initdb, "--encoding=UTF8", "--locale=C", "data"],
            **self.as_its_user(),
            check=True,
            stdout=subprocess.DEVNULL,
        )
        self.start()

    def as_its_user(self):
        """PostgreSQL refuses to run as root."""
        return {"user": "postgres", "group": "postgres", "extra_groups": [], "cwd": self.folder}

    def start(self):
        argv = [self.programs / "postgres", "-D", "data", "-k", self.folder]
        argv += [f"--{name}={value}" for name, value in self.settings.items()]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(argv, **self.as_its_user(), stdout=log, stderr=log)

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return self.run("pg_isready", check=False).returncode == 0

        wait_for(ready, "PostgreSQL")

    def stop(self, how=signal.SIGQUIT):
        """SIGQUIT is a crash, which the next start recovers from. SIGINT is an orderly stop."""
        self.process.send_signal(how)
        self.process.wait(TIMEOUT)

    def run(self, program, *args, check=True):
        """One of PostgreSQL's own clients."""
        argv = [self.programs / program, "--dbname", self.url, *args]
        done = subprocess.run(argv, text=True, capture_output=True, timeout=TIMEOUT)
        assert not check or done.returncode == 0, done.stderr
        return done

    def sql(self, statement):
        """The rows, each as a line of text."""
        return self.run("psql", "-XAtq", "-c", statement).stdout.splitlines()


class Hub:
    """One `cgwarden-hub serve`, which keeps its port across restarts, and the other commands."""

    def __init__(self, folder, database, config=None, tls=None, port=None):
        self.port, self.tls, self.process = port or free_port(), tls, None
        self.url = f"https://localhost:{self.port}" if tls else f"http://127.0.0.1:{self.port}"
        self.config = folder / f"hub-{self.port}.yaml"
        self.config.write_text(json.dumps(config or {}))
        self.log = folder / f"hub-{self.port}.log"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("SUDO_")}
        self.env["CGWARDEN_HUB_DATABASE"] = database.url

    def start(self):
        argv = [HUB_BINARY, "serve", "--listen", f"127.0.0.1:{self.port}", "--config", self.config]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(argv, env=self.env, stdout=log, stderr=log)

        def ready():
            assert self.process.poll() is None, self.log.read_text()
            return Api(self.port, tls=self.tls).is_up()

        wait_for(ready, "the hub")

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        status = self.process.wait(TIMEOUT)
        assert how != signal.SIGTERM or status == 0, self.log.read_text()

    def cli(self, *args, check=True, **options):
        argv = [HUB_BINARY, *map(str, args)]
        done = subprocess.run(
            argv, env=self.env, text=True, capture_output=True, timeout=TIMEOUT, **options
        )
        assert not check or done.returncode == 0, f"{args}: exit {done.returncode}: {done.stderr}"
        return done

    def json(self, *args):
        return json_lines(self.cli(*args, "--json").stdout)

    def invite(self, *flags, **labels):
        return self.cli("invite", *flags, *label_flags(labels)).stdout.strip()

    def user(self, name, role="approver", **labels):
        made = self.cli("token", "create", name, "--role", role, *label_flags(labels))
        return Api(self.port, made.stdout.strip(), self.tls)

    def host(self, name):
        """Its row of `cgwarden-hub hosts`, which is empty if it has not enrolled."""
        return next((row for row in self.json("hosts") if row["name"] == name), {})


def label_flags(labels):
    return [f"--label={key}={value}" for key, value in labels.items()]


class Balancer:
    """One address for several hubs, which takes them in turn. It can fail as a network does."""

    def __init__(self, hubs):
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.turns, self.hub_count = itertools.cycle(hubs), len(hubs)
        self.connections = set()
        self.is_cut = False
        self.doomed = None  # the start of a message that is to be lost, or else its reply
        self.loses_message = False
        self.body_max = None
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self.socket.accept()
                server = self.connect()
                if not server:
                    client.close()
                    continue
                self.connections.add(client)
                threading.Thread(target=self.relay, args=(client, server), daemon=True).start()

    def connect(self):
        for hub in itertools.islice(self.turns, self.hub_count):
            with contextlib.suppress(OSError):
                return socket.create_connection(("127.0.0.1", hub.port))
        return None

    def relay(self, client, server):
        loses_reply = False
        with client, server, contextlib.suppress(OSError), selectors.DefaultSelector() as ready:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ready.register(end, selectors.EVENT_READ)
            while True:
                source = ready.select()[0][0].fileobj
                data = source.recv(1 << 16)
                if not data or self.is_cut:
                    break
                if source is server and loses_reply:
                    break
                if source is client and self.refuses_size(client, data):
                    break
                if source is client and self.doomed and data.startswith(self.doomed):
                    self.doomed = None
                    if self.loses_message:
                        break
                    loses_reply = True
                (server if source is client else client).sendall(data)
        self.connections.discard(client)

    def refuses_size(self, client, data):
        """As a proxy does, with a page of its own."""
        head, _, body = data.partition(b"\r\n\r\n")
        length = re.search(rb"^Content-Length: (\d+)", head, re.M)
        if not (self.body_max and length and int(length[1]) > self.body_max):
            return False
        client.recv(int(length[1]) - len(body), socket.MSG_WAITALL)
        client.sendall(b"HTTP/1.1 413 Too large\r\nConnection: close\r\n\r\n<h1>Too large</h1>")
        return True

    def lose(self, name, reply):
        """The next message to /link/v1/NAME is lost, or else the hub's reply to it."""
        self.loses_message = not reply
        self.doomed = f"POST /link/v1/{name}".encode()

    def cut(self):
        self.is_cut = True
        for client in list(self.connections):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_cut = False

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.socket.close()
        self.cut()


class Host(Site):
    """A collector of the fleet, which holds every `touch held-...`."""

    def __init__(self, warden, name, url, invitation, hub=(), **config):
        self.name = name
        (warden.folder / "hub.invite").write_text(invitation + "\n")
        link = {"url": url, "name": name, "invite_file": "hub.invite", **dict(hub)}
        super().__init__(warden, hub=link, **config)

    def said(self, text):
        """Waits until the collector's log has it."""
        wait_for(lambda: text in self.warden.log.read_text(), f"{self.name} to log {text!r}")


class Fleet:
    """A database, and whatever is added to it. Use it in a `with`, whose end prints the logs."""

    def __init__(self, **database_settings):
        # Not under pytest's own folder, which only its owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="cgw-fleet-")).resolve()
        self.folder.chmod(0o755)
        self.cleanups = contextlib.ExitStack()
        self.cleanups.callback(shutil.rmtree, self.folder, ignore_errors=True)
        self.hubs, self.logs = [], []
        self.database = Postgres(self.folder / "postgres", **database_settings)
        self.cleanups.callback(self.database.stop)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for log in self.logs:
            if log.exists():
                print(f"--- {log}\n{log.read_text(errors='replace')[-20000:]}", end="")
        self.cleanups.close()

    def hub(self, config=None, **options):
        """Starts another hub on the database."""
        made = Hub(self.folder, self.database, config, **options)
        self.hubs.append(made)
        self.logs.append(made.log)
        self.cleanups.callback(lambda: made.process and made.stop(signal.SIGKILL))
        made.start()
        return made

    def balancer(self):
        """For the hubs that have been started."""
        return self.cleanups.enter_context(contextlib.closing(Balancer(list(self.hubs))))

    def warden(self, name):
        made = Warden(self.folder / name)
        self.logs.append(made.log)
        return self.cleanups.enter_context(contextlib.closing(made))

    def host(self, name, labels=(), via=None, **config):
        """Starts a collector, and waits until it has enrolled. via is a hub or a balancer."""
        invitation = self.hubs[0].invite(**dict(labels))
        made = Host(self.warden(name), name, (via or self.hubs[0]).url, invitation, **config)
        made.said(f"connected as {name}")
        return made
