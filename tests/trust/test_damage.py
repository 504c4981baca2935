"""Any file of a store may be harmed. A read then gives the right value or an error.

`HARMS` sets how many bits are flipped in each file.
"""

import json
import os
import random
import shutil
import subprocess
import sys

import backspool as bs
import pytest
import release

HARMS = int(os.environ.get("HARMS", 25))


@pytest.fixture
def original(backspool, project):
    """Its last writes are still in the write-ahead log."""
    chance = random.Random(1)
    with bs.open(backspool.store) as store:
        for number in range(24):
            state = {"list": [chance.randbytes(1500).hex() for _ in range(3)], "number": number}
            large = {"large": chance.randbytes(250_000).hex()} if number % 11 == 0 else {}
            store.thread("abc"[number % 3]).save(state | large, title="Kept" if large else None)
        with bs.Run(store, "run") as run:
            run.save(1, {})
    project.write({"file": "text"})
    backspool("save")
    for thread in "ab":
        backspool("-t", thread, "restore", "v1")
    return shutil.copytree(backspool.store, backspool.home / "original")


def read_all(folder, ids):
    """Each head and each checkpoint, as far as they can be read."""
    found = {}
    for name, wanted in ids:
        try:
            with bs.open(folder) as store:
                found[name, wanted] = store.thread(name).load(wanted)
        except bs.BackspoolError:
            pass
    return found


def harms(content, chance):
    yield None
    for size in (0, chance.randrange(len(content) + 1), len(content) - 1):
        yield content[:size]
    for _ in range(HARMS if len(content) > 100 else min(2, len(content))):
        # Half of them fall where a page has its structure.
        at = chance.randrange(len(content))
        at = min(len(content) - 1, at // 4096 * 4096 + at % 40) if chance.random() < 0.5 else at
        yield content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]


def test_damage_is_never_a_wrong_value_and_the_rest_is_salvaged(backspool, original, tmp_path):
    with bs.open(backspool.store) as store:
        ids = [(name, one.id) for name in "abc" for one in store.thread(name).log(all=True)]
    wanted, chance, noticed = ids + [(name, "latest") for name in "abc"], random.Random(2), 0
    right = read_all(backspool.store, wanted)
    files = sorted(path.relative_to(original) for path in original.rglob("*") if path.is_file())
    assert {path.parts[0] for path in files} >= {"cache", "catalog.db-wal", "commits", "packs"}
    for file in files:
        for number, harmed in enumerate(harms((original / file).read_bytes(), chance)):
            if number > 5 and not file.name.startswith("catalog"):
                break
            shutil.rmtree(backspool.store)
            path = shutil.copytree(original, backspool.store) / file
            path.unlink() if harmed is None else path.write_bytes(harmed)
            found = read_all(backspool.store, wanted)
            assert found.items() <= right.items(), (file, number)
            if found != right:
                noticed += 1
                check_salvage(backspool, tmp_path / f"salvaged-{noticed}", ids, found)
    assert noticed > 10


def check_salvage(backspool, target, ids, readable):
    verified = backspool.run("verify", "--json", status=1)
    if not verified.stdout:
        # It cannot be opened. If only the log is lost, what came before that is salvaged.
        assert "catalog.db" in verified.stderr
        if "latest writes" in verified.stderr:
            backspool("copy", "--salvage", target)
            backspool("--store", target, "verify")
        return
    assert "copy --salvage" in verified.stderr
    damage = json.loads(verified.stdout)["damage"]
    backspool("copy", "--salvage", target)
    backspool("--store", target, "verify")
    salvaged = read_all(target, ids)
    assert salvaged.items() <= readable.items()
    # What is left out is named: itself, or its thread, or the row that would have named that.
    named = {one["checkpoint"] or one["thread"] for one in damage}
    listed = {thread["name"] for thread in backspool.json("--store", target, "threads")}
    for name, id in ids - salvaged.keys():
        assert {name, id} & named or (None in named and name not in listed), damage


def test_a_store_of_every_kind_is_checked_as_a_later_release_would(backspool, tmp_path):
    def run(action):
        env = os.environ | backspool.env
        return subprocess.run([sys.executable, release.__file__, action, tmp_path / "old"], env=env)

    assert (run("build").returncode, run("check").returncode) == (0, 0)
    kinds = {one["kind"] for one in backspool.json("--store", tmp_path / "old/store", "threads")}
    assert kinds == {"conversation", "folder", "graph", "plain", "run"}
    bs.open(tmp_path / "old/store").thread("plain").undo()
    assert run("check").returncode == 1
