import json
import os
import re
import socket
import sqlite3
import time

from helpers import context, create, load, ok, said, save

OPEN_TO_ALL = ("/", "/healthz", "/assets/{file}")
OPEN_TO_GUESTS = ("/v1/context/", "/v1/checkpoints/", "/checkpoint", "/pre-", "/post-", "/api/")


def every_route(api, **values):
    """Taken from the API's own description, so that a new route cannot be forgotten."""
    for path, methods in ok(api.get("/openapi.json"))["paths"].items():
        if path not in OPEN_TO_ALL:
            url = re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], "1"), path)
            yield from ((method, url) for method in methods)


def connect(server):
    return socket.create_connection(("127.0.0.1", int(server.url.rsplit(":", 1)[1])), timeout=30)


def test_every_route_needs_a_token_but_those_for_guests(backspool):
    closed, lenient = backspool.serve(), backspool.serve("--guest")
    nobody, guest, impostor = closed.client(), lenient.client(), lenient.client("wrong")
    routes = list(every_route(closed.owner()))
    assert len(routes) > 15
    for method, url in routes:
        assert nobody.request(method, url).status_code == 401
        assert impostor.request(method, url).status_code == 401
        refused = guest.request(method, url).status_code == 401
        assert refused != url.startswith(OPEN_TO_GUESTS), url
    assert ok(nobody.get("/healthz")) == {"status": "ok"}


def test_no_route_shows_or_changes_another_users_data(backspool):
    server = backspool.serve("--guest")
    ann = server.user("ann")
    save(ann, said("hush"), "hush", user="ann")
    version = create(ann, "hush", user="ann", title="hush")["id"]
    before = backspool.json("--user", "ann", "-t", "c", "log", "--all")
    bodies = [context([], user="ann") | {"title": "t", "content": "x"}, {"ref": version}, {}]
    routes = list(every_route(ann, name="c", conversation_id="c", id=version, version=version))
    for intruder in (server.user("bob"), server.client()):
        for method, url in routes:
            for body in bodies:
                # Their own stream of events would never end.
                own = intruder.request(method, url.removesuffix("/events"), json=body)
                hers = intruder.request(
                    method, url, params={"user_id": "ann", "name": "c"}, json=body
                )
                assert "hush" not in own.text + hers.text
                assert hers.status_code in (401, 403, 422) or url == "/openapi.json", url
    assert backspool.json("--user", "ann", "-t", "c", "log", "--all") == before
    assert ok(server.owner().get("/v1/context/load/c?user_id=ann"))["messages"] == said("hush")


def test_tokens_expire_can_be_revoked_and_are_not_stored(backspool):
    server = backspool.serve()
    brief = ok(server.owner().post("/v1/tokens", json={"user_id": "ann", "expires_in": 1}))["token"]
    lasting = backspool("token", "create", "bob").strip()
    assert server.client(lasting).post("/v1/tokens", json={"user_id": "x"}).status_code == 403
    stored = b"".join(file.read_bytes() for file in backspool.store.iterdir())
    assert b"bob" in stored
    assert lasting.encode() not in stored

    owner = backspool("token").strip()
    for name in ("bob", owner):
        backspool("token", "revoke", name)
    time.sleep(1.1)
    for token in (brief, lasting, owner):
        assert server.client(token).get("/v1/threads").status_code == 401
    ok(server.owner().get("/v1/threads"))


def test_other_origins_and_host_names_are_refused_and_the_log_names_the_option(backspool):
    server = backspool.serve("--allow-origin", "http://app.test/page", "--allow-host", "api.test")
    api = server.owner()
    for headers, status in [
        ({"origin": "http://app.test"}, 200),
        ({"origin": server.url}, 200),
        ({"host": "API.test:443"}, 200),
        ({"origin": "http://app.test:81"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost.rebound.test"}, 403),
    ]:
        assert api.get("/v1/threads", headers=headers).status_code == status, headers
    assert "--allow-origin" in server.log.read_text()
    assert "--allow-host" in server.log.read_text()


def test_the_sign_in_cookie_counts_only_on_the_servers_own_pages(backspool):
    browser = backspool.serve("--allow-origin", "http://app.test").client()
    assert browser.get("/?token=wrong").status_code == 401
    browser.get("/", params={"token": backspool("token").strip()})
    ok(browser.get("/v1/threads"))
    for headers in ({"origin": "http://app.test"}, {"sec-fetch-site": "same-site"}):
        assert browser.get("/v1/threads", headers=headers).status_code == 401


def test_logs_are_json_and_hold_no_content_or_token(backspool):
    server, token = backspool.serve(), backspool("token").strip()
    api = server.client(token)
    save(api, said("private"), "private", name="private")
    api.post("/v1/context/save", json={"messages": "private"})
    api.get(f"/?token={token}")
    assert server.stop() == 0
    log = server.log.read_text()
    assert [json.loads(line).get("status") for line in log.splitlines()] == [200, 422, 303, None]
    assert "private" not in log
    assert token not in log


def test_an_oversized_body_is_refused_before_it_is_sent(backspool):
    with connect(backspool.serve("--guest")) as connection:
        head = "POST /v1/context/save HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99000000"
        connection.sendall(f"{head}\r\n\r\n".encode())
        assert b" 413 " in connection.recv(1000)


def test_a_request_in_flight_is_answered_before_the_server_stops(backspool):
    server = backspool.serve("--guest")
    body = json.dumps(context(said("last words"), user="guest"))
    head = f"POST /v1/context/save HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}"
    with connect(server) as connection:
        connection.sendall(f"{head}\r\nexpect: 100-continue\r\n\r\n".encode())
        assert b" 100 " in connection.recv(1000)
        server.process.terminate()
        while "stopping" not in server.log.read_text():
            time.sleep(0.01)
        connection.sendall(body.encode())
        assert b" 200 " in connection.recv(1000)
    assert server.process.wait(30) == 0
    assert os.path.getsize(backspool.store / "catalog.db-wal") == 0
    assert "last words" in backspool("--user", "guest", "-t", "c", "show")


def test_a_locked_store_is_an_error(api, backspool):
    lock = sqlite3.connect(backspool.store / "catalog.db")
    lock.execute("BEGIN IMMEDIATE")
    reply = api.post("/v1/context/save", json=context(said("lost")))
    lock.close()
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert load(api)["messages"] == []


def test_a_full_disk_is_an_error_and_what_was_saved_stays(backspool):
    backspool.store.mkdir()
    mount = 'mount -t tmpfs -o size=1m none "$BACKSPOOL_STORE" && exec "$@"'
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    api = backspool.serve("--guest", prefix=small_disk).client()
    for size in (400_000, 2000):
        for _ in range(2000):
            document = os.urandom(size).hex()
            reply = api.post("/v1/context/save", json=context([], document, user="guest"))
            if reply.status_code != 200:
                break
            saved = document
        assert reply.status_code == 507
        assert load(api)["current_blog_content"] == saved
