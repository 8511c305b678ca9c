"""Runs PyIceberg's side of a benchmark: one round for each line of input, answered with its seconds."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable


def upsert(catalog: Catalog, name: str, rows: str, changes: str, key: str) -> Callable[[], object]:
    stored, changed = pq.read_table(rows), pq.read_table(changes)
    table = catalog.create_table(name, stored.schema)
    table.append(stored)
    return lambda: table.upsert(changed, join_cols=[key])


def add_files(catalog: Catalog, name: str, directory: str) -> Callable[[], object]:
    paths = [str(path) for path in Path(directory).glob("*.parquet")]
    table = catalog.create_table(name, pq.read_schema(paths[0]))
    return lambda: table.add_files(paths)


def ingest(catalog: Catalog, name: str, rows: str) -> Callable[[], object]:
    stored = pq.read_table(rows)
    return lambda: catalog.create_table(name, stored.schema).append(stored)


def scan(catalog: Catalog, _: str, metadata: str, *columns: str) -> Callable[[], object]:
    return lambda: StaticTable.from_metadata(metadata, catalog.properties).scan(selected_fields=columns).to_arrow()


WORK: dict[str, Callable[..., Callable[[], object]]] = {
    work.__name__: work for work in (upsert, add_files, ingest, scan)
}


def main() -> None:
    warehouse, work, *arguments = sys.argv[1:]
    properties = {"warehouse": f"file://{warehouse}"} | json.loads(os.environ.get("PEER_PROPERTIES", "{}"))
    catalog = SqlCatalog("peer", uri=f"sqlite:///{Path(warehouse, 'catalog.db')}", **properties)
    catalog.create_namespace("main")
    for n, _ in enumerate(sys.stdin):
        run = WORK[work](catalog, f"main.t{n}", *arguments)
        start = time.perf_counter()
        run()
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
