"""Sends a frame as one ingest."""

import json
from collections.abc import Mapping
from typing import Literal, get_args

from adbc_driver_flightsql import DatabaseOptions, dbapi

from flightlake._batches import stream

Mode = Literal["append", "create", "create_append", "replace", "merge"]


def write(
    connection: dbapi.Connection,
    table: str,
    frame: object,
    *,
    mode: Mode = "append",
    schema: str | None = None,
    temporary: bool = False,
    **options: object,
) -> int:
    """Writes a frame of any size to a table in one statement, and returns the number of rows that changed.

    `frame` is a pandas or polars DataFrame, a polars LazyFrame, or any Arrow table, batch or stream. A pandas index is
    written only if it has a name. `table` and `schema` are plain names, without quotes.

    The mode `merge` upserts by key, and the others are those of ADBC's ingest. `options` go to the server, which takes
    those of APPLY, such as `keys=["id"]` or `evolve_schema=True`. Write APPLY's `as` as `as_`.

    Unless the connection is in autocommit, the write is part of its transaction.
    """
    if mode not in get_args(Mode):
        raise ValueError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}")
    options = {name.removesuffix("_"): value for name, value in options.items() if value is not None}
    if mode == "merge":
        mode, options = "append", {"apply": "changes", "as": "scd1"} | options
    if options:
        options["target"] = table if schema is None else f"{schema}.{table}"
    with stream(frame) as batches, connection.cursor(adbc_stmt_kwargs=_headers(options)) as cursor:
        return cursor.adbc_ingest(table, batches, mode, db_schema_name=schema, temporary=temporary)


def _headers(options: Mapping[str, object]) -> dict[str, str]:
    """Writes options as call headers, because ADBC cannot fill the option map of an ingest."""
    headers = {}
    for name, value in options.items():
        text = json.dumps(value, default=str) if isinstance(value, list | tuple | dict) else str(value)
        # gRPC allows other characters than printable ASCII only in a header whose name ends in -bin.
        suffix = "" if text.isascii() and text.isprintable() else "-bin"
        headers[f"{DatabaseOptions.RPC_CALL_HEADER_PREFIX.value}flightlake-{name.replace('_', '-')}{suffix}"] = text
    return headers
