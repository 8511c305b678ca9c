"""Tables, views, seeds, tests and docs: what dbt's own suites do not know of flightlake."""

import itertools
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal

KINDS = {"table": "BASE TABLE", "view": "VIEW", "materialized_view": "MATERIALIZED VIEW", "incremental": "BASE TABLE"}
FAILS = "select error('on purpose')::int as n"


class TestModels:
    def test_a_rebuild_keeps_history_and_takes_the_layout(self, lake):
        lake.model("Sales", "select 1 as n", "table")
        lake.dbt("run")
        (first,) = lake.snapshots("sales")
        properties = {"write.parquet.compression-codec": "snappy", "it's": "o'clock", "flag": True, "size": 5}
        layout = {"partitioned_by": ["month(day)", "n"], "sorted_by": "n desc", "table_properties": properties}
        (lake.root / "models/Sales.sql").unlink()
        lake.model("sales", "select 2 as n, date '2025-01-01' as day -- The last line is a comment.", "table", **layout)
        lake.dbt("run")
        assert lake.sql("FROM sales") == [(2, date(2025, 1, 1))]
        assert lake.sql(f"FROM sales AT (VERSION => {first})") == [(1,)]
        [(definition,)] = lake.sql("SHOW CREATE TABLE sales")
        assert 'PARTITIONED BY (month("day"), "n")\nSORTED BY ("n" DESC' in definition
        stored = dict(lake.sql('FROM "sales$properties"'))
        assert [stored[name] for name in properties] == ["snappy", "o'clock", "true", "5"]

    def test_a_model_changes_between_any_two_types_or_stays_as_it_was(self, lake):
        pairs = {f"{old}_to_{new}": (old, new) for old, new in itertools.permutations(KINDS, 2)}
        del pairs["table_to_incremental"]  # That adds to the table.
        for name, (old, _) in pairs.items():
            lake.model(name, "select 1 as n", old)
        lake.dbt("run")

        for name, (_, new) in pairs.items():
            lake.model(name, "select 2 as n", new, post_hook=FAILS)
        assert ["on purpose" in error for error in lake.errors("run").values()] == [True] * len(pairs)
        assert lake.kinds() == {name: KINDS[old] for name, (old, _) in pairs.items()}
        assert {name: lake.sql(f"FROM {name}") for name in pairs} == dict.fromkeys(pairs, [(1,)])

        for name, (_, new) in pairs.items():
            lake.model(name, "select 2 as n", new)
        lake.dbt("run")
        assert lake.kinds() == {name: KINDS[new] for name, (_, new) in pairs.items()}
        assert {name: lake.sql(f"FROM {name}") for name in pairs} == dict.fromkeys(pairs, [(2,)])

    def test_views_get_the_new_columns_of_their_tables(self, lake):
        lake.model("base", "select 1 as a", "table")
        lake.model("plain", "select * from {{ ref('base') }}", "view")
        lake.model("stored", "select * from {{ ref('plain') }}", "materialized_view")
        lake.dbt("run")
        lake.model("base", "select 'x' as b, 1 as a", "table")
        lake.dbt("run")
        assert lake.sql("FROM plain") == lake.sql("FROM stored") == [("x", 1)]

    def test_only_hooks_outside_the_transaction_outlast_a_failure(self, lake):
        lake.sql("CREATE TABLE audit (step VARCHAR)")

        def hook(step, transaction):
            return {"sql": f"insert into {lake.schema}.audit values ('{step}')", "transaction": transaction}

        for name, sql in {"good": "select 1 as n", "bad": FAILS}.items():
            before = [hook(f"{name} 1", False), hook(f"{name} 2", True)]
            lake.model(
                name, sql, "table", pre_hook=before, post_hook=[hook(f"{name} 3", True), hook(f"{name} 4", False)]
            )
        assert list(lake.errors("run")) == ["bad"]
        assert [step for (step,) in lake.sql("FROM audit ORDER BY 1")] == [
            "bad 1",
            "good 1",
            "good 2",
            "good 3",
            "good 4",
        ]

    def test_bad_configs_are_named(self, lake):
        lake.model("terms", "select 1 as n", "table", partition_by={"field": "n"})
        lake.model("column", "select 1 as n", "table", partitioned_by="nope")
        lake.model("properties", "select 1 as n", "table", table_properties=["a"])
        lake.model("lag", "select 1 as n", "materialized_view", target_lag="soon")
        errors = lake.errors("run")
        assert "partition_by must be a term or a list of terms" in errors["terms"]
        assert '"nope"' in errors["column"]
        assert "table_properties must map names to values" in errors["properties"]
        assert "target_lag" in errors["lag"]
        assert lake.kinds() == {}

    def test_docs_are_stored_and_reach_the_catalog(self, lake):
        about, column = 'It\'s "quoted"; $$ -- and\nhas lines, ø', "The column's text"
        for kind in KINDS:
            lake.model(f"a_{kind}", 'select 1 as "a b", 2 as c', kind, persist_docs={"relation": True, "columns": True})
        columns = [{"name": "a b", "description": column}, {"name": "c"}]
        models = [{"name": f"a_{kind}", "description": about, "columns": columns} for kind in KINDS]
        lake.write("models/schema.yml", json.dumps({"models": models}))
        lake.dbt("run")
        lake.dbt("docs generate")
        nodes = json.loads((lake.root / "target/catalog.json").read_text())["nodes"]
        for kind, name in KINDS.items():
            node = nodes[f"model.test.a_{kind}"]
            assert (node["metadata"]["type"], node["metadata"]["comment"]) == (name, about)
            assert [entry["comment"] for entry in node["columns"].values()] == [column, None]

    def test_a_contract_is_checked_and_its_constraints_hold(self, lake):
        columns = [
            {"name": "id", "data_type": "int", "constraints": [{"type": "primary_key"}]},
            {"name": "price", "data_type": "decimal(9,2)", "constraints": [{"type": "not_null"}]},
        ]
        constraints = [{"type": "check", "name": "positive", "expression": "price > 0"}]
        config = {"contract": {"enforced": True}, "on_schema_change": "fail"}
        faults = {
            "scale": ("select 2 as id, 1::decimal(9,3) as price", "DECIMAL(9,3)"),
            "missing": ("select 2 as id", "missing in definition"),
            "empty": ("select 2 as id, null::decimal(9,2) as price", "NULL"),
            "repeated": ("select 1 as id, 1::decimal(9,2) as price", "key"),
            "negative": ("select 2 as id, -1::decimal(9,2) as price", "CHECK"),
        }
        models = [{"name": name, "config": config, "columns": columns, "constraints": constraints} for name in faults]
        lake.write("models/schema.yml", json.dumps({"models": models}))
        for name in faults:
            lake.model(name, "select 5::decimal(9,2) as price, 1 as id", "incremental")
        lake.dbt("run")
        for name, (sql, _) in faults.items():
            lake.model(name, sql, "incremental")
        errors = lake.errors("run")
        for name, (_, words) in faults.items():
            assert words in errors[name]
            assert lake.sql(f"FROM {name}") == [(1, Decimal(5))]

    def test_a_table_of_failures_keeps_those_of_earlier_runs(self, lake):
        config = "{{ config(store_failures=true, severity='warn', schema=none) }}"
        for failure in (1, 2):
            lake.write("tests/odd.sql", f"{config} select {failure} as n")
            (result,) = lake.dbt("test")
            assert (result.status, result.failures) == ("warn", 1)
        lake.schema = result.node.schema
        assert [lake.sql(f"FROM odd AT (VERSION => {snapshot})") for snapshot in lake.snapshots("odd")] == [
            [(1,)],
            [(2,)],
        ]

    def test_a_header_serves_the_model_and_the_check_of_its_columns(self, lake):
        config = {"sql_header": "create or replace temporary macro twice(n) as 2 * n;", "contract": {"enforced": True}}
        models = [{"name": kind, "columns": [{"name": "n", "data_type": "int"}]} for kind in ("table", "incremental")]
        lake.write("models/schema.yml", json.dumps({"models": models}))
        lake.model("table", "select twice(1) as n", "table", **config)
        lake.model("incremental", "select twice(2) as n", "incremental", on_schema_change="fail", **config)
        lake.dbt("run")
        lake.dbt("run")
        assert lake.sql('FROM "table" UNION ALL FROM incremental ORDER BY n') == [(2,), (4,), (4,)]

    def test_a_query_that_fails_after_its_first_rows_fails_the_model(self, lake):
        late = "select if(range = 3000000, error('on purpose'), 'fine') from range(4000000)"
        lake.model("t", "select 1 as n", "table", post_hook=late)
        assert re.match(r"Database Error.*on purpose", lake.errors("run")["t"], re.DOTALL)
        assert lake.kinds() == {}

    def test_sources_are_dated_by_a_column(self, lake):
        lake.sql("CREATE TABLE loads AS SELECT now() - INTERVAL 2 HOUR AS loaded")
        limits = {"warn_after": {"count": 1, "period": "hour"}, "error_after": {"count": 3, "period": "hour"}}
        table = {"name": "loads", "config": {"loaded_at_field": "loaded", "freshness": limits}}
        lake.write(
            "models/raw.yml", json.dumps({"sources": [{"name": "raw", "schema": lake.schema, "tables": [table]}]})
        )
        assert [result.status for result in lake.dbt("source freshness")] == ["warn"]


class TestSeeds:
    def test_values_keep_their_digits_and_zones(self, lake):
        lake.write(
            "seeds/kinds.csv",
            "small,large,huge,real,flag,day,moment,zoned,words,zip,price,nothing\n"
            '1,3000000000,12345678901234567890123,0.1,true,2025-01-02,2025-01-02 03:04:05,2025-01-02T03:04:05+02:00,"a,\'ø""?",007,1.50,\n'
            ",,,,,,,,,,,\n",
        )
        config = {"column_types": {"zip": "varchar", "price": "decimal(5,2)"}, "partitioned_by": "year(day)"}
        lake.write("seeds/schema.yml", json.dumps({"seeds": [{"name": "kinds", "config": config}]}))
        lake.dbt("seed")
        assert [kind for _, kind in lake.columns("kinds")] == [
            *[
                "INTEGER",
                "BIGINT",
                "DECIMAL(38,0)",
                "DOUBLE",
                "BOOLEAN",
                "DATE",
                "TIMESTAMP",
                "TIMESTAMP WITH TIME ZONE",
            ],
            *["VARCHAR", "VARCHAR", "DECIMAL(5,2)", "INTEGER"],
        ]
        times = date(2025, 1, 2), datetime(2025, 1, 2, 3, 4, 5), datetime(2025, 1, 2, 1, 4, 5, tzinfo=UTC)
        first = (1, 3000000000, 12345678901234567890123, 0.1, True, *times, "a,'ø\"?", "007", Decimal("1.5"), None)
        assert lake.sql("FROM kinds ORDER BY small") == [first, (None,) * 12]
        assert 'PARTITIONED BY (year("day"))' in lake.sql("SHOW CREATE TABLE kinds")[0][0]

    def test_a_seed_of_any_size_is_one_commit_or_none(self, lake):
        lake.write(
            "seeds/schema.yml",
            json.dumps({"seeds": [{"name": "notes", "config": {"column_types": {"id": "int", "note": "text"}}}]}),
        )
        lake.write("seeds/notes.csv", "id,note\n" + "".join(f"{n},{'x' * 20_000}\n" for n in range(1000)))
        lake.dbt("seed")
        lake.write("seeds/notes.csv", "id,note\n1,a\ntwo,b\n")
        assert "two" in lake.errors("seed")["notes"]
        assert lake.sql("SELECT count(*), sum(length(note)) FROM notes") == [(1000, 20_000_000)]
        assert len(lake.snapshots("notes")) == 1

        lake.write("seeds/notes.csv", "id,note,added\n")
        lake.dbt("seed")
        assert lake.sql("SELECT count(added), count(*) FROM notes") == [(0, 0)]


class TestMaterializedViews:
    def build(self, lake, sql="select n, count(*) as c from {{ ref('base') }} group by n", **config):
        lake.model("counts", sql, "materialized_view", **config)

    def state(self, lake):
        return lake.sql(
            "SELECT target_lag, refresh, reason FROM sys.materialized_views WHERE schema_name = current_schema()"
        )[0]

    def test_a_run_refreshes_alters_or_replaces(self, lake):
        lake.model("base", "select 1 as n", "incremental")
        self.build(lake, target_lag="1 hour")
        lake.dbt("run")
        assert self.state(lake) == ("1 hour", "full", "it was created")
        lake.dbt("run")
        assert (self.state(lake), lake.sql("FROM counts")) == (("1 hour", "incremental", None), [(1, 2)])

        self.build(lake, target_lag="2 hours", table_properties={"team": "sales"})
        lake.dbt("run")
        assert (self.state(lake), lake.sql("FROM counts")) == (("2 hours", "incremental", None), [(1, 3)])
        assert ("team", "sales") in lake.sql('FROM "counts$properties"')
        self.build(lake)
        lake.dbt("run")
        assert self.state(lake) == (None, "incremental", None)

        earlier = lake.snapshots("counts")
        self.build(lake, partitioned_by="n")
        lake.dbt("run -s counts")
        assert 'PARTITIONED BY ("n")' in lake.sql("SHOW CREATE MATERIALIZED VIEW counts")[0][0]
        self.build(lake, "select n, -count(*) as c from {{ ref('base') }} group by n", partitioned_by="n")
        lake.dbt("run -s counts")
        assert lake.sql("FROM counts") == [(1, -4)]
        assert lake.snapshots("counts")[: len(earlier)] == earlier

    def test_on_configuration_change_can_hold_a_change_back(self, lake):
        self.build(lake, "select 1 as n", on_configuration_change="fail")
        lake.dbt("run")
        lake.dbt("run")
        self.build(lake, "select 2 as n", on_configuration_change="fail")
        assert "was set to `fail`" in lake.errors("run")["counts"]
        self.build(lake, "select 1 as n", on_configuration_change="continue", target_lag="1 hour")
        assert lake.dbt("run")[0].message.startswith("skip")
        assert (self.state(lake)[0], lake.sql("FROM counts")) == (None, [(1,)])
        self.build(lake, "select 2 as n", on_configuration_change="fail")
        lake.dbt("run --full-refresh")
        assert lake.sql("FROM counts") == [(2,)]
