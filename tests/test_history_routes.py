from helpers import create, load, ok, said, save


def test_a_write_with_a_stale_tag_changes_nothing(api):
    save(api, said("a"), "one")
    ok(api.post("/v1/threads/c/versions", json={"title": "First"}))
    stale = {"if-match": api.get("/v1/threads/c").headers["etag"]}
    save(api, said("a"), "two")
    for reply in (
        api.post("/v1/threads/c/restore", json={"ref": "v1"}, headers=stale),
        api.post("/v1/threads/c/fork", json={"name": "f"}, headers=stale),
        api.delete("/v1/threads/c/versions/1", headers=stale),
        api.delete("/v1/threads/c", headers=stale),
    ):
        assert reply.status_code == 412
    fresh = {"if-match": api.get("/v1/threads/c").headers["etag"]}
    reply = api.post("/v1/threads/c/restore", json={"ref": "v1"}, headers=fresh)
    assert reply.headers["etag"] == f'"{ok(reply)["id"]}"'
    assert load(api)["current_blog_content"] == "one"


def test_lists_are_paged(api):
    for number in range(5):
        create(api, "text", name="a/b c")
        save(api, [], name=f"t{number}")
    for path, key, expected in [
        ("/v1/threads", "name", ["a/b c", "t0", "t1", "t2", "t3", "t4"]),
        ("/v1/threads/a%2Fb%20c/versions", "version", [5, 4, 3, 2, 1]),
        ("/v1/threads/a%2Fb%20c/checkpoints", "position", [5, 4, 3, 2, 1]),
    ]:
        pages = [ok(api.get(path, params={"limit": 2}))]
        while cursor := pages[-1]["next"]:
            pages.append(ok(api.get(path, params={"limit": 2, "cursor": cursor})))
        assert [item[key] for page in pages for item in page["items"]] == expected


def test_a_fork_outlives_its_source_and_a_diff_names_what_changed(api):
    save(api, said("a"), "old text")
    ok(api.post("/v1/threads/c/versions", json={}))
    save(api, said("a", "b"), "new text")
    slots = {slot["slot"]: slot for slot in ok(api.get("/v1/threads/c/diff"))["slots"]}
    assert [words["text"] for words in slots["document"]["words"]] == ["old", "new", " text"]
    assert slots["messages"]["items"][0]["added"] == said("a", "b")[1:]
    assert ok(api.get("/v1/threads/c?at=v1"))["document"] == "old text"

    ok(api.post("/v1/threads/c/fork", json={"ref": "v1", "name": "f"}))
    assert api.post("/v1/threads/c/fork", json={"name": "f"}).status_code == 409
    ok(api.delete("/v1/threads/c"))
    assert api.get("/v1/threads/c").status_code == 404
    assert load(api, "f")["current_blog_content"] == "old text"
