"""Every kind of write, as ADBC sends it and as PyIceberg reads it."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

MODES = [(version, mode) for version in (2, 3) for mode in ("copy-on-write", "merge-on-read")]


def properties(version, mode):
    return f"'format-version' = '{version}', " + ", ".join(
        f"'write.{kind}.mode' = '{mode}'" for kind in ("delete", "update", "merge")
    )


def random_write(cursor, rows, draw):
    """Makes one write, to the table t and to a dict from id to (part, value)."""
    source = {key: (draw.randrange(3), draw.randrange(100)) for key in draw.sample(range(60), 8)}
    batch = pa.Table.from_pylist([{"id": key, "part": part, "v": v} for key, (part, v) in source.items()])
    limit = draw.randrange(100)
    match draw.choice(["apply", "merge", "replace", "update", "delete"]):
        case "apply":
            cursor.executemany("APPLY CHANGES AS SCD1 INTO t USING input()", batch)
            rows.update(source)
        case "replace":
            cursor.executemany("INSERT INTO t REPLACE USING (id) FROM input()", batch)
            rows.update(source)
        case "merge":
            cursor.executemany(
                "MERGE INTO t USING input() s USING (id) WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *", batch
            )
            for key, row in source.items():
                if rows.pop(key, None) is None:
                    rows[key] = row
        case "update":
            cursor.execute("UPDATE t SET part = (part + 1) % 3 WHERE v < ?", (limit,))
            rows.update({key: ((part + 1) % 3, v) for key, (part, v) in rows.items() if v < limit})
        case "delete":
            cursor.execute("DELETE FROM t WHERE v % 7 = ?", (limit % 7,))
            for key in [key for key, (_, v) in rows.items() if v % 7 == limit % 7]:
                del rows[key]


@pytest.mark.parametrize(("version", "mode"), MODES)
def test_pyiceberg_reads_what_random_writes_leave(server, cursor, version, mode):
    cursor.execute(
        f"CREATE TABLE t (id BIGINT PRIMARY KEY, part BIGINT, v BIGINT) PARTITIONED BY (part) WITH ({properties(version, mode)})"
    )
    rows, draw, marked = {}, random.Random(version), False
    for _ in range(30):
        random_write(cursor, rows, draw)
        table = server.pyiceberg().load_table("main.t")
        assert sorted(tuple(row.values()) for row in table.scan().to_arrow().to_pylist()) == [
            (key, *row) for key, row in sorted(rows.items())
        ]
        tasks = list(table.scan().plan_files())
        marked |= any(task.delete_files for task in tasks)
        if snapshot := table.current_snapshot():
            assert int(snapshot.summary["total-data-files"]) == len(tasks)
            assert int(snapshot.summary["total-records"]) - int(snapshot.summary["total-position-deletes"]) == len(rows)
    assert marked == (mode == "merge-on-read")


def test_summaries_are_sparks(server, cursor):
    cursor.execute(f"CREATE TABLE t WITH ({properties(2, 'merge-on-read')}) AS SELECT range AS id FROM range(10)")
    for statement in ["DELETE FROM t WHERE id = 1", "UPDATE t SET id = 20 WHERE id = 2", "TRUNCATE t"]:
        cursor.execute(statement)
    counts = ["added-records", "deleted-records", "added-position-deletes", "removed-position-deletes", "total-records"]
    assert [
        (snapshot.summary.operation.value, *(snapshot.summary.get(name) for name in counts))
        for snapshot in server.pyiceberg().load_table("main.t").snapshots()
    ] == [
        ("append", "10", None, None, None, "10"),
        ("delete", None, None, "1", None, "10"),
        ("overwrite", "1", None, "2", "1", "11"),
        ("delete", None, "11", None, "2", "0"),
    ]


@pytest.mark.parametrize("mode", ["copy-on-write", "merge-on-read"])
def test_rows_keep_their_lineage(server, cursor, mode):
    cursor.execute(f"CREATE TABLE t WITH ({properties(3, mode)}) AS SELECT range AS id, 0 AS v FROM range(3)")
    cursor.execute("UPDATE t SET v = 1 WHERE id = 1")
    table = server.pyiceberg().load_table("main.t")
    newest = max(task.file.file_path for task in table.scan().plan_files())
    stored = pq.read_table(newest.removeprefix("file://")).sort_by("id")
    # A NULL sequence number is inherited from the commit that changed the row.
    expected = [(0, 0, 0, 1), (1, 1, 1, None), (2, 0, 2, 1)] if mode == "copy-on-write" else [(1, 1, 1, None)]
    assert [tuple(row.values()) for row in stored.to_pylist()] == expected
    assert stored.schema.field("_row_id").metadata[b"PARQUET:field_id"] == b"2147483540"


def test_a_transaction_spans_tables_and_streams(server):
    connection = server.connect(autocommit=False)
    with connection.cursor() as cursor:
        for end, expected in [(connection.rollback, []), (connection.commit, [("a",), ("b",)])]:
            cursor.adbc_ingest("a", pa.table({"n": [1, 2]}))
            cursor.execute("CREATE TABLE b AS FROM a")
            cursor.execute("DELETE FROM a WHERE n = ?", (1,))
            assert server.run("SHOW TABLES") == []
            end()
            assert server.run("SHOW TABLES") == expected
    assert server.run("SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b)") == [(1, 2)]


def test_a_conflict_at_commit_by_sql_leaves_the_connection_usable(server):
    server.run("CREATE TABLE t AS SELECT 0 AS n")
    connection = server.connect(autocommit=False)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE t SET n = n + 1")
        server.run("UPDATE t SET n = n + 10")
        with pytest.raises(Exception, match="can be run again"):
            cursor.execute("COMMIT")
        cursor.execute("UPDATE t SET n = n + 1")
        connection.commit()
    assert server.run("FROM t") == [(11,)]


def test_a_cursor_that_rehearses_runs_no_write(cursor):
    rows = pa.table({"n": [1]})
    cursor.adbc_ingest("t", rows)
    with pytest.raises(Exception, match="the upload is empty"):
        cursor.adbc_ingest("t", rows.schema.empty_table(), mode="append")
    cursor.adbc_statement.set_options(**{"adbc.flight.sql.rpc.call_header.flightlake-dry-run": "true"})
    with pytest.raises(Exception, match="only to an ingest"):
        cursor.executemany("INSERT INTO t FROM input()", rows)
    assert cursor.execute("FROM t").fetchall() == [(1,)]
