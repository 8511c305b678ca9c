"""dlt's SQLAlchemy destination."""

import datetime
import decimal

import dlt
import pyarrow as pa
import pytest


@pytest.fixture
def pipeline(shared_server, tmp_path, monkeypatch, request):
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("DLT_PROJECT_DIR", str(tmp_path))
    destination = dlt.destinations.sqlalchemy(f"flightlake://{shared_server.host}:{shared_server.port}/main")
    name = request.node.name.replace("test_", "dlt_")
    pipeline = dlt.pipeline(name, pipelines_dir=str(tmp_path), destination=destination, dataset_name=name)
    assert not pipeline.run_context.runtime_config.dlthub_telemetry
    return pipeline


def test_append(shared_server, pipeline):
    row = {
        "id": 1,
        "seen": datetime.datetime(2025, 1, 2, 3, 4, 5, 6, datetime.UTC),
        "price": decimal.Decimal("1.25"),
        "ratio": 0.1,
        "photo": b"\0\xff",
        "active": True,
        "opens": datetime.time(8, 30),
    }
    pipeline.run([row], table_name="items")
    pipeline.run([{"id": 2, "added_later": "yes"}], table_name="items")
    assert shared_server.run(f"SELECT {', '.join(row)}, added_later FROM dlt_append.items ORDER BY id") == [
        (*row.values(), None),
        (2, None, None, None, None, None, None, "yes"),
    ]
    assert pipeline.dataset()["items"].select("id").order_by("id").fetchall() == [(1,), (2,)]


def test_replace(shared_server, pipeline):
    for ids in ([1, 2], [3]):
        pipeline.run(pa.table({"id": ids}), table_name="items", write_disposition="replace")
    assert shared_server.run("SELECT id FROM dlt_replace.items") == [(3,)]


def test_merge(shared_server, pipeline):
    merge = {"table_name": "items", "write_disposition": "merge", "primary_key": "id"}
    pipeline.run([{"id": 1, "name": "nail", "tags": ["a"]}, {"id": 2, "name": "bolt", "tags": ["b", "c"]}], **merge)
    pipeline.run([{"id": 2, "name": "screw", "tags": ["d"]}, {"id": 3, "name": "glue", "tags": ["e"]}], **merge)
    joined = """SELECT id, name, value FROM dlt_merge.items AS i
        FULL JOIN dlt_merge.items__tags AS t ON t._dlt_parent_id = i._dlt_id ORDER BY id"""
    assert shared_server.run(joined) == [(1, "nail", "a"), (2, "screw", "d"), (3, "glue", "e")]
