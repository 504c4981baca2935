"""The chat, and a model that answers in it."""

import time

from browsing import answer, check_access, follow, press
from helpers import Agent, ok, said, save, text, tool
from playwright.sync_api import expect


def ask(page, words):
    page.get_by_label("Message", exact=True).fill(words)
    press(page, "Send")


def ended(agent):
    while (last := agent("GET", "/messages")["items"][-1])["status"] == "active":
        time.sleep(0.05)
    return last


def test_a_reply_streams_in_goes_into_the_document_and_can_be_branched_from(workbench, model):
    bench = workbench(*model.options)
    Agent(bench.api)("PUT", "/document", {"content": "# Tea"})
    page, watcher = bench.open("c"), bench.open("c")
    ask(page, "Write about tea")
    model.say("Tea is ")
    for tab in (page, watcher):
        expect(tab.locator("[data-streaming]")).to_contain_text("Tea is")
    page.bring_to_front()
    model.say("**hot**.", model.END)
    expect(page.locator(".step strong")).to_have_text("hot")
    expect(page.locator(".step")).to_contain_text("tiny · 42 tokens")
    assert model.requests[0]["path"] == "/v1/chat/completions"
    assert [one["content"][-5:] for one in model.requests[0]["messages"]] == ["# Tea", "t tea"]
    press(page, "Add to document")
    expect(watcher.get_by_label("Document", exact=True)).to_have_value("# Tea\n\nTea is **hot**.")

    model.say("Coffee is bitter.", model.END)
    press(page, "Edit")
    answer(page, "Branch", content="Write about coffee")
    expect(page.locator(".message .prose")).to_have_text(
        ["Write about coffee", "Coffee is bitter."]
    )
    assert len(model.requests[1]["messages"]) == 2
    Agent(bench.api)("PUT", "/document", {"content": "Written since"})
    press(page, "Undo")
    expect(page.locator("#undo")).to_be_visible()
    expect(page.get_by_label("Document", exact=True)).to_have_value("Written since")
    expect(page.locator(".message .prose")).to_have_text(["Write about tea", "Tea is hot."])

    model.say("They spoke of tea.", model.END)
    press(page, "Compact")
    answer(page, "Compact")
    page.locator("#compaction summary").click()
    follow(page, "What the model was given")
    expect(page.locator("#stage")).to_contain_text("They spoke of tea.")
    expect(page.locator("#stage")).not_to_contain_text("Tea is hot")
    check_access(page)


def test_a_failed_or_stopped_reply_leaves_a_usable_conversation(workbench, model, backspool):
    backspool.env["BACKSPOOL_MODEL_KEY"] = "sesame"
    bench = workbench(*model.options)
    agent = Agent(bench.api)
    agent.todos("Answer")
    page = bench.open("c")
    model.say(401)
    ask(page, "One")
    expect(page.locator(".message .warning")).to_contain_text("401 Unauthorized. Not with Bearer …")
    model.say("Half a", None)
    press(page, "Try again")
    expect(page.locator(".message").last).to_contain_text("Half a")
    expect(page.locator(".message").last).to_contain_text("broke off")

    model.say("On and on")
    ask(page, "Two")
    expect(page.locator("[data-streaming]")).to_contain_text("On and on")
    assert bench.api.post("/v1/threads/c/reply").status_code == 409
    press(page, "Stop")
    expect(page.locator(".message").last).to_contain_text("stopped")
    model.say(None, "Whole.", model.END)
    ask(page, "Three")
    expect(page.locator(".message").last).to_contain_text("42 tokens")
    asked = [one["role"] for one in model.requests[-1]["messages"]]
    assert asked == ["user", "assistant", "user", "assistant", "user"]
    assert model.requests[-1]["key"] == "Bearer sesame"
    assert "sesame" not in backspool("-t", "c", "show")


def test_a_reply_that_nobody_is_writing_blocks_nothing(workbench, model):
    bench = workbench(*model.options)
    agent = Agent(bench.api)
    agent.step(agent.say("assistant"), text("Cut off"), status="active", model="tiny")
    page = bench.open("c")
    model.say("Yes.", model.END)
    ask(page, "Still\n  there? a*b*c")
    expect(page.locator(".message .prose").last).to_have_text("Yes.")
    assert page.locator(".asked .prose").inner_text() == "Still\n  there? a*b*c"
    expect(page.locator("[data-streaming]")).to_have_count(0)


def test_a_server_that_stops_ends_its_replies(backspool, model):
    server = backspool.serve(*model.options)
    agent = Agent(server.owner())
    agent.say("user", "Hello")
    model.say("So far")
    agent("POST", "/reply")
    while "So far" not in backspool("-t", "c", "show"):
        time.sleep(0.05)
    assert server.stop() == 0
    assert backspool.json("-t", "c", "show")["messages"][-1]["status"] == "abort"


def test_a_summary_is_stored_only_if_it_is_whole_and_of_the_whole(backspool, model, agent):
    agent.say("user", "Hello")
    assert "--model-url" in agent.api.post("/v1/threads/c/compact").json()["detail"]
    api = backspool.serve(*model.options).owner()
    model.say("Half", None)
    assert api.post("/v1/threads/c/compact").status_code == 502
    assert agent("GET", "/context")["messages"] == said("Hello")
    model.say("Whole", model.END)
    assert ok(api.post("/v1/threads/c/compact"))["summary"] == "Whole"


def test_an_endpoint_that_is_not_there_is_named_as_the_cause(backspool, model):
    model.shutdown()
    model.server_close()
    agent = Agent(backspool.serve(*model.options).owner())
    agent.say("user", "Hello")
    agent("POST", "/reply")
    assert "refused" in ended(agent)["steps"][0]["metadata"]["error"]


def test_branching_takes_back_the_steps_and_the_compaction_that_came_later(agent):
    for words in ("One", "Two"):
        agent.say("user", words)
        agent.step(agent.say("assistant"), text(f"Re: {words}"))
    agent("POST", "/compact", {"summary": "Both", "keep_last": 3})
    agent("POST", "/branch", {"index": 2, "content": "Three"})
    assert agent("GET", "/context")["messages"] == said("One", "Re: One", "Three")
    assert (
        agent.api.post("/v1/threads/c/branch", json={"index": 3, "content": ""}).status_code == 404
    )


def test_steps_unfold_and_todos_are_as_they_were(workbench):
    bench = workbench()
    agent = Agent(bench.api)
    agent.todos("Read")
    message = agent.say("assistant")
    for number in range(5):
        agent.step(message, tool(f"read{number}", result=f"Page {number}"))
    then = agent("GET", "/checkpoints")["items"][0]["id"]
    page = bench.open("c")
    page.get_by_text("4 earlier steps").click()
    page.locator("summary", has_text="read2").click()
    agent.todos("Write")
    expect(page.locator("#todos li")).to_have_text("pending: Write")
    expect(page.get_by_text("Page 2", exact=True)).to_be_visible()
    check_access(page)
    expect(bench.open("c", at=then).locator("#todos li")).to_have_text("pending: Read")


def test_a_long_chat_is_paged(workbench):
    bench = workbench()
    save(bench.api, said(*(f"Number {number}." for number in range(120))))
    agent = Agent(bench.api)
    agent.say("assistant", steps=[{"status": "completed"}] * 100)
    page = bench.open("c")
    follow(page, "Show all 100 steps")
    expect(page.locator(".step")).to_have_count(100)
    expect(page.get_by_text("Number 119.")).to_be_in_viewport()
    follow(page, "71 earlier messages")
    follow(page, "21 earlier messages")
    expect(page.locator(".message")).to_have_count(21)
