"""A store in PostgreSQL, beside PostgresSaver on the same server. `tests` must be on the path."""

import multiprocessing
import statistics
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import backspool
from backspool.langgraph import BackspoolSaver
from graphs import DELTA, OURS, TURN, converse
from langgraph.checkpoint.postgres import PostgresSaver
from services import Postgres, Proxy
from table import TARGET, row, run_wanted, seconds, spell


def graphs() -> None:
    def measure(who: Any, each: int) -> tuple[float, int]:
        """Each has a database of its own."""
        name = f"bench_{uuid.uuid4().hex}"
        server.sql(f"CREATE DATABASE {name}")
        url = f"{server.url.removesuffix('postgres')}{name}"
        with who.open(url) as saver:
            # Its empty tables are not counted.
            empty = int(server.sql(f"SELECT pg_database_size('{name}')"))
            taken = converse(replace(who, open=lambda _: nullcontext(saver)), TARGET, 1000, each)
        size = int(server.sql(f"SELECT pg_database_size('{name}')")) - empty
        server.sql(f"DROP DATABASE {name} WITH (FORCE)")
        return taken, size

    @contextmanager
    def theirs(url: str) -> Iterator[PostgresSaver]:
        with PostgresSaver.from_conn_string(url) as saver:
            saver.setup()
            yield saver

    ours, plain = (
        replace(OURS, open=BackspoolSaver),
        replace(OURS, name="PostgresSaver", open=theirs),
    )
    delta = replace(DELTA, name="PostgresSaver with DeltaChannel", open=theirs)
    with Postgres() as server:
        mine, (slow, large), (quick, _) = (measure(who, 1000) for who in (ours, plain, delta))
        row("1,000 steps in PostgreSQL, one invoke", mine[0], plain.name, slow, 8)
        row("", mine[0], delta.name, quick, 1)
        row("Four an invoke", measure(ours, TURN)[0], delta.name, measure(delta, TURN)[0], 1)
        row("Stored", mine[1], plain.name, large, 50)


def latency() -> None:
    with Postgres() as server:
        proxy = Proxy(server.port)
        chat = backspool.open(server.new_store(proxy.port)).conversation("chat")
        for _ in range(1000):
            chat.add_message("user", "x" * 1000)
        proxy.delay = 0.005
        commit = partial(chat.add_message, "user", "x" * 1000)
        works: dict[str, Any] = {"A small commit": commit, "Load 1,000 messages": chat.messages}
        for measure, work in works.items():
            before, taken = proxy.trips, statistics.median(seconds(work) for _ in range(50))
            trips = f"{(proxy.trips - before) / 50:.2f} round trips"
            print(f"| {measure}, with 5 ms added | {spell(taken)} | | {trips} | |")


def write_for(url: str, duration: float, name: int) -> int:
    chat, count = backspool.open(url).conversation(str(name)), 0
    deadline = time.monotonic() + duration
    while time.monotonic() < deadline:
        chat.add_message("user", uuid.uuid4().hex * 32)
        count += 1
    return count


def capacity() -> None:
    with Postgres() as server:
        for writers in (1, 4, 16, 64):
            with multiprocessing.Pool(writers) as pool:
                counts = pool.map(partial(write_for, server.new_store(), 5), range(writers), 1)
            print(f"| Commits of 1 kB, {writers} at once | {sum(counts) / 5:,.0f}/s | | | |")


if __name__ == "__main__":
    run_wanted("remote", graphs, latency, capacity)
