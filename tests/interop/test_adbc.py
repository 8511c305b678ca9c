"""The stock Python ADBC driver."""

import datetime as dt
import time
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_manager import AdbcStatusCode, Error

HEADER = "adbc.flight.sql.rpc.call_header.flightlake-"
THREE = pa.table({"id": [1, 2, 3], "name": ["a", None, "c"]})


def count(cursor, table="t"):
    return cursor.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_statements_run_once_whether_or_not_they_are_fetched(cursor):
    cursor.execute("CREATE TABLE t (a INT)")
    cursor.execute("INSERT INTO t VALUES (1)")
    assert cursor.rowcount == 1
    assert cursor.execute("INSERT INTO t VALUES (?)", (2,)).fetchone()[:3] == (1, 0, 0)
    cursor.executemany("INSERT INTO t VALUES (?)", [(3,), (None,)])
    cursor.executemany("INSERT INTO t SELECT ? + 1", [(3,), (4,)])
    assert cursor.execute("FROM t").fetchall() == [(1,), (2,), (3,), (None,), (4,), (5,)]
    assert cursor.execute("FROM t WHERE a > ? AND ? IS NULL", (4, None)).fetchall() == [(5,)]
    assert cursor.adbc_execute_schema("SELECT a, a FROM t") == pa.schema([("a", pa.int32()), ("a", pa.int32())])


def test_ingest_modes(server, cursor):
    with pytest.raises(Error, match="no table main.t") as missing:
        cursor.adbc_ingest("t", THREE, mode="append")
    assert missing.value.status_code == AdbcStatusCode.NOT_FOUND
    assert cursor.adbc_ingest("t", THREE, mode="create") == 3
    with pytest.raises(Error, match="already exists"):
        cursor.adbc_ingest("t", THREE, mode="create")
    cursor.adbc_ingest("t", THREE.select(["name", "id"]), mode="append")
    cursor.adbc_ingest("t", THREE.select(["id"]), mode="create_append")
    assert cursor.execute("SELECT count(*), count(name), sum(id) FROM t").fetchone() == (9, 4, 18)
    cursor.adbc_ingest("t", pa.table({"other": [1.5]}), mode="replace")
    assert cursor.execute("FROM t").fetchall() == [(1.5,)]
    table = server.pyiceberg().load_table("main.t")
    assert table.scan().to_arrow().to_pylist() == [{"other": 1.5}]
    assert table.scan(snapshot_id=table.snapshots()[0].snapshot_id).to_arrow().to_pylist() == THREE.to_pylist()

    for _ in range(2):
        cursor.adbc_ingest("scratch", THREE, mode="create_append", temporary=True)
    assert count(cursor, "scratch") == 6
    with pytest.raises(Error, match="no table"):
        server.run("FROM scratch")


def test_arrow_types_as_dataframes_send_them(cursor):
    sent = {
        "dictionary": (pa.array(["x", None]).dictionary_encode(), ["x", None]),
        "large": (pa.array(["é", ""], pa.large_string()), ["é", ""]),
        "view": (pa.array(["a" * 20, None], pa.string_view()), ["a" * 20, None]),
        "nothing": (pa.nulls(2), [None, None]),
        "empty": (pa.array([[], []]), [[], []]),
        "unsigned": (pa.array([2**64 - 1, 0], pa.uint64()), [Decimal(2**64 - 1), Decimal(0)]),
        "nanos": (pa.array([1999, -1], pa.timestamp("ns")), [dt.datetime(1970, 1, 1, 0, 0, 0, 1), dt.datetime(1969, 12, 31, 23, 59, 59, 999999)]),
        "zoned": (pa.array([0, None], pa.timestamp("s", "Asia/Tokyo")), [dt.datetime(1970, 1, 1, tzinfo=dt.UTC), None]),
        "date64": (pa.array([0, None], pa.date64()), [dt.date(1970, 1, 1), None]),
        "time": (pa.array([1999, None], pa.time64("ns")), [dt.time(0, 0, 0, 1), None]),
        "vector": (pa.array([[1, 2], None], pa.list_(pa.float32(), 2)), [[1, 2], None]),
        "nested": (pa.array([[{"k": 1}], []], pa.large_list(pa.struct([("k", pa.int8())]))), [[{"k": 1}], []]),
    }  # fmt: skip
    cursor.adbc_ingest("t", pa.table({name: array for name, (array, _) in sent.items()}))
    result = cursor.execute("FROM t").fetch_arrow_table()
    assert result.to_pydict() == {name: values for name, (_, values) in sent.items()}
    assert result.schema.field("zoned").type == pa.timestamp("us", "UTC")


@pytest.mark.parametrize(
    ("rows", "complaint"),
    [
        ({"id": [1, None]}, 'column "id" is NOT NULL'),
        ({"id": [2**40]}, 'column "id": the value 1099511627776 does not fit INTEGER'),
        ({"id": [1.0, 1.5]}, 'column "id": the value 1.5 does not fit INTEGER'),
        ({"id": [1], "price": [Decimal("1.234")]}, 'column "price": the value 1.234 does not fit DECIMAL'),
        ({"id": [1], "prize": [1]}, 'no column "prize"; did you mean price'),
        ({"price": [1]}, 'column "id" is NOT NULL'),
    ],
)
def test_refused_rows_leave_nothing(server, cursor, rows, complaint):
    cursor.execute("CREATE TABLE t (id INT NOT NULL, price DECIMAL(9,2))")
    before = server.files()
    with pytest.raises(Error, match=complaint):
        cursor.adbc_ingest("t", pa.table(rows), mode="append")
    assert server.files() == before and count(cursor) == 0


def test_an_early_refusal_reaches_a_client_that_is_still_sending(cursor):
    cursor.execute("CREATE TABLE t (id BIGINT NOT NULL)")
    good, bad = pa.record_batch({"id": range(100_000)}), pa.record_batch({"id": pa.nulls(1, pa.int64())})
    with pytest.raises(Error, match='column "id" is NOT NULL'):
        cursor.adbc_ingest("t", pa.RecordBatchReader.from_batches(good.schema, [bad] + [good] * 500), mode="append")
    with pytest.raises(Error, match="no table"):
        cursor.adbc_ingest("u", pa.RecordBatchReader.from_batches(good.schema, [good] * 500), mode="append")


@pytest.mark.parametrize("statement", [None, "INSERT INTO t FROM input()"])
def test_a_source_that_fails_commits_nothing(server, statement):
    server.run("CREATE TABLE t (id BIGINT)")
    before, batch = server.files(), pa.record_batch({"id": range(200_000)})

    def failing():
        yield from [batch] * 3
        raise OSError("the disk is gone")

    rows = pa.RecordBatchReader.from_batches(batch.schema, failing())
    connection = server.connect()
    with connection.cursor() as cursor, pytest.raises((Error, OSError), match="the disk is gone"):
        cursor.executemany(statement, rows) if statement else cursor.adbc_ingest("t", rows, mode="append")
    connection.close()
    for _ in range(100):
        if server.files() == before:
            break
        time.sleep(0.05)
    assert server.files() == before and server.run("SELECT count(*) FROM t") == [(0,)]


def test_headers_must_name_their_table(cursor):
    cursor.adbc_ingest("t", THREE)
    cursor.adbc_statement.set_options(**{HEADER + "apply": "changes", HEADER + "keys": "id"})
    with pytest.raises(Error, match="flightlake-target"):
        cursor.adbc_ingest("t", THREE, mode="append")
    cursor.adbc_statement.set_options(**{HEADER + "target": "main.t"})
    assert cursor.adbc_ingest("t", pa.table({"id": [2, 3], "name": ["b", "c"]}), mode="append") == 1
    with pytest.raises(Error, match="append"):
        cursor.adbc_ingest("t", THREE, mode="replace")
    with pytest.raises(Error, match="flightlake-target"):
        cursor.adbc_ingest("u", THREE, mode="create_append")


def test_listing(server):
    server.run(
        "CREATE SCHEMA db; CREATE TABLE db.a_b (id INT NOT NULL, price DECIMAL(9,2)); CREATE TABLE db.axb (x INT)"
    )
    connection = server.connect()
    assert connection.adbc_get_info()["vendor_name"] == "flightlake"
    (catalog,) = connection.adbc_get_objects().read_all().to_pylist()
    schemas = {
        s["db_schema_name"]: [t["table_name"] for t in s["db_schema_tables"]] for s in catalog["catalog_db_schemas"]
    }
    assert (catalog["catalog_name"], schemas) == ("lake", {"db": ["a_b", "axb"], "main": []})
    schema = connection.adbc_get_table_schema("a_b", db_schema_filter="db")
    assert schema == pa.schema([pa.field("id", pa.int32(), nullable=False), ("price", pa.decimal128(9, 2))])
    connection.adbc_current_db_schema = "db"
    with connection.cursor() as cursor:
        assert count(cursor, "a_b") == 0


def test_password(start):
    server = start("--password", "secret")
    with server.connect(db_kwargs={"username": "admin", "password": "secret"}).cursor() as cursor:
        assert cursor.execute("SELECT 1").fetchall() == [(1,)]
    with pytest.raises(Error, match="wrong user name or password"):
        server.connect(db_kwargs={"username": "admin", "password": "guess"})
    with pytest.raises(Error, match="needs a user name"):
        server.run("SELECT 1")


def test_autocommit_off(server):
    connection = server.connect(autocommit=False)
    with connection.cursor() as cursor:
        cursor.adbc_ingest("t", THREE)
        connection.commit()
        for end, expected in [(connection.rollback, 3), (connection.commit, 7)]:
            cursor.adbc_ingest("t", THREE, mode="append")
            cursor.execute("INSERT INTO t VALUES (?, ?)", (4, "d"))
            assert count(cursor) == 7 and server.run("SELECT count(*) FROM t") == [(3,)]
            end()
            assert server.run("SELECT count(*) FROM t") == [(expected,)]
