"""Runs the real binary, with a temporary home and store."""

import json
import os
import subprocess
from pathlib import Path

import httpx
import pytest
from helpers import Agent

ROOT = Path(__file__).parents[1]
BINARY = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/backspool"


class Backspool:
    def __init__(self, folder):
        self.home, self.store = folder / "home", folder / "store"
        self.home.mkdir()
        self.cwd = self.home
        self.env = {
            "PATH": f"{BINARY.parent}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "BACKSPOOL_STORE": str(self.store),
            "TZ": "UTC",
        }
        self.servers, self.prefix = [], []

    def run(self, *args, status=0, prefix=(), **options):
        options = {"cwd": self.cwd, "env": self.env, "text": True, "timeout": 120, **options}
        if "input" not in options:
            options["stdin"] = subprocess.DEVNULL
        done = subprocess.run(
            [*self.prefix, *prefix, BINARY, *args], capture_output=True, **options
        )
        assert status in (None, done.returncode), done.stderr
        return done

    def __call__(self, *args, **options):
        return self.run(*args, **options).stdout

    def fails(self, *args, status=1, **options):
        return self.run(*args, status=status, **options).stderr

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options))

    def serve(self, *args, prefix=()):
        self.servers.append(Server(self, args, prefix))
        return self.servers[-1]


class Server:
    def __init__(self, backspool, args, prefix):
        self.backspool = backspool
        self.log = backspool.home / f"server-{len(backspool.servers)}.log"
        with self.log.open("w") as log:
            port = [] if "--listen" in args else ["--listen", "0"]
            command = [*prefix, BINARY, "serve", "--json", *port, *args]
            self.process = subprocess.Popen(
                command, env=backspool.env, stdout=subprocess.PIPE, stderr=log
            )
        self.url = json.loads(self.process.stdout.readline())["url"]

    def client(self, token=None):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        options = {"trust_env": False, "verify": False, "timeout": 60}
        return httpx.Client(base_url=self.url, headers=headers, **options)

    def owner(self):
        return self.client(self.backspool("token").strip())

    def user(self, name):
        return self.client(self.backspool("token", "create", name).strip())

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)


class Project:
    def __init__(self, backspool, root):
        self.backspool, self.root = backspool, root
        root.mkdir(exist_ok=True)
        backspool.cwd = root

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )

    def names(self):
        return sorted(name for name in os.listdir(self.root) if name != ".git")

    def git(self, *args, cwd=".", **options):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *args]
        done = subprocess.run(
            command, cwd=self.root / cwd, env=self.backspool.env, capture_output=True, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def commit_all(self, cwd="."):
        self.git("init", "-b", "main", cwd=cwd)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-m", "All", "--allow-empty", cwd=cwd)

    def saved_files(self, **options):
        self.backspool("save", **options)
        listing = self.backspool.json("show", **options)["files"]
        return sorted(entry["path"] for entry in listing if entry["type"] == "file")


@pytest.fixture
def backspool(tmp_path):
    backspool = Backspool(tmp_path)
    yield backspool
    for server in backspool.servers:
        server.process.kill()
        server.process.communicate()


@pytest.fixture
def api(backspool):
    return backspool.serve().owner()


@pytest.fixture
def agent(api):
    return Agent(api)


@pytest.fixture
def project(backspool, tmp_path):
    return Project(backspool, tmp_path / "project")
