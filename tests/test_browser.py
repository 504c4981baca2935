"""A page on another port calls the API, as an application's front end does."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import Error

TIMELINE = """async (server) => {
  const send = async (method, path, body) => {
    const headers = body && { "Content-Type": "application/json" };
    const reply = await fetch(server + path, { method, headers, body: JSON.stringify(body) });
    if (!reply.ok) throw new Error(await reply.text());
    return reply.json();
  };
  const who = { conversation_id: "page", user_id: "guest" };
  const query = new URLSearchParams(who);
  const messages = [{ role: "user", content: "Hello" }];
  await send("POST", "/v1/context/save", { ...who, messages, chat_messages: messages });
  const one = await send("POST", "/v1/checkpoints/create", { ...who, title: "1", content: "one" });
  const two = await send("POST", "/v1/checkpoints/create", { ...who, title: "2", content: "two" });
  await send("POST", `/v1/checkpoints/${one.id}/restore?${query}`);
  await send("DELETE", `/v1/checkpoints/${two.id}?user_id=guest`);
  const { title } = await send("GET", `/v1/checkpoints/${one.id}?user_id=guest`);
  const listed = await send("GET", "/v1/checkpoints/list/page?user_id=guest");
  const loaded = await send("GET", "/v1/context/load/page?user_id=guest");
  return [title, listed.map((version) => version.is_active), loaded.current_blog_content];
}"""


@pytest.fixture
def page(tmp_path, browser):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        yield page
        site.shutdown()


def test_a_page_on_another_port_works_only_once_its_origin_is_allowed(backspool, page):
    with pytest.raises(Error, match="Failed to fetch"):
        page.evaluate(TIMELINE, backspool.serve("--guest").url)
    assert backspool.json("threads") == []
    server = backspool.serve("--guest", "--allow-origin", page.url)
    assert page.evaluate(TIMELINE, server.url) == ["1", [True], "one"]
