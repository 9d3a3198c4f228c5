"""How a store's events come in. Some pipelines deliver them late or in batches, and that is no drop."""

import msgspec
import numpy as np

from betastream.counts.calendar import HOUR_MS
from betastream.counts.record import HALF_LIVES_MS, AdCounts

_MINUTE_MS = 60_000
# The next event may always take this long before its absence counts as a drop in delivery.
_LEAST_PATIENCE_MS = 5 * _MINUTE_MS
# Events that come later than this are a replay.
_LONGEST_DELAY_MS = 6 * HOUR_MS
# Events flow once they have come for the second time without a pause of the first.
_PAUSE_MS, _FLOWING_MS = 2 * _MINUTE_MS, 10 * _MINUTE_MS
_ROW_PERIODS_MS = np.array([10, 15, 30, 60, 180, 1440]) * _MINUTE_MS


class Waits(msgspec.Struct, frozen=True):
    """The waits for a figure to change."""

    figure: float = 0
    changed_ms: float = 0
    resumed_ms: float = 0
    """When the last pause ended."""
    longest_ms: float = 0
    """The longest recent pause. It is forgotten once the changes flow, since it was an outage or a night."""

    def seen(self, figure: float, now_ms: float) -> "Waits":
        if not self.figure:
            return Waits(figure, now_ms, now_ms)
        if figure == self.figure:
            return self
        wait_ms = now_ms - self.changed_ms
        if wait_ms > _PAUSE_MS:
            return Waits(figure, now_ms, now_ms, max(wait_ms, self.longest_ms - wait_ms / 2))
        waits = Waits(figure, now_ms, self.resumed_ms, self.longest_ms)
        return Waits(figure, now_ms, self.resumed_ms) if waits.is_flowing else waits

    @property
    def is_flowing(self) -> bool:
        return self.changed_ms - self.resumed_ms > _FLOWING_MS


class Arrivals(msgspec.Struct, frozen=True):
    """What successive looks at a store have shown."""

    events: Waits = Waits()
    """Its figure is the time of the newest event."""
    clicks: Waits = Waits()
    """Its figure is their number."""
    delay_ms: float = 0
    """How old the newest event was when it came."""
    lasting_delay_ms: float = 0
    """It follows that no faster than the clock runs, so neither one event nor a backlog moves it far."""
    row_period_ms: float = 0
    """If the events are totals for a quarter of an hour or more, about how far apart their times are."""

    def seen(self, counts: AdCounts, now_ms: float) -> "Arrivals":
        """After another look at all the store's ads."""
        last_event_ms = float(counts.last_ms.max(initial=0))
        events, clicks = self.events.seen(last_event_ms, now_ms), self.clicks.seen(float(counts.clicks.sum()), now_ms)
        delay_ms, lasting_ms = self.delay_ms, self.lasting_delay_ms
        if self.events.figure not in (0, last_event_ms):
            delay_ms = min(max(now_ms - last_event_ms, 0), _LONGEST_DELAY_MS)
            wait_ms = min(now_ms - self.events.changed_ms, _PAUSE_MS)
            lasting_ms += min(max(delay_ms - lasting_ms, -wait_ms), wait_ms)
        row_period_ms = 0 if events.is_flowing else _row_period_ms(counts, last_event_ms)
        return Arrivals(events, clicks, delay_ms, lasting_ms, row_period_ms)

    def due_ms(self, now_ms: float) -> float:
        """The time up to which events should have come. That is the newest one's, unless the next is overdue."""
        longest_wait_ms = max(self.events.longest_ms, self.row_period_ms)
        patience_ms = max(self.delay_ms, self.row_period_ms) + max(_LEAST_PATIENCE_MS, 2 * longest_wait_ms)
        return min(max(self.events.figure, now_ms - patience_ms), now_ms - self.lasting_delay_ms)

    def awaits_clicks(self, now_ms: float) -> bool:
        """Whether impressions have come since the last batch of clicks, and the next batch is not overdue."""
        has_impressions = self.events.changed_ms - self.clicks.changed_ms > _PAUSE_MS
        return has_impressions and now_ms - self.clicks.changed_ms < 2 * self.clicks.longest_ms


def _row_period_ms(counts: AdCounts, last_event_ms: float) -> float:
    """Just after a row of totals, the 5-minute counts are a larger share of the hour's than in even traffic."""
    _, impressions = counts.recent(last_event_ms)
    five_minutes, hour, _ = impressions.sum(axis=0)
    kept = -np.expm1(-np.log(2) * _ROW_PERIODS_MS / HALF_LIVES_MS[:2, None])
    return float(np.interp(five_minutes / (hour + 1), kept[1] / kept[0], _ROW_PERIODS_MS, left=0))
