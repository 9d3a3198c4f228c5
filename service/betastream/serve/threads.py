"""The threads that answer requests. Probes and scrapes have their own, so that they never wait behind queries."""

from collections.abc import AsyncIterator, Callable
from inspect import iscoroutinefunction
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Request

T = TypeVar("T")
# The threads share one interpreter, so more of them would only make each slower, and the probes too.
_QUERY_THREADS = 8
_PROBE_THREADS = 4
MOST_WAITING_QUERIES = 100

_admitted: set[int] = set()
_probe_threads = CapacityLimiter(_PROBE_THREADS)


async def refuse_excess(request: Request) -> AsyncIterator[None]:
    """A dependency of every query. Raises a 503 while too many others wait for a thread."""
    threads = to_thread.current_default_thread_limiter()
    threads.total_tokens = _QUERY_THREADS
    # The limiter does not know of a query until its task runs again, so a burst is counted here.
    waiting = max(threads.statistics().tasks_waiting, len(_admitted) - _QUERY_THREADS)
    if waiting >= MOST_WAITING_QUERIES:
        raise HTTPException(503, f"{MOST_WAITING_QUERIES} queries are waiting; try again", {"Retry-After": "1"})
    # Lookups of one ad are answered together, without a thread each.
    if not iscoroutinefunction(request.scope["endpoint"]):
        _admitted.add(id(request))
    try:
        yield
    finally:
        _admitted.discard(id(request))


async def in_probe_thread(work: Callable[[], T]) -> T:
    """Runs blocking work for a probe or a scrape."""
    return await to_thread.run_sync(work, limiter=_probe_threads)
