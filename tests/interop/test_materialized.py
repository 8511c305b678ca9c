"""table_changes and materialized views, with real clients, other engines, PostgreSQL and the commands."""

import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pytest
from adbc_driver_manager import Error
from conftest import TOOLS, output_of
from duck import attach
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import BadRequestError
from syncing import becomes, eventually

SALES = "CREATE TABLE sales AS SELECT range AS id, range % 3 AS shop, 10::BIGINT AS amount FROM range(9)"
TOTALS = "SELECT shop, sum(amount)::BIGINT AS total FROM sales GROUP BY shop"


def refresh(server, view="totals"):
    """Returns the kind of refresh, and the reason for a full one."""
    return server.run(f"REFRESH MATERIALIZED VIEW {view}")[0][:2]


def rows_of(table):
    return sorted(tuple(row.values()) for row in table.scan().to_arrow().to_pylist())


def test_the_ends_of_a_feed_can_be_parameters(cursor):
    cursor.execute("CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR)")
    first, second, _ = (
        cursor.execute(sql).fetchone()[-1]
        for sql in ["INSERT INTO t VALUES (1, 'a'), (2, 'b')", "UPDATE t SET v = 'A' WHERE id = 1", "DELETE FROM t"]
    )
    cursor.execute(f"ALTER TABLE t CREATE TAG loaded AS OF VERSION {first}")
    [(loaded_at,)] = cursor.execute('SELECT committed_at FROM "t$snapshots" WHERE snapshot_id = ?', [first]).fetchall()
    sql = "FROM table_changes('t', after => ?, until => ?) ORDER BY id, __change_type"
    for after in [first, "loaded", loaded_at]:
        assert cursor.execute(sql, [after, second]).fetchall() == [(1, "a", "B"), (1, "A", "U")], after
    for after in [0, datetime(2001, 1, 1, tzinfo=UTC)]:
        assert cursor.execute(sql, [after, first]).fetchall() == [(1, "a", "I"), (2, "b", "I")], after
    with pytest.raises(Error, match=f"no snapshot 7, .* oldest one left is snapshot {first}"):
        cursor.execute(sql, [7, first])

    sql = "SELECT __snapshot_id FROM table_changes('t', after => $1, each_commit => true) WHERE __change_type = $2"
    assert cursor.execute(sql, [0, "U"]).fetchall() == [(second,)]
    cursor.execute("CREATE TABLE copy (id INT PRIMARY KEY, v VARCHAR)")
    sql = "APPLY CHANGES AS SCD1 INTO copy USING (FROM table_changes('t', after => ?, until => ?))"
    cursor.executemany(sql, [(0, first), (first, second)])
    assert cursor.execute("FROM copy ORDER BY id").fetchall() == [(1, "A"), (2, "b")]


def test_a_checkpoint_misses_no_commit_that_comes_during_its_transaction(server):
    server.run(f"{SALES}; CREATE TABLE copy AS FROM sales; ALTER TABLE sales CREATE TAG copied")
    connection = server.connect(autocommit=False)
    with connection.cursor() as cursor:

        def copy(meanwhile, end):
            feed = "FROM table_changes('sales', after => 'copied', keys => ['id'])"
            cursor.execute(f"APPLY CHANGES AS SCD1 INTO copy USING ({feed}) WITH (keys = ['id'])")
            server.run(meanwhile)
            cursor.execute("ALTER TABLE sales CREATE OR REPLACE TAG copied")
            end()

        server.run("UPDATE sales SET amount = 1 WHERE id = 0")
        copy("DELETE FROM sales WHERE id = 1", connection.rollback)
        copy("INSERT INTO sales VALUES (9, 0, 5)", connection.commit)
        assert server.run("FROM sales EXCEPT ALL FROM copy") == [(9, 0, 5)]
        copy("SELECT 1", connection.commit)
    assert server.run("FROM copy ORDER BY id") == server.run("FROM sales ORDER BY id")


def test_a_view_with_autocommit_off(server):
    server.run(SALES)
    connection = server.connect(autocommit=False)
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE MATERIALIZED VIEW totals AS {TOTALS}")
        assert server.run("SHOW TABLES") == [("sales",)]
        connection.commit()
        for end, total in [(connection.rollback, 30), (connection.commit, 35)]:
            cursor.execute("INSERT INTO sales VALUES (?, 0, 5)", [9])
            assert cursor.execute("REFRESH MATERIALIZED VIEW totals").fetchall() == [("incremental", None, 1, 1)]
            assert cursor.execute("SELECT total FROM totals WHERE shop = 0").fetchall() == [(35,)]
            assert server.run("SELECT total FROM totals WHERE shop = 0") == [(30,)]
            end()
            assert server.run("SELECT total FROM totals WHERE shop = 0") == [(total,)]


def test_drivers_see_a_view_as_a_table(server):
    server.run(f"{SALES}; CREATE MATERIALIZED VIEW totals AS {TOTALS}")
    connection = server.connect()
    [lake] = connection.adbc_get_objects(table_name_filter="totals").read_all().to_pylist()
    [listed] = [table for schema in lake["catalog_db_schemas"] for table in schema["db_schema_tables"]]
    assert listed["table_type"] == "TABLE" and "TABLE" in connection.adbc_get_table_types()
    assert [column["column_name"] for column in listed["table_columns"]] == ["shop", "total"]
    assert connection.adbc_get_table_schema("totals").types == [pa.int64(), pa.int64()]
    with connection.cursor() as cursor, pytest.raises(Error, match="materialized view"):
        cursor.adbc_ingest("totals", pa.table({"shop": [7], "total": [7]}), mode="append")


@pytest.mark.parametrize(("version", "mode"), [(2, "copy-on-write"), (2, "merge-on-read"), (3, "merge-on-read")])
def test_other_engines_read_a_view_after_incremental_refreshes(server, version, mode):
    modes = ", ".join(f"'write.{kind}.mode' = '{mode}'" for kind in ("delete", "update", "merge"))
    server.run(f"{SALES}; CREATE MATERIALIZED VIEW totals WITH ('format-version' = '{version}', {modes}) AS {TOTALS}")
    duck, catalog, model = attach(server), load_catalog("served", uri=server.http), duckdb.connect()
    model.execute(SALES)
    for sql in [
        "INSERT INTO sales VALUES (9, 0, 5), (10, NULL, 7)",
        "UPDATE sales SET shop = 4 WHERE id = 1",
        "DELETE FROM sales WHERE shop IS NULL",
    ]:
        server.run(sql)
        assert refresh(server) == ("incremental", None)
        expected = sorted(model.execute(f"{sql}; {TOTALS}").fetchall(), key=repr)
        assert sorted(duck("FROM totals"), key=repr) == expected, sql
        scanned = catalog.load_table("main.totals").scan().to_arrow().to_pylist()
        assert sorted((tuple(row.values()) for row in scanned), key=repr) == expected, sql
        assert server.run('SELECT bool_or(content > 0) FROM "totals$files"') == [(mode == "merge-on-read",)], sql


def test_a_foreign_write_is_refused_or_repaired(server):
    server.run(f"{SALES}; CREATE MATERIALIZED VIEW totals AS {TOTALS}")
    right, stray = [(0, 30), (1, 30), (2, 30)], pa.table({"shop": [7], "total": [7]})
    with pytest.raises(BadRequestError, match="only a refresh writes"):
        load_catalog("served", uri=server.http).load_table("main.totals").append(stray)
    with pytest.raises(duckdb.Error, match="only a refresh writes"):
        attach(server)("DELETE FROM totals WHERE shop = 1")
    assert server.run("FROM totals ORDER BY shop") == right
    assert refresh(server) == ("none", None)

    server.pyiceberg().load_table("main.totals").append(stray)  # That goes to the catalog's file, past the server.
    assert server.run("SELECT lag_seconds > 0 FROM sys.materialized_views") == [(True,)]
    assert refresh(server) == ("full", "something other than a refresh has written to it")
    assert rows_of(server.pyiceberg().load_table("main.totals")) == right

    server.run("ALTER MATERIALIZED VIEW totals SET ('target_lag' = '1 second')")
    server.pyiceberg().load_table("main.totals").delete("shop = 1")
    becomes(server, "FROM totals ORDER BY shop", right)


def test_a_commit_in_postgres_reaches_a_view(lake, pg):
    pg.run("CREATE TABLE sales (id int PRIMARY KEY, shop int, amount int)", "INSERT INTO sales VALUES (1, 1, 10)")
    lake.run("CALL sync.add_table('sales')")
    becomes(lake, "SELECT count(*) FROM sales", [(1,)])
    lake.run(f"CREATE MATERIALIZED VIEW totals WITH ('target_lag' = '1 second') AS {TOTALS}")
    for sql in [
        "INSERT INTO sales VALUES (2, 1, 5), (3, 2, 7)",
        "UPDATE sales SET shop = 3 WHERE id = 1; DELETE FROM sales WHERE id = 3",
    ]:
        pg.run(sql)
        becomes(lake, "FROM totals ORDER BY shop", pg.run(f"{TOTALS} ORDER BY shop"))
    status = "SELECT lag_seconds, refresh, last_error, next_run IS NOT NULL FROM sys.materialized_views"
    becomes(lake, status, [(0, "incremental", None, True)])
    assert lake.run("SELECT count(*) >= 2 FROM sys.queries WHERE kind = 'refresh'") == [(True,)]
    metrics = urllib.request.urlopen(f"{lake.http}/metrics").read().decode().splitlines()
    for name, value in {"lag_seconds": 0, "target_lag_seconds": 1, "failing": 0}.items():
        assert f'flightlake_view_{name}{{view="main.totals"}} {value}' in metrics


@pytest.mark.parametrize("key", ["the same", "another"])
def test_a_restored_view_goes_on_if_the_cluster_key_is_the_same(start, tmp_path, key):
    def serve(key, **options):
        server = start("--password=secret", f"--cluster-key={key} key, for the tests alone, which is long", **options)
        server.login = {"username": "admin", "password": "secret"}
        return server

    original = serve("the same")
    original.run(f"{SALES}; CREATE MATERIALIZED VIEW totals AS {TOTALS}; DELETE FROM sales WHERE id = 0")
    output_of(TOOLS / "flightlake", "backup", "--warehouse", original.warehouse, tmp_path / "backup")
    original.run("DROP MATERIALIZED VIEW totals PURGE; DROP TABLE sales PURGE")
    output_of(TOOLS / "flightlake", "restore", "--warehouse", tmp_path / "restored", tmp_path / "backup")
    restored = serve(key, warehouse=tmp_path / "restored")
    assert restored.run("SELECT total FROM totals") == [(30,)] * 3
    if key == "another":
        with pytest.raises(Error, match="cluster_key.*replace the view"):
            refresh(restored)
        [(definition,)] = restored.run("SHOW CREATE MATERIALIZED VIEW totals")
        restored.run(definition.replace("CREATE", "CREATE OR REPLACE", 1))
    restored.run("DELETE FROM sales WHERE id = 1")
    assert refresh(restored) == ("incremental", None)
    assert restored.run("FROM totals ORDER BY shop") == [(0, 20), (1, 20), (2, 30)]


def test_views_on_views_agree_in_a_catalog_that_commits_one_table_at_a_time(start):
    server, lag = start("--catalog", "hadoop:"), "WITH ('target_lag' = '1 second')"
    server.run(f"""{SALES};
        CREATE MATERIALIZED VIEW totals {lag} AS {TOTALS};
        CREATE MATERIALIZED VIEW counts {lag} AS SELECT shop, count(*) AS n FROM sales GROUP BY shop;
        CREATE MATERIALIZED VIEW report {lag} AS SELECT shop, total, n, count(*) AS direct
            FROM totals JOIN counts USING (shop) JOIN sales USING (shop) GROUP BY ALL""")
    done, seen = threading.Event(), set()

    def write():
        while not done.wait(0.02):
            server.run("INSERT INTO sales SELECT max(id) + 1, max(id) % 3, 10 FROM sales")

    def has_moved_on():
        rows = server.run("FROM report ORDER BY shop")
        seen.add(tuple(rows))
        assert len(seen) > 3

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            eventually(has_moved_on)
            refresh(server, "report")
        finally:
            done.set()
    writing.result()
    afresh = "SELECT shop, sum(amount)::BIGINT, count(*), count(*) FROM sales GROUP BY shop ORDER BY shop"
    becomes(server, "FROM report ORDER BY shop", server.run(afresh))
    for (snapshot,) in server.run('SELECT snapshot_id FROM "report$snapshots"'):
        rows = server.run(f"SELECT total = 10 * n AND n = direct FROM report AT (VERSION => {snapshot})")
        assert rows == [(True,)] * 3, snapshot
    assert server.run("SELECT error FROM sys.queries WHERE kind = 'refresh' AND error IS NOT NULL") == []
