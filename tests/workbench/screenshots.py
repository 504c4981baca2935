"""Pictures of every page, on an example store: `pytest tests/workbench/screenshots.py`.

They go to `target/screenshots`. The README's are copies of some.
"""

import math
import random

import backspool as bs
import numpy as np
from backspool.langgraph import BackspoolSaver
from browsing import follow, press
from conftest import ROOT, Project
from graphs import echo, on, say
from helpers import Agent, create, text, tool
from test_hooks import Chat

FIRST = """# A short guide to green tea

Green tea is easy to make. Pour hot water over the leaves, wait a few minutes, and drink it while \
it is warm.

## The water

Boiling water makes the tea bitter. Let the kettle stand for a while before you pour.
"""
SECOND = """# A short guide to green tea

Green tea is easy to make, and easy to spoil. Pour water at 75 °C over the leaves, wait two \
minutes, and drink it while it is warm.

## The water

Boiling water draws out the catechins, which make the tea bitter. Let the kettle stand for five \
minutes before you pour.

## The leaves

Use about **three grams** a cup. Good leaves give three infusions, and the second is often the best.
"""


def write_an_article(api):
    agent = Agent(api, "Green tea guide")

    def exchange(question, reply, *calls):
        agent.say("user", question)
        agent.step(agent.say("assistant"), *calls, text(reply))

    exchange("Draft a short guide to making green tea.", "Here is a first draft, kept simple.")
    agent("PUT", "/document", {"content": FIRST})
    create(api, FIRST, "Green tea guide", title="First draft", description="The bare method")
    search = tool("search_notes", input={"query": "brewing temperature"}, result="70 to 80 °C")
    exchange("Make it precise, with real figures.", "I added **temperatures** and times.", search)
    agent("PUT", "/document", {"content": SECOND[: SECOND.index("\n## The leaves")]})
    described = {"title": "With figures", "description": "Temperatures and times"}
    create(api, SECOND[: SECOND.index("\n## The leaves")], "Green tea guide", **described)
    exchange("How much tea should go in?", "About three grams a cup. I gave it its own section.")
    agent("PUT", "/document", {"content": SECOND})
    described = {"title": "Ready for review", "description": "Adds a section on the leaves"}
    create(api, SECOND, "Green tea guide", **described)
    todos = {"Add figures": "completed", "Cover the leaves": "completed", "Proofread": "pending"}
    agent("PUT", "/todos", [{"content": todo, "status": state} for todo, state in todos.items()])


def record_an_agent(project):
    old = "def total(items):\n    return sum(item.price for item in items)\n"
    new = (
        "def total(items, discount=0):\n    amount = sum(item.price for item in items)\n"
        "    return round(amount * (1 - discount), 2)\n"
    )
    project.write({"shop/cart.py": old, "README.md": "# Shop\n"})
    project.backspool("save", "-m", "Before the agent")
    chat = Chat(project)
    for prompt, files in [
        ("Add a test for the cart", {"tests/test_cart.py": "assert total([]) == 0\n"}),
        ("Support discounts", {"shop/cart.py": new, "README.md": "# Shop\n\nWith discounts.\n"}),
    ]:
        chat.prompt(prompt)
        for name, content in files.items():
            with chat.tool("Edit", file_path=str(project.root / name)):
                project.write({name: content})
        chat.fire("Stop", last_assistant_message="Done, and the tests pass.")
    project.backspool("save", "-m", "Discounts")
    return chat.thread


def train(store):
    noise = random.Random(1)
    with bs.Run(store, "gpt2-finetune", keep_last=100, keep_best=("loss", "min")) as run:
        for steps, drift in [(range(1, 17), 0.035), (range(11, 29), 0.0006)]:
            run.load(1000 if run.steps() else None)
            for step in steps:
                loss = 1.5 + 2.6 * math.exp(-step / 5) + drift * max(0, step - 10) ** 2
                loss += noise.gauss(0, 0.03)
                metrics = {"loss": loss, "accuracy": 0.95 - loss / 6}
                run.save(step * 100, {"weight": np.random.rand(200, 200)}, metrics)


def test_take_screenshots(workbench, backspool, tmp_path):
    bench = workbench()

    def shoot(page, name):
        page.wait_for_timeout(700)
        page.screenshot(path=ROOT / f"target/screenshots/{name}.png")

    shoot(bench.open(), "empty")
    project = Project(backspool, tmp_path / "shop")
    agent = record_an_agent(project)
    app = echo(BackspoolSaver(backspool.store))
    say(app, "Where is my order?", "Cancel it", config=on("support-7"))
    say(app, "Speed it up", config=list(app.get_state_history(on("support-7")))[3].config)
    train(backspool.store)
    write_an_article(bench.api)
    pages = {"agent": agent, "folder": project.root, "graph": "support-7", "run": "gpt2-finetune"}
    for name, thread in (pages | {"threads": None}).items():
        shoot(bench.open(thread), name)
    page = bench.open("Green tea guide")
    shoot(page, "write")
    press(page, "Save as version")
    shoot(page, "dialog")
    press(page, "Cancel")
    follow(page, "First draft")
    shoot(page, "compare")
    follow(page, "Back to now")
    follow(page, "Preview")
    page.locator(".fold").nth(1).click()
    page.emulate_media(color_scheme="dark")
    shoot(page, "dark")
    page.set_viewport_size({"width": 390, "height": 1500})
    shoot(page, "phone")
