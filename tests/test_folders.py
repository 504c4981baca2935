import mmap
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from conftest import BINARY

# In a namespace of its own, even root is bound by permissions.
UNPRIVILEGED = ["unshare", "--user"]


def contents(root):
    def describe(path):
        return (
            path.readlink() if path.is_symlink() else (path.read_bytes(), os.access(path, os.X_OK))
        )

    paths = [path for path in root.rglob("*") if path.is_symlink() or path.is_file()]
    return {path.relative_to(root): describe(path) for path in paths}


def test_save_log_diff_show_restore_undo(project, backspool):
    project.write({"src/main.py": "one\r\n", "README": "read me\n"})
    assert backspool("save", "-m", "First") == f"Saved v1 of {project.root}: 2 files.\n"
    project.write({"src/main.py": "two\r\n", "src/new.py": "new\n", "README": "edited\n"})
    backspool.cwd = project.root / "src"

    assert "v1 First" in backspool("log")
    assert str(project.root) in backspool("status")
    assert backspool("show", "v1", "main.py", text=False) == b"one\r\n"
    assert "-read me\n+edited\n" in backspool("diff", "--", "../README")
    assert backspool("diff", "--stat").endswith("3 paths changed, 3 lines added, 2 removed\n")
    assert "3 paths would change" in backspool("restore", "v1", "--dry-run")
    assert len(backspool.json("log", "--all")) == 1

    before = contents(project.root)
    assert backspool("restore", "v1", ".").startswith(
        "modified     src/main.py\ndeleted      src/n"
    )
    assert (project.root / "README").read_text() == "edited\n"
    project.write({"README": "later\n"})
    backspool("undo")
    assert contents(project.root / "src") == {
        p.relative_to("src"): before[p] for p in before if p.suffix
    }
    assert (project.root / "README").read_text() == "later\n"
    assert "neither in" in backspool.fails("restore", "v1", "typo")
    assert "outside" in backspool.fails("restore", "v1", "../..")


def test_a_fork_of_a_folder_can_be_written_anywhere(project, backspool, tmp_path):
    project.write({"a/b": "content"})
    backspool("save")
    backspool("fork", "v1", "experiment")
    assert "--to" in backspool.fails("-t", "experiment", "restore", "latest")
    backspool("-t", "experiment", "restore", "latest", "--to", tmp_path / "copy")
    assert contents(tmp_path / "copy") == contents(project.root)


def test_the_same_files_are_ignored_as_by_git(project, backspool):
    names = [
        "a.log",
        "keep.log",
        "{x,y}",
        "x",
        "#hash",
        "top",
        "global",
        "local",
        "Upper.TMP",
        "b c",
    ]
    folders = ["", "sub/", "sub/deep/", "build/", "docs/build/", "docs/top/"]
    project.write({folder + name: "x" for folder in folders for name in names})
    rules = "\ufeff*.log\r\n!keep.log\r\n\r\n{x,y}\n\\#hash\n/top\nbuild/\n!build/x\n*.tmp\nb c  \n"
    project.write({".gitignore": rules, "sub/.gitignore": "!a.log\n**/deep/x\n"})
    (backspool.home / "my ignores").write_text("global\n")
    (backspool.home / ".gitconfig").write_text('[core]\nexcludesFile = "~/my ignores"\n')
    without_git = project.saved_files()

    project.git("init")
    listed = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    assert without_git == sorted(project.git(*listed).split("\0")[:-1])
    project.write({".git/info/exclude": "local\n"})
    project.git("add", "-f", "a.log", "docs/build/x")
    expected = sorted(project.git(*listed).split("\0")[:-1])
    assert project.saved_files() == expected

    backspool("save", "--here", cwd=project.root / "docs")
    below = [name.removeprefix("docs/") for name in expected if name.startswith("docs/")]
    assert project.saved_files(cwd=project.root / "docs") == below


@pytest.mark.parametrize(
    "setup",
    [["update-index", "--index-version=4"], ["update-index", "--split-index"], ["sha256"]],
    ids=lambda setup: setup[-1],
)
def test_tracked_files_are_found_in_every_kind_of_index(project, setup):
    project.write({".gitignore": "out/", "out/tracked": "x", "out/not": "x"})
    project.git("init", *(["--object-format=sha256"] if setup == ["sha256"] else []))
    project.git("add", "-f", "out/tracked")
    project.git(*(["status"] if setup == ["sha256"] else setup))
    assert project.saved_files() == [".gitignore", "out/tracked"]


def test_own_rules_outrank_gits(project):
    project.write(
        {".gitignore": ".env", ".backspoolignore": "!.env\ndata/", ".env": "", "data/x": ""}
    )
    assert project.saved_files() == [".backspoolignore", ".env", ".gitignore"]


def test_a_repository_that_ignores_the_whole_folder_has_no_say(project):
    project.write({".gitignore": "*", "work/file": "x"})
    project.git("init")
    assert project.saved_files(cwd=project.root / "work") == ["file"]


def test_nested_repositories_are_captured_and_worktrees_are_not(project, backspool, tmp_path):
    project.write({"file": "one"})
    project.commit_all()
    project.git("worktree", "add", "tree")
    project.write({"nested/work": "one"})
    project.commit_all("nested")
    (tmp_path / "git").write_text(f"#!/bin/sh\ntouch {tmp_path}/git-was-run\n")
    (tmp_path / "git").chmod(0o755)
    backspool.env["PATH"] = f"{tmp_path}:{backspool.env['PATH']}"
    repositories = [contents(project.root / name) for name in (".git", "nested/.git")]

    assert project.saved_files() == ["file", "nested/work"]
    assert project.saved_files(cwd=project.root / "tree") == ["file"]
    project.write({"nested/work": "two", "tree/file": "two"})
    backspool("restore", "v1")
    assert [(project.root / n).read_text() for n in ("nested/work", "tree/file")] == ["one", "two"]
    assert [contents(project.root / name) for name in (".git", "nested/.git")] == repositories
    assert not (tmp_path / "git-was-run").exists()


def test_another_branch_needs_force_and_another_commit_is_mentioned(project, backspool):
    project.write({"file": "one"})
    project.commit_all()
    project.git("pack-refs", "--all")
    commit = project.git("rev-parse", "--short=12", "HEAD").strip()
    backspool("save")
    project.write({"file": "two"})
    project.commit_all()
    assert commit in backspool.run("restore", "v1").stderr

    project.git("switch", "-c", "other")
    for command in (["undo"], ["restore", "v1"]):
        assert 'on branch "main" and git is now on branch "other"' in backspool.fails(*command)
    backspool("undo", "--force")
    assert (project.root / "file").read_text() == "two"


def test_git_applies_the_patch(project, backspool, tmp_path):
    draw = random.Random(1)
    names = ["plain", "with space", 'q"uote\\', "é\t\n", os.fsdecode(b"\xff"), "d/x", "d", "e/f/g"]

    def mutate():
        for path in (project.root / name for name in draw.sample(names, 5)):
            lines = path.read_bytes().splitlines(True) if path.is_file() else [b"line\n"] * 30
            shutil.rmtree(path) if path.is_dir() else None
            if path.parent.is_symlink() or path.parent.is_file():
                path.parent.unlink()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            for _ in range(draw.randrange(4)):
                at = draw.randint(0, len(lines))
                lines[at : at + draw.randrange(3)] = [draw.choice([b"a\n", b"b\r\n", b"\xe9", b""])]
            content = draw.choice([b"".join(lines)] * 5 + [b"", b"\0" + draw.randbytes(99), 0, 1])
            if isinstance(content, bytes):
                path.write_bytes(content)
                path.chmod(draw.choice([0o644, 0o755]))
            elif content:
                path.symlink_to("nowhere")

    for number in range(1, 30):
        backspool("save")
        copy = tmp_path / f"copy-{number}"
        backspool("restore", str(number), "--to", copy)
        mutate()
        project.git("apply", "--allow-empty", cwd=copy, input=backspool("diff", text=False))
        assert contents(copy) == contents(project.root)


def test_what_cannot_be_read_is_reported_and_never_taken_for_deleted(project, backspool):
    project.write({"secret": "one", "closed/file": "one", "readonly/file": "one"})
    (project.root / "readonly").chmod(0o555)
    backspool("save")
    project.write({"secret": "two", "readonly/file": "two"})
    for name in ("secret", "closed"):
        (project.root / name).chmod(0)

    saved = backspool.run("save", prefix=UNPRIVILEGED)
    assert "did not capture secret: Permission denied" in saved.stderr
    assert "did not capture closed" in saved.stderr
    assert "deleted" not in backspool("diff", "v1", "v2", "--stat")
    assert "left secret alone" in backspool.fails("restore", "v1", prefix=UNPRIVILEGED)
    assert (project.root / "readonly").stat().st_mode & 0o777 == 0o555
    for name in ("secret", "closed", "readonly"):
        (project.root / name).chmod(0o700)
    assert [(project.root / n).read_text() for n in ("secret", "readonly/file")] == ["two", "one"]


def interrupt(project, *command, once):
    """Kills a command as soon as it has begun to change files."""
    process = subprocess.Popen([BINARY, *command], cwd=project.root, env=project.backspool.env)
    while not once():
        assert process.poll() is None
    process.kill()
    process.wait()


def test_a_restore_or_undo_that_was_killed_can_be_run_again_or_undone(project, backspool):
    def fill(text):
        project.write({f"d{n // 100:02}/{n}": f"{text} {n} " * 3000 for n in range(1500)})
        return contents(project.root)

    old = fill("old")
    backspool("save")
    new = fill("new")
    first = project.root / "d00/0"

    interrupt(project, "restore", "v1", once=lambda: first.read_text().startswith("old"))
    assert contents(project.root) not in (old, new)
    backspool("undo")
    assert contents(project.root) == new

    interrupt(project, "restore", "v1", once=lambda: first.read_text().startswith("old"))
    backspool("restore", "v1")
    assert contents(project.root) == old
    interrupt(project, "undo", once=lambda: first.read_text().startswith("new"))
    backspool("undo")
    assert contents(project.root) == new


def test_the_server_shows_a_folder_and_never_touches_it(project, backspool, api):
    project.write({"file": "one"})
    backspool("save")
    project.write({"file": "two"})
    backspool("save")
    thread = "/v1/threads/" + str(project.root).replace("/", "%2F")
    assert api.get(f"{thread}/diff?from=1").json()["slots"][0]["files"][0]["path"] == "file"
    assert api.post(f"{thread}/restore", json={"ref": 1}).status_code == 200
    assert (project.root / "file").read_text() == "two"


def test_a_git_folder_under_another_name_is_passed_over(project):
    project.write({"file": "x"})
    project.git("init", f"--separate-git-dir={project.root}/.repo")
    assert project.saved_files() == ["file"]


def test_root_restores_no_set_id_program(project, backspool):
    project.write({"program": "x"})
    (project.root / "program").chmod(0o4755)
    backspool("save")
    (project.root / "program").unlink()
    backspool("restore", "v1")
    expected = 0o755 if os.geteuid() == 0 else 0o4755
    assert (project.root / "program").stat().st_mode & 0o7777 == expected


def test_a_restore_or_undo_that_can_do_nothing_says_so(project, backspool, tmp_path):
    project.write({".gitignore": "out/", "out/file": "x"})
    backspool("save")
    assert "did not capture" in backspool.fails("restore", "v1", "out/file")
    backspool("restore", "v1")
    backspool.cwd = project.root.rename(tmp_path / "moved")
    assert "no working folder" in backspool.fails("-t", project.root, "undo")


def test_running_a_failed_restore_again_ends_as_if_it_had_run_once(project, backspool):
    project.write({"large": random.Random(1).randbytes(3_000_000), "code": "one"})
    backspool("save")
    project.write({"large": "cut", "code": "two", ".gitignore": "data", "data": "precious"})
    before = contents(project.root)

    backspool.fails(
        "restore", "v1", prefix=["sh", "-c", 'trap "" XFSZ; ulimit -f 4000; exec "$@"', "sh"]
    )
    assert not (project.root / ".gitignore").exists()
    project.write({"by-hand": "later"})
    backspool("restore", "v1")
    assert sorted(os.listdir(project.root)) == ["code", "data", "large"]
    assert (project.root / "large").stat().st_size == 3_000_000

    backspool("undo")
    assert contents(project.root) == before | {Path("by-hand"): (b"later", False)}


def test_a_finished_restore_is_undone_by_itself(project, backspool):
    project.write({"a": "1", "b": "1"})
    backspool("save")
    project.write({"a": "2", "b": "2"})
    backspool("restore", "v1")
    project.write({"a": "2"})
    backspool("restore", "v1")
    backspool("undo")
    assert [(project.root / name).read_text() for name in "ab"] == ["2", "1"]


def test_each_write_through_a_memory_map_is_saved(project, backspool):
    project.write({"mapped": "0" * 4096})
    with (project.root / "mapped").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for digit in b"12":
            mapped[0] = digit
            time.sleep(0.12)
            backspool("save")
            assert backspool("show", "mapped")[0] == chr(digit)


def test_a_nested_repository_on_another_branch_needs_force_and_keeps_its_data(project, backspool):
    project.write({"inner/file": "one", "top": "one"})
    project.git("init", "-b", "main", f"--separate-git-dir={project.root}/.inner", cwd="inner")
    backspool("save")
    project.git("switch", "-c", "other", cwd="inner")
    project.write({"inner/file": "two", "top": "two"})
    assert "repository in inner" in backspool.fails("restore", "v1")
    backspool("restore", "v1", "top")
    backspool("restore", "v1", "--force")
    assert (project.root / "inner/file").read_text() == "one"
    assert project.git("branch", "--show-current", cwd="inner") == "other\n"


def test_a_file_that_is_named_like_a_temporary_one_is_the_users(project):
    name = f".backspool-{'a' * 32}.tmp"
    project.write({name: "mine"})
    assert project.saved_files() == [name]


def test_slips_and_omissions_are_mentioned(project, backspool, tmp_path):
    project.write({"small": "1", "large": "12345", "../out/small": "other"})
    backspool("save", "--max-file-size", "3")
    assert backspool("show", "v1", "../project/small") == "1"
    assert "typo" in backspool.fails("diff", "--", "typo")
    said = backspool.fails("restore", "v1", "--to", "../out", "--dry-run")
    assert "left small alone" in said
    assert "large was not captured" in said
    backspool.cwd = project.root.rename(tmp_path / "moved")
    assert "no folder" in backspool.fails("-t", project.root, "save")
