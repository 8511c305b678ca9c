"""Several servers on one lake, of which one is killed, paused or stopped."""

import contextlib
import http.client
import http.server
import itertools
import json
import signal
import threading
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from adbc_driver_manager import Error
from conftest import property_flags
from pyiceberg.catalog import load_catalog
from replicas import ADMIN, LEASE_SECONDS, Replica, ask, proxy, take_over
from services import Relay
from syncing import becomes, eventually, follows, new_database, streams

PASSWORD = f"--password={ADMIN['password']}"


@pytest.fixture
def replicas(tmp_path):
    """Starts servers at once, with the same flags, and returns them with the holder first."""
    with contextlib.ExitStack() as stack:

        def start(names, *flags):
            started = [stack.enter_context(contextlib.closing(Replica(n, tmp_path, *flags))) for n in names]
            return sorted((r.says("is serving") for r in started), key=Replica.holds_lease, reverse=True)

        yield start


@pytest.fixture
def catalog(primaries):
    return new_database(primaries[1])


@pytest.fixture
def on_postgres(catalog, seaweed):
    return [f"--catalog={catalog.url}", f"--warehouse=s3://lake/{catalog.name}", *property_flags(seaweed)]


def start_sync(run, pg):
    pg.run("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (0, 0)")
    run(f"CALL sync.create_group('g', conninfo => '{pg.url}')")
    run("CALL sync.add_table('t', sync_group => 'g', keep => 'scd2')")


def change(pg):
    pg.run("UPDATE t SET n = n + 1")


def has_each_change_once(server, pg):
    follows(server, pg, group="g", columns="id, n", where="effective_end IS NULL")
    [(last,)] = pg.run("SELECT n FROM t")
    assert server.run("SELECT n FROM t ORDER BY n") == [(n,) for n in range(last + 1)]


def post(url, body, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)) as reply:
        return json.load(reply)


def token_from(address):
    form = urllib.parse.urlencode({"client_id": "admin", "client_secret": ADMIN["password"]})
    return post(f"{address}/v1/oauth/tokens", form)["access_token"]


@pytest.fixture(params=["rest", "directory", "postgres"])
def each_lease_store(request, tmp_path, seaweed):
    """Returns a lake's flags. A new SeaweedFS stalls writes for some seconds, which pass during the first cases."""
    if request.param == "rest":
        address, warehouse = request.getfixturevalue("reference_rest")
        return [f"--catalog=http://{address}", f"--allow-path={warehouse}"]
    return request.getfixturevalue("on_postgres") if request.param == "postgres" else [f"--warehouse={tmp_path}/lake"]


def test_a_view_stays_fresh_when_the_holder_is_killed(replicas, each_lease_store):
    """It comes before the tests of sync, since a REST catalog's lease is idle only while no group is enabled."""
    flags = [PASSWORD, "--upkeep-interval=500ms", *each_lease_store]
    [holder], [other] = replicas("a", *flags), replicas("b", *flags)
    becomes(holder, "SELECT is_holder FROM sys.lease", [(True,)])
    assert holder.run("FROM sync.groups WHERE enabled") == []
    query = "SELECT n % 3 AS k, count(*) AS rows, sum(n)::BIGINT AS total FROM fresh.t GROUP BY k"
    other.run(f"""CREATE SCHEMA fresh; CREATE TABLE fresh.t AS SELECT 0 AS n;
        CREATE MATERIALIZED VIEW fresh.v WITH ('target_lag' = '1 second') AS {query}""")
    done = threading.Event()

    def write():
        for n in itertools.count(1):
            other.run(f"INSERT INTO fresh.t VALUES ({n})" if n % 4 else f"DELETE FROM fresh.t WHERE n = {n - 3}")
            if done.wait(0.05):
                return

    def refreshes(server):
        return server.run("SELECT count(*) FROM sys.queries WHERE kind = 'refresh'")[0][0]

    def moves_on():
        [(reached,)] = other.run("SELECT count(*) FROM fresh.t")
        becomes(other, f"SELECT sum(rows) > {reached} FROM fresh.v", [(True,)])

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            moves_on()  # So the holder has found a view that it did not make.
            assert refreshes(holder) > 0 and refreshes(other) == 0
            assert other.run("SELECT next_run FROM sys.materialized_views") == [(None,)]
            take_over(holder, signal.SIGKILL, [other])
            moves_on()
        finally:
            done.set()
    writing.result()
    becomes(other, "FROM fresh.v ORDER BY k", other.run(f"{query} ORDER BY k"))
    status = "SELECT lag_seconds, refresh, last_error, next_run IS NOT NULL FROM sys.materialized_views"
    becomes(other, status, [(0, "incremental", None, True)])

    # Later tests use the same REST catalog, and need its lease.
    other.run("DROP MATERIALIZED VIEW fresh.v; DROP TABLE fresh.t; DROP SCHEMA fresh")
    other.process.terminate()
    assert other.process.wait(60) == 0


class Delay(Relay):
    """Passes requests on to a REST catalog, but keeps back a transaction once it is armed."""

    def answer(self, body):
        gate = self.server
        kept = self.path.endswith("/transactions/commit") and gate.armed.is_set() and not gate.keeping.is_set()
        if kept:
            gate.keeping.set()
            gate.proceed.wait(60)
        status, content = super().answer(body)
        if kept:
            gate.verdict = status, content.decode()
            gate.answered.set()
        return status, content


@pytest.mark.usefixtures("seaweed")  # A new one stalls writes for some seconds, which pass during this test.
def test_a_rest_catalog_refuses_the_commit_of_a_paused_holder(replicas, reference_rest, pg):
    address, warehouse = reference_rest
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Delay) as gate:
        gate.catalog, gate.verdict = address, None
        gate.armed, gate.keeping, gate.proceed, gate.answered = (threading.Event() for _ in range(4))
        threading.Thread(target=gate.serve_forever, daemon=True).start()
        flags = [PASSWORD, f"--catalog=http://127.0.0.1:{gate.server_port}", f"--allow-path={warehouse}"]
        [holder], others = replicas("a", *flags), replicas("bc", *flags)
        start_sync(holder.run, pg)
        streams(holder)
        gate.armed.set()
        change(pg)
        assert gate.keeping.wait(30)
        successor, _ = take_over(holder, signal.SIGSTOP, others)
        gate.proceed.set()
        holder.process.send_signal(signal.SIGCONT)
        holder.says("has lost the lease")
        assert gate.answered.wait(30)  # The holder can find out by itself, before the catalog has answered.
        assert gate.verdict[0] == 409 and "last assigned field id" in gate.verdict[1]
        change(pg)
        has_each_change_once(successor, pg)

        assert ("flightlake_system",) not in holder.run("SELECT schema_name FROM information_schema.schemata")
        lease = load_catalog("lake", uri=f"http://{address}").load_table("flightlake_system.lease")
        assert len(lease.scan().to_arrow()) == 0 and "hunter2" not in str(lease.properties)

        others.remove(successor)
        last, _ = take_over(successor, signal.SIGKILL, [holder, *others])
        change(pg)
        has_each_change_once(last, pg)
        last.run("CALL sync.remove_table('t', sync_group => 'g', drop_target => true)")
        gate.shutdown()


def append(url, writer, done, failures):
    """Sends each row until that is acknowledged, and returns the rows."""
    connection, rows = None, []
    for n in itertools.count():
        while True:
            try:
                connection = connection or dbapi.connect(url, db_kwargs=ADMIN, autocommit=True)
                headers = {"flightlake-target": "main.events", "flightlake-idempotency-key": f"{writer}-{n}"}
                with connection.cursor() as cursor:
                    options = {f"adbc.flight.sql.rpc.call_header.{key}": value for key, value in headers.items()}
                    cursor.adbc_statement.set_options(**options)
                    cursor.adbc_ingest("events", pa.table({"writer": [writer], "n": [n]}), mode="append")
                break
            except Error as error:
                failures.append(error)
                assert len(failures) < 200, error
                with contextlib.suppress(Error, AttributeError):
                    connection.close()
                connection = None
                time.sleep(0.1)
        rows.append((writer, n))
        if done.is_set():
            connection.close()
            return rows


def test_the_holder_is_killed_under_load(replicas, on_postgres, catalog, seaweed, pg, tmp_path):
    holder, *others = servers = replicas("abc", PASSWORD, *on_postgres)
    with proxy(servers, tmp_path) as (url, holder_url, web), ThreadPoolExecutor(7) as pool:

        def holder_port_leads_to(server):
            for _ in range(3):
                with contextlib.suppress(Error):
                    if ask(holder_url, "SELECT this_server FROM sys.lease") == [(server.name,)]:
                        continue
                raise AssertionError

        eventually(lambda: holder_port_leads_to(holder))
        start_sync(lambda sql: ask(holder_url, sql), pg)
        streams(holder)
        with pytest.raises(Error, match=f"{holder.name} has the lease, and this is {others[0].name}"):
            others[0].run("FROM sync.status")
        ask(url, "CREATE TABLE events (writer BIGINT, n BIGINT) WITH ('flightlake.upkeep' = 'compact')")
        token = token_from(holder.http)

        # A transaction on the server that will die, by a client that has only a token.
        bearer = {"adbc.flight.sql.authorization_header": f"Bearer {token}"}
        doomed = dbapi.connect(holder_url, db_kwargs=bearer)
        with doomed.cursor() as cursor:
            cursor.execute("INSERT INTO events VALUES (-1, 0)")

        done, failures = threading.Event(), []

        def churn():
            while not done.wait(0.05):
                change(pg)

        try:
            churning = pool.submit(churn)
            writers = [pool.submit(append, url, writer, done, failures) for writer in range(6)]
            for server in servers:
                becomes(server, "SELECT count(*) > 2 FROM sys.queries WHERE kind = 'write'", [(True,)])
            killed = time.monotonic()
            successor, seconds = take_over(holder, signal.SIGKILL, others)
            [(reached,)] = pg.run("SELECT n FROM t")
            becomes(successor, f"SELECT max(n) >= {reached} FROM t", [(True,)])
            print(f"SIGKILL: sync had caught up after {time.monotonic() - killed:.2f} s")
        finally:
            done.set()
        churning.result()
        assert seconds > LEASE_SECONDS / 2 and failures
        acknowledged = [row for writer in writers for row in writer.result()]
        assert ask(url, "FROM events ORDER BY ALL") == acknowledged
        has_each_change_once(successor, pg)
        eventually(lambda: holder_port_leads_to(successor))

        def is_told():
            with pytest.raises(Error) as refusal, doomed.cursor() as cursor:
                cursor.adbc_ingest("events", pa.table({"writer": [-1], "n": [1]}), mode="append")
            assert f'the session is on server "{holder.name}"' in str(refusal.value)

        eventually(is_told)
        with contextlib.suppress(Error):
            doomed.close()
        assert ask(url, "SELECT count(*) FROM events WHERE writer < 0", bearer) == [(0,)]
        assert post(f"{web}/console/open", "{}", token)["user"] == "admin"

    assert "hunter2" not in str(catalog.run("SELECT * FROM flightlake_lease"))
    theirs = load_catalog("lake", uri=catalog.url.replace("postgres:", "postgresql+psycopg2:"), **seaweed)
    assert theirs.list_namespaces() == [("main",)]
    assert sorted(theirs.list_tables("main")) == [("main", "events"), ("main", "t")]

    others.remove(successor)
    last, seconds = take_over(successor, signal.SIGTERM, others)
    assert seconds < LEASE_SECONDS * 0.75  # The soonest that it could have expired.
    change(pg)
    has_each_change_once(last, pg)


def test_a_busy_server_does_not_starve_another(replicas, on_postgres):
    servers = replicas("ab", PASSWORD, *on_postgres)
    servers[0].run("CREATE TABLE events (writer BIGINT, n BIGINT) WITH ('flightlake.upkeep' = 'off')")
    done = threading.Event()
    with ThreadPoolExecutor(8) as pool:
        busy = [pool.submit(append, servers[0].url, writer, done, []) for writer in range(8)]
        try:
            becomes(servers[0], "SELECT count(*) > 3 FROM events", [(True,)])
            servers[1].run("INSERT INTO events VALUES (-1, 0), (-1, 1);" * 30)
        finally:
            done.set()
    assert all(writer.result() for writer in busy)
    added = servers[1].run("""SELECT summary['added-records'] FROM "events$snapshots" ORDER BY committed_at""")
    turns = [place for place, (rows,) in enumerate(added) if rows == "2"]
    assert len(turns) == 30 and 45 < turns[-1] - turns[0] < 200, "the servers should take about every other turn"


def test_a_paused_holder_is_replaced(replicas, on_postgres, pg):
    holder, other = replicas("ab", PASSWORD, *on_postgres)
    start_sync(holder.run, pg)
    streams(holder)
    for _ in range(5):
        change(pg)
    take_over(holder, signal.SIGSTOP, [other])
    change(pg)
    has_each_change_once(other, pg)  # So it has taken the slot from the connection that is still open.
    holder.process.send_signal(signal.SIGCONT)
    holder.says("has lost the lease")
    change(pg)
    has_each_change_once(holder, pg)
    assert holder.run("SELECT holder, is_holder, term FROM sys.lease") == [(other.name, False, 2)]


def test_postgres_refuses_a_commit_of_a_term_that_is_over(replicas, on_postgres, catalog):
    """The holder's next renewal is far off, so only the commit itself can find out."""
    [holder] = replicas("a", PASSWORD, *on_postgres, "--lease-timeout=1h", "--upkeep-interval=100ms")
    catalog.run("UPDATE flightlake_lease SET term = term + 1")
    holder.run("CREATE TABLE t (n INT) WITH ('flightlake.upkeep' = 'compact');" + "INSERT INTO t VALUES (1);" * 8)
    holder.says("has lost the lease to another, and nothing was changed")
    assert holder.holds_lease() and holder.run('SELECT count(*) FROM "t$files"') == [(8,)]
