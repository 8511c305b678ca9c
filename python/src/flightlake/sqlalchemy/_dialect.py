"""Connections, transactions, and what the server can do."""

from typing import Any

from adbc_driver_flightsql import ConnectionOptions, dbapi
from sqlalchemy import URL, Connection, exc, schema, util
from sqlalchemy.engine import cursor, default
from sqlalchemy.engine.interfaces import ConnectArgsType

import flightlake
from flightlake.sqlalchemy import _compiler, _dbapi, _dlt, _types
from flightlake.sqlalchemy._reflection import Reflection

_ISOLATION_LEVEL = ConnectionOptions.OPTION_SESSION_OPTION_PREFIX.value + "isolation_level"
_URL_OPTIONS = ("tls", "tls_ca", "token")

# gRPC's statuses, which ADBC gives as the vendor code.
_UNAVAILABLE, _UNAUTHENTICATED = 14, 16


class ExecutionContext(default.DefaultExecutionContext):
    def post_exec(self) -> None:
        # The server answers a write without RETURNING with a row of counts, which SQLAlchemy does not expect.
        if self.is_crud and not getattr(self.compiled, "effective_returning", None):
            self.cursor_fetch_strategy = cursor._NO_CURSOR_DML  # type: ignore[assignment]


class FlightlakeDialect(Reflection):
    name = "flightlake"
    driver = "adbc"
    supports_statement_cache = True

    statement_compiler = _compiler.StatementCompiler
    ddl_compiler = _compiler.DDLCompiler
    type_compiler_cls = _types.TypeCompiler
    preparer = _compiler.IdentifierPreparer
    execution_ctx_cls = ExecutionContext
    colspecs = _types.COLSPECS
    construct_arguments = [(schema.Table, {"partitioned_by": None, "sorted_by": None, "properties": None})]

    div_is_floordiv = False
    supports_comments = True
    supports_default_metavalue = True
    supports_default_values = True
    supports_empty_insert = False
    supports_identity_columns = True
    supports_multivalues_insert = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_native_enum = True
    supports_native_uuid = True
    returns_native_bytes = True
    postfetch_lastrowid = False
    insert_returning = update_returning = delete_returning = True
    use_insertmanyvalues = True

    # PostgreSQL's statement compiler reads this.
    _backslash_escapes = False

    def __init__(self, json_serializer: Any = None, json_deserializer: Any = None, **kw: Any) -> None:
        # With numbered parameters, the server can tell that an expression in GROUP BY is the one in SELECT.
        super().__init__(**{"paramstyle": "numeric_dollar"} | kw)
        self._json_serializer = json_serializer
        self._json_deserializer = json_deserializer
        _dlt.register()

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    def create_connect_args(self, url: URL) -> ConnectArgsType:
        if unknown := sorted(url.query.keys() - _URL_OPTIONS):
            raise exc.ArgumentError(
                f"unknown option {unknown[0]} in the URL; the options are {', '.join(_URL_OPTIONS)}"
            )
        options = url.translate_connect_args(database="schema") | dict(url.query)
        options["tls"] = util.asbool(options.get("tls", False))
        return [], options

    def connect(self, *args: Any, **options: Any) -> Any:
        return _dbapi.Connection(flightlake.connect(*args, **options))

    def is_disconnect(self, e: Exception, connection: Any, cursor: Any) -> bool:
        return getattr(e, "vendor_code", None) in (_UNAVAILABLE, _UNAUTHENTICATED)

    def _get_default_schema_name(self, connection: Connection) -> str:
        return str(connection.exec_driver_sql("SELECT current_schema()").scalar_one())

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        if statement != _compiler.SKIPPED:
            cursor.execute(statement, parameters)

    def do_execute_no_params(self, cursor: Any, statement: str, context: Any = None) -> None:
        self.do_execute(cursor, statement, None, context)

    def detect_autocommit_setting(self, dbapi_conn: Any) -> bool:
        return bool(dbapi_conn.autocommit)

    def get_isolation_level_values(self, dbapi_conn: Any) -> Any:
        return ["SERIALIZABLE", "SNAPSHOT", "AUTOCOMMIT"]

    def get_isolation_level(self, dbapi_connection: Any) -> Any:
        return dbapi_connection.adbc_connection.get_option(_ISOLATION_LEVEL).upper() or "SERIALIZABLE"

    def set_isolation_level(self, dbapi_connection: Any, level: str) -> None:
        dbapi_connection.autocommit = level == "AUTOCOMMIT"
        if level != "AUTOCOMMIT":
            dbapi_connection.adbc_connection.set_options(**{_ISOLATION_LEVEL: level.lower()})

    def reset_isolation_level(self, dbapi_conn: Any) -> None:
        # A session without a level uses that of each table, which no named level would restore.
        dbapi_conn.run("RESET isolation_level")
        if self._on_connect_isolation_level is None:
            dbapi_conn.autocommit = False
        else:
            self.set_isolation_level(dbapi_conn, self._on_connect_isolation_level)
