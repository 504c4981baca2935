"""The types that are stored exactly, beyond those which the native encoder knows."""

import base64
import json
import pickle
import struct
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import PosixPath
from typing import Any
from uuid import UUID

from backspool.errors import InvalidError

Convert = Callable[[Any], Any]


def _ordered(items: dict[Any, Any], attributes: dict[str, Any]) -> OrderedDict[Any, Any]:
    ordered = OrderedDict(items)
    vars(ordered).update(attributes)
    return ordered


def _moment(value: datetime) -> list[Any]:
    zone = None if isinstance(value.tzinfo, timezone | None) else getattr(value.tzinfo, "key", None)
    return [value.isoformat(), zone, value.fold]


def _from_moment(text: str, zone: str | None, fold: int) -> datetime:
    from zoneinfo import ZoneInfo

    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=ZoneInfo(zone) if zone else moment.tzinfo, fold=fold)


# For each type: its tag, the way to its payload, and the way back. An int, float or str comes here
# only if JSON cannot hold it: a big integer, a NaN or an infinity, half of a surrogate pair.
_TYPES: dict[type, tuple[str, Convert, Convert]] = {
    int: ("int", hex, lambda text: int(text, 16)),
    float: (
        "float",
        lambda value: struct.pack(">d", value).hex(),
        lambda bits: struct.unpack(">d", bytes.fromhex(bits))[0],
    ),
    str: ("str", json.dumps, json.loads),
    complex: ("complex", lambda value: [value.real, value.imag], lambda parts: complex(*parts)),
    bytearray: ("bytearray", bytes, bytearray),
    set: ("set", list, set),
    frozenset: ("frozenset", list, frozenset),
    range: (
        "range",
        lambda value: [value.start, value.stop, value.step],
        lambda ends: range(*ends),
    ),
    deque: ("deque", lambda value: [list(value), value.maxlen], lambda parts: deque(*parts)),
    OrderedDict: ("ordered", dict, OrderedDict),
    Counter: ("counter", dict, Counter),
    datetime: ("datetime", _moment, lambda parts: _from_moment(*parts)),
    date: ("date", date.isoformat, date.fromisoformat),
    timedelta: (
        "timedelta",
        lambda age: [age.days, age.seconds, age.microseconds],
        lambda parts: timedelta(*parts),
    ),
    Decimal: ("decimal", str, Decimal),
    UUID: ("uuid", str, UUID),
    PosixPath: ("path", str, PosixPath),
}

_READERS: dict[str, Convert] = {f"${tag}": read for tag, _, read in _TYPES.values()} | {
    "$tuple": tuple,
    "$bytes": base64.b64decode,
    "$dict": lambda flat: dict(zip(flat[::2], flat[1::2], strict=True)),
    "$annotated": lambda parts: _ordered(*parts),
}


class Values:
    """Tags what JSON lacks, and reads it back. Nothing is pickled unless that is allowed."""

    def __init__(self, allow_pickle: bool) -> None:
        self.allow_pickle = allow_pickle
        self.readers = _READERS | {"$pickle": self._unpickle}

    def describe(self, value: Any, path: str) -> tuple[str, Any]:
        # A module's `state_dict` has its layers' versions in an attribute.
        if type(value) is OrderedDict and vars(value):
            return "annotated", [dict(value), dict(vars(value))]
        if known := _TYPES.get(type(value)):
            return known[0], known[1](value)
        kind = f"{type(value).__module__}.{type(value).__qualname__}"
        if not self.allow_pickle:
            raise TypeError(f"it is a {kind}; convert it, or pass allow_pickle=True")
        try:
            return "pickle", pickle.dumps(value)
        except (pickle.PicklingError, AttributeError) as error:
            raise TypeError(f"it is a {kind}, which cannot be pickled: {error}") from error

    def parse(self, text: bytes) -> Any:
        return json.loads(text, object_hook=self._read) if b'{"$' in text else json.loads(text)

    def _read(self, members: dict[str, Any]) -> Any:
        if len(members) != 1:
            return members
        [(tag, payload)] = members.items()
        if tag in self.readers:
            return self.readers[tag](payload)
        if tag.startswith("$"):
            raise InvalidError(f"a stored value of type {tag[1:]} cannot be read here")
        return members

    def _unpickle(self, pickled: bytes) -> Any:
        if not self.allow_pickle:
            raise InvalidError(
                "the state has a pickle, which runs code: pass allow_pickle=True if you trust it"
            )
        return pickle.loads(pickled)
