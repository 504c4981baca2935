"""Trains a small network twice, killing it once on the way, and checks that both end the same."""

import multiprocessing
import os
import signal
import tempfile

import backspool
import torch


def train(store: str, name: str, die_at: int | None = None) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Linear(8, 64), torch.nn.GELU(), torch.nn.Dropout(0.1), torch.nn.Linear(64, 1)
    )
    optimizer = torch.optim.AdamW(model.parameters())
    state = {"model": model, "optimizer": optimizer, "rng": backspool.RngState()}

    with backspool.Run(store, name, keep_last=2, keep_best=("loss", "min"), every_steps=20) as run:
        run.load(into=state)
        for step in range(run.step + 1, 201):
            inputs = torch.randn(32, 8)
            loss = (model(inputs) - inputs.sum(1, keepdim=True).sin()).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            run.maybe_save(step, state, {"loss": loss})
            if step == die_at:
                os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        doomed = multiprocessing.Process(target=train, args=(folder, "interrupted", 130))
        doomed.start()
        doomed.join()
        print("Left at steps", backspool.Run(folder, "interrupted").steps())
        names = ("interrupted", "straight")
        for name in names:
            train(folder, name)
        ends = [backspool.Run(folder, name).load()["model"] for name in names]
    torch.testing.assert_close(ends[0], ends[1], rtol=0, atol=0)
    print("Killed, resumed, and identical to an uninterrupted run.")
