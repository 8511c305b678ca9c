"""The console's graphs of flows, and its flow editor, in headless Chromium."""

import json
import shutil

import pytest
from browsing import ENDLESS, MARKUP, download, drop_files, keep_picture
from conftest import ROOT, TOOLS, output_of
from playwright.sync_api import expect

WAREHOUSE = ROOT / "examples/warehouse"


def test_flows_draws_runs(server, visit):
    page = visit(server)
    page.get_by_role("button", name="Flows").click()
    expect(page.locator("#flow-notice")).to_contain_text("flightlake run")
    server.run(page.locator("#flow-notice pre").last.text_content())
    page.click("[data-view=flows]")  # This refreshes at once.
    expect(page.locator(".step .name")).to_have_text(["numbers", "stored"])
    expect(page.locator(".fusion rect")).to_have_count(2)
    expect(page.locator(".step .rows_inserted")).to_have_text("100")

    example = ROOT / "examples/warehouse/warehouse.yaml"
    output_of(server.program, "run", "--url", server.url, example, "-p", "day=2026-03-01")
    page.click("[data-view=flows]")
    expect(page.locator("#flow-list .state")).to_have_text(["committed"] * 2)
    assert [page.locator(part).count() for part in (".step", ".edge")] == [6, 5]
    [figures] = server.run("""SELECT rows_in, rows_out, pass, warn, fail FROM sys.flow_runs
        WHERE step = 'good_orders' ORDER BY run_id DESC LIMIT 1""")
    judged = page.get_by_role("img", name="good_orders: validate")
    expect(judged.locator(".rows_in, .rows_out, .pass, .warn, .fail, .zero")).to_have_text([str(n) for n in figures])
    keep_picture(page, "flows")

    # The keyboard follows edges, and keeps its place while a run arrives.
    page.locator("#flow-fit").press("Tab")
    for key in ["End", "ArrowLeft"]:
        page.keyboard.press(key)
    expect(page.locator("#flow-step")).to_contain_text("reads keyed_orders")
    steps = {f"s{i}": {"query": f"FROM s{i // 2}" if i else "SELECT 1 AS n"} for i in range(39)}
    steps["<b>last"] = {"query": f"FROM s38 WHERE error('{MARKUP}' || n)"}
    with pytest.raises(Exception, match="onerror"):
        server.run("CALL run_flow(?)", [json.dumps({"name": MARKUP, "steps": steps})])
    expect(page.locator("#flow-list button")).to_have_text([MARKUP, "warehouse", "flow"])
    expect(judged).to_be_focused()

    page.locator("#flow-list [aria-current=true]").press("ArrowUp")
    expect(page.locator(".step.failed .name")).to_have_text("<b>last")
    expect(page.locator(".step.failed")).to_be_in_viewport()
    expect(page.locator("#flow-outcome .error")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 1  # The logo.
    page.click("#flow-fit")
    boxes = page.locator(".step rect").evaluate_all("all => all.map((box) => box.getBoundingClientRect().toJSON())")
    pane = page.locator("#flow-graph").bounding_box()
    assert len(boxes) == 40
    for i, a in enumerate(boxes):
        assert pane["y"] <= a["top"] and a["bottom"] <= pane["y"] + pane["height"]
        assert all(a["right"] < b["left"] or a["bottom"] < b["top"] for b in boxes[i + 1 :])


def open_editor(page):
    page.get_by_role("button", name="Flow editor").click()
    expect(page.locator("#fe-kind option").first).to_have_text("query")
    return page.get_by_label("The flow's YAML")


def step(page, name):
    return page.locator("#fe-graph .step").filter(has=page.locator(f".name:text-is({json.dumps(name)})"))


def set_field(page, key, value):
    field = page.locator("#fe-form").get_by_label(key, exact=True)
    field.fill(value)
    field.press("Tab")


def pick(page, *files):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Pick a file for").click()
    chooser.value.set_files(files)


def test_a_flow_is_built_with_the_mouse_and_run(server, visit):
    page = visit(server)
    yaml = open_editor(page)
    page.click("#fe-add")
    set_field(page, "query", "SELECT range AS n\nFROM range(10)")
    page.locator("#fe-graph").click(position={"x": 5, "y": 5})
    page.select_option("#fe-kind", "load")
    page.click("#fe-add")
    set_field(page, "into", "numbers")
    expect(step(page, "load_1")).to_contain_text("→ numbers")
    expect(page.locator("#fe-graph .step.failed .name")).to_have_text("load_1")
    step(page, "query_1").locator(".port").drag_to(step(page, "load_1"))
    expect(page.locator("#fe-graph .edge")).to_have_count(1)
    text = "steps:\n  query_1:\n    query: |-\n      SELECT range AS n\n      FROM range(10)\n"
    text += "  load_1:\n    load: query_1\n    into: numbers\n    mode: append\n    create: true\n"
    expect(yaml).to_have_value(text)

    step(page, "load_1").locator(".port").click()
    step(page, "query_1").click()
    expect(page.locator("#fe-messages")).to_contain_text("cycle")
    page.click("#fe-dry")
    expect(step(page, "load_1").locator(".rows_inserted")).to_have_text("10")
    assert server.run("SHOW TABLES") == []
    page.click("#fe-run")
    expect(page.locator("#fe-status")).to_have_text("Committed the run.")
    assert server.run("SELECT count(*) FROM numbers") == [(10,)]
    page.locator("#fe-status a").click()
    expect(page.locator("#flow-title .state")).to_have_text("committed")
    page.go_back()
    page.click("#fe-form .fe-remove")
    expect(page.locator("#fe-graph .step")).to_have_count(1)
    page.click("#fe-undo")
    expect(yaml).to_have_value(text)


def test_the_keyboard_edits_the_graph_and_errors_show_on_the_step_and_the_line(server, visit):
    page = visit(server)
    yaml = open_editor(page)
    text = "steps:\n  a: {query: SELECT 1 AS n}  # one\n  # two\n  b: {query: SELECT nope FROM a}\n  c: {query: ''}\n"
    yaml.fill(text)
    expect(page.locator("#fe-graph .edge")).to_have_count(1)
    expect(page.locator("#fe-graph .step.failed .name")).to_have_text("c")

    step(page, "b").focus()
    page.keyboard.press("c")
    step(page, "c").focus()
    page.keyboard.press("Enter")
    text = text.replace("''", "SELECT * FROM b")
    expect(yaml).to_have_value(text)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#fe-graph .step.failed .name")).to_have_text("b")
    expect(page.locator("#fe-yaml .code-numbers .wrong")).to_have_text("4")
    expect(page.locator("#fe-messages")).to_contain_text('column "nope"')
    keep_picture(page, "flow-error")

    for key in ["Home", "F2"]:
        page.keyboard.press(key)
    page.keyboard.type("<b>x\n")
    renamed = text.replace("  a:", "  <b>x:").replace("FROM a", 'FROM "<b>x"')
    expect(yaml).to_have_value(renamed)
    for key in ["Escape", "ArrowRight", "Delete"]:
        page.keyboard.press(key)
    expect(page.locator("#fe-graph .name")).to_have_text(["<b>x", "c"])
    for expected in [renamed, text]:
        page.keyboard.press("Control+z")
        expect(yaml).to_have_value(expected)
    page.keyboard.press("Control+Shift+z")
    expect(yaml).to_have_value(renamed)

    yaml.fill(renamed.replace("SELECT 1 AS n", "FROM c"))  # A cycle still draws.
    expect(page.locator("#fe-graph .edge")).to_have_count(3)
    yaml.fill(renamed + "  d: {query: 'open")
    expect(page.locator("#fe-graph.stale .step")).to_have_count(3)
    expect(page.locator("#fe-messages")).to_contain_text("Line 6")


@pytest.mark.parametrize(("scheme", "encoding", "newline"), [("light", "utf-8", "\n"), ("dark", "utf-16", "\r\n")])
def test_a_file_goes_through_the_editor_and_back_to_the_command(server, visit, tmp_path, scheme, encoding, newline):
    folder = shutil.copytree(WAREHOUSE, tmp_path / "flow")
    text = (WAREHOUSE / "warehouse.yaml").read_text().replace("\n", newline)
    (tmp_path / "warehouse.yaml").write_bytes(text.encode(encoding))
    page = visit(server, scheme)
    page.set_viewport_size({"width": 1024, "height": 600} if scheme == "dark" else {"width": 1440, "height": 860})
    yaml = open_editor(page)
    page.set_input_files("#fe-file", tmp_path / "warehouse.yaml")
    expect(page.locator("#fe-graph .edge")).to_have_count(5)
    assert download(page, "Save", folder).read_bytes() == text.encode()

    page.locator("#fe-parameters").get_by_label("day").fill("2026-03-01")
    step(page, "customer_file").click()
    pick(page, *WAREHOUSE.glob("*.csv"))
    page.click("#fe-run")
    expect(page.locator("#fe-status")).to_have_text("Committed the run.")
    step(page, "keyed_orders").click()
    keep_picture(page, f"flow-editor-{scheme}")

    page.get_by_label("Step name").fill("keyed")
    page.keyboard.press("Enter")
    expect(step(page, "keyed")).to_be_visible()
    yaml.press("Control+End")
    page.keyboard.type("# é\n")
    saved = download(page, "Save", folder)
    assert saved.read_bytes() == (text.replace("keyed_orders", "keyed") + f"# é{newline}").encode()
    output_of(server.program, "run", "--url", server.url, saved, "-p", "day=2026-03-08")
    for day in ["2026-03-01", "2026-03-08"]:
        output_of(
            server.program, "run", "--warehouse", tmp_path / "other", WAREHOUSE / "warehouse.yaml", "-p", f"day={day}"
        )
    for sql in ["FROM shop.orders ORDER BY ALL", "FROM shop.customers ORDER BY ALL"]:
        ours, theirs = (
            output_of(server.program, "sql", *place, "--format", "csv", "-c", sql)
            for place in [("--url", server.url), ("--warehouse", tmp_path / "other")]
        )
        assert ours == theirs and ours.count("\n") > 3


def test_a_file_step_reads_only_what_was_picked(server, visit, tmp_path):
    for number in (1, 2, 3):
        (tmp_path / f"{number}.csv").write_text(f"n\n{number}\n")
    page = visit(server)
    yaml = open_editor(page)
    for path in [tmp_path / "1.csv", tmp_path / "*.csv"]:
        yaml.fill(f"source: {{file: '{path}'}}\ninto: t\nmode: append")
        page.click("#fe-run")
        expect(page.locator("#fe-messages")).to_contain_text(f"no file was uploaded for {path}")
    pick(page, tmp_path / "1.csv", tmp_path / "3.csv")
    page.click("#fe-run")
    expect(page.locator("#fe-status")).to_have_text("Committed the run.")
    assert server.run("FROM t ORDER BY n") == [(1,), (3,)]

    (tmp_path / "large.yaml").write_text("#" * (256 * 1024 + 1))
    page.set_input_files("#fe-file", tmp_path / "large.yaml")
    expect(page.locator("#fe-messages")).to_contain_text("up to 256 KiB")


def test_a_picked_files_name_stays_text(server, visit):
    page = visit(server)
    yaml = open_editor(page)
    page.select_option("#fe-kind", "file")
    page.click("#fe-add")
    name = "[2024] #1: x.csv"
    page.set_input_files("#fe-files input", {"name": name, "mimeType": "text/csv", "buffer": b"n\n1\n"})
    expect(yaml).to_have_value(f'steps:\n  file_1:\n    file: ["{name}"]\n')
    expect(page.locator("#fe-files")).to_contain_text(f"{name} is picked")


def test_a_dropped_flow_opens_with_its_files_and_without_the_last_ones_parameters(server, visit):
    page = visit(server)
    text = "# mine\nparameters: {word: own}\nsource: {file: in/a.csv}\ninto: t\nmode: append\n"
    drop_files(page, {"a.csv": "n\n7\n", "first.yaml": text})
    yaml = page.get_by_label("The flow's YAML")
    expect(yaml).to_have_value(text)
    word = page.locator("#fe-parameters").get_by_label("word")
    word.fill("secret")
    page.click("#fe-run")
    expect(page.locator("#fe-status")).to_have_text("Committed the run.")
    assert server.run("FROM t") == [(7,)]

    drop_files(page, {"second.YML": text})
    expect(page.locator("#fe-name")).to_have_value("second.YML")
    expect(word).to_have_value("")
    page.click("#fe-new")
    expect(yaml).to_have_value("")
    page.click("#fe-undo")
    expect(yaml).to_have_value(text)


def test_cancel_stops_the_flow_and_not_the_worksheet(server, visit):
    page = visit(server)
    page.fill("#sql", ENDLESS)
    page.press("#sql", "Control+Enter")
    open_editor(page).fill(f"source: {{query: {ENDLESS}}}\ninto: t\nmode: append")
    page.click("#fe-run")
    while not server.run("FROM sys.flow_runs"):
        page.wait_for_timeout(20)
    page.press("#fe-cancel", "Enter")
    expect(page.locator("#fe-status")).to_have_text("It was cancelled.")
    expect(page.locator("#fe-run")).to_be_focused()
    expect(page.locator("#fe-graph .step.failed")).to_have_count(0)
    assert server.run("SELECT DISTINCT state FROM sys.flow_runs") == [("failed",)]
    assert server.run("SHOW TABLES") == []
    assert server.run("SELECT state FROM sys.queries WHERE sql = ?", [ENDLESS]) == [("running",)]


def test_a_draft_survives_a_reload_for_its_own_user_only(start, visit):
    hashed = output_of(TOOLS / "flightlake", "passwd", input="other\n").strip()
    page = visit(
        start("--password", "secret", "--users", json.dumps([{"name": "ana", "hash": hashed, "role": "writer"}]))
    )

    def log_in(user, password):
        page.fill("[name=user]", user)
        page.fill("[name=password]", password)
        page.get_by_role("button", name="Log in").click()
        expect(page.locator("#who")).to_contain_text(user)
        return open_editor(page)

    text = "steps: {private: {query: SELECT 1}}"
    log_in("admin", "secret").fill(text)
    page.reload()
    expect(step(page, "private")).to_be_visible()
    page.click("#logout")
    expect(log_in("ana", "other")).to_have_value("")
    assert "private" not in page.content()
    page.click("#logout")
    expect(log_in("admin", "secret")).to_have_value(text)
