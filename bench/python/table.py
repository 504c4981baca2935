"""Timing, sizing, and rows in the same form as the Rust benchmarks print."""

import gc
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

TARGET = Path(__file__).parents[2] / "target"


@contextmanager
def scratch() -> Iterator[Path]:
    """Not the system's temporary folder, which may be in memory, where a sync is free."""
    with tempfile.TemporaryDirectory(dir=TARGET) as folder:
        yield Path(folder)


def seconds(work: Callable[[], object], collect: bool = True) -> float:
    if collect:
        gc.collect()
    started = time.perf_counter()
    result = work()
    ended = time.perf_counter()
    del result
    return ended - started


def disk_usage(folder: Path) -> int:
    return sum(path.stat().st_blocks * 512 for path in folder.rglob("*") if path.is_file())


def spell(figure: float) -> str:
    """An int is bytes, and a float seconds."""
    if isinstance(figure, int):
        return f"{figure / 1e3:,.0f} kB" if figure < 2e6 else f"{figure / 1e6:,.1f} MB"
    return f"{figure * 1e3:.1f} ms" if figure < 1 else f"{figure:.2f} s"


def row(measure: str, ours: float, peer: str, theirs: float, gain: float | None = None) -> None:
    """`gain` is how many times faster or smaller ours must be."""
    verdict = (
        ""
        if gain is None
        else f"≥ {gain:.3g}×, " + ("met" if theirs / ours >= gain else "**missed**")
    )
    ratio = f"{theirs / ours:.2f}× better"
    print(
        f"| {measure} | {spell(ours)} | {peer}: {spell(theirs)} | {ratio} | {verdict} |",
        flush=True,
    )


def run_wanted(suite: str, *benchmarks: Callable[[], None]) -> None:
    """Those whose names start with an argument, or with none all."""
    for benchmark in benchmarks:
        if f"{suite}/{benchmark.__name__}".startswith(tuple(sys.argv[1:]) or ""):
            benchmark()
