import pytest
from helpers import Agent, load, ok, save, text, tool

EVERY_PART = [
    text("Hello") | {"status": "completed"},
    {"type": "reasoning", "content": "Hmm"},
    tool("read", input={"n": 10**30}, result=None),
    {
        "type": "file",
        "relativePath": "a.png",
        "size": 1,
        "mediaType": "image/png",
        "base64": "AA==",
    },
    {"type": "error", "error": "Oops"},
]


def contents(todos):
    return [todo["content"] for todo in todos]


def test_no_field_is_accepted_and_then_dropped(agent):
    sent = {
        "id": "s",
        "parts": EVERY_PART,
        "status": "completed",
        "metadata": {"cpu": "4%", "memory": 1.5},
        "usage": {"promptTokens": 1, "completionTokens": 2, "totalTokens": 3, "cached": 9},
        **{"provider": "p", "model": "m", "duration": 1.5, "finishReason": "stop"},
        **{"startTime": 1, "endTime": 2, "todoSnapshot": [], "unknown": [10**30]},
    }
    message = agent.say("assistant", metadata={"a": 1}, timestamp=5)
    assert agent("POST", f"{message}/steps", sent) == sent | {"stepIndex": 0}
    agent.step(message, usage={"promptTokens": 10}, finishReason="length")
    stored = agent("GET")["messages"][0]
    assert stored == agent("GET", message)
    assert stored["steps"][0] == agent("GET", f"{message}/steps/0") == sent | {"stepIndex": 0}
    usage = {"promptTokens": 11, "completionTokens": 2, "totalTokens": 13}
    derived = {"usage": usage, "status": "completed", "finishReason": "length"}
    assert stored.items() >= (derived | {"metadata": {"a": 1}, "timestamp": 5}).items()


def test_a_usage_that_a_message_was_given_outranks_the_sum_of_its_steps(agent):
    message = agent.say("assistant")
    agent.step(message, usage={"totalTokens": 3})
    patched = agent("PATCH", message, {"usage": {"totalTokens": 9}})
    assert (patched["usage"], patched) == ({"totalTokens": 9}, agent("GET", message))
    assert agent("PATCH", message, {"usage": None})["usage"]["totalTokens"] == 3


def test_each_step_keeps_the_todos_that_it_began_with(agent, backspool):
    message, steps = agent.say("assistant"), []
    for todos in ([], ["a"], ["a"], ["b", "a"]):
        agent.todos(*todos)
        steps.append(agent.step(message, status="active"))
    agent.todos("later")
    agent("PATCH", steps[1], {"status": "completed"})
    backspool("-t", "c", "prune", "--keep-last", "1")
    backspool("gc")
    snapshots = [contents(agent("GET", step)["todoSnapshot"]) for step in steps]
    assert snapshots == [[], ["a"], ["a"], ["b", "a"]]


def test_steps_of_two_messages_may_interleave_and_outlive_a_save_of_the_whole(agent, api):
    messages = [agent.say("assistant") for _ in range(2)]
    for number in range(6):
        agent.step(messages[number % 2], text(str(number)))
    save(api, [*load(api)["messages"], {"role": "user", "content": "more"}])
    assert agent("GET", f"{messages[0]}/steps/2")["parts"] == [text("4")]
    assert agent.step(messages[1]).endswith("/3")
    page = agent("GET", "/messages?limit=2")
    assert len(page["items"][0]["steps"]) == 4
    assert page["items"][1] == {"role": "user", "content": "more"}
    assert len(agent("GET", f"/messages?cursor={page['next']}")["items"][0]["steps"]) == 3


def test_a_step_left_active_by_a_crash_can_be_read_and_ended(backspool):
    server = backspool.serve()
    agent = Agent(server.owner())
    message = agent.say("assistant")
    step = agent.step(message, text("Half"), tool("run"), status="active")
    server.process.kill()
    agent = Agent(backspool.serve().owner())
    assert agent("GET", message)["status"] == "active"
    outcome = {"toolId": "call-run", "error": "Killed"}
    ended = agent("PATCH", step, {"append": [outcome], "status": "abort"})
    assert ended["parts"] == [text("Half"), tool("run", error="Killed")]
    assert ended["duration"] == ended["endTime"] - ended["startTime"]
    assert agent("GET", message)["status"] == "abort"


def test_todos_are_edited_and_moved_and_their_ids_are_never_reused(agent):
    assert [todo["id"] for todo in agent.todos("a", "b", "c")] == [1, 2, 3]
    first = agent("GET")["checkpoint"]
    edits = [
        {"id": 3, "status": "in_progress", "activeForm": "Doing c", "reorder": {"type": "top"}},
        {"content": "d", "reorder": {"type": "before", "id": 2}},
        {"id": 1, "reorder": {"type": "last"}},
        {"id": 2, "reorder": {"type": "after", "id": 3}},
    ]
    todos = agent("PATCH", "/todos", edits)
    assert (contents(todos), todos[0]["activeForm"]) == (["c", "b", "d", "a"], "Doing c")
    assert [todo["ordering"] for todo in todos] == sorted(todo["ordering"] for todo in todos)
    agent("POST", "/restore", {"ref": first})
    assert [todo["id"] for todo in agent.todos("new", "b")] == [5, 2]


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/messages", {"content": "no role"}, 422),
        ("POST", "/messages", {"role": "user", "id": "m"}, 409),
        ("POST", "/messages/other/steps", {}, 404),
        ("POST", "/messages/m/steps", {"parts": [{"type": "video"}]}, 422),
        ("POST", "/messages/m/steps", {"parts": [{"type": "text", "text": "x"}]}, 422),
        ("POST", "/messages/m/steps", {"usage": {"totalTokens": "many"}}, 422),
        ("PATCH", "/messages/m/steps/0", {"stepIndex": 4}, 422),
        ("PATCH", "/messages/m/steps/0", {"delta": "late"}, 409),
        ("PATCH", "/messages/m/steps/7", {"delta": "lost"}, 404),
        ("PUT", "/todos", [{"content": "a", "status": "soon"}], 422),
        ("PATCH", "/todos", [{"content": "a"}, {"id": 99}], 404),
        ("POST", "/compact", {"summary": " "}, 422),
    ],
)
def test_a_bad_write_changes_nothing(agent, method, path, body, status):
    agent.step(agent.say("assistant", id="m"))
    before = agent("GET")
    assert agent.api.request(method, agent.base + path, json=body).status_code == status
    assert agent("GET") == before


def test_the_commands_show_steps_and_todos(agent, backspool):
    agent.say("user", "Fix it")
    agent.todos("Look", "Mend")
    ok(agent.api.post("/v1/threads/c/versions"))
    agent.step(agent.say("assistant"), text("Looking"), tool("read", result="ok"))
    agent("PATCH", "/todos", [{"id": 1, "status": "completed"}])
    agent("PUT", "/document", {"content": "Notes"})
    shown = backspool("-t", "c", "show")
    assert "user: Fix it\nassistant:\n  step 0: Looking\n    read({}) -> ok\n" in shown
    assert "[x] #1 Look\n[ ] #2 Mend\n" in shown
    assert "message  user: Fix it\n" in backspool("-t", "c", "log", "--all")
    assert backspool("-t", "c", "diff").endswith("@ 1\n- [ ] #1 Look\n+ [x] #1 Look\n")
