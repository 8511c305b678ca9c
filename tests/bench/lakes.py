"""The peers with table formats of their own. A write replies with Parquet files that hold the rows of its table, t."""

import re
import shutil
from pathlib import Path
from typing import Any

import deltalake
import duckdb
import duckdb_extension_ducklake
import pyarrow as pa
import pyarrow.parquet as pq

from engine import OFFLINE, Engine, Reply, timed


class DuckLake(Engine):
    """Its catalog is a DuckDB file, as for a single client. By default it keeps changes of up to ten rows in there."""

    def __init__(self, directory: str, _: str) -> None:
        self.export = f"{directory}/export.parquet"
        self.db = duckdb.connect(config=OFFLINE | {"temp_directory": f"{directory}/spill"})
        self.db.load_extension(str(next(Path(duckdb_extension_ducklake.__path__[0]).rglob("*.duckdb_extension"))))
        self.db.execute(f"""
            SET parquet_metadata_cache = true; SET enable_progress_bar = false;
            ATTACH 'ducklake:{directory}/catalog.ducklake' AS lake (DATA_PATH '{directory}/data'); USE lake;
            CALL lake.set_option('parquet_compression', 'zstd'); CALL lake.set_option('parquet_compression_level', 1)""")

    def sql(self, query: str) -> Any:
        return self.db.execute(query).to_arrow_table()

    def load(self, table: str, files: list[str], layout: str = "") -> Reply:
        """Copies rows into a new table, partitioned and sorted as flightlake's CREATE TABLE would with the layout."""
        rows = f"FROM read_parquet({files})"
        self.db.execute(f"CREATE OR REPLACE TABLE {table} AS {rows} LIMIT 0")
        for clause in re.findall(r"(?:PARTITIONED|SORTED) BY \(\S+(?:, \S+)*\)", layout):
            # DuckLake's month is that of the year, and Iceberg's counts from 1970.
            clause = re.sub(r"month\((\w+)\)", r"year(\1), month(\1)", clause)
            self.db.execute(f"ALTER TABLE {table} SET {clause}")
        self.db.execute(f"INSERT INTO {table} {rows}")
        return {}

    def hold(self, path: str) -> None:
        """Puts rows into DuckDB's memory, as the other engines have them in theirs."""
        self.db.execute(f"CREATE OR REPLACE TABLE memory.held AS FROM '{path}'")

    def write(self, *statements: str) -> Reply:
        seconds, _ = timed(lambda: [self.db.execute(statement) for statement in statements])
        self.db.execute(f"COPY t TO '{self.export}' (COMPRESSION uncompressed)")
        return {"seconds": seconds, "files": [self.export]}

    def ingest(self, path: str) -> Reply:
        self.hold(path)
        self.db.execute("DROP TABLE IF EXISTS t; SET preserve_insertion_order = false")
        return self.write("CREATE TABLE t AS FROM memory.held")

    def insert(self, count: int) -> Reply:
        self.db.execute("CREATE OR REPLACE TABLE t (id BIGINT, note VARCHAR)")
        return self.write(*(f"INSERT INTO t VALUES ({n}, 'some text')" for n in range(count)))

    def update(self, column: str, value: str, condition: str) -> Reply:
        return self.write(f"UPDATE t SET {column} = {value} WHERE {condition}")

    def delete(self, condition: str) -> Reply:
        return self.write(f"DELETE FROM t WHERE {condition}")

    def changes(self, table: str, statement: str) -> Reply:
        """Times reading what a statement has changed. The last column says whether a row is new."""
        self.db.execute(statement)
        [(last,)] = self.db.execute("FROM lake.current_snapshot()").fetchall()
        is_new = "change_type IN ('insert', 'update_postimage')"
        columns = f"* EXCLUDE (snapshot_id, rowid, change_type), ({is_new})::VARCHAR"
        return self.query([f"SELECT {columns} FROM lake.table_changes('{table}', {last}, {last})"])

    def upsert(self, path: str, changes: str, key: str) -> Reply:
        self.load("t", [path])
        self.hold(changes)
        return self.write(
            f"MERGE INTO t USING memory.held USING ({key}) WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        )

    def scd2(self, path: str, snapshot: str, key: str, before: str, now: str) -> Reply:
        """Spark's MERGE, but DuckLake allows one UPDATE in it, so the rows that are gone come from the source too."""
        version = "TIMESTAMPTZ '{}+00' AS effective_start, NULL::TIMESTAMPTZ AS effective_end".format
        self.db.execute(f"CREATE OR REPLACE TABLE t AS SELECT *, {version(before)} FROM '{path}'")
        self.hold(snapshot)
        columns = pq.read_schema(path).names
        differs = " OR ".join(f"t.{column} IS DISTINCT FROM s.{column}" for column in columns)
        values = ", ".join(f"s.{column}" for column in [*columns, "effective_start", "effective_end"])
        # DuckLake 1.5.5 fails with "Out of buffer" if this is a subquery of the MERGE.
        find = f"""
            CREATE OR REPLACE TEMP TABLE changed AS SELECT t.{key} AS merge_key, s.*, {version(now)}
            FROM (FROM t WHERE effective_end IS NULL) t FULL JOIN memory.held s ON t.{key} = s.{key} WHERE {differs}"""
        merge = f"""
            MERGE INTO t USING (
                FROM changed WHERE merge_key IS NOT NULL
                UNION ALL SELECT * REPLACE (NULL AS merge_key) FROM changed WHERE {key} IS NOT NULL
            ) s ON t.{key} = s.merge_key AND t.effective_end IS NULL
            WHEN MATCHED THEN UPDATE SET effective_end = s.effective_start
            WHEN NOT MATCHED THEN INSERT VALUES ({values})"""
        return self.write(find, merge)


class DeltaLake(Engine):
    """It writes with Snappy, its default, which is faster than zstd and makes larger files."""

    def __init__(self, directory: str, _: str) -> None:
        self.directory = Path(directory)
        self.table: Any = None

    def create(self, name: str, schema: pa.Schema) -> None:
        shutil.rmtree(self.directory / name, ignore_errors=True)
        self.table = deltalake.DeltaTable.create(self.directory / name, schema)

    def append(self, rows: pa.Table) -> None:
        deltalake.write_deltalake(self.table, rows, mode="append")

    def load(self, table: str, files: list[str]) -> Reply:
        rows = pq.read_table(files)
        self.create(table, rows.schema)
        self.append(rows)
        return {}

    def write(self, work: Any) -> Reply:
        return {"seconds": timed(work)[0], "files": self.table.file_uris()}

    def ingest(self, path: str) -> Reply:
        rows = pq.read_table(path)
        self.create("t", rows.schema)
        return self.write(lambda: self.append(rows))

    def insert(self, count: int) -> Reply:
        rows = [pa.table({"id": [n], "note": ["some text"]}) for n in range(count)]
        self.create("t", rows[0].schema)
        return self.write(lambda: list(map(self.append, rows)))

    def update(self, column: str, value: str, condition: str) -> Reply:
        return self.write(lambda: self.table.update({column: value}, predicate=condition))

    def delete(self, condition: str) -> Reply:
        return self.write(lambda: self.table.delete(condition))

    def upsert(self, path: str, changes: str, key: str) -> Reply:
        self.load("t", [path])
        changed = pq.read_table(changes)

        def merge() -> None:
            # Unless the source is streamed, its statistics prune the table's files.
            merger = self.table.merge(changed, f"t.{key} = s.{key}", "s", "t", streamed_exec=False)
            merger.when_matched_update_all().when_not_matched_insert_all().execute()

        return self.write(merge)
