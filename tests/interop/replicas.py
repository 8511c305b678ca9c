"""Three servers of one lake, behind HAProxy with the configuration in docs/replicas.md."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
import urllib.error
import urllib.request

from adbc_driver_flightsql import dbapi
from conftest import ROOT, TOOLS
from services import free_port, running
from syncing import eventually

LEASE_SECONDS = 2
ADMIN = {"username": "admin", "password": "pass word"}


def ask(url, sql, login=ADMIN):
    with dbapi.connect(url, db_kwargs=login, autocommit=True) as connection, connection.cursor() as cursor:
        return cursor.execute(sql).fetchall()


class Replica:
    """Has a local directory of its own, as on a machine of its own."""

    def __init__(self, name, folder, *flags):
        self.name, self.port, self.http_port = name, free_port(), free_port()
        self.url, self.http = f"grpc://127.0.0.1:{self.port}", f"http://127.0.0.1:{self.http_port}"
        self.log = folder / f"{name}.log"
        command = [TOOLS / "flightlake", "serve", f"--server-name={name}", "--cluster-key=a key for the tests alone"]
        command += [f"--listen=127.0.0.1:{self.port}", f"--http=127.0.0.1:{self.http_port}", "--sync-interval=100ms"]
        command += [f"--lease-timeout={LEASE_SECONDS}s", *flags]
        home = folder / name
        home.mkdir()
        with self.log.open("w") as log:
            environment = os.environ | {"XDG_DATA_HOME": str(home)}
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=home, env=environment)

    def says(self, text):
        def check():
            assert text in self.log.read_text()

        eventually(check, 30)
        return self

    def holds_lease(self):
        try:
            with urllib.request.urlopen(f"{self.http}/leasez", timeout=5):
                return True
        except urllib.error.HTTPError:
            return False

    def run(self, sql):
        return ask(self.url, sql)

    def close(self):
        self.process.kill()
        self.process.wait()


def take_over(holder, how, others):
    """Signals the holder, and returns the next with the seconds that it took."""
    start = time.monotonic()
    holder.process.send_signal(how)
    while not (holders := [other for other in others if other.holds_lease()]):
        assert time.monotonic() - start < 30
        time.sleep(0.02)
    [successor] = holders
    seconds = time.monotonic() - start
    print(f"{signal.Signals(how).name}: the lease moved after {seconds:.2f} s")
    return successor, seconds


@contextlib.contextmanager
def proxy(replicas, folder):
    """Yields the addresses for Flight SQL, for that on the holder, and for HTTP."""
    [config] = re.findall(r"```haproxy\n(.*?)```", (ROOT / "docs/replicas.md").read_text(), re.DOTALL)
    ports = {documented: free_port() for documented in ["32010", "32011", "8181"]}
    config = re.sub(r"bind :(\d+)", lambda found: f"bind 127.0.0.1:{ports[found[1]]}", config)
    for number, replica in enumerate(replicas, 1):
        flight = f"127.0.0.1:{replica.port} check port {replica.http_port}"
        config = config.replace(f"10.0.0.{number}:32010 check port 8181", flight)
        config = config.replace(f"10.0.0.{number}:8181", f"127.0.0.1:{replica.http_port}")
    assert "10.0.0." not in config
    (folder / "haproxy.cfg").write_text(config)
    program = shutil.which("haproxy") or "/usr/sbin/haproxy"
    with running([program, "-db", "-n", "200", "-f", "haproxy.cfg"], ports["8181"], folder):
        flight, holder, http = (f"127.0.0.1:{port}" for port in ports.values())
        yield f"grpc://{flight}", f"grpc://{holder}", f"http://{http}"
