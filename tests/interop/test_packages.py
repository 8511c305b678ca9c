"""Each way to install flightlake, outside the checkout. No Docker engine is used: see docs/install.md."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT, TOOLS, follow, output_of
from services import free_port, until_it_works


@pytest.fixture
def clone(tmp_path):
    output_of("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    return tmp_path / "clone"


def do_the_main_job(start, program, folder):
    server = start(program=program)
    follow(folder / "docs/tutorial.md", server)
    printed = output_of(sys.executable, folder / "examples/quickstart.py", server.url, cwd=server.warehouse.parent)
    assert printed == "[(1, 21.0), (2, 25.0), (3, 25.0)]\n"
    server.restart(signal.SIGKILL)
    assert server.run("SELECT count(*) FROM dim") == [(5,)]
    assert server.pyiceberg().load_table("main.dim").scan().to_arrow().num_rows == 5


def test_from_a_clone(start, clone, tmp_path):
    output_of("go", "install", "./cmd/flightlake", cwd=clone, env=os.environ | {"GOBIN": str(tmp_path / "bin")})
    do_the_main_job(start, tmp_path / "bin/flightlake", clone)


def test_from_the_archive(start, clone, tmp_path):
    archive = Path(output_of(clone / "packaging/archive", "v9.8.7", tmp_path).strip())
    shutil.rmtree(clone)
    output_of("sha256sum", "--check", f"{archive}.sha256", cwd=tmp_path)
    output_of("tar", "--extract", "--file", archive, cwd=tmp_path)
    folder = tmp_path / archive.name.removesuffix(".tar.gz")
    assert output_of(folder / "flightlake", "version").startswith("flightlake v9.8.7\nDuckDB ")
    assert "Apache License" in (folder / "LICENSE").read_text()
    assert (folder / "licenses/github.com/apache/iceberg-go/NOTICE").exists()
    # The clients of Glue and Hive have hundreds of calls. Those that are never made would add 13 MB.
    program = (folder / "flightlake").read_bytes()
    for client in [b"glue.(*Client)", b"hive_metastore.(*ThriftHiveMetastoreClient)"]:
        linked = {call for call in [b"CreateTable", b"GetPartitions"] if b"%s.%s\0" % (client, call) in program}
        assert linked == {b"CreateTable"}
    do_the_main_job(start, folder / "flightlake", folder)


def build_image(context, folder):
    """Carries out a Dockerfile with the host for its first stage. Returns the last stage's files and its settings."""
    first, last = re.split(r"^FROM .*\n", (context / "Dockerfile").read_text(), flags=re.MULTILINE)[1:]
    for command in re.findall(r"^RUN (.*)", first, re.MULTILINE):
        output_of(
            "sh", "-c", command.replace("/out/", f"{folder}/out/"), cwd=context, env=os.environ | {"VERSION": "v1"}
        )
    root, settings = folder / "root", dict(re.findall(r"^([A-Z]+) (.*)", last, re.MULTILINE))

    def add(source, target):
        Path(f"{root}{target}").parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if Path(source).is_dir() else shutil.copy)(source, f"{root}{target}")

    for source, target in re.findall(r"^COPY .* (\S+) (\S+)$", last, re.MULTILINE):
        add(source.replace("/out/", f"{folder}/out/"), target + Path(source).name * target.endswith("/"))
    for library in re.findall(r"(/\S+) \(", output_of("ldd", root / "usr/local/bin/flightlake")):
        assert re.match(r"ld-linux|lib(c|m|dl|pthread|resolv|gcc_s|stdc\+\+)\.so", Path(library).name), (
            "not in the base image"
        )
        add(library, library)
    for name in ["proc", "dev"]:
        (root / name).mkdir()
    root.chmod(0o555)
    return root, settings


def test_the_dockerfile(clone, tmp_path):
    root, settings = build_image(clone, tmp_path)
    user, volume = settings["USER"].split(":")[0], settings["VOLUME"]
    variables = dict(pair.split("=") for pair in settings["ENV"].split())
    assert user != "0" and sorted(re.findall(r"0\.0\.0\.0:(\d+)", settings["ENV"])) == sorted(
        settings["EXPOSE"].split()
    )
    variables |= {name: f"127.0.0.1:{free_port()}" for name, value in variables.items() if value.startswith("0.0.0.0")}

    def inside(*command):
        mounts = [f"mount --rbind /{name} {root}/{name}" for name in ["proc", "dev"]]
        enter = ["exec", "env", "-i", "PATH=/usr/local/bin", *map("=".join, variables.items()), shutil.which("unshare")]
        enter += [
            f"--map-user={user}",
            f"--map-group={user}",
            f"--root={root}",
            f"--wd={settings['WORKDIR']}",
            *command,
        ]
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", " && ".join([*mounts, shlex.join(enter)])]

    health = inside(*json.loads(settings["HEALTHCHECK"].split("CMD")[1]))
    sql = ["flightlake", "sql", "--url", f"grpc://{variables['FLIGHTLAKE_LISTEN']}", "--format", "csv", "-c"]
    for expected in ["1", "2"]:
        assert subprocess.run(health, capture_output=True).returncode == 1
        with subprocess.Popen(inside(*json.loads(settings["ENTRYPOINT"]), *json.loads(settings["CMD"]))) as server:
            try:
                until_it_works(lambda: output_of(*health), server)
                script = "SET TimeZone = 'Asia/Tokyo'; CREATE TABLE IF NOT EXISTS t (at TIMESTAMPTZ); INSERT INTO t VALUES (now())"
                assert output_of(*inside(*sql, f"{script}; SELECT count(*) FROM t")).split()[-1] == expected
                loaded = output_of(*inside("flightlake", "load", *sql[2:4], "piped"), input="n\n1\n")
                assert loaded.startswith("Loaded 1 row")
            finally:
                server.terminate()
        assert server.returncode == 0
    assert Path(f"{root}{volume}/warehouse/catalog.db").exists()


def test_the_compose_file(seaweed, postgres, tmp_path):
    compose = [TOOLS / "servers/bin/docker-compose", "--file", ROOT / "examples/compose/compose.yaml", "config"]
    password = {"LAKE_PASSWORD": seaweed["s3.secret-access-key"]}
    services = json.loads(output_of(*compose, "--format", "json", env=os.environ | password))["services"]
    assert Path(services["flightlake"]["build"]["context"], "Dockerfile").exists()
    output_of(TOOLS / "servers/bin/createdb", "--maintenance-db", f"postgres://lake@{postgres}/postgres", "lake")
    variables = {
        name: value.replace("http://s3:8333", seaweed["s3.endpoint"]).replace("postgres:5432", postgres)
        for name, value in services["flightlake"]["environment"].items()
    }
    variables |= {
        "AWS_ACCESS_KEY_ID": seaweed["s3.access-key-id"],
        "HOME": str(tmp_path),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    script = 'CREATE TABLE t AS SELECT 42 AS n; FROM t; SELECT file_path FROM "t$files"'
    printed = output_of(TOOLS / "flightlake", "sql", "--format", "csv", "-c", script, env=variables, cwd=tmp_path)
    assert "n\n42\nfile_path\ns3://lake/warehouse/main/t-" in printed
    assert (
        output_of(
            TOOLS / "servers/bin/psql",
            f"postgres://lake@{postgres}/lake",
            "-Atc",
            "SELECT table_name FROM iceberg_tables",
        )
        == "t\n"
    )
