"""The Python and the commands in the manual, and the programs in examples/."""

import os
import re
import subprocess
import sys
import textwrap

import pytest
from conftest import ROOT, follow, java, output_of


def pages_with(language):
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    # The page on SQLAlchemy needs the installed package, so python/tests runs it.
    pages = [page for page in pages if f"```{language}" in page.read_text() and page.name != "sqlalchemy.md"]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("console")
def test_commands_print_what_is_shown(start, page):
    follow(page, start("--demo"))


@pages_with("python")
def test_python_blocks_run(server, page):
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    program = program.replace("32010", server.address.rsplit(":", 1)[1]).replace("http://127.0.0.1:8181", server.http)
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=server.warehouse.parent,
        env=os.environ | {"PYTHONPATH": str(ROOT / "python/src")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_the_go_block_is_from_an_example_that_runs():
    [block] = re.findall(r"```go\n(.*?)```", (ROOT / "docs/go.md").read_text(), re.DOTALL)
    assert textwrap.indent(block, "\t") in (ROOT / "engine/example_test.go").read_text()


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "examples/quickstart.py"],
        [sys.executable, "examples/dataframes.py"],
        ["go", "run", "./examples/flightsql"],
        ["go", "run", "./examples/databasesql"],
    ],
    ids=lambda command: command[-1],
)
def test_example(server, command):
    address = server.address if command[0] == "go" else server.url
    assert output_of(*command, address, cwd=ROOT) == "[(1, 21.0), (2, 25.0), (3, 25.0)]\n"


@pytest.mark.parametrize("name", ["Quickstart", "Mapper"])
def test_java_example(server, name):
    assert java(f"examples/jdbc/{name}.java", server.address) == "[(1, 21.0), (2, 25.0), (3, 25.0)]\n"
