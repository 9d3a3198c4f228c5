"""The threads that answer requests. Probes and scrapes have their own, so that they never wait behind queries."""

from collections.abc import Callable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException

T = TypeVar("T")
# The threads share one interpreter, so more of them would only make each slower, and the probes too.
_QUERY_THREADS = 8
_PROBE_THREADS = 4
MOST_WAITING_QUERIES = 100

_probe_threads = CapacityLimiter(_PROBE_THREADS)


async def refuse_excess() -> None:
    """A dependency of every query. Raises a 503 while too many others wait for a thread."""
    threads = to_thread.current_default_thread_limiter()
    threads.total_tokens = _QUERY_THREADS
    if threads.statistics().tasks_waiting >= MOST_WAITING_QUERIES:
        raise HTTPException(503, f"{MOST_WAITING_QUERIES} queries are waiting; try again", {"Retry-After": "1"})


async def in_probe_thread(work: Callable[[], T]) -> T:
    """Runs blocking work for a probe or a scrape."""
    return await to_thread.run_sync(work, limiter=_probe_threads)
