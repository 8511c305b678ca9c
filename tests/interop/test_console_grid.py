"""The console's results: the grid, summaries, charts and downloads."""

import datetime
import json

import openpyxl
import pytest
from browsing import MARKUP, download, keep_picture, run
from playwright.sync_api import expect

# Each list has values whose texts are in another order, or that a JavaScript number cannot tell apart.
HARD_TO_SORT = {
    "BIGINT": ["9007199254740993", "9007199254740992", "-9223372036854775808", "10", "9", "-1"],
    "UBIGINT": ["18446744073709551615", "18446744073709551614", "2"],
    "HUGEINT": ["10", "9", "-1", "-2"],
    "DECIMAL(38,20)": ["1.00000000000000000002", "1.00000000000000000001", "-0.5", "-10", "0", "9"],
    "DOUBLE": ["nan", "inf", "-inf", "1e300", "1e-300", "-2", "10", "nan"],
    "DATE": ["infinity", "10000-01-01", "2024-02-29", "0044-03-15 (BC)", "0099-01-01", "-infinity", "0500-01-01 (BC)"],
    "TIMESTAMP_NS": ["2024-01-01 00:00:00.000000002", "2024-01-01 00:00:00.000000001", "1969-12-31 23:59:59.5"],
    "TIMESTAMPTZ": ["2024-10-27 02:10:00+01", "2024-10-27 02:50:00+02", "-infinity"],
    "TIME": ["24:00:00", "09:00:00.5", "09:00:00.05", "09:00:00"],
    "INTERVAL": ["1 year", "11 months", "2 days", "100 hours", "-1 day", "-3 hours", "10 days"],
    "VARCHAR": ["😀", "ｚ", "é", "a", "Z", "", "10", "9"],
    "BLOB": ["\\xFF", "a", "\\x00", "A"],
    "BOOLEAN": ["true", "false"],
    "INT[]": ["[10]", "[9, 1]", "[9]"],
    "ENUM('low', 'high')": ["high", "low"],
}


def heading(page, name):
    return page.get_by_role("columnheader").filter(has=page.get_by_text(name, exact=True))


def sort_by(page, name, order):
    heading(page, name).click()
    expect(heading(page, name)).to_have_attribute("aria-sort", order)


def column(page, index):
    return page.locator(f".grid td[aria-colindex='{index + 1}']")


def button(page, name):
    return page.locator(".result").get_by_role("button", name=name, exact=True)


def clipboard(page):
    page.context.grant_permissions(["clipboard-read"])
    return page.evaluate("navigator.clipboard.readText()")


def summary(page):
    """The NULLs, distinct values, least, greatest and mean of each column."""
    expect(page.locator("table.summary:not([aria-busy])")).to_be_visible()
    return [row.locator("td").all_text_contents()[:5] for row in page.locator("table.summary tbody tr").all()]


def test_the_grid_sorts_as_sql_does(server, visit):
    page = visit(server)
    lists = [f"unnest({[*values[:1], None, *values[1:]]})::{kind}" for kind, values in HARD_TO_SORT.items()]
    columns = ", ".join(f"{values} AS c{i}" for i, values in enumerate(lists)).replace("None", "NULL")
    sql = f"SELECT unnest(range(9)) AS n, {columns}".replace("\\\\", "\\")
    page.set_viewport_size({"width": 3200, "height": 900})
    run(page, "SET TimeZone = 'Europe/Berlin'")
    run(page, sql)
    for i in range(len(lists)):
        for order, word in [("ascending", "ASC"), ("descending", "DESC")]:
            sort_by(page, f"c{i}", order)
            ranks = dict(server.run(f"SELECT n, rank() OVER (ORDER BY c{i} {word} NULLS LAST) FROM ({sql})"))
            assert [ranks[int(n)] for n in column(page, 0).all_text_contents()] == sorted(ranks.values()), lists[i]
    heading(page, f"c{i}").click()
    expect(column(page, 0)).to_have_text([str(n) for n in range(9)])


def test_more_rows_than_the_page_holds(server, visit):
    page = visit(server)
    run(page, "SELECT range AS n, range % 7 AS n FROM range(250000) -- Two columns share a name.")
    if button(page, "Count all").is_visible():  # Only a slow machine has not counted them by now.
        button(page, "Count all").click()
    expect(page.locator(".result .count")).to_have_text("The first 100,000 of 250,000 rows")
    page.locator(".grid").press("Control+End")
    expect(column(page, 0).last).to_have_text("99999")
    expect(column(page, 0).last).to_be_in_viewport()
    assert page.locator(".grid tbody tr").count() < 60

    button(page, "Summary").click()
    expect(page.locator(".result .note")).to_contain_text("A summary of only the first 100,000 rows")
    assert summary(page)[0] == ["0", "100,000", "0", "99999", "49999.5"]
    button(page, "Summarize all rows").click()
    expect(page.locator(".result .note")).to_contain_text("A summary of all 250,000 rows")
    assert summary(page) == [["0", "250,000", "0", "249999", "124999.5"], ["0", "7", "0", "6", "3"]]
    button(page, "Chart").click()
    expect(page.locator(".result .note")).to_have_text("A chart of only the first 100,000 rows.")

    button(page, "Rows").click()
    expect(column(page, 0).last).to_have_text("99999")  # The grid has kept its place.
    first = page.get_by_role("columnheader").first
    first.click()
    first.click()
    expect(column(page, 0).first).to_have_text("249999")
    expect(page.locator(".grid th span")).to_have_text(["n", "n"])
    expect(page.locator(".result .count")).to_have_text("The first 100,000 of 250,000 rows")

    # A write is not run again, so its rows can only be sorted in part.
    run(page, "CREATE TABLE t (n BIGINT)")
    run(page, "INSERT INTO t FROM range(100001) RETURNING n")
    sort_by(page, "n", "ascending")
    expect(page.locator(".result .note")).to_have_text("Only the first 100,000 rows are sorted.")
    expect(button(page, "CSV")).to_have_count(0)
    assert server.run("SELECT count(*) FROM t") == [(100001,)]


def test_counting_and_sorting_a_result_without_end_can_be_stopped(server, visit):
    page = visit(server)
    run(page, "BEGIN; CREATE TABLE kept AS SELECT 1 AS n")
    run(page, "SELECT range AS n FROM range(1000000000000000) WHERE hash(range) <> 1")
    expect(page.locator(".result .count")).to_contain_text("The first 100,000 of at least")
    for start, words in [(button(page, "Count all"), "Counting"), (heading(page, "n"), "Sorting")]:
        start.click()
        expect(page.locator(".result .note")).to_contain_text(words)
        with page.expect_response(lambda reply: reply.url.endswith("/downloading") and reply.json()["ended"]):
            button(page, "Stop").click()
    assert server.run("FROM sys.queries WHERE state = 'running' AND contains(sql, 'AS result' || '(')") == []
    expect(page.locator(".grid [aria-sort]")).to_have_count(0)
    run(page, "COMMIT")
    assert server.run("FROM kept") == [(1,)]


def test_select_copy_and_read_in_full(server, visit):
    page = visit(server)
    texts = ["=1+1", " @a", 'a\t"b"\nc', "a;=1", MARKUP]
    values = ", ".join(f"('{text}', {-i})" for i, text in enumerate(texts))
    run(page, f"""FROM (VALUES {values}, (NULL, '-inf'::DOUBLE)) AS t("=text", n)""")
    button(page, "Copy").click()
    assert clipboard(page) == f'\'=text\tn\n\'=1+1\t0\n\' @a\t-1\n"a\t""b""\nc"\t-2\n"a;=1"\t-3\n{MARKUP}\t-4\n\t\'-Inf'
    column(page, 0).first.drag_to(column(page, 1).nth(1))
    page.keyboard.press("Control+c")
    assert clipboard(page) == "'=1+1\t0\n' @a\t-1"
    for key in ["ArrowDown", "Shift+ArrowDown", "Control+c"]:
        page.keyboard.press(key)
    assert clipboard(page) == "-2\n-3"
    expect(page.locator(".result .note")).to_have_text("Copied 2 rows of 1 column")
    for key in ["Control+ArrowUp", "ArrowUp", "Enter"]:
        page.keyboard.press(key)
    expect(column(page, 1).first).to_have_text("-Inf")
    column(page, 0).nth(1).dblclick()
    expect(page.locator("dialog.value pre")).to_have_text(MARKUP)
    assert page.locator("img").count() == 1  # The logo.
    page.keyboard.press("Escape")

    wide = ", ".join(f"{i} AS c{i}" for i in range(500))
    run(page, f"SELECT {wide}, '=' || repeat('long ', 20000) || 'end' AS last")
    page.locator(".grid").press("End")
    expect(heading(page, "last")).to_be_in_viewport()
    assert page.locator(".grid td").count() < 40
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Copy as it is").click()
    assert clipboard(page) == page.locator("dialog.value pre").text_content() == "=" + "long " * 20000 + "end"
    page.keyboard.press("Escape")
    expect(page.locator(".grid")).to_be_focused()

    run(page, "SELECT repeat('a ', 2200000) AS cut")
    button(page, "Copy").click()
    expect(page.locator(".result .note")).to_contain_text("with values that are cut short")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_summary_and_chart(server, visit, scheme):
    page = visit(server, scheme)
    sql = f"""SELECT DATE '2024-01-01' + i::INT AS day, CASE WHEN i <> 50 THEN (i * i / 8)::DECIMAL(9,2) END AS sales,
        9007199254740993 + i AS id, ['north', 'south', '{MARKUP}'][i % 3 + 1] AS shop FROM range(120) AS t(i)"""
    run(page, sql)
    keep_picture(page, f"grid-{scheme}")
    button(page, "Expand").click()
    expect(page.locator(".grid tr[aria-rowindex='25']")).to_be_in_viewport()
    page.keyboard.press("Escape")
    expect(button(page, "Expand")).to_have_attribute("aria-pressed", "false")
    button(page, "Summary").click()
    [(mean,)] = server.run(f"SELECT round(avg(sales), 6) FROM ({sql})")
    assert summary(page) == [
        ["0", "120", "2024-01-01", "2024-04-29", ""],
        ["1<1%", "119", "0.00", "1770.13", str(mean)],
        ["0", "120", "9007199254740993", "9007199254741112", "9007199254741052.5"],
        ["0", "3", MARKUP, "south", ""],
    ]
    keep_picture(page, f"summary-{scheme}")

    button(page, "Chart").click()
    chart = page.get_by_role("img", name="A line chart of sales by day")
    assert chart.locator(".line").get_attribute("d").count("M") == 2  # The NULL is a gap.
    expect(page.locator(".chart .caveat")).to_contain_text("in 1 of the rows")
    chart.press("End")
    expect(page.locator(".readout [role=status]")).to_have_text("2024-04-29 · sales: 1770.13")
    keep_picture(page, f"line-{scheme}")

    run(page, f"FROM (VALUES ('north', 40, 1), ('south', -10, 2), ('{MARKUP}', 20, 3)) AS t(shop, gain, staff)")
    button(page, "Chart").click()
    bars = page.locator(".chart rect")
    expect(bars).to_have_count(3)
    north, south, third = (bar.bounding_box() for bar in bars.all())
    assert [north["height"] / south["height"], third["height"] / south["height"]] == pytest.approx([4, 2], 0.01)
    assert south["y"] == pytest.approx(north["y"] + north["height"], abs=0.1)
    button(page, "staff").click()
    expect(bars).to_have_count(6)
    keep_picture(page, f"bars-{scheme}")
    assert page.locator("img").count() == 1  # The logo.


def test_downloads_keep_text_as_text_and_numbers_exact(server, visit, tmp_path):
    texts = [MARKUP, "=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "a;=1", "007", "1-2", "é\x01_x0041_"]
    listed = ", ".join(f"'{text}'" for text in texts)
    page = visit(server)
    run(page, f'SELECT unnest([{listed}]) AS "={MARKUP}", -9007199254740993 AS big, -5 AS small ORDER BY 1')
    texts.sort()
    rows = json.loads(download(page, "JSON", tmp_path).read_text())
    assert [list(row.values()) for row in rows] == [[text, -9007199254740993, -5] for text in texts]
    lines = download(page, "CSV", tmp_path).read_bytes().decode().splitlines()
    assert lines[0] == f"\ufeff'={MARKUP},big,small"
    assert [line.removesuffix(",-9007199254740993,-5") for line in lines[1:]] == (
        ["' =1", "'+1", "'-2+3", "007", "1-2", MARKUP, "'=1+1", "'@SUM(A1)", '"a;=1"', texts[-1]]
    )
    cells = list(openpyxl.load_workbook(download(page, "Excel", tmp_path)).active)[1:]
    assert [openpyxl.utils.escape.unescape(row[0].value) for row in cells] == texts
    assert {(row[0].data_type, row[1].value, row[2].value) for row in cells} == {("s", "-9007199254740993", -5)}


def test_downloads_keep_every_column_and_have_real_dates(server, visit, tmp_path):
    page = visit(server)
    run(page, "SELECT a.name, b.name, 3 AS name_1 FROM (SELECT 1 AS name) a, (SELECT 2 AS name) b")
    assert json.loads(download(page, "JSON", tmp_path).read_text()) == [{"name": 1, "name_2": 2, "name_1": 3}]
    expect(page.locator(".transfer")).to_contain_text("Downloaded 1 row")

    cells = {
        "DATE '2024-02-29'": datetime.datetime(2024, 2, 29),
        "DATE '1900-03-01'": datetime.datetime(1900, 3, 1),
        "TIMESTAMP '9999-12-31 23:59:59.999'": datetime.datetime(9999, 12, 31, 23, 59, 59, 999000),
        "TIMESTAMP_S '1969-07-20 20:17:40'": datetime.datetime(1969, 7, 20, 20, 17, 40),
        "TIMESTAMPTZ '2024-06-01 12:00:00+02'": datetime.datetime(2024, 6, 1, 10),
        "TIME '13:14:15.5'": datetime.time(13, 14, 15, 500000),
        "DATE '1900-02-28'": "1900-02-28",
        "DATE '10000-01-01'": "10000-01-01",
        "DATE 'infinity'": "infinity",
        "TIMESTAMP_NS 'infinity'": "infinity",
        "TIMESTAMP '2024-01-01 00:00:00.000001'": "2024-01-01 00:00:00.000001",
        "TIME '24:00:00'": "24:00:00",
        "NULL::DATE": None,
    }
    run(page, "SET TimeZone = 'Asia/Tokyo'")
    run(page, f"SELECT {', '.join(cells)}")
    sheet = openpyxl.load_workbook(download(page, "Excel", tmp_path)).active
    assert [cell.value for cell in sheet[2]] == list(cells.values())
    assert "UTC" in sheet["E2"].number_format


def test_a_download_shows_its_progress_and_why_it_failed(server, visit):
    page = visit(server)

    def start(label):
        with page.expect_download() as started:
            button(page, label).click()
        return started.value

    run(page, "SELECT md5(range::VARCHAR) AS text FROM range(1000000000000)")
    transfer = page.locator(".transfer")
    file = start("CSV")
    expect(transfer).to_contain_text(" rows, ")
    keep_picture(page, "download")
    assert run(page, "SELECT 1") == [["1"]]  # The download goes on beside other work.
    transfer.get_by_text("Cancel").click()
    expect(transfer).to_contain_text("Cancelled")
    assert file.failure()
    assert server.run("FROM sys.queries WHERE state = 'running' AND contains(sql, 'md' || '5')") == []

    run(page, "SELECT repeat('x', 32768) AS long")
    button(page, "Excel").click()
    expect(transfer.get_by_role("alert")).to_contain_text("32767 characters in a cell; download CSV instead")

    run(page, "CREATE TABLE t AS SELECT 1 AS n")
    run(page, f"SELECT CASE WHEN range < 900000 THEN range ELSE error('{MARKUP}') END FROM range((SELECT n FROM t))")
    server.run("UPDATE t SET n = 1000000")
    file = start("JSON")
    expect(transfer.get_by_role("alert")).to_contain_text(MARKUP)
    assert file.failure()
    keep_picture(page, "download-failed")


def test_a_query_is_not_run_again_in_another_schema(server, visit, tmp_path):
    server.run("CREATE SCHEMA other; CREATE TABLE t AS SELECT [1] AS n; CREATE TABLE other.t AS SELECT [2] AS n")
    page = visit(server)
    run(page, "FROM t; USE other")
    page.locator("#statements button").first.click()
    heading(page, "n").click()
    expect(page.locator(".result .error")).to_contain_text('run USE "main" first')
    expect(column(page, 0)).to_have_text(["[1]"])
    button(page, "CSV").click()
    expect(page.locator("#transfers .error")).to_contain_text('run USE "main" first')
    run(page, "FROM t")
    assert json.loads(download(page, "JSON", tmp_path).read_text()) == [{"n": [2]}]


def test_evenly_spread_values_have_a_level_histogram(server, visit):
    page = visit(server)
    run(page, "SELECT range % 7 AS few, range % 30 AS more, DATE '2024-01-01' + range::INT % 3 AS day FROM range(210)")
    button(page, "Summary").click()
    for i, (ranges, rows) in enumerate([(7, "30"), (15, "14"), (3, "70")]):
        label = f"Rows in {ranges} equal ranges: {', '.join([rows] * ranges)}"
        expect(page.locator(".histogram").nth(i)).to_have_attribute("aria-label", label)


def test_the_keyboard_alone_reaches_and_works_a_results_tools(server, visit):
    page = visit(server)
    run(page, "SELECT 1 AS n")
    for name in ["Run", "Run all", "Rows", "Summary"]:
        page.keyboard.press("Tab")
        expect(page.get_by_role("button", name=name, exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("table.summary")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(page.locator(".picture")).to_be_visible()
