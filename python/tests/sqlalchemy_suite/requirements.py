"""Which optional parts of the suite apply. What is not named here keeps SQLAlchemy's default."""

from sqlalchemy.testing import exclusions
from sqlalchemy.testing.requirements import SuiteRequirements

SUPPORTED = """
    array_type autocommit check_constraint_reflection comment_reflection comment_reflection_full_unicode
    create_or_replace_view create_table_as create_temp_table_as ctes ctes_with_update_delete ctes_with_values
    date_historic datetime_historic datetime_literals datetime_timezone datetime_timezone_historic
    default_schema_name_switch delete_from expression_server_defaults fetch_expression fetch_first fetch_no_order_by
    float_or_double_precision_behaves_generically has_temp_table identity_columns infinity_floats
    inline_check_constraint_reflection isolation_level json_type nvarchar_types percent_schema_names
    precision_numerics_many_significant_digits precision_numerics_retains_significant_digits reflects_pk_names
    regexp_match regexp_replace savepoints schema_create_delete server_defaults skip_autocommit_rollback
    supports_bitwise_and supports_bitwise_not supports_bitwise_or supports_bitwise_shift supports_bitwise_xor
    supports_distinct_on table_ddl_if_exists table_value_constructor temp_table_comment_reflection temp_table_names
    temporary_views timestamp_microseconds tuple_in unicode_ddl update_from uuid_data_type views window_functions
    window_range window_range_non_numeric window_range_numeric
"""

UNSUPPORTED = {
    "the server has no foreign keys": "foreign_key_constraint_reflection self_referential_foreign_keys",
    "the server has no indexes": "index_reflection temp_table_reflect_indexes indexes_with_ascdesc",
    "the server refuses UNIQUE": "unique_constraint_reflection",
    "only RETURNING tells a new key, and these tests turn it off": "implements_get_lastrowid",
    "an identity has no bounds, cycle or cache": "identity_columns_standard",
}

# Tests that no requirement turns off, as patterns for their names.
EXCLUDED = {
    "Iceberg's strings have no length": "test_string_length_reflection* test_reflect_table_temp_table",
    "the server has no indexes": "test_long_convention_name?ix-*",
    "the server quotes the columns of a CHECK, and the test compares text": "test_get_multi_check_constraints*",
    "DuckDB divides decimals as doubles": "test_truediv_divisor?numeric_38_digit* test_truediv_divisor?numeric_many*",
    "the test expects an order of rows, but has no ORDER BY": "test_window_range test_window_range_numeric",
}


class Requirements(SuiteRequirements):
    pass


for name in SUPPORTED.split():
    setattr(Requirements, name, property(lambda _: exclusions.open()))
for reason, names in UNSUPPORTED.items():
    for name in names.split():
        setattr(Requirements, name, property(lambda _, reason=reason: exclusions.closed(reason)))
