import json

import pytest

FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
THEIRS = {
    "number": 12345678901234567890123,
    "hooks": {"SessionEnd": [{"matcher": "*", "hooks": [{"type": "command", "command": "say"}]}]},
    "last": ["é"],
}


@pytest.mark.parametrize("client", FILES)
def test_install_keeps_all_else_and_uninstall_removes_only_what_it_added(backspool, client):
    path, real = backspool.home / FILES[client], backspool.home / "dotfiles.json"
    original = json.dumps(THEIRS, indent=2) + "\n"
    real.write_text(original)
    path.parent.mkdir()
    path.symlink_to(real)

    said = backspool("install", client)
    for expected in (str(backspool.store), "--keep", ".backspool-off"):
        assert expected in said
    installed = real.read_text()
    assert len(json.loads(installed)["hooks"]["SessionEnd"]) == 2
    assert f"{client} installed, never fired" in backspool("status")
    assert not backspool.json("install", client)["changed"]
    assert real.read_text() == installed

    backspool("uninstall", client)
    assert (path.is_symlink(), real.read_text()) == (True, original)


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', "// mine\n{}"]
)
def test_settings_that_cannot_be_read_are_left_as_they_are(project, backspool, text):
    project.write({FILES["claude"]: text})
    assert "left as it is" in backspool.fails("install", "claude", "--project")
    assert (project.root / FILES["claude"]).read_text() == text


@pytest.mark.parametrize("text", ["", "\n", '\ufeff{\r\n  "a": 1\r\n}\r\n'])
def test_settings_as_editors_save_them_are_read(project, backspool, text):
    project.write({FILES["claude"]: text})
    backspool("install", "Claude", "--project")
    written = (project.root / FILES["claude"]).read_bytes()
    assert json.loads(written)["hooks"]["Stop"][0]["hooks"][0]["command"].startswith("backspool ")
    assert written.count(b"\r\n") == (written.count(b"\n") if "\r" in text else 0)


def test_the_chosen_retention_applies_to_new_conversations(project, backspool):
    backspool("install", "codex", "--keep", "0s")
    for turn in "123":
        event = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "turn_id": turn}
        backspool("hook", "codex", input=json.dumps(event | {"cwd": str(project.root)}))
    assert "codex installed, last fired" in backspool("status")
    backspool("gc")
    assert backspool.json("status")["checkpoints"] == 1


def test_a_command_of_the_users_that_runs_the_hook_is_left_alone(project, backspool):
    theirs = {"hooks": {"Stop": [{"hooks": [{"command": "~/notify.sh; backspool hook claude"}]}]}}
    project.write({FILES["claude"]: json.dumps(theirs)})
    for command in ("install", "uninstall"):
        backspool("--store", project.root / "it's odd", command, "claude", "--project")
        settings = json.loads((project.root / FILES["claude"]).read_text())
        assert settings["hooks"]["Stop"] == theirs["hooks"]["Stop"]
    assert settings == theirs
