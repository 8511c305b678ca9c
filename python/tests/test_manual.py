"""The examples in docs/sqlalchemy.md. Those in docs/python.md need PyIceberg, so the interop tests run them."""

import os
import re
import subprocess
import sys

from serving import ROOT


def test_the_page_on_sqlalchemy(server, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/sqlalchemy.md").read_text(), re.DOTALL)
    program = "\n".join(blocks).replace("32010", str(server.port))
    environment = os.environ | {"DLT_DATA_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert server.run("SELECT count(DISTINCT id), count(placed) FROM orders") == [(10_001, 10_001)]
