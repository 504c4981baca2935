"""A saved state before its arrays are read, so that a load can be narrowed and checked first."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from backspool._values import Values
from backspool.errors import NotFoundError


@dataclass(eq=False)
class Unread:
    """Stands for a value that is costly to make, or needs a framework, or trust."""

    tag: str
    payload: Any


class Narrowed(dict[Any, Any]):
    """Some of a dict's keys."""


def parse(text: bytes) -> Any:
    values = Values(allow_pickle=False)
    for tag in ("array", "generator", "objects", "pickle", "scalar", "torch"):
        values.readers[f"${tag}"] = partial(Unread, tag)
    values.readers["$stateful"] = lambda state: state
    return values.parse(text)


def arrays_in(outline: Any) -> Iterator[Unread]:
    if type(outline) is Unread:
        yield from [outline] if outline.tag == "array" else arrays_in(outline.payload)
    elif isinstance(outline, dict):
        yield from arrays_in(
            [*outline, *outline.values(), *getattr(outline, "__dict__", {}).values()]
        )
    elif type(outline) in _COLLECTIONS:
        for item in outline:
            if type(item) not in _PLAIN:
                yield from arrays_in(item)


def complete(outline: Any, read: Callable[[Unread], Any]) -> Any:
    """The same containers, with what `read` gives for each unread value."""
    if type(outline) is Unread:
        return read(outline)
    if isinstance(outline, dict):
        pairs = [(complete(key, read), complete(value, read)) for key, value in outline.items()]
        whole = dict(pairs) if type(outline) is Narrowed else type(outline)(dict(pairs))
        getattr(whole, "__dict__", {}).update(
            {
                name: complete(value, read)
                for name, value in getattr(outline, "__dict__", {}).items()
            }
        )
        return whole
    if type(outline) in _COLLECTIONS:
        items = [item if type(item) in _PLAIN else complete(item, read) for item in outline]
        return deque(items, outline.maxlen) if type(outline) is deque else type(outline)(items)
    return outline


def narrow(outline: Any, paths: Iterable[str]) -> Any:
    """Only what is at or below those dotted paths, in the dicts that lead there."""
    found: set[str] = set()
    wanted = set(paths)

    def below(value: Any, prefix: str) -> dict[Any, Any]:
        kept = Narrowed()
        for key, inner in value.items() if isinstance(value, dict) else ():
            path = f"{prefix}{key}"
            # A module's keys have dots of their own.
            above = {one for one in wanted if f"{path}.".startswith(f"{one}.")}
            found.update(above)
            leads_on = any(one.startswith(f"{path}.") for one in wanted)
            deeper = below(inner, f"{path}.") if leads_on else {}
            if above or deeper:
                kept[key] = inner if above else deeper
        return kept

    narrowed = below(outline, "")
    if wanted - found:
        raise NotFoundError(f"the checkpoint has nothing at {sorted(wanted - found)}")
    return narrowed


_COLLECTIONS = {list, tuple, set, frozenset, deque}
_PLAIN = {int, float, str, bool, type(None)}
