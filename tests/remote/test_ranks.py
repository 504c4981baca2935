"""`torch.distributed.checkpoint`, over gloo."""

import os
import subprocess
import sys
import uuid
from fractions import Fraction

import backspool as bs
import pytest
import ranks
import torch
import torch.distributed.checkpoint as dcp
from backspool.distributed import BackspoolReader, BackspoolWriter

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def test_two_ranks_save_and_one_or_three_load_and_a_killed_one_shows_nothing(
    postgres, tmp_path, backspool
):
    store = postgres.new_store()

    def job(count, action, step):
        start = [sys.executable, ranks.__file__, store, tmp_path / uuid.uuid4().hex]
        on_loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        started = [
            subprocess.Popen([*start, str(rank), str(count), action, str(step)], env=on_loopback)
            for rank in range(count)
        ]
        return [process.wait(120) for process in started]

    assert job(2, "save", 1) == [0, 0]
    assert job(2, "die", 2) == [1, -9]
    run = bs.Run(store, "run")
    assert run.steps() == [1]
    assert job(2, "save", 3) == [0, 0]
    assert job(3, "load", 3) == [0, 0, 0]
    assert "shards" in backspool.fails(
        "--store", store, "-t", "run", "export", "-o", "a.safetensors"
    )
    state = ranks.whole_state(0)
    dcp.load(state, storage_reader=BackspoolReader(run, 1))
    torch.testing.assert_close(state, ranks.whole_state(1), rtol=0, atol=0)
    assert (run.steps(), bs.open(store).verify()) == ([1, 3], [])


def test_what_the_planner_pickled_is_unpickled_only_if_asked(backspool):
    saved = {"odd": Fraction(1, 3), "empty": torch.ones(0, 2)}
    with bs.Run(backspool.store, "run", allow_pickle=True) as run:
        dcp.async_save(saved, storage_writer=BackspoolWriter(run, 1)).result()
    with bs.Run(backspool.store, "run", restart=True) as run:
        with pytest.raises(dcp.CheckpointException, match="allow_pickle"):
            dcp.save(saved, storage_writer=BackspoolWriter(run, 2))
        with pytest.raises(dcp.CheckpointException, match="allow_pickle"):
            dcp.load({"odd": 0}, storage_reader=BackspoolReader(run))
    state = {"odd": 0, "empty": torch.ones(0, 2)}
    trusting = bs.Run(backspool.store, "run", allow_pickle=True)
    dcp.load(state, storage_reader=BackspoolReader(trusting))
    assert state["odd"] == Fraction(1, 3)


def test_looking_at_part_of_an_old_step_is_not_going_back_to_it(backspool):
    with bs.Run(backspool.store, "run") as run:
        for step in (1, 2):
            dcp.save(ranks.whole_state(step), storage_writer=BackspoolWriter(run, step))
        dcp.load({"model": ranks.whole_state(0)["model"]}, storage_reader=BackspoolReader(run, 1))
        assert run.step == 2
        dcp.load(ranks.whole_state(0), storage_reader=BackspoolReader(run, 1))
        assert run.step == 1
