"""A session of the server, in the shape that dbt expects of a DB-API connection."""

import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import pyarrow as pa
from adbc_driver_flightsql import dbapi

from flightlake._batches import stream

Row = tuple[Any, ...]

# ADBC imports polars if it is installed, and polars has the system resume any wait that SIGINT interrupts. dbt would
# then not notice Ctrl-C until its models have ended. This restores Python's default.
if sys.platform != "win32":
    signal.siginterrupt(signal.SIGINT, True)


class Session:
    """Wraps a connection that is in autocommit. dbt begins and ends its transactions in SQL."""

    def __init__(self, connection: dbapi.Connection) -> None:
        self._connection = connection
        self._running: dbapi.Cursor | None = None

    def cursor(self) -> "Cursor":
        return Cursor(self)

    def query(self, sql: str, parameters: Sequence[Any] | None = None) -> tuple[pa.Table, int]:
        """Runs SQL to its end, and returns its rows and the number that it changed, which is -1 for a query."""
        with self._statement() as cursor:
            # A cursor prepares each statement, which takes two more round trips. That is needed to bind parameters, and
            # on the main thread, where only a cursor lets Ctrl-C through. dbt cancels the other threads itself.
            if parameters or threading.current_thread() is threading.main_thread():
                cursor.execute(sql, parameters)
                return cursor.fetch_arrow_table(), cursor.rowcount
            cursor.adbc_statement.set_sql_query(sql)
            result, changed = cursor.adbc_statement.execute_query()
            with pa.RecordBatchReader.from_stream(result) as reader:
                return reader.read_all(), changed

    def send(self, sql: str, rows: pa.Table) -> int:
        """Runs a statement that reads the rows as input(), and returns the number that it changed."""
        with stream(rows) as batches, self._statement() as cursor:
            cursor.executemany(sql, batches)
            return cursor.rowcount

    def cancel(self) -> None:
        """Stops the statement that another thread is running, if there is one."""
        if running := self._running:
            with suppress(dbapi.Error):  # It may have just ended.
                running.adbc_cancel()

    def rollback(self) -> None:
        self.query("ROLLBACK")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _statement(self) -> Iterator[dbapi.Cursor]:
        with self._connection.cursor() as cursor:
            self._running = cursor
            try:
                yield cursor
            finally:
                self._running = None


class Cursor:
    """Holds a whole result.

    dbt neither closes a cursor, nor fetches from one whose rows it does not need. With ADBC's own cursor, a query in
    a hook would therefore be cancelled before it ends, and its error would be lost.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._rows: Iterator[Row] = iter(())
        self.description: list[tuple[str, pa.DataType]] = []
        self.rowcount = -1

    def execute(self, sql: str, bindings: Sequence[Any] | pa.Table | None = None) -> None:
        """Runs SQL with parameters, or with an Arrow table as its input()."""
        if isinstance(bindings, pa.Table):
            self.rowcount = self._session.send(sql, bindings)
            return
        result, self.rowcount = self._session.query(sql, bindings)
        self.description = [(field.name, field.type) for field in result.schema]
        self._rows = _rows(result)

    def fetchone(self) -> Row | None:
        return next(self._rows, None)

    def fetchmany(self, size: int) -> list[Row]:
        return list(islice(self._rows, size))

    def fetchall(self) -> list[Row]:
        return list(self._rows)


def _rows(result: pa.Table) -> Iterator[Row]:
    for batch in result.to_batches():
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)
