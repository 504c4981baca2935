import shutil

import pytest
from drivers import Claude, Codex, Gemini
from scripted_model import Turn

BRIEFING = "This is where things stood"
LONG_REPLY = Turn(" ".join(map(str, range(3000))))


@pytest.fixture(params=[Claude, Codex, Gemini])
def client(request, project, backspool):
    project.write({"old.txt": "kept for years\n"})
    project.commit_all()
    yield request.param(backspool)
    assert backspool.json("status")["last_hook_error"] is None


def briefing_in(request):
    assert request.count(BRIEFING) == 1
    return request[request.index(BRIEFING) :]


def test_the_agent_is_briefed_once_after_an_automatic_compaction(client, backspool):
    client.say(
        "FIRST request", client.todo("Feed the OTTER"), client.shell("echo > made.sh"), LONG_REPLY
    )
    backspool("note", "Use TABS")
    assert BRIEFING not in client.say("SECOND request")

    steps = [client.shell("true", tokens=client.full), client.shell("true"), client.shell("true")]
    briefing = briefing_in(client.say("THIRD request, word for word", *steps))
    assert client.model.summary_requests
    for expected in ("THIRD request, word for word", "OTTER", "TABS", "made.sh", "FIRST request"):
        assert expected in briefing

    recall = briefing.split("anything else: ")[1].split("PATTERN")[0]
    assert "2998 2999" in client.say("Look it up", client.shell(f"{recall} '2998 2999'"))[-2500:]


@pytest.mark.parametrize("client", [Claude, Codex], indirect=True)
def test_the_agent_is_briefed_after_a_manual_compaction(client):
    client.say("FIRST request", client.todo("Feed the OTTER"), LONG_REPLY)
    client.compact(then="Go on")
    briefing = briefing_in(client.model.requests[-1])
    assert "FIRST request" in briefing
    assert "OTTER" in briefing
    assert ("OTTER" in client.model.summary_requests[-1]) or client.name == "codex"


def test_a_rewind_takes_back_the_chat_and_what_the_shell_did(client, project, backspool):
    client.say("FIRST request", client.todo("Feed the OTTER"), client.write("a.txt", "one\n"))
    client.say("SECOND request", client.shell("rm old.txt; echo two > a.txt; mkdir d; touch d/b"))
    client.say("THIRD request", client.write("c.txt", "three\n"))
    for transcripts in (
        ".claude/projects",
        ".claude/tasks",
        ".codex/sessions",
        ".gemini/tmp/project/chats",
    ):
        shutil.rmtree(backspool.home / transcripts, ignore_errors=True)

    rewound = backspool.json("rewind", "--back", "2")
    assert (rewound["conflicts"], project.names()) == ([], ["a.txt", "old.txt"])
    assert (project.root / "a.txt").read_text() == "one\n"
    client.take_up(rewound)
    listing = [Turn(tool="TaskList", input={})] if client.name == "claude" else []
    request = client.say("FOURTH request", client.shell("touch e.txt"), *listing)
    assert client.id == rewound["resume_id"]
    assert [f"{word} request" in request for word in ("FIRST", "SECOND", "THIRD")] == [
        True,
        False,
        False,
    ]
    assert not listing or "[pending] Feed the OTTER" in request
    assert backspool.json("-t", rewound["thread"], "log", "--all")[-1]["reason"] == "fork"

    client.take_up(backspool.json("rewind", "--back", "1"))
    assert project.names() == ["a.txt", "old.txt"]
    request = client.say("FIFTH request")
    assert [f"{word} request" in request for word in ("FIRST", "FOURTH")] == [True, False]

    client.take_up(backspool.json("rewind", "--back", "2"))
    assert project.names() == ["old.txt"]
    assert "FIRST request" not in client.say("SIXTH request")
    backspool("undo")
    assert project.names() == ["a.txt", "old.txt"]


def test_a_rewind_to_before_a_compaction_brings_the_whole_context_back(client, backspool):
    client.say("FIRST request", LONG_REPLY)
    request = client.say(
        "SECOND request", client.shell("true", tokens=client.full), client.shell("true")
    )
    assert "1500 1501" not in request
    client.take_up(backspool.json("rewind", "--back", "1"))
    request = client.say("THIRD request")
    assert "1500 1501" in request
    assert "SECOND" not in request


def test_two_agents_and_a_person_share_a_folder(project, backspool):
    project.write({"shared": "0\n"})
    claude, codex = Claude(backspool), Codex(backspool)

    def meanwhile():
        project.write({"by-hand": "mine\n"})
        codex.say("Help out", codex.shell("echo codex > codex.txt; echo codex >> shared"))

    first, second = (
        claude.shell("echo claude | tee -a shared > 1.txt"),
        claude.write("2.txt", "2\n"),
    )
    claude.say("Do it", first, meanwhile, second)

    assert "several conversations" in backspool.fails("rewind", "--back", "1", status=2)
    rewound = backspool.json("-t", f"{project.root}:claude:{claude.id}", "rewind", "--back", "1")
    assert [conflict["path"] for conflict in rewound["conflicts"]] == ["shared"]
    assert project.names() == ["by-hand", "codex.txt", "shared"]
    assert (project.root / "shared").read_text() == "0\nclaude\ncodex\n"


def test_the_user_hears_that_files_are_not_captured_and_the_model_does_not(backspool):
    claude = Claude(backspool)
    assert "not capturing" not in claude.say("Hello")
    assert "home folder" in backspool("status")
