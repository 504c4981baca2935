import json
import os
import random
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic.types import MessageParam
from helpers import Agent, load, ok, said, save, text, tool
from openai.types.chat import ChatCompletionMessageParam
from pydantic import TypeAdapter

SDK_TYPES = {
    "openai": TypeAdapter(list[ChatCompletionMessageParam]),
    "anthropic": TypeAdapter(list[MessageParam]),
}
CALL = {"id": "functions.x:0", "type": "function", "function": {"name": "x", "arguments": "{}"}}


def forced(value):
    """Pydantic checks an iterable only as it is consumed."""
    if isinstance(value, dict):
        return {key: forced(member) for key, member in value.items()}
    return [forced(one) for one in value] if isinstance(value, list | Iterator) else value


def context(agent, api_format="openai"):
    """The context, checked against the SDK's types and the API's rules on order."""
    messages = agent("GET", f"/context?format={api_format}")["messages"]
    assert forced(SDK_TYPES[api_format].validate_python(messages)) == messages
    waiting, ids = [], []
    for number, message in enumerate(messages):
        if api_format == "anthropic":
            assert message["role"] == ["user", "assistant"][number % 2]
            blocks = message["content"]
            assert [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting
            assert sum(block["type"] == "tool_result" for block in blocks) == len(waiting)
            assert all(block.get("text", "x").strip() for block in blocks)
            waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        elif message["role"] == "tool":
            assert message["tool_call_id"] == waiting.pop(0)
            continue
        else:
            assert not waiting
            waiting = [call["id"] for call in message.get("tool_calls", [])]
        ids += waiting
    assert not waiting
    assert len(ids) == len({one for one in ids if re.fullmatch(r"[\w-]{1,40}", one)})
    return messages


def with_todos(messages):
    return [str(message["content"]) for message in messages if "<current-todos>" in str(message)]


def test_any_conversation_gives_messages_that_both_apis_accept(agent):
    draw, reply = random.Random(1), agent.say("assistant", "I begin ")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    pdf = {"type": "file", "mediaType": "application/pdf", "base64": "AA=="}
    parts = [text("Words"), text(" "), tool("a.b", result={"n": 1}), tool("c", error="No"), pdf]
    parts += [
        tool("d", input="free text"),
        {"type": "reasoning", "content": "Hm", "signature": "s"},
    ]
    writes = [
        lambda: agent.say("user", draw.choice(["Hello", "", [image], [{"type": "new"}]])),
        lambda: agent.say("user", None, parts=[pdf, pdf | {"mediaType": "text/plain"}]),
        lambda: agent.say("system", "Be brief"),
        lambda: agent.say("assistant", None, tool_calls=[CALL]),
        lambda: agent.say("tool", "Output", tool_call_id=CALL["id"]),
        lambda: agent.say("assistant", [{"type": "tool_use", "id": "t", "name": "n", "input": {}}]),
        lambda: agent.say("user", [{"type": "tool_result", "tool_use_id": "t", "content": "Out"}]),
        lambda: agent.step(reply, *draw.choices(parts, k=3)),
        lambda: agent("POST", "/compact", {"summary": "So far", "keep_last": draw.randrange(4)}),
    ]
    agent.todos("Open")
    for _ in range(150):
        draw.choice(writes)()
        for api_format in SDK_TYPES:
            messages = context(agent, api_format)
            assert len(with_todos(messages)) == ("So far" in json.dumps(messages))


@pytest.fixture
def compacted(agent):
    agent.say("system", "Be brief")
    agent.say("user", "Early words")
    todos = [("Later", "pending"), ("Done", "completed"), ("Now", "in_progress")]
    agent("PUT", "/todos", [{"content": content, "status": status} for content, status in todos])
    agent("POST", "/versions")
    assert not with_todos(context(agent))
    agent("POST", "/compact", {"summary": "The summary"})
    return agent


def test_the_todos_are_in_the_first_user_message_after_a_compaction_and_no_other(compacted):
    compacted.say("user", "First")
    before = context(compacted)
    compacted.todos("Changed")
    compacted.say("user", "Second")
    head = compacted("GET")["checkpoint"]
    after = context(compacted)
    assert (after[:-1], compacted("GET")["checkpoint"]) == (before, head)
    block = "<current-todos>\n- [in progress] #3 Now\n- [pending] #1 Later\n</current-todos>"
    assert with_todos(after) == [f"First\n\n{block}"]
    assert after[0] == {"role": "system", "content": "Be brief"}
    assert compacted("GET", "/context?format=anthropic")["system"] == "Be brief"


def test_an_agent_that_carries_on_gets_the_todos_once(compacted):
    before = context(compacted)
    compacted.step(compacted.say("assistant"), text("Carrying on"))
    compacted.todos("Changed")
    compacted.say("user", "Later")
    after = context(compacted)
    assert after[: len(before)] == before
    assert with_todos(after) == with_todos(before) == [before[1]["content"]]


def test_the_history_stays_and_restoring_brings_the_full_context_back(compacted, backspool):
    assert "Early words" not in json.dumps(context(compacted))
    assert "Early words" in backspool("-t", "c", "search", "early")
    compacted("POST", "/restore", {"ref": "v1"})
    assert [message["content"] for message in context(compacted)] == ["Be brief", "Early words"]


def test_a_summary_does_not_apply_to_messages_that_a_client_has_replaced(compacted, api):
    save(api, said("a", "b", "c"))
    assert context(compacted) == said("a", "b", "c")


@pytest.mark.parametrize(("results_before", "keep_last"), [(2, 1), (1, 0), (0, 0)])
def test_a_call_is_never_parted_from_its_result(agent, results_before, keep_last):
    agent.say("user", "Early words")
    agent.say("assistant", None, tool_calls=[CALL | {"id": "0"}, CALL | {"id": "1"}])
    for number in range(3):
        if number == results_before:
            agent("POST", "/compact", {"summary": "So far", "keep_last": keep_last})
        if number < 2:
            agent.say("tool", f"Output {number}", tool_call_id=str(number))
    assert [message["content"] for message in context(agent)[1:]] == [None, "Output 0", "Output 1"]


def test_a_long_message_can_be_compacted_in_its_middle(agent):
    message = agent.say("assistant")
    agent.step(message, text("Early words"))
    running = agent.step(message, tool("slow"), status="active")
    agent("POST", "/compact", {"summary": "So far"})
    agent("PATCH", running, {"append": [{"toolId": "call-slow", "result": "Output"}]})
    agent.step(message, text("Late words"))
    assert [message["content"] for message in context(agent)[1:]] == [None, "Output", "Late words"]


def said_to_model(agent):
    return [message["content"] for message in context(agent)[1:]]


@pytest.mark.parametrize("compactions", [1, 2])
@pytest.mark.parametrize("made_in", ["message", "step"])
@pytest.mark.parametrize("follower", ["message", "step"])
def test_a_result_reaches_the_model_whatever_followed_its_call(
    agent, made_in, follower, compactions
):
    calls = [tool("slow"), tool("quick"), tool("dead")]
    message = agent.say("assistant", parts=calls if made_in == "message" else [])
    if made_in == "step":
        agent.step(message, *calls)
    agent.say("tool", "Early output", tool_call_id="call-quick")
    if follower == "step":
        agent.step(message, text("Early words"))
    agent.say("user" if follower == "message" else "system", "Early words")
    for _ in range(compactions):
        agent("POST", "/compact", {"summary": "So far"})
    assert said_to_model(agent) == []
    agent.say("tool", "Output", tool_call_id="call-slow")
    assert said_to_model(agent) == [None, "Output"]
    assert context(agent)[1]["tool_calls"][0]["function"]["name"] == "slow"
    agent("POST", "/compact", {"summary": "So far"})
    assert said_to_model(agent) == []


def test_a_step_that_was_cut_off_unfinished_comes_back_when_it_goes_on(agent):
    message = agent.say("assistant")
    waiting = agent.step(message, tool("slow"))
    writing = agent.step(message, text("Hel"), status="active")
    agent.step(message, text("Early words"))
    agent("POST", "/compact", {"summary": "So far"})
    assert said_to_model(agent) == []
    agent("PATCH", waiting, {"append": [{"toolId": "call-slow", "result": "Output"}]})
    agent.stream(writing, "lo")
    assert said_to_model(agent) == [None, "Output", "Hello"]


def test_late_steps_of_a_message_that_was_cut_off_stand_where_they_came(agent):
    message = agent.say("assistant")
    agent("POST", "/compact", {"summary": "So far"})
    agent.step(message, text("One"))
    agent.say("user", "Two")
    agent.step(message, text("Three"))
    assert said_to_model(agent) == ["One", "Two", "Three"]


@pytest.mark.parametrize(
    ("keep_last", "status", "kept"), [(2, "completed", 10), (12, "completed", 12), (0, "active", 1)]
)
def test_only_the_last_steps_of_a_long_message_are_kept(agent, keep_last, status, kept):
    agent.say("user", "Go")
    agent.say("assistant", steps=[{"parts": [text(str(n))], "status": status} for n in range(40)])
    agent("POST", "/compact", {"summary": "So far", "keep_last": keep_last})
    assert said_to_model(agent) == ["Go"] * bool(keep_last) + [str(n) for n in range(40 - kept, 40)]


def test_keeping_a_message_that_was_saved_whole_reads_no_earlier_step(agent, api, backspool):
    agent.step(agent.say("assistant"), text(os.urandom(500_000).hex()))
    save(api, [*load(api)["messages"], {"role": "user", "content": "Kept"}])
    agent("POST", "/compact", {"summary": "So far", "keep_last": 1})
    for pack in (backspool.store / "packs").iterdir():
        pack.unlink()
    assert said_to_model(Agent(backspool.serve().owner())) == ["Kept"]


def test_signed_thinking_goes_back_to_anthropic_as_it_came(agent):
    def thinking(words, signature):
        return {"type": "thinking", "thinking": words, "signature": signature}

    answer = {"type": "text", "text": "So"}
    blocks = [thinking("", "a"), {"type": "redacted_thinking", "data": "b"}, answer]
    blocks += [thinking(" ", "c"), answer]
    agent.say("user", "Go")
    agent.say("assistant", blocks)
    agent.say("user", "Again")
    message = agent.say("assistant")
    step = agent.step(message, status="active")
    for words, signature in (("One", "d"), ("Two", "e")):
        for letter in words:
            agent.stream(step, {"type": "reasoning", "content": letter})
        agent("PATCH", step, {"delta": {"type": "reasoning", "signature": signature}})
    agent.step(message, text("So"))
    messages = context(agent, "anthropic")
    assert messages[1]["content"] == blocks
    assert messages[3]["content"] == [thinking("One", "d"), thinking("Two", "e"), answer]
    assert said_to_model(agent) == ["So\n\nSo", "Again", "So"]


def test_a_linked_file_is_an_image_only_if_it_is_one(agent):
    files = [
        {"url": "https://example.test/1", "mediaType": "image/png"},
        {"url": "https://example.test/2.JPG?size=3"},
        {"url": "https://example.test/3", "mediaType": "application/pdf"},
        {"url": "https://example.test/4", "mediaType": "text/csv"},
        {"url": "https://example.test/5.zip"},
    ]
    document = {"type": "document", "source": {"type": "url", "url": "https://example.test/0"}}
    agent.say("user", [document], parts=[{"type": "file"} | file for file in files])
    for api_format, types in (
        ("anthropic", "document image image document text text"),
        ("openai", "text image_url image_url text text text"),
    ):
        blocks = context(agent, api_format)[0]["content"]
        assert [block["type"] for block in blocks] == types.split()
        assert all(f"example.test/{n}" in str(block) for n, block in enumerate(blocks))


def test_all_of_a_result_reaches_the_model(agent):
    source = {"type": "base64", "media_type": "image/png", "data": "AA=="}
    result = [{"type": "text", "text": "Seen", "page": 7}, {"type": "image", "source": source}]
    agent.say("user", "Look")
    agent.step(agent.say("assistant"), tool("look", result=result))
    words = {"type": "text", "text": 'Seen\n{"page":7}'}
    assert context(agent, "anthropic")[2]["content"][0]["content"] == [words, result[1]]
    *_, answer, files = context(agent)
    assert answer["content"].startswith(words["text"])
    assert files["content"][1]["image_url"]["url"] == "data:image/png;base64,AA=="


def test_the_last_four_cache_points_go_to_anthropic(agent):
    cache = {"cache_control": {"type": "ephemeral"}}
    words = {"type": "text", "text": "Words"} | cache
    agent.say("system", [words])
    agent.say("user", [words])
    agent.say("assistant", [{"type": "tool_use", "id": "t", "name": "n", "input": {}} | cache])
    agent.say("user", [{"type": "tool_result", "tool_use_id": "t", "content": "Out"} | cache])
    assert agent("GET", "/context?format=anthropic")["system"] == [words]
    assert str(context(agent, "anthropic")).count("ephemeral") == 3
    agent.say("assistant", [words])
    assert agent("GET", "/context?format=anthropic")["system"] == "Words"
    assert str(context(agent, "anthropic")).count("ephemeral") == 4


def test_changed_files_are_noted_however_the_call_was_written(api):
    def call(path):
        function = {"name": "write_file", "arguments": json.dumps({"path": path})}
        return {"role": "assistant", "tool_calls": [{"id": path, "function": function}]}

    agent = Agent(api, "default")
    save(api, [call("saved"), {"role": "tool", "tool_call_id": "saved"}], name="default")
    agent("POST", "/messages", call("failed"))
    agent.say("user", [{"type": "tool_result", "tool_use_id": "failed", "is_error": True}])
    message = agent.say("assistant", parts=[tool("Edit", input={"path": "part"}, result="")])
    agent.step(message, tool("Write", input={"path": "step"}))
    agent.say("tool", "Done", tool_call_id="call-Write")
    api.get("/pre-compact")
    assert sorted(ok(api.get("/checkpoint"))["modifiedFiles"]) == ["part", "saved", "step"]


def test_notes_merge_without_losing_one_another_and_survive_a_restart(backspool):
    servers = [backspool.serve("--guest") for _ in range(2)]
    apis = [server.client() for server in servers]
    assert ok(apis[0].get("/checkpoint")) == {}

    def update(number):
        body = {f"key{number}": number, "recentDecisions": [number], "recentMessages": [number]}
        return ok(apis[number % 2].post("/api/checkpoint", json=body))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(update, range(30))) == [{"ok": True}] * 30
    for server in servers:
        server.process.kill()
    api = backspool.serve("--guest").client()
    notes = ok(api.get("/checkpoint"))
    assert [notes[f"key{number}"] for number in range(30)] == list(range(30))
    assert notes["recentDecisions"][5:] == notes["recentMessages"]
    assert ok(api.delete("/checkpoint")) == {"ok": True}
    assert ok(api.get("/checkpoint")) == {}
    cleared = backspool.json("--user", "guest", "-t", "default", "log")[1]["id"]
    assert (
        len(backspool.json("--user", "guest", "-t", "default", "show", cleared, "decisions")) == 30
    )


def test_the_briefing_puts_what_matters_first_and_keeps_to_its_budget(api):
    agent = Agent(api, "default")
    agent.say("user", "An earlier request")
    edits = [
        tool("Edit", input={"file_path": "b.py"}, result=""),
        tool("Read", input={"path": "c"}),
    ]
    agent.step(agent.say("assistant"), *edits)
    agent.say("user", "The latest request é")
    agent.todos("An open todo")
    notes = {
        "inProgressTask": "The task",
        "recentDecisions": "A decision",
        "modifiedFiles": ["a.py"],
    }
    ok(api.post("/checkpoint", json=notes))
    assert "b.py" in api.get("/pre-compact").text
    assert ok(api.get("/checkpoint"))["modifiedFiles"] == ["a.py", "b.py"]

    order = ["The latest request é", "The task", "An open todo", "A decision", "b.py", "An earlier"]
    counts = []
    for budget in range(0, 700, 25):
        briefing = api.get("/post-compact", params={"budget": budget}).text
        assert len(briefing.encode()) <= budget
        assert "backspool -t default search" in briefing or budget < 100
        counts.append(sum(words in briefing for words in order))
    assert counts == sorted(counts)
    assert sorted(order, key=briefing.index) == order
