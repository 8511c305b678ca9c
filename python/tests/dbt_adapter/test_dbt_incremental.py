"""The incremental suite of dbt-tests-adapter."""

import pytest
from dbt.tests.adapter.incremental import (
    test_incremental_merge_exclude_columns,
    test_incremental_microbatch,
    test_incremental_on_schema_change,
    test_incremental_predicates,
    test_incremental_unique_id,
)


def events(first, last):
    return f"select id, make_timestamp(2020, 1, id, 0, 0, 0) as event_time from generate_series({first}, {last}) t(id)"


class TestMergeExcludeColumns(test_incremental_merge_exclude_columns.BaseMergeExcludeColumns):
    pass


class TestMicrobatch(test_incremental_microbatch.BaseMicrobatch):
    """The suite's own rows are written with the offset -0, which DuckDB cannot parse."""

    @pytest.fixture(scope="class")
    def input_model_sql(self):
        return "{{ config(materialized='table', event_time='event_time') }}" + events(1, 3)

    @pytest.fixture(scope="class")
    def insert_two_rows_sql(self, project):
        return f"insert into {project.test_schema}.input_model {events(4, 5)}"


class TestOnSchemaChange(test_incremental_on_schema_change.BaseIncrementalOnSchemaChange):
    pass


class TestPredicatesOfDeleteInsert(test_incremental_predicates.BaseIncrementalPredicates):
    pass


class TestPredicatesOfMerge(test_incremental_predicates.BaseIncrementalPredicates):
    @pytest.fixture(scope="class")
    def project_config_update(self):
        return {"models": {"+incremental_strategy": "merge", "+predicates": ["dbt_internal_dest.id != 2"]}}


class TestUniqueKey(test_incremental_unique_id.BaseIncrementalUniqueKey):
    pass
