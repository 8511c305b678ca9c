"""What dbt and the macros ask of the adapter."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa
from adbc_driver_manager import AdbcStatusCode
from dbt.adapters.base.impl import ConstraintSupport
from dbt.adapters.base.meta import available
from dbt.adapters.base.relation import BaseRelation
from dbt.adapters.capability import Capability, CapabilityDict, CapabilitySupport, Support
from dbt.adapters.protocol import AdapterConfig
from dbt.adapters.sql.impl import SQLAdapter
from dbt_common.contracts.constraints import ConstraintType
from dbt_common.contracts.metadata import CatalogTable, ColumnMetadata, TableMetadata
from dbt_common.exceptions import DbtDatabaseError

from dbt.adapters.flightlake.connections import FlightlakeConnectionManager
from dbt.adapters.flightlake.relation import FlightlakeColumn, FlightlakeRelation

if TYPE_CHECKING:
    import agate


@dataclass
class FlightlakeConfig(AdapterConfig):
    partitioned_by: str | list[str] | None = None
    partition_by: str | list[str] | None = None
    sorted_by: str | list[str] | None = None
    table_properties: dict[str, str | int | bool] | None = None
    target_lag: str | None = None


class FlightlakeAdapter(SQLAdapter):
    ConnectionManager = FlightlakeConnectionManager
    Relation = FlightlakeRelation
    Column = FlightlakeColumn
    AdapterSpecificConfigs = FlightlakeConfig

    CONSTRAINT_SUPPORT = {
        ConstraintType.not_null: ConstraintSupport.ENFORCED,
        ConstraintType.primary_key: ConstraintSupport.ENFORCED,
        ConstraintType.check: ConstraintSupport.ENFORCED,
        ConstraintType.unique: ConstraintSupport.NOT_SUPPORTED,
        ConstraintType.foreign_key: ConstraintSupport.NOT_SUPPORTED,
    }

    _capabilities = CapabilityDict(
        {
            Capability.SchemaMetadataByRelations: CapabilitySupport(Support.Full),
            Capability.GetCatalogForSingleRelation: CapabilitySupport(Support.Full),
        }
    )

    @classmethod
    def date_function(cls) -> str:
        return "now()"

    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "merge", "delete+insert", "insert_overwrite", "microbatch"]

    @available
    def begin(self) -> str:
        """Begins a transaction, unless one is open."""
        if not self.connections.get_thread_connection().transaction_open:
            self.connections.begin()  # type: ignore[no-untyped-call]
        return ""

    @available.parse_list
    def get_columns_in_relation(self, relation: BaseRelation) -> list[FlightlakeColumn]:
        """Lists the columns, or none if the relation does not exist. information_schema would load every table."""
        try:
            _, cursor = self.connections.add_select_query(f"DESCRIBE {relation.render()}")
        except DbtDatabaseError as error:
            if getattr(error.__cause__, "status_code", None) == AdbcStatusCode.NOT_FOUND:
                return []
            raise
        return [FlightlakeColumn.from_description(name, kind) for name, kind, *_ in cursor.fetchall()]

    @available.parse_list
    def get_column_schema_from_query(self, sql: str) -> list[FlightlakeColumn]:
        """Names each type in SQL, and in full. A result's Arrow schema would not tell JSON or a UUID from text."""
        _, cursor = self.connections.add_select_query(f"DESCRIBE SELECT * FROM (\n{sql}\n)")
        return [FlightlakeColumn(name, kind) for name, kind, *_ in cursor.fetchall()]

    def get_catalog_for_single_relation(self, relation: BaseRelation) -> CatalogTable | None:
        arguments = {"information_schema": relation.information_schema(), "relations": [relation]}
        rows = list(self.execute_macro("get_catalog_relations", kwargs=arguments))
        if not rows:
            return None
        database, schema, name, kind, comment = rows[0][:5]
        columns = [
            ColumnMetadata(row["column_type"], int(row["column_index"]), row["column_name"], row["column_comment"])
            for row in rows
        ]
        table = TableMetadata(kind, schema, name, database, comment)
        return CatalogTable(table, {column.name: column for column in columns}, stats={})

    def expand_column_types(self, goal: BaseRelation, current: BaseRelation) -> None:
        """Has nothing to do: dbt calls it to lengthen text columns, and those have no length."""

    @available
    def send_seed(self, sql: str, seed: "agate.Table") -> None:
        """Runs a statement that reads a seed as input(). The values go as text, for the statement to cast."""
        columns = [
            pa.array([None if value is None else str(value) for value in column.values()], pa.string())
            for column in seed.columns
        ]
        rows = pa.table(columns, names=[f"c{index}" for index in range(len(columns))])
        self.connections.add_query(self.connections._add_query_comment(sql), auto_begin=False, bindings=rows)

    @classmethod
    def convert_number_type(cls, agate_table: "agate.Table", col_idx: int) -> str:
        values = agate_table.columns[col_idx].values_without_nulls()
        if any(not value.is_finite() or value != value.to_integral_value() for value in values):
            return "double"
        largest = max(map(abs, values), default=0)
        limits = {"integer": 2**31, "bigint": 2**63, "decimal(38,0)": 10**38}
        return next((kind for kind, limit in limits.items() if largest < limit), "double")

    @classmethod
    def convert_datetime_type(cls, agate_table: "agate.Table", col_idx: int) -> str:
        has_zone = any(value.tzinfo for value in agate_table.columns[col_idx].values_without_nulls())
        return "timestamptz" if has_zone else "timestamp"
