"""The default serialiser, and how much the native code may assume of any other."""

import dataclasses
import sys
from collections import deque
from contextvars import ContextVar
from decimal import Decimal
from enum import Enum
from importlib.util import find_spec
from pathlib import PurePath
from typing import Any, cast
from uuid import UUID

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde import _msgpack, jsonplus
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _TranscriptRef
from pydantic import BaseModel, SecretBytes, SecretStr

from backspool import _native
from backspool.errors import InvalidError
from backspool.langgraph.cipher import RememberingCipher

_MESSAGES = (AIMessage, HumanMessage, ToolMessage, SystemMessage)
_VALUE_TYPES = (
    BaseModel,
    Enum,
    SecretStr,
    SecretBytes,
    PurePath,
    UUID,
    Decimal,
    set,
    frozenset,
    deque,
)


_refusals: ContextVar[list[str]] = ContextVar("refusals")


class _ImportedDataClasses:
    """An allowlist of the classes that only hold data, and that the program has imported itself."""

    def __contains__(self, key: tuple[str, str]) -> bool:
        module, package = sys.modules.get(key[0]), key[0].partition(".")[0]
        found = vars(module).get(key[1]) if module else None
        if _holds_only_data(found):
            return True
        # What the stock serialiser could not find either is left as its fields, as it is there.
        if found is not None:
            _refusals.get().append(f"{'.'.join(key)} is not a class that only holds data")
        elif not module and (package in sys.modules or (package and find_spec(package))):
            _refusals.get().append(f"{'.'.join(key)} needs `import {key[0]}` first")
        return False


def _holds_only_data(found: object) -> bool:
    return isinstance(found, type) and (
        issubclass(found, _VALUE_TYPES)
        or dataclasses.is_dataclass(found)
        or (issubclass(found, tuple) and hasattr(found, "_fields"))
        or any(base.__module__ == "pydantic.v1.main" for base in found.__mro__)
    )


_SAFE_HOOK = jsonplus._create_msgpack_ext_hook(cast(Any, _ImportedDataClasses()))


class _SafeSerialiser(JsonPlusSerializer):
    """The stock one turns a refused object into a dict, which the next step would store."""

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        _refusals.set(refusals := list[str]())
        value = super().loads_typed(data)
        if refusals:
            raise InvalidError(
                f"a stored {refusals[0]}; or pass serde=JsonPlusSerializer() to trust the store"
            )
        return value


def default_serialiser() -> SerializerProtocol:
    """The stock one, but stored data can import nothing, and builds only classes of data.

    In LangGraph's strict mode it is the stock one exactly, and the graph supplies the allowlist.
    """
    if _msgpack.STRICT_MSGPACK_ENABLED:
        return JsonPlusSerializer()
    return _SafeSerialiser(__unpack_ext_hook__=_SAFE_HOOK)


def codec_for(serde: SerializerProtocol) -> _native.Codec:
    inner = serde.serde if type(serde) is EncryptedSerializer else serde
    is_understood = type(inner) is _SafeSerialiser or (
        type(inner) is JsonPlusSerializer and not inner._custom_unpack_ext_hook
    )
    if type(serde) is EncryptedSerializer:
        serde = EncryptedSerializer(RememberingCipher(serde.cipher), inner)
    # The native code builds these without running any of their code.
    classes = [one for one in _MESSAGES if not one.__pydantic_post_init__]
    return _native.Codec(
        serde, is_understood, is_understood and inner is serde, classes, _TranscriptRef
    )
