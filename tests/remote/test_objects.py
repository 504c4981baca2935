"""Packs in an S3 server, copying between stores, and outages."""

import os
import shutil
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import backspool as bs
import numpy as np
import pytest
from backspool.langgraph import BackspoolSaver
from graphs import CHANNELS, contents, echo, on, say
from helpers import Agent, ok
from services import S3, Postgres


@pytest.fixture
def prefix(backspool, s3, monkeypatch):
    backspool.env |= s3.env
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return uuid.uuid4().hex


def test_every_client_follows_the_store_to_its_bucket(prefix, backspool, project, s3):
    early = bs.Run(backspool.store, "run", keep_last=1)
    backspool("init", "--packs", f"s3://packs/{prefix}")
    backspool("init", "--packs", f"s3://packs/{prefix}/")
    assert "elsewhere" in backspool.fails("init", "--packs", "s3://packs/other")
    weights = np.random.rand(3_000_000)
    early.save(1, weights, wait=True)
    large = os.urandom(20_000_000)
    project.write({"large": large})
    backspool("save")
    assert not list(backspool.store.rglob("*.pack"))
    assert backspool("show", "v1", "large", text=False) == large
    assert np.array_equal(bs.Run(backspool.store, "run").load(), weights)
    assert f"Packs:   s3://packs/{prefix}/" in backspool("status")

    # Another store under the same prefix collects nothing of this one's.
    for command in (["init", "--packs", f"s3://packs/{prefix}"], ["gc"]):
        backspool("--store", backspool.home / "twin", *command)
    clone = ["--store", shutil.copytree(backspool.store, backspool.home / "clone")]
    backspool(*clone, "drop", "--all-threads", "--yes")
    assert f"init --packs s3://packs/{prefix}`" in backspool.fails(*clone, "gc")
    backspool("verify")
    backspool("drop", "--all-threads", "--yes")
    backspool("gc")
    assert s3.count(prefix) == 0


def test_a_bucket_that_refuses_is_not_recorded_and_is_not_damage(prefix, backspool, project):
    wrong = backspool.env | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}
    assert "wrong-secret" not in backspool.fails("init", "--packs", "s3://packs/a", env=wrong)
    assert "s3://" in backspool.fails("init", "--packs", "file:///tmp")
    backspool("init", "--packs", f"s3://packs/{prefix}")
    project.write({"large": os.urandom(1_000_000)})
    backspool("save")
    assert "missing" not in backspool.fails("verify", env=wrong)
    backspool("verify")


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_store_in_use_moves_to_postgres_and_back(prefix, backspool, project, postgres, channel):
    url, here = postgres.new_store(), echo(BackspoolSaver(backspool.store), channel)
    backspool("--store", url, "init", "--packs", f"s3://packs/{prefix}")
    project.write({"large": os.urandom(1_000_000)})
    backspool("save")
    with ThreadPoolExecutor() as pool:
        talking = pool.submit(say, here, *map(str, range(40)))
        while not talking.done():
            backspool("copy", url)
    backspool("copy", url)
    assert backspool.json("copy", url)["checkpoints"] == 0
    for listing in (["threads"], ["log", "--all"], ["-t", "t", "log", "--all"]):
        assert backspool.json(*listing) == backspool.json("--store", url, *listing)
    there = echo(BackspoolSaver(url), channel)
    assert list(there.get_state_history(on("t"))) == list(here.get_state_history(on("t")))

    say(there, "far")
    backspool("--store", url, "copy", backspool.store)
    assert contents(here)[-1] == "Re: far"
    say(here, "mine")
    say(there, "theirs")
    assert 'thread "t"' in backspool.fails("copy", url)
    assert contents(there)[-1] == "Re: theirs"
    backspool("--store", url, "verify")


def test_the_backup_of_a_pruned_run_is_one_line(backspool):
    with bs.Run(backspool.store, "run", keep_last=2) as run:
        for step in range(1, 10):
            run.save(step, {}, wait=True)
            step % 3 or backspool("copy", "backup")
    assert bs.Run(backspool.home / "backup", "run").steps() == [2, 3, 5, 6, 8, 9]


def test_two_servers_lose_nothing_while_postgres_restarts_and_s3_drops_out(backspool):
    with Postgres() as postgres, S3() as s3:
        backspool.env |= s3.env | {"BACKSPOOL_STORE": postgres.new_store()}
        backspool("init", "--packs", "s3://packs/outage")
        clients, acknowledged, refused = [backspool.serve().owner() for _ in "ab"], [], []

        def write(api):
            while not is_over:
                # Every third is large enough to go to a pack.
                content = os.urandom(250_000 if len(acknowledged) % 3 == 0 else 50).hex()
                reply = api.post(
                    "/v1/threads/c/messages", json={"role": "user", "content": content}
                )
                (acknowledged if reply.status_code == 200 else refused).append(content)

        def make_progress():
            goal, deadline = len(acknowledged) + 12, time.monotonic() + 90
            while len(acknowledged) < goal:
                assert time.monotonic() < deadline
                time.sleep(0.02)

        with ThreadPoolExecutor() as pool:
            is_over = False
            writers = [pool.submit(write, api) for api in clients]
            try:
                for service in (postgres, s3, postgres):
                    make_progress()
                    service.stop()
                    time.sleep(0.5)
                    service.start()
                make_progress()
            finally:
                is_over = True
        assert [writer.result() for writer in writers] == [None, None]
        for api in clients:
            ok(api.get("/healthz"))
            stored = [message["content"] for message in Agent(api)("GET")["messages"]]
            assert sorted(set(stored) - set(refused)) == sorted(acknowledged)
            assert len(set(stored)) == len(stored)
        backspool("gc")
        backspool("verify")
