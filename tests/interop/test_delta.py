"""Delta Lake tables, to and from delta-rs."""

import json
import math
import struct
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql import dbapi
from conftest import property_flags
from deltalake import CommitProperties, DeltaTable, QueryBuilder, TableFeatures, Transaction, write_deltalake

# That engine takes a file's statistics for facts, and so checks them best.
pytestmark = pytest.mark.filterwarnings("ignore:The pyarrow engine")

# For each type, a low and a high value.
PRIMITIVES = {
    "flag": (pa.bool_(), False, True),
    "byte": (pa.int8(), -128, 127),
    "short": (pa.int16(), -32768, 32767),
    "integer": (pa.int32(), -(2**31), 2**31 - 1),
    "long": (pa.int64(), -(2**63), 2**63 - 1),
    "single": (pa.float32(), -0.1, 0.1),
    "double": (pa.float64(), -1e-300, 1e300),
    "money": (pa.decimal128(9, 2), Decimal("0.07"), Decimal("9999999.99")),
    "wide": (pa.decimal128(38, 10), Decimal("1234567890123456789012345678.0123456789"), Decimal("9" * 28)),
    "text": (pa.string(), "a/b=c%20 +'\"\\#?é", "😀" * 40),
    "day": (pa.date32(), date(1, 1, 1), date(9999, 12, 31)),
    "instant": (
        pa.timestamp("us", "UTC"),
        datetime(1969, 12, 31, 23, 59, 59, 999_001, UTC),
        datetime(2026, 1, 2, 3, 4, 5, 678_901, UTC),
    ),
    "local": (pa.timestamp("us"), datetime(1900, 1, 1), datetime(2026, 1, 2, 3, 4, 5, 678_901)),
}
POINT = pa.struct([("x", pa.int16()), ("a b.c", pa.struct([("at", pa.timestamp("us", "UTC"))]))])
OTHERS = {
    "bytes": (pa.binary(), b"", b"\x00\xff"),
    "point": (POINT, {"x": None, "a b.c": None}, {"x": 1, "a b.c": {"at": datetime(2026, 1, 1, tzinfo=UTC)}}),
    "points": (pa.list_(POINT), [], [None, {"x": 2, "a b.c": None}]),
    "lookup": (pa.map_(pa.string(), pa.list_(pa.int8())), [], [("k", [1, None]), ("none", None)]),
}


def sample(columns):
    arrays = {name: pa.array([low, high, None], kind) for name, (kind, low, high) in columns.items()}
    return pa.table({"id": [0, 1, 2]} | arrays)


def by_id(table):
    return sorted(pa.table(table).to_pylist(), key=lambda row: row["id"])


def theirs(path, where="true", **options):
    """Reads through DataFusion, which prunes by the log."""
    query = QueryBuilder().register("t", DeltaTable(path, **options))
    return by_id(query.execute(f"SELECT * FROM t WHERE {where}").read_all())


class Ours:
    def __init__(self, server, path):
        self.server, self.path = server, path

    def write(self, rows, options="MODE append"):
        with dbapi.connect(self.server.url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.executemany(f"COPY (FROM input()) TO '{self.path}' (FORMAT delta, {options})", pa.table(rows))

    def read(self, where="true", parameters=None, version=None):
        arguments = f"'{self.path}'" + ("" if version is None else f", version => {version}")
        with dbapi.connect(self.server.url, autocommit=True) as connection, connection.cursor() as cursor:
            return by_id(cursor.execute(f"FROM delta_scan({arguments}) WHERE {where}", parameters).fetch_arrow_table())

    def files_scanned(self, where):
        return self.server.run(f"EXPLAIN SCAN FROM delta_scan('{self.path}') WHERE {where}")[0][6]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "a table"


@pytest.fixture
def ours(start, path):
    return Ours(start("--export-path", path.parent), path)


@pytest.fixture(params=["we write", "they write"])
def append(request, ours, path):
    def write(rows, partition_by=()):
        if request.param == "they write":
            write_deltalake(path, rows, mode="append", partition_by=list(partition_by) or None)
        elif partition_by:
            ours.write(rows, f"MODE append, PARTITION_BY ({', '.join(partition_by)})")
        else:
            ours.write(rows)

    return write


def assert_each_value_is_found(ours, rows, columns):
    for name in columns:
        for row in rows.to_pylist()[:2]:
            value = rows.select([name]).take([row["id"]])
            assert ours.read(f'"{name}" = ?', value.to_batches()[0]) == [row], name
            found = DeltaTable(ours.path).to_pyarrow_table(filters=[(name, "=", value[0][0])])
            assert by_id(found) == [row], name
        assert [row["id"] for row in ours.read(f'"{name}" IS NULL')] == [2], name


def test_every_type_and_its_statistics(ours, path, append):
    rows = sample(PRIMITIVES | OTHERS)
    for i in range(3):
        append(rows.take([i]))
    assert ours.read() == theirs(path) == by_id(DeltaTable(path).to_pyarrow_table()) == rows.to_pylist()
    assert pa.schema(DeltaTable(path).schema().to_arrow()) == rows.schema
    assert_each_value_is_found(ours, rows, PRIMITIVES)
    for where in ["long > 0", "money = 0.07", "text < 'b'", "instant > '2026-01-02 03:04:05.6789+00'"]:
        assert ours.files_scanned(where) == 1, where
        assert len(theirs(path, where.replace("+00", "Z"))) == 1, where
    assert ours.files_scanned("point.x = 1") == 1


def test_partitions_of_every_type(ours, path, append):
    columns = PRIMITIVES | {"text": (pa.string(), PRIMITIVES["text"][1], "NULL"), "double": (pa.float64(), -0.5, 1e20)}
    rows = sample(columns)
    append(rows, partition_by=columns)
    assert ours.read() == theirs(path) == rows.to_pylist()
    assert_each_value_is_found(ours, rows, columns)
    for where in ["flag", "text = 'NULL'", "day IS NULL", "local > '2000-01-01'", "single > 0"]:
        assert ours.files_scanned(where) == 1, where


def test_nan_and_infinity_are_not_pruned_away(ours, path, append):
    append(pa.table({"id": [0, 1], "x": [1.0, math.nan]}))
    append(pa.table({"id": [2, 3], "x": [1.0, math.inf]}))
    assert [row["id"] for row in ours.read("x > 5")] == [1, 3]
    assert [row["id"] for row in theirs(path, "x > 5 AND id > 1")] == [3]


def test_each_reads_the_others_checkpoints(ours, path):
    def drop_log_before(version):
        for file in (path / "_delta_log").glob("0*"):
            if int(file.name[:20]) < version:
                file.unlink()

    def row(i):
        return {"id": [i], "part": pa.array([[None, "a b"][i % 2]], pa.string())}

    marked = CommitProperties(app_transactions=[Transaction("job", 7)])
    write_deltalake(path, pa.table(row(0)), partition_by=["part"], commit_properties=marked, name="named")
    write_deltalake(path, pa.table(row(1)), mode="append")
    DeltaTable(path).delete("id = 0")
    DeltaTable(path).create_checkpoint()
    drop_log_before(2)
    for i in range(2, 13):
        ours.write(row(i))
    assert json.loads((path / "_delta_log/_last_checkpoint").read_text())["version"] == 12
    drop_log_before(12)
    table = DeltaTable(path)
    assert [row["id"] for row in ours.read()] == list(range(1, 13))
    assert ours.read() == theirs(path)
    assert (table.transaction_version("job"), table.metadata().name) == (7, "named")
    assert len(table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False)) == 1
    table.optimize.compact()
    table.create_checkpoint()
    assert ours.read() == theirs(path) and len(ours.read()) == 12


def test_a_checkpoint_in_parts(ours, path):
    for i in range(3):
        write_deltalake(path, pa.table({"id": [i]}), mode="append")
    DeltaTable(path).create_checkpoint()
    log = path / "_delta_log"
    whole = pq.read_table(log / f"{2:020}.checkpoint.parquet")
    for file in log.glob("0*"):
        file.unlink()
    for part, rows in enumerate([whole.slice(0, 2), whole.slice(2)], 1):
        pq.write_table(rows, log / f"{2:020}.checkpoint.{part:010}.{2:010}.parquet")
    assert ours.read() == [{"id": 0}, {"id": 1}, {"id": 2}]


def test_taking_turns_at_changes_and_new_columns(ours, path):
    def merge(rows):
        merger = DeltaTable(path).merge(pa.table(rows), "s.id = t.id", source_alias="s", target_alias="t")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    first = {"id": list(range(6)), "part": ["a", "b"] * 3, "s": [{"x": i} for i in range(6)]}
    grown = pa.table({"id": [8], "part": ["c"], "s": [{"x": 8, "y": "y"}], "more": [1.5]})
    local = {"id": [9], "s": [{"z": True}], "local": [datetime(2026, 1, 1)]}
    states = []
    for step, ids in [
        (lambda: ours.write(first, "PARTITION_BY part"), [0, 1, 2, 3, 4, 5]),
        (lambda: merge({"id": [1, 6], "part": ["a", "a"], "s": [{"x": 10}, None]}), [0, 1, 2, 3, 4, 5, 6]),
        (lambda: DeltaTable(path).delete("id = 2"), [0, 1, 3, 4, 5, 6]),
        (lambda: ours.write({"id": [3, 7], "part": ["c", "c"]}, "MODE upsert, KEYS id"), [0, 1, 3, 4, 5, 6, 7]),
        (lambda: write_deltalake(path, grown, mode="append", schema_mode="merge"), [0, 1, 3, 4, 5, 6, 7, 8]),
        (lambda: ours.write({"id": [0, 4, 5], "__change_type": list("DBD")}, "MODE cdc, KEYS id"), [1, 3, 4, 6, 7, 8]),
        (lambda: ours.write(local, "MODE append, EVOLVE_SCHEMA"), [1, 3, 4, 6, 7, 8, 9]),
        (lambda: DeltaTable(path).update(new_values={"more": 2.5}, predicate="id = 9"), [1, 3, 4, 6, 7, 8, 9]),
        (lambda: ours.write(grown, "MODE overwrite"), [8]),
    ]:
        step()
        states.append(theirs(path))
        assert [row["id"] for row in states[-1]] == ids
    assert [ours.read(version=version) for version in range(len(states))] == states
    assert states[3][2] == {"id": 3, "part": "c", "s": {"x": 3}}
    assert [entry["operation"] for entry in DeltaTable(path).history(4)] == ["WRITE", "UPDATE", "WRITE", "MERGE"]


def test_rules_are_honoured_or_refused_by_name(ours, path):
    schema = pa.schema([pa.field("id", pa.int64(), nullable=False), ("v", pa.int64())])

    def create(name, schema=schema, **configuration):
        ours.path = path / name
        return DeltaTable.create(ours.path, schema, configuration={f"delta.{k}": v for k, v in configuration.items()})

    def refused(message, options="MODE append", rows=None):
        before = sorted(Path(ours.path).rglob("*"))
        with pytest.raises(dbapi.Error, match=message):
            ours.write(rows or {"id": [1], "v": [1]}, options)
        assert sorted(Path(ours.path).rglob("*")) == before

    create("appends", appendOnly="true")
    ours.write({"id": [1]})
    refused("delta.appendOnly", "MODE overwrite")
    refused('"id" is NOT NULL', rows={"v": [1]})

    create("feed", enableChangeDataFeed="true")
    ours.write({"id": [1]})
    ours.write({"id": [2]}, "MODE overwrite")
    refused("changeDataFeed", "MODE upsert, KEYS id")
    feed = pa.table(DeltaTable(ours.path).load_cdf(starting_version=1).read_all()).to_pylist()
    assert sorted((row["id"], row["_change_type"]) for row in feed) == [(1, "delete"), (1, "insert"), (2, "insert")]

    create("checked").alter.add_constraint({"positive": "v > 0"})
    refused(r"checkConstraints \(constraint positive\)")
    create("generated", schema.set(1, schema.field(1).with_metadata({"delta.generationExpression": "id"})))
    refused(r"generatedColumns \(column v\)")
    create("tracked").alter.add_feature(TableFeatures.RowTracking, allow_protocol_versions_increase=True)
    refused("for writing: rowTracking")
    assert ours.read() == []

    create("vectors", enableDeletionVectors="true")
    ours.write({"id": [1], "v": [1]}, "MODE upsert, KEYS id")
    assert ours.read() == theirs(ours.path) == [{"id": 1, "v": 1}]


def test_column_mapping_is_read(ours, path):
    rows = pa.table({"id": [1, 2], "a part": ["x", "y"], "s": [{"a b": 1}, {"a b": 2}]})
    write_deltalake(path, rows, partition_by=["a part"], configuration={"delta.columnMapping.mode": "name"})
    assert "col-" in pq.read_schema(next(path.rglob("*.parquet"))).names[0]
    assert ours.read() == rows.to_pylist()
    assert ours.files_scanned("id = 1") == ours.files_scanned("\"a part\" = 'x'") == 1
    with pytest.raises(dbapi.Error, match="columnMapping"):
        ours.write(rows)


def test_both_append_at_once_on_s3(start, each_store):
    path = "s3://lake/delta/t"
    ours = Ours(start("--export-path", "s3://lake/delta", *property_flags(each_store)), path)
    options = {
        "aws_endpoint_url": each_store["s3.endpoint"],
        "aws_access_key_id": each_store["s3.access-key-id"],
        "aws_secret_access_key": each_store["s3.secret-access-key"],
        "aws_region": "us-east-1",
        "aws_allow_http": "true",
    }
    ours.write({"id": [0]})

    def write(i):
        if i % 2:
            write_deltalake(path, pa.table({"id": [i]}), mode="append", storage_options=options)
        else:
            ours.write({"id": [i]})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(1, 24)))
    assert ours.read() == theirs(path, storage_options=options) == [{"id": i} for i in range(24)]


def test_a_checkpoint_with_only_typed_statistics(ours, path):
    rows = sample(PRIMITIVES)
    typed = {"delta.checkpoint.writeStatsAsJson": "false", "delta.checkpoint.writeStatsAsStruct": "true"}
    for i in range(len(rows)):
        write_deltalake(path, rows.slice(i, 1), mode="append", configuration=typed)
    conditions = ["id = 1", "single > 0", "money < 1", "text < 'b'", "day > '2000-01-01'", "long IS NULL"]
    conditions += ["instant > '2000-01-01'", "local < '2000-01-01'"]
    before = [(ours.files_scanned(where), ours.read(where)) for where in conditions]
    assert all(files < len(rows) for files, _ in before)
    DeltaTable(path).create_checkpoint()
    for file in (path / "_delta_log").glob("0*.json"):
        file.unlink()
    adds = pq.read_table(path / "_delta_log" / f"{2:020}.checkpoint.parquet")["add"].drop_null().to_pylist()
    assert all(add["stats_parsed"] and not add.get("stats") for add in adds)
    assert [(ours.files_scanned(where), ours.read(where)) for where in conditions] == before


def test_a_deletion_vector_in_a_checkpoint_with_only_typed_statistics(ours, path):
    """delta-rs makes no vectors, so the commit with one is written here. It reads that, and writes the checkpoint."""
    settings = {"checkpoint.writeStatsAsJson": "false", "checkpoint.writeStatsAsStruct": "true"}
    settings = {f"delta.{key}": value for key, value in (settings | {"enableDeletionVectors": "true"}).items()}
    write_deltalake(path, pa.table({"id": [0, 1, 2, 3]}), configuration=settings)
    log = path / "_delta_log"
    add = next(a["add"] for a in map(json.loads, (log / f"{0:020}.json").read_text().splitlines()) if "add" in a)
    # Delta's magic number, and a 64-bit Roaring bitmap of one array with the positions 1 and 3.
    bitmap = struct.pack("<IQIIIHHIHH", 1681511377, 1, 0, 12346, 1, 0, 1, 16, 1, 3)
    z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
    text = "".join(z85[word // 85**i % 85] for (word,) in struct.iter_unpack(">I", bitmap) for i in range(4, -1, -1))
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": len(bitmap), "cardinality": 2}
    actions = [{"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}]
    (log / f"{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    DeltaTable(path).create_checkpoint()
    for file in log.glob("0*.json"):
        file.unlink()
    (add,) = pq.read_table(log / f"{1:020}.checkpoint.parquet")["add"].drop_null().to_pylist()
    assert add["deletionVector"] and add["stats_parsed"] and not add.get("stats")
    assert ours.read() == theirs(path) == [{"id": 0}, {"id": 2}]
    assert ours.server.run(f"SELECT count(*) FROM delta_scan('{path}')") == [(2,)]
    assert ours.files_scanned("id = 9") == 0
