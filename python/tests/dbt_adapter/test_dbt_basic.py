"""The basic suite of dbt-tests-adapter."""

import pytest
from dbt.tests.adapter.basic import (
    expected_catalog,
    test_adapter_methods,
    test_base,
    test_docs_generate,
    test_empty,
    test_ephemeral,
    test_generic_tests,
    test_get_catalog_for_single_relation,
    test_incremental,
    test_singular_tests,
    test_singular_tests_ephemeral,
    test_snapshot_check_cols,
    test_snapshot_timestamp,
    test_table_materialization,
    test_validate_connection,
)
from dbt_common.contracts.metadata import CatalogTable, ColumnMetadata, TableMetadata

# What the catalog calls the suite's types. A table has no owner.
NAMES = {
    "role": None,
    "id_type": "INTEGER",
    "text_type": "VARCHAR",
    "time_type": "TIMESTAMP",
    "view_type": "VIEW",
    "table_type": "BASE TABLE",
    "model_stats": expected_catalog.no_stats(),
}


class TestAdapterMethods(test_adapter_methods.BaseAdapterMethod):
    pass


class TestSimpleMaterializations(test_base.BaseSimpleMaterializations):
    pass


class TestDocsGenerate(test_docs_generate.BaseDocsGenerate):
    reads_artifacts = True

    @pytest.fixture(scope="class")
    def expected_catalog(self, project):
        return expected_catalog.base_expected_catalog(project, **NAMES)


class TestDocsReferences(test_docs_generate.BaseDocsGenReferences):
    reads_artifacts = True

    @pytest.fixture(scope="class")
    def expected_catalog(self, project):
        return expected_catalog.expected_references_catalog(project, bigint_type="BIGINT", **NAMES)


class TestEmpty(test_empty.BaseEmpty):
    reads_artifacts = True


class TestEphemeral(test_ephemeral.BaseEphemeral):
    pass


class TestGenericTests(test_generic_tests.BaseGenericTests):
    pass


class TestCatalogOfOneRelation(test_get_catalog_for_single_relation.BaseGetCatalogForSingleRelation):
    def entry(self, project, name, kind):
        types = dict(id="INTEGER", first_name="VARCHAR", email="VARCHAR", ip_address="VARCHAR", updated_at="TIMESTAMP")
        columns = {column: ColumnMetadata(types[column], index, column) for index, column in enumerate(types, 1)}
        return CatalogTable(TableMetadata(kind, project.test_schema, name, "lake"), columns, stats={})

    @pytest.fixture
    def expected_catalog_my_seed(self, project):
        return self.entry(project, "my_seed", "BASE TABLE")

    @pytest.fixture
    def expected_catalog_my_view_model(self, project):
        return self.entry(project, "my_view_model", "VIEW")


class TestIncremental(test_incremental.BaseIncremental):
    pass


class TestIncrementalWithoutSchemaChange(test_incremental.BaseIncrementalNotSchemaChange):
    pass


class TestIncrementalBadStrategy(test_incremental.BaseIncrementalBadStrategy):
    pass


class TestSingularTests(test_singular_tests.BaseSingularTests):
    pass


class TestSingularTestsEphemeral(test_singular_tests_ephemeral.BaseSingularTestsEphemeral):
    pass


class TestSnapshotCheckColumns(test_snapshot_check_cols.BaseSnapshotCheckCols):
    pass


class TestSnapshotTimestamp(test_snapshot_timestamp.BaseSnapshotTimestamp):
    pass


class TestTableMaterialization(test_table_materialization.BaseTableMaterialization):
    pass


class TestValidateConnection(test_validate_connection.BaseValidateConnection):
    pass
