"""Logins, TLS and shutdown, from real clients to the real binary."""

import json
import signal
import ssl
import urllib.error
import urllib.request

import pytest
from adbc_driver_flightsql import DatabaseOptions
from adbc_driver_manager import Error
from conftest import TOOLS, java, output_of


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    for name in ["ca", "server", "job"]:
        signer = [] if name == "ca" else ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
        names = "keyUsage=keyCertSign" if name == "ca" else "subjectAltName=IP:127.0.0.1"
        request = (
            f"req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name} -addext {names}"
        )
        output_of("openssl", *request.split(), *signer, cwd=folder)
    return folder


def test_mutual_tls_with_passwords_and_certificate_names(start, certificates):
    ca, cert, key = (certificates / name for name in ["ca.pem", "job.pem", "job.key"])
    hashed = output_of(TOOLS / "flightlake", "passwd", input="pass word\n").strip()
    users = json.dumps([{"name": "ada", "role": "reader", "hash": hashed}, {"name": "job", "role": "writer"}])
    server = start(
        "--users",
        users,
        "--tls-cert",
        certificates / "server.pem",
        "--tls-key",
        certificates / "server.key",
        "--tls-client-ca",
        ca,
    )

    trust = {DatabaseOptions.TLS_ROOT_CERTS.value: ca.read_text()}
    mutual = trust | {
        DatabaseOptions.MTLS_CERT_CHAIN.value: cert.read_text(),
        DatabaseOptions.MTLS_PRIVATE_KEY.value: key.read_text(),
    }
    ada = {"username": "ada", "password": "pass word"}
    with server.connect(db_kwargs=mutual).cursor() as cursor:
        cursor.execute("CREATE TABLE t AS SELECT current_user AS name")
    with server.connect(db_kwargs=mutual | ada).cursor() as cursor:
        assert cursor.execute("SELECT name, current_user FROM t").fetchall() == [("job", "ada")]
        with pytest.raises(Error, match="takes the role writer"):
            cursor.execute("DELETE FROM t")
    with pytest.raises(Error):
        server.connect(db_kwargs=trust | ada)

    url = f"jdbc:arrow-flight-sql://{server.address}/?tlsRootCerts={ca}&clientCertificate={cert}&clientKey={key}"
    assert java("tests/interop/JdbcChecks.java", url, "whoAmI") == "[job]\n"
    assert java("tests/interop/JdbcChecks.java", url + "&user=ada&password=pass%20word", "whoAmI") == "[ada]\n"
    shell = [
        TOOLS / "flightlake",
        "sql",
        "--url",
        server.url,
        "--tls-ca",
        ca,
        "--client-cert",
        cert,
        "--client-key",
        key,
    ]
    assert output_of(*shell, "--format", "csv", "-c", "SELECT current_user AS u") == "u\njob\n"

    context = ssl.create_default_context(cafile=ca)

    def get(path):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
        )
        return opener.open(server.http + path).read().decode()

    assert get("/readyz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="403"):
        get("/metrics")
    context.load_cert_chain(cert, key)
    assert "flightlake_commit_seconds" in get("/metrics")


def test_sigterm_lets_a_transaction_commit(server):
    connection = server.connect(autocommit=False)
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE t AS SELECT 1")
    server.process.send_signal(signal.SIGTERM)
    with pytest.raises(Error, match="shutting down"):
        while True:
            server.run("SELECT 1")
    connection.commit()
    connection.close()
    assert server.process.wait(timeout=60) == 0
    server.start()
    assert server.run("FROM t") == [(1,)]


def test_a_connection_does_not_lose_its_schema_silently(start):
    server = start("--idle-timeout", "300ms")
    with server.connect().cursor() as cursor:
        cursor.execute("CREATE SCHEMA s; USE s")
        while server.run("SELECT count(*) FROM sys.sessions") != [(1,)]:
            pass
        with pytest.raises(Error, match="connect again"):
            cursor.execute("CREATE TABLE t (a INT)")
