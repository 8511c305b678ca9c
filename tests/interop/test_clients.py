"""Data frames, and ADBC's own suite."""

import os

import pandas as pd
import polars as pl
import pytest
from conftest import ROOT, TOOLS, output_of


@pytest.mark.parametrize("autocommit", [False, True])
def test_pandas(server, autocommit):
    connection = server.connect(autocommit=autocommit)
    frame = pd.DataFrame(
        {"id": [1, 2], "name": ["a", None], "at": pd.to_datetime(["2024-01-02 03:04:05", None]).as_unit("us")}
    )
    assert frame.to_sql("t", connection, index=False) == 2
    with pytest.raises(ValueError, match="already exists"):
        frame.to_sql("t", connection, index=False)
    frame.to_sql("t", connection, index=False, if_exists="append")
    assert server.run("SELECT count(*) FROM t") == [(4,)]
    frame.to_sql("t", connection, index=False, if_exists="replace")
    pd.testing.assert_frame_equal(pd.read_sql("FROM t ORDER BY id", connection), frame)
    assert len(pd.read_sql("t", connection)) == 2


@pytest.mark.parametrize("autocommit", [False, True])
def test_polars(server, autocommit):
    connection = server.connect(autocommit=autocommit)
    server.run("CREATE SCHEMA db")
    frame = pl.DataFrame({"id": [1, 2], "name": ["a", None], "tags": [["x"], []]})
    assert frame.write_database("db.t", connection) == 2
    frame.write_database("db.t", connection, if_table_exists="append")
    assert server.run("SELECT count(*) FROM db.t") == [(4,)]
    frame.write_database("db.t", connection, if_table_exists="replace")
    assert pl.read_database("FROM db.t ORDER BY id", connection).equals(frame)
    assert pl.read_database("FROM db.t WHERE id = ?", connection, execute_options={"parameters": (2,)}).equals(
        frame[1:]
    )


def test_adbc_validation_suite(server):
    versions = dict(line.split(" ", 1) for line in output_of(TOOLS / "flightlake", "version").splitlines())
    expected = {"SERVER_VERSION": versions["flightlake"], "SERVER_ARROW_VERSION": versions["arrow-go"]}
    environment = os.environ | expected | {"FLIGHTLAKE_URL": server.url}
    report = output_of("go", "test", "-count=1", "-v", ".", cwd=ROOT / "tests/interop/validation", env=environment)
    assert "--- SKIP" not in report and report.count("--- PASS") > 26, report
