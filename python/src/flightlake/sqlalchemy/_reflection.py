"""Reads definitions from information_schema, with one query for any number of tables."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, String, exc, text
from sqlalchemy.engine import default, interfaces, reflection
from sqlalchemy.engine.reflection import ObjectKind, ObjectScope

from flightlake.sqlalchemy._types import parse_type

T = TypeVar("T")
Rows = list[Row[Any]]
ByTable = Iterable[tuple[tuple[str | None, str], T]]

_KINDS = {
    "BASE TABLE": ObjectKind.TABLE,
    "LOCAL TEMPORARY": ObjectKind.TABLE,
    "VIEW": ObjectKind.VIEW,
    "MATERIALIZED VIEW": ObjectKind.MATERIALIZED_VIEW,
}


def _select(connection: Connection, view: str, schema: str | None, names: Collection[str] | None, order: str) -> Rows:
    """Reads a view of information_schema for one schema, and for the temporary tables."""
    # Literals cost half as much as parameters, which need a prepared statement.
    literal = String().literal_processor(connection.dialect)
    assert literal
    wanted = "current_schema()" if schema is None else literal(schema)
    sql = f"FROM information_schema.{view} WHERE lower(table_schema) IN (lower({wanted}), 'temp')"
    if names:
        sql += f" AND lower(table_name) IN ({', '.join(f'lower({literal(name)})' for name in names)})"
    return list(connection.exec_driver_sql(f"{sql} ORDER BY {order}"))


class Reflection(default.DefaultDialect):
    """The part of the dialect that SQLAlchemy's Inspector calls."""

    @reflection.cache
    def _listed(self, connection: Connection, *, schema: str | None, names: tuple[str, ...], **kw: Any) -> Rows:
        return _select(connection, "tables", schema, names, "table_name")

    def _tables(
        self,
        connection: Connection,
        schema: str | None = None,
        filter_names: Collection[str] | None = None,
        kind: ObjectKind = ObjectKind.ANY,
        scope: ObjectScope = ObjectScope.ANY,
        **kw: Any,
    ) -> dict[str, Row[Any]]:
        """Finds tables and views, under the names by which they were asked for."""
        names = tuple(filter_names or ())
        found = []
        for table in self._listed(connection, schema=schema, names=names, info_cache=kw.get("info_cache")):
            temporary = table.table_schema == "temp"
            if schema is None:
                in_scope = (ObjectScope.TEMPORARY if temporary else ObjectScope.DEFAULT) in scope
            else:
                in_scope = table.table_schema.lower() == schema.lower() and ObjectScope.DEFAULT in scope
            if in_scope and _KINDS[table.table_type] in kind:
                found.append(table)
        # As in a statement, a temporary table hides another, and case only decides between otherwise equal names.
        found.sort(key=lambda table: table.table_schema == "temp")
        exact = {table.table_name: table for table in found}
        if not names:
            return exact
        folded = {table.table_name.lower(): table for table in found}
        return {name: exact.get(name, folded[name.lower()]) for name in names if name.lower() in folded}

    def _details(self, connection: Connection, view: str, order: str, **kw: Any) -> ByTable[Rows]:
        """Returns the rows that a view of information_schema has for each of the tables."""
        tables, schema = self._tables(connection, **kw), kw.get("schema")
        rows: dict[tuple[str, str], Rows] = {}
        for row in _select(connection, view, schema, kw.get("filter_names"), order) if tables else ():
            rows.setdefault((row.table_schema, row.table_name), []).append(row)
        return [((schema, name), rows.get((t.table_schema, t.table_name), [])) for name, t in tables.items()]

    def _single(
        self, multi: Callable[..., ByTable[T]], connection: Connection, name: str, schema: str | None, **kw: Any
    ) -> T:
        for _, value in multi(connection, schema=schema, filter_names=[name], **kw):
            return value
        raise exc.NoSuchTableError(name if schema is None else f"{schema}.{name}")

    @reflection.cache
    def get_schema_names(self, connection: Connection, **kw: Any) -> list[str]:
        return list(connection.scalars(text("SELECT schema_name FROM information_schema.schemata ORDER BY 1")))

    def has_schema(self, connection: Connection, schema_name: str, **kw: Any) -> bool:
        return schema_name.lower() in (name.lower() for name in self.get_schema_names(connection, **kw))

    def has_table(self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any) -> bool:
        self._ensure_has_table_connection(connection)
        return bool(self._tables(connection, schema, [table_name], **kw))

    def get_table_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return list(self._tables(connection, schema, None, ObjectKind.TABLE, ObjectScope.DEFAULT, **kw))

    def get_view_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return list(self._tables(connection, schema, None, ObjectKind.VIEW, ObjectScope.DEFAULT, **kw))

    def get_materialized_view_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return list(self._tables(connection, schema, None, ObjectKind.MATERIALIZED_VIEW, ObjectScope.DEFAULT, **kw))

    def get_temp_table_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return list(self._tables(connection, schema, None, ObjectKind.TABLE, ObjectScope.TEMPORARY, **kw))

    def get_temp_view_names(self, connection: Connection, schema: str | None = None, **kw: Any) -> list[str]:
        return list(self._tables(connection, schema, None, ObjectKind.VIEW, ObjectScope.TEMPORARY, **kw))

    def get_view_definition(self, connection: Connection, view_name: str, schema: str | None = None, **kw: Any) -> str:
        view = self._tables(connection, schema, [view_name], ObjectKind.ANY_VIEW, **kw).get(view_name)
        if view is None:
            raise exc.NoSuchTableError(view_name if schema is None else f"{schema}.{view_name}")
        name = ".".join(map(self.identifier_preparer.quote_identifier, (view.table_schema, view.table_name)))
        return str(connection.exec_driver_sql(f"SHOW CREATE {view.table_type} {name}").scalar_one())

    def get_multi_columns(self, connection: Connection, **kw: Any) -> ByTable[list[interfaces.ReflectedColumn]]:
        tables = self._details(connection, "columns", "ordinal_position", **kw)
        return [(key, [_column(row) for row in rows]) for key, rows in tables]

    def get_multi_pk_constraint(
        self, connection: Connection, **kw: Any
    ) -> ByTable[interfaces.ReflectedPrimaryKeyConstraint]:
        tables = self._details(connection, "key_column_usage", "ordinal_position", **kw)
        return [(key, _primary_key(rows)) for key, rows in tables]

    def get_multi_check_constraints(
        self, connection: Connection, **kw: Any
    ) -> ByTable[list[interfaces.ReflectedCheckConstraint]]:
        tables = self._details(connection, "check_constraints", "constraint_name", **kw)
        return [(key, [{"name": r.constraint_name, "sqltext": r.check_clause} for r in rows]) for key, rows in tables]

    def get_multi_table_comment(self, connection: Connection, **kw: Any) -> ByTable[interfaces.ReflectedTableComment]:
        tables = self._tables(connection, **kw)
        return [((kw.get("schema"), name), {"text": table.table_comment}) for name, table in tables.items()]

    def _get_multi_nothing(self, connection: Connection, **kw: Any) -> ByTable[list[Any]]:
        return [((kw.get("schema"), name), []) for name in self._tables(connection, **kw)]

    @reflection.cache
    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[interfaces.ReflectedColumn]:
        return self._single(self.get_multi_columns, connection, table_name, schema, **kw)

    @reflection.cache
    def get_pk_constraint(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> interfaces.ReflectedPrimaryKeyConstraint:
        return self._single(self.get_multi_pk_constraint, connection, table_name, schema, **kw)

    @reflection.cache
    def get_check_constraints(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[interfaces.ReflectedCheckConstraint]:
        return self._single(self.get_multi_check_constraints, connection, table_name, schema, **kw)

    def get_table_comment(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> interfaces.ReflectedTableComment:
        return self._single(self.get_multi_table_comment, connection, table_name, schema, **kw)

    def _get_nothing(self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any) -> list[Any]:
        return self._single(self._get_multi_nothing, connection, table_name, schema, **kw)

    # No table has any of these.
    get_multi_foreign_keys = get_multi_indexes = get_multi_unique_constraints = _get_multi_nothing
    get_foreign_keys = get_indexes = get_unique_constraints = _get_nothing


def _column(row: Row[Any]) -> interfaces.ReflectedColumn:
    column: interfaces.ReflectedColumn = {
        "name": row.column_name,
        "type": parse_type(row.data_type),
        "nullable": row.is_nullable == "YES",
        "default": row.column_default,
        "autoincrement": row.is_identity == "YES",
        "comment": row.column_comment,
    }
    if row.is_identity == "YES":
        # SQLAlchemy's type also lists the bounds and the cache, which the server does not have.
        column["identity"] = {  # type: ignore[typeddict-item]
            "always": row.identity_generation == "ALWAYS",
            "start": int(row.identity_start),
            "increment": int(row.identity_increment),
        }
    return column


def _primary_key(rows: Rows) -> interfaces.ReflectedPrimaryKeyConstraint:
    return {"name": rows[0].constraint_name if rows else None, "constrained_columns": [row.column_name for row in rows]}
