"""Save, restore, fork and compare the state of long-running AI work."""

from backspool._native import VERSION as __version__
from backspool.conversation import Conversation
from backspool.errors import (
    BackspoolError,
    BusyError,
    ConflictError,
    DamagedError,
    InvalidError,
    NotFoundError,
    StaleError,
    StorageError,
    UnstorableError,
)
from backspool.history import Checkpoint, History
from backspool.store import Store, ThreadInfo, open
from backspool.thread import Thread
from backspool.training import Population, RngState, Run

__all__ = [
    "BackspoolError",
    "BusyError",
    "Checkpoint",
    "ConflictError",
    "Conversation",
    "DamagedError",
    "History",
    "InvalidError",
    "NotFoundError",
    "Population",
    "RngState",
    "Run",
    "StaleError",
    "StorageError",
    "Store",
    "Thread",
    "ThreadInfo",
    "UnstorableError",
    "__version__",
    "open",
]
