"""Opens the console in headless Chromium. With FLIGHTLAKE_SCREENSHOTS=DIR the tests also keep pictures of it."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic", "--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Opens a server's page. The test fails if that asks anyone else, breaks its policy, throws or opens a dialog."""
    contexts, faults = [], []

    def open_page(server, scheme="light"):
        contexts.append(browser.new_context(color_scheme=scheme, viewport={"width": 1280, "height": 760}))
        page = contexts[-1].new_page()
        page.set_default_timeout(20_000)
        expect.set_options(timeout=20_000)
        page.on("request", lambda request: request.url.startswith(server.http) or faults.append(request.url))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.goto(server.http)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def run(page, sql):
    page.get_by_role("button", name="SQL", exact=True).click()
    page.fill("#sql", sql)
    with page.expect_response("**/console/run"):
        page.press("#sql", "Control+Shift+Enter")
    expect(page.locator("#run")).to_be_enabled()
    return [row.locator("td").all_text_contents() for row in page.locator("#result tbody tr").all()[:5]]


def download(page, label, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=label).click()
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path


def drop_files(page, texts_by_name):
    make = """(texts) => {
        const files = new DataTransfer();
        for (const [name, text] of Object.entries(texts)) files.items.add(new File([text], name));
        return files;
    }"""
    page.dispatch_event("main", "drop", {"dataTransfer": page.evaluate_handle(make, texts_by_name)})


def keep_picture(page, name):
    if folder := os.environ.get("FLIGHTLAKE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
