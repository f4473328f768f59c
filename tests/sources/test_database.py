import select
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import pytest
from adbc_driver_postgresql import dbapi
from programs import require_program
from sales_files import COLUMNS, decode_ledger, make_settings
from servers import PASSWORD, SERVER_USER, build_url, create_server_directory, find_free_port, write_readable_file

from tillwise.runtime.errors import TransientError, UserError
from tillwise.services.ingest.build_ledger import update_ledger

pytestmark = pytest.mark.slow

ONE_SALE = "SELECT 'a' AS card, date '2018-03-01' AS date, 1 AS net"
SLOW_QUERY = f"{ONE_SALE} FROM pg_sleep(60)"


@contextmanager
def start_pgbouncer(server_url, extra_settings=""):
    """Yield the URL of a PgBouncer in transaction mode, whose clients share one connection to the server."""
    program = require_program("pgbouncer")
    with create_server_directory() as directory:
        port = find_free_port()
        write_readable_file(directory / "users", f'"shop" "{PASSWORD}"\n')
        write_readable_file(
            directory / "pool.ini",
            f"[databases]\npostgres = host=127.0.0.1 port={urlsplit(server_url).port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\n"
            f"auth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n{extra_settings}\n",
        )
        with subprocess.Popen(
            [program, "pool.ini"], cwd=directory, user=SERVER_USER, stderr=subprocess.PIPE
        ) as process:
            try:
                next(line for line in process.stderr if b"process up" in line)
                yield build_url(port)
            finally:
                process.kill()


@contextmanager
def start_stalling_proxy(server_url, trigger):
    """Yield the URL of a proxy that forwards nothing more, on any connection, once it has seen the bytes `trigger`."""
    stop = threading.Event()
    peers = {}

    def forward_traffic():
        while not stop.is_set():
            for connection in select.select([listener, *peers], [], [], 0.05)[0]:
                if connection is listener:
                    client = listener.accept()[0]
                    server = socket.create_connection(("127.0.0.1", urlsplit(server_url).port))
                    peers.update({client: server, server: client})
                    continue
                with suppress(ConnectionError):
                    data = connection.recv(1 << 16)
                    if trigger in data:
                        return
                    peers[connection].sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=forward_traffic)
        thread.start()
        try:
            yield build_url(listener.getsockname()[1])
        finally:
            stop.set()
            thread.join()
            for connection in peers:
                connection.close()


@pytest.fixture
def pool(database):
    with start_pgbouncer(database) as url:
        yield url


@pytest.fixture(params=["database", "pool"])
def endpoint(request):
    """The URL of the server itself, and that of a pool in front of it."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def read_query(database, tmp_path, opened_store, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)

    def build_ledger(query, url=database, **settings):
        return decode_ledger(update_ledger(make_settings(tmp_path, path=None, database=url, query=query, **settings)))

    return build_ledger


def execute_statement(url, statement):
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall()


def test_a_changed_table_is_never_served_from_the_cache(read_query, database):
    execute_statement(database, "CREATE TABLE sales AS SELECT '007' AS card, date '2018-03-01' AS date, 1.234 AS net")
    assert read_query("SELECT * FROM sales;").lines == [("007", "2018-03-01", 1.234)]
    execute_statement(database, "UPDATE sales SET net = 2")
    assert read_query("SELECT * FROM sales;").lines == [("007", "2018-03-01", 2)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("12345678901234567891::numeric", "12345678901234567891"),
        ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        ("'7'::char(5)", "7"),
        ("17850::numeric(19,4)", "17850"),
        ("1000::numeric(19,3)", "1000"),
    ],
)
def test_postgresqls_types_are_read_as_psql_shows_them(read_query, expression, expected):
    other_columns = "timestamptz '2018-02-28 20:00Z' AS date, 12.5::money AS net, '{}'::jsonb AS j"
    query = f"SELECT {expression} AS card, {other_columns}"
    assert read_query(query + " -- a comment").lines == [(expected, "2018-03-01", 12.5)]


def test_citext_enums_and_unused_intervals_are_read(read_query, database):
    execute_statement(database, "CREATE EXTENSION citext")
    execute_statement(database, "CREATE TYPE till AS ENUM ('front')")
    query = (
        "SELECT 'Ann@Shop.example'::citext AS card, date '2018-03-01' AS date, 1 AS net, status::citext, "
        "'front'::till, interval '1 day' AS wait, array[1] AS wait FROM unnest(array['Paid', 'Voided']) AS status"
    )
    assert read_query(query, columns=COLUMNS | {"status": "status"}).lines == [("ann@shop.example", "2018-03-01", 1)]


@pytest.mark.parametrize(("zone", "day"), [("Japan", "2018-03-01"), ("UTC", "2018-02-28"), ("JST-9", "2018-03-01")])
def test_a_time_belongs_to_the_day_in_the_sessions_zone(read_query, database, zone, day):
    query = "SELECT 'a' AS card, timestamptz '2018-02-28 20:00Z' AS date, 1 AS net"
    url = f"{database}?options=-ctimezone%3D{zone}"
    assert read_query(query, url).lines == [("a", day, 1)]
    assert read_query(query, url, timezone="America/Chicago").lines == [("a", "2018-02-28", 1)]


@pytest.mark.parametrize(("encoding", "customer_id"), [("LATIN1", "Zoë"), ("EUC_JP", "山田")])
def test_a_database_in_another_encoding_is_decoded(read_query, database, encoding, customer_id):
    execute_statement(database, f"CREATE DATABASE {encoding} ENCODING '{encoding}' TEMPLATE template0")
    url = database.removesuffix("postgres") + encoding.lower()
    query = f"SELECT '{customer_id}' AS card, date '2018-03-01' AS date, 1 AS net"
    assert read_query(query, url).lines[0][0] == customer_id


def test_a_pools_other_clients_can_still_write(read_query, database, pool):
    execute_statement(database, "CREATE TABLE pooled AS SELECT 'a' AS card, date '2018-03-01' AS date, 1 AS net")
    assert len(read_query("SELECT * FROM pooled", pool).lines) == 1
    execute_statement(pool, "INSERT INTO pooled SELECT * FROM pooled")
    assert len(read_query("SELECT * FROM pooled", pool).lines) == 2


def test_a_query_cannot_write(read_query, database):
    execute_statement(database, "CREATE TABLE kept AS SELECT 'a' AS card, date '2018-03-01' AS date, 1 AS net")
    execute_statement(database, "CREATE FUNCTION wipe() RETURNS int AS 'DELETE FROM kept RETURNING 1' LANGUAGE sql")
    with pytest.raises(UserError, match="query under"):
        read_query("DELETE FROM kept RETURNING *")
    with pytest.raises(UserError, match="query under") as raised:
        read_query("SELECT *, wipe() FROM kept")
    assert "read-only" in raised.value.examples[0]
    assert len(read_query("SELECT * FROM kept").lines) == 1


def test_a_failing_query_shows_the_server_message_on_the_terminal_only(read_query):
    with pytest.raises(UserError) as raised:
        read_query("SELECT card::int FROM unnest(array['kim']) AS card")
    assert "kim" not in str(raised.value)
    assert "kim" in raised.value.examples[0]


def test_an_empty_result_is_rejected(read_query):
    with pytest.raises(UserError, match="no sales"):
        read_query("SELECT 'a' AS card, now() AS date, 1.5 AS net WHERE false")


def test_a_wrong_password_is_named_and_never_shown(read_query, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "wrong-horse")
    with pytest.raises(UserError, match="PGPASSWORD") as raised:
        read_query("SELECT 1")
    assert "horse" not in str(raised.value)


def test_a_refused_connection_is_transient(read_query):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound, but not listening
        with pytest.raises(TransientError, match="cannot be reached"):
            read_query("SELECT 1", build_url(closed.getsockname()[1]))


def test_a_server_that_never_completes_the_handshake_times_out(read_query, monkeypatch):
    monkeypatch.setattr("tillwise.sources.connections.drivers.DEFAULT_CONNECT_TIMEOUT_SECONDS", 1)
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(TransientError, match=r"cannot be reached: .*timeout expired"),
    ):
        read_query(ONE_SALE, build_url(listener.getsockname()[1]))


def test_a_server_that_stalls_after_the_login_times_out(read_query, database):
    with (
        start_stalling_proxy(database, trigger=b"SELECT") as url,
        pytest.raises(TransientError, match="not ready within the timeout of 3 s"),
    ):
        read_query(ONE_SALE, f"{url}?connect_timeout=1")


@pytest.mark.parametrize("trigger", [b"BEGIN READ ONLY", b"customer-25000"], ids=["before the rows", "among the rows"])
@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_server_that_stalls_during_the_query_times_out(read_query, database, trigger, is_pooled):
    query = (
        "SELECT repeat('customer-' || n, 2) AS card, current_date AS date, 1 AS net FROM generate_series(1, 30000) n"
    )
    with ExitStack() as stack:
        url = stack.enter_context(start_stalling_proxy(database, trigger))
        if is_pooled:
            url = stack.enter_context(start_pgbouncer(url))
        start_time = time.monotonic()
        with pytest.raises(TransientError, match=r"timeout of 0\.5 s.*query_timeout"):
            read_query(query, url, query_timeout=0.5)
        assert time.monotonic() - start_time < 20


def test_a_query_that_times_out_is_cancelled_on_the_server(read_query, database, endpoint):
    with pytest.raises(TransientError, match="query_timeout"):
        read_query(SLOW_QUERY, endpoint, query_timeout=0.5)
    deadline = time.monotonic() + 20
    while execute_statement(database, "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"):
        assert time.monotonic() < deadline
    assert len(read_query(ONE_SALE, endpoint).lines) == 1


def test_the_servers_statement_timeout_is_transient_and_named(read_query, database, endpoint):
    execute_statement(database, "ALTER ROLE shop SET statement_timeout = '1s'")
    try:
        with pytest.raises(TransientError, match="due to statement timeout"):
            read_query(SLOW_QUERY, endpoint)
    finally:
        execute_statement(database, "ALTER ROLE shop RESET statement_timeout")


def test_the_pools_query_timeout_is_transient_and_named(read_query, database):
    with (
        start_pgbouncer(database, "query_timeout = 1") as url,
        pytest.raises(TransientError, match=r"interrupted the query: .*query.timeout"),
    ):
        read_query(f"{ONE_SALE} FROM pg_sleep(4)", url)


def test_a_terminated_connection_is_transient(read_query, endpoint):
    with pytest.raises(TransientError, match="interrupted the query"):
        read_query(f"{ONE_SALE} FROM pg_terminate_backend(pg_backend_pid())", endpoint)


def test_only_an_invalid_statement_is_told_to_be_one_select(read_query):
    with pytest.raises(UserError, match="must be one SELECT"):
        read_query(f"{ONE_SALE}; {ONE_SALE}")
    with pytest.raises(UserError, match=r"failed with SQLSTATE 22012\.$"):
        read_query("SELECT 'a' AS card, current_date AS date, 1 / (3 - n) AS net FROM generate_series(1, 5) n")
