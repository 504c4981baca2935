"""`BackspoolSaver`: LangGraph's calls, translated."""

import builtins
import json
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, Self, cast

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    TranscriptConflictError,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.types import (
    _Transcript,
    _TranscriptEntry,
    _TranscriptRef,
    _TranscriptWrite,
)

import backspool
from backspool import _native
from backspool.langgraph.serialising import codec_for, default_serialiser
from backspool.langgraph.threaded import ThreadedSaver
from backspool.store import Location

# Not the module's own generator, which a program may have seeded and counts on.
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


class _Put(NamedTuple):
    namespace: str
    id: str
    parent: str | None
    header: dict[str, Any]
    metadata: CheckpointMetadata
    step: int | None
    run_id: str | None
    versions: ChannelVersions
    new_versions: ChannelVersions
    deltas: Mapping[str, Any]
    values: dict[str, Any]
    transcripts: dict[str, _TranscriptWrite]


class BackspoolSaver(ThreadedSaver):
    """A checkpointer for sync and async graphs. Each `thread_id` is a thread of the store."""

    def __init__(
        self,
        location: Location = None,
        *,
        user: str | None = None,
        serde: SerializerProtocol | None = None,
    ) -> None:
        super().__init__(serde=serde or default_serialiser())
        self.store = backspool.open(location, user=user)
        self._codec_serde, self._codec = self.serde, codec_for(self.serde)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.store.close()

    def thread_ids(self) -> builtins.list[str]:
        """Every thread that a graph has written. None of their contents is read."""
        return [
            info["name"]
            for info in json.loads(self.store._native.threads())
            if info["kind"] == "graph"
        ]

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace = _place(config)
        entry = self._graph(thread_id).get(namespace, get_checkpoint_id(config) or None)
        try:
            return (
                None
                if entry is None
                else _load(entry, thread_id, namespace, entry.metadata(), will_resume=True)
            )
        except backspool.NotFoundError:
            # It was pruned and collected in mid-read.
            return self.get_tuple(config)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        limit = None if limit is None else max(limit, 0)
        wanted = config.get("configurable", {}) if config else {}
        below = get_checkpoint_id(before) or None if before else None

        def matches(thread_id: Any) -> Iterator[CheckpointTuple]:
            only = wanted.get("checkpoint_id")
            graph = self._graph(thread_id)
            for namespace, name in graph.keys(
                wanted.get("checkpoint_ns"), below, None if filter or only else limit
            ):
                if only in (None, "", name) and (entry := graph.get(namespace, name)):
                    metadata = entry.metadata()
                    if all(value == metadata.get(key) for key, value in (filter or {}).items()):
                        yield _load(entry, thread_id, namespace, metadata, will_resume=False)

        thread_ids = [wanted["thread_id"]] if "thread_id" in wanted else self.thread_ids()
        yield from islice(
            (found for thread_id in thread_ids for found in matches(thread_id)), limit
        )

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, namespace = _place(config)
        header: dict[str, Any] = dict(checkpoint)
        values = header.pop("channel_values")
        metadata = get_checkpoint_metadata(config, metadata)
        step, run_id = metadata.get("step"), metadata.get("run_id")
        put = _Put(
            namespace,
            checkpoint["id"],
            get_checkpoint_id(config) or None,
            header,
            metadata,
            step if isinstance(step, int) and step >= 0 else None,
            None if run_id is None else str(run_id),
            checkpoint["channel_versions"],
            new_versions,
            metadata.get("counters_since_delta_snapshot") or {},
            values,
            {
                name: _as_write(value)
                for name, value in values.items()
                if type(value) in (_TranscriptWrite, _TranscriptRef)
            },
        )
        try:
            self._graph(thread_id).put(put)
        except backspool.StaleError as error:
            raise TranscriptConflictError(str(error)) from None
        return address(thread_id, namespace, checkpoint["id"])

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        thread_id, namespace = _place(config)
        indexed = [
            (WRITES_IDX_MAP.get(name, index), name, value)
            for index, (name, value) in enumerate(writes)
        ]
        self._graph(thread_id).put_writes(
            (namespace, config["configurable"]["checkpoint_id"]), task_id, task_path, indexed
        )

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        thread_id, namespace = _place(config)
        histories = {name: DeltaChannelHistory(writes=[]) for name in channels}
        entry = (
            self._graph(thread_id).get(namespace, get_checkpoint_id(config) or None)
            if channels
            else None
        )
        for name, (seed, writes) in (entry.delta_histories([*channels]) if entry else {}).items():
            histories[name]["writes"] = [
                (task, channel, value) for task, _, channel, value in writes
            ]
            if seed:
                histories[name]["seed"] = seed[0]
        return histories

    def get_transcript(self, *, config: RunnableConfig, ref: _TranscriptRef) -> _Transcript:
        thread_id, namespace = _place(config)
        entries, has_more = self._graph(thread_id).transcript(
            namespace, get_checkpoint_id(config) or "", *ref
        )
        numbered = [_TranscriptEntry(seq, *entry) for seq, entry in enumerate(entries, 1)]
        return _Transcript(ref.transcript_id, numbered, has_more)

    def delete_thread(self, thread_id: str) -> None:
        self._graph(thread_id).delete()

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Checkpoints that another run's delta channel is rebuilt from are kept."""
        for thread_id in self.thread_ids() if run_ids else []:
            self._graph(thread_id).delete_runs([str(run_id) for run_id in _each(run_ids)])

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._graph(source_thread_id).copy_to(self._graph(target_thread_id))

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """`keep_latest` also keeps the ancestors that a delta channel is rebuilt from."""
        if strategy not in ("keep_latest", "delete"):
            raise backspool.InvalidError(
                f"the strategies are keep_latest and delete, not {strategy!r}"
            )
        for graph in map(self._graph, _each(thread_ids)):
            graph.delete() if strategy == "delete" else graph.keep_latest()

    def get_next_version(self, current: str | None, channel: None) -> str:
        """As the official savers spell them, so that a thread can move either way."""
        if current is not None and not isinstance(current, str):
            return current + 1
        return (
            f"{int(current.partition('.')[0]) + 1 if current else 1:032}.{_random.getrandbits(32)}"
        )

    def _graph(self, thread_id: Any) -> _native.Graph:
        # `with_allowlist` copies the saver and swaps the serialiser.
        if self._codec_serde is not self.serde:
            self._codec_serde, self._codec = self.serde, codec_for(self.serde)
        return _native.Graph(self.store._native, str(thread_id), self._codec)


def address(thread_id: Any, namespace: str, checkpoint_id: str) -> RunnableConfig:
    return {
        "configurable": {
            "thread_id": thread_id,
            "checkpoint_ns": namespace,
            "checkpoint_id": checkpoint_id,
        }
    }


def _place(config: RunnableConfig) -> tuple[Any, str]:
    return config["configurable"]["thread_id"], config["configurable"].get("checkpoint_ns") or ""


def _each(ids: Sequence[str]) -> Sequence[str]:
    """A lone string must not be taken for a list of one-letter ids."""
    return [ids] if isinstance(ids, str) else ids


def _as_write(value: _TranscriptWrite | _TranscriptRef) -> _TranscriptWrite:
    return (
        value
        if isinstance(value, _TranscriptWrite)
        else _TranscriptWrite(value.transcript_id, value.head, value.head)
    )


def _load(
    entry: _native.Entry, thread_id: Any, namespace: str, metadata: Any, *, will_resume: bool
) -> CheckpointTuple:
    header, values, writes = entry.load(will_resume)
    return CheckpointTuple(
        address(thread_id, namespace, entry.id),
        cast(Checkpoint, header | {"channel_values": values}),
        metadata,
        address(thread_id, namespace, entry.parent) if entry.parent else None,
        [(task, channel, value) for task, _, channel, value in writes],
    )
