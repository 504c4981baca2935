"""Storage for `torch.distributed.checkpoint`, which does the sharding and the resharding."""

import io
import json
from collections import defaultdict
from dataclasses import replace
from pickle import UnpicklingError
from typing import Any, SupportsIndex

import torch
from torch.distributed.checkpoint.metadata import (
    BytesStorageMetadata,
    ChunkStorageMetadata,
    Metadata,
    MetadataIndex,
    TensorProperties,
    TensorStorageMetadata,
)
from torch.distributed.checkpoint.planner import (
    LoadItemType,
    LoadPlan,
    LoadPlanner,
    ReadItem,
    SavePlan,
    SavePlanner,
)
from torch.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult
from torch.futures import Future

from backspool import _native
from backspool.errors import ConflictError, InvalidError, NotFoundError
from backspool.history import Checkpoint
from backspool.training import outline
from backspool.training.arrays import Torch
from backspool.training.run import Metrics, Run
from backspool.training.unpacking import Unpacker

_LAYOUT = "torch.distributed.checkpoint"


class _NamedByItsRun:
    def reset(self, checkpoint_id: object = None) -> None:
        if checkpoint_id is not None:
            raise InvalidError("the run and the step say which checkpoint: leave checkpoint_id out")

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: object) -> bool:
        return False


class BackspoolWriter(_NamedByItsRun, StorageWriter):
    """Saves one step. Every rank passes a `Run` of the same name, and writes its own chunks.

    The step becomes visible in one commit, once all have. The metrics are the coordinator's.
    """

    def __init__(self, run: Run, step: SupportsIndex, metrics: Metrics | None = None) -> None:
        self._run, self._step, self._metrics = run, step, metrics

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **options: Any) -> None:
        self._run._follows_another_rank = not is_coordinator
        if not options.get("use_collectives", True):
            raise InvalidError("without use_collectives, no rank knows when all have written")

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        return replace(plan, storage_data=self._run.name)

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        if len({plan.storage_data for plan in plans}) > 1:
            raise InvalidError("the ranks have runs of different names")
        return plans

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        tensors, results = [], list[WriteResult]()
        for item in plan.items:
            data = planner.resolve_data(item)
            if isinstance(data, io.BytesIO):
                _check_is_plain(self._run, item.index.fqn, data.getvalue())
                data = torch.frombuffer(bytearray(data.getvalue()), dtype=torch.uint8)
            info = json.dumps({"dtype": Torch().dtype_name(data), "shape": list(data.shape)})
            tensors.append(([_name(item.index)], info, [Torch().bytes_of(data)]))
            results.append(WriteResult(item.index, data.nbytes, None))
        # Held for as long as this writer is, which keeps a collector away until the commit.
        self._shard = _native.Shard(self._run._store, tensors)
        results[:1] = [replace(first, storage_data=self._shard.receipt()) for first in results[:1]]
        return _done(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        entries = {name: _describe(one) for name, one in metadata.state_dict_metadata.items()}
        layout = {_LAYOUT: entries, "planner": metadata.planner_data}
        receipts = [own[0].storage_data for own in results if own]
        self._run._save(self._step, layout, self._metrics, True, receipts)


class BackspoolReader(_NamedByItsRun, StorageReader):
    """Loads a step or a REF, by default the latest, on any number of ranks.

    The run then continues from it, unless only a part was loaded in mid-training.
    """

    def __init__(self, run: Run, step: SupportsIndex | str | Checkpoint | None = None) -> None:
        saved = run._find(step)
        if saved is None:
            raise NotFoundError(f"run {run.name!r} has no checkpoints")
        self._run, self._saved, self._infos = run, saved, json.loads(saved.tensors())
        self._layout = Unpacker(saved, None, False).load(outline.parse(saved.json()))
        if not isinstance(self._layout, dict) or _LAYOUT not in self._layout:
            raise InvalidError("that checkpoint was not saved by a BackspoolWriter: use Run.load")

    def read_metadata(self, *args: Any, **options: Any) -> Metadata:
        entries = {name: _revive(one) for name, one in self._layout[_LAYOUT].items()}
        return Metadata(entries, self._layout["planner"])

    def set_up_storage_reader(self, *args: Any, **options: Any) -> None:
        """Every rank reads for itself."""

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        return replace(plan, storage_data=self._saved.id())

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        if len({plan.storage_data for plan in plans}) > 1:
            raise ConflictError("the ranks found different checkpoints: name the step")
        wanted = {item.storage_index.fqn for plan in plans for item in plan.items}
        # An empty tensor is never asked for.
        entries = self._layout[_LAYOUT].items()
        is_whole = all(name in wanted or (entry and 0 in entry[1]) for name, entry in entries)
        return [replace(plan, storage_data=is_whole) for plan in plans]

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        wanted = defaultdict(list)
        for item in plan.items:
            wanted[_name(item.storage_index)].append(item)
        for name, items in wanted.items():
            stored = Torch().empty(self._infos[name]["shape"], self._infos[name]["dtype"], {})
            self._saved.read_into([(name, [Torch().bytes_of(stored)])])
            for item in items:
                self._deliver(stored, item, planner)
        self._run._continue_from(self._saved, is_whole=plan.storage_data)
        return _done(None)

    def _deliver(self, stored: torch.Tensor, item: ReadItem, planner: LoadPlanner) -> None:
        if item.type == LoadItemType.BYTE_IO:
            pickled = bytes(Torch().bytes_of(stored))
            _check_is_plain(self._run, item.storage_index.fqn, pickled)
            planner.load_bytes(item, io.BytesIO(pickled))
            return
        for axis, (start, length) in enumerate(
            zip(item.storage_offsets, item.lengths, strict=True)
        ):
            stored = stored.narrow(axis, start, length)
        planner.commit_tensor(item, planner.resolve_tensor(item).detach().copy_(stored))


def _check_is_plain(run: Run, name: str, pickled: bytes) -> None:
    """The planner pickles whatever is not a tensor, and would unpickle anything."""
    try:
        if not run._allow_pickle:
            torch.load(io.BytesIO(pickled), weights_only=True)
    except UnpicklingError as error:
        raise InvalidError(f"{name} is not plain data, so it needs allow_pickle=True") from error


def _name(index: MetadataIndex) -> str:
    return f"{index.fqn}@{list(index.offset)}" if index.offset and any(index.offset) else index.fqn


def _describe(entry: TensorStorageMetadata | BytesStorageMetadata) -> list[Any] | None:
    if isinstance(entry, BytesStorageMetadata):
        return None
    chunks = [[list(chunk.offsets), list(chunk.sizes)] for chunk in entry.chunks]
    return [entry.properties.dtype, list(entry.size), chunks]


def _revive(entry: list[Any] | None) -> TensorStorageMetadata | BytesStorageMetadata:
    if entry is None:
        return BytesStorageMetadata()
    dtype, size, chunks = entry
    pieces = [ChunkStorageMetadata(torch.Size(at), torch.Size(sizes)) for at, sizes in chunks]
    return TensorStorageMetadata(TensorProperties(dtype), torch.Size(size), pieces)


def _done(result: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(result)
    return future
