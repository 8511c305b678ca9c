import re
import sys

from conftest import ROOT, TOOLS, output_of


def test_pyiceberg_and_two_servers_keep_every_total():
    writer = f"{sys.executable} {ROOT}/tests/interop/journal_writer.py"
    report = output_of(TOOLS / "tests.test", "-test.v", "-test.run", "TestTransfers", "-pyiceberg", writer, cwd=ROOT)
    assert int(re.search(r"\((\d+) by PyIceberg\)", report).group(1)) > 0
