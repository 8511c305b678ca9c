"""Loading files through the console, in headless Chromium and by the page's own calls."""

import base64
import datetime
import decimal
import gzip
import json
import subprocess
import urllib.error
import urllib.request

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from browsing import MARKUP, drop_files, keep_picture
from conftest import PROGRAM
from playwright.sync_api import expect


class Tab:
    """Makes the calls that a page makes."""

    def __init__(self, server, user=None):
        self.url, self.session = f"{server.http}/console/", None
        self.headers = {"Authorization": "Basic " + base64.b64encode(f"{user}:pw".encode()).decode()} if user else {}
        self.session = self.call("open")["session"]

    def send(self, method, path, body):
        try:
            with urllib.request.urlopen(
                urllib.request.Request(self.url + path, body, self.headers, method=method)
            ) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as refusal:
            raise RuntimeError(f"{refusal.code} {json.load(refusal)['message']}") from None

    def call(self, name, **body):
        return self.send("POST", name, json.dumps(body | {"session": self.session}).encode())

    def upload(self, name, content):
        handle = self.call("upload", size=len(content))["handle"]
        self.send("PUT", f"upload/{handle}", content)
        return [{"name": name, "handle": handle}]

    def preview(self, files, **more):
        return self.call("load-preview", **{"files": files, "table": "t", "mode": "create"} | more)

    def load(self, files, **more):
        return self.call("load", **{"files": files, "table": "t", "mode": "create"} | more)


def held(server):
    return list(server.warehouse.glob(".scratch/**/upload"))


def drop(page, name, text):
    drop_files(page, {name: text})
    expect(page.locator("#load-files")).to_have_text(name)


def press(page, name):
    page.locator("#load").get_by_role("button", name=name, exact=True).click()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_dropped_file_is_asked_about_typed_and_loaded(server, visit, scheme):
    page = visit(server, scheme)
    drop(page, "Bills 2025.csv", f"Bill ID;Due;Total;Note\n1;01/02/2025;1,234;{MARKUP} \n2;03/04/2025;80;x\n")
    expect(page.locator(".question p")).to_have_text(
        'Bills 2025.csv, line 2: "01/02/2025" in column due could have the day or the month first'
    )
    expect(page.locator("#load-go")).to_be_disabled()
    keep_picture(page, f"load-question-{scheme}")
    press(page, "Month, day, year")
    press(page, "Decimal comma: 1.234,5")
    expect(page.locator("#load-rows")).to_contain_text("2025-01-02")
    press(page, "Undo Date order: Month first")
    press(page, "Day, month, year")
    expect(page.locator("#load-rows")).to_contain_text("2025-02-01")
    expect(page.locator("#load-rows")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 1  # The logo.
    keep_picture(page, f"load-preview-{scheme}")
    press(page, "Drop the spaces")

    total = page.get_by_label("Type of total")
    expect(total).to_have_attribute("placeholder", "double")
    total.fill("INTEGER")
    total.press("Enter")
    expect(page.locator(".problem")).to_contain_text('"1,234" does not fit')
    total.fill("DECIMAL(10,3)")
    total.press("Enter")
    expect(page.locator("#load-table")).to_have_value("bills_2025")
    page.fill("#load-table", "sales.bills")
    assert len(held(server)) == 1
    press(page, "Create the table")
    expect(page.locator("#load-outcome")).to_have_text("Loaded 2 rows into the new table sales.bills.")
    keep_picture(page, f"load-done-{scheme}")
    assert server.run("FROM sales.bills ORDER BY 1") == [
        (1, datetime.date(2025, 2, 1), decimal.Decimal("1.234"), MARKUP),
        (2, datetime.date(2025, 4, 3), decimal.Decimal("80"), "x"),
    ]
    assert held(server) == []
    page.keyboard.press("Enter")
    expect(page.locator("#table h2")).to_contain_text("bills")
    page.go_back()
    expect(page.locator("#load-outcome")).to_be_visible()


def test_several_files_in_one_drop_go_into_one_table(server, visit):
    page = visit(server)
    drop_files(page, {"jan.csv": "\ufeffid,Zip\r\n1,00123\r\n", "feb.csv": "Zip;id\n99999;2\n", "mar.csv": ""})
    expect(page.locator("#load-remarks")).to_contain_text("Empty files are left out: mar.csv")
    press(page, "Create the table")
    expect(page.locator("#load-outcome")).to_contain_text("Loaded 2 rows")
    assert server.run("FROM jan ORDER BY id") == [(1, "00123"), (2, "99999")]


def test_append_merge_and_overwrite(server, visit):
    server.run("""CREATE TABLE stock ("the, id" INT, n INT); INSERT INTO stock VALUES (1, 10)""")
    page = visit(server)

    def load(button, outcome):
        press(page, button)
        expect(page.locator("#load-outcome")).to_have_text(outcome)
        return server.run("FROM stock ORDER BY 1")

    drop(page, "stock.csv", '"the, id",n\n2,20\n')
    assert load("Append the rows", "Loaded 1 row into main.stock.") == [(1, 10), (2, 20)]

    drop(page, "stock.csv", '"the, id",n,shelf\n2,21,a\n3,30,b\n')
    page.get_by_label("Merge by keys").check()
    page.get_by_label("the, id is a key").check()
    page.get_by_label("Add the new columns").check()
    keep_picture(page, "load-merge")
    merged = load("Merge the rows", "Merged 2 rows into main.stock; 2 rows changed.")
    assert merged == [(1, 10, None), (2, 21, "a"), (3, 30, "b")]

    drop(page, "stock.csv", '"the, id",n,shelf\n1,10,\n3,30,b\n')
    page.get_by_label("Merge by keys").check()
    page.get_by_label("the, id is a key").check()
    page.get_by_label("Delete rows that the files lack").check()
    assert load("Merge the rows", "Merged 2 rows into main.stock; 1 row changed.") == [(1, 10, None), (3, 30, "b")]

    page.set_viewport_size({"width": 1024, "height": 600})
    drop(page, "stock.csv", '"the, id",n\n9,90\n')
    page.get_by_text("How the files are read").click()
    page.get_by_label("Text for NULL").fill("90")
    page.keyboard.press("Control+Enter")  # What was typed is previewed first, and not passed over.
    expect(page.locator("#load-rows")).to_contain_text("NULL")
    keep_picture(page, "load-small")
    page.get_by_label("Overwrite").check()
    assert load("Replace all rows", "Loaded 1 row in place of those of main.stock.") == [(9, None, None)]


def test_a_workbook_is_picked_and_loaded_by_keyboard(server, visit, tmp_path):
    book = openpyxl.Workbook()
    for name in ("North", "South"):
        sheet = book.create_sheet(name)
        sheet.append(["region", "n"])
        sheet.append([name, 1])
    book.save(tmp_path / "order.xlsx")
    page = visit(server)
    page.get_by_role("button", name="Load", exact=True).press("Enter")
    keep_picture(page, "load-start")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose files").press("Enter")
    chooser.value.set_files(tmp_path / "order.xlsx")
    expect(page.locator(".question button")).to_have_text(["North", "South"])
    page.get_by_role("button", name="South").press("Enter")
    expect(page.locator("#load-go")).to_be_enabled()
    page.keyboard.press("Control+Enter")
    expect(page.locator("#load-outcome a")).to_be_focused()
    assert server.run('FROM "order"') == [("South", 1)]


def test_cancel_writes_nothing_and_files_go_when_replaced_or_removed(server, visit, tmp_path):
    (tmp_path / "long.csv.gz").write_bytes(gzip.compress(b"n\n") + gzip.compress(b"123456\n" * 1_000_000) * 2000)
    page = visit(server)
    drop(page, "first.csv", "n\n1\n")
    expect(page.locator("#load-status")).to_have_text("1 row.")
    page.set_input_files("#load-input", tmp_path / "long.csv.gz")
    expect(page.locator("#load-status")).to_contain_text("rows were checked; 100 are shown")
    assert [path.stat().st_size for path in held(server)] == [(tmp_path / "long.csv.gz").stat().st_size]
    page.fill("#load-table", "fresh.long")
    press(page, "Create the table")
    expect(page.locator("#load-status")).to_contain_text("Loading, ")
    keep_picture(page, "load-progress")
    page.keyboard.press("Escape")
    expect(page.locator(".problem p")).to_have_text("Nothing was loaded: it was cancelled")
    assert server.run("FROM information_schema.schemata WHERE schema_name = 'fresh'") == []
    with page.expect_response("**/console/discard"):
        press(page, "Remove")
    assert held(server) == []


@pytest.mark.parametrize(
    ("name", "content", "label", "rows"),
    [
        ("a.csv", b"1,2\n3,4\n", "It is data", [["1", "2"], ["3", "4"]]),
        ("a.csv", b"k,n\na,1\nb,2\nTotal,3\n", "Drop the last row", [["a", "1"], ["b", "2"]]),
        ("a.csv", b"k,n\na,1\nb,2\nc\n", "Fill short rows with NULL", [["a", "1"], ["b", "2"], ["c", None]]),
        ("a.csv", b'k,n\n"a,1\n', "Quotes are ordinary characters", [['"a', "1"]]),
        ("a.csv", b"v\n1.9\n1.10\n", "Keep it as text", [["1.9"], ["1.10"]]),
        ("a.csv", "k\nŁódź\n".encode("windows-1250"), "Central European", [["Łódź"]]),
        ("a.csv", "k\nabc\n".encode("utf-16le"), "It is UTF-16 text", [["abc"]]),
        ("a.json", b'{"data": [{"n": 1}, {"n": 2}]}', 'Load its list "data" as rows', [["1"], ["2"]]),
    ],
)
def test_a_choice_settles_its_question(server, name, content, label, rows):
    tab = Tab(server)
    files = tab.upload(name, content)
    found = tab.preview(files)
    remark = found.get("error") or found["notes"][0]
    assert "--" not in remark["message"]
    (choice,) = (choice for choice in remark["choices"] if choice["label"] == label)
    answer = (
        {"types": {choice["column"]: choice["value"]}}
        if "column" in choice
        else {"options": {choice["option"]: choice["value"]}}
    )
    assert tab.preview(files, **answer)["result"]["rows"] == rows


def test_a_name_is_only_a_label(start, tmp_path):
    server = start(warehouse=tmp_path / "env=prod")
    (tmp_path / "other.csv").write_text("n\n666\n")
    tab = Tab(server)
    for name in (
        str(tmp_path / "other.csv"),
        str(tmp_path / "*.csv"),
        str(tmp_path),
        "../../other.csv",
        "s3://bucket/x.csv",
        "-",
    ):
        assert tab.preview(tab.upload(name, b"n\n1\n"))["result"]["rows"] == [["1"]]
        with pytest.raises(RuntimeError, match="404 .*no longer has the file"):
            tab.preview([{"name": name, "handle": name}])
    assert (tmp_path / "other.csv").read_text() == "n\n666\n"

    pyarrow.parquet.write_table(pyarrow.table({"n": [1]}), tmp_path / "n.parquet")
    parquet = (tmp_path / "n.parquet").read_bytes()
    found = tab.preview(tab.upload("n.parquet", parquet))
    assert (found["result"]["rows"], found["text"]) == ([["1"]], False)
    message = tab.preview(tab.upload("cut.parquet", parquet[:-9]))["error"]["message"]
    assert "cut.parquet" in message
    assert str(tmp_path) not in message


def test_uploads_are_private_bounded_and_for_writers(start, tmp_path):
    hashed = subprocess.run([PROGRAM, "passwd"], input="pw\n", capture_output=True, text=True).stdout.strip()
    users = [
        {"name": "ana", "hash": hashed, "role": "writer", "schemas": ["open"]},
        {"name": "bo", "hash": hashed, "role": "writer"},
        {"name": "cy", "hash": hashed, "role": "reader"},
    ]
    (tmp_path / "settings.yaml").write_text(json.dumps({"users": users}))
    server = start("--config", tmp_path / "settings.yaml")
    ana, second, bo = Tab(server, "ana"), Tab(server, "ana"), Tab(server, "bo")
    with pytest.raises(RuntimeError, match="403 .*role writer"):
        Tab(server, "cy").call("upload", size=1)
    with pytest.raises(RuntimeError, match="400 .*up to 2.0 GiB"):
        ana.call("upload", size=(2 << 30) + 1)
    with pytest.raises(RuntimeError, match="400 .*not the 2 bytes"):
        ana.send("PUT", f"upload/{ana.call('upload', size=2)['handle']}", b"abc")

    files = ana.upload("a.csv", b"n\n1\n")
    with pytest.raises(RuntimeError, match="404"):
        ana.send("PUT", f"upload/{files[0]['handle']}", b"n\n2\n")
    for other in (second, bo):
        other.call("discard", handle=files[0]["handle"])
        with pytest.raises(RuntimeError, match="404"):
            other.preview(files)
    assert "error" in bo.call("run", sql=f"FROM read_csv('{held(server)[0]}')")
    assert "no grant" in ana.load(files, table="main.t")["error"]["message"]
    assert ana.preview(files)["result"]["rows"] == [["1"]]
    ana.call("close")
    assert held(server) == []

    # What is unpacked counts too, and only while it is read.
    pyarrow.parquet.write_table(
        pyarrow.table({"n": [1] * 100_000}), tmp_path / "n.parquet", compression="none", use_dictionary=False
    )
    packed = gzip.compress((tmp_path / "n.parquet").read_bytes())
    files = bo.upload("n.parquet.gz", packed)
    room = [bo.call("upload", size=size)["handle"] for size in [2 << 30] * 3 + [(2 << 30) - 1_000_000]]
    assert [bo.preview(files)["rows"] for _ in range(2)] == [100_000] * 2
    bo.call("upload", size=500_000)
    assert "limited to 100 files and 8.0 GiB" in bo.preview(files)["error"]["message"]
    with pytest.raises(RuntimeError, match="429"):
        Tab(server, "bo").call("upload", size=1_000_000)
    second.call("upload", size=1_000_000)
    bo.call("discard", handle=room[0])
    assert bo.load(files)["read"] == 100_000


def test_an_open_transaction_is_left_alone(server):
    tab = Tab(server)
    tab.call("run", sql="CREATE TABLE kept (n INT); BEGIN; INSERT INTO kept VALUES (1)")
    files = tab.upload("a.csv", b"n\n1\n")
    assert tab.preview(files, table="fresh.t")["rows"] == 1
    with pytest.raises(RuntimeError, match="400 .*COMMIT or ROLLBACK"):
        tab.load(files, table="fresh.t")
    tab.call("run", sql="COMMIT")
    assert server.run("FROM kept") == [(1,)]
