"""The Python in the manual and in examples/."""

import re
import subprocess
import sys

import pytest
from conftest import ROOT

PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_python_blocks_run(server, page):
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    program = program.replace("grpc://127.0.0.1:32010", server.url)
    done = subprocess.run([sys.executable, "-c", program], cwd=server.warehouse.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_quickstart(server):
    done = subprocess.run([sys.executable, ROOT / "examples/quickstart.py", server.url], capture_output=True, text=True)
    assert done.stdout == "[(1, 21.0), (2, 25.0), (3, 25.0)]\n", done.stderr
