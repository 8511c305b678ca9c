"""Starts the real binary on loopback."""

import os
import re
import subprocess
from pathlib import Path

import flightlake

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("FLIGHTLAKE_BINARY", ROOT / ".tools/flightlake")).absolute()


class Server:
    """A server whose warehouse and local data are in a directory. It stops at the end of a with block."""

    host = "127.0.0.1"

    def __init__(self, directory, *flags):
        self.warehouse = directory / "warehouse"
        command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--log-level", "error"]
        self.process = subprocess.Popen(
            [*command, "--warehouse", self.warehouse, *flags],
            env=os.environ | {"XDG_DATA_HOME": str(directory / "data")},
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url = re.search(r"grpc\S*://\S+", self.process.stdout.readline()).group()
        self.port = int(self.url.rsplit(":", 1)[1])
        self.http = next(line.split()[1] for line in self.process.stdout if "Metrics" in line).removesuffix("/metrics")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def connect(self, autocommit=True, **options):
        return flightlake.connect(self.host, self.port, autocommit=autocommit, **options)

    def run(self, sql, parameters=None):
        """Runs SQL in a session of its own, and returns its rows."""
        with self.connect() as connection, connection.cursor() as cursor:
            return cursor.execute(sql, parameters).fetchall()
