"""Hooks and rewinds, fed with the input that Claude Code sends."""

import json
import os
import pty
import sqlite3
import subprocess
import time
import uuid
from contextlib import contextmanager

import pytest
from conftest import BINARY


class Chat:
    def __init__(self, project):
        self.backspool, self.root, self.id = project.backspool, project.root, str(uuid.uuid4())
        self.thread = f"{self.root}:claude:{self.id}"

    def fire(self, event, prefix=(), **fields):
        payload = {"hook_event_name": event, "session_id": self.id, "cwd": str(self.root)}
        return self.backspool("hook", "claude", input=json.dumps(payload | fields), prefix=prefix)

    def prompt(self, text="Do it", **options):
        return self.fire("UserPromptSubmit", prompt=text, prompt_id=str(uuid.uuid4()), **options)

    @contextmanager
    def tool(self, name="Bash", agent_id=None, **tool_input):
        call = {"tool_name": name, "tool_input": tool_input, "tool_use_id": str(uuid.uuid4())}
        assert self.fire("PreToolUse", agent_id=agent_id, **call) == ""
        yield
        assert self.fire("PostToolUse", agent_id=agent_id, tool_response="ok", **call) == ""

    def briefing(self, **fields):
        printed = self.fire("SessionStart", source="compact", **fields)
        return printed and json.loads(printed)["hookSpecificOutput"]["additionalContext"]

    def rewind(self, *options, back=1):
        rewound = self.backspool.json(
            "-t", self.thread, "rewind", "--files-only", f"--back={back}", *options
        )
        return [[one["path"] for one in rewound[kind]] for kind in ("files", "conflicts")]


@pytest.fixture
def chat(project):
    return Chat(project)


def test_only_this_conversations_changes_are_reverted(project, chat):
    project.write({"both": "0", "before": "0", "named": "0"})
    chat.prompt()
    project.write({"between": "by hand", "before": "by hand"})
    with chat.tool():
        project.write({"both": "1", "before": "1", "new/deep/file": "1", "mixed/ours": "1"})
    with chat.tool("Edit", file_path=str(project.root / "named")):
        project.write({"named": "1", "unnamed": "by hand"})
    project.write({"both": "by hand", "mixed/theirs": "by hand"})

    reverted = ["mixed/ours", "named", "new", "new/deep", "new/deep/file"]
    assert chat.rewind("--dry-run") == [reverted, ["before", "both"]]
    assert (project.root / "named").read_text() == "1"
    assert chat.rewind() == [reverted, ["before", "both"]]
    assert project.names() == ["before", "between", "both", "mixed", "named", "unnamed"]
    assert chat.rewind("--include-conflicts") == [["before", "both"], []]
    assert (project.root / "both").read_text() == "0"
    project.backspool("undo")
    assert [(project.root / name).read_text() for name in ("both", "named")] == ["by hand", "1"]


def test_what_appears_while_another_conversation_works_is_in_doubt(project, chat):
    other = Chat(project)
    chat.prompt()
    other.prompt()
    with other.tool():
        with chat.tool():
            project.write({"whose": "?"})
        with chat.tool("Write", file_path="named"):
            project.write({"named": "ours"})
    with chat.tool():
        project.write({"later": "ours"})
    assert chat.rewind() == [["later", "named"], ["whose"]]


def test_a_step_that_never_ended_leaves_its_changes_in_doubt(project, chat):
    chat.prompt()
    chat.fire("PreToolUse", tool_name="Bash", tool_input={}, tool_use_id="interrupted")
    project.write({"half": "done"})
    assert chat.rewind() == [[], ["half"]]
    chat.prompt()
    project.write({"by-hand": "later"})
    assert chat.rewind(back=2) == [[], ["half"]]


def test_someone_elses_file_is_never_swept_away_to_make_room(project, chat):
    project.write({"was-file": "0", "folder/file": "0"})
    chat.prompt()
    with chat.tool():
        for name in ("was-file", "folder/file"):
            (project.root / name).unlink()
        (project.root / "was-file").mkdir()
    (project.root / "folder").rmdir()
    project.write({"was-file/theirs": "1", "folder": "theirs"})
    assert chat.rewind() == [[], ["folder/file", "was-file"]]


def test_an_ignored_file_that_an_edit_tool_names_is_captured(project, chat):
    project.write({".gitignore": "local/", "local/env": "secret", "local/other": "unseen"})
    (project.root / "link").symlink_to("local/env")
    chat.prompt()
    with chat.tool("Edit", file_path=str(project.root / "link")):
        project.write({"local/env": "edited"})
    with chat.tool("Write", file_path=str(project.root / "local/new")):
        project.write({"local/new": "made"})
    with chat.tool():
        (project.root / "local/env").unlink()
    assert chat.rewind() == [["local/env", "local/new"], []]
    assert (project.root / "local/env").read_text() == "secret"


def test_a_subagent_changes_files_and_nothing_else_of_its_parents(project, chat):
    chat.prompt("The real request")
    with chat.tool("TodoWrite", todos=[{"content": "Parent's todo", "status": "pending"}]):
        pass
    with chat.tool("TodoWrite", agent_id="a", todos=[{"content": "Child's", "status": "pending"}]):
        pass
    with chat.tool(agent_id="a"):
        project.write({"by-subagent": "1"})
    assert chat.briefing(agent_id="a") == ""
    briefing = chat.briefing()
    assert ["Parent's todo" in briefing, "Child's" in briefing, "by-subagent" in briefing] == [
        True,
        False,
        True,
    ]
    assert chat.rewind() == [["by-subagent"], []]


def test_a_briefing_fits_the_cap_and_recalls_only_its_own_thread(project, chat):
    Chat(project).prompt("otter of another conversation")
    chat.prompt("otter " + "😀" * 20_000)
    briefing = chat.briefing()
    assert len(briefing.encode()) <= 10_000
    recall = briefing.split("anything else: ")[1].replace("PATTERN", "otter")

    store = project.backspool.store
    script = f"mount --bind {store} {store}; mount -o remount,bind,ro {store}; {recall}"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec", script]
    found = subprocess.check_output(command, env={"PATH": project.backspool.env["PATH"]}, text=True)
    assert "😀" in found
    assert "another" not in found
    assert "another" in project.backspool("search", "otter")


def test_a_second_conversation_stores_no_second_copy(project, chat):
    project.write({"data": os.urandom(20_000_000)})
    chat.prompt()
    before = project.backspool.json("status")["size_bytes"]
    Chat(project).prompt()
    assert 20_000_000 < before <= project.backspool.json("status")["size_bytes"] < before + 100_000


def test_capture_stands_down_past_its_limit_and_a_rewind_then_leaves_files_alone(project, chat):
    for number in range(3):
        with (project.root / f"data{number}").open("w") as sparse:
            sparse.truncate(900_000_000)
    assert "2000 MB" in json.loads(chat.prompt())["systemMessage"]
    assert chat.prompt() == ""
    with chat.tool():
        project.write({"made": "1"})
    status = project.backspool.json("status")
    assert status["size_bytes"] < 1_000_000
    assert "2000 MB" in status["no_snapshot"]
    assert "left alone" in project.backspool.run("rewind", "--back=1", "--files-only").stderr
    assert "made" in project.names()


def test_a_folder_can_opt_out(project, chat):
    project.write({"../.backspool-off": ""})
    assert chat.prompt() == ""
    assert not project.backspool.store.exists()


@pytest.mark.parametrize(
    "text", ["", "[", "null", "{}", '{"hook_event_name": "New"}', '{"hook_event_name": "Stop"}']
)
def test_bad_input_is_silent(backspool, text):
    for client in ("claude", "codex", "gemini"):
        done = backspool.run("hook", client, input=text)
        assert (done.stdout, done.stderr) == ("", "")


def test_wrong_usage_of_hook_never_exits_2(backspool):
    for args in (["hook"], ["hook", "cursor"], ["--new-option", "hook", "claude"]):
        assert backspool.run(*args, status=1).stdout == ""


def test_odd_input_is_recorded(project, chat):
    chat.prompt("half \ud83d a character")
    with chat.tool("Mystery", deep=json.loads("[" * 99 + "]" * 99), new_field=1):
        pass
    status = project.backspool.json("status")
    assert status["last_hook_error"] is None
    assert "a character" in project.backspool("-t", chat.thread, "log")
    assert "Mystery" in project.backspool("-t", chat.thread, "show", "messages")


def test_a_full_disk_stops_capture_and_then_recording_but_not_the_agent(project, chat):
    store = project.backspool.store
    store.mkdir()
    for size, expected in (("5m", "nearly full"), ("4k", "could not record")):
        script = f'mount -t tmpfs -o size={size} none {store}; exec "$@"'
        printed = chat.prompt(
            prefix=["unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh"]
        )
        assert expected in json.loads(printed)["systemMessage"]


def test_a_locked_or_newer_store_holds_nobody_up(project, chat):
    chat.prompt("The request")
    catalog = sqlite3.connect(project.backspool.store / "catalog.db", isolation_level=None)
    catalog.execute("BEGIN IMMEDIATE")
    assert "The request" in chat.briefing()
    catalog.execute("ROLLBACK")
    assert "locked" in project.backspool("status")
    catalog.execute("PRAGMA user_version = 999")
    assert list(json.loads(chat.prompt())) == ["systemMessage"]
    assert chat.briefing() == ""


def test_the_picker_shows_each_prompt_with_its_files(project, chat):
    for name in ("first", "second"):
        chat.prompt(f"Make the {name} \x1b[31m")
        with chat.tool():
            project.write({f"{name}.txt": "1"})
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "cwd": project.root}
    picker = subprocess.Popen(
        [BINARY, "rewind", "--files-only"], env=project.backspool.env, **terminal
    )
    shown = b""
    while b"(first.txt)" not in shown:
        shown += os.read(ours, 4096)
    assert b"Make the second \\u{1b}[31m  (second.txt)" in shown
    time.sleep(0.1)
    os.write(ours, b"\r")
    assert picker.wait(30) == 0
    assert project.names() == ["first.txt"]


def test_the_clients_own_rewind_is_not_brought_back(project, chat, tmp_path):
    transcript = tmp_path / f"claude/projects/p/{chat.id}.jsonl"
    transcript.parent.mkdir(parents=True)
    for prompt, parent in (("kept", None), ("abandoned", "kept-reply"), ("last", "kept-reply")):
        chat.fire(
            "UserPromptSubmit", prompt=prompt, prompt_id=prompt, transcript_path=str(transcript)
        )
        with transcript.open("a") as rows:
            asked = {"type": "user", "uuid": prompt, "parentUuid": parent, "promptId": prompt}
            answered = {"type": "assistant", "uuid": f"{prompt}-reply", "parentUuid": prompt}
            rows.writelines(
                json.dumps(row | {"sessionId": chat.id}) + "\n" for row in (asked, answered)
            )
    original = transcript.read_text()
    new_id = project.backspool.json("rewind", "--back=1")["resume_id"]
    expected = "".join(original.splitlines(keepends=True)[:2]).replace(chat.id, new_id)
    assert transcript.with_stem(new_id).read_text() == expected
    assert transcript.read_text() == original


def test_an_ignored_file_that_was_moved_is_not_deleted(project, chat):
    project.write({".gitignore": ".env\ncache", ".env": "the only copy", "a/cache": "", "a/b": ""})
    chat.prompt()
    with chat.tool():
        (project.root / ".env").rename(project.root / "config")
    with chat.tool():
        (project.root / "a").rename(project.root / "moved")
    assert chat.rewind("--dry-run") == [["a", "a/b", "moved/b"], ["config"]]
    assert (
        ".env is not rewound" in project.backspool.run("rewind", "--back=1", "--files-only").stderr
    )


def test_a_file_that_the_agent_makes_ignored_is_still_rewound(project, chat, tmp_path):
    project.write({"notes/a": "precious"})
    chat.prompt()
    with chat.tool("Write", file_path=".gitignore"):
        project.write({".gitignore": "notes"})
    with chat.tool():
        (project.root / "notes/a").unlink()
    assert chat.rewind() == [[".gitignore", "notes/a"], []]
    project.backspool("-t", chat.thread, "undo", cwd=tmp_path)
    assert not (project.root / "notes/a").exists()


def test_a_step_whose_beginning_was_missed_leaves_its_changes_in_doubt(project, chat):
    chat.prompt()
    project.write({"made": "1"})
    chat.fire("PostToolUse", tool_name="Bash", tool_input={}, tool_use_id="unseen")
    assert chat.rewind() == [[], ["made"]]


def test_a_subfolder_that_opts_out_is_not_captured_even_when_edited(project, chat):
    project.write({"private/.backspool-off": "", "private/key": "secret"})
    chat.prompt()
    with chat.tool("Edit", file_path="private/key"):
        project.write({"private/key": "edited"})
    listed = project.backspool.json("-t", chat.thread, "show", "files")
    assert [one["type"] for one in listed] == ["not_captured"]
    assert (
        "key is not rewound" in project.backspool.run("rewind", "--back=1", "--files-only").stderr
    )


def test_a_long_transcript_from_before_the_hooks_is_rewound_whole(project, tmp_path):
    transcript = tmp_path / "session-now-12345678.jsonl"
    transcript.write_text(f'{{"type":"gemini","content":"{"x" * 10_000}"}}\n' * 1000)
    event = {"hook_event_name": "BeforeAgent", "session_id": "12345678-9", "prompt": "Go"}
    event |= {"cwd": str(project.root), "transcript_path": str(transcript)}
    project.backspool("hook", "gemini", input=json.dumps(event))
    new_id = project.backspool.json("rewind", "--back=1")["resume_id"]
    assert transcript.with_stem(f"session-now-{new_id[:8]}").read_text() == transcript.read_text()
