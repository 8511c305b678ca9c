"""Further suites of dbt-tests-adapter, for the macros that the adapter defines or relies on."""

import pytest
from dbt.tests.adapter.dbt_show import test_dbt_show
from dbt.tests.adapter.empty import test_empty
from dbt.tests.adapter.simple_snapshot import new_record_timestamp_mode, test_snapshot
from dbt.tests.adapter.store_test_failures_tests import basic as store_failures
from dbt.tests.adapter.unit_testing import test_types
from dbt.tests.adapter.utils import (
    test_date,
    test_date_spine,
    test_dateadd,
    test_datediff,
    test_last_day,
    test_listagg,
    test_safe_cast,
)


class TestSnapshotOfDeletes(new_record_timestamp_mode.BaseSnapshotNewRecordTimestampMode):
    pass


class TestSnapshot(test_snapshot.BaseSimpleSnapshot):
    pass


class TestStoreFailuresAs(store_failures.StoreTestFailuresAsInteractions):
    pass


class TestStoreFailuresAsUnknownType(store_failures.StoreTestFailuresAsExceptions):
    pass


class TestUnitTestTypes(test_types.BaseUnitTestingTypes):
    @pytest.fixture
    def data_types(self):
        """Each is a value in SQL, and the same in YAML."""
        return [
            ["1.5::decimal(4,1)", "1.5"],
            ["timestamptz '2013-11-03 00:00:00+00'", "2013-11-03 00:00:00+00"],
            ["{a: [1, 2]}", '"{a: [1, 2]}"'],
        ]


class TestEmptyFlag(test_empty.BaseTestEmptyInlineSourceRef):
    pass


class TestShow(test_dbt_show.BaseShowSqlHeader):
    pass


class TestDate(test_date.BaseDate):
    pass


class TestDateSpine(test_date_spine.BaseDateSpine):
    pass


class TestDateAdd(test_dateadd.BaseDateAdd):
    pass


class TestDateDiff(test_datediff.BaseDateDiff):
    pass


class TestLastDay(test_last_day.BaseLastDay):
    pass


class TestListagg(test_listagg.BaseListagg):
    pass


class TestSafeCast(test_safe_cast.BaseSafeCast):
    pass
