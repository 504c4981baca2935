"""Loading into a live state. All of it is checked against the checkpoint before any is changed."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

from backspool.errors import InvalidError
from backspool.training.arrays import library_of
from backspool.training.outline import Narrowed, Unread, arrays_in
from backspool.training.packing import Population
from backspool.training.rng import describe_generator, restore_generator
from backspool.training.unpacking import Unpacker

Apply = Callable[[Any], Any]
"""Puts a loaded value into a live one, and returns what belongs in its place."""


class Matcher:
    """Pairs a live state with an outline, and tells the unpacker which arrays to fill."""

    def __init__(self, unpacker: Unpacker) -> None:
        self._unpacker = unpacker

    def match(self, live: Any, saved: Any, path: str = "state") -> Apply:
        if library_of(live) is not None:
            return self._array(live, saved, path)
        if type(live) is Population:
            is_array = library_of(live.genomes) is not None
            inner = self._array(live.genomes, saved, path) if is_array else _replacing(live.genomes)
            return _then(live, lambda loaded: setattr(live, "genomes", inner(loaded)))
        if generator := describe_generator(live):
            if (
                type(saved) is not Unread
                or saved.tag != "generator"
                or saved.payload[0] != generator[0]
            ):
                raise InvalidError(
                    f"{path} is a generator, and the checkpoint has no such one there"
                )
            return lambda _: restore_generator(saved.payload, live)
        if hasattr(live, "load_state_dict"):
            return self._object(live, saved, path)
        if isinstance(live, dict) and live:
            return self._dict(live, saved, path)
        is_genomes = type(saved) is Unread and saved.tag == "array"
        if isinstance(live, list | tuple) and _has_live_parts(live) and not is_genomes:
            return self._sequence(live, saved, path)
        return _replacing(live)

    def _array(self, live: Any, saved: Any, path: str) -> Apply:
        library = library_of(live)
        assert library
        if (
            type(saved) is not Unread
            or saved.tag != "array"
            or self._unpacker.is_list(saved.payload)
        ):
            raise InvalidError(f"{path} is an array, and the checkpoint has none there")
        info = self._unpacker.infos[saved.payload["name"]]
        here, there = (library.dtype_name(live), list(live.shape)), (info["dtype"], info["shape"])
        if here != there:
            raise InvalidError(
                f"{path} is {here[0]} {here[1]}, and the checkpoint has {there[0]} {there[1]}"
            )
        if not library.is_writable(live):
            raise InvalidError(f"{path} cannot be written to")
        self._unpacker.targets[saved.payload["name"]] = live
        return lambda _: live

    def _object(self, live: Any, saved: Any, path: str) -> Apply:
        torch = sys.modules.get("torch")
        # Only a module's state has its final form from the start. An optimiser's is empty.
        if not (torch and isinstance(live, torch.nn.Module)):
            return _then(live, live.load_state_dict)
        fill = self.match(live.state_dict(), saved, path)
        return _then(live, lambda loaded: live.load_state_dict(fill(loaded)))

    def _dict(self, live: dict[Any, Any], saved: Any, path: str) -> Apply:
        if not isinstance(saved, dict):
            raise InvalidError(f"{path} is a dict, and the checkpoint has none there")
        absent = [] if type(saved) is Narrowed else [key for key in live if key not in saved]
        homeless = [key for key in saved if key not in live and any(arrays_in(saved[key]))]
        faults = [f"the checkpoint lacks {_some(absent)}"] if absent else []
        faults += [f"nothing takes {_some(homeless)} (only= leaves keys out)"] if homeless else []
        if faults:
            raise InvalidError(f"the keys of {path} do not match: {', and '.join(faults)}")
        inner = {
            key: self.match(live[key], saved[key], f"{path}[{key!r}]")
            for key in saved
            if key in live
        }

        def apply(loaded: dict[Any, Any]) -> None:
            for key, value in loaded.items():
                live[key] = inner[key](value) if key in inner else value

        return _then(live, apply)

    def _sequence(self, live: list[Any] | tuple[Any, ...], saved: Any, path: str) -> Apply:
        if not isinstance(saved, list | tuple) or len(saved) != len(live):
            raise InvalidError(f"{path} has {len(live)} items, and the checkpoint's does not")
        inner = [self.match(one, saved[at], f"{path}[{at}]") for at, one in enumerate(live)]
        replace = _replacing(live)
        return lambda loaded: replace(type(loaded)(inner[at](one) for at, one in enumerate(loaded)))


def _then(live: Any, change: Callable[[Any], object]) -> Apply:
    def apply(loaded: Any) -> Any:
        change(loaded)
        return live

    return apply


def _replacing(live: Any) -> Apply:
    """Others may hold a list or a dict, so it is changed where it is."""

    def apply(loaded: Any) -> Any:
        if isinstance(live, list) and isinstance(loaded, list):
            live[:] = loaded
        elif isinstance(live, dict) and isinstance(loaded, dict):
            for key, value in loaded.items():
                live[key] = value
        else:
            return loaded
        return live

    return apply


def _has_live_parts(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_live_parts, value.values() if isinstance(value, dict) else value))
    return bool(library_of(value) or describe_generator(value) or hasattr(value, "load_state_dict"))


def _some(keys: Iterable[Any]) -> str:
    spelled = [*map(repr, keys)]
    return ", ".join(spelled[:5]) + (f" and {len(spelled) - 5} more" if len(spelled) > 5 else "")
