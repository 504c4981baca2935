"""Training checkpoints, beside `torch.save`, safetensors and one MessagePack file."""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import backspool
import msgpack
import numpy as np
import torch
from safetensors.torch import load_file, save_file
from table import disk_usage, row, run_wanted, scratch, seconds, spell
from workloads import Tensors, fine_tuning, generations


def timed(work: Callable[[], object]) -> float:
    """A virtual machine's first touch of idle memory is slow enough to scramble the ranking."""
    np.ones(3 << 30, np.uint8)
    return seconds(work)


def sync(*paths: Path, then_evict: bool = False) -> None:
    for path in paths:
        file = os.open(path, os.O_RDONLY)
        os.fsync(file)
        if then_evict:
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(file)


def extra_memory(work: Callable[[], object]) -> int:
    def status(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10

    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    work()
    return status("VmHWM") - before


def save_series(folder: Path, is_frozen: bool) -> tuple[dict[str, float], Tensors]:
    """The median times of the last four of five checkpoints, and the last state."""
    times = defaultdict(list)
    with backspool.Run(folder / "sync", "r") as run, backspool.Run(folder / "back", "r") as back:
        for step, state in enumerate(islice(fine_tuning(is_frozen), 5)):
            for peer, save in (("torch", torch.save), ("safe", save_file)):
                file = folder / f"{step}.{peer}"
                blocked = timed(partial(save, state, file))
                times[f"{peer} blocks"].append(blocked)
                times[peer].append(blocked + seconds(partial(sync, file, folder)))
            times["sync"].append(timed(partial(run.save, step, state, wait=True)))

            def in_background(step: int = step, state: Tensors = state) -> None:
                times["blocks"].append(seconds(lambda: back.save(step, state), collect=False))
                back.wait()

            times["background"].append(timed(in_background))
    return {name: median(figures[1:]) for name, figures in times.items()}, state


def full() -> None:
    with scratch() as folder:
        took, state = save_series(folder, is_frozen=False)
        raw = sum(tensor.nbytes for tensor in state.values())
        row(
            f"Full fine-tune, {spell(raw)}: blocks",
            took["blocks"],
            "safetensors",
            took["safe blocks"],
            3,
        )
        row("Durable, synchronous", took["sync"], "safetensors", took["safe"], 1)
        row("", took["sync"], "`torch.save`", took["torch"], 1.5)
        row("Durable, in the background", took["background"], "`torch.save`", took["torch"], 1)
        row("Five checkpoints", disk_usage(folder / "sync"), "raw", 5 * raw, 1 / 0.86)

        def fill(loaded: Tensors) -> None:
            for name, tensor in state.items():
                tensor.copy_(loaded[name])

        def load(work: Callable[[], object], is_cold: bool = False) -> float:
            def once() -> float:
                files = (path for path in folder.rglob("*") if path.suffix in (".pack", ".safe"))
                sync(*files, then_evict=True) if is_cold else work()
                return timed(work)

            return median(once() for _ in range(5))

        def ours(into: Tensors | None = state) -> object:
            return backspool.Run(folder / "sync", "r").load(into=into)

        def safetensors() -> None:
            fill(load_file(folder / "4.safe"))

        torch_load = partial(torch.load, folder / "4.torch")
        row("Load, warm", load(lambda: ours(None)), "`torch.load`", load(torch_load), 2)
        warm = load(ours)
        row(
            "Load into live tensors, warm",
            warm,
            "`torch.load`",
            load(lambda: fill(torch_load())),
            2,
        )
        row("", warm, "safetensors, unverified", load(safetensors))
        row("The same, cold", load(ours, True), "safetensors", load(safetensors, True), 1)

        for mode, wait, limit in (
            ("background", False, int(1.1 * raw)),
            ("synchronous", True, 200 * 10**6),
        ):

            def save(mode: str = mode, wait: bool = wait) -> None:
                with backspool.Run(folder / mode, "r") as run:
                    run.save(0, state, wait=wait)

            row(f"Extra memory, {mode}", extra_memory(save), "the limit", limit, 1)


def frozen() -> None:
    with scratch() as folder:
        took, _ = save_series(folder, is_frozen=True)
        theirs = sum(file.stat().st_size for file in folder.glob("*.safe"))
        row(
            "Frozen backbone: five checkpoints",
            disk_usage(folder / "sync"),
            "safetensors",
            theirs,
            3,
        )
        row("Later saves, durable", took["sync"], "safetensors", took["safe"], 2)


def population() -> None:
    with scratch() as folder, backspool.Run(folder / "store", "r") as run:
        ours, theirs = [], []
        for step, genomes in enumerate(islice(generations(), 10, 15)):
            parts = [genome.tobytes() for genome in genomes]

            def pack(step: int = step, parts: list[bytes] = parts) -> None:
                (folder / f"{step}.bin").write_bytes(msgpack.packb([step, parts, parts[0]]))
                sync(folder / f"{step}.bin", folder)

            state = {"population": backspool.Population(parts), "best": genomes[0]}
            theirs.append(timed(pack))
            ours.append(timed(partial(run.save, step, state, wait=True)))
        packed = sum(file.stat().st_size for file in folder.glob("*.bin"))
        row(
            "200 genomes, generations 10 to 14",
            disk_usage(folder / "store"),
            "MessagePack",
            packed,
            8,
        )
        row("Each, durable", median(ours), "MessagePack", median(theirs), 2)


run_wanted("training", full, frozen, population)
