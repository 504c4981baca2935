import json
import random
import time
from contextlib import contextmanager
from itertools import islice

from helpers import Agent, said, save, text, tool


@contextmanager
def listening(api, last_id=None):
    """Yields the events as (id, data)."""
    headers = {"last-event-id": last_id} if last_id else {}
    with api.stream("GET", "/v1/threads/c/events", headers=headers, timeout=20) as response:
        assert response.status_code == 200

        def events():
            fields = {}
            for line in response.iter_lines():
                if line:
                    name, _, value = line.partition(": ")
                    fields[name] = value
                elif "data" in fields:
                    data = json.loads(fields.pop("data"))
                    assert data["type"] == fields["event"]
                    yield fields["id"], data

        yield events()


def until(events, last_type):
    seen = []
    for event in events:
        seen.append(event)
        if event[1]["type"] == last_type:
            return seen
    raise AssertionError("the stream ended")


def types(events):
    return " ".join(data["type"] for _, data in events)


def test_everything_that_happens_is_an_event_whichever_process_does_it(backspool, agent, api):
    with listening(backspool.serve().owner()) as events:
        agent.say("user", "Go")
        agent.todos("Plan")
        message = agent.say("assistant")
        step = agent.step(message, tool("a"), tool("b"), status="active", metadata={"cpu": 1})
        outcomes = [{"toolId": "call-a", "result": 1}, {"toolId": "call-b", "error": "No"}]
        agent("PATCH", step, {"append": [*outcomes, {"type": "reasoning", "content": "So"}]})
        agent("PATCH", step, {"parts": [text("Rewritten")]})
        agent("PATCH", step, {"status": "completed", "finishReason": "stop"})
        agent.step(message, status="error")
        agent("PATCH", message, {"status": "abort"})
        agent("POST", "/compact", {"summary": "So far"})
        agent("PUT", "/document", {"content": "Text"})
        api.post("/checkpoint?thread=c", json={"currentTopic": "Tea"})
        backspool("-t", "c", "save")
        save(api, said("Another start"))
        backspool("-t", "c", "restore", "v1")
        backspool("-t", "c", "undo")
        seen = until(events, "undone")
    assert types(seen) == (
        "user-message-created todos-updated assistant-message-created step-start tool-call "
        "tool-call tool-result tool-error reasoning-delta step-updated step-complete complete "
        "step-start step-complete error message-updated abort session-compacted document-updated "
        "notes-updated version-saved messages-replaced restored undone"
    )
    start = seen[3][1]
    assert (start["metadata"], start["todoSnapshot"][0]["content"]) == ({"cpu": 1}, "Plan")
    for place in range(len(seen) - 1):
        with listening(api, seen[place][0]) as events:
            assert until(events, "undone") == seen[place + 1 :]


def test_a_turn_is_complete_once_whether_its_step_or_its_message_says_so_first(agent, api):
    ended = {"status": "completed", "finishReason": "stop"}
    with listening(api) as events:
        for order in (list, reversed):
            message = agent.say("assistant")
            step = agent.step(message, status="active", model="m", provider="p", startTime=5)
            for path in order([step, message]):
                agent("PATCH", path, ended)
        agent.todos("The end")
        seen = until(events, "todos-updated")
    assert types(seen) == (
        "assistant-message-created step-start step-complete complete message-updated "
        "assistant-message-created step-start message-updated complete step-complete todos-updated"
    )
    assert seen[1][1].items() >= {"model": "m", "provider": "p", "startTime": 5}.items()


def test_a_reader_that_keeps_reconnecting_gets_each_streamed_word_once(agent, api):
    steps = [agent.step(agent.say("assistant"), status="active") for _ in range(2)]
    last_id, draw = agent("GET")["checkpoint"], random.Random(1)
    sent, heard = {step: "" for step in steps}, {step: "" for step in steps}

    def hear(events):
        nonlocal last_id
        for last_id, data in events:  # noqa: B007
            heard[f"/messages/{data['messageId']}/steps/0"] += data.get("text", "")

    for number in range(60):
        for step in draw.choices(steps, k=3):
            kind, word = draw.choice(["text", "text", "reasoning"]), f"wörd{number} "
            agent.stream(step, {"type": kind, "content": word})
            sent[step] += word
        if draw.random() < 0.3:
            agent("GET")
        with listening(api, last_id) as events:
            hear(islice(events, 1))
    agent("PATCH", steps[0], {"status": "abort"})
    with listening(api, last_id) as events:
        hear(until(events, "abort"))
    assert heard == sent
    assert "".join(part["content"] for part in agent("GET", steps[1])["parts"]) == sent[steps[1]]


def test_deltas_are_relayed_one_by_one_and_stored_together(backspool):
    server = backspool.serve()
    agent = Agent(server.owner())
    step = agent.step(agent.say("assistant"), status="active")
    with listening(agent.api) as events:
        for number in range(100):
            agent.stream(step, f"{number} ")
            assert next(events)[1]["text"] == f"{number} "
        while "99" not in backspool("-t", "c", "show"):
            time.sleep(0.05)
        assert len(backspool.json("-t", "c", "log")) < 50
        agent.stream(step, "and the last")
        assert server.stop() == 0
    assert "99 and the last" in backspool("-t", "c", "show")


def test_a_gap_that_was_pruned_or_dropped_is_a_reset(agent, api, backspool):
    agent.say("user", "One")
    seen = agent("GET")["checkpoint"]
    agent.say("user", "Two")
    agent.say("user", "Three")
    backspool("-t", "c", "prune", "--keep-last", "1")
    with listening(api, seen) as events:
        assert types(islice(events, 1)) == "reset"
        agent.say("user", "Four")
        assert next(events)[1]["message"]["content"] == "Four"
        agent("DELETE")
        assert types(islice(events, 1)) == "reset"


def test_a_reader_that_does_not_read_holds_nobody_up(agent, api):
    with listening(api) as events:
        for number in range(40):
            agent.say("user", f"{number} " * 300_000)
        assert len(list(islice(events, 40))) == 40


def test_a_revoked_token_ends_its_stream(backspool):
    server = backspool.serve()
    with listening(server.user("local")) as events:
        backspool("token", "revoke", "local")
        Agent(server.owner()).say("user", "Private")
        assert list(events) == []
