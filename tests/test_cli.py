import os
import pty
import re
import subprocess

import pytest
from conftest import BINARY
from helpers import create, said, save


@pytest.fixture
def draft(api, backspool):
    """A conversation with two versions, and work since."""
    save(api, said("Write"), "Tea is good.\n")
    backspool("-t", "c", "save", "-m", "First")
    save(api, said("Write", "Done"), "Tea is very good.\n")
    create(api, "Tea is very good.\n", title="Second")
    save(api, said("Write", "Done"), "Tea is the best.\n")
    return lambda *args, **options: backspool("-t", "c", *args, **options)


def masked(text):
    return re.sub(r"[a-d][0-9a-f]{7}", "ID", re.sub(r"[\d-]{10} [\d:]{8}", "TIME", text))


def on_a_terminal(backspool, *args, typed=""):
    ours, theirs = pty.openpty()
    env = backspool.env | {"TERM": "xterm"}
    process = subprocess.Popen([BINARY, *args], env=env, stdin=theirs, stdout=theirs, stderr=theirs)
    output = os.read(ours, 1 << 16)
    os.write(ours, typed.encode())
    process.wait(30)
    os.write(theirs, b"<end>")
    while b"<end>" not in output:
        output += os.read(ours, 1 << 16)
    return output.decode()


def test_log_show_and_diff(draft):
    assert masked(draft("log")) == "ID  TIME  v2 Second (active)\nID  TIME  v1 First\n"
    assert draft("show", "1", "document") == "Tea is good.\n"
    assert draft("show", "messages") == "user: Write\nassistant: Done\n"
    assert "== document ==\nTea is the best.\n" in draft("show")
    assert draft("diff") == "== document ==\nTea is [-very good-]{+the best+}.\n\n"
    assert draft("diff", "v1", "v2").endswith("== messages ==\n@ 2\n+ assistant: Done\n")


def test_restore_undo_and_fork(draft, backspool):
    assert "{+good+}" in draft("restore", "v1", "--dry-run")
    assert draft("restore", "v1") == "Restored v1 of c. `backspool -t c undo` takes it back.\n"
    assert draft("show", "document") == "Tea is good.\n"
    draft("undo")
    assert draft("show", "document") == "Tea is the best.\n"
    newest = "ID  TIME  undo to ID (head)\nID  TIME  restore to ID\n"
    assert masked(draft("log", "--all", "-n2")) == newest
    draft("fork", draft("log").split()[0], "other")
    assert backspool("show", "document", "-t", "other") == "Tea is very good.\n"
    assert [thread["name"] for thread in backspool.json("threads")] == ["other", "c"]


def test_rm_prune_gc_and_verify(draft, backspool):
    assert "history around it remains" in draft("rm", "v2")
    assert "Would remove 2 checkpoints" in draft("prune", "--keep-last", "1", "--dry-run")
    assert "Nothing to remove" in draft("prune", "--older-than", "30d")
    assert backspool.json("status")["checkpoints"] == 4
    draft("prune", "--keep-last", "1", "--save")
    draft("restore", "v1")
    for _ in range(2):
        draft("undo")
    assert backspool.json("gc")["pruned"] == 2
    assert backspool.json("verify").items() >= {"ok": True, "checkpoints": 3}.items()


def test_verify_fails_on_damage_and_names_the_checkpoint(api, backspool):
    version = create(api, os.urandom(500_000).hex())
    next((backspool.store / "packs").iterdir()).unlink()
    assert version["id"][:8] in backspool("verify", status=1)
    assert "backspool verify" in backspool.fails("-t", "c", "show", "v1")


def test_drop_asks_first(draft, backspool):
    assert "--yes" in backspool.fails("-t", "c", "drop")
    assert "cannot be undone" in on_a_terminal(backspool, "-t", "c", "drop", typed="n")
    assert len(backspool.json("threads")) == 1
    backspool("drop", "--all-threads", "--yes", "--user", "somebody else")
    assert len(backspool.json("threads")) == 1
    on_a_terminal(backspool, "-t", "c", "drop", typed="y")
    assert backspool.json("threads") == []


def test_errors_say_what_to_do_next(api, backspool):
    save(api, said("a"), name="draft", user="guest")
    save(api, said("a"), name="my notes")
    assert "--user guest -t draft" in backspool.fails("-t", "draft", "log")
    assert "-t 'my notes'" in backspool.fails("-t", "my nots", "log")
    assert "log --all" in backspool.fails("-t", "my notes", "restore", "v9")
    assert "no restore to undo" in backspool.fails("-t", "my notes", "undo")
    assert "no store at" in backspool.fails("--store", "typo", "verify")
    assert "--all-threads" in backspool.fails("prune", "--keep-last", "1", status=2)
    assert "--keep-last" in backspool.fails("prune", "--all-threads", status=2)
    assert "v3" in backspool.fails("restore", "yesterday", status=2)


def test_colour_is_for_terminals_and_stored_text_never_commands_one(api, backspool):
    hostile = "\x1b]0;owned\x07\x9b2J"
    save(api, said(hostile), hostile)
    create(api, "plain", title=hostile)
    assert backspool("-t", "c", "show", "document") == hostile
    for command in (["log"], ["show"], ["diff"], ["show", "document"], ["show", "--json"]):
        output = on_a_terminal(backspool, "-t", "c", *command)
        assert "owned" in output
        assert not re.search("\x1b]|\x07|\x9b", output)
    assert "\x1b[33m" in on_a_terminal(backspool, "-t", "c", "log")


def test_the_default_store_is_in_the_data_folder(backspool):
    del backspool.env["BACKSPOOL_STORE"]
    assert backspool.json("status")["store"] == str(backspool.home / ".local/share/backspool")


def test_completions_are_a_valid_script(backspool):
    script = backspool("completions", "bash")
    assert "--allow-origin" in script
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)
