"""Turns a host, a port and a login into the options of ADBC's Flight SQL driver."""

import os
from collections.abc import Mapping
from pathlib import Path

from adbc_driver_flightsql import DatabaseOptions, dbapi

DEFAULT_PORT = 32010

# The largest message that the server accepts. The driver's own default is 16 MiB, which a single row can exceed.
MAX_MESSAGE_BYTES = 256 << 20


def connect(
    host: str = "127.0.0.1",
    port: int = DEFAULT_PORT,
    *,
    username: str | None = None,
    password: str | None = None,
    token: str | None = None,
    tls: bool = False,
    tls_ca: str | os.PathLike[str] | None = None,
    schema: str | None = None,
    autocommit: bool = False,
    db_kwargs: Mapping[str, str] | None = None,
) -> dbapi.Connection:
    """Opens a session, and returns ADBC's own DB-API connection to it.

    Log in with `username` and `password`, or with a bearer `token` such as a JWT. `tls_ca` is a PEM file of
    authorities to trust in place of the system's, and implies `tls`. `schema` becomes the current schema, and must
    exist. `db_kwargs` holds any other options of the driver.
    """
    if token is not None and (username is not None or password is not None):
        raise ValueError("give either a token, or a username and a password")
    if password is not None and username is None:
        raise ValueError("a password needs a username")

    options = {DatabaseOptions.WITH_MAX_MSG_SIZE.value: str(MAX_MESSAGE_BYTES)}
    if username is not None:
        options |= {"username": username, "password": password or ""}
    if token is not None:
        options[DatabaseOptions.AUTHORIZATION_HEADER.value] = f"Bearer {token}"
        # A token does not name a session, so without cookies the server would refuse to keep a BEGIN open.
        options[DatabaseOptions.WITH_COOKIE_MIDDLEWARE.value] = "true"
    if tls_ca is not None:
        options[DatabaseOptions.TLS_ROOT_CERTS.value] = Path(tls_ca).read_text()
    options |= db_kwargs or {}

    scheme = "grpc+tls" if tls or tls_ca is not None else "grpc"
    if ":" in host and not host.startswith("["):
        host = f"[{host}]"
    connection = dbapi.connect(f"{scheme}://{host}:{port}", db_kwargs=options, autocommit=autocommit)
    if schema is not None:
        try:
            connection.adbc_current_db_schema = schema
        except BaseException:
            connection.close()
            raise
    return connection
