import json
import zipfile

import pytest
from helpers import Agent, load, ok, said, save, text, tool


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


def test_the_head_follows_the_visible_branch_and_an_older_export_leaves_it(backspool):
    def head_after(conversation):
        backspool("-t", "c", "import", write(backspool, "c.json", json.dumps([conversation])))
        return backspool("-t", "c", "show", "messages").splitlines()[-1]

    more = {"more": node("answer", "user", ["More"], 9)}
    later = CHATGPT | {"mapping": CHATGPT["mapping"] | more, "current_node": "more"}
    assert head_after(CHATGPT) == "assistant: Because."
    assert head_after(CHATGPT | {"current_node": "retry"}) == "assistant: Abandoned."
    assert head_after(later) == head_after(CHATGPT) == "user: More"
    assert head_after(later | {"current_node": "ask"}) == "user: Why é?"


def test_an_import_into_a_thread_with_other_work_says_that_the_head_stayed(backspool, agent):
    agent.say("user", "Mine")
    done = backspool.run("-t", "c", "import", write(backspool, "c.json", json.dumps([CLAUDE])))
    assert "head stayed and the import is v2" in done.stderr
    assert "Better" in backspool("-t", "c", "show", "v2")


@pytest.mark.parametrize("as_lines", [True, False])
def test_a_file_that_has_grown_adds_to_its_thread(backspool, as_lines):
    def imported(name, *texts):
        lines = said(*texts) if as_lines else [{"messages": said(*texts)}]
        content = "\n".join(map(json.dumps, lines))
        return backspool.json("import", write(backspool, name, content))["imported"]

    [name] = imported("a.jsonl", "One")
    assert imported("a.jsonl", "One", "Two") == imported("a.jsonl", "One", "Two", "3") == [name]
    assert imported("a.jsonl", "One", "Two", "3") == []
    assert backspool("-t", name, "show", "messages").endswith("user: 3\n")
    assert imported("b.jsonl", "One", "Other") != [name]


def test_a_request_keeps_its_system_prompt_and_tools(backspool, agent):
    request = {"system": "Be brief", "tools": [{"name": "look"}], "messages": said("Hi")}
    backspool("-t", "c", "import", write(backspool, "a.json", json.dumps(request)))
    assert agent("GET", "/context?format=anthropic")["system"] == "Be brief"
    assert agent("GET")["messages"][0]["tools"] == request["tools"]


def test_the_text_of_an_attachment_reaches_the_model_and_the_markdown(backspool, agent):
    attachments = [{"file_name": "a.txt", "extracted_content": "Pasted"}]
    chat = {"chat_messages": [{"sender": "human", "text": "See", "attachments": attachments}]}
    backspool("-t", "c", "import", write(backspool, "a.json", json.dumps([chat])))
    assert agent("GET", "/context")["messages"][0]["content"] == "See\n\n[The file a.txt:]\nPasted"
    assert "**File** a.txt\n\n```\nPasted\n```" in backspool("-t", "c", "export")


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
        ("a.jsonl", json.dumps(MESSAGES, indent=2)),
        ("a.jsonl", json.dumps({"messages": MESSAGES}, indent=2)),
        ("a.jsonl", "[" + ",\n".join(LINES) + "]\n"),
    ],
    ids=range(9),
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
    assert "the rest was kept" in errors
    assert "the rest was kept" not in backspool.fails("import", "missing.json")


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


def saved_without_ids(agent, api):
    body = {"conversation_id": "c", "user_id": "local", "chat_messages": []}
    ok(api.post("/v1/context/save", content=json.dumps(body | {"messages": MESSAGES}, indent=1)))
    agent("POST", "/compact", {"summary": "So far", "keep_last": 1})


def interleaved(agent, api):
    agent.step(agent.say("assistant"), text("Removed"))
    save(api, [])
    first, second = agent.say("assistant"), agent.say("assistant")
    agent.step(second, tool("slow"))
    for message in (second, first, second, first):
        agent.step(message, text(f"Early {message}"))
    agent("POST", "/compact", {"summary": "Before"})
    agent("POST", "/compact", {"summary": "So far"})
    agent.step(first, text("One"))
    agent.say("tool", "Two", tool_call_id="call-slow")
    agent.step(second, text("Three"))


def saved_back(agent, api):
    interleaved(agent, api)
    save(api, [*load(api)["messages"], *MESSAGES])


@pytest.mark.parametrize("build", [saved_without_ids, interleaved, saved_back])
def test_a_compaction_survives_json_lines(backspool, agent, api, build):
    build(agent, api)
    exported = backspool("-t", "c", "export", "--json")
    write(backspool, "c.jsonl", exported)
    backspool("--user", "other", "import", "c.jsonl")
    assert "So far" in str(agent("GET", "/context"))
    assert agent("GET", "/context?user_id=other") == agent("GET", "/context")
    assert backspool("--user", "other", "-t", "c", "export", "--json") == exported
    assert backspool.json("--user", "other", "import", "c.jsonl")["unchanged"] == 1


def test_search_finds_what_tools_said_older_summaries_and_other_branches(backspool, agent):
    def found(pattern):
        return [
            (hit["slot"], hit["version"]) for hit in backspool.json("-t", "c", "search", pattern)
        ]

    backspool("-t", "c", "import", write(backspool, "c.json", json.dumps([CLAUDE])))
    call = tool("get", input={"id": "ticket"}, result={"status": "refused", "code": 40404})
    agent.step(agent.say("assistant"), call, duration=50505)
    agent.say("tool", {"type": "teapot"})
    for summary in ("Older", "Newer"):
        agent("POST", "/compact", {"summary": summary})
    assert found("ticket") == found("refused") == found("^40404$") == [("steps", None)]
    assert found("completed") == found("^50505$") == []
    assert found("older|newer") == [("summaries", None), ("compaction", None)]
    assert found("abandoned|^tea") == [("messages", 1), ("messages", None), ("messages", None)]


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
