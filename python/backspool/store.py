"""Opening a store."""

import json
import os
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from backspool import _native
from backspool.conversation import Conversation
from backspool.thread import Thread


@dataclass(frozen=True)
class ThreadInfo:
    """A thread, without its contents."""

    name: str
    owner: str
    kind: str
    created_at: datetime
    updated_at: datetime
    head: str | None
    checkpoints: int
    versions: int
    active_version: int | None


class Store:
    """One user's view of a store. Threads and processes may share it, forked ones too."""

    def __init__(
        self, location: str | os.PathLike[str] | None = None, *, user: str = "local"
    ) -> None:
        self._native = _native.Store(
            None if location is None else os.path.expanduser(location), user
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<backspool.Store {self.location!r}>"

    @property
    def location(self) -> str:
        """Its folder, or its URL without the password."""
        return self._native.location

    def thread(self, name: str) -> Thread:
        """A thread of plain state."""
        return Thread(self._native, name)

    def conversation(self, name: str) -> Conversation:
        """A thread of messages, steps and todos."""
        return Conversation(self._native, name)

    def threads(self) -> list[ThreadInfo]:
        """The user's threads, in order of name."""
        listed = json.loads(self._native.threads())
        for info in listed:
            for time in ("created_at", "updated_at"):
                info[time] = datetime.fromisoformat(info[time])
        return [ThreadInfo(**info) for info in listed]

    def size(self) -> int:
        """The bytes that the whole store takes."""
        return self._native.size()

    def gc(self) -> int:
        """Applies stored policies, erases what no checkpoint holds, and returns the bytes freed."""
        return self._native.gc()

    def verify(self) -> list[dict[str, Any]]:
        """Checks every byte, and lists each `problem` with its `thread` and `checkpoint`."""
        return list(json.loads(self._native.verify()))

    def close(self) -> None:
        """Closes its files. Every write is on disk already, and using it again reopens it."""
        self._native.close()


Location = Store | str | os.PathLike[str] | None
"""A store, its folder or its URL. `None` is `BACKSPOOL_STORE`, or else in the data folder."""


def open(location: Location = None, *, user: str | None = None) -> Store:
    """Opens a store, creating it if need be. The default user is `local`."""
    if isinstance(location, Store):
        whole, _ = location._native.__getnewargs__()
        return location if user is None else Store(whole, user=user)
    return Store(location, user="local" if user is None else user)
