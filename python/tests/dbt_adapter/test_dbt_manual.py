"""Runs docs/dbt.md and examples/dbt, and the ways in which a profile connects."""

import re
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from argparse import Namespace
from datetime import date

import pytest
import yaml
from dbt.adapters.factory import reset_adapters
from dbt.flags import set_from_args
from dbt.tests.util import run_dbt, run_dbt_and_capture
from serving import ROOT, Server

from dbt.adapters.flightlake.__version__ import version

# A shell that starts the tests in the background has them ignore SIGINT, and dbt would inherit that.
DBT = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
from dbt.cli.main import cli
cli()
"""


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """The current directory, for a project."""
    (path := tmp_path / "project").mkdir()
    monkeypatch.chdir(path)
    monkeypatch.setenv("DBT_PROFILES_DIR", str(path))
    # dbt's test framework keeps the last project's directories and adapter in globals.
    set_from_args(Namespace(project_dir=str(path), profiles_dir=str(path)), {})
    reset_adapters()
    yield path
    reset_adapters()


def write(directory, files):
    for name, text in {"dbt_project.yml": "{name: shop, profile: shop}", **files}.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text)


def profile(server, **fields):
    output = {"type": "flightlake", "host": server.host, "port": server.port, "schema": "shop"} | fields
    return {"profiles.yml": yaml.dump({"shop": {"target": "dev", "outputs": {"dev": output}}})}


def test_the_manual(server, directory):
    page = (ROOT / "docs/dbt.md").read_text().replace("port: 32010", f"port: {server.port}")
    files = dict(re.findall(r"```\w+\n(?:#|--) (\S+)\n(.*?)```", page, re.DOTALL))
    assert len(files) == len(re.findall(r"```\w", page)) - 3  # The others are commands.
    write(directory, files)
    for command in re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
        run_dbt(command.split()[1:])
    totals = server.run("SELECT shop, total, dbt_valid_to FROM shop.revenue_history ORDER BY shop")
    assert totals == [("north", 40, None), ("south", 20, None)]
    assert server.run('SELECT count(*) FROM shop."sales$snapshots"') == [(2,)]


def test_the_example(server, directory, monkeypatch):
    shutil.copytree(ROOT / "examples/dbt", directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("target"))
    monkeypatch.setenv("FLIGHTLAKE_PORT", str(server.port))
    run_dbt(["--warn-error", "build"])
    assert server.run("FROM shop.city_totals ORDER BY city") == [("Lima", 8), ("Oslo", 57)]

    orders, customers = directory / "seeds/raw_orders.csv", directory / "seeds/customers.csv"
    orders.write_text(orders.read_text().replace("800,2025-01-20", "900,2025-03-01"))
    customers.write_text(customers.read_text().replace("Cy,Oslo", "Cy,Lima"))
    run_dbt(["build"])
    assert server.run("FROM shop.city_totals ORDER BY city") == [("Lima", 52), ("Oslo", 14)]
    assert (date(2025, 1, 20), 9) in server.run("FROM shop.daily_revenue")
    moves = server.run("SELECT city, dbt_valid_to IS NULL FROM shop.customer_history WHERE id = 3 ORDER BY 2")
    assert moves == [("Oslo", False), ("Lima", True)]


def test_a_login_is_used_and_never_printed(tmp_path, directory):
    with Server(tmp_path, "--user", "ada", "--password", "the right secret") as server:
        for password, passes in {"the wrong secret": False, "the right secret": True}.items():
            write(directory, profile(server, user="ada", password=password))
            _, log = run_dbt_and_capture(["--debug", "debug", "--connection"], expect_pass=passes)
            assert (f"cannot connect to 127.0.0.1:{server.port}" in log) != passes
            assert "secret" not in log


def test_an_interrupt_stops_the_running_model(server, directory):
    slow = "{{ config(materialized='table') }} select max(hash(range)) as endless from range(1000000000000)"
    write(directory, profile(server) | {"models/slow.sql": slow})

    def has_started():
        return any("endless" in sql for (sql,) in server.run("SELECT sql FROM sys.queries"))

    with subprocess.Popen([sys.executable, "-c", DBT, "run"]) as dbt:
        try:
            while not has_started():
                assert dbt.poll() is None
                time.sleep(0.25)
            dbt.send_signal(signal.SIGINT)
            assert dbt.wait(timeout=60) != 0
        finally:
            dbt.kill()
    assert server.run("SHOW TABLES FROM shop") == []


def test_the_adapter_has_the_version_of_the_package():
    assert version == tomllib.loads((ROOT / "python/pyproject.toml").read_text())["project"]["version"]
