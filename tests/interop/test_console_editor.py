"""The console's editor, worksheets and history, in headless Chromium."""

import json

import pytest
from browsing import ENDLESS, MARKUP, keep_picture, run
from conftest import TOOLS, output_of
from playwright.sync_api import expect


def press_run(page, keys="Control+Enter"):
    with page.expect_response("**/console/run"):
        page.press("#sql", keys)
    expect(page.locator("#run")).to_be_enabled()


def select(page, start, end=None):
    page.locator("#sql").evaluate("(area, range) => area.setSelectionRange(...range)", [start, end or start])


def first_cell(page):
    return page.locator("#result tbody td").first


def sheets(page):
    return page.locator("#sheets .name")


def history(page):
    return page.get_by_role("list", name="Statements", exact=True).locator("code")


def test_colours_numbers_and_editing_keys(server, visit):
    page = visit(server)
    page.fill("#sql", f"SELECT count(*), 'a;\n{MARKUP}' -- from\n  FROM t")
    layer = page.locator("#editor .code-layer")
    expect(layer.locator(".keyword")).to_have_text(["SELECT", "FROM"])
    expect(layer.locator(".string")).to_have_text(f"'a;\n{MARKUP}'")
    expect(layer.locator(".comment")).to_have_text("-- from")
    assert page.locator("img").count() == 1  # The logo.
    before = page.input_value("#sql")
    for key, ending in [("Control+/", "\n  -- FROM t"), ("Control+z", "\n  FROM t"), ("Control+]", "\n    FROM t")]:
        page.keyboard.press(key)
        expect(page.locator("#sql")).to_have_value(before.removesuffix("\n  FROM t") + ending)

    page.locator("#sql").evaluate("""(area) => {
        area.value = Array.from({length: 5000}, (_, i) => `SELECT ${i + 1};`).join("\\n");
        area.dispatchEvent(new Event("input"));
        area.scrollTop = area.scrollHeight;
    }""")
    expect(page.locator("#editor .code-numbers div div").last).to_have_text("5000")
    expect(layer.locator(".constant").last).to_have_text("5000")
    expect(layer.locator(".constant").last).to_be_in_viewport()
    assert layer.locator(".keyword").count() < 50


def test_the_cursor_or_the_selection_picks_what_runs(server, visit):
    page = visit(server)
    text = "SELECT '😀😀😀;' AS a; SELECT $$;b$$;\n\n-- c; \nSELECT 3 + 4;\nSELECT nope"
    page.fill("#sql", text)

    def at(part):
        return len(text[: text.index(part)].encode("utf-16-le")) // 2

    for part, value in [(" SELECT $$", "😀😀😀;"), ("SELECT $$", ";b"), ("\n-- c", ";b"), ("c; ", "7")]:
        select(page, at(part))
        press_run(page)
        expect(first_cell(page)).to_have_text(value)
    expect(page.locator("#editor .code-numbers .marked")).to_have_text(["4"])
    select(page, at("SELECT 3"), at(" + 4"))
    press_run(page)
    expect(first_cell(page)).to_have_text("3")
    select(page, at("SELECT nope"), at("nope") + 4)
    press_run(page)
    expect(page.locator("#result .error")).to_contain_text("Line 5: SELECT nope")
    expect(page.locator("#editor .code-numbers .wrong")).to_have_text(["5"])
    assert page.locator("#sql").evaluate("(area) => [area.selectionStart, area.selectionEnd]") == [at("nope")] * 2


def test_a_script_shows_each_statement(server, visit):
    page = visit(server)
    run(
        page,
        """CREATE TABLE t (n INT) PARTITIONED BY (n); INSERT INTO t VALUES (1), (2), (3);
        FROM t WHERE n = 2; SELECT sum(n * n) FROM t;
        SELECT nope; DROP TABLE t""",
    )
    expect(page.locator("#statements .state")).to_have_text(["Done", "3 rows changed", "1 row", "1 row", "Failed"])
    expect(page.locator("#statements li").last).to_have_text("1 statement did not run")
    expect(page.locator("#result mark")).to_have_text("nope")
    page.locator("#statements button").last.focus()
    for value, files in [("14", "3 of 3 files"), ("2", "1 of 3 files")]:
        page.keyboard.press("ArrowUp")
        expect(first_cell(page)).to_have_text(value)
        expect(page.locator("#profile")).to_contain_text(files)
    keep_picture(page, "script")


def test_completion_and_the_tab_key(server, visit):
    server.run('CREATE TABLE trips (distance INT, "driver name" TEXT); CREATE TABLE other (dimple INT)')
    page = visit(server)
    editor, options = page.locator("#sql"), page.locator("#completions:visible li")
    editor.fill("FROM other; SELECT  FROM tri")
    page.keyboard.type("p")
    page.keyboard.press("Tab")
    expect(editor).to_have_value("FROM other; SELECT  FROM trips")
    page.keyboard.press("Tab")
    expect(page.locator("#run")).to_be_focused()

    editor.focus()
    select(page, len("FROM other; SELECT "))
    page.keyboard.press("Control+Space")
    expect(options).to_have_text(['"driver name"', "distance"])
    keep_picture(page, "completion")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(editor).to_have_value("FROM other; SELECT distance FROM trips")

    # A list that opened by itself does not take Enter.
    editor.fill("")
    page.keyboard.type("SE")
    expect(options.filter(has_text="SEMI")).to_be_visible()
    page.keyboard.type("LE")
    expect(options).to_have_text(["SELECT"])
    page.keyboard.press("Enter")
    expect(editor).to_have_value("SELE\n")
    page.keyboard.type("zzz")
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(editor).not_to_be_focused()


def test_worksheets_and_history_outlast_a_reload(server, visit):
    page = visit(server)
    run(page, "SELECT 'first'")
    first = page.url
    page.get_by_role("button", name="New worksheet").click()
    expect(page.locator("#result")).to_be_hidden()
    for secret in ["SELECT 'password=hunter2'", "SELECT $$postgres://ana:hunter2@db$$", "SELECT 'password=hunter2"]:
        run(page, secret)
    run(page, "SELECT 'second'")
    page.get_by_role("button", name="Rename worksheet").click()
    page.keyboard.type(MARKUP)
    page.keyboard.press("Enter")
    expect(sheets(page).last).to_be_focused()
    page.go_back()
    expect(page.locator("#sql")).to_have_value("SELECT 'first'")
    expect(first_cell(page)).to_have_text("first")

    page.reload()
    expect(sheets(page)).to_have_text(["Worksheet 1", MARKUP])
    expect(page.locator("#sql")).to_have_value("SELECT 'first'")
    assert page.url == first
    page.get_by_role("button", name="History", exact=True).click()
    expect(history(page)).to_have_text(["SELECT 'second'", "SELECT 'first'"])
    assert "hunter2" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")

    page.get_by_role("button", name="Close worksheet").click()
    expect(sheets(page)).to_have_text([MARKUP])
    keep_picture(page, "history")
    page.get_by_role("list", name="Closed worksheets").get_by_role("button").click()
    expect(sheets(page)).to_have_text(["Worksheet 1", MARKUP])
    history(page).first.click()
    expect(sheets(page)).to_have_count(3)
    expect(page.locator("#sql")).to_have_value("SELECT 'second'")

    for _ in range(3):
        page.get_by_role("button", name="Close worksheet").click()
    page.evaluate("void (window.confirm = () => true)")
    page.get_by_role("button", name="Erase").click()
    expect(history(page)).to_have_count(0)
    assert "SELECT" not in page.evaluate("JSON.stringify(localStorage)")


def test_two_tabs_keep_each_others_worksheets(server, visit):
    page = visit(server)
    page.fill("#sql", "one")
    other = page.context.new_page()
    other.goto(server.http)
    expect(other.locator("#sql")).to_have_value("one")
    other.fill("#sql", "one, edited")
    expect(page.locator("#sql")).to_have_value("one, edited")
    other.get_by_role("button", name="Close worksheet").click()
    other.fill("#sql", "two")
    expect(sheets(page)).to_have_count(2)
    page.fill("#sql", "one, still here")
    expect(sheets(other)).to_have_count(2)

    # A tab gets no word of its own writes, so this is like an edit that it slept through.
    page.evaluate("""() => {
        for (const [key, value] of Object.entries(localStorage)) localStorage[key] = value.replace("still here", "missed");
    }""")
    page.fill("#sql", "one, latest")
    page.reload()
    expect(sheets(page)).to_have_count(3)
    for i, text in enumerate(["one, latest", "two", "one, missed"]):
        sheets(page).nth(i).click()
        expect(page.locator("#sql")).to_have_value(text)


@pytest.mark.parametrize("reason", ["more than 1,000,000 characters", "storage is full"])
def test_a_text_that_is_not_saved_says_so(server, visit, reason):
    page = visit(server)
    page.fill("#sql", "SELECT 1")
    if "full" in reason:
        page.evaluate("""() => {
            for (let size = 1 << 22; size >= 1; size /= 2) try { localStorage[size] = "x".repeat(size) } catch {}
        }""")
    page.locator("#sql").evaluate(
        "(area, size) => { area.value = 'x'.repeat(size); area.dispatchEvent(new Event('input')) }",
        1000 if "full" in reason else 1_000_001,
    )
    expect(page.locator("#notice")).to_contain_text(reason)
    assert page.evaluate("Boolean(window.onbeforeunload)")


def test_each_user_has_their_own(start, visit):
    hashed = output_of(TOOLS / "flightlake", "passwd", input="pw\n").strip()
    page = visit(start("--password", "pw", "--users", json.dumps([{"name": "ana", "hash": hashed, "role": "reader"}])))
    for user, found in [("admin", []), ("ana", []), ("admin", ["SELECT 'of admin'"])]:
        page.get_by_label("User").fill(user)
        page.get_by_label("Password").fill("pw")
        page.get_by_role("button", name="Log in").click()
        expect(sheets(page)).to_have_count(1)
        expect(page.locator("#sql")).to_have_value("".join(found))
        if not page.locator("#history").is_visible():
            page.get_by_role("button", name="History", exact=True).click()
        expect(history(page)).to_have_text(found)
        run(page, f"SELECT 'of {user}'")
        page.click("#logout")
        expect(page.locator("#login")).to_be_visible()
        assert f"of {user}" not in page.content() + page.input_value("#sql")


def test_previews_have_a_worksheet_of_their_own(server, visit):
    server.run("CREATE TABLE t AS SELECT 0 AS n")
    page = visit(server)
    insert = "INSERT INTO t VALUES (1)"
    run(page, insert)

    def preview(button):
        page.locator("#tree").get_by_role("button", name="t", exact=True).click()
        page.click(button)

    for button, rows in [("#table .primary", "2 rows"), (".timeline li button >> nth=-1", "1 row")]:
        page.reload()
        preview(button)
        expect(page.locator("#status")).to_contain_text(rows)
        press_run(page, "Control+Shift+Enter")
        expect(page.locator("#status")).to_contain_text(rows)
    assert server.run("SELECT count(*) FROM t") == [(2,)]
    expect(sheets(page)).to_have_text(["Worksheet 1", "Preview"])
    page.fill("#sql", "SELECT 'mine now'")
    sheets(page).first.click()
    expect(page.locator("#sql")).to_have_value(insert)

    # During another query, a preview waits, and shows only its own rows.
    page.fill("#sql", ENDLESS)
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("running for")
    preview(".timeline li button >> nth=-1")
    expect(sheets(page)).to_have_text(["Worksheet 1", "Preview", "Preview 2"])
    expect(page.locator("#status")).to_have_text("Waiting: Worksheet 1 is running")
    expect(page.locator("#result")).to_be_hidden()
    [(running,)] = server.run("SELECT id FROM sys.queries WHERE state = 'running' AND sql = ?", [ENDLESS])
    server.run(f"CALL kill_query({running})")
    expect(page.locator("#result tbody td")).to_have_text(["0"])
    sheets(page).first.click()
    expect(page.locator("#result .error")).to_contain_text("killed")
