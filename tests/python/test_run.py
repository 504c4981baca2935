"""A run's history, its one writer, and what happens when things go wrong."""

import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import textwrap
import time

import backspool as bs
import numpy as np
import pytest


def weights(seed, size=300_000):
    return {"w": np.random.default_rng(seed).random(size, "float32"), "seed": seed}


def script(backspool, code, **options):
    start = "import os, sys, time, backspool as bs, numpy as np\nstore = sys.argv[1]\n"
    command = [sys.executable, "-c", start + textwrap.dedent(code), backspool.store]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def test_a_background_save_holds_the_values_of_its_call(backspool):
    state = weights(0, 5_000_000)
    with bs.Run(backspool.store, "run") as run:
        assert (run.load(), run.steps(), run.best()) == (None, [], None)
        for step in range(4):
            state["w"][:] = step
            run.save(step, state)
            state["w"][:] = -1
        assert [set(np.unique(run.load(step)["w"])) for step in range(4)] == [{0}, {1}, {2}, {3}]
        with pytest.raises(bs.NotFoundError, match="9"):
            run.load(9)


def test_retention_keeps_the_last_the_best_and_every_nth_and_frees_the_rest(backspool):
    losses = [1, 0.5, math.nan, 0.2, 0.9, 0.8, 0.7, 0.3, math.nan, 2, 3, math.nan]
    rules = {"keep_last": 2, "keep_every": 5, "keep_best": ("loss", "min", 2)}
    with bs.Run(backspool.store, "run", **rules) as run:
        for step, loss in enumerate(losses):
            run.save(step, weights(step), metrics={"loss": np.float64(loss)})
        assert (run.steps(), run.best()) == ([0, 3, 5, 7, 10, 11], 3)
        assert run.load("best")["seed"] == 3
    assert bs.open(backspool.store).size() < 6.5 * 1_200_000
    assert bs.Run(backspool.store, "run").best() == 3
    assert "step 3  loss=0.2" in backspool("-t", "run", "log")


def test_the_best_never_evicts_the_latest(backspool):
    with bs.Run(backspool.store, "run", keep_best=("loss", "min")) as run:
        for step, loss in enumerate([1, 0.5, 3, math.nan]):
            run.save(step, weights(step), metrics={"loss": loss})
        assert run.steps() == [1, 3]


def test_a_misspelt_metric_removes_nothing(backspool):
    with bs.Run(backspool.store, "run", keep_best=("los", "min")) as run:
        for step in range(3):
            with pytest.warns(UserWarning, match="'los'"):
                run.save(step, {}, metrics={"loss": step})
        assert run.steps() == [0, 1, 2]


def test_going_back_starts_a_branch_and_spares_the_tip_of_the_old_one(backspool):
    with bs.Run(backspool.store, "run", keep_last=3) as run:
        for step in (10, 20, 30):
            run.save(step, weights(step))
        [tip] = run.history.log(limit=1)
        run.load(10)
        assert run.step == 10
        run.save(20, weights(21))
        assert (run.steps(), run.load()["seed"], run.load(20)["seed"]) == ([10, 20], 21, 21)
        for step in (22, 23, 24, 25):
            run.save(step, weights(step))
            run.load(run.steps()[0], only="seed")
        assert run.steps() == [23, 24, 25]
        assert run.load(tip)["seed"] == 30


def test_a_run_with_checkpoints_must_be_loaded_or_restarted(backspool):
    with bs.Run(backspool.store, "run") as run:
        run.save(5, weights(5))
    with (
        bs.Run(backspool.store, "run") as run,
        pytest.raises(bs.ConflictError, match="restart=True"),
    ):
        run.save(0, weights(0))
    with bs.Run(backspool.store, "run", restart=True) as run:
        assert run.step == 0
        run.save(7, weights(7))
        assert (run.steps(), len(run.history.log())) == ([7], 2)


def test_a_second_writer_is_refused_and_a_killed_one_blocks_nobody(backspool):
    writer = script(
        backspool,
        """
        run = bs.Run(store, "run")
        run.save(1, {"n": 1}, wait=True)
        if os.fork():
            print("saved", flush=True)
        sys.stdin.read()
        """,
        stdin=subprocess.PIPE,
    )
    with writer, bs.Run(backspool.store, "run") as run:
        assert writer.stdout.readline() == "saved\n"
        assert run.load() == {"n": 1}
        with pytest.raises(bs.ConflictError, match="another writer"):
            run.save(2, {})
        writer.kill()
        writer.wait()
        run.save(2, {})
        with pytest.raises(bs.ConflictError, match="another writer"):
            bs.Run(backspool.store, "run", restart=True).save(3, {})


@pytest.mark.parametrize("start", ["train()", "p = mp.Process(target=train); p.start(); p.join()"])
def test_a_pending_save_finishes_at_exit(backspool, start):
    code = f"""
        import multiprocessing
        mp = multiprocessing.get_context("fork")
        def train():
            global run
            run = bs.Run(store, "run")
            run.save(1, np.random.default_rng(0).random(5_000_000))
        {start}
        """
    assert script(backspool, code).wait() == 0
    assert bs.Run(backspool.store, "run").steps() == [1]


def test_a_background_failure_is_raised_by_the_next_call_and_loses_nothing(backspool):
    code = """
        import resource, signal
        run = bs.Run(store, "run", keep_last=1)
        run.save(1, {"n": 1}, wait=True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, -1))
        run.save(2, np.random.default_rng(0).random(2_000_000))
        try:
            run.save(3, {"n": 3})
        except bs.StorageError as error:
            print(error)
        print(run.load())
        run.save(4, {"n": 4})
        """
    failure, loaded = script(backspool, code).communicate()[0].splitlines()
    assert "step 2 was not saved" in failure
    assert loaded == "{'n': 1}"
    assert bs.Run(backspool.store, "run").steps() == [4]


def test_a_killed_trainer_leaves_every_acknowledged_step_whole(backspool):
    code = """
        run = bs.Run(store, "run", keep_last=2)
        step = (run.load() or {"step": 0})["step"]
        while step := step + 1:
            run.save(step, {"step": step, "w": np.random.default_rng(step).random(500_000)})
            print(step - 1, flush=True)
        """
    for delay in range(5):
        with script(backspool, code) as trainer:
            acknowledged = [int(trainer.stdout.readline()) for _ in range(3)][-1]
            time.sleep(delay / 130)
            trainer.kill()
        state = bs.Run(backspool.store, "run").load()
        assert state["step"] >= acknowledged
        assert np.array_equal(state["w"], np.random.default_rng(state["step"]).random(500_000))
    assert bs.open(backspool.store).verify() == []


def test_damage_names_the_newest_good_step_and_training_goes_on_from_it(backspool):
    with bs.Run(backspool.store, "run") as run:
        for step in (1, 2, 3):
            run.save(step, weights(step), wait=True)
    packs = [path for path in (backspool.store / "packs").rglob("*") if path.is_file()]
    newest = max(packs, key=lambda path: path.stat().st_mtime_ns)
    spoiled = bytearray(newest.read_bytes())
    spoiled[len(spoiled) // 2] ^= 1
    newest.chmod(0o600)
    newest.write_bytes(spoiled)
    with bs.Run(backspool.store, "run") as run:
        with pytest.raises(bs.DamagedError, match="newest good checkpoint is step 2"):
            run.load()
        run.load(2)
        run.save(3, weights(3))
        assert np.array_equal(run.load()["w"], weights(3)["w"])


def test_read_access_is_enough_to_load(backspool):
    with bs.Run(backspool.store, "run") as run:
        run.save(1, weights(1))
    with tempfile.TemporaryDirectory() as shared:
        backspool.store = shutil.copytree(backspool.store, f"{shared}/store")
        subprocess.run(["chmod", "-R", "a=rX", shared], check=True)
        code = """
            import multiprocessing.util
            os.getuid() or os.setuid(65534)
            run = bs.Run(store, "run")
            print(run.steps(), run.load()["seed"])
            try:
                run.save(2, {}, wait=True)
            except bs.StorageError:
                print("refused")
            """
        assert script(backspool, code).communicate()[0] == "[1] 1\nrefused\n"


def test_saving_by_steps_and_by_time(backspool):
    with bs.Run(backspool.store, "steps", every_steps=4) as run:
        assert [step for step in range(1, 10) if run.maybe_save(step, {})] == [4, 8] == run.steps()
    with bs.Run(backspool.store, "time", every_seconds=0.3) as run:
        time.sleep(0.3)
        assert run.maybe_save(1, {})
    with bs.Run(backspool.store, "never", every_seconds=3600) as run:
        assert not run.maybe_save(1, {})


def test_sigterm_saves_at_the_end_of_the_step_and_then_ends_the_process(backspool):
    code = """
        run = bs.Run(store, "run", on_sigterm=True)
        for step in range(10):
            step == 3 and os.kill(os.getpid(), 15)
            run.maybe_save(step, {"done": step})
        """
    assert script(backspool, code).wait() == -signal.SIGTERM
    assert bs.Run(backspool.store, "run").load() == {"done": 3}


def test_a_run_that_is_no_longer_held_holds_no_signal(backspool):
    code = """
        bs.Run(store, "run", on_sigterm=True).maybe_save(1, {})
        os.kill(os.getpid(), 15)
        """
    assert script(backspool, code).wait() == -signal.SIGTERM


def test_a_forked_worker_still_dies_of_sigterm(backspool):
    code = """
        run = bs.Run(store, "run", on_sigterm=True)
        run.save(1, np.ones(5_000_000))
        if not os.fork():
            os.kill(os.getpid(), 15)
            time.sleep(60)
        print(os.wait()[1])
        """
    assert script(backspool, code).communicate()[0] == "15\n"


@pytest.mark.parametrize(
    "options",
    [{"keep_last": 0}, {"keep_best": "loss"}, {"keep_best": ("a", "low")}, {"every_steps": 0}],
)
def test_bad_options_are_refused(backspool, options):
    with pytest.raises(bs.InvalidError, match=next(iter(options))):
        bs.Run(backspool.store, "run", **options)
    assert not os.path.exists(backspool.store / "claims")
