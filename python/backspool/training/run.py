"""A training run's checkpoints."""

import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, SupportsFloat, SupportsIndex

from backspool import _native, store
from backspool.errors import InvalidError
from backspool.history import Checkpoint, History, spell
from backspool.training import outline
from backspool.training.live import Matcher
from backspool.training.packing import Packer
from backspool.training.schedule import Schedule
from backspool.training.unpacking import Unpacker

Goal = Literal["min", "max"]
Metrics = Mapping[str, SupportsFloat]


class Run:
    """One training run. Anyone may load from it, and the first save makes this its only writer.

    With no `keep_…` rule, every checkpoint is kept. `keep_best` is a metric, its goal, and if
    wanted a count. `every_steps`, `every_seconds` and `on_sigterm` are for `maybe_save`.
    """

    def __init__(
        self,
        location: store.Location,
        name: str,
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        keep_best: tuple[str, Goal] | tuple[str, Goal, int] | None = None,
        every_steps: int | None = None,
        every_seconds: float | None = None,
        on_sigterm: bool = False,
        restart: bool = False,
        allow_pickle: bool = False,
    ) -> None:
        best = None
        match keep_best:
            case (str(metric), "min" | "max" as goal, *count) if len(count) < 2:
                best = (metric, goal, count[0] if count else 1)
            case _ if keep_best is not None:
                raise InvalidError('keep_best is like ("loss", "min"), or ("accuracy", "max", 3)')
        if any(rule is not None and rule < 1 for rule in (keep_last, keep_every, best and best[2])):
            raise InvalidError("keep_last, keep_every and the count of keep_best must be above 0")
        self.name, self._allow_pickle = name, allow_pickle
        self._follows_another_rank = False
        self._store = store.open(location)._native
        self._rules = ((keep_last, keep_every), best, restart)
        self._schedule = Schedule(every_steps, every_seconds, on_sigterm)
        self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<backspool.Run {self.name!r}>"

    @property
    def history(self) -> History:
        """Its `log`, `diff`, `fork` and `prune`, once the last save is durable."""
        self.wait()
        return History(self._store, self.name)

    @property
    def step(self) -> int:
        """The step that was last loaded or saved, which training continues from. At first, 0."""
        if self._follows_another_rank and (latest := self._find(None)):
            self._run.resume_from(latest)
        _, step = self._run.base() or (None, None)
        return step or 0

    def save(
        self, step: SupportsIndex, state: Any, metrics: Metrics | None = None, *, wait: bool = False
    ) -> None:
        """Returns once `state` is copied. With `wait` it is not copied, and is durable on return.

        An object that has a `state_dict` is saved as that.
        """
        self._save(step, state, metrics, wait, shards=[])

    def _save(
        self,
        step: SupportsIndex,
        state: Any,
        metrics: Metrics | None,
        wait: bool,
        shards: list[bytes],
    ) -> None:
        step = operator.index(step)
        if not 0 <= step < 2**63:
            raise InvalidError(f"the step is {step}, and must be from 0 to 2^63 - 1")
        figures = {name: _figure(name, value) for name, value in (metrics or {}).items()}
        _, best, _ = self._rules
        if best and best[0] not in figures and self.best() is None:
            warnings.warn(
                f"no checkpoint has the metric {best[0]!r} yet, so none is removed", stacklevel=3
            )
        packer = Packer(self._allow_pickle)
        text = _native.encode(state, packer.describe)
        self._run.save(step, text, packer.tensors, (figures, shards), wait)
        self._schedule.saved()

    def maybe_save(self, step: int, state: Any, metrics: Metrics | None = None) -> bool:
        """Call it after every step. It saves if that is due, and says whether it did.

        After a SIGTERM it saves, waits, and then lets the signal take its course.
        """
        if not self._schedule.is_set:
            raise InvalidError("give the Run every_steps, every_seconds or on_sigterm")
        if self._schedule.is_terminating:
            self.save(step, state, metrics, wait=True)
            self.close()
        elif self._schedule.is_due(step):
            self.save(step, state, metrics)
        else:
            return False
        return True

    def wait(self) -> None:
        """Returns once the last save is durable, or raises its failure. Every call does this."""
        self._run.wait()

    def steps(self) -> list[int]:
        """The saved steps of the branch being trained, in ascending order."""
        return self._run.steps()

    def best(self) -> int | None:
        """The best of them, by `keep_best`."""
        return self._run.best()

    def load(
        self,
        step: SupportsIndex | str | Checkpoint | None = None,
        *,
        into: Any = None,
        only: str | Iterable[str] | None = None,
        device: Any = None,
    ) -> Any:
        """A step's state, or a REF's, by default the latest. `None` if the run is empty.

        `into` is a live state to fill, and is returned. `only` has dotted paths, such as `"model"`.
        New tensors go to `device`, or else where they were. The next save continues from here.
        """
        saved = self._find(step)
        if saved is None:
            return None
        wanted = outline.parse(saved.json())
        if only is not None:
            wanted = outline.narrow(wanted, [only] if isinstance(only, str) else only)
        unpacker = Unpacker(saved, device, self._allow_pickle)
        apply = Matcher(unpacker).match(into, wanted)
        state = apply(unpacker.load(wanted))
        self._continue_from(saved, is_whole=only is None)
        return state

    def close(self) -> None:
        """Waits for the last save, frees the copy's memory, and lets another writer in."""
        try:
            self._run.close()
        finally:
            self._schedule.end()

    def _continue_from(self, saved: _native.Saved, is_whole: bool) -> None:
        # To look at part of an old step in mid-training is not to go back to it.
        if is_whole or self._run.base() is None:
            self._follows_another_rank = False
            self._run.resume_from(saved)

    def _find(self, step: SupportsIndex | str | Checkpoint | None) -> _native.Saved | None:
        if isinstance(step, SupportsIndex):
            step = f"step:{operator.index(step)}"
        return self._run.find(spell(step))

    @property
    def _run(self) -> _native.Run:
        if self._opened.process != os.getpid():
            self._open()
        return self._opened

    def _open(self) -> None:
        # Unlike `atexit`, it also runs as a worker process ends, and never in a forked copy.
        from multiprocessing.util import Finalize

        self._opened = _native.Run(self._store, self.name, *self._rules)
        Finalize(self, self._opened.close, exitpriority=1)
        Finalize(self, self._schedule.end, exitpriority=0)


def _figure(name: str, value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidError(f"the metric {name!r} is not a number: {error}") from error
