"""A conversation's editor and versions, in Chromium."""

import json

from browsing import answer, check_access, follow, press
from helpers import Agent, create, said, save
from playwright.sync_api import expect


def editor(page):
    return page.get_by_label("Document", exact=True)


def write(page, text):
    editor(page).fill(text)
    expect(page.locator("#saved")).to_have_text("Saved")


def send(page, text):
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".message").last).to_contain_text(text)


def card(page, number):
    return page.get_by_role("article", name=f"Version {number}")


def test_the_whole_timeline_from_an_empty_store(workbench):
    page = workbench().open()
    expect(page.locator("main")).to_contain_text("Nothing is saved here yet")
    check_access(page)
    press(page, "New conversation")
    answer(page, "Create", name="Python / guide?")
    expect(page.locator("#composer")).to_contain_text("--model-url")

    send(page, "Tell me about Python")
    write(page, "# Python\n\nIt is a small language.")
    press(page, "Save as version")
    check_access(page)
    answer(page, "Save", title="First", description="Only a start", tone="formal", length="short")
    send(page, "More, please")
    editor(page).fill("# Python\n\nIt is a large language.")
    press(page, "Save as version")
    answer(page, "Save", title="Second")
    expect(card(page, 2)).to_contain_text("ACTIVE")

    follow(card(page, 1), "First")
    expect(page.locator(".words del")).to_have_text("small")
    expect(page.locator(".words ins")).to_have_text("large")
    expect(page.locator(".message")).to_have_count(1)
    check_access(page)
    follow(card(page, 1), "Details")
    expect(page.locator("dl")).to_contain_text("Only a startToneformalLengthshort")
    page.reload()
    expect(page.locator("dl")).to_contain_text("formal")
    page.go_back()
    expect(page.locator(".words del")).to_have_text("small")
    follow(page, "Back to now")

    editor(page).fill("Typed just before restoring")
    press(card(page, 1), "Restore")
    expect(editor(page)).to_have_value("# Python\n\nIt is a small language.")
    expect(page.locator(".message")).to_have_count(1)
    expect(card(page, 1)).to_contain_text("ACTIVE")
    check_access(page)
    follow(page, "Preview")
    expect(page.get_by_role("heading", name="Python", exact=True)).to_be_visible()
    press(page, "Undo")
    follow(page, "Write")
    expect(editor(page)).to_have_value("Typed just before restoring")
    expect(page.locator(".message")).to_have_count(2)

    expect(page.locator(".checkpoints")).to_have_count(0)
    page.locator(".fold").last.click()
    expect(page.locator(".checkpoints")).to_contain_text("Tell me about Python")
    press(card(page, 2), "Delete")
    answer(page, "Delete")
    expect(card(page, 2)).to_have_count(0)
    press(card(page, 1), "Fork")
    answer(page, "Fork", name="other")
    expect(page.locator("h1")).to_have_text("other")
    expect(editor(page)).to_have_value("# Python\n\nIt is a small language.")


def test_two_tabs_follow_each_other_and_never_overwrite_silently(workbench):
    bench = workbench()
    agent = Agent(bench.api)
    agent("PUT", "/document", {"content": "One\r\nline"})
    first, second = bench.open("c"), bench.open("c")
    expect(editor(second)).to_have_value("One\nline")
    assert agent("GET", "/document") == {"content": "One\r\nline"}
    agent.say("user", "The head moves, and that is no conflict")
    write(first, "From the first")
    expect(editor(second)).to_have_value("From the first")

    for choice, kept in [("Keep mine", "Mine"), ("Take theirs", "Theirs")]:
        second.route("**/document*", lambda route: route.abort())
        editor(second).fill(f"Mine {choice}")
        write(first, f"Theirs {choice}")
        second.unroute("**/document*")
        expect(second.locator("#theirs")).to_have_text(f"Theirs {choice}")
        assert agent("GET", "/document") == {"content": f"Theirs {choice}"}
        check_access(second)
        press(second, choice)
        for tab in (first, second):
            expect(editor(tab)).to_have_value(f"{kept} {choice}")
    press(second, "Undo")
    expect(editor(first)).to_have_value("Mine Take theirs")


def test_undo_never_takes_later_work_with_it(workbench):
    bench = workbench()
    create(bench.api, "Old")
    save(bench.api, said("Hello"), "New")
    page = bench.open("c")
    press(card(page, 1), "Restore")
    expect(editor(page)).to_have_value("Old")
    Agent(bench.api)("PUT", "/document", {"content": "Later"})
    press(page, "Undo")
    expect(page.locator("#notices")).to_contain_text("other work since")
    expect(editor(page)).to_have_value("Later")


def test_the_drafts_of_two_closed_tabs_both_come_back(workbench):
    bench = workbench()
    save(bench.api, said("Hello"), "Before")
    tabs = [bench.open("c"), bench.open("c")]
    for number, tab in enumerate(tabs):
        expect(editor(tab)).to_have_value("Before")
        tab.route("**/document*", lambda route: route.abort())
        editor(tab).fill(f"Draft {number}")
    tabs[0].get_by_label("Message", exact=True).fill("Not sent")
    for tab in tabs:
        tab.close()
    page = bench.open("c", tab="preview")
    expect(page.locator("#conflict")).to_be_visible()
    texts = {page.locator("#theirs").text_content(), page.locator("#text").input_value()}
    assert texts == {"Draft 0", "Draft 1"}
    expect(page.get_by_label("Message", exact=True)).to_have_value("Not sent")


def test_text_typed_while_the_server_is_down_outlives_its_tab(workbench, backspool):
    bench = workbench()
    save(bench.api, said("Hello"), "Before")
    page = bench.open("c")
    expect(editor(page)).to_have_value("Before")
    for closes in (False, True):
        bench.server.stop()
        editor(page).fill(f"Typed meanwhile {closes}")
        expect(page.locator("#saved")).to_contain_text("kept in this browser")
        if closes:
            page.close()
        bench.server = backspool.serve("--listen", bench.server.url.removeprefix("http://"))
        page = bench.open("c") if closes else page
        expect(page.locator("#saved")).to_have_text("Saved")
        assert backspool("-t", "c", "show", "document") == f"Typed meanwhile {closes}"


def test_a_conversation_that_has_only_versions_can_be_written_in(workbench):
    bench = workbench()
    create(bench.api, "Only here", user="guest")
    page = bench.open()
    follow(page.locator("table"), "c")
    write(page, "Live")
    press(card(page, 1), "Restore")
    expect(editor(page)).to_have_value("Only here")


def test_threads_are_imported_searched_and_paged(workbench, tmp_path):
    bench = workbench()
    export = tmp_path / "chats.jsonl"
    export.write_text("\n".join(json.dumps({"messages": said(f"n{n}")}) for n in range(60)))
    page = bench.open()
    press(page, "Import an export")
    page.get_by_label("File").set_input_files(export)
    answer(page, "Import")
    expect(page.locator("#notices")).to_contain_text("Imported 60")
    expect(page.locator("tbody tr").last).to_contain_text(" B")
    check_access(page)
    follow(page.locator(".pager"), "Older")
    expect(page.locator("tbody tr")).to_have_count(10)
    save(bench.api, said("Hello"), name="Green tea")
    page.get_by_label("Search threads").fill("TEA green")
    expect(page.locator("tbody a")).to_have_text(["Green tea"])
    follow(page, "Folders")
    expect(page.locator("#list")).to_contain_text("No thread matches")

    press(page, "New conversation")
    page.get_by_label("Name", exact=True).fill("Green tea")
    press(page, "Create")
    expect(page.get_by_role("dialog")).to_contain_text("already a thread")


def test_a_stranger_is_asked_for_a_token(workbench, backspool):
    bench = workbench()
    bench.context.clear_cookies()
    page = bench.open()
    check_access(page)
    page.get_by_label("Token").fill(backspool("token", "create", "ann"))
    press(page, "Sign in")
    save(bench.api, said("Not hers"))
    page.reload()
    expect(page.locator("main")).to_contain_text("Nothing is saved here yet")
