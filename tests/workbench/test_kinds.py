"""Folders, coding agents, graphs and runs; and text that tries to be markup in all of them."""

import backspool as bs
import numpy as np
from backspool.langgraph import BackspoolSaver
from browsing import check_access, follow, press
from graphs import echo, on, say
from helpers import Agent, create, text, tool
from playwright.sync_api import expect
from test_hooks import Chat

HOSTILE = "\"'><img src=x onerror=alert(1) class=pwned><script class=pwned>alert(1)<"
HOSTILE_MARKDOWN = (
    f"{HOSTILE}/script>\n\n<div class=pwned>\n\n[a](javascript:alert(1)) [b]( JAVA&#9;SCRIPT:x)"
    " ![c](http://127.0.0.1:9/seen.png) [d](/?token=x) <data:text/html,x>"
    ' [e](http://a/"onclick="x "t\\"onclick=\\"x")\n\n```pwned\nx\n```\n\n|a|\n|:-:|\n|b|'
)


def test_a_folder_at_any_checkpoint_and_the_command_that_restores_it(workbench, project, backspool):
    many = {f"src/deep/{number}": "" for number in range(250)}
    project.write({"src/main.py": "old\n", "src.txt": "", "z": b"\0", **many})
    backspool("save", "-m", "First")
    project.write({"src/main.py": "new\n"})
    backspool("save", "-m", "Second")
    page = workbench().open(str(project.root))
    expect(page.locator(".tree a")).to_have_text(["src/", "src.txt", "z"])
    check_access(page)
    follow(page, "src/")
    follow(page, "deep/")
    follow(page, "More")
    expect(page.locator(".tree a")).to_have_count(50)
    follow(page.locator(".crumbs"), "src")
    follow(page, "main.py")
    expect(page.locator("#stage pre")).to_have_text("new")
    follow(page, "First")
    expect(page.locator("#stage pre")).to_have_text("old")
    follow(page, "Against now")
    expect(page.locator(".lines > :is(del, ins)")).to_have_text(["-old", "+new"])
    check_access(page)

    assert (project.root / "src/main.py").read_text() == "new\n"
    backspool.run(prefix=["sh", "-c", page.locator(".banner code").inner_text()])
    assert (project.root / "src/main.py").read_text() == "old\n"


def test_an_agents_prompts_with_the_files_that_each_changed(workbench, project, backspool):
    chat = Chat(project)
    for name in ("one", "two"):
        chat.prompt(f"Make {name}")
        project.write({"by-hand": name})
        with chat.tool(command=f"touch {name}"):
            project.write({name: f"{name}\n"})
    page = workbench().open(chat.thread)
    expect(page.locator("#history .paths")).to_have_text(["two", "one"])
    expect(page.locator(".lines ins")).to_have_text("+two")
    expect(page.locator("#composer")).to_have_count(0)
    follow(page, "Make one")
    expect(page.locator(".lines ins")).to_have_text("+one")
    check_access(page)
    backspool.run(prefix=["sh", "-c", page.locator(".banner code").inner_text() + " --files-only"])
    assert project.names() == ["by-hand"]


def test_a_graphs_branches_and_channels(workbench, backspool):
    app = echo(BackspoolSaver(backspool.store))
    say(app, "a", "b")
    say(app, "fork", config=list(app.get_state_history(on("t")))[3].config)
    page = workbench().open("t")
    expect(page.locator("#stage .prose")).to_have_text(["a", "Re: a", "fork", "Re: fork"])
    lanes = page.locator(".rail circle").evaluate_all("all => all.map(one => one.cx.baseVal.value)")
    assert lanes == [7] * 3 + [21] * 3 + [7] * 3
    page.get_by_role("link", name="Re: b").click()
    expect(page.locator("#stage .prose")).to_have_text(["a", "Re: a", "b", "Re: b"])
    check_access(page)
    again = eval(page.locator(".banner code").inner_text(), {"graph": app})
    assert again["messages"][-1].content == "Re: b"


def test_a_runs_curves_never_run_backwards_and_mark_the_best(workbench, backspool):
    with bs.Run(backspool.store, "run", keep_last=50, keep_best=("loss", "min")) as run:
        for step, loss in [(1, 3), (2, 2), (3, 9), (4, np.nan), (3, 1), (4, 1.5)]:
            if loss == 1:
                run.load(2)
            run.save(step, {"w": np.full(4, step)}, {"loss": loss})
    page = workbench().open("run")
    for line in page.locator(".chart path:not(.grid)").all():
        start, end = (float(point.split()[0]) for point in line.get_attribute("d")[1:].split("L"))
        assert start <= end
    expect(page.locator(".chart path.abandoned")).to_have_count(1)
    expect(page.locator(".chart circle.best")).to_have_count(1)
    check_access(page)
    follow(page, "Best loss: step 3")
    follow(page, "What changed")
    expect(page.locator("#stage tbody")).to_contain_text("w100.0%1")
    follow(page, "Metrics")
    page.locator(".chart circle").first.click()
    expect(page.locator(".banner strong")).to_have_text("step 1")


def test_plain_state_is_restored_from_the_page(workbench, backspool):
    thread = bs.open(backspool.store).thread("plain")
    thread.save({"plan": list(range(80))}, title="Long")
    thread.save({"plan": []}, title="None")
    page = workbench().open("plain", at="v1")
    press(page, "Restore this")
    expect(page.locator("#notices")).to_contain_text("Restored")
    assert len(thread.load()["plan"]) == 80


def test_hostile_text_stays_text_in_every_field_of_every_view(workbench, project, backspool):
    bench = workbench()
    agent = Agent(bench.api, HOSTILE)
    agent.todos(HOSTILE)
    agent.say("user", HOSTILE_MARKDOWN)
    parts = [
        text(HOSTILE_MARKDOWN),
        {"type": "reasoning", "content": HOSTILE_MARKDOWN},
        tool(HOSTILE, input={HOSTILE: HOSTILE}, result=HOSTILE, error=HOSTILE),
        {"type": "file", "relativePath": HOSTILE, "content": HOSTILE},
        {"type": "error", "error": HOSTILE},
    ]
    agent.step(
        agent.say("assistant", id="x' y"), *parts, status="active", id=HOSTILE, model=HOSTILE
    )
    agent("POST", "/compact", {"summary": HOSTILE_MARKDOWN})
    agent("PUT", "/document", {"content": f"</textarea>{HOSTILE_MARKDOWN}"})
    fields = dict.fromkeys(["title", "description", "tone", "length", "image_url"], HOSTILE)
    create(bench.api, HOSTILE_MARKDOWN, HOSTILE, **fields)
    create(bench.api, "", user=HOSTILE, context_snapshot={"messages": [{"role": HOSTILE}, {}]})
    backspool("save")
    chat = Chat(project)
    chat.prompt(HOSTILE)
    with chat.tool(command=HOSTILE):
        project.write({HOSTILE: HOSTILE})
    backspool("save", "-m", HOSTILE)
    say(echo(BackspoolSaver(backspool.store)), HOSTILE_MARKDOWN, config=on(f"graph{HOSTILE}"))
    bs.Run(backspool.store, "run").save(1, {HOSTILE: np.ones(1)}, {HOSTILE: 1}, wait=True)
    bs.open(backspool.store).thread("plain").save({HOSTILE: [HOSTILE]}, title=HOSTILE)

    page = bench.open()
    page.on("dialog", lambda dialog: bench.faults.append(dialog.message))
    names = page.locator("tbody a").evaluate_all("all => all.map(one => one.href)")
    pending = [*names, *(f"{url}&at=latest" for url in names), f"{page.url}?q={HOSTILE}"]
    pending += [f"{url}&at=v1" for url in names] + [f"{names[0]}&at={HOSTILE}"]
    seen = set()
    while pending:
        seen.add(url := pending.pop())
        reply = page.goto(url)
        assert reply.status < 500
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert page.locator(".pwned, [onclick], [style], main img, main script").count() == 0, url
        assert page.locator(".prose a:not([href^='http://'])").count() == 0
        tabs = page.locator("#tabs a, .tree a").evaluate_all("all => all.map(one => one.href)")
        pending += set(tabs) - seen - set(pending)
    assert len(seen) > 50
    expect(bench.open(HOSTILE).locator(".asked")).to_contain_text(HOSTILE)
