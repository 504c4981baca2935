"""What every kind of thread can do."""

import json
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Self

from backspool import _native


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint, without its contents. It can be passed wherever a REF can."""

    id: str
    position: int
    parent: str | None
    created_at: datetime
    reason: str
    source: str | None
    version: int | None
    title: str | None
    description: str | None
    active: bool
    head: bool
    step: int | None
    metrics: dict[str, float]

    def __str__(self) -> str:
        return self.id


Ref = str | int | Checkpoint
"""A version (`"v3"` or `3`), `"latest"`, `"best"`, `"step:N"`, or a checkpoint or its id."""


def spell(ref: Ref | None) -> str | None:
    return None if ref is None else str(ref)


def checkpoint_from(summary: dict[str, Any]) -> Checkpoint:
    summary["created_at"] = datetime.fromisoformat(summary["created_at"])
    metrics = summary["metrics"].items()
    summary["metrics"] = {name: float("nan" if value is None else value) for name, value in metrics}
    return Checkpoint(**{field.name: summary[field.name] for field in fields(Checkpoint)})


class History:
    """A handle on one thread. It holds no state, and the first write creates the thread."""

    def __init__(self, store: _native.Store, name: str) -> None:
        self.name = name
        self._store = store
        self._thread = _native.Thread(store, name)

    def __repr__(self) -> str:
        return f"<backspool.{type(self).__name__} {self.name!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._store, self.name)

    def exists(self) -> bool:
        """Whether it has been written to."""
        return self._thread.exists()

    def save_version(self, title: str = "", description: str = "") -> Checkpoint:
        """Saves the present state as the next version."""
        return checkpoint_from(json.loads(self._thread.save_version(title, description)))

    def log(self, *, all: bool = False, limit: int | None = None) -> list[Checkpoint]:
        """The versions, newest first. With `all`, or if there are none, every checkpoint."""
        return [checkpoint_from(one) for one in json.loads(self._thread.log(all, limit))]

    def diff(self, old: Ref | None = None, new: Ref = "latest") -> dict[str, Any]:
        """For each value that differs, its `items` or `words`. `old` is the active version."""
        slots = json.loads(self._thread.diff(spell(old), str(new)))["slots"]
        return {slot.pop("slot"): slot for slot in slots}

    def restore(self, ref: Ref) -> Checkpoint:
        """Goes back, by adding a checkpoint that has the old state."""
        return checkpoint_from(json.loads(self._thread.restore(str(ref))))

    def undo(self) -> Checkpoint:
        """Takes back the last restore. A second undo redoes it."""
        return checkpoint_from(json.loads(self._thread.undo()))

    def fork(self, ref: Ref, name: str) -> Self:
        """Starts a new thread from a checkpoint."""
        self._thread.fork(str(ref), name)
        return type(self)(self._store, name)

    def prune(
        self,
        *,
        keep_last: int | None = None,
        older_than: timedelta | None = None,
        include_versions: bool = False,
    ) -> int:
        """Removes what no rule keeps, and returns how many checkpoints. `Store.gc` frees them."""
        seconds = None if older_than is None else older_than.total_seconds()
        return self._thread.prune(keep_last, seconds, include_versions)

    def delete_version(self, ref: Ref) -> None:
        """Deletes a version. The checkpoints around it remain."""
        self._thread.delete_version(str(ref))

    def delete(self) -> None:
        """Deletes the thread, with every checkpoint."""
        self._thread.delete()
