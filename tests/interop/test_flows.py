"""Flows through the real binary: the example, PostgreSQL as a source, and ADBC as the client."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from conftest import ROOT, TOOLS, output_of
from deltalake import DeltaTable


def test_the_example_looks_orders_up_as_of_their_date(server):
    for day in ["2026-03-01", "2026-03-08"]:
        output_of(
            server.program, "run", "--url", server.url, ROOT / "examples/warehouse/warehouse.yaml", "-p", f"day={day}"
        )
    sql = "SELECT order_id, city FROM shop.orders JOIN shop.customers USING (customer_key) ORDER BY 1"
    assert server.run(sql) == [
        (100, "Leeds"),
        (101, "Porto"),
        (102, "Leeds"),
        (103, "York"),
        (104, "Porto"),
        (106, "Graz"),
    ]
    assert server.run("SELECT order_id, __rule_known_customer FROM shop.rejected_orders") == [(105, "FAIL")]
    assert server.pyiceberg().load_table("shop.customers").scan().to_arrow().num_rows == 5


def test_the_examples_reports_follow_its_loads(tmp_path):
    def run(command, *arguments):
        place = ("--warehouse", tmp_path / "shop")
        return output_of(TOOLS / "flightlake", command, *place, *arguments, cwd=ROOT / "examples/warehouse")

    def sql(*arguments):
        return run("sql", "--format", "csv", *arguments).splitlines()

    run("run", "warehouse.yaml", "-p", "day=2026-03-01")
    sql("-f", "reports.sql")
    run("run", "warehouse.yaml", "-p", "day=2026-03-08")
    assert sql("-c", "REFRESH MATERIALIZED VIEW shop.city_revenue")[1] == "incremental,,4,2"
    assert sql("-c", "SELECT refresh FROM sys.materialized_views")[1:] == ["incremental"] * 2
    assert sql("-c", "FROM shop.city_revenue ORDER BY city")[1:] == [
        "Graz,310.00,2026-03-08",
        "Leeds,290.00,2026-03-05",
        "Porto,95.75,2026-03-07",
        "York,1200.00,2026-03-08",
    ]
    assert sql("-f", "news.sql") == ["city,gained", "Graz,310.00", "Leeds,40.00", "Porto,15.25", "York,1200.00"]
    assert sql("-f", "news.sql") == ["city,gained"]


def test_a_flow_may_be_saved_as_utf16(server, tmp_path):
    (tmp_path / "flow.yaml").write_text(
        "source:\n  query: SELECT 'é' AS id\ninto: t\nmode: append\n", encoding="utf-16"
    )
    output_of(server.program, "run", "--url", server.url, tmp_path / "flow.yaml")
    assert server.run("FROM t") == [("é",)]


FROM_POSTGRES = """
parameters: {url: , note: , out: }
steps:
  rows:
    postgres: ${url}
    query: SELECT *, $note::text AS note FROM t WHERE tags <> '{}' OR tags IS NULL;
    keys: id
  lake: {load: rows, into: t, mode: upsert, create: true}
  delta: {load: rows, delta: "${out}", mode: upsert, create: true}
"""


def test_postgres_to_the_lake_and_to_delta(start, pg, tmp_path):
    (tmp_path / "out").mkdir()
    server = start("--export-path", tmp_path / "out")
    pg.run(
        "CREATE TABLE t (id int, price numeric(8, 2), day date, at timestamptz, tags text[], raw bytea)",
        r"INSERT INTO t VALUES (1, 1.5, '2026-01-02', '2026-01-02 03:04+01', ARRAY[E'a\tb', NULL], '\x00ff')",
        "INSERT INTO t (id) SELECT generate_series(2, 200000)",
    )
    call = "CALL run_flow(?, parameters => {url: ?, note: ?, out: ?})"
    for _ in range(2):
        server.run(call, (FROM_POSTGRES, pg.url, "it's \\", str(tmp_path / "out/t")))
    first = (
        1,
        Decimal("1.50"),
        date(2026, 1, 2),
        datetime(2026, 1, 2, 2, 4, tzinfo=UTC),
        ["a\tb", None],
        b"\x00\xff",
        "it's \\",
    )
    assert server.run("FROM t WHERE id = 1") == [first]
    exported = DeltaTable(tmp_path / "out/t").to_pyarrow_table(engine="datafusion").to_pylist()
    assert (len(exported), [tuple(row.values()) for row in exported if row["id"] == 1]) == (200000, [first])
    assert server.run("SELECT rows_in, rows_out FROM sys.flow_runs")[3:] == [(200000, 200000), (200000, 0), (200000, 0)]
    assert "hunter2" not in str(server.run("FROM sys.queries") + server.run("FROM sys.flow_runs"))


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT nope FROM t", 'line 3: step source: PostgreSQL: column "nope" does not exist'),
        ("DELETE FROM t RETURNING id", "read-only transaction"),
        ("SELECT 1 / (150000 - n) AS id FROM generate_series(1, 200000) n", "division by zero"),
    ],
)
def test_a_failure_in_postgres_changes_nothing(server, pg, query, message):
    pg.run("CREATE TABLE t AS SELECT 1 AS id")
    with pytest.raises(dbapi.Error, match=message) as failure:
        server.run("CALL run_flow(?)", (f"source:\n  postgres: {pg.url}\n  query: {query}\ninto: t\nmode: append",))
    assert "hunter2" not in str(failure.value) + str(server.run("FROM sys.queries"))
    assert (server.run("SHOW TABLES"), pg.run("TABLE t")) == ([], [(1,)])


def test_transforms_take_streams_and_parameters(cursor):
    cursor.execute("CREATE TABLE t (id BIGINT PRIMARY KEY, v VARCHAR); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    fresh = pa.table({"id": [1, 3], "v": ["x", "c"]})
    cursor.executemany("APPLY CHANGES AS SCD1 INTO t USING compare(input(), 't', detect_deletes => true)", fresh)
    sql = "SELECT id, __change_type FROM compare((FROM t WHERE id < ?), 't', detect_deletes => ?) WHERE id > ?"
    assert cursor.execute(sql, (2, True, 0)).fetchall() == [(3, "D")]


def test_a_flow_commits_although_adbc_holds_a_transaction(server):
    with server.connect(autocommit=False).cursor() as cursor:
        cursor.execute("CALL run_flow(?)", ("{source: {query: SELECT 1 AS id}, into: t, keys: id}",))
        assert cursor.fetch_arrow_table()["rows_inserted"].to_pylist() == [None, 1]
    assert server.run("SELECT id FROM t") == [(1,)]
