import json
import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import ROOT
from helpers import context, create, load, ok, said, save


def versions(api, name="c"):
    listed = ok(api.get(f"/v1/checkpoints/list/{name}"))
    return [(version["version_number"], version["is_active"]) for version in listed]


def test_the_example_plays_its_timeline(backspool):
    command = [sys.executable, ROOT / "examples/timeline.py", backspool.serve().url]
    output = subprocess.check_output(command, env=backspool.env, text=True)
    assert "Restored version 1: 2 messages, 'Steep green tea for two minutes.'" in output
    assert "Undid the restore: 6 messages" in output
    assert "v2 Green and black (active)" in output
    assert "two minutes{+, and black tea for four+}." in output


def test_an_unknown_conversation_is_empty(api):
    loaded = load(api)
    assert not any(loaded.values())
    assert loaded["messages"] == []
    assert versions(api) == []


def test_messages_come_back_as_they_were_sent(api):
    message = (
        '{"z":1,"a":123456789012345678901234567890,"t":1703437625.1230,"s":"\\ud83d \\u0000 é"}'
    )
    body = f'{{"conversation_id":"c","user_id":"local","messages":[{message}],"chat_messages":[]}}'
    assert ok(api.post("/v1/context/save", content="\ufeff" + body))["message_count"] == 1
    assert message in api.get("/v1/context/load/c").text


def test_a_save_changes_only_what_it_names_and_repeats_add_nothing(api, backspool):
    save(api, said("a"), "document")
    for _ in range(3):
        save(api, said("a", "b"))
    assert load(api)["current_blog_content"] == "document"
    assert len(backspool.json("-t", "c", "log")) == 2
    save(api, said("a", "b"), "")
    assert load(api)["current_blog_content"] == ""


def test_a_version_leaves_the_live_context_alone(api):
    save(api, said("a"), "live")
    details = {"description": "Why", "tone": "formal", "length": "short", "image_url": "x.png"}
    version = create(api, "saved", **details)
    assert version.items() >= (details | {"content": "saved", "is_active": True}).items()
    assert str(uuid.UUID(version["id"])) == version["id"]
    assert load(api)["current_blog_content"] == "live"
    full = ok(api.get(f"/v1/checkpoints/{version['id']}"))
    assert full.items() >= version.items()
    assert full["context_snapshot"]["messages"] == full["chat_messages_snapshot"] == said("a")


@pytest.mark.parametrize(
    ("snapshot", "messages", "chat"),
    [
        (
            {"x": [1], "chatContext": said("c"), "messages": said("m"), "current_blog": "é"},
            "m",
            "c",
        ),
        ({"chatContext": said("c"), "current_blog": "other"}, "c", "c"),
        ({"messages": said("m")}, "m", "m"),
        ({"messages": None, "chatContext": "text", "nested": {"messages": []}}, "live", "live"),
        ({}, "live", "live"),
    ],
)
def test_a_snapshot_is_echoed_and_its_messages_are_the_versions(api, snapshot, messages, chat):
    save(api, said("live"))
    version = create(api, "é", context_snapshot=snapshot)
    restored = ok(api.post(f"/v1/checkpoints/{version['id']}/restore"))
    assert json.dumps(restored["context_snapshot"]) == json.dumps(snapshot)
    assert load(api)["messages"] == restored["all_messages"] == said(messages)
    assert load(api)["chat_messages"] == restored["chat_messages"] == said(chat)


def test_undo_brings_back_the_unsaved_work_and_the_active_version(api):
    save(api, said("a"))
    first, _ = create(api, "one"), create(api, "two")
    save(api, said("a", "unsaved"), "three")
    for _ in range(2):
        headers = {"content-type": "application/json"}
        ok(api.post(f"/v1/checkpoints/{first['id']}/restore", headers=headers))
    assert (load(api)["current_blog_content"], versions(api)) == ("one", [(2, False), (1, True)])
    ok(api.post("/v1/threads/c/undo"))
    assert (load(api)["messages"], versions(api)) == (said("a", "unsaved"), [(2, True), (1, False)])


def test_another_conversation_receives_a_copy(api):
    save(api, said("a"))
    first, _ = create(api, "one"), create(api, "two")
    ok(api.post(f"/v1/checkpoints/{first['id']}/restore?conversation_id=copy"))
    assert load(api, "copy")["current_blog_content"] == "one"
    assert (versions(api), versions(api, "copy")) == ([(2, True), (1, False)], [])
    ok(api.post("/v1/threads/copy/undo"))
    assert load(api, "copy")["messages"] == []


def test_version_numbers_never_repeat(backspool):
    apis = [backspool.serve().owner() for _ in range(2)]
    with ThreadPoolExecutor(12) as pool:
        made = list(pool.map(lambda n: create(apis[n % 2], str(n)), range(40)))
    assert sorted(version["version_number"] for version in made) == list(range(1, 41))
    last = max(made, key=lambda version: version["version_number"])
    ok(apis[0].delete(f"/v1/checkpoints/{last['id']}"))
    assert versions(apis[1]) == [(number, False) for number in range(39, 0, -1)]
    assert create(apis[1], "again")["version_number"] == 41


def test_what_a_stale_tab_overwrites_is_in_the_history(api, backspool):
    save(api, said("a", "b", "newer"))
    save(api, said("a", "stale"))
    overwritten = backspool.json("-t", "c", "log", "--all")[1]["id"]
    assert backspool.json("-t", "c", "show", overwritten, "messages") == said("a", "b", "newer")


def test_only_versions_are_found_by_id(api):
    save(api, said("a"))
    head = load(api)["context"]["checkpoint_id"]
    for name in (head, uuid.uuid4(), "nonsense"):
        path = f"/v1/checkpoints/{name}"
        for reply in (api.get(path), api.delete(path), api.post(f"{path}/restore")):
            assert (reply.status_code, reply.json()) == (404, {"detail": "Checkpoint not found"})


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "EOF"),
        ('{"conversation_id": "c"}', "user_id"),
        (json.dumps(context(["text"])), "object"),
        (json.dumps(context([], name="")), "empty"),
        (json.dumps(context([{"a": "@"}])).replace('"@"', "[" * 10**5 + "]" * 10**5), "nests"),
    ],
    ids=["truncated", "incomplete", "no object", "no name", "deep"],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, cause):
    reply = api.post("/v1/context/save", content=body)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
    assert ok(api.get("/v1/threads"))["items"] == []


def test_a_damaged_version_is_marked_and_hides_no_other(api, backspool):
    create(api, os.urandom(500_000).hex())
    next((backspool.store / "packs").iterdir()).unlink()
    sound = create(api, "Sound")
    listed = ok(api.get("/v1/checkpoints/list/c"))
    assert (listed[0], listed[1]["content"], listed[1]["damaged"]) == (sound, None, True)
