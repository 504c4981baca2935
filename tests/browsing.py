"""Fixtures for the workbench: Chromium, and a model that says what it is told to."""

import json
import queue
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

AXE = Path(__file__).parents[1] / ".tools/workbench/node_modules/axe-core/axe.min.js"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    home = {"HOME": str(tmp_path_factory.mktemp("browser"))}
    expect.set_options(timeout=15_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), env=home)
        yield browser
        browser.close()


class Workbench:
    """One browser, signed in to one server."""

    def __init__(self, browser, server):
        self.server, self.api, self.faults = server, server.owner(), []
        self.context = browser.new_context(viewport={"width": 1440, "height": 860})
        self.context.on("weberror", lambda error: self.faults.append(error.error))
        self.context.on("request", self.check_request)
        self.context.on("console", self.check_console)
        self.context.request.get(f"{server.url}/?token={server.backspool('token').strip()}")

    def check_request(self, request):
        if not request.url.startswith(self.server.url):
            self.faults.append(request.url)

    def check_console(self, message):
        if "Content Security Policy" in message.text:
            self.faults.append(message.text)

    def open(self, name=None, **query):
        page = self.context.new_page()
        path = "/threads" if name is None else f"/thread?{urlencode({'name': name, **query})}"
        page.goto(self.server.url + path)
        return page


@pytest.fixture
def workbench(browser, backspool):
    """Takes the server's options. A script's error, or a request to elsewhere, fails the test."""
    opened = []

    def start(*options):
        opened.append(Workbench(browser, backspool.serve(*options)))
        return opened[-1]

    yield start
    for one in opened:
        one.context.close()
        assert one.faults == []


def check_access(page):
    """In both colour schemes, on a desktop and on a phone."""
    page.evaluate(AXE.read_text())
    for scheme, width in [("dark", 375), ("light", 1440)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 860})
        found = page.evaluate("axe.run()")["violations"]
        assert [(one["id"], one["nodes"][0]["html"]) for one in found] == [], page.url
        assert page.evaluate("document.documentElement.scrollWidth") == width, page.url


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def follow(scope, name):
    scope.get_by_role("link", name=name).click()


def answer(page, verb, **fields):
    """Fills in the open dialog, and waits for it to close."""
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        field = dialog.locator(f"[name={name}]")
        is_choice = field.evaluate("field => field.tagName") == "SELECT"
        field.select_option(value) if is_choice else field.fill(value)
    press(dialog, verb)
    expect(dialog).to_have_count(0)


class Model(ThreadingHTTPServer):
    """Each reply takes from `script` until it has ended: words, a status to fail with, `END`, or
    `None` to hang up."""

    END = object()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ModelHandler)
        self.script, self.requests = queue.Queue(), []
        self.options = ["--model-url", f"http://127.0.0.1:{self.server_port}/v1", "--model", "tiny"]

    def say(self, *pieces):
        for piece in pieces:
            self.script.put(piece)


class ModelHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        key = self.headers["authorization"]
        self.server.requests.append(body | {"path": self.path, "key": key})
        piece = self.server.script.get()
        self.send_response(piece if isinstance(piece, int) else 200)
        self.end_headers()
        if isinstance(piece, int):
            self.wfile.write(json.dumps({"error": {"message": f"Not with {key}"}}).encode())
        while isinstance(piece, str):
            self.send({"choices": [{"delta": {"content": piece}}]})
            piece = self.server.script.get()
        if piece is Model.END:
            self.send({"choices": [{"delta": {}, "finish_reason": "stop"}]})
            self.send({"choices": [], "usage": {"total_tokens": 42}})
            self.wfile.write(b"data: [DONE]\n\n")

    def send(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\r\n\r\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with Model() as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        yield model
        model.shutdown()
