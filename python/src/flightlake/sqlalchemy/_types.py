"""Column types: their names in DDL, their Python values, and how they are read back from a name."""

import datetime
import decimal
import json
import re
import uuid
from collections.abc import Callable
from typing import Any

from sqlalchemy import types
from sqlalchemy.dialects import postgresql
from sqlalchemy.engine import Dialect
from sqlalchemy.sql import compiler, sqltypes, type_api

Processor = Callable[[Any], Any]


class TypeCompiler(compiler.GenericTypeCompiler):
    def visit_FLOAT(self, type_: types.Float[Any], **kw: Any) -> str:
        # The server's FLOAT has single precision, and a Python float has double.
        return "FLOAT" if type_.precision is not None and type_.precision <= 24 else "DOUBLE"

    def visit_NUMERIC(self, type_: types.Numeric[Any], **kw: Any) -> str:
        if type_.precision is None:
            # The server's default has only three digits after the point.
            return f"DECIMAL(38, {10 if type_.scale is None else type_.scale})"
        return f"DECIMAL({type_.precision}, {type_.scale or 0})"

    def visit_TIMESTAMP(self, type_: types.DateTime, **kw: Any) -> str:
        return "TIMESTAMPTZ" if type_.timezone else "TIMESTAMP"

    def visit_TIME(self, type_: types.Time, **kw: Any) -> str:
        return "TIMETZ" if type_.timezone else "TIME"

    def visit_BLOB(self, type_: object, **kw: Any) -> str:
        return "BLOB"

    def visit_VARCHAR(self, type_: object, **kw: Any) -> str:
        """Iceberg's strings have neither a length nor a collation."""
        return "VARCHAR"

    visit_DECIMAL = visit_NUMERIC
    visit_DATETIME = visit_TIMESTAMP
    visit_BINARY = visit_VARBINARY = visit_BLOB
    visit_CHAR = visit_NCHAR = visit_NVARCHAR = visit_TEXT = visit_CLOB = visit_NCLOB = visit_VARCHAR

    def visit_JSON(self, type_: object, **kw: Any) -> str:
        return "JSON"

    def visit_interval(self, type_: object, **kw: Any) -> str:
        return "INTERVAL"

    def visit_ARRAY(self, type_: types.ARRAY[Any], **kw: Any) -> str:
        return self.process(type_.item_type, **kw) + "[]" * (type_.dimensions or 1)

    def visit_enum(self, type_: types.Enum, **kw: Any) -> str:
        if not type_.native_enum:
            return "VARCHAR"
        literal = types.String().literal_processor(self.dialect)
        assert literal
        return f"ENUM({', '.join(map(literal, type_.enums))})"


class ServerType(types.UserDefinedType[Any]):
    """A type that SQLAlchemy lacks, such as a struct or a map. Its values pass unchanged."""

    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **kw: Any) -> str:
        return self.name


def _unless_none(convert: Processor) -> Processor:
    return lambda value: None if value is None else convert(value)


class _Uuid(types.Uuid[Any]):
    """A UUID travels as text."""

    def bind_processor(self, dialect: Dialect) -> Processor:
        return _unless_none(str)

    def result_processor(self, dialect: Dialect, coltype: object) -> Processor:
        if self.as_uuid:
            return _unless_none(uuid.UUID)
        return _unless_none(lambda text: str(uuid.UUID(text)))


class _Interval(type_api.NativeForEmulated, sqltypes._AbstractInterval):
    """The server's intervals, in place of SQLAlchemy's imitation with timestamps. No column can have this type."""

    __visit_name__ = "interval"

    @classmethod
    def adapt_emulated_to_native(cls, impl: Any, **kw: Any) -> "_Interval":
        return cls()

    def result_processor(self, dialect: Dialect, coltype: object) -> Processor:
        def convert(value: Any) -> datetime.timedelta:
            if isinstance(value, int):  # The difference of two dates.
                return datetime.timedelta(days=value)
            # The server too counts a month as 30 days where it must.
            return datetime.timedelta(days=30 * value.months + value.days, microseconds=value.nanoseconds // 1000)

        return _unless_none(convert)


class _Date(types.Date):
    def bind_processor(self, dialect: Dialect) -> Processor:
        """SQLAlchemy takes a timestamp for its date, where the server would refuse to lose the time."""
        return lambda value: value.date() if isinstance(value, datetime.datetime) else value


class _Binary(types.LargeBinary):
    def bind_processor(self, dialect: Dialect) -> Processor:
        return _unless_none(bytes)

    def literal_processor(self, dialect: Dialect) -> Processor:
        return lambda value: f"unhex('{value.hex()}')"


class _Numeric(types.Numeric[Any]):
    def result_processor(self, dialect: Dialect, coltype: object) -> Processor:
        """An expression that SQLAlchemy takes for a decimal, such as a quotient, may be a double in the server."""
        return _unless_none(_to_decimal if self.asdecimal else float)


def _to_decimal(value: Any) -> decimal.Decimal:
    return value if isinstance(value, decimal.Decimal) else decimal.Decimal(str(value))


def _json_path(steps: Any) -> str:
    return "$" + "".join(
        f".{json.dumps(step, ensure_ascii=False)}"
        if isinstance(step, str)
        else f"[{step if step >= 0 else f'#{step}'}]"
        for step in steps
    )


class _JsonPath(types.JSON.JSONPathType):
    def path(self, value: Any) -> str:
        return _json_path(value)

    def bind_processor(self, dialect: Dialect) -> Processor:
        return self.path

    def literal_processor(self, dialect: Dialect) -> Processor:
        literal = self.string_literal_processor(dialect)
        assert literal
        return lambda value: literal(self.path(value))


class _JsonIndex(_JsonPath, types.JSON.JSONIndexType):
    """A single key is sent as a path too, or else the server would take one that begins with $ or / for a path."""

    def path(self, value: Any) -> str:
        return _json_path([value])


class _Float(types.Float[Any]):
    """Keeps floats from being treated as _Numeric, since SQLAlchemy 2.0 derives Float from Numeric."""


COLSPECS: dict[type[types.TypeEngine[Any]], type[types.TypeEngine[Any]]] = {
    types.ARRAY: postgresql.ARRAY,  # Unlike the generic type, it converts its items.
    types.Date: _Date,
    types.Uuid: _Uuid,
    types.Interval: _Interval,
    types._Binary: _Binary,
    types.Numeric: _Numeric,
    types.Float: _Float,
    types.JSON.JSONPathType: _JsonPath,
    types.JSON.JSONIndexType: _JsonIndex,
    types.JSON.JSONIntIndexType: _JsonIndex,
    types.JSON.JSONStrIndexType: _JsonIndex,
}

_BY_NAME: dict[str, Callable[[], types.TypeEngine[Any]]] = {
    "BOOLEAN": types.BOOLEAN,
    "INTEGER": types.INTEGER,
    "BIGINT": types.BIGINT,
    "FLOAT": types.REAL,
    "DOUBLE": types.DOUBLE,
    "DATE": types.DATE,
    "TIME": types.TIME,
    "TIMESTAMP": types.TIMESTAMP,
    "TIMESTAMP WITH TIME ZONE": lambda: types.TIMESTAMP(timezone=True),
    "VARCHAR": types.VARCHAR,
    "BLOB": types.BLOB,
    "UUID": types.UUID,
    "JSON": types.JSON,
}


def parse_type(name: str) -> types.TypeEngine[Any]:
    """Returns the type for a name in information_schema."""
    item, dimensions = name, 0
    while item.endswith("[]"):
        item, dimensions = item[:-2], dimensions + 1
    if dimensions:
        return types.ARRAY(parse_type(item), dimensions=dimensions)
    if digits := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", name):
        return types.DECIMAL(int(digits[1]), int(digits[2]))
    if name.startswith("ENUM("):
        return types.Enum(*(label.replace("''", "'") for label in re.findall(r"'((?:[^']|'')*)'", name)))
    return _BY_NAME[name]() if name in _BY_NAME else ServerType(name)
