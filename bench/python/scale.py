"""Every command, route and Python call: on a thread of 100 messages in a small store, and on one of
100,000 in a store of 10,000 threads and a million checkpoints."""

import itertools
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import backspool
import httpx
from table import scratch, seconds, spell

PROGRAM = Path(sys.executable).with_name("backspool")
WORDS = Path(__file__).parents[2].joinpath("docs/design.md").read_text().split()
Work = dict[str, Callable[[], object]]
fresh = (f"new {number}" for number in itertools.count())


def talk(folder: str, name: str, count: int) -> None:
    chat = backspool.open(folder).conversation(name)
    for number in range(count):
        chat.add_message(["user", "assistant"][number % 2], " ".join(random.choices(WORDS, k=30)))


def fill(folder: Path, others: int, length: int) -> None:
    """In memory, where a million syncs take no time."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as quick, ProcessPoolExecutor(1) as pool:
        pool.submit(talk, quick, "c", length).result()
        with backspool.open(quick) as store:
            for number in range(others):
                chat = store.conversation(f"other {number}")
                for _ in range(90):
                    chat.add_message("user", " ".join(random.choices(WORDS, k=30)))
        shutil.copytree(quick, folder / "store")
    (folder / "project").mkdir()
    (folder / "project/file").write_text("text")
    (folder / "chat.json").write_text('[{"role": "user", "content": "Hello"}]')


def commands(folder: Path) -> Work:
    def run(line: str) -> None:
        words = [next(fresh) if word == "NEW" else word for word in line.split()]
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": next(fresh)}
        given = json.dumps(event | {"cwd": str(folder / "project")}).encode()
        called: list[str | Path] = [PROGRAM, "--store", folder / "store", *words]
        env = {"HOME": str(folder)}
        subprocess.run(
            called, cwd=folder / "project", env=env, input=given, capture_output=True, check=True
        )

    lines = [
        "-t c save",
        "-t c log",
        "-t c log --all -n 20",
        "-t c diff",
        "-t c restore v1",
        "-t c undo",
    ]
    lines += [
        "-t c fork v1 NEW",
        "-t c note --topic NEW",
        "-t c show latest notes",
        "save",
        "hook claude",
    ]
    lines += [
        "rewind --back 1 --files-only",
        "-t NEW import ../chat.json",
        "token",
        "init",
        "migrate",
    ]
    lines += ["install claude", "uninstall claude", "-t c show", "-t c export", "-t c search slot"]
    lines += ["-t c prune --keep-last 9 --dry-run", "threads", "status", "copy ../backup"]
    return {f"`{line}`": partial(run, line) for line in [*lines, "verify", "gc"]}


@contextmanager
def routes(folder: Path) -> Iterator[Work]:
    command: list[str | Path] = [PROGRAM, "--store", folder / "store"]
    token = subprocess.check_output([*command, "token"], text=True).strip()
    serve = [*command, "serve", "--json", "--listen", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        site = json.loads(server.stdout.readline())["url"]
        api = httpx.Client(base_url=site, headers={"authorization": f"Bearer {token}"}, timeout=99)

        def call(line: str, body: Any) -> None:
            method, path = line.replace("…", "/v1/threads/c").split()
            sent = json.dumps(body).replace("NEW", next(fresh))
            api.request(method, path, content=sent if body else None).raise_for_status()

        call("POST …/messages", {"id": "m", "role": "assistant"})
        version = {"conversation_id": "c", "user_id": "local", "title": "t", "content": "NEW"}
        bodies: dict[str, Any] = {
            "POST …/messages/m/steps": {"parts": [{"type": "text", "content": "NEW"}]},
            "PATCH …/messages/m/steps/0": {"model": "NEW"},
            "PATCH …/messages/m": {"content": "NEW"},
            "POST …/messages": {"role": "user", "content": "NEW"},
            "PUT …/todos": [{"content": "NEW"}],
            "PUT …/document": {"content": "NEW"},
            "POST …/versions": {"title": "NEW"},
            "POST …/fork": {"name": "NEW"},
            "POST /checkpoint?thread=c": {"currentTopic": "NEW"},
            "POST /v1/checkpoints/create": version,
            "POST /v1/tokens": {"user_id": "NEW"},
            "POST …/compact": {"summary": "NEW"},
        }
        reads = ["/messages", "/messages/m", "/todos", "/document", "/context", "/checkpoints"]
        reads = [f"…{read}" for read in [*reads, "/versions", "/diff", "/size", ""]]
        reads += ["/pre-compact?thread=c", "/post-compact?thread=c", "/v1/checkpoints/list/c"]
        reads += ["/v1/context/load/c", "/v1/threads", "/threads", "/thread?name=c", "/healthz"]
        bodies |= dict.fromkeys(f"GET {read}" for read in reads)
        bodies |= {"POST …/restore": {"ref": 1}, "POST …/undo": None}
        yield {f"`{line}`": partial(call, line, body) for line, body in bodies.items()}
        server.terminate()


def calls(folder: Path) -> Work:
    store = backspool.open(folder / "store")
    chat, plain, run = (
        store.conversation("c"),
        store.thread("plain"),
        backspool.Run(store, "run", keep_last=2),
    )
    return {
        "`open`": lambda: backspool.open(folder / "store").close(),
        "`add_message`": lambda: chat.add_message("user", "Hello"),
        "`set_todos`": lambda: chat.set_todos([next(fresh)]),
        "`context`": chat.context,
        "`log`": chat.log,
        "`Thread.save`": lambda: plain.save({"name": next(fresh)}),
        "`Thread.load`": plain.load,
        "`Run.save`, keeping two": lambda: run.save(run.step + 1, {"a": next(fresh)}, wait=True),
        "`Run.load`": run.load,
        "`messages`": chat.messages,
        "`threads`": store.threads,
    }


def timed(work: Callable[[], object]) -> float:
    """The first try is not counted, and a long job gets only one more."""
    is_long = seconds(work) > 1
    return statistics.median(seconds(work, collect=False) for _ in range(1 if is_long else 5))


def compare(small: Work, large: Work) -> None:
    for name in small:
        few, many = timed(small[name]), timed(large[name])
        print(f"| {name} | {spell(many)} | small: {spell(few)} | {many / few:.1f}× | |", flush=True)


with scratch() as first, scratch() as second:
    fill(first, 1, 100)
    fill(second, 10_000, 100_000)
    compare(commands(first), commands(second))
    with routes(first) as near, routes(second) as far:
        compare(near, far)
    compare(calls(first), calls(second))
