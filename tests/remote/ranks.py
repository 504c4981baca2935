"""One rank of a job: `ranks.py STORE RENDEZVOUS RANK RANKS ACTION STEP`."""

import os
import signal
import sys

import backspool as bs
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from backspool.distributed import BackspoolReader, BackspoolWriter
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor


def whole_state(step):
    random = torch.Generator().manual_seed(step)
    tensors = {"rows": (1001, 300), "columns": (7, 11), "shared": (5,)}
    model = {name: torch.randn(shape, generator=random) for name, shape in tensors.items()}
    return {"model": model, "half": torch.full((), step).bfloat16(), "schedule": {"step": step}}


def sharded_state(step):
    state, mesh = whole_state(step), init_device_mesh("cpu", (dist.get_world_size(),))
    for axis, name in enumerate(["rows", "columns"]):
        state["model"][name] = distribute_tensor(state["model"][name], mesh, [Shard(axis)])
    return state


class Doomed(BackspoolWriter):
    def write_data(self, plan, planner):
        written = super().write_data(plan, planner)
        if dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return written


class Collected(BackspoolWriter):
    def finish(self, metadata, results):
        bs.open(sys.argv[1]).gc()
        super().finish(metadata, results)


if __name__ == "__main__":
    store, rendezvous, rank, ranks, action, step = sys.argv[1:]
    step = int(step)
    dist.init_process_group("gloo", f"file://{rendezvous}", rank=int(rank), world_size=int(ranks))
    with bs.Run(store, "run", keep_last=2) as run:
        state = sharded_state(0)
        if run.steps():
            dcp.load(state, storage_reader=BackspoolReader(run))
        if action == "load":
            for name in ("rows", "columns"):
                state["model"][name] = state["model"][name].full_tensor()
            torch.testing.assert_close(state, whole_state(step), rtol=0, atol=0)
            assert run.step == step
        else:
            writer = (Doomed if action == "die" else Collected)(run, step, {"loss": 1 / step})
            dcp.save(sharded_state(step), storage_writer=writer)
            assert run.step == step
    dist.destroy_process_group()
