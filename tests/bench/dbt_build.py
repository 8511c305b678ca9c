"""Times `dbt build` on flightlake, and with dbt-duckdb on DuckLake: dbt_build.py BINARY [--rounds N] [--orders N ...].

Run it with the Python that python/install sets up. Both sides build the same project from the same rows with four
threads, each time in a new process. They take turns to go first, and must end with the same tables.
A round loads the sources, builds into an empty schema, changes 1% of the orders, and builds again.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import duckdb_extension_ducklake
from adbc_driver_flightsql import dbapi

from engine import OFFLINE

PACKAGE = Path(__file__).resolve().parents[2] / "python/src"
EXTENSION = str(next(Path(duckdb_extension_ducklake.__path__[0]).rglob("*.duckdb_extension")))
LOAD = """
    DROP SCHEMA IF EXISTS raw CASCADE; CREATE SCHEMA raw;
    CREATE TABLE raw.customers AS SELECT range AS id, 'Customer ' || range AS name, (range % 25)::INT AS region
      FROM range({orders} // 10);
    CREATE TABLE raw.orders AS SELECT range AS id, range * 7919 % ({orders} // 10) AS customer, 0 AS version,
      DATE '2024-01-01' + (range * 365 // {orders})::INT AS day, ['open', 'paid', 'sent'][range % 3 + 1] AS status
      FROM range({orders});
    CREATE TABLE raw.items AS SELECT range AS id, range // 4 AS "order", (range * 104729 % 1000)::INT AS product,
      (range % 7 + 1)::INT AS quantity FROM range(4 * {orders})"""
CHANGE = """
    UPDATE raw.orders SET status = 'returned', version = 1 WHERE id >= {orders} * 0.99;
    UPDATE raw.customers SET region = (region + 1) % 25 WHERE id % 100 = 0"""
NEWER = "{% if is_incremental() %} where version > (select max(version) from {{ this }}) {% endif %}"

# Each model's config and query, in which @name stands for a ref.
MODELS = {
    "customers": ("'view'", "select * from raw.customers"),
    "orders": ("'view'", "select * from raw.orders"),
    "items": ("'view'", 'select id, "order" as order_id, product, quantity from raw.items'),
    "lines": ("'table'", "select i.*, quantity * cents::bigint as cents from @items i join @products p on p.id = product"),
    "totals": ("'table'", "select order_id as id, sum(cents)::bigint as cents from @lines group by all"),
    "facts": ("'table'", "select * from @orders join @totals using (id)"),
    "by_day": ("'table'", "select day as id, sum(cents)::bigint as cents from @facts group by all"),
    "by_customer": ("'table'", "select customer as id, count(*) as n, max(day) as latest from @facts group by all"),
    "by_product": ("'table'", "select product as id, sum(cents)::bigint as cents from @lines group by all"),
    "by_region": (
        "'table'",
        "select r.name as id, sum(n)::bigint as n from @by_customer join @customers c using (id)"
        " join @regions r on r.id = c.region group by all",
    ),
    "best_days": ("'view'", "select * from @by_day order by cents desc, id limit 10"),
    "appended": ("'incremental'", f"select id + version * 1e12::bigint as id, version, status from @orders {NEWER}"),
    "merged": ("'incremental', incremental_strategy='merge', unique_key='id'", f"select * from @facts {NEWER}"),
    "replaced": ("'incremental', incremental_strategy='delete+insert', unique_key='id'", f"select * from @facts {NEWER}"),
}  # fmt: skip


def project_files() -> dict[str, str]:
    """Two seeds, 14 models, a snapshot and 28 tests."""
    tested = [{"name": name, "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}]} for name in MODELS]
    history = {"unique_key": "id", "strategy": "check", "check_cols": ["region"]}
    files = {
        "dbt_project.yml": "{name: bench, profile: bench, flags: {send_anonymous_usage_stats: false}}",
        "seeds/regions.csv": "id,name\n" + "".join(f"{n},Region {n}\n" for n in range(25)),
        "seeds/products.csv": "id,cents\n" + "".join(f"{n},{100 + n * 37 % 900}\n" for n in range(1000)),
        "models/schema.yml": json.dumps({"models": tested}),
        "snapshots/moves.yml": json.dumps(
            {"snapshots": [{"name": "moves", "relation": "ref('customers')", "config": history}]}
        ),
    }
    for name, (config, query) in MODELS.items():
        files[f"models/{name}.sql"] = (
            "{{ config(materialized=" + config + ") }}\n" + re.sub(r"@(\w+)", r"{{ ref('\1') }}", query)
        )
    return files


class BuildError(Exception):
    def __init__(self, side: "Side") -> None:
        super().__init__(f"dbt failed on {type(side).__name__}")
        self.side = side


class Side:
    """A copy of the project, and the lake that it builds in."""

    def __init__(self, directory: Path, profile: dict[str, Any]) -> None:
        self.directory = directory
        target = profile | {"schema": "built", "threads": 4}
        files = project_files() | {"profiles.yml": json.dumps({"bench": {"target": "t", "outputs": {"t": target}}})}
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)
        self.dbt("parse")  # Later runs read the parsed project, as they do in daily use.

    def sql(self, script: str) -> list[Any]:
        raise NotImplementedError

    def dbt(self, command: str) -> float:
        """Runs a command, and returns its seconds."""
        program = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", command, "--quiet"]
        settings = {"DO_NOT_TRACK": "1", "PYTHONPATH": str(PACKAGE), "DBT_PROFILES_DIR": str(self.directory)}
        start = time.perf_counter()
        if subprocess.run(program, cwd=self.directory, env=os.environ | settings).returncode:
            raise BuildError(self)
        return time.perf_counter() - start

    def reset(self, orders: int) -> None:
        self.sql("DROP SCHEMA IF EXISTS built CASCADE;" + LOAD.format(orders=orders))

    def digest(self) -> list[Any]:
        """Sums a hash of each row's text, which unlike hash() is the same in every version of DuckDB."""
        tables = [f"built.{name}" for name in MODELS] + ["(SELECT id, region, dbt_valid_to IS NULL FROM built.moves)"]
        row = "concat_ws('|', *COLUMNS(*))"
        return [self.sql(f"SELECT count(*), sum(md5_number_lower({row}))::VARCHAR FROM {table}") for table in tables]


class Flightlake(Side):
    def __init__(self, directory: Path, url: str) -> None:
        self.url = url
        super().__init__(directory, {"type": "flightlake", "port": int(url.rsplit(":", 1)[1])})

    def sql(self, script: str) -> list[Any]:
        with dbapi.connect(self.url, autocommit=True) as connection, connection.cursor() as cursor:
            return list(cursor.execute(script).fetchall())


class DuckLake(Side):
    """Its catalog is a DuckDB file, and it compresses as flightlake does."""

    def __init__(self, directory: Path) -> None:
        self.path = f"ducklake:{directory}/catalog.ducklake"
        directory.mkdir()
        self.sql(
            "CALL lake.set_option('parquet_compression', 'zstd'); CALL lake.set_option('parquet_compression_level', 1)"
        )
        # dbt-duckdb installs the extensions that it is given. This one is a local file, and goes into the directory.
        options = OFFLINE | {"extension_directory": str(directory / "extensions")}
        with duckdb.connect(config=options) as database:
            database.install_extension(EXTENSION)
        attach = [{"path": self.path, "alias": "lake"}]
        profile = {
            "type": "duckdb",
            "database": "lake",
            "config_options": options,
            "extensions": ["ducklake"],
            "attach": attach,
        }
        super().__init__(directory, profile)

    def sql(self, script: str) -> list[Any]:
        with duckdb.connect(config=OFFLINE) as database:
            database.load_extension(EXTENSION)
            return list(database.execute(f"ATTACH '{self.path}' AS lake; USE lake; {script}").fetchall())


@contextmanager
def serve(binary: str, directory: Path) -> Iterator[str]:
    """Runs a server, and gives its URL."""
    flags = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "error"]
    command = [binary, "serve", "--warehouse", str(directory / "warehouse"), *flags]
    settings = os.environ | {"XDG_DATA_HOME": str(directory / "data")}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield re.findall(r"grpc://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def play_round(sides: list[Side], orders: int) -> list[dict[Side, float]]:
    """Returns each side's seconds for the first build, and for the second."""
    for side in sides:
        side.reset(orders)
    first = {side: side.dbt("build") for side in sides}
    for side in sides:
        side.sql(CHANGE.format(orders=orders))
    return [first, {side: side.dbt("build") for side in sides}]


def compare(ours: Side, theirs: Side, orders: int, rounds: int) -> None:
    times: dict[str, list[tuple[float, float]]] = {"first build": [], "second build": []}
    played = repeated = 0
    while played < rounds:
        try:
            builds = play_round([theirs, ours] if played % 2 else [ours, theirs], orders)
        except BuildError as error:
            # DuckLake now and then fails to commit when threads build at once. flightlake gets no second try.
            if error.side is ours or repeated == 2 * rounds:
                raise
            repeated += 1
            print("DuckLake's build failed, so the round is played again.", flush=True)
            continue
        played += 1
        for pairs, seconds in zip(times.values(), builds, strict=True):
            pairs.append((seconds[ours], seconds[theirs]))
    if ours.digest() != theirs.digest():
        sys.exit(f"The tables differ:\n{ours.digest()}\n{theirs.digest()}")
    for build, pairs in times.items():
        ratios = [mine / other for mine, other in pairs]
        mine, other = (statistics.median(column) for column in zip(*pairs, strict=True))
        print(
            f"{orders:,} orders, {build}: flightlake {mine:.2f} s, DuckLake {other:.2f} s,"
            f" ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--orders", type=int, nargs="+", default=[10_000, 1_000_000])
    arguments = parser.parse_args()
    print(f"Load average before: {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as name, serve(arguments.binary, directory := Path(name)) as url:
        ours, theirs = Flightlake(directory / "flightlake", url), DuckLake(directory / "ducklake")
        for orders in arguments.orders:
            compare(ours, theirs, orders, arguments.rounds)


if __name__ == "__main__":
    main()
