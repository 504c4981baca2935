"""Runs with the command line, safetensors, MessagePack, Lightning, and in the examples."""

import subprocess
import sys
from pathlib import Path

import backspool as bs
import lightning
import msgpack
import pytest
import torch
from backspool.lightning import BackspoolCheckpointIO
from lightning.pytorch.callbacks import ModelCheckpoint
from safetensors.torch import load_file, save_file

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_safetensors_go_in_and_come_out(backspool):
    tensors = {"a.weight": torch.randn(3, 4).bfloat16(), "mask": torch.tensor([True, False])}
    save_file(tensors, backspool.home / "Model.SafeTensors", {"step": "7"})
    for _ in range(2):
        assert backspool("import", "Model.SafeTensors") == "Imported into Model: step 7.\n"
    with bs.Run(backspool.store, "Model") as run:
        torch.testing.assert_close(run.load(), tensors, rtol=0, atol=0)
        weight = tensors["a.weight"]
        run.save(8, {"model": {"tied": weight, "turned": weight.T}, "epoch": 1})
    backspool("-t", "Model", "export", "-o", "out.safetensors")
    exported = load_file(backspool.home / "out.safetensors")
    assert exported["model.tied"].equal(weight)
    assert exported["model.turned"].equal(weight.T)
    assert "exists" in backspool.fails("-t", "Model", "export", "-o", "out.safetensors")
    (backspool.home / "cut.safetensors").write_bytes(b"\x50" + bytes(20))
    assert "not a safetensors file" in backspool.fails("import", "cut.safetensors")


def test_a_message_pack_checkpoint_comes_out_as_it_went_in(backspool):
    row = [4, 0.5, 0.25, 0.0, 0.125, "an-id", 10_000_000, 20, msgpack.Timestamp(5, 100), "Easy"]
    times = [msgpack.Timestamp(1_800_000_000, 5000), msgpack.Timestamp(-62_135_596_800)]
    fields = [4, "Easy", 1, [b"one", b"three"], b"one", [row], *times, "1.0", {"seed": 2**40}]
    (backspool.home / "old.bin").write_bytes(msgpack.packb(fields))
    backspool("-t", "ga", "import", "old.bin")
    backspool("-t", "ga", "export", "-o", "new.bin")
    assert (backspool.home / "new.bin").read_bytes() == msgpack.packb(fields)
    assert "step 4  average_fitness=0.25  best_fitness=0.5" in backspool("-t", "ga", "log")
    assert bs.Run(backspool.store, "ga").load()["population"] == [b"one", b"three"]


def test_diff_names_the_tensors_that_changed_and_by_how_much(backspool):
    state = {"frozen": torch.ones(4), "head": torch.ones(4)}
    with bs.Run(backspool.store, "run") as run:
        run.save(1, state)
        state["head"][0] = 1.5
        run.save(2, state | {"new": torch.ones(1)})
        head, new = run.history.diff("step:1")["tensors"]["tensors"]
    assert (head["changed"], head["max_difference"], head["relative_difference"]) == (
        0.25,
        0.5,
        0.25,
    )
    assert (new["name"], new["old"]) == ("new", None)
    printed = backspool("-t", "run", "diff", "step:1", "step:2")
    assert "head  25.0% of float32[4] changed, by up to 5.00e-1" in printed
    assert "frozen" in backspool("-t", "run", "show")


class Regression(lightning.LightningModule):
    def __init__(self, rate=0.1):
        super().__init__()
        self.save_hyperparameters()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        loss = (self.layer(batch) - 1).square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), self.hparams.rate)


def fit(folder, epochs, plugins, resume=None):
    model, keep = (
        Regression(),
        ModelCheckpoint(folder, monitor="loss", save_top_k=2, save_last=True),
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=epochs, callbacks=[keep], plugins=plugins, **quiet)
    trainer.fit(model, torch.utils.data.DataLoader(torch.eye(4), 2), ckpt_path=resume)
    return model.layer.weight


@pytest.mark.parametrize("began_with_backspool", [True, False])
def test_lightning_resumes_exactly_and_its_cleanup_reaches_the_store(
    tmp_path, began_with_backspool
):
    expected, folder = fit(tmp_path / "plain", 6, None), tmp_path / "ours"
    fit(folder, 3, [BackspoolCheckpointIO()] if began_with_backspool else None)
    assert fit(folder, 6, [BackspoolCheckpointIO()], folder / "last.ckpt").equal(expected)
    moved = folder.rename(tmp_path / "moved")
    pointers = [file for file in moved.glob("*.ckpt") if file.stat().st_size < 200]
    assert len(bs.Run(moved / ".backspool", "lightning").history.log()) == len(pointers) > 0
    assert BackspoolCheckpointIO().load_checkpoint(moved / "last.ckpt")["epoch"] > 2


def test_lightning_holds_no_lock_between_saves_and_refuses_a_url(tmp_path):
    plugins = [BackspoolCheckpointIO(), BackspoolCheckpointIO()]
    for step, plugin in enumerate(plugins):
        plugin.save_checkpoint({"global_step": step}, tmp_path / "last.ckpt")
    assert plugins[0].load_checkpoint(tmp_path / "last.ckpt") == {"global_step": 1}
    with pytest.raises(bs.InvalidError, match="URL"):
        plugins[0].save_checkpoint({}, "memory://last.ckpt")


@pytest.mark.parametrize("example", ["train_torch.py", "evolve_deap.py"])
def test_an_example_proves_its_exact_resume(example):
    printed = subprocess.check_output([sys.executable, EXAMPLES / example], text=True)
    assert printed.endswith("Killed, resumed, and identical to an uninterrupted run.\n")
