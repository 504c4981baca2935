"""Builds a store with every kind of thread, and later checks it.

    python tests/trust/release.py build FOLDER     # with one release installed
    python tests/trust/release.py check FOLDER     # with any later one

It uses only what the user docs promise, and notes what it read as `expected.json`.
"""

import hashlib
import json
import random
import subprocess
import sys
from pathlib import Path

import backspool
import numpy as np
from backspool.langgraph import BackspoolSaver
from langgraph.graph import START, MessagesState, StateGraph


def command(folder, *words, **options):
    called = ["backspool", "--store", folder / "store", *words]
    return subprocess.run(called, check=True, capture_output=True, **options).stdout


def graph(store):
    builder = StateGraph(MessagesState).add_node("answer", lambda _: {"messages": [("ai", "Yes")]})
    return builder.add_edge(START, "answer").compile(checkpointer=BackspoolSaver(store))


def build(folder):
    chance, project = random.Random(1), folder / "project"
    project.mkdir(parents=True)
    for size in (300_000, 250_000):
        (project / "large").write_bytes(chance.randbytes(size))
        (project / "café").write_text(f"{size}\n")
        command(folder, "save", "-m", str(size), cwd=project)
    prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "one", "prompt": "Tidy up"}
    command(folder, "hook", "claude", input=json.dumps(prompt | {"cwd": str(project)}).encode())

    with backspool.open(folder / "store") as store:
        chat = store.conversation("chat")
        chat.set_todos(["Answer"])
        for _ in range(12):
            reply = chat.add_message("assistant", chance.randbytes(3000).hex())
        chat.add_step(reply["id"], [{"type": "text", "content": "Done"}], status="completed")
        chat.compact("A summary")
        plain, items = store.thread("plain"), list(range(300))
        for title in ("First", None, "Edited"):
            items[chance.randrange(3) :: 3] = [chance.random() for _ in range(100)]
            plain.save({"items": items, "odd": {1: b"\0", (2,): 2**70}}, title=title)
        plain.restore("v1")
        plain.fork("v2", "fork")
        for words in ("One", "Two"):
            graph(store).invoke({"messages": [words]}, {"configurable": {"thread_id": "graph"}})
        with backspool.Run(store, "run", keep_best=("loss", "min"), keep_last=2) as run:
            for step in (1, 2):
                weights = np.random.default_rng(step).random((8, 10_000), "float32")
                state = {
                    "weights": weights,
                    "genomes": backspool.Population(weights[:, :999].copy()),
                }
                run.save(step, state, {"loss": step})
    with backspool.open(folder / "store", user="ann") as store:
        store.thread("plain").save({"hers": True})
    (folder / "expected.json").write_text(json.dumps(read(folder), indent=1))


def read(folder):
    found = {}
    for thread in json.loads(command(folder, "threads", "--json")):
        named = ["--user", thread["owner"], "-t", thread["name"]]
        for one in json.loads(command(folder, *named, "log", "--all", "--json")):
            state = json.loads(command(folder, *named, "show", one["id"], "--json"))
            found[one["id"]] = [one["version"], one["title"], one["parent"], state]
            if thread["kind"] == "folder":
                found[one["id"]] += [digest(command(folder, *named, "show", one["id"], "large"))]
    with backspool.open(folder / "store") as store:
        run, config = backspool.Run(store, "run"), {"configurable": {"thread_id": "graph"}}
        found["run"] = [
            [digest(array) for array in run.load(step).values()] for step in run.steps()
        ]
        found["graph"] = [one.content for one in graph(store).get_state(config).values["messages"]]
        found["context"] = store.conversation("chat").context()
        found["plain"] = repr(store.thread("plain").load())
    return found


def digest(data):
    return hashlib.sha256(data).hexdigest()


def check(folder):
    command(folder, "verify")
    if read(folder) != json.loads((folder / "expected.json").read_text()):
        sys.exit("The store does not read as it did.")
    print("The store reads as it did.")


if __name__ == "__main__":
    {"build": build, "check": check}[sys.argv[1]](Path(sys.argv[2]).resolve())
