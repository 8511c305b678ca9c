"""What each incremental strategy leaves in its table, and that a run that fails leaves nothing."""

import json
from datetime import date

OLD = "from (values (1, date '2025-01-01', 'old'), (2, '2025-01-20', 'old'), (3, '2025-02-01', 'old')) t(id, day, note)"
NEW = "from (values (1, date '2025-01-01', 'new'), (4, '2025-03-01', 'new')) t(id, day, note)"

# Each model's config, and the ids of the old rows that are left beside the new ones.
MODELS = {
    "appended": ({"incremental_strategy": "append", "unique_key": "id"}, [1, 2, 3]),
    "merged": ({"incremental_strategy": "merge", "unique_key": "id"}, [2, 3]),
    "keyless": ({"incremental_strategy": "merge"}, [1, 2, 3]),
    "deleted": ({"incremental_strategy": "delete+insert", "unique_key": ["id", "day"]}, [2, 3]),
    "by_default": ({"unique_key": "day"}, [2, 3]),
    "whole": ({"incremental_strategy": "insert_overwrite"}, []),
    "by_day": ({"incremental_strategy": "insert_overwrite", "partition_by": "day"}, [2, 3]),
    "by_month": ({"incremental_strategy": "insert_overwrite", "partitioned_by": "month(day)"}, [3]),
    "by_both": (
        {"incremental_strategy": "insert_overwrite", "partitioned_by": ["year(day)", "bucket(64, id)"]},
        [2, 3],
    ),
}


class TestStrategies:
    def build(self, lake, sql, **more):
        for name, (config, _) in MODELS.items():
            lake.model(name, sql, "incremental", **config, **more)

    def test_each_replaces_its_own_rows(self, lake):
        self.build(lake, OLD)
        lake.dbt("run")
        self.build(lake, f"select note, day, id {NEW}")
        lake.dbt("run")
        for name, (_, kept) in MODELS.items():
            expected = [("new", 1), ("new", 4), *(("old", id) for id in kept)]
            assert lake.sql(f"SELECT note, id FROM {name} ORDER BY ALL") == expected, name

        before = {name: lake.sql(f"FROM {name} ORDER BY ALL") for name in MODELS}
        self.build(lake, f"{NEW} where false")
        lake.dbt("run")
        assert {name: lake.sql(f"FROM {name} ORDER BY ALL") for name in MODELS} == before | {"whole": []}

        history = lake.snapshots("merged")
        self.build(lake, OLD)
        lake.dbt("run --full-refresh -s merged")
        assert lake.snapshots("merged")[:-1] == history

    def test_a_run_that_fails_changes_neither_rows_nor_columns(self, lake):
        self.build(lake, OLD)
        lake.dbt("run")
        before = {name: (lake.columns(name), lake.snapshots(name)) for name in MODELS}
        # The cast to the table's type fails only in the last statement, after the ALTER and the DELETE.
        bad_rows = f"select * replace (if(id = 4, 'four', id::text) as id), 1 as added {NEW}"
        self.build(lake, bad_rows, on_schema_change="append_new_columns")
        assert lake.errors("run").keys() == MODELS.keys()
        self.build(lake, NEW, post_hook="select error('on purpose')")
        assert ["on purpose" in error for error in lake.errors("run").values()] == [True] * len(MODELS)
        assert {name: (lake.columns(name), lake.snapshots(name)) for name in MODELS} == before

    def test_sync_all_columns_changes_types_in_place(self, lake):
        def run(sql):
            lake.model("t", sql, "incremental", on_schema_change="sync_all_columns", sorted_by="wider")
            lake.dbt("run")

        run(
            "select 1 as wider, 2 as other, 3::bigint as narrower, 1.5::decimal(4,1) as digits, sum(1) as total, 0 as gone"
        )
        run(
            "select 1::bigint as wider, 'b' as other, 3 as narrower, 1.5::decimal(9,1) as digits, sum(1) as total, {a: 1.5} as added"
        )
        assert lake.columns("t") == [
            ("wider", "BIGINT"),
            ("other", "VARCHAR"),
            ("narrower", "BIGINT"),
            ("digits", "DECIMAL(9,1)"),
            ("total", "DECIMAL(38,0)"),
            ("added", 'STRUCT("a" DECIMAL(2,1))'),
        ]
        assert lake.sql("SELECT other, added.a FROM t ORDER BY other") == [("2", None), ("b", 1.5)]

    def test_types_that_iceberg_stores_as_others_are_no_change_of_schema(self, lake):
        types = {"j": "json", "e": "enum('a', 'b')", "t": "tinyint", "s": "struct(a int)"}
        sql = "select '{}'::json as j, 'a'::enum('a', 'b') as e, 1::tinyint as t, {a: 1} as s"
        columns = [{"name": name, "data_type": kind} for name, kind in types.items()]
        lake.write("models/schema.yml", json.dumps({"models": [{"name": "declared", "columns": columns}]}))
        lake.model("declared", sql, "incremental", on_schema_change="fail", contract={"enforced": True})
        lake.model("inferred", sql, "incremental", on_schema_change="fail")
        lake.dbt("run")
        lake.dbt("run")
        assert lake.sql("FROM declared") == lake.sql("FROM inferred") == [("{}", "a", 1, {"a": 1})] * 2

    def test_a_batch_replaces_its_period_even_with_no_rows(self, lake):
        batches = {"event_time": "day", "batch_size": "month", "begin": "2025-01-01", "partitioned_by": "month(day)"}
        period = "--event-time-start 2025-01-01 --event-time-end 2025-04-01"
        lake.model("events", OLD, "table", event_time="day")
        lake.model("t", "from {{ ref('events') }} e", "incremental", incremental_strategy="microbatch", **batches)
        lake.dbt(f"run {period}")
        assert lake.sql("SELECT count(*) FROM t") == [(3,)]
        lake.model("events", NEW, "table", event_time="day")
        lake.dbt("run --event-time-start 2025-02-01 --event-time-end 2025-04-01")
        assert lake.sql("FROM t ORDER BY id") == [
            (1, date(2025, 1, 1), "old"),
            (2, date(2025, 1, 20), "old"),
            (4, date(2025, 3, 1), "new"),
        ]

        # Rows outside their batch would be added again by every run.
        lake.model("events", NEW, "table")
        assert "t" in lake.errors(f"run {period}")
        assert lake.sql("SELECT count(*) FROM t") == [(3,)]
