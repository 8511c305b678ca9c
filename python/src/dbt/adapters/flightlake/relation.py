"""How dbt sees the names of tables and the types of columns."""

import re
from dataclasses import dataclass
from typing import Self

from dbt.adapters.base.column import Column
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.contracts.relation import ComponentName


@dataclass(frozen=True, eq=False, repr=False)
class FlightlakeRelation(BaseRelation):
    # A subquery needs no alias, so a model can give its own to a ref() that --empty or a batch has filtered.
    require_alias: bool = False

    def _is_exactish_match(self, field: ComponentName, value: str) -> bool:
        """Names are case-insensitive, even in quotes."""
        return self.path.get_lowered_part(field) == value.lower()


@dataclass
class FlightlakeColumn(Column):
    @classmethod
    def from_description(cls, name: str, raw_data_type: str) -> Self:
        """Takes only a DECIMAL apart. The parentheses of any other type, such as a STRUCT, are not a size."""
        if decimal := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", raw_data_type, re.IGNORECASE):
            return cls(name, "DECIMAL", numeric_precision=int(decimal[1]), numeric_scale=int(decimal[2]))
        return cls(name, raw_data_type)

    @classmethod
    def string_type(cls, size: int) -> str:
        return "VARCHAR"

    def is_integer(self) -> bool:
        return (
            re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|UINTEGER", self.dtype.upper()) is not None or super().is_integer()
        )

    def can_expand_to(self, other_column: Column) -> bool:
        """Whether Iceberg can give this column the other's type without rewriting its values."""
        if self.is_numeric() and other_column.is_numeric():
            wider = (self.numeric_precision or 0) < (other_column.numeric_precision or 0)
            return wider and self.numeric_scale == other_column.numeric_scale
        return (self.dtype, other_column.dtype) in {("INTEGER", "BIGINT"), ("FLOAT", "DOUBLE")}
