"""Logins and TLS, through flightlake.connect and through a SQLAlchemy URL."""

import json
import ssl
import subprocess
import urllib.parse
import urllib.request

import pytest
import sqlalchemy as sa
from adbc_driver_flightsql import dbapi
from serving import Server

import flightlake

PASSWORD = "p@ss/word: 100%"


def first_row(connection, sql):
    with connection, connection.cursor() as cursor:
        return cursor.execute(sql).fetchone()


def user_by_url(**parts):
    engine = sa.create_engine(sa.URL.create("flightlake", **parts).render_as_string(hide_password=False))
    try:
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT current_user").scalar()
    finally:
        engine.dispose()


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A server with TLS and the user ada."""
    directory = tmp_path_factory.mktemp("secured")
    key, certificate = directory / "key.pem", directory / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=lake -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with Server(
        directory, "--tls-key", key, "--tls-cert", certificate, "--user", "ada", "--password", PASSWORD
    ) as server:
        server.certificate = str(certificate)
        yield server


def test_the_connection_is_the_drivers_own(shared_server):
    shared_server.run('CREATE SCHEMA "my schema"')
    connection = flightlake.connect(port=shared_server.port, schema="my schema")
    assert type(connection) is dbapi.Connection
    assert first_row(connection, "SELECT current_schema()") == ("my schema",)
    with pytest.raises(dbapi.Error, match="nowhere"):
        shared_server.connect(schema="nowhere")


def test_a_password(secured):
    login = {"username": "ada", "password": PASSWORD}
    assert first_row(secured.connect(tls_ca=secured.certificate, **login), "SELECT current_user") == ("ada",)
    assert user_by_url(host=secured.host, port=secured.port, query={"tls_ca": secured.certificate}, **login) == "ada"
    with pytest.raises(dbapi.Error, match="UNAUTHENTICATED"):
        secured.connect(tls_ca=secured.certificate, username="ada", password="wrong")


def test_an_unknown_certificate_is_refused(secured):
    with pytest.raises(sa.exc.OperationalError, match="unknown authority"):
        user_by_url(host=secured.host, port=secured.port, username="ada", password=PASSWORD, query={"tls": "true"})


def test_a_token(secured):
    form = {"grant_type": "client_credentials", "client_id": "ada", "client_secret": PASSWORD}
    trust = ssl.create_default_context(cafile=secured.certificate)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))
    with opener.open(f"{secured.http}/v1/oauth/tokens", urllib.parse.urlencode(form).encode()) as answer:
        login = {"token": json.load(answer)["access_token"], "tls_ca": secured.certificate}
    assert first_row(secured.connect(**login), "SELECT current_user") == ("ada",)
    assert user_by_url(host=secured.host, port=secured.port, query=login) == "ada"


def test_bad_options():
    with pytest.raises(ValueError, match="either a token"):
        flightlake.connect(token="t", username="ada")
    with pytest.raises(ValueError, match="needs a username"):
        flightlake.connect(password="secret")
    with pytest.raises(sa.exc.ArgumentError, match="unknown option sslmode"):
        sa.create_engine("flightlake://127.0.0.1?sslmode=require")
