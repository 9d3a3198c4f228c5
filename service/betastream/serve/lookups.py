"""Requests for single ads share their reads, since scoring fifty ads costs little more than scoring one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from betastream.scoring.scores import CtrModel, Scores
from betastream.views.ad_view import AdView, ad_views
from betastream.views.prediction_view import Outlook, outlook

_MOST_AT_ONCE = 500
_GATHER_SECONDS = 0.005


class _SharedRead:
    def __init__(self, scores: Scores) -> None:
        self.rows = {ad_id: row for row, ad_id in enumerate(scores.counts.ids)}
        self._scores: dict[CtrModel, Scores] = {"current": scores}
        self._views: dict[CtrModel, list[AdView]] = {}

    def scores(self, model: CtrModel) -> Scores:
        if model not in self._scores:
            self._scores[model] = self._scores["current"].under(model)
        return self._scores[model]

    def views(self, model: CtrModel) -> list[AdView]:
        if model not in self._views:
            self._views[model] = ad_views(self.scores(model))
        return self._views[model]


class FoundAd(NamedTuple):
    """One ad of a shared read."""

    read: _SharedRead
    row: int

    def view(self, model: CtrModel) -> AdView:
        return self.read.views(model)[self.row]

    def outlook(self, model: CtrModel) -> Outlook:
        return outlook(self.read.scores(model), self.row)


class Lookups:
    """One read is under way at a time. Whoever asks meanwhile joins the next, so every answer is fresh."""

    def __init__(self, read: Callable[[list[str]], Scores]) -> None:
        self._read = read
        self._thread = ThreadPoolExecutor(1, "lookups")
        self._waiting: list[tuple[str, asyncio.Future[_SharedRead]]] = []
        self._reader: asyncio.Task[None] | None = None

    async def find(self, ad_id: str) -> FoundAd | None:
        """None for an ad that the store does not have. Raises what the read raised."""
        answer: asyncio.Future[_SharedRead] = asyncio.get_running_loop().create_future()
        self._waiting.append((ad_id, answer))
        if self._reader is None or self._reader.done():
            self._reader = asyncio.create_task(self._answer_all())
        read = await answer
        return FoundAd(read, read.rows[ad_id]) if ad_id in read.rows else None

    async def _answer_all(self) -> None:
        while self._waiting:
            asked = self._waiting[:_MOST_AT_ONCE]
            del self._waiting[:_MOST_AT_ONCE]
            try:
                reading = self._thread.submit(self._read, [ad_id for ad_id, _ in asked])
                read = _SharedRead(await asyncio.wrap_future(reading))
            except Exception as error:
                for _, answer in asked:
                    if not answer.done():
                        answer.set_exception(error)
            else:
                for _, answer in asked:
                    if not answer.done():
                        answer.set_result(read)
            # Under load, fewer and larger reads leave the processor free. One or two clients never cause this pause.
            if len(asked) > 2 and len(self._waiting) < _MOST_AT_ONCE:
                await asyncio.sleep(_GATHER_SECONDS)
