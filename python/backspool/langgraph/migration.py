"""Copying threads between any two savers, through nothing but their common interface."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    CheckpointTuple,
    PendingWrite,
)
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptRef, _TranscriptWrite

from backspool.langgraph.saver import BackspoolSaver, address

Saver = BaseCheckpointSaver[Any]


class _Key(NamedTuple):
    """These sort parents first."""

    thread_id: str
    checkpoint_id: str
    namespace: str

    def config(self) -> RunnableConfig:
        return address(self.thread_id, self.namespace, self.checkpoint_id)


def copy_threads(source: Saver, target: Saver, thread_ids: Iterable[str] | None = None) -> int:
    """Copies what `target` lacks of these threads, or of all. Returns how many checkpoints it sent.

    It can be run again, after an interruption or to catch up, and never deletes anything.
    """
    thread_ids = [thread_ids] if isinstance(thread_ids, str) else thread_ids
    wanted = dict(_outline(source, thread_ids))
    present = dict(_outline(target, {key.thread_id for key in wanted}))
    sent = 0
    for key in sorted(wanted):
        # A special write, such as an interrupt, may have been overwritten since.
        settled = not any(channel in WRITES_IDX_MAP for _, channel in wanted[key])
        if key in present and settled and wanted[key] <= present[key]:
            continue
        if (saved := source.get_tuple(key.config())) is None:
            continue
        # Writes go first, so that a checkpoint which is there is whole.
        _send_writes(target, key, saved.pending_writes or [])
        if key not in present:
            _send_checkpoint(source, target, key, saved)
            sent += 1
    return sent


def _outline(
    saver: Saver, thread_ids: Iterable[str] | None
) -> Iterator[tuple[_Key, set[tuple[str, str]]]]:
    """Each checkpoint, with the tasks and channels of its writes."""
    if isinstance(saver, BackspoolSaver):
        for thread_id in saver.thread_ids() if thread_ids is None else thread_ids:
            graph = saver._graph(thread_id)
            for namespace, name in graph.keys(None, None, None):
                writes = entry.writes() if (entry := graph.get(namespace, name)) else []
                yield (
                    _Key(str(thread_id), name, namespace),
                    {(task, channel) for task, _, channel, _ in writes},
                )
        return
    configs: list[RunnableConfig | None] = (
        [None]
        if thread_ids is None
        else [{"configurable": {"thread_id": one}} for one in thread_ids]
    )
    for saved in (saved for config in configs for saved in saver.list(config)):
        place = saved.config["configurable"]
        key = _Key(str(place["thread_id"]), place["checkpoint_id"], place["checkpoint_ns"])
        yield key, {(task, channel) for task, channel, _ in saved.pending_writes or []}


def _send_writes(target: Saver, key: _Key, writes: list[PendingWrite]) -> None:
    tasks: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for task, channel, value in writes:
        tasks[task].append((channel, value))
    for rank, (task, own) in enumerate(tasks.items()):
        # Tasks apply in order of path, which the interface hides. This keeps the order.
        own.sort(key=lambda write: write[0] in WRITES_IDX_MAP)
        target.put_writes(key.config(), own, task, f"{rank:08}")


def _send_checkpoint(source: Saver, target: Saver, key: _Key, saved: CheckpointTuple) -> None:
    parent = source.get_tuple(saved.parent_config) if saved.parent_config else None
    before = parent.checkpoint["channel_versions"] if parent else {}
    checkpoint = saved.checkpoint
    new_versions = {
        name: version
        for name, version in checkpoint["channel_versions"].items()
        if before.get(name) != version
    }
    for name, ref in checkpoint["channel_values"].items():
        if isinstance(ref, _TranscriptRef):
            entries = source.get_transcript(config=saved.config, ref=ref).entries
            if type(target).get_transcript is BaseCheckpointSaver.get_transcript:
                # A transcript channel carries on from a plain list.
                checkpoint["channel_values"][name] = [entry.value for entry in entries]
            elif _has_transcript(target, key, ref):
                new_versions.pop(name, None)
            else:
                checkpoint["channel_values"][name] = _transcript_write(
                    source, parent, name, ref, entries
                )
    config = saved.parent_config or {
        "configurable": {"thread_id": key.thread_id, "checkpoint_ns": key.namespace}
    }
    target.put(config, checkpoint, saved.metadata, new_versions)


def _has_transcript(target: Saver, key: _Key, ref: _TranscriptRef) -> bool:
    try:
        return bool(target.get_transcript(config=key.config(), ref=ref).entries)
    except ValueError:
        return False


def _transcript_write(
    source: Saver,
    parent: CheckpointTuple | None,
    channel: str,
    ref: _TranscriptRef,
    entries: list[_TranscriptEntry],
) -> _TranscriptWrite:
    earlier = parent.checkpoint["channel_values"].get(channel) if parent else None
    if parent is None or not isinstance(earlier, _TranscriptRef):
        return _TranscriptWrite(ref.transcript_id, 0, ref.head, entries)
    if earlier.transcript_id == ref.transcript_id:
        return _TranscriptWrite(ref.transcript_id, earlier.head, ref.head, entries[earlier.head :])
    pairs = zip(
        source.get_transcript(config=parent.config, ref=earlier).entries, entries, strict=False
    )
    shared = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return _TranscriptWrite(
        ref.transcript_id, shared, ref.head, entries[shared:], earlier.transcript_id, shared
    )
