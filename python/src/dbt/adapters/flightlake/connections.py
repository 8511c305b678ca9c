"""The fields of a profile, and the sessions that dbt's threads open with them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import pyarrow as pa
from adbc_driver_flightsql import dbapi
from dbt.adapters.contracts.connection import AdapterResponse, Connection, ConnectionState, Credentials
from dbt.adapters.exceptions.connection import FailedToConnectError
from dbt.adapters.sql.connections import SQLConnectionManager
from dbt_common.exceptions import DbtDatabaseError

import flightlake
from dbt.adapters.flightlake.session import Cursor, Session


@dataclass
class FlightlakeCredentials(Credentials):
    database: str = "lake"
    schema: str = "main"
    host: str = "127.0.0.1"
    port: int = flightlake.DEFAULT_PORT
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    tls: bool = False
    tls_ca: str | None = None

    _ALIASES = {"username": "user", "pass": "password"}

    @property
    def type(self) -> str:
        return "flightlake"

    @property
    def unique_field(self) -> str:
        return self.host

    def _connection_keys(self) -> tuple[str, ...]:
        """The fields that `dbt debug` prints and that models can read from `target`."""
        return ("host", "port", "database", "schema", "user", "tls", "tls_ca")


class FlightlakeConnectionManager(SQLConnectionManager):
    TYPE = "flightlake"

    @classmethod
    def open(cls, connection: Connection) -> Connection:
        if connection.state == ConnectionState.OPEN:
            return connection
        profile: FlightlakeCredentials = connection.credentials
        try:
            opened = flightlake.connect(
                profile.host,
                profile.port,
                username=profile.user,
                password=profile.password,
                token=profile.token,
                tls=profile.tls,
                tls_ca=profile.tls_ca,
                autocommit=True,
            )
        except (dbapi.Error, OSError, ValueError) as error:
            connection.handle, connection.state = None, ConnectionState.FAIL
            raise FailedToConnectError(f"cannot connect to {profile.host}:{profile.port}: {error}") from error
        connection.handle, connection.state = Session(opened), ConnectionState.OPEN
        return connection

    @contextmanager
    def exception_handler(self, sql: str) -> Iterator[None]:
        try:
            yield
        except (dbapi.Error, pa.ArrowException, OSError) as error:  # pyarrow raises if a result fails part way.
            raise DbtDatabaseError(str(error)) from error

    def commit(self) -> None:
        """Commits if a transaction is open. A model that is one statement needs none."""
        connection = self.get_thread_connection()
        if connection.transaction_open:
            try:
                super().commit()  # type: ignore[no-untyped-call]
            finally:
                connection.transaction_open = False  # A COMMIT that fails ends the transaction too.

    def cancel(self, connection: Connection) -> None:
        connection.handle.cancel()

    @classmethod
    def get_response(cls, cursor: Cursor) -> AdapterResponse:
        if cursor.rowcount < 0:
            return AdapterResponse(_message="OK")
        message = f"OK {cursor.rowcount}" if cursor.rowcount else "OK"
        return AdapterResponse(_message=message, rows_affected=cursor.rowcount)
