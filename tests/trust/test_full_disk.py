"""The disk fills during each operation. Nothing is lost, and space can still be freed."""

import os
import subprocess
from pathlib import Path

import backspool as bs
import pytest


@pytest.fixture
def disk(backspool, tmp_path):
    """A file system of 48 MB, mounted for another process and reached through that."""
    (tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=48m none {tmp_path}/disk && echo && exec cat"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        enter = ["nsenter", "-t", str(holder.pid), "--user", "--mount", "--preserve-credentials"]
        backspool.prefix = [*enter, f"--wd={backspool.cwd}"]
        backspool.env["BACKSPOOL_STORE"] = f"{tmp_path}/disk/store"
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/disk")


def free(disk):
    return os.statvfs(disk).f_bavail * os.statvfs(disk).f_frsize


def fill(disk, leaving):
    (disk / "filler").unlink(missing_ok=True)
    (disk / "filler").write_bytes(bytes(free(disk) - leaving))


def seed(backspool, tmp_path, messages):
    with bs.open(tmp_path / "seed") as store:
        for name in ("chat", "bulk"):
            for _ in range(messages if name == "bulk" else 30):
                store.conversation(name).add_message("user", os.urandom(8000).hex())
    backspool("--store", tmp_path / "seed", "copy", backspool.env["BACKSPOOL_STORE"])


def test_each_operation_fails_whole_or_succeeds(project, backspool, disk, tmp_path):
    seed(backspool, tmp_path, 30)
    project.write({"file": os.urandom(400_000)})
    backspool("save")
    (tmp_path / "chat.json").write_text('[{"role": "user", "content": "Hello"}]')
    operations = [
        ["save"],
        ["restore", "v1"],
        ["undo"],
        ["import", tmp_path / "chat.json", "-t", "imported"],
        ["--store", tmp_path / "seed", "copy", tmp_path / "disk/backup"],
        ["-t", "chat", "prune", "--keep-last", "5"],
        ["gc"],
    ]
    for operation in operations:
        project.write({"file": (content := os.urandom(400_000))})
        failures, before = 0, backspool.json("log", "--all")
        for room in [0, 4096, 20_000, 100_000, 420_000, 800_000, 9_000_000]:
            fill(disk, room)
            done = backspool.run(*operation, status=None)
            backspool("verify")
            if done.returncode == 0:
                break
            failures += 1
            assert done.returncode == 1
            assert "full" in done.stderr or "No space" in done.stderr
            assert (project.root / "file").read_bytes() == content
            assert backspool.json("log", "--all") == before
        assert done.returncode == 0, operation
        assert failures or operation[0] in ("-t", "gc", "import")


@pytest.mark.parametrize("holder", ["packs", "catalog"])
def test_space_can_be_freed_when_there_is_none(project, backspool, disk, tmp_path, holder):
    seed(backspool, tmp_path, 1200 if holder == "catalog" else 1)
    if holder == "packs":
        project.write({str(number): os.urandom(3000) for number in range(3000)})
        backspool("save")
    fill(disk, 0)
    # This uses up whatever room the log had.
    while backspool.run("-t", "chat", "save", "-m", "x" * 4000, status=None).returncode == 0:
        fill(disk, 0)
    backspool(*(["-t", "bulk"] if holder == "catalog" else []), "drop", "--yes")
    backspool("gc")
    assert free(disk) > 8_000_000
    backspool("verify")
    backspool("-t", "chat", "save")
