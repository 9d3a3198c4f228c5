"""Requests for single ads share their reads: scoring fifty ads costs little more than scoring one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from betastream.scoring.scores import Scores
from betastream.views.ad_view import AdView, ad_views

_MOST_AT_ONCE = 500


class Found:
    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.rows = {ad_id: row for row, ad_id in enumerate(scores.counts.ids)}

    @cached_property
    def views(self) -> list[AdView]:
        return ad_views(self.scores)


class Lookups:
    """One read is under way at a time. Whoever asks meanwhile joins the next, so every answer is fresh."""

    def __init__(self, read: Callable[[list[str]], Scores]) -> None:
        self._read, self._thread = read, ThreadPoolExecutor(1, "lookups")
        self._waiting: list[tuple[str, asyncio.Future[Found]]] = []
        self._reader: asyncio.Task[None] | None = None

    async def find(self, ad_id: str) -> Found:
        answer: asyncio.Future[Found] = asyncio.get_running_loop().create_future()
        self._waiting.append((ad_id, answer))
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._answer_all())
        return await answer

    async def _answer_all(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[:_MOST_AT_ONCE], self._waiting[_MOST_AT_ONCE:]
            try:
                found = Found(await asyncio.wrap_future(self._thread.submit(self._read, [ad_id for ad_id, _ in batch])))
            except Exception as error:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                for _, answer in batch:
                    if not answer.done():
                        answer.set_result(found)
