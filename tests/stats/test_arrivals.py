import pytest

from betastream.counts.record import COLUMN, HALF_LIVES_MS, RECENT_IMPRESSIONS, AdCounts
from betastream.scoring.arrivals import Arrivals
from tests.simulations.records import HOUR, MINUTE


def store(last_event_ms, clicks=1, row_period_ms=MINUTE):
    counts = AdCounts.of(["a"], [""], 10**6, clicks)
    counts.numbers[:, COLUMN["last_ms"]] = last_event_ms
    counts.numbers[:, RECENT_IMPRESSIONS] = 1000 / (1 - 0.5 ** (row_period_ms / HALF_LIVES_MS))
    return counts


def watched(first_hour, last_hour, counts_at, arrivals=Arrivals()):  # noqa: B008
    for now_ms in range(first_hour * HOUR, last_hour * HOUR + 1, MINUTE):
        arrivals = arrivals.seen(counts_at(now_ms), now_ms)
        yield now_ms, arrivals


@pytest.mark.parametrize(("delay_ms", "period_ms"), [(0, MINUTE), (30 * MINUTE, MINUTE), (0, HOUR), (HOUR, HOUR)])
@pytest.mark.parametrize("as_totals", [False, True])
def test_events_that_always_come_late_or_in_batches_are_not_overdue(delay_ms, period_ms, as_totals):
    def counts_at(now_ms):
        return store(now_ms // period_ms * period_ms - delay_ms, row_period_ms=period_ms if as_totals else MINUTE)

    for now_ms, arrivals in watched(10, 15, counts_at):
        is_first_wait = now_ms < 10 * HOUR + period_ms and not (as_totals and period_ms == HOUR)
        assert arrivals.due_ms(now_ms) == counts_at(now_ms).last_ms[0] or is_first_wait
    assert arrivals.due_ms(now_ms + 3 * period_ms + 10 * MINUTE) > now_ms - delay_ms


def test_an_outage_or_a_backlog_does_not_hide_the_next_stop():
    *_, (_, arrivals) = watched(10, 12, lambda now_ms: store(min(now_ms, 11 * HOUR) - 9 * HOUR))
    *_, (now_ms, arrivals) = watched(20, 22, store, arrivals)
    assert arrivals.due_ms(now_ms + 15 * MINUTE) == now_ms + 10 * MINUTE


def test_one_punctual_event_in_a_late_pipeline_makes_nothing_overdue():
    *_, (now_ms, arrivals) = watched(10, 12, lambda now_ms: store(now_ms - 30 * MINUTE))
    assert arrivals.seen(store(now_ms + 2000), now_ms + 2000).due_ms(now_ms + 2000) < now_ms - 29 * MINUTE


def test_clicks_that_come_in_batches_are_awaited_until_they_are_overdue():
    looks = watched(10, 13, lambda now_ms: store(now_ms, clicks=min(now_ms, 12 * HOUR) // (15 * MINUTE)))
    awaited = [arrivals.awaits_clicks(now_ms) for now_ms, arrivals in looks]
    assert awaited[60:75] == [False] * 3 + [True] * 12
    assert awaited[149] and not any(awaited[150:])
