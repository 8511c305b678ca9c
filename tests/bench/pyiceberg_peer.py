"""Runs PyIceberg's side of a benchmark: one round for each line of input, answered with its seconds."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.sql import SqlCatalog


def upsert(catalog: Catalog, name: str, rows: str, changes: str, key: str) -> Callable[[], object]:
    stored, changed = pq.read_table(rows), pq.read_table(changes)
    table = catalog.create_table(name, stored.schema)
    table.append(stored)
    return lambda: table.upsert(changed, join_cols=[key])


def add_files(catalog: Catalog, name: str, directory: str) -> Callable[[], object]:
    paths = [str(path) for path in Path(directory).glob("*.parquet")]
    table = catalog.create_table(name, pq.read_schema(paths[0]))
    return lambda: table.add_files(paths)


WORK: dict[str, Callable[..., Callable[[], object]]] = {"upsert": upsert, "add_files": add_files}


def main() -> None:
    warehouse, work, *arguments = sys.argv[1:]
    catalog = SqlCatalog("peer", uri=f"sqlite:///{Path(warehouse, 'catalog.db')}", warehouse=f"file://{warehouse}")
    catalog.create_namespace("main")
    for n, _ in enumerate(sys.stdin):
        run = WORK[work](catalog, f"main.t{n}", *arguments)
        start = time.perf_counter()
        run()
        print(time.perf_counter() - start, flush=True)


if __name__ == "__main__":
    main()
