"""How long a thread's page takes to open in Chromium, with a short history and a long one."""

import json
import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import backspool
from playwright.sync_api import Page, sync_playwright
from table import row, scratch, seconds

PROGRAM = Path(sys.executable).with_name("backspool")
SHORT, LONG = 100, 100_000


def fill(store: backspool.Store, count: int) -> None:
    """Each message is a checkpoint too."""
    chat, plain = store.conversation(f"conversation {count}"), store.thread(f"plain {count}")
    with backspool.Run(store, f"run {count}") as run:
        for number in range(count):
            chat.add_message(["user", "assistant"][number % 2], f"Message **{number}**. " * 20)
            plain.save({"count": number})
            run.save(number, {}, {"loss": 1 / (number + 1)}, wait=True)


def show(page: Page, url: str) -> None:
    page.goto(url)
    page.wait_for_function("() => !document.querySelector('textarea[readonly]')")


with scratch() as folder, sync_playwright() as playwright:
    for count in (SHORT, LONG):
        fill(backspool.open(folder), count)
    command: list[str | Path] = [PROGRAM, "--store", folder]
    token = subprocess.check_output([*command, "token"], text=True).strip()
    serve = [*command, "serve", "--json", "--listen", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout
        site = json.loads(server.stdout.readline())["url"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{site}/?token={token}")
        for kind in ("conversation", "plain", "run"):
            urls = [f"{site}/thread?name={kind} {count}" for count in (LONG, SHORT)]
            rounds = [[seconds(partial(show, page, url)) for url in urls] for _ in range(15)]
            long, short = map(statistics.median, zip(*rounds, strict=True))
            row(f"Open a {kind} thread of {LONG:,}", long, f"of {SHORT}", short, 0.5)
        server.terminate()
