"""Loading into a live state. All of it is checked against the checkpoint before any is changed."""

import sys
from collections import deque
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
        if not (torch and isinstance(live, torch.nn.Module)):
            # An optimiser's state is empty at first, so it cannot be filled where it is.
            if type(saved) is Narrowed:
                raise InvalidError(f"{path} can be loaded only as a whole")
            if torch and isinstance(live, torch.optim.Optimizer):
                _check_optimizer(live, saved, path)
            return _then(live, live.load_state_dict)
        if not isinstance(saved, dict):
            raise InvalidError(f"{path} is a module, and the checkpoint has none there")
        state = live.state_dict()
        for prefix, module in live.named_modules(remove_duplicate=False):
            # One with a loader of its own may resize its buffers, as quantisation's observers do.
            if type(module)._load_from_state_dict is not torch.nn.Module._load_from_state_dict:
                buffers = module.named_buffers(prefix, recurse=False)
                state.update({name: None for name, _ in buffers if name in state and name in saved})
        fill = self.match(state, saved, path)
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


def _check_optimizer(live: Any, saved: Any, path: str) -> None:
    groups = saved.get("param_groups", []) if isinstance(saved, dict) else []
    here, there = ([len(one["params"]) for one in side] for side in (live.param_groups, groups))
    if here != there:
        raise InvalidError(f"{path} has groups of {here} parameters, and the checkpoint {there}")


def _then(live: Any, change: Callable[[Any], object]) -> Apply:
    def apply(loaded: Any) -> Any:
        change(loaded)
        return live

    return apply


def _replacing(live: Any) -> Apply:
    """Others may hold a mutable container, so it is changed where it is."""

    def apply(loaded: Any) -> Any:
        if isinstance(live, list | bytearray) and isinstance(live, type(loaded)):
            live[:] = loaded
        elif isinstance(live, set) and isinstance(loaded, set):
            live.clear()
            live.update(loaded)
        elif isinstance(live, deque) and isinstance(loaded, deque):
            live.clear()
            live.extend(loaded)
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
