"""Fixtures for all tests of the package."""

import os

import pytest
from serving import Server

# Neither dbt nor dlt may report its use.
os.environ |= {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "RUNTIME__DLTHUB_TELEMETRY": "false"}

# That directory is a run of its own: see ../test.
collect_ignore = ["sqlalchemy_suite"]


@pytest.fixture
def server(tmp_path):
    """A server with an empty warehouse."""
    with Server(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """One server for all tests that keep to a schema of their own."""
    with Server(tmp_path_factory.mktemp("shared")) as started:
        yield started
