"""Each catalog that needs another program: the contract in tests/catalogs_test.go, and turns with PyIceberg."""

import http.client
import http.server
import json
import os
import threading

import pyarrow as pa
import pytest
from conftest import TOOLS, Server, output_of, property_flags
from pyiceberg.catalog import load_catalog
from services import Relay

ONE_AT_A_TIME = ["two tables", "mixed changes"]


def hold_to_contract(**lake):
    environment = os.environ | {"FLIGHTLAKE_TEST_CATALOG": json.dumps(lake | {"Name": "given"}, default=str)}
    assert "PASS: TestCatalogs/given" in output_of(
        TOOLS / "tests.test", "-test.v", "-test.run", "TestCatalogs", env=environment
    )


def take_turns(server, theirs):
    server.run(
        "CREATE SCHEMA shared; CREATE TABLE shared.ours PARTITIONED BY (bucket(2, id)) AS SELECT 1::BIGINT AS id"
    )
    rows = pa.table({"id": [2]})
    theirs.load_table("shared.ours").append(rows)
    theirs.create_table("shared.theirs", rows.schema).append(rows)
    server.run("INSERT INTO shared.theirs SELECT sum(id) FROM shared.ours")
    assert sorted(theirs.load_table("shared.theirs").scan().to_arrow()["id"].to_pylist()) == [2, 3]
    assert sorted(theirs.list_tables("shared")) == [("shared", "ours"), ("shared", "theirs")]


def test_postgres(start, postgres, seaweed):
    uri, warehouse = "postgres://lake@{}/postgres?sslmode=disable", "s3://lake/postgres"
    hold_to_contract(
        Warehouse=warehouse,
        Catalog=uri.format("ADDRESS"),
        Server=postgres,
        Properties=seaweed,
        CommitMarks=["commit\0"],
    )
    server = start("--catalog", uri.format(postgres), *property_flags(seaweed), warehouse=warehouse)
    take_turns(
        server,
        load_catalog("lake", uri=f"postgresql+psycopg2://lake@{postgres}/postgres", warehouse=warehouse, **seaweed),
    )


def test_glue(start, moto, minio):
    glue, warehouse = {"glue.endpoint": "http://ADDRESS", "glue.region": "us-east-1"} | minio, "s3://lake/glue"
    hold_to_contract(
        Warehouse=warehouse,
        Catalog="glue:",
        Server=moto,
        Properties=glue,
        CommitMarks=["UpdateTable"],
        Lacks=["views", *ONE_AT_A_TIME],
    )
    glue["glue.endpoint"] = f"http://{moto}"
    take_turns(
        start("--catalog", "glue:", *property_flags(glue), warehouse=warehouse),
        load_catalog("lake", type="glue", warehouse=warehouse, **glue),
    )


def test_hive(start, metastore, tmp_path):
    hold_to_contract(
        Warehouse=tmp_path / "contract",
        Catalog="thrift://ADDRESS",
        Server=metastore,
        CommitMarks=["alter_table"],
        Lacks=ONE_AT_A_TIME,
    )
    theirs = load_catalog("lake", uri=f"thrift://{metastore}", **{"hive.hive2-compatible": "true"})
    take_turns(start("--catalog", f"thrift://{metastore}"), theirs)


def test_the_reference_rest_server(start, reference_rest):
    address, warehouse = reference_rest
    own_files = {"Warehouse": warehouse, "Server": address, "CommitMarks": ["POST ", "/tables/t "]}
    hold_to_contract(Catalog="http://ADDRESS", Lacks=["mixed changes"], **own_files)
    take_turns(
        start("--catalog", f"http://{address}", "--allow-path", warehouse),
        load_catalog("lake", uri=f"http://{address}"),
    )


class WithoutStaging(Relay):
    """Passes requests on to a REST catalog, but refuses to stage a table, as S3 Tables does."""

    def answer(self, body):
        if json.loads(body or "{}").get("stage-create"):
            return 400, b'{"error": {"message": "Stage-create is currently not supported."}}'
        return super().answer(body)


def test_the_reference_rest_server_without_staging(reference_rest, tmp_path):
    address, warehouse = reference_rest
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), WithoutStaging) as gate:
        gate.catalog = address
        threading.Thread(target=gate.serve_forever, daemon=True).start()
        server = Server(tmp_path, "--catalog", f"http://127.0.0.1:{gate.server_port}", "--allow-path", warehouse)
        try:
            server.run("CREATE SCHEMA unstaged")
            server.run("CREATE TABLE unstaged.t PARTITIONED BY (id) AS SELECT {a: [7], b: 'x'} AS s, 1 AS id")
            with pytest.raises(Exception, match="on purpose"):
                server.run("CREATE TABLE unstaged.failed AS SELECT error('on purpose')::INT AS id")
        finally:
            server.stop()  # While it can still free the lease.
            gate.shutdown()
    theirs = load_catalog("lake", uri=f"http://{address}")
    assert theirs.list_tables("unstaged") == [("unstaged", "t")]
    assert theirs.load_table("unstaged.t").scan().to_arrow().to_pylist() == [{"s": {"a": [7], "b": "x"}, "id": 1}]


@pytest.mark.parametrize(("each_store", "altered"), [("seaweed", "\\"), ("minio", "")], indirect=["each_store"])
def test_hadoop_on_s3(each_store, altered):
    """SeaweedFS turns a backslash in a key into a slash."""
    properties = each_store | {"s3.endpoint": "http://ADDRESS"}
    store = {"Server": each_store["s3.endpoint"].removeprefix("http://"), "CommitMarks": ["PUT ", ".metadata.json"]}
    hold_to_contract(
        Warehouse="s3://lake/hadoop",
        Catalog="hadoop:",
        Properties=properties,
        Lacks=["views", "rename", "register", *ONE_AT_A_TIME],
        AlteredByStore=altered,
        **store,
    )


@pytest.mark.parametrize(("login", "each_store"), [("oauth", "seaweed"), ("basic", "minio")], indirect=["each_store"])
def test_pyiceberg_through_our_rest_catalog(start, each_store, login):
    server = start("--password", "pass word", *property_flags(each_store), warehouse=f"s3://lake/served-{login}")
    server.login = {"username": "admin", "password": "pass word"}
    keys = {key: value for key, value in each_store.items() if "key" in key}  # The server tells the endpoint.
    logins = {"oauth": {"credential": "admin:pass word"}, "basic": {"auth": {"type": "basic", "basic": server.login}}}
    with pytest.raises(Exception, match="password"):
        load_catalog("lake", uri=server.http, credential="admin:wrong")
    theirs = load_catalog("lake", uri=server.http, **keys, **logins[login])
    take_turns(server, theirs)

    with theirs.create_table_transaction("shared.staged", pa.schema({"id": pa.int64()})) as staged:
        staged.append(pa.table({"id": [1, 2]}))
    table = theirs.rename_table("shared.staged", "main.moved")
    with table.update_schema() as update:
        update.rename_column("id", "key")
    table.delete("key = 1")
    assert server.run("SELECT key FROM moved") == [(2,)]
    theirs.drop_table("main.moved")
    theirs.register_table("shared.again", table.metadata_location)
    assert server.run("FROM shared.again") == [(2,)]
    theirs.purge_table("shared.again")
    assert not table.io.new_input(table.metadata_location).exists()

    client = start("--catalog", server.http, *property_flags(keys | {"credential": "admin:pass word"}))
    assert client.run("INSERT INTO shared.ours VALUES (7); SELECT sum(id) FROM shared.ours") == [(10,)]
