"""Real servers on loopback: PostgreSQL, PgBouncer, SeaweedFS for S3, and a proxy to put between.

`python tests/services.py COMMAND…` runs a command with `TEST_POSTGRES` set to a server's URL.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import httpx
import pytest

PROGRAMS = Path(__file__).parents[1] / ".tools/servers/bin"
# PostgreSQL refuses to run as root.
NOT_AS_ROOT = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Service:
    STOP = signal.SIGKILL

    def __enter__(self):
        self.temporary = tempfile.TemporaryDirectory()
        self.folder, self.port = Path(self.temporary.name), free_port()
        self.command = self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.temporary.cleanup()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 90
        while not self.is_ready():
            is_starting = self.process.poll() is None and time.monotonic() < deadline
            assert is_starting, (self.folder / "log").read_text()
            time.sleep(0.05)

    def stop(self):
        self.process.send_signal(self.STOP)
        self.process.wait()

    def is_ready(self):
        probe = [PROGRAMS / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(probe).returncode == 0


class Postgres(Service):
    """Its superuser has the password `sesame`. Stopping it is a crash."""

    STOP = signal.SIGQUIT

    def __init__(self, auth="scram-sha-256", **settings):
        self.auth = auth
        self.settings = {"unix_socket_directories": "", "max_connections": 200} | settings

    def prepare(self):
        (self.folder / "password").write_text("sesame")
        access = ["-U", "admin", "--pwfile", "password", "-A", self.auth]
        create = [*NOT_AS_ROOT, PROGRAMS / "initdb", "--no-sync", "--no-locale", *access, "data"]
        subprocess.run([*create, "-E", "UTF8"], cwd=self.folder, check=True, capture_output=True)
        self.url = f"postgres://admin:sesame@127.0.0.1:{self.port}/postgres"
        options = [f"--{name}={value}" for name, value in self.settings.items()]
        return [*NOT_AS_ROOT, PROGRAMS / "postgres", "-D", "data", "-p", str(self.port), *options]

    def new_store(self, port=None):
        url = self.url.replace(f":{self.port}/", f":{port or self.port}/")
        return f"{url}?schema=test_{uuid.uuid4().hex}"

    def sql(self, statement):
        command = [PROGRAMS / "psql", "-XqtA", self.url, "-c", statement]
        return subprocess.check_output(command, text=True).strip()


class PgBouncer(Service):
    """In transaction mode, with fewer connections than its clients."""

    def __init__(self, postgres):
        self.postgres = postgres

    def prepare(self):
        (self.folder / "users").write_text('"admin" "sesame"\n')
        (self.folder / "settings").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "default_pool_size = 2\n"
        )
        return [*NOT_AS_ROOT, shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", "settings"]


class S3(Service):
    """It has the bucket `packs`. Clients take their endpoint and dummy keys from `env`."""

    def prepare(self):
        keys = {"accessKey": "dummy", "secretKey": "dummy-secret"}
        identities = [
            {"name": "test", "credentials": [keys], "actions": ["Admin"]},
            {"name": "anonymous", "actions": ["Admin"]},
        ]
        (self.folder / "s3.json").write_text(json.dumps({"identities": identities}))
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ALLOW_HTTP": "true",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
            "AWS_REGION": "us-east-1",
        }
        ports = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        options = [f"-{port}={free_port()}" for port in [*ports, "s3.port.grpc"]]
        options += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-master.telemetry=false"]
        options += ["-s3", f"-s3.port={self.port}", "-s3.config=s3.json", "-s3.port.iceberg=0"]
        return [PROGRAMS / "weed", "server", "-volume.max=100", *options]

    def is_ready(self):
        with contextlib.suppress(httpx.TransportError):
            self.request("PUT", "/packs")
            return self.request("PUT", "/packs/ready", content=bytes(100_000)).is_success
        return False

    def request(self, method, path, **options):
        return httpx.request(method, self.url + path, trust_env=False, **options)

    def count(self, prefix):
        return self.request("GET", "/packs", params={"prefix": prefix}).text.count("<Key>")


class Proxy:
    """Delays what clients send, counts their turns, and cuts a connection when `cut` says so.

    `cut` is given a request, and returns "request" or "reply" for which of the two is lost.
    """

    def __init__(self, port, delay=0.0):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.target, self.delay = self.listener.getsockname()[1], port, delay
        self.trips, self.cut = 0, lambda request: None
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            client = self.listener.accept()[0]
            server = socket.create_connection(("127.0.0.1", self.target))
            turn = {"is_answered": True, "loss": None}
            for side in (client, server):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for ends in [(client, server, turn, True), (server, client, turn, False)]:
                threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source, sink, turn, is_request):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                if is_request and turn["is_answered"]:
                    self.trips += 1
                    turn["loss"] = self.cut(data)
                    time.sleep(self.delay)
                turn["is_answered"] = not is_request
                if turn["loss"] == ("request" if is_request else "reply"):
                    break
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3() as server:
        yield server


if __name__ == "__main__":
    # These tests make thousands of connections and schemas, and cut no power.
    with Postgres("trust", fsync="off") as server:
        sys.exit(
            subprocess.run(sys.argv[1:], env=os.environ | {"TEST_POSTGRES": server.url}).returncode
        )
