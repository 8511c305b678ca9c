"""flightlake sql at a terminal, as a terminal emulator shows it."""

import os
import subprocess
import time

import pexpect
import pyte
import pytest
from conftest import TOOLS

ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"
UP, LEFT, CTRL_C, CTRL_D, CTRL_R = "\x1b[A", "\x1b[D", "\x03", "\x04", "\x12"


class Terminal:
    def __init__(self, state, *arguments):
        self.screen = pyte.Screen(80, 200)
        self.stream = pyte.ByteStream(self.screen)
        environment = os.environ | {"TERM": "xterm", "XDG_STATE_HOME": str(state)}
        self.child = pexpect.spawn(
            str(TOOLS / "flightlake"), [*map(str, arguments)], env=environment, dimensions=(200, 80)
        )

    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def wait(self, shown):
        deadline = time.monotonic() + 30
        while not shown(self.text()):
            assert time.monotonic() < deadline, self.text()
            if self.child.expect([pexpect.TIMEOUT, "(?s).+"], timeout=0.1):
                self.stream.feed(self.child.after)
        return self.text()

    def type(self, keys, prompt="lake.main>"):
        """Returns what the keys put on an empty screen, up to the next prompt."""
        self.screen.reset()
        self.child.send(keys)
        return self.wait(lambda text: "\n" in text and text.endswith(prompt))

    def leave(self):
        self.child.send(CTRL_D)
        self.child.expect(pexpect.EOF)
        return self.child.wait()


@pytest.fixture(params=["server", "warehouse"])
def shell(request, start, tmp_path):
    place = ["--url", start().url] if request.param == "server" else ["--warehouse", tmp_path / "own"]
    terminals = []

    def open_shell():
        terminals.append(Terminal(tmp_path, "sql", *place))
        terminals[-1].wait(lambda text: text.endswith("lake.main>"))
        return terminals[-1]

    yield open_shell
    for terminal in terminals:
        terminal.child.close(force=True)


def test_lines_boxes_errors_completion_and_history(shell):
    terminal = shell()
    terminal.type("CREATE TABLE journeys AS SELECT range AS kilometres, repeat('x', 200) AS note\r", "…>")
    terminal.type("FROM range(1000);\r")
    shown = terminal.type("SELECT sum(kilo FROM journ\t;" + LEFT * len(" FROM journeys;") + "\t)::INT AS km\r")
    assert "│      km │\n│ integer │" in shown and "499500" in shown and "1 row in " in shown, shown
    shown = terminal.type("FROM journeys;\r")
    assert "1,000 rows" in shown and "…" in shown and len(shown.splitlines()) < 55
    shown = terminal.type("SELECT kilometers FROM journeys;\r")
    assert "1 | SELECT kilometers FROM journeys;\n   |        ^^^^^^^^^^\n" in shown
    terminal.type(".format json\r")
    assert '[{"n": 1}]' in terminal.type("SELECT 1 AS n;\r")
    terminal.type("BEGIN; CREATE SCHEMA s; USE s;\r", "lake.s*>")
    assert terminal.leave() == 0

    terminal = shell()
    assert "499500" in terminal.type(CTRL_R + "sum(\r")
    assert "499500" in terminal.type(UP + "\r")
    assert "│ s " not in terminal.type("SHOW SCHEMAS;\r")


def test_ctrl_c_cancels_and_the_session_goes_on(shell):
    terminal = shell()
    terminal.type("CREATE TEMP TABLE kept AS SELECT 42 AS n;\r")
    for statement in [ENDLESS, f"CREATE TABLE t AS {ENDLESS}"]:
        terminal.screen.reset()
        terminal.child.send(statement + ";\r")
        terminal.wait(lambda text: "running" in text)
        shown = terminal.type(CTRL_C)
        assert "cancelled" in shown and "running" not in shown
    terminal.type("SELECT 'half\r", "…>")
    terminal.type(CTRL_C)
    assert "42" in terminal.type("FROM kept;\r")
    assert "no table main.t" in terminal.type("FROM t;\r")


def test_progress_is_only_for_a_terminal(server, tmp_path):
    flags = ["sql", "--url", server.url, "-c", ENDLESS]
    piped = subprocess.Popen([TOOLS / "flightlake", *flags], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    terminal = Terminal(tmp_path, *flags)
    terminal.wait(lambda text: "running" in text and len(server.run("FROM sys.queries WHERE total_ms > 1500")) == 2)
    terminal.child.send(CTRL_C)
    piped.terminate()
    assert piped.communicate()[0] == b"flightlake: the statement was cancelled\n"
    assert (terminal.child.wait(), piped.returncode) == (130, 130)
