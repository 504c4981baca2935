"""Threads of plain Python state."""

import json
from collections.abc import Mapping
from typing import Any

from backspool._values import Values
from backspool.history import Checkpoint, History, Ref, checkpoint_from, spell


class Thread(History):
    """A history of dicts. A list in one is shared with the last, item by item."""

    def save(
        self,
        state: Mapping[str, Any],
        *,
        title: str | None = None,
        description: str = "",
        allow_pickle: bool = False,
    ) -> Checkpoint:
        """Makes `state` the whole present state. With a `title`, it is also a version."""
        version = None if title is None else (title, description)
        saved = self._thread.save(dict(state), Values(allow_pickle).describe, version)
        return checkpoint_from(json.loads(saved))

    def load(self, ref: Ref | None = None, *, allow_pickle: bool = False) -> dict[str, Any] | None:
        """A state, by default the present one. `None` if nothing has been saved."""
        loaded = self._thread.load(spell(ref))
        if loaded is None:
            return None
        text, is_plain = loaded
        return dict(Values(allow_pickle).parse(text) if is_plain else json.loads(text))
