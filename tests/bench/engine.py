"""What the peers have in common: timing, and the form of a reply."""

import time
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

Reply = dict[str, Any]
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def cells(table: pa.Table) -> Any:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def read(work: Callable[[], list[Any]]) -> Reply:
    seconds, results = timed(work)
    tuples = [cells(rows) if isinstance(rows, pa.Table) else rows for rows in results]
    return {
        "seconds": seconds,
        "results": [[["NULL" if cell is None else str(cell) for cell in row] for row in rows] for rows in tuples],
    }


def tally(batches: Any) -> list[Any]:
    """Stands for a result too large to send back: its rows, and the sum of its first column."""
    parts = [(batch.num_rows, pc.sum(batch.column(0)).as_py() or 0) for batch in batches]
    return [[[sum(column) for column in zip(*parts, strict=True)]]]


class Engine:
    """A peer that runs SQL."""

    def sql(self, query: str) -> Any:
        raise NotImplementedError

    def query(self, queries: list[str]) -> Reply:
        return read(lambda: [self.sql(query) for query in queries])

    def attempt(self, query: str) -> Reply:
        """Runs a query that the engine may refuse, and replies with its error if it does."""
        try:
            return self.query([query])
        except Exception as error:
            return {"error": str(error)}

    def lookup(self, table: str, column: str, keys: list[int]) -> Reply:
        return self.query([f"SELECT * FROM {table} WHERE {column} = {key}" for key in keys])
