"""Too many queries, and connections that say nothing."""

import socket
from contextlib import ExitStack

from betastream.serve.threads import MOST_WAITING_QUERIES
from tests.servers.process import until
from tests.support import Writer, traffic


def status_of(connection):
    """None while there is no answer yet."""
    try:
        return int(connection.recv(12, socket.MSG_PEEK | socket.MSG_DONTWAIT).split()[1])
    except BlockingIOError:
        return None


def test_probes_pass_a_queue_of_slow_queries_and_the_excess_is_refused(redis, start):
    Writer(redis.url).write([event | {"campaign": "all"} for event in traffic(20_000, ads=400)])
    service = start("serve").ready()
    with ExitStack() as stack:
        slow = [stack.enter_context(socket.create_connection(("127.0.0.1", service.port))) for _ in range(160)]
        for connection in slow:
            connection.sendall(b"GET /v1/compare?campaign=all HTTP/1.1\r\nHost: localhost\r\n\r\n")
        until(lambda: 503 in map(status_of, slow))
        assert [service.http.get(path).status_code for path in ("/readyz", "/metrics")] == [200, 200]
        answers = list(map(status_of, slow))
    assert answers.count(None) > MOST_WAITING_QUERIES / 2
    assert set(answers) - {None, 200} == {503}


def test_silent_and_dawdling_connections_are_closed(start):
    service = start("serve").ready()
    with ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", service.port), 60)) for _ in range(200)]
        silent[0].sendall(b"GET /healthz HTTP/1.1\r\nHost: loc")
        assert service.http.get("/readyz").status_code == 200
        assert {connection.recv(1) for connection in silent} == {b""}
