"""A store in PostgreSQL, as its users and its administrator meet it."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import time

import backspool as bs
import numpy as np
import pytest
from backspool.langgraph import BackspoolSaver
from graphs import contents, echo, on, say
from helpers import Agent, ok, said, save
from services import PgBouncer, Postgres, Proxy
from test_hooks import Chat


@pytest.fixture
def url(backspool, postgres):
    backspool.env["BACKSPOOL_STORE"] = postgres.new_store()
    return backspool.env["BACKSPOOL_STORE"]


def test_a_url_alone_is_a_whole_store(url, backspool, project):
    assert "there is no store" in backspool.fails("verify")
    large = os.urandom(20_000_000)
    project.write({"large": large, "small": "one"})
    backspool("save")
    chat = Chat(project)
    chat.prompt()
    with chat.tool():
        project.write({"large": "gone"})
    assert chat.rewind() == [["large"], []]
    assert (project.root / "large").read_bytes() == large
    backspool("drop", "--all-threads", "--yes")
    assert backspool.json("gc")["freed_bytes"] > 19_000_000


def test_no_password_is_shown_or_stored(url, backspool, project, postgres):
    project.write({"file": ""})
    backspool("save")
    chat, server = Chat(project), backspool.serve()
    chat.prompt()
    wrong = url.replace("sesame", "sesame2")
    with pytest.raises(bs.StorageError, match="password authentication failed") as refusal:
        bs.open(wrong)
    printed = [
        str(refusal.value),
        repr(bs.open(url, user="ann")),
        chat.briefing(),
        backspool("status"),
        backspool("--help"),
        backspool("--store", url + "&password=sesame", "restore", "v1"),
        backspool.fails("--store", wrong, "threads"),
        backspool.fails("copy", wrong),
        backspool.fails("install", "claude", status=2),
        server.owner().get("/thread", params={"name": project.root, "at": "v1"}).text,
        server.log.read_text(),
        backspool.fails("copy", "source", url, status=2),
    ]
    for bad in [
        "postgres://a:1/sesame@host/db",
        "postgres://a:#sesame@b",
        "mysql://a:sesame@b",
        "host=a password=sesame",
        "postgres://a/b?password=x&sesame",
    ]:
        printed.append(backspool.fails("--store", bad, "threads", status=2))
    assert [text for text in printed if "sesame" in text] == []
    assert not any("sesame" in str(path) for path in project.root.rglob("*"))
    backspool.env |= {"BACKSPOOL_STORE": url.replace(":sesame", ""), "PGPASSWORD": "sesame"}
    assert len(backspool.json("threads")) == 2


def test_normal_use_needs_no_ddl_rights_and_a_newer_store_is_refused(url, backspool, postgres):
    schema = url.rsplit("=", 1)[1]
    postgres.sql(f"CREATE ROLE {schema} LOGIN PASSWORD 'plain'")
    limited = url.replace("admin:sesame", f"{schema}:plain")
    assert "permission denied" in backspool.fails("--store", limited, "init")
    backspool("init")
    postgres.sql(
        f"GRANT USAGE ON SCHEMA {schema} TO {schema};"
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {schema}"
    )
    with bs.Run(limited, "run", keep_last=1) as run:
        for step in (1, 2):
            run.save(step, np.random.rand(100_000))
    backspool("--store", limited, "gc")
    assert postgres.sql(f"SET ROLE {schema}; SELECT count(*) FROM pg_control_system()") == "1"
    assert "format 1" in backspool("migrate")
    postgres.sql(f"UPDATE {schema}.format SET number = 99")
    assert "upgrade it" in backspool.fails("threads")


def test_certificates_are_checked_as_sslmode_asks(backspool, tmp_path, postgres):
    def certify(name, *options):
        new = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
        files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*new, *files, *options], cwd=tmp_path, check=True, capture_output=True)

    certify("ours")
    certify("other")
    leaf = ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=CA:FALSE"]
    certify("server", "-CA", "ours.pem", "-CAkey", "ours.key", *leaf)
    files = {"ssl_cert_file": tmp_path / "server.pem", "ssl_key_file": tmp_path / "server.key"}
    with Postgres(ssl="on", **files) as secure:
        for host, mode, roots, status in [
            ("localhost", "verify-full", "ours", 0),
            ("localhost", "verify-full", "other", 1),
            ("localhost", "verify-full", None, 1),
            ("127.0.0.1", "verify-full", "ours", 1),
            ("127.0.0.1", "verify-ca", "ours", 0),
            ("127.0.0.1", "require", "other", 1),
            ("127.0.0.1", "require", None, 0),
        ]:
            url = f"{secure.url.replace('127.0.0.1', host)}?sslmode={mode}"
            url += f"&sslrootcert={tmp_path}/{roots}.pem" if roots else ""
            failure = backspool.run("--store", url, "threads", status=status).stderr
            assert ("certificate" in failure) == bool(status)
    assert "TLS" in backspool.fails("--store", f"{postgres.url}?sslmode=require", "threads")


def converse(url, name):
    say(echo(BackspoolSaver(url)), *map(str, range(10)), config=on(name))


def test_forked_workers_share_a_store_through_pgbouncer(postgres):
    with PgBouncer(postgres) as bouncer:
        store = bs.open(postgres.new_store(bouncer.port))
        fork = multiprocessing.get_context("fork")
        workers = [fork.Process(target=converse, args=(store, name)) for name in "abcd"]
        for worker in workers:
            worker.start()
        with bs.Run(pickle.loads(pickle.dumps(store)), "run", keep_last=1) as run:
            while any(worker.is_alive() for worker in workers):
                run.save(run.step + 1, np.random.rand(100_000))
                store.gc()
        app = echo(BackspoolSaver(store))
        assert [len(contents(app, on(name))) for name in "abcd"] == [20] * 4
        assert store.verify() == []


def test_writers_to_different_threads_do_not_wait_for_one_another(url, postgres):
    store, schema = bs.open(url), url.rsplit("=", 1)[1]
    store.thread("held").save({"n": 1})
    hold = f"BEGIN; SELECT FROM {schema}.rows FOR UPDATE; SELECT pg_sleep(3); COMMIT"
    holder = threading.Thread(target=postgres.sql, args=[hold])
    holder.start()
    while "PgSleep" not in postgres.sql("SELECT wait_event FROM pg_stat_activity"):
        time.sleep(0.01)
    waiter = threading.Thread(target=store.thread("held").save, args=[{"n": 2}])
    waiter.start()
    store.thread("free").save({"other": [1]})
    assert waiter.is_alive()
    waiter.join()
    holder.join()
    assert store.thread("held").load() == {"n": 2}


@pytest.mark.parametrize("loss", ["request", "reply"])
def test_a_connection_lost_during_a_commit_neither_loses_nor_doubles_it(postgres, loss):
    proxy, losses = Proxy(postgres.port), []
    chat = bs.open(postgres.new_store(proxy.port)).conversation("c")
    proxy.cut = lambda request: losses.pop() if losses and b".apply(" in request else None
    for number in range(5):
        losses += [loss] * number
        chat.add_message("user", str(number))
        assert losses == []
    assert [message["content"] for message in chat.messages()] == list("01234")


def test_a_commit_takes_two_round_trips_and_a_load_three_whatever_the_history(postgres):
    proxy = Proxy(postgres.port)
    store = bs.open(postgres.new_store(proxy.port))
    chat, random = store.conversation("c"), np.random.default_rng(0)

    def trips(work):
        before = proxy.trips
        work()
        return proxy.trips - before

    assert max(trips(lambda: chat.add_message("user", "x" * 1000)) for _ in range(200)) == 2
    thread, items = store.thread("edited"), list(map(str, range(5000)))
    for edits in [0, 2000, 100, 20, 3]:
        for at in random.integers(5000, size=edits):
            items[at] += "!"
        thread.save({"items": items})
        # One more reads which keys the state has.
        assert trips(thread.load) <= 3 + 1
    assert thread.load() == {"items": items}


def test_a_run_has_one_writer_across_hosts_and_a_killed_one_blocks_nobody(url):
    code = (
        "import sys, backspool; run = backspool.Run(sys.argv[1], 'run');"
        "run.save(1, {}, wait=True); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, url], **pipes) as writer:
        writer.stdout.readline()
        run = bs.Run(url, "run", restart=True)
        with pytest.raises(bs.ConflictError, match="another writer"):
            run.save(2, {})
        writer.kill()
    run.save(2, {}, wait=True)


def test_events_and_tokens_work_across_servers(url, backspool):
    first, second = backspool.serve(), backspool.serve()
    token = ok(first.owner().post("/v1/tokens", json={"user_id": "ann"}))["token"]
    agent = Agent(first.client(token))
    with second.client(token).stream("GET", "/v1/threads/c/events") as events:
        agent.stream(agent.step(agent.say("assistant"), status="active"), "Far away")
        assert any("Far away" in line for line in events.iter_lines())
    backspool("token", "revoke", token)
    assert second.client(token).get("/v1/threads").status_code == 401


def test_metrics_count_requests_by_route_and_are_the_owners(backspool):
    server = backspool.serve()
    save(server.owner(), said("Hello"), name="private")
    server.owner().get("/v1/threads/private")
    metrics = server.owner().get("/metrics").text
    assert 'requests_total{method="GET",route="/v1/threads/{name}",status="200"} 1' in metrics
    assert "private" not in metrics
    assert server.user("ann").get("/metrics").status_code == 403
