"""The console's tree, tables, materialized views and sync, in headless Chromium."""

import json
import re

import pytest
from browsing import MARKUP, keep_picture, run
from conftest import PROGRAM, output_of
from playwright.sync_api import expect

INSTANT = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"


@pytest.fixture
def guarded(start):
    """A server with an admin, the reader ana, and bo, who is an admin of one schema."""
    hashed = output_of(PROGRAM, "passwd", input="secret\n").strip()
    users = [
        {"name": "ana", "hash": hashed, "role": "reader"},
        {"name": "bo", "hash": hashed, "role": "admin", "schemas": ["other"]},
    ]
    server = start("--password", "secret", "--users", json.dumps(users))
    server.login = {"username": "admin", "password": "secret"}
    return server


def log_in(page, user):
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill("secret")
    with page.expect_response("**/console/may-sync"):
        page.get_by_role("button", name="Log in").click()
    expect(page.locator("#who")).to_contain_text(user)
    return page


def open_table(page, name):
    page.locator("#tree").get_by_title(name, exact=True).click()
    expect(page.locator("#table pre").last).to_contain_text(f'"{name}"')


def figure(page, name):
    return page.locator(".tile", has=page.get_by_text(name, exact=True)).locator(".figure")


def fact(page, name):
    return page.locator(".facts:visible tr", has=page.get_by_text(name, exact=True)).locator("td").last


def select(locator):
    locator.evaluate("(node) => getSelection().selectAllChildren(node)")


def test_a_table_shows_its_live_rows_and_follows_any_clients_changes(server, visit):
    server.run("""CREATE TABLE t PARTITIONED BY (k)
        WITH ('write.update.mode' = 'merge-on-read', 'write.delete.mode' = 'merge-on-read')
        AS SELECT range AS id, range % 2 AS k, 0 AS v FROM range(100)""")
    page = visit(server)
    open_table(page, "t")
    expect(figure(page, "Rows")).to_have_text("100")
    expect(figure(page, "Hot")).to_have_text("0%")
    expect(fact(page, "Expiry")).to_contain_text("kept for 7 days, and the newest 100")
    first = page.locator(".timeline li").last
    expect(first.locator("time")).to_have_text(re.compile(f"^{INSTANT} UTC$"))
    first.locator("button").focus()
    select(page.locator(".columns td").first)

    server.run("UPDATE t SET v = 1 WHERE id < 30; DELETE FROM t WHERE id BETWEEN 25 AND 34")
    expect(figure(page, "Rows")).to_have_text("90")
    expect(figure(page, "Deleted rows")).to_have_text("40")
    expect(page.locator(".partitions td:nth-child(3)")).to_have_text(["45", "45"])
    expect(page.locator(".timeline li")).to_have_count(3)
    expect(first.locator("button")).to_be_focused()
    assert page.evaluate("getSelection().toString()") == "id"
    server.run("CALL warm_table('t')")
    expect(figure(page, "Hot")).to_have_text("100%")
    keep_picture(page, "health")

    server.run("ALTER TABLE t ADD COLUMN added DATE")
    expect(page.locator(".columns")).to_contain_text("added")
    server.run("DROP TABLE t")
    expect(page.locator("#table .error")).to_have_text("It has been dropped or renamed.")
    expect(page.locator("#tree button")).to_have_count(0)
    server.run("CREATE VIEW t AS SELECT 1 AS again")
    expect(page.locator("#table pre")).to_contain_text("CREATE VIEW")
    expect(page.locator("#tree button")).to_have_count(1)


def test_a_table_shows_the_tabs_own_transaction_and_zone(server, visit):
    server.run("CREATE TABLE t AS FROM range(5)")
    page = visit(server)
    open_table(page, "t")
    for sql, rows in [("SET TimeZone = 'Asia/Kolkata'; BEGIN; DELETE FROM t WHERE range < 2", "3"), ("ROLLBACK", "5")]:
        run(page, sql)
        page.click("#table-tab")
        expect(figure(page, "Rows")).to_have_text(rows)
    [(local,)] = server.run(
        """SELECT strftime(committed_at AT TIME ZONE 'Asia/Kolkata', '%Y-%m-%d %H:%M:%S') FROM "t$snapshots" """
    )
    expect(page.locator(".timeline time")).to_have_text(f"{local} UTC+05:30")
    run(page, "DROP TABLE t")
    page.click("#table-tab")
    expect(page.locator("#table .error")).to_contain_text("main.t")


def test_the_tree_lists_columns_by_keyboard(server, visit):
    server.run(f'CREATE TABLE a (id INT PRIMARY KEY, "{MARKUP}" DECIMAL(9, 2)); CREATE VIEW b AS SELECT id FROM a')
    page = visit(server)
    columns, tables = page.locator("#tree li"), page.locator("#tree button")
    expect(tables).to_have_count(2)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    page.focus("#filter")
    press("ArrowDown", "ArrowDown", "ArrowRight")
    expect(columns).to_have_text(["id INTEGER", f"{MARKUP} DECIMAL(9,2)"])
    expect(tables.first).to_have_attribute("aria-expanded", "true")
    press("ArrowRight", "ArrowDown")
    expect(columns.last).to_be_focused()
    press("ArrowLeft")
    expect(tables.first).to_be_focused()
    page.locator(".expander").last.click()
    expect(columns).to_have_count(3)
    run(page, "ALTER TABLE a ADD COLUMN added DATE")
    expect(columns.nth(2)).to_have_text("added DATE")
    keep_picture(page, "tree")
    tables.first.press("ArrowLeft")
    expect(columns).to_have_text(["id INTEGER"])
    press("ArrowDown", "Enter")
    expect(page.locator("#table h2")).to_have_text("main.b")
    press("Home", "ArrowLeft")
    expect(tables.first).to_be_hidden()
    assert page.locator("img").count() == 1  # The logo.


def test_a_materialized_view(guarded, visit):
    server = guarded
    server.run("""CREATE TABLE sales AS SELECT 1 AS shop, '5' AS amount; CREATE TABLE shops AS SELECT 1 AS shop;
        CREATE MATERIALIZED VIEW totals AS SELECT shop, sum(amount::INT) FROM sales JOIN shops USING (shop) GROUP BY 1;
        CREATE MATERIALIZED VIEW timed WITH ('target_lag' = '1 day') AS FROM shops; CREATE VIEW plain AS FROM totals;
        INSERT INTO sales VALUES (1, '2')""")
    page = log_in(visit(server), "admin")
    refresh = page.get_by_role("button", name="Refresh", exact=True)
    marked = ["plainview", "sales", "shops", "timedmaterialized", "totalsmaterialized"]
    expect(page.locator("#tree button")).to_have_text(marked)
    expect(page.get_by_role("button", name="Sync")).to_be_visible()
    open_table(page, "sales")
    assert page.locator(".freshness").count() == refresh.count() == 0
    open_table(page, "timed")
    expect(fact(page, "Target lag")).to_have_text("1 day")
    expect(fact(page, "Next run")).to_have_text(re.compile(f"^{INSTANT} UTC$"))

    open_table(page, "totals")
    expect(fact(page, "Lag")).to_have_text(re.compile(r"^[\d.]+ (ms|s|min)$"))
    expect(fact(page, "Last refresh")).to_contain_text("full: it was created")
    expect(fact(page, "Next run")).to_have_text("only on request")
    expect(fact(page, "Sources")).to_have_text("main.sales, main.shops")
    refresh.click()
    expect(fact(page, "Last refresh")).to_contain_text("incremental")
    expect(fact(page, "Lag")).to_have_text("up to date")
    assert server.run("FROM totals") == [(1, 7)]

    server.run("INSERT INTO sales VALUES (1, ?)", [MARKUP])
    refresh.click()
    expect(page.locator("#table .error")).to_contain_text(MARKUP)
    expect(refresh).to_be_enabled()
    assert page.locator("img").count() == 1  # The logo.
    keep_picture(page, "materialized")

    page = log_in(visit(server), "ana")
    open_table(page, "totals")
    hidden = "materialized view main.totals: the refresh failed; its owner can see why in sys.materialized_views"
    expect(page.locator("#table .error")).to_have_text(hidden)
    expect(page.get_by_role("button", name="Refresh", exact=True)).to_have_count(0)
    expect(page.get_by_role("button", name="Sync")).to_be_hidden()
    page.get_by_role("button", name="Views", exact=True).click()
    expect(page.locator("#views .error")).to_have_text(hidden)
    expect(page.get_by_role("button", name="Refresh", exact=True)).to_have_count(0)

    page = log_in(visit(server), "bo")
    page.get_by_role("button", name="Views", exact=True).click()
    expect(page.locator("#views")).to_contain_text("No materialized views yet")
    page.goto(f"{server.http}/#/table/main/sales")
    expect(page.locator("#table .error")).to_be_visible()
    server.login = {"username": "bo", "password": "secret"}
    for suffix in ["health", "file_health"]:
        with pytest.raises(Exception, match="main"):
            server.run(f'FROM main."sales${suffix}"')
    expect(page.get_by_role("button", name="Sync")).to_be_hidden()


def test_the_graph_of_materialized_views(server, visit):
    server.run(f"""CREATE TABLE sales AS SELECT 1 AS shop, '5' AS amount; CREATE TABLE shops AS SELECT 1 AS shop;
        CREATE MATERIALIZED VIEW totals AS SELECT shop, sum(amount::INT) AS total FROM sales GROUP BY 1;
        CREATE MATERIALIZED VIEW "{MARKUP}" AS FROM totals JOIN shops USING (shop)""")
    page = visit(server)
    page.get_by_role("button", name="Views", exact=True).click()
    totals, last = (page.locator("#views button.node", has_text=name) for name in ("totals", MARKUP))
    expect(page.locator("#views .source")).to_have_text(["main.shops", "main.sales"])
    expect(page.locator("#views .link")).to_have_count(3)
    expect(page.locator("#views .state")).to_have_text(["up to date"] * 2)
    assert totals.bounding_box()["x"] < last.bounding_box()["x"]

    last.click()
    server.run("INSERT INTO sales VALUES (1, '2')")
    expect(totals).to_contain_text("behind")
    expect(last).to_be_focused()
    page.keyboard.press("ArrowLeft")
    expect(totals).to_be_focused()
    assert page.url.endswith("#/views/main/totals")
    page.get_by_role("button", name="Refresh", exact=True).press("Enter")
    expect(totals).to_contain_text("up to date")
    assert server.run("FROM totals") == [(1, 7)]

    server.run("INSERT INTO sales VALUES (1, 'many')")
    page.get_by_role("button", name="Refresh", exact=True).click()
    expect(totals).to_contain_text("failed")
    expect(page.locator("#views .error")).to_contain_text("many")
    assert page.locator("img").count() == 1  # The logo.
    keep_picture(page, "views")
    server.run("DELETE FROM sales WHERE amount = 'many'; REFRESH MATERIALIZED VIEW totals")
    expect(totals).to_contain_text("up to date")
    expect(page.locator("#views .error")).to_have_count(0)

    page.get_by_role("link", name="main.totals").click()
    expect(page.locator("#table h2")).to_have_text("main.totals")
    page.go_back()
    expect(totals).to_have_attribute("aria-pressed", "true")


def test_sync_shows_states_rows_and_errors(lake, pg, visit):
    pg.run("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t SELECT generate_series(1, 100), 0")
    page = visit(lake)
    page.get_by_role("button", name="Sync").click()
    expect(page.locator("#sync")).to_contain_text("No table follows")
    lake.run("CALL sync.add_table('t')")
    expect(page.locator("#sync .state")).to_have_text("STREAMING")
    cells = page.locator("#sync tbody tr").first.locator("td")
    select(cells.first)
    pg.run("UPDATE t SET v = 1 WHERE id <= 30", "DELETE FROM t WHERE id > 90")
    expect(page.locator("#sync th").nth(6)).to_have_text("Changes synced")
    expect(cells.nth(6)).to_have_text("140")
    expect(cells.nth(7)).to_have_text("90")
    pg.run(f'ALTER TABLE t RENAME id TO "{MARKUP}"')
    expect(page.locator("#sync .error")).to_contain_text(MARKUP)
    assert page.evaluate("getSelection().toString()") == cells.first.text_content()
    keep_picture(page, "sync")
    open_table(page, "t")
    expect(figure(page, "Rows")).to_have_text("90")
    expect(page.locator(".partitions td:nth-child(3)")).to_have_text(["90"])
