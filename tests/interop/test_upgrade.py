"""Each earlier release writes a warehouse, which the present binary then opens in place."""

import pyarrow as pa
import pytest
from conftest import ROOT, TOOLS, output_of
from syncing import QUICKLY, eventually, follows, streams

RELEASES = (ROOT / "tests/interop/releases.txt").read_text().split()
MARKS = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read'"
KEYED = "APPLY CHANGES AS SCD1 INTO keyed USING (SELECT 1 AS id, 'first' AS v) WITH (idempotency_key = 'batch-1')"
FLOW = "{name: nightly, source: {query: 'SELECT id, v FROM keyed'}, into: dimension, keys: [id]}"
SETUP = f"""
CREATE TABLE history (id INT, day DATE) PARTITIONED BY (month(day)) WITH ('write.metadata.previous-versions-max' = '3');
{"".join(f"INSERT INTO history VALUES ({n}, DATE '2025-01-01' + {n});" for n in range(12))}
ALTER TABLE history CREATE TAG twelve; ALTER TABLE history ADD COLUMN note VARCHAR;
UPDATE history SET note = 'odd' WHERE id % 2 = 1;
CREATE TABLE positions WITH ({MARKS}) AS FROM range(100) r(id); DELETE FROM positions WHERE id % 10 = 0;
CREATE TABLE vectors WITH ('format-version' = '3', {MARKS}) AS FROM range(100) r(id);
UPDATE vectors SET id = -id WHERE id % 10 = 1;
CREATE VIEW both_kinds AS FROM positions UNION ALL FROM vectors;
CREATE TABLE keyed (id INT PRIMARY KEY, v VARCHAR); {KEYED}; UPDATE keyed SET v = 'second'
"""
QUERIES = [
    "FROM history ORDER BY id",
    'FROM "history$tag_twelve" ORDER BY id',
    'FROM "history$snapshots" ORDER BY committed_at, snapshot_id',
    "FROM both_kinds ORDER BY id",
    "FROM keyed",
    "FROM dimension",
    "SELECT flow, step, state, rows_in, rows_out FROM sys.flow_runs",
    "SHOW CREATE TABLE history",
]


def every_version(server):
    ids = server.run('SELECT snapshot_id FROM "history$snapshots" ORDER BY 1')
    return {id: server.run(f"FROM history AT (VERSION => {id}) ORDER BY id") for (id,) in ids}


@pytest.mark.parametrize("release", RELEASES)
def test_a_warehouse_of_an_earlier_release_opens_whole(start, pg, tmp_path, release):
    flags = (*QUICKLY, "--sync-conninfo", pg.url)
    server = start(*flags, program=TOOLS / "releases" / release / "flightlake")
    server.run(SETUP)
    server.run("CALL run_flow(?)", (FLOW,))
    pg.run("CREATE TABLE t (id int PRIMARY KEY, v text)", "INSERT INTO t VALUES (1, 'copied')")
    server.run("CALL sync.add_table('t')")
    streams(server)
    pg.run("INSERT INTO t VALUES (2, 'streamed')")
    follows(server, pg)
    answers, versions = [server.run(query) for query in QUERIES], every_version(server)
    copied = server.run("""SELECT file_path FROM "t$files" WHERE content = 0""")
    server.stop()
    pg.run("INSERT INTO t VALUES (3, 'while stopped')")

    server.program = TOOLS / "flightlake"
    server.flags = (*flags, "--upkeep-interval", "100ms", "--history-retention", "0s")
    server.start()
    assert [server.run(query) for query in QUERIES] == answers
    follows(server, pg)
    assert set(copied) <= set(server.run('SELECT file_path FROM "t$files"')), "sync must go on, and not copy again"
    server.run(KEYED)
    assert server.run("FROM keyed") == [(1, "second")]
    for table in ("history", "positions", "vectors", "t"):
        server.run(f"CALL verify_table('{table}')")

    # Upkeep takes the metadata files that are off the log, and no snapshot.
    with server.connect().cursor() as cursor:
        for n in range(110):
            cursor.adbc_ingest("history", pa.table({"id": [100 + n]}), mode="append")

    def trimmed():
        assert len(list(server.warehouse.glob("main/history-*/metadata/*.json"))) == 4

    eventually(trimmed)
    for id, rows in versions.items():
        assert server.run(f"FROM history AT (VERSION => {id}) ORDER BY id") == rows
    assert server.run('SELECT count(*) FROM "history$snapshots"') == [(len(versions) + 110,)]
    output_of(server.program, "backup", "--warehouse", server.warehouse, tmp_path / "backup")


@pytest.mark.parametrize("release", RELEASES)
def test_a_dimension_of_an_earlier_release_gets_its_shape_recorded(start, release):
    shape = ", surrogate_column = 'sk', current_column = 'is_current', open_end = '9999-12-31'"

    def apply(value, day, options):
        source = f"SELECT 1 AS id, '{value}' AS v, DATE '2025-01-0{day}' AS day"
        options = "keys = ['id'], columns = ['v'], effective_column = 'day', create = true" + options
        server.run(f"APPLY CHANGES AS SCD2 INTO dim USING ({source}) WITH ({options})")

    server = start(program=TOOLS / "releases" / release / "flightlake")
    apply("a", 1, shape)
    server.stop()
    server.program = TOOLS / "flightlake"
    server.start()
    with pytest.raises(Exception, match="seems to be the surrogate_column"):
        apply("c", 5, "")
    apply("c", 5, shape)
    apply("b", 3, "")
    rows = server.run("SELECT sk, v, is_current, day(effective_end) FROM dim ORDER BY effective_start")
    assert rows == [(1, "a", False, 3), (3, "b", False, 5), (2, "c", True, 31)]


@pytest.mark.parametrize("release", RELEASES)
def test_a_backup_of_an_earlier_release_restores(start, tmp_path, release):
    old = TOOLS / "releases" / release / "flightlake"
    output_of(old, "sql", "--warehouse", tmp_path / "old", "-c", SETUP)
    output_of(old, "backup", "--warehouse", tmp_path / "old", tmp_path / "backup")
    output_of(TOOLS / "flightlake", "restore", "--warehouse", tmp_path / "warehouse", tmp_path / "backup")
    assert start().run("SELECT count(*), sum(id), (SELECT count(note) FROM history) FROM both_kinds") == [
        (190, 8530, 6)
    ]
