"""Whenever the power goes, every acknowledged write survives and `verify` passes.

`CRASH_POINTS` sets how many are tried in each mode.
"""

import os
import random
import sys
import tempfile
from pathlib import Path

import backspool as bs
import pytest
from conftest import Backspool
from disk import Disk, record

CRASH_POINTS = int(os.environ.get("CRASH_POINTS", 400))

# A mark follows each acknowledgement. The Python process keeps its store open between writes.
SCRIPT = """set -e
b() { backspool "$@" >/dev/null; echo mark; }
fill() { head -c "$2" /dev/urandom >"$1"; }
fill large 300000; fill small 900; b save
fill small 900; b save
fill second 250000; b save
b restore v1
b copy "$1"
b undo
"$2" -c '
import backspool, os
store = backspool.open()
for number in range(5):
    store.conversation("chat").add_message("user", os.urandom(6000).hex())
    os.write(1, b"mark")
run = backspool.Run(store, "run", keep_last=1)
for step in range(3):
    run.save(step, os.urandom(120_000).hex(), wait=True)
    os.write(1, b"mark")
'
rm large; b save
b restore v2; rm large; b save
b -t chat prune --keep-last 2
b -t "$PWD" prune --keep-last 1 --include-versions
b gc
b copy "$1"
b -t chat drop --yes
b gc
"""


def trace(folder, network):
    backspool, disk = Backspool(folder), folder / "disk"
    disk.mkdir()
    env = os.environ | backspool.env
    env |= {"BACKSPOOL_STORE": str(disk / "store"), "BACKSPOOL_NETWORK_FS": network}
    (folder / "project").mkdir()
    command = ["sh", "-c", SCRIPT, "sh", disk / "backup", sys.executable]
    calls = record(command, disk, folder / "log", cwd=folder / "project", env=env)
    (folder / "log").unlink()
    return calls, contents(disk)


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    return {network: trace(tmp_path_factory.mktemp("power"), network) for network in "01"}


def contents(folder):
    """Each checkpoint and each head, in both stores. `verify` vouches for what they hold."""
    found = set()
    for name in ("store", "backup"):
        with bs.open(folder / name) as store:
            assert store.verify() == []
            for thread in store.threads():
                found |= {(name, "head", thread.head)}
                found |= {(name, "has", one.id) for one in store.thread(thread.name).log(all=True)}
    return found


def after_power_cut(disk, chance):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        disk.root.write_out(Path(folder) / "disk", chance)
        return contents(Path(folder) / "disk")


def survive(calls, points, is_lost=lambda call: False):
    """Returns the last state. Half of the cuts come just before a sync or just after a mark."""
    disk, states = Disk(), [set()]
    for call in calls:
        disk.make(call)
        if call.name == "mark":
            states.append(after_power_cut(disk, None))
    chance = random.Random(points)
    edges = [at for at, call in enumerate(calls) if call.name in ("sync", "mark")]
    cuts = chance.choices(edges, k=points // 2) + chance.choices(range(len(calls)), k=points // 2)
    disk, marks = Disk(), 0
    for at, call in enumerate(calls):
        marks += call.name == "mark"
        for _ in range(cuts.count(at)):
            before, after = states[marks], states[min(marks + 1, len(states) - 1)]
            assert before & after <= after_power_cut(disk, chance) <= before | after, (at, marks)
        if is_lost(call):
            disk.made += 1
        else:
            disk.make(call)
    return states[-1]


@pytest.mark.parametrize("network", "01")
def test_every_acknowledged_write_survives(traces, network):
    calls, real = traces[network]
    assert survive(calls, CRASH_POINTS) == real


@pytest.mark.parametrize("ending", [".pack", "packs", "-wal", "catalog.db"])
def test_a_removed_sync_is_caught(traces, ending):
    def is_lost(call):
        return call.name == "sync" and "/".join(call.paths[0]).endswith(ending)

    with pytest.raises((AssertionError, bs.DamagedError)):
        survive(traces["0"][0], 400, is_lost)
