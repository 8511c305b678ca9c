"""flightlake.write, through a connection with the driver's own limit of 16 MiB."""

import datetime
import decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi

import flightlake

MIB = 1 << 20


@pytest.fixture
def conn(shared_server, request):
    schema = f"write_{abs(hash(request.node.name))}"
    shared_server.run(f"CREATE SCHEMA {schema}")
    with dbapi.connect(shared_server.url, autocommit=True) as connection:
        connection.adbc_current_db_schema = schema
        yield connection


def rows(conn, sql):
    with conn.cursor() as cursor:
        return cursor.execute(sql).fetchall()


def stored(conn):
    with conn.cursor() as cursor:
        return cursor.execute("FROM t ORDER BY id").fetch_arrow_table()


def texts(count=20_000, width=1000):
    return [f"{i:0{width}}" for i in range(count)]


def numbered(values):
    return pa.table({"id": pa.array(range(len(values)), pa.int64()), "value": values})


def polars_frame(values, kind=None):
    return pl.DataFrame({"id": range(len(values)), "value": pl.Series(values, dtype=kind)})


LARGE_FRAMES = {
    "arrow table": lambda: numbered(texts()),
    "arrow batch": lambda: numbered(texts()).to_batches()[0],
    "arrow slice": lambda: numbered([{"tags": [t, None]} if t[-1] != "3" else None for t in texts()]).slice(1001),
    "arrow map": lambda: numbered(pa.array([[("k", t)] for t in texts()], pa.map_(pa.string(), pa.string_view()))),
    "arrow dictionary": lambda: numbered(pa.array(texts()).dictionary_encode()),
    "arrow binary view": lambda: numbered(pa.array([t.encode() for t in texts()], pa.binary_view())),
    "skewed rows": lambda: numbered([""] * 50_000 + texts(20, MIB) + [""] * 50_000),
    "wide rows": lambda: numbered(texts(3, 7 * MIB)),
    "pandas": lambda: pd.DataFrame({"id": range(20_000), "value": texts()}),
    "pandas category": lambda: pd.DataFrame({"id": range(20_000), "value": pd.Categorical(texts())}),
    "polars": lambda: polars_frame(texts()),
    "polars slice": lambda: polars_frame(texts())[19_990:],
    "polars categorical": lambda: polars_frame([*texts(), None], pl.Categorical),
    "polars enum": lambda: polars_frame(texts(), pl.Enum(texts())),
    "polars list": lambda: polars_frame([[t] for t in texts()]),
    "polars list of categories": lambda: polars_frame([[t] for t in texts()], pl.List(pl.Categorical)),
    "polars array": lambda: polars_frame([[t] for t in texts()], pl.Array(pl.String, 1)),
    "polars struct": lambda: polars_frame([{"text": t} for t in texts()]),
}


@pytest.mark.parametrize("name", LARGE_FRAMES)
def test_a_large_frame_arrives_whole_in_one_commit(conn, name):
    frame = LARGE_FRAMES[name]()
    assert flightlake.write(conn, "t", frame, mode="create") == len(frame)
    assert stored(conn).to_pydict() == pa.table(frame).to_pydict()
    assert rows(conn, 'SELECT count(*) FROM "t$snapshots"') == [(1,)]


def test_the_driver_alone_cannot_send_such_a_frame(conn):
    with conn.cursor() as cursor, pytest.raises(dbapi.Error, match="larger than max"):
        cursor.adbc_ingest("t", LARGE_FRAMES["polars"]())


def test_a_lazy_frame_and_a_reader(conn):
    assert flightlake.write(conn, "t", polars_frame(texts()).lazy().filter(pl.col("id") > 9), mode="create") == 19_990
    assert flightlake.write(conn, "t", numbered(texts(10)).to_reader(max_chunksize=3)) == 10
    assert stored(conn)["value"].to_pylist() == texts()


def test_a_large_merge(conn):
    flightlake.write(conn, "t", pa.table({"id": [-1, 0], "value": ["kept", "replaced"]}), mode="create")
    assert flightlake.write(conn, "t", polars_frame(texts()), mode="merge", keys=["id"]) == 20_000
    assert stored(conn)["value"].to_pylist() == ["kept", *texts()]


def test_options_reach_the_server(conn):
    day = datetime.datetime(2025, 1, 1)
    history = {"mode": "merge", "apply": "snapshot", "as_": "scd2", "keys": ["id"], "max_delta": {"value": 0.5}}
    flightlake.write(conn, "t", numbered([1.0, 2.0]), create=True, effective_at=day, **history)
    flightlake.write(conn, "t", numbered([1.1]), effective_at=day.replace(day=2), **history)
    assert rows(conn, "SELECT id, value, day(effective_end) FROM t ORDER BY id") == [(0, 1.0, None), (1, 2.0, 2)]
    with pytest.raises(dbapi.ProgrammingError, match="unknown option kyes"):
        flightlake.write(conn, "t", numbered([1.0]), mode="merge", kyes=["id"])


def test_names_are_plain_text(conn):
    schema, table, key = 'a "schema"', "it's.a table", "größe, netto"
    rows(conn, 'CREATE SCHEMA "a ""schema"""')
    for value in (1, 2):
        frame = pa.table({key: [7], "value": [value]})
        flightlake.write(conn, table, frame, schema=schema, mode="merge", keys=[key], create=True)
    assert rows(conn, 'FROM "a ""schema"""."it\'s.a table"') == [(7, 2)]


def test_a_merge_into_a_temporary_table(conn):
    flightlake.write(conn, "t", numbered([1, 2]), mode="create", temporary=True)
    flightlake.write(conn, "t", numbered([3]), mode="merge", keys=["id"], temporary=True)
    assert rows(conn, "FROM temp.t ORDER BY id") == [(0, 3), (1, 2)]


@pytest.mark.parametrize(
    "frame",
    [
        pa.Table.from_batches([], pa.schema({"id": pa.int64(), "value": pa.string()})),
        polars_frame(["a"]).clear(),
        polars_frame(["a"]).lazy().filter(False),
        pd.DataFrame({"id": [1], "value": ["a"]}).iloc[:0],
    ],
    ids=["arrow", "polars", "lazy", "pandas"],
)
def test_an_empty_frame_gives_its_columns(conn, frame):
    assert flightlake.write(conn, "t", frame, mode="create") == 0
    assert flightlake.write(conn, "t", frame, mode="merge", keys=["id"]) == 0
    assert [row[:2] for row in rows(conn, "DESCRIBE t")] == [("id", "BIGINT"), ("value", "VARCHAR")]


def test_a_pandas_index_is_written_only_if_it_has_a_name(conn):
    frame = pd.DataFrame({"value": [5, 6, 7]})
    flightlake.write(conn, "unnamed", frame.iloc[[2, 0, 1]], mode="create")
    flightlake.write(conn, "named", frame.rename_axis("id"), mode="create")
    assert rows(conn, "FROM unnamed ORDER BY value") == [(5,), (6,), (7,)]
    assert rows(conn, "SELECT id, value FROM named ORDER BY id") == [(0, 5), (1, 6), (2, 7)]


def test_polars_types(conn):
    moment = datetime.datetime(2025, 1, 2, 3, 4, 5, 6, datetime.UTC)
    row = {"id": 1, "at": moment, "day": moment.date(), "time": moment.time(), "price": decimal.Decimal("1.25")}
    row |= {"flag": True, "bytes": b"\0\xff", "nothing": None}
    flightlake.write(conn, "t", pl.DataFrame([row]), mode="create")
    assert stored(conn).to_pylist() == [row]


@pytest.mark.parametrize("options", [{}, {"mode": "merge", "keys": ["id"]}], ids=["append", "merge"])
def test_a_source_that_fails_writes_nothing(conn, options):
    def batches():
        yield from numbered(texts()).to_batches()
        raise LookupError("the source broke")

    rows(conn, "CREATE TABLE t (id BIGINT, value VARCHAR)")
    with pytest.raises(LookupError, match="the source broke"):
        flightlake.write(conn, "t", pa.RecordBatchReader.from_batches(numbered([""]).schema, batches()), **options)
    assert stored(conn).num_rows == 0


def test_a_write_belongs_to_the_transaction(server):
    with server.connect(autocommit=False) as connection:
        flightlake.write(connection, "t", numbered([1]), mode="create")
        connection.commit()
        flightlake.write(connection, "t", numbered([2, 3]), mode="merge", keys=["id"])
        assert server.run("FROM t") == [(0, 1)]
        connection.rollback()
        assert rows(connection, "FROM t") == [(0, 1)]


def test_a_row_above_the_drivers_default_limit(server):
    with server.connect() as connection:
        flightlake.write(connection, "t", numbered(["a", "b" * 17 * MIB]), mode="create")
        assert [len(value) for value in stored(connection)["value"].to_pylist()] == [1, 17 * MIB]
        with pytest.raises(ValueError, match="row 1 has 257 MiB, and a row may have 256 MiB"):
            flightlake.write(connection, "t", numbered(["a", "b" * 257 * MIB]))
        assert rows(connection, "SELECT count(*) FROM t") == [(2,)]


def test_bad_arguments(conn):
    with pytest.raises(TypeError, match="frame, not list"):
        flightlake.write(conn, "t", [(1, 2)])
    with pytest.raises(ValueError, match="no columns"):
        flightlake.write(conn, "t", pd.DataFrame())
    with pytest.raises(ValueError, match="mode must be one of .*merge, not 'upsert'"):
        flightlake.write(conn, "t", numbered([1]), mode="upsert")
    with pytest.raises(dbapi.ProgrammingError, match="NOT_FOUND"):
        flightlake.write(conn, "missing", numbered([1]))
