"""Points the fixtures of dbt's test framework at a real server. Each test class gets a project and a schema."""

import gc
from pathlib import Path

import pytest
from dbt.tests.fixtures.project import *  # noqa: F403
from dbt.tests.util import run_dbt
from dbt_common.behavior_flags import BehaviorFlagRendered


def pytest_configure(config):
    # dbt's suites define their fixtures this way, and a subclass overrides them in kind.
    config.addinivalue_line("filterwarnings", "ignore:Class-scoped fixtures defined as instance methods")


@pytest.fixture(scope="class")
def dbt_profile_target(shared_server):
    return {"type": "flightlake", "host": shared_server.host, "port": shared_server.port, "threads": 4}


@pytest.fixture(scope="class")
def logs_dir(tmp_path_factory):
    """The framework's own would write into the repository."""
    with pytest.MonkeyPatch.context() as patch:
        directory = str(tmp_path_factory.mktemp("logs"))
        patch.setenv("DBT_LOG_PATH", directory)
        yield directory


@pytest.fixture(scope="class", autouse=True)
def less_overhead(request):
    """Spares dbt work that has no bearing on an adapter, and that would take much of the tests' time.

    A class that reads manifest.json or run_results.json sets reads_artifacts.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DBT_LOG_LEVEL_FILE", "none")
        patch.setenv("DBT_WRITE_JSON", str(getattr(request.cls, "reads_artifacts", False)))
        # Each command would search all modules for each frame of the stack, to name one in a warning.
        patch.setattr(BehaviorFlagRendered, "_default_source", staticmethod(lambda: "dbt"))
        gc.freeze()
        yield
        gc.unfreeze()


class Lake:
    """A test's project, and the schema that it builds."""

    def __init__(self, project, server):
        self.root = Path(project.project_root)
        self.schema = project.test_schema
        self.server = server

    def write(self, path, text):
        (self.root / path).write_text(text)

    def model(self, name, sql, materialized, **config):
        settings = ", ".join(f"{key}={value!r}" for key, value in dict(config, materialized=materialized).items())
        self.write(f"models/{name}.sql", "{{ config(" + settings + ") }}\n" + sql)

    def dbt(self, command):
        return run_dbt(command.split())

    def errors(self, command):
        """Runs a command that must fail, and returns the message of each node that did."""
        results = run_dbt(command.split(), expect_pass=False)
        return {result.node.name: result.message for result in results if result.status == "error"}

    def sql(self, sql):
        return self.server.run(f"USE {self.schema}; {sql}")

    def kinds(self):
        return dict(
            self.sql(
                "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = current_schema()"
            )
        )

    def columns(self, table):
        return [(name, kind) for name, kind, *_ in self.sql(f"DESCRIBE {table}")]

    def snapshots(self, table):
        return [
            snapshot for (snapshot,) in self.sql(f'SELECT snapshot_id FROM "{table}$snapshots" ORDER BY committed_at')
        ]


@pytest.fixture
def lake(project, shared_server):
    """The class's project, emptied of what its earlier tests left. Keeping it saves parsing dbt's macros again."""
    lake = Lake(project, shared_server)
    for folder in ("models", "seeds", "snapshots", "tests"):
        for file in (lake.root / folder).iterdir():
            file.unlink()
    shared_server.run(f"DROP SCHEMA {lake.schema} CASCADE; CREATE SCHEMA {lake.schema}")
    return lake
