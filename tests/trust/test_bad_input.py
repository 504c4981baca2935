"""Mutated, oversized and hostile input. `FUZZ_ROUNDS` sets how many mutations of each sample."""

import json
import os
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import backspool as bs
import msgpack
import numpy as np
import pytest
from backspool.langgraph import BackspoolSaver
from helpers import Agent, create, said, save, text, tool
from langchain_core.messages import AIMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from safetensors.numpy import save as safetensors

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
ODD = [None, True, -1, 2**64, 1e308, "", "\0é\ud800", [], {}, [[]], {"": None}]
UNDER_A_CAP = ["prlimit", "--data=1000000000"]

CHATGPT = {
    "title": "Café",
    "create_time": 1.5,
    "current_node": "b",
    "mapping": {
        "a": {"id": "a", "parent": None, "children": ["b"], "message": None},
        "b": {
            "id": "b",
            "parent": "a",
            "message": {
                "id": "b",
                "author": {"role": "user"},
                "create_time": 2,
                "content": {"content_type": "text", "parts": ["Déjà vu"]},
            },
        },
    },
}
CLAUDE = {
    "uuid": "u",
    "name": "Café",
    "created_at": "2026-01-01T00:00:00Z",
    "chat_messages": [
        {"uuid": "m", "sender": "human", "content": [{"type": "text", "text": "Déjà vu"}]}
    ],
}
CALL = {"id": "c", "function": {"name": "f", "arguments": "{}"}}
OPENAI = {"messages": [*said("Déjà vu"), {"role": "assistant", "tool_calls": [CALL]}]}


def mutate_bytes(content, chance):
    content = bytearray(content)
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(content) + 1)
        patch = bytes([chance.choice([0, 0x7F, 0xC9, 0xDD, 0xFF, chance.randrange(256)])])
        content[at : at + chance.choice([0, 1, 1, 1, 8, 9999])] = patch * chance.randrange(3)
    return bytes(content)


def mutate(value, chance):
    """The same JSON, with one part of it replaced."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.1:
        return chance.choice(ODD)
    key, changed = (
        chance.choice(list(value) if isinstance(value, dict) else range(len(value))),
        value.copy(),
    )
    changed[key] = mutate(value[key], chance)
    return changed


def native(backspool, agent):
    agent.todos("Déjà vu")
    agent.step(agent.say("assistant"), text("Déjà vu"), tool("read"))
    agent("POST", "/compact", {"summary": "So far"})
    backspool("-t", "c", "export", "-o", "native.jsonl")
    return json.loads((backspool.home / "native.jsonl").read_text())


def test_every_import_format_reads_the_same_however_it_was_saved(backspool, agent):
    for sample in (CHATGPT, CLAUDE, OPENAI, native(backspool, agent)):
        line = json.dumps(sample, ensure_ascii=False)
        spread = json.dumps([sample], indent=2, ensure_ascii=False)
        variants = [
            ("a.jsonl", line.encode()),
            ("a.JSONL", f"\ufeff\r\n{line}\r\n\r\n".encode()),
            ("a.json", spread.replace("\n", "\r\n").encode("utf-8-sig")),
            ("a.Json", spread.encode("utf-16")),
        ]
        shown = []
        for name, content in variants:
            (backspool.home / name).write_bytes(content)
            store = ["--store", backspool.home / os.urandom(4).hex(), "-t", "t"]
            backspool(*store, "import", name)
            shown.append(backspool(*store, "show", "latest", "messages"))
        assert "Déjà vu" in shown[0]
        assert shown == shown[:1] * 4


def test_mutated_chats_are_imported_or_refused_and_can_then_be_read(backspool, agent, api):
    chance = random.Random(1)
    for sample in (CHATGPT, CLAUDE, OPENAI, native(backspool, agent)):
        for round in range(ROUNDS):
            content = json.dumps(mutate(sample, chance)).encode()
            content = mutate_bytes(content, chance) if round % 4 == 0 else content
            user = {"user_id": os.urandom(4).hex()}
            reply = api.post("/v1/import", params=user, content=content)
            assert reply.status_code == 200, content
            for name in reply.json()["imported"]:
                for tab in ("write", "context"):
                    page = api.get("/thread", params=user | {"name": name, "tab": tab})
                    assert page.status_code == 200, content


def test_mutated_checkpoint_files_and_hook_events_never_crash(backspool, project):
    chance, moment = random.Random(2), msgpack.Timestamp(5, 100)
    row = [4, 0.5, 0.25, 0.0, 0.125, "id", 1, 20, moment, "Easy"]
    samples = {
        "a.bin": msgpack.packb([4, "Easy", 1, [b"one"], b"one", [row], moment, moment, "1", {}]),
        "a.safetensors": safetensors({"w": np.ones((2, 2), "float32")}, {"step": "1"}),
    }
    event = {"session_id": "s", "cwd": str(project.root), "tool_name": "TodoWrite", "prompt": "Go"}
    event |= {"tool_input": {"todos": [{"content": "a", "status": "pending"}], "file_path": "f"}}
    for round in range(ROUNDS):
        for name, content in samples.items():
            (backspool.home / name).write_bytes(mutate_bytes(content, chance))
            imported = ["-t", f"{name}{round}", "import", backspool.home / name]
            assert backspool.run(*imported, status=None, prefix=UNDER_A_CAP).returncode in (0, 1)
        kind = {"hook_event_name": chance.choice(["UserPromptSubmit", "PreToolUse", "PostToolUse"])}
        client = chance.choice(["claude", "codex", "gemini"])
        backspool("hook", client, input=json.dumps(mutate(event | kind, chance)))
        assert "panicked" not in str(backspool.json("status")["last_hook_error"])
    backspool("verify")


def test_mutated_graph_values_read_as_the_stock_serialiser_reads_them(backspool):
    class Raw(JsonPlusSerializer):
        def dumps_typed(self, value):
            return ("msgpack", value) if type(value) is bytes else super().dumps_typed(value)

    def outcome(read):
        try:
            return repr(read())
        except Exception:
            return "refused"

    chance, stock = random.Random(3), JsonPlusSerializer(allowed_msgpack_modules=None)
    message = AIMessage("Hi", tool_calls=[{"name": "f", "args": {"a": [1.5]}, "id": "1"}])
    store = bs.open(backspool.store)
    writer, reader = BackspoolSaver(store, serde=Raw()), BackspoolSaver(store, serde=stock)
    for _ in range(5 * ROUNDS):
        packed = mutate_bytes(stock.dumps_typed(message)[1], chance)
        saved = empty_checkpoint() | {"channel_values": {"a": packed}, "channel_versions": {"a": 1}}
        config = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
        config = writer.put(config, saved, {}, {"a": 1})
        ours = outcome(lambda config=config: reader.get(config)["channel_values"]["a"])
        theirs = outcome(lambda packed=packed: stock.loads_typed(("msgpack", packed)))
        # It gives None if only the name of the method that builds a message is broken.
        assert ours == theirs or theirs == "None", packed
    backspool("-t", "t", "log")


@pytest.mark.parametrize("filling", [b"[", b'{"role":"user"},'])
def test_a_zip_bomb_is_refused_under_a_memory_cap(backspool, filling):
    with (
        zipfile.ZipFile(
            backspool.home / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as bomb,
        bomb.open("conversations.json", "w", force_zip64=True) as entry,
    ):
        entry.write(b"[")
        for _ in range(1200):
            entry.write(filling * (1_000_000 // len(filling)))
    refusal = backspool.fails("import", "bomb.zip", prefix=UNDER_A_CAP, timeout=60)
    assert "100 times its size" in refusal


@pytest.mark.parametrize(("filling", "count"), [(b"{},", 6_000_000), (b" ", 270_000_000)])
def test_an_oversized_conversation_is_refused_under_a_memory_cap(backspool, filling, count):
    (backspool.home / "large.jsonl").write_bytes(b'{"messages": [' + filling * count + b"{}]}")
    assert "over" in backspool.fails("import", "large.jsonl", prefix=UNDER_A_CAP)
    (backspool.home / "large.jsonl").unlink()


def test_deep_nesting_is_refused_everywhere(backspool, api):
    deep = "[" * 100_000 + "]" * 100_000
    message = f'{{"role": "user", "content": {deep}}}'
    assert api.post("/v1/threads/c/messages", content=message).status_code == 422
    assert api.post("/checkpoint", content=f'{{"a": {deep}}}').status_code == 422
    assert api.post("/v1/import", content=message).json()["imported"] == []
    (backspool.home / "deep.bin").write_bytes(b"\x9a" + b"\x91" * 1_000_000)
    backspool.fails("import", "deep.bin", prefix=UNDER_A_CAP)
    Agent(api).say("assistant", "> - " * 40_000 + "[" * 40_000)
    assert api.get("/thread?name=c").status_code == 200


def test_schemathesis_finds_no_server_error(backspool, tmp_path):
    server = backspool.serve()
    save(server.owner(), said("Hello"), "Text", name="0")
    create(server.owner(), "Text", name="0")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += ["-H", f"Authorization: Bearer {backspool('token').strip()}", "--seed", "1"]
    command += ["--checks", "not_a_server_error", "--phases", "coverage,fuzzing"]
    command += ["--max-examples", str(ROUNDS // 6), "--exclude-path-regex", "events$"]
    done = subprocess.run(command, cwd=tmp_path, env=backspool.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
