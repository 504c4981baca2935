import math
import multiprocessing
import os
import signal
import sqlite3
import subprocess
import sys
from collections import OrderedDict, deque
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import uuid4

import backspool as bs
import pytest


@pytest.fixture
def store(backspool):
    with bs.open(backspool.store) as store:
        yield store


def test_save_load_log_diff_restore_undo_and_fork(store, backspool):
    thread = store.thread("draft")
    assert (thread.load(), thread.log()) == (None, [])
    first = thread.save({"messages": ["hi"], "plan": "Be brief", "n": 1}, title="First try")
    thread.save({"messages": ["hi", {"a": 1}], "plan": "Be thorough"}, title="Second")
    assert [(one.version, one.title) for one in thread.log()] == [(2, "Second"), (1, "First try")]
    diff = thread.diff("v1", "v2")
    assert diff["messages"]["items"][0]["added"] == [{"a": 1}]
    assert {"op": "added", "text": "thorough"} in diff["plan"]["words"]

    thread.restore(first)
    assert (
        thread.load()
        == thread.fork(1, "other").load()
        == {"messages": ["hi"], "plan": "Be brief", "n": 1}
    )
    thread.undo()
    assert backspool.json("-t", "draft", "show") == thread.load() == thread.load("v2")
    assert [info.name for info in store.threads()] == ["draft", "other"]
    with pytest.raises(LookupError, match="no version 9"):
        thread.load(9)


def test_values_come_back_exactly(store):
    values = [
        None,
        True,
        1,
        1.0,
        -0.0,
        1e300,
        2**70,
        -(2**20000),
        math.inf,
        math.nan,
        1j,
        "",
        "\0é\ud800",
    ]
    values += [
        b"\xff",
        bytearray(b"x"),
        (),
        (1, [2, (3,)]),
        {1: 2, (3,): 4},
        {"$tuple": []},
        {"$a": 1, "b": 2},
    ]
    values += [
        {5},
        frozenset({6}),
        range(3),
        deque([1], 4),
        OrderedDict(b=1, a=2),
        Decimal("1.10"),
        uuid4(),
    ]
    values += [
        datetime.now(UTC),
        datetime(2020, 1, 1),
        date.today(),
        timedelta(1, 2),
        Path("a/b"),
        [],
        {},
    ]
    names = ["", "@own", ".layout", "a\nb", '"@own"', *map(str, range(len(values)))]
    for state in (
        {"list": values, "nested": {"z": values}},
        dict(zip(names, values, strict=False)),
    ):
        store.thread("t").save(state)
        assert [(name, same(value)) for name, value in store.thread("t").load().items()] == [
            (name, same(value)) for name, value in state.items()
        ]


def same(value):
    sys.set_int_max_str_digits(0)
    return repr(value)


def test_a_value_may_change_its_form(store):
    thread = store.thread("t")
    for value in (["a"] * 3, "a", {"a": "b" * 9000}, ["a"], [], "", ["a"] * 3):
        thread.save({"value": value})
        assert thread.load() == {"value": value}
        thread.diff()


def test_what_cannot_be_stored_is_named_and_pickles_need_permission(store):
    thread, state, circle = store.thread("t"), {"a": [0, {"b": Fraction(1, 3)}]}, []
    circle.append(circle)
    with pytest.raises(TypeError, match=r"state\['a'\]\[1\]\['b'\].*Fraction"):
        thread.save(state)
    with pytest.raises(bs.UnstorableError, match="holds itself"):
        thread.save({"circle": circle})
    assert not thread.exists()
    thread.save(state, allow_pickle=True)
    with pytest.raises(bs.InvalidError, match="allow_pickle"):
        thread.load()
    assert thread.load(allow_pickle=True) == state


def test_a_growing_list_is_stored_once(store):
    messages = []
    for _ in range(200):
        messages.append({"content": os.urandom(1000).hex()})
        store.thread("t").save({"messages": messages})
    assert store.size() < 500_000
    assert store.thread("t").prune(keep_last=1) == 199
    store.gc()
    assert (store.verify(), store.thread("t").load()) == ([], {"messages": messages})


def test_a_conversation_has_steps_todos_and_compaction(store):
    chat = store.conversation("agent")
    assert (chat.messages(), chat.context()) == ([], {"messages": []})
    chat.add_message("user", "Fix the build \ud800")
    chat.set_todos(["Run the tests"])
    reply = chat.add_message("assistant")
    step = chat.add_step(reply["id"], [{"type": "text", "content": "On "}])
    step = chat.update_step(
        reply["id"], 0, [{"type": "text", "content": "it."}], status="completed"
    )
    assert (step["parts"][0]["content"], step["todoSnapshot"]) == ("On it.", chat.todos())
    chat.note(decision="Use tabs")
    before = chat.save_version("Before")
    chat.compact("The build is broken.")
    assert "Run the tests" in str(chat.context("anthropic")["messages"][0])
    assert len(chat.context(at=before)["messages"]) == len(chat.messages()) == 2
    assert "Use tabs" in chat.briefing()
    assert chat.search("fix the")[0]["role"] == "user"
    with pytest.raises(bs.ConflictError, match="is a conversation"):
        store.thread("agent").save({})


def write_often(store, name):
    for number in range(30):
        store.conversation("shared").add_message("user", name)
        store.thread(name).save({"large": os.urandom(400_000), "number": number})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forked_children_share_a_store(store):
    write_often(store, "before")
    with ThreadPoolExecutor() as pool:
        threads = [pool.submit(write_often, store, f"thread {n}") for n in range(2)]
        kinds = [multiprocessing.get_context(kind) for kind in ("fork", "fork", "fork")]
        children = [
            kind.Process(target=write_often, args=(store, f"child {n}"))
            for n, kind in enumerate(kinds)
        ]
        for child in children:
            child.start()
        for thread in threads:
            thread.result()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0, 0, 0]
    assert (len(store.conversation("shared").messages()), store.verify()) == (180, [])


def test_a_wait_lets_other_threads_run_and_answers_ctrl_c(store):
    holder = sqlite3.connect(Path(store.location, "catalog.db"), isolation_level=None)
    holder.execute("BEGIN IMMEDIATE")
    # A second copy of SQLite in this process would not see the lock, so another process waits.
    code = "import backspool, sys, threading; thread = backspool.open(sys.argv[1]).thread('t');"
    code += "threading.Timer(0.3, print, ['alive'], {'flush': True}).start(); thread.save({'a': 1})"
    with subprocess.Popen(
        [sys.executable, "-c", code, store.location], stdout=-1, stderr=-1
    ) as waiter:
        assert waiter.stdout.readline() == b"alive\n"
        waiter.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in waiter.stderr.read()
    holder.close()
    assert not store.thread("t").exists()


def test_importing_it_imports_no_framework():
    code = (
        "import backspool, sys; print({'torch', 'numpy', 'langgraph', 'agents'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
