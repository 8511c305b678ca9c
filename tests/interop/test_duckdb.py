"""Real DuckDB as a client of our REST catalog: each side reads and changes the other's tables."""

import itertools
import re
import uuid

import duckdb
import pytest
from conftest import ROOT, Server, property_flags
from duck import attach, connect
from test_spark import INSTANTS, TYPES

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = Server(tmp_path_factory.mktemp("duckdb") / "warehouse")
    yield started
    started.stop()


@pytest.fixture(scope="module")
def duck(server):
    return attach(server)


@pytest.fixture
def name():
    return f"t{next(NUMBERS)}"


def agree(server, duck, query, expected):
    assert server.run(query) == expected
    assert duck(query) == expected


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (p)"])
@pytest.mark.parametrize("maker", ["duckdb", "flightlake"])
def test_both_change_one_table_in_turn(start, name, maker, layout, version):
    server = start()
    duck = attach(server)
    create = duck if maker == "duckdb" else server.run
    create(f"CREATE TABLE {name} (id INT, p INT, v INT) {layout} WITH ('format-version' = '{version}')")
    everything, rows = f"SELECT id, v FROM {name} ORDER BY id", dict.fromkeys(range(12), 0)
    agree(server, duck, everything, [])
    create(f"INSERT INTO {name} SELECT range, range % 2, 0 FROM range(12)")
    for n, run in enumerate([duck, server.run, duck, duck, server.run]):
        run(f"INSERT INTO {name} VALUES ({30 + n}, NULL, 7)")
        run(f"DELETE FROM {name} WHERE id = {n}")
        run(f"UPDATE {name} SET v = v + 1 WHERE id IN (10, {5 + n})")
        run(f"""MERGE INTO {name} t USING (SELECT 11 AS id UNION ALL SELECT {20 + n}) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET v = t.v + 1 WHEN NOT MATCHED THEN INSERT (id, p, v) VALUES (s.id, 0, 0)""")
        del rows[n]
        rows |= {10: n + 1, 11: n + 1, 5 + n: 1, 20 + n: 0, 30 + n: 7}
        agree(server, duck, everything, sorted(rows.items()))
    # The last snapshot is DuckDB's, with totals that only its expired parent could have put right.
    duck(f"INSERT INTO {name} SELECT range, 0, 0 FROM range(40, 43)")
    duck(f"DELETE FROM {name} WHERE id = 40; DELETE FROM {name} WHERE id = 41")
    rows[42] = 0
    server.run(f"CALL expire_snapshots('{name}', older_than => now(), retain_last => 1)")
    server.restart()
    duck = attach(server)
    agree(server, duck, everything, sorted(rows.items()))
    assert server.run(f'SELECT DISTINCT file_format FROM "{name}$files" WHERE content = 0') == [("PARQUET",)]
    server.run(f"""CALL rewrite_data_files('{name}'); CALL rewrite_manifests('{name}');
        CALL expire_snapshots('{name}', older_than => now(), retain_last => 1);
        CALL remove_orphan_files('{name}', older_than => now())""")
    agree(server, duck, everything, sorted(rows.items()))


@pytest.mark.parametrize("layout", ["", "PARTITIONED BY (bucket(2, id))"])
def test_create_table_as_with_nested_types(server, duck, name, layout):
    row = """SELECT {'a': 1, 'b': ['x', NULL]} AS s, MAP {'k': 0.5::DOUBLE} AS m, 1 AS id, TIME '01:02:03' AS t,
        'f79c3e09-677c-4bbd-a479-3f349cb785e7'::UUID AS u"""
    duck(f"CREATE TABLE {name} {layout} AS {row}")
    server.run(f"INSERT INTO {name} {row}")
    query = f"SELECT s.a, s.b, m['k'], id, t::VARCHAR FROM {name} WHERE u = 'f79c3e09-677c-4bbd-a479-3f349cb785e7'"
    agree(server, duck, query, [(1, ["x", None], 0.5, 1, "01:02:03")] * 2)


# DuckDB 1.5.5 prunes these partitions wrongly, or fails on them, whoever wrote the table.
DUCKDB_MISSES = {"NaN", "-0.01", *INSTANTS[:2]}


@pytest.mark.parametrize(
    ("sql_type", "transform", "values"),
    [(sql_type, transform, values) for sql_type, _, transforms, values in TYPES for transform in transforms],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_finds_the_others_rows_under_every_transform(server, duck, name, sql_type, transform, values):
    literals = dict(enumerate([*(f"'{value}'::{sql_type}" for value in values), "NULL"]))
    tests = {n: "IS NULL" if literal == "NULL" else f"= {literal}" for n, literal in literals.items()}
    for writer, reader in [(server.run, duck), (duck, server.run)]:
        server.run(f"""DROP TABLE IF EXISTS {name};
            CREATE TABLE {name} (id INT, c {sql_type}, d {sql_type}) PARTITIONED BY ({transform.format("c")})""")
        writer(f"INSERT INTO {name} VALUES {', '.join(f'({n}, {text}, {text})' for n, text in literals.items())}")
        assert reader(f"SELECT id FROM {name} WHERE c IS NOT DISTINCT FROM d ORDER BY id") == [(n,) for n in literals]
        missed = {n for n, value in enumerate(values) if reader is duck and value in DUCKDB_MISSES}
        for n, column in itertools.product(tests.keys() - missed, "cd"):
            assert reader(f"SELECT id FROM {name} WHERE {column} {tests[n]}") == [(n,)], (column, tests[n])
    if "NaN" in values:
        assert server.run(f"SELECT id FROM {name} WHERE isnan(c)") == [(values.index("NaN"),)]


@pytest.mark.parametrize(
    ("sql_type", "layout", "values"),
    [
        ("UUID", "PARTITIONED BY (bucket(2, c))", [str(uuid.UUID(int=n * 7**42)) for n in range(8)]),
        ("TIMESTAMP_NS", "", ["1999-01-01", "2001-02-03 04:05:06", "2020-01-01 01:02:03.123456789"]),
    ],
    ids=["uuid", "nanoseconds"],
)
def test_a_row_that_duckdb_may_describe_wrongly_is_found_or_refused(server, duck, name, sql_type, layout, values):
    server.run(f"CREATE TABLE {name} (c {sql_type}) {layout} WITH ('format-version' = '3')")
    found = []
    for value in values:
        try:
            duck(f"INSERT INTO {name} VALUES ('{value}')")
            found.append(value)
        except duckdb.TransactionException as error:
            assert "filters would miss rows" in str(error)
        assert server.run(f"SELECT count(*) FROM {name} WHERE c = '{value}'") == [(found.count(value),)]
    assert server.run(f"SELECT count(*) FROM {name}") == [(len(found),)]
    assert found, "a file that is described rightly is taken"


def test_the_manuals_example(server):
    (example,) = re.findall(r"```sql duckdb\n(.*?)```", (ROOT / "docs/rest.md").read_text(), re.DOTALL)
    connect().execute(example.replace("http://127.0.0.1:8181", server.http))
    assert server.run("FROM from_duckdb") == [(1,)]


def test_schemas_names_evolution_and_transactions(server, duck):
    duck('CREATE SCHEMA lake."a b+c"')
    one, other = '"a b+c"."x+y"', '"a b+c"."x y"'
    duck(f"CREATE TABLE lake.{one} AS SELECT 1 AS id; CREATE TABLE lake.{other} AS SELECT 2 AS id")
    duck(
        f"BEGIN; INSERT INTO lake.{one} VALUES (3); INSERT INTO lake.{one} VALUES (5); DELETE FROM lake.{other}; COMMIT"
    )
    duck(f"BEGIN; INSERT INTO lake.{other} VALUES (4); CREATE TABLE never AS SELECT 1 AS id; ROLLBACK")
    agree(server, duck, f"FROM {one} UNION ALL FROM {other} ORDER BY id", [(1,), (3,), (5,)])
    assert ("never",) not in server.run("SHOW TABLES")

    duck(f"ALTER TABLE {one} ADD COLUMN note VARCHAR; ALTER TABLE {one} RENAME COLUMN id TO key")
    duck(f"ALTER TABLE {one} SET PARTITIONED BY (note); INSERT INTO {one} VALUES (7, 'new')")
    server.run(f"ALTER TABLE {one} ALTER COLUMN key TYPE BIGINT; DELETE FROM {one} WHERE key = 3")
    duck(f"ALTER TABLE {one} RENAME TO z")
    agree(server, duck, 'SELECT key, note FROM "a b+c".z ORDER BY key', [(1, None), (5, None), (7, "new")])
    duck(f'DROP TABLE "a b+c".z; DROP TABLE {other}; DROP SCHEMA lake."a b+c"')
    assert server.run("SELECT count(*) FROM information_schema.schemata WHERE schema_name = 'a b+c'") == [(0,)]


def test_a_delete_that_loses_a_race_changes_nothing(server, duck, name):
    server.run(f"CREATE TABLE {name} AS SELECT range AS id FROM range(3)")
    duck(f"BEGIN; DELETE FROM {name} WHERE id = 0")
    server.run(f"UPDATE {name} SET id = id + 10")
    with pytest.raises(duckdb.TransactionException, match="409"):
        duck("COMMIT")
    agree(server, duck, f"FROM {name} ORDER BY id", [(10,), (11,), (12,)])


def test_with_a_password_on_s3(start, seaweed):
    server = start("--password", "pass word", *property_flags(seaweed), warehouse="s3://lake/duckdb")
    server.login = {"username": "admin", "password": "pass word"}
    keys = f"""CREATE SECRET (TYPE s3, KEY_ID '{seaweed["s3.access-key-id"]}', SECRET '{seaweed["s3.secret-access-key"]}',
        ENDPOINT '{seaweed["s3.endpoint"].removeprefix("http://")}', URL_STYLE 'path', USE_SSL false)"""
    login = "ACCESS_DELEGATION_MODE 'none', CLIENT_ID 'admin', CLIENT_SECRET '{}'"
    with pytest.raises(Exception, match="password|401"):
        attach(server, login.format("wrong"))
    duck = attach(server, login.format("pass word"), before=keys)
    duck("CREATE TABLE t AS SELECT range AS id FROM range(3); DELETE FROM t WHERE id = 1")
    server.run("INSERT INTO t SELECT sum(id) + 1 FROM t")
    agree(server, duck, "FROM t ORDER BY id", [(0,), (2,), (3,)])
