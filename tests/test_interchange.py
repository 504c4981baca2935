import json
import zipfile

import pytest
from helpers import Agent, said, save, text, tool


def node(parent, role, words, time, recipient="all", kind="text", **metadata):
    content = {"content_type": kind} | ({"parts": words} if kind == "text" else {"text": words})
    message = {"author": {"role": role}, "content": content, "create_time": time}
    return {"parent": parent, "message": message | {"recipient": recipient, "metadata": metadata}}


CHATGPT = {
    "id": "one",
    "title": "Café talk",
    "current_node": "answer",
    "mapping": {
        "root": {"parent": None, "message": None, "children": ["hidden", "dangling"]},
        "hidden": node("root", "system", ["x"], None, is_visually_hidden_from_conversation=True),
        "ask": node("hidden", "user", [{"asset_pointer": "file"}, "Why é?"], 1.5),
        "call": node("ask", "assistant", "print(1)", 2, "python", "code"),
        "output": node("call", "tool", "1", 3, kind="execution_output"),
        "answer": node("output", "assistant", ["Because."], 4),
        "retry": node("ask", "assistant", ["Abandoned."], 5),
    },
}
ROOT = "00000000-0000-4000-8000-000000000000"
BLOCKS = [
    {"type": "thinking", "thinking": "Hm"},
    {"type": "tool_use", "name": "search", "input": {"q": 1}},
    {"type": "tool_result", "content": [{"type": "text", "text": "Found"}]},
    {"type": "text", "text": "Better"},
]
CLAUDE = {
    "uuid": "two",
    "name": "Tea",
    "chat_messages": [
        {"uuid": "a", "parent_message_uuid": ROOT, "sender": "human", "text": "Tea?"},
        {"uuid": "b", "parent_message_uuid": "a", "sender": "assistant", "text": "Abandoned."},
        {"uuid": "c", "parent_message_uuid": "a", "sender": "assistant", "content": BLOCKS},
    ],
}


def write(backspool, name, content):
    (backspool.home / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize(
    ("conversation", "visible"),
    [
        (CHATGPT, ["Why é?", None, "1", "Because."]),
        (CLAUDE, ["Tea?", None, "Found", "Better"]),
    ],
)
def test_an_export_keeps_its_branches_and_imports_only_once(backspool, api, conversation, visible):
    with zipfile.ZipFile(backspool.home / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("user.json", "{}")
        archive.writestr("data/conversations-000.json", json.dumps([conversation]))
    [name] = backspool.json("import", "export.zip")["imported"]
    assert [one["content"] for one in Agent(api, name)("GET", "/context")["messages"]] == visible
    main, branch, fork = history = backspool.json("-t", name, "log", "--all")
    assert (main["parent"], branch["parent"], main["active"]) == (fork["id"], fork["id"], True)
    assert "assistant: Abandoned." in backspool("-t", name, "show", branch["id"])
    assert backspool.json("import", "export.zip")["unchanged"] == 1
    assert backspool.json("-t", name, "log", "--all") == history


def test_a_later_export_adds_what_is_new_and_overwrites_no_work(backspool, api):
    def import_with(*replies):
        later = json.loads(json.dumps(CHATGPT)) | {"title": f"Renamed {len(replies)}"}
        for reply in replies:
            later["mapping"][reply] = node(later["current_node"], "user", [reply], 9)
            later["current_node"] = reply
        return backspool.json("import", write(backspool, "c.json", json.dumps([later])))["imported"]

    [name] = import_with()
    assert import_with("More") == [name]
    Agent(api, name).say("user", "Said here")
    import_with("More", "Said there")
    assert backspool("-t", name, "show", "messages").endswith("user: More\nuser: Said here\n")
    assert "Said there" in backspool("-t", name, "show", "v4")


MESSAGES = said("Café?", "Oui")
LINES = [json.dumps(message, ensure_ascii=False) for message in MESSAGES]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps(MESSAGES, indent=2)),
        ("a.json", json.dumps({"messages": MESSAGES}, indent=2).encode("utf-16")),
        ("a.JSONL", "\ufeff" + "\r\n\r\n".join(LINES)),
        ("a.txt", "\n".join(LINES)),
        ("a.jsonl", json.dumps({"messages": MESSAGES}) + "\n"),
        ("a.jsonl", json.dumps(MESSAGES)),
    ],
    ids=range(6),
)
def test_messages_import_however_they_were_saved(backspool, name, content):
    backspool("-t", "c", "import", write(backspool, name, content))
    assert backspool("-t", "c", "show", "messages") == "user: Café?\nassistant: Oui\n"


def test_what_cannot_be_read_is_named_and_the_rest_is_kept(backspool):
    loop = {"title": "Loop", "mapping": {"a": node("a", "user", ["x"], 1)}}
    entries = [{"title": "Bare", "create_time": 1}, CHATGPT, loop, 7, CLAUDE]
    write(backspool, "cut.json", json.dumps([*entries, CLAUDE])[:-20])
    write(backspool, "lines.jsonl", f'{{"broken\n{json.dumps({"messages": MESSAGES})}\n')
    errors = backspool.fails("import", "missing.json", "cut.json", "lines.jsonl")
    for name in ("missing.json", "entry 1 (Bare)", "(Loop)", "entry 4", "from entry 6", "line 1"):
        assert name in errors
    assert len(backspool.json("threads")) == 3


def test_json_lines_import_again_unchanged(backspool, agent, api, tmp_path):
    save(api, [{"role": "user", "content": "Hi", "steps": "mine", "n": 10**30}], "Text")
    message = agent.say("assistant")
    for todo in ("a", "b"):
        agent.todos(todo)
        agent.step(message, tool("Write", input={"path": todo}, result="```"), text("Done"))
    agent("POST", "/compact", {"summary": "So far", "keep_last": 1})
    api.post("/checkpoint?thread=c", content='{"x": [\n1], "recentDecisions": [1, 2]}')
    agent.todos("c")
    exported = backspool("-t", "c", "export", "--format", "jsonl")
    write(backspool, "c.jsonl", exported)

    assert backspool.json("import", "c.jsonl")["unchanged"] == 1
    backspool("import", "c.jsonl", "--user", "other")
    assert backspool("--user", "other", "-t", "c", "export", "--json") == exported
    assert agent("GET", "/context?user_id=other") == agent("GET", "/context")
    assert agent("GET", "?user_id=other")["messages"] == agent("GET")["messages"]

    backspool("-t", "c", "export", "-o", tmp_path / "c.md")
    markdown = (tmp_path / "c.md").read_text()
    for words in ("## User\n\nHi\n", "````\n```\n````", "So far", "- [ ] c", "## Document\n\nText"):
        assert words in markdown
    assert "exists" in backspool.fails("-t", "c", "export", "-o", tmp_path / "c.md")


def test_search_finds_words_however_their_json_spells_them(backspool, agent, api):
    body = json.dumps({"role": "user", "content": 'Le café says "a/b"\non two lines'})
    api.post("/v1/threads/c/messages", content=body.replace("/", "\\/"))
    agent.step(agent.say("assistant"), tool("run", result={"out": ["Café closed"]}))
    Agent(api, "other")("PUT", "/document", {"content": "first\nno café here"})

    def found(*words):
        return [hit["slot"] for hit in backspool.json("search", *words)]

    assert found("-t", "c", "café") == ["messages", "steps"]
    assert found("--all-threads", "é") == ["messages", "steps", "document"]
    assert found("-t", "c", "Café") == ["steps"]
    assert found("-t", "c", "-F", '"a/b"') == found("-t", "c", r"^on (two|2)\b") == ["messages"]
    assert found("-t", "c", "assistant") == found("--all-threads", "--user", "bob", "é") == []
    assert "-F" in backspool.fails("-t", "c", "search", "(", status=2)
