"""Every snippet of the docs is run. A `text` block is a synopsis, and is not."""

import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT
from test_hooks import Chat

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

# `scripts/test` and `scripts/check-install` run these themselves.
BUILDS = re.compile(r"^(cargo |pip |scripts/|\w+=\S+ (cargo|pytest) ).*", re.MULTILINE)

# A server is stopped once it has started.
SHELL = """set -e
backspool() {
  case " $* " in
    *" serve "*) timeout 1 backspool "$@" --listen 0 | grep Serving ;;
    *) command backspool "$@" ;;
  esac
}
"""

READER_HAS = """
import torch, torch.distributed.checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

builder = StateGraph(MessagesState).add_node("answer", lambda _: {}).add_edge(START, "answer")
old_saver = InMemorySaver()
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.AdamW(model.parameters())
train_one_step = lambda: 0.5
step, state = 1, {"model": model.state_dict()}
"""
GRAPH_RUNS = "\ngraph.invoke({'messages': []}, {'configurable': {'thread_id': 'THREAD_ID'}})\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_snippets_run_and_its_links_lead_somewhere(page, project, backspool, postgres, s3):
    text = page.read_text()
    assert not re.search(r"\n\n    \S", BLOCK.sub("", text)), "a snippet needs a fence"
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()

    (backspool.home / ".local/share/bash-completion/completions").mkdir(parents=True)
    (project.root / "project").symlink_to(".")
    env = os.environ | backspool.env | s3.env | {"DATABASE_URL": postgres.new_store()}
    project.write({"src/main.rs": "fn main() {}"})
    if page.name == "coding-agents.md":
        chat = Chat(project)
        (transcript := backspool.home / "transcript.jsonl").write_text("")
        chat.prompt("Port the invoice tests", transcript_path=str(transcript))
        with chat.tool():
            project.write({"invoice.py": ""})
    for language, code in BLOCK.findall(text):
        assert language in ("sh", "python", "text", "json", "jsonc")
        if language == "sh":
            command = ["bash", "-c", SHELL + BUILDS.sub("", code)]
        elif language == "python":
            is_whole = page.name == "python.md"
            after = GRAPH_RUNS if "graph = " in code else ""
            command = [sys.executable, "-c", code if is_whole else READER_HAS + code + after]
        else:
            continue
        done = subprocess.run(command, cwd=project.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, code + done.stderr
