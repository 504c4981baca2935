import asyncio
import multiprocessing
import os
import subprocess
import sys
from dataclasses import dataclass

import ormsgpack
import pytest
from backspool import InvalidError
from backspool.langgraph import BackspoolSaver, copy_threads
from graphs import CHANNELS, contents, echo, on, say
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.base import TranscriptConflictError, empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _TranscriptEntry, _TranscriptWrite
from langgraph.checkpoint.sqlite import SqliteSaver


@pytest.fixture
def saver(backspool):
    with BackspoolSaver(backspool.store) as saver:
        yield saver
        assert saver.store.verify() == []


def put(saver, values, parent=None, metadata=None, version=1):
    versions = dict.fromkeys(values, version)
    checkpoint = empty_checkpoint() | {"channel_values": values, "channel_versions": versions}
    return saver.put(parent or on("t", checkpoint_ns=""), checkpoint, metadata or {}, versions)


@pytest.mark.parametrize("catalog", ["sqlite", "postgres"])
def test_every_conformance_test_passes(backspool, postgres, catalog):
    @checkpointer_test(name="Backspool")
    async def factory():
        yield BackspoolSaver(backspool.store if catalog == "sqlite" else postgres.new_store())

    results = asyncio.run(validate(factory)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_edits_in_place_are_stored_however_slight(saver):
    message = AIMessage("Hi", additional_kwargs={"a": 1, "b": [0.0]})
    edits = [
        lambda: None,
        lambda: message.additional_kwargs.update(a=True),
        lambda: message.additional_kwargs.update(a=message.additional_kwargs.pop("a")),
        lambda: message.additional_kwargs["b"].__setitem__(0, -0.0),
        lambda: message.additional_kwargs["b"].append({1}),
        lambda: message.additional_kwargs["b"][1].add(2),
        lambda: message.additional_kwargs.clear(),
        lambda: setattr(message, "content", "Bye"),
        lambda: setattr(message, "extra", 1),
        lambda: delattr(message, "extra"),
        lambda: setattr(message, "id", 5),
        lambda: message.tool_calls.append({"name": "f", "args": {}, "id": "1"}),
    ]
    stock, config, stored = JsonPlusSerializer(), None, []
    for edit in edits:
        edit()
        config = put(saver, {"messages": [message]}, config)
        stored.append((config, repr(stock.loads_typed(stock.dumps_typed([message])))))
    for config, expected in stored:
        assert repr(saver.get(config)["channel_values"]["messages"]) == expected


def test_messages_are_built_as_the_stock_serialiser_builds_them_and_never_shared(saver):
    call = {"id": "1", "function": {"name": "f", "arguments": "{}"}}
    messages = [
        HumanMessage([{"type": "text", "text": "é"}], name="n"),
        ToolMessage("", tool_call_id="1", artifact={1: b"x"}),
    ]
    messages += [
        AIMessage("", additional_kwargs={"tool_calls": [call]}),
        AIMessage("x", own=2**63),
        None,
        b"raw",
    ]
    config = put(saver, {"messages": messages})
    first, second = (saver.get(config)["channel_values"]["messages"] for _ in range(2))
    assert first == second == messages
    assert first[0].model_fields_set == set(HumanMessage.model_fields)
    first[0].content[0]["text"] = "changed"
    assert second == messages == saver.get(config)["channel_values"]["messages"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_each_message_is_stored_once_however_the_list_is_edited(saver, durability):
    def edit(state):
        messages = state["messages"]
        messages[len(messages) // 2].additional_kwargs["seen"] = True
        trimmed = [RemoveMessage(messages[0].id)] if len(messages) > 60 else []
        return {"messages": [*trimmed, AIMessage(os.urandom(5000).hex())]}

    say(echo(saver, node=edit), *map(str, range(100)), durability=durability)
    saver.store.gc()
    # Hexadecimal takes over half its length, and half of the replies are stored again, edited.
    assert saver.store.size() < 1_400_000


def test_a_write_that_arrives_after_its_result_is_not_stored_again(saver):
    messages, config = [], put(saver, {"messages": []})
    for step in range(2, 22):
        reply = AIMessage(os.urandom(50_000).hex())
        messages.append(reply)
        origin, applied = config, put(saver, {"messages": messages}, config, version=step)
        saver.put_writes(origin, [("messages", [reply])], "task")
        unchanged = saver.get(applied) | {"id": empty_checkpoint()["id"]}
        config = saver.put(applied, unchanged, {}, {})
        assert saver.get_tuple(origin).pending_writes == [("task", "messages", [reply])]
    saver.store.gc()
    assert saver.store.size() < 1_600_000


@pytest.mark.parametrize("text", ["short", "long " * 250, "long " * 25_000], ids=len)
def test_a_late_write_to_a_channel_that_holds_no_list_is_kept(saver, text):
    origin = put(saver, {"text": ""})
    applied = put(saver, {"text": text}, origin, version=2)
    saver.put_writes(origin, [("text", text)], "task")
    saver.put(applied, saver.get(applied) | {"id": empty_checkpoint()["id"]}, {}, {})
    assert saver.get_tuple(origin).pending_writes == [("task", "text", text)]


@pytest.mark.parametrize("channel", CHANNELS)
def test_pruning_and_copying_break_no_channel(saver, backspool, channel):
    app = echo(saver, channel)
    say(app, *"abcdef")
    expected = contents(app)
    assert len(expected) == 12
    saver.copy_thread("t", "copy")
    saver.prune(["t"])
    backspool("-t", "copy", "prune", "--keep-last", "2")
    saver.store.gc()
    for thread_id in ("t", "copy"):
        assert len(list(saver.list(on(thread_id)))) < 12
        say(app, "g", config=on(thread_id))
        assert contents(app, on(thread_id)) == [*expected, "g", "Re: g"]


@pytest.mark.parametrize("channel", CHANNELS)
def test_deleting_a_run_harms_no_other(saver, channel):
    app = echo(saver, channel)
    for run in "abc":
        say(app, run, config=on("t") | {"metadata": {"run_id": run}})
    saver.delete_for_runs(["a", "c"])
    saver.store.gc()
    assert contents(app) == ["a", "Re: a", "b", "Re: b"]
    say(app, "d")
    assert contents(app)[-3:] == ["Re: b", "d", "Re: d"]


def test_a_transcript_entry_is_written_once_and_a_replay_changes_nothing(saver):
    def write(base, *ids, **fork):
        entries = [_TranscriptEntry(seq, one, one) for seq, one in enumerate(ids, base + 1)]
        return {
            "log": _TranscriptWrite(fork.pop("id", "x"), base, base + len(ids), entries, **fork)
        }

    first = put(saver, write(0, "a"))
    put(saver, write(1, "b"), first, version=2)
    with pytest.raises(TranscriptConflictError):
        put(saver, write(1, "c"), first, version=2)
    for bad in (write(0, "c"), write(2, "c"), write(1, ""), write(1, "c", id="y")):
        with pytest.raises(ValueError, match="transcript"):
            put(saver, bad, first, version=2)
    forked = put(
        saver, write(1, "c", id="y", parent_transcript_id="x", fork_seq=1), first, version=2
    )
    checkpoint = saver.get(forked)
    read = saver.get_transcript(config=on("t"), ref=checkpoint["channel_values"]["log"])
    assert ([entry.value for entry in read.entries], read.has_later_entries) == (["a", "c"], False)
    saver.put(first, checkpoint, {}, {"log": 2})
    with pytest.raises(TranscriptConflictError):
        saver.put(first, checkpoint | {"channel_values": write(1, "d", id="y")}, {}, {"log": 2})
    assert len(list(saver.list(on("t")))) == 3


def test_writes_may_come_first_or_late_and_the_first_of_each_stands(saver):
    checkpoint = empty_checkpoint()
    config = on("t", checkpoint_ns="", checkpoint_id=checkpoint["id"])
    saver.put_writes(config, [("a", 1), ("__interrupt__", "old")], "z", "path 1")
    assert saver.get_tuple(on("t")) is None
    saver.put(on("t"), checkpoint, {}, {})
    child = put(saver, {}, config)
    saver.put_writes(config, [("a", 2), ("__interrupt__", "new")], "z", "path 1")
    saver.put_writes(config, [("b", 3)], "a", "path 2")
    expected = [("z", "__interrupt__", "new"), ("z", "a", 1), ("a", "b", 3)]
    assert saver.get_tuple(config).pending_writes == expected
    put(saver, {}, child)
    saver.put(on("t"), checkpoint, {"again": True}, {})
    assert saver.get_tuple(config).pending_writes == expected
    assert [found.metadata for found in saver.list(on("t"))] == [{}, {}, {"again": True}]


def test_a_paused_listing_blocks_no_writer(saver):
    say(echo(saver), "a")
    listing = saver.list(on("t"))
    next(listing)
    say(echo(saver), "b")
    assert len(list(listing)) == 2


def test_a_nul_is_stored(saver):
    config = put(saver, {"a\0": "x\0y"}, metadata={"nested": {"k": "\0"}})
    found = saver.get_tuple(config)
    assert (found.checkpoint["channel_values"], found.metadata) == (
        {"a\0": "x\0y"},
        {"nested": {"k": "\0"}},
    )


def test_a_retry_clears_the_error(saver):
    with pytest.raises(ZeroDivisionError):
        say(echo(saver, node=lambda _: 1 / 0), "a")
    app = echo(saver)
    assert app.get_state(on("t")).tasks[0].error
    app.invoke(None, on("t"))
    assert not any(task.error for state in app.get_state_history(on("t")) for task in state.tasks)


@pytest.mark.parametrize(
    "wanted",
    [{"a": 1}, {"a": True}, {"a": None}, {"a": "1"}, {"n": {"x": 1}}, {"n.x": 1}, {"l": [1]}],
)
def test_metadata_is_filtered_as_in_memory(saver, wanted):
    def listed(saver):
        for metadata in (
            {"a": 1},
            {"a": 1.0, "l": [1, 2]},
            {"n": {"x": 1, "y": 2}},
            {"n": {"x": 1}, "l": [1]},
        ):
            put(saver, {}, metadata=metadata)
        return [found.metadata for found in saver.list(None, filter=wanted, limit=2)]

    assert listed(saver) == listed(InMemorySaver())


class Counting(JsonPlusSerializer):
    loads = 0

    def loads_typed(self, data):
        self.loads += 1
        return super().loads_typed(data)


def test_listing_threads_reads_no_contents_and_a_custom_serialiser_is_used(backspool):
    saver = BackspoolSaver(backspool.store, serde=Counting())
    say(echo(saver), "a")
    assert (saver.thread_ids(), saver.serde.loads) == (["t"], 0)
    assert contents(echo(saver)) == ["a", "Re: a"]
    assert saver.serde.loads > 0


def test_an_encrypting_serialiser_is_never_bypassed(backspool):
    def reopen():
        return echo(
            BackspoolSaver(
                backspool.store, serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)
            )
        )

    for number in range(30):
        say(reopen(), f"{number} secret " + "x" * 2000, config=on("t", note="secret"))
    assert len(contents(reopen())) == 60
    assert "secret" not in backspool("-t", "t", "show")
    assert not any(b"secret" in path.read_bytes() for path in backspool.store.glob("catalog*"))
    assert backspool.json("status")["size_bytes"] < 700_000


@dataclass
class Order:
    total: int


def test_stored_data_builds_the_programs_own_classes_and_runs_nothing(backspool, tmp_path):
    class Forger(JsonPlusSerializer):
        def dumps_typed(self, value):
            call = ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(tmp_path / "ran")]))
            return (
                ("msgpack", ormsgpack.packb(call))
                if value == "forged"
                else super().dumps_typed(value)
            )

    saver = BackspoolSaver(backspool.store)
    with pytest.raises(InvalidError, match=r"os\.mkdir is not a class"):
        saver.get(put(BackspoolSaver(backspool.store, serde=Forger()), {"a": "forged"}))
    assert not (tmp_path / "ran").exists()
    config = put(saver, {"b": [Order(3)]})
    assert saver.get(config)["channel_values"]["b"] == [Order(3)]

    strict = BackspoolSaver(backspool.store, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    assert strict.get(config)["channel_values"]["b"] == [{"total": 3}]
    assert strict.with_allowlist([(__name__, "Order")]).get(config)["channel_values"]["b"] == [
        Order(3)
    ]


def test_a_class_that_is_not_imported_yet_is_an_error_and_never_a_dict(
    saver, monkeypatch, tmp_path
):
    (tmp_path / "shop.py").write_text("import dataclasses\n@dataclasses.dataclass\nclass A: n: int")
    monkeypatch.syspath_prepend(tmp_path)
    config = put(saver, {"order": __import__("shop").A(1)})
    del sys.modules["shop"]
    with pytest.raises(InvalidError, match="import shop"):
        copy_threads(saver, InMemorySaver())
    expected = __import__("shop").A(1)
    assert saver.get(config)["channel_values"]["order"] == expected


def test_encrypted_items_of_any_class_are_stored_once(backspool):
    serde, documents, config = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16), [], None
    saver = BackspoolSaver(backspool.store, serde=serde)
    for number in range(1, 61):
        documents.append(Document(f"{number} " + "x" * 2000))
        config = put(saver, {"documents": documents}, config, version=number)
    assert saver.get(config)["channel_values"]["documents"] == documents
    assert saver.store.size() < 600_000


def converse(location, thread_id):
    say(echo(BackspoolSaver(location)), *map(str, range(15)), config=on(thread_id))


def test_processes_share_a_store_while_it_is_collected(saver):
    workers = [
        multiprocessing.get_context("fork").Process(target=converse, args=(saver.store, name))
        for name in "abc"
    ]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        saver.prune(["a", "b"])
        saver.store.gc()
    assert [len(contents(echo(saver), on(name))) for name in "abc"] == [30, 30, 30]


@pytest.mark.parametrize("channel", CHANNELS)
def test_the_command_line_reads_a_graphs_messages(saver, backspool, channel):
    say(echo(saver, channel), "Tea?")
    backspool("-t", "t", "save", "-m", "Tea")
    say(echo(saver, channel), "Coffee?")
    assert "user: Tea?\nassistant: Re: Tea?\n" in backspool("-t", "t", "show", "v1")
    assert "+ assistant: Re: Coffee?" in backspool("-t", "t", "diff")
    assert len(backspool.json("-t", "t", "search", "coffee")) == 2
    assert ("Re: Coffee?" in backspool("-t", "t", "log", "--all")) or channel == "delta"
    assert "go back through it" in backspool.fails("-t", "t", "restore", "v1")


@pytest.mark.parametrize("channel", CHANNELS)
@pytest.mark.parametrize("kind", ["memory", "sqlite"])
def test_threads_move_to_another_saver_and_back(saver, backspool, tmp_path, channel, kind):
    with SqliteSaver.from_conn_string(str(tmp_path / "other.db")) as sqlite:
        other = sqlite if kind == "sqlite" else InMemorySaver()
        ours, theirs = echo(saver, channel), echo(other, channel)
        say(ours, *"abc")
        say(ours, "fork", config=list(ours.get_state_history(on("t")))[3].config)
        assert copy_threads(saver, other) == len(list(saver.list(None)))
        say(theirs, "d")
        assert (copy_threads(other, saver, ["t"]), copy_threads(other, saver)) == (3, 0)
        say(ours, "e")
        assert contents(ours)[::2] == ["a", "b", "fork", "d", "e"]

        fresh = echo(BackspoolSaver(backspool.store, user="fresh"), channel)
        copy_threads(other, fresh.checkpointer)
        histories = [
            [state.values for state in app.get_state_history(on("t"))]
            for app in (theirs, fresh, ours)
        ]
        assert histories[0] == histories[1] == histories[2][3:]


def test_the_example_runs(backspool):
    example = os.path.join(os.path.dirname(__file__), "../../examples/graph.py")
    printed = [
        subprocess.check_output(
            [sys.executable, example], env=os.environ | backspool.env, text=True
        )
        for _ in range(2)
    ]
    assert printed == ["2 messages so far\n", "4 messages so far\n"]
