"""What dlt's SQLAlchemy destination asks of a dialect that it does not know."""

import sys

from adbc_driver_manager import AdbcStatusCode
from sqlalchemy import Table, Time


def register() -> None:
    """Registers the dialect if the destination is in use. dlt is not a dependency, and is slow to import."""
    if "dlt.destinations.impl.sqlalchemy" not in sys.modules:
        return
    try:
        from dlt.destinations.impl.sqlalchemy.dialect import DialectCapabilities, register_dialect_capabilities
    except ImportError:  # An old dlt must not break other uses of the dialect.
        return

    class Capabilities(DialectCapabilities):
        SQLGLOT_DIALECTS = {"flightlake": "duckdb"}

        def adapt_table(self, table: Table, table_schema: object) -> Table:
            """dlt's times of day have no zone, yet it asks for a type with one, which Iceberg lacks."""
            for column in table.columns:
                if isinstance(column.type, Time):
                    column.type = Time()
            return table

        def is_undefined_relation(self, e: Exception) -> bool:
            """dlt would otherwise guess from the words of the message."""
            status = getattr(getattr(e, "orig", None), "status_code", None)
            return status == AdbcStatusCode.NOT_FOUND

    register_dialect_capabilities("flightlake", Capabilities)
