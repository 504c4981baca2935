"""`BackspoolSaver` beside SqliteSaver, on an agent that adds one message a step."""

import asyncio
import itertools
import operator
import random
import statistics
import sysconfig
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict

from backspool.langgraph import BackspoolSaver
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.graph.message import _messages_delta_reducer
from table import disk_usage, row, run_wanted, scratch, seconds

TURN = 4


@dataclass(frozen=True)
class Contender:
    name: str
    open: Callable[[str], AbstractContextManager[Any]]
    open_async: Callable[[str], AbstractAsyncContextManager[Any]]
    reducer: Callable[[], object] = lambda: add_messages


OURS = Contender("Backspool", BackspoolSaver, BackspoolSaver)
SQLITE = Contender("SqliteSaver", SqliteSaver.from_conn_string, AsyncSqliteSaver.from_conn_string)
DELTA = Contender(
    "SqliteSaver with DeltaChannel",
    SQLITE.open,
    SQLITE.open_async,
    lambda: DeltaChannel(_messages_delta_reducer),  # type: ignore[arg-type]
)


def script(steps: int) -> list[BaseMessage]:
    """Turns of a question, a tool call, its result and an answer, in Python's own source."""
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    random.Random(1).shuffle(sources)
    text = itertools.cycle("".join(source.read_text() for source in sources))
    chance, messages = random.Random(2), list[BaseMessage]()

    def said(size: int) -> dict[str, Any]:
        return {
            "content": "".join(itertools.islice(text, size)),
            "id": str(uuid.UUID(int=chance.getrandbits(128))),
        }

    for turn in range(steps // TURN):
        call = {
            "name": "read_file",
            "args": {"page": turn},
            "id": f"call_{chance.getrandbits(96):x}",
        }
        usage = {
            "input_tokens": turn * 1100,
            "output_tokens": 150,
            "total_tokens": turn * 1100 + 150,
        }
        model: dict[str, Any] = {
            "usage_metadata": usage,
            "response_metadata": {"model_name": "bench", "finish_reason": "stop"},
        }
        messages += [
            HumanMessage(**said(200)),
            AIMessage(tool_calls=[call], **said(600), **model),
            ToolMessage(tool_call_id=call["id"], **said(chance.randint(2000, 4000))),
            AIMessage(**said(600), **model),
        ]
    return messages


def build(contender: Contender, messages: list[BaseMessage], each: int) -> Any:
    """One invoke runs `each` steps."""

    class State(TypedDict):
        messages: Annotated[list[BaseMessage], contender.reducer()]

    def speak(state: Any) -> Any:
        return {"messages": [messages[len(state["messages"])]]}

    graph: Any = StateGraph(State)
    graph.add_node(speak).add_edge(START, "speak")
    return graph.add_conditional_edges(
        "speak", lambda state: "speak" if len(state["messages"]) % each else END
    )


def on(thread: object = "t") -> Any:
    return {"configurable": {"thread_id": str(thread)}, "recursion_limit": 10**6}


def converse(contender: Contender, folder: Path, steps: int, each: int, threads: int = 1) -> float:
    messages = script(steps)
    with contender.open(str(folder / "store")) as saver:
        app = build(contender, messages, each).compile(checkpointer=saver)

        def talk(thread: int) -> None:
            for opening in messages[::each]:
                state = app.invoke({"messages": [opening]}, on(thread), durability="sync")
            assert state["messages"] == messages

        with ThreadPoolExecutor(threads) as pool:
            return seconds(lambda: list(pool.map(talk, range(threads))))


async def converse_async(contender: Contender, folder: Path, steps: int, each: int) -> float:
    messages = script(steps)
    async with contender.open_async(str(folder / "store")) as saver:
        app, started = (
            build(contender, messages, each).compile(checkpointer=saver),
            time.perf_counter(),
        )
        for opening in messages[::each]:
            state = await app.ainvoke({"messages": [opening]}, on(), durability="sync")
        assert len(state["messages"]) == steps
        return time.perf_counter() - started


def race(
    measure: str,
    run: Callable[[Contender, Path], float],
    gains: dict[Contender, float | None],
    rounds: int = 3,
) -> None:
    times: dict[Contender, list[float]] = {contender: [] for contender in [OURS, *gains]}
    for contender in [*times] * rounds:
        with scratch() as folder:
            times[contender].append(run(contender, folder))
    for peer, gain in gains.items():
        row(
            measure, statistics.median(times[OURS]), peer.name, statistics.median(times[peer]), gain
        )


def invokes() -> None:
    race(
        "1,000 steps, one invoke",
        lambda who, at: converse(who, at, 1000, 1000),
        {SQLITE: 5, DELTA: 1},
    )
    race(
        "The same, async",
        lambda who, at: asyncio.run(converse_async(who, at, 1000, 1000)),
        {SQLITE: 5, DELTA: 1},
    )
    race("1,000 steps, four an invoke", lambda who, at: converse(who, at, 1000, TURN), {DELTA: 2})
    race(
        "The same, async",
        lambda who, at: asyncio.run(converse_async(who, at, 1000, TURN)),
        {DELTA: 2},
    )


def reading() -> None:
    def measure(contender: Contender, folder: Path) -> tuple[int, float, float]:
        converse(contender, folder, 1000, 1000)
        graph, size = build(contender, [], 1), disk_usage(folder)

        def cold(read: Callable[[Any], object]) -> float:
            with contender.open(str(folder / "store")) as saver:
                app = graph.compile(checkpointer=saver)
                return seconds(lambda: read(app))

        state = statistics.median(cold(lambda app: app.get_state(on(0))) for _ in range(15))
        return size, state, cold(lambda app: list(app.get_state_history(on(0))))

    with scratch() as first, scratch() as second, scratch() as third:
        ours, sqlite, delta = measure(OURS, first), measure(SQLITE, second), measure(DELTA, third)
    row(
        "1,000 steps, stored",
        ours[0],
        "the messages' text",
        sum(len(one.content) for one in script(1000)),
        1,
    )
    row("", ours[0], SQLITE.name, sqlite[0], 600)
    row("", ours[0], DELTA.name, delta[0], 10)
    row("`get_state` on a new saver", ours[1], SQLITE.name, sqlite[1], 2.5)
    row("The whole history", ours[2], SQLITE.name, sqlite[2], 2.5)


def small() -> None:
    def count(contender: Contender, folder: Path) -> float:
        graph: Any = StateGraph(Annotated[int, operator.add])  # type: ignore[arg-type]
        graph.add_node("add", lambda _: 1).add_edge(START, "add")
        graph.add_conditional_edges("add", lambda total: "add" if total < 300 else END)
        with contender.open(str(folder / "store")) as saver:
            app = graph.compile(checkpointer=saver)
            return seconds(lambda: app.invoke(0, on(), durability="sync"))

    race("8 steps", lambda who, at: converse(who, at, 8, TURN), {SQLITE: 1}, 15)
    race("100 steps", lambda who, at: converse(who, at, 100, TURN), {SQLITE: 1, DELTA: None}, 5)
    race("300 steps of one integer", count, {SQLITE: 1}, 7)


def large() -> None:
    race(
        "50 threads at once, 100 steps each",
        lambda who, at: converse(who, at, 100, TURN, 50),
        {SQLITE: None, DELTA: None},
        1,
    )
    # SqliteSaver would write 70 GB.
    with scratch() as first, scratch() as second:
        row(
            "10,000 steps, one invoke",
            converse(OURS, first, 10_000, 10_000),
            DELTA.name,
            converse(DELTA, second, 10_000, 10_000),
        )
        row("10,000 steps, stored", disk_usage(first), DELTA.name, disk_usage(second))


if __name__ == "__main__":
    run_wanted("graphs", invokes, reading, small, large)
