"""Rows of Python parameters as an Arrow table."""

import datetime
import decimal
import enum
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa

_NUMBERS = (int, float, decimal.Decimal)
_SCALARS = (*_NUMBERS, str, datetime.date, datetime.time)


def to_arrow(rows: Sequence[Sequence[object]]) -> pa.Table:
    columns = [_column(values) for values in zip(*rows, strict=True)]
    return pa.table(columns, names=[str(position) for position in range(len(columns))])


def _column(values: Sequence[object]) -> pa.Array:
    """Values that no one Arrow type holds exactly go as text, which the server casts to the parameter's type."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {list, tuple}:
        return _lists(values)
    # Arrow takes a column's type from its first value. It would cut the time from a timestamp that follows a date.
    mixed = len(kinds) > 1 and kinds != {int, float} and all(issubclass(kind, _SCALARS) for kind in kinds)
    if mixed or _loses_zones(kinds, values):
        return _texts(values)
    try:
        column = pa.array(values)
    except (OverflowError, TypeError, pa.ArrowInvalid):
        if all(issubclass(kind, _NUMBERS) for kind in kinds):
            return _texts(values)
        raise
    return _texts(values) if pa.types.is_decimal256(column.type) else column


def _lists(values: Sequence[Any]) -> pa.Array:
    """Makes one column of all the items, so that they too keep their values."""
    items = _column([item for value in values for item in value or ()])
    offsets = pa.array(accumulate((len(value or ()) for value in values), initial=0), pa.int32())
    return pa.ListArray.from_arrays(offsets, items, mask=pa.array([value is None for value in values]))


def _loses_zones(kinds: set[type], values: Sequence[Any]) -> bool:
    """Arrow has no time of day with a zone, and a column of timestamps has a zone for all values or for none."""
    if not all(issubclass(kind, datetime.datetime | datetime.time) for kind in kinds):
        return False
    aware = {value.tzinfo is not None for value in values if value is not None}
    return len(aware) > 1 or (aware == {True} and kinds == {datetime.time})


def _texts(values: Sequence[object]) -> pa.Array:
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _text(value: object) -> str:
    """Writes the value that Arrow would have sent: that of an enum's member, and a timestamp with a zone in UTC."""
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.UTC)
    return str(value)
