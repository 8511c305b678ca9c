"""Runs SQLAlchemy's dialect suite against a server of its own."""

import os
import tempfile
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from serving import Server
from sqlalchemy import Identity, UniqueConstraint
from sqlalchemy.ext.compiler import compiles

pytest.register_assert_rewrite("sqlalchemy.testing.assertions")

from requirements import EXCLUDED  # noqa: E402
from sqlalchemy.testing import provision  # noqa: E402
from sqlalchemy.testing.plugin import pytestplugin  # noqa: E402
from sqlalchemy.testing.plugin.pytestplugin import *  # noqa: E402, F403


def pytest_sessionstart(session):
    stack = ExitStack()
    session.config.add_cleanup(stack.close)
    server = stack.enter_context(Server(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
    # The driver, which is in Go and not yet loaded, collects garbage whenever a cursor closes. One thread does it faster.
    os.environ["GOMAXPROCS"] = "1"
    server.run("CREATE SCHEMA test_schema; CREATE SCHEMA test_schema_2")
    session.config.option.dburi = [f"flightlake://{server.host}:{server.port}"]
    pytestplugin.pytest_sessionstart(session)


def pytest_collection_modifyitems(session, config, items):
    pytestplugin.pytest_collection_modifyitems(session, config, items)
    for reason, patterns in EXCLUDED.items():
        for item in items:
            if any(fnmatchcase(item.name, pattern) for pattern in patterns.split()):
                item.add_marker(pytest.mark.skip(reason))


@provision.temp_table_keyword_args.for_db("flightlake")
def temporary_table(config, engine):
    return {"prefixes": ["TEMPORARY"]}


@provision.set_default_schema_on_connection.for_db("flightlake")
def use_schema(config, connection, schema):
    connection.adbc_current_db_schema = schema


@compiles(UniqueConstraint, "flightlake")
def leave_out_unique(constraint, compiler, **options):
    """The server refuses UNIQUE, which the suite puts on the tables of its reflection tests whatever the dialect has."""
    return None


@compiles(Identity, "flightlake")
def leave_out_bounds(identity, compiler, **options):
    """Likewise for the bounds, cycle and cache of an identity."""
    plain = Identity(always=identity.always, start=identity.start, increment=identity.increment)
    return compiler.visit_identity_column(plain, **options)
